"""By how much a point breaks a constraint, relative to the size of the constraint's terms."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import ratio
from svm_cvx.symbolic.expressions.description import Constraint
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.numerics import symmetric_part

# For the size of a constraint's terms, an entry counts as at least this share of its variable's
# largest. Otherwise u ≤ λ with λ = 0 would have to hold exactly.
_LEAST_ENTRY = 1e-8


class Violation(NamedTuple):
    """For each entry of g ≤ 0 or g = 0: the part of g that breaks it, and that over g's size."""

    amount: Array
    relative: Array

    @property
    def worst(self) -> float:
        return float(self.relative.max(initial=0))


def violation(
    evaluator: Evaluator, constraint: Constraint, values: Values, sized_at: Values
) -> Violation:
    """Return the violation at `values`. The terms are measured at the point `sized_at`."""
    g = evaluator.value(constraint.expr, values).ravel()
    g = np.where(np.isnan(g), np.inf, g)
    amount = g if constraint.relation == "==" else np.maximum(g, 0)
    if not amount.any():
        return Violation(amount, amount)
    if (matrix := constraint.semidefinite) is not None and np.isfinite(g).all():
        sizes = evaluator.size(matrix, sized_at)
        return Violation(amount, _indefiniteness(evaluator.value(matrix, values), sizes).ravel())
    size = evaluator.size(constraint.expr, sized_at, nested=True).ravel()
    if constraint.is_symmetry:  # data such as QDQᵀ is symmetric only relative to its largest entry
        size = np.full_like(size, size.max())
    return Violation(amount, ratio(np.abs(amount), np.where(np.isfinite(size), size, 0)))


def padded(values: Values) -> Values:
    """Return the values moved slightly away from 0, at which to measure the size of terms.

    A β is left as it is, since each non-zero entry costs a row of the kernel matrix.
    """
    return {
        x: v if x.space else v + np.copysign(_LEAST_ENTRY * np.abs(v).max(initial=0), v)
        for x, v in values.items()
    }


def _indefiniteness(matrix: Array, sizes: Array) -> Array:
    """Return the most negative eigenvalue, with each diagonal entry's terms scaled to size 1.

    Unscaled, one huge diagonal entry would hide any error elsewhere. That is just what the
    iterates of a semidefinite program with a duality gap look like.
    """
    roots = np.sqrt(sizes.diagonal(axis1=-2, axis2=-1))
    scaled = ratio(symmetric_part(matrix), roots[..., :, None] * roots[..., None, :])
    if not np.isfinite(scaled).all():
        return np.full(matrix.shape[:-2], np.inf)
    eigenvalues = np.linalg.eigvalsh(scaled)
    norm = eigenvalues[..., -1].clip(1, matrix.shape[-1])  # which bounds the error of `eigvalsh`
    return np.asarray(np.maximum(-eigenvalues[..., 0], 0) / norm)
