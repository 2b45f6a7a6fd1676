"""`SVC` and `NuSVC`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from svm_cvx._util.arrays import Array, ArrayLike, Indices, as_vector
from svm_cvx.data.training import as_weights
from svm_cvx.errors import InputError
from svm_cvx.estimators.base import BaseSVM
from svm_cvx.estimators.pairs import fit_pairs, libsvm_layout, pairs_of, tally
from svm_cvx.estimators.solving import Fitted
from svm_cvx.kernels import KernelLike
from svm_cvx.modelling import Formulation
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.nu import NuClassification


class _Classifier(ClassifierMixin, BaseSVM):  # type: ignore[misc]
    _model: type[Model]
    _parameter: str

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve and certify one problem for each pair of classes."""
        self._check_options()
        X, y = self._training_data(X, y)
        weights = as_weights(sample_weight, X.shape[0])
        recipe = self._recipe(
            X, weights, self._model, **{self._parameter: getattr(self, self._parameter)}
        )
        index = self._set_classes(y, weights)
        weights = weights * self.class_weight_[index]
        n_classes = len(self.classes_)
        if whole := recipe.multiclass(X, np.maximum(index, 0), weights * (index >= 0)):
            fits = [Fitted(replace(whole.solve(), classes=self.classes_), 1)]
            support = np.flatnonzero((np.abs(fits[0].solution.dual_coef) > 0).any(axis=1))
            support = support[np.argsort(index[support], kind="stable")]
            coef = self._per_class(fits[0].solution.dual_coef[support])
        else:
            fits = fit_pairs(recipe, X, index, weights, self.classes_, self.n_jobs)
            support, coef = libsvm_layout([fit.solution for fit in fits], index, n_classes)
        self._class_of_row = index if self._precomputed else None
        self.n_support_ = np.bincount(index[support], minlength=n_classes).astype(np.int32)
        self.n_iter_ = np.array([fit.steps for fit in fits], dtype=np.int32)
        self._keep(X, fits, support, coef)
        return self

    def decision_function(self, X: ArrayLike) -> Array:
        """Return f(x) for two classes. For more, one column per class ("ovr") or pair ("ovo")."""
        X = self._new_rows(X)
        if self._is_joint and len(self.classes_) > 2 and self.decision_function_shape == "ovr":
            return self.solutions_[0].decision_function(X)
        values = self._pair_values(X)
        if len(self.classes_) == 2:
            return next(values)
        if self.decision_function_shape == "ovo":
            return -np.column_stack(list(values))
        # scikit-learn's scale: the votes, plus less than a third of one to order the ties.
        votes, favour = tally(values, len(self.classes_))
        return np.asarray(votes + favour / (3 + 3 * np.abs(favour)))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the class with the most votes. Without `break_ties`, the first of equals."""
        self._check_options()
        votes, favour = tally(self._pair_values(self._new_rows(X)), len(self.classes_))
        if self.break_ties:
            votes = np.where(votes == votes.max(axis=1, keepdims=True), favour, -np.inf)
        return np.asarray(self.classes_[votes.argmax(axis=1)])

    def _pair_values(self, X: Any) -> Iterator[Array]:
        if self._is_joint:  # the class with the largest f then wins all of its pairs
            f = self.solutions_[0].decision_function(X)
            return (f[:, j] - f[:, i] for i, j in combinations(range(f.shape[1]), 2))
        if self._class_of_row is None:
            return (solution.decision_function(X) for solution in self.solutions_)
        pairs = zip(pairs_of(self._class_of_row, len(self.classes_)), self.solutions_, strict=True)
        return (solution.decision_function(X[:, pair.rows]) for pair, solution in pairs)

    def _set_classes(self, y: NDArray[Any], weights: Array) -> Indices:
        """Return each row's class number, or −1 if its class has no weight and so is left out."""
        try:
            check_classification_targets(y)
            labels, index = np.unique(y, return_inverse=True)
            factors = compute_class_weight(self.class_weight, classes=labels, y=y)
        except ValueError as error:
            raise InputError(str(error)) from None
        if as_vector(factors, "class_weight", len(labels), "class").min() < 0:
            raise InputError(f"class_weight is {self.class_weight}; weights must be 0 or more.")
        totals = np.bincount(index, weights)
        kept = totals * factors > 0
        if kept.sum() < 2:
            given = "one class" if kept.any() else "no class"
            raise InputError(f"y has {given} of positive weight; two or more classes are needed.")
        self.classes_, self.class_weight_ = labels[kept], factors[kept]
        if self.class_weight == "balanced":  # by weight, so that weight 2 is a repeated row
            self.class_weight_ = totals[kept].mean() / totals[kept]
        return np.where(kept, np.cumsum(kept) - 1, -1)[index]

    def _check_options(self) -> None:
        if self.probability not in (False, "deprecated"):
            raise InputError(
                "probability=True is not offered. For probabilities, use scikit-learn's "
                f"CalibratedClassifierCV({type(self).__name__}(), ensemble=False)."
            )
        if (shape := self.decision_function_shape) not in ("ovr", "ovo"):
            raise InputError(f"decision_function_shape is {shape!r}; it must be 'ovr' or 'ovo'.")
        if self.break_ties and shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")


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
        How many pairs of classes joblib solves at once.
    formulation
        A function `(X, y, ...) -> Formulation` to solve instead. It gets labels ±1, and those of
        `C`, `kernel` and `sample_weight` that it takes. If it states the task "multiclass", it
        gets class numbers, and one problem is solved for all the classes.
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
