"""ν-SVC, in which ν bounds the share of margin errors and of support vectors."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.data import TrainingSet, training_set
from svm_cvx.formulations.terms import squared_norm, weight_vector
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.nu import NuClassification
from svm_cvx.typesetting import Blackboard, Row


def nu_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    nu: float = 0.5,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State ν-SVC over (w, b) and the height ρ of the margin.

        minimise    ½‖w‖² − νρ + Σ uᵢξᵢ
        subject to  yᵢ(wᵀφ(xᵢ) + b) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    uᵢ is the row's share of the total weight, 1/n without weights. At most a share ν of the rows
    has slack, and at least that share are support vectors. As in scikit-learn, the solution's
    w, b, α and ξ are divided by ρ, which puts the margins at f = ±1.

    Examples
    --------
    >>> nu_primal([[0], [1], [3], [4]], [0, 0, 1, 1], nu=0.25).solve().w.round(6)
    array([1.])
    """
    data = training_set(X, y, 1.0, sample_weight, kernel)
    return Standard("nu_primal", state_primal, NuClassification, PRIMAL, data, nu=nu)


def state_primal(data: TrainingSet, nu: float) -> Statement:
    w = weight_vector(data)
    b = cp.Variable(name="b")
    rho = cp.Variable(name="rho")
    xi = cp.Variable(data.n_rows, name="xi")
    u = data.weights / data.weights.sum()

    objective = cp.Minimize(w.squared_norm / 2 - nu * rho + u @ xi)
    constraints = {
        "margin": cp.multiply(data.y, w.scores + b) >= rho - xi,  # its multiplier is alpha
        "slack": xi >= 0,
    }
    return Statement(objective, constraints, recover=lambda: {"unit": rho.value})


def nu_dual(
    X: ArrayLike,
    y: ArrayLike,
    *,
    nu: float = 0.5,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the dual of `nu_primal`: the nearest points of two reduced convex hulls.

        maximise    −½ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)
        subject to  Σαᵢyᵢ = 0,  Σαᵢ = ν,  0 ≤ αᵢ ≤ uᵢ

    Examples
    --------
    >>> nu_dual([[0], [1], [3], [4]], [0, 0, 1, 1], nu=0.25).solve().support
    array([1, 2])
    """
    data = training_set(X, y, 1.0, sample_weight, kernel)
    return Standard("nu_dual", state_dual, NuClassification, DUAL, data, nu=nu)


def state_dual(data: TrainingSet, nu: float) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    coef = cp.multiply(data.y, alpha)
    u = data.weights / data.weights.sum()

    objective = cp.Maximize(-squared_norm(data, coef) / 2)
    constraints = {
        "balance": data.y @ alpha == 0,  # its multiplier is b
        "total": nu - cp.sum(alpha) == 0,  # its multiplier is rho
        "nonnegative": alpha >= 0,
        "box": alpha <= u,
    }
    return Statement(
        objective,
        constraints,
        lambda: {"beta": coef.value, "unit": constraints["total"].dual_value},
    )


_NOTATION = r"u_i = \text{the share of row } i \text{ in the total weight}"

PRIMAL = Blackboard(
    "min",
    r"w, b, \rho, \xi",
    r"\tfrac12 \lVert w \rVert^2 - \nu \rho + \sum_i u_i \xi_i",
    {
        "margin": Row(r"y_i (w^\top \phi(x_i) + b)", r"\ge", r"\rho - \xi_i", r"\alpha_i"),
        "slack": Row(r"\xi_i", r"\ge", "0", r"\mu_i"),
    },
    {
        "w": r"w = \sum_i \alpha_i y_i \phi(x_i)",
        "b": r"\sum_i \alpha_i y_i = 0",
        r"\rho": r"\sum_i \alpha_i = \nu",
        r"\xi_i": r"\alpha_i + \mu_i = u_i",
    },
    where=r"w = \sum_j \beta_j \phi(x_j)",
    notation=_NOTATION,
)

DUAL = Blackboard(
    "max",
    r"\alpha",
    r"-\tfrac12 \sum_i \sum_j \alpha_i \alpha_j y_i y_j K(x_i, x_j)",
    {
        "balance": Row(r"\sum_i \alpha_i y_i", "=", "0", "b"),
        "total": Row(r"\nu - \sum_i \alpha_i", "=", "0", r"\rho"),
        "nonnegative": Row(r"\alpha_i", r"\ge", "0", r"\eta_i"),
        "box": Row(r"\alpha_i", r"\le", "u_i", r"\xi_i"),
    },
    {r"\alpha_i": r"y_i \big(\sum_j \alpha_j y_j K(x_i, x_j) + b\big) = \rho + \eta_i - \xi_i"},
    notation=_NOTATION,
)
