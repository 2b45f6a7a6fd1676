"""Certify a problem by its derived dual: both objectives, in NumPy, at feasible points."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Certificate, Condition, by_row, ratio
from svm_cvx.modelling.bounds.dual_check import AFTER_SUBSTITUTION, in_lagrangian
from svm_cvx.modelling.bounds.feasibility import FeasibleSet, worst
from svm_cvx.modelling.bounds.zero_scale import ZERO, scale_of_zero
from svm_cvx.qp.spaces import ROUNDING
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.expressions.description import Assignment, Block
from svm_cvx.symbolic.expressions.evaluator import TO_ROUNDING, Evaluator, Values

# Try putting a variable on its bound if, in the solver's scaling, it is this near. An
# interior-point method ends with distance × multiplier near its tolerance of 1e-12, so below the
# square root of that the multiplier is the larger, and complementary slackness makes the distance
# 0.
_NEAR = 3e-6

# With a huge C, a margin that is below 1 only by rounding adds much to the objective. Multiplying
# every primal variable, and so f, by this lifts it above 1.
_STRETCH = 1 + 2e-9

# A point that Newton's steps cannot bring into a cone is moved towards an interior point, by the
# first of these shares of the way that is enough. The objective loses in proportion.
_INWARD = (1e-12, 1e-10, 1e-9, 1e-8, 1e-7)

# If the solver's two objectives agree to this, the optimum is not 0, however small they are.
_AGREE = 0.1

Interior = Callable[[FeasibleSet], Values | None]


class Bounded(NamedTuple):
    """A refined answer, its objective, and its certificate."""

    answer: Assignment
    value: float
    certificate: Certificate
    rounding: float  # how far apart the bounds would be at the exact optimum


class PrimalDual:
    """A problem and its derived dual. `evaluator` is that of the problem as the user wrote it.

    `natural_size` returns the size that the data gives the objective, if the caller knows one.
    `usual` may be set to the sizes that the problem's constants suggest for its variables.
    """

    def __init__(
        self,
        derivation: Derivation,
        evaluator: Evaluator,
        natural_size: Callable[[], float] = float,
    ) -> None:
        self.derivation, self.evaluator, self.natural_size = derivation, evaluator, natural_size
        self.own = FeasibleSet(derivation.lagrangian.description, evaluator)
        self.usual: Values | None = None
        self.dual = FeasibleSet(derivation.dual, evaluator)

    def refined(
        self, answer: Assignment, scales: Assignment, rtol: float, interior: Interior
    ) -> Bounded:
        """Make both points feasible, with variables on their bounds unless that widens the gap.

        `interior` finds a point well inside a feasible set. It is asked only if all else fails.
        """
        dual_scales = self.derivation.dual_sizes(scales.multipliers)
        dual_values = self.derivation.dual_values(answer.multipliers)

        @cache
        def dual_point(near: float) -> Values:
            return self.dual.feasible(dual_values, dual_scales, near)

        @cache
        def point(near: float, stretch: float) -> Values:
            values = {x: stretch * value for x, value in answer.values.items()}
            return self.own.feasible(values, scales.values, near)

        results = []
        for near, way in product((_NEAR, 0.0), [(_NEAR, 1.0), (0.0, 1.0), (_NEAR, _STRETCH)]):
            results.append(result := self.certified(point(*way), dual_point(near), rtol))
            if result.certificate.ok and result.certificate.gap <= rtol / 100:
                return result
        if not any(result.certificate.ok for result in results):
            own = [point(near, 1.0) for near in (_NEAR, 0.0)]
            x = _inside(self.own, own, answer.values, scales.values, interior)
            dual = [dual_point(near) for near in (_NEAR, 0.0)]
            u = _inside(self.dual, dual, dual_values, dual_scales, interior)
            results.append(self.certified(x, u, rtol))
            is_nonzero = any(r.certificate.dual > 0 or r.certificate.primal < 0 for r in results)
            estimate = self.evaluator.value(self.dual.description.objective, dual_values)
            if not (is_nonzero or math.isclose(estimate, results[-1].value, rel_tol=_AGREE)):
                # An optimum of 0 often has multipliers of exactly 0, where the solver leaves noise.
                results.append(self.certified(x, {k: 0 * v for k, v in u.items()}, rtol))
        return min(results, key=lambda r: (not r.certificate.ok, abs(r.certificate.gap)))

    def upper_bounds(self, answer: Assignment) -> list[tuple[Array, Array]]:
        """Return the value and the upper bound of each variable, on both sides."""
        if self.derivation.lagrangian.rewritten:  # the answer lacks the multipliers of the cones
            return []
        dual_values = self.derivation.dual_values(answer.multipliers)
        return [
            (values[x], upper)
            for side, values in [(self.own, answer.values), (self.dual, dual_values)]
            for x, upper in side.upper_bounds().items()
        ]

    def certified(self, x: Values, u: Values, rtol: float) -> Bounded:
        """Evaluate both objectives. A point that is not feasible to rounding gives no bound."""
        evaluator, description = self.evaluator, self.own.description
        dual = in_lagrangian(self.derivation, evaluator, u)
        multipliers = dual.multipliers
        violations = self.own.violations(x), self.dual.violations(u)
        own_error, dual_error = map(worst, violations)
        value = float(evaluator.value(description.objective, x))

        # An error in a constraint moves the optimum by its multiplier times that error.
        terms = float(evaluator.size(description.objective, x))
        terms += float(evaluator.size(self.dual.description.objective, u))
        terms += sum(self._weighted_size(block, m, x) for block, m in multipliers.items())
        sign = description.sign
        own_bound = value + sign * (ROUNDING + own_error) * terms
        dual_bound = dual.value - sign * (ROUNDING + max(dual_error, dual.error)) * terms
        if own_error > TO_ROUNDING or math.isnan(own_bound):
            own_bound = sign * math.inf
        if dual_error > TO_ROUNDING or dual.error > AFTER_SUBSTITUTION or math.isnan(dual_bound):
            dual_bound = -sign * math.inf
        upper, lower = (own_bound, dual_bound)[::sign]

        conditions = [
            by_row(prefix + c.name, statement, v.relative, np.arange(len(v.relative)), add=False)
            for side, found, prefix, statement in [
                (self.own, violations[0], "", "is met"),
                (self.dual, violations[1], "dual: ", "is met in the derived dual"),
            ]
            for k, (c, v) in enumerate(found.items())
            if k < len(side.constraints) or v.worst > TO_ROUNDING  # a domain only if it is broken
        ]
        statement = "the dual point meets it, unsimplified"
        conditions.append(Condition("Lagrangian", statement, max(dual.error, dual.mismatch)))
        scale = self._scale_of_zero(lower, upper, x)
        slackness = ratio(self._slackness(multipliers, x), max(abs(value), scale))
        conditions.append(Condition("complementarity", "λ·g = 0", float(slackness)))
        certificate = Certificate(upper, lower, rtol, tuple(conditions), self._notes(scale), scale)
        answer = self.as_written(Assignment(dict(x), multipliers))
        return Bounded(answer, value, certificate, 2 * ROUNDING * terms)

    def as_written(self, answer: Assignment) -> Assignment:
        """Leave out the variables and constraints that a rewriting in cones has added."""
        written = self.evaluator.description
        kept = {
            block: answer.multipliers[block] if block in answer.multipliers else np.zeros(e.shape)
            for block, e in written.blocks.items()
        }
        return Assignment({x: answer.values[x] for x in written.variables}, kept)

    def _scale_of_zero(self, lower: float, upper: float, x: Values) -> float:
        """Return the scale for the gap, or 0 unless the bounds enclose 0 and are near on it."""
        if not (lower <= 0 <= upper and 0 < upper - lower < math.inf):
            return 0.0
        objective = self.own.description.objective
        scale = scale_of_zero(self.evaluator, objective, x, self.usual, self.natural_size)
        return scale if upper - lower <= ZERO * scale else 0.0

    def _slackness(self, multipliers: dict[Block, Array], x: Values) -> float:
        """Return Σ|λ·g| over the constraints, with |⟨Z, E⟩| for one that says E ⪰ 0."""
        total = 0.0
        for c in self.own.constraints:
            g = self.evaluator.value(c.semidefinite or c.expr, x)
            products = np.where(multipliers[c.name] == 0, 0, multipliers[c.name] * g)
            total += float(abs(products.sum()) if c.semidefinite else np.abs(products).sum())
        return total

    def _notes(self, scale: float) -> tuple[str, ...]:
        notes = []
        if scale:
            notes.append(
                f"The optimum is 0 to within {ZERO * scale:.1e}. The gap is relative to how much "
                f"the objective changes with the variables, {scale:.3g}."
            )
        if rewritten := self.derivation.lagrangian.rewritten:
            notes.append(
                f"The bounds rely on CVXPY's rewriting of {' and '.join(rewritten)} in cones."
            )
        return tuple(notes)

    def _weighted_size(self, block: Block, multiplier: Array, x: Values) -> float:
        """Return Σ|multiplier|·(the size of the block's terms).

        Two kinds of block give 0, as they are counted elsewhere: a rewritten atom's argument, in
        the constraint that ties it (see `conic_form`), and E ⪰ 0, in the block of E itself.
        """
        expr = self.own.description.blocks.get(block)  # None for a rewritten atom's argument
        if expr is None or multiplier.ndim != len(expr.shape) or not multiplier.any():
            return 0.0
        size = self.evaluator.size(expr, x)
        if expr.space:
            size = self.evaluator.size_times_gram(expr.space, size, self.evaluator.value(expr, x))
        return float((np.abs(multiplier) * size).sum())


def _inside(
    side: FeasibleSet, tried: list[Values], start: Values, scales: Values, interior: Interior
) -> Values:
    """Return a feasible one of the points `tried`, or else one between `start` and the interior."""
    if (found := next(filter(side.contains, tried), None)) is not None:
        return found
    if (inner := interior(side)) is not None:
        for share in _INWARD:
            mixed = {x: v + share * (inner[x] - v) for x, v in start.items()}
            if side.contains(point := side.feasible(mixed, scales, 0.0)):
                return point
    return tried[-1]
