"""ε-insensitive regression."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data.training import TrainingSet, regression_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Named, Statement, builtin
from svm_cvx.qp.models.regression import Regression


def svr_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    epsilon: float = 0.1,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the flattest function f(x) = wᵀφ(x) + b that keeps the targets y within ε.

        minimise    ½‖w‖² + Σ Cᵢ(ξᵢ + ξᵢ*)
        subject to  yᵢ − f(xᵢ) ≤ ε + ξᵢ,  f(xᵢ) − yᵢ ≤ ε + ξᵢ*,  ξᵢ, ξᵢ* ≥ 0

    The solution's `dual_coef` is α − α*, its `alpha` |α − α*|, and its `slack` ξ + ξ*.

    Examples
    --------
    >>> svr_primal([[0], [2]], [0, 3], C=10, epsilon=0.5).solve().predict([[0], [2]]).round(6)
    array([0.5, 2.5])
    """
    data = regression_set(X, y, C, sample_weight, kernel)
    return builtin("svr_primal", state_primal, Regression, data, epsilon=epsilon)


def state_primal(data: TrainingSet, epsilon: float) -> Statement:
    f = data.function()
    xi = 0 if data.hard else cp.Variable(data.n_rows, name="xi")
    xi_star = 0 if data.hard else cp.Variable(data.n_rows, name="xi_star")
    epsilon = Named(epsilon, "epsilon")

    constraints = {
        "margin": data.y - f(data.X) <= epsilon + xi,  # its multiplier is alpha
        "margin_star": f(data.X) - data.y <= epsilon + xi_star,  # and this one's is alpha_star
    }
    if data.hard:
        return Statement(cp.Minimize(f.squared_norm / 2), constraints)
    constraints |= {"slack": xi >= 0, "slack_star": xi_star >= 0}
    return Statement(cp.Minimize(f.squared_norm / 2 + data.C @ (xi + xi_star)), constraints)


def svr_dual(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    epsilon: float = 0.1,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the dual of `svr_primal`. With β = α − α*:

        maximise    Σyᵢβᵢ − εΣ(αᵢ + αᵢ*) − ½ΣΣ βᵢβⱼK(xᵢ, xⱼ)
        subject to  Σβᵢ = 0,  0 ≤ αᵢ, αᵢ* ≤ Cᵢ

    Examples
    --------
    >>> svr_dual([[0], [2]], [0, 3], C=10, epsilon=0.5).solve().dual_coef.round(6)
    array([-0.5,  0.5])
    """
    data = regression_set(X, y, C, sample_weight, kernel)
    return builtin("svr_dual", state_dual, Regression, data, epsilon=epsilon)


def state_dual(data: TrainingSet, epsilon: float) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    alpha_star = cp.Variable(data.n_rows, name="alpha_star")
    beta = alpha - alpha_star
    epsilon = Named(epsilon, "epsilon")

    objective = cp.Maximize(
        data.y @ beta - epsilon * cp.sum(alpha + alpha_star) - squared_norm(data, beta) / 2
    )
    constraints = {
        "balance": cp.sum(beta) == 0,  # its multiplier is b
        "nonnegative": alpha >= 0,
        "nonnegative_star": alpha_star >= 0,
    }
    if not data.hard:
        constraints |= {"box": alpha <= data.C, "box_star": alpha_star <= data.C}
    return Statement(objective, constraints, lambda: {"beta": beta.value})
