"""Solve a problem that has no dual, such as one with an integer variable, and check the answer.

Without its dual there is no bound on the other side, so such an answer is never certified.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import dense
from svm_cvx.core.certificate import Certificate, Condition, by_row, ratio
from svm_cvx.modelling.bounds.zero_scale import ZERO
from svm_cvx.modelling.conflicts import explain
from svm_cvx.modelling.optimum import Optimum, SolverOutput, ToSolution
from svm_cvx.modelling.pipeline import Attempt, ScaledProblem
from svm_cvx.modelling.solvers import TIGHTER, has_answer, run
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.problem import ConvexProblem

# Solvers measure the gap absolutely below 1, so a smaller optimum is solved again, magnified.
_SMALL_OBJECTIVE = 1e-2


class UncertifiedMethod:
    """Checks that every constraint is met, and complementary slackness."""

    def __init__(
        self,
        name: str,
        problem: ConvexProblem,
        to_solution: ToSolution,
        solver: str,
        rtol: float,
        zero: float,
    ) -> None:
        self.name, self.problem, self.to_solution = name, problem, to_solution
        self.solver, self.rtol, self.zero = solver, rtol, zero
        self.value, self.first = 0.0, True

    def scaled(self, attempts: list[Attempt]) -> Iterator[ScaledProblem]:
        yield self._scaled_by(1.0)
        if not has_answer(attempts[0].status):
            explain(self.name, self.problem, attempts[0].status, self._status, final=True)
        self.first = False
        if self.value:
            yield self._scaled_by(1 / abs(self.value))

    def certified(self, answer: Assignment, status: str) -> Attempt:
        problem = self.problem
        objective, constraints = problem.in_cvxpy
        self.value = float(objective.value)
        conditions = []
        for name, constraint in constraints.items():
            # A constraint such as w ≥ 0 has no size of its own where it binds, so 1 stands in.
            sides = (np.abs(dense(side.value)) for side in constraint.args)
            size = max(float(side[np.isfinite(side)].max(initial=1)) for side in sides)
            errors = np.ravel(dense(constraint.violation())) / size
            conditions.append(by_row(name, "is met", errors, np.arange(len(errors)), add=False))
        plain = (c.name for c in problem.description.effective_constraints if not c.cone_args)
        gaps = {k: np.abs(constraints[k].expr.value) for k in plain if k in answer.multipliers}
        products = sum(np.nansum(np.abs(answer.multipliers[k]) * gap) for k, gap in gaps.items())
        size = abs(self.value) if abs(self.value) > self.zero else self.zero / ZERO
        conditions.append(Condition("complementarity", "λ·g = 0", float(ratio(products, size))))

        minimising = problem.description.sign > 0
        notes = (
            "Verified from the statement: every constraint is met; complementary slackness.",
            f"Not verified: optimality, since there is no rule for the dual of "
            f"{' or '.join(obstacles(problem.description))}. State the dual and compare() the two.",
        )
        bounds = (self.value, -math.inf) if minimising else (math.inf, self.value)
        certificate = Certificate(*bounds, self.rtol, tuple(conditions), notes)
        raw = SolverOutput(self.solver, status, answer, self.value)
        evaluator = Evaluator(problem.description)
        solution = self.to_solution(Optimum(answer, self.value, certificate, evaluator, raw=raw))
        too_small = self.first and 0 < abs(self.value) < _SMALL_OBJECTIVE
        return Attempt(status, solution, None if solution.certificate.broken else answer, too_small)

    def _scaled_by(self, scale: float) -> ScaledProblem:
        read = partial(self.problem.solvers_answer, scale)
        return ScaledProblem(self.problem.cvxpy_problem(scale), TIGHTER, read)

    def _status(self, names: list[str]) -> str:
        constraints = [self.problem.in_cvxpy[1][name] for name in names]
        return run(cp.Problem(cp.Minimize(0), constraints), self.solver, {})
