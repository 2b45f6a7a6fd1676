"""Find variables of a `QuadraticProgram` that are 0 at an optimum, whatever the others are.

With a loss such as ξ², the constraint ξ ≥ 0 is redundant. Its multiplier μ appears in the dual only
as (α + μ)², where it would keep that square from being part of the ridge.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Mask, Matrix


def dominated(linear: Array, A: Matrix, is_equality: Mask, squared: list[Matrix]) -> Mask:
    """Mark the uⱼ ≥ 0 that can be lowered with no loss in the objective or in a constraint.

    The objective's other terms are the squares of the entries of M·u, for each M in `squared`.
    """
    is_sign = (np.diff(A.indptr) == 1) & ~is_equality & (A.sum(axis=1) < 0)
    is_signed = np.zeros(len(linear), dtype=bool)
    is_signed[A[is_sign].indices] = True
    is_signed[-1] = True  # the number 1

    def can_exceed_zero(M: Matrix) -> Mask:
        return np.asarray((M > 0) @ is_signed | (M != 0) @ ~is_signed)

    needed = is_equality @ (A != 0) | can_exceed_zero(A) @ (A < 0)
    if squared:
        M = sparse.vstack(squared, format="csr")
        needed |= (can_exceed_zero(M) & can_exceed_zero(-M)) @ (M != 0)
    needed[-1] = True
    return np.asarray(is_signed & (linear <= 0) & ~needed)
