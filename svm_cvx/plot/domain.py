"""A pipeline's f on a grid that reaches past its domain, as it does for a logarithm near 0."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from svm_cvx.core.arrays import Array, Mask, Matrix, dense


def where_defined(
    transform: Callable[[Matrix], Matrix],
    decision: Callable[[Matrix], Array],
    examples: Matrix | None,
    grid: Matrix,
) -> Array:
    """Return `decision(transform(grid))`, with NaN where the transform refuses or is not finite.

    `examples` holds points at which it is defined.
    """
    with np.errstate(all="ignore"):
        try:
            defined, features = np.ones(grid.shape[0], dtype=bool), transform(grid)
        except ValueError:  # such as Box-Cox, which refuses the whole grid for one negative entry
            if examples is None:
                raise
            defined = _accepted(transform, dense(examples[:1]), dense(grid))
            features = transform(grid[defined])
        finite = np.isfinite(np.asarray(features.sum(axis=1)).ravel())
    defined[defined] = finite
    values = decision(features[np.flatnonzero(finite)])
    f = np.full((len(defined), *values.shape[1:]), np.nan)
    f[defined] = values
    return f


def _accepted(transform: Callable[[Matrix], Matrix], point: Array, grid: Array) -> Mask:
    """Try each value of each coordinate alone, in a point that the transform accepts."""
    accepted = np.ones(len(grid), dtype=bool)
    for j, column in enumerate(grid.T):
        for value in np.unique(column):
            try:
                transform(np.where(np.arange(point.size) == j, value, point))
            except ValueError:
                accepted[column == value] = False
    return accepted
