"""Constraints Σaⱼzⱼ = total that each tie a few variables, which are in no other such constraint.

A maximum over the classes gives the dual one for each point: its α ≥ 0 add up to C. So we call
them *simplices*, though any bounded slice of a box will do. An inequality gets a slack variable.
There are too many to be rows of a dense matrix, and each multiplier is found on its own.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.qp.spaces import CANCELLED


def disjoint_rows(G: Matrix, is_excluded: Mask) -> Mask:
    """Mark the rows that are the shortest for each of their variables, and have none excluded."""
    counts, first = np.diff(G.indptr), np.full(G.shape[1], G.shape[0])
    rank = np.argsort(np.argsort(counts, kind="stable"))
    np.minimum.at(first, G.indices, own := np.repeat(rank, counts))
    is_taken = (first[G.indices] != own) | is_excluded[G.indices]
    return np.asarray((counts > 0) & (np.bincount(own, is_taken, len(counts))[rank] == 0))


class Simplices:
    """The constraints matrix·z = total, for z between `low` and `high`.

    Entry by entry, `variables[e]` has the coefficient `a[e]` in the simplex `owner[e]`. Its term
    aⱼzⱼ lies between `least[e]` and `most[e]`.
    """

    def __init__(self, matrix: Matrix, total: Array, low: Array, high: Array) -> None:
        self.matrix, self.total = sparse.csr_array(matrix), total
        self.variables, self.a = self.matrix.indices, self.matrix.data
        self.owner = np.repeat(np.arange(len(total)), np.diff(self.matrix.indptr))
        ends = self.a * low[self.variables], self.a * high[self.variables]
        self.least, self.most = np.minimum(*ends), np.maximum(*ends)

    def __len__(self) -> int:
        return len(self.total)

    @property
    def is_bounded(self) -> Mask:
        """Which simplices have a point, and bounds on one side of all their terms."""
        least, most = self._sums(self.least), self._sums(self.most)
        slack = CANCELLED * np.abs(self.total)
        has_point = (least <= self.total + slack) & (most >= self.total - slack)
        return np.asarray(has_point & (np.isfinite(least) | np.isfinite(most)))

    def tighten(self, low: Array, high: Array) -> None:
        """Replace each infinite bound by the one that the constraint implies."""
        ends = []
        for own, other in (self.least, self.most), (self.most, self.least):
            with np.errstate(invalid="ignore"):
                implied = other + (self.total - self._sums(other))[self.owner]
            ends.append(np.where(np.isfinite(own), own, implied) / self.a)
        j = self.variables
        is_rising = self.a > 0
        low[j] = np.where(np.isfinite(low[j]), low[j], np.where(is_rising, *ends))
        high[j] = np.where(np.isfinite(high[j]), high[j], np.where(is_rising, *ends[::-1]))
        high[j] = np.maximum(high[j], low[j])

    def vertex(self, gradient: Array) -> tuple[Array, Array]:
        """Maximise gradientᵀz on each simplex. Return its `variables`' values, and the multipliers.

        The terms start at their least, and are filled in the order of their gain, gradient / a. The
        multiplier is the gain of the term that reaches the total. With no least, it goes backwards.
        """
        turn = np.where(np.isfinite(self._sums(self.least)), 1.0, -1.0)
        sign = turn[self.owner]
        gain = sign * gradient[self.variables] / self.a
        start = np.where(sign > 0, self.least, self.most)
        order, width = np.lexsort((-gain, self.owner)), self.most - self.least
        lacking = np.maximum(turn * (self.total - self._sums(start)), 0)
        terms, multipliers = start.copy(), np.zeros(len(self))
        g, place = np.arange(len(self)), self.matrix.indptr[:-1]
        while g.size:
            e = order[place]
            terms[e] += turn[g] * np.minimum(width[e], lacking[g])
            multipliers[g], lacking[g] = turn[g] * gain[e], lacking[g] - width[e]
            goes_on = (lacking[g] > 0) & (place + 1 < self.matrix.indptr[g + 1])
            g, place = g[goes_on], place[goes_on] + 1
        return terms / self.a, multipliers

    def multipliers(self, gradient: Array, z: Array, ridge: Array) -> Array:
        """Return the best multipliers near z, given the `gradient` without the ridge."""
        gradient, j = gradient - ridge * z, self.variables
        terms, gain = self.a * z[j], gradient[j] / self.a
        # Free variables with a ridge agree on the multiplier only on average. It must still reach
        # the gain of each unbounded term without one, as that is a constraint of the primal.
        is_free = (ridge[j] > 0) & (terms > self.least) & (terms < self.most)
        weight = np.divide(self.a**2, ridge[j], out=np.zeros(len(j)), where=is_free)
        best, weights = self.vertex(gradient)[1], self._sums(weight)
        np.divide(self._sums(weight * gain), weights, out=best, where=weights > 0)
        for end, keep in (self.most, np.maximum), (self.least, np.minimum):
            e = np.isinf(end) & (ridge[j] == 0)
            keep.at(best, self.owner[e], gain[e])
        return best

    def pivots(self, z: Array) -> Indices:
        """Return each simplex's entry whose term is farthest from its bounds."""
        terms = self.a * z[self.variables]
        room = np.minimum(terms - self.least, self.most - terms)
        return np.asarray(np.lexsort((-room, self.owner))[self.matrix.indptr[:-1]])

    def met(self, z: Array, pivots: Indices) -> Array:
        """Return z with the `pivots` changed so that every total is met."""
        z = z.copy()
        z[self.variables[pivots]] = 0
        z[self.variables[pivots]] = (self.total - self.matrix @ z) / self.a[pivots]
        return z

    def _sums(self, terms: Array) -> Array:
        return np.bincount(self.owner, terms, len(self)).astype(np.float64)
