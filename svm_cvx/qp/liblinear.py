"""LIBLINEAR's problems in NumPy, and the bounds that certify an answer to them.

    minimise  ½‖w‖² + Σ Cᵢ·loss(rᵢ),   with the residual rᵢ = targetᵢ − wᵀxᵢ

X ends in the constant feature, so there is no intercept, and the dual has no equality across rows.
Each loss is a maximum over a dual variable aᵢ, which is LIBLINEAR's yᵢαᵢ/Cᵢ:

    loss(r) = max of a·r − ε|a|,   less a²/4 if the loss is squared
    dual    = Σ Cᵢ(aᵢ·targetᵢ − ε|aᵢ| − aᵢ²/4) − ½‖Σ Cᵢaᵢxᵢ‖²

| Loss | Target | Range of a |
|---|---|---|
| hinge | y = ±1 | 0 ≤ ya ≤ 1 |
| ε-insensitive | y | −1 ≤ a ≤ 1 |
| Crammer–Singer | 1 for the row's class, 0 for the others | a ≤ target, and Σa = 0 over classes |

Squaring a loss lifts the limit of 1. The penalty ‖w‖₁ replaces the dual's last term by the
constraint ‖Σ Cᵢaᵢxᵢ‖∞ ≤ 1. Every array has one row for each function, so that the classes share
each pass over X.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.core.certificate import Certificate, Condition

# With a huge C, a margin that rounding leaves short of 1 costs more than the gap allows. Making w
# longer by one of these shares repairs it.
_STRETCHES = 1e-14, 1e-12, 1e-10, 1e-8
_WORTH = 0.5  # they are tried if they could close this share of the gap


class LinearLoss(IntEnum):
    HINGE = 0
    INSENSITIVE = 1
    CRAMMER_SINGER = 2


class BoundedPoints(NamedTuple):
    """A primal point w and a dual point, with a column of the bounds that each proves."""

    w: Array
    primal: Array
    a: Array
    combination: Array  # Σ Cᵢaᵢxᵢ
    dual: Array

    @property
    def gaps(self) -> Array:
        """The relative gap of each problem. It is NaN after an overflow."""
        return np.asarray(np.abs(self.primal - self.dual) / (self.primal + (self.primal == 0)))

    def or_better(self, other: BoundedPoints) -> BoundedPoints:
        """Return the better primal point and the better dual point, for each problem."""
        lower, higher = other.primal <= self.primal, other.dual >= self.dual
        return BoundedPoints(*map(np.where, (lower, lower, higher, higher, higher), other, self))


@dataclass(frozen=True)
class LinearProblems:
    """One problem for each row of `targets` and `C`, or Crammer and Singer's one for them all."""

    X: Matrix
    targets: Array
    C: Array  # Crammer and Singer's has one row
    loss: LinearLoss
    squared: bool = False
    l1: bool = False  # only with the squared hinge
    epsilon: float = 0.0

    @cached_property
    def joint(self) -> bool:
        """Whether the functions belong to one problem."""
        return self.loss == LinearLoss.CRAMMER_SINGER

    @cached_property
    def limits(self) -> tuple[Array | float, Array | float]:
        """The least and the most that each a may be, unless `joint`."""
        most = np.inf if self.squared else 1.0
        if self.loss == LinearLoss.INSENSITIVE:
            return -most, most
        return np.where(self.targets < 0, -most, 0), np.where(self.targets > 0, most, 0)

    def on_rows(self, j: Indices) -> LinearProblems:
        """Return the problems on some of the rows."""
        return replace(self, X=self.X[j], targets=self.targets[:, j], C=self.C[:, j])

    def dots(self, u: Array, v: Array) -> Array:
        """Return a column with uᵀv for each problem."""
        each = (u[:, None] @ v[:, :, None])[:, 0]
        return np.asarray(each.sum(keepdims=True) if self.joint else each)

    def scores(self, w: Array) -> Array:
        """Return wᵀx for each function and row."""
        return np.ascontiguousarray((self.X @ w.T).T)

    def combination(self, a: Array) -> Array:
        """Return Σ Cᵢaᵢxᵢ for each function. With the L2 penalty it is w at the optimum."""
        return np.ascontiguousarray((self.C * a) @ self.X)

    def proximal(self, z: Array, step: float) -> tuple[Array, Mask]:
        """Return the a in range that minimises ½‖a − z‖² + step·ε|a|, and where it is free."""
        if self.joint:  # a projection on a simplex, for each row
            # The row's own class is kept apart, as its limit of 1 would cost a tiny a its digits.
            own, m = (z * self.targets).sum(axis=0), np.arange(1, len(z))[:, None]
            sums = np.cumsum(np.sort(np.where(self.targets > 0, np.inf, z), axis=0)[:-1], axis=0)
            shift = np.minimum(np.minimum((sums + own) / (m + 1), (sums + 1) / m).min(axis=0), own)
            free = z - self.targets <= shift
            return np.where(free, z - shift, self.targets), free
        if self.epsilon:
            z = z - np.minimum(np.maximum(z, -step * self.epsilon), step * self.epsilon)
        a = np.minimum(np.maximum(z, self.limits[0]), self.limits[1])
        return a, (a == z) & (z != 0) if self.epsilon else a == z

    def clearance(self, z: Array, a: Array, step: float) -> Array:
        """Return how far `z` can move before its proximal point `a` does. It is 0 if a is free."""
        if self.joint:
            lowest = np.partition(z - a, 1, axis=0)
            return np.asarray(lowest[1:2] - lowest[:1]) / 2
        return np.asarray(np.abs(np.abs(z - a) - step * self.epsilon))

    def primal(self, w: Array) -> Array:
        """Return the objective at `w`, which is an upper bound."""
        r = self.targets - self.scores(w)
        if self.joint:
            loss = ((self.targets * r).sum(axis=0) - r.min(axis=0))[None]
        elif self.loss == LinearLoss.HINGE:
            loss = np.maximum(self.targets * r, 0)
        else:
            loss = np.maximum(np.abs(r) - self.epsilon, 0)
        penalty = np.abs(w).sum(axis=1, keepdims=True) if self.l1 else self.dots(w, w) / 2
        return penalty + self.dots(self.C, loss * loss if self.squared else loss)

    def bounded(self, w: Array, a: Array) -> BoundedPoints:
        """Return two points with their bounds. Any `a` will do, as it is made feasible first."""
        if self.joint:
            others = np.minimum(a, 0) * (1 - self.targets)
            own = -others.sum(axis=0)
            a = (others + own * self.targets) / np.maximum(own, 1)
        else:
            a = np.minimum(np.maximum(a, self.limits[0]), self.limits[1])
        v = self.combination(a)
        if self.l1:
            largest = np.maximum(np.abs(v).max(axis=1, keepdims=True), 1)
            a, v = a / largest, v / largest
        gain = self.targets - self.epsilon * np.sign(a) if self.epsilon else self.targets
        dual = self.dots(self.C * a, gain - a / 4 if self.squared else gain)
        return BoundedPoints(
            w, self.primal(w), a, v, dual if self.l1 else dual - self.dots(v, v) / 2
        )

    def stretched(self, found: BoundedPoints, aim: float) -> BoundedPoints:
        """Try a longer w, if a gap is above `aim` and rounding in the margins could explain it."""
        if ((gaps := found.gaps) <= aim).all() or self.loss == LinearLoss.INSENSITIVE:
            return found
        most_gain = self.C.sum(axis=1, keepdims=True) * _STRETCHES[-1] ** (1 + self.squared)
        may_help = (gaps > aim) & (most_gain > _WORTH * gaps * found.primal)
        for stretch in _STRETCHES if may_help.any() else ():
            w = found.w * (1 + stretch)
            found = found.or_better(found._replace(w=w, primal=self.primal(w)))
        return found

    def certificates(self, found: BoundedPoints, rtol: float) -> list[Certificate]:
        """Return each problem's certificate. Its residual is the penalty's share of the gap."""
        w, v, size = found.w, found.combination, found.primal + (found.primal == 0)
        if self.l1:
            statement, errors = "Σαᵢyᵢxᵢ is a subgradient of ‖w‖₁", self.dots(w, np.sign(w) - v)
        else:
            statement, errors = "w is the dual point's sum of rows", self.dots(w - v, w - v) / 2
        return [
            Certificate(primal, dual, rtol, (Condition("stationarity", statement, error),))
            for primal, dual, error in np.hstack([found.primal, found.dual, errors / size]).tolist()
        ]
