"""The problems that a `LinearSVC` or a `LinearSVR`, ours or scikit-learn's, solves."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.checks.libsvm import worst_of
from svm_cvx.core.arrays import Array, Indices, Matrix, as_number, as_positive, dense
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.data import training_set
from svm_cvx.core.errors import InputError
from svm_cvx.formulations.liblinear import liblinear_primal
from svm_cvx.modelling import Formulation


def classifier_problems(
    estimator: Any, X: Matrix, index: Indices, weights: Array, class_weights: Array
) -> Iterator[Formulation]:
    """Yield one problem for two classes or for Crammer and Singer's, and else one for each class.

    A class against the rest has its class weight on its own rows only, as in LIBLINEAR.
    """
    k, primal = len(class_weights), partial(liblinear_primal, scaling=_scaling(estimator))
    if _one_of(estimator, "multi_class", "ovr", "crammer_singer") == "crammer_singer":
        yield primal(
            training_set(X, index, estimator.C, weights * class_weights[index], task="multiclass")
        )
        return
    squared = _one_of(estimator, "loss", "hinge", "squared_hinge") == "squared_hinge"
    l1 = _one_of(estimator, "penalty", "l1", "l2") == "l1"
    for c in range(k) if k > 2 else [1]:
        factors = np.where(index == c, class_weights[c], 1) if k > 2 else class_weights[index]
        yield primal(
            training_set(X, index == c, estimator.C, weights * factors), squared=squared, l1=l1
        )


def regression_problem(estimator: Any, X: Matrix, y: NDArray[Any], weights: Array) -> Formulation:
    """Return the problem of a `LinearSVR`."""
    loss = _one_of(estimator, "loss", "epsilon_insensitive", "squared_epsilon_insensitive")
    epsilon = as_number(
        estimator.epsilon, "epsilon", "finite and 0 or more", lambda e: 0 <= e < np.inf
    )
    data = training_set(X, y, estimator.C, weights, task="regression")
    squared = loss.startswith("squared")
    return liblinear_primal(data, scaling=_scaling(estimator), squared=squared, epsilon=epsilon)


def certify_linear(estimator: Any, X: Matrix, y: Any, weights: Array, rtol: float) -> Certificate:
    """Return the worst certificate among the functions in `coef_` and `intercept_`."""
    w = np.atleast_2d(dense(estimator.coef_))
    b = np.broadcast_to(estimator.intercept_, len(w))
    if not hasattr(estimator, "classes_"):
        return regression_problem(estimator, X, y, weights).certify(w[0], b[0], rtol=rtol)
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
        return next(problems).certify(w.T, b, rtol=rtol)
    named = zip(classes.tolist()[-len(w) :], problems, w, b, strict=True)
    proofs = ((f"{c!r} against the rest", p.certify(v, a, rtol=rtol)) for c, p, v, a in named)
    return worst_of(proofs, "classes")


def _scaling(estimator: Any) -> float | None:
    """Return the constant feature whose weight gives the intercept, or None without one."""
    as_positive(estimator.C, "C")
    if not estimator.fit_intercept:
        return None
    return as_positive(estimator.intercept_scaling, "intercept_scaling")


def _one_of(estimator: Any, name: str, *options: str) -> str:
    if (value := getattr(estimator, name)) not in options:
        raise InputError(f"{name} is {value!r}; it must be {' or '.join(map(repr, options))}.")
    return str(value)
