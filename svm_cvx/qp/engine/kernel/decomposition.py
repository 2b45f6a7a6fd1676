"""The method for kernel problems: merge equal variables, then iterate until the gap is met.

SMO moves two variables of one group at a time, so here every variable must be in a group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.kernel import cache
from svm_cvx.qp.engine.kernel.duplicates import Merged
from svm_cvx.qp.engine.kernel.extra_terms import ExtraTerms, SideMultipliers
from svm_cvx.qp.engine.kernel.initial_smo import initial_smo
from svm_cvx.qp.engine.kernel.shrinking import FEW_ACTIVE, SharedTotals, Subproblem
from svm_cvx.qp.engine.kernel.sources import Source
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Box, Iterate, StandardForm

# In a warm start, a coefficient that changes by less than this fraction has only been rounded, so
# no kernel row is computed to update the scores for it.
_SAME = 8 * EPS

# The method of multipliers solves each inner problem inexactly: to a violation of this fraction of
# the last one's error: its violation, or the change that its update made in the gradient.
_INNER_ACCURACY = 0.02
_MAX_UPDATES = 60
_MAX_IDLE = 2  # updates that do not halve the error, once rounding stops the inner problem

# A variant whose variables all fit one working set has stalled after this many idle rounds.
_FEW_ROUNDS = 3


class Decomposition:
    """Solves programs on some `rows` of a source, and keeps kernel rows from one to the next.

    `features` has a row for each variable: further, explicit coordinates of its vector.
    """

    def __init__(self, source: Source, rows: Indices, features: Array | None = None) -> None:
        self.cache, self.features = cache.RowCache(source, rows, cache.CACHE_ENTRIES), features
        self.n_subtracted, self._own_features = 0, features

    def add_features(self, F: Array, n_subtracted: int) -> None:
        """Add FFᵀ to the Hessian, in place of any earlier F. See `ExtraTerms` for the signs."""
        self.features = F if self._own_features is None else np.hstack([F, self._own_features])
        self.n_subtracted = n_subtracted

    def iterates(
        self, program: StandardForm, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        n_rows, n_groups = len(self.cache.rows), len(program.total)
        features = program.side[:, :0] if self.features is None else self.features
        extra = ExtraTerms(program.ridge, features, self.n_subtracted)
        plain = extra.absent and not program.side.size
        merged = Merged(program.rows, program.box, n_rows, merge=plain)
        box, row = merged.box, program.rows[merged.first]
        if start is None:
            beta = _sparse_start(box, program.total)
        else:
            beta = merged.added(start.beta).clip(box.low, box.high)
        scores = self._scores(np.bincount(row, beta, n_rows).astype(np.float64), start)
        # A first guess at the violation that gives the gap `tol`: LIBSVM's 1e-3 gives about 1e-5.
        goal = program.max_violation(scores) * min(1.0, 1e5 * tol)
        if plain and not watch.expired:
            watch.steps += initial_smo(self.cache, box, n_groups, beta, scores, goal / 2)
        # With H the extra terms, the dual objective is βᵀ(linear − Hβ/2 − scores/2), hence β/2.
        linear = extra.shifted(box.linear, beta / 2)
        totals = SharedTotals(watch, dual=float(beta @ (linear - scores[row] / 2)))
        if not plain and len(beta) <= FEW_ACTIVE:
            totals.patience = _FEW_ROUNDS
        problem = Subproblem(self.cache, row, box, extra, n_groups, beta, scores, totals)
        descend: Callable[[float], float] = problem.descend
        side = None
        if program.side.size:
            size = float(self.cache.block(np.arange(0, n_rows, 1 + n_rows // 20)).diagonal().mean())
            size = size or 1.0
            if program.ridge is not None:  # a harmonic mean, as the flattest variables move most
                size = float(1 / np.mean(1 / (size + program.ridge[program.side.any(axis=1)])))
            side = SideMultipliers(program.side, program.side_total, size)
            if start is not None and start.intercepts.size:
                side.intercepts = start.intercepts[n_groups:]
            descend = _with_side(problem, side)
        while True:
            violation = descend(goal)
            gap, last = problem.gap(), not 0 < violation <= goal
            if last or gap <= tol / 2:
                single, intercepts = merged.split(beta), problem.intercepts.copy()
                intercepts = intercepts if side is None else np.append(intercepts, side.intercepts)
                w = np.bincount(program.rows, single, n_rows).astype(np.float64)
                pinned = np.bincount(box.group[box.free(beta)], minlength=n_groups).all()
                yield Iterate(single, w, intercepts, scores.copy(), bool(pinned) and not last)
            if last:
                return
            # The gap is about proportional to the violation.
            goal = violation * (tol / gap / 4 if gap > tol / 2 else 0.01)

    def _scores(self, coef: Array, start: Iterate | None) -> Array:
        """Return K·coef. After a warm start, only the coefficients that differ cost kernel rows."""
        scores = np.zeros(len(coef))
        if start is not None and start.scores is not None:
            scores, size, coef = start.scores.copy(), np.abs(coef), coef - start.w
            coef[np.abs(coef) <= _SAME * size] = 0
        used = np.flatnonzero(coef)
        self.cache.add(used, coef[used], np.zeros(len(used), dtype=bool), scores)
        return scores


def _with_side(problem: Subproblem, side: SideMultipliers) -> Callable[[float], float]:
    """Return a `descend` that also updates the side constraints' multipliers, until they settle."""
    linear, others = problem.box.linear, problem.extra
    error = float(np.abs(linear).max()) or 1.0

    def descend(goal: float) -> float:
        nonlocal error
        totals, least, idle = problem.totals, np.inf, 0
        for _ in range(_MAX_UPDATES):
            problem.box = problem.box._replace(linear=side.shifted(linear))
            problem.extra = others.plus(side.factors())
            totals.kernel_size, totals.stopped = 0.0, False
            aim = max(goal, _INNER_ACCURACY * error)
            violation = problem.descend(aim)
            # Where rounding stops the inner problem, go on only while that halves the error.
            error = max(violation, side.update(problem.beta, is_solved=violation <= aim))
            least, idle = (error, 0) if error < least / 2 else (least, idle + (violation > aim))
            if (aim == goal and error <= goal) or idle > _MAX_IDLE or totals.watch.expired:
                break
        held = others.shifted(linear, problem.beta / 2)
        problem.totals.dual = float(problem.beta @ (held - problem.scores[problem.row] / 2))
        return error

    return descend


def _sparse_start(box: Box, total: Array) -> Array:
    """Meet each group's total by filling as few variables as possible to their bounds."""
    beta: Array = np.clip(0.0, box.low, box.high)
    lacking = total - np.bincount(box.group, beta, len(total))
    for g in np.flatnonzero(lacking):
        j, lack = np.flatnonzero(box.group == g), lacking[g]
        # In a fixed but scattered order, since rows often come sorted.
        j = np.random.default_rng(0).permutation(j)
        room = np.minimum(np.abs((box.high if lack > 0 else box.low)[j] - beta[j]), abs(lack))
        beta[j] += np.sign(lack) * np.clip(abs(lack) - (np.cumsum(room) - room), 0, room)
    return beta
