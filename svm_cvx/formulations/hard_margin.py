"""The hard-margin primal."""

from __future__ import annotations

import math

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.base import Model


def hard_margin_primal(
    X: ArrayLike,
    y: ArrayLike,
) -> Formulation:
    """State the widest margin that separates two classes.

        minimise    ½‖w‖²
        subject to  yᵢ(wᵀxᵢ + b) ≥ 1

    Parameters
    ----------
    X
        One row per point: lists, NumPy, pandas or SciPy sparse.
    y
        Any two labels. The larger is +1.

    Examples
    --------
    >>> solution = hard_margin_primal([[0, 0], [4, 0], [0, 2]], [-1, 1, 1]).solve()
    >>> solution.w.round(6), round(solution.b, 6)
    (array([0.5, 1. ]), -1.0)
    """
    data = training_set(X, y, math.inf)
    return builtin("hard_margin_primal", state, Model, data)


def state(data: TrainingSet) -> Statement:
    w = cp.Variable(data.n_features, name="w")
    b = cp.Variable(name="b")

    objective = cp.Minimize(cp.sum_squares(w) / 2)
    constraints = {
        "margin": cp.multiply(data.y, data.X @ w + b) >= 1,  # its multiplier is alpha
    }
    return Statement(objective, constraints)
