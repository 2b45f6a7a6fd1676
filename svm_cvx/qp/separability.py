"""Prove that no hard margin exists.

By Farkas' lemma the margin constraints of a `Program` have no solution exactly when some α ≥ 0
has Σ sⱼαⱼφ(xⱼ) = 0, Σ sⱼαⱼ = 0 and Σ tⱼαⱼ > 0. For classification, that is a point in both convex
hulls. Non-negative least squares finds it to rounding, where an LP solver would stop at 1e-7.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg, optimize, sparse

from svm_cvx.core.arrays import EPS, Array, Indices, dense, used_columns
from svm_cvx.core.kernels.mercer import double_centred
from svm_cvx.qp.program import Program
from svm_cvx.qp.spaces import CANCELLED, LinearSpace, Space

# The search starts from a sample of the variables, and adds this many violators in each round.
_BATCH = 300
_MAX_VARIABLES = 6000  # it gives up past this

# Sparse rows are made dense for the search, which gives up past this many entries.
_MAX_FILLED_IN = 10**7

# With `sample_only`, the search tries one sample of this size and stops. That suits a universal
# kernel, under which the hulls meet only by rounding.
_LONE_SAMPLE = 600


def contradiction(program: Program) -> Array | None:
    """Return a Farkas certificate α from two equal rows whose constraints conflict, or None.

    Under a universal kernel, such as the Gaussian, no other α cancels exactly.
    """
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


def overlap(program: Program, expired: Callable[[], bool], *, sample_only: bool) -> Array | None:
    """Return a Farkas certificate α, or None if none is found within the time and size limits."""
    m, space, possible = len(program.sign), program.space, _possible_support(program)
    if not possible.size:
        return None
    target = program.target / (np.abs(program.target).max() or 1)
    ends = possible[[program.sign[possible].argmin(), program.sign[possible].argmax()]]
    step = 1 + len(possible) // (_LONE_SAMPLE if sample_only else _BATCH)
    chosen = np.union1d(possible[::step], ends)
    while _fits(space, program.rows[chosen]):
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
        if sample_only or expired():
            break
        # The residual is a hyperplane that separates the chosen rows. Try it on the others.
        scores = space.evaluate(to_w(residual[:-2])).scores[program.rows]
        scores += residual[-2] - scores[chosen].mean()
        excess = program.sign * scores + residual[-1] * target
        excess[chosen] = 0
        worst = possible[np.argsort(excess[possible])[:_BATCH]]
        if excess[worst[0]] >= 0:
            break
        chosen = np.union1d(chosen, worst[excess[worst] < 0])
    return None


def _possible_support(program: Program) -> Indices:
    """Return the variables whose α may be above 0 in a Farkas certificate.

    A row is ruled out if it has a feature that no other row can cancel: one that only it has, or
    that only its class has with that sign. Removing those rows rules out more, and on text few
    remain.
    """
    X, rows = program.space.X, program.rows
    if not (isinstance(program.space, LinearSpace) and sparse.issparse(X)):
        return np.arange(len(rows))
    above, below = (sparse.csr_array(side * X > 0, dtype=np.float64) for side in (1, -1))
    up, down = (np.isin(np.arange(X.shape[0]), rows[program.sign == s]) for s in (1, -1))
    while True:
        left = up | down
        raised, shifted = up @ above + down @ below, up @ below + down @ above
        lone = (raised == 0) | (shifted == 0) | (left @ above + left @ below == 1)
        kept = above @ lone + below @ lone == 0
        up, down = up & kept, down & kept
        if np.count_nonzero(up | down) >= 0.99 * np.count_nonzero(left):
            return np.flatnonzero((up | down)[rows])


def _fits(space: Space, rows: Indices) -> bool:
    is_sparse = isinstance(space, LinearSpace) and sparse.issparse(space.X)
    entries = len(rows) * len(used_columns(space.X[rows])) if is_sparse else 0
    return len(rows) <= _MAX_VARIABLES and entries <= _MAX_FILLED_IN


def _whitened(space: Space, rows: Indices) -> tuple[Array, Callable[[Array], Array]]:
    """Return centred features of unit variance for `rows`, and the map from weights back to w."""
    root_n = len(rows) ** 0.5
    if isinstance(space, LinearSpace):
        places, size = used_columns(space.X[rows]), space.X.shape[1]
        X = dense(space.X[rows][:, places])
        extent = np.abs(X).max(axis=0)
        extent[extent == 0] = 1
        U, s, Vt = linalg.svd((X - X.mean(axis=0)) / extent, full_matrices=False)
        keep = s > 4 * EPS * X.size**0.5
        back = root_n * Vt[keep].T / s[keep] / extent[:, None]
    else:
        places, size, K = rows, space.n, space.block(rows, rows)
        s, U = linalg.eigh(double_centred(K))
        keep = s > CANCELLED * root_n * np.abs(K).max()
        back = root_n * U[:, keep] / s[keep]
    return root_n * U[:, keep], lambda v: np.bincount(places, back @ v, size).astype(np.float64)
