"""`OneClassSVM` with the coefficients of a model file."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, ArrayLike, Indices
from svm_cvx.estimators.one_class import OneClassSVM


class FileOneClassSVM(OneClassSVM):
    """A `OneClassSVM` for which, as in LIBSVM and LIBLINEAR, a row with f = 0 is an outlier.

    After `fit` it is an ordinary `OneClassSVM`.
    """

    @property
    def is_from_file(self) -> bool:
        """Whether it has not been fitted since it was read."""
        return not hasattr(self, "n_iter_")

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) = wᵀφ(x) − ρ. A file's values near 0 are not rounded to 0."""
        if not self.is_from_file:
            return super().decision_function(X)
        X = self._new_rows(X)
        return self._answers.values(X)[:, 0]

    def predict(self, X: ArrayLike) -> Indices:
        """Return +1 for an inlier and −1 for an outlier."""
        if not self.is_from_file:
            return super().predict(X)
        return np.where(self.decision_function(X) > 0, 1, -1)
