"""What `solve()` does, for our formulations and for anybody's:

    condition → solve → recover → refine → certify

A `Route` supplies the steps in which it helps to know more about the problem. If an answer fails,
it offers the problem again in other units.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import cvxpy as cp
import numpy as np

from svm_cvx.core.certificate import verdict_of, worst_error
from svm_cvx.core.errors import SolveError
from svm_cvx.core.solution.solution import Raw, Solution
from svm_cvx.modelling.model.recovery import Recovered, recovered
from svm_cvx.modelling.solvers import has_answer, run
from svm_cvx.modelling.statement import Stated
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator


class Copy(NamedTuple):
    """A problem as the solver gets it. `read` returns the answer to `stated` that it found."""

    problem: cp.Problem
    for_clarabel: Mapping[str, Any]
    stated: Stated
    evaluator: Evaluator
    read: Callable[[], Assignment]


class Judged(NamedTuple):
    """A route's finding on one answer. All of it is in the caller's units."""

    solution: Solution
    raw: Raw
    accepted: bool
    answer: Assignment | None = None  # for the caller's variables and constraints
    multipliers: Mapping[str, Any] = {}
    unchecked: frozenset[str] = frozenset()  # the fields that the certificate does not cover
    rough: bool = False  # accepted, but worth another attempt


class Attempt(NamedTuple):
    """One run of the solver."""

    status: str
    judged: Judged | None = None


class Route(Protocol):
    """How one kind of problem is conditioned, refined and certified."""

    def conditioned(self, attempts: list[Attempt]) -> Iterator[Copy]:
        """Yield copies to solve. Each outcome is appended to `attempts` before the next is made."""

    def certified(self, answer: Assignment, found: Recovered) -> Judged:
        """Refine and certify the answer to the latest copy."""


def solve(
    name: str, stated: Stated, route: Route, solver: str, options: Mapping[str, Any]
) -> Judged:
    """Return an answer that passes its checks, and leave it in the caller's variables."""
    attempts: list[Attempt] = []
    for copy in route.conditioned(attempts):
        attempts.append(attempt := _attempt(copy, route, solver, options))
        if attempt.judged and attempt.judged.accepted and not attempt.judged.rough:
            break
    found = [attempt.judged for attempt in attempts if attempt.judged]
    if accepted := [judged for judged in found if judged.accepted]:
        chosen = min(accepted, key=lambda j: (j.rough, worst_error(j.solution.certificate)))
        assert chosen.answer
        stated.load(chosen.answer)
        return chosen

    solutions = [judged.solution for judged in found]
    best = min(solutions, key=lambda solution: worst_error(solution.certificate), default=None)
    verdict = verdict_of(best.certificate) if best else f"no answer ({attempts[0].status})"
    notes = best.certificate.notes if best else ()
    advice = "Standardise the features, use a more moderate C, or try another solver."
    raise SolveError(" ".join([f"{name} with {solver}: {verdict}.", *notes, advice]), best)


def _attempt(copy: Copy, route: Route, solver: str, options: Mapping[str, Any]) -> Attempt:
    status = run(copy.problem, solver, copy.for_clarabel, options)
    if not has_answer(status):
        return Attempt(status)
    with np.errstate(all="ignore"):  # a failed answer can be astronomically large
        try:
            answer = copy.read()
            judged = route.certified(answer, recovered(copy.stated, copy.evaluator, answer))
        except ArithmeticError as error:
            return Attempt(f"{status}, but {error}")
    raw = replace(judged.raw, solver=solver, status=status)
    solution = replace(judged.solution, raw=raw, _multipliers=dict(judged.multipliers))
    finished = solution.certificate.ok or status != cp.USER_LIMIT
    return Attempt(
        status, judged._replace(solution=solution, accepted=judged.accepted and finished)
    )
