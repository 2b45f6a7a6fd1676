"""`SVR` and `NuSVR`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

from sklearn.base import RegressorMixin

from svm_cvx.core.arrays import Array, ArrayLike, as_vector
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.kernels import KernelLike
from svm_cvx.estimators.base import BaseSVM
from svm_cvx.modelling import Formulation
from svm_cvx.qp.models.regression import NuRegression, Regression


class _Regressor(RegressorMixin, BaseSVM):  # type: ignore[misc]
    _model: type[Regression]
    _parameter: str

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **side: ArrayLike
    ) -> Self:
        """Solve and certify."""
        X, y = self._training_data(X, y, y_numeric=True)
        weights = as_weights(sample_weight, X.shape[0])
        tube = {self._parameter: getattr(self, self._parameter)}
        recipe = self._recipe(X, weights, self._model, side, C=self.C, **tube)
        self._solve(recipe, X, weights, targets=as_vector(y, "y", len(y)))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return f(x) for each row."""
        X = self._new_rows(X)
        return self._answers.values(X)[:, 0]


class SVR(_Regressor):
    """ε-insensitive regression, as scikit-learn's `SVR`. It differs from that as `SVC` does.

    Examples
    --------
    >>> SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [2]], [0, 3]).predict([[1]]).round(6)
    array([1.5])
    """

    _model, _parameter = Regression, "epsilon"

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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
        self.C, self.epsilon = C, epsilon
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.shrinking, self.tol, self.cache_size = shrinking, tol, cache_size
        self.verbose, self.max_iter, self.formulation = verbose, max_iter, formulation


class NuSVR(_Regressor):
    """ν-regression, as scikit-learn's `NuSVR`. It differs from that as `SVC` does.

    Examples
    --------
    >>> NuSVR(kernel="linear", C=10).fit([[0], [2]], [0, 3]).predict([[1]]).round(6)
    array([1.5])
    """

    _model, _parameter = NuRegression, "nu"

    def __init__(
        self,
        *,
        C: float = 1.0,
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
        self.C, self.nu = C, nu
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.shrinking, self.tol, self.cache_size = shrinking, tol, cache_size
        self.verbose, self.max_iter, self.formulation = verbose, max_iter, formulation
