"""The dual's variables and constraints under construction, and the `Step` that a rule fills in."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.symbolic.duality.names import Names, condition_name
from svm_cvx.symbolic.expressions import cones
from svm_cvx.symbolic.expressions.description import Block, Constraint, Description, Relation
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, MatMul, Points, Scale, positions
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable


@dataclass(frozen=True, eq=False)
class Multiplier:
    """A variable of the dual, which multiplies the expression `weighs` in the Lagrangian.

    Its optimal value is Σ share·(a solver's multiplier for the block), over `sources`.
    """

    variable: Variable
    weighs: Expr
    sources: tuple[tuple[Block, float], ...]
    origin: Constraint | Step

    @property
    def owner(self) -> Variable | None:
        """The primal variable x, if `weighs` has one term in x and otherwise only constants."""
        leaves = [term.leaf for term in self.weighs.terms if term.leaf]
        return leaves[0] if len(leaves) == 1 and isinstance(leaves[0], Variable) else None


class DualVariables:
    """The multipliers of a description, the conditions on them, and each block's weight in L."""

    def __init__(self, description: Description, names: Names) -> None:
        self.description, self.names = description, names
        self.multipliers: list[Multiplier] = []
        self.conditions: list[Constraint] = []
        self.weights: dict[Block, Expr] = {}
        self.constraint_names = Names()

    def new_multiplier(
        self,
        name: str,
        weighs: Expr,
        sources: tuple[tuple[Block, float], ...],
        origin: Constraint | Step,
    ) -> Variable:
        """Make a variable of the dual with the shape of `weighs`."""
        space, shape = weighs.space, weighs.shape
        if space:  # CVXPY holds the coefficients β of a vector in feature space
            letter = "beta" if name == "w" else f"beta_{name}"
            in_cvxpy = cp.Variable((space.own_points.shape[0], *shape[1:]), name=letter)
        else:
            in_cvxpy = cp.Variable(shape, name=name)
        variable = Variable(name, in_cvxpy, space, weighs.per_feature)
        self.multipliers.append(Multiplier(variable, weighs, sources, origin))
        return variable

    def require(self, condition: Constraint) -> Constraint:
        """Add a condition on the multipliers, under a name that is still free."""
        name = self.constraint_names.first_free(condition.name)
        self.conditions.append(replace(condition, name=name))
        return self.conditions[-1]


@dataclass(eq=False)
class Step:
    """One atom, which L multiplies by `weight`, and what its rule makes of it.

    The weight is ≥ 0 for a convex atom, and ≤ 0 for a concave one.
    """

    lagrangian: DualVariables
    atom: Atom
    weight: Expr
    name: str = ""  # of its first variable, where a constraint gives that its name
    variables: list[Variable] = field(default_factory=list)
    weighted: list[tuple[Block, Expr, Expr]] = field(default_factory=list)  # argument, weight
    conditions: list[Constraint] = field(default_factory=list)
    added: Expr = field(default_factory=lambda: Expr(()))

    def variable(
        self,
        j: int,
        *,
        nonnegative: bool = False,
        symmetric: bool = False,
        shares: tuple[float, ...] = (),
    ) -> Expr:
        """Make and return the dual variable u that multiplies argument j in the Lagrangian.

        `symmetric` says that the atom is even in that argument, as |e| and e² are. With `shares`, u
        is Σₖ shares[k]·(the multiplier of argument k), and not simply the multiplier of argument j.
        """
        argument = self.atom.args[j]
        block: Block = self.atom.key, j
        sources: tuple[tuple[Block, float], ...] = tuple(
            ((self.atom.key, k), s) for k, s in enumerate(shares) if s
        )
        share = shares[j] if shares else 1
        outer = None
        concave = j in self.atom.concave_args
        if symmetric and (inner := _positive_part(argument)):
            # g(max(e, 0)) is g(e) with only the weights u ≥ 0, so one variable serves both atoms.
            outer = block, math.copysign(1, argument.terms[0].coef)
            block, argument, share = inner
            sources, nonnegative, concave = ((block, 1 / share),), True, False
        variable = self.lagrangian.new_multiplier(
            self.name or self._name(argument), argument * share, sources or ((block, 1.0),), self
        )
        self.variables.append(variable)
        u = Expr.of(variable)
        self.weighted.append((block, argument, u * share))
        if outer:
            self.lagrangian.weights[outer[0]] = u * outer[1]
        # The weight of a convex argument is ≥ 0, and that of a concave one ≤ 0.
        sign = 0 if argument.is_affine and not concave else -share if concave else share
        if nonnegative or sign > 0:
            self.require("nonnegative", u, ">=", Expr(u.shape))
        elif sign < 0:
            self.require("nonpositive", u, "<=", Expr(u.shape))
        return u

    def opposite(self, j: int, *, nonnegative: bool = True) -> Expr:
        """Make the variable s for which argument j has the weight −s."""
        return self.variable(j, nonnegative=nonnegative, shares=(0,) * j + (-1,))

    def weigh(self, j: int, weight: Expr) -> None:
        """Give argument j a multiplier that is a formula in the other variables, such as λ − u."""
        self.weighted.append(((self.atom.key, j), self.atom.args[j], weight))

    def add(self, terms: Expr) -> None:
        """Add the sum of `terms` to the dual's objective."""
        self.added += terms.total()

    def require(self, kind: str, left: Expr, relation: Relation, right: Expr) -> None:
        """Add a condition on this step's variables."""
        self._require(Constraint(kind, left, relation, right))

    def require_semidefinite(self, matrix: Expr, *, symmetric: bool) -> None:
        """Require the matrix's symmetric part to be ⪰ 0 and, if `symmetric`, to be all of it."""
        self._require(cones.semidefinite("semidefinite", matrix))
        if symmetric and matrix.shape[-1] > 1:
            self._require(cones.symmetry("symmetric", matrix))

    def require_zero_with_weight(self, u: Expr) -> None:
        """Require u = 0 wherever a constant weight is 0. With parameters, that can change."""
        if not self.weight.is_constant:
            return
        description = self.lagrangian.description
        # A vector in feature space is 0 when its products with all points of its span are.
        spans = description.span(u.space) if u.space else ()
        parts = [u.through(MatMul(points, False, u.shape[1:])) for points in spans] or [u]
        if not self.weight.parameters:
            if (zero := self._is_zero() > 0).any():
                picked = Gather(positions(zero.shape)[zero], zero.shape)
                for part in [u.through(picked)] if self.atom.elementwise else parts:
                    self.require("zero", part, "==", Expr(part.shape))
        elif not self.is_positive:
            mask = cp.CallbackParam(self._is_zero, self.weight.shape, nonneg=True)
            for part in parts:
                left = part * Expr.constant(Datum(mask.shape, mask)).broadcast(part.shape)
                condition = Constraint("zero_weight", left, "==", Expr(part.shape))
                condition = replace(condition, where_zero=self.weight, mask=mask)
                self.conditions.append(self.lagrangian.require(condition))

    def bound_size(self, u: Expr, bound: Expr) -> None:
        """Require −bound ≤ u ≤ bound."""
        number = bound.as_number
        whole = number is not None and float(number).is_integer() and u.per_feature
        self.require(f"at_most_{number:g}" if whole else "upper", u, "<=", bound)
        if not self.is_nonnegative:
            self.require(f"at_least_minus_{number:g}" if whole else "lower", u, ">=", -bound)

    def spread(self, per_result: Expr) -> Expr:
        """Repeat one value per result of the atom for each entry that went into it."""
        return per_result if self.atom.elementwise else per_result.through(self.atom.spread)

    def reduce(self, per_entry: Expr) -> Expr:
        """Add up the entries that go into each result of the atom."""
        return per_entry.through(self.atom.spread.adjoint())

    @property
    def is_nonnegative(self) -> bool:
        """Whether a variable of this step has been required to be ≥ 0."""
        return any(c.relation == ">=" and not c.right.terms for c in self.conditions)

    @property
    def is_positive(self) -> bool:
        """Whether the weight is a constant with no entry that is 0, or could become 0."""
        if not self.weight.is_constant:
            return False
        if not self.weight.parameters:
            return not self._is_zero().any()
        steps = self.weight.terms[0].maps
        sources = (step.datum.source for step in steps if isinstance(step, Scale))
        is_product = len(self.weight.terms) == 1 and all(
            isinstance(step, Scale | Gather) for step in steps
        )
        return is_product and all(
            isinstance(source, cp.Parameter) and source.attributes["pos"] for source in sources
        )

    @property
    def is_square(self) -> bool:
        return self.atom.name in ("square", "sum_squares")

    @property
    def is_explicit(self) -> bool:
        """Whether it is a square with no atom below it, which a person would just differentiate."""
        return self.is_square and all(argument.is_affine for _, argument, _ in self.weighted)

    @property
    def terms_per_result(self) -> int:
        return math.prod(self.atom.args[0].shape) // math.prod(self.atom.shape)

    @property
    def derivative(self) -> Expr:
        """For a square λe², the optimal value 2λe of its variable."""
        (e,) = self.atom.args
        return e * (math.copysign(1, e.terms[0].coef) if _positive_part(e) else 1) * self.weight * 2

    def _require(self, condition: Constraint) -> None:
        kind = condition.name
        name = kind if kind.startswith("at_") else condition_name(self.variables[-1].name, kind)
        self.conditions.append(self.lagrangian.require(replace(condition, name=name)))

    def _is_zero(self) -> Array:
        """Return 1 for each entry of a constant weight that is 0 at present, and else 0."""
        return np.array(Evaluator(self.lagrangian.description).value(self.weight, {}) == 0, float)

    def _name(self, argument: Expr) -> str:
        """A loss on the training points gets α, and the norm of Σαᵢyᵢxᵢ gets w."""
        names = self.lagrangian.names
        if _has_scores(argument) and math.prod(argument.shape) > 1:
            starred = ["alpha_star"] * (self.weight.is_constant and "alpha" in names.taken)
            return names.letter("alpha", *starred)
        if self.is_square and self.weight.is_constant and isinstance(x := argument.bare, Variable):
            return names.first_free(f"slope_in_{x.name}", "u")  # stationarity removes the first
        return names.letter("w") if argument.per_feature else names.letter()


def _has_scores(expr: Expr) -> bool:
    """Return whether the expression holds wᵀφ(xᵢ) for the training points."""
    products = (s for term in expr.walk() for s in term.maps if isinstance(s, MatMul))
    return any(
        not product.transposed
        and (
            (isinstance(product.matrix, Datum) and product.matrix.name == "X")
            or (isinstance(product.matrix, Points) and product.matrix.rows is None)
        )
        for product in products
    )


def _positive_part(expr: Expr) -> tuple[Block, Expr, float] | None:
    """If `expr` is c·max(e, 0), return the block of e, e itself, and |c|."""
    if len(expr.terms) != 1:
        return None
    coef, maps, atom = expr.terms[0]
    if maps or not isinstance(atom, Atom) or atom.name != "maximum" or len(atom.args) != 2:
        return None
    others = [j for j, arg in enumerate(atom.args) if arg.terms]
    return ((atom.key, others[0]), atom.args[others[0]], abs(coef)) if len(others) == 1 else None
