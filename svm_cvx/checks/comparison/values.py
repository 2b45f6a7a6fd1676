"""Two answers' decision values on the same points, and the distance between them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import ratio
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.solution.predictors import Absent
from svm_cvx.core.solution.solution import Solution, predictor_of, raw_f, training_of
from svm_cvx.modelling import Formulation


class Answer(NamedTuple):
    """A solved formulation."""

    formulation: Formulation
    solution: Solution


class Distances(NamedTuple):
    """f − g, split into its mean (a difference in b) and the remainder (a difference in w)."""

    shape: float  # (max − min of the remainder) / size
    offset: float  # |shift| / size
    shift: Any  # the mean of f − g
    size: float  # the scale of f: see `f_distances`


def decision_values(first: Answer, second: Answer) -> tuple[Array, Array] | None:
    """Return both answers' f on the same points, if they have any in common."""
    s, t = first.solution, second.solution
    if isinstance(predictor_of(s), Absent) or isinstance(predictor_of(t), Absent):
        return None
    X, Z = first.formulation.data.X, second.formulation.data.X
    if s.kernel == t.kernel and not isinstance(s.kernel, Precomputed) and X.shape[1] == Z.shape[1]:
        return _alike(predictor_of(s)(X), predictor_of(t)(X))
    # The same rows in other coordinates, such as a feature map.
    return _on_shared_rows(s, t, training_of(s).f, training_of(t).f)


def raw_decision_values(first: Answer, second: Answer) -> tuple[Array, Array] | None:
    """Return both unrefined answers' f, if they were trained on the same rows."""
    s, t = first.solution, second.solution
    if not (s.raw and t.raw and np.array_equal(training_of(s).y, training_of(t).y)):
        return None
    return _on_shared_rows(s, t, raw_f(s.raw), raw_f(t.raw))


def f_distances(solution: Solution, f: Array, g: Array) -> Distances:
    """Measure f − g relative to the largest of f's range, g's range and a scale for the task.

    That scale is 1 (the functional margin) for classification, the range of y for regression, and
    |b| for a one-class SVM.
    """
    training = training_of(solution)
    units = {"regression": np.ptp(training.y), "one-class": np.abs(solution.b).max()}
    size = max(float(units.get(training.task, 1.0)), float(np.ptp(f)), float(np.ptp(g)))
    shift = (f - g).mean(axis=0)
    shape, offset = ratio(np.array([np.ptp(f - g - shift), np.abs(shift).max()]), size)
    return Distances(float(shape), float(offset), shift, size)


def _on_shared_rows(s: Solution, t: Solution, f: Array, g: Array) -> tuple[Array, Array] | None:
    if len(f) != len(g) or np.isnan(f).any() or np.isnan(g).any():
        return None
    used = (training_of(s).upper > 0) & (training_of(t).upper > 0)
    return _alike(f[used], g[used])


def _alike(f: Array, g: Array) -> tuple[Array, Array]:
    """Make f and g comparable where they have a column for each class.

    Only differences between columns matter, so subtract each row's mean. To compare two columns
    with a binary SVM's f, take the second minus the first.
    """
    if f.shape != g.shape:
        f, g = (h[:, -1] - h[:, 0] if h.ndim > 1 else h for h in (f, g))
    f, g = (h - h.mean(axis=1, keepdims=True) if h.ndim > 1 else h for h in (f, g))
    return f, g
