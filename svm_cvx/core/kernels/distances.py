"""Distances between rows that keep their digits under large offsets, and which rows are equal."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from svm_cvx.core.arrays import (
    EPS,
    Array,
    Indices,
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
_HASHED_AT_ONCE = 2**15

_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio

# The densities below which a sparse factor makes the faster product: on the left against a dense
# one, and on the right as well.
_SPARSE_LEFT, _SPARSE_RIGHT = 0.2, 0.02

# A column with this few values, as a one-hot code has, goes through BLAS, given this many rows.
_FEW_VALUES, _MANY_ROWS = 4, 64

_NEARLY_EMPTY = 0.03  # the share of entries that are not 0, in wide rows such as text


def squared_distances(X: Array, Z: Array) -> Array:
    """Return ‖x − z‖² for every pair of rows."""
    return np.asarray(cdist(X, Z, "sqeuclidean"))


def city_block_distances(X: Array, Z: Array) -> Array:
    """Return ‖x − z‖₁ for every pair of rows.

    Where z takes few values v, |x − z| = Σᵥ |x − v|·[z = v]. That is a matrix product, in which
    no term is negative and so nothing cancels.
    """
    if min(len(X), len(Z)) >= _MANY_ROWS:
        if np.count_nonzero(Z) < _NEARLY_EMPTY * Z.size and Z.shape[1] > len(X):
            return _from_nearly_empty(X, Z)
        ordered = np.sort(Z, axis=0)
        is_new = np.vstack([np.ones(Z.shape[1], dtype=bool), ordered[1:] != ordered[:-1]])
        if (few := is_new.sum(axis=0) <= _FEW_VALUES).mean() >= 0.5:
            rows, columns = np.nonzero(is_new & few)
            values = ordered[rows, columns]
            out: Array = np.abs(X[:, columns] - values) @ (Z[:, columns] == values).T
            return out if few.all() else out + cdist(X[:, ~few], Z[:, ~few], "cityblock")
    return np.asarray(cdist(X, Z, "cityblock"))


def _from_nearly_empty(X: Array, Z: Array) -> Array:
    """Add up |x| where z is 0, by a sparse product, and |x − z| on the few other features."""
    out = abs(sparse.csr_array(X)) @ (Z == 0).T.astype(np.float64, order="C")
    by_feature = np.ascontiguousarray(X.T)
    for j, z in enumerate(Z):
        used = np.flatnonzero(z)
        out[:, j] += np.abs(by_feature[used] - z[used, None]).sum(axis=0)
    return np.asarray(out)


def by_differences(X: Matrix, Z: Matrix, distances: Callable[[Array, Array], Array]) -> Array:
    """Return `distances(X, Z)` for dense or sparse rows."""
    if not (sparse.issparse(X) or sparse.issparse(Z)):
        return distances(X, Z)
    step = _SPARSE_ROWS_AT_ONCE
    out = np.empty((X.shape[0], Z.shape[0]))
    for i in range(0, X.shape[0], step):
        for j in range(0, Z.shape[0], step):
            x, z = X[i : i + step], Z[j : j + step]
            used = used_columns(x, z)
            out[i : i + step, j : j + step] = distances(dense(x[:, used]), dense(z[:, used]))
    return out


def inner_products(Z: Matrix) -> Callable[[Matrix], Array]:
    """Return X ↦ XZᵀ. A product of two sparse factors is slow unless they are nearly empty."""
    right = Z.T
    if sparse.issparse(Z) and Z.nnz >= _SPARSE_RIGHT * math.prod(Z.shape):
        right = right.toarray(order="C")
    return lambda X: dense(X @ right)


def distinct_rows(X: Matrix) -> tuple[Indices, Indices]:
    """Return where each distinct row first stands, and which of those each row is."""
    n, codes = X.shape[0], _row_codes(X)
    ordered, same_as = np.sort(codes), np.arange(n)
    if not (shared := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        return same_as, same_as.copy()
    doubtful = np.flatnonzero(shared.take(shared.searchsorted(codes), mode="clip") == codes)
    while doubtful.size:  # more than once only if different rows share a code
        _, first, code = np.unique(codes[doubtful], return_index=True, return_inverse=True)
        others = doubtful[first[code]]
        equal = np.asarray((X[doubtful] != X[others]).sum(axis=1) == 0)
        same_as[doubtful[equal]], doubtful = others[equal], doubtful[~equal]
    is_first = same_as == np.arange(n)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[same_as]


def _row_codes(X: Matrix) -> NDArray[Any]:
    """Return a hash of each row. Integer sums wrap around exactly, in any order."""

    def scrambled(bits: NDArray[Any]) -> NDArray[Any]:
        bits = (bits ^ (bits >> 32)) * _SCRAMBLER
        return np.asarray(bits ^ (bits >> 29))

    def keys(columns: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(scrambled(scrambled(columns.astype(np.uint64) + 1)) | 1)

    if sparse.issparse(X):
        sums = np.zeros(X.nnz + 1, np.uint64)
        np.cumsum(scrambled(X.data.view(np.uint64)) * keys(X.indices), out=sums[1:])
        return np.asarray(np.diff(sums[X.indptr]))
    step, key = 1 + _HASHED_AT_ONCE // X.shape[1], keys(np.arange(X.shape[1]))
    blocks = (X[i : i + step] + 0.0 for i in range(0, len(X), step))  # which turns −0.0 into 0.0
    return np.concatenate([scrambled(block.view(np.uint64)) @ key for block in blocks])


class Prepared(NamedTuple):
    """Rows as given, their half of the product, and γ‖x − centre‖² for each."""

    rows: Matrix
    factor: Matrix
    norms: Array


class GaussianExponents:
    """The function X ↦ −γ‖x − z‖² for every pair of rows, with the work on `Z` done once.

    On centred rows that is one matrix product, of [x, −γ‖x‖², 1] with [2γz, 1, −γ‖z‖²].
    """

    def __init__(self, Z: Matrix, gamma: float) -> None:
        self.gamma, self.centre, self.Z = gamma, centre_of(Z), Z
        self.centred = subtract(Z, self.centre)
        self.norms = gamma * squared_norms(self.centred)
        self.used: Indices | slice = slice(None)
        if sparse.issparse(Z):
            self.used = np.unique(self.centred.indices)
        elif not (varies := self.centred.any(axis=0)).all():
            self.used = np.flatnonzero(varies)
        self.centred = self.centred[:, self.used]

    def __call__(self, X: Matrix) -> Array:
        out = self.between(self.left(X), self._whole)
        return np.minimum(out, 0, out=out)

    def left(self, X: Matrix) -> Prepared:
        """Prepare rows of X."""
        centred = subtract(X, self.centre)
        norms, centred = self.gamma * squared_norms(centred), centred[:, self.used]
        ends = np.column_stack([-norms, np.ones(len(norms))])
        return Prepared(X, _joined(centred, ends, _SPARSE_LEFT), norms)

    def right(self, span: slice | Indices) -> Prepared:
        """Prepare some of the rows of Z."""
        norms = self.norms[span]
        ends = np.column_stack([np.ones(len(norms)), -norms])
        factor = _joined(2 * self.gamma * self.centred[span], ends, _SPARSE_RIGHT).T
        factor = factor.tocsr() if sparse.issparse(factor) else np.ascontiguousarray(factor)
        return Prepared(self.Z[span], factor, norms)

    def between(self, left: Prepared, right: Prepared) -> Array:
        """Return the exponents, of which some may be above 0 by rounding."""
        out = dense(left.factor @ right.factor)
        if (far := np.flatnonzero(left.norms > FAR)).size and (right.norms > FAR).any():
            # An exponent is off by about EPS·norm, which matters only where its exp is large.
            norms = left.norms[far, None]
            harmless = out[far] < -np.log(norms / FAR) - 64 * EPS * norms
            harmless |= right.norms <= FAR
            i, j = far[~harmless.all(axis=1)], np.flatnonzero(~harmless.all(axis=0))
            if i.size:
                distances = by_differences(left.rows[i], right.rows[j], squared_distances)
                out[np.ix_(i, j)] = -self.gamma * distances
        return out

    @cached_property
    def _whole(self) -> Prepared:
        return self.right(slice(None))


def _joined(rows: Matrix, ends: Array, sparse_below: float) -> Matrix:
    """Put `ends` beside `rows`, in sparse form only if that is much the emptier."""
    if sparse.issparse(rows) and rows.nnz + ends.size < sparse_below * math.prod(rows.shape):
        return sparse.hstack([rows, sparse.csr_array(ends)], format="csr")
    return np.hstack([dense(rows), ends])
