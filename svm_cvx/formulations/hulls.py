"""The hard margin as the nearest points of two convex hulls."""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np

from svm_cvx._util.arrays import Array, ArrayLike
from svm_cvx.data import TrainingSet, training_set
from svm_cvx.formulations.terms import squared_norm
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.modelling import Formulation, Standard, Statement
from svm_cvx.qp.models.hulls import Hulls
from svm_cvx.typesetting import Blackboard, Row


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
    return Standard("hull_dual", state, Hulls, MATH, training_set(X, y, math.inf, kernel=kernel))


def state(data: TrainingSet) -> Statement:
    weight = cp.Variable(data.n_rows, name="lambda")
    distance2 = squared_norm(data, cp.multiply(data.y, weight))

    objective = cp.Minimize(distance2)
    constraints = {
        "positive_hull": cp.sum(weight[data.y > 0]) == 1,
        "negative_hull": cp.sum(weight[data.y < 0]) == 1,
        "nonnegative": weight >= 0,
    }

    def recover() -> dict[str, Array]:
        factor = 2 / np.float64(distance2.value)
        up, down = constraints["positive_hull"].dual_value, constraints["negative_hull"].dual_value
        alpha = factor * weight.value
        return {
            "objective": factor,
            "alpha": alpha,
            "beta": data.y * alpha,
            "b": factor * (up - down) / 4,
        }

    return Statement(objective, constraints, recover)


MATH = Blackboard(
    "min",
    r"\lambda",
    r"\Big\lVert \sum_{y_i = 1} \lambda_i \phi(x_i) "
    r"- \sum_{y_i = -1} \lambda_i \phi(x_i) \Big\rVert^2",
    {
        "positive_hull": Row(r"\sum_{y_i = 1} \lambda_i", "=", "1", r"\tau_{1}"),
        "negative_hull": Row(r"\sum_{y_i = -1} \lambda_i", "=", "1", r"\tau_{-1}"),
        "nonnegative": Row(r"\lambda_i", r"\ge", "0", r"\eta_i"),
    },
    {r"\lambda_i": r"2 y_i \sum_j \lambda_j y_j K(x_i, x_j) + \tau_{y_i} = \eta_i"},
)
