"""A `Program` in the signed variables βⱼ = sⱼαⱼ, in which both methods work.

    maximise Σ levelⱼβⱼ − ½‖Σ βⱼφ(xⱼ)‖²   s.t.  lowⱼ ≤ βⱼ ≤ highⱼ,  Σ_{j∈g} βⱼ = total_g

A variable's *level* is the value of f that puts its point on the margin. Its *pull* is the slope of
the objective in βⱼ, which is levelⱼ − wᵀφ(xⱼ). At the optimum, the pull of every free variable
equals its group's offset.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svm_cvx._util.arrays import Array, Indices
from svm_cvx.qp.program import Point, Program

# Where LIBSVM stops by default. However loose the gap asked for, we go at least this far.
_LIBSVM_VIOLATION = 1e-3


class Box(NamedTuple):
    """One entry per variable."""

    level: Array
    low: Array
    high: Array
    group: Indices

    def take(self, j: Indices) -> Box:
        """Return some of the variables."""
        return Box(self.level[j], self.low[j], self.high[j], self.group[j])

    def free(self, beta: Array) -> NDArray[np.bool_]:
        """Return which variables are strictly between their bounds."""
        return (beta > self.low) & (beta < self.high)

    def shortfall(self, beta: Array, excess_pull: Array) -> float:
        """Return about what the pulls beyond the offsets add to the duality gap."""
        room = np.where(excess_pull > 0, self.high - beta, beta - self.low)
        # With no upper bound, a short margin is met by scaling w up. That costs Σα per unit.
        return float(np.minimum(room, np.abs(beta).sum()) @ np.abs(excess_pull))


class Candidate(NamedTuple):
    """A method's answer, with its own idea of wᵀφ(x) for each row, if it has one to pass on."""

    point: Point
    scores: Array | None = None


def box_of(program: Program) -> Box:
    """Return the program's variables in signed form."""
    end = program.sign * program.upper
    level = program.sign * program.target
    return Box(level, np.minimum(end, 0), np.maximum(end, 0), program.group)


def loosest_violation(program: Program, scores: Array) -> float:
    """Return LIBSVM's default tolerance in the program's units, or less for small targets."""
    if size := float(np.abs(program.target).max()):
        return _LIBSVM_VIOLATION * min(size, 1.0)
    # Without targets α sets the scale, and LIBSVM scales each bound to 1.
    return _LIBSVM_VIOLATION * min(float(program.upper.mean()), float(np.abs(scores).max()))


def relative(error: float, objective: float) -> float:
    """Return error / |objective|, which is 0 without an error and ∞ without an objective."""
    return error / abs(objective) if objective else np.inf if error else 0.0
