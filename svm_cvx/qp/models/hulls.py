"""The hard margin, seen as the nearest points of two convex hulls."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point


class Hulls(Model):
    """With λ the nearest points' convex weights and δ their distance, α = 2λ/δ² and Σα = 4/δ²."""

    def named(self, point: Point, shift: float) -> tuple[dict[str, Array], dict[str, Array]]:
        variables, multipliers = super().named(point, shift)
        distance2, b = 4 / point.alpha.sum(), variables["b"]
        return {"lambda": variables["alpha"] * distance2 / 2}, {
            "positive_hull": np.array(distance2 * (b - 1)),
            "negative_hull": np.array(-distance2 * (b + 1)),
            "nonnegative": distance2 * multipliers["nonnegative"],
        }
