"""From a fitted estimator or a `Solution` to a model file."""

from __future__ import annotations

import os
import warnings
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.checks.libsvm import KINDS
from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Precomputed
from svm_cvx.core.kernels.names import kernel_by_name
from svm_cvx.core.solution.predictors import Columns, Expansion, Hyperplane
from svm_cvx.core.solution.solution import Solution, predictor_of, training_of
from svm_cvx.core.tables import listing
from svm_cvx.estimators.model_files.format import Stored, text_of

_TYPES = {"classification": "c_svc", "regression": "epsilon_svr", "one-class": "one_class"}

# The support vectors stand for a linear model if they give its w to this, relatively.
_SAME_W = 1e-9


def write_libsvm_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a `Solution`, or a fitted SVM of ours or scikit-learn's, for `svm-predict` to read.

    What the format cannot hold, such as a label that is not a whole number, is refused by name,
    and then nothing is written. `read_libsvm_model` has an example.
    """
    if isinstance(model, Solution):
        task = training_of(model).task
        labels = _labels(model.classes) if task == "classification" else None
        stored = _of_solutions([model], _TYPES.get(task, ""), labels)
    else:
        stored = _of_estimator(model)
    Path(path).write_text(text_of(stored), "ascii", newline="\n")


def _of_estimator(estimator: Any) -> Stored:
    names = [each.__name__ for each in type(estimator).__mro__]
    if hasattr(estimator, "best_estimator_"):
        return _of_estimator(estimator.best_estimator_)
    svm_type = next((key for key, kind in KINDS.items() if kind.estimator in names), None)
    if svm_type is None:
        raise InputError(
            f"A LIBSVM model cannot hold a {names[0]}. It takes a Solution, or a fitted "
            f"{listing(kind.estimator for kind in KINDS.values())}."
        )
    if not hasattr(estimator, "dual_coef_"):
        raise InputError(f"The {names[0]} is not fitted. Call fit first.")
    if getattr(estimator, "probability", False) is True:
        warnings.warn("The model is written without its probability estimates.", stacklevel=3)
    labels = _labels(estimator.classes_) if svm_type.endswith("svc") else None
    kernel, vectors = _kernel_of(estimator), estimator.support_vectors_
    if getattr(estimator, "formulation", None) is not None or _has_own_w(estimator):
        return _of_solutions(list(estimator.solutions_), svm_type, labels)
    if isinstance(kernel, Precomputed):
        vectors = estimator.support_[:, None]
    sign = -1 if labels is not None and len(labels) == 2 else 1  # scikit-learn turns these round
    coef, rho = sign * dense(estimator.dual_coef_), -sign * estimator.intercept_
    stored = Stored(svm_type, kernel, labels, estimator.n_support_, vectors, coef + 0.0, rho + 0.0)
    ties = getattr(estimator, "label_order_", None)
    return stored if ties is None else stored.reordered(ties)


def _kernel_of(estimator: Any) -> Kernel:
    if hasattr(estimator, "solutions_") and not callable(estimator.kernel):
        kernel: Kernel = estimator.solutions_[0].kernel
        return kernel
    if estimator.gamma == "scale" and estimator.kernel in ("rbf", "poly", "sigmoid"):
        raise InputError(
            "scikit-learn does not publish the γ that gamma='scale' stood for. Fit it with "
            "gamma=1 / (X.shape[1] * X.var()), or use svm_cvx.estimators."
        )
    settings = estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0
    return kernel_by_name(*settings, np.empty((0, estimator.support_vectors_.shape[1])))


def _has_own_w(estimator: Any) -> bool:
    """Whether one of our linear models predicts by a w that Σβⱼxⱼ only comes near."""
    if not (hasattr(estimator, "solutions_") and hasattr(estimator, "coef_")):
        return False
    ends, coef = np.append(0, estimator.n_support_.cumsum()), dense(estimator.dual_coef_)
    spans = [slice(a, b) for a, b in pairwise(ends)]
    halves = [dense(estimator.support_vectors_[span].T @ coef[:, span].T).T for span in spans]
    pairs = combinations(range(len(spans)), 2)
    w = np.array([halves[i][j - 1] + halves[j][i] for i, j in pairs] or halves[0])
    own = dense(estimator.coef_)
    return bool(np.abs(w - own).max() > _SAME_W * np.abs(own).max())


def _of_solutions(solutions: list[Solution], svm_type: str, labels: Indices | None) -> Stored:
    """Give each pair vectors of its own, listed under the class that their sign speaks for."""
    if np.ndim(solutions[0].b):
        raise InputError(
            "A LIBSVM model cannot hold one function for each class, only one for each pair."
        )
    expansions = [_expansion(solution) for solution in solutions]
    if labels is None:
        vectors, coef = expansions[0]
        counts, rho = np.array([len(coef)]), np.array([-solutions[0].b])
        return Stored(svm_type, solutions[0].kernel, None, counts, vectors, coef[None], rho)
    k, owners, tables = len(labels), [], []
    for (i, j), (_, coef) in zip(combinations(range(k), 2), expansions, strict=True):
        owners.append(np.where(coef > 0, j, i))
        tables.append(-coef * (np.arange(k - 1)[:, None] == np.where(coef > 0, i, j - 1)))
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    vectors = sparse.vstack([sparse.csr_array(vectors) for vectors, _ in expansions], format="csr")
    vectors = dense(vectors) if isinstance(solutions[0].kernel, Precomputed) else vectors
    counts, rho = np.bincount(owner, minlength=k), np.array([s.b for s in solutions])
    coef = np.hstack(tables)[:, order] + 0.0
    return Stored(svm_type, solutions[0].kernel, labels, counts, vectors[order], coef, rho)


def _expansion(solution: Solution) -> tuple[Matrix, Array]:
    """Return vectors and coefficients for which f = Σcoef·K(x, vector) + b."""
    match predictor_of(solution):
        case Expansion(_, vectors, coef, _):
            return vectors, coef
        case Columns(columns, coef, _):
            return columns[:, None], coef
        case Hyperplane(w, _, _, None):
            return w[None], np.ones(1)
    if (vectors := training_of(solution).vectors) is None:
        raise InputError("This solution does not hold its support vectors. Fit it again.")
    return vectors, solution.dual_coef[solution.support]


def _labels(classes: Any) -> Indices:
    is_number = classes.dtype.kind in "biuf"
    if not (is_number and (classes % 1 == 0).all() and (np.abs(1.0 * classes) < 2**31).all()):
        raise InputError(
            f"A LIBSVM model cannot hold the labels {listing(classes)}. They must be whole numbers."
        )
    return np.asarray(classes, dtype=np.intp)
