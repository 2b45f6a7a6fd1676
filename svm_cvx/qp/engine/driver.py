"""From a method's candidates to a certified solution, or to an error that carries the best one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from svm_cvx.core.arrays import Array, Matrix, as_number
from svm_cvx.core.certificate import worst_error
from svm_cvx.core.data.training import input_rows
from svm_cvx.core.errors import SolveError
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution import Solution
from svm_cvx.core.threads import own_threads
from svm_cvx.qp.engine import interpreter
from svm_cvx.qp.engine.definiteness import Untested, is_proved, withdraw_bound
from svm_cvx.qp.engine.linear.augmented_lagrangian import AugmentedLagrangian
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Iterate, StandardForm, standard_form
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.spaces import KernelSpace, LinearSpace, Space, is_wide

# Up to this many rows the exact optimum costs next to nothing, so we return it whatever the
# tolerance. The method goes to the gap _NEARLY_EXACT, and refinement does the rest.
SMALL = 500
_NEARLY_EXACT = 1e-10

# A method yields an answer when its own estimate of the gap meets `tol`. If this many fail the
# certificate, rounding is the obstacle, and we stop asking.
_MAX_CANDIDATES = 4


class EngineMethod(Protocol):
    """A way to solve the programs on one set of vectors."""

    def iterates(
        self, program: StandardForm, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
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
        return solve_to_point(model, tol, watch)[0]


def solve_to_point(
    model: Model, tol: float, watch: Watch, guess: Array | None = None
) -> tuple[Solution, Point]:
    """Do `solve`'s work under the caller's own `watch`. Also return the answer as a `Point`.

    `guess` has an αᵢyᵢ for each row. A small problem may need only its refinement, and a large one
    with a kernel starts from it.
    """

    def candidates() -> Iterator[Point]:
        program, start, is_small = model.program, None, model.data.n_rows <= SMALL
        if guess is not None and (is_small or isinstance(model.space, KernelSpace)):
            alpha = program.feasible(model.alpha_from(guess[input_rows(model.data)]))
            if is_small:
                if isinstance(model.space, KernelSpace):
                    model.space.hold_gram()
                point = model.refine(program.point(alpha))
                if worst_error(model.certify(point, tol).certificate) <= _NEARLY_EXACT:
                    yield point
            else:
                start = Point(alpha, program.coef(alpha), np.zeros(len(program.total)))
        yield from attempts(method_for(model.space), model, tol, watch, start)

    proved = is_proved(model)
    with own_threads(), interpreter.allowed_if_small(model.data.n_rows * len(model.program.rows)):
        model.diagnose(lambda: watch.expired)
        solution, point = certified(model, candidates(), tol, watch)
    return solution if proved else withdraw_bound(model, solution), point


def as_tol(tol: float) -> float:
    """Return a valid relative gap."""
    return as_number(tol, "tol", "above 0 and below 1", lambda value: 0 < value < 1)


def method_for(space: Space) -> EngineMethod:
    """Return the method that suits `space`."""
    if isinstance(space, LinearSpace):
        return linear_method(space.X)
    from svm_cvx.qp.engine.kernel.decomposition import Decomposition  # loads Numba
    from svm_cvx.qp.engine.kernel.sources import source_of

    return Decomposition(source_of(space), np.arange(space.n))


def linear_method(X: Matrix) -> EngineMethod:
    """Return the method for vectors that are the rows of `X`."""
    if not is_wide(X) or X.shape[0] <= SMALL:
        return AugmentedLagrangian(X)
    from svm_cvx.qp.engine.linear.coordinate_descent import CoordinateDescent  # loads Numba

    return CoordinateDescent(X)


def attempts(
    method: EngineMethod, model: Model, tol: float, watch: Watch, start: Point | None
) -> Iterator[Point]:
    """Yield the method's candidates, for as long as the caller asks for another.

    On a small problem the first is refined by the active-set method. If the caller rejects them
    all, the last is refined, time and size permitting.
    """
    program, small = model.program, model.data.n_rows <= SMALL
    if small and isinstance(program.space, KernelSpace):
        program.space.hold_gram()  # refinement reads it many times
    first = None
    if start is not None:
        first = Iterate(program.sign * start.alpha, start.w, start.intercepts, start.scores)
    goal = min(tol, _NEARLY_EXACT) if small else tol
    found = method.iterates(standard_form(program), goal, watch, first)
    for number, iterate in enumerate(first_few(found)):
        best = _candidate(program, iterate)
        if small and number == 0 and not watch.expired:
            yield model.refine(best)
        yield best
    alpha = best.alpha
    n_free = np.count_nonzero(program.coef(alpha * (alpha < program.upper)))
    if not watch.expired and n_free <= MAX_GRAM_ROWS:
        yield model.refine(best)


def first_few(found: Iterator[Iterate]) -> Iterator[Iterate]:
    """Yield a method's first answers. Overflow raises no warning, as it fails the certificate."""
    for _ in range(_MAX_CANDIDATES):
        with np.errstate(all="ignore"):
            iterate = next(found, None)
        if iterate is None:
            return
        yield iterate


def certified(
    model: Model, candidates: Iterator[Point], tol: float, watch: Watch
) -> tuple[Solution, Point]:
    """Return the first candidate that passes the certificate."""
    failures = []
    for candidate in candidates:
        solution = model.solution(point := model.finished(candidate), tol)
        is_stationary = isinstance(solution.kernel, Untested) and not solution.certificate.broken
        if solution.certificate.ok or is_stationary:
            return solution, point
        failures.append(solution)
    raise uncertified_error(failures, tol, watch, model.remedy)


def uncertified_error(
    failures: list[Solution], tol: float, watch: Watch, remedy: str = "lower C"
) -> SolveError:
    """Return the error for a fit none of whose answers was certified."""
    best = min(failures, key=lambda solution: abs(solution.certificate.gap))
    if watch.expired:
        cause, advice = f"reached its time limit of {watch.limit:g} s", "Allow more time"
    else:
        cause, advice = "stalled", f"Scale the features, {remedy}"
    return SolveError(
        f"The solver {cause} at a gap of {best.certificate.gap:.1e}, short of a certificate at "
        f"tol = {tol:g}. {advice} or raise tol. The best answer is in .solution.",
        best,
    )


def _candidate(program: Program, iterate: Iterate) -> Point:
    """Turn β into α, and settle the intercepts that the method could only estimate."""
    alpha, intercepts = np.abs(iterate.beta), iterate.intercepts
    with np.errstate(all="ignore"):
        if iterate.scores is None:  # the linear methods meet the equalities only in the limit
            alpha = program.feasible(alpha)
        elif not iterate.pinned:
            intercepts = program.best_intercepts(iterate.scores)
    return Point(alpha, iterate.w, intercepts, iterate.scores)
