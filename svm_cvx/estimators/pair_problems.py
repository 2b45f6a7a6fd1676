"""Each built-in model's `Program` (see qp/models/) as a `Batch`, for all pairs at once."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, as_number, centre_of
from svm_cvx.estimators.pairs import Layout
from svm_cvx.estimators.solvers import Recipe
from svm_cvx.qp.batch import Batch
from svm_cvx.qp.engine.standard_form import LIBSVM_VIOLATION
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.nu import NuClassification, OneClass
from svm_cvx.qp.models.regression import NuRegression, Regression


class PairProblems(NamedTuple):
    """The problems, and what is needed to solve them and to read their answers."""

    batch: Batch
    unit_bound: Array  # for each pair, the bound on the α of a row of weight 1
    violation: Array | float  # where LIBSVM would stop
    baseline: float = 0.0  # as in `Model`


def pair_problems(
    recipe: Recipe, layout: Layout, targets: Array | None, weights: Array
) -> PairProblems | None:
    """Return the problems, or None if the hard margin or an invalid parameter needs the model."""
    C, epsilon, nu = (
        as_number(recipe.parameters.get(name, default), name, "a number", lambda _: True)
        for name, default in {"C": 1, "epsilon": 0, "nu": 1}.items()
    )
    least, most = C * float(weights[weights > 0].min()), C * float(weights.max())
    if not (0 < least <= most < math.inf and 0 <= epsilon < math.inf and 0 < nu <= 1):
        return None
    model, starts, sign, upper = recipe.model, layout.starts, layout.sign, C * weights[layout.rows]
    unit, zero = np.full(layout.n_pairs, C), np.zeros(len(sign))
    if model is Model:
        return PairProblems(Batch.of(starts, sign, sign, upper), unit, LIBSVM_VIOLATION)
    if model is OneClass:
        batch = Batch.of(starts, sign, zero, upper, np.array([[nu * upper.sum()]]))
        return PairProblems(batch, unit, LIBSVM_VIOLATION * upper.mean())
    if model is NuClassification:
        classes = np.concatenate([[0], 1 + np.flatnonzero(sign[1:] != sign[:-1]), [len(sign)]])
        shares = np.add.reduceat(upper, classes[:-1]).reshape(-1, 2)
        unit, counts = 1 / shares.sum(axis=1), layout.counts
        if nu > 2 * (unit[:, None] * shares).min():
            return None
        total = np.full((layout.n_pairs, 2), [-nu / 2, nu / 2])
        batch = Batch.of(classes, sign, zero, upper * unit.repeat(counts), total)
        return PairProblems(batch, unit, LIBSVM_VIOLATION / counts)

    if model not in (Regression, NuRegression) or targets is None:
        return None
    baseline = float(centre_of(targets[:, None])[0])
    y = targets - baseline
    sign, upper = np.concatenate([sign, -sign]), np.concatenate([upper, upper])
    variables = sign, np.concatenate([y - epsilon, y + epsilon]), upper
    if model is Regression:
        batch = Batch.of(2 * starts, *variables)
    else:
        total = np.array([[1, -1]]) * nu * upper[: len(y)].sum() / 2
        batch = Batch.of(np.arange(3) * len(y), *variables, total)
    return PairProblems(
        batch, unit, LIBSVM_VIOLATION * min(np.abs(batch.linear).max(), 1), baseline
    )
