"""Solve a working set whose Gram matrix is at hand, by SMO and Newton's method in turn.

SMO finds which variables are free, and on a well-conditioned matrix it also finishes. Elsewhere
it crawls, so whenever it has spent what a Newton step would cost, or is on course to, we take one.
Neither method can then waste much more than the other needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.qp.engine.kernel.newton import most_bounds, newton, newton_cost
from svm_cvx.qp.engine.kernel.smo import smo
from svm_cvx.qp.engine.standard_form import Box

# After this many Newton steps, the variables outside the set deserve a look.
_TURNS = 4

# SMO runs this many steps per variable at a time, each of about so many nanoseconds per variable.
_STEPS, _STEP_COST = 4, 1.5

# SMO zigzags less if it goes past each pair's optimum: a little at first, and more once it crawls.
_FIRST_OVERSHOOT, _LATER_OVERSHOOT = 1.3, 1.6

# Newton's step comes early if SMO changed the number of free variables by less than this fraction.
_SETTLED = 0.02


def solve_block(
    K: Array,
    pull: Array,
    beta: Array,
    box: Box,
    n_groups: int,
    goal: float,
    proceed: Callable[[], bool],
) -> None:
    """Update `beta` and `pull`, to a violation below `goal` if that does not take too long."""
    n, turns, spent, overshoot = len(beta), 0, 0.0, _FIRST_OVERSHOOT
    last_violation, last_free, run = math.inf, 0, _STEP_COST * _STEPS * len(beta) ** 2
    problem = K, pull, beta, box.low, box.high, box.group, n_groups, goal, _STEPS * n
    while violation := smo(*problem, overshoot):
        if turns == _TURNS or not proceed():
            return
        j, spent, overshoot = np.flatnonzero(box.free(beta)), spent + run, _LATER_OVERSHOOT
        # Would SMO, at its present rate, still be short of the goal after a Newton step's time?
        slow = violation * min(violation / last_violation, 1) ** (newton_cost(len(j)) / run) > goal
        settled = abs(len(j) - last_free) < _SETTLED * len(j)
        last_violation, last_free = violation, len(j)
        if spent > newton_cost(len(j)) or (slow and settled and not turns):
            turns, spent = turns + 1, 0.0
            while _newton_step(K, pull, beta, box, n_groups) and proceed():
                pass


def _newton_step(K: Array, pull: Array, beta: Array, box: Box, n_groups: int) -> bool:
    """Update `beta` and `pull`. Return whether so many bounds were met that the step was cut short.

    That happens on a matrix of low rank, where SMO frees many more variables than belong.
    """
    j, new = np.flatnonzero(box.free(beta)), beta.copy()
    if len(j) < 2:
        return False
    new[j] = newton(K[j].take(j, axis=1), pull[j], beta[j], box.take(j), n_groups)
    lost = K @ (new - beta)
    if not (new - beta) @ (pull - lost / 2) > 0:  # rounding can spoil a step
        return False
    beta[:] = new
    pull -= lost
    return bool(len(j) - np.count_nonzero(box.free(beta)) >= most_bounds(len(j)))
