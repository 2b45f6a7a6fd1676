"""The method for kernel problems: merge equal variables, then tighten until the gap is met."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svm_cvx._util.arrays import EPS, Array, Indices
from svm_cvx.engine.kernel import cache
from svm_cvx.engine.kernel.direct import open_directly
from svm_cvx.engine.kernel.shrinking import Effort, Subproblem
from svm_cvx.engine.kernel.sources import source_of
from svm_cvx.engine.signed import Box, Candidate, box_of, loosest_violation
from svm_cvx.engine.watch import Watch
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.spaces import KernelSpace

# A coefficient this near the start's, relatively, differs by rounding, so its row is not computed.
_SAME = 8 * EPS


class Decomposition:
    """Solves programs on one kernel space, and keeps the kernel rows from one to the next."""

    def __init__(self, space: KernelSpace) -> None:
        self.cache = cache.RowCache(source_of(space), np.arange(space.n), cache.CACHE_ENTRIES)

    def candidates(
        self, program: Program, tol: float, watch: Watch, start: Candidate | None
    ) -> Iterator[Candidate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        first, merged = _equal_variables(program)
        single = box_of(program)
        box = Box(
            single.level[first],
            np.bincount(merged, single.low).astype(np.float64),
            np.bincount(merged, single.high).astype(np.float64),
            single.group[first],
        )
        row = program.rows[first]
        if start is None:
            beta = _sparse_start(box, program.total)
        else:
            beta = np.bincount(merged, program.sign * start.point.alpha).clip(box.low, box.high)
        scores = self._scores(np.bincount(row, beta, program.space.n).astype(np.float64), start)
        goal = loosest_violation(program, scores) * min(1.0, 1e5 * tol)
        if not watch.expired:
            watch.steps += open_directly(
                self.cache, box, len(program.total), beta, scores, goal / 2
            )
        effort = Effort(watch, dual=float(beta @ (box.level - scores[row] / 2)))
        problem = Subproblem(self.cache, row, box, len(program.total), beta, scores, effort)
        while True:
            violation = problem.descend(goal)
            gap, last = problem.gap(), not 0 < violation <= goal
            if last or gap <= tol / 2:
                alpha = _shared_out(np.abs(beta), box.high - box.low, merged, program.upper)
                offsets = None if last else problem.pinned_offsets()
                offsets = program.best_offsets(scores) if offsets is None else offsets
                yield Candidate(Point(alpha, program.coef(alpha), offsets), scores.copy())
            if last:
                return
            # The gap is about proportional to the violation.
            goal = violation * (tol / gap / 4 if gap > tol / 2 else 0.01)

    def _scores(self, coef: Array, start: Candidate | None) -> Array:
        scores = np.zeros(len(coef))
        if start is not None and start.scores is not None:
            scores, size, coef = start.scores.copy(), np.abs(coef), coef - start.point.w
            coef[np.abs(coef) <= _SAME * size] = 0
        used = np.flatnonzero(coef)
        self.cache.add(used, coef[used], np.zeros(len(used), dtype=bool), scores)
        return scores


def _equal_variables(program: Program) -> tuple[Indices, Indices]:
    """Return one of each set of interchangeable variables, and the set of each variable."""
    rows, n = program.rows, program.space.n
    first = np.empty(n, np.intp)
    first[rows] = np.arange(len(rows))
    kinds = program.target, program.group, program.sign
    if n == len(rows) or all((kind[first][rows] == kind).all() for kind in kinds):
        return first, rows  # one set for each row, which takes no sorting
    keys = np.array([*kinds, rows])
    order = np.lexsort(keys)
    new = np.append(True, np.diff(keys[:, order]).any(axis=0))
    merged = np.empty_like(order)
    merged[order] = np.cumsum(new) - 1
    return order[new], merged


def _shared_out(alpha: Array, upper: Array, merged: Indices, own_upper: Array) -> Array:
    """Split merged multipliers in proportion to their bounds, so that a bound stays exact."""
    weight = np.where(np.isinf(own_upper), 1.0, own_upper)
    share = weight / np.bincount(merged, weight)[merged]
    return np.where(
        (alpha == upper)[merged], own_upper, np.minimum(alpha[merged] * share, own_upper)
    )


def _sparse_start(box: Box, total: Array) -> Array:
    """Meet each group's total by filling as few variables as possible to their bounds."""
    beta = np.zeros(len(box.level))
    for g in np.flatnonzero(total):
        j = np.flatnonzero(box.group == g)
        # In a fixed but scattered order, since rows often come sorted.
        j = np.random.default_rng(0).permutation(j)
        room = np.minimum(box.high[j] if total[g] > 0 else -box.low[j], abs(total[g]))
        beta[j] = np.sign(total[g]) * np.clip(abs(total[g]) - (np.cumsum(room) - room), 0, room)
    return beta
