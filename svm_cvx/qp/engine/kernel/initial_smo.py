"""The opening of a small Gaussian problem: SMO on all its variables at once.

A round of the decomposition costs a tenth of a millisecond in Python, and computes the rows of
many variables that later return to 0. On a few thousand rows that is most of the time. Here one
compiled loop picks each pair from all the variables, and computes a kernel row when it is first
needed, from a copy of the data that is unpacked once.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.core.kernels.distances import FAR
from svm_cvx.qp.engine.kernel.cache import RowCache
from svm_cvx.qp.engine.kernel.compilation import compiled, inner
from svm_cvx.qp.engine.kernel.gaussian import LOG2_E, Packed, aligned_zeros, mend_far
from svm_cvx.qp.engine.kernel.lanes import LANES, add_times, exp2, load, save
from svm_cvx.qp.engine.kernel.smo import begin, hardest, move, partner
from svm_cvx.qp.engine.kernel.sources import CompiledSource
from svm_cvx.qp.engine.standard_form import Box

# Each kernel row is one pass over the unpacked data, which must stay in the processor's cache.
_MAX_ROWS, _MAX_ENTRIES = 3000, 2**18

# Once the violation has fallen to _CUT of its first value, few variables can still move, and the
# decomposition is cheaper. SMO may first try to finish, for _GRACE / n more steps.
_CUT, _GRACE = 0.05, 5e5

_OVERSHOOT = 1.2  # as in `block`


def open_directly(
    cache: RowCache, box: Box, n_groups: int, beta: Array, scores: Array, goal: float
) -> bool:
    """Improve `beta` and `scores` if the problem is small, with a variable per row, and say so."""
    n, source = len(cache.rows), cache.source
    if not (isinstance(source, CompiledSource) and len(beta) == n == len(cache.store)):
        return False
    if not isinstance(data := source.data[0], Packed) or n != len(data.norms):
        return False
    if n > _MAX_ROWS or n * len(data.centre) > _MAX_ENTRIES or cache.filled:
        return False
    pull = box.level - scores
    near = _CUT * float(np.ptp(pull))
    arrays = pull, beta, box.low, box.high, box.group
    _smo(data, cache.rows, cache.store, cache.slot, *arrays, n_groups, near, goal)
    cache.adopt()
    scores[:] = box.level - pull
    return True


@compiled
def _smo(
    data: Packed,
    columns: Indices,
    store: Array,
    slot: Indices,
    pull: Array,
    beta: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    near: float,
    goal: float,
) -> None:
    n, height = len(beta), LANES * (len(data.centre) + 2)
    # A tile has a line for the row's norm, one of the columns' norms, and one for each feature.
    tiles, exponents = aligned_zeros(height * (n // LANES + 1)), aligned_zeros(n + LANES)
    diagonal = np.zeros(n)
    for k in range(n):
        at = k // LANES * height + k % LANES
        diagonal[k], tiles[at], tiles[at + LANES] = 1.0, LOG2_E, -LOG2_E * data.norms[k]
        for p in range(data.starts[k, 0], data.starts[k, -1]):
            tiles[at + LANES * (2 + data.features[p])] = 2 * LOG2_E * data.gamma * data.centred[p]

    walk = begin(pull, beta, low, high, group, n_groups, diagonal, EPS)
    settled, filled, last_step = 0, 0, n
    for step in range(n):
        g = step % n_groups
        i = hardest(walk, g)
        if slot[i] < 0:
            _row(data, i, columns, tiles, exponents, store[filled])
            slot[i], filled = filled, filled + 1
        j, violation = partner(walk, g, i, store[slot[i]], goal)
        if j >= 0:
            if slot[j] < 0:
                _row(data, j, columns, tiles, exponents, store[filled])
                slot[j], filled = filled, filled + 1
            move(walk, g, i, j, store[slot[i]], store[slot[j]], _OVERSHOOT)
        settled = settled + 1 if j < 0 else 0
        if violation < near:
            last_step = min(last_step, step + int(_GRACE / n))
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
