"""Look arrays up by value. CVXPY copies every array that it is given, so identity cannot tell."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Generic, TypeVar

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Matrix, dense

T = TypeVar("T")


def equal_arrays(first: Any, second: Any) -> bool:
    """Return whether two arrays, dense or sparse, have the same shape and entries."""
    arrays = all(isinstance(a, np.ndarray) or sparse.issparse(a) for a in (first, second))
    return arrays and first.shape == second.shape and not (first != second).sum()


class ArrayTable(Generic[T]):
    """Like a dict whose keys are arrays. A look-up takes no longer as the table grows."""

    def __init__(self) -> None:
        self._buckets: dict[Hashable, list[tuple[Matrix, T]]] = {}

    def get(self, array: Matrix) -> T | None:
        """Return the first item that was added with an equal array."""
        bucket = self._buckets.get(_fingerprint(array), ()) if self._buckets else ()
        return next((item for key, item in bucket if equal_arrays(key, array)), None)

    def add(self, array: Matrix, item: T) -> None:
        """Keep `item` under `array`, which is not copied."""
        self._buckets.setdefault(_fingerprint(array), []).append((array, item))


def _fingerprint(array: Matrix) -> Hashable:
    """Hash a vector, or a matrix's first and last rows. Adding 0 makes −0 equal to 0."""
    if array.ndim > 1 and array.shape[0]:
        array, shape = (array.tocsr() if sparse.issparse(array) else array)[[0, -1]], array.shape
    else:
        shape = array.shape
    return shape, hash((dense(array) + np.float64(0)).tobytes())
