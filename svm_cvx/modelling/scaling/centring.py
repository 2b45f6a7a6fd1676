"""Centre the data in a problem's matrix, by subtracting multiples of an intercept's column."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix, dense

# Centring on one intercept costs a pass over the matrix, so only this many are used.
_MOST_INTERCEPTS = 64


def centring(matrix: Matrix, pivots: Mask, movable: Mask, counted: Mask) -> Matrix:
    """Return the T for which matrix @ T has multiples of `pivots` subtracted from other columns.

    A pivot is a column that may be an intercept's, and only `movable` columns change. The multiple
    is the median ratio of the two columns over the `counted` rows. It is subtracted only if that
    more than halves the column's 1-norm on those rows.
    """
    matrix, size = sparse.csc_array(matrix), matrix.shape[1]
    change = sparse.eye_array(size, format="csc")
    counts = np.diff(matrix.indptr) * pivots
    longest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_INTERCEPTS])
    for pivot in longest[counts[longest] >= 2]:
        column = dense(matrix[:, [pivot]])[:, 0] * counted
        sizes = np.abs(column[column != 0])
        rows = np.flatnonzero((column != 0) & (np.abs(column) == _lower_median(sizes)))
        if len(rows) < max(2, len(sizes) / 2):  # an intercept's entries are mostly ±1
            continue
        part = sparse.csc_array(matrix[rows])
        full: Indices = np.flatnonzero((2 * np.diff(part.indptr) > len(rows)) & movable & ~pivots)
        ratios = dense(part[:, full]) / column[rows, None]
        shifts = _lower_median(ratios)
        shifts *= 2 * np.abs(ratios - shifts).sum(axis=0) < np.abs(ratios).sum(axis=0)
        taken = sparse.csc_array((shifts, (np.full(len(full), pivot), full)), shape=(size, size))
        step = sparse.eye_array(size, format="csc") - taken
        matrix, change = matrix @ step, change @ step
    return change


def _lower_median(values: Array) -> Any:
    """Return a median that is one of the values, so that subtracting it from an equal gives 0."""
    return np.quantile(values, 0.5, axis=0, method="lower") if values.size else values.sum(axis=0)
