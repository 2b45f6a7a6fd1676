"""Read the answer out of a fitted scikit-learn `SVC`, and certify it."""

from __future__ import annotations

from typing import Any

import numpy as np

from svm_cvx._util.arrays import Array, ArrayLike, Indices, Matrix, as_matrix, dense
from svm_cvx._util.tables import listing
from svm_cvx.audit.answer import certify
from svm_cvx.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.data.labels import two_classes
from svm_cvx.data.training import as_weights
from svm_cvx.errors import InputError
from svm_cvx.kernels.by_name import kernel_by_name


def certify_estimator(
    estimator: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    rtol: float = DEFAULT_RTOL,
) -> Certificate:
    """Certify a fitted two-class `SVC`, or a `Pipeline` that ends in one.

    `X`, `y` and `sample_weight` must be what it was fitted on. C, the kernel and the class
    weights are read from the estimator.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> X, y = [[0, 0], [4, 0], [0, 2]], [-1, 1, 1]
    >>> certify_estimator(SVC(kernel="linear", tol=1e-9).fit(X, y), X, y).ok
    True
    """
    if hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return certify_estimator(estimator[-1], X, y, sample_weight=sample_weight, rtol=rtol)
    _require_binary_svc(estimator)
    X = as_matrix(X)
    classes, signs = two_classes(y, X.shape[0])
    if classes.tolist() != estimator.classes_.tolist() or X.shape != tuple(estimator.shape_fit_):
        raise InputError(
            f"The estimator was fitted on shape {estimator.shape_fit_} with the labels "
            f"{listing(estimator.classes_)}; X has shape {X.shape} and y has {listing(classes)}."
        )
    weights = as_weights(sample_weight, X.shape[0])
    if hasattr(estimator, "solutions_"):
        kernel = estimator.solutions_[0].kernel
    else:
        kernel = kernel_by_name(
            estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0, X
        )
    coef = dense(estimator.dual_coef_)[0]
    rows = _support_rows(estimator, X, signs * (weights > 0), coef)
    alpha = np.zeros(X.shape[0])
    alpha[rows] = np.abs(coef)
    weights = weights * estimator.class_weight_[(signs > 0).astype(np.intp)]
    b = estimator.intercept_[0]
    return certify(
        X, signs, alpha=alpha, b=b, C=estimator.C, kernel=kernel, sample_weight=weights, rtol=rtol
    )


def _require_binary_svc(estimator: Any) -> None:
    kinds = [kind.__name__ for kind in type(estimator).__mro__]
    if "LinearSVC" in kinds:
        raise InputError(
            "LinearSVC solves a different problem: it penalises the intercept, and by default "
            "uses the squared hinge loss. Fit SVC(kernel='linear') instead. To see how far its "
            "hyperplane is from this optimum, call certify(X, y, w=coef_, b=intercept_, C=C)."
        )
    if "SVC" not in kinds:
        raise InputError(f"The estimator is a {kinds[0]}; certify_estimator takes an SVC.")
    if getattr(estimator, "formulation", None) is not None:
        raise InputError("This SVC solves a formulation of its own. See its certificates_.")
    if not hasattr(estimator, "dual_coef_"):
        raise InputError("The SVC is not fitted. Call fit(X, y) first.")
    if len(estimator.classes_) != 2:
        raise InputError(
            f"The SVC has {len(estimator.classes_)} classes; a certificate needs two. "
            "Fit and certify one pair at a time."
        )


def _support_rows(estimator: Any, X: Matrix, signs: Array, coef: Array) -> Indices:
    """Return the support vectors' rows. LIBSVM numbers them after dropping rows of weight 0."""
    support, vectors = estimator.support_, estimator.support_vectors_
    for numbering in np.flatnonzero(signs), np.arange(len(signs)):
        if support.max(initial=0) < len(numbering):
            rows = numbering[support]
            same = not vectors.shape[0] or np.array_equal(dense(X[rows]), dense(vectors))
            if same and (signs[rows] * coef > 0).all():
                return np.asarray(rows)
    raise InputError(
        "The estimator's support vectors are not rows of this X with these labels. Pass the very "
        "X, y and sample_weight that it was fitted on."
    )
