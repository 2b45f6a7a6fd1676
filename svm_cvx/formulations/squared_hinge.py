"""The SVM whose slack is charged by its square."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.data import TrainingSet, training_set
from svm_cvx.formulations.terms import squared_norm, weight_vector
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.squared_hinge import SquaredHinge
from svm_cvx.typesetting import Blackboard, Row


def squared_hinge_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the squared-hinge SVM. ξ ≥ 0 is not needed: a negative ξ never pays.

        minimise    ½‖w‖² + Σ Cᵢξᵢ²
        subject to  yᵢ(wᵀφ(xᵢ) + b) ≥ 1 − ξᵢ

    Examples
    --------
    >>> squared_hinge_primal([[-1], [1]], [0, 1]).solve().w.round(6)
    array([0.8])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    model = Model if data.hard else SquaredHinge
    return Standard("squared_hinge_primal", state_primal, model, PRIMAL, data)


def state_primal(data: TrainingSet) -> Statement:
    w = weight_vector(data)
    b = cp.Variable(name="b")
    xi = 0 if data.hard else cp.Variable(data.n_rows, name="xi")
    loss = 0 if data.hard else cp.pos(data.C) @ cp.square(xi)  # pos: a Parameter may have no sign

    objective = cp.Minimize(w.squared_norm / 2 + loss)
    constraints = {
        "margin": cp.multiply(data.y, w.scores + b) >= 1 - xi,  # its multiplier is alpha
    }
    return Statement(objective, constraints)


def squared_hinge_dual(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the dual of `squared_hinge_primal`: the box is gone, and K gains a ridge.

        maximise    Σαᵢ − ½ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ) − Σ αᵢ²/(4Cᵢ)
        subject to  Σαᵢyᵢ = 0,  αᵢ ≥ 0

    Examples
    --------
    >>> squared_hinge_dual([[-1], [1]], [0, 1]).solve().alpha.round(6)
    array([0.4, 0.4])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    model = Model if data.hard else SquaredHinge
    return Standard("squared_hinge_dual", state_dual, model, DUAL, data)


def state_dual(data: TrainingSet) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    coef = cp.multiply(data.y, alpha)
    ridge = 0 if data.hard else cp.inv_pos(4 * data.C) @ cp.square(alpha)

    objective = cp.Maximize(cp.sum(alpha) - squared_norm(data, coef) / 2 - ridge)
    constraints = {
        "balance": data.y @ alpha == 0,  # its multiplier is b
        "nonnegative": alpha >= 0,
    }
    return Statement(objective, constraints, recover=lambda: {"beta": coef.value})


PRIMAL = Blackboard(
    "min",
    r"w, b[[, \xi]]",
    r"\tfrac12 \lVert w \rVert^2[[ + \sum_i C_i \xi_i^2]]",
    {"margin": Row(r"y_i (w^\top \phi(x_i) + b)", r"\ge", r"1[[ - \xi_i]]", r"\alpha_i")},
    {
        "w": r"w = \sum_i \alpha_i y_i \phi(x_i)",
        "b": r"\sum_i \alpha_i y_i = 0",
        r"[[\xi_i]]": r"\alpha_i = 2 C_i \xi_i",
    },
    where=r"w = \sum_j \beta_j \phi(x_j)",
)

DUAL = Blackboard(
    "max",
    r"\alpha",
    r"\sum_i \alpha_i - \tfrac12 \sum_i \sum_j \alpha_i \alpha_j y_i y_j K(x_i, x_j)"
    r"[[ - \sum_i \frac{\alpha_i^2}{4 C_i}]]",
    {
        "balance": Row(r"\sum_i \alpha_i y_i", "=", "0", "b"),
        "nonnegative": Row(r"\alpha_i", r"\ge", "0", r"\eta_i"),
    },
    {
        r"\alpha_i": r"y_i \big(\sum_j \alpha_j y_j K(x_i, x_j) + b\big) = 1 + \eta_i"
        r"[[ - \alpha_i / (2 C_i)]]"
    },
)
