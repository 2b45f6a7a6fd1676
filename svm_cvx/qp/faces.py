"""The linear algebra of one active set: put every free point exactly on its margin.

Subtracting the margin equation of a group's anchor (see `active_set`) from the others eliminates
the intercept. With Dⱼ = φ(xⱼ) − φ(anchor), what remains is Dw = h, where w moves only within the
span of the Dⱼ. The Dⱼ may be linearly dependent, so a face picks a `basis` among them and can
`express` the `rest` in it. `work` estimates its cost in floating-point operations.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from svm_cvx.core.arrays import EPS, Array, Indices, Matrix, dense, used_columns
from svm_cvx.qp.program import Program
from svm_cvx.qp.spaces import ROUNDING, LinearSpace

# A pivot counts as 0 below this, times the largest entry and a factor for the matrix's size.
_RANK = 4 * EPS

# Past this many entries in the free rows, the Gram matrix is the cheaper factorisation.
_MAX_FEATURE_ENTRIES = 10**7


class FeatureFace:
    """QR on the features, which keeps w accurate even when Σαᵢyᵢxᵢ cancels almost entirely."""

    def __init__(self, program: Program, X: Matrix, free: Indices, anchors: Indices) -> None:
        self.program, self.X, self.anchors = program, X, anchors
        rows = X[program.rows[np.append(free, anchors)]]
        self.columns = used_columns(rows)
        own, anchor = np.split(dense(rows[:, self.columns]), [len(free)])
        anchor = anchor[program.group[free]]
        extent = np.maximum(np.abs(own), np.abs(anchor)).max(axis=0, initial=0)
        D = own - anchor
        # Scale each feature to size 1 first, so that the rank does not depend on its units.
        R, order = linalg.qr((D / np.where(extent, extent, 1)).T, mode="r", pivoting=True)
        rank = int((np.abs(R.diagonal()) > _RANK * max(D.shape)).sum())
        # Householder QR keeps the digits of small features if the large ones come first.
        by_size = np.argsort(-np.abs(D[order[:rank]]).max(axis=0, initial=0), kind="stable")
        self.columns, D = self.columns[by_size], D[:, by_size]
        self.Q, self.R, pivots = linalg.qr(D[order[:rank]].T, mode="economic", pivoting=True)
        chosen = order[:rank][pivots]
        self.basis, self.rest = free[chosen], free[order[rank:]]
        self.D, self.D_rest = D[chosen], D[order[rank:]]
        self.work = D.size * (rank + 1) + 20 * X.size

    def solve(self, alpha: Array, h: Array) -> tuple[Array, Array]:
        """Return w on this face, and the change in sⱼαⱼ on the basis that goes with it."""
        signed = self.program.sign * alpha
        fixed, noise = self._fixed_part(signed)
        Q, R, g, noise = self.Q, self.R, fixed[self.columns], noise[self.columns]
        across = g - Q @ (Q.T @ g)
        across -= Q @ (Q.T @ across)
        if (np.abs(across) <= 4 * (noise + np.abs(Q) @ (np.abs(Q).T @ noise))).all():
            across[:] = 0  # the part of g orthogonal to the Dⱼ is only rounding
        w, coef = across, np.zeros(len(h))
        for _ in range(2):  # the second pass mends the first one's rounding
            w = w + Q @ linalg.solve_triangular(R, h - self.D @ w, trans="T", check_finite=False)
        for _ in range(2):
            coef += linalg.solve_triangular(R, Q.T @ (w - g - coef @ self.D), check_finite=False)
        fixed[self.columns] = w
        return fixed, coef - signed[self.basis]

    def express(self, z: Array) -> Array:
        """Return the coefficients on `basis` of Σ zⱼDⱼ, where j runs over `rest`."""
        return np.asarray(linalg.solve_triangular(self.R, self.Q.T @ (z @ self.D_rest)))

    def _fixed_part(self, signed: Array) -> tuple[Array, Array]:
        """Return what the variables outside the basis add to w, and its rounding error."""
        program, X = self.program, self.X
        outside = signed.copy()
        outside[self.basis] = outside[self.anchors] = 0
        j = np.flatnonzero(outside)
        anchors = X[program.rows[self.anchors]]
        if sparse.issparse(X):
            terms = sparse.vstack([X[program.rows[j]], anchors])
            per_group = np.bincount(program.group[j], outside[j], len(program.total))
            coef = np.append(outside[j], program.total - per_group)
        else:  # differences first, so that equal coordinates cancel exactly
            terms = np.vstack([X[program.rows[j]] - anchors[program.group[j]], anchors])
            coef = np.append(outside[j], program.total)
        return coef @ terms, ROUNDING * (np.abs(coef) @ abs(terms))


class GramFace:
    """Pivoted Cholesky on the inner products, for any space."""

    def __init__(self, program: Program, free: Indices, anchors: Indices) -> None:
        self.program, self.anchors = program, anchors
        rows = program.rows[np.append(free, anchors)]
        K = program.space.block(rows, rows)
        k, anchor = len(free), len(free) + program.group[free]
        half = K[:k] - K[anchor]
        self.G = half[:, :k] - half[:, anchor]
        order, rank, self.U = np.arange(k), 0, np.zeros((0, 0))
        tolerance = _RANK * len(K) ** 0.5 * np.abs(K).max()
        if k and self.G.diagonal().max() > tolerance:
            U, pivots, rank, _ = lapack.dpstrf(self.G, tol=tolerance)
            order, self.U = pivots - 1, U[:rank, :rank]
        self.chosen, self.others = order[:rank], order[rank:]
        self.basis, self.rest = free[self.chosen], free[self.others]
        self.work = k * k * (rank / 3 + 100) + 20 * program.space.n**2

    def solve(self, alpha: Array, h: Array) -> tuple[Array, Array]:
        program, space = self.program, self.program.space
        w, change = space.expand(program.coef(alpha)), np.zeros(len(h))
        rows = program.rows[np.append(self.basis, self.anchors[program.group[self.basis]])]
        for _ in range(2 if len(h) else 0):  # the second pass mends the first one's rounding
            own, anchor = np.split(space.scores(w, rows), 2)
            z = linalg.cho_solve((self.U, False), h - (own - anchor), check_finite=False)
            w = w + space.expand(np.bincount(rows, np.append(z, -z), space.n).astype(np.float64))
            change += z
        return w, change

    def express(self, z: Array) -> Array:
        projections = self.G[np.ix_(self.chosen, self.others)] @ z
        return np.asarray(linalg.cho_solve((self.U, False), projections))


def face_of(program: Program, free: Indices, anchors: Indices) -> FeatureFace | GramFace:
    """Factorise the `free` variables, which do not include the anchors."""
    space = program.space
    if isinstance(space, LinearSpace):
        width = space.X.shape[1]
        if width <= len(free) or width * len(free) <= _MAX_FEATURE_ENTRIES:
            return FeatureFace(program, space.X, free, anchors)
    return GramFace(program, free, anchors)
