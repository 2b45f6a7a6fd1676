"""The linear SVM with an L1 penalty, which is a linear program."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.l1 import L1


def l1_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the SVM that picks few features. Its w need not be unique.

        minimise    ‖w‖₁ + Σ Cᵢξᵢ
        subject to  yᵢ(wᵀxᵢ + b) ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    Examples
    --------
    >>> l1_primal([[-2, -1], [2, 1]], [0, 1]).solve().w.round(6)
    array([0.5, 0. ])
    """
    return builtin("l1_primal", state_primal, L1, training_set(X, y, C, sample_weight))


def state_primal(data: TrainingSet) -> Statement:
    w = cp.Variable(data.n_features, name="w")
    b = cp.Variable(name="b")
    margins = cp.multiply(data.y, data.X @ w + b)
    if data.hard:
        return Statement(cp.Minimize(cp.norm1(w)), {"margin": margins >= 1})

    xi = cp.Variable(data.n_rows, name="xi")
    objective = cp.Minimize(cp.norm1(w) + data.C @ xi)
    return Statement(objective, {"margin": margins >= 1 - xi, "slack": xi >= 0})


def l1_dual(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the dual of `l1_primal`. Here w is a multiplier, not Σαᵢyᵢxᵢ.

        maximise    Σαᵢ
        subject to  −1 ≤ Σαᵢyᵢxᵢⱼ ≤ 1,  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ

    Examples
    --------
    >>> l1_dual([[-2, -1], [2, 1]], [0, 1]).solve().w.round(6)
    array([0.5, 0. ])
    """
    return builtin("l1_dual", state_dual, L1, training_set(X, y, C, sample_weight))


def state_dual(data: TrainingSet) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    v = data.X.T @ cp.multiply(data.y, alpha)
    upper, lower = v <= 1, v >= -1  # their multipliers are the positive and negative parts of w

    constraints = {
        "at_most_1": upper,
        "at_least_minus_1": lower,
        "balance": data.y @ alpha == 0,  # its multiplier is b
        "nonnegative": alpha >= 0,
    }
    if not data.hard:
        constraints["box"] = alpha <= data.C
    return Statement(
        cp.Maximize(cp.sum(alpha)), constraints, lambda: {"w": upper.dual_value - lower.dual_value}
    )
