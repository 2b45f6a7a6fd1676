"""One against one: a two-class SVM for each pair of classes, and a vote among them.

Pairs come in LIBSVM's order, (0, 1), (0, 2), …, (1, 2), …, and f ≥ 0 is a vote for the second.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from svm_cvx._util.arrays import Array, Indices, Matrix
from svm_cvx.errors import NotPSDError, NotSeparableError, SVMError
from svm_cvx.estimators.solving import Fitted, Recipe
from svm_cvx.kernels import Precomputed
from svm_cvx.solution import Solution


class Pair(NamedTuple):
    """Two classes by number, and their rows."""

    first: int
    second: int
    rows: Indices


def pairs_of(index: Indices, n_classes: int) -> list[Pair]:
    """Return every pair, given each row's class number."""
    return [
        Pair(i, j, np.flatnonzero((index == i) | (index == j)))
        for i, j in combinations(range(n_classes), 2)
    ]


def fit_pairs(
    recipe: Recipe,
    X: Matrix,
    index: Indices,
    weights: Array,
    classes: NDArray[Any],
    n_jobs: int | None,
) -> list[Fitted]:
    """Solve each pair's problem through joblib."""

    def job(pair: Pair) -> Any:
        rows = pair.rows
        own = X if len(rows) == len(index) else X[rows]
        if own is not X and isinstance(recipe.kernel, Precomputed):
            own = own[:, rows]
        y = np.where(index[rows] == pair.second, 1.0, -1.0)
        labels = classes[[pair.first, pair.second]]
        return delayed(_fit_pair)(recipe, own, y, weights[rows], labels, rows, len(index))

    pairs = pairs_of(index, len(classes))
    return list(Parallel(n_jobs=n_jobs if len(pairs) > 1 else 1)(map(job, pairs)))


def _fit_pair(
    recipe: Recipe, X: Matrix, y: Array, weights: Array, labels: NDArray[Any], rows: Indices, n: int
) -> Fitted:
    try:
        fit = recipe.solve(X, y, weights)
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


def libsvm_layout(
    solutions: Sequence[Solution], index: Indices, n_classes: int
) -> tuple[Indices, Array]:
    """Return the support vectors, sorted by class, and their coefficients.

    A vector has one coefficient against each other class, in the order of those classes.
    """
    coef = np.zeros((n_classes - 1, len(index)))
    for (i, j, rows), solution in zip(pairs_of(index, n_classes), solutions, strict=True):
        coef[np.where(index[rows] == i, j - 1, i), rows] = solution.dual_coef
    support = np.flatnonzero((np.abs(coef) > 0).any(axis=0))
    support = support[np.argsort(index[support], kind="stable")]
    return support, coef[:, support]


def tally(values: Iterable[Array], n_classes: int) -> tuple[Array, Array]:
    """Return each class's votes, and the sum of the decision values in its favour."""
    votes: Any = [0.0] * n_classes
    favour: Any = [0.0] * n_classes
    for (i, j), f in zip(combinations(range(n_classes), 2), values, strict=True):
        votes[i], votes[j] = votes[i] + (f < 0), votes[j] + (f >= 0)
        favour[i], favour[j] = favour[i] - f, favour[j] + f
    return np.column_stack(votes), np.column_stack(favour)
