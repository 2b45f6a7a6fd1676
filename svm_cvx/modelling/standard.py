"""Formulations of a known model: conditioned, refined and certified."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.certificate import (
    DEFAULT_RTOL,
    Condition,
    conditions_of,
    ratio,
    verdict_of,
    worst_error,
)
from svm_cvx.data import TrainingSet
from svm_cvx.data.training import input_rows, without_zero_weights
from svm_cvx.errors import SolveError
from svm_cvx.kernels import Linear
from svm_cvx.modelling.conditioning import Conditioner, Units
from svm_cvx.modelling.formulation import Formulation
from svm_cvx.modelling.running import Statement, run
from svm_cvx.qp.bounds import STATIONARITY
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.solution import Solution
from svm_cvx.typesetting import Blackboard

# Clarabel calls a badly scaled problem infeasible or unbounded. We decide that ourselves.
_NEVER_INFEASIBLE = dict.fromkeys(
    ["tol_infeas_abs", "tol_infeas_rel", "reduced_tol_infeas_abs", "reduced_tol_infeas_rel"], 0.0
)


# Its defaults blur a problem whose scales span 1e14 or more. Each of these mends most such ones.
_RETRIES: list[dict[str, Any]] = [
    {"static_regularization_constant": 1e-13},
    {"equilibrate_enable": False},
]

# An optimal value that the solver reaches in this many different units is the statement's own.
_SETTLED = 3


class _Answer(NamedTuple):
    point: Point
    solution: Solution


class _Attempt(NamedTuple):
    """One run of the solver. Unless it returned nothing, it has all of these."""

    status: str
    value: float = math.nan  # the solver's optimal value
    refined: _Answer | None = None
    solution: Solution | None = None  # the refined one, if the statement bears it out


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
        self._model = partial(model, data, **parameters)
        # Refuse bad parameters and kernels now, not at the first solve.
        prototype = model(replace(data, _C=1.0), **parameters)
        self._task, self._parameters = prototype.task, prototype.parameters
        # Without a box to hold its α at 0, a row of weight 0 must leave the statement.
        self.data = data if prototype.boxed and not data.hard else without_zero_weights(data)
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
        failed: list[_Attempt] = []
        for attempt in self._attempts(model, solver, options, rtol):
            if attempt.refined and attempt.solution and attempt.solution.certificate.ok:
                return self._published(model, attempt.refined.point, attempt.solution)
            failed.append(attempt)
            same = [a for a in failed if math.isclose(a.value, attempt.value, rel_tol=rtol / 100)]
            if sum(a.status == cp.OPTIMAL for a in same) >= _SETTLED:
                break
        solutions = [attempt.solution for attempt in failed if attempt.solution]
        best = min(solutions, key=lambda solution: worst_error(solution.certificate), default=None)
        verdict = verdict_of(best.certificate) if best else f"no answer ({failed[0].status})"
        advice = "Standardise the features, use a more moderate C, or try another solver."
        notes = best.certificate.notes if best else ()
        raise SolveError(" ".join([f"{self.name} with {solver}: {verdict}.", *notes, advice]), best)

    def _attempts(
        self, model: Model, solver: str, options: dict[str, Any], rtol: float
    ) -> Iterator[_Attempt]:
        """Solve in the natural units and then, for as long as we are asked, in others."""
        conditioner = Conditioner(model)

        def attempt(units: Units, clarabel: dict[str, Any]) -> _Attempt:
            data, parameters = conditioner.restate(units)
            statement = self._state(data, **parameters)
            settings = clarabel | options if solver == cp.CLARABEL else options
            raw = run(statement, solver, settings, units.scale)
            if not raw.values:
                return _Attempt(raw.status)
            dual_side = "margin" not in statement.constraints
            with np.errstate(all="ignore"):  # a failed answer can be astronomically large
                point, value = conditioner.read(raw.values, units)
                refined = _refined(model, point, rtol, dual_side)
                solution = _faithful(
                    model, point, value, refined, rtol, dual_side, conditioner.spread
                )
            return _Attempt(raw.status, value, refined, solution)

        first = attempt(conditioner.first_units(), {} if model.data.hard else _NEVER_INFEASIBLE)
        yield first
        hint = first.refined
        if not (hint and hint.solution.certificate.ok):
            model.diagnose()
            # Only a scale is taken from this. It is never returned as the answer.
            start = model.program.point(model.program.feasible(np.zeros(len(model.program.sign))))
            with np.errstate(all="ignore"):
                hint = _refined(model, start, rtol, dual_side=False)
        for settings in _RETRIES if solver == cp.CLARABEL else [{}]:
            for units in conditioner.other_units(hint.solution, hint.point):
                yield attempt(units, _NEVER_INFEASIBLE | settings)

    def _published(self, model: Model, point: Point, solution: Solution) -> Solution:
        """Put the answer into the caller's variables, and name its multipliers."""
        variables, multipliers = model.named(point)
        for name, variable in self.variables.items():
            value = variables[name]
            per_row = value.ndim == 1 and name != "w"
            variable.value = value[input_rows(self.data)] if per_row else value
        return replace(solution, _multipliers={k: multipliers[k] for k in self.constraints})


def _refined(model: Model, point: Point, rtol: float, dual_side: bool) -> _Answer:
    """Refine `point`, and keep the result unless the point was better as it came."""
    exact = model.refine(point)
    answers = [_Answer(exact, model.solution(exact, rtol, dual_side=dual_side))]
    if not answers[0].solution.certificate.ok:
        point = point._replace(alpha=model.snap(point))
        answers.append(_Answer(point, model.solution(point, rtol, dual_side=dual_side)))
    return min(answers, key=lambda answer: worst_error(answer.solution.certificate))


def _faithful(
    model: Model,
    raw: Point,
    value: float,
    refined: _Answer,
    rtol: float,
    dual_side: bool,
    spread: float,
) -> Solution:
    """Return the refined solution only if it is what the solver found, less its noise.

    Refinement knows the model, not the statement, so it would lead a wrongly stated problem to
    the right answer. Hence two tests: the statement's optimal value must be the model's, and
    the solver's own variables must be optimal beside the other half of the refined point.
    """
    noise, solution = max(rtol, DEFAULT_RTOL), refined.solution
    if dual_side:
        mixed = model.judge(refined.point._replace(alpha=raw.alpha), noise).certificate
        # With a large C, Σαᵢyᵢφ(xᵢ) cancels to far below the solver's noise in α.
        own = max(v for name, v in mixed.residuals.items() if name != STATIONARITY)
    else:
        mixed = model.judge(raw._replace(alpha=refined.point.alpha), noise).certificate
        # A hard tube that the solver misses by its noise gives no upper bound, and so no gap.
        own = mixed.gap if math.isfinite(mixed.gap) else max(mixed.residuals.values())
    size = abs(solution.objective)
    if not size:  # nothing can be relative to an optimum of 0, so take the data's own unit
        size = math.prod(model.units(spread))
        own = abs(mixed.primal - mixed.dual) / size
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
        certificate, _conditions=(*conditions_of(certificate), stated), notes=(note,)
    )
    return replace(solution, objective=value, certificate=certificate)
