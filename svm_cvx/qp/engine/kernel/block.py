"""Solve a working set whose Gram matrix is in memory, by SMO and Newton's method in turn.

SMO finds which variables are free, and on a well-conditioned matrix it also finishes. On an
ill-conditioned one it converges slowly. So we take a Newton step whenever SMO has spent as much
time as that step would cost, or is on course to. Neither method can then waste much more time than
the other needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.qp.engine.kernel import small_groups
from svm_cvx.qp.engine.kernel.newton import most_bounds, newton, newton_cost
from svm_cvx.qp.engine.kernel.smo import smo
from svm_cvx.qp.engine.standard_form import Box

# After this many rounds of Newton steps, return, so that a new working set is chosen.
_MAX_NEWTON_ROUNDS = 4

_STEPS = 4  # one run of SMO takes at most this many steps per variable
_STEP_COST = 1.5  # about the nanoseconds of one SMO step, per variable

# Over-relaxation: SMO zigzags less if each step is this multiple of the pair's optimal one.
_FIRST_OVERSHOOT = 1.3
_LATER_OVERSHOOT = 1.6  # once the first run has failed to converge

# The free set has settled if a run of SMO changes its size by less than this fraction. The first
# Newton step may then be taken early.
_SETTLED = 0.02


def solve_block(
    K: Array,
    gradient: Array,
    beta: Array,
    box: Box,
    n_groups: int,
    goal: float,
    proceed: Callable[[], bool],
) -> None:
    """Update `beta` and `gradient`, to a violation below `goal` if that does not take too long."""
    n, rounds, spent, overshoot = len(beta), 0, 0.0, _FIRST_OVERSHOOT
    last_violation, last_free, run = math.inf, 0, _STEP_COST * _STEPS * len(beta) ** 2
    problem = K, gradient, beta, box.low, box.high, box.group, n_groups, goal, _STEPS * n
    steps = smo if n_groups <= small_groups.FEW_GROUPS else small_groups.smo
    while violation := steps(*problem, overshoot):
        if rounds == _MAX_NEWTON_ROUNDS or not proceed():
            return
        j, spent, overshoot = np.flatnonzero(box.free(beta)), spent + run, _LATER_OVERSHOOT
        # Would SMO, at its present rate, still be short of the goal after a Newton step's time?
        slow = violation * min(violation / last_violation, 1) ** (newton_cost(len(j)) / run) > goal
        settled = abs(len(j) - last_free) < _SETTLED * len(j)
        last_violation, last_free = violation, len(j)
        if spent > newton_cost(len(j)) or (slow and settled and not rounds):
            rounds, spent = rounds + 1, 0.0
            while _newton_step(K, gradient, beta, box, n_groups) and proceed():
                pass


def _newton_step(K: Array, gradient: Array, beta: Array, box: Box, n_groups: int) -> bool:
    """Update `beta` and `gradient`. Return whether the step was cut short by `most_bounds`.

    That happens on a matrix of low rank, where SMO leaves far more variables free than the optimum
    has.
    """
    j, new = np.flatnonzero(box.free(beta)), beta.copy()
    if len(j) < 2:
        return False
    step = newton if n_groups <= small_groups.FEW_GROUPS else small_groups.pivoted_newton
    new[j] = step(K[j].take(j, axis=1), gradient[j], beta[j], box.take(j), n_groups)
    decrease = K @ (new - beta)
    if not (new - beta) @ (gradient - decrease / 2) > 0:  # rounding can spoil a step
        return False
    beta[:] = new
    gradient -= decrease
    return bool(len(j) - np.count_nonzero(box.free(beta)) >= most_bounds(len(j)))
