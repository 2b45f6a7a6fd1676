"""`SVC` and `NuSVC`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from svm_cvx.core.arrays import Array, ArrayLike, Indices, Matrix, as_matrix
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.errors import InputError, SVMError
from svm_cvx.core.kernels import KernelLike
from svm_cvx.core.solution import Solution
from svm_cvx.estimators.answers import Answers, Rows
from svm_cvx.estimators.attributes import withheld_attributes
from svm_cvx.estimators.base import BaseSVM
from svm_cvx.estimators.classes import classes_of, tie_order
from svm_cvx.estimators.pairs import one_per_class, pairs_of, tally
from svm_cvx.estimators.probability import (
    PairSigmoids,
    Sigmoids,
    fit_sigmoids,
    fold_numbers,
)
from svm_cvx.estimators.solvers import Recipe, by_any_means
from svm_cvx.modelling import Formulation
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.nu import NuClassification

# Rows are scored in blocks, so that no array with an entry for each row and pair of classes grows
# past about this many entries.
_VALUES_AT_ONCE = 2**22


def _wants_probabilities(classifier: Any) -> bool:
    """scikit-learn's own default for `probability` is the string "deprecated"."""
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
        self._solve_classes(recipe, X, index, weights)
        if _wants_probabilities(self):
            rows = np.flatnonzero((weights > 0) & (index >= 0))
            # A formulation takes far longer to fit than the same few rows do in the engine.
            repeats = fold_numbers(index[rows], may_repeat=self.formulation is None)
            faults: list[str] = []
            held_out = [
                self._held_out_values(recipe, X, index, weights, rows, folds, faults)
                for folds in repeats
            ]
            if faults:
                warnings.warn(
                    f"The fit on all rows is not affected, but {len(faults)} of the "
                    "cross-validation fits behind the probabilities failed, so those may be "
                    f"overconfident. On a fold's rows only: {faults[0]}",
                    FitFailedWarning,
                    stacklevel=2,
                )
            self._calibrator = fit_sigmoids(np.array(held_out), index[rows], weights[rows])
        return self

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each class's calibrated probability. It may disagree with `predict`."""
        X = self._new_rows(X)
        if (sigmoids := self._calibrator) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        if isinstance(sigmoids, Sigmoids):
            return sigmoids.probabilities(self._class_values(X))
        return self._from_pair_values(X, lambda f: sigmoids.probabilities(f, tie_order(self)))

    @available_if(_wants_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: ArrayLike) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    @property
    def probA_(self) -> Array:
        """A for each pair, as in LIBSVM: P(second class) = 1/(1 + exp(A·f − B)). Or else empty."""
        return -self._pair_sigmoids.slope + 0.0

    @property
    def probB_(self) -> Array:
        """B for each pair, as in `probA_`."""
        return self._pair_sigmoids.intercept.copy()

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) for two classes. For more, one column per class ("ovr") or pair ("ovo")."""
        X = self._new_rows(X)
        is_ovo = len(self.classes_) > 2 and self.decision_function_shape == "ovo"
        return -self._pair_values(X) if is_ovo else self._class_values(X)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the most votes. Without `break_ties`, the first of equals."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        X, order = self._new_rows(X), tie_order(self)
        first, second = np.argsort(order)[pairs_of(len(order)).T]

        def winners(f: Array) -> Indices:
            if (
                first > second
            ).any():  # f = 0 is a vote for the class that a model file lists later
                f = np.where((f == 0) & (first > second), -np.finfo(float).tiny, f)
            votes, favour = tally(f, len(order))
            if self.break_ties:
                votes = np.where(votes == votes.max(axis=1, keepdims=True), favour, -np.inf)
            return np.asarray(order[votes[:, order].argmax(axis=1)])

        return np.asarray(self.classes_[self._from_pair_values(X, winners)])

    @property
    def _pair_sigmoids(self) -> PairSigmoids:
        check_is_fitted(self)
        sigmoids = self._calibrator
        if sigmoids is None or (isinstance(sigmoids, Sigmoids) and len(self.classes_) > 2):
            return PairSigmoids(np.empty(0), np.empty(0))
        return PairSigmoids(*sigmoids)

    def _solve_classes(self, recipe: Recipe, X: Matrix, index: Indices, weights: Array) -> None:
        weights = weights * self.class_weight_[index]
        if callable(recipe.formulation):  # refuse a setting here, where no pair is named with it
            recipe.keywords(recipe.formulation, weights[index >= 0])
        if joint := recipe.multiclass(X, np.maximum(index, 0), weights * (index >= 0)):
            self._keep_joint(X, index, by_any_means(joint, recipe.tol, recipe.progress).solution)
        else:
            self._solve(recipe, X, weights, index=index, classes=self.classes_)

    def _solve_fold(self, recipe: Recipe, X: Matrix, index: Indices, weights: Array) -> None:
        self._is_fold = True
        self._solve_classes(recipe, X, index, weights)

    def _held_out_values(
        self,
        recipe: Recipe,
        X: Matrix,
        index: Indices,
        weights: Array,
        rows: Indices,
        folds: Indices,
        faults: list[str],
    ) -> Array:
        """Return f at each of `rows` for the pairs that hold its class, from a fit without it.

        A fold that fails adds the reason to `faults`. If it has no model, the main fit stands in.
        """
        k = len(self.classes_)
        values = np.empty((len(rows), k - 1))
        for fold in np.unique(folds):
            model, train, columns = self, rows[folds != fold], slice(None)
            if fold >= 0:
                own = X[train][:, train] if self._precomputed else X[train]
                try:
                    trial = copy(self)
                    trial._solve_fold(recipe.on_rows(train), own, index[train], weights[train])
                    model, columns = trial, train if self._precomputed else columns
                    if trial.fit_status_ and not self.fit_status_:
                        faults.append(f"The solver stopped at max_iter={self.max_iter}.")
                except SVMError as error:  # such as a ν that is feasible for all the rows only
                    faults.append(str(error))
            for c in np.unique(index[rows[folds == fold]]):
                places = np.flatnonzero((folds == fold) & (index[rows] == c))
                test = X[rows[places]][:, columns]
                f = model._pair_values(as_matrix(test) if sparse.issparse(test) else test)
                values[places] = f[:, (pairs_of(k) == c).any(axis=1)]
        return values

    def _class_values(self, X: Matrix) -> Array:
        if (k := len(self.classes_)) == 2:
            return self._pair_values(X)[:, 0]
        if self._answers.is_joint:
            return self.solutions_[0].decision_function(X)
        return self._from_pair_values(X, lambda f: one_per_class(*tally(f, k)))

    def _from_pair_values(self, X: Matrix, result: Callable[[Array], NDArray[Any]]) -> NDArray[Any]:
        """Return `result` of the rows' decision values for all pairs, a block of rows at a time."""
        n, step = X.shape[0], 1 + _VALUES_AT_ONCE // len(self.classes_) ** 2
        blocks = [X] if n <= step else (X[i : i + step] for i in range(0, n, step))
        return np.concatenate([result(self._pair_values(block)) for block in blocks])

    def _pair_values(self, X: Matrix) -> Array:
        if not self._answers.is_joint:
            return self._answers.values(X)
        # With a function for each class, the class with the largest value wins all of its pairs.
        f = self.solutions_[0].decision_function(X)
        first, second = pairs_of(f.shape[1]).T
        return np.asarray(f[:, second] - f[:, first])

    def _keep_joint(self, X: Matrix, index: Indices, solution: Solution) -> None:
        """Set the fitted attributes from one solution with a function for each class."""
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
        self._withhold(withheld_attributes(solution, X))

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
        gets class numbers, and one problem is solved for all the classes. Its own keyword `bound`
        is set as `formulation__bound`, here or in `set_params`.
    probability
        Whether to calibrate `predict_proba` as LIBSVM does, from five more fits (up to 25
        on fewer than 1,000 rows).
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
