"""Primal points x = (w, intercepts) for kernels, and a Hessian in x of low rank.

A point is held twice, as two rows: its *coefficients* c, and its *values* Kc on a kernel's points.
An explicit coordinate is the same in both. An intercept has only a value, as it is not in ‖w‖².
So ⟨w, w'⟩ is one point's coefficients times the other's values.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.modelling.translation.kernels import distinct_points
from svm_cvx.modelling.translation.vectors import Vectors
from svm_cvx.qp.engine.kernel.cache import RowCache
from svm_cvx.qp.engine.kernel.sources import Source
from svm_cvx.qp.engine.linear.hessian import solve_definite

# The limits on the rank of one function's Nyström factor, on the sum of the ranks, and on the
# entries of all the factors (200 MB).
_MOST_RANK = 600
_MOST_IN_ALL = 2000
_MOST_ENTRIES = 25_000_000

_LANDMARKS_AT_ONCE = 100
_ROWS_AT_ONCE = 128  # of the kernel matrix
_SMALLEST_PIVOT = 1e-9  # of a Nyström factor, relative to the largest Kᵢᵢ

# Curvature that adds up to less than this is left out of the Hessian, in which ‖w‖² gives 1.
_NEGLIGIBLE = 1e-2


class _PointGram:
    """The Gram matrix of a space's distinct points."""

    def __init__(self, source: Source, n: int) -> None:
        self.source, self.n = source, n
        self.block = RowCache(source, np.arange(n), 0).block
        parts = np.array_split(np.arange(n), 1 + n // _ROWS_AT_ONCE)
        self.diagonal = np.concatenate([self.block(part).diagonal().copy() for part in parts])

    def nystrom(self, curvature: Array, rank: int) -> tuple[Array, Indices]:
        """Return G with K ≈ GGᵀ, and the *landmarks*: the rows where G is exact and triangular.

        This is Cholesky's method, with pivots drawn in proportion to the curvature that G lacks.
        """
        n, rng, left = self.n, np.random.default_rng(0), self.diagonal.copy()
        G, landmarks = np.empty((min(rank, n), n)), np.zeros(0, dtype=np.intp)
        least = _SMALLEST_PIVOT * left.max()
        while (k := len(landmarks)) < len(G):
            lacking = np.where(left > 2 * least, left * curvature.clip(0), 0)
            if not _NEGLIGIBLE < lacking.sum() < np.inf:
                break
            count = min(_LANDMARKS_AT_ONCE, int(np.count_nonzero(p := lacking / lacking.sum())))
            j = rng.choice(n, min(count, len(G) - k), replace=False, p=p)
            rest = self.block(j) - G[:k, j].T @ G[:k, j]
            L, order, count, _ = linalg.lapack.dpstrf(rest, least, lower=True)
            left[j], j, rows = 0, j[order[:count] - 1], G[k : k + count]
            self.source.add(j, np.zeros(count), np.arange(n), np.zeros(n), np.arange(count), rows)
            rows -= G[:k, j].T @ G[:k]
            rows[:] = linalg.solve_triangular(L[:count, :count], np.eye(count), lower=True) @ rows
            left, landmarks = left - np.einsum("kn,kn->n", rows, rows), np.append(landmarks, j)
        return np.ascontiguousarray(G[: len(landmarks)].T), landmarks

    def times(self, B: Array) -> Array:
        """Return BK. Among the points where B is not 0, a kernel value serves its mirror image."""
        is_used = B.any(axis=0)
        order, n_used = np.argsort(~is_used, kind="stable"), int(np.count_nonzero(is_used))
        B, product, space = B[:, order], np.zeros(B.shape), np.empty(_ROWS_AT_ONCE * self.n)
        for first in range(0, n_used, _ROWS_AT_ONCE):
            end = min(first + _ROWS_AT_ONCE, n_used)
            rows, columns, slots = order[first:end], order[first:], np.arange(end - first)
            K = space[: len(rows) * len(columns)].reshape(len(rows), -1)
            self.source.add(rows, B[0, first:end].copy(), columns, product[0, first:], slots, K)
            product[1:, first:] += B[1:, first:end] @ K
            product[:, first:end] += B[:, end:n_used] @ K[:, len(K) : n_used - first].T
        return product[:, np.argsort(order)]


class PrimalSpace:
    """The points x for some `vectors`, with one intercept for each row of `E`.

    `normals` takes a point's values to each variable's ⟨normal, x⟩. The Hessian is kept on a
    subspace: the span of the landmarks, the explicit coordinates and the intercepts. The block
    diagonal matrix Z takes orthonormal coordinates in that subspace to values.
    """

    def __init__(self, vectors: Vectors, E: Array) -> None:
        self._functions: list[tuple[slice, _PointGram]] = []
        blocks, end, known = [], 0, {}
        for part in (part for part in vectors.in_kernels if part.weights.nnz):
            if part.basis not in known:
                source, P = distinct_points(vectors, part)
                known[part.basis] = P, _PointGram(source, P.shape[1])
            P, kernel = known[part.basis]
            blocks.append(part.weights @ P)
            self._functions.append((slice(end, end := end + kernel.n), kernel))
        blocks += map(sparse.csr_array, [vectors.explicit(), E.T])
        self.normals = sparse.hstack(blocks, format="csr")
        self.size, self._n_intercepts = self.normals.shape[1], len(E)
        self._explicit = slice(end, self.size)
        self.in_w = np.arange(self.size) < self.size - len(E)

    def point(self, coefficients: Array) -> Array:
        """Return the point w with these coefficients. Each that is not 0 costs a kernel row."""
        x = np.array([coefficients * self.in_w] * 2)
        for kernel in dict.fromkeys(kernel for _, kernel in self._functions):
            places = [place for place, own in self._functions if own is kernel]
            x[1, np.r_[*places]] = kernel.times(np.array([x[0, place] for place in places])).ravel()
        return x

    def approximate(self, D: Matrix, share: float) -> None:
        """Let H be the Hessian of ½‖w‖² and of terms whose own is D, with a `share` of the rank."""
        Q = sparse.csr_array(self.normals.T @ D @ self.normals)
        curvature, count = Q.diagonal(), len(self._functions) or 1
        rank = int(share * min(_MOST_RANK, _MOST_IN_ALL / count, _MOST_ENTRIES / self.size))
        self._Z, self._landmarks = [], []
        for place, kernel in self._functions:
            G, landmarks = kernel.nystrom(curvature[place], rank)
            self._Z.append((place, G))
            self._landmarks.append((landmarks, G[landmarks].T))
        self._Z.append((self._explicit, np.eye(self.size - self._explicit.start)))
        self._ends = np.cumsum([G.shape[1] for _, G in self._Z])

        H = [[np.zeros(0)] * len(self._Z) for _ in self._Z]
        for p, (rows, F) in enumerate(self._Z):
            for q, (columns, G) in enumerate(self._Z[: p + 1]):
                block = Q[rows, columns]
                H[p][q] = F.T @ (block @ G)
                H[q][p] = H[p][q].T
        # H⁻¹ is the identity on w, plus Z·correction·Zᵀ.
        in_w = 1.0 * (np.arange(self._ends[-1]) < self._ends[-1] - self._n_intercepts)
        self._correction = solve_definite(np.block(H), in_w, np.eye(len(in_w))) - np.diag(in_w)

    def step(self, gradient: Array, w: Array) -> Array:
        """Return H⁻¹·gradient, given the `point` w that has the gradient's coefficients."""
        t = self._correction @ np.concatenate([gradient[place] @ G for place, G in self._Z])
        step, parts = w.copy(), np.split(t, self._ends[:-1])
        for (place, G), (j, upper), own in zip(self._Z, self._landmarks, parts, strict=False):
            step[0, place][j] += linalg.solve_triangular(upper, own, check_finite=False)
            step[1, place] += G @ own
        step[:, self._explicit] += parts[-1]
        step[0] *= self.in_w
        return step

    def features(self, j: Indices) -> tuple[Array, int]:
        """Return what H⁻¹ adds to the inner products of some variables' normals, as ±FFᵀ.

        That is F, and the number of its columns that are subtracted, which come first.
        """
        values, axes = linalg.eigh(self._correction, driver="evd")
        roots = np.split(axes * np.sqrt(np.abs(values)), self._ends[:-1])
        normals, parts = self.normals[j], zip(self._Z, roots, strict=True)
        F = sum(dense(normals[:, place] @ (G @ root)) for (place, G), root in parts)
        return np.asarray(F), int(np.count_nonzero(values < 0))
