"""Solve pairs of classes one at a time, and reduce each `Solution` to what the estimator keeps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.errors import NotPSDError, NotSeparableError, SVMError
from svm_cvx.core.kernels import Linear, Precomputed
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.solution.predictors import Expansion, Hyperplane
from svm_cvx.core.solution.solution import Solution, predictor_of, training_of
from svm_cvx.estimators.answers import Summary, bounds_of
from svm_cvx.estimators.pairs import Layout, pairs_of
from svm_cvx.estimators.solvers import Fitted, Recipe
from svm_cvx.qp.assembly import slack_of


def solve_pairs(
    recipe: Recipe,
    X: Matrix,
    layout: Layout,
    weights: Array,
    classes: NDArray[Any],
    guess: Array,
    which: list[int],
    n_jobs: int | None,
) -> list[Fitted]:
    """Solve some of the pairs through joblib. `guess` has an αᵢyᵢ for each entry."""
    n = len(layout.class_of)

    def job(p: int) -> Any:
        entries = layout.entries(p)
        rows, y = layout.rows[entries], layout.sign[entries]
        own = X if len(rows) == n else X[rows]
        if own is not X and isinstance(recipe.kernel, Precomputed):
            own = own[:, rows]
        labels = classes[pairs_of(len(classes))[p]]
        return delayed(_fit_pair)(
            recipe.on_rows(rows), (own, y, weights[rows], guess[entries]), labels, rows, n
        )

    return list(Parallel(n_jobs=n_jobs if len(which) > 1 else 1)(map(job, which)))


def _fit_pair(
    recipe: Recipe,
    data: tuple[Matrix, Array, Array, Array],
    labels: NDArray[Any],
    rows: Indices,
    n: int,
) -> Fitted:
    try:
        fit = recipe.solve(*data)
    except SVMError as error:
        if len(rows) < n:  # name the pair, and give its proof one entry per row of the whole
            first, second = labels.tolist()
            error.args = (f"Classes {first!r} and {second!r}: {error}",)
            if isinstance(error, NotSeparableError):
                error.weights = np.bincount(rows, error.weights, n)
            if isinstance(error, NotPSDError):
                error.witness = np.bincount(rows, error.witness, n)
        raise
    return fit._replace(solution=replace(fit.solution, classes=labels))


def summarised(solution: Solution, weights: Array, centre: Array | None) -> Summary | Solution:
    """Return a `Summary` if the solution can be rebuilt from it and the shared support vectors.

    Otherwise return the solution itself.
    """
    predictor, training = predictor_of(solution), training_of(solution)
    if isinstance(predictor, Hyperplane) and isinstance(solution.kernel, Linear):
        shift = -predictor.centre if centre is None else centre - predictor.centre
        intercept = predictor.offset + float(shift @ predictor.w)
    elif isinstance(predictor, Expansion) and predictor.kernel == solution.kernel:
        intercept = predictor.offset
    else:
        return solution
    heaviest = int(weights.argmax())
    unit_bound = float(training.upper[heaviest] / weights[heaviest])
    if not (
        is_psd(solution.kernel) and np.array_equal(bounds_of(unit_bound, weights), training.upper)
    ):
        return solution
    slack = slack_of(training.task, training.y, training.f, training.epsilon)
    noise = float(slack[solution.slack == 0].max(initial=0))
    numbers = solution.objective, solution.margin, solution.b, solution.b_interval
    return Summary(solution.certificate, *numbers, intercept, unit_bound, noise, training.epsilon)
