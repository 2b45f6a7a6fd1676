"""Turn what users pass into float64 arrays and numbers, or say why that cannot be done."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.core.errors import InputError

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Any  # an Array or a SciPy CSR array
ArrayLike: TypeAlias = Any  # lists, NumPy, pandas or SciPy sparse

EPS = float(np.finfo(np.float64).eps)

# The limit on the entries of a dense array that we build ourselves, such as a feature map: 800 MB.
MAX_ENTRIES = 10**8

# `centre_of` looks at no more rows than this, since a rough centre serves as well as the true one.
_MEDIAN_SAMPLE = 500


def as_matrix(X: ArrayLike, name: str = "X", *, copy: bool = False) -> Matrix:
    """Return a finite two-dimensional float64 array, in CSR form if `X` is sparse."""
    if sparse.issparse(X) and X.ndim == 2:
        _require_real(X, name)
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
    else:
        X = _as_floats(X, name, copy)
    if X.ndim != 2:
        raise InputError(
            f"{name} has shape {X.shape}; it needs one row per point and one column per feature. "
            f"Use np.reshape({name}, (-1, 1)) for one feature, or [{name}] for one point."
        )
    if 0 in X.shape:
        raise InputError(f"{name} is empty: it has shape {X.shape}.")
    if not np.isfinite(X.data if sparse.issparse(X) else X).all():
        entries = sparse.coo_array(X)
        first = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise InputError(
            f"{name} has a non-finite value ({entries.data[first]}) in row {entries.row[first]}, "
            f"column {entries.col[first]}. Drop that row or fill the value in."
        )
    return X


def as_vector(values: ArrayLike, name: str, length: int, per: str = "row of X") -> Array:
    """Return a finite float64 copy with `length` entries. A single row or column will do."""
    vector = _as_floats(values, name, copy=True)
    if vector.size != length or (vector.ndim > 1 and length not in vector.shape):
        raise InputError(
            f"{name} has shape {vector.shape}; it needs one entry per {per}, which makes {length}."
        )
    vector = vector.reshape(length)
    if not np.isfinite(vector).all():
        first = np.flatnonzero(~np.isfinite(vector))[0]
        raise InputError(f"{name} has a non-finite value ({vector[first]}) at position {first}.")
    return vector


def as_number(
    value: Any,
    name: str,
    need: str = "a finite number",
    ok: Callable[[float], bool] = math.isfinite,
) -> float:
    """Return `value` as a float that passes `ok`. `need` says the same in words."""
    given = np.asarray(value)
    if given.size != 1 or given.dtype.kind not in "iufO":  # integer, float or object
        raise InputError(f"{name} is {value!r}; it must be {need}.")
    try:
        number = float(given.item())
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r}; it must be {need}.") from None
    if not ok(number):
        raise InputError(f"{name} is {number:g}; it must be {need}.")
    return number


def as_positive(value: Any, name: str) -> float:
    """Return `value` as a positive, finite float."""
    return as_number(value, name, "a positive, finite number", lambda x: 0 < x < math.inf)


def dense(X: Matrix) -> Array:
    """Return `X` as a NumPy array."""
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def used_columns(*blocks: Matrix) -> Indices:
    """Return the columns in which any block has a non-zero, and column 0, so that there is one.

    If any block is dense, return every column.
    """
    if not all(sparse.issparse(block) for block in blocks):
        return np.arange(blocks[0].shape[1])
    return np.unique(np.concatenate([[0], *(block.indices for block in blocks)]))


def centre_of(X: Matrix) -> Array:
    """Return a median of each column, from an evenly spaced sample of the rows.

    Unlike a mean, it is a value of the data. So subtracting it is exact for integers and for data
    far from the origin, an outlier does not move it, and a mostly zero column stays sparse.
    """
    sample = X[:: 1 + X.shape[0] // _MEDIAN_SAMPLE]
    middle = (sample.shape[0] - 1) // 2
    if not sparse.issparse(X):
        return np.array(np.partition(sample, middle, axis=0)[middle])
    centre = np.zeros(X.shape[1])
    # The median of a column that is mostly zeros is 0, so only the others are made dense.
    full = np.flatnonzero(np.bincount(sample.indices) > middle)
    if full.size:
        centre[full] = np.partition(dense(sample[:, full]), middle, axis=0)[middle]
    return centre


def subtract(X: Matrix, centre: Array) -> Matrix:
    """Subtract `centre` from every row. Sparse rows stay sparse."""
    if not sparse.issparse(X):
        return X - centre
    if not centre.any():
        return X
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])


def squared_norms(X: Matrix) -> Array:
    """Return ‖x‖² for each row."""
    if not sparse.issparse(X):
        return np.asarray(np.einsum("ij,ij->i", X, X))
    return np.asarray(type(X)((X.data**2, X.indices, X.indptr), X.shape).sum(axis=1))


def _as_floats(values: ArrayLike, name: str, copy: bool) -> Array:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries. Drop those rows or fill the values in.")
    try:
        given = dense(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    _require_real(given, name)
    try:
        return np.array(given, dtype=np.float64, order="C", copy=copy or None)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} holds text or a missing value ({error}). Drop it or encode it as numbers."
        ) from None


def _require_real(values: Matrix, name: str) -> None:
    if values.dtype.kind in "cmM":  # complex, timedelta or datetime
        raise InputError(f"{name} has type {values.dtype}; convert it to real numbers.")


def diagonal(entries: Array) -> Matrix:
    """Return the diagonal matrix in CSR form, without its zeros."""
    used, ends = np.flatnonzero(entries).astype(np.int32), np.zeros(len(entries) + 1, np.int32)
    np.cumsum(entries != 0, out=ends[1:])
    return sparse.csr_array((entries[used], used, ends), shape=(len(entries),) * 2)
