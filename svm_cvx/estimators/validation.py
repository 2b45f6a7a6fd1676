"""Validate an estimator's input as scikit-learn does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.errors import InputError


def validated(estimator: Any, *data: ArrayLike, reset: bool = True, **options: Any) -> Any:
    """Return what scikit-learn's `validate_data` does, or raise our own error.

    That function takes a third of a small fit's time, so arrays that it would return unchanged
    do not go through it.
    """
    known = vars(estimator)
    if "feature_names_in_" not in known and _need_no_conversion(*data):
        if reset:
            estimator.n_features_in_ = data[0].shape[1]
        if known.get("n_features_in_") == data[0].shape[1]:
            return data if len(data) > 1 else data[0]
    try:
        return validate_data(
            estimator, *data, reset=reset, accept_sparse="csr", dtype=np.float64, **options
        )
    except ValueError as error:
        raise InputError(str(error)) from None


def _need_no_conversion(X: Any, *y: Any) -> bool:
    """Whether X is a finite float64 matrix, and any y a plain vector with an entry for each row."""
    is_csr = type(X) in (sparse.csr_array, sparse.csr_matrix)
    if not (is_csr or type(X) is np.ndarray) or X.dtype != np.float64 or X.ndim != 2:
        return False
    if 0 in X.shape or not all(type(v) is np.ndarray and v.shape == X.shape[:1] for v in y):
        return False
    with np.errstate(all="ignore"):  # a sum is finite only if all its terms are
        return math.isfinite((X.data if is_csr else X).sum()) and all(
            v.dtype.kind in "biuU" or (v.dtype == np.float64 and math.isfinite(v.sum())) for v in y
        )


def are_rows(X: Any) -> bool:
    """Whether X is a table of numbers, and not strings, graphs or sequences of unequal lengths."""
    try:
        array = X if sparse.issparse(X) else np.asarray(X)
        is_text = array.dtype.kind in "US" or (
            array.dtype == object and isinstance(array.flat[0], str)
        )
        return bool(not is_text and array.astype(np.float64, copy=False).ndim == 2)
    except (TypeError, ValueError, IndexError):
        return False
