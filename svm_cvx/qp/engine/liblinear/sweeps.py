"""The compiled loop of coordinate descent, with shrinking and momentum. It loads Numba.

Each variable z has a vector, and `image` is kept at Σ z·vector, plus a constant. In a dual, z is
C·a, its vector is a row of X, and the image is w. With the L1 penalty, z is a weight, its vector is
a column of X, and the image has an entry for each row, whose loss is ½max(entry, 0)².
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Mask
from svm_cvx.qp.engine.interpreter import checkpoint
from svm_cvx.qp.engine.kernel.compilation import compiled, inlined, inner

# Momentum starts after this many passes, and repeats at most this fraction of the last move.
_PLAIN_PASSES = 50
_MOST_MOMENTUM = 0.99

# Shrinking ends, for one pass, once the violation has fallen to this fraction of the last full
# pass's, or after as much work as this many full passes.
_CUT = 0.01
_MOST_SHRUNK = 10

_HELD = 0.2  # shrinking counts a gradient as large from this share of the violation

_MULTIPLIER = 48271  # of Park and Miller's random numbers, which are taken modulo 2³¹ − 1

# With the L1 penalty a curvature is at least this fraction of the vector's squared norm.
_LEAST_CURVATURE = 1e-12

_ROUNDING = 1e-12  # a smaller relative rise in the objective is noise

_ONE = np.uintp(1)  # adding a signed 1 to an unsigned index would make it a float

# The vectors in CSR form, as (starts, places, values). Dense ones have no places.
Vectors = tuple[Any, Any, Array]


@compiled
def descend(
    vectors: Vectors,
    terms: Array,
    epsilon: float,
    lag: float,
    l1: bool | None,
    z: Array,
    image: Array,
    goal: float,
    budget: float,
    memory: tuple[Indices, Mask, Array, Array, Array, Array],
) -> tuple[float, float]:
    """Improve `z` until no gradient violates the KKT conditions by more than `goal`.

    Stop sooner after `budget` updates. Return the last violation, and the updates made.

    `terms` has a row for each vector: its squared norm, linear term, two bounds and ridge. `z` has
    one column, or for Crammer–Singer one for each class, and the linear term is then the class.
    That case has `l1=None`, so that each case is compiled without the other. With a `lag`, the
    image ends in one more entry: the multiplier of the feature before it (see `descent`).
    """
    order, live, z_before, image_before, pushed, slack = memory
    m, k = len(z), z.shape[1] if l1 is None else 1
    n_active, is_full, passes, streak, random = m, True, 0, 0, 1
    work, threshold, aim, deadline = 0.0, np.inf, 0.0, 0.0
    while True:
        checkpoint()
        momentum = min(streak / (streak + 3), _MOST_MOMENTUM)
        for c in range(k if passes >= _PLAIN_PASSES else 0):
            for p in range(image.shape[1]):
                now = image[c, p]
                image[c, p] += momentum * (now - image_before[c, p])
                image_before[c, p] = now
        for q in range(n_active):
            random = random * _MULTIPLIER % (2**31 - 1)
            j, other = order[q], random * (q + 1) >> 31
            order[q], order[other] = order[other], j
            for c in range(k):
                live[j, c] |= is_full
                work += live[j, c]
                pushed[j, c] = z[j, c] + momentum * (z[j, c] - z_before[j, c])
                z_before[j, c], z[j, c] = z[j, c], pushed[j, c]

        if l1 is None:
            violation = _simplex_pass(vectors, order[:n_active], terms, live, z, image, slack)
        else:
            violation = _box_pass(vectors, order[:n_active], terms, epsilon, l1, z, image, slack)
            if (
                l1
                and streak
                and _undone(order[:n_active], epsilon, z, z_before, image[0], image_before[0])
            ):
                streak = 0
                continue
        for c in range(k if lag else 0):
            change = image[c, -2] - image[c, -1]
            image[c, -1], image[c, -2] = image[c, -2], image[c, -2] + lag * change
        if work >= budget or (is_full and not violation > goal):
            return violation, work

        # Shrinking: set aside a variable that rests on a bound, held there by a gradient that is
        # large beside the previous pass's violation. One class alone cannot move in its simplex.
        agreement, kept = 0.0, 0
        for q in range(n_active):
            j, n_live, moved = order[q], 0, False
            for c in range(k):
                move = z[j, c] - z_before[j, c]
                agreement += terms[j, 0] * move * (z[j, c] - pushed[j, c])
                live[j, c] &= (move != 0) | (slack[j, c] <= threshold)
                n_live, moved = n_live + live[j, c], moved | (move != 0)
            if moved or n_live >= min(k, 2):
                order[q], order[kept] = order[kept], j
                kept += 1

        passes += 1  # Momentum starts again from rest if the pass undid it.
        streak = streak + 1 if passes > _PLAIN_PASSES and agreement >= 0 else 0
        if is_full:
            aim, deadline = max(_CUT * violation, goal), work + _MOST_SHRUNK * m * k
        is_full = violation <= aim or work > deadline
        n_active, threshold = m if is_full else kept, _HELD * violation


@inner
def _undone(
    order: Indices, epsilon: float, z: Array, z_before: Array, image: Array, image_before: Array
) -> bool:
    """Undo a pass that raised the L1 objective, as momentum can where the curvature varies."""
    now, before = 0.0, 0.0
    for j in order:
        now, before = now + epsilon * abs(z[j, 0]), before + epsilon * abs(z_before[j, 0])
    for p in range(len(image)):
        now, before = now + max(image[p], 0) ** 2 / 2, before + max(image_before[p], 0) ** 2 / 2
    if now <= before * (1 + _ROUNDING):
        return False
    for j in order:
        z[j, 0] = z_before[j, 0]
    for p in range(len(image)):
        image[p] = image_before[p]
    return True


@inner
def _box_pass(
    vectors: Vectors,
    order: Indices,
    terms: Array,
    epsilon: float,
    l1: bool,
    z: Array,
    image: Array,
    slack: Array,
) -> float:
    """Optimise each variable, and return the violation. `slack` gets how firmly each is held."""
    (starts, places, values), violation, line = vectors, 0.0, image[0]
    for j in order:
        first, last = starts[j], starts[j + 1]
        old, low, high, ridge = z[j, 0], terms[j, 2], terms[j, 3], terms[j, 4]
        if l1:
            score, curvature = _loss_derivatives(places, values, first, last, line)
            curvature += _LEAST_CURVATURE * terms[j, 0]
        else:
            score, curvature = _dot(places, values, first, last, line), terms[j, 0] + ridge
        gradient = terms[j, 1] - score - ridge * old
        rise = gradient - (epsilon if old >= 0 else -epsilon) if old < high else -np.inf
        fall = -gradient - (epsilon if old <= 0 else -epsilon) if old > low else -np.inf
        slack[j, 0], violation = -max(rise, fall), max(violation, max(rise, fall))
        for _ in range(2):
            free, width = old + gradient / curvature, epsilon / curvature
            new = min(max(free - min(max(free, -width), width), low), high)
            change, z[j, 0] = new - z[j, 0], new
            if change == 0:
                break
            if not l1:
                _add(places, values, first, last, change, line)
                break
            # If the rows that gain a loss may outweigh the gain, count their curvature too.
            extra = _add_and_measure(places, values, first, last, change, line) / change**2
            if extra <= curvature / 2:
                break
            curvature += extra
    return violation


@inner
def _simplex_pass(
    vectors: Vectors, order: Indices, terms: Array, live: Mask, z: Array, image: Array, slack: Array
) -> float:
    """Optimise each row's live variables together, by Michelot's projection on a simplex."""
    (starts, places, values), violation, k = vectors, 0.0, z.shape[1]
    for j in order:
        first, last = starts[j], starts[j + 1]
        norm, label, C, highest, lowest = terms[j, 0], terms[j, 1], terms[j, 3], -np.inf, np.inf
        for c in range(k):
            if live[j, c]:
                gradient = (c == label) - _dot(places, values, first, last, image[c])
                highest = max(highest, gradient) if z[j, c] < C * (c == label) else highest
                lowest, slack[j, c] = min(lowest, gradient), z[j, c] * norm + gradient
        violation, shift, n_free = max(violation, highest - lowest), np.inf, k + 1
        while True:
            total, own, count = 0.0, C * norm, 0  # kept apart, as C may dwarf the variables
            for c in range(k):
                if live[j, c] and slack[j, c] - C * norm * (c == label) <= shift:
                    total, own, count = total + slack[j, c], own * (c != label), count + 1
            if not 0 < count < n_free:
                break
            shift, n_free = (total + own) / count, count
        for c in range(k):
            if live[j, c]:
                new, high = (slack[j, c] - shift) / norm, C * (c == label)
                slack[j, c] = (new - high) * norm
                new = high if new >= high else high - C if n_free == 1 else new
                if new != z[j, c]:
                    _add(places, values, first, last, new - z[j, c], image[c])
                    z[j, c] = new
    return violation


@inlined
def _dot(places: Any, values: Array, first: Any, last: Any, line: Array) -> float:
    total, other, p = 0.0, 0.0, first
    if not len(places):
        for p in range(first, last):
            total += values[p] * line[p - first]
        return total
    while p + _ONE < last:  # two sums at once, which is faster than one, and than vector gathers
        total += values[p] * line[places[p]]
        other += values[p + _ONE] * line[places[p + _ONE]]
        p += _ONE + _ONE
    return total + other + (values[p] * line[places[p]] if p < last else 0.0)


# Here and below, the compiler moves the test for dense vectors outside, and vectorises that case.
@inlined
def _add(places: Any, values: Array, first: Any, last: Any, factor: float, line: Array) -> None:
    for p in range(first, last):
        line[places[p] if len(places) else p - first] += factor * values[p]


@inlined
def _loss_derivatives(
    places: Any, values: Array, first: Any, last: Any, line: Array
) -> tuple[float, float]:
    if len(places):
        return _sparse_loss_derivatives(places, values, first, last, line)
    slope, curvature = 0.0, 0.0
    for p in range(first, last):
        value = values[p] * (line[p - first] > 0)
        slope, curvature = slope + value * line[p - first], curvature + value * value
    return slope, curvature


@inner  # summed in order, or it would use vector gathers
def _sparse_loss_derivatives(
    places: Any, values: Array, first: Any, last: Any, line: Array
) -> tuple[float, float]:
    slope, curvature = 0.0, 0.0
    for p in range(first, last):
        value = values[p] * (line[places[p]] > 0)
        slope, curvature = slope + value * line[places[p]], curvature + value * value
    return slope, curvature


@inlined
def _add_and_measure(
    places: Any, values: Array, first: Any, last: Any, factor: float, line: Array
) -> float:
    """Do as `_add`, and return the sum of squares of the entries that become positive."""
    total = 0.0
    for p in range(first, last):
        place = places[p] if len(places) else p - first
        old = line[place]
        line[place] = new = old + factor * values[p]
        total += new * new * ((old <= 0) & (new > 0))
    return total
