"""Solve many small problems on one set of points, sharing the threads and any Gram matrix."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, dense, squared_norms
from svm_cvx.core.kernels import Kernel, Precomputed
from svm_cvx.core.kernels.base import is_psd, kernel_against
from svm_cvx.core.kernels.products import gram_matrix
from svm_cvx.core.threads import for_each
from svm_cvx.qp.batch import Batch, lengths
from svm_cvx.qp.engine import interpreter
from svm_cvx.qp.engine.definiteness import Untested
from svm_cvx.qp.engine.kernel.formulas import (
    GAUSSIAN,
    HELD,
    LAPLACIAN,
    SIGMOID,
    Formula,
    formula_of,
    padded,
)
from svm_cvx.qp.engine.kernel.small_problems import Variables, solve_each
from svm_cvx.qp.engine.standard_form import Box

# The most entries in a Gram matrix that problems share: 1 GB, or 11,585 points.
GRAM_BUDGET = 2**27

# Past this many features, BLAS computes the whole Gram matrix faster than our loops compute the
# rows that SMO needs. BLAS is no help with the Laplacian kernel, whose limit is higher.
_MAX_FEATURES = 100
_MAX_LAPLACIAN_FEATURES = 1000

# A matrix with this many entries costs less to form than to do without. For the Gram matrix it is
# up to four times as many, if several problems share it.
_FEW_ENTRIES = 2**16

# A problem is given up after about this many nanoseconds: Ctrl-C cannot stop compiled code.
PATIENCE = 3e8

_PIECE = 2e7  # the work is handed to threads in pieces of about this many nanoseconds
_COST_PER_VARIABLE = 1000.0  # a guess at the nanoseconds of solving, per variable


class BatchSolver:
    """Solves problems on subsets of some points, to a stationary point if K is indefinite.

    `matrix` is the points' Gram matrix if `held`, and otherwise their features.
    """

    def __init__(self, formula: Formula, matrix: Array, diagonal: Array) -> None:
        self.formula, self.matrix, self.diagonal = formula, matrix, diagonal
        self.held = formula.kind == HELD

    @classmethod
    def of(cls, kernel: Kernel, X: Matrix, n_problems: int) -> BatchSolver | None:
        """Return a solver for the rows of X, or None if it would need too large a Gram matrix."""
        if isinstance(kernel, Precomputed):
            return cls.from_gram(np.require(dense(X), None, ["C", "W"]))
        formula = formula_of(kernel.kernel if isinstance(kernel, Untested) else kernel)
        n, d = X.shape
        is_narrow = d <= (_MAX_LAPLACIAN_FEATURES if formula.kind == LAPLACIAN else _MAX_FEATURES)
        X = dense(X) if is_narrow or n * d <= _FEW_ENTRIES else X
        has_loop = formula.kind != HELD and is_narrow and is_psd(kernel)  # a test needs K whole
        if not has_loop or n * n <= _FEW_ENTRIES * min(n_problems, 4):
            return cls.from_gram(gram_matrix(kernel, X)) if n * n <= GRAM_BUDGET else None
        X = np.require(X, None, ["C", "W"])
        if formula.kind in (GAUSSIAN, LAPLACIAN):
            return cls(formula, X, np.ones(n))
        base = formula.gamma * squared_norms(X) + formula.coef0
        return cls(formula, X, np.tanh(base) if formula.kind == SIGMOID else base**formula.degree)

    @classmethod
    def from_gram(cls, K: Array) -> BatchSolver:
        return cls(Formula(), K, K.diagonal().copy())

    def sizes(self, kernel: Kernel) -> Array:
        """Return r such that |Kᵢⱼ| is at most about rᵢrⱼ. A valid K's diagonal is enough."""
        sizes = np.abs(self.diagonal)
        if isinstance(kernel, Untested) or not is_psd(kernel):
            some = self.matrix[:: 1 + len(self.matrix) // 8]
            sample = some if self.held else kernel_against(kernel, self.matrix)(some)
            sizes = np.maximum(sizes, np.abs(sample).max(axis=0))
        return np.sqrt(sizes)

    def solve(
        self, rows: Indices, batch: Batch, beta: Array, scores: Array, stopping_rules: Array
    ) -> Indices:
        """Update `beta` and `scores`. Return each problem's number of stages, or −1 if given up.

        `rows` and `scores` list each problem's points in turn. `stopping_rules` has the fields of a
        `StoppingRule` in a row for each problem. `small_problems` defines that and a stage.
        """
        copies, n = len(beta) // len(rows), len(stopping_rules)
        starts, steps = batch.problem_starts // copies, np.empty(n, np.intp)
        group = (np.arange(batch.total.size) % batch.total.shape[1]).repeat(lengths(batch.starts))
        counts = lengths(starts)
        is_whole = self.held and n == 1 and np.array_equal(rows, np.arange(len(self.matrix)))
        cost = _COST_PER_VARIABLE * len(beta)
        step = max(min(int(n * _PIECE / cost), (n + 3) // 4), 1) if cost > _PIECE / 10 else n

        def piece(p: int) -> None:
            own = starts[p : p + step + 1]
            j, i = slice(copies * own[0], copies * own[-1]), slice(own[0], own[-1])
            variables = Variables(
                Box(batch.linear[j], batch.low[j], batch.high[j], group[j]), beta[j]
            )
            some = slice(p, p + step)
            problems = (
                rows[i],
                own - own[0],
                variables,
                batch.total[some],
                scores[i],
                stopping_rules[some],
            )
            most = 0 if is_whole else int(counts[some].max())
            # The cache of kernel rows. NumPy allocates it in huge pages, which Numba would not.
            store = np.empty((most, padded(most)))
            solve_each(self.formula, self.matrix, self.diagonal, *problems, steps[some], store)

        with interpreter.allowed_if_small(copies * int(counts @ counts)):
            for_each(piece, range(0, n, step), cost)
        return steps
