"""`OneClassSVM`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np
from sklearn.base import OutlierMixin

from svm_cvx.core.arrays import Array, ArrayLike, Indices
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.kernels import KernelLike
from svm_cvx.core.solution.solution import onto_boundary
from svm_cvx.estimators.base import BaseSVM
from svm_cvx.modelling import Formulation
from svm_cvx.qp.models.nu import OneClass


class OneClassSVM(OutlierMixin, BaseSVM):  # type: ignore[misc]
    """Outlier detection, as scikit-learn's `OneClassSVM`. It differs from that as `SVC` does.

    Examples
    --------
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]])
    array([ 1, -1])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelLike = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        formulation: Callable[..., Formulation] | None = None,
    ) -> None:
        self.nu = nu
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.shrinking, self.tol, self.cache_size = shrinking, tol, cache_size
        self.verbose, self.max_iter, self.formulation = verbose, max_iter, formulation

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        **side: ArrayLike,
    ) -> Self:
        """Solve and certify the problem of `one_class_primal`. `y` is ignored."""
        X = self._training_data(X)
        weights = as_weights(sample_weight, X.shape[0])
        self._solve(self._recipe(X, weights, OneClass, side, nu=self.nu), X, weights)
        return self

    @property
    def offset_(self) -> Array:
        """ρ, so that the decision function is `score_samples` less it."""
        return np.asarray(-self.intercept_)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) = wᵀφ(x) − ρ, which is negative for an outlier."""
        X = self._new_rows(X)
        (b,) = getattr(self, "intercept_", [0.0])  # a formulation's own rule may have none
        return onto_boundary(self._answers.values(X)[:, 0], b)

    def score_samples(self, X: ArrayLike) -> Array:
        """Return wᵀφ(x)."""
        return np.asarray(self.decision_function(X) + self.offset_)

    def predict(self, X: ArrayLike) -> Indices:
        """Return −1 for an outlier, and +1 for a row inside or on the boundary."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
