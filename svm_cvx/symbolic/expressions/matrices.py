"""Three operations on arrays and sparse matrices that NumPy and SciPy lack."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense

# A running sum of n terms is off by about √n roundings, so longer ones are added in pairs.
_LONG_SUM = 256


def reciprocal(value: Any) -> Array:
    """Return 1/x, and 0 where x is 0.

    That is safe in a dual: one with u²/λ also has the constraint u = 0 wherever λ is 0.
    """
    array = dense(value).astype(float)
    return np.asarray(np.divide(1, array, out=np.zeros_like(array), where=array != 0))


def assembled(pieces: list[tuple[int, int, Matrix]], shape: tuple[int, int]) -> Matrix:
    """Return the sum of some matrices, each placed with its corner at a given row and column."""
    entries = [(row, column, sparse.coo_array(piece)) for row, column, piece in pieces]
    none = np.zeros(0, np.int32)
    rows = np.concatenate([none, *(piece.row + row for row, _, piece in entries)])
    columns = np.concatenate([none, *(piece.col + column for _, column, piece in entries)])
    data = np.concatenate([[], *(piece.data for *_, piece in entries)])
    total = sparse.csr_array((data, (rows, columns)), shape=shape)
    total.eliminate_zeros()
    return total


def accurate_product(A: Matrix, x: Array) -> Array:
    """Return Ax. `np.add.reduceat` adds in pairs, where SciPy keeps a running sum."""
    is_csr = sparse.issparse(A) and A.format == "csr"
    if not is_csr or A.nnz <= _LONG_SUM or (counts := np.diff(A.indptr)).max() <= _LONG_SUM:
        return np.asarray(A @ x)
    result, used = np.zeros(len(counts)), np.flatnonzero(counts)
    result[used] = np.add.reduceat(A.data * x[A.indices], A.indptr[used])
    return result
