"""The kernel dual."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx import recover
from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.base import Model


def kernel_dual(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the SVM over the multipliers α, in which the points appear only through K(xᵢ, xⱼ).

        maximise    Σαᵢ − ½ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)
        subject to  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ

    Parameters
    ----------
    X, y, C, sample_weight
        As in `soft_margin_primal`.
    kernel
        A kernel object, or a callable (X, Z) -> matrix. With any but `Linear()`, `solve` takes
        at most 5,000 rows, and `fit` more.

    Examples
    --------
    >>> from svm_cvx import Polynomial
    >>> xor = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1]
    >>> kernel_dual(*xor, kernel=Polynomial(2, coef0=1)).solve().alpha.round(6)
    array([0.125, 0.125, 0.125, 0.125])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    return builtin("kernel_dual", state, Model, data)


def state(data: TrainingSet) -> Statement:
    alpha = cp.Variable(data.n_rows, name="alpha")
    coef = cp.multiply(data.y, alpha)  # w = Σ αᵢyᵢφ(xᵢ)

    objective = cp.Maximize(cp.sum(alpha) - squared_norm(data, coef) / 2)
    constraints = {
        "balance": data.y @ alpha == 0,  # its multiplier is b
        "nonnegative": alpha >= 0,
    }
    if not data.hard:
        constraints["box"] = alpha <= data.C  # its multiplier is xi
    return Statement(
        objective, constraints, lambda: {"beta": recover.beta_from_alpha(alpha.value, data.y)}
    )
