"""The method for kernel problems: merge equal variables, then tighten until the gap is met.

SMO moves two variables of one group at a time, so here every variable must be in a group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.kernel import cache
from svm_cvx.qp.engine.kernel.initial_smo import open_directly
from svm_cvx.qp.engine.kernel.duplicates import Merged
from svm_cvx.qp.engine.kernel.extra_terms import OwnTerms, SideOffsets
from svm_cvx.qp.engine.kernel.shrinking import Effort, Subproblem
from svm_cvx.qp.engine.kernel.sources import Source
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Box, Iterate, Signed

# A coefficient this near the start's, relatively, differs by rounding, so its row is not computed.
_SAME = 8 * EPS

# Between two moves of the side offsets, the violation is cut to this share of the last move.
_AHEAD, _MAX_MOVES = 0.02, 60


class Decomposition:
    """Solves programs on some `rows` of a source, and keeps kernel rows from one to the next.

    `features` gives explicit coordinates that each variable's vector has besides.
    """

    def __init__(self, source: Source, rows: Indices, features: Array | None = None) -> None:
        self.cache, self.features = cache.RowCache(source, rows, cache.CACHE_ENTRIES), features

    def iterates(
        self, program: Signed, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        n_rows, n_groups = len(self.cache.rows), len(program.total)
        features = program.side[:, :0] if self.features is None else self.features
        own = OwnTerms(program.ridge, features)
        plain = own.absent and not program.side.size
        merged = Merged(program.rows, program.box, n_rows, merge=plain)
        box, row = merged.box, program.rows[merged.first]
        if start is None:
            beta = _sparse_start(box, program.total)
        else:
            beta = merged.added(start.beta).clip(box.low, box.high)
        scores = self._scores(np.bincount(row, beta, n_rows).astype(np.float64), start)
        goal = program.loosest_violation(scores) * min(1.0, 1e5 * tol)
        if plain and not watch.expired:
            watch.steps += open_directly(self.cache, box, n_groups, beta, scores, goal / 2)
        level = own.lowered(box.level, beta / 2)
        effort = Effort(watch, dual=float(beta @ (level - scores[row] / 2)))
        problem = Subproblem(self.cache, row, box, own, n_groups, beta, scores, effort)
        descend: Callable[[float], float] = problem.descend
        side = None
        if program.side.size:
            size = float(self.cache.block(np.arange(0, n_rows, 1 + n_rows // 20)).diagonal().mean())
            side = SideOffsets(program.side, program.side_total, size or 1.0)
            descend = _with_side(problem, side)
        while True:
            violation = descend(goal)
            gap, last = problem.gap(), not 0 < violation <= goal
            if last or gap <= tol / 2:
                single, (intercepts, pinned) = merged.shared_out(beta), problem.intercepts()
                intercepts = intercepts if side is None else np.append(intercepts, side.intercepts)
                w = np.bincount(program.rows, single, n_rows).astype(np.float64)
                yield Iterate(single, w, intercepts, scores.copy(), pinned and not last)
            if last:
                return
            # The gap is about proportional to the violation.
            goal = violation * (tol / gap / 4 if gap > tol / 2 else 0.01)

    def _scores(self, coef: Array, start: Iterate | None) -> Array:
        scores = np.zeros(len(coef))
        if start is not None and start.scores is not None:
            scores, size, coef = start.scores.copy(), np.abs(coef), coef - start.w
            coef[np.abs(coef) <= _SAME * size] = 0
        used = np.flatnonzero(coef)
        self.cache.add(used, coef[used], np.zeros(len(used), dtype=bool), scores)
        return scores


def _with_side(problem: Subproblem, side: SideOffsets) -> Callable[[float], float]:
    """Return a `descend` that also moves the side offsets, until they too have settled."""
    level, features = problem.box.level, problem.own.factors
    shift = float(np.abs(level).max()) or 1.0

    def descend(goal: float) -> float:
        nonlocal shift
        for _ in range(_MAX_MOVES):
            problem.box = problem.box._replace(level=side.lowered(level))
            problem.own = problem.own._replace(factors=np.hstack([features, side.factors()]))
            aim = max(goal, _AHEAD * shift)
            violation, shift = problem.descend(aim), side.update(problem.beta)
            if violation > aim or (aim == goal and shift <= goal):
                break
        held = OwnTerms(problem.own.ridge, features).lowered(level, problem.beta / 2)
        problem.effort.dual = float(problem.beta @ (held - problem.scores[problem.row] / 2))
        return max(violation, shift)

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
