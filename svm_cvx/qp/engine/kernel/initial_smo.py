"""A fast start for a small Gaussian problem: SMO on all its variables at once, as in LIBSVM.

A round of the decomposition costs a tenth of a millisecond in Python, and computes the rows of many
variables that later return to 0. On a few thousand rows that is most of the time. Here one compiled
loop picks each pair from all the variables, and computes a kernel row when it is first needed. The
rows go into the decomposition's cache, which then carries on from here.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.core.kernels.distances import FAR
from svm_cvx.qp.engine.kernel.cache import RowCache
from svm_cvx.qp.engine.kernel.compilation import compiled, inner
from svm_cvx.qp.engine.kernel.gaussian import LOG2_E, Packed, aligned_zeros, mend_far
from svm_cvx.qp.engine.kernel.lanes import LANES, add_times, exp2, load, save
from svm_cvx.qp.engine.kernel.smo import move, select_first, select_second, smo_state
from svm_cvx.qp.engine.kernel.sources import CompiledSource
from svm_cvx.qp.engine.standard_form import Box

# Each kernel row is one pass over a dense copy of the data, which must fit the processor's cache.
_MAX_ROWS = 3000
_MAX_ENTRIES = 2**18

# Once the violation has fallen to this fraction of its first value, few variables can still move,
# and the decomposition is cheaper.
_HAND_OVER = 0.05

# From then on, SMO takes at most _EXTRA_WORK / n more steps, in case it is about to finish.
_EXTRA_WORK = 5e5

_OVERSHOOT = 1.2  # over-relaxation, as in `block`


def initial_smo(
    cache: RowCache, box: Box, n_groups: int, beta: Array, scores: Array, goal: float
) -> bool:
    """Improve `beta` and `scores` in place, and return True, if it is a small Gaussian problem."""
    n, source = len(cache.rows), cache.source
    if not (isinstance(source, CompiledSource) and len(beta) == n == len(cache.store)):
        return False
    if not isinstance(data := source.data[0], Packed) or n != len(data.norms):
        return False
    if n > _MAX_ROWS or n * len(data.centre) > _MAX_ENTRIES or cache.filled:
        return False
    gradient = box.linear - scores
    near = _HAND_OVER * float(np.ptp(gradient))
    arrays = gradient, beta, box.low, box.high, box.group
    _smo(data, cache.rows, cache.store, cache.slot, *arrays, n_groups, near, goal)
    cache.adopt()
    scores[:] = box.linear - gradient
    return True


@compiled
def _smo(
    data: Packed,
    columns: Indices,
    store: Array,
    slot: Indices,
    gradient: Array,
    beta: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    near: float,
    goal: float,
) -> None:
    n, height = len(beta), LANES * (len(data.centre) + 2)
    # The tiles of `gaussian_rows`, for all the columns at once. Each has a line that multiplies the
    # row's norm, a line of the columns' norms, and a line for each feature.
    tiles, exponents = aligned_zeros(height * (n // LANES + 1)), aligned_zeros(n + LANES)
    diagonal = np.zeros(n)
    for k in range(n):
        at = k // LANES * height + k % LANES
        diagonal[k], tiles[at], tiles[at + LANES] = 1.0, LOG2_E, -LOG2_E * data.norms[k]
        for p in range(data.starts[k, 0], data.starts[k, -1]):
            tiles[at + LANES * (2 + data.features[p])] = 2 * LOG2_E * data.gamma * data.centred[p]

    state = smo_state(gradient, beta, low, high, group, n_groups, diagonal, EPS)
    settled, filled, last_step = 0, 0, n
    for step in range(n):
        g = step % n_groups
        i = select_first(state, g)
        if slot[i] < 0:
            _row(data, i, columns, tiles, exponents, store[filled])
            slot[i], filled = filled, filled + 1
        j, violation = select_second(state, g, i, store[slot[i]], goal)
        if j >= 0:
            if slot[j] < 0:
                _row(data, j, columns, tiles, exponents, store[filled])
                slot[j], filled = filled, filled + 1
            move(state, g, i, j, store[slot[i]], store[slot[j]], _OVERSHOOT)
        settled = settled + 1 if j < 0 else 0
        if violation < near:
            last_step = min(last_step, step + int(_EXTRA_WORK / n))
        if settled == n_groups or step == last_step:
            return


@inner
def _row(data: Packed, i: int, columns: Indices, tiles: Array, work: Array, out: Array) -> None:
    starts, features, centred, _, centre, norms, _ = data
    for first in range(0, len(out), LANES):
        at = first * (len(centre) + 2)
        lanes = add_times(load(tiles, at + LANES), -norms[i], load(tiles, at))
        for p in range(np.uintp(starts[i, 0]), np.uintp(starts[i, -1])):
            lanes = add_times(lanes, centred[p], load(tiles, at + LANES * (2 + features[p])))
        save(work, first, lanes)
    if norms[i] > FAR:
        mend_far(data, i, columns, work)
    for first in range(0, len(out), LANES):
        save(work, first, exp2(load(work, first)))
    for k in range(len(out)):
        out[k] = work[k]
