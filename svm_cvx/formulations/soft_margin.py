"""The soft-margin primal."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.formulations import hard_margin
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.base import Model


def soft_margin_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the SVM over the hyperplane (w, b), with a penalty on every margin violation.

        minimise    ½‖w‖² + Σ Cᵢξᵢ
        subject to  yᵢ(wᵀxᵢ + b) ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Parameters
    ----------
    X, y
        The points, and any two labels.
    C
        The penalty on slack: a positive number, `math.inf` for the hard margin, or a
        `cp.Parameter`.
    sample_weight
        One non-negative weight per row. Cᵢ is C times the weight.

    Examples
    --------
    >>> solution = soft_margin_primal([[0], [1], [4], [3], [5], [9]], [0, 0, 0, 1, 1, 1]).solve()
    >>> solution.slack.round(6)
    array([0. , 0. , 1.5, 1. , 0. , 0. ])
    """
    data = training_set(X, y, C, sample_weight)
    return builtin("soft_margin_primal", hard_margin.state if data.hard else state, Model, data)


def state(data: TrainingSet) -> Statement:
    w = cp.Variable(data.n_features, name="w")
    b = cp.Variable(name="b")
    xi = cp.Variable(data.n_rows, name="xi")

    objective = cp.Minimize(cp.sum_squares(w) / 2 + data.C @ xi)
    constraints = {
        "margin": cp.multiply(data.y, data.X @ w + b) >= 1 - xi,  # its multiplier is alpha
        "slack": xi >= 0,
    }
    return Statement(objective, constraints)
