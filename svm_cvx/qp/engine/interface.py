"""`fit` and `fit_path`: the classifier, on data too large for the formulations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data.training import labelled_set, stated_C, with_C
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.core.solution import Solution
from svm_cvx.core.threads import own_threads
from svm_cvx.qp.engine import interpreter
from svm_cvx.qp.engine.definiteness import is_proved, withdraw_bound
from svm_cvx.qp.engine.driver import as_tol, attempts, certified, method_for, solve
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.qp.spaces import KernelSpace

# A warm start scales α up with C only if C grows by at most this factor. Beyond it, the scaled α is
# a poor guess.
_MAX_RATIO = 20.0


def fit(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-9,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> Solution:
    """Solve the problem of `kernel_dual` with a dedicated SVM solver, and certify the answer.

    Parameters
    ----------
    X, y, C, kernel, sample_weight
        As for `kernel_dual`. `C=math.inf` is the hard margin.
    tol
        The most that the certificate's gap and residuals may be.
    time_limit
        Seconds after which to stop iterating. Certifying the best answer comes on top.
    progress
        Whether to show a bar. By default, a long fit shows one on a terminal or in Jupyter.

    Returns
    -------
    Solution
        Certified, with one exception, which warns: past 10,000 distinct rows, a callable,
        precomputed or sigmoid kernel cannot be tested for positive semidefiniteness, so its
        certificate has no lower bound and is not `ok`.

    Raises
    ------
    SolveError
        On a stall or at the time limit. It carries the best answer and its certificate.
    InputError, NotSeparableError, NotPSDError
        As for the formulations.

    Examples
    --------
    >>> solution = fit([[0], [1], [4], [3], [5], [9]], [-1, -1, -1, 1, 1, 1], C=1)
    >>> round(solution.objective, 9), round(solution.b, 9), solution.certificate.ok
    (2.625, -1.5, True)
    """
    model = Model(labelled_set(X, y, C, sample_weight, kernel, copy=False))
    return solve(model, tol=tol, time_limit=time_limit, progress=progress)


def fit_path(
    X: ArrayLike,
    y: ArrayLike,
    Cs: Iterable[float],
    *,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
    tol: float = 1e-9,
    time_limit: float | None = None,
    progress: bool | None = None,
) -> list[Solution]:
    """Return what `fit` does for each C in `Cs`, in that order, and sooner.

    Each fit starts from the answer for the next smaller C, and one pass over the kernel serves all
    the certificates. `time_limit` is for the whole path.

    Examples
    --------
    >>> path = fit_path([[0], [1], [4], [3], [5], [9]], [-1, -1, -1, 1, 1, 1], [1, 0.01])
    >>> [round(solution.objective, 9) for solution in path]
    [2.625, 0.0528]
    """
    tol = as_tol(tol)
    if not np.iterable(Cs) or isinstance(Cs, str) or not (Cs := list(Cs)):
        raise InputError(f"Cs is {Cs!r}; it must be a sequence of one or more values of C.")
    data = labelled_set(X, y, Cs[0], sample_weight, kernel, copy=False)
    models = [Model(with_C(data, C)) for C in Cs]
    with Watch(tol, time_limit, progress) as watch:
        proved = is_proved(models[0])
        with own_threads(), interpreter.allowed_if_small(len(models) * data.n_rows**2):
            solutions = _along(models, tol, watch)
    if proved:
        return solutions
    return [withdraw_bound(*pair) for pair in zip(models, solutions, strict=True)]


def _along(models: list[Model], tol: float, watch: Watch) -> list[Solution]:
    """Solve models that differ only in C."""
    space = models[0].space
    for model in models:
        model.space = space
        model.diagnose(lambda: watch.expired)
    method = method_for(space)
    found: dict[Model, tuple[Point, Iterator[Point]]] = {}
    previous = None
    for model in sorted(models, key=lambda model: stated_C(model.data)):
        watch.label = f"fit {len(found) + 1} of {len(models)}"
        start = None
        if previous is not None:
            start = _warm_start(found[previous][0], previous, model)
        later = attempts(method, model, tol, watch, start)
        found[model], previous = (next(later), later), model
    if isinstance(space, KernelSpace):
        space.evaluate_ahead([first.w for first, _ in found.values()])
    return [certified(m, chain([found[m][0]], found[m][1]), tol, watch)[0] for m in models]


def _warm_start(answer: Point, old: Model, new: Model) -> Point:
    """Return a start for the `new` C, in which each α that was at its upper bound still is.

    Changing one α costs a kernel row to update the scores, but scaling all of them just scales the
    scores. So if most support vectors are at their bounds, the free ones are scaled up too.
    """
    if new.data.hard:
        return answer
    alpha, w, intercepts, scores = answer
    bounded, ratio = alpha == old.program.upper, stated_C(new.data) / stated_C(old.data)
    if scores is not None and ratio <= _MAX_RATIO and 2 * bounded.sum() > np.count_nonzero(alpha):
        alpha, w, scores = ratio * alpha, ratio * w, ratio * scores
    alpha = new.program.feasible(np.where(bounded, new.program.upper, alpha))
    return Point(alpha, w, intercepts, scores)
