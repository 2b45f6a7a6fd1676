"""Read the answer out of a fitted estimator, ours or scikit-learn's, and certify it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svm_cvx.checks.liblinear import certify_linear
from svm_cvx.checks.libsvm import SVM_TYPES, LibsvmProblem, SVMType, certify_pairs
from svm_cvx.core.arrays import Array, ArrayLike, Indices, Matrix, as_matrix, as_positive, dense
from svm_cvx.core.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.core.data.training import as_weights
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.kernels.names import kernel_by_name
from svm_cvx.core.tables import listing

_NOT_ITS_DATA = "Pass the very X, y and sample_weight that it was fitted on."


def certify_estimator(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike = None,
    *,
    sample_weight: ArrayLike | None = None,
    rtol: float = DEFAULT_RTOL,
) -> Certificate:
    """Certify a fitted class of `sklearn.svm` or `svm_cvx.estimators`, or a `Pipeline` of one.

    `X`, `y` and `sample_weight` must be what it was fitted on. The problem is read from the
    estimator. With many classes, the result is the worst pair's certificate, and a note names it.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> X, y = [[0, 0], [4, 0], [0, 2]], [-1, 1, 1]
    >>> certify_estimator(SVC(kernel="linear", tol=1e-9).fit(X, y), X, y).ok
    True
    """
    rtol = as_positive(rtol, "rtol")
    while hasattr(estimator, "steps") or hasattr(estimator, "best_estimator_"):
        if hasattr(estimator, "steps"):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1] if hasattr(estimator, "steps") else estimator.best_estimator_
    names = [each.__name__ for each in type(estimator).__mro__]
    accepted = [*(kind.estimator for kind in SVM_TYPES.values()), "LinearSVC", "LinearSVR"]
    if (name := next((name for name in names if name in accepted), None)) is None:
        raise InputError(
            f"The estimator is a {names[0]}; it must be one of {listing(accepted, 7)}."
        )
    if getattr(estimator, "formulation", None) is not None:
        raise InputError(f"This {name} solves a formulation of its own. See its certificates_.")
    if not hasattr(estimator, "intercept_"):
        raise InputError(f"The {name} is not fitted. Call fit first.")
    if not hasattr(estimator, "n_iter_"):
        raise InputError("This model was read from a file. Use svm-cvx certify FILE --model MODEL.")

    X = as_matrix(X)
    y = None if name == "OneClassSVM" else _labels(estimator, y, X.shape[0])
    shape = getattr(estimator, "shape_fit_", None) or (X.shape[0], estimator.n_features_in_)
    if X.shape != tuple(shape):
        raise InputError(f"The estimator was fitted on shape {shape}; X has shape {X.shape}.")
    weights = as_weights(sample_weight, X.shape[0])
    if name.startswith("Linear"):
        return certify_linear(estimator, X, y, weights, rtol)
    kind = next(kind for kind in SVM_TYPES.values() if kind.estimator == name)
    return _of_libsvm(estimator, kind, X, y, weights, rtol)


def _labels(estimator: Any, y: ArrayLike, n_rows: int) -> NDArray[Any]:
    if y is None or np.size(y) != n_rows:
        raise InputError(f"y needs one entry for each of the {n_rows} rows. {_NOT_ITS_DATA}")
    y = np.ravel(y)
    if hasattr(estimator, "classes_") and not set(estimator.classes_.tolist()) <= set(y.tolist()):
        raise InputError(
            f"The estimator was fitted with the labels {listing(estimator.classes_)}; y has "
            f"{listing(dict.fromkeys(y.tolist()))}."
        )
    return np.asarray(y)


def _of_libsvm(
    estimator: Any, kind: SVMType, X: Matrix, y: Any, weights: Array, rtol: float
) -> Certificate:
    is_ours, classes = hasattr(estimator, "certificates_"), getattr(estimator, "classes_", None)
    settings = estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0
    kernel = kernel_by_name(*settings, X, weights if is_ours else None)
    owner = np.zeros(X.shape[0], np.intp)
    if classes is not None:
        owner = np.array([np.equal(y, label) for label in classes]).argmax(axis=0)
    # scikit-learn's `support_` counts only the rows of positive weight.
    numbering = np.arange(len(weights)) if is_ours else np.flatnonzero(weights)
    support = _support_rows(estimator, X, numbering, owner)
    # Class weights count, except in scikit-learn's NuSVC, where LIBSVM ignores them.
    if classes is not None and (is_ours or "C" in kind.parameters):
        weights = weights * estimator.class_weight_[owner]
    # With more than two classes, scikit-learn's f is positive for the first of a pair.
    sign = -1.0 if classes is not None and len(classes) > 2 else 1.0
    table = np.zeros((estimator.dual_coef_.shape[0], len(weights)))
    table[:, support] = sign * dense(estimator.dual_coef_)

    def coef_of(i: int, j: int, rows: Indices) -> Array:
        return np.asarray(table[np.where(owner[rows] == i, j - 1, i), rows])

    parameters = {name: getattr(estimator, name) for name in kind.parameters}
    X = dense(X) if isinstance(kernel, Precomputed) else X
    problem = LibsvmProblem(kind, parameters, kernel, X, y, weights, classes)
    return certify_pairs(problem, coef_of, sign * estimator.intercept_, rtol)


def _support_rows(estimator: Any, X: Matrix, numbering: Indices, owner: Indices) -> Indices:
    """Return the support vectors' rows in X, having checked that they hold those very vectors."""
    support, vectors = estimator.support_, estimator.support_vectors_
    if support.max(initial=0) < len(numbering):
        rows = numbering[support]
        same = (
            not vectors.shape[0] or not (sparse.csr_array(X[rows]) != sparse.csr_array(vectors)).nnz
        )
        counts = estimator.n_support_ if hasattr(estimator, "classes_") else [len(rows)]
        if same and np.array_equal(owner[rows], np.arange(len(counts)).repeat(counts)):
            return np.asarray(rows)
    raise InputError(
        f"The estimator's support vectors are not rows of this X with these labels. {_NOT_ITS_DATA}"
    )
