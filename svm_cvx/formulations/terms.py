"""Two expressions that every kernel formulation needs, written so that solvers can take them."""

from __future__ import annotations

from typing import NamedTuple

import cvxpy as cp

from svm_cvx.data import TrainingSet
from svm_cvx.kernels import Linear


class Weights(NamedTuple):
    """A weight vector in feature space."""

    squared_norm: cp.Expression  # ‖w‖²
    scores: cp.Expression  # wᵀφ(xᵢ) for each row


def squared_norm(data: TrainingSet, coef: cp.Expression) -> cp.Expression:
    """Return ‖Σ coefᵢφ(xᵢ)‖² = coefᵀ K coef."""
    if isinstance(data.kernel, Linear):
        return cp.sum_squares(data.X.T @ coef)  # no n × n matrix
    # CVXPY's own test refuses most valid Gram matrices. `data.gram` has passed ours.
    return cp.quad_form(coef, data.gram, assume_PSD=True)


def weight_vector(data: TrainingSet) -> Weights:
    """Return the variable w or, for a kernel, w = Σβⱼφ(xⱼ) over the variable β."""
    if isinstance(data.kernel, Linear):
        w = cp.Variable(data.n_features, name="w")
        return Weights(cp.sum_squares(w), data.X @ w)
    beta = cp.Variable(data.n_rows, name="beta")
    return Weights(squared_norm(data, beta), data.gram @ beta)
