"""Certify a statement by its derived dual: both objectives, in NumPy, at feasible points."""

from __future__ import annotations

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Certificate, Condition, by_row, ratio
from svm_cvx.modelling.bounds.feasibility import DOMAIN, TO_ROUNDING, Side
from svm_cvx.qp.spaces import ROUNDING
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.expressions.description import Assignment, Block
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values

# In the solver's units, a variable this near a bound is tried on it. An interior-point method
# ends with distance × multiplier near its tolerance of 1e-12, so below the square root of that
# the multiplier is the larger, and complementary slackness makes the distance 0.
_NEAR = 3e-6

# A huge C charges much for a margin that is short only by rounding. Stretching f by this clears it.
_STRETCH = 1 + 2e-9


class Bounded(NamedTuple):
    """A refined answer, its objective, and its certificate."""

    answer: Assignment
    value: float
    certificate: Certificate


class Pair:
    """A statement and its derived dual."""

    def __init__(self, derivation: Derivation, evaluator: Evaluator) -> None:
        self.derivation, self.evaluator = derivation, evaluator
        self.own, self.dual = (
            Side(evaluator.description, evaluator),
            Side(derivation.dual, evaluator),
        )

    def refined(self, answer: Assignment, units: Assignment, rtol: float) -> Bounded:
        """Make both points feasible, with variables on their bounds unless that widens the gap."""
        dual_units = self.derivation.dual_sizes(units.multipliers)
        dual_values = self.derivation.dual_values(answer.multipliers)

        @cache
        def dual_point(near: float) -> Values:
            return self.dual.feasible(dual_values, dual_units, near)

        @cache
        def point(near: float, stretch: float) -> Values:
            values = {x: stretch * value for x, value in answer.values.items()}
            return self.own.feasible(values, units.values, near)

        results = []
        for near, way in product((_NEAR, 0.0), [(_NEAR, 1.0), (0.0, 1.0), (_NEAR, _STRETCH)]):
            results.append(result := self.certified(point(*way), dual_point(near), rtol))
            if result.certificate.ok and result.certificate.gap <= rtol / 100:
                return result
        return min(results, key=lambda r: (not r.certificate.ok, abs(r.certificate.gap)))

    def upper_bounds(self, answer: Assignment) -> list[tuple[Array, Array]]:
        """Return the value and the upper bound of each variable, on both sides."""
        dual_values = self.derivation.dual_values(answer.multipliers)
        return [
            (values[x], upper)
            for side, values in [(self.own, answer.values), (self.dual, dual_values)]
            for x, upper in side.upper_bounds().items()
        ]

    def certified(self, x: Values, u: Values, rtol: float) -> Bounded:
        """Evaluate both objectives. A point that is not feasible to rounding gives no bound."""
        evaluator, description = self.evaluator, self.own.description
        multipliers = self.derivation.multipliers_at(evaluator, u)
        violations = self.own.violations(x), self.dual.violations(u)
        worst = [max((v.relative.max() for v in side.values()), default=0.0) for side in violations]
        value = float(evaluator.value(description.objective, x))
        other = float(evaluator.value(self.dual.description.objective, u))

        # An error in a row moves the optimum by the row's multiplier times that error.
        terms = float(evaluator.size(description.objective, x))
        terms += float(evaluator.size(self.dual.description.objective, u))
        terms += sum(self._weighted_size(block, m, x) for block, m in multipliers.items())
        sign, bounds = description.sign, []
        for objective, side, error in zip((value, other), (sign, -sign), worst, strict=True):
            bound = objective + side * (ROUNDING + float(error)) * terms
            proved = error <= TO_ROUNDING and not math.isnan(bound)
            bounds.append(bound if proved else side * math.inf)

        conditions = [
            by_row(prefix + name, statement, v.relative, np.arange(len(v.relative)), add=False)
            for side, prefix, statement in zip(
                violations, ("", "dual: "), ("is met", "is met in the derived dual"), strict=True
            )
            for name, v in side.items()
            if not name.startswith(DOMAIN) or v.relative.max() > TO_ROUNDING
        ]
        slackness = sum(
            float(np.abs(multipliers[c.name] * evaluator.value(c.expr, x)).sum())
            for c in description.effective_constraints
        )
        conditions.append(
            Condition("complementarity", "λ·g = 0", float(ratio(slackness, abs(value))))
        )
        upper, lower = bounds[::sign]
        certificate = Certificate(upper, lower, rtol, tuple(conditions))
        return Bounded(Assignment(dict(x), multipliers), value, certificate)

    def _weighted_size(self, block: Block, multiplier: Array, x: Values) -> float:
        expr = self.own.description.blocks[block]
        size = self.evaluator.size(expr, x)
        if expr.space:
            size = self.evaluator.size_times_gram(expr.space, size, self.evaluator.value(expr, x))
        return float((np.abs(multiplier) * size).sum())
