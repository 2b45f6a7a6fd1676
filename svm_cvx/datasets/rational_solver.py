"""The exact optimum of a tiny linear SVM, in rational arithmetic.

It tries every split of the points into inactive (α = 0), free (0 < α < C) and bounded (α = C), and
returns the first that meets the KKT conditions. It shares no code with the floating-point solvers,
so tests can check them against it.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

Number = int | float | Fraction
Vector = tuple[Fraction, ...]

# A float stands for a fraction, as 1/3 does, if one with a denominator up to this rounds to it.
_LARGEST_DENOMINATOR = 1000


class ExactOptimum(NamedTuple):
    """An optimum. w is unique, every b in `b_interval` is optimal, and α may be one of many."""

    objective: Fraction
    w: Vector
    b_interval: tuple[Fraction, Fraction]
    alpha: Vector


def exact_optimum(
    X: Sequence[Sequence[Number]], y: Sequence[int], C: Number
) -> ExactOptimum | None:
    """Solve for labels ±1, or return None if no hard margin exists. The time is exponential.

    Examples
    --------
    >>> exact_optimum([[0, 0], [4, 0], [0, 2]], [-1, 1, 1], math.inf).objective
    Fraction(5, 8)
    """
    rows = [tuple(Fraction(value) for value in row) for row in X]
    signs = [int(label) for label in y]
    K = [[_dot(x, z) for z in rows] for x in rows]
    bound = None if math.inf == C else Fraction(C)
    for free, bounded in _partitions(len(rows), len(rows[0]) + 1, hard=bound is None):
        coef = [signs[i] * bound if bound and i in bounded else Fraction(0) for i in range(len(K))]
        if free:
            if (solved := solve_free(K, signs, free, coef)) is None:
                continue
            coef = solved[0]
        alpha = tuple(c * s for c, s in zip(coef, signs, strict=True))
        if sum(coef) != 0 or min(alpha) < 0 or (bound and max(alpha) > bound):
            continue
        # Each point bounds b by the value that puts it on its margin: yᵢf(xᵢ) ≥ 1 if αᵢ < C, and
        # yᵢf(xᵢ) ≤ 1 if αᵢ > 0. The split is optimal if some b meets all of those bounds.
        floors: list[Fraction] = []
        ceilings: list[Fraction] = []
        for row, sign, a in zip(K, signs, alpha, strict=True):
            b = sign - _dot(row, coef)
            if a != bound:
                (floors if sign > 0 else ceilings).append(b)
            if a > 0:
                (ceilings if sign > 0 else floors).append(b)
        if max(floors) <= min(ceilings):
            w = tuple(_dot(column, coef) for column in zip(*rows, strict=True))
            return ExactOptimum(sum(alpha) - _dot(w, w) / 2, w, (max(floors), min(ceilings)), alpha)
    return None


def solve_free(
    K: Sequence[Sequence[Fraction]], y: Sequence[int], free: Sequence[int], coef: Sequence[Fraction]
) -> tuple[list[Fraction], Fraction] | None:
    """Return each αᵢyᵢ and b that put the `free` points on their margins, with Σαᵢyᵢ = 0.

    `coef` gives αᵢyᵢ for the other points, and 0 for the free ones. None if the system is singular.
    """
    system: list[list[Number]] = [
        [*(K[i][j] for j in free), 1, y[i] - _dot(K[i], coef)] for i in free
    ]
    if (solved := _solve([*system, [*[1] * len(free), 0, -sum(coef)]])) is None:
        return None
    of_free = dict(zip(free, solved, strict=False))
    return [of_free.get(i, value) for i, value in enumerate(coef)], solved[-1]


def _partitions(n: int, most_free: int, *, hard: bool) -> Iterator[tuple[Sequence[int], set[int]]]:
    """Yield every choice of the free and of the bounded points.

    With d features, some optimum has at most d + 1 free points, since they can be taken to be
    affinely independent. That is `most_free`.
    """
    for size in range(min(n, most_free) + 1):
        for free in combinations(range(n), size):
            rest = [] if hard else [i for i in range(n) if i not in free]
            for at_bound in product((False, True), repeat=len(rest)):
                yield free, {i for i, chosen in zip(rest, at_bound, strict=True) if chosen}


def _dot(u: Sequence[Fraction], v: Sequence[Fraction]) -> Fraction:
    return sum((a * b for a, b in zip(u, v, strict=True) if b), Fraction(0))


def _solve(augmented: Sequence[Sequence[Number]]) -> list[Fraction] | None:
    """Gauss-Jordan elimination. None if the system is singular."""
    rows = [[Fraction(value) for value in row] for row in augmented]
    for k in range(len(rows)):
        pivot = next((i for i in range(k, len(rows)) if rows[i][k]), None)
        if pivot is None:
            return None
        rows[k], rows[pivot] = rows[pivot], rows[k]
        top = [value / rows[k][k] for value in rows[k]]
        rows = [[a - row[k] * t for a, t in zip(row, top, strict=True)] for row in rows]
        rows[k] = top
    return [row[-1] for row in rows]


def as_fraction(value: float) -> Fraction:
    """Return the simple fraction that rounds to this number, or else its decimals."""
    simple = Fraction(value).limit_denominator(_LARGEST_DENOMINATOR)
    return simple if float(simple) == value else Fraction(str(value))
