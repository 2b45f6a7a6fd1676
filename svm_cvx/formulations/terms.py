"""The quadratic term ‖w‖² of every dual, in a form that CVXPY accepts as convex."""

from __future__ import annotations

import cvxpy as cp

from svm_cvx.core.data import TrainingSet
from svm_cvx.core.kernels import Linear


def squared_norm(data: TrainingSet, coef: cp.Expression) -> cp.Expression:
    """Return ‖Σ coefᵢφ(xᵢ)‖² = coefᵀ K coef."""
    if isinstance(data.kernel, Linear):
        return cp.sum_squares(data.X.T @ coef)  # no n × n matrix
    # Skip CVXPY's PSD test, which refuses most valid Gram matrices. `data.gram` does its own.
    return cp.quad_form(coef, data.gram, assume_PSD=True)
