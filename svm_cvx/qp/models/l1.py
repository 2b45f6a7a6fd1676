"""The linear SVM with the penalty ‖w‖₁.

Here w is not Σαᵢyᵢxᵢ. That sum is only a subgradient of ‖w‖₁, so the dual must keep it in [−1, 1].
"""

from __future__ import annotations

import math

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import MAX_ENTRIES, Array, dense
from svm_cvx.core.certificate import Certificate, Condition, ratio
from svm_cvx.qp import bounds
from svm_cvx.qp.active_set import snapped
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.qp.spaces import ROUNDING, LinearSpace


class L1(Model):
    """Its `program` is the soft margin's, and supplies the constraints and the slack."""

    alpha_power, is_expansion = 1, False
    space: LinearSpace

    def certify(self, point: Point, rtol: float) -> bounds.Evaluation:
        program, space, rows = self.program, self.space, self.labels
        alpha = program.feasible(point.alpha)
        v = space.expand(program.coef(alpha))
        # α / shrink is dual feasible, and α / safe is so even allowing for the rounding in v.
        shrink = max(1.0, float(np.abs(v).max()))
        safe = max(1.0, float((np.abs(v) + ROUNDING * space.term_sizes(alpha)).max()))
        values, norm = space.evaluate(point.w), float(np.abs(point.w).sum())
        excess, noise = bounds.excess_of(program, point, values)
        options = bounds.repairs(program, alpha, excess, noise, rtol)
        margins = min(options, key=lambda m: m.stretch * norm + m.cost)
        primal, dual = margins.stretch * norm + margins.cost, float(alpha.sum()) / shrink

        upper = primal * (1 + ROUNDING) + margins.noise
        lower = (float(alpha.sum()) - bounds.dual_noise(program, point, alpha)) / safe
        size = primal if math.isfinite(primal) else dual
        misaligned = float(ratio(max(norm - float(point.w @ v) / shrink, 0.0), size))
        conditions = (
            *bounds.feasibility(program, point.alpha, excess, rows),
            Condition("subgradient", "|Σ αᵢyᵢxᵢⱼ| ≤ 1", shrink - 1),
            Condition("sparsity", "Σ αᵢyᵢxᵢⱼ = sign wⱼ where wⱼ ≠ 0", misaligned),
            *bounds.complementarity(program, alpha, margins.excess, size, rows),
        )
        certificate = Certificate(upper, lower, rtol, conditions)
        return bounds.Evaluation(certificate, primal, dual, values, excess, margins.stretch)

    def refine(self, point: Point) -> Point:
        """Zero the wⱼ that complementary slackness says are 0, then solve the KKT equations."""
        program, X, y = self.program, self.space.X, self.data.y
        alpha = snapped(program, point)
        extent = dense(abs(X).max(axis=0))
        used = np.flatnonzero(np.abs(point.w) * extent > 1 - np.abs((y * point.alpha) @ X))
        used = used[extent[used] > 0]
        free = np.flatnonzero((alpha > 0) & (alpha < program.upper))
        w, intercept = np.zeros_like(point.w), point.intercepts
        w[used] = point.w[used]
        if 0 < len(free) * (len(used) + 1) <= MAX_ENTRIES:
            A = np.column_stack([dense(X[free][:, used]) / extent[used], np.ones(len(free))])
            lack = (np.sign(w) - (y * alpha) @ X)[used] / extent[used]
            alpha[free] += y[free] * linalg.lstsq(A.T, np.append(lack, -y @ alpha))[0]
            change = linalg.lstsq(A, y[free] - X[free] @ w - intercept)[0]
            w[used] += change[:-1] / extent[used]
        return program.point(np.clip(alpha, 0, program.upper), w)

    def named(self, point: Point, shift: float) -> tuple[dict[str, Array], dict[str, Array]]:
        variables, multipliers = super().named(point, shift)
        multipliers["at_most_1"] = np.maximum(point.w, 0)
        multipliers["at_least_minus_1"] = np.maximum(-point.w, 0)
        return variables, multipliers
