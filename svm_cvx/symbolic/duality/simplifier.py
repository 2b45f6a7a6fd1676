"""Use the stationarity equations to remove multipliers from the dual.

L is bounded below in a primal variable x only where its slope in x is 0. That equation either

- gives one multiplier outright, which is then substituted: the slope of ½‖w‖² is Σαᵢyᵢxᵢ, and
  μ = C − α turns μ ≥ 0 into α ≤ C; or
- stays as a constraint of the dual, whose own multiplier is x: Σαᵢyᵢ = 0 and b.

This is Gaussian elimination: a multiplier that is removed is replaced everywhere, in the equations
still to come too, and the formulas for the primal variables are read back in the reverse order.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple, cast

import cvxpy as cp
import numpy as np

from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.duality.lagrangian import Lagrangian, Multiplier, Step
from svm_cvx.symbolic.duality.names import stationarity_name
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.description import Block, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    Gather,
    Map,
    MatMul,
    Points,
    Scale,
    Scatter,
    is_scalar_factor,
)
from svm_cvx.symbolic.expressions.terms import Expr, Leaf, Term, Variable


class Stationarity(NamedTuple):
    """The equation slope = 0 for one primal variable, and what became of it."""

    slope: Expr
    removed: Multiplier | None = None  # the multiplier that it gave, and its value
    value: Expr | None = None
    absorbed: Multiplier | None = None  # that of x ≥ 0, if optimised out: see `derive`
    constraint: str = ""  # the dual's constraint that it became


class Reduction(NamedTuple):
    """One of the steps that `reductions` describes, which replaced `old` by `new`."""

    kind: Literal["distance", "group", "divisor", "gap"]
    old: Expr
    new: Expr


class Simplifier:
    """The dual as it stands: maximise `objective` subject to `constraints` and `slopes` = 0.

    The other attributes are those of `Derivation`.
    """

    def __init__(self, lagrangian: Lagrangian, negated: Mapping[str, str], absorb: bool) -> None:
        self.lagrangian, self.negated, self.absorb = lagrangian, negated, absorb
        self.objective, self.constraints = lagrangian.constant, list(lagrangian.conditions)
        self.slopes, self.weights = dict(lagrangian.slopes), dict(lagrangian.weights)
        self.removed: dict[Variable, Expr] = {}
        self.symbols: dict[Block, Variable] = {}
        self.formulas: dict[Variable, Expr] = {}
        self.reductions: list[Reduction] = []
        self._owned: dict[Variable | None, list[Multiplier]] = defaultdict(list)
        for multiplier in lagrangian.multipliers:
            self._owned[multiplier.owner].append(multiplier)
        # Most of the dual is untouched by each step, and is searched for a variable only once.
        self._leaves = cache(_leaves_of)

    def eliminate(self, x: Variable) -> Stationarity:
        """Use up the equation that L's slope in x is 0."""
        whole = self.slopes.pop(x)
        slope = _without_gram(whole)
        own = [m for m in self._owned[x] if self._solvable(slope, m)]
        if not own:
            return Stationarity(slope, constraint=self._solve_in_parts(x, whole))
        removed = min(own, key=self._preference)
        u = removed.variable
        (term,) = terms_in(slope, u).terms
        value = _undo(term, -without(slope, u))
        value = Expr(value.shape, tuple(sorted(value.terms, key=lambda term: term.coef < 0)))

        constraint = self._rename_sign(removed, x)
        self.formulas[x] = _undo(term, self.slope_of_dual(u))
        absorbed = next((m for m in own if self._can_absorb(removed, m, value)), None)
        self.substitute(u, self._absorb(absorbed.variable, value) if absorbed else value)
        self.constraints = [tidy(c) if c.name == constraint else c for c in self.constraints]
        return Stationarity(slope, removed, value, absorbed, constraint)

    def may_solve_in_parts(self, step: Step) -> bool:
        """Return whether to eliminate the step's multiplier if it is in only some entries of ∂L/∂x.

        The engine needs that for ‖θ[1:]‖². With `absorb`, the multiplier stays a variable of the
        dual.
        """
        return step.is_square and not self.absorb

    def _solve_in_parts(self, x: Variable, slope: Expr) -> str:
        """Solve slope = 0 for the multipliers that occur in disjoint sets of its entries.

        The remaining entries become a constraint of the dual, whose name is returned.
        """
        groups: dict[Term, Scatter] = {}
        for m in self._owned[x]:
            if isinstance(m.origin, Step) and self.may_solve_in_parts(m.origin):
                match terms_in(slope, m.variable).terms:
                    case [Term(_, (Scatter() as scatter,), _) as term]:
                        groups[term] = scatter
                    case [Term(_, (Gather() as order,), _) as term] if order.rearranges:
                        groups[term] = Scatter(cast("Gather", order.adjoint()))
        if not groups:
            return self._keep(x, slope)
        entries = np.concatenate([scatter.gather.index.ravel() for scatter in groups.values()])
        counts = np.bincount(entries, minlength=math.prod(slope.shape))
        if counts.max() > 1:
            return self._keep(x, slope)
        rest, formula, name = slope.only(lambda term: term not in groups), Expr(x.shape), ""
        if not counts.all():
            others = Gather(np.flatnonzero(counts == 0), slope.shape)
            name = self._keep(x, rest.through(others))
            formula = self.formulas[x].through(others.adjoint())
        for (coef, _, u), scatter in groups.items():
            assert isinstance(u, Variable)
            formula += self.slope_of_dual(u).through(scatter.gather.adjoint()) / coef
            self.substitute(u, value := rest.through(scatter.gather) / -coef)
            self.reductions.append(Reduction("group", Expr.of(u), value))
        self.formulas[x] = formula
        return name

    def _keep(self, x: Variable, slope: Expr) -> str:
        """Add slope = 0 to the dual, turned so that its multiplier is x. Return its name."""
        if not slope.terms:
            self.formulas[x] = slope
            return ""
        if slope.space and len(self.lagrangian.description.span(slope.space)) > 1:
            raise InputError(
                f"The function with the weights {x.name} has a kernel and is used at new points, "
                "but its squared_norm is neither penalised nor bounded. Add that term."
            )
        if slope.space:  # Σcⱼφ(xⱼ) = 0 exactly when Kc = 0
            slope = slope.through(MatMul(slope.space.own_points, False, slope.shape[1:]))
        sign = -1 if x.name in self.negated else 1
        variable = self.negated.get(x.name, x.name)
        name = self.lagrangian.constraint_names.first_free(stationarity_name(variable))
        self.constraints.append(
            tidy(Constraint(name, slope * -sign, "==", Expr(slope.shape), multiplier=variable))
        )
        self.formulas[x] = self.symbol(name, slope) * sign
        return name

    def slope_of_dual(self, u: Variable) -> Expr:
        """Return the gradient in u of the dual's own Lagrangian, before u is eliminated.

        This recovers the primal variable x whose equation eliminates u. That equation's multiplier
        is x, so stationarity in u sets this gradient equal to x times u's coefficient in the
        equation. Likewise, the multiplier of each equation that is still to come is its own primal
        variable.
        """
        objective = self.objective.only(lambda term: self._holds(term.leaf, u))
        constraints = tuple(c for c in self.constraints if self._holds(c, u))
        dual = Description(1, (("", -objective),), constraints)
        total = Expr(u.shape)
        for block, expr in [(None, dual.objective), *dual.blocks.items()]:
            for term in terms_in(expr, u).terms:
                weight = Expr.number(1) if block is None else self.symbol(block, expr)
                total += term.pull_back(weight)
        for x, slope in self.slopes.items():
            for term in terms_in(slope, u).terms if self._holds(slope, u) else ():
                total -= term.pull_back(Expr.of(x))
        return total

    def symbol(self, block: Block, expr: Expr) -> Expr:
        """Return the variable that stands for the dual's own multiplier of `expr`."""
        if block not in self.symbols:
            space, name = expr.space, block if isinstance(block, str) else "slope"
            shape = (space.own_points.shape[0], *expr.shape[1:]) if space else expr.shape
            self.symbols[block] = Variable(name, cp.Variable(shape), space, expr.per_feature)
        return Expr.of(self.symbols[block])

    def substitute(self, u: Variable, value: Expr) -> None:
        """Replace the multiplier u wherever it stands."""

        def changed(expr: Expr) -> Expr:
            return expr.substitute(u, value) if self._holds(expr, u) else expr

        if self._in_objective(u):
            terms = ((term, Expr((), (term,))) for term in self.objective.terms)
            parts = (e.substitute(u, value) if self._holds(t.leaf, u) else e for t, e in terms)
            self.objective = Expr.sum((), parts)
        self.weights = {block: changed(weight) for block, weight in self.weights.items()}
        self.slopes = {x: changed(slope) for x, slope in self.slopes.items()}
        self.removed = {v: changed(earlier) for v, earlier in self.removed.items()} | {u: value}
        self.constraints = [
            replace(c, left=changed(c.left), right=changed(c.right)) if self._holds(c, u) else c
            for c in self.constraints
        ]

    def _holds(self, part: Constraint | Expr | Leaf, u: Variable) -> bool:
        return u in self._leaves(part)

    def _in_objective(self, u: Variable) -> bool:
        return any(self._holds(term.leaf, u) for term in self.objective.terms)

    def _solvable(self, slope: Expr, multiplier: Multiplier) -> bool:
        """Whether the equation holds the multiplier once, times nothing but non-zero constants."""
        terms = terms_in(slope, multiplier.variable).terms
        if len(terms) != 1 or not all(isinstance(step, Scale) for step in terms[0].maps):
            return False
        data = [step.datum for step in terms[0].maps if isinstance(step, Scale)]
        if any(has_parameter(datum) for datum in data):
            return False  # a parameter may yet become 0
        evaluator = Evaluator(self.lagrangian.description)
        return all(np.all(evaluator.datum(datum) != 0) for datum in data)

    def _preference(self, multiplier: Multiplier) -> tuple[int, bool]:
        """Remove a square's multiplier first, then another atom's, then a constraint's."""
        origin = multiplier.origin
        if isinstance(origin, Step):
            return (0 if origin.is_square else 1), not origin.weight.is_constant
        return (2 if origin.relation == "==" else 3), self._in_objective(multiplier.variable)

    def _uses(self, u: Variable) -> Iterator[Expr]:
        """Yield each constraint and each equation still to come that holds u."""
        sides = (side for c in self.constraints for side in (c.left, c.right))
        return (expr for expr in (*sides, *self.slopes.values()) if self._holds(expr, u))

    def _can_absorb(self, square: Multiplier, sign: Multiplier, value: Expr) -> bool:
        """Whether u = rest ± μ, and the dual holds u only in its square, and μ only in μ ≥ 0."""
        u, mu = square.variable, sign.variable
        is_square = isinstance(square.origin, Step) and square.origin.is_square
        is_sign = isinstance(sign.origin, Constraint) and sign.origin.relation != "=="
        if not (self.absorb and is_square and is_sign and plain_coef(value, mu)):
            return False
        u_is_free = not any(self._uses(u)) and not terms_in(self.objective, u).terms
        return u_is_free and len(list(self._uses(mu))) == 1 and not self._in_objective(mu)

    def _absorb(self, mu: Variable, value: Expr) -> Expr:
        """Return the rest ± μ of least size over μ ≥ 0, which is max(rest, 0) or min(rest, 0)."""
        coef, rest = plain_coef(value, mu), without(value, mu)
        sign = 1 if coef > 0 else -1
        signed = nonnegative_variables(self.constraints)
        if all(t.leaf in signed and not t.maps and t.coef * sign > 0 for t in rest.terms):
            best = rest
        else:
            best = atoms.maximum(rest * sign, Expr(rest.shape)) * sign
        self.constraints = [c for c in self.constraints if not self._holds(c, mu)]
        self.substitute(mu, (best - rest) / coef)
        return best

    def _rename_sign(self, removed: Multiplier, x: Variable) -> str:
        """μ ≥ 0 is about to become α ≤ C, which is named after ξ. Return that name."""
        if isinstance(removed.origin, Step) or removed.origin.relation == "==":
            return ""
        name = self.lagrangian.constraint_names.first_free(stationarity_name(x.name))
        is_x = (removed.weighs + Expr.of(x)).terms == ()  # the constraint is x ≥ 0
        old = next(c.name for c in self.lagrangian.conditions if c.left.bare is removed.variable)
        self.constraints = [
            replace(c, name=name, multiplier=x.name if is_x else "") if c.name == old else c
            for c in self.constraints
        ]
        return name


def terms_in(expr: Expr, u: Variable) -> Expr:
    """Return the terms that are linear in u."""
    return expr.only(lambda term: term.leaf is u)


def without(expr: Expr, u: Variable) -> Expr:
    """Return all but the terms that are linear in u."""
    return expr.only(lambda term: term.leaf is not u)


def plain_coef(expr: Expr, u: Variable) -> float:
    """Return c if the one term in u is c·u, else 0."""
    terms = terms_in(expr, u).terms
    return terms[0].coef if len(terms) == 1 and not terms[0].maps else 0.0


def has_parameter(datum: Datum) -> bool:
    """Return whether a constant's value may change, as it depends on a `cp.Parameter`."""
    if isinstance(datum.source, cp.Expression):
        return bool(datum.source.parameters())
    steps = (s for term in datum.formula.walk() for s in term.maps) if datum.formula else ()
    inner = (s.datum if isinstance(s, Scale) else getattr(s, "matrix", None) for s in steps)
    return any(has_parameter(each) for each in inner if isinstance(each, Datum))


def nonnegative_variables(constraints: list[Constraint]) -> set[Variable]:
    """Return each u for which u ≥ 0 is one of the constraints."""
    signed = (c.left.bare for c in constraints if c.relation == ">=" and not c.right.terms)
    return {u for u in signed if isinstance(u, Variable)}


def tidy(constraint: Constraint) -> Constraint:
    """Put the variables on one side and the constants on the other, with the same multiplier."""
    g = constraint.expr
    varying, constant = g.only(lambda t: t.leaf is not None), g.only(lambda t: t.leaf is None)
    is_equality = constraint.relation == "=="
    if not varying.terms or varying.terms[0].coef > 0:
        return replace(
            constraint, left=varying, relation="==" if is_equality else "<=", right=-constant
        )
    if is_equality:
        return replace(constraint, left=constant, right=-varying)
    return replace(constraint, left=-varying, relation=">=", right=constant)


def _leaves_of(part: Constraint | Expr | Leaf) -> set[Leaf]:
    if part is None or isinstance(part, Variable):
        return {part}
    exprs = (
        (part.left, part.right) if isinstance(part, Constraint) else getattr(part, "args", [part])
    )
    return {term.leaf for expr in exprs for term in expr.walk()}


def _without_gram(slope: Expr) -> Expr:
    """Replace the equation Φv = 0 by v = 0, if every term starts with that Φ.

    For example, K(β − y ⊙ α) = 0 is equivalent to Σ(βⱼ − yⱼαⱼ)φ(xⱼ) = 0.
    """
    first = {next((s for s in t.maps if not is_scalar_factor(s)), None) for t in slope.terms}
    outer = first.pop() if len(first) == 1 else None
    if not isinstance(outer, MatMul) or not isinstance(outer.matrix, Points) or outer.transposed:
        return slope
    terms = (t._replace(maps=_without_first(t, outer)) for t in slope.terms)
    return Expr(outer.adjoint().shape, tuple(terms))


def _without_first(term: Term, step: MatMul) -> tuple[Map, ...]:
    place = term.maps.index(step)
    return term.maps[:place] + term.maps[place + 1 :]


def _undo(term: Term, expr: Expr) -> Expr:
    """Divide `expr` by the constants of a term that only scales its leaf."""
    for step in term.maps:
        assert isinstance(step, Scale)
        expr = expr.through(replace(step, divide=not step.divide))
    return expr / term.coef
