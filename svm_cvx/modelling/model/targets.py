"""Compare a loss with y, to find the sign, the scale and the zero of the decision function.

A problem may be written in terms of −f, or 2f, or f minus a constant. An entry's *threshold* is the
value of the score at which the entry is 0: yᵢ for the hinge, and yᵢ ± ε for a regression's tube.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.solution.solution import class_margins
from svm_cvx.modelling.model.entries import OBJECTIVE, NoModel
from svm_cvx.modelling.model.loss import SAME, Loss, extremes_by, is_constant
from svm_cvx.modelling.model.roles import Roles
from svm_cvx.symbolic.expressions.linear_maps import Scale

# Scores that vary by less than this share of their size are constant, but for a solver's noise.
_FLAT = 1e-6


def to_decision_function(
    roles: Roles, scores: Array, dual_coef: Array | None, *, keep_scale: bool
) -> tuple[float, float]:
    """Return the (a, c) for which the decision function is a·(score − c).

    `dual_coef` belongs to the `scores` as they stand. With `keep_scale`, a classifier's a is ±1;
    otherwise it puts the margins at ±1.
    """
    loss, task = roles.loss, roles.loss.data.task
    if task == "multiclass":
        _require_a_column_for_each_class(loss)
        return 1.0, 0.0
    if loss.threshold is None:
        return 1.0 if task == "regression" else _sign(loss, scores, dual_coef), 0.0
    if task == "regression":
        return _regression(loss, roles.has_intercept)
    sign, (y, middle) = _sign(loss, scores, dual_coef), _middle_thresholds(loss)
    if task == "one-class":
        if not is_constant(middle):
            raise NoModel("the loss holds each score against a number of its own")
        return sign, float(middle[0])
    if y.min() == y.max():
        raise NoModel("the loss holds the training rows of one class only")
    if has_own_margins(loss):
        # yᵢf(xᵢ) ≥ mᵢ gives each point its own margin, which is fine. But in yᵢ(f(xᵢ) + cᵢ) ≥ 1 the
        # cᵢ is a part of the prediction, and is unknown at new points.
        if (sign * y * middle).min() < 0 or any(
            len(names) > 1 and "y" in names for names in _factors_of_constants(loss)
        ):
            raise NoModel("the loss adds a different constant to each score")
        return sign, 0.0
    high, low = sign * middle[y > 0][0], sign * middle[y < 0][0]
    margin, centre = (high - low) / 2, (high + low) / 2
    if abs(centre) <= SAME * abs(margin):
        return sign / (1 if keep_scale or margin <= 0 else margin), 0.0
    is_usual = abs(margin - 1) <= SAME or abs(margin) <= SAME * abs(centre)
    straddles = high > 0 > low or (high >= 0 >= low and loss.is_inequality.all())
    if straddles and (roles.has_intercept or not is_usual):  # uneven margins
        return sign, 0.0
    if not is_usual:
        raise NoModel("the loss holds the two classes against numbers that are not ±1")
    return sign, sign * centre  # the intercept is a fixed number


def has_a_scale(loss: Loss) -> bool:
    """Return whether constants in the loss fix the scale of f, as the 1 of the hinge does."""
    return loss.threshold is not None and loss.data.task != "one-class" and any(loss.threshold)


def has_own_margins(loss: Loss) -> bool:
    """Return whether the margin varies within a class, as in yᵢf(xᵢ) ≥ mᵢ."""
    if loss.threshold is None or loss.data.task != "classification":
        return False
    y, middle = _middle_thresholds(loss)
    return not (is_constant(middle[y > 0]) and is_constant(middle[y < 0]))


def _factors_of_constants(loss: Loss) -> list[list[str]]:
    """Return the names of the arrays that are multiplied in each constant term of the loss."""
    terms = (term for key, term in loss.entries.terms() if key in loss.keys and term.leaf is None)
    arrays = ([s.datum for s in term.maps if isinstance(s, Scale) and s.at] for term in terms)
    return [[datum.name for datum in own] for own in arrays if len(set(own)) == len(own)]


def _require_a_column_for_each_class(loss: Loss) -> None:
    """Require that the loss favours, at each point, the column with the number of its class.

    An entry s·f + c with c > 0 pushes f in the direction of −s, with the weight c. A one-sided
    entry with c = 0 gets a tiny weight, so that it decides only where the others tie.
    """
    entries, data = loss.entries, loss.data
    one_sided = entries.among({*entries.inequalities, OBJECTIVE})
    small = _FLAT * (np.abs(entries.constants).max() or 1)
    favour = -((entries.constants + small * one_sided) @ loss.slopes).reshape(-1, loss.k)
    counted = (data.weights > 0) & (np.ptp(favour, axis=1) > 0)
    if not counted.any() or (class_margins(data.y, favour)[counted] <= 0).any():
        raise NoModel(
            "its loss does not show that the columns of its scores are the classes, in the order "
            "of data.classes"
        )


def _middle_thresholds(loss: Loss) -> tuple[Array, Array]:
    """Return y for the points in the loss, and the middle of each one's thresholds."""
    assert loss.point is not None
    assert loss.threshold is not None
    points = np.flatnonzero(np.bincount(loss.point))
    low, high = (end[points] for end in extremes_by(loss.point, loss.threshold))
    middle = np.where(np.abs(low + high) <= SAME * np.abs(high), 0, (low + high) / 2)
    return loss.data.y[points], middle


def _sign(loss: Loss, scores: Array, dual_coef: Array | None) -> float:
    """Return 1 if the loss asks for high scores in the class +1, and otherwise −1."""
    data = loss.data
    vote = 0.0 if dual_coef is None else float(np.sum(data.y * dual_coef))  # this is Σα
    vote = vote if dual_coef is None or abs(vote) > _FLAT * np.abs(dual_coef).sum() else 0.0
    if loss.point is not None and loss.slope is not None and loss.threshold is not None:
        y = data.y[loss.point]
        if loss.is_inequality.all() and is_constant(np.sign(y * loss.slope)):
            return float(-np.sign(y[0] * loss.slope[0]))
        if data.task == "one-class":
            return -1.0 if vote < 0 else 1.0
        if (y * loss.threshold).min() >= 0 or (y * loss.threshold).max() <= 0:
            vote = float(y @ loss.threshold) or vote
    covariance = float(np.sum((data.y - data.y.mean(axis=0)) * scores))
    noise = _FLAT * float(np.abs(scores).sum())
    if vote < 0 and covariance > noise:
        raise NoModel("the loss does not show which sign of the score means which label")
    return -1.0 if vote < 0 or (vote == 0 and covariance < -noise) else 1.0


def _regression(loss: Loss, has_intercept: bool) -> tuple[float, float]:
    """Return the (a, c) for which a·(score − c) predicts y, from the loss's thresholds."""
    assert loss.slope is not None
    assert loss.threshold is not None
    targets = loss.data.y[loss.point]
    # The targets are used as they are if f = y costs nothing. The tube may then have any shape.
    excess = np.sign(loss.slope) * (targets - loss.threshold)
    excess = np.where(loss.is_inequality, excess, np.abs(excess))
    holds_y = any("y" in names for names in _factors_of_constants(loss))
    if holds_y and excess.max() <= SAME * np.abs(targets).max():
        return 1.0, 0.0
    y, middle = _middle_thresholds(loss)
    if holds_y and has_intercept and is_constant(middle - y) and loss.is_inequality.any():
        return 1.0, 0.0  # a bound on the targets, such as each function of a twin SVR is
    factors = [1.0, -1.0]
    if y.any() and is_constant(middle[y != 0] / y[y != 0]):
        factors.append(float(middle @ y / (y @ y)))
    if len(np.unique(y)) > 2:  # then a line through all the targets is no coincidence
        factors.append(float(np.cov(y, middle)[0, 1] / np.var(y, ddof=1)))
    size = SAME * np.abs(loss.threshold).max()
    for factor in factors:
        rest = middle - factor * y
        if np.ptp(rest) <= size and (factor in (1, -1) or np.ptp(middle) > size):
            return 1 / factor, float(rest.mean()) if abs(rest.mean()) > size else 0.0
    raise NoModel("the loss holds the scores against other numbers than the targets y")
