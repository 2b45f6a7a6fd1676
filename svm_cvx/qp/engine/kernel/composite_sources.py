"""Sources of inner products for a user's own formulation, whose vⱼ need not be single points φ(x).

Each has the interface of `sources.Source`.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.qp.engine.kernel.sources import Source

_ROWS_AT_ONCE = 128  # which limits the memory for the kernel values behind them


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
        self.cost = sum(2 * source.cost for source, _ in parts)

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        kept = np.flatnonzero(slots >= 0)
        store[slots[kept]] = 0
        for source, weights in self.parts:
            needed, right = _compact(weights[columns])
            used, left = _compact(weights[rows])
            if not (needed.size and used.size):
                continue
            products = np.zeros(len(needed))
            source.add(used, coef @ left, needed, products, np.full(len(used), -1), store)
            scores += right @ products
            for first in range(0, len(kept), _ROWS_AT_ONCE):
                some = kept[first : first + _ROWS_AT_ONCE]
                used, left = _compact(weights[rows[some]])
                if used.size:
                    K = np.empty((len(used), len(needed)))
                    source.add(used, np.zeros(len(used)), needed, products, np.arange(len(used)), K)
                    store[slots[some]] += (right @ (left @ K).T).T


def _compact(weights: Matrix) -> tuple[Indices, Matrix]:
    """Return the points that some vectors use, and their weights on those alone."""
    used = np.flatnonzero(np.bincount(weights.indices))
    return used, weights[:, used]
