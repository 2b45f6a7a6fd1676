"""Judge a model file by the rows that it was trained on.

The file does not say which rows its support vectors are, and prints them to eight digits. So we
find each among the rows by those digits, and judge its coefficient with the row's own numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.checks.libsvm import KINDS, Trained, certify_pairs
from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.core.tables import listing
from svm_cvx.estimators.model_files.format import Stored

_NOT_ITS_DATA = "Give the very file that the model was trained on, scaled as it was then."


def certify_model_file(
    model: Stored, X: Matrix, y: NDArray[Any], parameters: dict[str, float], rtol: float
) -> Certificate:
    """Return the certificate of the worst pair of classes, or of the one function."""
    if isinstance(model.kernel, Precomputed):
        raise InputError(
            "the model has a precomputed kernel, so it holds no rows to find in the file. Pass "
            "its coefficients to svm_cvx.certify with kernel=Precomputed()."
        )
    if model.labels is not None:
        labels, model = np.sort(model.labels), model.reordered(np.argsort(model.labels))
        if set(y.tolist()) != set(labels.tolist()):
            raise InputError(
                f"the model has the labels {listing(labels)} and the data has "
                f"{listing(np.unique(y))}. {_NOT_ITS_DATA}"
            )
    elif y.dtype.kind not in "iuf" and model.svm_type != "one_class":
        raise InputError("the model is a regression, and the data's targets are not numbers.")
    row_kind, vector_kind = _kinds(X, model.vectors)
    owner = np.arange(len(model.counts)).repeat(model.counts)
    sign = 1.0 if model.labels is None else -1.0

    def coef_of(i: int, j: int, rows: Indices) -> Array:
        used = np.flatnonzero((owner == i) | (owner == j))
        coef = sign * model.coef[np.where(owner[used] == i, j - 1, i), used]
        kinds = vector_kind[used[coef != 0]]
        return _shared_out(row_kind[rows], y[rows], kinds, coef[coef != 0])

    targets = None if model.svm_type == "one_class" else y
    weights, kind = np.ones(len(y)), KINDS[model.svm_type]
    problem = Trained(kind, parameters, model.kernel, X, targets, weights, model.labels)
    return certify_pairs(problem, coef_of, -sign * model.rho, rtol)


def _kinds(X: Matrix, vectors: Matrix) -> tuple[Indices, Indices]:
    """Number the rows and the vectors, so that those that print alike have one number."""
    parts = [sparse.csr_array(part, copy=True) for part in (X, vectors)]
    for part in parts:
        part.resize(part.shape[0], max(X.shape[1], vectors.shape[1]))
    both = sparse.vstack(parts, format="csr")
    values, places = np.unique(both.data, return_inverse=True)
    both.data = np.array([float(f"{value:.8g}") for value in values])[places]
    both.eliminate_zeros()
    kinds = distinct_rows(both)[1]
    return kinds[: X.shape[0]], kinds[X.shape[0] :]


def _shared_out(row_kind: Indices, y: NDArray[Any], kinds: Indices, coef: Array) -> Array:
    """Give each coefficient to a row of its kind. Among equal rows, a larger y has the larger."""
    size = max(row_kind.max(), kinds.max(initial=0)) + 1
    spare = np.bincount(row_kind, minlength=size) - np.bincount(kinds, minlength=size)
    if spare.min() < 0:
        raise InputError(
            f"{-spare[spare < 0].sum():,} support vectors are not rows of the data. {_NOT_ITS_DATA}"
        )
    kinds, coef = (
        np.append(kinds, np.arange(size).repeat(spare)),
        np.append(coef, np.zeros(spare.sum())),
    )
    found = np.empty(len(coef))
    found[np.lexsort([y, row_kind])] = coef[np.lexsort([coef, kinds])]
    return found
