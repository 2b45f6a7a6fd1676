"""The dual of a description, and the way from each problem's answer to the other's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.symbolic.duality.lagrangian import Lagrangian, Multiplier, Step
from svm_cvx.symbolic.duality.reductions import Reducer, expand_distances
from svm_cvx.symbolic.duality.simplifier import Reduction, Simplifier, Stationarity
from svm_cvx.symbolic.expressions.description import Assignment, Block, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.terms import Expr, Variable


@dataclass(frozen=True, eq=False)
class Derivation:
    """The dual of `lagrangian.description`.

    Attributes
    ----------
    stationarity
        What became of each primal variable's equation.
    symbols
        A variable for each of the dual's own multipliers that `formulas` needs.
    formulas
        Each primal variable, in terms of `symbols`, the dual's variables and later primal ones.
    weights, removed
        In terms of the dual's variables: the multiplier of each block of the primal, and each
        variable of the Lagrangian that is not in the dual.
    negated
        As in `Notation`.
    reductions
        The further steps that `reduced` took.
    """

    lagrangian: Lagrangian
    dual: Description
    stationarity: dict[Variable, Stationarity]
    symbols: dict[Block, Variable]
    formulas: dict[Variable, Expr]
    weights: dict[Block, Expr]
    removed: dict[Variable, Expr]
    negated: Mapping[str, str]
    reductions: tuple[Reduction, ...] = ()

    @cached_property
    def reduced(self) -> Derivation:
        """An equivalent dual with fewer variables, or this one if `reductions` finds none.

        It leads back to the primal's variables, but not to all its multipliers. So it is there
        to be read and solved, and is not what certifies the primal.
        """
        if self.reductions:
            return self
        description, expansions = expand_distances(self.lagrangian.description)
        work = Reducer(Lagrangian(description), self.negated, absorb=True)
        work.reductions += expansions
        stationarity = {x: work.eliminate(x) for x in work.lagrangian.description.in_written_order}
        work.finish()
        return _derivation(work, stationarity, tuple(work.reductions)) if work.reductions else self

    def dual_values(self, multipliers: Mapping[Block, Array]) -> dict[Variable, Array]:
        """Return the dual's variables, given the multipliers that a solver found for the primal."""
        return {
            m.variable: np.asarray(sum(share * multipliers[block] for block, share in m.sources))
            if m.sources[0][0] in multipliers
            else np.zeros(m.variable.shape)  # of a constraint that does not apply at present
            for m in self._kept()
        }

    def dual_sizes(self, sizes: Mapping[Block, Array]) -> dict[Variable, Array]:
        """Return the size of the dual's variables, given the size of those multipliers."""
        return {m.variable: abs(m.sources[0][1]) * sizes[m.sources[0][0]] for m in self._kept()}

    def all_multipliers(self, evaluator: Evaluator, dual_values: Values) -> dict[Variable, Array]:
        """Return every variable of the Lagrangian as it stood before simplification."""
        variables = [m.variable for m in self.lagrangian.multipliers]
        values = _with_zeros(evaluator, variables, dual_values)
        removed = {u: evaluator.value(e, values) for u, e in self.removed.items() if e.terms}
        return {**values, **removed}

    def multipliers_at(self, evaluator: Evaluator, dual_values: Values) -> dict[Block, Array]:
        """Return the primal's multipliers, given the dual's variables."""
        variables = [m.variable for m in self.lagrangian.multipliers]
        values = _with_zeros(evaluator, variables, dual_values)
        blocks = self.lagrangian.description.blocks
        return {
            block: evaluator.value(weight, values)
            if weight.terms
            else _zeros(evaluator, blocks[block])
            for block, weight in self.weights.items()
        }

    def primal_answer(self, evaluator: Evaluator, answer: Assignment) -> Assignment:
        """Return the primal's variables and multipliers, given the dual's."""
        found = {
            s: answer.multipliers[b] for b, s in self.symbols.items() if b in answer.multipliers
        }
        given = {**answer.values, **_with_zeros(evaluator, list(self.symbols.values()), found)}
        for x, formula in reversed(self.formulas.items()):
            given[x] = evaluator.value(formula, given)
        values = {x: given[x] for x in self.formulas}
        return Assignment(values, self.multipliers_at(evaluator, answer.values))

    def removed_square(self, x: Variable) -> Step | None:
        """Return the square of x whose multiplier stationarity gave, if there is one."""
        removed = self.stationarity[x].removed
        step = removed.origin if removed and isinstance(removed.origin, Step) else None
        return step if step and step.is_square and step.atom.args[0].is_affine else None

    def explicit_formula(self, x: Variable) -> tuple[Expr, Expr] | None:
        """Return both sides of a formula such as w = Σαᵢyᵢxᵢ, where a square gives one."""
        if not (step := self.removed_square(x)):
            return None
        return step.atom.args[0], self.removed[step.variables[0]] / step.weight / 2

    def _kept(self) -> list[Multiplier]:
        return [m for m in self.lagrangian.multipliers if m.variable in self.dual.variables]


def _with_zeros(evaluator: Evaluator, variables: list[Variable], values: Values) -> Values:
    """A variable that has cancelled out of the dual may have any value, and gets 0."""
    return {**{x: _zeros(evaluator, Expr.of(x)) for x in variables}, **values}


def _zeros(evaluator: Evaluator, like: Expr) -> Array:
    return np.zeros(evaluator.length(like)).reshape(like.shape)


def derive(
    description: Description, negated: Mapping[str, str], *, absorb: bool = True
) -> Derivation:
    """Return the dual. Raise `InputError`, naming the atom, if one has no rule.

    With `absorb`, the multiplier μ of a sign constraint such as w ≥ 0 is optimised out: the least
    ‖v + μ‖² over μ ≥ 0 is ‖max(v, 0)‖². Without it, the dual has the form that the engine needs: μ
    stays, and the multiplier of a square of some entries, such as ‖w[1:]‖², is eliminated.
    `negated` is that of `Notation`.
    """
    work = Simplifier(Lagrangian(description), negated, absorb)
    variables = work.lagrangian.description.in_written_order
    return _derivation(work, {x: work.eliminate(x) for x in variables})


def _derivation(
    work: Simplifier,
    stationarity: dict[Variable, Stationarity],
    reductions: tuple[Reduction, ...] = (),
) -> Derivation:
    sign = work.lagrangian.description.sign
    # A maximum lists its linear terms first, and a minimum its norm.
    terms = sorted(
        (work.objective * sign).terms, key=lambda t: Expr((), (t,)).is_affine != (sign > 0)
    )
    constraints = sorted(work.constraints, key=lambda constraint: constraint.relation != "==")
    dual = Description(-sign, (("", Expr((), tuple(terms))),), tuple(constraints))
    found = work.symbols, work.formulas, work.weights, work.removed
    return Derivation(work.lagrangian, dual, stationarity, *found, work.negated, reductions)
