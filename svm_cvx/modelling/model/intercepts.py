"""Find b, whatever it is called and however the statement is turned or scaled.

In a primal, an intercept is any variable that is added to f wherever the loss uses f. In a dual,
it is the multiplier of whatever holds Σαᵢyᵢ in place.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svm_cvx import recover
from svm_cvx.core.arrays import Array, dense
from svm_cvx.core.data.training import f_columns
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.model.scores import coefficients_in, score_slopes, weights_of
from svm_cvx.modelling.model.specification import Stated
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import MatMul
from svm_cvx.symbolic.expressions.terms import Variable

# Coefficients that a statement computes agree to this, relatively, if they are meant to be equal.
_SAME_COEFFICIENT = 1e-9

# And two vectors in a solver's answer to this.
_SAME_ANSWER = 1e-4


def primal_intercept(stated: Stated, evaluator: Evaluator, answer: Assignment) -> Any:
    """Return b, or None if the statement has neither a variable b nor a loss on f."""
    w, columns = weights_of(stated), f_columns(stated.data)
    named = next((x for x in answer.values if x.name == "b"), None)
    if named and named.function:
        return answer.values[named]
    slopes = score_slopes(stated, evaluator, w, own_points=False)
    if own := score_slopes(stated, evaluator, w, own_points=True):
        slopes = {block: slopes[block] for block in own}
    if not slopes:
        return answer.values[named] if named else None

    blocks, b, unexplained = stated.description.blocks, np.zeros(columns), []
    shift = np.vstack([dense(slope) for slope in slopes.values()])
    for x in answer.values:
        if x is w or x.function or math.prod(x.shape) != b.size:
            continue
        own_slope = np.vstack([dense(coefficients_in(evaluator, blocks[k], x)) for k in slopes])
        if factor := _ratio(own_slope, shift, _SAME_COEFFICIENT):
            b = b + factor * answer.values[x].reshape(columns)
        elif x is named:
            b = b + answer.values[x].reshape(columns)
        elif stated.data.task == "classification" and _ratio(own_slope.ravel(), stated.data.y):
            unexplained.append(x.name)
    if unexplained:
        raise InputError(
            f"The variable {unexplained[0]!r} looks like an intercept, but its sign cannot be read "
            "from the statement. Name it b, with f(x) = wᵀx + b, or let `recover` return b."
        )
    return b


def dual_intercept(
    stated: Stated, evaluator: Evaluator, answer: Assignment, w: Array | None, beta: Array | None
) -> Any:
    """Return b from the multipliers, or 0 if nothing holds Σαᵢyᵢ in place."""
    data, blocks = stated.data, stated.description.blocks
    balance = answer.multipliers.get("balance")
    per_point = [x for x in answer.values if x.shape in [(data.n_rows,), (data.n_rows, 1)]]
    per_point.sort(key=lambda x: (x.name != "alpha", x.name != "beta", x.cvxpy.id))
    if f_columns(data) or not per_point:
        return np.zeros(f_columns(data)) if balance is None else balance

    alpha = per_point[0]
    slopes = {
        block: dense(coefficients_in(evaluator, expr, alpha))[0]
        for block, expr in blocks.items()
        if math.prod(expr.shape) == 1 and not expr.per_feature and block in answer.multipliers
    }
    signs = _signs_of(stated, alpha, list(slopes.values()))
    found = [
        recover.b_from_balance(answer.multipliers[block].item(), signs, slope)
        for block, slope in slopes.items()
        if slope.any() and _is_constant_by_class(slope, signs)
    ]
    if not found:
        return 0.0 if balance is None else balance
    return sum(found) / _objective_scale(stated, evaluator, answer, alpha, signs, w, beta)


def _signs_of(stated: Stated, alpha: Variable, slopes: list[Array]) -> Array:
    """Return y if the variable is α, or ones if it carries the signs itself, as β does."""
    data = stated.data
    follows_y = any(_is_constant_by_class(s, data.y) and np.ptp(s) for s in slopes)
    is_alpha = alpha.name == "alpha" or (alpha.name != "beta" and follows_y)
    return data.y if data.task == "classification" and is_alpha else np.ones(data.n_rows)


def _objective_scale(
    stated: Stated,
    evaluator: Evaluator,
    answer: Assignment,
    alpha: Variable,
    signs: Array,
    w: Array | None,
    beta: Array | None,
) -> float:
    """Return the factor by which the objective, and so every multiplier, exceeds the textbook's.

    The textbook's −½‖w‖² has the slope −yᵢwᵀφ(xᵢ) in αᵢ, and its Σαᵢ has the slope 1.
    """
    description, data = stated.description, stated.data
    linear = -description.sign * dense(coefficients_in(evaluator, description.objective, alpha))[0]
    by_sum = _ratio(linear, np.ones(len(linear))) if data.task == "classification" else 0.0
    slope = np.zeros(data.n_rows)
    for block, expr in description.blocks.items():
        meets_data = expr.only(lambda term: any(isinstance(s, MatMul) for s in term.maps))
        if meets_data.terms and block in answer.multipliers:
            multiplier = answer.multipliers[block]
            multiplier = evaluator.gram(expr.space) @ multiplier if expr.space else multiplier
            slope += coefficients_in(evaluator, meets_data, alpha).T @ multiplier.ravel()
    by_norm = 0.0
    if slope.any() and not (w is None and beta is None):
        scores = data.gram @ np.asarray(beta) if w is None else data.X @ w
        by_norm = _ratio(slope, signs * scores, _SAME_ANSWER)
    if not by_norm > 0:
        return by_sum if by_sum > 0 else 1.0
    exact = (s for s in (1.0, by_sum) if math.isclose(s, by_norm, rel_tol=_SAME_ANSWER))
    return next(exact, by_norm)


def _is_constant_by_class(slope: Array, signs: Array) -> bool:
    spread = max(np.ptp(slope[signs == label]) for label in np.unique(signs))
    return bool(spread <= _SAME_COEFFICIENT * np.abs(slope).max())


def _ratio(first: Array, second: Array, tolerance: float = _SAME_COEFFICIENT) -> float:
    """Return the r for which first = r·second, or 0 if there is none."""
    if first.shape != second.shape or not second.any():
        return 0.0
    largest = np.abs(second).argmax()
    r = float(first.flat[largest] / second.flat[largest])
    return r if np.abs(first - r * second).max() <= tolerance * np.abs(first).max() else 0.0
