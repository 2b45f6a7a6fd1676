"""The one problem behind classification, ν, regression and one-class SVMs.

Variable j has a sign sⱼ = ±1, a target tⱼ and an upper bound uⱼ, which for C-SVC are yⱼ, 1 and C.
It belongs to one of one or two *groups* g, and each group has one equality constraint:

    primal   min ½‖w‖² + Σⱼ uⱼ·max(0, tⱼ − sⱼ(wᵀφ(xⱼ) + b_g)) + Σ_g total_g·b_g
    dual     max Σⱼ tⱼαⱼ − ½‖Σⱼ sⱼαⱼφ(xⱼ)‖²   s.t.  0 ≤ αⱼ ≤ uⱼ,  Σ_{j∈g} sⱼαⱼ = total_g

The equality is called the group's *balance*, and its multiplier b_g the group's *intercept*. C-SVC
has one group, with Σyⱼαⱼ = 0. The ν-SVMs have two, as in LIBSVM. A point's *score* is wᵀφ(x), which
is f(x) without the intercept.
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
    """A primal-dual pair. The certificate does not assume that w = Σsⱼαⱼφ(xⱼ).

    `scores` are the solver's own running values of wᵀφ(x), if it keeps any. They serve a warm
    start, and no certificate reads them.
    """

    alpha: Array
    w: Array
    intercepts: Array
    scores: Array | None = None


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
    ridge: Array | None = None  # a squared loss subtracts ½Σ ridgeⱼαⱼ² from the dual objective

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
        """Return sⱼf(xⱼ) − tⱼ, by which each margin exceeds its target. Below 0 it is −ξⱼ."""
        return self.sign * (scores[self.rows] + intercepts[self.group]) - self.target

    def point(self, alpha: Array, w: Array | None = None) -> Point:
        """Complete α with the w that it implies, unless one is given, and the best intercepts."""
        w = self.space.expand(self.coef(alpha)) if w is None else w
        return Point(alpha, w, self.best_intercepts(self.space.evaluate(w).scores))

    def feasible(self, alpha: Array) -> Array:
        """Clip α to its box and restore the balance.

        Free variables move first, then those that must fall, and last those that must rise, which
        may make new support vectors.
        """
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
        """Return the middle of each group's optimal interval, or its end if only one is finite."""
        return np.array([ends[np.isfinite(ends)].mean() for ends in self.intercept_ranges(scores)])

    def intercept_ranges(self, scores: Array) -> Array:
        """Return, for each group, the interval of intercepts that minimise the primal for this w.

        The primal is piecewise linear in an intercept, with a kink where each row reaches its
        margin, so its minimiser is a weighted quantile of those kinks.
        """
        ranges = []
        for j, total in zip(self.members, self.total, strict=True):
            kinks = self.sign[j] * self.target[j] - scores[self.rows[j]]
            order = np.argsort(kinks)
            positive, upper = self.sign[j][order] > 0, self.upper[j][order]
            # As the intercept rises between two kinks, the slack of class +1 lowers the primal at
            # the rate `up`, and the slack of class −1 raises it at the rate `down`.
            up = np.append(np.cumsum(np.where(positive, upper, 0)[::-1])[::-1], 0) + max(-total, 0)
            down = np.append(0, np.cumsum(np.where(positive, 0, upper))) + max(total, 0)
            tie = 1 + EPS * (len(j) + 4)  # the rounding in those sums
            edges = np.concatenate([[-np.inf], kinks[order], [np.inf]])
            first = min(int((up > down * tie).sum()), len(j))
            low, high = edges[first], edges[-1 - int((down > up * tie).sum())]
            if np.isinf(up[first]):  # no intercept meets every hard margin, so take the middle one
                low = high = (low + high) / 2
            ranges.append((low, high))
        return np.array(ranges)
