"""ε-insensitive regression: two margins per row, one on each side of the tube."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from svm_cvx.core.arrays import Array, as_number, centre_of
from svm_cvx.core.data import TrainingSet
from svm_cvx.core.data.training import C_per_row
from svm_cvx.core.errors import InputError, NotSeparableError
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point, Program

# Σ(α + α*) counts as having reached ν·ΣCᵢ if it is short by less than this fraction.
_ROUNDED_TOTAL = 1e-12


class Regression(Model):
    """α is the multiplier of f(x) ≥ y − ε − ξ, and α* that of f(x) ≤ y + ε + ξ*."""

    task = "regression"
    suffixes = ("", "_star")
    wording: ClassVar = {
        "margin": "|yᵢ − f(xᵢ)| ≤ ε + ξᵢ",
        "balance": "Σ (αᵢ − αᵢ*) = 0",
        "stationarity": "w = Σ (αᵢ − αᵢ*)φ(xᵢ)",
        "margin complementarity": "αᵢ = 0 inside the tube",
    }

    def __init__(self, given: TrainingSet, epsilon: float) -> None:
        super().__init__(given)
        self.epsilon = as_number(
            epsilon, "epsilon", "finite and 0 or more", lambda e: 0 <= e < math.inf
        )
        self.parameters = {"epsilon": self.epsilon}
        self.baseline = float(centre_of(self.data.y[:, None])[0])

    @cached_property
    def program(self) -> Program:
        y = self.data.y - self.baseline
        sign = np.repeat([1.0, -1.0], len(y))
        return self.program_of(
            sign, np.append(y, -y) - self.epsilon, np.tile(C_per_row(self.data), 2)
        )

    def scales(self, length: float) -> tuple[float, float]:
        f_scale = float(np.abs(self.program.target).mean()) or 1.0
        return f_scale, f_scale / length**2

    def scaled_arguments(
        self, data: TrainingSet, f_scale: float
    ) -> tuple[TrainingSet, dict[str, float]]:
        return replace(data, y=(data.y - self.baseline) / f_scale), {
            "epsilon": self.epsilon / f_scale
        }

    def alpha_from(self, dual_coef: Array) -> Array:
        return np.maximum(np.append(dual_coef, -dual_coef), 0)

    def tube(self, point: Point) -> float:
        return self.epsilon

    def excess_at(self, y: Array, f: Array, point: Point) -> list[Array]:
        return [f - y + self.tube(point), y - f + self.tube(point)]

    def not_separable(self, alpha: Array, message: str | None = None) -> NotSeparableError:
        return super().not_separable(
            alpha,
            f"No function of this kernel stays within epsilon = {self.epsilon:g} of every target; "
            "the rows in .weights conflict. Use a finite C, or a larger epsilon.",
        )


class NuRegression(Regression):
    """ε is a variable that costs ν·ΣCᵢ. α and α* are a group each, with intercepts b ± ε."""

    wording: ClassVar = Regression.wording | {"balance": "Σ αᵢ = Σ αᵢ* = ν·ΣCᵢ/2"}

    def __init__(self, given: TrainingSet, nu: float) -> None:
        super().__init__(given, 0.0)
        self.nu = as_number(nu, "nu", "above 0 and at most 1", lambda value: 0 < value <= 1)
        self.parameters = {"nu": self.nu}
        if self.data.hard:
            raise InputError("C is inf; with nu it must be finite.")

    @cached_property
    def program(self) -> Program:
        program = super().program
        total = np.array([1, -1]) * self.nu * C_per_row(self.data).sum() / 2
        return replace(program, group=(program.sign < 0).astype(np.intp), total=total)

    def alpha_from(self, dual_coef: Array) -> Array:
        """Split α − α*. If ε = 0 both may be positive, so add to both until the totals are met."""
        alpha, program = super().alpha_from(dual_coef), self.program
        room = np.tile(np.maximum(C_per_row(self.data) - np.abs(dual_coef), 0), 2)
        lack = np.abs(program.total).sum() - alpha.sum()
        is_rounding = lack <= _ROUNDED_TOTAL * alpha.sum() or not room.any()
        return alpha if is_rounding else alpha + room * min(lack / room.sum(), 0.5)

    def intercepts_from(self, b: float, rho: float) -> Array:
        """The variable that parts the two intercepts, `rho`, is ε here."""
        return np.array([b + rho, b - rho])

    def tube(self, point: Point) -> float:
        return float(point.intercepts[0] - point.intercepts[1]) / 2
