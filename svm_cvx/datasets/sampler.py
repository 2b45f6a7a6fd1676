"""Draw the points of an exercise, so that its answer is unique and fit for work on paper."""

from __future__ import annotations

import math
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Linear, Precomputed
from svm_cvx.core.kernels.base import is_universal
from svm_cvx.core.kernels.mercer import mercer_check
from svm_cvx.datasets.rational_solver import ExactOptimum, Vector, exact_optimum, solve_free

Points = tuple[tuple[int, ...], ...]


class Draw(NamedTuple):
    """Points, their labels, and the optimal α and b."""

    X: Points
    y: tuple[int, ...]
    alpha: Vector
    b: Fraction


class Level(NamedTuple):
    """What all the exercises of one level of difficulty share."""

    points: int
    free: int  # support vectors on their margins: the size of the system to solve
    bounded: int  # points with slack, if C is finite
    denominators: range  # allowed for the common denominator of α and b, if the kernel is linear
    with_kernel: range  # the allowed common denominators for any other kernel


LEVELS = {
    1: Level(4, 2, 1, range(2, 6), range(1, 16)),
    2: Level(6, 3, 1, range(3, 13), range(3, 61)),
    3: Level(8, 4, 2, range(13, 41), range(13, 201)),
}

# `draw_at_level` screens random sets of support vectors in batches, and gives up after so many.
_BATCH_SIZE = 5000
_BATCHES = 40

# `draw_any` gives up after this many sets of points.
_ATTEMPTS = 300

# The answer's common denominator is never larger, so three decimals distinguish any two answers.
_LARGEST_DENOMINATOR = 200

# Limits on the numerator and denominator of each kernel value. Points come from the 7 × 7 grid, or
# else the 5 × 5, if it meets _SMALL_ENTRY. The last resort, 3 × 3, need meet only _LARGEST_ENTRY.
_SMALL_ENTRY = 100
_LARGEST_ENTRY = 1000

# Absolute tolerance for screening draws in floating point. Those that pass are solved in fractions.
_EQUAL = 1e-7


def draw_any(rng: np.random.Generator, C: Fraction | float) -> Draw | None:
    """Draw 4 to 6 points of the 7 × 7 grid around the origin, at no set level of difficulty.

    Do not change how it uses `rng`: a seed must keep giving the exercise that it gave before.
    """
    for _ in range(_ATTEMPTS):
        n = int(rng.integers(4, 7))
        cells = rng.choice(49, n, replace=False).tolist()
        X = tuple((cell // 7 - 3, cell % 7 - 3) for cell in cells)
        # Labels that follow a line are usually separable, and so are worth an exact solve.
        scores = X @ rng.normal(size=2) + rng.normal(size=n) * (0 if math.isinf(C) else 2)
        y = tuple(1 if score > 0 else -1 for score in scores)
        exact = exact_optimum(X, y, C) if min(y.count(1), y.count(-1)) >= 2 else None
        if exact and _is_suitable(X, y, C, exact):
            return Draw(X, y, exact.alpha, exact.b_interval[0])
    return None


def _is_suitable(X: Points, y: tuple[int, ...], C: Fraction | float, exact: ExactOptimum) -> bool:
    """Whether w ≠ 0, the answer is unique and simple, and a finite C leaves some slack."""
    w, b = exact.w, exact.b_interval[0]
    margins = [s * (w[0] * x[0] + w[1] * x[1] + b) for x, s in zip(X, y, strict=True)]
    # The solver's free points are affinely independent. If no other point is on a margin, they
    # determine α and b.
    on_margin = [a for a, m in zip(exact.alpha, margins, strict=True) if m == 1]
    unique = bool(on_margin) and all(0 < a < C for a in on_margin)
    simple = math.lcm(*(value.denominator for value in (*w, b))) <= 6
    return any(w) and unique and simple and (math.isinf(C) or min(margins) < 1)


def draw_at_level(
    rng: np.random.Generator, C: Fraction | float, kernel: Kernel, level: Level
) -> Draw | None:
    """Draw the support vectors first, and then add points that lie beyond their margins."""
    grid, exact = _grid(kernel)
    K, linear = exact.astype(np.float64), isinstance(kernel, Linear)
    # The free points must be affinely independent in feature space, which allows at most
    # 1 + the rank of the Gram matrix of the differences φ(xᵢ) − φ(x₀).
    n_free = min(level.free, 1 + int(np.linalg.matrix_rank(K - K[0] - K[:, :1] + K[0, 0])))
    n_support = n_free + (0 if math.isinf(C) else level.bounded)
    # Under a Gaussian or Laplacian kernel, hardly any point of so small a grid has y·f(x) > 1.
    n_points = n_support if is_universal(kernel) else level.points
    denominators = level.denominators if linear else level.with_kernel
    # A fractional C puts its own denominator into the answer, which does not make it harder.
    of_C = 1 if math.isinf(C) else Fraction(C).denominator

    for _ in range(_BATCHES):
        cells = rng.integers(len(grid), size=(_BATCH_SIZE, n_support))
        labels = 2 * rng.integers(2, size=cells.shape) - 1
        for k in _optimal_draws(K, cells, labels, n_free, float(C)):
            support, y = cells[k], labels[k].tolist()
            fixed = [Fraction(0 if i < n_free else label * C) for i, label in enumerate(y)]
            solved = solve_free(exact[np.ix_(support, support)].tolist(), y, range(n_free), fixed)
            assert solved is not None
            coef, b = solved
            common = math.lcm(*(value.denominator for value in (*coef, b)))
            if common > _LARGEST_DENOMINATOR or not (
                common in denominators or (common % of_C == 0 and common // of_C in denominators)
            ):
                continue
            f = K[:, support] @ np.array(coef, dtype=np.float64) + float(b)
            if np.ptp(f) < _EQUAL:  # w = 0, so there is no boundary to find
                continue
            if chosen := _add_inactive_points(rng, support.tolist(), y, f, n_points):
                alpha = [*map(abs, coef), *[Fraction(0)] * (n_points - n_support)]
                rows = [(grid[chosen[0][i]], chosen[1][i], alpha[i]) for i in range(n_points)]
                X, signs, alphas = zip(*sorted(rows), strict=True)  # so the order hides the roles
                return Draw(X, signs, alphas, b)
    return None


def _optimal_draws(K: Array, cells: Indices, y: Indices, n_free: int, C: float) -> Indices:
    """Return the draws that are optimal with 0 < α < C at the first `n_free` points, else α = C.

    Each row of `cells` and `y` is one draw: places in the grid, and their labels. This is
    `solve_free` in floats, for all the draws at once.
    """
    gram = K[cells[:, :, None], cells[:, None, :]]
    coef = np.zeros(cells.shape)
    coef[:, n_free:] = C * y[:, n_free:]
    system = np.ones((len(cells), n_free + 1, n_free + 1))
    system[:, :-1, :-1], system[:, -1, -1] = gram[:, :n_free, :n_free], 0
    right = np.column_stack([(y - np.einsum("kij,kj->ki", gram, coef))[:, :n_free], -coef.sum(1)])

    regular = np.abs(np.linalg.det(system)) > _EQUAL
    system[~regular] = np.eye(n_free + 1)
    solved = np.linalg.solve(system, right[:, :, None])[:, :, 0]
    coef[:, :n_free] = solved[:, :-1]
    alpha = (coef * y)[:, :n_free]
    margins = y * (np.einsum("kij,kj->ki", gram, coef) + solved[:, -1:])
    return np.flatnonzero(
        regular
        & (np.diff(np.sort(cells), axis=1) > 0).all(axis=1)
        & ((alpha > _EQUAL) & (alpha < C - _EQUAL)).all(axis=1)
        & (margins[:, n_free:] < 1 - _EQUAL).all(axis=1)
    )


def _add_inactive_points(
    rng: np.random.Generator, cells: list[int], y: list[int], f: Array, n_points: int
) -> tuple[list[int], list[int]] | None:
    """Add grid points with y·f(x) > 1, to the smaller class if possible. None if too few exist."""
    while len(cells) < n_points:
        smaller = -1 if sum(y) > 0 else 1
        room = {s: np.setdiff1d(np.flatnonzero(s * f > 1 + _EQUAL), cells) for s in (-1, 1)}
        label = smaller if room[smaller].size else -smaller
        if not room[label].size:
            return None
        cells, y = [*cells, int(rng.choice(room[label]))], [*y, label]
    return cells, y


def _grid(kernel: Kernel) -> tuple[Points, np.ndarray]:
    """Return the widest square of integer points with small kernel values, and those values."""
    if not isinstance(kernel, Precomputed):
        for radius, largest in (3, _SMALL_ENTRY), (2, _SMALL_ENTRY), (1, _LARGEST_ENTRY):
            grid = tuple(product(range(-radius, radius + 1), repeat=2))
            K = exact_gram(kernel, grid)
            if K and all(max(abs(v.numerator), v.denominator) <= largest for r in K for v in r):
                if not mercer_check(kernel, grid).ok:
                    raise InputError(f"{kernel!r} is not positive semidefinite, so no kernel.")
                return grid, np.array(K, dtype=object)
    raise InputError(
        f"An exercise needs a kernel whose values at integer points are simple fractions, and "
        f"{kernel!r} is not one. Try Polynomial(2, coef0=1), or Gaussian(gamma=math.log(2)), whose "
        "values are powers of ½."
    )


def exact_gram(kernel: Kernel, X: Points) -> list[list[Fraction]] | None:
    """Return the Gram matrix in fractions, or None if its entries are not simple ones."""
    K = kernel(X, X)
    if not np.isfinite(K).all():
        return None
    fractions = {v: Fraction(v).limit_denominator(_LARGEST_ENTRY) for v in np.unique(K).tolist()}
    if all(math.isclose(v, near, rel_tol=1e-13) for v, near in fractions.items()):
        return [[fractions[v] for v in row] for row in K.tolist()]
    return None
