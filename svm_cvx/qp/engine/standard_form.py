"""The engine's one program, in the signed variables β in which both methods work.

    maximise    Σ levelⱼβⱼ − ½‖Σ βⱼvⱼ‖² − ½Σ ridgeⱼβⱼ²
    subject to  lowⱼ ≤ βⱼ ≤ highⱼ,   Σ_{j∈g} βⱼ = total_g,   sideᵀβ = side_total

For the classifier, βⱼ = yⱼαⱼ and vⱼ = φ(xⱼ). In general vⱼ is any vector, and w = Σβⱼvⱼ.

A *group* is an equality whose coefficients are all 1, and no variable is in two. Any other is a
*side* equality. The multiplier of either is an *offset*, such as the intercept.

A variable's *level* is the value of f that puts its point on the margin. Its *pull* is the slope of
the objective in βⱼ, which for the classifier is levelⱼ − wᵀφ(xⱼ). At the optimum, the pull of every
free variable is exactly what the offsets take away.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.program import Program

# Where LIBSVM stops by default. However loose the gap asked for, we go at least this far.
LIBSVM_VIOLATION = 1e-3


class Box(NamedTuple):
    """One entry per variable. A variable in no group has the number after the last group's."""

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

    def shortfall(self, beta: Array, excess_pull: Array, ridge: Array | None = None) -> float:
        """Return about what the pulls beyond the offsets add to the duality gap."""
        room = np.where(excess_pull > 0, self.high - beta, beta - self.low)
        if ridge is not None:  # which ends the gain before a bound does
            room = np.fmin(room, np.abs(excess_pull) / ridge)
        # With no upper bound, a short margin is met by scaling w up. That costs Σα per unit.
        return float(np.minimum(room, np.abs(beta).sum()) @ np.abs(excess_pull))


class Signed(NamedTuple):
    """The data of the program above. `rows` says which of a method's vectors each vⱼ is."""

    rows: Indices
    box: Box
    total: Array
    side: Array
    side_total: Array
    ridge: Array | None = None
    long: Indices = np.zeros(0, np.intp)  # the variables whose vⱼ is far longer than a point's

    def loosest_violation(self, scores: Array) -> float:
        """Return LIBSVM's default tolerance in the program's units, or less for small levels."""
        if size := float(np.abs(self.box.level).max()):
            return LIBSVM_VIOLATION * min(size, 1.0)
        # Without levels β sets the scale, and LIBSVM scales each bound to 1.
        return LIBSVM_VIOLATION * min(self.width, float(np.abs(scores).max()))

    @property
    def width(self) -> float:
        """The mean distance between two bounds, over the variables that have both."""
        widths = self.box.high - self.box.low
        finite = (widths > 0) & (widths < np.inf)
        return float(widths[finite].mean()) if finite.any() else np.inf


class Iterate(NamedTuple):
    """A method's answer. With a kernel, `w` has one coefficient for each vector.

    `offsets` has the groups' and then the side equalities'. `scores` is the method's own idea of
    wᵀv for each vector, if it has one to pass on.
    """

    beta: Array
    w: Array
    intercepts: Array
    scores: Array | None = None
    pinned: bool = True  # False if no free variable fixes some offset, which is then a guess


def signed_form(program: Program) -> Signed:
    """Return the program of a known model in the engine's terms."""
    end = program.sign * program.upper
    box = Box(program.sign * program.target, np.minimum(end, 0), np.maximum(end, 0), program.group)
    no_side = np.zeros((len(end), 0)), np.zeros(0)
    return Signed(program.rows, box, program.total, *no_side, program.ridge)


def relative(error: float, objective: float) -> float:
    """Return error / |objective|, which is 0 without an error and ∞ without an objective."""
    return error / abs(objective) if objective else np.inf if error else 0.0
