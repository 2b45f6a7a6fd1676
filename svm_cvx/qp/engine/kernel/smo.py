"""Sequential minimal optimisation, with LIBSVM's second-order choice of the pair.

The optimum is reached when, in each group, no variable that can rise has a larger gradient than one
that can fall. The largest such difference is the violation. Each step raises the variable with the
largest gradient, and lowers the one with which the objective gains most.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.kernel.compilation import compiled, inner

# A search for the largest float does not vectorise, but one for the largest integer does. So we
# compare bit patterns, with the variable's position written over the lowest 13 bits. That limits
# the size of a working set. More bits would leave fewer of the float's own to compare.
MAX_VARIABLES = 2**13
_POSITION = MAX_VARIABLES - 1
_MAGNITUDE = 2**63 - 1

_TINY = 1e-300  # keeps a curvature of 0 from being divided by


class SmoState(NamedTuple):
    """What the steps read and change."""

    gradient: Array
    beta: Array
    low: Array
    high: Array
    rise: Array  # for each group in turn: 0 where a variable of it may move that way, else −∞
    fall: Array
    diagonal: Array
    tau: float  # a lower limit on a pair's curvature, as LIBSVM's τ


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
    """Update `beta` and `gradient`. Return the last violation, or 0 if it fell to `goal`."""
    diagonal, tau = np.zeros(len(beta)), _TINY
    for k in range(len(beta)):
        diagonal[k] = K[k, k]
        tau = max(tau, EPS * abs(K[k, k]), EPS * abs(K[0, k]))  # curvature lost in rounding
    state = smo_state(gradient, beta, low, high, group, n_groups, diagonal, tau)
    settled, last = 0, np.inf
    for step in range(max_steps):
        g = step % n_groups
        i = select_first(state, g)
        j, violation = select_second(state, g, i, K[i], goal)
        if j >= 0:
            last = violation
            move(state, g, i, j, K[i], K[j], overshoot)
        settled = settled + 1 if j < 0 else 0
        if settled == n_groups:
            return 0.0
    return last


@inner
def smo_state(
    gradient: Array,
    beta: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    diagonal: Array,
    tau: float,
) -> SmoState:
    """Return the state from which the steps start."""
    n = len(beta)
    if n > MAX_VARIABLES:
        raise ValueError("The working set has more variables than SMO can number.")
    rise, fall = np.zeros(n_groups * n), np.zeros(n_groups * n)
    for g in range(n_groups):
        for k in range(n):
            rise[g * n + k] = 0.0 if (group[k] == g) & (beta[k] < high[k]) else -np.inf
            fall[g * n + k] = 0.0 if (group[k] == g) & (beta[k] > low[k]) else -np.inf
    return SmoState(gradient, beta, low, high, rise, fall, diagonal, tau)


@inner
def select_first(state: SmoState, g: int) -> int:
    """Return the variable of group `g` with the largest gradient, among those that can rise."""
    gradient, rise, best = state.gradient, state.rise[g * len(state.gradient) :], -_MAGNITUDE
    for k in range(len(gradient)):
        best = max(best, (_ordered(gradient[k] + rise[k]) & ~_POSITION) | k)
    return best & _POSITION


@inner
def select_second(state: SmoState, g: int, i: int, K_i: Array, goal: float) -> tuple[int, float]:
    """Return the best variable to fall as `i` rises, or −1 if `goal` is met, and the violation."""
    gradient, diagonal, tau, n = state.gradient, state.diagonal, state.tau, len(state.gradient)
    top, own, fall = gradient[i] + state.rise[g * n + i], diagonal[i], state.fall[g * n :]
    best, widest = 0, 0
    for k in range(n):
        slope = top - gradient[k] + fall[k]
        slope = slope if slope > 0 else 0.0
        curvature = own + diagonal[k] - 2 * K_i[k]
        gain = slope * slope / (curvature if curvature > tau else tau)
        best = max(best, (_bits(gain) & ~_POSITION) | k)
        widest = max(widest, _bits(slope))
    violation = np.int64(widest).view(np.float64)
    return -1 if violation <= goal or best <= _POSITION else best & _POSITION, violation


@inner
def move(state: SmoState, g: int, i: int, j: int, K_i: Array, K_j: Array, overshoot: float) -> None:
    """Raise `i` and lower `j` by `overshoot` times the optimal step. Factors below 2 ascend."""
    gradient, beta, low, high, rise, fall, diagonal, tau = state
    room_i, room_j = high[i] - beta[i], beta[j] - low[j]
    curvature = max(diagonal[i] + diagonal[j] - 2 * K_i[j], tau)
    length = min(overshoot * (gradient[i] - gradient[j]) / curvature, room_i, room_j)
    beta[i] = high[i] if length == room_i else min(beta[i] + length, high[i])
    beta[j] = low[j] if length == room_j else max(beta[j] - length, low[j])
    for k in (i, j):
        rise[g * len(gradient) + k] = 0.0 if beta[k] < high[k] else -np.inf
        fall[g * len(gradient) + k] = 0.0 if beta[k] > low[k] else -np.inf
    for k in range(len(gradient)):
        gradient[k] -= length * (K_i[k] - K_j[k])


@compiled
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
    """Fill `gradient` and `intercepts`. Return the violation, and the number of free variables.

    A group's intercept follows LIBSVM's rule: the mean gradient of its free variables, or else the
    middle of its most violating pair. `gradient` gets the reduced gradients, which are near 0, and
    so keep their digits through many small updates.
    """
    for k in range(len(beta)):
        gradient[k] = linear[k] - scores[np.uintp(row[k])]
    violation, n_free = 0.0, 0
    for g in range(len(intercepts)):
        top_key, bottom_key = _ordered(-np.inf), _ordered(np.inf)
        for k in range(len(beta)):
            rises = (group[k] == g) & (beta[k] < high[k])
            falls = (group[k] == g) & (beta[k] > low[k])
            value = gradient[k]
            top_key = max(top_key, _ordered(value if rises else -np.inf))
            bottom_key = min(bottom_key, _ordered(value if falls else np.inf))
        top, bottom = _unordered(top_key), _unordered(bottom_key)
        middle = top / 2 + bottom / 2
        if not np.isfinite(middle):
            middle = top if np.isfinite(top) else bottom if np.isfinite(bottom) else 0.0
        total, count = 0.0, 0
        for k in range(len(beta)):
            free = (group[k] == g) & (beta[k] < high[k]) & (beta[k] > low[k])
            total, count = total + (gradient[k] - middle if free else 0.0), count + free
        middle, n_free = middle + total / max(count, 1), n_free + count
        for k in range(len(beta)):
            gradient[k] -= middle if group[k] == g else 0.0
        intercepts[g], violation = middle, max(violation, top - bottom)
    return violation, n_free


@inner
def _ordered(value: float) -> int:
    """Return an integer that sorts as `value` does. The bits of negative floats sort backwards."""
    return _bits(value) ^ ((_bits(value) >> 63) & _MAGNITUDE)


@inner
def _bits(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@inner
def _unordered(key: int) -> float:
    return np.int64(key ^ ((key >> 63) & _MAGNITUDE)).view(np.float64)
