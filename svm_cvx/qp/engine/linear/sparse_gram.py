"""AᵀA for some rows of a sparse matrix, without taking them out of it."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.engine.kernel.compilation import compiled


@compiled
def add_rows(
    starts: Indices,
    features: Indices,
    values: Array,
    rows: Indices,
    weights: Array,
    E: Array,
    half: Array,
) -> None:
    """Add Σ weight·aaᵀ to half + halfᵀ, where a is a CSR row followed by its row of E."""
    d = len(half) - E.shape[1]
    for r in range(len(rows)):
        first, last = np.uintp(starts[rows[r]]), np.uintp(starts[rows[r] + 1])
        for p in range(first, last):
            line, value = half[np.uintp(features[p])], weights[r] * values[p]
            for q in range(first, p):
                line[np.uintp(features[q])] += value * values[q]
            line[np.uintp(features[p])] += value * values[p] / 2
            for k in range(E.shape[1]):
                line[d + k] += value * E[r, k]
        for k in range(E.shape[1]):
            for m in range(E.shape[1]):
                half[d + k, d + m] += weights[r] * E[r, k] * E[r, m] / 2
