"""The shortest step that solves a linear system, which may be redundant or inconsistent."""

from __future__ import annotations

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import lsmr, splu

from svm_cvx.core.arrays import Array, Matrix, dense

# Dense least squares is the most accurate. It is used up to this many entries, unless the matrix
# is both large and mostly zeros.
_MOST_DENSE_ENTRIES = 4 * 10**6
_FEW_ENTRIES = 10**5
_SPARSE_SHARE = 0.05

# Singular values below this share of the largest count as 0.
_RANK_TOL = 1e-12

# LSMR needs no factorisation, and is enough if it reaches this residual in so many iterations.
_LSMR_TOL, _LSMR_ITERATIONS = 1e-8, 100

# Redundant equations make the sparse system singular, so this is taken from its diagonal. A few
# rounds of iterative refinement undo the change.
_REGULARISATION, _REFINEMENTS = 1e-13, 4


def shortest(J: Matrix, target: Array) -> Array:
    """Return the least-norm solution of J·step = target, in the least-squares sense."""
    norms = np.sqrt(J.power(2).sum(axis=1))
    if not np.isfinite(norms).all():
        return np.zeros(J.shape[1])
    weights = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
    J, target = sparse.csc_array(sparse.diags_array(weights) @ J), weights * target
    used, step = np.flatnonzero(np.diff(J.indptr)), np.zeros(J.shape[1])
    if not used.size or not target.any():
        return step
    J, entries = J[:, used], J.shape[0] * len(used)
    if (
        entries <= _FEW_ENTRIES
        or _SPARSE_SHARE * entries <= J.nnz <= entries <= _MOST_DENSE_ENTRIES
    ):
        step[used] = linalg.lstsq(dense(J), target, cond=_RANK_TOL, lapack_driver="gelsy")[0]
    else:
        size = np.abs(target).max()
        step[used] = _sparse_solution(J, target / size) * size
    return step


def _sparse_solution(J: Matrix, target: Array) -> Array:
    step, *_, iterations = lsmr(J, target, 0, _LSMR_TOL, _LSMR_TOL, maxiter=_LSMR_ITERATIONS)[:3]
    if iterations < _LSMR_ITERATIONS:
        return np.asarray(step)
    m, n = J.shape
    blocks = [[sparse.eye_array(n), J.T], [J, -_REGULARISATION * sparse.eye_array(m)]]
    factors, step = splu(sparse.block_array(blocks, format="csc")), np.zeros(n)
    for _ in range(_REFINEMENTS):
        step += factors.solve(np.concatenate([np.zeros(n), target - J @ step]))[:n]
    return np.asarray(step)
