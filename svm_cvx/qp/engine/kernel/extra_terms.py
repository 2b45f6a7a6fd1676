"""The terms of the dual's Hessian besides the kernel matrix: diag(ridge) + FFᵀ.

A column of F is an explicit feature, or comes from a side constraint. SMO cannot maintain a side
constraint, so the method of multipliers enforces it: subtract the penalty ½ρ(sideᵀβ − total)²,
solve, add ρ(sideᵀβ − total) to the multiplier, and solve again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices

# ρ grows by this factor whenever an update fails to divide the constraints' residual by it.
_GROWTH = 4.0
_MOST_GROWTH = 1e6  # in all; a larger penalty would swamp the kernel's digits


class ExtraTerms(NamedTuple):
    """The ridge, or None, and F, which often has no column."""

    ridge: Array | None
    factors: Array

    @property
    def absent(self) -> bool:
        return self.ridge is None and not self.factors.size

    def take(self, j: Indices) -> ExtraTerms:
        """Return the terms of some variables."""
        if self.absent:
            return self
        return ExtraTerms(None if self.ridge is None else self.ridge[j], self.factors[j])

    def shifted(self, linear: Array, beta: Array) -> Array:
        """Return linear − (diag(ridge) + FFᵀ)β, which minus the scores is the gradient."""
        if self.ridge is not None:
            linear = linear - self.ridge * beta
        return linear - self.factors @ (beta @ self.factors) if self.factors.size else linear

    def add_to(self, K: Array) -> None:
        """Add these terms to the variables' Gram matrix."""
        if self.ridge is not None:
            K.flat[:: len(K) + 1] += self.ridge
        if self.factors.size:
            K += self.factors @ self.factors.T


class SideMultipliers:
    """The method of multipliers. The penalty's curvature starts at `size`, a typical Kᵢᵢ."""

    def __init__(self, side: Array, total: Array, size: float) -> None:
        self.side, self.total, self.intercepts = side, total, np.zeros(len(total))
        squares = (side**2).sum(axis=0) / np.count_nonzero(side, axis=0)
        self.rho, self.growth, self.last_shift = size / squares, 1.0, np.inf

    def factors(self) -> Array:
        """Return the columns of F for the penalty."""
        return np.asarray(self.side * np.sqrt(self.growth * self.rho))

    def shifted(self, linear: Array) -> Array:
        """Return the linear term, with the multipliers' terms and the penalty's linear part."""
        return np.asarray(
            linear - self.side @ (self.intercepts - self.growth * self.rho * self.total)
        )

    def update(self, beta: Array) -> float:
        """Update the multipliers, and return the largest change that this makes in a gradient."""
        step = self.growth * self.rho * (beta @ self.side - self.total)
        self.intercepts = self.intercepts + step
        shift = float(np.abs(self.side @ step).max())
        if shift / self.growth > self.last_shift / _GROWTH:
            self.last_shift, self.growth = shift / self.growth, self.growth * _GROWTH
            self.growth = min(self.growth, _MOST_GROWTH)
        else:
            self.last_shift = shift / self.growth
        return shift
