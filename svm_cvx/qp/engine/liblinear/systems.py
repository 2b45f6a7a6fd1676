"""The Newton systems (I + σAᵀA)·step = rhs of several functions, where A is the free rows."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from svm_cvx.core.arrays import Array, Indices, Mask, dense
from svm_cvx.qp.engine.linear.equalities import Equalities
from svm_cvx.qp.engine.linear.hessian import (
    NARROW,
    Hessian,
    for_products,
    scaled_rows,
    solve_definite,
)
from svm_cvx.qp.liblinear import LinearProblems

# Up to this many multiplications for a Hessian, Python's overhead outweighs them. So all the
# functions' Hessians are formed from all the rows, in one product.
_TINY = 1e5
_RIDGE = 1e-14  # the share added to their diagonals, so that rounding leaves them positive definite

# Up to this many multiplications, and this many entries of sparse rows made dense, it is faster to
# form a Hessian afresh than to keep it up to date.
_AFRESH, _DENSE = 3e6, 1e5

_MOST_ERROR = 0.01  # of a step's curvature, relative to what the system implies

MAX_ORDER = 3000  # of a matrix that is factorised

# Past that order, conjugate gradients stop at this relative residual, or after this many steps.
_CG_RESIDUAL = 1e-2
_CG_STEPS = 500


class NewtonSystems:
    """Solves the systems of some problems, as their free variables change."""

    def __init__(self, problems: LinearProblems) -> None:
        self.problems, self.X = problems, problems.X
        self.is_sparse = sparse.issparse(self.X)

    def solve(self, free: Mask, sigma: float, rhs: Array, wanted: Mask) -> Array:
        """Return the step of each function, or 0 where its problem is not `wanted`."""
        if self.problems.joint:
            return self._joint(free, sigma, rhs)
        step, j, d = np.zeros(rhs.shape), wanted[:, 0].nonzero()[0], rhs.shape[1]
        if not self.is_sparse and len(j) > 1 and self.X.size * d <= _TINY:
            H = (sigma * self.problems.C[j] * free[j]) @ self._outer_products
            diagonals = H[:, :: d + 1]
            diagonals += 1 + _RIDGE * diagonals
            with suppress(np.linalg.LinAlgError):
                step[j] = np.linalg.solve(H.reshape(-1, d, d), rhs[j, :, None])[:, :, 0]
                return step
        for c in j.tolist():
            step[c] = self._single(c, free[c].nonzero()[0], sigma, rhs[c])
        return step

    def _single(self, c: int, j: Indices, sigma: float, rhs: Array) -> Array:
        m, d = len(j), len(rhs)
        by_rows = max(m, NARROW) < d and m <= MAX_ORDER
        if not by_rows and (m * d * d > _AFRESH or (self.is_sparse and m * d > _DENSE)):
            return self._hessians[c].solve(j, sigma, rhs, float)
        A = scaled_rows(for_products(self.X[j]), np.sqrt(sigma * self.problems.C[c].take(j)))
        if by_rows:
            step = rhs - solve_definite(dense(A @ A.T), 1.0, A @ rhs) @ A
            if d > MAX_ORDER or _is_solution(step, A @ step, rhs):
                return np.asarray(step)
        return solve_definite(dense(A.T @ A), 1.0, rhs)

    @cached_property
    def _outer_products(self) -> Array:
        return np.asarray(np.einsum("ij,ik->ijk", self.X, self.X).reshape(len(self.X), -1))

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
        X = for_products(self.X[rows])

        def times(v: Array) -> Array:
            return np.asarray(np.einsum("ic,ic->i", X @ v.reshape(rhs.shape).T, U))

        def transposed(v: Array) -> Array:
            return np.asarray((U.T * v) @ X)

        if not len(rows):
            return rhs
        if len(rows) <= min(1.5 * rhs.size, MAX_ORDER):
            gram = dense(X @ X.T) * (U @ U.T)
            step = rhs - transposed(solve_definite(gram, 1.0, times(rhs)))
            if rhs.size > MAX_ORDER or _is_solution(step, times(step), rhs):
                return step
        if len(rows) * rhs.size**2 <= _AFRESH:
            A = (U[:, :, None] * dense(X)[:, None]).reshape(len(rows), -1)
            return solve_definite(A.T @ A, 1.0, rhs.ravel()).reshape(rhs.shape)
        if rhs.size <= MAX_ORDER:
            (k, d), gram = rhs.shape, np.zeros((rhs.size, rhs.size))
            for c in range(k):
                j = np.flatnonzero(U[:, c])
                for e in range(c + 1):
                    i = j[U[j, e] != 0]
                    block = dense((X[i].T * (U[i, c] * U[i, e])) @ X[i])
                    gram.reshape(k, d, k, d)[c, :, e] = gram.reshape(k, d, k, d)[e, :, c] = block
            return solve_definite(gram, 1.0, rhs.ravel()).reshape(rhs.shape)
        H = LinearOperator((rhs.size,) * 2, lambda v: v + transposed(times(v)).ravel(), dtype=float)
        scaling = sparse.diags_array(1 / (1 + (U.T**2 @ X**2).ravel()))
        step = cg(H, rhs.ravel(), rtol=_CG_RESIDUAL, maxiter=_CG_STEPS, M=scaling)[0]
        return np.asarray(step.reshape(rhs.shape))


def _is_solution(step: Array, image: Array, rhs: Array) -> bool:
    """Test a step that was found in the space of the rows, by its curvature. `image` is A·step.

    Features of very different sizes can ruin such a step, but not one from AᵀA.
    """
    descent = np.vdot(step, rhs)
    return bool(abs(np.vdot(step, step) + image @ image - descent) <= _MOST_ERROR * descent)
