"""The terms −weight·a·log(a/d) that a logistic or an exponential loss gives the dual.

Each a depends on one variable. So a term's second-order expansion about a point a = c, its
*centre*, only adds to the ridge and to the linear term. Newton's method solves the program with
these expansions, moves the centres to the answer, and solves again.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, dense

# An expansion about c has its optimum at a = 0 whenever the true one is below 0.37c. There is no
# expansion about 0, so a centre is divided by at most this in one step.
_MOST_FALL = 20.0

# A centre stays above this fraction of the largest, as smaller terms do not change the objective.
_SMALLEST = 1e-15

# If a is a difference such as C − α, its centre stays above this fraction of C. The curvature 1/c
# would otherwise magnify the rounding of α in the gradient.
_SMALLEST_DIFFERENCE = 1e-8


class Entropies:
    """One entry for each term, with a = matrix·u. Where d is 0, a must be 0 too."""

    def __init__(self, matrix: Matrix, weight: Array, d: Array) -> None:
        self.varying, self.constant = matrix[:, :-1], dense(matrix[:, [-1]])[:, 0]
        self.is_void = d == 0
        self.weight, self.d = weight * ~self.is_void, np.where(self.is_void, 1, d)
        self.centre = self.d / 2

    @property
    def variables(self) -> Indices:
        """The variables that the terms depend on."""
        return np.unique(self.varying.indices)

    def move_origin(self, corner: Array) -> None:
        """Measure the variables from `corner` from now on."""
        self.constant = self._at(corner)

    def expansion(self, size: int) -> tuple[Array, Array]:
        """Return what the expansions add to the linear term and the ridge, padded to `size`."""
        linear = -self._slopes_at(self.constant) @ self.varying
        ridge = (self.weight / self.centre) @ self.varying.power(2)
        return np.pad(linear, (0, size - len(linear))), np.pad(ridge, (0, size - len(ridge)))

    def slopes(self, u: Array, gradient: Array) -> Array:
        """Return each expansion's derivative in a, given the `gradient` of the other terms.

        Where d is 0 the term is a constraint, and this is its multiplier.
        """
        void = self.is_void * np.maximum(self._times(gradient), 0)
        lengths = self.varying.power(2).sum(axis=1)
        return np.asarray(self._slopes_at(self._at(u)) + void / np.where(lengths, lengths, 1))

    def recentre(self, u: Array, *, at_once: bool = False) -> None:
        """Move the centres towards u, or all the way if u is not the optimum of an expansion."""
        least = self._floor if at_once else np.maximum(self.centre / _MOST_FALL, self._floor)
        self.centre = np.maximum(self._at(u), least)

    def error(self, u: Array) -> float:
        """Estimate the relative gap that is left at u, if u is optimal for the expansions."""
        a, c = self._at(u), self.centre
        # The expansion's slope at a is the true one at c·exp(a/c − 1), and the gap is of second
        # order in the distance between those two points.
        errors = self.weight * c * (np.exp(np.minimum(a / c, 100) - 1) - a / c) ** 2
        size = self.weight @ np.abs(a - self.constant)  # like Σα, which is at most the total loss
        return float(2 * errors[np.maximum(a, c) > 2 * self._floor].sum() / (size or 1.0))

    @property
    def _floor(self) -> Array:
        least = _SMALLEST * self.centre.max()
        return np.asarray(np.maximum(least, _SMALLEST_DIFFERENCE * np.abs(self.constant)))

    def _slopes_at(self, a: Array) -> Array:
        return np.asarray(self.weight * (np.log(self.centre / self.d) + a / self.centre))

    def _at(self, u: Array) -> Array:
        return self._times(u) + self.constant

    def _times(self, u: Array) -> Array:
        return np.asarray(self.varying @ u[: self.varying.shape[1]])
