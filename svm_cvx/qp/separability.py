"""Prove that no hard margin exists.

By Farkas' lemma the margin constraints of a `Program` have no solution exactly when some α ≥ 0
has Σ sⱼαⱼφ(xⱼ) = 0, Σ sⱼαⱼ = 0 and Σ tⱼαⱼ > 0. For classification, that is a point in both convex
hulls. Non-negative least squares finds it to rounding, where an LP solver would stop at 1e-7.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, optimize

from svm_cvx._util.arrays import EPS, Array, Indices, dense, used_columns
from svm_cvx.kernels.mercer import double_centred
from svm_cvx.qp.program import Program
from svm_cvx.qp.spaces import CANCELLED, LinearSpace, Space

# The search starts from a sample and adds the worst violators, this many at a time, up to a limit.
_BATCH = 300
_MAX_VARIABLES = 6000

# Where success is unlikely, it tries one larger sample and stops.
_LONE_SAMPLE = 600


def contradiction(program: Program) -> Array | None:
    """Return such an α from equal rows alone. A universal kernel has no other exact kind."""
    strongest = []
    for sign in (1, -1):
        side = np.flatnonzero(program.sign == sign)
        side = side[np.argsort(program.target[side], kind="stable")]
        best = np.full(program.space.n, -1)
        best[program.rows[side]] = side
        strongest.append(best)
    pairs = np.column_stack(strongest)
    pairs = pairs[(pairs >= 0).all(axis=1) & (program.target[pairs].sum(axis=1) > 0)]
    if not len(pairs):
        return None
    alpha = np.zeros(len(program.sign))
    alpha[pairs[0]] = 1
    return alpha


def overlap(program: Program, *, sample_only: bool) -> Array | None:
    """Return such an α, or None if the search, or its first round, finds none."""
    m, space = len(program.sign), program.space
    target = program.target / (np.abs(program.target).max() or 1)
    ends = [program.sign.argmin(), program.sign.argmax()]
    chosen = np.union1d(np.arange(0, m, 1 + m // (_LONE_SAMPLE if sample_only else _BATCH)), ends)
    while len(chosen) <= _MAX_VARIABLES:
        white, to_w = _whitened(space, program.rows[chosen])
        sign = program.sign[chosen]
        A = np.vstack([white.T * sign, sign, target[chosen]])
        goal = np.append(np.zeros(len(A) - 1), 1.0)
        alpha = np.zeros(m)
        alpha[chosen] = optimize.nnls(A, goal, maxiter=50 * sum(A.shape))[0]
        residual = A @ alpha[chosen] - goal
        alpha = program.feasible(alpha)
        if target @ alpha > 0.5 and space.cancels(program.coef(alpha)):
            return alpha
        if sample_only:
            break
        # The residual is a hyperplane that separates the chosen rows. Try it on the others.
        scores = space.evaluate(to_w @ residual[:-2]).scores[program.rows]
        scores += residual[-2] - scores[chosen].mean()
        excess = program.sign * scores + residual[-1] * target
        excess[chosen] = 0
        if excess.min() >= 0:
            break
        worst = np.argsort(excess)[:_BATCH]
        chosen = np.union1d(chosen, worst[excess[worst] < 0])
    return None


def _whitened(space: Space, rows: Indices) -> tuple[Array, Array]:
    """Return centred features of unit variance for `rows`, and the matrix that maps back to w."""
    root_n = len(rows) ** 0.5
    if isinstance(space, LinearSpace):
        used = used_columns(space.X[rows])
        X = dense(space.X[rows][:, used])
        extent = np.abs(X).max(axis=0)
        extent[extent == 0] = 1
        U, s, Vt = linalg.svd((X - X.mean(axis=0)) / extent, full_matrices=False)
        keep = s > 4 * EPS * X.size**0.5
        to_w = np.zeros((space.X.shape[1], keep.sum()))
        to_w[used] = root_n * Vt[keep].T / s[keep] / extent[:, None]
    else:
        K = space.block(rows, rows)
        s, U = linalg.eigh(double_centred(K))
        keep = s > CANCELLED * root_n * np.abs(K).max()
        to_w = np.zeros((space.n, keep.sum()))
        np.add.at(to_w, rows, root_n * U[:, keep] / s[keep])
    return root_n * U[:, keep], to_w
