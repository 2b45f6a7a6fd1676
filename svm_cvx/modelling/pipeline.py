"""The loop of `solve()`, for built-in formulations and for anybody's:

    scale → solve → refine → certify

A `Method` supplies the steps in which it helps to know more about the problem. If an answer fails
its checks, the method scales the problem in another way, and the solver runs again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import cvxpy as cp
import numpy as np

from svm_cvx.core.certificate import failure_of, worst_error
from svm_cvx.core.errors import SolveError
from svm_cvx.core.solution import Solution
from svm_cvx.modelling.solvers import has_answer, run
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.problem import ConvexProblem


class ScaledProblem(NamedTuple):
    """A problem as the solver gets it. After the solver has run, `read` returns its answer."""

    problem: cp.Problem
    for_clarabel: Mapping[str, Any]
    read: Callable[[], Assignment]


class Attempt(NamedTuple):
    """One run of the solver and its result, in the caller's units."""

    status: str
    solution: Solution | None = None
    answer: Assignment | None = None  # the values and multipliers, if they passed their checks
    rough: bool = False  # it passed, but another attempt may give more digits


class Method(Protocol):
    """How one kind of problem is scaled, refined and certified. It lasts for one solve."""

    solver: str

    def scaled(self, attempts: list[Attempt]) -> Iterator[ScaledProblem]:
        """Yield problems to solve. Each outcome is appended to `attempts` before the next."""

    def certified(self, answer: Assignment, status: str) -> Attempt:
        """Refine and certify the solver's answer to the latest scaled problem."""


def solve(
    name: str, problem: ConvexProblem, method: Method, options: Mapping[str, Any]
) -> tuple[Solution, Assignment]:
    """Return an answer that passes its checks, and leave it in the caller's variables."""
    attempts: list[Attempt] = []
    for scaled in method.scaled(attempts):
        attempts.append(attempt := _attempt(scaled, method, options))
        if attempt.answer and not attempt.rough:
            break
    best = min(attempts, key=_rank)
    if best.solution and best.answer:
        problem.load(best.answer)
        return best.solution, best.answer
    advice = "Standardise the features, use a more moderate C, or try another solver."
    if problem.notation.point_set is None:
        advice = "Scale the data to moderate sizes, or try another solver."
    broken = best.solution.certificate.broken if best.solution else ()
    if broken and all(condition.startswith("model:") for condition in broken):
        advice = ""  # the fault is in how the model is read from the answer, and not in the solve
    raise failure(name, method.solver, attempts, advice)


def failure(name: str, solver: str, attempts: list[Attempt], advice: str) -> SolveError:
    """Return the error that says how the best of the attempts failed."""
    solution = min(attempts, key=_rank).solution
    finding = failure_of(solution.certificate) if solution else f"no answer ({attempts[0].status})."
    ending = "" if advice in finding else f" {advice}"  # a note may have said it already
    return SolveError(f"{name} with {solver}: {finding}{ending}", solution)


def _attempt(scaled: ScaledProblem, method: Method, options: Mapping[str, Any]) -> Attempt:
    status = run(scaled.problem, method.solver, scaled.for_clarabel, options)
    if not has_answer(status):
        return Attempt(status)
    with np.errstate(all="ignore"):  # a failed answer can be astronomically large
        try:
            answer = scaled.read()
            arrays = [*answer.values.values(), *answer.multipliers.values()]
            if not all(np.isfinite(array).all() for array in arrays):
                raise FloatingPointError("the answer has non-finite values")
            attempt = method.certified(answer, status)
        except ArithmeticError as error:
            return Attempt(f"{status}, but {error}")
    if status == cp.USER_LIMIT and attempt.solution and not attempt.solution.certificate.ok:
        return attempt._replace(answer=None)
    return attempt


def _rank(attempt: Attempt) -> tuple[bool, bool, bool, bool, float]:
    """Put accepted answers first, then those with a relative gap, then those with least error."""
    if attempt.solution is None:
        return True, True, True, True, 0.0
    certificate, rough = attempt.solution.certificate, bool(attempt.answer) and attempt.rough
    return False, not attempt.answer, certificate.scale > 0, rough, worst_error(certificate)
