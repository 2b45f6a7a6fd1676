"""The Newton systems (I + σAᵀA)·step = rhs of several functions, where A is the free rows."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from svm_cvx.core.arrays import Array, Mask, dense
from svm_cvx.qp.engine.linear.equalities import Equalities
from svm_cvx.qp.engine.linear.hessian import Hessian, solve_definite
from svm_cvx.qp.liblinear import LinearProblems

# Up to this many multiplications for a Hessian, Python's overhead outweighs them. So all the
# functions' Hessians are formed from all the rows, in one product.
_TINY = 2e6

_RIDGE = 1e-14  # the share added to their diagonals, so that rounding leaves them positive definite

MAX_ORDER = 3000  # of a matrix that is factorised for Crammer–Singer or the L1 penalty

# Past that order, conjugate gradients stop at this relative residual, or after this many steps.
_CG_RESIDUAL = 1e-2
_CG_STEPS = 500


class NewtonSystems:
    """Solves the systems of some problems, as their free variables change."""

    def __init__(self, problems: LinearProblems) -> None:
        self.problems, self.X = problems, problems.X
        self.is_tiny = not sparse.issparse(self.X) and self.X.size * self.X.shape[1] <= _TINY

    def solve(self, free: Mask, sigma: float, rhs: Array, wanted: Mask) -> Array:
        """Return the step of each function, or 0 where its problem is not `wanted`."""
        if self.problems.joint:
            return self._joint(free, sigma, rhs)
        step, j = np.zeros(rhs.shape), wanted[:, 0].nonzero()[0]
        if self.is_tiny:
            H = (self.X.T * (sigma * self.problems.C[j] * free[j])[:, None]) @ self.X
            diagonals = H.reshape(len(j), -1)[:, :: rhs.shape[1] + 1]
            diagonals += 1 + _RIDGE * diagonals
            with suppress(np.linalg.LinAlgError):
                step[j] = np.linalg.solve(H, rhs[j, :, None])[:, :, 0]
                return step
        for c in j:
            step[c] = self._hessians[c].solve(np.flatnonzero(free[c]), sigma, rhs[c], float)
        return step

    @cached_property
    def _hessians(self) -> list[Hessian]:
        n = self.X.shape[0]
        none = Equalities.of(np.zeros(n, np.intp), 0, np.zeros((n, 0)))
        hessians = [Hessian(self.X, np.arange(n), none) for _ in self.problems.C]
        for hessian, C in zip(hessians, self.problems.C, strict=True):
            hessian.damp(C)
        return hessians

    def _joint(self, free: Mask, sigma: float, rhs: Array) -> Array:
        """A row x with m free classes gives A the m − 1 rows u ⊗ x.

        The u are Helmert's orthonormal basis of the moves among those classes that sum to 0.
        """
        rank = np.cumsum(free, axis=0) * free
        classes, rows = np.nonzero(rank > 1)
        m, ranks = rank[classes, rows][:, None], rank[:, rows].T
        U = ((ranks > 0) & (ranks < m)) - (m - 1.0) * (ranks == m)
        U *= np.sqrt(sigma * self.problems.C[0, rows, None] / (m * (m - 1)))
        X = self.X[rows]

        def times(v: Array) -> Array:
            return np.asarray(np.einsum("ic,ic->i", X @ v.reshape(rhs.shape).T, U))

        def transposed(v: Array) -> Array:
            return np.asarray((U.T * v) @ X)

        if not len(rows):
            return rhs
        if len(rows) <= min(1.5 * rhs.size, MAX_ORDER):
            gram = dense(X @ X.T) * (U @ U.T)
            return rhs - transposed(solve_definite(gram, np.ones(len(rows)), times(rhs)))
        if rhs.size <= MAX_ORDER:
            (k, d), gram = rhs.shape, np.zeros((rhs.size, rhs.size))
            for c in range(k):
                j = np.flatnonzero(U[:, c])
                for e in range(c + 1):
                    i = j[U[j, e] != 0]
                    block = dense((X[i].T * (U[i, c] * U[i, e])) @ X[i])
                    gram.reshape(k, d, k, d)[c, :, e] = gram.reshape(k, d, k, d)[e, :, c] = block
            return solve_definite(gram, np.ones(rhs.size), rhs.ravel()).reshape(rhs.shape)
        H = LinearOperator((rhs.size,) * 2, lambda v: v + transposed(times(v)).ravel(), dtype=float)
        scaling = sparse.diags_array(1 / (1 + (U.T**2 @ X**2).ravel()))
        step = cg(H, rhs.ravel(), rtol=_CG_RESIDUAL, maxiter=_CG_STEPS, M=scaling)[0]
        return np.asarray(step.reshape(rhs.shape))
