"""Where kernel rows come from: compiled code for the Gaussian, the space itself for the rest."""

from __future__ import annotations

from scipy import sparse

from svm_cvx.arrays import Array, Indices
from svm_cvx.kernels import Gaussian
from svm_cvx.solvers.gaussian import Packed, gaussian_rows, pack
from svm_cvx.solvers.lanes import LANES
from svm_cvx.spaces import KernelSpace
from svm_cvx.threads import for_each

# The nanoseconds of work in one piece: short enough to share evenly and to answer Ctrl-C.
_PIECE = 1e6

_EXP = 200  # what NumPy's passes over an entry cost, in BLAS products

_BLOCK_ROWS, _BLOCK_COLUMNS = 512, 1024


class CompiledSource:
    """Gaussian rows. `cost` is a guess at the nanoseconds per entry."""

    def __init__(self, data: Packed) -> None:
        self.data = data
        self.cost = 1.5 + 0.1 * len(data.values) / len(data.norms)

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        """Add coef @ K[rows, columns] to `scores`, and keep each row whose slot is not −1."""
        n, per_column = len(columns), self.cost * len(rows)
        step = LANES * (1 + int(_PIECE / (per_column * LANES)))

        def piece(begin: int) -> None:
            end = min(begin + step, n)
            gaussian_rows(self.data, rows, coef, slots, columns, begin, end, scores, store)

        for_each(piece, range(0, n, step), per_column * n)


class BlockSource:
    """Rows of any kernel, with the interface of `CompiledSource`."""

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
        def piece(begin: int) -> None:
            span = slice(begin, begin + _BLOCK_COLUMNS)
            for first in range(0, len(rows), _BLOCK_ROWS):
                part = slice(first, first + _BLOCK_ROWS)
                K = self.space.block(rows[part], columns[span])
                scores[span] += coef[part] @ K
                if (kept := slots[part] >= 0).any():
                    store[slots[part][kept], span] = K[kept]

        # A kernel known to be valid holds no callable, which two threads might not be safe in.
        cost = self.cost * len(rows) * len(columns) if self.space.kernel._psd else 0
        for_each(piece, range(0, len(columns), _BLOCK_COLUMNS), cost)


Source = CompiledSource | BlockSource


def source_of(space: KernelSpace) -> Source:
    """Return the fastest source for the space's kernel."""
    if isinstance(space.kernel, Gaussian):
        data = pack(space.X, space.kernel.gamma)
        # Per product, BLAS is about twice as fast. On wide, dense rows that outweighs its exp.
        if sparse.issparse(space.X) or 2 * len(data.values) / space.n < space.X.shape[1] + _EXP:
            return CompiledSource(data)
    return BlockSource(space)
