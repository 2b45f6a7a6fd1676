"""ν-SVC, in which ν bounds the fraction of margin errors above, and of support vectors below."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx import recover
from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Named, Statement, builtin
from svm_cvx.qp.models.nu import NuClassification


def nu_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    nu: float = 0.5,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State ν-SVC over (w, b) and ρ, the functional margin.

        minimise    ½‖w‖² − νρ + Σ uᵢξᵢ
        subject to  yᵢ(wᵀφ(xᵢ) + b) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    uᵢ is the point's share of the total weight, 1/n without weights. At most a share ν of the
    points has slack, and at least that share are support vectors. As in scikit-learn, the
    solution's w, b, α and ξ are divided by ρ, which puts the margins at f = ±1.

    Examples
    --------
    >>> nu_primal([[0], [1], [3], [4]], [0, 0, 1, 1], nu=0.25).solve().w.round(6)
    array([1.])
    """
    data = training_set(X, y, 1.0, sample_weight, kernel)
    return builtin("nu_primal", state_primal, NuClassification, data, nu=nu)


def state_primal(data: TrainingSet, nu: float) -> Statement:
    f = data.function()
    rho = cp.Variable(name="rho")
    xi = cp.Variable(data.n_rows, name="xi")
    nu, u = _constants(data, nu)

    objective = cp.Minimize(f.squared_norm / 2 - nu * rho + u @ xi)
    constraints = {
        "margin": cp.multiply(data.y, f(data.X)) >= rho - xi,  # its multiplier is alpha
        "slack": xi >= 0,
    }
    return Statement(objective, constraints, rho=lambda: rho.value)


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
    return builtin("nu_dual", state_dual, NuClassification, data, nu=nu)


def state_dual(data: TrainingSet, nu: float) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    coef = cp.multiply(data.y, alpha)
    nu, u = _constants(data, nu)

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
        lambda: {"beta": recover.beta_from_alpha(alpha.value, data.y)},
        rho=lambda: constraints["total"].dual_value,
    )


def _constants(data: TrainingSet, nu: float) -> tuple[Named, Named]:
    share = r"u_i = \text{the share of row } i \text{ in the total weight}"
    return Named(nu, "nu"), Named(data.weights / data.weights.sum(), "u", share)
