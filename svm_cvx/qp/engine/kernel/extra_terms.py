"""The part of the dual's curvature that belongs to the variables, and not to their kernel rows.

It is diag(ridge) + FFᵀ. A column of F is an explicit feature, or a side equality. SMO cannot keep
to a side equality, so the method of multipliers takes its place: charge ½ρ(sideᵀβ − total)², solve,
move the offset by ρ(sideᵀβ − total), and solve again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices

# ρ grows by this factor whenever a round fails to cut the imbalance by it, up to a limit past which
# the charge would drown the kernel.
_GROWTH, _MOST_GROWTH = 4.0, 1e6


class OwnTerms(NamedTuple):
    """The ridge, or None, and F, which often has no column."""

    ridge: Array | None
    factors: Array

    @property
    def absent(self) -> bool:
        return self.ridge is None and not self.factors.size

    def take(self, j: Indices) -> OwnTerms:
        """Return the terms of some variables."""
        if self.absent:
            return self
        return OwnTerms(None if self.ridge is None else self.ridge[j], self.factors[j])

    def lowered(self, level: Array, beta: Array) -> Array:
        """Return the levels less what these terms take from each pull."""
        if self.ridge is not None:
            level = level - self.ridge * beta
        return level - self.factors @ (beta @ self.factors) if self.factors.size else level

    def add_to(self, K: Array) -> None:
        """Add these terms to the variables' Gram matrix."""
        if self.ridge is not None:
            K.flat[:: len(K) + 1] += self.ridge
        if self.factors.size:
            K += self.factors @ self.factors.T


class SideOffsets:
    """The method of multipliers. `size` is that of a typical ‖v‖²."""

    def __init__(self, side: Array, total: Array, size: float) -> None:
        self.side, self.total, self.intercepts = side, total, np.zeros(len(total))
        squares = (side**2).sum(axis=0) / np.count_nonzero(side, axis=0)
        self.rho, self.growth, self.last_shift = size / squares, 1.0, np.inf

    def factors(self) -> Array:
        """Return the columns of F for the charge."""
        return np.asarray(self.side * np.sqrt(self.growth * self.rho))

    def lowered(self, level: Array) -> Array:
        """Return the levels with the offsets and the linear part of the charge."""
        return np.asarray(
            level - self.side @ (self.intercepts - self.growth * self.rho * self.total)
        )

    def update(self, beta: Array) -> float:
        """Move the offsets, and return the most that this changes a pull."""
        step = self.growth * self.rho * (beta @ self.side - self.total)
        self.intercepts = self.intercepts + step
        shift = float(np.abs(self.side @ step).max())
        if shift / self.growth > self.last_shift / _GROWTH:
            self.last_shift, self.growth = shift / self.growth, self.growth * _GROWTH
            self.growth = min(self.growth, _MOST_GROWTH)
        else:
            self.last_shift = shift / self.growth
        return shift
