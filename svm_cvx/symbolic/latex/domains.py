"""What CVXPY assumes and the usual notation does not say: atoms' domains, and symmetry."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np

from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions.cones import domain_of
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import Gather, Scatter
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Leaf, Term, Variable

# A matrix counts as symmetric if it differs from its transpose by this share of its largest entry.
_ROUNDING = 1e-12

_NEVER_NEGATIVE = ("abs", "norm", "pnorm", "square", "sum_squares", "exp", "power", "even", "huber")


class Symmetries:
    """Knows which matrices are symmetric, from the constraints that it has been shown."""

    def __init__(self, description: Description) -> None:
        self.evaluator = Evaluator(description)
        self.known: set[tuple[Term, ...]] = set()

    def note(self, constraints: Iterable[Constraint | Cone]) -> None:
        """Remember each E for which E = Eᵀ is a constraint."""
        self.known |= {
            c.left.terms for c in constraints if isinstance(c, Constraint) and c.is_symmetry
        }

    def holds(self, matrix: Expr) -> bool:
        """Return whether it is symmetric. As it is affine, one random point tells."""
        if matrix.terms in self.known or not matrix.terms or max(matrix.shape, default=1) == 1:
            return True
        rng, values = np.random.default_rng(0), {}
        for x in (term.leaf for term in matrix.walk() if isinstance(term.leaf, Variable)):
            M = rng.normal(size=self.evaluator.length(Expr.of(x))).reshape(x.shape)
            is_symmetric = x.cvxpy.is_symmetric() or Expr.of(x).terms in self.known
            values[x] = M + M.swapaxes(-1, -2) if is_symmetric and M.ndim > 1 else M
        with suppress(InputError):  # a parameter has no value yet
            M = self.evaluator.value(matrix, values)
            return bool(np.abs(M - M.swapaxes(-1, -2)).max() <= _ROUNDING * np.abs(M).max())
        return False


def unstated(description: Description, symmetries: Symmetries) -> list[Constraint]:
    """Return the conditions such as x ≥ 0 for x³, unless the constraints plainly imply them."""
    stated = [c for c in description.constraints if isinstance(c, Constraint)]
    bounded = (c for c in stated if c.relation != "<=" and _is_nonnegative(c.right, set()))
    signed = {c.left.bare for c in bounded}
    seen, found = set(map(_key, stated)), []
    for atom in description.atoms:
        needed = list(_domain(atom))
        new = [
            c
            for c in needed
            if _key(c) not in seen
            and not (c.relation == ">=" and (c.left.is_constant or _is_nonnegative(c.left, signed)))
            and not (c.is_symmetry and symmetries.holds(c.left))
        ]
        if atom.name != "rel_entr" or new == needed:  # in log(x/y), one sign gives the other
            found += new
            seen |= set(map(_key, new))
    return found


def clips_base(atom: Atom) -> bool:
    """Return whether it is eᵖ for a convex e that may be negative. CVXPY solves max(0, e)ᵖ."""
    e = atom.args[0]
    is_convex = not (e.is_affine or atom.concave_args)
    return atom.name == "power" and is_convex and not _is_nonnegative(e, set())


def _domain(atom: Atom) -> Iterator[Constraint]:
    """Yield an atom's domain, but for a logarithm or an even root, where a reader knows it."""
    if atom.name == "geo_mean" or (atom.name == "lp_mean" and atom.parameters[0] < 1):
        yield Constraint("", atom.args[0], ">=", Expr(atom.args[0].shape))
    is_root = atom.name in ("power", "power_mean") and all(
        not np.ndim(p) and Fraction(float(p)).limit_denominator().denominator % 2 == 0
        for p in atom.parameters
    )
    if not is_root and atom.name not in ("log", "psd"):
        yield from domain_of(atom, "")


def _key(c: Constraint) -> object:
    return c.is_symmetry, frozenset((c.semidefinite or c.expr).terms)


def _is_nonnegative(e: Expr, signed: set[Leaf]) -> bool:
    """Whether it plainly is, given that the leaves in `signed` are."""

    def is_leaf(leaf: Leaf) -> bool:
        if not isinstance(leaf, Atom):
            return leaf is None or leaf in signed
        is_hinge = leaf.name == "maximum" and any(_is_nonnegative(a, signed) for a in leaf.args)
        return is_hinge or leaf.name.startswith(_NEVER_NEGATIVE)

    return all(
        t.coef > 0 and is_leaf(t.leaf) and all(isinstance(s, Gather | Scatter) for s in t.maps)
        for t in e.terms
    )
