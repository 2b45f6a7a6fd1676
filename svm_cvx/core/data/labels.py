"""Class labels: validated, and numbered in their sort order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, ArrayLike
from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import listing


def two_classes(y: ArrayLike, n_rows: int) -> tuple[NDArray[Any], Array]:
    """Return the two labels in sort order, and −1 or +1 for each row."""
    classes, index = many_classes(y, n_rows)
    if len(classes) > 2:
        raise InputError(
            f"y has {len(classes)} classes ({listing(classes)}); a formulation needs two. "
            "Pick two, use estimators.SVC, or state it with task='multiclass'."
        )
    return classes, 2.0 * index - 1


def many_classes(y: ArrayLike, n_rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the labels in sort order, and each row's number among them."""
    classes, index = np.unique(as_labels(y, n_rows), return_inverse=True)
    if len(classes) == 1:
        raise InputError(f"y has one class ({classes[0]}); two classes are needed.")
    return classes, index


def as_labels(y: ArrayLike, n_rows: int) -> NDArray[Any]:
    """Return one label per row, none missing, and all of a kind that sorts."""
    # As objects first: NumPy would quietly turn ["a", nan] and [1, "1"] into text.
    labels = np.asarray(y, dtype=None if hasattr(y, "shape") else object)
    if labels.shape not in [(n_rows,), (n_rows, 1)]:
        raise InputError(
            f"y has shape {labels.shape} but X has {n_rows} rows; give one label per row."
        )
    labels = labels.reshape(n_rows)
    if labels.dtype == object:
        odd = [not isinstance(label, str | bytes) and _missing(label) for label in labels]
    else:
        odd = list(~np.isfinite(labels)) if labels.dtype.kind in "fmM" else []
    if any(odd):
        row = odd.index(True)
        raise InputError(f"y has a missing or non-finite label ({labels[row]}) in row {row}.")
    if labels.dtype != object:
        return labels
    try:
        sorted(set(labels))
    except TypeError:
        kinds = listing(sorted({type(label).__name__ for label in labels}))
        raise InputError(f"The labels in y ({kinds}) cannot be sorted; use one type.") from None
    return labels if hasattr(y, "shape") else np.array(labels.tolist())


def _missing(label: Any) -> bool:
    try:
        return bool(label is None or label != label or label in (math.inf, -math.inf))
    except TypeError:  # pandas.NA has no truth value
        return True
