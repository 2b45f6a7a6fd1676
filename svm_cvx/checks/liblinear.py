"""The problems that a `LinearSVC` or a `LinearSVR`, ours or scikit-learn's, solves."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.checks.libsvm import worst_of
from svm_cvx.core.arrays import (
    Array,
    Indices,
    Matrix,
    as_matrix,
    as_number,
    as_positive,
    as_vector,
    dense,
)
from svm_cvx.core.certificate import Certificate, Condition
from svm_cvx.core.errors import InputError
from svm_cvx.qp.engine.liblinear.driver import Stopping, solve_linear
from svm_cvx.qp.liblinear import LinearLoss, LinearProblems

# To certify another's w, our own lower bound is taken to this fraction of the gap allowed.
_OWN_SHARE = 0.01
_MAX_STEPS = 5000  # for that bound, which holds wherever it stops


class Liblinear:
    """An estimator's `count` problems. `some` makes those of a slice, to bound the memory."""

    def __init__(self, estimator: Any, count: int, some: Callable[[slice], LinearProblems]) -> None:
        self.scaling, self.count, self.some = _scaling(estimator), count, some

    def split(self, w: Array) -> tuple[Array, Array]:
        """Return the features' weights and the intercepts."""
        if self.scaling:
            return w[:, :-1].copy(), w[:, -1] * self.scaling
        return w, np.zeros(len(w))

    def certify(self, w: Array, b: Array, rtol: float) -> list[Certificate]:
        """Certify anybody's weights and intercepts."""
        given = np.column_stack([w, b / self.scaling]) if self.scaling else w
        stop = Stopping(_OWN_SHARE * rtol, _OWN_SHARE * rtol, _MAX_STEPS)
        found = solve_linear(self.some, self.count, stop, given).certificates
        stray = np.abs(b).reshape(self.count, -1).max(axis=1) * (not self.scaling)
        conditions = (
            Condition("intercept", "b is 0 unless it is fitted", e) for e in stray.tolist()
        )
        return [
            Certificate(bounds.primal, bounds.dual, rtol, (condition,))
            for bounds, condition in zip(found, conditions, strict=True)
        ]


def classifier_problems(
    estimator: Any, X: Matrix, index: Indices, weights: Array, class_weights: Array
) -> Liblinear:
    """Return one problem for two classes or for Crammer and Singer's, and else one for each class.

    A class against the rest has its class weight on its own rows only, as in LIBLINEAR.
    """
    k, weighted = len(class_weights), weights * class_weights[index]
    joint = _one_of(estimator, "multi_class", "ovr", "crammer_singer") == "crammer_singer"
    X, index, C, own_C = _rows(estimator, X, index, weights, weighted)
    if joint:
        targets = 1.0 * (index == np.arange(k)[:, None])
        problem = LinearProblems(X, targets, own_C[None], LinearLoss.CRAMMER_SINGER)
        return Liblinear(estimator, 1, lambda _: problem)
    squared = _one_of(estimator, "loss", "hinge", "squared_hinge") == "squared_hinge"
    l1 = _one_of(estimator, "penalty", "l1", "l2") == "l1"
    classes = np.arange(k) if k > 2 else np.array([1])

    def some(j: slice) -> LinearProblems:
        own = index == classes[j, None]
        costs = np.where(own, own_C, C if k > 2 else own_C)
        return LinearProblems(X, 2.0 * own - 1, costs, LinearLoss.HINGE, squared, l1)

    return Liblinear(estimator, len(classes), some)


def regression_problem(estimator: Any, X: Matrix, y: NDArray[Any], weights: Array) -> Liblinear:
    """Return the problem of a `LinearSVR`."""
    loss = _one_of(estimator, "loss", "epsilon_insensitive", "squared_epsilon_insensitive")
    epsilon = as_number(
        estimator.epsilon, "epsilon", "finite and 0 or more", lambda e: 0 <= e < np.inf
    )
    X, y, C = _rows(estimator, X, as_vector(y, "y", len(weights)), weights)
    problem = LinearProblems(
        X, y[None], C[None], LinearLoss.INSENSITIVE, loss.startswith("squared"), epsilon=epsilon
    )
    return Liblinear(estimator, 1, lambda _: problem)


def certify_linear(estimator: Any, X: Matrix, y: Any, weights: Array, rtol: float) -> Certificate:
    """Return the worst certificate among the functions in `coef_` and `intercept_`."""
    w = as_matrix(np.atleast_2d(dense(estimator.coef_)), "coef_")
    b = as_vector(np.broadcast_to(estimator.intercept_, len(w)), "intercept_", len(w))
    if not hasattr(estimator, "classes_"):
        return regression_problem(estimator, X, y, weights).certify(w, b, rtol)[0]
    from sklearn.utils.class_weight import compute_class_weight  # slow to import

    classes, used = estimator.classes_, np.isin(y, estimator.classes_)
    X, y, weights = X[used], y[used], weights[used]
    index = np.searchsorted(classes, y)
    factors = compute_class_weight(estimator.class_weight, classes=classes, y=y)
    if estimator.class_weight == "balanced":
        factors = weights.sum() / len(classes) / np.bincount(index, weights)
    problems = classifier_problems(estimator, X, index, weights, factors)
    if estimator.multi_class == "crammer_singer":
        if len(classes) == 2:  # `coef_` is the difference of two opposite functions
            w, b = np.array([-w[0], w[0]]) / 2, np.array([-b[0], b[0]]) / 2
        return problems.certify(w, b, rtol)[0]
    names = (f"{c!r} against the rest" for c in classes.tolist()[-len(w) :])
    return worst_of(zip(names, problems.certify(w, b, rtol), strict=True), "classes")


def _rows(estimator: Any, X: Matrix, y: NDArray[Any], *weights: Array) -> tuple[Any, ...]:
    """Return X with its constant feature, y, and C times each of `weights`, where that is not 0."""
    C, scaling = as_positive(estimator.C, "C"), _scaling(estimator)
    if not (used := weights[0] > 0).all():
        X, y = X[used], y[used]
    with np.errstate(over="ignore"):
        costs = [C * each[used] for each in weights]
    if not all(each.min() > 0 and each.max() < math.inf for each in costs):
        raise InputError(f"C = {C:g} times a sample_weight is outside the range of float64.")
    n = X.shape[0]
    if not sparse.issparse(X):
        X = np.hstack([X, np.full((n, 1), scaling)]) if scaling else X
        return np.ascontiguousarray(X), y, *costs
    X = sparse.csr_array(X)
    if scaling:
        starts = np.arange(n + 1, dtype=X.indptr.dtype)
        constant = sparse.csr_array((np.full(n, scaling), 0 * starts[1:], starts), (n, 1))
        X = sparse.hstack([X, constant], format="csr")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X, y, *costs


def _scaling(estimator: Any) -> float | None:
    """Return the constant feature whose weight gives the intercept, or None without one."""
    if not estimator.fit_intercept:
        return None
    return as_positive(estimator.intercept_scaling, "intercept_scaling")


def _one_of(estimator: Any, name: str, *options: str) -> str:
    if (value := getattr(estimator, name)) not in options:
        raise InputError(f"{name} is {value!r}; it must be {' or '.join(map(repr, options))}.")
    return str(value)
