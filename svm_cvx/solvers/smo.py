"""Sequential minimal optimisation.

The optimum is reached when, in each group, no variable that can rise pulls harder than one that
can fall. The largest such difference is the violation. Each step raises the variable that pulls
hardest, and lowers the partner that gains most with it, as LIBSVM does.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svm_cvx.arrays import EPS, Array, Indices
from svm_cvx.solvers.compiled import compiled, inner

# A search for the largest float does not vectorise, but one for the largest integer does. So we
# compare bit patterns, with the variable's position written over the lowest bits.
_POSITION = 2**13 - 1
_MAGNITUDE = 2**63 - 1

_TINY = 1e-300


@compiled
def smo(
    K: Array,
    pull: Array,
    beta: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    goal: float,
    max_steps: int,
) -> bool:
    """Update `beta` and `pull`. Return whether the violation fell to `goal`."""
    n = len(beta)
    diagonal, flat = np.zeros(n), _TINY
    # 0 where a variable of the group may move that way, else −∞.
    rise, fall = np.zeros((n_groups, n)), np.zeros((n_groups, n))
    for k in range(n):
        diagonal[k] = K[k, k]
        flat = max(flat, EPS * abs(K[k, k]), EPS * abs(K[0, k]))  # curvature lost in rounding
        for g in range(n_groups):
            rise[g, k] = 0.0 if group[k] == g and beta[k] < high[k] else -np.inf
            fall[g, k] = 0.0 if group[k] == g and beta[k] > low[k] else -np.inf

    settled = 0
    for step in range(max_steps):
        g = step % n_groups
        best = -_MAGNITUDE
        for k in range(n):
            best = max(best, (_ordered(pull[k] + rise[g, k]) & ~_POSITION) | k)
        i = best & _POSITION

        top, own = pull[i] + rise[g, i], diagonal[i]
        best, widest = 0, 0
        for k in range(n):
            slope = top - pull[k] + fall[g, k]
            slope = slope if slope > 0 else 0.0
            curvature = own + diagonal[k] - 2 * K[i, k]
            gain = slope * slope / (curvature if curvature > flat else flat)
            best = max(best, (np.float64(gain).view(np.int64) & ~_POSITION) | k)
            widest = max(widest, np.float64(slope).view(np.int64))
        j = best & _POSITION
        if np.int64(widest).view(np.float64) <= goal or best <= _POSITION:
            settled += 1
            if settled == n_groups:
                return True
            continue
        settled = 0

        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        curvature = max(own + diagonal[j] - 2 * K[i, j], flat)
        length = min((top - pull[j]) / curvature, room_i, room_j)
        beta[i] = high[i] if length == room_i else min(beta[i] + length, high[i])
        beta[j] = low[j] if length == room_j else max(beta[j] - length, low[j])
        for k in (i, j):
            rise[g, k] = 0.0 if beta[k] < high[k] else -np.inf
            fall[g, k] = 0.0 if beta[k] > low[k] else -np.inf
        for k in range(n):
            pull[k] -= length * (K[i, k] - K[j, k])
    return False


@compiled
def survey(
    scores: Array,
    row: Indices,
    beta: Array,
    level: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    pull: Array,
) -> tuple[float, int]:
    """Fill `pull`, and return the violation and the number of free variables.

    Each group's pulls are measured from the middle of its most violating pair, which estimates its
    offset. Near 0 they also keep their digits through many small updates.
    """
    for k in range(len(beta)):
        pull[k] = level[k] - scores[np.uintp(row[k])]
    violation, n_free = 0.0, 0
    for g in range(n_groups):
        top_key, bottom_key = _ordered(-np.inf), _ordered(np.inf)
        for k in range(len(beta)):
            rises = (group[k] == g) & (beta[k] < high[k])
            falls = (group[k] == g) & (beta[k] > low[k])
            value = pull[k]
            top_key = max(top_key, _ordered(value if rises else -np.inf))
            bottom_key = min(bottom_key, _ordered(value if falls else np.inf))
            n_free += rises & falls
        top, bottom = _unordered(top_key), _unordered(bottom_key)
        middle = top / 2 + bottom / 2
        if not np.isfinite(middle):
            middle = top if np.isfinite(top) else bottom if np.isfinite(bottom) else 0.0
        for k in range(len(beta)):
            pull[k] -= middle if group[k] == g else 0.0
        violation = max(violation, top - bottom)
    return violation, n_free


@inner
def _ordered(value: float) -> int:
    """Return an integer that sorts as `value` does. The bits of negative floats sort backwards."""
    bits: Any = np.float64(value).view(np.int64)
    return bits ^ ((bits >> 63) & _MAGNITUDE)  # type: ignore[no-any-return]


@inner
def _unordered(key: int) -> float:
    return np.int64(key ^ ((key >> 63) & _MAGNITUDE)).view(np.float64)
