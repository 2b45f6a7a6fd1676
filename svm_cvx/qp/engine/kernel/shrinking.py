"""Working-set decomposition, with shrinking as recursion.

A *round* gathers the worst violators, solves for them alone, and updates every score from only the
rows that moved. Once most variables rest firmly on a bound, the others, the *active* variables,
become a smaller problem of the same kind, with shorter kernel rows. When that has been solved some
way further, its net change is applied to the scores of the variables left out. So shrinking a
variable wrongly costs time, but never accuracy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.kernel import small_groups
from svm_cvx.qp.engine.kernel.block import solve_block
from svm_cvx.qp.engine.kernel.cache import RowCache
from svm_cvx.qp.engine.kernel.extra_terms import ExtraTerms
from svm_cvx.qp.engine.kernel.selection import Selector
from svm_cvx.qp.engine.kernel.smo import kkt_violation
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Box, relative

# A subproblem is solved until its violation is this fraction of the whole problem's. More accuracy
# would be wasted, since the variables outside it are about to change.
_ORDINARY_CUT = 0.15  # an ordinary working set
_LARGE_CUT = 0.01  # a working set with all the free variables
_SHRUNK_CUT = 0.003  # the active variables

# Shrinking was right if, afterwards, the violation over all variables is within this factor of the
# shrunk problem's target. The next shrunk problem is then solved to twice as many digits.
_CONFIRMED = 2.0

# A working set takes all the free variables once a round changes their number by less than this
# fraction, provided that there are at most _MAX_FREE. Its matrices then take up to 600 MB.
_SETTLED = 0.02
_MAX_FREE = 4500

# The limit with many small groups, where a Newton step eliminates about half of the free variables.
# The matrices then take up to 2 GB.
_MAX_FREE_IN_SMALL_GROUPS = 7500

# Set aside a variable at a bound if its reduced gradient presses it against that bound by more than
# this multiple of the violation.
_SHRINK_THRESHOLD = 0.3

# As a precaution, those nearest to that threshold stay active: this fraction of the number of
# active variables, plus a fixed number.
_SPARE_FRACTION = 0.1
_SPARE_COUNT = 16

# The active variables are solved as one working set if there are at most FEW_ACTIVE of them, or at
# most _ACTIVE_PER_FREE for each free variable.
FEW_ACTIVE = 400
_ACTIVE_PER_FREE = 1.3

# Otherwise they become a shrunk problem, if they are at most this fraction of a problem that has at
# least _FEWEST_TO_SHRINK variables.
_MAX_ACTIVE_FRACTION = 0.6
_FEWEST_TO_SHRINK = 3000

# The method has stalled after this many rounds in which the violation has not fallen a tenth below
# its lowest, and the dual objective has risen by less than the fraction _NEGLIGIBLE.
_PATIENCE = 50
_NEGLIGIBLE = 1e-9


@dataclass
class SharedTotals:
    """The running totals that a problem shares with its shrunk problems."""

    watch: Watch
    dual: float  # the objective so far
    kernel_size: float = 0.0  # the largest kernel value seen, which sets the rounding error
    stopped: bool = False
    patience: int = _PATIENCE


class Subproblem:
    """Some variables of a program, with the others fixed. `beta` and `scores` change in place.

    `scores` has an entry for each row of the cache, and `row` gives each variable's. `gradient` is
    the reduced gradient, for the present `intercepts`.
    """

    def __init__(
        self,
        cache: RowCache,
        row: Indices,
        box: Box,
        extra: ExtraTerms,
        n_groups: int,
        beta: Array,
        scores: Array,
        totals: SharedTotals,
    ) -> None:
        self.cache, self.row, self.box, self.n_groups = cache, row, box, n_groups
        self.extra, self.beta, self.scores, self.totals = extra, beta, scores, totals
        self.gradient, self.intercepts = np.empty(len(beta)), np.zeros(n_groups)
        self.has_few_groups = few = n_groups <= small_groups.FEW_GROUPS
        selector = Selector if few else small_groups.PairSelector
        self.selector = selector(box, n_groups, beta, self.gradient)
        self.violation = kkt_violation if few else small_groups.kkt_violation

    def descend(self, goal: float) -> float:
        """Work until the violation is below `goal` or no longer falls, and return it."""
        totals, n = self.totals, len(self.beta)
        lowest, mark, idle = np.inf, totals.dual, 0
        last_violation, last_free, large = np.inf, 0, False
        cut, aim = _SHRUNK_CUT, 0.0
        most_free = _MAX_FREE if self.has_few_groups else _MAX_FREE_IN_SMALL_GROUPS
        while True:
            linear = self.extra.shifted(self.box.linear, self.beta)
            variables = self.scores, self.row, self.beta, linear, *self.box[1:]
            violation, n_free = self.violation(*variables, self.gradient, self.intercepts)
            if violation < 0.9 * lowest or totals.dual - mark > _NEGLIGIBLE * abs(mark):
                lowest, mark, idle = min(lowest, violation), totals.dual, 0
            idle += 1
            rounding = 4 * EPS * totals.kernel_size * math.sqrt(self.beta @ self.beta)
            if violation <= (enough := max(goal, rounding)):
                return violation
            if totals.stopped or idle > totals.patience or not self._proceed():
                totals.stopped = True
                return violation

            cut = cut**2 if violation <= _CONFIRMED * aim else _SHRUNK_CUT
            j, aim = self._active_variables(violation), max(enough / 2, cut * violation)
            if len(j) <= max(FEW_ACTIVE, min(_ACTIVE_PER_FREE * n_free, _MAX_FREE)):
                self._round(j, enough / 2 if len(j) == n else aim)
                continue
            if n >= _FEWEST_TO_SHRINK and len(j) <= _MAX_ACTIVE_FRACTION * n:
                self._shrink(j, max(enough, aim))
                continue
            aim = 0.0
            settled = abs(n_free - last_free) < _SETTLED * n_free
            large = violation < last_violation / 2 if large else settled
            large = large and self.selector.size // 2 < n_free <= most_free
            last_violation, last_free = violation, n_free
            if large:
                self._round(self.selector.with_all_free(), max(enough / 2, _LARGE_CUT * violation))
            else:
                self._round(self.selector.ordinary(), max(enough / 2, _ORDINARY_CUT * violation))

    def gap(self) -> float:
        """Estimate the relative duality gap over these variables."""
        gap = self.box.gap_estimate(self.beta, self.gradient, self.extra.ridge)
        return relative(gap, self.totals.dual + gap)

    def _proceed(self) -> bool:
        return self.totals.watch.proceed(self.gap)

    def _active_variables(self, violation: float) -> Indices:
        """Return the variables that shrinking keeps, or all if too few could be set aside."""
        _, low, high, _ = self.box
        safety = np.where(self.beta == low, -self.gradient, (self.beta == high) * self.gradient)
        count = int(np.count_nonzero(safety <= _SHRINK_THRESHOLD * violation))
        count = int((1 + _SPARE_FRACTION) * count) + _SPARE_COUNT
        if count > max(_MAX_ACTIVE_FRACTION * len(safety), _MAX_FREE) or count >= len(safety):
            return np.arange(len(safety))
        return np.flatnonzero(safety <= np.partition(safety, count)[count])

    def _round(self, j: Indices, goal: float) -> None:
        """Solve for the working set `j` to the violation `goal`, and update every score."""
        if not self.has_few_groups:
            j = j[np.argsort(self.box.group[j], kind="stable")]
        totals, box, beta, gradient = self.totals, self.box.take(j), self.beta[j], self.gradient[j]
        K = self.cache.block(self.row[j])
        self.extra.take(j).add_to(K)
        totals.kernel_size = max(totals.kernel_size, float(np.abs(K[0]).max()))
        solve_block(K, gradient, beta, box, self.n_groups, goal, self._proceed)
        change = beta - self.beta[j]
        totals.dual += float(change @ (self.gradient[j] + gradient)) / 2
        self.beta[j], moved = beta, np.flatnonzero(change)
        # A variable that lands on a bound tends to stay there, so its row is not worth keeping.
        self.cache.add(self.row[j[moved]], change[moved], box.free(beta)[moved], self.scores)

    def _shrink(self, j: Indices, goal: float) -> None:
        """Solve for the variables `j` as a problem of their own, and update the others' scores."""
        inside = np.zeros(len(self.scores), dtype=bool)
        inside[self.row[j]] = True
        rows = np.flatnonzero(inside)
        cache, row = self.cache.subset(rows), np.searchsorted(rows, self.row[j])
        beta, scores = self.beta[j], self.scores[rows]
        others = self.beta.copy()
        others[j] = 0
        box = self.box._replace(linear=self.extra.shifted(self.box.linear, others)).take(j)
        part = Subproblem(
            cache, row, box, self.extra.take(j), self.n_groups, beta, scores, self.totals
        )
        part.descend(goal)
        change = np.bincount(self.row[j], beta - self.beta[j]).astype(np.float64)
        moved = np.flatnonzero(change)
        self.beta[j], self.scores[rows] = beta, scores
        self.cache.add_outside(moved, change[moved], np.flatnonzero(~inside), self.scores)
