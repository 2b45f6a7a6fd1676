"""Solve a built-in formulation with CVXPY: rescale, solve, refine, and check the refinement."""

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
from svm_cvx.modelling.methods.refinement_checks import before_refinement, in_original_scale
from svm_cvx.modelling.model.conventions import recovered
from svm_cvx.modelling.model.specification import ModelSpec, notation_of
from svm_cvx.modelling.optimum import with_variables
from svm_cvx.modelling.pipeline import Attempt, ScaledProblem
from svm_cvx.modelling.scaling.builtin import DataScaling, Rescaler
from svm_cvx.modelling.solvers import NEVER_INFEASIBLE, REMEDIES
from svm_cvx.modelling.statement import Statement
from svm_cvx.qp.active_set import snapped
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.problem import ConvexProblem

# Trust an optimal value, and stop retrying, once the solver has returned it under this many
# scalings.
_SETTLED = 3


class BuiltinModel(NamedTuple):
    """A formulation's CVXPY code, `state`, and the NumPy `model` of the same problem.

    They are called as `state(data, **parameters)` and `model(given, **parameters)`.
    """

    state: Callable[..., Statement]
    model: type[Model]
    given: TrainingSet
    parameters: dict[str, float]

    def problem_on(
        self, data: TrainingSet, parameters: Mapping[str, float]
    ) -> tuple[ConvexProblem, ModelSpec]:
        """Build the problem, on the given rows or on a rescaled copy of them."""
        objective, constraints, *callbacks = self.state(data, **parameters)
        spec = ModelSpec(data, self.given, None, *callbacks, parameters.get("epsilon"))  # type: ignore
        return ConvexProblem.of(objective, constraints, notation_of(data)), spec


class _Refined(NamedTuple):
    point: Point
    solution: Solution


class BuiltinMethod:
    """Builds the problem again on centred, rescaled data, and certifies by the model's bounds."""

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
        self.rescaler = Rescaler(self.model)
        self.dual_side = all(c.name != "margin" for c in problem.description.effective_constraints)
        self.refined: _Refined | None = None
        # The scaling, optimal value and problem of the latest attempt.
        self.scaling, self.value = self.rescaler.first_scaling(), math.nan
        self.scaled_problem = spec, problem

    def scaled(self, attempts: list[Attempt]) -> Iterator[ScaledProblem]:
        """Yield the problem under one scaling after another, for as long as the caller asks."""
        model = self.model
        yield self._scaled_by(self.scaling, {} if model.data.hard else NEVER_INFEASIBLE)
        hint = self.refined
        if not (hint and hint.solution.certificate.ok):
            model.diagnose()
            # Run the active-set method from α = 0, only to learn how large α and the objective are.
            # Its result is never returned.
            start = model.program.point(model.program.feasible(np.zeros(len(model.program.sign))))
            with np.errstate(all="ignore"):
                hint = self._refined(start)
        for remedy in REMEDIES if self.solver == cp.CLARABEL else [{}]:
            for scaling in self.rescaler.other_scalings(hint.solution, hint.point):
                yield self._scaled_by(scaling, NEVER_INFEASIBLE | remedy)
                if self._is_settled(attempts):
                    return

    def certified(self, answer: Assignment, status: str) -> Attempt:
        """Refine the solver's answer, and keep the result only if the two agree.

        Refinement reads the NumPy model and not the CVXPY problem. Unchecked, it would reach the
        right answer even from a wrongly written problem or a wrong recovery, and hide the mistake.
        """
        model, tolerance = self.model, max(self.rtol, DEFAULT_RTOL)
        found = recovered(*self.scaled_problem, answer)
        point, value = self.rescaler.unscaled(found, self.value, self.scaling)
        raw = replace(model.raw(point, value), solver=self.solver, status=status)
        self.refined = refined = self._refined(point)
        if not refined.solution.certificate.ok:
            return Attempt(status, replace(refined.solution, raw=raw))

        exact = NamedAnswer.of(model, self.spec.data, refined.point)
        published = exact.answer_to(self.problem, self.spec.data)
        checks = before_refinement(self.rescaler, point, value, *refined, self.dual_side, tolerance)
        checks += [
            in_original_scale(
                self.problem, self.spec.reported, published, refined.solution, tolerance
            )
        ]
        if not (broken := [check for check in checks if not check.residual <= tolerance]):
            solution = with_variables(refined.solution, self.problem, published)
            return Attempt(status, replace(solution, raw=raw), published)
        solution = model.solution(point, self.rtol)
        note = (
            f"The solver's optimal value is {value:.10g} and the model's is "
            f"{refined.solution.objective:.10g}. The problem is wrongly written, wrongly recovered "
            "or inaccurately solved, so this is the solver's answer, unrefined."
        )
        conditions = (*conditions_of(solution.certificate), *broken)
        certificate = replace(solution.certificate, _conditions=conditions, notes=(note,))
        return Attempt(status, replace(solution, objective=value, certificate=certificate, raw=raw))

    def _scaled_by(self, scaling: DataScaling, for_clarabel: Mapping[str, Any]) -> ScaledProblem:
        problem, spec = self.builtin.problem_on(*self.rescaler.scaled_arguments(scaling))
        for_solver = problem.cvxpy_problem(scaling.objective_factor)
        self.scaling, self.scaled_problem = scaling, (spec, problem)

        def read() -> Assignment:
            self.value = spec.reported(for_solver.solution.opt_val / scaling.objective_factor)
            return problem.solvers_answer(scaling.objective_factor)

        return ScaledProblem(for_solver, for_clarabel, read)

    def _refined(self, point: Point) -> _Refined:
        """Refine `point`. If the result is not certified, return the better of it and `point`."""
        model, rtol = self.model, self.rtol
        exact = model.refine(point)
        answers = [_Refined(exact, model.solution(exact, rtol, dual_side=self.dual_side))]
        if not answers[0].solution.certificate.ok:
            point = point._replace(alpha=snapped(model.program, point))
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
        """Return `point` as the named variables and multipliers of a problem on `data`."""
        beta = model.per_input_row(model.program.sign * point.alpha)[input_rows(data)]
        # If the problem uses a centred Gram matrix, its b differs by this shift. Only a Gram matrix
        # small enough to be tested whole is ever centred.
        shift = point_set(data).uncentred(beta)[1] if data.n_rows <= MAX_GRAM_ROWS else 0.0
        return cls(*model.named(point, -shift))

    def answer_to(self, problem: ConvexProblem, data: TrainingSet) -> Assignment:
        """Return the values of the variables of `problem`, and its constraints' multipliers."""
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
