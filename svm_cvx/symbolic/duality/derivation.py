"""From the Lagrangian to the blackboard's dual.

L is bounded below in a primal variable x only where its slope in x is 0. That equation either

- gives one multiplier outright, which is then substituted: the slope of ½‖w‖² is Σαᵢyᵢxᵢ, and
  μ = C − α turns μ ≥ 0 into α ≤ C; or
- stays as a constraint of the dual, whose own multiplier is x: Σαᵢyᵢ = 0 and b.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.duality.lagrangian import Lagrangian, Multiplier, Step
from svm_cvx.symbolic.duality.names import stationarity_name
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.description import Assignment, Block, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import Map, MatMul, Points, Scale, is_scalar_factor
from svm_cvx.symbolic.expressions.terms import Expr, Term, Variable


class Stationarity(NamedTuple):
    """The equation slope = 0 for one primal variable, and what became of it."""

    slope: Expr
    removed: Multiplier | None = None  # the multiplier that it gave, and its value
    value: Expr | None = None
    absorbed: Multiplier | None = None  # a sign's multiplier that became max(0, ·) in that value
    constraint: str = ""  # the dual's constraint that it became


@dataclass(frozen=True, eq=False)
class Derivation:
    """The dual of `lagrangian.description`, and the way from each problem's answer to the other's.

    `formulas` gives each primal variable in terms of `symbols`, the dual's own multipliers.
    `weights` gives each of the primal's multipliers in terms of the dual's variables.
    """

    lagrangian: Lagrangian
    dual: Description
    stationarity: dict[Variable, Stationarity]
    symbols: dict[Block, Variable]
    formulas: dict[Variable, Expr]
    weights: dict[Block, Expr]

    def dual_values(self, multipliers: Mapping[Block, Array]) -> dict[Variable, Array]:
        """Return the dual's variables, given the multipliers that a solver found for the primal."""
        return {
            m.unknown: np.asarray(sum(share * multipliers[block] for block, share in m.sources))
            for m in self._kept()
        }

    def dual_sizes(self, sizes: Mapping[Block, Array]) -> dict[Variable, Array]:
        """Return the size of the dual's variables, given the size of those multipliers."""
        return {m.unknown: abs(m.sources[0][1]) * sizes[m.sources[0][0]] for m in self._kept()}

    def multipliers_at(self, evaluator: Evaluator, dual_values: Values) -> dict[Block, Array]:
        """Return the primal's multipliers, given the dual's variables."""
        known = _with_zeros(
            evaluator, [m.unknown for m in self.lagrangian.multipliers], dual_values
        )
        blocks = self.lagrangian.description.blocks
        return {
            block: evaluator.value(weight, known)
            if weight.terms
            else _zeros(evaluator, blocks[block])
            for block, weight in self.weights.items()
        }

    def primal_answer(self, evaluator: Evaluator, answer: Assignment) -> Assignment:
        """Return the primal's variables and multipliers, given the dual's."""
        found = {
            s: answer.multipliers[b] for b, s in self.symbols.items() if b in answer.multipliers
        }
        known = _with_zeros(evaluator, list(self.symbols.values()), found)
        values = {x: evaluator.value(formula, known) for x, formula in self.formulas.items()}
        return Assignment(values, self.multipliers_at(evaluator, answer.values))

    def removed_square(self, x: Variable) -> Step | None:
        """Return the square of x whose multiplier stationarity gave, if there is one."""
        removed = self.stationarity[x].removed
        step = removed.origin if removed and isinstance(removed.origin, Step) else None
        return step if step and step.is_square and step.atom.args[0].is_affine else None

    def explicit_formula(self, x: Variable) -> tuple[Expr, Expr] | None:
        """Return both sides of a formula such as w = Σαᵢyᵢxᵢ, where a square gives one."""
        step, value = self.removed_square(x), self.stationarity[x].value
        return (step.atom.args[0], value / step.price / 2) if step and value else None

    def _kept(self) -> list[Multiplier]:
        return [m for m in self.lagrangian.multipliers if m.unknown in self.dual.variables]


def _with_zeros(evaluator: Evaluator, variables: list[Variable], values: Values) -> Values:
    """A variable that has cancelled out of the dual may have any value, and gets 0."""
    return {**{x: _zeros(evaluator, Expr.of(x)) for x in variables}, **values}


def _zeros(evaluator: Evaluator, like: Expr) -> Array:
    return np.zeros(evaluator.length(like)).reshape(like.shape)


def derive(
    description: Description, negated: Mapping[str, str], *, absorb: bool = True
) -> Derivation:
    """Return the dual. Raise `InputError`, naming the atom, if one has no rule.

    With `absorb`, the multiplier of a sign such as w ≥ 0 gives way to a max(0, ·).
    `negated` is that of `Notation`.
    """
    lagrangian = Lagrangian(description)
    work = _Simplifier(lagrangian, negated)
    stationarity = {x: work.settle(x, absorb) for x in description.in_written_order}
    # A maximum lists its linear terms first, and a minimum its norm.
    objective = work.objective * description.sign
    terms = sorted(
        objective.terms, key=lambda t: Expr((), (t,)).is_affine != (description.sign > 0)
    )
    rows = sorted(work.rows, key=lambda constraint: constraint.relation != "==")
    dual = Description(-description.sign, (("", Expr((), tuple(terms))),), tuple(rows))
    return Derivation(lagrangian, dual, stationarity, work.symbols, work.formulas, work.weights)


class _Simplifier:
    def __init__(self, lagrangian: Lagrangian, negated: Mapping[str, str]) -> None:
        self.lagrangian, self.negated = lagrangian, negated
        self.objective, self.rows = lagrangian.constant, list(lagrangian.conditions)
        self.weights = dict(lagrangian.weights)
        self.symbols: dict[Block, Variable] = {}
        self.formulas: dict[Variable, Expr] = {}

    def settle(self, x: Variable, absorb: bool) -> Stationarity:
        """Use up the equation that L's slope in x is 0."""
        slope = _without_gram(self.lagrangian.slopes[x])
        own = [m for m in self.lagrangian.multipliers if m.owner is x and self._solvable(slope, m)]
        if not own:
            return Stationarity(slope, constraint=self._keep(x, self.lagrangian.slopes[x]))
        removed = min(own, key=self._preference)
        u = removed.unknown
        (term,) = slope.only(lambda term: term.leaf is u).terms
        value = _undo(term, -slope.only(lambda term: term.leaf is not u))
        value = Expr(value.shape, tuple(sorted(value.terms, key=lambda term: term.coef < 0)))

        constraint = self._rename_sign(removed, x)
        self.formulas[x] = _undo(term, self._slope_of_dual(u))
        signs = (m for m in own if self._is_plain_square(removed) and self._is_only_a_sign(m))
        absorbed = next((m for m in signs if absorb and _plain_coef(value, m.unknown)), None)
        if absorbed:
            value = self._absorb(absorbed.unknown, value)
        self._substitute(u, value)
        self.rows = [_tidy(r) if r.name == constraint else r for r in self.rows]
        return Stationarity(slope, removed, value, absorbed, constraint)

    def _keep(self, x: Variable, slope: Expr) -> str:
        """Add slope = 0 to the dual, turned so that its multiplier is x."""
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
        name = self.lagrangian.row_names.first_free(stationarity_name(variable))
        self.rows.append(
            _tidy(Constraint(name, slope * -sign, "==", Expr(slope.shape), multiplier=variable))
        )
        self.formulas[x] = self._symbol(name, slope) * sign
        return name

    def _solvable(self, slope: Expr, multiplier: Multiplier) -> bool:
        """Whether the equation holds the multiplier once, times nothing but non-zero constants."""
        terms = slope.only(lambda term: term.leaf is multiplier.unknown).terms
        if len(terms) != 1 or not all(isinstance(step, Scale) for step in terms[0].maps):
            return False
        data = [step.datum for step in terms[0].maps if isinstance(step, Scale)]
        if any(isinstance(d.source, cp.Expression) and d.source.parameters() for d in data):
            return False  # a parameter may yet become 0
        evaluator = Evaluator(self.lagrangian.description)
        return all(np.all(evaluator.datum(datum) != 0) for datum in data)

    def _preference(self, multiplier: Multiplier) -> tuple[int, bool]:
        """Remove a square's multiplier first, then another atom's, then a constraint's."""
        origin = multiplier.origin
        if isinstance(origin, Step):
            return (0 if origin.is_square else 1), not origin.price.is_constant
        return (2 if origin.relation == "==" else 3), self.objective.contains(multiplier.unknown)

    def _is_plain_square(self, multiplier: Multiplier) -> bool:
        """Whether the dual holds the multiplier in nothing but its own square."""
        origin, u = multiplier.origin, multiplier.unknown
        in_line = any(term.leaf is u for term in self.objective.terms)
        return (
            isinstance(origin, Step) and origin.is_square and not origin.conditions and not in_line
        )

    def _is_only_a_sign(self, multiplier: Multiplier) -> bool:
        origin = multiplier.origin
        is_sign = isinstance(origin, Constraint) and origin.relation != "=="
        return is_sign and not self.objective.contains(multiplier.unknown)

    def _absorb(self, mu: Variable, value: Expr) -> Expr:
        """Return the rest ± μ of least size over μ ≥ 0, which is max(rest, 0) or min(rest, 0)."""
        coef, rest = _plain_coef(value, mu), value.only(lambda term: term.leaf is not mu)
        sign = 1 if coef > 0 else -1
        signed = [c.left.bare for c in self.rows if c.relation == ">=" and not c.right.terms]
        if all(
            t.leaf in signed and t.leaf and not t.maps and t.coef * sign > 0 for t in rest.terms
        ):
            best = rest
        else:
            best = atoms.maximum(rest * sign, Expr(rest.shape)) * sign
        self.rows = [c for c in self.rows if not c.expr.contains(mu)]
        self._substitute(mu, (best - rest) / coef)
        return best

    def _rename_sign(self, removed: Multiplier, x: Variable) -> str:
        """μ ≥ 0 is about to become α ≤ C, which is named after ξ. Return that name."""
        if isinstance(removed.origin, Step) or removed.origin.relation == "==":
            return ""
        name = self.lagrangian.row_names.first_free(stationarity_name(x.name))
        is_x = (removed.weighs + Expr.of(x)).terms == ()  # the constraint is x ≥ 0
        renamed = {"name": name, "multiplier": x.name if is_x else ""}
        self.rows = [
            replace(c, **renamed) if c.left.bare is removed.unknown else c  # type: ignore[arg-type]
            for c in self.rows
        ]
        return name

    def _slope_of_dual(self, u: Variable) -> Expr:
        """Return the slope in u of the dual's own Lagrangian, were u still a variable.

        At the optimum that cancels what x, as the multiplier of its equation, puts on u.
        """
        dual = Description(1, (("", -self.objective),), tuple(self.rows))
        total = Expr(u.shape)
        for block, expr in [(None, dual.objective), *dual.blocks.items()]:
            for term in expr.only(lambda term: term.leaf is u).terms:
                total += term.pull_back(
                    Expr.number(1) if block is None else self._symbol(block, expr)
                )
        return total

    def _symbol(self, block: Block, expr: Expr) -> Expr:
        if block not in self.symbols:
            space, name = expr.space, block if isinstance(block, str) else "slope"
            shape = (space.own_points.shape[0], *expr.shape[1:]) if space else expr.shape
            self.symbols[block] = Variable(name, cp.Variable(shape), space, expr.per_feature)
        return Expr.of(self.symbols[block])

    def _substitute(self, u: Variable, value: Expr) -> None:
        self.objective = self.objective.substitute(u, value)
        self.weights = {block: w.substitute(u, value) for block, w in self.weights.items()}
        self.rows = [
            replace(
                c,
                left=c.left.substitute(u, value),
                right=c.right.substitute(u, value),
            )
            for c in self.rows
        ]


def _without_gram(slope: Expr) -> Expr:
    """K(β − y ⊙ α) = 0 says that Σ(βⱼ − yⱼαⱼ)φ(xⱼ) = 0, so drop a Φ that every term starts with."""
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


def _plain_coef(expr: Expr, leaf: Variable) -> float:
    """Return c if the leaf's one term is c·leaf, else 0."""
    terms = expr.only(lambda term: term.leaf is leaf).terms
    return terms[0].coef if len(terms) == 1 and not terms[0].maps else 0.0


def _tidy(constraint: Constraint) -> Constraint:
    """Put the variables on one side and the constants on the other, with the same multiplier."""
    g = constraint.expr
    varying, constant = g.only(lambda t: t.leaf is not None), g.only(lambda t: t.leaf is None)
    if not varying.terms or varying.terms[0].coef > 0:
        return replace(
            constraint,
            left=varying,
            relation="==" if constraint.relation == "==" else "<=",
            right=-constant,
        )
    if constraint.relation == "==":
        return replace(constraint, left=constant, right=-varying)
    return replace(constraint, left=-varying, relation=">=", right=constant)
