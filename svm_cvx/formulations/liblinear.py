"""The problems of LIBLINEAR, and so of scikit-learn's `LinearSVC` and `LinearSVR`.

LIBLINEAR appends a constant feature of value `scaling` (its option -B, and scikit-learn's
`intercept_scaling`). That feature's weight is b/scaling, and is penalised like any other.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.data import TrainingSet
from svm_cvx.modelling import Formulation


def liblinear_primal(
    data: TrainingSet,
    *,
    scaling: float | None,
    squared: bool = False,
    l1: bool = False,
    epsilon: float = 0.0,
) -> Formulation:
    """State LIBLINEAR's primal for `data.task`. With `scaling=None` it has no intercept."""
    f = data.function(intercept=scaling is not None)
    scores, bias_weight = f(data.X), f.b / (scaling or 1)
    if l1:
        penalty = cp.norm1(f.w) + (cp.abs(bias_weight) if scaling else 0)
    else:
        penalty = (f.squared_norm + (cp.sum_squares(bias_weight) if scaling else 0)) / 2

    loss: Any
    if data.task == "multiclass":  # Crammer and Singer's multiclass hinge loss
        own = 1.0 * (data.y[:, None] == np.arange(scores.shape[1]))
        loss = cp.max(scores + 1 - own, axis=1) - scores[np.arange(data.n_rows), data.y]
    elif data.task == "regression":
        loss = cp.pos(cp.abs(data.y - scores) - epsilon)
    else:
        loss = cp.pos(1 - cp.multiply(data.y, scores))
    objective = penalty + data.C @ (cp.square(loss) if squared else loss)
    return Formulation(data, cp.Minimize(objective), {}, name="LIBLINEAR's problem")
