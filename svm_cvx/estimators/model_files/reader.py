"""From a model file to a fitted estimator."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear
from svm_cvx.datasets.files.contents import naming
from svm_cvx.datasets.files.text import NotTextError, binary_kind, read_lines
from svm_cvx.estimators.base import adopt
from svm_cvx.estimators.classifiers import SVC, NuSVC
from svm_cvx.estimators.model_files.liblinear_format import (
    SOLVER_TYPES,
    LiblinearModel,
    is_liblinear,
    parse_liblinear,
)
from svm_cvx.estimators.model_files.libsvm_format import (
    KERNEL_TYPES,
    LibsvmModel,
    kernel_type_of,
    parse_libsvm,
)
from svm_cvx.estimators.model_files.linear_estimators import FileLinearSVC, FileLinearSVR
from svm_cvx.estimators.model_files.one_class_estimator import FileOneClassSVM
from svm_cvx.estimators.probability import PairSigmoids
from svm_cvx.estimators.regression import SVR, NuSVR

_ESTIMATORS = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": FileOneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}

_DENSE_SHARE = 0.25  # support vectors with at least this share of nonzero entries are held dense


def read_libsvm_model(path: str | os.PathLike[str], *, zero_based: bool | None = None) -> Any:
    """Return a fitted estimator that predicts as LIBSVM or LIBLINEAR does with this model file.

    It is an `SVC`, `NuSVC`, `OneClassSVM`, `SVR`, `NuSVR`, `LinearSVC` or `LinearSVR`. The file
    holds neither the training rows nor C, ν or ε, so there are no `solutions_`, and those
    parameters are the defaults. The rows to predict may have more features than the file shows.

    Column 0 of X is the feature of index 0 if a support vector has one, and else that of index 1.
    Pass `zero_based=True` if the training file counted from 0: its first feature may be 0 in every
    support vector.

    Examples
    --------
    >>> import pathlib, tempfile, svm_cvx as svm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.model")
    ...     svm.write_libsvm_model(svm.fit([[0], [2]], [3, 7]), path)
    ...     svm.read_libsvm_model(path).predict([[0.9], [1.1]])
    array([3, 7])
    """
    if zero_based not in (None, True, False):
        raise InputError(f"zero_based is {zero_based!r}; it must be True, False or None.")
    model = load(Path(path), zero_based)
    return kernel_estimator(model) if isinstance(model, LibsvmModel) else linear_estimator(model)


def load(path: Path, zero_based: bool | None = None) -> LibsvmModel | LiblinearModel:
    """Read a model file, or raise an error of one line that names what is wrong with it."""
    with naming(path):
        try:
            lines = read_lines(path, "utf-8")
        except NotTextError:
            raise InputError(
                f"the file is {binary_kind(path) or 'binary'}, not the plain ASCII text of a "
                "LIBSVM or LIBLINEAR model."
            ) from None
        if not is_liblinear(lines):
            return parse_libsvm(lines, zero_based)
        if zero_based:
            raise InputError("LIBLINEAR counts features from 1, so zero_based cannot be True.")
        return parse_liblinear(lines)


def kernel_estimator(model: LibsvmModel) -> Any:
    """Return the fitted estimator for one of LIBSVM's models."""
    kernel_type, settings = kernel_type_of(model.kernel)
    make = _ESTIMATORS[model.svm_type]
    estimator = make(kernel=KERNEL_TYPES[kernel_type].name, **settings)
    estimator.zero_based_, sigmoids = model.first_index == 0, None
    if model.labels is None:  # probA and the like are kept only for `write_libsvm_model`
        for name, values in model.probability.items():
            setattr(estimator, f"{name}_", values)
    else:
        estimator.label_order_ = np.argsort(order := np.argsort(model.labels))
        model = model.reordered(order)
        if model.probability:
            estimator.probability = True
            sigmoids = PairSigmoids(-model.probability["probA"], model.probability["probB"])
    vectors = model.vectors
    if sparse.issparse(vectors) and vectors.nnz >= _DENSE_SHARE * np.prod(vectors.shape):
        vectors = dense(vectors)
    expansion = vectors, model.coef, -model.rho
    adopt(estimator, model.kernel, model.labels, model.counts, *expansion, sigmoids)
    return estimator


def linear_estimator(model: LiblinearModel) -> Any:
    """Return the fitted estimator for one of LIBLINEAR's models."""
    solver_type, labels, w, b, bias = model
    if solver_type == "ONECLASS_SVM":  # the linear kernel, with w as the one support vector
        counts, coef = np.ones(1, np.intp), np.ones((1, 1))
        return kernel_estimator(LibsvmModel("one_class", Linear(), None, counts, w, coef, -b, {}))
    intercept = {"intercept_scaling": bias} if bias > 0 else {"fit_intercept": False}
    make = FileLinearSVR if labels is None else FileLinearSVC
    estimator: Any = make(**SOLVER_TYPES[solver_type] | intercept)
    estimator.coef_, estimator.intercept_ = w[0] if labels is None else w, b if bias > 0 else 0.0
    if labels is not None:
        # With two labels, f = 0 goes to the file's second. With more, a tie goes to the first.
        order = np.argsort(np.argsort(labels))
        estimator.classes_ = np.sort(labels)
        estimator.label_order_ = order[::-1] if len(labels) == 2 else order
    return estimator
