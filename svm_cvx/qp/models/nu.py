"""The two models in which ν fixes Σα, and the margin's target ρ is a variable: ν-SVC, one-class."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from svm_cvx.core.arrays import EPS, Array, as_number
from svm_cvx.core.data import TrainingSet
from svm_cvx.core.errors import InputError, SolveError
from svm_cvx.core.kernels.base import is_universal
from svm_cvx.qp.bounds import Evaluation
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.spaces import CANCELLED, KernelSpace

_TOO_NARROW = (
    "At nu = {nu:g} the margin is narrower than float64 can resolve, though this kernel separates "
    "any distinct points. Raise nu, or use a larger gamma."
)


class _FixedTotal(Model):
    """Scaling the features leaves α unchanged. The optimum is −½‖w‖², and w = 0 is an error."""

    alpha_power, remedy = 0, "raise nu"
    no_margin: ClassVar[str]

    def __init__(self, given: TrainingSet, nu: float) -> None:
        super().__init__(given)
        self.nu = as_number(nu, "nu", "above 0 and at most 1", lambda value: 0 < value <= 1)
        self.parameters = {"nu": self.nu}

    def scales(self, length: float) -> tuple[float, float]:
        return length**2, 1.0

    def scaled_arguments(
        self, data: TrainingSet, f_scale: float
    ) -> tuple[TrainingSet, dict[str, float]]:
        return replace(data, weights=self.data.weights, _C=1.0), self.parameters

    def certify(self, point: Point, rtol: float) -> Evaluation:
        evaluation = super().certify(point, rtol)
        if not evaluation.certificate.ok:
            alpha = self.program.feasible(point.alpha)
            coef = self.program.coef(alpha)  # where equal rows cancel, only rounding is left
            if np.abs(coef).sum() <= CANCELLED * alpha.sum() or self.space.cancels(coef):
                if is_universal(self.data.kernel) and np.abs(coef).sum() > CANCELLED * alpha.sum():
                    raise SolveError(_TOO_NARROW.format(nu=self.nu))
                raise self.not_separable(alpha, self.no_margin.format(nu=self.nu))
        return evaluation


class NuClassification(_FixedTotal):
    """Each class is a group, with the intercept b − ρ or b + ρ. Solutions are divided by ρ."""

    wording: ClassVar = {
        "margin": "yᵢf(xᵢ) ≥ ρ − ξᵢ",
        "box": "0 ≤ αᵢ ≤ 1/n",
        "balance": "Σ αᵢyᵢ = 0, Σ αᵢ = ν",
        "slack complementarity": "αᵢ = 1/n where ξᵢ > 0",
    }
    no_margin = (
        "nu = {nu:g} is too small for this data: the reduced convex hulls of the two classes meet, "
        "to float64's precision, so w = 0 and there is no classifier. The proof is in .weights. "
        "Raise nu."
    )

    def __init__(self, given: TrainingSet, nu: float) -> None:
        super().__init__(given, nu)
        shares = np.bincount(self.data.y > 0, self.data.weights) / self.data.weights.sum()
        largest = 2 * float(shares.min())
        if self.nu > largest * (1 + 4 * EPS):
            raise InputError(
                f"nu = {self.nu:g} is infeasible: it can be at most twice the smaller class's "
                f"share of the weight. The largest feasible value is {largest!r}."
            )

    @cached_property
    def program(self) -> Program:
        y, weights = self.data.y, self.data.weights
        program = self.program_of(y, np.zeros(len(y)), weights / weights.sum())
        return replace(
            program, group=(y < 0).astype(np.intp), total=np.array([1, -1]) * self.nu / 2
        )

    def intercepts_from(self, b: float, rho: float) -> Array:
        return np.array([b - rho, b + rho])

    def excess_at(self, y: Array, f: Array, point: Point) -> list[Array]:
        return [y * f - np.diff(point.intercepts) / 2]

    def divisor(self, point: Point) -> float:
        rho = float(point.intercepts[1] - point.intercepts[0]) / 2
        return rho if rho > 0 else 1.0

    def named(self, point: Point, shift: float) -> tuple[dict[str, Array], dict[str, Array]]:
        variables, multipliers = super().named(point, shift)
        variables["rho"] = multipliers["total"] = np.array(np.diff(point.intercepts)[0] / 2)
        return variables, multipliers


class OneClass(_FixedTotal):
    """The intercept is −ρ. α is scaled as in LIBSVM: at most 1 per row, and νn in all."""

    task = "one-class"
    wording: ClassVar = {
        "margin": "wᵀφ(xᵢ) ≥ ρ − ξᵢ",
        "box": "0 ≤ αᵢ ≤ 1",
        "balance": "Σ αᵢ = νn",
        "stationarity": "w = Σ αᵢφ(xᵢ)",
        "slack complementarity": "αᵢ = 1 where ξᵢ > 0",
    }
    no_margin = (
        "At nu = {nu:g} the origin lies in the reduced convex hull of the rows, so w = 0 and "
        "nothing is an outlier. The proof is in .weights. Use a Gaussian kernel, or raise nu."
    )

    @cached_property
    def program(self) -> Program:
        y, weights = self.data.y, self.data.weights
        return self.program_of(y, np.zeros(len(y)), weights, self.nu * weights.sum())

    def excess_at(self, y: Array, f: Array, point: Point) -> list[Array]:
        return [f]

    def finished(self, point: Point) -> Point:
        """Lower ρ until only rows at their bound are outliers, so that at most a share ν are.

        Short of the optimum, the free support vectors lie on both sides of the boundary.
        """
        if isinstance(self.space, KernelSpace):
            self.space.evaluate_ahead([point.w])  # the certificate needs the same scores
        scores = self.space.evaluate(point.w).scores[self.program.rows]
        lowest = scores[point.alpha < self.program.upper].min(initial=np.inf)
        return point._replace(intercepts=np.maximum(point.intercepts, -lowest))

    def named(self, point: Point, shift: float) -> tuple[dict[str, Array], dict[str, Array]]:
        variables, multipliers = super().named(point, shift)
        variables["rho"] = -variables["b"]
        return variables, multipliers
