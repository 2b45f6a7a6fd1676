"""`LinearSVC` and `LinearSVR` with the weights of a LIBLINEAR model file."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, ArrayLike, Matrix
from svm_cvx.estimators.classes import tie_order
from svm_cvx.estimators.file_model import require_columns, with_width
from svm_cvx.estimators.linear import LinearSVC, LinearSVR
from svm_cvx.estimators.validation import validated


class FileLinearSVC(LinearSVC):
    """A `LinearSVC` that takes rows of any width and breaks ties as LIBLINEAR's `predict` does."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Forget the file, and fit as `LinearSVC` does."""
        self.__dict__.pop("label_order_", None)
        return super().fit(X, y, sample_weight)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) for two classes, and otherwise one column for each class."""
        return super().decision_function(_own_features(self, X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the largest decision value."""
        f = self.decision_function(X)
        scores, order = np.column_stack([-f, f]) if f.ndim == 1 else f, tie_order(self)
        return np.asarray(self.classes_[order[scores[:, order].argmax(axis=1)]])


class FileLinearSVR(LinearSVR):
    """A `LinearSVR` that takes rows of any width."""

    def predict(self, X: ArrayLike) -> Array:
        """Return f(x) for each row."""
        return super().predict(_own_features(self, X))


def _own_features(estimator: Any, X: ArrayLike) -> ArrayLike:
    """Return X with the model's width. LIBLINEAR ignores any features beyond it."""
    if hasattr(estimator, "n_features_in_") or not hasattr(estimator, "coef_"):
        return X  # it has been fitted since, or is an unfitted clone
    rows: Matrix = validated(estimator, X, reset=False)
    require_columns(rows, width := estimator.coef_.shape[-1])
    return with_width(rows, width)
