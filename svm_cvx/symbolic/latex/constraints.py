"""Choose the lines in which a problem's constraints are shown, and their labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from svm_cvx.symbolic.duality.names import is_numbered, is_ours
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.description import Cone, Constraint
from svm_cvx.symbolic.expressions.linear_maps import Gather, Scale
from svm_cvx.symbolic.expressions.terms import Atom, Expr
from svm_cvx.symbolic.latex.layout import UNBREAKABLE, width
from svm_cvx.symbolic.latex.matrix_notation import long_axes
from svm_cvx.symbolic.latex.selections import is_uniform
from svm_cvx.symbolic.latex.symbols import letter, merged_text, sentence, symbol, text

RELATIONS = {"<=": r"\le", ">=": r"\ge", "==": "="}


class Chain(NamedTuple):
    """Expressions with one relation between each two, such as 0 ≤ α ≤ C, and where it came from."""

    sides: tuple[Expr, ...]
    relation: str  # in LaTeX
    sources: tuple[Constraint, ...]


def chains(constraints: Sequence[Constraint | Cone]) -> list[Chain | Cone]:
    """Return the lines to show, with two bounds on one expression joined, as in 0 ≤ α ≤ C.

    Left out are a constraint that does not apply at the parameters' present values, and the
    symmetry of a matrix that is also constrained to be semidefinite.
    """
    comparisons = [c for c in constraints if isinstance(c, Constraint)]
    semidefinite = [E for c in comparisons if (E := c.semidefinite)]
    lines: list[Chain | Cone] = []
    unpaired: dict[object, tuple[int, Chain]] = {}
    for c in constraints:
        if isinstance(c, Cone):
            lines.append(c)
            continue
        if _is_truism(c):
            continue
        if not c.applies or (c.is_symmetry and any(c.left.terms == E.terms for E in semidefinite)):
            continue
        line, order = chain(c), [RELATIONS[">="], RELATIONS["<="]]
        body, side = frozenset(line.sides[0].terms), line.relation
        if side in order and (other := unpaired.pop((body, order[side == order[0]]), None)):
            pair = (line, other[1]) if side == order[0] else (other[1], line)
            lines[other[0]] = _between(*pair)
        else:
            unpaired.setdefault((body, side), (len(lines), line))
            lines.append(line)
    return lines


def chain(c: Constraint) -> Chain:
    """Return one constraint, with its variables on the left and no needless minus."""
    left, relation, right = c.left, RELATIONS[c.relation], c.right
    if E := c.semidefinite:
        return Chain((E, Expr(E.shape)), r"\succeq", (c,))
    if c.mask is not None:  # mask ⊙ u = 0 is shown as "u = 0 where p = 0"
        kept = [[s for s in t.maps if not _is_mask(s, c)] for t in left.terms]
        terms = (t._replace(maps=tuple(maps)) for t, maps in zip(left.terms, kept, strict=True))
        left = Expr(left.shape, tuple(terms))
    if c.original is None:
        if c.relation == "==" and left.is_constant:
            left, right = right, left
        if left.terms and all(term.coef < 0 for term in left.terms):
            turned = {"<=": r"\ge", ">=": r"\le", "==": "="}[c.relation]
            left, relation, right = -left, turned, -right
    size = left.bare
    if isinstance(size, Atom) and size.name == "abs" and relation == r"\le":
        left, right = _norm_bound(size.args[0], right)
    return Chain((left, right), relation, (c,))


def label(constraints: Sequence[Constraint | Cone]) -> str:
    """Return the names of the constraints of one line. A number from a list is not shown."""
    named = [c for c in constraints if not is_numbered(c.name)]
    words = dict.fromkeys(filter(None, map(_words, named)))
    if len(words) == 2 and all(c.original is None for c in named):
        words = {text("bounds"): None} if re.search("upper|at most", "".join(words)) else words
    joined = r"\text{(}" + r"\text{, }".join(words) + r"\text{)}"
    return merged_text(joined) if words else ""


def _words(c: Constraint | Cone) -> str:
    """A name that the user chose stays as it is. One of ours is written as words."""
    if c.original is not None and not is_ours(c.name):
        return text(c.name)
    if found := re.fullmatch(r"(stationary_|.* of )(.+)", c.name):
        about = symbol(found[2]) if width(symbol(found[2])) < UNBREAKABLE / 3 else text(found[2])
        return sentence(found[1].replace("stationary_", "stationarity in") + " $", about)
    name = re.sub(r"(?<=[a-z])_\d+$", "", c.name) if not c.name.startswith("at_") else c.name
    owner, _, kind = name.rpartition("_")
    stem = owner.partition("_")[0]
    if kind != "star" and (letter(stem) or stem.isdecimal() or stem == "slope"):
        name = kind  # the line itself shows which multiplier the condition is about
    return text(name.replace("_star", "*").replace("_", " "))


def _between(lower: Chain, upper: Chain) -> Chain:
    """Return least ≤ e ≤ most, or a bound on the size of e if least = −most."""
    (body, least), most = lower.sides, upper.sides[1]
    sources = lower.sources + upper.sources
    if most.terms and not (least + most).terms:
        return Chain(_norm_bound(body, most), r"\le", sources)
    return Chain((least, body, most), r"\le", sources)


def _norm_bound(e: Expr, bound: Expr) -> tuple[Expr, Expr]:
    """|eᵢ| ≤ λ for all i is ‖e‖∞ ≤ λ."""
    if len(long_axes(e.shape)) != 1 or not is_uniform(bound):
        return atoms.absolute(e), bound
    first = Gather(Gather.broadcast((), ()).index, bound.shape)
    return atoms.reduction("norm_inf", e, (), None), bound.through(first)


def _is_truism(c: Constraint) -> bool:
    """Whether it is one of ours, in which a substitution has left only numbers, as in 1 ≥ 0."""
    g = c.expr.as_number
    return c.original is None and c.relation != "==" and g is not None and g < 0


def _is_mask(step: object, c: Constraint) -> bool:
    return isinstance(step, Scale) and step.datum.source is c.mask
