"""A fitted estimator or a `Solution` in LIBSVM's layout, which model files and ONNX both use.

The labels are the class numbers 0, 1, …. `target` names the format, such as "An ONNX model", and
starts the error for whatever that format cannot hold.
"""

from __future__ import annotations

import warnings
from copy import copy
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.checks.libsvm import SVM_TYPES
from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Precomputed
from svm_cvx.core.kernels.names import kernel_by_name
from svm_cvx.core.solution.predictors import (
    Absent,
    Columns,
    Expansion,
    Hyperplane,
    OnOtherFeatures,
    SumOfPredictors,
)
from svm_cvx.core.solution.solution import Solution, predictor_of, training_of
from svm_cvx.core.tables import listing
from svm_cvx.estimators.base import rows_of_pairs
from svm_cvx.estimators.model_files.libsvm_format import PROBABILITY_KEYWORDS, LibsvmModel
from svm_cvx.estimators.model_files.reader import kernel_estimator

_TYPE_OF_TASK = {"classification": "c_svc", "regression": "epsilon_svr", "one-class": "one_class"}

# Two computations of w or f agree if they differ by at most this, relative to the largest entry of
# w, or to the largest Σ|βⱼ·K(x, xⱼ)|.
_ROUNDING = 1e-9

# scikit-learn keeps the value of gamma="scale" in a private attribute. We check what we read there
# by comparing decision values at about this many support vectors.
_PROBES = 20

_UNKNOWN_GAMMA = (
    "This version of scikit-learn does not show the γ that gamma='scale' stood for. Fit it with "
    "gamma=1 / (X.shape[1] * X.var()), or use svm_cvx.estimators."
)


def model_of_estimator(estimator: Any, target: str, *, by_weights: bool = False) -> LibsvmModel:
    """Return the model of one of the five kernel estimators, ours or scikit-learn's.

    With `by_weights`, each function of a linear model of ours has its w as its one support vector.
    That is smaller, and spares float32 the cancellation in Σβⱼxⱼᵀx.
    """
    names = [each.__name__ for each in type(estimator).__mro__]
    svm_type = next((key for key, kind in SVM_TYPES.items() if kind.estimator in names), None)
    if svm_type is None:
        raise InputError(
            f"{target} cannot hold a {names[0]}. It takes a Solution, or a fitted "
            f"{listing(kind.estimator for kind in SVM_TYPES.values())}."
        )
    if not hasattr(estimator, "solutions_") and not hasattr(estimator, "dual_coef_"):
        raise InputError(f"The {names[0]} is not fitted. Call fit first.")
    probability = probability_lines(estimator)
    is_variant = getattr(estimator, "formulation", None) is not None
    is_ours = hasattr(estimator, "solutions_")
    is_linear = is_ours and hasattr(estimator, "coef_")
    if (is_ours and is_variant) or (is_linear and (by_weights or _has_own_w(estimator))):
        model = model_of_solutions(list(estimator.solutions_), target, rows_of_pairs(estimator))
        return model._replace(svm_type=svm_type, probability=probability)

    labels = np.arange(len(estimator.classes_)) if svm_type.endswith("svc") else None
    kernel, vectors = _kernel_of(estimator, target), estimator.support_vectors_
    if isinstance(kernel, Precomputed):
        vectors = estimator.support_[:, None]
    sign = -1 if labels is not None and len(labels) == 2 else 1  # scikit-learn negates these
    coef, rho = sign * dense(estimator.dual_coef_) + 0.0, -sign * estimator.intercept_ + 0.0
    counts = estimator.n_support_
    model = LibsvmModel(svm_type, kernel, labels, counts, vectors, coef, rho, probability)
    if _has_unpublished_gamma(estimator) and not _decides_alike(model, estimator):
        raise InputError(_UNKNOWN_GAMMA)
    return model


def probability_lines(estimator: Any) -> dict[str, Array]:
    """Return probA and the like, by their keywords in a model file."""
    if getattr(estimator, "probability", True) in (False, "deprecated"):
        return {}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # of scikit-learn 1.9
        found = {name: getattr(estimator, f"{name}_", ()) for name in PROBABILITY_KEYWORDS}
    return {name: np.asarray(values) for name, values in found.items() if len(values)}


def model_of_solutions(
    solutions: list[Solution], target: str, rows: list[Indices] | None = None
) -> LibsvmModel:
    """Return the model with one solution for each pair of classes, or with just one.

    Each pair gets support vectors of its own. A vector with a positive coefficient is listed under
    the pair's second class, and any other under its first. `rows` gives each solution's rows
    among all the training rows, by which the vectors of a precomputed kernel are numbered.
    """
    expansions = [expansion_of(solution, target) for solution in solutions]
    if len({repr(solution.kernel) for solution in solutions}) > 1:
        raise InputError(f"{target} has one kernel, and these pairs of classes have their own.")
    if np.ndim(solutions[0].b):
        raise InputError(
            f"{target} cannot hold one function for each class, only one for each pair."
        )
    svm_type, kernel = _TYPE_OF_TASK[training_of(solutions[0]).task], solutions[0].kernel
    if isinstance(kernel, Precomputed) and rows is not None:
        expansions = [(own[j], coef) for own, (j, coef) in zip(rows, expansions, strict=True)]
    b = np.array([solution.b for solution in solutions])
    if svm_type != "c_svc":
        vectors, coef = expansions[0]
        counts = np.array([len(coef)])
        return LibsvmModel(svm_type, kernel, None, counts, vectors, coef[None], -b, {})
    k = len(np.unique([solution.classes for solution in solutions]))
    owners, tables = [], []
    for (i, j), (_, coef) in zip(combinations(range(k), 2), expansions, strict=True):
        owners.append(np.where(coef > 0, j, i))
        tables.append(-coef * (np.arange(k - 1)[:, None] == np.where(coef > 0, i, j - 1)))
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    vectors = sparse.vstack([sparse.csr_array(vectors) for vectors, _ in expansions], format="csr")
    vectors = dense(vectors) if isinstance(kernel, Precomputed) else vectors
    counts, coef = np.bincount(owner, minlength=k), np.hstack(tables)[:, order] + 0.0
    return LibsvmModel(svm_type, kernel, np.arange(k), counts, vectors[order], coef, b, {})


def expansion_of(solution: Solution, target: str) -> tuple[Matrix, Array]:
    """Return vectors and coefficients for which f = Σcoef·K(x, vector) + b, or refuse."""
    vectors: Matrix | None = None
    coef: Array = np.empty(0)
    match predictor := predictor_of(solution):
        case Absent(reason):
            raise InputError(f"{target} needs a decision function. This has none, as {reason}.")
        case Columns(columns, coef, _):
            return columns[:, None], coef
        case Expansion(_, vectors, coef, _):
            pass
        case Hyperplane(w, _, _, None):
            vectors, coef = (w[None], np.ones(1)) if w.ndim == 1 else (w.T, np.eye(w.shape[1]))
        case Hyperplane():  # the weights of a polynomial kernel's monomials
            vectors, coef = training_of(solution).vectors, solution.dual_coef[solution.support]
            if vectors is None:
                raise InputError("This solution does not hold its support vectors. Fit it again.")
    if vectors is None or isinstance(solution.kernel, Precomputed) or np.isnan(solution.b).any():
        forms = {SumOfPredictors: "a sum of functions", OnOtherFeatures: "on transformed rows"}
        raise InputError(
            f"{target} holds one kernel expansion, Σβⱼ·K(x, xⱼ) + b. This formulation's decision "
            f"function is {forms.get(type(predictor), 'not of that form')}."
        )
    if coef.shape[1:] != training_of(solution).f.shape[1:]:
        raise InputError(f"{target} cannot hold a decision function with several columns.")
    return vectors, coef


def _has_unpublished_gamma(estimator: Any) -> bool:
    has_gamma = estimator.kernel in ("rbf", "poly", "sigmoid")
    return has_gamma and estimator.gamma == "scale" and not hasattr(estimator, "solutions_")


def _kernel_of(estimator: Any, target: str) -> Kernel:
    if callable(estimator.kernel) and not isinstance(estimator.kernel, Kernel):
        name = getattr(estimator.kernel, "__name__", estimator.kernel)
        raise InputError(f"{target} cannot hold the kernel {name}, which is a Python function.")
    if hasattr(estimator, "solutions_"):
        kernel: Kernel = estimator.solutions_[0].kernel
        return kernel
    gamma = estimator.gamma
    # scikit-learn keeps the number in a private attribute, which `_decides_alike` then confirms.
    if _has_unpublished_gamma(estimator) and (gamma := vars(estimator).get("_gamma")) is None:
        raise InputError(_UNKNOWN_GAMMA)
    no_rows = np.empty((0, estimator.support_vectors_.shape[1]))  # gamma="auto" needs the width
    return kernel_by_name(estimator.kernel, gamma, estimator.degree, estimator.coef0, no_rows)


def _decides_alike(model: LibsvmModel, estimator: Any) -> bool:
    """Whether the model has the estimator's decision values, on some of its support vectors."""
    if not (n_vectors := model.vectors.shape[0]):
        return True
    probes, values = model.vectors[:: 1 + n_vectors // _PROBES], []
    for each in kernel_estimator(model), copy(estimator):
        each.decision_function_shape = "ovo"
        vars(each).pop("feature_names_in_", None)  # the probes have no column names
        values.append(getattr(each, "decision_function", each.predict)(probes))
    terms = np.abs(model.kernel(probes, model.vectors)) @ np.abs(model.coef).T
    return bool(np.abs(values[0] - values[1]).max() <= _ROUNDING * terms.max())


def _has_own_w(estimator: Any) -> bool:
    """Whether `coef_` differs from Σβⱼxⱼ by more than rounding, so that w itself must be stored."""
    ends, coef = np.append(0, estimator.n_support_.cumsum()), dense(estimator.dual_coef_)
    spans = [slice(a, b) for a, b in pairwise(ends)]
    halves = [dense(estimator.support_vectors_[span].T @ coef[:, span].T).T for span in spans]
    pairs = combinations(range(len(spans)), 2)
    w = np.array([halves[i][j - 1] + halves[j][i] for i, j in pairs] or halves[0])
    own = dense(estimator.coef_)
    return bool(np.abs(w - own).max() > _ROUNDING * np.abs(own).max())
