"""The product K(X, Z) @ coef in plain NumPy, a tile at a time, so that K is never held whole."""

from __future__ import annotations

import numpy as np

from svm_cvx.arrays import Array, Matrix
from svm_cvx.kernels import Kernel, finite

_TILE_ROWS = 256
_TILE_COLUMNS = 1024


def kernel_product(kernel: Kernel, X: Matrix, Z: Matrix, coef: Array) -> Array:
    """Return Σⱼ coefⱼ·K(x, zⱼ) for each row x of `X`. `coef` may have several columns."""
    out = np.zeros((X.shape[0], *coef.shape[1:]))
    with np.errstate(over="ignore", invalid="ignore"):
        for j in range(0, Z.shape[0], _TILE_COLUMNS):
            block = kernel._against(Z[j : j + _TILE_COLUMNS])
            for i in range(0, X.shape[0], _TILE_ROWS):
                out[i : i + _TILE_ROWS] += (
                    block(X[i : i + _TILE_ROWS]) @ coef[j : j + _TILE_COLUMNS]
                )
    return finite(out, kernel)
