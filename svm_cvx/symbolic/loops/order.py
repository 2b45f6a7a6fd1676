"""Put a loop's members in the order of the points, so that its rows stack to X itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Indices, Matrix
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.symbolic.expressions.array_table import equal_arrays
from svm_cvx.symbolic.expressions.linear_maps import Shape
from svm_cvx.symbolic.loops.stacking import Stacker

T = TypeVar("T")

# Returns the matrices whose rows a loop may run over. Most problems have no loop, and never ask.
Matrices = Callable[[], Sequence[Matrix]]


def in_order(
    members: Sequence[Any], stack: Callable[[Stacker, Sequence[Any]], T], data: Matrices
) -> tuple[T, Indices, Shape | None]:
    """Stack the members in the order of their indices, or of the rows of a matrix in `data`.

    Also return which member is in each row, and the shape of a double loop over a matrix's entries.
    """
    stacker = Stacker(len(members))
    result, order = stack(stacker, members), _order(stacker, data)
    if (np.diff(order) < 0).any():
        result = stack(Stacker(len(members)), [members[i] for i in order])
    return result, order, stacker.grid


def _order(stacker: Stacker, data: Matrices) -> Indices:
    as_written = np.arange(stacker.m)
    # Where an inner loop runs over the features, only single columns have been stacked so far.
    wanted = [*data(), *(X[:, :1] for X in data() if not sparse.issparse(X))]
    pairs = [(rows, X) for X in wanted for rows in stacker.matrices if rows.shape == X.shape]
    if not stacker.grid and any(equal_arrays(rows, X) for rows, X in pairs):
        return as_written
    for index in stacker.indices:
        if len(np.unique(index)) == stacker.m:
            return np.argsort(index)
    for rows, X in pairs:
        if sparse.issparse(rows) or sparse.issparse(X):
            both = sparse.vstack([sparse.csr_array(rows), sparse.csr_array(X)], format="csr")
        else:
            both = np.vstack([rows, X])
        ours, theirs = np.split(distinct_rows(both)[1], 2)
        if np.array_equal(np.sort(ours), np.sort(theirs)):
            rank = np.argsort(np.argsort(theirs, kind="stable"))
            return np.argsort(ours, kind="stable")[rank]
    return as_written
