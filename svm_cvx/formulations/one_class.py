"""The one-class SVM, which separates most rows from the origin of feature space."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.data.training import TrainingSet, unlabelled_set
from svm_cvx.formulations.terms import squared_norm, weight_vector
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.nu import OneClass
from svm_cvx.typesetting import Blackboard, Row


def one_class_primal(
    X: ArrayLike,
    *,
    nu: float = 0.5,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the one-class SVM. f(x) = wᵀφ(x) − ρ is negative for at most a share ν of the rows.

        minimise    ½‖w‖² − νWρ + Σ uᵢξᵢ
        subject to  wᵀφ(xᵢ) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    uᵢ is the row's weight and W their sum, so 1 and n without weights. That is scikit-learn's
    scaling. The solution's `b` is −ρ, and it predicts +1 for an inlier and −1 for an outlier.

    Examples
    --------
    >>> from svm_cvx import Gaussian
    >>> primal = one_class_primal([[0], [1], [2]], nu=0.5, kernel=Gaussian(sigma=2))
    >>> primal.solve().predict([[1], [9]])
    array([ 1, -1])
    """
    data = unlabelled_set(X, 1.0, sample_weight, kernel)
    return Standard("one_class_primal", state_primal, OneClass, PRIMAL, data, nu=nu)


def state_primal(data: TrainingSet, nu: float) -> Statement:
    w = weight_vector(data)
    rho = cp.Variable(name="rho")
    xi = cp.Variable(data.n_rows, name="xi")
    u = data.weights

    objective = cp.Minimize(w.squared_norm / 2 - nu * u.sum() * rho + u @ xi)
    constraints = {
        "margin": w.scores >= rho - xi,  # its multiplier is alpha
        "slack": xi >= 0,
    }
    return Statement(objective, constraints, recover=lambda: {"b": -rho.value})


def one_class_dual(
    X: ArrayLike,
    *,
    nu: float = 0.5,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the dual of `one_class_primal`: the reduced hull's nearest point to the origin.

        maximise    −½ΣΣ αᵢαⱼK(xᵢ, xⱼ)
        subject to  Σαᵢ = νW,  0 ≤ αᵢ ≤ uᵢ

    Examples
    --------
    >>> one_class_dual([[1], [2], [3]], nu=0.5).solve().alpha.round(6)
    array([1. , 0.5, 0. ])
    """
    data = unlabelled_set(X, 1.0, sample_weight, kernel)
    return Standard("one_class_dual", state_dual, OneClass, DUAL, data, nu=nu)


def state_dual(data: TrainingSet, nu: float) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    u = data.weights

    objective = cp.Maximize(-squared_norm(data, alpha) / 2)
    constraints = {
        "balance": cp.sum(alpha) == nu * u.sum(),  # its multiplier is b = −ρ
        "nonnegative": alpha >= 0,
        "box": alpha <= u,
    }
    return Statement(objective, constraints, recover=lambda: {"beta": alpha.value})


_NOTATION = r"u_i = \text{the weight of row } i, \quad W = \sum_i u_i"

PRIMAL = Blackboard(
    "min",
    r"w, \rho, \xi",
    r"\tfrac12 \lVert w \rVert^2 - \nu W \rho + \sum_i u_i \xi_i",
    {
        "margin": Row(r"w^\top \phi(x_i)", r"\ge", r"\rho - \xi_i", r"\alpha_i"),
        "slack": Row(r"\xi_i", r"\ge", "0", r"\mu_i"),
    },
    {
        "w": r"w = \sum_i \alpha_i \phi(x_i)",
        r"\rho": r"\sum_i \alpha_i = \nu W",
        r"\xi_i": r"\alpha_i + \mu_i = u_i",
    },
    where=r"w = \sum_j \beta_j \phi(x_j)",
    notation=_NOTATION,
)

DUAL = Blackboard(
    "max",
    r"\alpha",
    r"-\tfrac12 \sum_i \sum_j \alpha_i \alpha_j K(x_i, x_j)",
    {
        "balance": Row(r"\sum_i \alpha_i", "=", r"\nu W", "b"),
        "nonnegative": Row(r"\alpha_i", r"\ge", "0", r"\eta_i"),
        "box": Row(r"\alpha_i", r"\le", "u_i", r"\xi_i"),
    },
    {r"\alpha_i": r"\sum_j \alpha_j K(x_i, x_j) + b = \eta_i - \xi_i"},
    notation=_NOTATION,
)
