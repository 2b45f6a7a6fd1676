"""The linear SVM with an L1 penalty, which is a linear program."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.data import TrainingSet, training_set
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.l1 import L1
from svm_cvx.typesetting import Blackboard, Row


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
    return Standard("l1_primal", state_primal, L1, PRIMAL, training_set(X, y, C, sample_weight))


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
    return Standard("l1_dual", state_dual, L1, DUAL, training_set(X, y, C, sample_weight))


def state_dual(data: TrainingSet) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    v = data.X.T @ cp.multiply(data.y, alpha)
    upper, lower = v <= 1, v >= -1  # their multipliers are the two parts of w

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


PRIMAL = Blackboard(
    "min",
    r"w, b[[, \xi]]",
    r"\lVert w \rVert_1[[ + \sum_i C_i \xi_i]]",
    {
        "margin": Row(r"y_i (w^\top x_i + b)", r"\ge", r"1[[ - \xi_i]]", r"\alpha_i"),
        "slack": Row(r"\xi_i", r"\ge", "0", r"\mu_i"),
    },
    {
        "w": r"\sum_i \alpha_i y_i x_i \in \partial \lVert w \rVert_1",
        "b": r"\sum_i \alpha_i y_i = 0",
        r"[[\xi_i]]": r"\alpha_i + \mu_i = C_i",
    },
)

DUAL = Blackboard(
    "max",
    r"\alpha",
    r"\sum_i \alpha_i",
    {
        "at_most_1": Row(r"\sum_i \alpha_i y_i x_{ij}", r"\le", "1", "w_j^+"),
        "at_least_minus_1": Row(r"\sum_i \alpha_i y_i x_{ij} + 1", r"\ge", "0", "w_j^-"),
        "balance": Row(r"\sum_i \alpha_i y_i", "=", "0", "b"),
        "nonnegative": Row(r"\alpha_i", r"\ge", "0", r"\eta_i"),
        "box": Row(r"\alpha_i", r"\le", "C_i", r"\xi_i"),
    },
    {r"\alpha_i": r"y_i \big((w^+ - w^-)^\top x_i + b\big) = 1 + \eta_i[[ - \xi_i]]"},
)
