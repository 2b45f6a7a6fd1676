"""Fit any statement that has the engine's form."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.errors import NoEngineFormError, SolveError
from svm_cvx.core.solution import Solution
from svm_cvx.core.threads import own_threads
from svm_cvx.modelling.bounds.weak_duality import Bounded, Pair
from svm_cvx.modelling.conflicts import infeasible
from svm_cvx.modelling.methods.derived import checked
from svm_cvx.modelling.optimum import Optimum, ToSolution
from svm_cvx.modelling.translation.box_qp import Boxed
from svm_cvx.modelling.translation.engine_input import Translation
from svm_cvx.modelling.translation.infeasibility import conflict, unreachable
from svm_cvx.modelling.translation.products import Tiled
from svm_cvx.modelling.translation.quadratic_program import OutsideFormError, Quadratic, require_quadratic
from svm_cvx.modelling.translation.refusals import constraints_behind, in_the_way
from svm_cvx.modelling.translation.repair import admissible, balanced
from svm_cvx.qp.engine.driver import SMALL, shortfall_error
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.problem import ConvexProblem

# CVXPY evaluates a statement with a kernel at this many of the answer's coefficients.
_COMPARED = 20

# The gap to aim for on a small problem. A squared loss has a gap of about its error squared.
_AS_FAR_AS_IT_GOES = 1e-18

# A function that should be 0, as SVM+'s slack on separable data, meets g ≥ 0 only if it is exactly
# that. So an infeasible answer is tried again without what is below this share of the largest.
_DUST = 1e-9


class Fitter:
    """Raises `NoEngineFormError` unless the derived dual, or the statement itself, has the form."""

    def __init__(self, name: str, problem: ConvexProblem, to_solution: ToSolution) -> None:
        self.name, self.problem, self.to_solution = name, problem, to_solution
        own = problem.description
        if found := obstacles(own):
            raise NoEngineFormError(name, f"there is no rule for the dual of {' or '.join(found)}")
        self.evaluator, self.derivation = Tiled(own), problem.derivation(absorb=False)
        looks_like_a_dual = own.sign < 0 or any(x.name == "alpha" for x in own.variables)
        reasons = []
        for self.is_own in (True, False) if looks_like_a_dual else (False, True):
            description = own if self.is_own else self.derivation.dual
            try:
                require_quadratic(description)
                self.boxed = Boxed(Quadratic(description, self.evaluator))
                return
            except OutsideFormError as error:
                reasons.append(in_the_way(error, own, None if self.is_own else self.derivation))
        raise NoEngineFormError(name, reasons[0])

    def fit(self, tol: float, watch: Watch) -> Solution:
        """Return a certified answer, and leave it in `answer` and the caller's variables."""
        problem, pair, failures = self.problem, Pair(self.derivation, self.evaluator), []
        goal = tol if problem.notation.n_points > SMALL else min(tol, _AS_FAR_AS_IT_GOES)
        with own_threads(), np.errstate(all="ignore"):
            self._require_an_optimum(watch)
            for z, x in Translation(self.boxed).answers(goal, watch):
                if not (np.isfinite(z).all() and np.isfinite(x).all()):
                    break
                result = self._certified(pair, z, x, tol, 0.0)
                if result.certificate.gap == np.inf:
                    retried = self._certified(pair, z, x, tol, _DUST)
                    result = retried if retried.certificate.gap < np.inf else result
                solution = self._solution(pair, result)
                if solution.certificate.ok:
                    self.answer = result.answer
                    problem.load(result.answer)
                    return solution
                failures.append(solution)
        if not failures:
            raise SolveError(f"{self.name}: it seems to have no optimum. Try solve().")
        raise shortfall_error(failures, tol, watch)

    def _certified(self, pair: Pair, z: Array, x: Array, tol: float, dust: float) -> Bounded:
        boxed, derivation = self.boxed, self.derivation
        answer = boxed.answer(balanced(boxed, z), admissible(boxed, z, x, dust))
        if self.is_own:
            return pair.certified(answer.values, derivation.dual_values(answer.multipliers), tol)
        return pair.certified(
            derivation.primal_answer(self.evaluator, answer).values, answer.values, tol
        )

    def _solution(self, pair: Pair, result: Bounded) -> Solution:
        problem, answer = self.problem, result.answer
        certificate = checked(problem, self.evaluator, result, _thinned(answer))
        bounds = pair.upper_bounds(answer)
        return self.to_solution(Optimum(answer, result.value, certificate, self.evaluator, bounds))

    def _require_an_optimum(self, watch: Watch) -> None:
        name, quadratic = self.name, self.boxed.quadratic
        rows = [quadratic.row_of(int(k)).name for k in np.unique(unreachable(self.boxed))]
        if self.is_own and rows:
            raise infeasible(name, list(dict.fromkeys(rows)))
        names = None if rows else conflict(self.boxed, watch, self._owners)
        if names and not self.is_own:
            raise infeasible(name, names)
        if rows or names is not None:
            raise SolveError(f"{name}: it is unbounded. If it is a dual, its primal is infeasible.")

    def _owners(self, j: Indices) -> list[list[str]]:
        """Return the caller's constraints behind each of some variables of the boxed program."""
        boxed, derivation = self.boxed, self.derivation
        if self.is_own:
            return [[] for _ in j]
        variables, starts = zip(*boxed.quadratic.starts.items(), strict=True)
        behind = [constraints_behind(derivation, unknown) for unknown in variables]
        slacks = boxed.shared[~boxed.quadratic.is_equality[boxed.shared]]
        behind += [[], *(constraints_behind(derivation, boxed.quadratic.row_of(k)) for k in slacks)]
        places = np.searchsorted([*starts, *range(boxed.one, boxed.size)], j, "right") - 1
        return [behind[k] for k in places]


def _thinned(answer: Assignment) -> Assignment:
    """Return a point at which our reading can be compared with CVXPY's for little work."""
    values = dict(answer.values)
    for x, beta in values.items():
        if x.space and len(used := np.flatnonzero(beta)) > _COMPARED:
            kept = used[np.linspace(0, len(used) - 1, _COMPARED).astype(np.intp)]
            values[x] = np.zeros(len(beta))
            values[x][kept] = beta[kept]
    return Assignment(values, answer.multipliers)
