"""Put a `BoxQP` in the engine's standard form: scale its variables, find groups, pick a method."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices, Mask, Matrix, dense, diagonal, squared_norms
from svm_cvx.modelling.translation.box_qp import BoxQP
from svm_cvx.modelling.translation.entropies import Entropies
from svm_cvx.modelling.translation.vectors import WIDE, Vectors
from svm_cvx.qp.engine.driver import EngineMethod, first_few, linear_method
from svm_cvx.qp.engine.linear.stacked_matrix import Stacked
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Box, Iterate, StandardForm

# An equality can be a group, Σβⱼ = total, if its non-zero coefficients agree after scaling to this
# relative tolerance. Any other is a side constraint (see `standard_form`).
_EQUAL = 1e-12

# In an equality, the coefficient of a vector that combines many points may be a sum that should
# cancel, such as Σ(sᵢ − s̄). Below this relative size it is dropped, and `repair` makes up for it.
_ZERO_TOL = 1e-7

# A variable whose vector is not a single point may be rescaled by up to this factor, either way, to
# make its coefficient in an equality equal to the others'.
_MOST_STRETCH = 100.0

# Newton's method on the entropies takes at most this many steps. It converges quadratically, so
# each is solved to this fraction of the square of the gap that the last one left.
_MOST_EXPANSIONS = 60
_INNER_ACCURACY = 0.1

# A vector of more than this multiple of the median length, such as a sum over all the points, is
# scaled to that length.
_LONG = 10.0

_SAMPLE = 200  # about how many points are used to estimate a typical ‖φ(x)‖²


class EngineInput:
    """The engine's variables are β = scale·z[kept].

    `kept` leaves out the entries fixed at 0, and the constant 1 unless it has a vector.
    """

    def __init__(self, box_qp: BoxQP) -> None:
        self.box_qp = box_qp
        has_vector = box_qp.vectors.counts > 0
        is_kept = (box_qp.low != 0) | (box_qp.high != 0)
        is_kept[box_qp.one] = has_vector[box_qp.one]
        self.kept: Indices = np.flatnonzero(is_kept)
        vectors = box_qp.vectors.take(self.kept)
        self.scale, is_point, rescaled = _scales(vectors)

        E, totals = box_qp.E[:, self.kept], -box_qp.E[:, box_qp.one]
        E[:, self.kept == box_qp.one] = 0
        simplex = self._find_simplices(has_vector[self.kept])
        group = self._find_groups(E, is_point, ~has_vector[self.kept], simplex)
        self._sides = np.setdiff1d(np.flatnonzero(E.any(axis=1)), self._groups)

        ends = box_qp.low[self.kept] * self.scale, box_qp.high[self.kept] * self.scale
        box = Box(
            box_qp.linear[self.kept] / self.scale, np.minimum(*ends), np.maximum(*ends), group
        )
        ridge = box_qp.ridge[self.kept] / self.scale**2
        self.program = StandardForm(
            rows=np.arange(len(group)),
            box=box,
            total=np.pad(totals[self._groups] / self._factors, (0, simplex.max(initial=-1) + 1)),
            side=np.ascontiguousarray((E[self._sides] / self.scale).T),
            side_total=totals[self._sides],
            ridge=ridge if ridge.any() else None,
        )
        self.method: EngineMethod
        self._last: Iterate | None = None
        vectors = vectors.combined(diagonal(1 / self.scale))
        self._decomposes = bool(vectors.in_kernels or box_qp.simplices)
        if self._decomposes:
            from svm_cvx.modelling.translation.kernels import with_kernels  # loads Numba

            self.method, self.program = with_kernels(vectors, self.program)
        else:
            matrix, rows = _as_rows(vectors)
            self.method = linear_method(matrix)
            self.program = self.program._replace(rows=rows, long_vectors=rescaled)

    def answers(self, tol: float, watch: Watch) -> Iterator[tuple[Array, Array]]:
        """Yield the engine's ever better answers, as z and x = (w, intercepts)."""
        if entropies := self.box_qp.quadratic.entropies:
            iterates = self._newton(entropies, tol, watch)
        else:
            iterates = self.method.iterates(self.program, tol, watch, self._last)
        for iterate in first_few(iterates):
            z = self._z(iterate)
            w = self.box_qp.vectors.total(z) if self._decomposes else iterate.w
            yield z, np.append(w, self._intercepts(iterate))

    def start_at(self, z: Array) -> None:
        """Have the decomposition start from z, which must meet the equalities."""
        beta = np.pad(z[self.kept] * self.scale, (0, len(self.program.rows) - len(self.kept)))
        box = self.program.box
        if len(beta) > len(self.kept):  # the last variable balances those that were in no group
            beta[-1] = -beta[box.group == box.group[-1]].sum()
        self._last = Iterate(beta, np.zeros(0), np.zeros(0))

    def solved(self, linear: Array, tol: float, watch: Watch) -> tuple[Array, Array]:
        """Return z and the intercepts for another linear term, starting from the last answer."""
        self.program.box.linear[: len(self.kept)] = linear[self.kept] / self.scale
        self._last = next(self.method.iterates(self.program, tol, watch, self._last))
        return self._z(self._last), self._intercepts(self._last)

    def add_features(self, F: Array, n_subtracted: int) -> None:
        """Add ±FFᵀ to the inner products of the kept variables, in place of any earlier F."""
        padding = (0, len(self.program.rows) - len(F)), (0, 0)
        self.method.add_features(np.pad(F / self.scale[:, None], padding), n_subtracted)  # type: ignore[attr-defined]

    def gap_estimate(self, z: Array, gradient: Array) -> float:
        """Estimate the kept variables' share of the gap, given their gradients with no ridge."""
        box_qp, j = self.box_qp, self.kept
        if simplices := box_qp.simplices:
            gradient = (
                gradient - simplices.multipliers(gradient, z, box_qp.ridge) @ simplices.matrix
            )
        box = Box(gradient[j], box_qp.low[j], box_qp.high[j], j)
        return box.gap_estimate(z[j], (gradient - box_qp.ridge * z)[j], box_qp.ridge[j])

    def _newton(self, entropies: Entropies, tol: float, watch: Watch) -> Iterator[Iterate]:
        """Solve one expansion of the entropies after another, each from the last one's answer."""
        error, ridge = 1.0, self.program.ridge
        assert ridge is not None
        for step in range(1, _MOST_EXPANSIONS + 1):
            goal = max(tol / 2, _INNER_ACCURACY * min(error, 1) ** 2)
            ridge[: len(self.kept)] = self.box_qp.ridge[self.kept] / self.scale**2
            z, _ = self.solved(self.box_qp.linear, goal, watch)
            error, is_last = entropies.error(z), step == _MOST_EXPANSIONS or watch.expired
            if self._last and (is_last or (goal <= tol and error <= max(tol / 2, EPS))):
                yield self._last
                tol /= 100
            if is_last:
                return
            entropies.recentre(z)
            self.box_qp.expand()

    def _z(self, iterate: Iterate) -> Array:
        box_qp, kept = self.box_qp, self.kept
        box = Box(*(field[: len(kept)] for field in self.program.box))  # type: ignore[arg-type]
        beta, z = iterate.beta[: len(kept)], np.zeros(box_qp.size)
        at_low = np.where(self.scale > 0, beta <= box.low, beta >= box.high)
        at_high = np.where(self.scale > 0, beta >= box.high, beta <= box.low)
        z[kept] = np.select(
            [at_low, at_high], [box_qp.low[kept], box_qp.high[kept]], beta / self.scale
        )
        z[box_qp.one] = 1
        return z

    def _intercepts(self, iterate: Iterate) -> Array:
        intercepts = np.zeros(len(self.box_qp.E))
        intercepts[self._groups] = iterate.intercepts[: len(self._groups)] / self._factors
        intercepts[self._sides] = iterate.intercepts[len(iterate.intercepts) - len(self._sides) :]
        return intercepts

    def _find_simplices(self, has_vector: Mask) -> Indices:
        """Rescale so that the simplices are groups, and return each variable's, or −1."""
        matrix = self.box_qp.simplices.matrix[:, self.kept].tocoo()
        used, owner = np.unique(matrix.row, return_inverse=True)
        simplex, factors, j = np.full(len(self.kept), -1), np.zeros(len(used)), matrix.col
        np.maximum.at(factors, owner, np.abs(self.scale[j] / matrix.data) * has_vector[j])
        factors[factors == 0] = 1
        simplex[j], self.scale[j] = owner, matrix.data * factors[owner]
        return simplex

    def _find_groups(self, E: Array, is_point: Mask, is_zero: Mask, simplex: Indices) -> Indices:
        """Return each variable's group. Vectors that are not points are rescaled to join one.

        The groups from the rows of E come first, and then the simplices.
        """
        group, factors = simplex.copy(), []
        rows: list[int] = []
        for k, row in enumerate(E):
            if not row.any():
                continue
            coefficients = row / self.scale
            leading = np.flatnonzero((row != 0) & is_point)
            factor = coefficients[leading[0] if leading.size else np.abs(coefficients).argmax()]
            ratios = coefficients / factor
            is_negligible = ~is_point & ~is_zero & (np.abs(ratios) < _ZERO_TOL)
            row[is_negligible] = 0
            members = row != 0
            near = (np.abs(ratios) <= _MOST_STRETCH) & (np.abs(ratios) >= 1 / _MOST_STRETCH)
            joins = members & ~is_point & (near | is_zero)
            if (group[members] < 0).all() and (joins | (abs(ratios - 1) <= _EQUAL))[members].all():
                self.scale[joins] *= ratios[joins]
                group[members] = len(rows)
                rows.append(k)
                factors.append(factor)
        self._groups, self._factors = np.array(rows, dtype=np.intp), np.array(factors)
        group[simplex >= 0] += len(rows)
        return np.where(group < 0, group.max(initial=-1) + 1, group)


def _as_rows(vectors: Vectors) -> tuple[Matrix, Indices]:
    """Return a matrix with the explicit vectors among its rows, and where each one is."""
    weights, X, _ = part = max(vectors.parts, key=lambda part: np.count_nonzero(part.counts))
    if isinstance(X, np.ndarray) and X.shape[1] == vectors.explicit_place.stop:
        own = np.flatnonzero((part.counts == 1) & (vectors.counts == 1))
        own = own[np.abs(weights.data[weights.indptr[own]] - 1) <= 2 * EPS]
        if X.flags.c_contiguous and 2 * len(own) > len(vectors):  # X need not be copied
            rows = np.full(len(vectors), -1)
            rows[own] = weights.indices[weights.indptr[own]]
            others = np.flatnonzero(rows < 0)
            rows[others] = len(X) + np.arange(len(others))
            return Stacked(X, dense(vectors.take(others).explicit())), rows
    return vectors.explicit(), np.arange(len(vectors))


def _scales(vectors: Vectors) -> tuple[Array, Mask, Indices]:
    """Return the scales, which vectors are single points, and which were rescaled by their length.

    A multiple of one point is scaled to φ(x) itself. With a kernel, a combination of more than WIDE
    points is scaled to the length of a typical point. Without one, such a combination or a
    coordinate axis is made √n times that long: its multiplier must counter n points, and the linear
    method moves each multiplier at a rate that grows with the squared length. A vector that is
    given by several coordinates, and not by points, is otherwise scaled only if it is _LONG.
    """
    scale, counts = np.ones(len(vectors)), np.zeros(len(vectors), dtype=np.intp)
    of_points = vectors.in_kernels or [part for part in vectors.parts if part.basis is not None]
    for part in reversed(of_points or vectors.parts):
        used = part.counts > 0
        scale[used] = part.weights.data[part.weights.indptr[:-1][used]]
        counts[used] = part.counts[used]
    # With no points the weights are features, of which the first may be nearly 0.
    if not of_points and (j := np.flatnonzero(counts > 1)).size:
        lengths = np.sqrt(_squared_lengths(vectors.take(j)))
        ratios = lengths / (np.median(lengths) or np.inf)
        scale[j] = np.where(ratios > _LONG, ratios, 1)
    is_short = (counts > 0) & (counts <= WIDE)
    others, short = np.flatnonzero(~is_short), np.flatnonzero(is_short)
    if vectors.in_kernels:
        others = others[counts[others] > 0]
    if not (others.size and short.size):
        return scale, counts == 1, others[:0]
    sample = short[:: 1 + len(short) // _SAMPLE]
    typical = float((_squared_lengths(vectors.take(sample)) / scale[sample] ** 2).mean())
    typical *= 1 if vectors.in_kernels else len(short)
    ratios = _squared_lengths(vectors.take(others)) / (typical or 1.0)
    scale[others] = np.where(ratios > 0, np.sqrt(np.abs(ratios)), 1)
    return scale, counts == 1, others[ratios > 0]


def _squared_lengths(vectors: Vectors) -> Array:
    if vectors.in_kernels:
        return np.asarray(vectors.kernel_gram().diagonal())
    return dense(squared_norms(vectors.explicit()))
