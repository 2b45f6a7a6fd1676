"""The Newton system of the linear method, solved in whichever space is smaller.

With A the rows of the free variables, each followed by its coefficients in the equalities, the
matrix is D + σAᵀA. D is diagonal, with 1 for each feature and 0 for each intercept. With few
features we keep AᵀA up to date and factorise. With few free rows we factorise their Gram matrix.
With neither, we use conjugate gradients. A variable with a ridge has its row of A scaled by the
square root of its damping (see `smoothed_primal`).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from svm_cvx.core.arrays import EPS, Array, Indices, Matrix, dense, squared_norms
from svm_cvx.qp.engine.linear.equalities import Equalities

_MAX_FACTORISED = 2000  # the order of the largest matrix that is factorised
NARROW = 100  # up to this many features, use AᵀA however few rows are free

# Conjugate gradients stop at this relative residual. The next Newton step corrects what is left.
_CG_RESIDUAL = 1e-3
_CG_STEPS = 500

_ENTRIES_AT_ONCE = 2**18  # of A that are copied out of X at a time, to add to AᵀA

# AᵀA is computed by a sparse loop if at most this fraction of X is non-zero, and if the dense
# product would take at least _WORTH_COMPILING multiplications, which pays for loading Numba.
_SPARSE_SHARE = 0.5
_WORTH_COMPILING = 3e7

_DENSE_PRODUCT = 30  # a product is faster in dense form if one entry in this many is not 0


class Hessian:
    """Solves the system for the variables of one program, as its free set changes."""

    def __init__(self, X: Matrix, rows: Indices, equalities: Equalities) -> None:
        self.X, self.rows, self.equalities = X, rows, equalities
        self.n_intercepts = equalities.n_groups + equalities.side.shape[1]
        self.row_scales: Array | None = None
        self.width = X.shape[1]
        self.counted = np.zeros(len(rows), dtype=bool)  # the variables in `gram`
        self.gram: Array | None = None
        self.updates, entries = 0, X.shape[0] * X.shape[1]
        is_sparse = sparse.issparse(X) and X.nnz <= _SPARSE_SHARE * entries
        self.is_sparse = is_sparse and entries * self.width >= _WORTH_COMPILING

    def damp(self, damping: Array) -> None:
        """Multiply each variable's σ by its `damping` from now on."""
        self.row_scales, self.gram = np.sqrt(damping), None

    def solve(self, free: Indices, sigma: float, rhs: Array, flat: Callable[[], float]) -> Array:
        """Return (D + σAᵀA)⁻¹·rhs.

        An intercept whose equality has no free variable would make the matrix singular, so its
        entry of D is `flat()`.
        """
        empty = self.equalities.take(free).absent()
        D_b = empty * (flat() if empty.any() else 0.0)
        if self.width <= min(_MAX_FACTORISED, max(2 * len(free), NARROW)):
            D = np.append(np.ones(self.width), D_b)
            return solve_definite(sigma * self._updated_gram(free), D, rhs)
        method = _by_rows if len(free) <= _MAX_FACTORISED else _by_iteration
        return method(*self._rows(free), sigma, D_b, rhs)

    def _updated_gram(self, free: Indices) -> Array:
        wanted = np.zeros(len(self.rows), dtype=bool)
        wanted[free] = True
        changed = np.flatnonzero(wanted != self.counted)
        self.updates += len(changed)
        # Starting afresh now and then also sheds the rounding that subtraction leaves behind.
        if self.gram is None or len(changed) > len(free) / 2 or self.updates > 4 * len(free):
            self.gram, self.updates = self._gram(free, len(free)), 0
        else:
            entering = changed[wanted[changed]]
            self.gram += self._gram(np.append(entering, changed[~wanted[changed]]), len(entering))
        self.counted = wanted
        return self.gram

    def _gram(self, j: Indices, n_added: int) -> Array:
        """Return AᵀA for the first `n_added` of the variables `j`, less that for the others."""
        d, gram = self.width, np.zeros((self.width + self.n_intercepts,) * 2)
        signs = np.where(np.arange(len(j)) < n_added, 1.0, -1.0)
        if self.is_sparse:
            from svm_cvx.qp.engine.linear.sparse_gram import add_rows  # loads Numba

            weights = signs if self.row_scales is None else signs * self.row_scales[j] ** 2
            X, E = self.X, self.equalities.take(j).dense()
            add_rows(X.indptr, X.indices, X.data, self.rows[j], weights, E, gram)
            return gram + gram.T
        step = max(_ENTRIES_AT_ONCE // d, 4 * d)
        for first in range(0, len(j), step):
            cut, sign = max(n_added - first, 0), signs[first : first + step]
            A, E = self._rows(j[first : first + step])
            A = dense(A)
            for rows, update in (A[:cut], np.add), (A[cut:], np.subtract):
                if len(rows):
                    update(gram[:d, :d], rows.T @ rows, out=gram[:d, :d])
            gram[:d, d:] += A.T @ (sign[:, None] * E)
            gram[d:, d:] += E.T @ (sign[:, None] * E)
        gram[d:, :d] = gram[:d, d:].T
        return gram

    def _rows(self, j: Indices) -> tuple[Matrix, Array]:
        """Return both parts of A for the variables `j`."""
        X, E = self.X[self.rows[j]], self.equalities.take(j).dense()
        if self.row_scales is None:
            return X, E
        return scaled_rows(X, self.row_scales[j]), scaled_rows(E, self.row_scales[j])


def _by_rows(A: Matrix, E: Array, sigma: float, D_b: Array, rhs: Array) -> Array:
    """Solve in the space of the rows. Here A is the features alone, and E the equalities' part.

    With rhs = (r, r_b), the solution (dw, db), and v = σ(A·dw + E·db):

        dw = r − Aᵀv,   (AAᵀ + I/σ)v = Ar + E·db,   Eᵀv + D_b·db = r_b
    """
    A, (r, r_b) = for_products(A), np.split(rhs, [A.shape[1]])
    solved = solve_definite(dense(A @ A.T), np.full(len(E), 1 / sigma), np.column_stack([A @ r, E]))
    db = solve_definite(E.T @ solved[:, 1:], D_b, r_b - E.T @ solved[:, 0])
    return np.append(r - (solved[:, 0] + solved[:, 1:] @ db) @ A, db)


def _by_iteration(A: Matrix, E: Array, sigma: float, D_b: Array, rhs: Array) -> Array:
    d, transposed = A.shape[1], A.T
    D = np.append(np.ones(d), D_b)

    def times(x: Array) -> Array:
        v = sigma * (A @ x[:d] + E @ x[d:])
        return np.asarray(D * x + np.append(transposed @ v, v @ E))

    diagonal = D + sigma * np.append(squared_norms(transposed), squared_norms(E.T))
    operator = LinearOperator((len(rhs),) * 2, times, dtype=np.float64)
    scaling = sparse.diags_array(1 / diagonal)
    return np.asarray(cg(operator, rhs, rtol=_CG_RESIDUAL, maxiter=_CG_STEPS, M=scaling)[0])


def scaled_rows(A: Matrix, scales: Array) -> Matrix:
    """Multiply each row of a dense or CSR matrix by its scale, in place."""
    if isinstance(A, np.ndarray):
        A *= scales[:, None]
    else:
        A.data *= scales.repeat(np.diff(A.indptr))
    return A


def for_products(A: Matrix) -> Matrix:
    """Return `A` in the form in which AAᵀ and AᵀA are computed faster."""
    return dense(A) if A.shape[0] * A.shape[1] <= _DENSE_PRODUCT * A.size else A


def solve_definite(M: Array, diagonal: Array | float, rhs: Array) -> Array:
    """Solve (M + diag)x = rhs, with the least extra on the diagonal that lets it factorise."""
    own = np.abs(M.diagonal())
    for power in range(10 if rhs.size else 0):
        M.flat[:: len(M) + 1] = own * (1 + EPS * 100.0**power) + diagonal
        _, x, failed = lapack.dposv(M.T, rhs, lower=True)
        if not failed:
            return np.asarray(x)
    return np.zeros_like(rhs)
