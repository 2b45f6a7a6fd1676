"""Distances and inner products, accurate even far from the origin, and finding duplicate rows."""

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

# A point is "far" if γ‖x − centre‖² exceeds this. For two far points, ‖x‖² − 2xᵀz + ‖z‖² cancels,
# and the Gaussian kernel would be off by more than this many machine epsilons. So we compute
# x − z directly instead.
FAR = 16.0

# A safe bound on the rounding error of that expansion, relative to γ‖x − centre‖².
_EXPANSION_ERROR = 64 * EPS

_ROWS_FOR_CENTRE = 16  # at most, in `rough_centre`

# Block sizes, which bound the memory: sparse rows made dense, and entries hashed, at one time.
_SPARSE_ROWS_AT_ONCE = 256
_HASHED_AT_ONCE = 2**15

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: Fibonacci hashing

# A matrix product is faster with a sparse left factor, if its share of non-zeros is below the first
# of these. The right factor must be sparser still, since sparse times sparse is slow.
_SPARSE_LEFT = 0.2
_SPARSE_RIGHT = 0.02

# `city_block_distances` has two shortcuts, which repay their set-up from this many rows on.
_MANY_ROWS = 64
# One is for features that take at most this many distinct values, as in a one-hot code.
_FEW_VALUES = 4
# The other is for wide data, such as text, with less than this share of non-zeros.
_NEARLY_EMPTY = 0.03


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
    """Return X ↦ XZᵀ. Z is made dense unless very sparse, as sparse times sparse is slow."""
    right = Z.T
    if sparse.issparse(Z) and Z.nnz >= _SPARSE_RIGHT * math.prod(Z.shape):
        right = right.toarray(order="C")
    return lambda X: dense(X @ right)


def distinct_rows(X: Matrix) -> tuple[Indices, Indices]:
    """Return the index and the inverse of `np.unique(X, axis=0)`, in order of first appearance."""
    n, codes = X.shape[0], _row_codes(X)
    ordered, same_as = np.sort(codes), np.arange(n)
    if not (shared := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        return same_as, same_as.copy()
    colliding = np.flatnonzero(shared.take(shared.searchsorted(codes), mode="clip") == codes)
    while colliding.size:  # more than once only if different rows share a hash
        _, first, code = np.unique(codes[colliding], return_index=True, return_inverse=True)
        others = colliding[first[code]]
        equal = np.asarray((X[colliding] != X[others]).sum(axis=1) == 0)
        same_as[colliding[equal]], colliding = others[equal], colliding[~equal]
    is_first = same_as == np.arange(n)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[same_as]


def _row_codes(X: Matrix) -> NDArray[Any]:
    """Return a hash of each row. Integer sums wrap around exactly, in any order."""

    def scrambled(bits: NDArray[Any]) -> NDArray[Any]:
        bits = (bits ^ (bits >> 32)) * _HASH_MULTIPLIER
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
    """Some points, ready for one side of the matrix product in `GaussianExponents`."""

    rows: Matrix  # the points as given
    factor: Matrix  # the left or the right factor
    norms: Array  # γ‖x − centre‖² for each


class GaussianExponents:
    """The function X ↦ −γ‖x − z‖² for every pair of rows, with the work on `Z` done once.

    On centred rows that is one matrix product, of [x, −γ‖x‖², 1] with [2γz, 1, −γ‖z‖²].
    """

    def __init__(self, Z: Matrix, gamma: float) -> None:
        self.gamma, self.centre, self.Z = gamma, centre_of(Z), Z
        self.centred = subtract(Z, self.centre)
        self.norms = gamma * squared_norms(self.centred)
        self.used: Indices | slice = slice(None)  # the non-zero columns of Z − centre
        if sparse.issparse(Z):
            self.used = np.unique(self.centred.indices)
        elif not (varies := self.centred.any(axis=0)).all():
            self.used = np.flatnonzero(varies)
        self.centred = self.centred[:, self.used]

    def __call__(self, X: Matrix) -> Array:
        out = self.between(self.left(X), self._all_of_Z)
        return np.minimum(out, 0, out=out)

    def left(self, X: Matrix) -> Prepared:
        """Prepare rows of X."""
        centred = subtract(X, self.centre)
        norms, centred = self.gamma * squared_norms(centred), centred[:, self.used]
        extra = np.column_stack([-norms, np.ones(len(norms))])
        return Prepared(X, _joined(centred, extra, _SPARSE_LEFT), norms)

    def right(self, span: slice | Indices) -> Prepared:
        """Prepare some of the rows of Z."""
        norms = self.norms[span]
        extra = np.column_stack([np.ones(len(norms)), -norms])
        factor = _joined(2 * self.gamma * self.centred[span], extra, _SPARSE_RIGHT).T
        factor = factor.tocsr() if sparse.issparse(factor) else np.ascontiguousarray(factor)
        return Prepared(self.Z[span], factor, norms)

    def between(self, left: Prepared, right: Prepared) -> Array:
        """Return the exponents, of which some may be above 0 by rounding."""
        return _mend_far(dense(left.factor @ right.factor), left, right, self.gamma)

    @cached_property
    def _all_of_Z(self) -> Prepared:
        return self.right(slice(None))


def own_exponents(X: Array, gamma: float) -> Array:
    """Return `GaussianExponents(X, gamma)(X)`, by a symmetric product and with one copy of X."""
    centred = X - rough_centre(X)
    out = centred @ centred.T
    points = Prepared(X, centred, gamma * out.diagonal())
    out *= 2 * gamma
    out -= points.norms + points.norms[:, None]
    return _mend_far(out, points, points, gamma)


def rough_centre(X: Array) -> Array:
    """Return the `centre_of` a few of the rows, which is cheap however wide they are."""
    return centre_of(X[:: 1 + len(X) // _ROWS_FOR_CENTRE])


def _mend_far(out: Array, left: Prepared, right: Prepared, gamma: float) -> Array:
    """Compute from differences those of the exponents `out` in which too many digits cancelled."""
    if (far := np.flatnonzero(left.norms > FAR)).size and (right.norms > FAR).any():
        # An exponent is off by about EPS·norm, so K is off by K·EPS·norm. That is within
        # FAR·EPS where K < FAR/norm. The other pairs of far points are computed again.
        norms = left.norms[far, None]
        harmless = out[far] < -np.log(norms / FAR) - _EXPANSION_ERROR * norms
        harmless |= right.norms <= FAR
        i, j = far[~harmless.all(axis=1)], np.flatnonzero(~harmless.all(axis=0))
        if i.size:
            distances = by_differences(left.rows[i], right.rows[j], squared_distances)
            out[np.ix_(i, j)] = -gamma * distances
    return out


def _joined(rows: Matrix, extra: Array, sparse_below: float) -> Matrix:
    """Append the `extra` columns. The result is sparse if its density is below `sparse_below`."""
    if sparse.issparse(rows) and rows.nnz + extra.size < sparse_below * math.prod(rows.shape):
        return sparse.hstack([rows, sparse.csr_array(extra)], format="csr")
    return np.hstack([dense(rows), extra])
