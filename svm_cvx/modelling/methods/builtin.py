"""Solve a built-in formulation: refine its answer exactly, and then check it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import DEFAULT_RTOL, conditions_of, worst_error
from svm_cvx.core.data.training import TrainingSet, input_rows, point_set
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution import Solution
from svm_cvx.modelling.methods.refinement_checks import as_the_caller_stated, before_refinement
from svm_cvx.modelling.model.conventions import recovered
from svm_cvx.modelling.model.specification import ModelSpec, notation_of
from svm_cvx.modelling.optimum import with_variables
from svm_cvx.modelling.pipeline import Attempt, ScaledProblem
from svm_cvx.modelling.scaling.builtin import Conditioner, Units
from svm_cvx.modelling.solvers import NEVER_INFEASIBLE, REMEDIES
from svm_cvx.modelling.statement import Statement
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.problem import ConvexProblem

# Trust an optimal value, and stop retrying, once the solver has returned it under this many
# scalings.
_SETTLED = 3


class BuiltinModel(NamedTuple):
    """`state(data, **parameters)` claims to state `model(given, **parameters)`."""

    state: Callable[..., Statement]
    model: type[Model]
    given: TrainingSet
    parameters: dict[str, float]

    def problem_on(
        self, data: TrainingSet, parameters: Mapping[str, float]
    ) -> tuple[ConvexProblem, ModelSpec]:
        """State the problem, on the given rows or on a rescaled copy of them."""
        objective, constraints, *callbacks = self.state(data, **parameters)
        spec = ModelSpec(data, self.given, None, *callbacks, parameters.get("epsilon"))  # type: ignore
        return ConvexProblem.of(objective, constraints, notation_of(data)), spec


class _Refined(NamedTuple):
    point: Point
    solution: Solution


class BuiltinMethod:
    """States the problem again on centred, rescaled data, and certifies by the model's bounds."""

    def __init__(
        self,
        builtin: BuiltinModel,
        problem: ConvexProblem,
        spec: ModelSpec,
        solver: str,
        rtol: float,
    ) -> None:
        self.builtin, self.problem, self.spec = builtin, problem, spec
        self.solver, self.rtol = solver, rtol
        self.model = builtin.model(builtin.given, **builtin.parameters)
        self.conditioner = Conditioner(self.model)
        self.dual_side = all(c.name != "margin" for c in problem.description.effective_constraints)
        self.refined: _Refined | None = None
        # These three are of the latest scaled problem.
        self.units, self.value = self.conditioner.first_units(), math.nan
        self.restated = spec, problem

    def scaled(self, attempts: list[Attempt]) -> Iterator[ScaledProblem]:
        model = self.model
        yield self._scaled_by(self.units, {} if model.data.hard else NEVER_INFEASIBLE)
        hint = self.refined
        if not (hint and hint.solution.certificate.ok):
            model.diagnose()
            # This gives only the size of α and of the objective. It is never the answer.
            start = model.program.point(model.program.feasible(np.zeros(len(model.program.sign))))
            with np.errstate(all="ignore"):
                hint = self._refined(start)
        for remedy in REMEDIES if self.solver == cp.CLARABEL else [{}]:
            for units in self.conditioner.other_units(hint.solution, hint.point):
                yield self._scaled_by(units, NEVER_INFEASIBLE | remedy)
                if self._is_settled(attempts):
                    return

    def certified(self, answer: Assignment, status: str) -> Attempt:
        """Keep the refined answer only if it is what the solver found, less its noise.

        Refinement knows the model and not the statement, so it would lead a wrong statement or a
        wrong recovery to the right answer.
        """
        model, tolerance = self.model, max(self.rtol, DEFAULT_RTOL)
        found = recovered(*self.restated, answer)
        point, value = self.conditioner.read(found, self.value, self.units)
        raw = replace(model.raw(point, value), solver=self.solver, status=status)
        self.refined = refined = self._refined(point)
        if not refined.solution.certificate.ok:
            return Attempt(status, replace(refined.solution, raw=raw))

        exact = NamedAnswer.of(model, self.spec.data, refined.point)
        published = exact.answer_to(self.problem, self.spec.data)
        checks = before_refinement(
            self.conditioner, point, value, *refined, self.dual_side, tolerance
        )
        checks += [
            as_the_caller_stated(
                self.problem, self.spec.reported, published, refined.solution, tolerance
            )
        ]
        if not (broken := [check for check in checks if not check.residual <= tolerance]):
            solution = with_variables(refined.solution, self.problem, published)
            return Attempt(status, replace(solution, raw=raw), published)
        solution = model.solution(point, self.rtol)
        note = (
            f"The solver's optimal value is {value:.10g} and the model's is "
            f"{refined.solution.objective:.10g}. The problem is wrongly stated, wrongly recovered "
            "or inaccurately solved, so this is the solver's answer, unrefined."
        )
        conditions = (*conditions_of(solution.certificate), *broken)
        certificate = replace(solution.certificate, _conditions=conditions, notes=(note,))
        return Attempt(status, replace(solution, objective=value, certificate=certificate, raw=raw))

    def _scaled_by(self, units: Units, for_clarabel: Mapping[str, Any]) -> ScaledProblem:
        problem, spec = self.builtin.problem_on(*self.conditioner.restate(units))
        for_solver = problem.cvxpy_problem(units.scale)
        self.units, self.restated = units, (spec, problem)

        def read() -> Assignment:
            self.value = spec.reported(for_solver.solution.opt_val / units.scale)
            return problem.solvers_answer(units.scale)

        return ScaledProblem(for_solver, for_clarabel, read)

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
        raws = (a.solution.raw for a in attempts if a.solution and a.status == cp.OPTIMAL)
        values = [raw.objective for raw in raws if raw]
        same = [v for v in values if math.isclose(v, values[-1], rel_tol=self.rtol / 100)]
        return len(same) >= _SETTLED


class NamedAnswer(NamedTuple):
    """A built-in model's answer by the usual names, with an entry for every input row."""

    variables: dict[str, Array]
    multipliers: dict[str, Array]

    @classmethod
    def of(cls, model: Model, data: TrainingSet, point: Point) -> NamedAnswer:
        """Name the answer `point` for a statement on `data`."""
        beta = model.per_input_row(model.program.sign * point.alpha)[input_rows(data)]
        # Only a kernel that was tested on its whole Gram matrix can have been centred for it.
        shift = point_set(data).uncentred(beta)[1] if data.n_rows <= MAX_GRAM_ROWS else 0.0
        return cls(*model.named(point, -shift))

    def answer_to(self, problem: ConvexProblem, data: TrainingSet) -> Assignment:
        """Return the values and multipliers that a statement has."""
        rows, description = input_rows(data), problem.description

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
