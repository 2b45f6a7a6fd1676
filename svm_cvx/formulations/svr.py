"""ε-insensitive regression."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.data.training import TrainingSet, regression_set
from svm_cvx.formulations.terms import squared_norm, weight_vector
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.regression import Regression
from svm_cvx.typesetting import Blackboard, Row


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

    The solution's `dual_coef` is α − α*, its `alpha` the size of that, and its `slack` ξ + ξ*.

    Examples
    --------
    >>> svr_primal([[0], [2]], [0, 3], C=10, epsilon=0.5).solve().predict([[0], [2]]).round(6)
    array([0.5, 2.5])
    """
    data = regression_set(X, y, C, sample_weight, kernel)
    return Standard("svr_primal", state_primal, Regression, PRIMAL, data, epsilon=epsilon)


def state_primal(data: TrainingSet, epsilon: float) -> Statement:
    w = weight_vector(data)
    b = cp.Variable(name="b")
    xi = 0 if data.hard else cp.Variable(data.n_rows, name="xi")
    xi_star = 0 if data.hard else cp.Variable(data.n_rows, name="xi_star")
    f = w.scores + b

    constraints = {
        "margin": data.y - f <= epsilon + xi,  # its multiplier is alpha
        "margin_star": f - data.y <= epsilon + xi_star,  # and this one's is alpha_star
    }
    if data.hard:
        return Statement(cp.Minimize(w.squared_norm / 2), constraints)
    constraints |= {"slack": xi >= 0, "slack_star": xi_star >= 0}
    return Statement(cp.Minimize(w.squared_norm / 2 + data.C @ (xi + xi_star)), constraints)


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
    return Standard("svr_dual", state_dual, Regression, DUAL, data, epsilon=epsilon)


def state_dual(data: TrainingSet, epsilon: float) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    alpha_star = cp.Variable(data.n_rows, name="alpha_star")
    beta = alpha - alpha_star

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
    return Statement(objective, constraints, recover=lambda: {"beta": beta.value})


_F = r"w^\top \phi(x_i)"
PRIMAL = Blackboard(
    "min",
    r"w, b[[, \xi, \xi^*]]",
    r"\tfrac12 \lVert w \rVert^2[[ + \sum_i C_i (\xi_i + \xi_i^*)]]",
    {
        "margin": Row(f"y_i - {_F} - b", r"\le", r"\varepsilon[[ + \xi_i]]", r"\alpha_i"),
        "margin_star": Row(f"{_F} + b - y_i", r"\le", r"\varepsilon[[ + \xi_i^*]]", r"\alpha_i^*"),
        "slack": Row(r"\xi_i", r"\ge", "0", r"\mu_i"),
        "slack_star": Row(r"\xi_i^*", r"\ge", "0", r"\mu_i^*"),
    },
    {
        "w": r"w = \sum_i (\alpha_i - \alpha_i^*) \phi(x_i)",
        "b": r"\sum_i (\alpha_i - \alpha_i^*) = 0",
        r"[[\xi_i]]": r"\alpha_i + \mu_i = C_i",
        r"[[\xi_i^*]]": r"\alpha_i^* + \mu_i^* = C_i",
    },
    where=r"w = \sum_j \beta_j \phi(x_j)",
)

_G = r"\sum_j (\alpha_j - \alpha_j^*) K(x_i, x_j)"
DUAL = Blackboard(
    "max",
    r"\alpha, \alpha^*",
    r"\sum_i y_i (\alpha_i - \alpha_i^*) - \varepsilon \sum_i (\alpha_i + \alpha_i^*)"
    rf" - \tfrac12 \sum_i (\alpha_i - \alpha_i^*) {_G}",
    {
        "balance": Row(r"\sum_i (\alpha_i - \alpha_i^*)", "=", "0", "b"),
        "nonnegative": Row(r"\alpha_i", r"\ge", "0", r"\eta_i"),
        "nonnegative_star": Row(r"\alpha_i^*", r"\ge", "0", r"\eta_i^*"),
        "box": Row(r"\alpha_i", r"\le", "C_i", r"\xi_i"),
        "box_star": Row(r"\alpha_i^*", r"\le", "C_i", r"\xi_i^*"),
    },
    {
        r"\alpha_i": rf"y_i - {_G} - b = \varepsilon - \eta_i[[ + \xi_i]]",
        r"\alpha_i^*": rf"{_G} + b - y_i = \varepsilon - \eta_i^*[[ + \xi_i^*]]",
    },
)
