"""Formulations of a known model: conditioned, refined and certified."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.bounds import STATIONARITY
from svm_cvx.certificate import DEFAULT_RTOL, Condition, ratio
from svm_cvx.data import TrainingSet
from svm_cvx.errors import SolveError
from svm_cvx.formulation.base import Formulation
from svm_cvx.formulation.conditioning import Conditioner
from svm_cvx.formulation.running import Statement, run
from svm_cvx.kernels import Linear
from svm_cvx.models.base import Model
from svm_cvx.program import Point
from svm_cvx.solution import Solution
from svm_cvx.typesetting import Blackboard

# Clarabel calls a badly scaled problem infeasible or unbounded. We decide that ourselves.
_NEVER_INFEASIBLE = dict.fromkeys(
    ["tol_infeas_abs", "tol_infeas_rel", "reduced_tol_infeas_abs", "reduced_tol_infeas_rel"], 0.0
)


class _Attempt(NamedTuple):
    point: Point
    solution: Solution


class Standard(Formulation):
    """A statement, the model it claims to state, and its mathematics.

    `state(data, **parameters)` is called on the caller's data for `problem`, and on a centred,
    rescaled copy for `solve`. `model(data, **parameters)` judges the answer.
    """

    def __init__(
        self,
        name: str,
        state: Callable[..., Statement],
        model: Callable[..., Model],
        board: Blackboard,
        data: TrainingSet,
        **parameters: float,
    ) -> None:
        self.name = name
        self._state, self._math = state, board
        self._model = lambda: model(data, **parameters)
        # Refuse bad parameters and kernels now, not at the first solve.
        prototype = model(replace(data, _C=1.0), **parameters)
        self._task, self._parameters = prototype.task, prototype.parameters
        # Without a box to hold its α at 0, a row of weight 0 must leave the statement.
        self.data = data if prototype.boxed and not data.hard else data._weighted()
        if not isinstance(data.kernel, Linear):
            _ = self.data.gram

    @cached_property
    def _statement(self) -> Statement:
        return self._state(self.data, **self._parameters)

    @cached_property
    def _blackboard(self) -> Blackboard:
        linear = isinstance(self.data.kernel, Linear)
        return self._math.specialised(self.constraints, hard=self.data.hard, linear=linear)

    def _solve(self, solver: str, options: dict[str, Any], rtol: float) -> Solution:
        model = self._model()
        conditioner = Conditioner(model)
        queue = [conditioner.first_units()]
        settings = options if model.data.hard else _trusting(solver, options)
        best: Solution | None = None
        retrying = False
        while queue:
            units = queue.pop(0)
            data, parameters = conditioner.restate(units)
            statement = self._state(data, **parameters)
            raw = run(statement, solver, settings, units.scale)
            dual_side = "alpha" in statement.variables or "lambda" in statement.variables
            refined = None
            if raw.values:
                point, value = conditioner.read(raw.values, units)
                refined = _refined(model, point, rtol, dual_side)
                solution = _faithful(model, point, value, refined, rtol, dual_side)
                if solution.certificate.ok:
                    return self._published(model, refined.point, solution)
                best = min(best or solution, solution, key=lambda s: s.certificate._error)
            if not retrying:
                if not (refined and refined.solution.certificate.ok):
                    model.diagnose()
                    # Only a scale is taken from this: it is never returned as the answer.
                    start = model.program.point(model.program.feasible(0 * model.program.sign))
                    refined = _refined(model, start, rtol, dual_side)
                queue = conditioner.other_units(refined.solution, refined.point)
                retrying, settings = True, _trusting(solver, options)
        verdict = best.certificate._verdict() if best else f"no answer (status: {raw.status})"
        raise SolveError(
            f"{self.name} with {solver}: {verdict}. "
            "Standardise the features, use a more moderate C, or try another solver.",
            best,
        )

    def _published(self, model: Model, point: Point, solution: Solution) -> Solution:
        """Put the answer into the caller's variables, and name its multipliers."""
        variables, multipliers = model.named(point)
        for name, variable in self.variables.items():
            value = variables[name]
            per_row = value.ndim == 1 and name != "w"
            variable.value = value[self.data._rows] if per_row else value
        return replace(solution, _multipliers={k: multipliers[k] for k in self.constraints})


def _trusting(solver: str, options: dict[str, Any]) -> dict[str, Any]:
    return _NEVER_INFEASIBLE | options if solver == cp.CLARABEL else options


def _refined(model: Model, point: Point, rtol: float, dual_side: bool) -> _Attempt:
    """Refine `point`, and keep the result unless the point was better as it came."""
    with np.errstate(all="ignore"):  # a solver's failed answer can be astronomically large
        exact = model.refine(point)
        attempts = [_Attempt(exact, model.solution(exact, rtol, dual_side=dual_side))]
        if not attempts[0].solution.certificate.ok:
            point = point._replace(alpha=model.snap(point))
            attempts.append(_Attempt(point, model.solution(point, rtol, dual_side=dual_side)))
    return min(attempts, key=lambda attempt: attempt.solution.certificate._error)


def _faithful(
    model: Model, raw: Point, value: float, refined: _Attempt, rtol: float, dual_side: bool
) -> Solution:
    """Return the refined solution only if it is what the solver found, less its noise.

    Refinement knows the model, not the statement, so it would lead a wrongly stated problem to
    the right answer. Hence two tests: the statement's optimal value must be the model's, and
    the solver's own variables must be optimal beside the other half of the refined point.
    """
    noise, solution = max(rtol, DEFAULT_RTOL), refined.solution
    with np.errstate(all="ignore"):
        if dual_side:
            mixed = model.judge(refined.point._replace(alpha=raw.alpha), noise).certificate
            # With a large C, Σαᵢyᵢφ(xᵢ) cancels to far below the solver's noise in α.
            own = max(v for name, v in mixed.residuals.items() if name != STATIONARITY)
        else:
            own = model.judge(raw._replace(alpha=refined.point.alpha), noise).certificate.gap
        size = abs(solution.objective) or math.prod(model.units(1.0))
        drift = float(ratio(abs(value - solution.objective), size))
        if max(drift, own) <= noise or not solution.certificate.ok:
            return solution
        solution = model.solution(raw, rtol)
    certificate = solution.certificate
    stated = Condition("statement", "the stated problem has the model's optimum", max(drift, own))
    note = (
        f"The solver's optimal value is {value:.10g} and the model's is "
        f"{refined.solution.objective:.10g}. The problem is wrongly stated or was solved "
        "inaccurately, so this is the solver's answer, unrefined."
    )
    certificate = replace(
        certificate, _conditions=(*certificate._conditions, stated), notes=(note,)
    )
    return replace(solution, objective=value, certificate=certificate)
