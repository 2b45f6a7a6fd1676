"""Certify a model of any of LIBSVM's five types, one pair of classes at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.certificate import Certificate, conditions_of, worst_error
from svm_cvx.core.data.training import labelled_set, regression_set, unlabelled_set
from svm_cvx.core.kernels import Kernel, Precomputed
from svm_cvx.modelling.candidates.builtin import certify_builtin
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.nu import NuClassification, OneClass
from svm_cvx.qp.models.regression import NuRegression, Regression


class SVMType(NamedTuple):
    """One of LIBSVM's svm_types: its scikit-learn class, our QP for it, and its parameters."""

    estimator: str
    model: Callable[..., Model]
    parameters: tuple[str, ...]


SVM_TYPES = {
    "c_svc": SVMType("SVC", Model, ("C",)),
    "nu_svc": SVMType("NuSVC", NuClassification, ("nu",)),
    "one_class": SVMType("OneClassSVM", OneClass, ("nu",)),
    "epsilon_svr": SVMType("SVR", Regression, ("C", "epsilon")),
    "nu_svr": SVMType("NuSVR", NuRegression, ("C", "nu")),
}


class LibsvmProblem(NamedTuple):
    """The problem that a model was trained on.

    For regression `classes` is None. For a one-class SVM, `y` is None too.
    """

    kind: SVMType
    parameters: dict[str, float]
    kernel: Kernel
    X: Matrix
    y: Any
    weights: Array
    classes: NDArray[Any] | None


def certify_pairs(
    problem: LibsvmProblem, coef_of: Callable[[int, int, Indices], Array], b: Array, rtol: float
) -> Certificate:
    """Return the worst pair's certificate.

    `coef_of(i, j, rows)` gives the coefficients of those rows, and `b` each pair's intercept, for
    an f that is positive in class j. Without classes there is one pair, (0, 1).
    """
    kind, parameters, kernel, X, y, weights, classes = problem
    parameters = dict(parameters)
    C = parameters.pop("C", 1.0)
    if classes is None:
        make = unlabelled_set if y is None else lambda X, *a, **k: regression_set(X, y, *a, **k)
        model = kind.model(make(X, C, weights, kernel, copy=False), **parameters)
        return certify_builtin(
            model, Candidate(None, b[0], coef_of(0, 1, np.arange(len(weights)))), rtol
        )
    found = {}
    for p, (i, j) in enumerate(combinations(range(len(classes)), 2)):
        rows = np.flatnonzero(np.isin(y, classes[[i, j]]))
        own = X[rows][:, rows] if isinstance(kernel, Precomputed) else X[rows]
        data = labelled_set(own, (y == classes[j])[rows], C, weights[rows], kernel, copy=False)
        candidate = Candidate(None, b[p], coef_of(i, j, rows))
        proof = certify_builtin(kind.model(data, **parameters), candidate, rtol)
        renumbered = (
            c._replace(rows=tuple(rows[list(c.rows)].tolist())) for c in conditions_of(proof)
        )
        first, second = classes[[i, j]].tolist()
        found[f"{first!r} against {second!r}"] = replace(proof, _conditions=tuple(renumbered))
    return worst_of(found.items(), "pairs of classes")


def worst_of(named: Iterable[tuple[str, Certificate]], what: str) -> Certificate:
    """Return the worst of some certificates, with a note that says which it is."""
    found = dict(named)
    name = max(found, key=lambda name: (not found[name].ok, worst_error(found[name])))
    if len(found) == 1:
        return found[name]
    failed = sum(not proof.ok for proof in found.values())
    note = f"This is the worst of {len(found)} {what}, with {failed} not certified: {name}."
    return replace(found[name], notes=(note, *found[name].notes))
