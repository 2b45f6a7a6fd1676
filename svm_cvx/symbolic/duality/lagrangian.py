"""Build the Lagrangian of a description, and collect its terms by variable.

This is reverse-mode differentiation. A weight starts as 1 on the objective, and as the multiplier
on each constraint. It passes down through linear maps by their adjoints. At a non-linear atom, a
rule makes a new multiplier, which passes on down. Whatever reaches a variable is L's slope in it.

A maximum is handled as the minimum of its negative.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np

from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.duality.names import Names, condition_name, multiplier_names
from svm_cvx.symbolic.duality.rules import RULES
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.description import Block, Constraint, Description, Relation
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, MatMul, Points, positions
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable


@dataclass(frozen=True, eq=False)
class Multiplier:
    """A variable of the dual, which multiplies the expression `weighs` in the Lagrangian.

    Its optimal value is Σ share·(a solver's multiplier for the block), over `sources`.
    """

    unknown: Variable
    weighs: Expr
    sources: tuple[tuple[Block, float], ...]
    origin: Constraint | Step

    @property
    def owner(self) -> Variable | None:
        """The primal variable, if `weighs` has just one term that is not constant."""
        leaves = [term.leaf for term in self.weighs.terms if term.leaf]
        return leaves[0] if len(leaves) == 1 and isinstance(leaves[0], Variable) else None


class Lagrangian:
    """L = constant + Σₓ ⟨slopes[x], x⟩, for multipliers that meet the `conditions`."""

    def __init__(self, description: Description) -> None:
        if found := obstacles(description):
            raise InputError(
                f"No dual can be derived, because there is no rule for {' or '.join(found)}. "
                "solve() still works, without a certificate of optimality."
            )
        self.description = description
        self.constant = Expr(())
        self.slopes = {x: Expr(x.shape) for x in description.in_written_order}
        self.weights: dict[Block, Expr] = {}
        self.multipliers: list[Multiplier] = []
        self.conditions: list[Constraint] = []
        self.steps: list[Step] = []
        self.row_names = Names()
        names, self.names = multiplier_names(description)

        for (
            constraint
        ) in description.effective_constraints:  # first, so that α is the dual's first variable
            u = self.new_multiplier(
                names[constraint.name], constraint.expr, ((constraint.name, 1.0),), constraint
            )
            self.weights[constraint.name] = Expr.of(u)
            if constraint.relation != "==":
                self.require(condition_name(u.name, "nonnegative"), Expr.of(u), ">=", Expr(u.shape))
        self.pass_down(description.objective, Expr.number(description.sign))
        for constraint in description.effective_constraints:
            self.pass_down(constraint.expr, self.weights[constraint.name])

    def pass_down(self, expr: Expr, weight: Expr) -> None:
        """Add ⟨weight, expr⟩ to L."""
        prices: dict[Atom, Expr] = {}
        for term in expr.terms:
            reached = term.pull_back(weight)
            if term.leaf is None:
                self.constant += reached
            elif isinstance(term.leaf, Variable):
                self.slopes[term.leaf] += reached
            else:
                prices[term.leaf] = prices.get(term.leaf, Expr(reached.shape)) + reached
        for atom, price in prices.items():
            self.steps.append(step := Step(self, atom, price))
            RULES[atom.name].conjugate(step)
            for block, argument, own in step.weighted:
                self.weights[block] = own
                self.pass_down(argument, own)

    def explicit_slopes(self, squares: list[Step] | None = None) -> dict[Variable, Expr]:
        """Return the slopes with each square's multiplier written as the derivative 2λe."""
        slopes = self.slopes
        for step in [s for s in self.steps if s.is_explicit] if squares is None else squares:
            (e,) = step.atom.args
            e = e * (math.copysign(1, e.terms[0].coef) if _positive_part(e) else 1)
            derivative = e * step.price * 2
            slopes = {x: s.substitute(step.variables[0], derivative) for x, s in slopes.items()}
        return slopes

    def new_multiplier(
        self,
        name: str,
        weighs: Expr,
        sources: tuple[tuple[Block, float], ...],
        origin: Constraint | Step,
    ) -> Variable:
        """Make a variable of the dual with the shape of `weighs`."""
        space, shape = weighs.space, weighs.shape
        if space:
            variable = cp.Variable((space.own_points.shape[0], *shape[1:]), name=_beta(name))
        else:
            variable = cp.Variable(shape, name=name)
        unknown = Variable(name, variable, space, weighs.per_feature)
        self.multipliers.append(Multiplier(unknown, weighs, sources, origin))
        return unknown

    def require(self, name: str, left: Expr, relation: Relation, right: Expr) -> Constraint:
        """Add a condition on the multipliers."""
        self.conditions.append(Constraint(self.row_names.first_free(name), left, relation, right))
        return self.conditions[-1]


@dataclass(eq=False)
class Step:
    """One atom, which L multiplies by `price`, and what its rule makes of it."""

    lagrangian: Lagrangian
    atom: Atom
    price: Expr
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
        """Make the new variable that weighs argument j.

        `symmetric` says that the atom depends on that argument's size alone. `shares` gives the
        variable in terms of each argument's own weight, where it is not simply that of j.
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
        unknown = self.lagrangian.new_multiplier(
            self._name(argument), argument * share, sources or ((block, 1.0),), self
        )
        self.variables.append(unknown)
        u = Expr.of(unknown)
        self.weighted.append((block, argument, u * share))
        if outer:
            self.lagrangian.weights[outer[0]] = u * outer[1]
        if nonnegative or not (argument.is_affine or concave):
            self.require("nonnegative", u, ">=", Expr(u.shape))
        elif concave:  # the atom falls as this argument rises
            self.require("nonpositive", u, "<=", Expr(u.shape))
        return u

    def weigh(self, j: int, weight: Expr) -> None:
        """Give argument j a weight that the other variables fix."""
        self.weighted.append(((self.atom.key, j), self.atom.args[j], weight))

    def add(self, terms: Expr) -> None:
        """Add the sum of `terms` to the dual's objective."""
        self.added += terms.total()
        self.lagrangian.constant += terms.total()

    def require(self, kind: str, left: Expr, relation: Relation, right: Expr) -> None:
        """Add a condition on this step's variables."""
        name = kind if kind.startswith("at_") else condition_name(self.variables[-1].name, kind)
        if left.space:  # a vector in feature space is 0 when its squared norm is
            left, relation, right = atoms.sum_squares(left), "<=", Expr(())
        self.conditions.append(self.lagrangian.require(name, left, relation, right))

    def bound_size(self, u: Expr, bound: Expr) -> None:
        """Require −bound ≤ u ≤ bound."""
        number = bound.as_number
        whole = number is not None and float(number).is_integer() and u.per_feature
        self.require(f"at_most_{number:g}" if whole else "upper", u, "<=", bound)
        if not any(c.name.endswith("nonnegative") for c in self.conditions):
            self.require(f"at_least_minus_{number:g}" if whole else "lower", u, ">=", -bound)

    def spread(self, per_result: Expr) -> Expr:
        """Repeat one value per result of the atom for each entry that went into it."""
        return per_result if self.atom.elementwise else per_result.through(self.atom.spread)

    def reduce(self, per_entry: Expr) -> Expr:
        """Add up the entries that go into each result of the atom."""
        return per_entry.through(self.atom.spread.adjoint())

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

    def zero_prices(self) -> Gather | None:
        """Return the map that picks the entries with a constant price of 0, if there are any."""
        if not self.price.is_constant:
            return None
        try:
            zero = Evaluator(self.lagrangian.description).value(self.price, {}) == 0
        except InputError:  # a parameter has no value yet
            return None
        return Gather(positions(zero.shape)[zero], zero.shape) if np.any(zero) else None

    def _name(self, argument: Expr) -> str:
        """A loss on the training points gets α, and the norm of Σαᵢyᵢxᵢ gets w."""
        names = self.lagrangian.names
        if _has_scores(argument) and math.prod(argument.shape) > 1:
            starred = ["alpha_star"] * (self.price.is_constant and "alpha" in names.taken)
            return names.letter("alpha", *starred)
        if self.is_square and self.price.is_constant and isinstance(x := argument.bare, Variable):
            return names.first_free(f"slope_in_{x.name}", "u")  # stationarity removes the first
        return names.letter("w") if argument.per_feature else names.letter()


def obstacles(description: Description) -> list[str]:
    """Name everything in the description that has no rule."""
    names = dict.fromkeys(atom.name for atom in description.atoms if atom.name not in RULES)
    return [*(f"the atom {name}" for name in names), *description.obstacles]


def _beta(name: str) -> str:
    """Name the coefficients of a vector in feature space."""
    return "beta" if name == "w" else f"beta_{name}"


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
