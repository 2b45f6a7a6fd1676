"""Solve any problem that has a derived dual, and certify it by weak duality."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Certificate, Condition, conditions_of
from svm_cvx.core.errors import SolveError
from svm_cvx.modelling.bounds.feasibility import FeasibleSet
from svm_cvx.modelling.bounds.self_checks import is_in_lagrangian, leads_back, read_faithfully
from svm_cvx.modelling.bounds.weak_duality import Bounded, PrimalDual
from svm_cvx.modelling.conflicts import explain
from svm_cvx.modelling.optimum import Optimum, SolverOutput, ToSolution
from svm_cvx.modelling.pipeline import Attempt, ScaledProblem, failure
from svm_cvx.modelling.scaling.factors import better_scaling, first_scaling, magnified
from svm_cvx.modelling.scaling.matrix_form import MatrixAnswer, MatrixForm, Scaling
from svm_cvx.modelling.solvers import NEVER_INFEASIBLE, REMEDIES, TIGHTER, has_answer, run
from svm_cvx.symbolic.expressions.description import Assignment, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.terms import Expr
from svm_cvx.symbolic.problem import ConvexProblem

# Clarabel's settings, one for each attempt. An exponential cone often cannot reach TIGHTER, and
# with accept_unknown a run that stalls still tells the next one how to scale.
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

# If a certified answer's gap is wider than this, solve once more, since its w may be inaccurate.
_FINE = 1e-9

# With a relative gap below this, a failure is put down to accuracy, and not to a duality gap.
_NARROW = 1e-2

# Where strong duality fails, the iterates diverge, and at a huge point a violated cone constraint
# can look like rounding. So a point this many times larger than the problem's constants suggest is
# certified only if the problem or its dual is strictly feasible (Slater's condition).
_RUNAWAY = 1e5

_GAP_NOTE = (
    "Slater's condition seems to fail: no point was found strictly inside the constraints, of the "
    "problem or of its dual. So there may be a duality gap, and then no certificate exists."
)

_ROUNDING_NOTE = (
    "The optimum lies between {lower:.9g} and {upper:.9g}, but it is so small beside the terms "
    "that cancel in it that float64 cannot give a relative gap of {rtol:g}. This error's "
    "`solution` is the best answer found."
)


class DerivedMethod:
    """Solves the matrix form, scaled anew from each answer, until the derived dual certifies it.

    A variable with at most `n_intercepts` entries may absorb a shift of the data. An optimal
    value far below `natural_size()` may be 0.
    """

    def __init__(
        self,
        name: str,
        problem: ConvexProblem,
        to_solution: ToSolution,
        solver: str,
        rtol: float,
        n_intercepts: int,
        natural_size: Callable[[], float],
    ) -> None:
        self.name, self.problem, self.to_solution = name, problem, to_solution
        self.solver, self.rtol, self.n_intercepts = solver, rtol, n_intercepts
        self.evaluator = Evaluator(problem.description)
        self.pair = PrimalDual(problem.derivation(), self.evaluator, cache(natural_size))
        self.form = MatrixForm(self.pair.own.description, self.evaluator, n_intercepts)
        self.scaling = self._first_scaling = first_scaling(self.form)
        self.found: MatrixAnswer | None = None
        self._closest: tuple[float, Scaling, MatrixAnswer] | None = None  # of least gap
        self._rounding_note = ""
        self._interiors: dict[FeasibleSet, Values | None] = {}
        self._is_feasible = self._is_bounded = self._has_run_away = False  # in any attempt

    def scaled(self, attempts: list[Attempt]) -> Iterator[ScaledProblem]:
        diagnose = partial(explain, self.name, self.problem, status_of=self._status)
        for for_clarabel in _SETTINGS if self.solver == cp.CLARABEL else _SETTINGS[:3]:
            self.found, is_retry = None, bool(attempts)
            problem, read = self.form.problem(self.scaling)
            yield ScaledProblem(problem, for_clarabel, partial(self._read, read))
            if is_retry and any(a.answer for a in attempts):
                return
            if not is_retry and not has_answer(attempts[0].status):
                diagnose(attempts[0].status, final=False)
            if self.found:
                with np.errstate(all="ignore"):
                    self.scaling = better_scaling(self.form, self.scaling, self.found)
        if self._closest and not any(a.answer for a in attempts):
            self.form, self.scaling = magnified(self.form, *self._closest[1:])
            problem, read = self.form.problem(self.scaling)
            yield ScaledProblem(problem, _SETTINGS[1], partial(self._read, read))
        if any(a.answer for a in attempts):
            return
        if not (self._is_feasible and has_answer(attempts[0].status)):
            diagnose(attempts[0].status, final=True)
        if self._rounding_note:
            raise failure(self.name, self.solver, attempts, self._rounding_note)
        # Bounds that nearly meet leave no room for a duality gap.
        if not (self._closest and self._closest[0] < _NARROW) and not self._meets_slater():
            raise failure(self.name, self.solver, attempts, _GAP_NOTE)
        if self._has_run_away and not self._is_bounded:
            raise SolveError(
                f"{self.name}: it seems to be unbounded, or to have no point at which its optimum "
                "is attained. The solver's points grow without limit, and the dual gives no bound."
            )

    def certified(self, answer: Assignment, status: str) -> Attempt:
        problem, evaluator, own = self.problem, self.evaluator, self.pair.own.description
        value = float(evaluator.value(own.objective, answer.values))
        raw = SolverOutput(self.solver, status, self.pair.as_written(answer), value)
        scales = self.form.sizes(self.scaling, answer)
        usual = self.form.sizes(self._first_scaling, answer)
        expansions = self.form.evaluator.spaces  # no constant suggests their size, so they get 1
        self.pair.usual = {
            x: np.maximum(size, 1) if x in expansions else size for x, size in usual.values.items()
        }
        result = self.pair.refined(answer, scales, self.rtol, self._interior)
        certificate = checked(problem, evaluator, result, result.answer)
        own_bound, dual_bound = (certificate.primal, certificate.dual)[:: own.sign]
        self._is_feasible |= math.isfinite(own_bound)
        self._is_bounded |= math.isfinite(dual_bound)
        runs_away = _exceeds(answer.values, usual.values)
        self._has_run_away |= runs_away
        is_suspect = runs_away or _exceeds(answer.multipliers, usual.multipliers)
        if certificate.ok and is_suspect and not self._meets_slater():
            failed = Condition("strong duality", "one of the two is strictly feasible", math.inf)
            certificate = Certificate(math.inf, -math.inf, self.rtol, (failed,), (_GAP_NOTE,))
        self._note_progress(certificate, result.rounding)
        bounds = self.pair.upper_bounds(result.answer)
        optimum = Optimum(result.answer, result.value, certificate, evaluator, bounds, raw)
        solution = self.to_solution(optimum)
        # What looks like 0 may be a small optimum, which the next scaling magnifies.
        rough = not abs(certificate.gap) <= _FINE or certificate.scale > 0
        return Attempt(status, solution, result.answer if solution.certificate.ok else None, rough)

    def _note_progress(self, certificate: Certificate, rounding: float) -> None:
        """Keep the answer with the least gap, and whether rounding alone exceeds `rtol` there."""
        gap, upper, lower = abs(certificate.gap), certificate.primal, certificate.dual
        if self.found and gap < (self._closest[0] if self._closest else math.inf):
            self._closest = gap, self.scaling, self.found
            is_limit = gap < 1 and rounding > self.rtol * abs(upper)
            note = _ROUNDING_NOTE.format(lower=lower, upper=upper, rtol=self.rtol)
            self._rounding_note = note if is_limit else ""

    def _read(self, read: Callable[[], MatrixAnswer]) -> Assignment:
        self.found = read()
        return self.form.answer(self.found)

    def _interior(self, side: FeasibleSet) -> Values | None:
        """With no objective, an interior-point method ends well inside the feasible set."""
        if side not in self._interiors:
            found = self._any_point(side.constraints + side.domains, cp.CLARABEL)[1]
            if found is not None:  # a variable that is in no constraint may have any value
                zeros = {x: np.zeros(self.evaluator.length(Expr.of(x))) for x in side.variables}
                found = {x: found.get(x, zero).reshape(x.shape) for x, zero in zeros.items()}
                sizes = {x: np.full(v.shape, np.abs(v).max() or 1.0) for x, v in found.items()}
                found = side.feasible(found, sizes, 0.0)
            self._interiors[side] = found if found is not None and side.contains(found) else None
        return self._interiors[side]

    def _meets_slater(self) -> bool:
        sides = self.pair.own, self.pair.dual
        if not all(side.curved for side in sides):
            return True
        points = ((side, self._interior(side)) for side in sides)
        return any(point is not None and side.strictly_contains(point) for side, point in points)

    def _status(self, names: list[str]) -> str:
        """Return the solver's status for some of the constraints alone."""
        own, wanted = self.pair.own, set(names)
        constraints = [c for c in own.constraints if c.name in wanted or c.attribute]
        return self._any_point(constraints + own.domains, self.solver)[0]

    def _any_point(self, constraints: list[Constraint], solver: str) -> tuple[str, Values | None]:
        form = MatrixForm(Description(1, (), tuple(constraints)), self.evaluator, self.n_intercepts)
        problem, read = form.problem(first_scaling(form))
        status = run(problem, solver, {})
        return status, form.answer(read()).values if has_answer(status) else None


def _exceeds(found: Mapping[Any, Array], usual: Mapping[Any, Array]) -> bool:
    return any(
        np.abs(value).max(initial=0) > _RUNAWAY * usual[key].max(initial=0)
        for key, value in found.items()
    )


def checked(
    problem: ConvexProblem, evaluator: Evaluator, result: Bounded, sample: Assignment
) -> Certificate:
    """Add the checks of our own work to a certificate.

    Our reading of the problem is compared with CVXPY's at the point `sample`.
    """
    checks = []
    if problem.description.original is not None and math.isfinite(result.value):
        checks.append(read_faithfully(problem, evaluator, sample))
    if problem.primal and problem.is_derived_dual:
        derivation, kind = problem.primal[1], type(evaluator)
        scale = result.certificate.scale
        checks.append(leads_back(derivation, kind, result.answer, result.value, scale))
        if not derivation.reductions:  # a reduced dual does not give every multiplier
            checks.append(is_in_lagrangian(derivation, kind, result.answer.values))
    return replace(result.certificate, _conditions=(*checks, *conditions_of(result.certificate)))
