"""What the four estimators share: validation, the kernel, and scikit-learn's fitted attributes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from svm_cvx._util.arrays import Array, ArrayLike, Indices, Matrix, as_matrix, as_number
from svm_cvx.certificate import Certificate
from svm_cvx.engine.driver import as_tol
from svm_cvx.errors import InputError
from svm_cvx.estimators.solving import Fitted, Recipe
from svm_cvx.kernels import KernelLike, Precomputed
from svm_cvx.kernels.by_name import kernel_by_name
from svm_cvx.solution import Solution


class BaseSVM(BaseEstimator):  # type: ignore[misc]
    """A subclass stores its parameters, solves by a `Recipe`, and hands the results to `_keep`."""

    kernel: str | KernelLike
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    verbose: bool
    max_iter: int
    formulation: Any
    solutions_: tuple[Solution, ...]

    @property
    def certificates_(self) -> tuple[Certificate, ...]:
        """The `Certificate` of each of `solutions_`."""
        return tuple(solution.certificate for solution in self.solutions_)

    @property
    def coef_(self) -> Matrix:
        """w, one row per solution. Only the linear kernel has it."""
        if any(solution.w is None for solution in self.solutions_):
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._like_X(self._gathered("w"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed
        tags.input_tags.sparse = not self._precomputed
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "solutions_")

    @property
    def _precomputed(self) -> bool:
        return self.kernel in ("precomputed", Precomputed())

    @property
    def _sign(self) -> float:
        """With many classes, LIBSVM's f is positive for the first of a pair. Ours is negative."""
        return 1.0 if len(self.solutions_) == 1 else -1.0

    @property
    def _is_joint(self) -> bool:
        """Whether one solution holds a function for each class."""
        return np.ndim(self.solutions_[0].b) > 0

    def _gathered(self, field: str) -> Array:
        """Return w or b, with one row for each solution or, from a joint one, each class."""
        values = [getattr(solution, field) for solution in self.solutions_]
        return self._per_class(values[0]) if self._is_joint else self._sign * np.array(values)

    @staticmethod
    def _per_class(columns: Array) -> Array:
        """Turn a column for each class into a row. Two classes have one, their difference."""
        return np.diff(columns.T, axis=0) if columns.shape[-1] == 2 else columns.T.copy()

    def _validated(self, *data: ArrayLike, **options: Any) -> Any:
        try:
            return validate_data(self, *data, accept_sparse="csr", dtype=np.float64, **options)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _training_data(self, *data: ArrayLike, **options: Any) -> Any:
        """Validate, and forget the last fit, which must not outlive a failure of this one."""
        if hasattr(self, "solutions_"):
            del self.solutions_
        return self._validated(*data, **options)

    def _new_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        return self._validated(X, reset=False)

    def _recipe(self, X: Matrix, weights: Array, model: Any, **parameters: float) -> Recipe:
        if self._precomputed and X.shape[0] != X.shape[1]:
            raise InputError(
                f"A precomputed kernel must be a square matrix; X has shape {X.shape}."
            )
        steps = as_number(self.max_iter, "max_iter", "−1 for no limit, or more", lambda k: k >= -1)
        rows = as_matrix(X)
        return Recipe(
            model,
            parameters,
            kernel_by_name(self.kernel, self.gamma, self.degree, self.coef0, rows, weights),
            kernel_chosen=(self.kernel, self.gamma) != ("rbf", "scale"),
            tol=as_tol(self.tol),
            max_steps=math.inf if steps < 0 else steps,
            progress=bool(self.verbose),
            formulation=self.formulation,
        )

    def _keep(self, X: Matrix, fits: Sequence[Fitted], support: Indices, coef: Array) -> None:
        """Set the fitted attributes. `coef` has one column for each row in `support`."""
        self.solutions_ = tuple(fit.solution for fit in fits)
        self.shape_fit_ = X.shape
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._precomputed else X[support]
        self.dual_coef_ = self._like_X(self._sign * coef + 0.0)
        self.intercept_ = self._gathered("b")
        self.fit_status_ = int(any(fit.cut_short for fit in fits))
        if self.fit_status_:
            warnings.warn(
                f"The solver stopped at max_iter={self.max_iter}, so the fit is not certified. "
                "See certificates_ for its gap.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _keep_one(self, X: Matrix, fit: Fitted) -> None:
        support = fit.solution.support
        self.n_support_ = np.array([len(support)], dtype=np.int32)
        self.n_iter_: Any = fit.steps
        self._keep(X, [fit], support, fit.solution.dual_coef[None, support])

    def _like_X(self, values: Array) -> Matrix:
        """scikit-learn's coefficients are sparse after a fit on sparse rows."""
        vectors: Matrix = self.support_vectors_
        return type(vectors)(values) if sparse.issparse(vectors) else values
