"""The one place where a `Solution` is made, for the engine and for every formulation."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svm_cvx import recover
from svm_cvx.core.arrays import Array, dense
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.data.training import Task, TrainingSet, allowance, feature_names, per_input_row
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.solution.predictors import Absent, Predictor
from svm_cvx.core.solution.solution import Solution, Training, class_margins


class Fields(NamedTuple):
    """What a `Solution` is made from. The arrays leave out any rows that the problem left out."""

    objective: float
    w: Array | None
    b: Any
    b_interval: tuple[Any, Any]
    dual_coef: Array
    upper: Array  # the bound on each α
    f: Array
    slack: Array
    squared_norm: float
    predictor: Predictor
    epsilon: float
    is_expansion: bool = True  # whether f(x) = Σ dual_coefᵢ·K(xᵢ, x) + b


def assemble(
    given: TrainingSet, data: TrainingSet, fields: Fields, proof: Certificate, *, standard: bool
) -> Solution:
    """Return the solution for all the `given` rows. `data` may lack those of weight 0."""
    f, slack, coef, upper = (
        per_input_row(data, values)
        for values in (fields.f, fields.slack, fields.dual_coef + 0.0, fields.upper)
    )
    ignored = np.flatnonzero(given.weights == 0)
    if data.n_rows < given.n_rows and not isinstance(fields.predictor, Absent):
        f[ignored] = fields.predictor(given.X[ignored])
    slack[ignored] = slack_of(given.task, given.y[ignored], f[ignored], fields.epsilon)

    drawable = given.n_features <= 2 and not isinstance(given.kernel, Precomputed)
    X = dense(given.X).copy() if drawable else None
    names = feature_names(given)
    return Solution(
        objective=fields.objective,
        w=None if fields.w is None else fields.w + 0.0,
        b=fields.b,
        b_interval=fields.b_interval,
        alpha=alpha_of(given, coef),
        dual_coef=coef,
        slack=slack,
        margin=1 / math.sqrt(fields.squared_norm) if fields.squared_norm else math.inf,
        classes=np.array([-1, 1]) if given.task == "one-class" else given.classes,
        kernel=given.kernel,
        certificate=replace(proof, notes=(*proof.notes, *allowance(data))),
        _predictor=fields.predictor,
        _training=Training(
            given.task,
            given.y.copy(),
            f,
            upper,
            X,
            given.n_features,
            names,
            fields.epsilon,
            standard,
            is_expansion=fields.is_expansion,
            vectors=given.X[coef != 0] if getattr(fields.predictor, "polynomial", None) else None,
        ),
    )


def alpha_of(data: TrainingSet, dual_coef: Array) -> Array:
    """Return α. It keeps its sign, which a least-squares or a pinball loss lets fall below 0."""
    if data.task == "regression":
        return np.abs(dual_coef)
    if data.task == "multiclass":
        return np.asarray(dual_coef[np.arange(data.n_rows), data.y.astype(np.intp)])
    return dual_coef * data.y + 0.0


def slack_of(task: Task, y: Array, f: Array, epsilon: float) -> Array:
    """Return the least slack that the decision values `f` need."""
    if not len(y) or not np.isfinite(f).all():
        return np.full(len(y), np.nan)
    if task == "classification":
        return recover.xi_from_f(f, y)
    if task == "multiclass":
        return recover.xi_from_f(class_margins(y, f), np.ones(len(y)))
    return np.maximum(-f if task == "one-class" else np.abs(y - f) - epsilon, 0)
