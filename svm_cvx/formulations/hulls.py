"""The hard margin as the nearest points of two convex hulls."""

from __future__ import annotations

import math

import cvxpy as cp

from svm_cvx import recover
from svm_cvx.core.arrays import Array, ArrayLike
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.modelling import Formulation, Statement, builtin
from svm_cvx.qp.models.hulls import Hulls


def hull_dual(X: ArrayLike, y: ArrayLike, *, kernel: KernelLike = Linear()) -> Formulation:
    """State the search for the nearest points of the two classes' convex hulls.

        minimise    δ² = ‖Σ₊ λᵢφ(xᵢ) − Σ₋ λᵢφ(xᵢ)‖²
        subject to  Σ₊ λᵢ = 1,  Σ₋ λᵢ = 1,  λᵢ ≥ 0

    The hard-margin hyperplane bisects the segment between them. The solution is given in the
    SVM's terms: α = 2λ/δ², and the objective is ½‖w‖² = 2/δ².

    Examples
    --------
    >>> solution = hull_dual([[0, 0], [4, 0], [0, 2]], [-1, 1, 1]).solve()
    >>> solution.alpha.round(6)
    array([0.625, 0.125, 0.5  ])
    """
    return builtin("hull_dual", state, Hulls, training_set(X, y, math.inf, kernel=kernel))


def state(data: TrainingSet) -> Statement:
    weight = cp.Variable(data.n_rows, name="lambda")
    distance2 = squared_norm(data, cp.multiply(data.y, weight))

    objective = cp.Minimize(distance2)
    constraints = {
        "positive_hull": cp.sum(weight[data.y > 0]) == 1,
        "negative_hull": cp.sum(weight[data.y < 0]) == 1,
        "nonnegative": weight >= 0,
    }

    def hyperplane() -> dict[str, Array]:
        """Return the SVM's α, β and b, from λ and the multipliers of the two sums."""
        # With v = Σλᵢyᵢφ(xᵢ), w = factor·v. Stationarity in λ gives vᵀφ(x) = −up/2 at the support
        # vectors of class +1, and down/2 at those of −1. b puts f = 0 midway between the two.
        factor = 2 / float(distance2.value)
        up, down = constraints["positive_hull"].dual_value, constraints["negative_hull"].dual_value
        alpha = factor * weight.value
        return {
            "alpha": alpha,
            "beta": recover.beta_from_alpha(alpha, data.y),
            "b": factor * (up - down) / 4,
        }

    return Statement(objective, constraints, hyperplane, reported=_half_squared_norm)


def _half_squared_norm(distance2: float) -> float:
    """Return ½‖w‖², given δ²."""
    return 2 / distance2 if distance2 > 0 else math.inf
