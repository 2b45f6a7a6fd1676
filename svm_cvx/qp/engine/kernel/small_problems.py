"""Solve a problem of up to a few thousand variables, in one or two groups, in one compiled call.

Nothing here returns to Python, whose overhead would be most of the time on such problems. The
method is a simpler form of `shrinking`. A *stage* runs SMO on the variables that can be part of a
violating pair, and then updates every score. A Newton step follows when SMO has spent as much time
as it costs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.interpreter import checkpoint
from svm_cvx.qp.engine.kernel.compilation import borrowed, compiled, inner
from svm_cvx.qp.engine.kernel.formulas import HELD, Formula, by_feature
from svm_cvx.qp.engine.kernel.newton import axpy, newton_cost, small_newton
from svm_cvx.qp.engine.kernel.small_rows import KernelRows, cache_row, kernel_row
from svm_cvx.qp.engine.kernel.smo import SmoState, move, select_first, select_second, smo_state
from svm_cvx.qp.engine.standard_form import Box

# A stage ends when the violation has fallen to this fraction, or after _STEPS steps per variable.
_CUT = 0.1
_STEPS = 3

# With up to this many variables, setting some aside costs more than it saves. So it does if more
# than this share of the points remain, since their part of each kernel row must be copied.
_FEW_VARIABLES = 64
_MOST_SHARE = 0.6

_OVERSHOOT = 1.3  # over-relaxation, as in `block`

# An SMO step on m variables takes about _STEP_COST·m + _FIXED_COST nanoseconds.
_STEP_COST = 1.5
_FIXED_COST = 60.0

# If LIBSVM would stop while the gap still proves nothing, as under a ν that leaves almost no
# margin, the problem is ill-conditioned. It is then given up after this share of its time.
_TRIAL = 0.1

# Polishing takes a problem from its tolerance to the exact optimum, by Newton steps with a stage
# before every second one. It gives up after this many steps.
_MOST_POLISHES = 30


class Variables(NamedTuple):
    """One problem's variables. With n points, variables j and j + n (α and α*) share point j."""

    box: Box
    beta: Array


class StoppingRule(NamedTuple):
    """Stop at this `violation` and relative `gap`, or give up after so many `nanoseconds`.

    A gap of 0 asks for the exact optimum.
    """

    violation: float
    gap: float
    nanoseconds: float


@compiled
def solve_each(
    formula: Formula,
    X: Array,
    diagonal: Array,
    points: Indices,
    starts: Indices,
    variables: Variables,
    totals: Array,
    scores: Array,
    stopping_rules: Array,
    steps: Indices,
    store: Array,
) -> None:
    """Solve problem p on points[starts[p]:starts[p + 1]], from the β and `scores` given.

    `totals[p]` has each group's Σβ, which the β given must meet unless it is all 0. `steps[p]` gets
    the number of stages, or −1 if problem p was given up. `store` has room for a problem's kernel
    rows, or is empty if the points are those of the Gram matrix X, in order.
    """
    copies, whole = len(variables.beta) // len(points), len(store) == 0
    store = X if whole else store
    for p in range(len(steps)):
        own, a, b = points[starts[p] : starts[p + 1]], copies * starts[p], copies * starts[p + 1]
        slot = np.zeros(len(own) + 1, np.intp)
        for k in range(len(own)):
            slot[k] = k if whole else -1
        columns = by_feature(X, own) if formula.kind != HELD else X
        (linear, low, high, group), beta = variables
        steps[p] = _solve(
            KernelRows(formula, X, own, columns, diagonal, store, slot),
            Variables(Box(linear[a:b], low[a:b], high[a:b], group[a:b]), beta[a:b]),
            totals[p],
            scores[starts[p] : starts[p + 1]],
            StoppingRule(stopping_rules[p, 0], stopping_rules[p, 1], stopping_rules[p, 2]),
        )


@inner
def _solve(
    rows: KernelRows, variables: Variables, total: Array, scores: Array, stop: StoppingRule
) -> int:
    rows, variables, scores = borrowed((rows, variables, scores))
    (linear, low, high, group), beta = variables
    n, n_groups, goal = len(beta), len(total), stop.violation
    gradient, active = np.empty(n), np.empty(n, np.intp)
    top, bottom, intercepts = np.empty(n_groups), np.empty(n_groups), np.empty(n_groups)
    size, highest = 0.0, 0.0
    for k in range(len(scores)):
        size = max(size, abs(rows.diagonal[rows.points[k]]))
    for j in range(n):
        highest, active[j] = max(highest, abs(linear[j])), j
    _assign(rows, variables, scores, active, _feasible_start(variables, total))
    stages, polishes, spent, since_newton, previous = 0, 0, 0.0, 0.0, np.inf
    while spent < stop.nanoseconds and polishes < _MOST_POLISHES:
        checkpoint()
        violation, squares, largest = -np.inf, 0.0, highest
        for j in range(n):
            gradient[j] = linear[j] - scores[_point(j, len(scores))]
            squares += beta[j] ** 2
        for g in range(n_groups):
            most, least = -np.inf, np.inf
            for j in range(n):
                most = max(most, gradient[j] if (group[j] == g) & (beta[j] < high[j]) else -np.inf)
                least = min(least, gradient[j] if (group[j] == g) & (beta[j] > low[j]) else np.inf)
            top[g], bottom[g], intercepts[g] = most, least, most / 2 + least / 2
            violation, largest = (
                max(violation, most - least),
                max(largest, min(abs(most), abs(least))),
            )
        rounding = 4 * EPS * (size * np.sqrt(squares) + largest)
        if violation <= rounding:
            return stages
        if violation <= goal and stop.gap > 0:
            if _gap_is_below(stop.gap / 2, variables, gradient, intercepts):
                return stages
            is_late = spent > _TRIAL * stop.nanoseconds
            if is_late and not _gap_is_below(1.0, variables, gradient, intercepts):
                return -1
            goal = violation / 4

        stages, finished = stages + 1, False
        if violation > goal or polishes % 2:
            is_slow, previous = violation > previous / 2, violation
            m = _choose_active(variables, len(scores), gradient, top, bottom, is_slow, active)
            cut = _CUT if n > _FEW_VARIABLES or violation <= goal else 0.0
            target = max(cut * violation, rounding, goal / 2 if violation > goal else 0.0)
            taken = _stage(rows, variables, n_groups, scores, gradient, active[:m], target, size)
            cost = taken * (_STEP_COST * m + _FIXED_COST) + 10.0 * n
            spent, since_newton, finished = spent + cost, since_newton + cost, taken < _STEPS * m
        m = 0
        for j in range(n):
            if low[j] < beta[j] < high[j]:
                active[m], m = j, m + 1
        polishing = violation <= goal
        if m > 1 and (polishing or (not finished and since_newton > 3 * newton_cost(m))):
            _newton_step(rows, variables, intercepts, scores, active[:m], size)
            spent, since_newton = spent + 3 * newton_cost(m), 0.0
        polishes += polishing
    return -1


@inner
def _feasible_start(variables: Variables, total: Array) -> Array:
    """Return β or, if it is all 0, meet each total by filling variables in turn, as LIBSVM does."""
    (_, low, high, group), beta = variables
    for j in range(len(beta)):
        if beta[j] != 0:
            return beta
    start = np.zeros(len(beta))
    for g in range(len(total)):
        lack = total[g]
        for j in range(len(beta)):
            if group[j] == g:
                start[j] = min(max(lack, low[j]), high[j])
                lack -= start[j]
    return start


@inner
def _choose_active(
    variables: Variables,
    n_points: int,
    gradient: Array,
    top: Array,
    bottom: Array,
    is_slow: bool,
    active: Indices,
) -> int:
    """List in `active` the variables that can be part of a violating pair, and return how many.

    If they are many, list one for every point instead: of α and α*, the one that violates more.
    That will not do if progress `is_slow`, or if both are in use, as when a ν-regression has ε = 0.
    """
    (_, low, high, group), beta = variables
    m, violation = 0, np.empty(len(beta))
    for j in range(len(beta)):
        rise = gradient[j] - bottom[group[j]] if beta[j] < high[j] else -np.inf
        fall = top[group[j]] - gradient[j] if beta[j] > low[j] else -np.inf
        active[m], violation[j] = j, max(rise, fall)
        m += violation[j] >= 0
    if m <= _MOST_SHARE * n_points and len(beta) > _FEW_VARIABLES:
        return m
    for k in range(len(beta) - n_points):
        if is_slow or (beta[k] != 0 and beta[k + n_points] != 0):
            return m
    for k in range(n_points):
        twin = k + len(beta) - n_points
        active[k] = twin if violation[twin] > violation[k] else k
    return n_points


@inner
def _stage(
    rows: KernelRows,
    variables: Variables,
    n_groups: int,
    scores: Array,
    all_gradients: Array,
    active: Indices,
    goal: float,
    size: float,
) -> int:
    """Run SMO on the `active` variables, and return the number of steps."""
    m, n = len(active), len(scores)
    is_all = m == n
    gradient, diagonal, at = np.empty(m), np.empty(m), np.empty(m, np.intp)
    (_, low, high, group), beta = _taken(variables, active)
    for k in range(m):
        at[k] = _point(active[k], n)
        is_all &= at[k] == k
        gradient[k], diagonal[k] = all_gradients[active[k]], rows.diagonal[rows.points[at[k]]]
    store, slot = rows.store, rows.slot
    if not is_all:
        store, slot = np.empty((m, m)), np.zeros(m + 1, np.intp)
        slot[:m] = -1
    state = smo_state(gradient, beta, low, high, group, n_groups, diagonal, EPS * size + 1e-300)
    steps = _steps(rows, state, n_groups, goal, at, store, slot)
    _assign(rows, variables, scores, active, beta)
    return steps


@inner
def _steps(
    rows: KernelRows,
    state: SmoState,
    n_groups: int,
    goal: float,
    at: Indices,
    store: Array,
    slot: Indices,
) -> int:
    """Take a stage's steps on the points `at`. `store` and `slot` cache K among them."""
    state, at, store, slot = borrowed((state, at, store, slot))
    steps, settled, g = 0, 0, 0
    while steps < _STEPS * len(at) and settled < n_groups:
        g = g + 1 if g + 1 < n_groups else 0
        i = select_first(state, g)
        if slot[i] < 0:
            cache_row(rows, at, i, store, slot)
        j, _ = select_second(state, g, i, store[slot[i]], goal)
        settled = settled + 1 if j < 0 else 0
        if j >= 0:
            if slot[j] < 0:
                cache_row(rows, at, j, store, slot)
            move(state, g, i, j, store[slot[i]], store[slot[j]], _OVERSHOOT)
            steps += 1
    return steps


@inner
def _newton_step(
    rows: KernelRows,
    variables: Variables,
    intercepts: Array,
    scores: Array,
    free: Indices,
    size: float,
) -> None:
    m, n = len(free), len(scores)
    K, gradient, (box, beta) = np.empty((m, m)), np.empty(m), _taken(variables, free)
    for a in range(m):
        row = kernel_row(rows, _point(free[a], n))
        # With each Σβ fixed the intercepts change no step, and subtracting them saves digits.
        gradient[a] = box.linear[a] - scores[_point(free[a], n)] - intercepts[box.group[a]]
        for b in range(a + 1):
            K[a, b] = row[_point(free[b], n)]
    small_newton(K, size, gradient, beta, box, len(intercepts))
    _assign(rows, variables, scores, free, beta)


@inner
def _assign(rows: KernelRows, variables: Variables, scores: Array, j: Indices, beta: Array) -> None:
    """Give the variables `j` their new values, and bring the scores up to date."""
    for k in range(len(j)):
        change = beta[k] - variables.beta[j[k]]
        if change != 0:
            axpy(scores, change, kernel_row(rows, _point(j[k], len(scores))), len(scores))
            variables.beta[j[k]] = beta[k]


@inner
def _gap_is_below(tol: float, variables: Variables, gradient: Array, intercepts: Array) -> bool:
    (linear, low, high, group), beta = variables
    gap, dual = 0.0, 0.0
    for j in range(len(beta)):
        excess = gradient[j] - intercepts[group[j]]
        gap += excess * ((high[j] if excess > 0 else low[j]) - beta[j])
        dual += beta[j] * (linear[j] + gradient[j]) / 2
    return gap <= tol * abs(dual)


@inner
def _taken(variables: Variables, j: Indices) -> Variables:
    (linear, low, high, group), m = variables.box, len(j)
    box, beta = Box(np.empty(m), np.empty(m), np.empty(m), np.empty(m, np.intp)), np.empty(m)
    for k in range(m):
        box.linear[k], box.low[k], box.high[k] = linear[j[k]], low[j[k]], high[j[k]]
        box.group[k], beta[k] = group[j[k]], variables.beta[j[k]]
    return Variables(box, beta)


@inner
def _point(j: int, n_points: int) -> int:
    return j - n_points if j >= n_points else j
