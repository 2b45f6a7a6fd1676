"""Compiled rows of the named kernels, for dense data with few features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial, Sigmoid
from svm_cvx.qp.engine.kernel.compilation import compiled, inner
from svm_cvx.qp.engine.kernel.gaussian import LOG2_E
from svm_cvx.qp.engine.kernel.lanes import LANES, exp2, load, save

HELD, GAUSSIAN, LAPLACIAN, POLYNOMIAL, SIGMOID = range(5)  # the kinds of `Formula`

_TILE = 256  # columns taken at a time, so that their features stay in the processor's cache

_SATURATED = 20.0  # from here on, tanh rounds to 1


class Formula(NamedTuple):
    """Which kernel, with its parameters. `HELD` means that the entries are looked up."""

    kind: int = HELD
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


def formula_of(kernel: Kernel) -> Formula:
    """Return the formula, which is `HELD` for a kernel that has none here."""
    match kernel:
        case Gaussian():
            return Formula(GAUSSIAN, kernel.gamma)
        case Laplacian():
            return Formula(LAPLACIAN, kernel.gamma)
        case Polynomial():
            return Formula(POLYNOMIAL, kernel.gamma, kernel.coef0, kernel.degree)
        case Sigmoid():
            return Formula(SIGMOID, kernel.gamma, kernel.coef0)
        case Linear():
            return Formula(POLYNOMIAL)
    return Formula()


@inner
def padded(n: int) -> int:
    """Round up to a multiple of LANES."""
    return -(-n // LANES) * LANES


@inner
def by_feature(X: Array, points: Indices) -> Array:
    """Return X[points]ᵀ, padded with zeros to a multiple of 4 rows and of LANES columns."""
    columns = np.zeros((-(-X.shape[1] // 4) * 4, padded(len(points))))
    for k in range(len(points)):
        for f in range(X.shape[1]):
            columns[f, k] = X[points[k], f]
    return columns


@inner
def fill_row(formula: Formula, x: Array, columns: Array, out: Array) -> None:
    """Fill `out` with the kernel between x and the points that `by_feature` gave."""
    kind, gamma, coef0, degree = formula
    n, d = columns.shape[1], len(x)
    for k in range(n):
        out[k] = 0.0
    for f in range(0, d, 4):  # four features a pass, to read and write `out` less often
        p, q, r, s = columns[f], columns[f + 1], columns[f + 2], columns[f + 3]
        a, b = x[f], x[f + 1] if f + 1 < d else 0.0
        c, e = x[f + 2] if f + 2 < d else 0.0, x[f + 3] if f + 3 < d else 0.0
        if kind == GAUSSIAN:
            for k in range(n):
                out[k] += (p[k] - a) ** 2 + (q[k] - b) ** 2 + ((r[k] - c) ** 2 + (s[k] - e) ** 2)
        elif kind == LAPLACIAN:
            for k in range(n):
                out[k] += abs(p[k] - a) + abs(q[k] - b) + (abs(r[k] - c) + abs(s[k] - e))
        else:
            for k in range(n):
                out[k] += p[k] * a + q[k] * b + (r[k] * c + s[k] * e)
    if kind == SIGMOID:
        for k in range(n):
            out[k] = _tanh(gamma * out[k] + coef0)
    elif kind != POLYNOMIAL:
        for k in range(n):
            out[k] *= -gamma * LOG2_E
        for first in range(0, n, LANES):
            save(out, first, exp2(load(out, first)))
    elif degree <= 3:
        for k in range(n):
            base = gamma * out[k] + coef0
            out[k] = base * (base if degree > 1 else 1.0) * (base if degree > 2 else 1.0)
    else:
        for k in range(n):
            out[k] = (gamma * out[k] + coef0) ** degree


@inner
def _tanh(x: float) -> float:
    """Return tanh x, in arithmetic that vectorises.

    Lambert's continued fraction gives tanh(x/16) as p/q, and the argument is then doubled 4 times.
    """
    y = (_SATURATED if x > _SATURATED else -_SATURATED if x < -_SATURATED else x) / 16
    p, q = 1.0, 21.0
    for k in range(10):
        p, q = q, (19 - 2 * k) * q + y * y * p
    p *= y
    for _ in range(4):
        p, q = 2 * p * q, p * p + q * q
    return p / q


@compiled
def dense_rows(
    formula: Formula,
    X: Array,
    rows: Indices,
    coef: Array,
    slots: Indices,
    columns: Indices,
    begin: int,
    end: int,
    scores: Array,
    store: Array,
) -> None:
    """Do what `gaussian_rows` does, for any formula."""
    K = np.empty(_TILE)
    for first in range(begin, end, _TILE):
        size = min(_TILE, end - first)
        tile, total = by_feature(X, columns[first : first + size]), scores[first : first + size]
        for r in range(len(rows)):
            fill_row(formula, X[rows[r]], tile, K)
            for k in range(size):
                total[k] += coef[r] * K[k]
            if slots[r] >= 0:
                kept = store[slots[r], first : first + size]
                for k in range(size):
                    kept[k] = K[k]
