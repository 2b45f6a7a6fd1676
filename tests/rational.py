"""Exact optima of the family on a few points, for any kernel with rational values."""

from fractions import Fraction
from itertools import product

import numpy as np


def polynomial_gram(X, degree):
    """(xᵀz + 1)^degree."""
    rows = np.vectorize(Fraction, otypes=[object])(X)
    return (rows @ rows.T + 1) ** degree


def optimum(model, K, y, C):
    """Return the optimal value of a dual. ν is 0.5, and ε is 0.25."""
    n, C, y = len(y), Fraction(C), np.array([Fraction(float(label)) for label in y])
    ones, zeros, Q = y * 0 + 1, y * 0, K * np.outer(y, y)
    if model == "svr":
        Q, target = np.block([[K, -K], [-K, K]]), np.append(y, -y) - Fraction(1, 4)
        return _maximum(Q, target, C, [(np.append(ones, -ones), 0)])
    return {
        "soft_margin": lambda: _maximum(Q, ones, C, [(y, 0)]),
        "squared_hinge": lambda: _maximum(Q + np.diag(ones / (2 * C)), ones, None, [(y, 0)]),
        "nu": lambda: _maximum(Q, zeros, Fraction(1, n), [(y, 0), (ones, Fraction(1, 2))]),
        "one_class": lambda: _maximum(K, zeros, 1, [(ones, Fraction(n, 2))]),
    }[model]()


def _maximum(Q, target, upper, equalities):
    """Maximise targetᵀα − ½αᵀQα: the best feasible stationary point of any face of the box."""
    A, totals = np.array([row for row, _ in equalities]), np.array([t for _, t in equalities])
    values = []
    for roles in product([0, "free", *[upper] * (upper is not None)], repeat=len(target)):
        free = [j for j, role in enumerate(roles) if role == "free"]
        alpha = np.array([Fraction(0 if role == "free" else role) for role in roles])
        corner = np.zeros((len(A), len(A)), int)
        system = np.block([[Q[np.ix_(free, free)], A[:, free].T], [A[:, free], corner]])
        found = _solve(system, np.append((target - Q @ alpha)[free], totals - A @ alpha))
        if found is not None:
            alpha[free] = found[: len(free)]
            if alpha.min() >= 0 and (upper is None or alpha.max() <= upper):
                values.append(target @ alpha - alpha @ Q @ alpha / 2)
    return max(values)


def _solve(A, b):
    """Return one solution of Ax = b, or None."""
    rows = [np.array([Fraction(v) for v in (*row, side)]) for row, side in zip(A, b, strict=True)]
    pivots = {}
    for column in range(len(b)):
        if (k := next((k for k, row in enumerate(rows) if row[column]), None)) is not None:
            top = rows.pop(k)
            top = top / top[column]
            rows = [row - row[column] * top for row in rows]
            pivots = {c: row - row[column] * top for c, row in pivots.items()} | {column: top}
    if any(row[-1] for row in rows):
        return None
    return [pivots[c][-1] if c in pivots else Fraction(0) for c in range(len(b))]
