"""Read a fitted estimator, pipeline or search for a figure, by scikit-learn's public attributes.

Our kernel estimators have `solutions_`, which keep the training points if those have one or two
features. scikit-learn's, and a model from a LIBSVM file, keep only their support vectors.
`LinearSVC` and `LinearSVR` keep no points. The caller's `X` and `y` supply what is missing.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from svm_cvx.core.arrays import Array, ArrayLike, Matrix, as_matrix, as_vector, dense
from svm_cvx.core.data.training import Task, column_names
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.solution import Solution
from svm_cvx.core.tables import listing
from svm_cvx.plot.domain import where_defined
from svm_cvx.plot.model import DrawnModel

# Two points are the same if they differ by less than this share of each feature's range. It allows
# for float32, and for the eight digits that a LIBSVM model file keeps.
_SAME = 1e-5


def drawn_model(fitted: Any, X: ArrayLike = None, y: ArrayLike = None) -> DrawnModel:
    """Return a solution or an estimator in the coordinates that its `predict` takes.

    With `X` and `y`, those points replace the model's own.
    """
    steps, svm = unwrapped(fitted)
    model = final_model(svm)
    if X is None and y is not None:
        raise InputError("y was given without X. Pass both, or neither.")
    first = steps[0] if steps else svm
    names = _names(first) or (None if steps else model.columns)
    width = getattr(first, "n_features_in_", None)
    if X is None:
        points = _untransformed(steps, model.X) if steps else model.X
    else:
        points = _validated(X, width, names)
        if points.shape[1] <= 2:  # more features cannot be drawn, so skip the work
            model = _at(model, _transformed(steps, points), y)
    width = width or (model.n_features if points is None else points.shape[1])
    model = replace(model, X=points, n_features=width, columns=names or column_names(X))
    if not steps:
        return model
    # w and the margin are those of the transformed points, and do not hold in this space.
    return replace(
        model,
        decision=partial(where_defined, partial(_unchecked, steps), model.decision, points),
        w=None,
        margin=math.nan,
        precomputed=False,
    )


def unwrapped(fitted: Any) -> tuple[list[Any], Any]:
    """Return the transformers of any pipelines and searches, in order, and the SVM at their end."""
    steps: list[Any] = []
    while True:
        if isinstance(fitted, Pipeline):
            steps += _transformers(fitted[:-1])
            fitted = fitted[-1]
        elif hasattr(fitted, "best_estimator_"):
            fitted = fitted.best_estimator_
        else:
            break
    name = type(fitted).__name__
    if isinstance(fitted, Solution):
        return steps, fitted
    if hasattr(fitted, "solve"):
        raise InputError(f"This figure takes a Solution, not a {name}. Call its solve() first.")
    if hasattr(fitted, "cv") and name.endswith("CV") and not hasattr(fitted, "classes_"):
        raise InputError(f"This {name} has no best_estimator_. Call its fit() first, with refit.")
    if not any(base.__name__.endswith(("SVC", "SVR", "SVM")) for base in type(fitted).__mro__):
        raise InputError(
            "This figure takes a Solution or a fitted SVM, which may end a pipeline or a search. "
            f"It was given a {name}."
        )
    if not (hasattr(fitted, "intercept_") or _solutions(fitted)):  # a user's SVM may have no b
        raise InputError(f"This {name} is not fitted. Call its fit() first.")
    return steps, fitted


def solution_in(fitted: Any, figure: str) -> Solution:
    """Return a solution as it is, or the only one of an estimator, for a figure that needs it."""
    svm = unwrapped(fitted)[1]
    solutions = _solutions(svm)
    if not solutions:
        raise InputError(
            f"{figure} needs a Solution, and this {type(svm).__name__} keeps none. Fit a kernel "
            'estimator of svm_cvx.estimators, such as SVC(kernel="linear"), on the same data.'
        )
    if len(solutions) > 1:
        raise InputError(
            f"{figure} draws one SVM, and this model has one for each of {len(solutions)} pairs of "
            "classes. Pass one of its solutions_."
        )
    return solutions[0]


def final_model(svm: Any) -> DrawnModel:
    """Return a solution or a bare estimator, with the points that it has kept."""
    if len(solutions := _solutions(svm)) == 1:
        model = DrawnModel.of(solutions[0])
        return replace(model, columns=model.columns or _names(svm))

    classes = svm.classes_ if is_classifier(svm) else None
    task: Task = "regression" if is_regressor(svm) else "one-class"
    if classes is not None:
        task = "classification" if len(classes) == 2 else "multiclass"
    vectors = getattr(svm, "support_vectors_", np.empty((0, 0)))
    w = dense(svm.coef_) if hasattr(svm, "coef_") else None
    # A ν-regression does not report the ε that it found, and a model file does not store one.
    from_file = hasattr(type(svm), "solutions_") and not solutions
    knows_epsilon = task == "regression" and not ("nu" in svm.get_params() or from_file)
    nothing = np.empty(0)
    model = DrawnModel(
        task,
        partial(_decision, svm, task),
        classes,
        getattr(svm, "n_features_in_", None) or (vectors if w is None else w).shape[-1],
        _names(svm),
        X=None,
        y=nothing,
        alpha=nothing,
        upper=nothing,
        roles=nothing.astype(str),
        w=None if w is None else w.T if task == "multiclass" else w.ravel(),
        epsilon=svm.epsilon if knows_epsilon else math.nan,
        precomputed=getattr(svm, "kernel", None) in ("precomputed", Precomputed()),
        by_vote=task == "multiclass",
    )
    if task == "classification" and w is not None and w.any():
        model = replace(model, margin=float(1 / np.linalg.norm(w)))
    if solutions and (merged := _with_points_of_pairs(model, solutions)):
        return merged
    if not vectors.shape[0]:
        return model
    y = np.full(vectors.shape[0], math.nan if task == "regression" else 1.0)
    if classes is not None:  # the support vectors are stored class by class
        y = np.repeat([-1.0, 1.0] if len(classes) == 2 else range(len(classes)), svm.n_support_)
    alpha = np.abs(dense(svm.dual_coef_)).sum(axis=0) if svm.dual_coef_.size else 0 * y
    return replace(model.with_points(vectors, y, alpha), only_support=True)


def _solutions(svm: Any) -> tuple[Solution, ...]:
    """Return a solution itself, an estimator's `solutions_`, or else nothing."""
    return (svm,) if isinstance(svm, Solution) else getattr(svm, "solutions_", ())


def output_names(steps: list[Any]) -> tuple[Any, ...] | None:
    """Return the names of the features that the steps produce, if every step can name its own."""
    names = None
    for step in steps:
        if not hasattr(step, "get_feature_names_out"):
            return None
        names = tuple(step.get_feature_names_out(names))
    return names


def _decision(svm: Any, task: Task, X: Matrix) -> Array:
    X = _named(svm, X)
    if task == "multiclass":  # the largest decision value need not be the winner of the vote
        return np.asarray(svm.predict(X)[:, None] == svm.classes_, dtype=np.float64)
    return np.asarray(svm.predict(X) if task == "regression" else svm.decision_function(X))


def _with_points_of_pairs(model: DrawnModel, solutions: tuple[Solution, ...]) -> DrawnModel | None:
    """Collect the training points from the pairs of classes. A point's α is summed over them."""
    assert model.classes is not None
    points: dict[int, Array] = {}
    alpha: dict[int, Array] = {}
    pairs = combinations(range(len(model.classes)), 2)
    for pair, part in zip(pairs, map(DrawnModel.of, solutions), strict=True):
        if part.X is None:
            return None
        for k, own in zip(pair, (part.y < 0, part.y > 0), strict=True):
            points[k], alpha[k] = part.X[own], alpha.get(k, 0) + np.abs(part.alpha[own])
    y = np.repeat(list(points), [len(own) for own in points.values()])
    return model.with_points(np.vstack([*points.values()]), y, np.hstack([*alpha.values()]))


def _validated(X: ArrayLike, width: int | None, names: tuple[Any, ...] | None) -> Matrix:
    given, points = column_names(X), as_matrix(X)
    if width and points.shape[1] != width:
        raise InputError(f"X has {points.shape[1]} features; the model was trained on {width}.")
    if names and given and given != names:
        raise InputError(
            f"X has the columns {listing(given)}; the model was trained on {listing(names)}, in "
            "that order."
        )
    return points


def _at(model: DrawnModel, X: Matrix, labels: ArrayLike) -> DrawnModel:
    """Return the model at the caller's points. They get an α only if they are the training set."""
    y = _encoded(model, labels, X.shape[0])
    plain = model.with_points(X, y, np.full(len(y), math.nan))
    if model.stored_f is not None and _close(y, model.y) and _close(plain.f, model.f):
        return replace(model, X=X)
    if model.X is None or not model.support.size or model.X.shape[1] != X.shape[1]:
        return plain
    # Match each support vector to a row of X. Duplicate support vectors need different rows.
    vectors, alpha = dense(model.X[model.support]), np.zeros(len(y))
    tolerance = _tolerance(dense(X))
    nearby = KDTree(dense(X) / tolerance).query_ball_point(vectors / tolerance, 1, p=np.inf)
    for j, rows in zip(model.support, nearby, strict=True):
        label = model.y[j]  # NaN for a regression that has not stored its targets
        rows = [i for i in rows if not alpha[i] and (y[i] == label or np.isnan(label))]
        if not rows:
            return plain
        alpha[rows[0]] = abs(model.alpha[j])
    return model.with_points(X, y, alpha)


def _encoded(model: DrawnModel, labels: ArrayLike, n: int) -> Array:
    """Return the caller's y as `DrawnModel.y` has it."""
    if model.task == "one-class":
        return np.ones(n)
    if labels is None:
        raise InputError("X was given without y. Pass both, or neither.")
    if model.classes is None:
        return as_vector(labels, "y", n)
    number = {label: k for k, label in enumerate(model.classes.tolist())}
    labels = np.ravel(labels).tolist()
    if strangers := [label for label in dict.fromkeys(labels) if label not in number]:
        raise InputError(
            f"y has the labels {listing(map(repr, strangers))}; the model's classes are "
            f"{listing(map(repr, number))}."
        )
    y = as_vector([number[label] for label in labels], "y", n)
    return 2 * y - 1 if model.task == "classification" else y


def _transformers(step: Any) -> list[Any]:
    if isinstance(step, Pipeline):
        return [inner for _, outer in step.steps for inner in _transformers(outer)]
    return [step] if hasattr(step, "transform") else []  # not "passthrough", or a resampler


def _transformed(steps: list[Any], X: ArrayLike) -> Matrix:
    return as_matrix(_unchecked(steps, X))


def _unchecked(steps: list[Any], X: Any) -> Matrix:
    """Return what the steps make of X, which may hold NaN."""
    for step in steps:
        X = step.transform(_named(step, X))
    return sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X, dtype=np.float64)


def _untransformed(steps: list[Any], Z: Matrix | None) -> Array | None:
    """Return the points that the steps map to `Z`, or None if those cannot be recovered."""

    def inverse(Z: Matrix) -> Array:
        for step in reversed(steps):
            Z = dense(step.inverse_transform(Z))
        return dense(as_matrix(Z))

    with suppress(AttributeError, ValueError):  # a step has no inverse_transform, or refuses
        if Z is not None and (X := inverse(dense(Z))).shape == Z.shape:
            # A lossy step, such as binning, has no true inverse, though the recovered points (the
            # bins' centres) survive a round trip. So try the round trip on points between them too.
            between = 0.7 * X + 0.3 * X.mean(axis=0)
            if _close(_transformed(steps, X), Z) and _close(
                inverse(_transformed(steps, between)), between
            ):
                return X
    return None


def _names(estimator: Any) -> tuple[Any, ...] | None:
    return tuple(getattr(estimator, "feature_names_in_", ())) or None


def _named(estimator: Any, X: ArrayLike) -> ArrayLike:
    """Give an estimator that was fitted on a DataFrame one with the same columns."""
    names = _names(estimator)
    return X if not names or column_names(X) else pd.DataFrame(dense(X), columns=list(names))


def _close(first: Matrix, second: Matrix) -> bool:
    first, second = dense(first), dense(second)
    return first.shape == second.shape and bool((abs(first - second) <= _tolerance(second)).all())


def _tolerance(points: Array) -> Array:
    """Return how far each column may be off. A constant column has no range to measure by."""
    spread = np.ptp(points, axis=0)
    return _SAME * np.where(spread > 0, spread, 1)
