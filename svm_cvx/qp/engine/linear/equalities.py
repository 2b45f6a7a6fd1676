"""The matrix E of a program's equalities: one row per variable, and one per equality."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices


class Equalities(NamedTuple):
    """E is the groups' indicators, followed by `side`. The indicators are never stored."""

    group: Indices
    n_groups: int
    side: Array
    one_group: bool  # whether there is just one, with every variable in it

    @classmethod
    def of(cls, group: Indices, n_groups: int, side: Array) -> Equalities:
        return cls(group, n_groups, side, n_groups == 1 and not group.any())

    def take(self, j: Indices) -> Equalities:
        """Return the rows of some variables."""
        return self._replace(group=self.group[j], side=self.side[j])

    def dense(self) -> Array:
        """Return E."""
        return np.hstack([self.group[:, None] == np.arange(self.n_groups), self.side])

    def times(self, intercepts: Array) -> Array:
        """Return E·intercepts. With a single group it may have one entry, which broadcasts."""
        own, side = intercepts[: self.n_groups], intercepts[self.n_groups :]
        shifts = own if self.one_group else np.append(own, 0)[self.group]
        return shifts + self.side @ side if side.size else shifts

    def sums(self, beta: Array) -> Array:
        """Return Eᵀβ."""
        own = [beta.sum()] if self.one_group else np.bincount(self.group, beta, self.n_groups)
        return np.concatenate([own[: self.n_groups], beta @ self.side])

    def absent(self) -> Array:
        """Return 1 for each column that is all 0, and 0 for the others."""
        counts = np.bincount(self.group, minlength=self.n_groups)[: self.n_groups]
        return np.append(counts == 0, ~self.side.any(axis=0)).astype(np.float64)
