"""Rescale a built-in formulation's data to suit a solver, and scale the answer back.

Centring the features changes only b. Dividing them by s, with C·s² for C, multiplies α and the
objective by s². The formulation's code is not altered: it is called again on the rescaled data.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from svm_cvx.core.arrays import squared_norms
from svm_cvx.core.data import TrainingSet
from svm_cvx.core.data.training import C_per_row, is_centrable
from svm_cvx.core.kernels import Linear, Precomputed
from svm_cvx.core.kernels.mercer import double_centred
from svm_cvx.core.solution import Solution
from svm_cvx.modelling.model.conventions import Recovered
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.qp.spaces import LinearSpace

# A bound this many times the largest optimal α cannot bind. Lowering a higher one to it leaves
# the optimum where it is, and spares the solver a box of 1e22 around multipliers of 1.
_LOOSE = 1e3


class _TestedGram(Precomputed):
    """A Gram matrix that has already been found positive semidefinite."""

    _psd = True


@dataclass(frozen=True)
class DataScaling:
    """Divide the features by `length`, multiply the objective, and cap C at `ceiling`."""

    length: float
    objective_factor: float = 1.0
    ceiling: float = math.inf


class Rescaler:
    """Makes centred, rescaled copies of a model's data. `spread` is the RMS of ‖φ(x) − centre‖."""

    def __init__(self, model: Model) -> None:
        self.model, space = model, model.space
        if isinstance(space, LinearSpace):
            self.X = space.X
            mean_square = squared_norms(self.X).mean()
        else:
            self.X = space.hold_gram()[np.ix_(space.rows, space.rows)]
            self.X = double_centred(self.X) if is_centrable(model.data) else self.X
            mean_square = self.X.diagonal().mean()
        self.spread = math.sqrt(max(mean_square, 0)) or 1.0

    def first_scaling(self) -> DataScaling:
        """Divide the features by their spread, or by more if that leaves the scaled C below 1."""
        return DataScaling(max(self.spread, self._length_for(C_per_row(self.model.data).max())))

    def other_scalings(self, hint: Solution, point: Point) -> list[DataScaling]:
        """Return the scalings to retry with, sized by the best answer so far.

        Their lengths lie between the data's spread and the length that makes the largest α 1. Each
        is tried with the objective scaled to 1, and with it unscaled.
        """
        largest, objective = float(point.alpha.max()), abs(hint.objective)
        if largest == 0 and hint.certificate.ok:  # with α = 0 no bound binds, however low
            return [DataScaling(self.spread, ceiling=self.model.scales(self.spread)[1])]
        if not (largest > 0 and 0 < objective < math.inf):
            return [DataScaling(self.spread * factor) for factor in (1e-3, 1e3)]
        ceiling = _LOOSE * largest if self.model.boxed and hint.certificate.ok else math.inf
        natural = self._length_for(largest) or self.spread
        scalings = []
        for share in (0, 1, 0.5, 0.25, 0.75):
            length = self.spread ** (1 - share) * natural**share
            f_scale, alpha_scale = self.model.scales(length)
            scalings += [DataScaling(length, f_scale * alpha_scale / objective, ceiling)]
            scalings += [DataScaling(length, 1.0, ceiling)]
        return list(dict.fromkeys(scalings))

    def scaled_arguments(self, scaling: DataScaling) -> tuple[TrainingSet, dict[str, float]]:
        """Return the formulation's arguments under `scaling`."""
        model, data = self.model, self.model.data
        f_scale, alpha_scale = model.scales(scaling.length)
        if isinstance(model.space, LinearSpace):
            data = replace(data, X=self.X / scaling.length, kernel=Linear())
        else:
            data = replace(data, X=self.X / scaling.length**2, kernel=_TestedGram())
        if not data.hard:
            data = replace(
                data, weights=np.minimum(C_per_row(data), scaling.ceiling) / alpha_scale, _C=1.0
            )
        return model.scaled_arguments(data, f_scale)

    def unscaled(self, found: Recovered, value: float, scaling: DataScaling) -> tuple[Point, float]:
        """Return the recovered answer and the solver's optimal value, with `scaling` undone."""
        model, space = self.model, self.model.space
        f_scale, alpha_scale = model.scales(scaling.length)
        # A value that a wrongly written problem fails to give counts as 0, and fails the checks.
        nothing = np.zeros(model.data.n_rows)
        alpha = model.alpha_from(nothing if found.dual_coef is None else found.dual_coef)
        intercepts = model.intercepts_from(found.b, found.rho) * f_scale
        if isinstance(space, LinearSpace):
            w = space.expand(nothing) if found.w is None else found.w * f_scale / scaling.length
        else:
            beta = nothing if found.beta is None else found.beta * f_scale / scaling.length**2
            if centred := is_centrable(model.data):  # the solver saw φ − mean φ
                beta = beta - beta.mean()
            w = np.bincount(space.rows, beta, space.n).astype(np.float64)
            if centred:
                intercepts -= space.scores(w)[space.rows].mean()
        return Point(alpha * alpha_scale, w, intercepts), value * f_scale * alpha_scale

    def _length_for(self, alpha: float) -> float:
        """Return the divisor of the features that scales `alpha` to 1, or 0 if α does not scale."""
        power = self.model.alpha_power
        return float((self.model.scales(1.0)[1] / alpha) ** (1 / power)) if power else 0.0
