"""Solve any problem that has a derived dual, and certify it by weak duality."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.certificate import Certificate, conditions_of
from svm_cvx.modelling.bounds.self_checks import leads_back, read_faithfully
from svm_cvx.modelling.bounds.weak_duality import Bounded, Pair
from svm_cvx.modelling.conflicts import explain
from svm_cvx.modelling.optimum import Optimum, SolverOutput, ToSolution
from svm_cvx.modelling.pipeline import Attempt, ScaledProblem
from svm_cvx.modelling.scaling.factors import better_units, first_units
from svm_cvx.modelling.scaling.matrix_form import Found, MatrixForm
from svm_cvx.modelling.solvers import NEVER_INFEASIBLE, REMEDIES, TIGHTER, has_answer, run
from svm_cvx.symbolic.expressions.description import Assignment, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.problem import ConvexProblem

# Clarabel's settings, one for each attempt. An exponential cone often cannot reach TIGHTER, and
# with accept_unknown a run that stalls still tells the next one its units.
_STALLING = {"accept_unknown": True}
_RETRIES: list[dict[str, Any]] = [
    TIGHTER,
    TIGHTER | REMEDIES[0],
    {},
    TIGHTER | REMEDIES[1],
    REMEDIES[0],
    TIGHTER,
]
_SETTINGS = [TIGHTER | _STALLING, *(s | NEVER_INFEASIBLE | _STALLING for s in _RETRIES)]

# A certified answer with a wider gap than this is solved once more, since its w may be rough.
_FINE = 1e-9

_ZERO_NOTE = "The optimum is 0 to rounding, and no gap relative to 0 can be small."


class DerivedMethod:
    """Solves the matrix form, scaled anew from each answer, until the derived dual certifies it.

    A variable with at most `n_intercepts` entries may absorb an offset in the data. An optimal
    value below `zero()` may be 0.
    """

    def __init__(
        self,
        name: str,
        problem: ConvexProblem,
        to_solution: ToSolution,
        solver: str,
        rtol: float,
        n_intercepts: int,
        zero: Callable[[], float],
    ) -> None:
        self.name, self.problem, self.to_solution = name, problem, to_solution
        self.solver, self.rtol, self.n_intercepts, self.zero = solver, rtol, n_intercepts, zero
        self.evaluator = Evaluator(problem.description)
        self.pair = Pair(problem.derivation(), self.evaluator)
        self.form = self._matrix_form(self.evaluator)
        self.units = first_units(self.form)
        self.found: Found | None = None
        self.is_retry = False

    def scaled(self, attempts: list[Attempt]) -> Iterator[ScaledProblem]:
        diagnose = partial(explain, self.name, self.problem, status_of=self._status)
        for for_clarabel in _SETTINGS if self.solver == cp.CLARABEL else _SETTINGS[:3]:
            self.found, self.is_retry = None, bool(attempts)
            problem, read = self.form.problem(self.units)
            yield ScaledProblem(problem, for_clarabel, partial(self._read, read))
            if self.is_retry and any(a.answer for a in attempts):
                return
            if not self.is_retry and not has_answer(attempts[0].status):
                diagnose(attempts[0].status, final=False)
            if self.found:
                with np.errstate(all="ignore"):
                    self.units = better_units(self.form, self.units, self.found)
        if not has_answer(attempts[0].status):
            diagnose(attempts[0].status, final=True)

    def certified(self, answer: Assignment, status: str) -> Attempt:
        problem, evaluator = self.problem, self.evaluator
        value = float(evaluator.value(problem.description.objective, answer.values))
        raw = SolverOutput(self.solver, status, answer, value)
        result = self.pair.refined(answer, self.form.sizes(self.units, answer), self.rtol)
        certificate = checked(problem, evaluator, result, result.answer)
        is_zero = not certificate.ok and self.is_retry and self._is_zero(result.certificate)
        if is_zero:
            kept = tuple(c for c in conditions_of(certificate) if c.statement != "λ·g = 0")
            certificate = replace(certificate, _conditions=kept, notes=(_ZERO_NOTE,))
        bounds = self.pair.upper_bounds(result.answer)
        optimum = Optimum(result.answer, result.value, certificate, evaluator, bounds, raw)
        solution = self.to_solution(optimum)
        accepted = not solution.certificate.broken if is_zero else solution.certificate.ok
        rough = not abs(certificate.gap) <= _FINE
        return Attempt(status, solution, result.answer if accepted else None, rough)

    def _read(self, read: Callable[[], Found]) -> Assignment:
        self.found = read()
        return self.form.answer(self.found)

    def _is_zero(self, certificate: Certificate) -> bool:
        return max(abs(certificate.primal), abs(certificate.dual)) < self.zero()

    def _matrix_form(self, evaluator: Evaluator) -> MatrixForm:
        return MatrixForm(evaluator, self.n_intercepts)

    def _status(self, names: list[str]) -> str:
        """Return the solver's status for some of the constraints alone."""
        rows = tuple(
            r
            for r in self.problem.description.effective_constraints
            if r.name in names or r.attribute
        )
        form = self._matrix_form(Evaluator(Description(1, (), rows)))
        return run(form.problem(first_units(form))[0], self.solver, {})


def checked(
    problem: ConvexProblem, evaluator: Evaluator, result: Bounded, sample: Assignment
) -> Certificate:
    """Add the checks of our own work to a certificate.

    Our reading of the statement is compared with CVXPY's at the point `sample`.
    """
    checks = []
    if problem.description.stated is not None and math.isfinite(result.value):
        checks.append(read_faithfully(problem, evaluator, sample))
    if problem.primal and problem.is_derived_dual:
        checks.append(leads_back(problem.primal[1], type(evaluator), result.answer, result.value))
    return replace(result.certificate, _conditions=(*checks, *conditions_of(result.certificate)))
