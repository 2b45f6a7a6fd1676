"""Rows of the Gaussian kernel, computed a tile of columns at a time.

The centred data is held in CSR form, dense or not. A tile of columns is unpacked feature by
feature, so each non-zero of a row adds one contiguous vector to that row's exponents
2γxᵀz − γ‖x‖² − γ‖z‖². A polynomial exp follows while the tile is still in the processor's cache.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.arrays import EPS, Array, Indices, Matrix, centre_of, subtract
from svm_cvx.distances import FAR
from svm_cvx.solvers.compiled import compiled, inner
from svm_cvx.solvers.lanes import LANES, add_times, exp2, load, save

_LOG2_E = 1 / math.log(2)  # exponents are kept in base 2, which shortens the exp

_ROWS_AT_ONCE = 16


class Packed(NamedTuple):
    """The entries that differ from `centre`, row by row, and γ‖x − centre‖² for each row."""

    starts: Indices
    features: NDArray[np.uint32]
    centred: Array
    values: Array  # as given, so that a difference of two keeps every digit
    centre: Array
    norms: Array
    gamma: float


def pack(X: Matrix, gamma: float) -> Packed:
    """Prepare dense or CSR rows for `gaussian_rows`."""
    centre = centre_of(X)
    if sparse.issparse(X):
        pattern = subtract(X, centre).sorted_indices()
        counts, values = np.diff(pattern.indptr), pattern.data
        rows = np.repeat(np.arange(X.shape[0]), counts)
        if centre.any() and len(values):
            values = X[rows, pattern.indices]
        used = np.bincount(pattern.indices, minlength=1) > 0
        features, centre = (np.cumsum(used) - 1)[pattern.indices], centre[: len(used)][used]
    else:
        where = np.flatnonzero(centre != X)
        (rows, features), values = np.divmod(where, X.shape[1]), X.ravel()[where]
    starts = np.searchsorted(rows, np.arange(X.shape[0] + 1))
    centred = values - centre[features]
    with np.errstate(over="ignore"):
        norms = gamma * np.bincount(rows, centred**2, X.shape[0])
    return Packed(starts, features.astype(np.uint32), centred, values.copy(), centre, norms, gamma)


@compiled
def gaussian_rows(
    data: Packed,
    rows: Indices,
    coef: Array,
    slots: Indices,
    columns: Indices,
    begin: int,
    end: int,
    scores: Array,
    store: Array,
) -> None:
    """On columns[begin:end], add coef @ K[rows] to `scores`, and copy rows to `store[slots]`.

    A negative slot means that the row is not kept.
    """
    starts, features, centred, _, centre, norms, gamma = data
    longest = 0
    for c in range(begin, end):
        longest = max(longest, starts[columns[c] + 1] - starts[columns[c]])
    # The tile has a line for each feature that its columns use. Line 0 stands for all the others
    # and stays zero, line 1 is for the row's norm, and line 2 holds the columns' norms.
    tile = _aligned_zeros(LANES * (min(LANES * longest, len(centre)) + 3))
    K, total = _aligned_zeros(LANES * _ROWS_AT_ONCE), _aligned_zeros(LANES)
    line_of = np.zeros(len(centre), np.intp)

    for first in range(begin, end, LANES):
        size, used = min(LANES, end - first), 3 * LANES
        for c in range(size):
            j = columns[first + c]
            tile[LANES + c], tile[2 * LANES + c], total[c] = _LOG2_E, -_LOG2_E * norms[j], 0.0
            for p in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                if line_of[features[p]] == 0:
                    line_of[features[p]] = used
                    save(tile, used, load(tile, 0))
                    used += LANES
                tile[np.uintp(line_of[features[p]] + c)] = 2 * _LOG2_E * gamma * centred[p]

        for top in range(0, len(rows), _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, len(rows) - top)
            for r in range(count):
                i = rows[top + r]
                lanes = add_times(load(tile, 2 * LANES), -norms[i], load(tile, LANES))
                for p in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                    lanes = add_times(lanes, centred[p], load(tile, line_of[features[p]]))
                save(K, r * LANES, lanes)
                if norms[i] > FAR:
                    # The expansion is off by about EPS·norm, which matters only where K is large.
                    matters = -math.log2(norms[i] / FAR) - 64 * EPS * norms[i]
                    for c in range(size):
                        if not K[r * LANES + c] < matters:
                            K[r * LANES + c] = _LOG2_E * _exponent(data, i, columns[first + c])
            for r in range(count):
                save(K, r * LANES, exp2(load(K, r * LANES)))
            lanes = load(total, 0)
            for r in range(count):
                lanes = add_times(lanes, coef[top + r], load(K, r * LANES))
            save(total, 0, lanes)
            for r in range(count):
                if slots[top + r] >= 0 and size == LANES:
                    save(store, slots[top + r] * store.shape[1] + first, load(K, r * LANES))
                elif slots[top + r] >= 0:
                    for c in range(size):
                        store[slots[top + r], first + c] = K[r * LANES + c]

        for c in range(size):
            j = columns[first + c]
            scores[first + c] += total[c]
            for p in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                line_of[features[p]] = 0


@inner
def _aligned_zeros(n: int) -> Array:
    """Start on a 64-byte cache line, since a load that straddles two costs double."""
    padded = np.zeros(n + 8)
    return padded[-np.intp(padded.ctypes.data) % 64 // 8 :]


@inner
def _exponent(data: Packed, i: int, j: int) -> float:
    """Return −γ‖xᵢ − xⱼ‖² from differences."""
    starts, features, _, values, centre, _, gamma = data
    p, q, total = starts[i], starts[j], 0.0
    while p < starts[i + 1] or q < starts[j + 1]:
        f = features[p] if p < starts[i + 1] else len(centre)
        g = features[q] if q < starts[j + 1] else len(centre)
        x = values[p] if f <= g else centre[g]
        z = values[q] if g <= f else centre[f]
        total += (x - z) ** 2
        p, q = p + (f <= g), q + (g <= f)
    return -gamma * total
