"""`LinearSVC` and `LinearSVR`: LIBLINEAR's problems, solved by the engine and certified."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from svm_cvx.checks.liblinear import Liblinear, classifier_problems, regression_problem
from svm_cvx.core.arrays import Array, ArrayLike, Matrix, dense
from svm_cvx.core.certificate import DEFAULT_RTOL, worst_error
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.errors import InputError, SolveError
from svm_cvx.estimators.classes import classes_of
from svm_cvx.estimators.solvers import gap_tolerance, most_steps
from svm_cvx.estimators.validation import validated
from svm_cvx.qp.engine.driver import SMALL
from svm_cvx.qp.engine.liblinear.driver import Stopping, solve_linear

# Up to SMALL rows we aim at this gap whatever `tol` is, and otherwise at `certify_estimator`'s
# default or less. A fit that rounding stalls within this gap is certified at this gap.
_FINEST_GAP = 1e-9

# The (penalty, loss, dual) that scikit-learn refuses, besides "l1" with "hinge".
_REFUSED = [("l2", "hinge", False), ("l1", "squared_hinge", True)]


class _LinearEstimator(BaseEstimator):  # type: ignore[misc]
    coef_: Matrix
    intercept_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _solve(self, problems: Liblinear, n_rows: int) -> tuple[Array, Array]:
        """Return a row of w and a b for each function."""
        tol, max_steps = gap_tolerance(self.tol), most_steps(self.max_iter)
        aim = min(tol, _FINEST_GAP if n_rows <= SMALL else DEFAULT_RTOL)
        enough = min(max(tol, _FINEST_GAP), DEFAULT_RTOL)
        stop = Stopping(aim, enough, max_steps, bool(self.verbose))
        w, certificates, steps = solve_linear(problems.some, problems.count, stop)
        self.certificates_ = tuple(certificates)
        self.n_iter_ = int(min(max(steps, 1), max_steps))
        if all(certificates):
            return problems.split(w)
        gap = max(map(worst_error, certificates))
        rtol = enough if gap <= enough else max(tol, enough)
        self.certificates_ = tuple(each or replace(each, rtol=rtol) for each in certificates)
        if not all(self.certificates_):
            if steps <= max_steps:
                raise SolveError(
                    f"The solver stalled at a gap of {gap:.1e}, short of a certificate at "
                    f"tol = {tol:g}. Scale the features, lower C or raise tol."
                )
            warnings.warn(
                f"The solver stopped at max_iter={self.max_iter}, so the fit is not certified. "
                "See certificates_ for its gap.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return problems.split(w)

    def _scores(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "coef_")
        return np.asarray(dense(validated(self, X, reset=False) @ self.coef_.T) + self.intercept_)


class LinearSVC(ClassifierMixin, _LinearEstimator):  # type: ignore[misc]
    """scikit-learn's `LinearSVC`, which penalises the intercept, with `certificates_`.

    `tol` is a certified gap. `dual` and `random_state` are accepted, and change nothing.

    Examples
    --------
    >>> model = LinearSVC(loss="hinge").fit([[-2], [2]], ["no", "yes"])
    >>> model.coef_.round(6), model.certificates_[0].ok
    (array([[0.5]]), True)
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty, self.loss, self.dual, self.tol, self.C = penalty, loss, dual, tol, C
        self.multi_class, self.fit_intercept = multi_class, fit_intercept
        self.intercept_scaling, self.class_weight = intercept_scaling, class_weight
        self.verbose, self.random_state, self.max_iter = verbose, random_state, max_iter

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify each class against the rest, or all classes at once."""
        self.__dict__.pop("coef_", None)
        settings = self.penalty, self.loss, self.dual
        if self.multi_class == "ovr" and (settings in _REFUSED or settings[:2] == ("l1", "hinge")):
            raise InputError(
                "Unsupported set of arguments, as in scikit-learn: "
                "penalty={!r}, loss={!r}, dual={!r}.".format(*settings)
            )
        X, y = validated(self, X, y)
        weights = as_weights(sample_weight, X.shape[0])
        self.classes_, factors, index = classes_of(y, weights, self.class_weight)
        problems = classifier_problems(self, X, index, weights * (index >= 0), factors)
        w, b = self._solve(problems, len(y))
        if len(w) == 2:  # Crammer and Singer's two functions count only by their difference
            w, b = np.diff(w, axis=0), np.diff(b)
        self.coef_, self.intercept_ = w, b if self.fit_intercept else 0.0
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) for two classes, and otherwise one column for each class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the largest decision value."""
        f = self.decision_function(X)
        return np.asarray(self.classes_[f.argmax(axis=1) if f.ndim > 1 else 1 * (f > 0)])

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix."""
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array."""
        check_is_fitted(self, "coef_")
        self.coef_ = dense(self.coef_)
        return self


class LinearSVR(RegressorMixin, _LinearEstimator):  # type: ignore[misc]
    """scikit-learn's `LinearSVR`. It differs from that as `LinearSVC` does.

    Examples
    --------
    >>> LinearSVR(C=10).fit([[-1], [1]], [-2, 2]).predict([[3]]).round(6)
    array([6.])
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: str | bool = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.epsilon, self.tol, self.C, self.loss, self.dual = epsilon, tol, C, loss, dual
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.verbose, self.random_state, self.max_iter = verbose, random_state, max_iter

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify."""
        self.__dict__.pop("coef_", None)
        X, y = validated(self, X, y, y_numeric=True)
        problem = regression_problem(self, X, y, as_weights(sample_weight, len(y)))
        w, b = self._solve(problem, len(y))
        self.coef_, self.intercept_ = w[0], b if self.fit_intercept else 0.0
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return f(x) for each row."""
        return self._scores(X)
