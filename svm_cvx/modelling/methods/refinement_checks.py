"""Check that a built-in model's refined answer is what its CVXPY problem and recovery gave.

Each check returns a `Condition`, whose residual is comparable with a relative error in the
objective. A distance between two answers is therefore squared: the objective is flat at its
optimum.

A solver finds accurately only what the objective is sensitive to, so α may be inaccurate with a
tiny C, and w with a huge C. A recovered value therefore passes if it is near the optimum, or if it
leaves no duality gap.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Condition, ratio, worst_error
from svm_cvx.core.data.training import is_centrable
from svm_cvx.core.solution import Solution
from svm_cvx.modelling.scaling.builtin import Rescaler
from svm_cvx.qp.bounds import STATIONARITY
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.qp.spaces import CANCELLED, KernelSpace
from svm_cvx.symbolic.duality.lagrangian import Lagrangian
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.terms import Expr
from svm_cvx.symbolic.problem import ConvexProblem

# A solver's b may be off by this many times the error that its w makes in f.
_B_NOISE = 30

# The constraints that must be written as equalities. Their multipliers may have either sign, so an
# inequality gives the right answer only on some data.
_EQUALITIES = ("balance", "total", "positive_hull", "negative_hull", "expansion")


def before_refinement(
    rescaler: Rescaler,
    raw: Point,
    value: float,
    exact: Point,
    solution: Solution,
    dual_side: bool,
    tolerance: float,
) -> list[Condition]:
    """Check the solver's optimal `value`, its own variables, and what was recovered from them."""
    model = rescaler.model
    if dual_side:
        # The solver's own α, paired with the refined (w, b), must still pass the certificate.
        # Stationarity is left out: with a large C, Σαᵢyᵢφ(xᵢ) cancels to far below α's noise.
        mixed = model.certify(exact._replace(alpha=raw.alpha), tolerance).certificate
        own = max(v for name, v in mixed.residuals.items() if name != STATIONARITY)
        recovery = _hyperplane_error(model, raw, exact, rescaler.spread, tolerance)
    else:
        # The solver's own (w, b), paired with the refined α, must leave no gap. In regression with
        # C = ∞, a point just outside the tube makes the gap infinite, so the residuals are used
        # instead.
        mixed = model.certify(raw._replace(alpha=exact.alpha), tolerance).certificate
        own = mixed.gap if math.isfinite(mixed.gap) else max(mixed.residuals.values())
        recovery = 0.0
    recovery = max(recovery, _alpha_error(model, raw, exact, rescaler.spread, tolerance))
    size = abs(solution.objective)
    if not size:  # nothing can be relative to an optimum of 0, so use the data's scale
        size = math.prod(model.scales(rescaler.spread))
        own = abs(mixed.primal - mixed.dual) / size
    drift = float(ratio(abs(value - solution.objective), size))
    return [
        Condition("statement", "the CVXPY problem has the model's optimum", max(drift, own)),
        Condition("recovery", "the recovered w, b and α fit that optimum", recovery),
    ]


def in_original_scale(
    problem: ConvexProblem,
    reported: Callable[[float], float],
    answer: Assignment,
    solution: Solution,
    tolerance: float,
) -> Condition:
    """Check the KKT conditions of `problem` itself, of which only a centred copy was solved."""
    description = problem.description
    evaluator, lagrangian = Evaluator(description), Lagrangian(description)
    values = dict(answer.values)
    errors = [0.0]

    def relative(error: Array, expr: Expr) -> float:
        return float(ratio(error.max(), evaluator.size(expr, values).max()))

    for constraint in description.effective_constraints:
        g = evaluator.value(constraint.expr, values)
        multiplier = answer.multipliers[constraint.name]
        values[lagrangian.weights[constraint.name].bare] = multiplier  # type: ignore[index]
        if constraint.relation == "==":
            errors.append(relative(np.abs(g), constraint.expr))
        elif constraint.name in _EQUALITIES:
            errors.append(1.0)
        else:
            errors += [
                relative(g, constraint.expr),
                float(ratio(-multiplier.min(), abs(multiplier).max())),
            ]
    for slope in lagrangian.explicit_slopes().values():
        if slope.terms and all(term.leaf in values for term in slope.terms if term.leaf):
            errors.append(relative(np.abs(evaluator.value(slope, values)), slope))

    value = float(evaluator.value(description.objective, values))
    if math.isfinite(value):
        noise = CANCELLED * float(evaluator.size(description.objective, values, nested=True))
        ends = sorted(reported(value + side * noise) for side in (-1, 1))
        drift = max(ends[0] - solution.objective, solution.objective - ends[1], 0)
        errors.append(float(ratio(drift, abs(solution.objective))))
    statement = "the answer meets the KKT conditions on the unscaled data"
    return Condition("as stated", statement, max(errors) ** 2)


def _alpha_error(model: Model, raw: Point, exact: Point, spread: float, tolerance: float) -> float:
    """Return how far the recovered α is from any optimal α, since that may not be unique."""
    program, space, total = model.program, model.space, float(exact.alpha.sum())
    if not total:
        return 0.0
    mixed = model.certify(exact._replace(alpha=raw.alpha), tolerance).certificate
    kept = ("box", "balance", "margin complementarity", "slack complementarity")
    change = raw.alpha - exact.alpha
    moved = space.evaluate(space.expand(program.coef(change))).norm2
    distance = max(
        *(mixed.residuals.get(name, 0.0) for name in kept),
        math.sqrt(moved) / (total * spread),
        float(ratio(abs(program.target @ change), np.abs(program.target) @ exact.alpha)),
    )
    return min(distance**2, worst_error(mixed))


def _hyperplane_error(
    model: Model, raw: Point, exact: Point, spread: float, tolerance: float
) -> float:
    """Return how far the recovered w and b are from being optimal."""
    space, evaluation = model.space, model.certify(exact, tolerance)
    scores, raw_scores = evaluation.values.scores, space.evaluate(raw.w).scores
    height = max(float(np.abs(model.program.target).max()), float(np.ptp(scores)))
    height = height or float(np.abs(scores).max())

    # Where the terms of Σαᵢyᵢφ(xᵢ) cancel, small errors in α make large ones in w. So w also passes
    # if it equals that sum for the solver's own α.
    implied = space.evaluate(space.expand(model.program.coef(raw.alpha))).scores
    rounding = CANCELLED * float(np.abs(raw.alpha).sum()) * spread**2
    noise = float(np.ptp(raw_scores - scores))
    w_error = min(
        ratio(noise, np.ptp(scores) + math.sqrt(tolerance) * height),
        ratio(max(np.ptp(raw_scores - implied) - rounding, 0), np.ptp(implied)),
    )

    # b was recovered from that w, so it is allowed an error in proportion to that of w.
    intercepts = raw.intercepts
    if isinstance(space, KernelSpace) and is_centrable(model.data):  # the solver saw φ − mean φ
        intercepts = intercepts + (raw_scores - scores)[space.rows].mean()
    low, high = model.intercept_ranges(exact, evaluation).T
    outside = np.maximum(
        np.maximum(low - intercepts, intercepts - high) - _B_NOISE * noise, 0
    ).max()
    b_error = float(ratio(outside, max(height, np.abs(exact.intercepts).max())))
    gap = abs(model.certify(exact._replace(intercepts=intercepts), tolerance).certificate.gap)
    return max(float(w_error) ** 2, min(b_error**2, gap))
