"""Check a dual point against the Lagrangian as it was before simplification.

L = constant + Σₓ ⟨slopeₓ, x⟩. If the multipliers meet their conditions and every slope is 0, the
constant bounds the optimum. So the bound does not rely on the simplifier being correct.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import ratio
from svm_cvx.modelling.bounds.violations import padded, violation
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.expressions.description import Block, Constraint
from svm_cvx.symbolic.expressions.evaluator import TO_ROUNDING, Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import MatMul
from svm_cvx.symbolic.expressions.terms import Expr

# The point was made feasible for the simplified dual. Here the same sums are added in another
# order and after a substitution, so they may be off by this share of their terms, and no more.
AFTER_SUBSTITUTION = 64 * TO_ROUNDING


class DualPoint(NamedTuple):
    """The unsimplified Lagrangian, evaluated at a dual point."""

    multipliers: dict[Block, Array]
    value: float  # the bound, with the primal objective's sign
    error: float  # the worst relative violation of a condition, or of a slope being 0
    mismatch: float  # between `value` and the simplified dual's objective, relative to their terms


def in_lagrangian(derivation: Derivation, evaluator: Evaluator, u: Values) -> DualPoint:
    """Evaluate the Lagrangian at the dual's variables `u`, with the multipliers that they fix."""
    lagrangian = derivation.lagrangian
    values = derivation.all_multipliers(evaluator, u)

    @cache
    def sized_at() -> Values:
        """A removed multiplier, such as μ = C − α, is as uncertain as the terms of its formula."""
        kept = padded(values)
        sizes = {x: evaluator.size(e, kept) for x, e in derivation.removed.items() if e.terms}
        return {**kept, **{x: np.copysign(size, values[x]) for x, size in sizes.items()}}

    def error_of(constraint: Constraint) -> float:
        if (quick := violation(evaluator, constraint, values, values).worst) <= TO_ROUNDING / 2:
            return quick
        return min(
            max(violation(evaluator, c, values, sized_at()).worst for c in form)
            for form in _equivalent_forms(constraint, evaluator)
        )

    if not np.isfinite(constant := evaluator.value(lagrangian.constant, values)):
        # A formula that should give 0, on the edge of an atom's domain, may miss it by rounding.
        noise = {x: TO_ROUNDING * np.abs(size) for x, size in sized_at().items()}
        values = {x: np.where(np.abs(v) <= noise[x], 0, v) for x, v in values.items()}
        constant = evaluator.value(lagrangian.constant, values)
    slopes = (Constraint("", s, "==", Expr(s.shape)) for s in lagrangian.slopes.values() if s.terms)
    error = max(map(error_of, [*lagrangian.conditions, *slopes]), default=0.0)
    value = lagrangian.description.sign * float(constant)
    printed = float(evaluator.value(derivation.dual.objective, u))
    mismatch = 0.0
    if value != printed:
        size = evaluator.size(lagrangian.constant, values)
        size += evaluator.size(derivation.dual.objective, u)
        mismatch = float(np.nan_to_num(ratio(abs(value - printed), size), nan=np.inf))
    multipliers = {}
    for block, weight in lagrangian.weights.items():
        if weight.terms:
            multipliers[block] = evaluator.value(weight, values)
        else:
            like = lagrangian.description.blocks[block]
            multipliers[block] = np.zeros(evaluator.length(like)).reshape(like.shape)
    return DualPoint(multipliers, value, error, mismatch)


def _equivalent_forms(constraint: Constraint, evaluator: Evaluator) -> Iterator[list[Constraint]]:
    """Σcⱼφ(xⱼ) is 0 if c is 0, and also if Kc is."""
    yield [constraint]
    if space := (e := constraint.expr).space:
        products = (e.through(MatMul(p, False, e.shape[1:])) for p in evaluator.span(space))
        yield [Constraint("", Kc, "==", Expr(Kc.shape)) for Kc in products]
