"""Dense data with a few more rows below it, without the copy that `np.vstack` would make."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices


class Stacked:
    """Has those operations of an array that the linear method uses."""

    def __init__(self, top: Array, bottom: Array) -> None:
        self.top, self.bottom, self.T = top, bottom, _Transposed(top, bottom)
        self.shape = len(top) + len(bottom), top.shape[1]

    def __matmul__(self, x: Array) -> Array:
        return np.append(self.top @ x, self.bottom @ x)

    def __getitem__(self, rows: Indices | slice) -> Array:
        j = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
        taken, below = self.top.take(j, axis=0, mode="clip"), j >= len(self.top)
        taken[below] = self.bottom[j[below] - len(self.top)]
        return np.asarray(taken)


class _Transposed(NamedTuple):
    top: Array
    bottom: Array

    def __matmul__(self, coef: Array) -> Array:
        return np.asarray(coef[: len(self.top)] @ self.top + coef[len(self.top) :] @ self.bottom)
