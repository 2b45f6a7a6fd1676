"""The representer primal."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.core.kernels.mercer import require_gram_fits
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.base import Model


def representer_primal(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the primal with w = Σβⱼφ(xⱼ), so that it takes a kernel.

        minimise    ½βᵀKβ + Σ Cᵢξᵢ
        subject to  yᵢ((Kβ)ᵢ + b) ≥ 1 − ξᵢ,  ξᵢ ≥ 0

    This is not the dual. β is free in sign, and need not equal yα when K is singular.

    Parameters
    ----------
    X, y, C, kernel, sample_weight
        As in `kernel_dual`, with at most 5,000 rows for every kernel.

    Examples
    --------
    >>> from svm_cvx import Gaussian
    >>> primal = representer_primal([[0], [1], [2]], [0, 1, 0], C=10, kernel=Gaussian(sigma=1))
    >>> primal.solve().predict([[0.9], [2.5]])
    array([1, 0])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    require_gram_fits(data.n_rows, "Use svm_cvx.fit or, for the linear kernel, soft_margin_primal.")
    return builtin("representer_primal", state, Model, data)


def state(data: TrainingSet) -> Statement:
    beta = cp.Variable(data.n_rows, name="beta")
    b = cp.Variable(name="b")
    xi = 0 if data.hard else cp.Variable(data.n_rows, name="xi")

    constraints = {}
    if isinstance(data.kernel, Linear):  # K = XXᵀ would square the condition number
        w = cp.Variable(data.n_features, name="w")
        constraints["expansion"] = w == data.X.T @ beta
        beta_K_beta, K_beta = cp.sum_squares(w), data.X @ w
    else:
        beta_K_beta, K_beta = squared_norm(data, beta), data.gram @ beta

    constraints["margin"] = cp.multiply(data.y, K_beta + b) >= 1 - xi  # its multiplier is alpha
    if data.hard:
        return Statement(cp.Minimize(beta_K_beta / 2), constraints)
    constraints["slack"] = xi >= 0
    return Statement(cp.Minimize(beta_K_beta / 2 + data.C @ xi), constraints)
