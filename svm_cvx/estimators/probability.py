"""`probability=True`: scikit-learn's sigmoid calibration, on decision values from held-out rows."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from svm_cvx._util.arrays import Array, Indices, Matrix, as_matrix

_FOLDS = 5


class Values(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose input is its decision values, so that a calibrator holds no second SVM."""

    def fit(self, X: Array, y: Indices, sample_weight: Array | None = None) -> Self:
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: Array) -> Array:
        return X[:, 0] if X.shape[1] == 1 else X

    def predict(self, X: Array) -> NDArray[Any]:
        return np.asarray(X.argmax(axis=1) if X.shape[1] > 1 else 1 * (X[:, 0] > 0))


def calibrator(
    svc: Any, X: Matrix, index: Indices, weights: Array, side: dict[str, Any], own_values: Any
) -> CalibratedClassifierCV:
    """Return what turns a fitted classifier's values, one for each class, into probabilities.

    `own_values` computes them for the training rows. They serve if a class has only one row.
    """
    rows = np.flatnonzero(weights * svc.class_weight_[index] * (index >= 0))
    y, fewest = index[rows], int(np.bincount(index[rows]).min())
    if fewest < 2:
        values = own_values(as_matrix(X))[rows]
    else:
        by_number = svc.class_weight
        if isinstance(by_number, dict):
            by_number = dict(enumerate(svc.class_weight_))
        settings = {"probability": False, "decision_function_shape": "ovr", "break_ties": False}
        plain = clone(svc).set_params(class_weight=by_number, **settings)
        if not hasattr(svc, "n_features_in_"):  # its rows are objects, and X is their Gram matrix
            plain.set_params(kernel="precomputed")
        pairwise = plain.__sklearn_tags__().input_tags.pairwise
        values = cross_val_predict(
            plain,
            X[rows][:, rows] if pairwise else X[rows],
            y,
            cv=StratifiedKFold(min(_FOLDS, fewest)),
            method="decision_function",
            params={"sample_weight": weights[rows]} | {k: v[rows] for k, v in side.items()},
        )
    everything = np.arange(len(rows))
    sigmoids = CalibratedClassifierCV(Values(), cv=[(everything, everything)], ensemble=False)
    sigmoids.fit(values.reshape(len(rows), -1), y, sample_weight=weights[rows])
    return sigmoids.set_params(cv=None)
