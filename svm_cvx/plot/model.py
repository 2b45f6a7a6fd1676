"""What the figures need to know of a fitted SVM, from a `Solution` or from an estimator."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.data.training import Task
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.solution.solution import Solution, roles_of, training_of

# Relative tolerance for comparing y·f(x) at the free support vectors, with each other and with 1.
_ON_MARGIN = 1e-3


@dataclass(frozen=True, eq=False)
class DrawnModel:
    """A decision function, and the points to draw with it. A number that is not known is NaN."""

    task: Task
    decision: Callable[[Matrix], Array]  # f, with a column for each class if there are many
    classes: NDArray[Any] | None
    n_features: int
    columns: tuple[Any, ...] | None  # the features' names

    X: Matrix | None  # None if the model has not kept its points
    y: Array  # ±1, class numbers from 0, or regression targets
    alpha: Array
    upper: Array  # the bound on each α
    roles: NDArray[np.str_]  # "inactive" (α = 0), "free", "bounded" or "ignored" (weight 0)

    stored_f: Array | None = None  # `decision` at the points, if that need not be computed
    w: Array | None = None  # only if f(x) = wᵀx + b in these coordinates
    margin: float = math.nan
    epsilon: float = math.nan
    has_margins: bool = True  # False if f, from a user's `predict`, is not the f in the loss
    precomputed: bool = False
    only_support: bool = False  # whether the points are only the support vectors
    by_vote: bool = False  # whether `decision` is just 1 for the predicted class, and else 0

    @classmethod
    def of(cls, solution: Solution) -> DrawnModel:
        """Read a solution. One that has no data, or cannot predict, raises its own error."""
        training = training_of(solution)
        # A `predict` with several outputs has no stored f. Nor has a missing model, which raises.
        stored_f = None if np.isnan(training.f).all() else training.f
        if stored_f is None:
            solution.decision_function(np.zeros((1, training.n_features)))
        has_margins = training.f_in_loss and stored_f is not None and not _other_margin(solution)
        return cls(
            training.task,
            solution.decision_function,
            solution.classes,
            training.n_features,
            training.columns,
            training.X,
            training.y,
            solution.alpha,
            training.upper,
            roles_of(solution),
            stored_f,
            solution.w,
            solution.margin,
            training.epsilon if has_margins else math.nan,
            has_margins,
            precomputed=isinstance(solution.kernel, Precomputed),
        )

    def with_points(self, X: Matrix, y: Array, alpha: Array) -> DrawnModel:
        """Return the model with other points, for whose α no bound is known."""
        return replace(
            self,
            X=X,
            y=y,
            stored_f=None,
            alpha=alpha,
            upper=np.full(len(y), math.inf),
            roles=np.where(alpha > 0, "free", "inactive"),
            only_support=False,
        )

    @cached_property
    def f(self) -> Array:
        """`decision` at the points."""
        return self.decision(self.X) if self.stored_f is None else self.stored_f

    @property
    def has_outputs(self) -> bool:
        """Whether the model is multi-output: f has several columns, but not one for each class."""
        return self.task != "multiclass" and self.f.ndim > 1

    @property
    def support(self) -> Indices:
        """The points whose α is known, and is not 0."""
        return np.flatnonzero(np.abs(self.alpha) > 0)

    @property
    def has_alpha(self) -> bool:
        return bool(len(self.alpha)) and not np.isnan(self.alpha).any()

    @property
    def signs(self) -> Array:
        """The class ±1 of each point. It is +1 throughout, except in binary classification."""
        return self.y if self.task == "classification" else np.ones(len(self.y))

    @property
    def summary(self) -> str:
        """The start of a title: how many points and support vectors there are."""
        if self.only_support:
            return f"{len(self.y)} support vectors"
        return f"{len(self.support)} support vectors of " * self.has_alpha + f"{len(self.y)} rows"


def _other_margin(solution: Solution) -> bool:
    """Whether the free support vectors share a y·f(x) other than 1, as if `predict` gave 2f."""
    training = training_of(solution)
    if training.task != "classification" or not math.isnan(solution.margin):
        return False
    free = (training.y * training.f)[roles_of(solution) == "free"]
    on_one_margin = free.size > 0 and np.allclose(free, free[0], _ON_MARGIN)
    return on_one_margin and abs(free[0] - 1) > _ON_MARGIN
