"""Solve a working set whose Gram matrix is at hand, by SMO and Newton's method in turn.

SMO finds which variables are free, and on a well-conditioned matrix it also finishes. Elsewhere
it crawls, so whenever it has spent what a Newton step would cost, we take one. Neither method can
then waste much more than the other needs.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from svm_cvx.arrays import Array
from svm_cvx.solvers.newton import newton, newton_cost
from svm_cvx.solvers.signed import Box
from svm_cvx.solvers.smo import smo

# After this many Newton steps, the variables outside the set deserve a look.
_TURNS = 4

# SMO runs this many steps per variable at a time, each of about so many nanoseconds per variable.
_STEPS, _STEP_COST = 4, 1.5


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
    n, turns, spent = len(beta), 0, 0.0
    while not smo(K, pull, beta, box.low, box.high, box.group, n_groups, goal, _STEPS * n):
        if turns == _TURNS or not proceed():
            return
        spent += _STEP_COST * _STEPS * n * n
        j = np.flatnonzero(box.free(beta))
        if spent > newton_cost(len(j)):
            turns, spent = turns + 1, 0.0
            if len(j) > 1:
                new = beta.copy()
                new[j] = newton(K[j].take(j, axis=1), pull[j], beta[j], box.take(j), n_groups)
                lost = K @ (new - beta)
                if (new - beta) @ (pull - lost / 2) > 0:  # rounding can spoil a step
                    beta[:] = new
                    pull -= lost
