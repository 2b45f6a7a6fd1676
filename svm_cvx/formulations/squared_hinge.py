"""The SVM with the squared hinge loss."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx import recover
from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.squared_hinge import SquaredHinge


def squared_hinge_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the squared-hinge SVM. ξ ≥ 0 is not needed: a negative ξ is never optimal.

        minimise    ½‖w‖² + Σ Cᵢξᵢ²
        subject to  yᵢ(wᵀφ(xᵢ) + b) ≥ 1 − ξᵢ

    Examples
    --------
    >>> squared_hinge_primal([[-1], [1]], [0, 1]).solve().w.round(6)
    array([0.8])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    model = Model if data.hard else SquaredHinge
    return builtin("squared_hinge_primal", state_primal, model, data)


def state_primal(data: TrainingSet) -> Statement:
    f = data.function()
    xi = 0 if data.hard else cp.Variable(data.n_rows, name="xi")
    # cp.pos tells CVXPY that C ≥ 0, which it cannot know of a Parameter declared without a sign.
    loss = 0 if data.hard else cp.pos(data.C) @ cp.square(xi)

    objective = cp.Minimize(f.squared_norm / 2 + loss)
    constraints = {
        "margin": cp.multiply(data.y, f(data.X)) >= 1 - xi,  # its multiplier is alpha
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
    """State the dual of `squared_hinge_primal`: α has no upper bound, but a quadratic penalty.

        maximise    Σαᵢ − ½ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ) − Σ αᵢ²/(4Cᵢ)
        subject to  Σαᵢyᵢ = 0,  αᵢ ≥ 0

    Examples
    --------
    >>> squared_hinge_dual([[-1], [1]], [0, 1]).solve().alpha.round(6)
    array([0.4, 0.4])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    model = Model if data.hard else SquaredHinge
    return builtin("squared_hinge_dual", state_dual, model, data)


def state_dual(data: TrainingSet) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    coef = cp.multiply(data.y, alpha)
    ridge = 0 if data.hard else cp.sum(cp.square(alpha) / (4 * cp.pos(data.C)))

    objective = cp.Maximize(cp.sum(alpha) - squared_norm(data, coef) / 2 - ridge)
    constraints = {
        "balance": data.y @ alpha == 0,  # its multiplier is b
        "nonnegative": alpha >= 0,
    }
    return Statement(
        objective, constraints, lambda: {"beta": recover.beta_from_alpha(alpha.value, data.y)}
    )
