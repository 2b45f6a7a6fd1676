"""Sources of inner products for a user's own formulation, whose vⱼ need not be single points φ(x).

Each has the interface of `sources.Source`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.qp.engine.kernel.compilation import compiled
from svm_cvx.qp.engine.kernel.sources import Source

_ENTRIES_AT_ONCE = 2**20  # about how many kernel values `Combined` holds at a time


class Held:
    """Vectors whose Gram matrix is in memory."""

    cost = 2.0

    def __init__(self, gram: Array) -> None:
        self.gram = gram

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        K = self.gram[np.ix_(rows, columns)]
        scores += coef @ K
        if (kept := slots >= 0).any():
            store[slots[kept]] = K[kept]


class HeldSparse:
    """Vectors whose Gram matrix is sparse, as a graph's Laplacian is."""

    cost = 0.0

    def __init__(self, gram: Matrix) -> None:
        self.gram = sparse.csr_array(gram)

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        K, kept = self.gram[rows][:, columns], np.flatnonzero(slots >= 0)
        scores += coef @ K
        if kept.size:
            store[slots[kept]] = dense(K[kept])


class Bordered:
    """The Gram matrix of `inner`, bordered by a few more vectors whose `products` are stored."""

    def __init__(self, inner: Source, products: Array) -> None:
        self.inner, self.products, self.cost = inner, products, inner.cost
        self.n_inner = products.shape[1] - len(products)

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        n = self.n_inner
        own, last = rows < n, np.flatnonzero(columns >= n)
        if own.any():
            # `inner` does not know the border's columns, so give it a valid index in their place,
            # and overwrite what it computes there.
            before, kept = scores[last], slots[own] >= 0
            self.inner.add(rows[own], coef[own], columns.clip(max=n - 1), scores, slots[own], store)
            K = self.products[np.ix_(columns[last] - n, rows[own])].T
            scores[last] = before + coef[own] @ K
            store[np.ix_(slots[own][kept], last)] = K[kept]
        if not own.all():
            Held(self.products).add(rows[~own] - n, coef[~own], columns, scores, slots[~own], store)


class Combined:
    """Vectors that are linear combinations of points, under one kernel or several.

    Each part is a source of points and a matrix, whose row j holds vector j's coefficients on them.
    The parts' inner products add up.
    """

    def __init__(self, parts: list[tuple[Source, Matrix]]) -> None:
        self.parts = parts
        # Vectors that share points, as those of many classes do, share the kernel values too.
        self.cost = sum(
            source.cost * min(weights.shape[1] / weights.shape[0], 2) ** 2
            for source, weights in parts
        )
        self._columns, self._right = np.zeros(0, np.intp), self._restricted(np.zeros(0, np.intp))

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        store[slots[slots >= 0]] = 0
        if not coef.any():  # a working set's block: its columns will not be asked for again
            on_right = self._restricted(columns)
        elif not np.array_equal(columns, self._columns):
            self._columns, self._right = columns, (on_right := self._restricted(columns))
        else:
            on_right = self._right
        on_left = on_right if np.array_equal(rows, columns) else self._restricted(rows)
        for (source, _), left, right in zip(self.parts, on_left, on_right, strict=True):
            if left.points.size and right.points.size:
                own = coef[left.vectors], slots[left.vectors]
                _add_part(source, left, *own, right, scores, store)

    def _restricted(self, j: Indices) -> list[_CompactRows]:
        return [_CompactRows.of(weights[j]) for _, weights in self.parts]


class _CompactRows(NamedTuple):
    """A sparse matrix without its empty rows and columns. The others are `vectors` and `points`."""

    matrix: Matrix
    vectors: Indices
    points: Indices

    @classmethod
    def of(cls, weights: Matrix) -> _CompactRows:
        is_used = np.bincount(weights.indices, minlength=1) > 0
        vectors, points = np.flatnonzero(np.diff(weights.indptr)), np.flatnonzero(is_used)
        starts = np.append(weights.indptr[vectors], weights.nnz)
        entries = weights.data, (np.cumsum(is_used) - 1)[weights.indices], starts
        return cls(sparse.csr_array(entries, shape=(len(vectors), len(points))), vectors, points)

    @property
    def arrays(self) -> tuple[Indices, Indices, Array]:
        """The matrix in CSR form, with one type of index for the compiler."""
        matrix = self.matrix
        return matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data


def _add_part(
    source: Source,
    left: _CompactRows,
    coef: Array,
    slots: Indices,
    right: _CompactRows,
    scores: Array,
    store: Array,
) -> None:
    """Do `Source.add` for one part, computing most kernel values just once."""
    products, kept = np.zeros(len(right.points)), np.flatnonzero(slots >= 0)
    weights = coef @ left.matrix  # of the points whose kernel rows have yet to be added
    step = 1 + _ENTRIES_AT_ONCE * len(slots) // (left.matrix.nnz * len(products))
    for first in range(0, len(kept), step):
        some = _CompactRows.of(left.matrix[j := kept[first : first + step]])
        K, used = np.empty((len(some.points), len(products))), some.points
        source.add(left.points[used], weights[used], right.points, products, np.arange(len(K)), K)
        _add_rows(K, *some.arrays, *right.arrays, slots[j], right.vectors, store)
        weights[used] = 0
    if (used := np.flatnonzero(weights)).size:
        none = np.full(len(used), -1)
        source.add(left.points[used], weights[used], right.points, products, none, store)
    scores[right.vectors] += right.matrix @ products


@compiled
def _add_rows(
    K: Array,
    row_starts: Indices,
    row_points: Indices,
    row_weights: Array,
    starts: Indices,
    points: Indices,
    weights: Array,
    slots: Indices,
    columns: Indices,
    store: Array,
) -> None:
    """Add A·K·Bᵀ to `store` at the rows `slots` and the `columns`, for A and B in CSR form."""
    row = np.zeros(K.shape[1])
    for r in range(len(slots)):
        for k in range(len(row)):
            row[k] = 0.0
        for p in range(row_starts[r], row_starts[r + 1]):
            weight, values = row_weights[p], K[row_points[p]]
            for k in range(len(row)):
                row[k] += weight * values[k]
        target = store[slots[r]]
        for c in range(len(columns)):
            total = 0.0
            for q in range(np.uintp(starts[c]), np.uintp(starts[c + 1])):
                total += weights[q] * row[np.uintp(points[q])]
            target[np.uintp(columns[c])] += total
