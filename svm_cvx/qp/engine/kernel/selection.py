"""Choose a working set: the worst violators, with the free variables that they push against."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.engine.kernel.compilation import compiled, inner
from svm_cvx.qp.engine.standard_form import Box

# An ordinary set holds an eighth of the variables, within these limits. Its Gram matrix then costs
# little beside the update that follows, and stays in the processor's cache.
_SHARE, _SIZES = 8, (128, 1024)

# The worst violators tend to be neighbours, and a few of them then satisfy the rest. So we look at
# every stride-th variable only, and double or halve the stride to keep the share of newcomers that
# move within these limits. It also halves when less than this share of them are violators at all.
_MOVED, _VIOLATORS, _MAX_STRIDE = (0.4, 0.7), 0.85, 32

# A set with every free variable has this many others for each.
_OTHERS = 0.25


class Selector:
    """Chooses among the variables of `box`, reading their present `beta` and `pull`."""

    def __init__(self, box: Box, n_groups: int, beta: Array, pull: Array) -> None:
        self.box, self.n_groups, self.beta, self.pull = box, n_groups, beta, pull
        self.size = min(max(len(beta) // _SHARE, _SIZES[0]), _SIZES[1])
        self.newcomers, self.before = np.zeros(0, dtype=np.intp), np.zeros(0)
        self.stride, self.rounds, self.violators = 1, 0, 0

    def ordinary(self) -> Indices:
        """Return a small set."""
        moved = np.count_nonzero(self.beta[self.newcomers] != self.before)
        if moved > _MOVED[1] * len(self.before) or self.violators < _VIOLATORS * len(self.before):
            self.stride = max(self.stride // 2, 1)
        elif moved < _MOVED[0] * len(self.before):
            self.stride = min(2 * self.stride, _MAX_STRIDE)
        self.rounds += 1

        # Keeping free variables from round to round stops two sets undoing each other's work.
        free = self.box.free(self.beta)
        if len(kept := np.flatnonzero(free)) > self.size // 2:
            kept = self.newcomers[free[self.newcomers]][: self.size // 2]
        chosen = np.zeros(len(free), dtype=bool)
        chosen[kept] = True
        if self.stride > 1:  # the very worst pair guarantees progress
            self._mark(chosen, 1, 1)
        self._mark(chosen, self.size - len(kept), self.stride)
        j = np.flatnonzero(chosen)
        chosen[kept] = False
        self.newcomers = j[chosen[j]]
        self.before = self.beta[self.newcomers]
        pull, (_, low, high, _) = self.pull[self.newcomers], self.box.take(self.newcomers)
        self.violators = int(np.count_nonzero(self.before != np.where(pull > 0, high, low)))
        return j

    def with_all_free(self) -> Indices:
        """Return the free variables, and those most likely to become so."""
        chosen = self.box.free(self.beta)
        self._mark(chosen, max(int(_OTHERS * np.count_nonzero(chosen)), _SIZES[0]), 1)
        return np.flatnonzero(chosen)

    def _mark(self, chosen: NDArray[np.bool_], count: int, stride: int) -> None:
        each, first = max(count // (2 * self.n_groups), 1), self.rounds % stride
        for g in range(self.n_groups):
            for direction, bound in (1.0, self.box.high), (-1.0, self.box.low):
                variables = self.pull, self.beta, bound, self.box.group
                _mark_hardest(*variables, g, direction, each, first, stride, chosen)


@compiled
def _mark_hardest(
    pull: Array,
    beta: Array,
    bound: Array,
    group: Indices,
    g: int,
    direction: float,
    count: int,
    first: int,
    stride: int,
    chosen: NDArray[np.bool_],
) -> None:
    """Mark the `count` unmarked variables of a group that pull hardest towards `bound`."""
    keys, heap = np.zeros(count), np.zeros(count, np.intp)  # the weakest of them is on top
    for k in range(count):
        keys[k], heap[k] = -np.inf, -1
    for k in range(first, len(beta), stride):
        key = direction * pull[k]
        if (key > keys[0]) & (beta[k] != bound[k]) & (group[k] == g) & (not chosen[k]):
            _replace_top(keys, heap, key, k)
    for k in range(count):
        if heap[k] >= 0:
            chosen[heap[k]] = True


@inner
def _replace_top(keys: Array, heap: Indices, key: float, item: int) -> None:
    place = 0
    while 2 * place + 1 < len(keys):
        child = 2 * place + 1
        child += keys[min(child + 1, len(keys) - 1)] < keys[child]
        if keys[child] >= key:
            break
        keys[place], heap[place] = keys[child], heap[child]
        place = child
    keys[place], heap[place] = key, item
