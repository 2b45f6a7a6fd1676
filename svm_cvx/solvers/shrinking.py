"""Working-set decomposition, with shrinking as recursion.

A round gathers the worst violators, runs SMO on them alone, and updates every score from only the
rows that moved. Once most variables rest firmly on a bound, the others become a smaller problem
of the same kind, with narrower kernel rows. When that is solved some way further, its net change
is applied to the variables left out, so a wrong guess costs time but never accuracy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from svm_cvx.arrays import EPS, Array, Indices
from svm_cvx.solvers.cache import RowCache
from svm_cvx.solvers.newton import newton, newton_cost
from svm_cvx.solvers.signed import Box, relative
from svm_cvx.solvers.smo import choose, smo, survey
from svm_cvx.solvers.watch import Watch

# A working set holds an eighth of the variables, within these limits. Its Gram matrix then costs
# little beside the update that follows, and stays in the processor's cache.
_SHARE, _SIZES = 8, (128, 512)

# SMO stops at this fraction of the violation it began with, or after so many steps per variable.
# More would polish against scores that the next round changes.
_SMO_REDUCTION, _SMO_STEPS = 0.1, 4

# A variable is left out when its pull is this many violations on the safe side of the middle, and
# a smaller problem is made when at most this fraction remains.
_SAFE, _REMAINING = 0.51, 0.5

# The smaller problem is solved to this fraction of the violation before the rest is looked at.
_SHRUNK_REDUCTION = 0.03

_MAX_NEWTON = 6000  # free variables; their three matrices then take 860 MB

# Rounds stall when so many in a row neither set a new low for the violation nor add this fraction
# to the dual.
_PATIENCE, _NEGLIGIBLE = 100, 1e-9

_ROUND_COST = 1e5  # nanoseconds of Python in a round


@dataclass
class Effort:
    """The running totals that a problem shares with its smaller problems."""

    watch: Watch
    dual: float
    since_newton: float = 0.0
    kernel_size: float = 0.0  # the largest entry seen
    stopped: bool = False


class Subproblem:
    """Some variables of a program, with the others fixed. `beta` and `scores` change in place.

    `scores` has an entry for each row of the cache, and `row` gives each variable's.
    """

    def __init__(
        self,
        cache: RowCache,
        row: Indices,
        box: Box,
        n_groups: int,
        beta: Array,
        scores: Array,
        effort: Effort,
    ) -> None:
        self.cache, self.row, self.box, self.n_groups = cache, row, box, n_groups
        self.beta, self.scores, self.effort = beta, scores, effort
        self.pull, self.ends = np.empty(len(beta)), np.empty((n_groups, 2))
        self.newcomers = np.zeros(0, dtype=np.intp)

    def descend(self, goal: float) -> float:
        """Work until the violation is below `goal` or no longer falls, and return it."""
        effort, pull = self.effort, self.pull
        lowest, mark, idle = np.inf, effort.dual, 0
        while True:
            violation, n_free = survey(self.scores, self.row, self.beta, *self.box, pull, self.ends)
            if violation < 0.9 * lowest or effort.dual - mark > _NEGLIGIBLE * abs(mark):
                lowest, mark, idle = min(lowest, violation), effort.dual, 0
            idle += 1
            rounding = 4 * EPS * effort.kernel_size * math.sqrt(self.beta @ self.beta)
            if violation <= max(goal, rounding):
                return violation
            if effort.stopped or idle > _PATIENCE or not effort.watch.proceed(self.gap):
                effort.stopped = True
                return violation

            if len(pull) > 2 * _SIZES[0]:
                doubtful = self._doubtful(_SAFE * violation)
                if np.count_nonzero(doubtful) <= _REMAINING * len(pull):
                    self._shrink(np.flatnonzero(doubtful), max(goal, _SHRUNK_REDUCTION * violation))
                    continue
            # Taking turns by cost, neither method can waste more than the other has spent.
            if 1 < n_free <= _MAX_NEWTON and self._newton_is_due(n_free):
                self._newton_round()
            else:
                self._smo_round(max(goal / 2, _SMO_REDUCTION * violation))

    def gap(self) -> float:
        """Return about the relative gap that these variables leave."""
        shortfall = self.box.shortfall(self.beta, self.pull)
        return relative(shortfall, self.effort.dual + shortfall)

    def _newton_is_due(self, n_free: int) -> bool:
        credit = self.effort.since_newton - newton_cost(n_free)
        return credit > 0 and credit > self.cache.cost(self.row[self._free(slice(None))])

    def _doubtful(self, margin: float) -> NDArray[np.bool_]:
        rising = (self.beta < self.box.high) & (self.pull >= -margin)
        return rising | (self.beta > self.box.low) & (self.pull <= margin)

    def _smo_round(self, goal: float) -> None:
        n, (_, low, high, group) = len(self.beta), self.box
        size = min(max(n // _SHARE, _SIZES[0]), _SIZES[1])
        chosen = np.full(n, n <= 2 * _SIZES[0])
        # Keeping the last newcomers that are still free stops two sets undoing each other's work.
        kept = self.newcomers[self._free(self.newcomers)][: size // 2]
        chosen[kept] = True
        count = (size - len(kept)) // (2 * self.n_groups)
        choose(self.pull, self.beta, low, high, group, self.ends, count, chosen)
        j = np.flatnonzero(chosen)
        chosen[kept] = False
        self.newcomers = j[chosen[j]]

        effort, before, beta, pull = self.effort, self.cache.work, self.beta[j], self.pull[j]
        K = self.cache.block(self.row[j])
        effort.kernel_size = max(effort.kernel_size, float(np.abs(K[0]).max()))
        steps = smo(
            K, pull, beta, low[j], high[j], group[j], self.n_groups, goal, _SMO_STEPS * len(j)
        )
        self._move(j, beta, (self.pull[j] + pull) / 2)
        effort.since_newton += self.cache.work - before + 2 * steps * len(j) + _ROUND_COST

    def _newton_round(self) -> None:
        j, (_, low, high, group) = np.flatnonzero(self._free(slice(None))), self.box
        K, beta = self.cache.block(self.row[j]), self.beta[j]
        newton(K, self.pull[j], beta, low[j], high[j], group[j], self.n_groups)
        change = beta - self.beta[j]
        mean_pull = self.pull[j] - K @ change / 2
        if change @ mean_pull > 0:
            self._move(j, beta, mean_pull)
        self.effort.since_newton = 0.0

    def _move(self, j: Indices, beta: Array, mean_pull: Array) -> None:
        change = beta - self.beta[j]
        self.effort.dual += float(change @ mean_pull)
        self.beta[j] = beta
        j, change = j[change != 0], change[change != 0]
        # A variable that lands on a bound tends to stay there, so its row is not worth keeping.
        self.cache.add(self.row[j], change, self._free(j), self.scores)

    def _shrink(self, j: Indices, goal: float) -> None:
        inside = np.zeros(len(self.scores), dtype=bool)
        inside[self.row[j]] = True
        rows = np.flatnonzero(inside)
        cache, row = self.cache.subset(rows), np.searchsorted(rows, self.row[j])
        beta, scores = self.beta[j], self.scores[rows]
        Subproblem(cache, row, self.box.take(j), self.n_groups, beta, scores, self.effort).descend(
            goal
        )
        change = np.bincount(self.row[j], beta - self.beta[j]).astype(np.float64)
        moved = np.flatnonzero(change)
        self.beta[j], self.scores[rows] = beta, scores
        self.cache.add_outside(moved, change[moved], np.flatnonzero(~inside), self.scores)

    def _free(self, j: Indices | slice) -> NDArray[np.bool_]:
        return (self.beta[j] > self.box.low[j]) & (self.beta[j] < self.box.high[j])
