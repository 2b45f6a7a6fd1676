"""The cross-validation scores of an `SVC` for every C, at one γ."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import check_scoring

from svm_cvx.core.arrays import Array, ArrayLike, Indices, Matrix, as_matrix
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.errors import InputError, SolveError
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.names import kernel_by_name
from svm_cvx.estimators.classes import classes_of
from svm_cvx.estimators.classifiers import SVC
from svm_cvx.estimators.pairs import Layout, one_per_class, tally
from svm_cvx.estimators.solvers import gap_tolerance

# The folds share one Gram matrix only if no pair of classes has more rows than this.
_MOST_VARIABLES = 8192

# SMO can be very slow on a linear problem with a large C. With up to this many features, a fold on
# which SMO reaches its step limit goes to `SVC.fit`, whose linear solver is then faster.
_FEW_FEATURES = 300

WITH_GAMMA = ("rbf", "poly", "sigmoid")  # the named kernels that have a γ


class SearchData(NamedTuple):
    """The arguments of `SVCCV.fit`, validated."""

    X: Matrix
    y: NDArray[Any]
    weights: Array | None
    side: dict[str, Any]  # the formulation's arguments that have an entry for each row


class _Scored(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What a scorer sees in place of a fold's `SVC`: the decision values of the held-out rows."""

    def __init__(self, classes_: NDArray[Any], values: Array) -> None:
        self.classes_, self.values = classes_, values

    def decision_function(self, X: ArrayLike) -> Array:
        k = len(self.classes_)
        return self.values[:, 0] if k == 2 else one_per_class(*tally(self.values, k))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return np.asarray(self.classes_[tally(self.values, len(self.classes_))[0].argmax(axis=1)])


def fold_scores(
    svc: SVC, data: SearchData, splits: list[tuple[Indices, Indices]], Cs: Array, scoring: Any
) -> Array:
    """Return the score for each C and each fold, at one γ."""
    X, y, weights, side = data
    scorer, scores = check_scoring(svc, scoring), np.full((len(Cs), len(splits)), np.nan)
    # A scorer of the caller's own may look at anything in the estimator, so it gets a real one.
    is_plain = svc.formulation is None and not callable(scoring)
    shared = _shared_fits(svc, X, y, weights, splits, Cs) if is_plain else None
    for number, (train, test) in enumerate(splits):
        own = None if weights is None else weights[test]
        rows = [
            X[j][:, train] if svc.__sklearn_tags__().input_tags.pairwise else X[j]
            for j in (train, test)
        ]
        for k, C in enumerate(Cs):
            model: _Scored | SVC | None = shared[number][k] if shared else None
            if model is None:
                model = clone(svc).set_params(C=C)
                own_side = {name: values[train] for name, values in side.items()}
                try:
                    model.fit(
                        rows[0], y[train], None if weights is None else weights[train], **own_side
                    )
                except SolveError as error:  # as in GridSearchCV, the other values still compete
                    warnings.warn(f"C={C:g} scores NaN: {error}", FitFailedWarning, stacklevel=2)
                    continue
            if scoring in (None, "accuracy"):  # the scorer's checks take longer than a fit
                scores[k, number] = np.average(model.predict(rows[1]) == y[test], weights=own)
            else:
                scores[k, number] = _score(scorer, model, rows[1], y[test], own)
    return scores


def _score(scorer: Any, model: Any, X: Matrix, y: NDArray[Any], weights: Array | None) -> float:
    try:
        return float(scorer(model, X, y, **{} if weights is None else {"sample_weight": weights}))
    except AttributeError as error:
        if "predict_proba" not in str(error):
            raise
        raise InputError(
            "This scoring needs probabilities, which SVCCV does not fit. Score by the labels or "
            "the decision values, or use GridSearchCV with SVC(probability=True)."
        ) from None


def _shared_fits(
    svc: SVC,
    X: Matrix,
    y: NDArray[Any],
    weights: Array | None,
    splits: list[tuple[Indices, Indices]],
    Cs: Array,
) -> list[list[_Scored | None]] | None:
    """Return the held-out values for each fold and C, from one Gram matrix.

    An entry is None if that fold and C need an ordinary `SVC.fit`. If all do, the result is None.
    """
    from svm_cvx.estimators.folds import Fold, held_out_values
    from svm_cvx.qp.engine.batch import GRAM_BUDGET  # loads Numba

    n, X = len(y), as_matrix(X) if sparse.issparse(X) else X
    kernel = kernel_by_name(svc.kernel, svc.gamma, svc.degree, svc.coef0, X)
    depends_on_fold = svc.gamma == "scale" and svc.kernel in WITH_GAMMA
    if depends_on_fold or not is_psd(kernel) or n * n > GRAM_BUDGET:
        return None
    weights = as_weights(weights, n)
    classes, _, index = classes_of(y, weights, svc.class_weight)
    layout, folds = Layout.of(index, len(classes)), []
    if (n if layout.n_pairs == 1 else np.diff(layout.starts).max()) > _MOST_VARIABLES:
        return None
    for train, test in splits:
        own = np.bincount(train, weights[train], n).astype(np.float64)
        present, factors, _ = classes_of(y[train], weights[train], svc.class_weight)
        if len(present) < len(classes):
            return None
        folds.append(Fold(own * np.append(factors, 0)[index], test))
    order, persist = np.argsort(Cs), not isinstance(kernel, Linear) or X.shape[1] > _FEW_FEATURES
    found = held_out_values(
        kernel, X, layout, folds, Cs[order], gap_tolerance(svc.tol), persist=persist
    )
    unsettled = Cs[order][~np.all([fold.converged for fold in found], axis=0)].tolist()
    if unsettled and persist:
        message = f"With {kernel!r}, the folds did not converge for C in {unsettled}. Scale X."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return [
        [
            _Scored(classes, fold.values[k]) if persist or fold.converged[k] else None
            for k in np.argsort(order)
        ]
        for fold in found
    ]
