"""`SVC` and `NuSVC`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from svm_cvx.core.arrays import Array, ArrayLike, Indices, Matrix
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import KernelLike
from svm_cvx.core.solution import Solution
from svm_cvx.estimators.answers import Answers, Rows
from svm_cvx.estimators.base import BaseSVM
from svm_cvx.estimators.classes import classes_of
from svm_cvx.estimators.pairs import one_per_class, pairs_of, tally
from svm_cvx.estimators.probability import calibrator
from svm_cvx.estimators.solvers import by_any_means
from svm_cvx.modelling import Formulation
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.nu import NuClassification

_VALUES_AT_ONCE = 2**24


def _wants_probabilities(classifier: Any) -> bool:
    return classifier.probability not in (False, "deprecated")


class _Classifier(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    _model: type[Model]
    _parameter: str

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, **side: ArrayLike
    ) -> Self:
        """Solve and certify one problem for each pair of classes.

        Any other argument has an entry for each row, and goes to the `formulation` function.
        """
        self._check_options()
        X, y = self._training_data(X, y)
        weights = as_weights(sample_weight, X.shape[0])
        parameter = {self._parameter: getattr(self, self._parameter)}
        recipe = self._recipe(X, weights, self._model, side, **parameter)
        self.classes_, self.class_weight_, index = classes_of(y, weights, self.class_weight)
        own, weights = weights, weights * self.class_weight_[index]
        for name in "_calibrator", "label_order_":
            self.__dict__.pop(name, None)
        if whole := recipe.multiclass(X, np.maximum(index, 0), weights * (index >= 0)):
            self._keep_joint(X, index, by_any_means(whole, recipe.tol, recipe.progress).solution)
        else:
            self._solve(recipe, X, weights, index=index, classes=self.classes_)
        if _wants_probabilities(self):
            self._calibrator = calibrator(self, X, index, own, recipe.side, self._class_values)
        return self

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each class's calibrated probability. It may disagree with `predict`."""
        X = self._new_rows(X)
        if not hasattr(self, "_calibrator"):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._calibrator.probabilities(self._class_values(X))

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) for two classes. For more, one column per class ("ovr") or pair ("ovo")."""
        X = self._new_rows(X)
        is_ovo = len(self.classes_) > 2 and self.decision_function_shape == "ovo"
        return -self._pair_values(X) if is_ovo else self._class_values(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the most votes. Without `break_ties`, the first of equals."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        votes, favour = self._tally(self._new_rows(X))
        if self.break_ties:
            votes = np.where(votes == votes.max(axis=1, keepdims=True), favour, -np.inf)
        order = getattr(
            self, "label_order_", np.arange(len(self.classes_))
        )  # a model file has its own
        return np.asarray(self.classes_[order[votes[:, order].argmax(axis=1)]])

    def _class_values(self, X: Matrix) -> Array:
        if len(self.classes_) == 2:
            return self._pair_values(X)[:, 0]
        if self._answers.is_joint:
            return self.solutions_[0].decision_function(X)
        return one_per_class(*self._tally(X))

    def _tally(self, X: Matrix) -> tuple[Array, Array]:
        k = len(self.classes_)
        if X.shape[0] <= (step := 1 + _VALUES_AT_ONCE // k**2):
            return tally(self._pair_values(X), k)
        parts = (tally(self._pair_values(X[i : i + step]), k) for i in range(0, X.shape[0], step))
        votes, favour = map(np.vstack, zip(*parts, strict=True))
        return votes, favour

    def _pair_values(self, X: Matrix) -> Array:
        if not self._answers.is_joint:
            return self._answers.values(X)
        f = self.solutions_[0].decision_function(X)  # the largest then wins all of its pairs
        first, second = pairs_of(f.shape[1]).T
        return np.asarray(f[:, second] - f[:, first])

    def _keep_joint(self, X: Matrix, index: Indices, solution: Solution) -> None:
        solution = replace(solution, classes=self.classes_)
        support = np.flatnonzero((np.abs(solution.dual_coef) > 0).any(axis=1))
        support = support[np.argsort(index[support], kind="stable")]
        coef, b = (
            self._per_class(solution.dual_coef[support]),
            self._per_class(np.array(solution.b)),
        )
        self._keep(X, support, coef + 0.0, b, index, len(self.classes_), np.ones(1, np.intp))
        rows = Rows("multiclass", X.shape[1], index, self.classes_, None, None, None)
        self._answers, self.fit_status_ = Answers(solution.kernel, rows, [solution]), 0

    def _check_options(self) -> None:
        if (shape := self.decision_function_shape) not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape is {shape!r}; it must be 'ovr' or 'ovo'.")


class SVC(_Classifier):
    """The soft-margin classifier, with the parameters and attributes of scikit-learn's `SVC`.

    Parameters
    ----------
    C
        As in scikit-learn, or `math.inf` for the hard margin.
    kernel
        One of scikit-learn's names, a kernel object such as `Laplacian(0.5)`, or a callable.
    tol
        The most that each certificate's gap and residuals may be.
    max_iter
        A limit on the solver's rounds, each of which moves many α. −1 is no limit.
    n_jobs
        How many large pairs of classes joblib solves at once. Small ones share the threads.
    formulation
        A function `(X, y, ...) -> Formulation` to solve instead. It gets labels ±1, and those of
        `C`, `kernel` and `sample_weight` that it takes. If it states the task "multiclass", it
        gets class numbers, and one problem is solved for all the classes.
    probability
        Whether to calibrate `predict_proba` on five folds, which takes five more fits.
    shrinking, cache_size, random_state
        Accepted, and without effect: none of them changes the optimum.

    Attributes
    ----------
    solutions_, certificates_
        One `Solution` and one `Certificate` for each pair of classes, in the order of "ovo".

    Examples
    --------
    >>> model = SVC(kernel="linear", C=10).fit([[0, 0], [4, 0], [0, 2]], ["no", "yes", "yes"])
    >>> model.coef_.round(6), model.intercept_.round(6), model.certificates_[0].ok
    (array([[0.5, 1. ]]), array([-1.]), True)
    """

    _model, _parameter = Model, "C"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | KernelLike = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        formulation: Callable[..., Formulation] | None = None,
    ) -> None:
        self.C = C
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.shrinking, self.tol, self.cache_size = shrinking, tol, cache_size
        self.verbose, self.max_iter, self.formulation = verbose, max_iter, formulation
        self.probability, self.class_weight = probability, class_weight
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.random_state, self.n_jobs = random_state, n_jobs


class NuSVC(_Classifier):
    """The ν-classifier, as scikit-learn's `NuSVC`. It differs from that as `SVC` does.

    Examples
    --------
    >>> NuSVC(kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1]).predict([[2.1]])
    array([1])
    """

    _model, _parameter = NuClassification, "nu"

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
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        formulation: Callable[..., Formulation] | None = None,
    ) -> None:
        self.nu = nu
        self.kernel, self.degree, self.gamma, self.coef0 = kernel, degree, gamma, coef0
        self.shrinking, self.tol, self.cache_size = shrinking, tol, cache_size
        self.verbose, self.max_iter, self.formulation = verbose, max_iter, formulation
        self.probability, self.class_weight = probability, class_weight
        self.decision_function_shape, self.break_ties = decision_function_shape, break_ties
        self.random_state, self.n_jobs = random_state, n_jobs
