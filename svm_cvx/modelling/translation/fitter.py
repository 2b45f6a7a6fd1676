"""Fit any problem whose dual, or which itself, can be put in the engine's standard form."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.certificate import failure_of
from svm_cvx.core.errors import NoEngineFormError, SolveError
from svm_cvx.core.solution import Solution
from svm_cvx.core.threads import own_threads
from svm_cvx.modelling.bounds.weak_duality import Bounded, PrimalDual
from svm_cvx.modelling.conflicts import infeasible
from svm_cvx.modelling.methods.derived import checked
from svm_cvx.modelling.optimum import Optimum, ToSolution
from svm_cvx.modelling.translation.box_qp import BoxQP
from svm_cvx.modelling.translation.engine_input import EngineInput
from svm_cvx.modelling.translation.infeasibility import conflict, contradictory_rows
from svm_cvx.modelling.translation.products import Tiled
from svm_cvx.modelling.translation.quadratic_program import (
    NOT_LINEAR,
    NOT_QUADRATIC,
    OutsideFormError,
    QuadraticProgram,
    require_quadratic,
)
from svm_cvx.modelling.translation.refusals import conic_part, constraints_behind, refusal_reason
from svm_cvx.modelling.translation.repair import dual_feasible, primal_feasible
from svm_cvx.modelling.translation.smooth_terms import SmoothTerms
from svm_cvx.qp.engine.driver import SMALL, uncertified_error
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.problem import ConvexProblem

# The certificate compares our evaluation of the problem with CVXPY's. With a kernel it does so at a
# point with only this many non-zero coefficients, which needs few kernel values.
_COMPARED = 20

# The gap to aim for on a small problem, which in effect runs the method to its rounding error. With
# a squared loss, the error in the answer is about the square root of the gap.
_SMALLEST_GAP = 1e-18

# If a function g is 0 at the optimum, as SVM+'s slack is on separable data, any error in it can
# violate g ≥ 0. So an infeasible answer is tried again, with every entry below this fraction of the
# largest set to exactly 0.
_ZERO_TOL = 1e-9

# With a huge C, margins that are below 1 only by rounding add much to the objective. So an answer
# that misses `tol` is tried again, with f stretched by a part of this or of `tol`.
_STRETCH = 1e-8

_MOST_PRIMAL = 4  # answers that the method for the primal may offer


class Fitter:
    """Raises `NoEngineFormError` unless the problem or its derived dual reduces to a `BoxQP`.

    `as_written` is True if the engine solves the problem itself, and False if it solves the dual.
    """

    def __init__(
        self,
        name: str,
        problem: ConvexProblem,
        to_solution: ToSolution,
        natural_size: Callable[[], float],
    ) -> None:
        self.name, self.problem, self.to_solution = name, problem, to_solution
        self.natural_size, own = cache(natural_size), problem.description
        if reason := conic_part(own):
            raise NoEngineFormError(name, reason)
        if found := obstacles(own):
            raise NoEngineFormError(name, f"no dual can be derived with {' or '.join(found)}")
        self.evaluator, self.derivation = Tiled(own), problem.derivation(absorb=False)
        # Try both the problem and its dual. This guess only picks which comes first. If both fail,
        # the error gives the reason for the first.
        looks_like_a_dual = own.sign < 0 or any(x.name == "alpha" for x in own.variables)
        reasons = []
        for self.as_written in (True, False) if looks_like_a_dual else (False, True):
            description = own if self.as_written else self.derivation.dual
            try:
                require_quadratic(description, is_derived=not self.as_written)
                self.box_qp = BoxQP(
                    QuadraticProgram(description, self.evaluator, is_derived=not self.as_written)
                )
                return
            except OutsideFormError as error:
                reason = refusal_reason(error, own, None if self.as_written else self.derivation)
                # A loss that is not quadratic is no obstacle in itself: the dual may take it.
                if not (self.as_written and error.reason in (NOT_QUADRATIC, NOT_LINEAR)):
                    reasons.append(reason)
        raise NoEngineFormError(name, reasons[0])

    def fit(self, tol: float, watch: Watch, remedy: str = "lower C") -> Solution:
        """Return a certified answer, and leave it in `answer` and the caller's variables.

        `remedy` is the advice that the error gives if the solver stalls.
        """
        problem, failures = self.problem, []
        pair = PrimalDual(self.derivation, self.evaluator, self.natural_size)
        goal = tol if problem.notation.n_points > SMALL else min(tol, _SMALLEST_GAP)
        with own_threads(), np.errstate(all="ignore"):
            self._require_an_optimum(watch)
            for z, x in self._answers(goal, watch):
                if not (np.isfinite(z).all() and np.isfinite(x).all()):
                    break
                result = self._certified(pair, z, x, tol, 0.0)
                if result.certificate.gap == np.inf:
                    retried = self._certified(pair, z, x, tol, _ZERO_TOL)
                    result = retried if retried.certificate.gap < np.inf else result
                elif result.certificate.gap > tol and not watch.expired:
                    retried = self._certified(pair, z, x * (1 + min(tol, _STRETCH) / 8), tol, 0.0)
                    result = retried if retried.certificate.ok else result
                solution = self._solution(pair, result)
                if solution.certificate.ok:
                    self.answer = result.answer
                    problem.load(result.answer)
                    return solution
                failures.append(solution)
                is_feasible = set(solution.certificate.broken) <= {"complementarity"}
                if is_feasible and _is_at_rounding(result, tol):
                    raise self._rounding_error(solution, tol)
        if not failures:
            raise SolveError(f"{self.name}: it seems to have no optimum. Try solve().")
        certificate = failures[-1].certificate
        if any(name.startswith("model:") for name in certificate.broken):  # no tol would help
            raise SolveError(f"{self.name}: {failure_of(certificate)}", failures[-1])
        raise uncertified_error(failures, tol, watch, remedy)

    def _rounding_error(self, solution: Solution, tol: float) -> SolveError:
        gap = solution.certificate.gap
        enough = 10.0 ** np.ceil(np.log10(gap))
        advice = (
            f"Pass tol={enough:g}, or lower C" if enough < 1 else "Scale the features, or lower C"
        )
        return SolveError(
            f"{self.name}: large terms cancel in the answer, so within rounding the gap that can "
            f"be proved is {gap:.1e}, short of a certificate at tol = {tol:g}. "
            f"{advice}. The answer is in .solution.",
            solution,
        )

    def _answers(self, tol: float, watch: Watch) -> Iterator[tuple[Array, Array]]:
        """Yield ever better answers. The engine goes on from where a method for the primal ends."""
        box_qp, start = self.box_qp, None
        if box_qp.vectors.in_kernels and (smooth := SmoothTerms(box_qp)).are_many:
            from svm_cvx.modelling.translation.proximal_newton import ProximalNewton  # loads Numba

            for z, x in islice(ProximalNewton(box_qp, smooth).answers(tol, watch), _MOST_PRIMAL):
                if not np.isfinite(z).all():
                    break
                if entropies := box_qp.quadratic.entropies:
                    entropies.recentre(z, at_once=True)
                    box_qp.expand()
                start = z
                yield z, x
        engine = EngineInput(box_qp)
        if start is not None:
            engine.start_at(dual_feasible(box_qp, start, 0.0))
        yield from engine.answers(tol, watch)

    def _certified(
        self, pair: PrimalDual, z: Array, x: Array, tol: float, zero_tol: float
    ) -> Bounded:
        box_qp, derivation = self.box_qp, self.derivation
        x = primal_feasible(box_qp, z, x, zero_tol)
        answer = box_qp.answer(dual_feasible(box_qp, z, zero_tol), x)
        if self.as_written:
            return pair.certified(answer.values, derivation.dual_values(answer.multipliers), tol)
        return pair.certified(
            derivation.primal_answer(self.evaluator, answer).values, answer.values, tol
        )

    def _solution(self, pair: PrimalDual, result: Bounded) -> Solution:
        problem, answer = self.problem, result.answer
        certificate = checked(problem, self.evaluator, result, _thinned(answer))
        bounds = pair.upper_bounds(answer)
        return self.to_solution(Optimum(answer, result.value, certificate, self.evaluator, bounds))

    def _require_an_optimum(self, watch: Watch) -> None:
        """Raise if the caller's problem is found to be infeasible or unbounded."""
        name, quadratic = self.name, self.box_qp.quadratic
        rows = [
            quadratic.constraint_of(int(k)).name for k in np.unique(contradictory_rows(self.box_qp))
        ]
        if self.as_written and rows:
            raise infeasible(name, list(dict.fromkeys(rows)))
        names = None if rows else conflict(self.box_qp, watch, self._constraint_names)
        if names and not self.as_written:
            raise infeasible(name, names)
        if rows or names is not None:
            raise SolveError(f"{name}: it is unbounded. If it is a dual, its primal is infeasible.")

    def _constraint_names(self, j: Indices) -> list[list[str]]:
        """Return the caller's constraints behind each of some variables of the `BoxQP`."""
        box_qp, derivation = self.box_qp, self.derivation
        if self.as_written:
            return [[] for _ in j]
        variables, starts = zip(*box_qp.quadratic.starts.items(), strict=True)
        behind = [constraints_behind(derivation, x) for x in variables]
        slacks = box_qp.with_slack
        behind += [
            [],
            *(constraints_behind(derivation, box_qp.quadratic.constraint_of(k)) for k in slacks),
        ]
        places = np.searchsorted([*starts, *range(box_qp.one, box_qp.size)], j, "right") - 1
        return [behind[k] for k in places]


def _is_at_rounding(result: Bounded, tol: float) -> bool:
    """Whether the allowance for rounding is half of the gap or more, and alone exceeds `tol`."""
    certificate = result.certificate
    width = certificate.primal - certificate.dual
    return certificate.gap > 0 and max(tol / certificate.gap, 0.5) * width < result.rounding


def _thinned(answer: Assignment) -> Assignment:
    """Return the answer with at most _COMPARED non-zero coefficients in each kernel expansion."""
    values = dict(answer.values)
    for x, beta in values.items():
        if x.space and len(used := np.unique(np.nonzero(beta)[0])) > _COMPARED:
            kept = used[np.linspace(0, len(used) - 1, _COMPARED).astype(np.intp)]
            values[x] = np.zeros(beta.shape)
            values[x][kept] = beta[kept]
    return Assignment(values, answer.multipliers)
