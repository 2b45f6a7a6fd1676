"""From a model file to a fitted estimator."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from svm_cvx import estimators
from svm_cvx.checks.libsvm import KINDS
from svm_cvx.core.arrays import dense
from svm_cvx.core.kernels import Precomputed
from svm_cvx.estimators.base import adopt
from svm_cvx.estimators.model_files.format import load

_NAMES = {"Gaussian": "rbf", "Polynomial": "poly"}

_DENSE_SHARE = 0.25  # support vectors with this share of their entries set are held dense


def read_libsvm_model(path: str | os.PathLike[str]) -> Any:
    """Return a fitted estimator that predicts as `svm-predict` does with this model file.

    It is an `SVC`, `NuSVC`, `OneClassSVM`, `SVR` or `NuSVR`. The file holds neither the training
    rows nor C, ν or ε, so there are no `solutions_`, and those parameters are the defaults. Nor
    does it give the number of features, so the rows to predict may have more.

    Examples
    --------
    >>> import pathlib, tempfile, svm_cvx as svm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.model")
    ...     svm.write_libsvm_model(svm.fit([[0], [2]], [3, 7]), path)
    ...     svm.read_libsvm_model(path).predict([[0.9], [1.1]])
    array([3, 7])
    """
    model, order = load(Path(path)), None
    if model.has_probabilities:
        warnings.warn(f"{path}: its probability estimates are not read.", stacklevel=2)
    if model.labels is not None:
        order = np.argsort(model.labels)
        model = model.reordered(order)
    kernel, vectors, name = model.kernel, model.vectors, type(model.kernel).__name__
    settings = {
        key: getattr(kernel, key) for key in ("degree", "gamma", "coef0") if hasattr(kernel, key)
    }
    estimator = getattr(estimators, KINDS[model.svm_type].estimator)(
        kernel=_NAMES.get(name, name.lower()), **settings
    )
    if not isinstance(kernel, Precomputed) and vectors.nnz >= _DENSE_SHARE * np.prod(vectors.shape):
        vectors = dense(vectors)
    adopt(estimator, kernel, model.labels, model.counts, vectors, model.coef, -model.rho)
    if order is not None:
        estimator.label_order_ = np.argsort(order)  # which breaks a tie in the vote
    return estimator
