"""Follow the optimum as C changes, after Hastie, Rosset, Tibshirani and Zhu (2004).

With βᵢ = yᵢαᵢ in [C·lowᵢ, C·highᵢ], some variables form the *basis*: their points are on their
margins. The others are on a bound. While that stays so, β and b are linear in C. A piece ends when
a basic variable reaches a bound, or another point reaches its margin.

Four rules from the simplex method carry this through the cases that break it:

- The basis stays affinely independent in feature space, so its equations are never singular. A
  point that depends on it exactly keeps its distance from the margin, and never needs to enter.
- A point that depends on it only to rounding, such as a near copy of a basic point, can reach its
  margin. It then enters by a pivot: β moves at fixed C and w until some variable reaches a bound.
- The basis is never empty. With no free support vector, b is taken at an end of its optimal
  interval. That puts one point on its margin, and its variable, though on a bound, is basic.
- Of events that tie, the one with the lowest index goes first, in a step of length 0.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import EPS, Array, Indices

_LOW, _BASIC, _HIGH = -1, 0, 1  # a variable's state

_NOISE = 32 * EPS  # an upper estimate of a sum's rounding error, relative to its terms

# Values of C this near, relatively, are one breakpoint.
TIE = 1e-9

# Stop following the path once rounding moves a margin, or an α relative to its bound, by this much.
_LOST = 1e-6
_MOST_NOISE = _LOST * _NOISE / EPS  # the same limit, for an error that is estimated with _NOISE

# A point that depends on the basis enters only if it nears its margin at this many times the
# rounding error in that rate.
_SIGNIFICANT = 1e3


class Piece(NamedTuple):
    """From C = `start` to `end`, β = constant + C·slope."""

    start: float
    end: float
    constant: Array
    slope: Array


class PathFollower:
    """Starts from the optimal `beta` at `C`, for the Gram matrix `K` and the bounds C·`weights`."""

    def __init__(self, K: Array, y: Array, weights: Array, beta: Array, C: float) -> None:
        self.K, self.y, self.C, self.size = K, y, C, float(np.abs(K).max()) or 1.0
        self.low, self.high = np.minimum(y * weights, 0), np.maximum(y * weights, 0)
        self.beta = beta.copy()
        self.state = self._first_basis(self.beta)

    def pieces(self, way: int) -> Iterator[Piece]:
        """Yield the pieces from C upwards (`way` = 1) or downwards, until rounding hides them."""
        state, beta, C, seen = self.state.copy(), self.beta, self.C, set()
        while state.tobytes() not in seen:
            seen.add(state.tobytes())
            system = _System(self.K, np.flatnonzero(state == _BASIC), self.size)
            if (line := self._line(state, system, beta, C)) is None:
                return
            beta, constant, slope = line
            # The reduced gradients are at_0 + C·rate, so `_room` is linear in C too.
            at_0 = _reduced(state, self.y - self.K @ constant)
            rate = _reduced(state, -self.K @ slope)
            grows = _room(state, slope, rate, self.low, self.high)
            room = _room(state, constant, at_0, 0.0, 0.0) + C * grows
            side, j, length = self._next_event(room, -way * grows, C, system, slope)
            end = C + way * length
            end = 0.0 if end < TIE * C else end
            noise, growth = (_NOISE * self.size * np.abs(x).sum() for x in (beta, slope))
            if way > 0 and math.isfinite(end) and noise + length * growth > _MOST_NOISE:
                limit = C + max(_MOST_NOISE - noise, 0) / (growth or np.inf)
                yield Piece(C, limit, constant, slope)
                return
            if length > TIE * C:
                seen = {state.tobytes()}
            yield Piece(C, end, constant, slope)
            if end in (0, math.inf):
                return

            beta, C = beta + way * length * slope, end
            if state[j] != _BASIC:
                z, is_dependent = system.express(j)
                direction, state[j] = -state[j], _BASIC
                if is_dependent:
                    j, side = self._pivot(beta, C, np.append(system.basis, j), z, direction)
                    state[j] = side
                continue
            state[j] = side
            if not (state == _BASIC).any():
                state[_holder_of_b(state, at_0 + C * rate, -side)] = _BASIC

    def _line(
        self, state: Indices, system: _System, beta: Array, C: float
    ) -> tuple[Array, Array, Array] | None:
        """Return β at C, and its constant and slope, or None if it is no longer optimal.

        Solving afresh keeps errors from adding up. But on a nearly dependent basis that can put β
        far from `beta`, where the last piece ended, and then we continue from there instead.
        """
        constant, slope = self._solve(state, system)
        if self._violation(state, fresh := constant + C * slope, C) <= TIE:
            return fresh, constant, slope
        beta = np.where(state == _BASIC, beta, fresh)
        if not self._violation(state, beta, C) <= _LOST:
            return None
        if constant.any():
            return beta, beta - C * slope, slope
        # β stays proportional to C, so that the first piece reaches C = 0.
        return beta, constant, np.where(state == _BASIC, beta / C, slope)

    def _solve(self, state: Indices, system: _System) -> tuple[Array, Array]:
        """Return the constant and the slope of β that keep the basic points on their margins."""
        beta, linear = np.zeros((len(state), 2)), np.outer(self.y, [1, 0])
        beta[:, 1] = self.low * (state == _LOW) + self.high * (state == _HIGH)
        # From this b, a basis of one class has constants of exactly 0, as the first piece needs.
        b, basis = linear[system.basis[0]], system.basis
        for _ in range(2):  # the second pass mends the first one's rounding
            residual = linear[basis] - self.K[basis] @ beta - b
            change, shift = system.solve(residual, -beta.sum(axis=0))
            beta[basis], b = beta[basis] + change, b + shift
        return beta[:, 0], beta[:, 1]

    def _violation(self, state: Indices, beta: Array, C: float) -> float:
        """Return the largest KKT violation: of a margin, or of a bound relative to its size."""
        gradient, is_basic = _reduced(state, self.y - self.K @ beta), state == _BASIC
        room = _room(state, beta, gradient, C * self.low, C * self.high)
        room /= np.where(is_basic, C * (self.high - self.low), 1)
        return float(np.maximum(-room.min(), np.abs(gradient[is_basic]).max()))

    def _next_event(
        self, room: Array, falls: Array, C: float, system: _System, slope: Array
    ) -> tuple[int, int, float]:
        """Return which bound, of which variable, is met first, and how far C has to go.

        Each entry of `room` shrinks at the rate `falls`. A rate that may be rounding is ignored.
        """
        is_basic = np.bincount(system.basis, minlength=len(slope)) > 0
        noise = _NOISE * self.size * np.abs(slope).sum()
        least = np.where(is_basic, TIE * np.abs(slope).max(), noise)
        lengths = np.full(falls.shape, np.inf)
        np.divide(np.maximum(room, 0), falls, out=lengths, where=falls > least)
        while (shortest := float(lengths.min())) < math.inf:
            j = int((lengths.min(axis=0) <= shortest + EPS * 64 * C).argmax())
            if is_basic[j]:
                return (_LOW, _HIGH)[lengths[:, j].argmin()], j, shortest
            z, is_dependent = system.express(j)
            if not is_dependent or falls[0, j] > _SIGNIFICANT * noise * np.abs(z).sum():
                return _BASIC, j, shortest
            lengths[:, j] = np.inf
        return _BASIC, 0, math.inf

    def _pivot(
        self, beta: Array, C: float, moving: Indices, z: Array, direction: int
    ) -> tuple[int, int]:
        """Move `beta` with w fixed. Return the first variable to reach a bound, and which bound.

        The last of `moving` goes in `direction`. Its point is the others' affine combination `z`.
        """
        step = direction * np.append(-z, 1)
        step[np.abs(step) < TIE] = 0
        ends = C * np.where(step > 0, self.high[moving], self.low[moving])
        reach = np.full(len(step), np.inf)
        np.divide(ends - beta[moving], step, out=reach, where=step != 0)
        first = int(reach.argmin())
        beta[moving] += max(reach[first], 0) * step
        beta[moving[first]] = ends[first]
        return int(moving[first]), _HIGH if step[first] > 0 else _LOW

    def _first_basis(self, beta: Array) -> Indices:
        """Pivot until the free variables are affinely independent, and return the states."""
        low, high = self.C * self.low, self.C * self.high
        basis: list[int] = []
        for j in np.flatnonzero((beta > low) & (beta < high)).tolist():
            while basis and low[j] < beta[j] < high[j]:
                z, is_dependent = _System(self.K, np.array(basis), self.size).express(j)
                if not is_dependent:
                    break
                leaving, _ = self._pivot(beta, self.C, np.array([*basis, j]), z, 1)
                basis = [i for i in basis if i != leaving]
            basis += [j] * bool(low[j] < beta[j] < high[j])
        state = np.where(beta - low < high - beta, _LOW, _HIGH)
        state[basis or _holder_of_b(state, self.y - self.K @ beta, _LOW)] = _BASIC
        return state


def _reduced(state: Indices, gradient: Array) -> Array:
    """Subtract b, the basic variables' common gradient. Of y − Kβ, that leaves y − f."""
    basic = gradient[state == _BASIC]
    return np.asarray(gradient - basic.sum() / len(basic))


def _room(
    state: Indices, beta: Array, gradient: Array, low: Array | float, high: Array | float
) -> Array:
    """Return two rows of quantities that the KKT conditions keep ≥ 0.

    For a basic variable they are its distances from its bounds. For any other, both are its
    point's distance from the margin.
    """
    return np.where(state == _BASIC, [beta - low, high - beta], state * gradient)


def _holder_of_b(state: Indices, gradient: Array, side: int) -> int:
    """Return the variable on that `side` whose point is first to reach its margin as b moves."""
    return int(np.where(state == side, side * gradient, np.inf).argmin())


class _System:
    """The equations Kβ + b = right and Σβ = total on a basis."""

    def __init__(self, K: Array, basis: Indices, size: float) -> None:
        self.K, self.basis, self.size = K, basis, size
        matrix = np.full((len(basis) + 1,) * 2, size)  # Σβ's row is scaled to the size of K's
        matrix[:-1, :-1], matrix[-1, -1] = K[basis][:, basis], 0
        self.factors = linalg.lu_factor(matrix, check_finite=False)

    def solve(self, right: Array, total: Array) -> tuple[Array, Array]:
        both = np.concatenate([right, [self.size * total]])
        found = linalg.lu_solve(self.factors, both, check_finite=False)
        return found[:-1], self.size * found[-1]

    def express(self, j: int) -> tuple[Array, bool]:
        """Return the basis's affine combination nearest to φ(xⱼ), and whether it equals φ(xⱼ)."""
        z, shift = self.solve(self.K[self.basis, j], np.ones(()))
        distance2 = self.K[j, j] - z @ self.K[self.basis, j] - shift
        return z, bool(distance2 <= _NOISE * self.size * (1 + z @ z))
