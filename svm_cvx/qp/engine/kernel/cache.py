"""A bounded cache of kernel rows, over a subset of the rows of a space."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.threads import for_each
from svm_cvx.qp.engine.kernel.compilation import compiled
from svm_cvx.qp.engine.kernel.sources import Source

# The most entries in the cache of a whole problem: 512 MB. Memory is taken only as rows arrive.
CACHE_ENTRIES = 2**26

# Guesses at the nanoseconds per entry.
_READ = 0.5  # to read a cached row
_GATHER = 3.0  # to pick scattered entries out of one
_WRITE = 12.0  # to write one to fresh memory

# A row is cached once the time spent recomputing it reaches the cost of writing it. As in the
# ski-rental problem, that is at most twice the cost of the best choice in hindsight. For a row that
# is not expected to be needed again, that threshold is multiplied by this factor.
_UNLIKELY = 2.0

# The size of one thread's piece of work, when copying rows and when adding them up.
_ROWS_AT_ONCE = 128
_COLUMNS_AT_ONCE = 2048


class RowCache:
    """The Gram matrix of `rows`, addressed by position among them. It is an LRU cache.

    `slot` gives each position's row of `store`, or −1, and `owner` is its inverse.
    """

    def __init__(self, source: Source, rows: Indices, entries: int) -> None:
        self.source, self.rows, self.entries = source, rows, entries
        capacity = min(len(rows), entries // len(rows))
        self.store = np.empty((capacity, len(rows)))
        self.slot = np.full(len(rows), -1)
        self.owner = np.full(capacity, -1)
        self.last_use = np.zeros(capacity, dtype=np.intp)
        self.spent = np.zeros(len(rows))  # nanoseconds per entry, spent so far on each row
        self.filled = self.uses = 0

    def block(self, which: Indices) -> Array:
        """Return the Gram matrix of a few positions."""
        K, slots = np.empty((len(which), len(which))), self.slot[which]
        self._copy(slots, which, K)
        if (missing := np.flatnonzero(slots < 0)).size:
            rows, unused = self.rows[which], np.zeros(len(which))
            self.source.add(rows[missing], unused[: len(missing)], rows, unused, missing, K)
        return K

    def add(self, which: Indices, coef: Array, keep: NDArray[np.bool_], scores: Array) -> None:
        """Add coef @ K[which] to `scores`. `keep` marks the rows likely to be needed again."""
        n, slots = len(self.rows), self.slot[which]
        hit = slots >= 0
        self.uses += 1
        if (held := slots[hit]).size:
            self.last_use[held], weights = self.uses, coef[hit]
            for_each(
                lambda i: _combine(self.store, held, weights, i, i + _COLUMNS_AT_ONCE, scores),
                range(0, n, _COLUMNS_AT_ONCE),
                _READ * n * len(held),
            )
        if (new := which[~hit]).size:
            self.spent[new] += self.source.cost
            worth = self.spent[new] >= np.where(keep[~hit], _WRITE, _UNLIKELY * _WRITE)
            self._admit(np.unique(new[worth]))
            self.source.add(
                self.rows[new], coef[~hit], self.rows, scores, self.slot[new], self.store
            )

    def add_outside(self, which: Indices, coef: Array, others: Indices, scores: Array) -> None:
        """Add coef @ K[which] to `scores[others]` alone."""
        slots = self.slot[which]
        hit, change = slots >= 0, np.zeros(len(self.rows))
        self.add(which[hit], coef[hit], hit[hit], change)
        change = change[others]
        if (new := which[~hit]).size:
            rows, columns = self.rows[new], self.rows[others]
            self.source.add(rows, coef[~hit], columns, change, slots[~hit], self.store)
        scores[others] += change

    def subset(self, which: Indices) -> RowCache:
        """Return a cache for some positions, with half the memory, filled from this one."""
        part = RowCache(self.source, self.rows[which], self.entries // 2)
        part.spent = self.spent[which]
        held = part._admit(np.flatnonzero(self.slot[which] >= 0))
        self._copy(self.slot[which[held]], which, part.store)
        return part

    def adopt(self) -> None:
        """Record the rows that `initial_smo` wrote into the first slots of an empty cache."""
        held = np.flatnonzero(self.slot >= 0)
        self.owner[self.slot[held]], self.filled = held, len(held)

    def _copy(self, slots: Indices, columns: Indices, out: Array) -> None:
        """Copy some columns of each cached row into `out`."""
        spans = [slice(i, i + _ROWS_AT_ONCE) for i in range(0, len(slots), _ROWS_AT_ONCE)]
        cost = _GATHER * np.count_nonzero(slots >= 0) * len(columns)
        for_each(lambda span: _gather(self.store, slots[span], columns, out[span]), spans, cost)

    def _admit(self, which: Indices) -> Indices:
        """Give slots to as many positions as fit, and return those. The caller fills them."""
        which = which[: len(self.owner)]
        slots = np.arange(self.filled, self.filled + len(which))
        self.filled += len(which)
        if self.filled > len(self.owner):
            slots = np.argsort(self.last_use, kind="stable")[: len(which)]
            evicted = self.owner[slots]
            self.slot[evicted[evicted >= 0]] = -1
        self.slot[which], self.owner[slots], self.last_use[slots] = slots, which, self.uses + 1
        return which


@compiled
def _gather(store: Array, slots: Indices, columns: Indices, out: Array) -> None:
    for r in range(len(slots)):
        if slots[r] >= 0:
            row = store[slots[r]]
            for c in range(len(columns)):
                out[r, c] = row[np.uintp(columns[c])]


@compiled
def _combine(store: Array, slots: Indices, coef: Array, begin: int, end: int, out: Array) -> None:
    target = out[begin:end]
    for r in range(len(slots)):
        row, weight = store[slots[r], begin:end], coef[r]
        for c in range(len(target)):
            target[c] += weight * row[c]
