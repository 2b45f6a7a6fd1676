"""Restate a problem in units that suit a solver, and bring the answer back.

Centring the features changes only b. Dividing them by s, with C·s² for C, multiplies α and the
objective by s². The statement itself is never touched: it is called again on other data.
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
    _psd = True


@dataclass(frozen=True)
class Units:
    """The features' unit, a factor on the objective, and a ceiling for C."""

    length: float
    scale: float = 1.0
    ceiling: float = math.inf


class Conditioner:
    """Makes centred, rescaled copies of a model's data."""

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

    def first_units(self) -> Units:
        """Return the data's spread, or a longer unit if a tiny C would vanish in that."""
        return Units(max(self.spread, self._length_for(C_per_row(self.model.data).max())))

    def other_units(self, hint: Solution, point: Point) -> list[Units]:
        """Return units to retry in, sized by the best answer that this formulation has found."""
        largest, objective = float(point.alpha.max()), abs(hint.objective)
        if largest == 0 and hint.certificate.ok:  # with α = 0 no bound binds, however low
            return [Units(self.spread, ceiling=self.model.units(self.spread)[1])]
        if not (largest > 0 and 0 < objective < math.inf):
            return [Units(self.spread * factor) for factor in (1e-3, 1e3)]
        ceiling = _LOOSE * largest if self.model.boxed and hint.certificate.ok else math.inf
        natural = self._length_for(largest) or self.spread
        units = []
        for share in (0, 1, 0.5, 0.25, 0.75):
            length = self.spread ** (1 - share) * natural**share
            height, alpha_unit = self.model.units(length)
            units += [Units(length, height * alpha_unit / objective, ceiling)]
            units += [Units(length, 1.0, ceiling)]
        return list(dict.fromkeys(units))

    def restate(self, units: Units) -> tuple[TrainingSet, dict[str, float]]:
        """Return the arguments for the statement, in `units`."""
        model, data = self.model, self.model.data
        height, alpha_unit = model.units(units.length)
        if isinstance(model.space, LinearSpace):
            data = replace(data, X=self.X / units.length, kernel=Linear())
        else:
            data = replace(data, X=self.X / units.length**2, kernel=_TestedGram())
        if not data.hard:
            data = replace(
                data, weights=np.minimum(C_per_row(data), units.ceiling) / alpha_unit, _C=1.0
            )
        return model.restated(data, height)

    def read(self, found: Recovered, value: float, units: Units) -> tuple[Point, float]:
        """Return what was recovered and the solver's optimal value, in the model's units."""
        model, space = self.model, self.model.space
        height, alpha_unit = model.units(units.length)
        # What a wrong statement fails to give counts as 0, which the checks then refuse.
        nothing = np.zeros(model.data.n_rows)
        alpha = model.alpha_from(nothing if found.dual_coef is None else found.dual_coef)
        intercepts = model.intercepts_from(found.b, found.rho) * height
        if isinstance(space, LinearSpace):
            w = space.expand(nothing) if found.w is None else found.w * height / units.length
        else:
            beta = nothing if found.beta is None else found.beta * height / units.length**2
            if centred := is_centrable(model.data):  # the statement saw φ − mean φ
                beta = beta - beta.mean()
            w = np.bincount(space.rows, beta, space.n).astype(np.float64)
            if centred:
                intercepts -= space.scores(w)[space.rows].mean()
        return Point(alpha * alpha_unit, w, intercepts), value * height * alpha_unit

    def _length_for(self, alpha: float) -> float:
        """Return the length that makes `alpha` 1, or 0 if none does."""
        power = self.model.alpha_power
        return float((self.model.units(1.0)[1] / alpha) ** (1 / power)) if power else 0.0
