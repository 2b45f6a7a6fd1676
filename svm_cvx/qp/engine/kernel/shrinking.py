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

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.kernel.block import solve_block
from svm_cvx.qp.engine.kernel.cache import RowCache
from svm_cvx.qp.engine.kernel.extra_terms import OwnTerms
from svm_cvx.qp.engine.kernel.selection import Selector
from svm_cvx.qp.engine.kernel.smo import survey
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Box, relative

# How far each kind of work cuts the violation before the other variables are looked at again.
# Going further would polish against scores that are about to change.
_ORDINARY_CUT, _LARGE_CUT, _SHRUNK_CUT = 0.15, 0.01, 0.003

# If the violation over all variables ends within this factor of what a smaller problem reached,
# the next smaller problem is solved to twice as many digits.
_HELD = 2.0

# A round takes every free variable once the last changed their number by less than this fraction,
# if there are at most this many. Its matrices then take up to 600 MB.
_SETTLED, _MAX_FREE = 0.02, 4500

# A variable is in doubt unless its pull is this many violations on the safe side of the offset.
# The nearest of the others join them: this fraction more, and this many.
_SAFE, _SPARE = 0.3, (0.1, 16)

# The doubtful make one round if they are this few, or at most this many for each free variable.
_FEW, _MOSTLY_FREE = 400, 1.3

# Otherwise they make a smaller problem if they are at most this fraction, of at least this many.
_REMAINING, _FEWEST_TO_SHRINK = 0.6, 3000

# The method has stalled when so many rounds in a row neither set a new low for the violation nor
# add this fraction to the dual.
_PATIENCE, _NEGLIGIBLE = 50, 1e-9


@dataclass
class Effort:
    """The running totals that a problem shares with its smaller problems."""

    watch: Watch
    dual: float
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
        own: OwnTerms,
        n_groups: int,
        beta: Array,
        scores: Array,
        effort: Effort,
    ) -> None:
        self.cache, self.row, self.box, self.n_groups = cache, row, box, n_groups
        self.own, self.beta, self.scores, self.effort = own, beta, scores, effort
        self.pull, self.level = np.empty(len(beta)), box.level
        self.selector = Selector(box, n_groups, beta, self.pull)

    def descend(self, goal: float) -> float:
        """Work until the violation is below `goal` or no longer falls, and return it."""
        effort, n = self.effort, len(self.beta)
        lowest, mark, idle = np.inf, effort.dual, 0
        last_violation, last_free, large = np.inf, 0, False
        cut, aim = _SHRUNK_CUT, 0.0
        while True:
            self.level = self.own.lowered(self.box.level, self.beta)
            violation, n_free = survey(
                self.scores,
                self.row,
                self.beta,
                self.level,
                *self.box[1:],
                self.n_groups,
                self.pull,
            )
            if violation < 0.9 * lowest or effort.dual - mark > _NEGLIGIBLE * abs(mark):
                lowest, mark, idle = min(lowest, violation), effort.dual, 0
            idle += 1
            rounding = 4 * EPS * effort.kernel_size * math.sqrt(self.beta @ self.beta)
            if violation <= (enough := max(goal, rounding)):
                return violation
            if effort.stopped or idle > _PATIENCE or not self._proceed():
                effort.stopped = True
                return violation

            cut = cut**2 if violation <= _HELD * aim else _SHRUNK_CUT
            j, aim = self._doubtful(violation), max(enough / 2, cut * violation)
            if len(j) <= max(_FEW, min(_MOSTLY_FREE * n_free, _MAX_FREE)):
                self._round(j, enough / 2 if len(j) == n else aim)
                continue
            if n >= _FEWEST_TO_SHRINK and len(j) <= _REMAINING * n:
                self._shrink(j, max(enough, aim))
                continue
            aim = 0.0
            settled = abs(n_free - last_free) < _SETTLED * n_free
            large = violation < last_violation / 2 if large else settled
            large = large and self.selector.size // 2 < n_free <= _MAX_FREE
            last_violation, last_free = violation, n_free
            if large:
                self._round(self.selector.with_all_free(), max(enough / 2, _LARGE_CUT * violation))
            else:
                self._round(self.selector.ordinary(), max(enough / 2, _ORDINARY_CUT * violation))

    def gap(self) -> float:
        """Return about the relative gap that these variables leave."""
        shortfall = self.box.shortfall(self.beta, self.pull, self.own.ridge)
        return relative(shortfall, self.effort.dual + shortfall)

    def intercepts(self) -> tuple[Array, bool]:
        """Return the offsets that `gap` assumes, and whether each group has a free variable."""
        free, group = self.box.free(self.beta), self.box.group
        intercepts = np.zeros(self.n_groups)
        for j in np.arange(len(free)), np.flatnonzero(free):
            intercepts[group[j]] = self.level[j] - self.scores[self.row[j]] - self.pull[j]
        return intercepts, bool(np.bincount(group[free], minlength=self.n_groups).all())

    def _proceed(self) -> bool:
        return self.effort.watch.proceed(self.gap)

    def _doubtful(self, violation: float) -> Indices:
        _, low, high, _ = self.box
        safety = np.where(self.beta == low, -self.pull, (self.beta == high) * self.pull)
        count = int(np.count_nonzero(safety <= _SAFE * violation))
        count = int((1 + _SPARE[0]) * count) + _SPARE[1]
        if count > max(_REMAINING * len(safety), _MAX_FREE) or count >= len(safety):
            return np.arange(len(safety))
        return np.flatnonzero(safety <= np.partition(safety, count)[count])

    def _round(self, j: Indices, goal: float) -> None:
        effort, box, beta, pull = self.effort, self.box.take(j), self.beta[j], self.pull[j]
        K = self.cache.block(self.row[j])
        self.own.take(j).add_to(K)
        effort.kernel_size = max(effort.kernel_size, float(np.abs(K[0]).max()))
        solve_block(K, pull, beta, box, self.n_groups, goal, self._proceed)
        change = beta - self.beta[j]
        effort.dual += float(change @ (self.pull[j] + pull)) / 2
        self.beta[j], moved = beta, np.flatnonzero(change)
        # A variable that lands on a bound tends to stay there, so its row is not worth keeping.
        self.cache.add(self.row[j[moved]], change[moved], box.free(beta)[moved], self.scores)

    def _shrink(self, j: Indices, goal: float) -> None:
        inside = np.zeros(len(self.scores), dtype=bool)
        inside[self.row[j]] = True
        rows = np.flatnonzero(inside)
        cache, row = self.cache.subset(rows), np.searchsorted(rows, self.row[j])
        beta, scores = self.beta[j], self.scores[rows]
        others = self.beta.copy()
        others[j] = 0
        box = self.box._replace(level=self.own.lowered(self.box.level, others)).take(j)
        part = Subproblem(
            cache, row, box, self.own.take(j), self.n_groups, beta, scores, self.effort
        )
        part.descend(goal)
        change = np.bincount(self.row[j], beta - self.beta[j]).astype(np.float64)
        moved = np.flatnonzero(change)
        self.beta[j], self.scores[rows] = beta, scores
        self.cache.add_outside(moved, change[moved], np.flatnonzero(~inside), self.scores)
