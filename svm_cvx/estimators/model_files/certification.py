"""Certify a model file on the rows that it was trained on.

A LIBSVM file does not say which rows its support vectors are, and prints them to eight digits. So
we find each among the rows by those digits, and certify its coefficient with the row's own numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.checks.liblinear import certify_linear
from svm_cvx.checks.libsvm import SVM_TYPES, LibsvmProblem, certify_pairs
from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.core.tables import listing
from svm_cvx.estimators.file_model import with_width
from svm_cvx.estimators.model_files.liblinear_format import LiblinearModel
from svm_cvx.estimators.model_files.libsvm_format import LibsvmModel
from svm_cvx.estimators.model_files.reader import linear_estimator
from svm_cvx.formulations import one_class_primal

_NOT_ITS_DATA = "Give the very file that the model was trained on, scaled as it was then."


def type_of(model: LibsvmModel | LiblinearModel) -> tuple[str, tuple[str, ...]]:
    """Return the model's type, and which of C, nu and epsilon its problem has."""
    if isinstance(model, LibsvmModel):
        return model.svm_type, SVM_TYPES[model.svm_type].parameters
    if model.solver_type == "ONECLASS_SVM":
        return model.solver_type, ("nu",)
    return model.solver_type, ("C", "epsilon") if model.labels is None else ("C",)


def certify_model_file(
    model: LibsvmModel | LiblinearModel,
    X: Matrix,
    y: NDArray[Any],
    parameters: dict[str, float],
    rtol: float,
) -> Certificate:
    """Certify each of the model's decision functions, and return the worst certificate."""
    is_one_class = type_of(model)[0] in ("one_class", "ONECLASS_SVM")
    if model.labels is not None and set(y.tolist()) != set(model.labels.tolist()):
        raise InputError(
            f"the model has the labels {listing(np.sort(model.labels))} and the data has "
            f"{listing(np.unique(y))}. {_NOT_ITS_DATA}"
        )
    if model.labels is not None and len(model.labels) == 1:
        raise InputError(
            f"the model has the one label {model.labels[0]}, which it always predicts. With no "
            "second class there is no margin to certify."
        )
    if model.labels is None and y.dtype.kind not in "iuf" and not is_one_class:
        raise InputError("the model is a regression, and the data's targets are not numbers.")
    certify: Any = _of_libsvm if isinstance(model, LibsvmModel) else _of_liblinear
    certificate: Certificate = certify(model, X, None if is_one_class else y, parameters, rtol)
    return certificate


def _of_liblinear(
    model: LiblinearModel, X: Matrix, y: Any, parameters: dict[str, float], rtol: float
) -> Certificate:
    width = model.w.shape[1]
    if sparse.csr_array(X[:, width:]).count_nonzero() or model.w[:, X.shape[1] :].any():
        raise InputError(
            f"the model has {width:,} features and the data has {X.shape[1]:,}. {_NOT_ITS_DATA}"
        )
    X = with_width(X, width)
    if y is None:
        return one_class_primal(X, nu=parameters["nu"]).certify(model.w[0], model.b[0], rtol=rtol)
    estimator = linear_estimator(model).set_params(**parameters)
    return certify_linear(estimator, X, y, np.ones(len(y)), rtol)


def _of_libsvm(
    model: LibsvmModel, X: Matrix, y: Any, parameters: dict[str, float], rtol: float
) -> Certificate:
    if isinstance(model.kernel, Precomputed):
        raise InputError(
            "the model has a precomputed kernel, so it holds no rows to find in the file. Pass "
            "its coefficients to svm_cvx.certify with kernel=Precomputed()."
        )
    if model.labels is not None:
        model = model.reordered(np.argsort(model.labels))
    row_ids, vector_ids = _ids(X, model.vectors)
    if model.first_index == 1 and not np.isin(vector_ids, row_ids).all():
        # The data may count from 0, with a first feature that is 0 in every support vector.
        shifted = _ids(X, sparse.hstack([sparse.csr_array((len(vector_ids), 1)), model.vectors]))
        if np.isin(shifted[1], shifted[0]).all():
            row_ids, vector_ids = shifted
    owner = np.arange(len(model.counts)).repeat(model.counts)
    sign = 1.0 if model.labels is None else -1.0  # our f is positive for a pair's second class
    targets = np.zeros(X.shape[0]) if y is None else y

    def coef_of(i: int, j: int, rows: Indices) -> Array:
        used = np.flatnonzero((owner == i) | (owner == j))
        coef = sign * model.coef[np.where(owner[used] == i, j - 1, i), used]
        ids = vector_ids[used[coef != 0]]
        return _coef_by_row(row_ids[rows], targets[rows], ids, coef[coef != 0])

    weights, svm_type = np.ones(X.shape[0]), SVM_TYPES[model.svm_type]
    problem = LibsvmProblem(svm_type, parameters, model.kernel, X, y, weights, model.labels)
    return certify_pairs(problem, coef_of, -sign * model.rho, rtol)


def _ids(X: Matrix, vectors: Matrix) -> tuple[Indices, Indices]:
    """Number the rows and the vectors, so that those that agree to eight digits share a number."""
    width = max(X.shape[1], vectors.shape[1])
    parts = [sparse.csr_array(with_width(part, width)) for part in (X, vectors)]
    both = sparse.vstack(parts, format="csr")
    values, places = np.unique(both.data, return_inverse=True)
    both.data = np.array([float(f"{value:.8g}") for value in values])[places]
    both.eliminate_zeros()
    ids = distinct_rows(both)[1]
    return ids[: X.shape[0]], ids[X.shape[0] :]


def _coef_by_row(row_ids: Indices, y: NDArray[Any], vector_ids: Indices, coef: Array) -> Array:
    """Return a coefficient for each row: that of the support vector equal to it, or else 0.

    The ids are those of `_ids`. Among equal rows, the larger coefficient goes to the larger y, as
    it does at the optimum.
    """
    size = max(row_ids.max(), vector_ids.max(initial=0)) + 1
    spare = np.bincount(row_ids, minlength=size) - np.bincount(vector_ids, minlength=size)
    if spare.min() < 0:
        raise InputError(
            f"{-spare[spare < 0].sum():,} support vectors are not rows of the data. {_NOT_ITS_DATA}"
        )
    ids = np.append(vector_ids, np.arange(size).repeat(spare))
    coef = np.append(coef, np.zeros(spare.sum()))
    found = np.empty(len(coef))
    found[np.lexsort([y, row_ids])] = coef[np.lexsort([coef, ids])]
    return found
