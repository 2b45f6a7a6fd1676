"""Rows of the Gaussian kernel, computed for a *tile* of LANES columns at a time.

The centred data is held in CSR form, dense or not. A tile is unpacked into one *line* of LANES
values for each feature, so each non-zero of a row x adds one contiguous vector to that row's
exponents 2γxᵀz − γ‖x‖² − γ‖z‖². A polynomial exp follows while the tile is still in the processor's
cache.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.core.arrays import EPS, Array, Indices, Matrix, centre_of, subtract
from svm_cvx.core.kernels.distances import FAR
from svm_cvx.qp.engine.kernel.compilation import compiled, inner
from svm_cvx.qp.engine.kernel.lanes import LANES, add_times, exp2, load, save

LOG2_E = 1 / math.log(2)  # exponents are kept in base 2, which shortens the exp

_ROWS_AT_ONCE = 32  # whose exponents for one tile stay in the L1 cache

# With many features, a tile is processed in *bands* of about this many, which fit the L1 cache.
_BAND = 80
_ENTRIES_PER_BAND = 16  # there are fewer bands if the average row would have less than this in each

# A feature that is 0 in more than this fraction of the rows is not centred. Its mean is small
# beside its spread, and subtracting it would only destroy the zeros.
_OFTEN_ZERO = 0.1


class Packed(NamedTuple):
    """The entries that differ from `centre`, row by row, and γ‖x − centre‖² for each row."""

    starts: Indices  # where each band of each row starts, and where the row ends
    features: NDArray[np.uint32]
    centred: Array
    values: Array  # as given, so that a difference of two keeps every digit
    centre: Array
    norms: Array
    gamma: float


def pack(X: Matrix, gamma: float) -> Packed:
    """Prepare dense or CSR rows for `gaussian_rows`."""
    n, centre = X.shape[0], centre_of(X)
    if sparse.issparse(X):
        pattern = subtract(X, centre).sorted_indices()
        counts, values = np.diff(pattern.indptr), pattern.data.copy()
        if centre.any() and len(values):
            values = X[np.repeat(np.arange(n), counts), pattern.indices]
        used = np.bincount(pattern.indices, minlength=1) > 0
        features, centre = (np.cumsum(used) - 1)[pattern.indices], centre[: len(used)][used]
    else:
        centre[(X[:: 1 + n // 100] == 0).mean(axis=0) > _OFTEN_ZERO] = 0
        size = X.size + 1  # pages that are never written take no memory
        counts, features, values = np.empty(n, np.intp), np.empty(size, np.uint32), np.empty(size)
        _compress(np.require(X, requirements=["C", "W"]), centre, counts, features, values)
        features, values = features[: counts.sum()], values[: counts.sum()]
    bands = max(min(len(centre) // _BAND, len(values) // (n * _ENTRIES_PER_BAND)), 1)
    starts, features = np.empty((n, bands + 1), np.intp), features.astype(np.uint32, copy=False)
    data = Packed(starts, features, np.empty(len(values)), values, centre, np.empty(n), gamma)
    _complete(data, counts.astype(np.intp, copy=False))
    return data


@compiled
def _compress(
    X: Array, centre: Array, counts: Indices, features: NDArray[np.uint32], values: Array
) -> None:
    """List the entries that differ from `centre`.

    To avoid a branch it writes every entry and advances only past those, so the outputs need one
    spare place.
    """
    p = 0
    for i in range(len(X)):
        first = p
        for f in range(len(centre)):
            features[p], values[p] = f, X[i, f]
            p += X[i, f] != centre[f]
        counts[i] = p - first


@compiled
def _complete(data: Packed, counts: Indices) -> None:
    """Fill in `starts`, `centred` and `norms`."""
    starts, features, centred, values, centre, norms, gamma = data
    bands, p = starts.shape[1] - 1, 0
    for i in range(len(counts)):
        starts[i, 0], end, norm = p, p + counts[i], 0.0
        for band in range(1, bands + 1):
            while p < end and features[p] * bands < band * len(centre):
                centred[p] = values[p] - centre[features[p]]
                norm, p = norm + centred[p] ** 2, p + 1
            starts[i, band] = p
        norms[i] = gamma * norm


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
        longest = max(longest, starts[columns[c], -1] - starts[columns[c], 0])
    # The tile has a line for each feature that its columns use. Line 0 stands for all other
    # features and stays zero, line 1 multiplies the row's norm, and line 2 holds the columns'
    # norms.
    tile = aligned_zeros(LANES * (min(LANES * longest, len(centre)) + 3))
    K, total = aligned_zeros(LANES * _ROWS_AT_ONCE), aligned_zeros(LANES)
    line_of = np.zeros(len(centre), np.intp)

    for first in range(begin, end, LANES):
        size, used = min(LANES, end - first), 3 * LANES
        for c in range(size):
            j = columns[first + c]
            tile[LANES + c], tile[2 * LANES + c], total[c] = LOG2_E, -LOG2_E * norms[j], 0.0
            for p in range(np.uintp(starts[j, 0]), np.uintp(starts[j, -1])):
                if line_of[features[p]] == 0:
                    line_of[features[p]] = used
                    save(tile, used, load(tile, 0))
                    used += LANES
                tile[np.uintp(line_of[features[p]] + c)] = 2 * LOG2_E * gamma * centred[p]

        for top in range(0, len(rows), _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, len(rows) - top)
            for band in range(starts.shape[1] - 1):
                for r in range(count):
                    i = np.uintp(rows[top + r])
                    if band == 0:
                        lanes = add_times(load(tile, 2 * LANES), -norms[i], load(tile, LANES))
                    else:
                        lanes = load(K, r * LANES)
                    for p in range(np.uintp(starts[i, band]), np.uintp(starts[i, band + 1])):
                        lanes = add_times(lanes, centred[p], load(tile, line_of[features[p]]))
                    save(K, r * LANES, lanes)
            for r in range(count):
                if norms[rows[top + r]] > FAR:
                    mend_far(data, rows[top + r], columns[first : first + size], K[r * LANES :])
            lanes = load(total, 0)
            for r in range(count):
                entries = exp2(load(K, r * LANES))
                lanes = add_times(lanes, coef[top + r], entries)
                save(K, r * LANES, entries)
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
            for p in range(np.uintp(starts[j, 0]), np.uintp(starts[j, -1])):
                line_of[features[p]] = 0


@inner
def aligned_zeros(n: int) -> Array:
    """Start on a 64-byte cache line, since a load that straddles two costs double."""
    padded = np.zeros(n + 8)
    return padded[-np.intp(padded.ctypes.data) % 64 // 8 :]


@inner
def mend_far(data: Packed, i: int, columns: Indices, exponents: Array) -> None:
    """Recompute from differences the exponents of a row that is far from the centre.

    For such a row, 2γxᵀz − γ‖x‖² − γ‖z‖² has a rounding error of about EPS·γ‖x‖², and −γ‖x − z‖²
    does not. That matters only for the entries of K that are not tiny.
    """
    matters = -math.log2(data.norms[i] / FAR) - 64 * EPS * data.norms[i]
    for c in range(len(columns)):
        if not exponents[c] < matters:
            exponents[c] = LOG2_E * _exponent(data, i, columns[c])


@inner
def _exponent(data: Packed, i: int, j: int) -> float:
    """Return −γ‖xᵢ − xⱼ‖² from differences."""
    starts, features, _, values, centre, _, gamma = data
    p, q, total = starts[i, 0], starts[j, 0], 0.0
    while p < starts[i, -1] or q < starts[j, -1]:
        f = features[p] if p < starts[i, -1] else len(centre)
        g = features[q] if q < starts[j, -1] else len(centre)
        x = values[p] if f <= g else centre[g]
        z = values[q] if g <= f else centre[f]
        total += (x - z) ** 2
        p, q = p + (f <= g), q + (g <= f)
    return -gamma * total
