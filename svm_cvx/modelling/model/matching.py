"""Find which training point each entry of a problem is about, by its numbers alone.

An entry that is a multiple of f(xᵢ) stays that multiple for any values of the variables. So we
evaluate the entries and the f(xᵢ) at a few random values, the *probes*, and compare the results.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse, spatial

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.data import TrainingSet
from svm_cvx.modelling.model.entries import Entries

N_PROBES = 3


class Matcher:
    """Matches entries to the points, whose `scores` have one column for each probe.

    Scores that agree to the relative `tolerance` count as equal. If `every_point` is true, a match
    needs an entry for every point of positive weight.
    """

    def __init__(
        self,
        entries: Entries,
        data: TrainingSet,
        scores: Array,
        tolerance: float,
        every_point: bool = True,
    ) -> None:
        self.entries, self.data, self.scores = entries, data, scores
        self.every_point = every_point
        self.size = float(np.abs(scores).max()) or 1.0
        self.resolution = tolerance * self.size

    def slopes(self, probed: Array, intercepts: list[Array]) -> Matrix | None:
        """Return the S for which probed = S·scores, given the columns that may be an intercept."""
        for intercept in intercepts:
            if (slopes := self._with_intercept(probed, intercept)) is not None:
                return slopes
        return self._without_intercept(probed)

    def _with_intercept(self, probed: Array, intercept: Array) -> Matrix | None:
        """Return the slopes S for which probed = S·scores, if S is a multiple of `intercept`."""
        used = np.flatnonzero(intercept)
        ratios = probed[used] / intercept[used, None]
        for size in dict.fromkeys([1.0, float(np.abs(ratios).max()) / self.size or 1.0]):
            found = [
                self._matched(probed, sign * size * intercept, used, False) for sign in (1, -1)
            ]
            if matches := [slopes for slopes in found if slopes is not None]:
                return max(matches, key=self._plausibility)
        return None

    def _without_intercept(self, probed: Array) -> Matrix | None:
        """Return the slopes S for which probed = S·scores.

        Four guesses at an entry's |slope| are tried in turn: 1, one number for each block, one
        number for all, and the magnitude of the entry's constant term.
        """
        entries, sizes = self.entries, np.abs(probed).max(axis=1)
        largest = np.zeros(len(entries.sizes))
        np.maximum.at(largest, entries.block_of, sizes)
        constants = np.abs(entries.constants)
        for slopes in (
            np.ones(len(sizes)),
            largest[entries.block_of] / self.size,
            np.full(len(sizes), sizes.max() / self.size),
            constants,
        ):
            used = np.flatnonzero((sizes > self.resolution * slopes) & (slopes > 0))
            if (found := self._matched(probed, slopes, used, True)) is not None:
                return found
        return None

    def _plausibility(self, slopes: Matrix) -> tuple[float, int]:
        """Rank a match by its agreement with y, and then by how nearly its points are in order.

        This is needed since data that are symmetric about 0 also match their mirror image.
        """
        used, y = np.flatnonzero(np.diff(slopes.indptr)), self.data.y[slopes.indices]
        if self.data.task == "regression":
            fit = (y - y.mean()) @ (self.entries.constants[used] / slopes.data)
        else:
            fit = y @ np.sign(slopes.data)
        return float(f"{abs(fit):.6g}"), -int(
            np.abs(slopes.indices - (used - used[0]) % slopes.shape[1]).sum()
        )

    def _matched(
        self, probed: Array, slopes: Array, used: Indices, either_sign: bool
    ) -> Matrix | None:
        """Return S, given a guess at the `slopes` of the entries `used`, or None if it fails.

        Each entry, divided by its slope, is looked up among the points' scores. With `either_sign`,
        the guess gives only the slopes' magnitudes.
        """
        entries, n = self.entries, len(self.scores)
        ratios = probed[used] / slopes[used, None]
        # With no intercept, the point x cannot be told from −x, so both take the same sign here.
        own_sign, sign = (
            np.where(either_sign & (a[:, 0] < 0), -1.0, 1.0) for a in (self.scores, ratios)
        )
        rounded = np.round(self.scores * own_sign[:, None] / self.resolution)
        distinct, group = np.unique(rounded, axis=0, return_inverse=True)
        distance, found = spatial.KDTree(distinct).query(
            np.nan_to_num(ratios * sign[:, None] / self.resolution, posinf=0, neginf=0)
        )
        matched = distance <= N_PROBES
        in_a_vector = entries.sizes[entries.block_of[used]] > 1
        needed = (self.data.weights > 0) & (rounded.any(axis=1) | (not either_sign))
        for kept in matched & in_a_vector, matched:  # a lone entry, such as w ≤ 1, may be chance
            counts = np.bincount(found[kept], minlength=len(distinct))
            is_whole = (counts >= np.bincount(group, needed)).all() or not self.every_point
            if kept.any() and is_whole and (self.every_point or kept.all()):
                break
        else:
            return None
        used, found, slope = used[kept], found[kept], (slopes[used] * sign)[kept]
        point = assigned(entries, self.data, used, slope, found, group, own_sign)
        matrix = sparse.csr_array((slope * own_sign[point], (used, point)), (len(probed), n))
        return matrix + self._at_the_origin(used, point, slope * own_sign[point], probed)

    def _at_the_origin(self, used: Indices, point: Indices, slope: Array, probed: Array) -> Matrix:
        """Return the slopes of the points x = 0, whose score is 0 at every probe.

        They are inferred by position, in a block that has all the other points in order.
        """
        entries, n = self.entries, len(self.scores)
        signs = self.data.y if self.data.task == "classification" else np.ones(n)
        total = sparse.csr_array((len(probed), n))
        for block in np.flatnonzero(entries.sizes == n):
            own, start = entries.block_of[used] == block, entries.sizes[:block].sum()
            rest = np.setdiff1d(np.arange(n), point[own])
            in_order = own.any() and (used[own] - start == point[own]).all()
            if in_order and not (self.scores[rest].any() or probed[start + rest].any()):
                typical = np.median(slope[own] * signs[point[own]])
                total += sparse.csr_array(
                    (typical * signs[rest], (start + rest, rest)), total.shape
                )
        return total


def assigned(
    entries: Entries,
    data: TrainingSet,
    used: Indices,
    slope: Array,
    found: Indices,
    group: Indices,
    own_sign: Array,
) -> Indices:
    """Return the point of each of the entries `used`, sharing them out among duplicate points.

    Duplicates form a group, and point i is `own_sign[i]` times the row of `group[i]`. Entry
    `used[e]` is `slope[e]` times the score of the group `found[e]`.
    """
    n, y, counts = len(group), data.y * own_sign, np.bincount(group)
    block = entries.block_of[used]
    place = used - (np.cumsum(entries.sizes) - entries.sizes)[block]
    in_order = (entries.sizes[block] == n) & (group[place % n] == found)
    in_order &= ~np.isin(block, block[~in_order])

    # The rest take turns. A classifier's entries go to the label that their slope suits, and a
    # regression's go to the targets in order of size.
    side, threshold = np.sign(slope), -entries.constants[used] / slope
    pool, own_pool = 2 * found, 2 * group
    if data.task == "classification":
        alone = counts[found] == 1
        agreement = side[alone] @ np.bincount(group, y)[found[alone]]
        label = side * (np.sign(agreement) or (1 if entries.is_dual else -1))
        own_pool, pool = own_pool + (y > 0), pool + (label > 0)
        pool = np.where(np.isin(pool, own_pool), pool, pool ^ 1)
    points = np.lexsort((y, data.weights == 0, own_pool))
    first, last = (np.searchsorted(own_pool[points], pool, end) for end in ("left", "right"))
    by_size = threshold if data.task == "regression" else np.zeros(len(used))
    order = np.lexsort((by_size, side, pool))
    queue = (2 * pool + (side > 0))[order]
    turn = np.empty(len(used), np.intp)
    turn[order] = np.arange(len(used)) - np.searchsorted(queue, queue)
    return np.where(in_order, place, points[first + turn % (last - first)])
