"""Where kernel rows come from: compiled code, BLAS, or the kernel itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, centre_of, dense
from svm_cvx.core.kernels import Gaussian, finite
from svm_cvx.core.kernels.base import is_psd, kernel_against
from svm_cvx.core.kernels.distances import GaussianExponents, Prepared
from svm_cvx.core.threads import for_each
from svm_cvx.qp.engine.definiteness import Untested
from svm_cvx.qp.engine.kernel.formulas import HELD, POLYNOMIAL, SIGMOID, dense_rows, formula_of
from svm_cvx.qp.engine.kernel.gaussian import gaussian_rows, pack
from svm_cvx.qp.engine.kernel.lanes import LANES
from svm_cvx.qp.spaces import KernelSpace

# The nanoseconds in one thread's piece of work: short enough to share evenly and to answer Ctrl-C.
_PIECE = 1e6

# NumPy's exp and its other passes over one kernel value cost as much as this many features do in a
# BLAS product.
_EXP_COST = 100

# Past this many features, BLAS computes a polynomial or sigmoid kernel faster than our loop.
_MAX_LOOP_FEATURES = 40

# Sparse rows with up to this many features are made dense for the loop.
_MAX_DENSIFIED_FEATURES = 300

# The size of the blocks in which NumPy computes kernel values.
_BLOCK_ROWS = 256
_BLOCK_COLUMNS = 512


class Source(Protocol):
    """The inner products between some vectors. `cost` is a guess at the nanoseconds per entry."""

    cost: float

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        """Add coef @ K[rows, columns] to `scores`. Rows with a slot ≥ 0 also go to `store`."""


class CompiledSource:
    """Rows from a compiled `loop`, called like `gaussian_rows` with `*data` in front."""

    def __init__(self, loop: Callable[..., None], data: tuple[Any, ...], width: float) -> None:
        self.loop, self.data, self.cost = loop, data, 1.5 + 0.1 * width

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        n, per_column = len(columns), self.cost * len(rows)
        step = LANES * (1 + int(_PIECE / (per_column * LANES)))

        def piece(begin: int) -> None:
            end = min(begin + step, n)
            self.loop(*self.data, rows, coef, slots, columns, begin, end, scores, store)

        for_each(piece, range(0, n, step), per_column * n)


class BlockSource:
    """Rows of any kernel."""

    cost = 10.0

    def __init__(self, space: KernelSpace) -> None:
        self.space = space

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        parts = [slice(i, i + _BLOCK_ROWS) for i in range(0, len(rows), _BLOCK_ROWS)]
        blocks = [self._against(rows[part]) for part in parts]

        def piece(begin: int) -> None:
            span = slice(begin, begin + _BLOCK_COLUMNS)
            taken = self._taken(columns[span])
            for part, block in zip(parts, blocks, strict=True):
                K = block(taken)
                scores[span] += K @ coef[part]
                if (kept := slots[part] >= 0).any():
                    store[slots[part][kept], span] = K.T[kept]

        # Only a kernel that is valid by construction is sure to contain no user's callable, which
        # might not be thread-safe. A cost of 0 keeps the work on one thread.
        cost = self.cost * len(rows) * len(columns) if is_psd(self.space.kernel) else 0
        for_each(piece, range(0, len(columns), _BLOCK_COLUMNS), cost)

    def _taken(self, columns: Indices) -> Any:
        """Return some columns in the form that `_against` takes them."""
        return columns if self.space.gram is not None else self.space.X[columns]

    def _against(self, rows: Indices) -> Callable[[Any], Array]:
        """Return the function from some columns to K[columns, rows]."""
        space = self.space
        if space.gram is not None:
            return lambda columns: space.block(rows, columns).T
        block = kernel_against(space.kernel, space.X[rows])
        return lambda X: finite(block(X), space.kernel)


class WideSource(BlockSource):
    """Gaussian rows of wide, dense data, as BLAS products of factors that are prepared once."""

    def __init__(self, space: KernelSpace, gamma: float) -> None:
        super().__init__(space)
        with np.errstate(over="ignore", invalid="ignore"):
            self.exponents = GaussianExponents(space.X, gamma)
            self.left = self.exponents.left(space.X)
        self.cost = 3 + 0.05 * space.X.shape[1]

    def _taken(self, columns: Indices) -> Prepared:
        run = slice(columns[0], columns[-1] + 1)  # which needs no copy
        j = run if (np.diff(columns) == 1).all() else columns
        return Prepared(*(part[j] for part in self.left))

    def _against(self, rows: Indices) -> Callable[[Any], Array]:
        right = self.exponents.right(rows)
        return lambda left: np.exp(K := self.exponents.between(left, right), out=K)


def source_of(space: KernelSpace) -> Source:
    """Return the fastest source for the space's kernel."""
    X, kernel = space.X, space.kernel
    if not isinstance(kernel, Gaussian):
        formula = formula_of(kernel.kernel if isinstance(kernel, Untested) else kernel)
        by_blas = formula.kind in (POLYNOMIAL, SIGMOID) and X.shape[1] > _MAX_LOOP_FEATURES
        if (
            formula.kind == HELD
            or by_blas
            or (space.gram is not None and not is_psd(kernel))  # which its test may have changed
            or (sparse.issparse(X) and X.shape[1] > _MAX_DENSIFIED_FEATURES)
        ):
            return BlockSource(space)
        return CompiledSource(
            dense_rows, (formula, np.require(dense(X), None, ["C", "W"])), X.shape[1]
        )
    if not sparse.issparse(X) and X.shape[1] > _EXP_COST:
        # BLAS multiplies about twice as fast as our loop. On wide, dense rows that outweighs
        # NumPy's slower exp.
        sample = X[:: 1 + space.n // 50]
        if 2 * np.count_nonzero(sample != centre_of(sample)) / len(sample) > X.shape[1] + _EXP_COST:
            return WideSource(space, kernel.gamma)
    packed = pack(X, kernel.gamma)
    return CompiledSource(gaussian_rows, (packed,), len(packed.values) / space.n)
