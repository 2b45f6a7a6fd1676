"""The terms of the dual's Hessian besides the kernel matrix: diag(ridge) + FFᵀ.

A column of F is an explicit feature, or comes from a side constraint. SMO cannot maintain a side
constraint, so the method of multipliers enforces it: subtract the penalty ½ρ(sideᵀβ − total)²,
solve, add ρ(sideᵀβ − total) to the multiplier, and solve again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices

# ρ grows by this factor whenever an update fails to divide the constraints' residual by it. It
# falls again after an update that divides the residual by its cube.
_GROWTH = 4.0
_MOST_GROWTH = 1e6  # in all; a larger penalty would swamp the kernel's digits

# A residual below this fraction of the sum of its terms' sizes is rounding, which no ρ can reduce.
_ROUNDING = 2 * EPS


class ExtraTerms(NamedTuple):
    """The ridge, or None, and F, which often has no column.

    In FFᵀ, the first `n_subtracted` columns count negatively.
    """

    ridge: Array | None
    factors: Array
    n_subtracted: int = 0

    @property
    def absent(self) -> bool:
        return self.ridge is None and not self.factors.size

    def take(self, j: Indices) -> ExtraTerms:
        """Return the terms of some variables."""
        if self.absent:
            return self
        ridge = None if self.ridge is None else self.ridge[j]
        return ExtraTerms(ridge, self.factors[j], self.n_subtracted)

    def plus(self, factors: Array) -> ExtraTerms:
        """Return the terms with more columns in F."""
        return self._replace(factors=np.hstack([self.factors, factors]))

    def shifted(self, linear: Array, beta: Array) -> Array:
        """Return linear − (diag(ridge) + FFᵀ)β, which minus the scores is the gradient."""
        if self.ridge is not None:
            linear = linear - self.ridge * beta
        if self.factors.size:
            total = beta @ self.factors
            total[: self.n_subtracted] *= -1
            linear = linear - self.factors @ total
        return linear

    def add_to(self, K: Array) -> None:
        """Add these terms to the variables' Gram matrix."""
        if self.ridge is not None:
            K.flat[:: len(K) + 1] += self.ridge
        if self.factors.size:
            subtracted, added = np.hsplit(self.factors, [self.n_subtracted])
            for F, update in (added, np.add), (subtracted, np.subtract):
                if F.size:
                    update(K, F @ F.T, out=K)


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

    def update(self, beta: Array, *, is_solved: bool) -> float:
        """Update the multipliers, and return the largest change that this makes in a gradient.

        Unless the inner problem `is_solved`, rounding has stopped it, and a larger ρ adds to that.
        """
        excess = beta @ self.side - self.total
        excess[np.abs(excess) <= _ROUNDING * (np.abs(beta) @ np.abs(self.side))] = 0
        step = self.growth * self.rho * excess
        self.intercepts = self.intercepts + step
        shift = float(np.abs(self.side @ step).max())
        residual = shift / self.growth
        if not is_solved or residual < self.last_shift / _GROWTH**3:
            self.growth = max(self.growth / _GROWTH, 1.0)
        elif residual > self.last_shift / _GROWTH:
            self.growth = min(self.growth * _GROWTH, _MOST_GROWTH)
        self.last_shift = residual
        return shift
