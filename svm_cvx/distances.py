"""Distances between rows that keep their digits under large offsets."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from svm_cvx.arrays import (
    Array,
    Matrix,
    centre_of,
    dense,
    squared_norms,
    subtract,
    used_columns,
)

# A row is far when γ‖x − centre‖² exceeds this. Between two far rows, the expansion of ‖x − z‖²
# would lose more than this many units in the last place, so we take differences instead.
FAR = 16.0

_SPARSE_ROWS_AT_ONCE = 256


def by_differences(X: Matrix, Z: Matrix, metric: str) -> Array:
    """Return SciPy's `cdist(X, Z, metric)` for dense or sparse rows."""
    if not (sparse.issparse(X) or sparse.issparse(Z)):
        return np.asarray(cdist(X, Z, metric))
    step = _SPARSE_ROWS_AT_ONCE
    out = np.empty((X.shape[0], Z.shape[0]))
    for i in range(0, X.shape[0], step):
        for j in range(0, Z.shape[0], step):
            x, z = X[i : i + step], Z[j : j + step]
            used = used_columns(x, z)
            out[i : i + step, j : j + step] = cdist(dense(x[:, used]), dense(z[:, used]), metric)
    return out


def gaussian_exponents(Z: Matrix, gamma: float) -> Callable[[Matrix], Array]:
    """Prepare `Z`, and return the function X ↦ −γ‖x − z‖² for every pair of rows."""
    centre = centre_of(Z)
    Z_centred = subtract(Z, centre)
    z_norms = gamma * squared_norms(Z_centred)
    z_far = np.flatnonzero(z_norms > FAR)
    right = 2 * gamma * Z_centred.T

    def exponents(X: Matrix) -> Array:
        X_centred = subtract(X, centre)
        x_norms = gamma * squared_norms(X_centred)
        out = dense(X_centred @ right)
        out -= x_norms[:, None]
        out -= z_norms
        x_far = np.flatnonzero(x_norms > FAR)
        if x_far.size and z_far.size:
            out[np.ix_(x_far, z_far)] = -gamma * by_differences(X[x_far], Z[z_far], "sqeuclidean")
        return np.minimum(out, 0, out=out)

    return exponents
