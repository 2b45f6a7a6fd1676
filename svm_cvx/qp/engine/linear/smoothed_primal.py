"""Newton's method on the primal with the corner of each hinge rounded.

Subtracting the proximal term ‖β − centre‖²/(2σ) from the dual makes the primal smooth, and
piecewise quadratic in x = (w, intercepts). With E the matrix of the equalities:

    gradient         = linear − wᵀxⱼ − (E·intercepts)ⱼ     (the dual's, in βⱼ, without the ridge)
    β                = clip(damping·(centre + σ·gradient), low, high),  damping = 1/(1 + σ·ridge)
    primal gradient  = (w − Σβⱼxⱼ, total − Eᵀβ)

Only the free variables, whose points are inside a rounded corner, add curvature. A Newton step that
takes no variable to another piece is exact.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.qp.engine.linear.equalities import Equalities
from svm_cvx.qp.engine.linear.hessian import Hessian
from svm_cvx.qp.engine.standard_form import Box

# The minimum is near enough once a step's length, in the Hessian's norm, is this fraction of the
# distance that β has moved from the centre.
_INEXACT = 0.1

_MAX_STEPS = 60  # Newton steps in one minimisation


class State(NamedTuple):
    """A primal point x = (w, intercepts), with each variable's dual gradient and β there."""

    x: Array
    gradient: Array
    beta: Array


class Smoothed:
    """The smoothed primal over some of a program's variables, whose indices are `names`.

    `total` is the objective's linear term in x.
    """

    def __init__(
        self,
        X: Matrix,
        rows: Indices,
        names: Indices,
        box: Box,
        equalities: Equalities,
        ridge: Array | None,
        total: Array,
    ) -> None:
        self.X, self.names, self.box, self.total = X, names, box, total
        self.equalities, self.ridge = equalities, ridge
        self.XT, self.width = X.T, X.shape[1]
        self.rows = None if np.array_equal(rows, np.arange(X.shape[0])) else rows

    def part(self, j: Indices, beta: Array) -> Smoothed:
        """Return the problem over the variables `j`, with the others fixed at `beta`."""
        fixed = beta.copy()
        fixed[j] = 0
        X, total = self.X[j if self.rows is None else self.rows[j]], self.transposed(fixed)
        ridge = None if self.ridge is None else self.ridge[j]
        own = self.names[j], self.box.take(j), self.equalities.take(j), ridge
        return Smoothed(X, np.arange(len(j)), *own, self.total - total)

    def times(self, x: Array) -> Array:
        """Return wᵀxⱼ + (E·intercepts)ⱼ for each variable."""
        scores, intercepts = self.X @ x[: self.width], x[self.width :]
        scores = scores if self.rows is None else scores[self.rows]
        scores += self.equalities.times(intercepts)
        return np.asarray(scores)

    def transposed(self, beta: Array) -> Array:
        """Return Σβⱼxⱼ, followed by Eᵀβ."""
        coef = beta if self.rows is None else np.bincount(self.rows, beta, self.X.shape[0])
        return np.append(self.XT @ coef, self.equalities.sums(beta))

    def primal_gradient(self, x: Array, beta: Array) -> Array:
        """Return the primal's gradient at `x`, given the β there."""
        primal_gradient = self.total - self.transposed(beta)
        primal_gradient[: self.width] += x[: self.width]
        return primal_gradient

    def damped(self, values: Array, sigma: float) -> Array:
        """Multiply each variable's value by its damping."""
        return values if self.ridge is None else values / (1 + sigma * self.ridge)

    def clip(self, z: Array) -> Array:
        """Return the nearest point of the box."""
        return np.minimum(np.maximum(z, self.box.low), self.box.high)

    def minimise(
        self,
        start: State,
        sigma: float,
        hessian: Hessian,
        proceed: Callable[[], bool],
        reach: float = np.inf,
    ) -> tuple[State, int | None]:
        """With `start.beta` as the centre, return the minimum and the steps taken, if reached.

        Give up once most dual gradients have changed by more than `reach`.
        """
        # The dual gradients are updated, not recomputed: σ would magnify the fresh rounding error
        # of each recomputation.
        (x, gradient, centre), box = start, self.box
        z = self.damped(centre + sigma * gradient, sigma)
        beta = self.clip(z)
        for steps in range(1, _MAX_STEPS + 1):
            if not proceed():
                break
            free, primal_gradient = beta == z, self.primal_gradient(x, beta)
            step = hessian.solve(
                self.names[free], sigma, -primal_gradient, self._flat(gradient, beta, sigma)
            )
            if not (slope := float(primal_gradient @ step)) < 0:
                return State(x, gradient, beta), steps if slope == 0 else None
            move = self.times(step)
            fall = self.damped(sigma * move, sigma)
            after = z - fall
            # A variable that is on the same piece at both ends of the step stays on it.
            beta_after = self.clip(after)
            inside = free & (beta_after == after)
            j, stays = np.flatnonzero(~inside & (beta_after != beta)), np.flatnonzero(inside)
            curvature = float(step[: self.width] @ step[: self.width] + move[stays] @ fall[stays])
            length = exact_line_search(
                slope, curvature, z[j], move[j], fall[j], box.low[j], box.high[j]
            )

            x, gradient = x + length * step, gradient - length * move
            z = self.damped(centre + sigma * gradient, sigma)
            beta = self.clip(z)
            change = beta - centre
            # A true Newton step has curvature = −slope. Much less means that the stand-in
            # curvature of `_flat` shortened an intercept's step, so the step was not exact.
            exact = not j.size and curvature >= -slope / 2
            if exact or (length > 0.5 and -slope * sigma <= _INEXACT**2 * (change @ change)):
                return State(x, gradient, beta), steps
            if reach < np.inf and np.mean(np.abs(gradient - start.gradient) > reach) > 0.5:
                break
        return State(x, gradient, beta), None

    def _flat(self, gradient: Array, beta: Array, sigma: float) -> Callable[[], float]:
        """Return a stand-in curvature, max|β| / max|gradient|, for an intercept that has none.

        If every β is 0, the equalities' totals say how large β must become. σ is the last resort:
        once it has grown, it makes the intercepts' steps too short to free any variable.
        """

        def curvature() -> float:
            size = np.abs(beta).max() or np.abs(self.total[self.width :]).max()
            return float(size / (np.abs(gradient).max() or np.inf)) or sigma

        return curvature


def exact_line_search(
    slope: float, curvature: float, z: Array, move: Array, fall: Array, low: Array, high: Array
) -> float:
    """Return the length, at most 1, at which the slope along a step vanishes.

    The slope is piecewise linear: each variable adds curvature from where it enters its corner
    to where it leaves.
    """
    if not len(z):
        return 1.0
    ends = (z - low) / fall, (z - high) / fall
    enter, leave, bend = np.minimum(*ends), np.maximum(*ends), move * fall
    enters, leaves = enter > 0, leave < 1
    times = np.concatenate([[0.0, 1.0], enter[enters], leave[leaves]])
    changes = np.concatenate([[bend[~enters].sum(), 0.0], bend[enters], -bend[leaves]])
    order = np.argsort(times)
    times, bends = times[order], curvature + np.maximum(np.cumsum(changes[order])[:-1], 0)
    slopes = slope + np.cumsum(bends * np.diff(times))
    if not slopes[-1] > 0:
        return 1.0
    k = int(np.argmax(slopes > 0))
    return float(times[k] - (slopes[k - 1] if k else slope) / bends[k])
