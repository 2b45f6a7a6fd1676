"""From a method's candidates to a certified solution, or to an error that carries the best one."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Protocol

import numpy as np

from svm_cvx._util.arrays import as_number
from svm_cvx._util.threads import own_threads
from svm_cvx.engine.definiteness import is_proved, withdraw_bound
from svm_cvx.engine.linear.lagrangian import Lagrangian
from svm_cvx.engine.signed import Candidate
from svm_cvx.engine.watch import Watch
from svm_cvx.errors import SolveError
from svm_cvx.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.qp.active_set import refine
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Program
from svm_cvx.qp.spaces import KernelSpace, LinearSpace, Space
from svm_cvx.solution import Solution

# Up to this many rows the exact optimum costs next to nothing, so we return it whatever the
# tolerance. The method goes to this gap, and refinement does the rest.
_SMALL, _NEARLY_EXACT = 500, 1e-10

# A method that has been wrong about its gap this often is at the limit of its arithmetic.
_MAX_CANDIDATES = 4


class Method(Protocol):
    """A way to solve the programs on one space."""

    def candidates(
        self, program: Program, tol: float, watch: Watch, start: Candidate | None
    ) -> Iterator[Candidate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""


def solve(
    model: Model,
    *,
    tol: float,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Solution:
    """Solve `model.program` to a certified gap of `tol`.

    The arguments and the errors are those of `fit`.
    """
    tol = as_tol(tol)
    with Watch(tol, time_limit, progress) as watch:
        return solve_watched(model, tol, watch)


def solve_watched(model: Model, tol: float, watch: Watch) -> Solution:
    """Do `solve`'s work under the caller's own `watch`, which counts the steps."""
    proved = is_proved(model)
    with own_threads():
        model.diagnose()
        candidates = attempts(method_for(model.space), model, tol, watch, None)
        solution = certified(model, candidates, tol, watch)
    return solution if proved else withdraw_bound(model, solution)


def as_tol(tol: float) -> float:
    """Return a valid relative gap."""
    return as_number(tol, "tol", "above 0 and below 1", lambda value: 0 < value < 1)


def method_for(space: Space) -> Method:
    """Return the method that suits `space`."""
    if isinstance(space, LinearSpace):
        return Lagrangian(space)
    from svm_cvx.engine.kernel.decomposition import Decomposition  # loads Numba

    return Decomposition(space)


def attempts(
    method: Method, model: Model, tol: float, watch: Watch, start: Candidate | None
) -> Iterator[Candidate]:
    """Yield the method's candidates, with refinement where it is cheap or the last hope."""
    program, small = model.program, model.data.n_rows <= _SMALL
    if small and isinstance(program.space, KernelSpace):
        program.space.hold_gram()  # refinement reads it many times
    goal = min(tol, _NEARLY_EXACT) if small else tol
    found = islice(_quietly(method.candidates(program, goal, watch, start)), _MAX_CANDIDATES)
    for number, best in enumerate(found):
        if small and number == 0 and not watch.expired:
            yield Candidate(refine(program, best.point))
        yield best
    alpha = best.point.alpha
    n_free = np.count_nonzero(program.coef(alpha * (alpha < program.upper)))
    if not watch.expired and n_free <= MAX_GRAM_ROWS:
        yield Candidate(refine(program, best.point))


def _quietly(found: Iterator[Candidate]) -> Iterator[Candidate]:
    """Let a method overflow without a warning. The certificate will tell."""
    while True:
        with np.errstate(all="ignore"):
            candidate = next(found, None)
        if candidate is None:
            return
        yield candidate


def certified(model: Model, candidates: Iterator[Candidate], tol: float, watch: Watch) -> Solution:
    """Return the first candidate that passes the certificate."""
    failures = []
    for candidate in candidates:
        solution = model.solution(model.finished(candidate.point), tol)
        if solution.certificate.ok:
            return solution
        failures.append(solution)
    best = min(failures, key=lambda solution: abs(solution.certificate.gap))
    if watch.expired:
        cause, advice = f"reached its time limit of {watch.limit:g} s", "Allow more time"
    else:
        cause, advice = "stalled", "Scale the features, lower C"
    raise SolveError(
        f"The solver {cause} at a gap of {best.certificate.gap:.1e}, short of a certificate at "
        f"tol = {tol:g}. {advice} or raise tol. The best answer is in .solution.",
        best,
    )
