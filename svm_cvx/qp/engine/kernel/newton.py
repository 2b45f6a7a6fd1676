"""Newton's method on the free variables: one step reaches the optimum that SMO only converges to.

With K = LLᵀ, the step is L⁻ᵀPL⁻¹·gradient, where P projects out the normal of each group's
equality. When a variable meets its bound we stop there, project out that bound's normal too, and go
on with the same factor. Every piece of that path is feasible and raises the dual, however singular
K is.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from svm_cvx.core.arrays import EPS, Array, Indices
from svm_cvx.qp.engine.kernel.compilation import compiled, inner, inner_sum
from svm_cvx.qp.engine.standard_form import Box

# This times n times the largest entry is added to the diagonal, so that a singular K factorises.
_RIDGE = 8 * EPS

# A pivot below minus this times the largest entry is no rounding error: K is indefinite.
_NEGATIVE_PIVOT = 1e-8

# Each bound that a step meets costs two triangular solves. A step ends after meeting
# _MIN_BOUNDS + _BOUNDS_PER_VARIABLE·n bounds, which cost about as much as a few factorisations. It
# is then cheaper to factorise the variables that are still free.
_MIN_BOUNDS = 50
_BOUNDS_PER_VARIABLE = 0.1


@inner
def newton_cost(n_free: int) -> float:
    """Return a guess at the nanoseconds that a step takes."""
    return n_free**3 / 60 + 15 * n_free**2


@inner
def most_bounds(n_free: int) -> int:
    """Return how many bounds a step meets before it ends."""
    return min(n_free, _MIN_BOUNDS + int(_BOUNDS_PER_VARIABLE * n_free))


def newton(K: Array, gradient: Array, beta: Array, box: Box, n_groups: int) -> Array:
    """Return `beta` moved towards the optimum over these variables. Overwrites the arrays."""
    n, size = len(beta), max(K.max(), -K.min())
    # Since Σβ is fixed, adding h(x) + h(z) to K(x, z) changes no step. We use that to move the
    # origin of φ to the first point and add a constant, which makes K positive semidefinite even if
    # it was so only on vectors that sum to 0.
    K -= K[0].copy()
    K -= K[:, :1] - size
    K.flat[:: n + 1] += _RIDGE * n * size
    upper, failed = lapack.dpotrf(K.T, clean=False, overwrite_a=True)
    if not failed:
        normals = np.empty((n_groups + most_bounds(n), n))
        _follow(upper.T, gradient, beta, box.low, box.high, box.group, n_groups, normals)
    return beta


@inner
def small_newton(
    K: Array, size: float, gradient: Array, beta: Array, box: Box, n_groups: int
) -> None:
    """`newton` for compiled code. It reads the lower triangle of K, whose entries reach `size`."""
    n, first = len(beta), np.empty(len(beta))
    for i in range(n):
        first[i] = K[i, 0]
        for j in range(i + 1):
            rest = K[i, j] - first[i] - (first[j] - first[0]) + size - _dot(K[i], K[j], j)
            if i > j:
                K[i, j] = rest / K[j, j]
            elif rest > -_NEGATIVE_PIVOT * size:
                K[i, i] = np.sqrt(max(rest, 0.0) + _RIDGE * n * size)
            else:
                return
    normals = np.empty((n_groups + most_bounds(n), n))
    _follow(K, gradient, beta, box.low, box.high, box.group, n_groups, normals)


@compiled
def _follow(
    L: Array,
    residual: Array,
    beta: Array,
    low: Array,
    high: Array,
    group: Indices,
    n_groups: int,
    normals: Array,
) -> None:
    """Move `beta` along the path in the module docstring. `normals` is workspace."""
    n = len(beta)
    member, step = np.zeros(n, np.intp), np.zeros(n)  # the group, or −1 once at a bound
    for k in range(n):
        member[k] = group[k]
    _forward(L, residual)
    blocker = 0
    for c in range(len(normals)):
        normal = normals[c]
        for k in range(n):
            normal[k] = group[k] == c if c < n_groups else k == blocker
        _forward(L, normal)
        for _ in range(2):  # the second pass mends the first one's rounding
            for earlier in range(c):
                axpy(normal, -_dot(normal, normals[earlier], n), normals[earlier], n)
        norm = np.sqrt(_dot(normal, normal, n))
        for k in range(n):
            normal[k] = normal[k] / norm if norm > 0 else 0.0
        axpy(residual, -_dot(residual, normal, n), normal, n)
        if c < n_groups - 1:
            continue

        for k in range(n):
            step[k] = residual[k]
        for k in range(n - 1, -1, -1):
            step[k] /= L[k, k]
            axpy(step, -step[k], L[k], k)
        for g in range(n_groups):  # L⁻ᵀ magnifies rounding, and each Σβ must stay exact
            total, count = 0.0, 0
            for k in range(n):
                if member[k] == g:
                    total, count = total + step[k], count + 1
            for k in range(n):
                if member[k] == g:
                    step[k] -= total / count

        length, blocker = 1.0, -1
        for k in range(n):
            if member[k] >= 0 and step[k] != 0:
                reach = ((high[k] if step[k] > 0 else low[k]) - beta[k]) / step[k]
                if reach < length:
                    length, blocker = reach, k
        for k in range(n):
            if member[k] >= 0:
                beta[k] = min(max(beta[k] + length * step[k], low[k]), high[k])
            residual[k] *= 1 - length
        if blocker < 0:
            return
        beta[blocker], member[blocker] = high[blocker] if step[blocker] > 0 else low[blocker], -1


@inner
def _forward(L: Array, x: Array) -> None:
    for k in range(len(x)):
        x[k] = (x[k] - _dot(L[k], x, k)) / L[k, k]


@inner_sum
def _dot(x: Array, y: Array, n: int) -> float:
    total = 0.0
    for k in range(n):
        total += x[k] * y[k]
    return total


@inner
def axpy(x: Array, factor: float, y: Array, n: int) -> None:
    """Add factor·y to the first n entries of x."""
    for k in range(n):
        x[k] += factor * y[k]
