"""Choose a working set: the worst KKT violators, together with some or all free variables."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.engine.kernel.compilation import compiled, inner
from svm_cvx.qp.engine.standard_form import Box

# An ordinary working set has n / _ONE_IN variables, clipped to [_MIN_SIZE, _MAX_SIZE]. Its Gram
# matrix then costs little beside the update of all the scores, and stays in the processor's cache.
_ONE_IN = 8
_MIN_SIZE = 128
_MAX_SIZE = 1024

# The worst violators tend to be near each other, so that moving a few satisfies the rest. To get a
# more varied set, we choose among every stride-th variable only. The stride adapts to the variables
# that were new in the last set:
_FEW_MOVED = 0.4  # it doubles if less than this fraction of them moved,
_MANY_MOVED = 0.7  # and halves if more than this fraction did,
_FEW_VIOLATORS = 0.85  # or if less than this fraction were violators at all.
_MAX_STRIDE = 32

# A working set with all m free variables also takes the _OTHERS·m worst violators at a bound.
_OTHERS = 0.25


class Selector:
    """Chooses among the variables of `box`, reading their present `beta` and `gradient`."""

    def __init__(self, box: Box, n_groups: int, beta: Array, gradient: Array) -> None:
        self.box, self.n_groups, self.beta, self.gradient = box, n_groups, beta, gradient
        self.size = min(max(len(beta) // _ONE_IN, _MIN_SIZE), _MAX_SIZE)
        self.newcomers, self.before = np.zeros(0, dtype=np.intp), np.zeros(0)
        self.stride, self.rounds, self.violators = 1, 0, 0

    def ordinary(self) -> Indices:
        """Return a working set of at most about `size` variables."""
        n_new = len(self.newcomers)
        moved = np.count_nonzero(self.beta[self.newcomers] != self.before)
        if moved > _MANY_MOVED * n_new or self.violators < _FEW_VIOLATORS * n_new:
            self.stride = max(self.stride // 2, 1)
        elif moved < _FEW_MOVED * n_new:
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
        gradient, (_, low, high, _) = self.gradient[self.newcomers], self.box.take(self.newcomers)
        self.violators = int(np.count_nonzero(self.before != np.where(gradient > 0, high, low)))
        return j

    def with_all_free(self) -> Indices:
        """Return the free variables, and those most likely to become so."""
        chosen = self.box.free(self.beta)
        self._mark(chosen, max(int(_OTHERS * np.count_nonzero(chosen)), _MIN_SIZE), 1)
        return np.flatnonzero(chosen)

    def _mark(self, chosen: NDArray[np.bool_], count: int, stride: int) -> None:
        each, first = max(count // (2 * self.n_groups), 1), self.rounds % stride
        for g in range(self.n_groups):
            for direction, bound in (1.0, self.box.high), (-1.0, self.box.low):
                variables = self.gradient, self.beta, bound, self.box.group
                _mark_steepest(*variables, g, direction, each, first, stride, chosen)


@compiled
def _mark_steepest(
    gradient: Array,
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
    """Mark the `count` unmarked variables of a group with the steepest ascent towards `bound`."""
    keys, heap = np.zeros(count), np.zeros(count, np.intp)  # a min-heap of the best so far
    for k in range(count):
        keys[k], heap[k] = -np.inf, -1
    for k in range(first, len(beta), stride):
        key = direction * gradient[k]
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
