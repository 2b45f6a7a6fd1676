"""Variables that differ only in their bounds, as those of repeated rows do, can act as one."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.engine.standard_form import Box


class Merged:
    """Each set of interchangeable variables as one variable, whose bounds are the sums of theirs.

    `box` is the merged problem and `single` the original. `sets` gives each variable's set, and
    `first` one member of each set.
    """

    def __init__(self, rows: Indices, single: Box, n_rows: int, *, merge: bool) -> None:
        self.single = single
        self.first = self.sets = np.arange(len(rows))
        if merge:
            self.first, self.sets = _equal_variables(rows, single, n_rows)
        linear, group = single.linear[self.first], single.group[self.first]
        self.box = Box(linear, self.added(single.low), self.added(single.high), group)

    def added(self, values: Array) -> Array:
        """Add up one value per variable into one per set."""
        return np.bincount(self.sets, values).astype(np.float64)

    def split(self, beta: Array) -> Array:
        """Split each β in proportion to the members' bounds, so that a bound stays exact."""
        if len(beta) == len(self.sets):
            return beta[self.sets]
        whole = np.where(beta > 0, self.box.high, self.box.low)
        own = np.where(beta[self.sets] > 0, self.single.high, self.single.low)
        weight = np.where(np.isinf(own) | (own == 0), 1.0, own)
        parts = beta[self.sets] * (weight / self.added(weight)[self.sets])
        parts = np.clip(parts, self.single.low, self.single.high)
        return np.where((beta == whole)[self.sets], own, parts)


def _equal_variables(rows: Indices, box: Box, n_rows: int) -> tuple[Indices, Indices]:
    """Return one of each set of interchangeable variables, and the set of each variable."""
    first = np.empty(n_rows, np.intp)
    first[rows] = np.arange(len(rows))
    if n_rows == len(rows):
        return first, rows
    # Merge only variables whose bounds are of one kind: zero, finite or infinite on each side.
    # `ways` encodes that. A variable whose box excludes 0 is never merged.
    ways = (box.high > 0) + 2 * np.isinf(box.high) + 4 * (box.low < 0) + 8 * np.isinf(box.low)
    ways = np.where((box.low > 0) | (box.high < 0), -1 - np.arange(len(rows)), ways)
    kinds = box.linear, box.group, ways
    if all((kind[first][rows] == kind).all() for kind in kinds):
        return first, rows  # one set for each row, which takes no sorting
    keys = np.array([*kinds, rows])
    order = np.lexsort(keys)
    new = np.append(True, np.diff(keys[:, order]).any(axis=0))
    sets = np.empty_like(order)
    sets[order] = np.cumsum(new) - 1
    return order[new], sets
