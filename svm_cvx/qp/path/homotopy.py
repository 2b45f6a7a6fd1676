"""Follow the optimum as C changes, after Hastie, Rosset, Tibshirani and Zhu (2004).

With βᵢ = yᵢαᵢ in [C·lowᵢ, C·highᵢ], some variables form the *basis*: their points are on their
margins. The others are on a bound. While that stays so, β and b are linear in C. A piece ends when
a basic variable reaches a bound, or another point reaches its margin.

Three rules from the simplex method carry this through the cases that break it:

- The basis stays affinely independent in feature space, so its equations are never singular. A
  point that depends on it keeps its margin along the piece, and so never needs to enter.
- The basis is never empty. With no free support vector, one that is on a bound holds b at an end
  of its range.
- Of events that tie, the one with the lowest index goes first, in a step of length 0.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import EPS, Array, Indices

_LOW, _BASIC, _HIGH = -1, 0, 1

_NOISE = 32 * EPS  # of a sum, relative to its terms

# Values of C this near, relatively, are one breakpoint.
TIE = 1e-9

# The path is lost once rounding moves a margin, or an α relative to its bound, by this much.
_LOST = 1e-6
_MOST_NOISE = _LOST * _NOISE / EPS  # the same, as `_NOISE` overestimates it


class Piece(NamedTuple):
    """From C = `start` to `end`, β = constant + C·slope."""

    start: float
    end: float
    constant: Array
    slope: Array


class Follower:
    """A basis for the problem with the Gram matrix `K`, labels `y` and bounds C·`weights`."""

    def __init__(self, K: Array, y: Array, weights: Array, beta: Array, C: float) -> None:
        self.K, self.y, self.C, self.size = K, y, C, float(np.abs(K).max()) or 1.0
        self.low, self.high = np.minimum(y * weights, 0), np.maximum(y * weights, 0)
        self.state = self._first_basis(beta.copy())

    def pieces(self, way: int) -> Iterator[Piece]:
        """Yield the pieces from C upwards (`way` = 1) or downwards, while float64 can tell them."""
        state, C, seen = self.state.copy(), self.C, set()
        while state.tobytes() not in seen:
            seen.add(state.tobytes())
            basis = np.flatnonzero(state == _BASIC)
            system = _System(self.K, basis, self.size)
            beta, pull = self._lines(state, system)
            # Each row of `room` is a quantity that must stay ≥ 0, as (constant, slope).
            under, over = beta - [0, 1] * self.low[:, None], [0, 1] * self.high[:, None] - beta
            is_basic = (state == _BASIC)[:, None]
            room = np.stack([np.where(is_basic, x, state[:, None] * pull) for x in (under, over)])
            unit = np.where(state == _BASIC, C * (self.high - self.low), 1)
            if not (room @ [1, C] >= -_LOST * unit).all():
                return
            noise = _NOISE * self.size * np.abs(beta).sum(axis=0)
            side, j, length = self._next_event(room, C, way, system, noise[1], beta)
            end = C + way * length
            end = 0.0 if end < TIE * C else end
            if math.isfinite(end) and noise @ [1, end] > _MOST_NOISE:
                yield Piece(C, max(C, (_MOST_NOISE - noise[0]) / (noise[1] or np.inf)), *beta.T)
                return
            if length > TIE * C:
                seen = {state.tobytes()}
            yield Piece(C, end, *beta.T)
            if end in (0, math.inf):
                return
            C, state[j] = end, (_LOW, _HIGH)[side] if state[j] == _BASIC else _BASIC
            if not (state == _BASIC).any():
                state[_anchor(state, pull @ [1, C], -state[j])] = _BASIC

    def _lines(self, state: Indices, system: _System) -> tuple[Array, Array]:
        """Return β and each pull y − f, with a column for the constant and one for the slope."""
        beta, level = np.zeros((len(state), 2)), np.outer(self.y, [1, 0])
        beta[:, 1] = np.select([state == _LOW, state == _HIGH], [self.low, self.high])
        # From this b, a basis of one class has constants of exactly 0, as the first piece needs.
        b, basis = level[system.basis[0]], system.basis
        for _ in range(2):  # the second pass mends the first one's rounding
            change, shift = system.solve(level[basis] - self.K[basis] @ beta - b, -beta.sum(axis=0))
            beta[basis], b = beta[basis] + change, b + shift
        return beta, level - self.K @ beta - b

    def _next_event(
        self, room: Array, C: float, way: int, system: _System, noise: float, beta: Array
    ) -> tuple[int, int, float]:
        """Return which bound, of which variable, is met first, and how far C has to go."""
        rates, is_basic = -way * room[..., 1], np.isin(np.arange(len(beta)), system.basis)
        least = np.where(is_basic, TIE * np.abs(beta[:, 1]).max(), noise)
        lengths = np.full(rates.shape, np.inf)
        np.divide(np.maximum(room @ [1, C], 0), rates, out=lengths, where=rates > least)
        while (shortest := float(lengths.min())) < math.inf:
            j = int((lengths.min(axis=0) <= shortest + EPS * 64 * C).argmax())
            side = int(lengths[:, j].argmin())
            if is_basic[j]:
                return side, j, shortest
            z, is_dependent = system.express(j)
            if not is_dependent or rates[side, j] > 1e3 * noise * np.abs(z).sum():
                return side, j, shortest
            lengths[:, j] = np.inf
        return 0, 0, math.inf

    def _first_basis(self, beta: Array) -> Indices:
        """Move free variables that depend on others, with w fixed, until one reaches a bound."""
        low, high = self.C * self.low, self.C * self.high
        basis: list[int] = []
        for j in np.flatnonzero((beta > low) & (beta < high)).tolist():
            while basis and low[j] < beta[j] < high[j]:
                z, is_dependent = _System(self.K, np.array(basis), self.size).express(j)
                if not is_dependent:
                    break
                moving, step = np.array([*basis, j]), np.append(-z, 1)
                step[np.abs(step) < TIE] = 0
                ends = np.where(step > 0, high[moving], low[moving])
                reach = np.divide(
                    ends - beta[moving], step, out=np.full(len(step), np.inf), where=step != 0
                )
                first = int(reach.argmin())
                beta[moving] += reach[first] * step
                beta[moving[first]] = ends[first]
                basis = [i for i in basis if i != moving[first]]
            basis += [j] * bool(low[j] < beta[j] < high[j])
        state = np.where(beta - low < high - beta, _LOW, _HIGH)
        state[basis or _anchor(state, self.y - self.K @ beta, _LOW)] = _BASIC
        return state


def _anchor(state: Indices, pull: Array, side: int) -> int:
    """Return the variable on that `side` whose point is first to reach its margin as b moves."""
    return int(np.where(state == side, side * pull, np.inf).argmin())


class _System:
    """The equations Kβ + b = right and Σβ = total on a basis."""

    def __init__(self, K: Array, basis: Indices, size: float) -> None:
        self.K, self.basis, self.size = K, basis, size
        matrix = np.pad(K[np.ix_(basis, basis)], (0, 1), constant_values=size)
        matrix[-1, -1] = 0
        self.factors = linalg.lu_factor(matrix, check_finite=False)

    def solve(self, right: Array, total: Array) -> tuple[Array, Array]:
        both = np.concatenate([right, [self.size * total]])
        found = linalg.lu_solve(self.factors, both, check_finite=False)
        return found[:-1], self.size * found[-1]

    def express(self, j: int) -> tuple[Array, bool]:
        """Return the affine combination of the basis nearest to point j, and whether it is j."""
        z, shift = self.solve(self.K[self.basis, j], np.ones(()))
        distance2 = self.K[j, j] - z @ self.K[self.basis, j] - shift
        return z, bool(distance2 <= _NOISE * self.size * (1 + z @ z))
