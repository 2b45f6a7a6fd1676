"""The one problem that the engine solves, in signed variables β.

    maximise    Σ linearⱼβⱼ − ½‖Σ βⱼvⱼ‖² − ½Σ ridgeⱼβⱼ²
    subject to  lowⱼ ≤ βⱼ ≤ highⱼ,   Σ_{j∈g} βⱼ = total_g,   sideᵀβ = side_total

For C-SVC, βⱼ = yⱼαⱼ, linearⱼ = yⱼ and vⱼ = φ(xⱼ). In general vⱼ is any vector, and w = Σβⱼvⱼ.

A *group* g is an equality whose coefficients are all 1, and no variable is in two. Any other
equality is a *side* constraint. The multipliers of both kinds are called `intercepts`, since that
of Σβ = 0 is b.

- The *score* of variable j is wᵀvⱼ.
- Its *gradient* is that of the maximised objective, linearⱼ − wᵀvⱼ − ridgeⱼβⱼ, so a positive one
  asks βⱼ to rise. In LIBSVM's terms it is −yⱼGⱼ.
- Its *reduced gradient* also subtracts the equalities' terms, such as b. At the optimum that is 0
  for a free variable, one strictly between its bounds.
- The *violation* is LIBSVM's stopping measure: within a group, the largest gradient of a variable
  that can rise, minus the smallest of one that can fall.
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
    """Each variable's linear term, bounds and group. Group number `len(total)` means none."""

    linear: Array
    low: Array
    high: Array
    group: Indices

    def take(self, j: Indices) -> Box:
        """Return some of the variables."""
        return Box(self.linear[j], self.low[j], self.high[j], self.group[j])

    def free(self, beta: Array) -> NDArray[np.bool_]:
        """Return which variables are strictly between their bounds."""
        return (beta > self.low) & (beta < self.high)

    def gap_estimate(
        self, beta: Array, reduced_gradient: Array, ridge: Array | None = None
    ) -> float:
        """Estimate the duality gap as Σ|reduced gradient|·(how far β can move that way)."""
        room = np.where(reduced_gradient > 0, self.high - beta, beta - self.low)
        if ridge is not None:  # curvature may stop β before its bound does
            room = np.fmin(room, np.abs(reduced_gradient) / ridge)
        # With no upper bound, a violated margin is repaired by scaling w up, which costs Σα times
        # the violation.
        return float(np.minimum(room, np.abs(beta).sum()) @ np.abs(reduced_gradient))


class StandardForm(NamedTuple):
    """The data of the program above. `rows` says which of a method's vectors each vⱼ is."""

    rows: Indices
    box: Box
    total: Array
    side: Array
    side_total: Array
    ridge: Array | None = None
    long_vectors: Indices = np.zeros(0, np.intp)  # the j whose vⱼ is far longer than a point's

    def max_violation(self, scores: Array) -> float:
        """Return LIBSVM's default tolerance, scaled down if the linear terms are below 1."""
        if size := float(np.abs(self.box.linear).max()):
            return LIBSVM_VIOLATION * min(size, 1.0)
        # With no linear term, as in the ν-SVMs, the bounds set the scale. LIBSVM makes them 1.
        return LIBSVM_VIOLATION * min(self.width, float(np.abs(scores).max()))

    @property
    def width(self) -> float:
        """The mean distance between two bounds, over the variables that have both."""
        widths = self.box.high - self.box.low
        finite = (widths > 0) & (widths < np.inf)
        return float(widths[finite].mean()) if finite.any() else np.inf


class Iterate(NamedTuple):
    """A method's answer. With a kernel, `w` has one coefficient for each vector.

    `intercepts` has the groups' multipliers, and then the side constraints'. `scores` are the
    method's running values of wᵀv for each vector, if it keeps any.
    """

    beta: Array
    w: Array
    intercepts: Array
    scores: Array | None = None
    # False if the intercepts are estimates: a group has no free variable, or the method stalled.
    pinned: bool = True


def standard_form(program: Program) -> StandardForm:
    """Return a built-in model's program in the variables βⱼ = sⱼαⱼ."""
    end = program.sign * program.upper
    box = Box(program.sign * program.target, np.minimum(end, 0), np.maximum(end, 0), program.group)
    no_side = np.zeros((len(end), 0)), np.zeros(0)
    return StandardForm(program.rows, box, program.total, *no_side, program.ridge)


def relative(error: float, objective: float) -> float:
    """Return error / |objective|, which is 0 without an error and ∞ without an objective."""
    return error / abs(objective) if objective else np.inf if error else 0.0
