"""The one problem behind classification, ν, regression and one-class SVMs.

With sⱼ = ±1, targets tⱼ, bounds uⱼ and one or two groups g of variables:

    primal   min ½‖w‖² + Σⱼ uⱼ·max(0, tⱼ − sⱼ(wᵀφ(xⱼ) + offset_g)) + Σ_g total_g·offset_g
    dual     max Σⱼ tⱼαⱼ − ½‖Σⱼ sⱼαⱼφ(xⱼ)‖²   s.t.  0 ≤ αⱼ ≤ uⱼ,  Σ_{j∈g} sⱼαⱼ = total_g
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.spaces import Space


class Point(NamedTuple):
    """A candidate for both problems. The certificate does not assume that the halves match."""

    alpha: Array
    w: Array
    intercepts: Array


@dataclass(frozen=True, eq=False)
class Program:
    """The data of the problem above. `rows` gives the row of `space` behind each variable."""

    space: Space
    rows: Indices
    sign: Array
    target: Array
    upper: Array
    group: Indices
    total: Array
    ridge: Array | None = None  # a squared loss takes ½Σ ridgeⱼαⱼ² from the dual, for the engine

    @cached_property
    def members(self) -> list[Indices]:
        """The variables of each group."""
        return [np.flatnonzero(self.group == g) for g in range(len(self.total))]

    def coef(self, alpha: Array) -> Array:
        """Return Σ sⱼαⱼ for each row of the space."""
        return np.bincount(self.rows, self.sign * alpha, self.space.n).astype(np.float64)

    def imbalance(self, alpha: Array) -> Array:
        """Return total_g − Σ_{j∈g} sⱼαⱼ for each group."""
        signed = self.sign * alpha
        # Summed exactly, so that equal bounds cancel to 0 and leave no false support vector.
        sums = [math.fsum(signed[j[alpha[j] != 0]].tolist()) for j in self.members]
        return np.asarray(self.total - sums)

    def excess(self, scores: Array, intercepts: Array) -> Array:
        """Return each *excess*: the margin sⱼf(xⱼ) less its target. A negative one is slack."""
        return self.sign * (scores[self.rows] + intercepts[self.group]) - self.target

    def point(self, alpha: Array, w: Array | None = None) -> Point:
        """Complete α with the w that it implies, unless one is given, and the best offsets."""
        w = self.space.expand(self.coef(alpha)) if w is None else w
        return Point(alpha, w, self.best_intercepts(self.space.evaluate(w).scores))

    def feasible(self, alpha: Array) -> Array:
        """Clip α to its box and restore the balance, moving free variables first."""
        alpha = np.clip(alpha, 0, self.upper)
        for j, lack in zip(self.members, self.imbalance(alpha), strict=True):
            a, u = alpha[j], self.upper[j]
            rising = self.sign[j] * lack > 0
            lack = abs(lack)
            for tier in ("free", "falling", "rising"):
                if lack <= EPS * a.sum():
                    break
                if tier == "free":
                    room = np.where(rising, np.minimum(a, u - a), a * (a < u))
                else:
                    room = a * ~rising if tier == "falling" else np.minimum(u - a, lack) * rising
                if (available := room.sum()) > 0:
                    a = a + np.where(rising, room, -room) * min(lack / available, 1.0)
                    lack = max(lack - available, 0.0)
            alpha[j] = np.clip(a, 0, u)
        return alpha

    def best_intercepts(self, scores: Array) -> Array:
        """Return the middle of each group's best offsets, or the finite end of a half-line."""
        return np.array([ends[np.isfinite(ends)].mean() for ends in self.intercept_ranges(scores)])

    def intercept_ranges(self, scores: Array) -> Array:
        """Return, for each group, the interval of offsets that minimise the primal for this w.

        The primal is piecewise linear in an offset, with a kink where each row reaches its
        margin, so its bottom is a weighted quantile of those kinks.
        """
        ranges = []
        for j, total in zip(self.members, self.total, strict=True):
            kinks = self.sign[j] * self.target[j] - scores[self.rows[j]]
            order = np.argsort(kinks)
            positive, upper = self.sign[j][order] > 0, self.upper[j][order]
            # Between two kinks, the primal falls with the offset at the rate `up` (the points of
            # class +1 that have slack) and rises at the rate `down` (those of class −1).
            up = np.append(np.cumsum(np.where(positive, upper, 0)[::-1])[::-1], 0) + max(-total, 0)
            down = np.append(0, np.cumsum(np.where(positive, 0, upper))) + max(total, 0)
            tie = 1 + EPS * (len(j) + 4)  # the rounding in those sums
            edges = np.concatenate([[-np.inf], kinks[order], [np.inf]])
            first = min(int((up > down * tie).sum()), len(j))
            low, high = edges[first], edges[-1 - int((down > up * tie).sum())]
            if np.isinf(up[first]):  # no offset meets every hard margin, so take the middle one
                low = high = (low + high) / 2
            ranges.append((low, high))
        return np.array(ranges)
