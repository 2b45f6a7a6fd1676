"""The product K(X, Z) @ coef in plain NumPy, a tile at a time, so that K is never held whole.

Threads take separate rows of X, so the result does not depend on how many there are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix
from svm_cvx.core.kernels.base import Kernel, finite, is_psd, kernel_against
from svm_cvx.core.kernels.distances import GaussianExponents, own_exponents
from svm_cvx.core.kernels.formulas import Gaussian
from svm_cvx.core.threads import for_each

# A tile of K takes 1 MB, so that it stays in the processor's cache. A band is one row of tiles.
_TILE_ROWS = 512
_TILE_COLUMNS = 256

# The side of a tile of a whole Gram matrix. With a power of 2, the entries of a column would
# compete for one place in the processor's cache when the tile is transposed.
_GRAM_TILE = 504

# If Z has too few points to fill a tile's columns, a tile takes up to this many times the rows.
_MAX_HEIGHT_FACTOR = 4

# The rough cost of one kernel value, from which `for_each` decides whether to use threads.
_NANOSECONDS_PER_ENTRY = 4

# From this many points on, it is faster to compute only one triangle of the symmetric K(X, X).
_MIN_POINTS_FOR_TRIANGLE = 1500

# In `_mirrored_product`, each band writes its mirror image's terms to a buffer of n numbers, so
# that threads never write to the same place. To bound the memory, only this many bands run at once.
_BANDS_AT_ONCE = 32


def kernel_product(kernel: Kernel, X: Matrix, Z: Matrix, coef: Array) -> Array:
    """Return Σⱼ coefⱼ·K(x, zⱼ) for each row x of `X`. `coef` may have several columns."""
    out = np.zeros((X.shape[0], *coef.shape[1:]))
    spans = [slice(j, j + _TILE_COLUMNS) for j in range(0, Z.shape[0], _TILE_COLUMNS)]
    if not spans:
        return out

    step = _TILE_ROWS * min(_TILE_COLUMNS // min(Z.shape[0], _TILE_COLUMNS), _MAX_HEIGHT_FACTOR)

    def add_rows(i: int) -> None:
        for span, tile in zip(spans, tiles(X[i : i + step], 0), strict=True):
            out[i : i + step] += tile @ coef[span]

    # A cost of 0 means one thread. A user's callable may not be thread-safe, and `is_psd` is false
    # for any kernel that contains one.
    cost = _NANOSECONDS_PER_ENTRY * X.shape[0] * Z.shape[0] if is_psd(kernel) else 0
    with np.errstate(over="ignore", invalid="ignore"):
        tiles = _tiles(kernel, Z, spans)
        for_each(add_rows, range(0, X.shape[0], step), cost)
    return finite(out, kernel)


def expansion_at_own(kernel: Kernel, X: Matrix, coef: Array) -> Array:
    """Return K(X, X) @ coef, for a vector that may be mostly 0."""
    used = coef != 0
    support, out = X[used], np.empty(len(coef))
    if support.shape[0] < _MIN_POINTS_FOR_TRIANGLE or not is_psd(kernel):
        return kernel_product(kernel, X, support, coef[used])
    out[used] = _mirrored_product(kernel, support, coef[used])
    out[~used] = kernel_product(kernel, X[~used], support, coef[used])
    return out


def _mirrored_product(kernel: Kernel, X: Matrix, coef: Array) -> Array:
    """Return K(X, X) @ coef. Each tile above the diagonal serves as its mirror image too."""
    n, out = X.shape[0], np.zeros(coef.shape)
    spans = [slice(j, j + _TILE_COLUMNS) for j in range(0, n, _TILE_COLUMNS)]

    def add_rows(i: int) -> None:
        rows, first = slice(i, i + _TILE_ROWS), i // _TILE_COLUMNS
        for span, tile in zip(spans[first:], tiles(X[rows], first), strict=True):
            out[rows] += tile @ coef[span]
            if span.start >= rows.stop:
                mirrored[i // _TILE_ROWS % _BANDS_AT_ONCE, span] = coef[rows] @ tile

    with np.errstate(over="ignore", invalid="ignore"):
        tiles, height = _tiles(kernel, X, spans), _BANDS_AT_ONCE * _TILE_ROWS
        for top in range(0, n, height):
            mirrored, bands = np.zeros((_BANDS_AT_ONCE, n)), range(top, n, _TILE_ROWS)
            for_each(add_rows, bands[:_BANDS_AT_ONCE], _NANOSECONDS_PER_ENTRY * height * (n - top))
            out += mirrored.sum(axis=0)
    return finite(out, kernel)


def gram_matrix(kernel: Kernel, X: Matrix) -> Array:
    """Return K(X, X) for a kernel with no user's callable in it, computing only one triangle."""
    n, d = X.shape
    with np.errstate(over="ignore", invalid="ignore"):
        # Tiles copy X several times, which pays only if K is large, and larger than X.
        if isinstance(kernel, Gaussian) and not sparse.issparse(X) and n <= max(d, _GRAM_TILE):
            return np.exp(K := own_exponents(X, kernel.gamma), out=K)
        if n <= _GRAM_TILE:
            return kernel_against(kernel, X)(X)
    K, spans = np.empty((n, n)), [slice(j, j + _GRAM_TILE) for j in range(0, n, _GRAM_TILE)]

    def fill(band: int) -> None:
        rows = spans[band]
        for span, tile in zip(spans[band:], tiles(X[rows], band), strict=True):
            K[rows, span] = tile
            if span != rows:
                K[span, rows] = tile.T

    with np.errstate(over="ignore", invalid="ignore"):
        tiles = _tiles(kernel, X, spans)
        for_each(fill, range(len(spans)), _NANOSECONDS_PER_ENTRY * n * n)
    return K


def _tiles(
    kernel: Kernel, Z: Matrix, spans: list[slice]
) -> Callable[[Matrix, int], Iterator[Array]]:
    """Return a function of (X, first) that yields K(X, Z[span]) for each of `spans[first:]`."""
    if not isinstance(kernel, Gaussian):
        blocks = [kernel_against(kernel, Z[span]) for span in spans]
        return lambda X, first: (block(X) for block in blocks[first:])
    exponents = GaussianExponents(Z, kernel.gamma)
    rights = [exponents.right(span) for span in spans]

    def gaussian_tiles(X: Matrix, first: int) -> Iterator[Array]:
        left = exponents.left(X)
        for right in rights[first:]:
            tile = exponents.between(left, right)
            yield np.exp(tile, out=tile)

    return gaussian_tiles
