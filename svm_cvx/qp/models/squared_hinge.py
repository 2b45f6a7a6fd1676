"""The squared hinge loss, ΣCᵢξᵢ². α has no upper bound, and equals 2Cᵢξᵢ at the optimum."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from svm_cvx.core.arrays import Array, Indices, dense
from svm_cvx.core.certificate import Certificate, Condition, by_row, ratio
from svm_cvx.core.data.training import C_per_row
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.qp import bounds
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.spaces import ROUNDING, LinearSpace

_NEWTON_STEPS = 20  # the most that refinement takes


class SquaredHinge(Model):
    """For a finite C. Its `program` is the hard margin's, with 1/(2Cᵢ) added to each Kᵢᵢ."""

    boxed = False

    @cached_property
    def program(self) -> Program:
        ones = np.ones(self.data.n_rows)
        hard_margin = self.program_of(self.data.y, ones, ones * math.inf)
        return replace(hard_margin, ridge=0.5 / C_per_row(self.data))

    def certify(self, point: Point, rtol: float) -> bounds.Evaluation:
        program, C, rows = self.program, C_per_row(self.data), self.labels
        alpha, values = program.feasible(point.alpha), self.space.evaluate(point.w)
        excess, noise = bounds.excess_of(program, point, values)
        xi = np.maximum(-excess, 0)
        norm2, norm2_noise, distance2 = self.space.measure(program.coef(alpha), point.w, values)
        primal = values.norm2 / 2 + float(C @ xi**2)
        dual = float(alpha.sum() - norm2 / 2 - alpha @ (alpha / C) / 4)

        slack_noise = float(C @ ((excess <= 0) * 4 * noise * (xi + noise)))
        upper = primal * (1 + ROUNDING) + slack_noise + values.norm2_noise / 2
        lower = dual - norm2_noise / 2 - bounds.dual_noise(program, point, alpha)
        _, box, balance = bounds.feasibility(program, point.alpha, excess, rows)
        mismatch = ratio((alpha - 2 * C * xi) ** 2 / (4 * C), primal)
        conditions = (
            box._replace(statement="αᵢ ≥ 0"),
            balance,
            Condition(bounds.STATIONARITY, "w = Σ αᵢyᵢφ(xᵢ)", float(ratio(distance2 / 2, primal))),
            bounds.complementarity(program, alpha, excess, primal, rows)[0],
            by_row("slack stationarity", "αᵢ = 2Cᵢξᵢ", mismatch, rows, add=True),
        )
        certificate = Certificate(upper, lower, rtol, conditions)
        return bounds.Evaluation(certificate, primal, dual, values, excess)

    def intercept_ranges(self, point: Point, evaluation: bounds.Evaluation) -> Array:
        return np.tile(point.intercepts, (1, 2))

    def refine(self, point: Point) -> Point:
        """Newton's method: on the rows with slack, the problem is ridge regression on y."""
        active = np.flatnonzero(point.alpha > self._excess(point) * point.alpha.max())
        for _ in range(_NEWTON_STEPS):
            try:
                new = self._ridge(active)
            except linalg.LinAlgError:
                break
            point = new._replace(alpha=np.maximum(new.alpha, 0))
            keep = self._excess(new) < 0
            keep[active] = new.alpha[active] > 0
            if np.array_equal(active, active := np.flatnonzero(keep)):
                break
        return point

    def _excess(self, point: Point) -> Array:
        return bounds.excess_of(self.program, point, self.space.evaluate(point.w))[0]

    def _ridge(self, active: Indices) -> Point:
        """Return the optimum, assuming that exactly the `active` rows have slack.

        Solve for (w, b) if that is fewer unknowns than one α for each active row, else for (α, b).
        """
        space, y, weight = self.space, self.data.y[active], 2 * C_per_row(self.data)[active]
        rows, alpha = space.rows[active], np.zeros(self.data.n_rows)
        d = space.X.shape[1]
        if isinstance(space, LinearSpace) and d + 1 < len(active) and d <= MAX_GRAM_ROWS:
            A = sparse.hstack([sparse.csr_array(space.X[rows]), np.ones((len(y), 1))], "csr")
            hessian = dense(A.T @ A.multiply(weight[:, None])) + np.diag([1.0] * d + [0.0])
            z = np.linalg.solve(hessian, A.T @ (weight * y))
            alpha[active] = weight * (1 - y * (A @ z))
            return Point(alpha, z[:-1], z[-1:])
        if not 0 < len(active) <= MAX_GRAM_ROWS:
            raise linalg.LinAlgError
        system = np.ones((len(y) + 1, len(y) + 1))
        system[:-1, :-1], system[-1, -1] = space.block(rows, rows) + np.diag(1 / weight), 0
        z = np.linalg.solve(system, np.append(y, 0))
        alpha[active] = y * z[:-1]
        return Point(alpha, space.expand(self.program.coef(alpha)), z[-1:])
