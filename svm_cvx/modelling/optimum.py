"""The answer to a convex problem, before any model is read from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import BareSolution
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.problem import ConvexProblem


class SolverOutput(NamedTuple):
    """What a CVXPY solver returned, in the caller's units, before refinement."""

    solver: str
    status: str
    answer: Assignment
    value: float


class Optimum(NamedTuple):
    """Values and multipliers, the objective there, and the certificate of that objective."""

    answer: Assignment
    value: float
    certificate: Certificate
    evaluator: Evaluator  # which may remember products with a kernel
    # The value and the upper bound of each variable, of the problem and of its dual.
    upper_bounds: Sequence[tuple[Array, Array]] = ()
    raw: SolverOutput | None = None


# Makes the `Solution`. If the problem has a model, this reads it and adds its checks.
ToSolution = Callable[[Optimum], Solution]


def bare_solution(problem: ConvexProblem, optimum: Optimum) -> Solution:
    """Return the solution of a problem that has no data, and so no model."""
    values, multipliers = problem.by_name(optimum.answer)
    return BareSolution(optimum.value, optimum.certificate, values, multipliers)


def with_variables(solution: Solution, problem: ConvexProblem, answer: Assignment) -> Solution:
    """Return the solution with the problem's own variables and multipliers."""
    values, multipliers = problem.by_name(answer)
    return replace(solution, _values=values, _multipliers=multipliers)
