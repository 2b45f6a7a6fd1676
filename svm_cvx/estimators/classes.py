"""A classifier's labels and their weights."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from svm_cvx.core.arrays import Array, Indices, as_vector
from svm_cvx.core.errors import InputError


def classes_of(
    y: NDArray[Any], weights: Array, class_weight: Any
) -> tuple[NDArray[Any], Array, Indices]:
    """Return the classes, their weights, and each row's class number.

    A class that has no weight is left out, and its rows get the number −1.
    """
    try:
        if not _are_labels(y):
            check_classification_targets(y)
        labels, index = np.unique(y, return_inverse=True)
        factors = np.ones(len(labels))
        if class_weight is not None and class_weight != "balanced":
            factors = compute_class_weight(class_weight, classes=labels, y=y)
    except ValueError as error:
        raise InputError(str(error)) from None
    if as_vector(factors, "class_weight", len(labels), "class").min() < 0:
        raise InputError(f"class_weight is {class_weight}; weights must be 0 or more.")
    totals = np.bincount(index, weights)
    kept = totals * factors > 0
    if kept.sum() < 2:
        given = "one class" if kept.any() else "no class"
        raise InputError(f"y has {given} of positive weight; two or more classes are needed.")
    # "balanced" evens out the classes' total weights, so that a row of weight 2 counts as two rows.
    factors = totals[kept].mean() / totals[kept] if class_weight == "balanced" else factors[kept]
    return labels[kept], factors, np.where(kept, np.cumsum(kept) - 1, -1)[index]


def _are_labels(y: NDArray[Any]) -> bool:
    """Whether y holds booleans, strings or whole numbers, which scikit-learn always accepts."""
    if y.dtype.kind == "f":
        return bool(np.abs(y).max() < 2**31 and (y == y.round()).all())
    return y.dtype.kind in "biuU"


def tie_order(classifier: Any) -> Indices:
    """Return the class numbers in the order in which they win ties. A model file has its own."""
    return np.asarray(getattr(classifier, "label_order_", np.arange(len(classifier.classes_))))
