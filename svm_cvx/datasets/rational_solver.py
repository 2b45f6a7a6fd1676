"""The exact optimum of a tiny linear SVM, in rational arithmetic.

It tries every way to call each row inactive, free or bounded, and returns the first that meets
the KKT conditions. It shares no code with the floating-point solvers, so it can judge them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

Number = int | float | Fraction
Vector = tuple[Fraction, ...]


class Exact(NamedTuple):
    """An optimum. α need not be the only one."""

    objective: Fraction
    w: Vector
    b_interval: tuple[Fraction, Fraction]
    alpha: Vector


def exact_optimum(X: Sequence[Sequence[Number]], y: Sequence[int], C: Number) -> Exact | None:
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
            system: list[list[Number]] = [
                [*(K[i][j] for j in free), 1, signs[i] - _dot(K[i], coef)] for i in free
            ]
            unknowns = _solve([*system, [*[1] * len(free), 0, -sum(coef)]])
            if unknowns is None:
                continue
            for i, value in zip(free, unknowns, strict=False):
                coef[i] = value
        alpha = tuple(c * s for c, s in zip(coef, signs, strict=True))
        if sum(coef) != 0 or min(alpha) < 0 or (bound and max(alpha) > bound):
            continue
        # A row below its bound may not have slack, and one with α > 0 may not clear the margin.
        floors: list[Fraction] = []
        ceilings: list[Fraction] = []
        for row, sign, a in zip(K, signs, alpha, strict=True):
            kink = sign - _dot(row, coef)
            if a != bound:
                (floors if sign > 0 else ceilings).append(kink)
            if a > 0:
                (ceilings if sign > 0 else floors).append(kink)
        if max(floors) <= min(ceilings):
            w = tuple(_dot(column, coef) for column in zip(*rows, strict=True))
            return Exact(sum(alpha) - _dot(w, w) / 2, w, (max(floors), min(ceilings)), alpha)
    return None


def on_margins(
    K: Sequence[Sequence[Fraction]], y: Sequence[int], n_free: int, C: Number
) -> tuple[Vector, Fraction]:
    """Return each αᵢyᵢ and b, if the first points are on their margins and the rest have α = C."""
    fixed = [label * Fraction(C) for label in y[n_free:]]
    system: list[list[Number]] = [
        [*K[i][:n_free], 1, y[i] - _dot(K[i][n_free:], fixed)] for i in range(n_free)
    ]
    unknowns = _solve([*system, [*[1] * n_free, 0, -sum(fixed)]])
    assert unknowns is not None
    return (*unknowns[:-1], *fixed), unknowns[-1]


def _partitions(n: int, most_free: int, *, hard: bool) -> Iterator[tuple[Sequence[int], set[int]]]:
    """Some optimum has affinely independent free rows, so `most_free` is d + 1."""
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
