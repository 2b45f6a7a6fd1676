"""Recover w, b, α and ξ from either side's answer.

A solver returns the variables of the problem that it was given, and a multiplier for each
constraint. The other problem's variables are among those multipliers, or follow from the KKT
conditions. Every function takes and returns plain arrays, with labels of −1 and +1.

>>> import cvxpy as cp, numpy as np
>>> X, y, C = np.array([[0], [1], [4], [3], [5], [9.0]]), np.array([-1, -1, -1, 1, 1, 1]), 1
>>> alpha = cp.Variable(6)
>>> objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2)
>>> balance = y @ alpha == 0
>>> _ = cp.Problem(objective, [balance, alpha >= 0, alpha <= C]).solve(cp.CLARABEL)
>>> w = w_from_beta(beta_from_alpha(alpha.value, y), X)
>>> b = b_from_balance(balance.dual_value, y)
>>> w.round(4), round(b, 4), xi_from_f(X @ w + b, y).round(4)
(array([0.5]), -1.5, array([0. , 0. , 1.5, 1. , 0. , 0. ]))
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, ArrayLike, as_matrix, as_number, as_vector
from svm_cvx.core.errors import InputError

__all__ = ["alpha_from_margin", "b_from_balance", "beta_from_alpha", "w_from_beta", "xi_from_f"]


def alpha_from_margin(multiplier: ArrayLike, y: ArrayLike, slope: ArrayLike | None = None) -> Array:
    """Return α from the primal, given the `dual_value` of its margin constraint.

    For yᵢf(xᵢ) ≥ 1 − ξᵢ, α is that multiplier. CVXPY's multiplier belongs to the constraint as it
    was written, so it changes if the constraint is scaled, or if an equality's sides are swapped.
    With the constraint as g ≤ 0 or g = 0, pass `slope` = ∂gᵢ/∂f(xᵢ), which is −yᵢ by default.

    >>> alpha_from_margin([0.25, 0.25], [-1, 1], slope=[2, -2])  # 2yᵢf(xᵢ) ≥ 2
    array([0.5, 0.5])
    """
    y = _signs(y)
    slope = -y if slope is None else as_vector(slope, "slope", len(y), "label")
    return np.asarray(-y * slope * as_vector(multiplier, "multiplier", len(y), "label") + 0.0)


def beta_from_alpha(alpha: ArrayLike, y: ArrayLike) -> Array:
    """Return βᵢ = αᵢyᵢ. Stationarity in w says that w = Σβᵢφ(xᵢ), so f(x) = ΣβᵢK(xᵢ, x) + b.

    >>> beta_from_alpha([0.5, 0.5], [-1, 1])
    array([-0.5,  0.5])
    """
    y = _signs(y)
    return np.asarray(as_vector(alpha, "alpha", len(y), "label") * y + 0.0)


def w_from_beta(beta: ArrayLike, X: ArrayLike) -> Array:
    """Return w = Σβᵢxᵢ, for the linear kernel.

    >>> w_from_beta([-0.5, 0.5], [[0], [2]])
    array([1.])
    """
    X = as_matrix(X)
    return np.asarray(as_vector(beta, "beta", X.shape[0]) @ X)


def b_from_balance(multiplier: float, y: ArrayLike, slope: ArrayLike | None = None) -> float:
    """Return b from the dual, given the `dual_value` of its balance constraint.

    For `y @ alpha == 0`, b is that multiplier. For any other way to write it, pass `slope`, the
    coefficient of each αᵢ in the left side minus the right. The dual's Lagrangian holds
    b·Σαᵢyᵢ, so if `slope` is c·y, b is c times the multiplier. In general c is the mean of
    slopeᵢ·yᵢ within each class, averaged over the classes.

    >>> b_from_balance(-0.75, [-1, 1], slope=[2, -2])  # 2α₀ == 2α₁
    1.5
    """
    y = _signs(y)
    slope = y if slope is None else as_vector(slope, "slope", len(y), "label")
    along_y = np.mean([(slope * y)[y == label].mean() for label in np.unique(y)])
    return as_number(multiplier, "multiplier") * float(along_y)


def xi_from_f(f: ArrayLike, y: ArrayLike) -> Array:
    """Return ξᵢ = max(0, 1 − yᵢf(xᵢ)), the least slack that meets each margin constraint.

    >>> xi_from_f([-2, 0.25], [-1, 1])
    array([0.  , 0.75])
    """
    y = _signs(y)
    return np.asarray(np.maximum(1 - y * as_vector(f, "f", len(y), "label"), 0))


def _signs(y: ArrayLike) -> Array:
    signs = as_vector(y, "y", np.size(y), "point")
    if not np.isin(signs, (-1, 1)).all():
        raise InputError(
            f"y has the label {signs[np.abs(signs) != 1][0]:g}; these formulas need −1 and +1. "
            "Use training_set(X, y).y."
        )
    return signs
