"""The steps of the decomposition for many small groups, as when each point's α add up to C.

Those of `smo`, `selection` and `newton` make a pass over all the variables for each group. These
make one pass for all the groups. They are compiled only when such a problem is met.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices, Mask
from svm_cvx.qp.engine.kernel.compilation import compiled
from svm_cvx.qp.engine.kernel.newton import newton
from svm_cvx.qp.engine.kernel.selection import Selector
from svm_cvx.qp.engine.standard_form import Box

FEW_GROUPS = 4  # with more than this, these steps are used

# A sweep of SMO skips the groups whose violation is below this fraction of the last sweep's worst.
_WORTH_A_STEP = 0.3

# Two variables of a group may reach their bounds in one step, but for rounding. So a variable is
# put on a bound that it misses by this fraction of its last change and its size.
_ROUNDING = 4 * EPS


def kkt_violation(
    scores: Array,
    row: Indices,
    beta: Array,
    linear: Array,
    low: Array,
    high: Array,
    group: Indices,
    gradient: Array,
    intercepts: Array,
) -> tuple[float, int]:
    """Do what `smo.kkt_violation` does."""
    np.subtract(linear, scores[row], out=gradient)
    up, down = _worst_pairs(gradient, beta, low, high, group, len(intercepts))
    top, bottom = gradient[np.where(up < 0, down, up)], gradient[np.where(down < 0, up, down)]
    j = np.flatnonzero((beta > low) & (beta < high))
    counts, sums = (np.bincount(group[j], each, len(up)) for each in (None, gradient[j]))
    intercepts[:] = np.where(counts > 0, sums / np.maximum(counts, 1), top / 2 + bottom / 2)
    gradient -= intercepts[group]
    return float((top - bottom).max(initial=0)), len(j)


class PairSelector(Selector):
    """Chooses the worst violators of any group, each with its group's most violating pair."""

    def _mark(self, chosen: Mask, count: int, stride: int) -> None:
        (_, low, high, group), gradient, beta = self.box, self.gradient, self.beta
        j = np.flatnonzero((beta != np.where(gradient > 0, high, low)) & ~chosen)
        j = j[group[j] % stride == self.rounds % stride]
        if len(j) > (each := max(count // 2, 1)):
            j = j[np.argpartition(-np.abs(gradient[j]), each)[:each]]
        chosen[j] = True
        up, down = _worst_pairs(gradient, beta, low, high, group, self.n_groups)
        g = np.unique(group[chosen])
        g = g[(up[g] >= 0) & (down[g] >= 0) & (gradient[up[g]] > gradient[down[g]])]
        chosen[up[g]] = chosen[down[g]] = True


@compiled
def _worst_pairs(
    gradient: Array, beta: Array, low: Array, high: Array, group: Indices, n_groups: int
) -> tuple[Indices, Indices]:
    """Return each group's best variable to rise, and its best to fall, or −1 if none can."""
    up, down = np.zeros(n_groups, np.intp), np.zeros(n_groups, np.intp)
    for g in range(n_groups):
        up[g] = down[g] = -1
    for k in range(len(beta)):
        g = group[k]
        if beta[k] < high[k] and (up[g] < 0 or gradient[k] > gradient[up[g]]):
            up[g] = k
        if beta[k] > low[k] and (down[g] < 0 or gradient[k] < gradient[down[g]]):
            down[g] = k
    return up, down


@compiled
def smo(
    K: Array,
    gradient: Array,
    beta: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    goal: float,
    max_steps: int,
    overshoot: float,
) -> float:
    """Do what `smo.smo` does, for variables that are sorted by group."""
    n, steps, worst = len(beta), 0, np.inf
    while steps < max_steps:
        enough, worst, first = max(goal, _WORTH_A_STEP * worst), 0.0, 0
        while first < n:
            end = first + 1
            while end < n and group[end] == group[first]:
                end += 1
            for _ in range(end - first):
                i, j, top, bottom = first, first, -np.inf, np.inf
                for k in range(first, end):
                    if beta[k] < high[k] and gradient[k] > top:
                        i, top = k, gradient[k]
                    if beta[k] > low[k] and gradient[k] < bottom:
                        j, bottom = k, gradient[k]
                worst = max(worst, top - bottom)
                if not top - bottom > enough:
                    break
                curvature = max(K[i, i] + K[j, j] - 2 * K[i, j], EPS * K[i, i], 1e-300)
                room_i, room_j = high[i] - beta[i], beta[j] - low[j]
                length = min(overshoot * (top - bottom) / curvature, room_i, room_j)
                is_full = room_i - length <= _ROUNDING * (length + abs(beta[i]))
                is_empty = room_j - length <= _ROUNDING * (length + abs(beta[j]))
                beta[i] = high[i] if is_full else beta[i] + length
                beta[j] = low[j] if is_empty else beta[j] - length
                K_i, K_j, steps = K[i], K[j], steps + 1
                for k in range(n):
                    gradient[k] -= length * (K_i[k] - K_j[k])
            first = end
        if worst <= goal:
            return 0.0
    return worst


def pivoted_newton(K: Array, gradient: Array, beta: Array, box: Box, n_groups: int) -> Array:
    """Do what `newton` does, with one variable of each group, its pivot, eliminated.

    The pivot is the one farthest from its bounds, and the others share the room that it has.
    """
    room = np.minimum(beta - box.low, box.high - beta)
    order = np.lexsort((-room, box.group))
    groups, first = np.unique(box.group[order], return_index=True)
    j = np.delete(order, first)
    p = order[first][np.searchsorted(groups, box.group[j])]
    # The last variable is idle: it is unbounded, has no vector, and makes the changes add up to 0.
    rows, reduced = K[j] - K[p], np.zeros((len(j) + 1, len(j) + 1))
    np.subtract(rows.take(j, axis=1), rows.take(p, axis=1), out=reduced[:-1, :-1])
    shares, below, above = np.bincount(p)[p], box.low - beta, box.high - beta
    low = np.append(np.maximum(below[j], -above[p] / shares), -np.inf)
    high = np.append(np.minimum(above[j], -below[p] / shares), np.inf)
    slopes = np.append(gradient[j] - gradient[p], 0)
    changes = Box(slopes, low, high, np.zeros(len(low), np.intp))
    step, change = newton(reduced, slopes, np.zeros(len(low)), changes, 1)[:-1], np.zeros(len(beta))
    change[j] = step
    change -= np.bincount(p, step, len(beta))
    near = _ROUNDING * (np.abs(change) + np.abs(beta))
    at_bounds = [change - below <= near, above - change <= near]
    return np.select(at_bounds, [box.low, box.high], beta + change)
