"""The route of our own formulations, whose model is known: refined exactly, and then checked."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import DEFAULT_RTOL, conditions_of, worst_error
from svm_cvx.core.data.training import TrainingSet, input_rows, uncentred
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution import Solution
from svm_cvx.modelling.model.recovery import Recovered
from svm_cvx.modelling.pipeline import Attempt, Copy, Judged
from svm_cvx.modelling.routes.refinement_checks import as_the_caller_stated, before_refinement
from svm_cvx.modelling.scaling.builtin import Conditioner, Units
from svm_cvx.modelling.solvers import NEVER_INFEASIBLE, REMEDIES
from svm_cvx.modelling.statement import Stated, Statement
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator

# An optimal value that the solver reaches in this many different units is the statement's own.
_SETTLED = 3


class BuiltinModel(NamedTuple):
    """`state(data, **parameters)` claims to state `model(given, **parameters)`."""

    state: Callable[..., Statement]
    model: type[Model]
    given: TrainingSet
    parameters: dict[str, float]


class _Refined(NamedTuple):
    point: Point
    solution: Solution


class BuiltinRoute:
    """States the problem again on centred, rescaled data, and certifies by the model's bounds."""

    def __init__(self, known: BuiltinModel, stated: Stated, solver: str, rtol: float) -> None:
        self.known, self.stated, self.solver, self.rtol = known, stated, solver, rtol
        self.model = known.model(known.given, **known.parameters)
        self.conditioner = Conditioner(self.model)
        self.dual_side = all(c.name != "margin" for c in stated.description.effective_constraints)
        self.refined: _Refined | None = None
        self.units, self.value = self.conditioner.first_units(), math.nan  # of the latest copy

    def conditioned(self, attempts: list[Attempt]) -> Iterator[Copy]:
        model = self.model
        yield self._copy(self.units, {} if model.data.hard else NEVER_INFEASIBLE)
        hint = self.refined
        if not (hint and hint.solution.certificate.ok):
            model.diagnose()
            # This gives only the size of α and of the objective. It is never the answer.
            start = model.program.point(model.program.feasible(np.zeros(len(model.program.sign))))
            with np.errstate(all="ignore"):
                hint = self._refined(start)
        for remedy in REMEDIES if self.solver == cp.CLARABEL else [{}]:
            for units in self.conditioner.other_units(hint.solution, hint.point):
                yield self._copy(units, NEVER_INFEASIBLE | remedy)
                if self._is_settled(attempts):
                    return

    def certified(self, answer: Assignment, found: Recovered) -> Judged:
        """Keep the refined answer only if it is what the solver found, less its noise.

        Refinement knows the model and not the statement, so it would lead a wrong statement or a
        wrong recovery to the right answer.
        """
        model, tolerance = self.model, max(self.rtol, DEFAULT_RTOL)
        point, value = self.conditioner.read(found, self.value, self.units)
        raw = model.raw(point, value)
        self.refined = refined = self._refined(point)
        if not refined.solution.certificate.ok:
            return Judged(refined.solution, raw, accepted=False)

        named = Named.of(model, self.stated.data, refined.point)
        published = named.answer_to(self.stated)
        multipliers = {
            c.name: named.multipliers[c.name] for c in self.stated.description.effective_constraints
        }
        checks = before_refinement(
            self.conditioner, point, value, *refined, self.dual_side, tolerance
        )
        checks += [as_the_caller_stated(self.stated, published, refined.solution, tolerance)]
        if not (broken := [check for check in checks if not check.residual <= tolerance]):
            return Judged(refined.solution, raw, True, published, multipliers)
        solution = model.solution(point, self.rtol)
        note = (
            f"The solver's optimal value is {value:.10g} and the model's is "
            f"{refined.solution.objective:.10g}. The problem is wrongly stated, wrongly recovered "
            "or inaccurately solved, so this is the solver's answer, unrefined."
        )
        conditions = (*conditions_of(solution.certificate), *broken)
        certificate = replace(solution.certificate, _conditions=conditions, notes=(note,))
        return Judged(replace(solution, objective=value, certificate=certificate), raw, False)

    def _copy(self, units: Units, for_clarabel: Mapping[str, Any]) -> Copy:
        data, parameters = self.conditioner.restate(units)
        stated = Stated.of(data, self.known.state(data, **parameters))
        problem = stated.problem(units.scale)
        self.units = units

        def read() -> Assignment:
            self.value = stated.reported(problem.solution.opt_val / units.scale)
            return stated.solvers_answer(units.scale)

        return Copy(problem, for_clarabel, stated, Evaluator(stated.description), read)

    def _refined(self, point: Point) -> _Refined:
        """Refine `point`, and keep the result unless the point was better as it came."""
        model, rtol = self.model, self.rtol
        exact = model.refine(point)
        answers = [_Refined(exact, model.solution(exact, rtol, dual_side=self.dual_side))]
        if not answers[0].solution.certificate.ok:
            point = point._replace(alpha=model.snap(point))
            answers.append(_Refined(point, model.solution(point, rtol, dual_side=self.dual_side)))
        return min(answers, key=lambda answer: worst_error(answer.solution.certificate))

    def _is_settled(self, attempts: list[Attempt]) -> bool:
        values = [a.judged.raw.objective for a in attempts if a.judged and a.status == cp.OPTIMAL]
        same = [v for v in values if math.isclose(v, values[-1], rel_tol=self.rtol / 100)]
        return len(same) >= _SETTLED


class Named(NamedTuple):
    """A known model's answer by the usual names, with an entry for every input row."""

    variables: dict[str, Array]
    multipliers: dict[str, Array]

    @classmethod
    def of(cls, model: Model, data: TrainingSet, point: Point) -> Named:
        """Name the answer `point` for a statement on `data`."""
        beta = model.per_input_row(model.program.sign * point.alpha)[input_rows(data)]
        # Only a kernel that was tested on its whole Gram matrix can have been centred for it.
        shift = uncentred(data, beta)[1] if data.n_rows <= MAX_GRAM_ROWS else 0.0
        return cls(*model.named(point, -shift))

    def answer_to(self, stated: Stated) -> Assignment:
        """Return the values and multipliers that a statement has."""
        rows, description = input_rows(stated.data), stated.description

        def fitted(value: Any, per_feature: bool) -> Any:
            return value[rows] if value.ndim and not per_feature else value

        values = {
            x: fitted(self.variables["beta" if x.space else x.name], x.name == "w" and not x.space)
            for x in description.variables
        }
        return Assignment(
            values,
            {
                r.name: fitted(self.multipliers[r.name], r.expr.per_feature)
                for r in description.effective_constraints
            },
        )
