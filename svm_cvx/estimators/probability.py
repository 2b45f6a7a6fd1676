"""`probability=True`: scikit-learn's sigmoid calibration, on decision values from held-out rows."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit, log_expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix, as_matrix

_FOLDS = 5

_STEP = 1e-3  # of the spread of f


class Sigmoids(NamedTuple):
    """The log-odds of each class against the rest are slope·f + offset. Two classes have one f.

    We keep these numbers, and not scikit-learn's objects, whose pickles last only for one version.
    """

    slope: Array
    offset: Array

    def probabilities(self, values: Array) -> Array:
        odds = self.slope * values.reshape(len(values), -1) + self.offset
        if odds.shape[1] == 1:
            return np.asarray(expit(np.hstack([-odds, odds])))
        return np.asarray(softmax(log_expit(odds), axis=1))


class _Given(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A two-class classifier whose one feature is its decision value."""

    def fit(self, X: Array, y: Mask, sample_weight: Array | None = None) -> Self:
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: Array) -> Array:
        return X[:, 0]

    def predict(self, X: Array) -> Mask:
        return X[:, 0] > 0


def calibrator(
    svc: Any, X: Matrix, index: Indices, weights: Array, side: dict[str, Any], own_values: Any
) -> Sigmoids:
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
    columns = values.reshape(len(rows), -1).T
    classes = [1] if len(columns) == 1 else range(len(columns))
    lines = [_line(f, y == c, weights[rows]) for c, f in zip(classes, columns, strict=True)]
    return Sigmoids(*np.transpose(lines))


def _line(f: Array, y: Mask, weights: Array) -> tuple[float, float]:
    """Return the slope and the offset of scikit-learn's sigmoid, read off at two points."""
    everything = np.arange(len(f))
    sigmoid = CalibratedClassifierCV(_Given(), cv=[(everything, everything)], ensemble=False)
    sigmoid.fit(f[:, None], y, sample_weight=weights)
    # Between the classes, neither probability is rounded to 0 or 1.
    middle, step = (np.median(f[y]) + np.median(f[~y])) / 2, _STEP * (f.std() or 1)
    low, high = logit(sigmoid.predict_proba(np.array([[middle], [middle + step]]))[:, 1])
    slope = (high - low) / step
    return slope, low - slope * middle
