"""The problems that a `LinearSVC` or a `LinearSVR`, ours or scikit-learn's, says it solves."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices, Matrix, as_number, as_positive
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
    k, state = len(class_weights), partial(liblinear_primal, scaling=_scaling(estimator))
    if _one_of(estimator, "multi_class", "ovr", "crammer_singer") == "crammer_singer":
        yield state(
            training_set(X, index, estimator.C, weights * class_weights[index], task="multiclass")
        )
        return
    squared = _one_of(estimator, "loss", "hinge", "squared_hinge") == "squared_hinge"
    l1 = _one_of(estimator, "penalty", "l1", "l2") == "l1"
    for c in range(k) if k > 2 else [1]:
        factors = np.where(index == c, class_weights[c], 1) if k > 2 else class_weights[index]
        yield state(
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


def _scaling(estimator: Any) -> float | None:
    as_positive(estimator.C, "C")
    if not estimator.fit_intercept:
        return None
    return as_positive(estimator.intercept_scaling, "intercept_scaling")


def _one_of(estimator: Any, name: str, *options: str) -> str:
    if (value := getattr(estimator, name)) not in options:
        raise InputError(f"{name} is {value!r}; it must be {' or '.join(map(repr, options))}.")
    return str(value)
