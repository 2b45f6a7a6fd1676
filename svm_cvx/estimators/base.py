"""What the kernel estimators share: validation, solving, and scikit-learn's fitted attributes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from svm_cvx.core.arrays import Array, ArrayLike, Indices, Matrix, as_matrix, dense
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, KernelLike, Linear, Polynomial, Precomputed, Sigmoid
from svm_cvx.core.kernels.names import kernel_by_name
from svm_cvx.core.solution.predictors import NotPicklableError
from svm_cvx.core.solution.solution import Solution, training_of
from svm_cvx.core.threads import own_threads
from svm_cvx.estimators.answers import Answers, Rows, Summary, Values
from svm_cvx.estimators.attributes import WithheldError, withheld_attributes
from svm_cvx.estimators.batched import solve_batched
from svm_cvx.estimators.expansions import PairExpansions
from svm_cvx.estimators.file_model import FileModel
from svm_cvx.estimators.keywords import FormulationKeywords, as_side_data
from svm_cvx.estimators.pairs import Layout
from svm_cvx.estimators.per_pair import solve_pairs, summarised
from svm_cvx.estimators.probability import PairSigmoids, Sigmoids
from svm_cvx.estimators.solvers import Fitted, Recipe, gap_tolerance, most_steps, warn_if_cut_short
from svm_cvx.estimators.validation import are_rows, validated


class BaseSVM(FormulationKeywords, BaseEstimator):  # type: ignore[misc]
    """A subclass stores its parameters, makes a `Recipe`, and hands it to `_solve`."""

    kernel: str | KernelLike
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    verbose: bool
    max_iter: int
    n_iter_: Any
    _answers: Answers | FileModel
    _objects: Any = None  # the training rows, if they are not numbers, for a callable kernel
    _calibrator: PairSigmoids | Sigmoids | None = None  # of a classifier with probabilities
    _withheld: Mapping[str, str] = {}  # why each of these attributes does not hold for the model
    _no_vectors: Any = None  # dense or sparse as `support_vectors_` is, which may be withheld
    _is_fold = False  # a fit behind `probability=True`, which leaves warnings to the main fit

    def __getattr__(self, name: str) -> Any:
        if name in self._withheld:
            raise WithheldError(
                f"This model has no {name}, because {self._withheld[name]}. Use predict or "
                "decision_function; the formulation's variables are in solutions_[0].values."
            )
        return object.__getattribute__(self, name)  # raises the error that brought us here

    @property
    def solutions_(self) -> tuple[Solution, ...]:
        """A `Solution` for each pair of classes, or else just one."""
        return self._answers.solutions

    @property
    def certificates_(self) -> tuple[Certificate, ...]:
        """The `Certificate` of each of `solutions_`."""
        return self._answers.certificates

    @property
    def coef_(self) -> Matrix:
        """w, one row per solution. Only the linear kernel has it."""
        if (w := self._answers.w) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._like_X(self._per_class(w[0]) if self._answers.is_joint else self._sign * w)
        # It is a copy: a write to it would silently fail to change the model, so forbid writes.
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self._precomputed and self._objects is None
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_answers")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Version 0.1.0 stored every solution whole."""
        if solutions := state.pop("solutions_", None):
            index, training = state.pop("_class_of_row", None), training_of(solutions[0])
            index = np.zeros(0, np.intp) if index is None else index
            rows = Rows(
                training.task, training.n_features, index, state.get("classes_"), *[None] * 3
            )
            state["_answers"] = Answers(solutions[0].kernel, rows, list(solutions))
        super().__setstate__(state)

    @property
    def _precomputed(self) -> bool:
        return self.kernel in ("precomputed", Precomputed()) or self._objects is not None

    @property
    def _sign(self) -> float:
        """With many classes, LIBSVM's f is positive for the first of a pair. Ours is negative."""
        return 1.0 if self._answers.n_pairs == 1 else -1.0

    @staticmethod
    def _per_class(columns: Array) -> Array:
        """Turn a column for each class into a row. Two classes have one, their difference."""
        return np.diff(columns.T, axis=0) if columns.shape[-1] == 2 else columns.T.copy()

    def _training_data(self, *data: ArrayLike, **options: Any) -> Any:
        """Validate, and forget the last fit, which must not outlive a failure of this one."""
        for name in list(vars(self)):
            if name in ("_answers", "_objects", "_calibrator", "_withheld") or name.endswith("_"):
                delattr(self, name)
        X, *y = data
        if not callable(self.kernel) or isinstance(self.kernel, Kernel) or are_rows(X):
            return validated(self, *data, **options)
        found = validated(self, self.kernel(X, X), *y, **options)
        self._objects = X
        del self.n_features_in_
        return found

    def _new_rows(self, X: ArrayLike) -> Matrix:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._objects is not None:
            K = as_matrix(self.kernel(X, self._objects), "The kernel's result")  # type: ignore[operator]
            if K.shape != (len(X), len(self._objects)):
                raise InputError(
                    f"The kernel returned shape {K.shape}, not one value for each pair."
                )
            return K
        X = validated(self, X, reset=False)
        return as_matrix(X) if sparse.issparse(X) else X

    def _recipe(
        self, X: Matrix, weights: Array, model: Any, side: dict[str, Any], **parameters: float
    ) -> Recipe:
        if self._precomputed and X.shape[0] != X.shape[1]:
            raise InputError(
                f"A precomputed kernel must be a square matrix; X has shape {X.shape}."
            )
        kernel = "precomputed" if self._precomputed else self.kernel
        rows = as_matrix(X) if sparse.issparse(X) and not X.has_canonical_format else X
        return Recipe(
            model,
            parameters,
            kernel_by_name(kernel, self.gamma, self.degree, self.coef0, rows, weights),
            kernel_chosen="kernel"
            if self.kernel != "rbf"
            else "gamma" * bool(self.gamma != "scale"),
            tol=gap_tolerance(self.tol),
            max_steps=most_steps(self.max_iter),
            progress=bool(self.verbose),
            formulation=self.formulation,
            side=as_side_data(side, self.formulation, X.shape[0]),
        )

    def _solve(
        self,
        recipe: Recipe,
        X: Matrix,
        weights: Array,
        *,
        targets: Array | None = None,
        index: Indices | None = None,
        classes: NDArray[Any] | None = None,
    ) -> None:
        """Solve every pair of `classes`, or else one problem, and set the fitted attributes."""
        index = np.zeros(X.shape[0], np.intp) if index is None else index
        layout = Layout.of(index, 1 if classes is None else len(classes))
        points = as_matrix(X) if sparse.issparse(X) else X
        with own_threads():
            batched = solve_batched(recipe, points, layout, targets, weights)
        summaries, steps, coef, f, centre = batched
        left = [p for p, summary in enumerate(summaries) if summary is None]
        fits: list[Fitted] = []
        if left and classes is None:
            fits = [recipe.solve(X, targets, weights, coef)]
        elif left and classes is not None:
            solve = partial(solve_pairs, recipe, X, layout, weights, classes, coef, left)
            try:
                fits = solve(getattr(self, "n_jobs", 1))
            except NotPicklableError:  # a solution with the user's own rule cannot leave a worker
                fits = solve(1)

        pairs: list[Any] = list(summaries)
        withheld: dict[str, str] = {}
        for p, (solution, n_steps, _) in zip(left, fits, strict=True):
            j = layout.entries(p)
            coef[j], f[j], steps[p] = solution.dual_coef, training_of(solution).f, n_steps
            if recipe.formulation is None:
                pairs[p] = summarised(solution, weights[layout.rows[j]], centre)
            else:
                pairs[p] = solution
                withheld |= withheld_attributes(solution, X[layout.rows[j]])

        support, table = layout.support(np.nan_to_num(coef) if fits else coef)
        sign = 1.0 if len(pairs) == 1 else -1.0
        table = sign * table + 0.0
        intercepts = sign * np.array([pair.b for pair in pairs])
        self._keep(X, support, table, intercepts, index, layout.n_classes, steps)
        if classes is None:
            self.n_iter_ = int(steps[0])

        kernel = fits[0].solution.kernel if fits else recipe.kernel
        class_of = index.astype(np.min_scalar_type(-layout.n_classes))  # to keep pickles small
        rows = Rows(recipe.model.task, X.shape[1], class_of, classes, None, None, None)
        if any(isinstance(pair, Summary) for pair in pairs):
            ends = index[support].searchsorted(np.arange(layout.n_classes + 1))
            vectors = self.support_[:, None] if self._precomputed else self.support_vectors_
            expansions = PairExpansions(kernel, vectors, table, sign, ends, centre)
            if isinstance(kernel, Linear) and fits:
                expansions = expansions.with_weights(
                    {p: fit.solution.w for p, fit in zip(left, fits, strict=True)}
                )
            rows = rows._replace(
                targets=targets,
                weights=None if (weights == 1).all() else weights,
                X=dense(X).copy() if X.shape[1] <= 2 and not self._precomputed else None,
            )
            is_inactive = (coef == 0) & (layout.sign * f > 1) & (classes is not None)
            values = Values.of(f, is_inactive)
            self._answers = Answers(kernel, rows, pairs, expansions, self.support_, values)
        else:
            self._answers = Answers(kernel, rows, pairs)
        self._withhold(withheld)
        self._note_status(kernel, fits)

    def _withhold(self, reasons: dict[str, str]) -> None:
        self._withheld = reasons
        if reasons:
            self._no_vectors = self.support_vectors_[:0].copy()
        for name in reasons:
            self.__dict__.pop(name, None)

    def _keep(
        self,
        X: Matrix,
        support: Indices,
        coef: Array,
        intercepts: Array,
        index: Indices,
        n_classes: int,
        steps: Indices,
    ) -> None:
        """Set scikit-learn's attributes. `coef` has one column for each row in `support`."""
        self.shape_fit_ = X.shape
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._precomputed else X[support]
        self.n_support_ = np.bincount(index[support], minlength=n_classes).astype(np.int32)
        self.dual_coef_, self.intercept_ = self._like_X(coef), intercepts
        self.n_iter_ = steps.astype(np.int32)

    def _note_status(self, kernel: Kernel, fits: list[Fitted]) -> None:
        """Warn of a fit that `max_iter` ended, or that is only a stationary point."""
        if self._is_fold:
            self.fit_status_ = int(any(fit.cut_short for fit in fits))
            return
        self.fit_status_ = int(warn_if_cut_short(fits, self.max_iter))
        if self.formulation is None and isinstance(kernel, Sigmoid | Polynomial):
            for proof in self.certificates_:
                if proof.dual == -math.inf and proof.notes:
                    warnings.warn(proof.notes[0], stacklevel=4)
                    return

    def _like_X(self, values: Matrix) -> Matrix:
        """scikit-learn's coefficients are sparse after a fit on sparse rows."""
        vectors: Matrix = self.__dict__.get("support_vectors_", self._no_vectors)
        return type(vectors)(values) if sparse.issparse(vectors) else values


def adopt(
    estimator: BaseSVM,
    kernel: Kernel,
    classes: Indices | None,
    counts: Indices,
    vectors: Matrix,
    coef: Array,
    intercepts: Array,
    sigmoids: PairSigmoids | None,
) -> None:
    """Make an estimator fitted, with LIBSVM's coefficients for classes in sorted order."""
    # LIBSVM's f is positive for the first class of a pair, and ours for the second. The attributes
    # follow scikit-learn, which has our sign for two classes and LIBSVM's for more.
    own = 1.0 if classes is None else -1.0
    shown = -1.0 if classes is not None and len(classes) == 2 else 1.0
    centre = None if sparse.issparse(vectors) else np.zeros(vectors.shape[1])
    expansions = PairExpansions(kernel, vectors, coef, own, np.append(0, counts.cumsum()), centre)
    estimator._answers, estimator._calibrator = FileModel(expansions, own * intercepts), sigmoids
    estimator.support_vectors_, estimator.n_support_ = vectors, counts.astype(np.int32)
    if isinstance(kernel, Precomputed):
        estimator.support_, estimator.support_vectors_ = vectors[:, 0], np.empty((0, 0))
    estimator.dual_coef_, estimator.intercept_ = estimator._like_X(shown * coef), shown * intercepts
    if classes is not None:
        estimator.classes_ = classes


def rows_of_pairs(estimator: BaseSVM) -> list[Indices]:
    """Return the training rows of each of `solutions_`."""
    answers = estimator._answers
    assert isinstance(answers, Answers)
    return [answers.rows_of(p) for p in range(answers.n_pairs)]
