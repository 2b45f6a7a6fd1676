"""A decision function wᵀφ(x) + b, with its values at the training rows and its predictor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import EPS, Array, Matrix
from svm_cvx.core.data.training import TrainingSet, f_columns, input_rows
from svm_cvx.core.errors import NotPSDError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.core.solution.predictors import Columns, Expansion, Hyperplane, Predictor
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import FeatureSpace

# Adding up many terms, in two different orders, differs by up to this many roundings.
_ROUNDINGS = 1e3


@dataclass(frozen=True, eq=False)
class FittedFunction:
    """`weights` is w itself or, with a `span`, the β of w = Σβⱼφ(xⱼ) over its points."""

    weights: Array
    b: Any  # one number, or one for each output
    scores: Array  # wᵀφ(xᵢ) at the training rows
    squared_norm: float
    span: PointSet | None = None

    @property
    def f(self) -> Array:
        return np.asarray(self.scores + self.b)

    @property
    def w(self) -> Array | None:
        return None if self.span else self.weights

    @property
    def rounding(self) -> float:
        """About the rounding error of f, whose terms may be far larger than their sum."""
        terms = np.abs(self.scores).max() + np.abs(self.b).max()
        if self.span:
            first = self.span.X[:1]
            reach = (
                self.span.X
                if isinstance(self.span.kernel, Precomputed)
                else self.span.kernel(first, self.span.X)
            )
            terms += np.abs(self.weights).sum() * np.abs(reach).max()
        return float(_ROUNDINGS * EPS * terms)

    def affine(self, scale: float, zero: float = 0.0) -> FittedFunction:
        """Return scale·(f − zero)."""
        weights, scores = scale * self.weights, scale * self.scores
        b = scale * (self.b - zero) + 0.0
        return FittedFunction(weights, b, scores, scale**2 * self.squared_norm, self.span)

    def with_b(self, b: Any) -> FittedFunction:
        """Return the function with another intercept."""
        return replace(self, b=b)

    def predictor(self, data: TrainingSet) -> tuple[Predictor, Any]:
        """Return the predictor and its b, which differs from `self.b` if K was centred."""
        if self.span is None:
            return Hyperplane(self.weights, np.zeros(len(self.weights)), self.b), self.b
        kernel, (beta, shift) = self.span.kernel, self.span.uncentred(self.weights)
        if np.any(shift) and not np.any(self.b):
            raise NotPSDError(
                f"The kernel {kernel!r} is positive semidefinite only where Σβᵢ = 0, so it needs "
                "an intercept. The unit vector z in .witness has zᵀKz < 0.",
                linalg.eigh(kernel(self.span.X, self.span.X), subset_by_index=(0, 0))[1][:, 0],
            )
        b = self.b + shift
        if isinstance(kernel, Precomputed):
            return Columns(input_rows(data)[: len(beta)], beta, b), b
        used = np.flatnonzero(beta.reshape(len(beta), -1).any(axis=1))
        return Expansion(kernel, self.span.X[used], beta[used], b), b


def linear_function(X: Matrix, w: Array, b: Any) -> FittedFunction:
    """Return wᵀx + b."""
    return FittedFunction(w, b, np.asarray(X @ w), float(np.sum(w * w)))


def function_of(
    data: TrainingSet,
    points: PointSet | None,
    weights: Array,
    b: Any,
    evaluator: Evaluator | None = None,
    space: FeatureSpace | None = None,
) -> FittedFunction:
    """Return the function with the `weights` w or, over some `points`, β.

    Given a feature `space`, β has an entry for each of `points`, and then for every other point at
    which the evaluator's problem uses f.
    """
    weights = weights.reshape(-1, *f_columns(data))
    if points is None:
        return linear_function(data.X, weights, b)
    if evaluator and space and space.point_set:
        points = points.stacked([p.rows for p in evaluator.description.span(space)[1:]])
    in_space = evaluator and space and space.point_set
    scores = evaluator.times_gram(space, weights) if in_space else points.gram @ weights  # type: ignore
    squared_norm = max(float(np.sum(weights * scores)), 0.0)
    return FittedFunction(weights, b, scores[: data.n_rows], squared_norm, points)
