"""The one-class SVM, which separates most points from the origin of feature space."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data.training import TrainingSet, unlabelled_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Named, Statement, builtin
from svm_cvx.qp.models.nu import OneClass


def one_class_primal(
    X: ArrayLike,
    *,
    nu: float = 0.5,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the one-class SVM. f(x) = wᵀφ(x) − ρ is negative for at most a share ν of the points.

        minimise    ½‖w‖² − νWρ + Σ uᵢξᵢ
        subject to  wᵀφ(xᵢ) ≥ ρ − ξᵢ,  ξᵢ ≥ 0

    uᵢ is the point's weight and W their sum, so 1 and n without weights. That is scikit-learn's
    scaling. The solution's `b` is −ρ, and it predicts +1 for an inlier and −1 for an outlier.

    Examples
    --------
    >>> from svm_cvx import Gaussian
    >>> primal = one_class_primal([[0], [1], [2]], nu=0.5, kernel=Gaussian(sigma=2))
    >>> primal.solve().predict([[1], [9]])
    array([ 1, -1])
    """
    data = unlabelled_set(X, 1.0, sample_weight, kernel)
    return builtin("one_class_primal", state_primal, OneClass, data, nu=nu)


def state_primal(data: TrainingSet, nu: float) -> Statement:
    f = data.function(intercept=False)  # the intercept is −ρ
    rho = cp.Variable(name="rho")
    xi = cp.Variable(data.n_rows, name="xi")
    nu, u, W = _constants(data, nu)

    objective = cp.Minimize(f.squared_norm / 2 - nu * W * rho + u @ xi)
    constraints = {
        "margin": f(data.X) >= rho - xi,  # its multiplier is alpha
        "slack": xi >= 0,
    }
    return Statement(objective, constraints)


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
    return builtin("one_class_dual", state_dual, OneClass, data, nu=nu)


def state_dual(data: TrainingSet, nu: float) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    nu, u, W = _constants(data, nu)

    objective = cp.Maximize(-squared_norm(data, alpha) / 2)
    constraints = {
        "balance": cp.sum(alpha) == nu * W,  # its multiplier is b = −ρ
        "nonnegative": alpha >= 0,
        "box": alpha <= u,
    }
    return Statement(objective, constraints, lambda: {"beta": alpha.value})


def _constants(data: TrainingSet, nu: float) -> tuple[Named, Named, Named]:
    meaning = r"u_i = \text{the weight of row } i, \quad W = \sum_i u_i"
    return (
        Named(nu, "nu"),
        Named(data.weights, "u", meaning),
        Named(data.weights.sum(), "W", meaning),
    )
