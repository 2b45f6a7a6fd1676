"""The kernel dual."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.data import TrainingSet, training_set
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.base import Model
from svm_cvx.typesetting import Blackboard, Row


def kernel_dual(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> Formulation:
    """State the SVM over the multipliers α, where the rows meet only in K(xᵢ, xⱼ).

        maximise    Σαᵢ − ½ΣΣ αᵢαⱼyᵢyⱼK(xᵢ, xⱼ)
        subject to  Σαᵢyᵢ = 0,  0 ≤ αᵢ ≤ Cᵢ

    Parameters
    ----------
    X, y, C, sample_weight
        As in `soft_margin_primal`.
    kernel
        A kernel object, or a callable (X, Z) -> matrix. Any but `Linear()` takes at most
        5,000 rows.

    Examples
    --------
    >>> from svm_cvx import Polynomial
    >>> xor = [[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, -1, -1]
    >>> kernel_dual(*xor, kernel=Polynomial(2, coef0=1)).solve().alpha.round(6)
    array([0.125, 0.125, 0.125, 0.125])
    """
    data = training_set(X, y, C, sample_weight, kernel)
    return Standard("kernel_dual", state, Model, MATH, data)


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
    return Statement(objective, constraints, recover=lambda: {"beta": coef.value})


MATH = Blackboard(
    "max",
    r"\alpha",
    r"\sum_i \alpha_i - \tfrac12 \sum_i \sum_j \alpha_i \alpha_j y_i y_j K(x_i, x_j)",
    {
        "balance": Row(r"\sum_i \alpha_i y_i", "=", "0", "b"),
        "nonnegative": Row(r"\alpha_i", r"\ge", "0", r"\eta_i"),
        "box": Row(r"\alpha_i", r"\le", "C_i", r"\xi_i"),
    },
    {r"\alpha_i": r"y_i \big(\sum_j \alpha_j y_j K(x_i, x_j) + b\big) = 1 + \eta_i[[ - \xi_i]]"},
)
