"""The quadratic program in variables z that lie in a box and meet a few equalities:

    maximise    linearᵀz − ½Σ ridgeⱼzⱼ² − ½‖Σzⱼvⱼ‖²
    subject to  low ≤ z ≤ high,   Ez = 0,   and any `simplices`

A constraint on one variable becomes a bound. So do the constraints on a pair of variables that
`cells` can change to a box. Any other constraint is one of the `simplices`, or else it is *shared*
and becomes a row of E. Either way it gets a slack variable if it is an inequality.

This program is treated as the dual. The primal point that goes with z is x = (w, intercepts), where
w = Σzⱼvⱼ at the optimum, and the intercepts are the multipliers of Ez = 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix, dense
from svm_cvx.modelling.translation.cells import find_cells
from svm_cvx.modelling.translation.quadratic_program import OutsideFormError, QuadraticProgram
from svm_cvx.modelling.translation.simplices import Simplices, disjoint_rows
from svm_cvx.qp.engine.driver import SMALL
from svm_cvx.qp.spaces import CANCELLED
from svm_cvx.symbolic.expressions.description import Assignment

# Each shared constraint is one more dense column for every variable.
MOST_SHARED = 64

# Constraints that could be simplices are so if there are more than this many. The linear methods
# take no simplices, so on a large problem with no kernel that waits until they cannot be shared.
_FEW_SIMPLICES = 4


class BoxQP:
    """The program above, for a `QuadraticProgram` in the variables u = to_u·z.

    z has one entry for each of u, and then the slacks of the rows `with_slack` of A. Entry `one` is
    fixed at 1, for the constants.
    """

    def __init__(self, quadratic: QuadraticProgram) -> None:
        self.quadratic, self.one = quadratic, quadratic.size - 1
        G, h, local = self._inequalities()
        self.cells, in_cell = find_cells(quadratic, G, h, local)
        single = np.flatnonzero((np.diff(G.indptr) == 1) & ~in_cell)
        is_shared = (np.diff(G.indptr) > 1) & ~in_cell
        # Keep a violated constant constraint, such as 0 ≥ 1, so that the problem is reported
        # infeasible.
        is_shared |= (np.diff(G.indptr) == 0) & np.where(self._is_equality, h != 0, h < 0)
        self._set_bounds(G, h, single)
        self._in_simplex = self._find_simplices(G, h, np.flatnonzero(is_shared))
        is_shared[self._in_simplex] = False
        self.shared: Indices = np.flatnonzero(is_shared)
        if len(self.shared) > MOST_SHARED:
            raise OutsideFormError(
                f"ties the points together by {len(self.shared):,} constraints of the dual, and "
                f"the limit is {MOST_SHARED}. Put a price on it in the objective, if you can",
                quadratic.constraint_of(int(self.shared[len(self.shared) // 2])),
            )
        rows = np.append(self._in_simplex, self.shared)
        self.with_slack = rows[~quadratic.is_equality[rows]]
        self.size = quadratic.size + len(self.with_slack)
        self.low, self.high = self._bounds_with_slacks(len(self.with_slack))
        vertex = self._measure_from_vertex(self._simplices(G, h, self._in_simplex))

        self.to_u = self._to_u(vertex)
        self.E: Array = dense(quadratic.A[self.shared] @ self.to_u)
        self.E[:, quadratic.size :] = self.shared[:, None] == self.with_slack
        corner = dense(self.to_u[:, [self.one]])[:, 0]
        self.plain_linear: Array = (quadratic.linear - quadratic.ridge * corner) @ self.to_u
        self.plain_ridge: Array = quadratic.ridge @ self.to_u.power(2)
        self.plain_ridge[self.one] = 0
        if quadratic.entropies:
            quadratic.entropies.move_origin(corner)
        self.expand()
        is_same = self.size == quadratic.size and not (in_cell.any() or vertex.any())
        self.vectors = quadratic.vectors if is_same else quadratic.vectors.combined(self.to_u.T)
        # At the primal point x, variable j has the reduced gradient linearⱼ − ⟨normalⱼ, x⟩.
        self.normals = self.vectors.extended(self.E.T)

    def expand(self) -> None:
        """Set `linear` and `ridge`, with any entropies expanded about their present centres."""
        self.linear, self.ridge = self.plain_linear, self.plain_ridge
        if entropies := self.quadratic.entropies:
            linear, ridge = entropies.expansion(self.size)
            self.linear, self.ridge = self.linear + linear, self.ridge + ridge

    def unbounded_directions(self) -> tuple[Mask, Mask]:
        """Of the variables with no ridge, mark those unbounded above, and those unbounded below.

        Each is the multiplier of a hard constraint in the primal: its reduced gradient must be ≤ 0
        if it is unbounded above, and ≥ 0 if it is unbounded below.
        """
        flat = self.ridge == 0
        return flat & (self.high == np.inf), flat & (self.low == -np.inf)

    def within_caps(self, z: Array) -> Array:
        """Restore each cell's cap, which the box relaxed, as far as the equalities allow.

        Both of a cell's variables are lowered, along the direction that leaves w unchanged.
        """
        j, cancel, cap = self.cells.variables, self.cells.cancel, self.cells.cap
        if not cancel.any():
            return z
        z, reach = z.copy(), np.divide(z[j], cancel, out=np.full(j.shape, np.inf), where=cancel > 0)
        shed = np.where(cancel.any(axis=1), reach.min(axis=1), 0)
        z[j] = np.where(reach == shed[:, None], 0, z[j] - shed[:, None] * cancel)

        effect = (self.E[:, j] * cancel).sum(axis=2)
        effect[np.abs(effect) <= CANCELLED * (np.abs(self.E[:, j]) * cancel).sum(axis=2)] = 0
        has_slack = ~self.quadratic.is_equality[self.shared]
        z[self.size - np.count_nonzero(has_slack) :] += effect[has_slack] @ shed
        effect[has_slack] = 0

        # That lowers a sum such as Σ(α + α*), which an equality may fix at νCn. Add the loss back,
        # spread over the cells that have room under their caps.
        if (lost := effect @ shed).any():
            rate, left = (cap * cancel).sum(axis=1), self.cells.room - (cap * z[j]).sum(axis=1)
            room = np.maximum(np.divide(left, rate, out=shed, where=rate > 0), 0)
            share = np.linalg.lstsq((effect @ room)[:, None], lost)[0].clip(0, 1)
            z[j] += share * room[:, None] * cancel
        return z

    def answer(self, z: Array, x: Array) -> Assignment:
        """Undo the change of variables: return u by variable, and the multipliers that x gives."""
        quadratic = self.quadratic
        w, intercepts = np.split(x, [len(x) - len(self.E)])
        slope = (
            quadratic.linear - quadratic.vectors.inner(w) - intercepts @ quadratic.A[self.shared]
        )
        at_ridge, per_simplex = z, np.zeros(0)
        if self.simplices:
            gradient = slope @ self.to_u + (self.linear - quadratic.linear @ self.to_u)
            per_simplex = self.simplices.multipliers(gradient, z, self.ridge)
            slope -= per_simplex @ quadratic.A[self._in_simplex]
        # With a ridge, the primal point is feasible only for the z that is optimal at this x.
        if self.ridge.any():
            gradient = slope @ self.to_u + (self.linear - quadratic.linear @ self.to_u)
            best = np.divide(gradient, self.ridge, out=z.copy(), where=self.ridge > 0)
            at_ridge = best.clip(self.low, self.high)
        slope -= quadratic.ridge * (u_at_ridge := self.to_u @ at_ridge)
        per_entropy = np.zeros(0)
        if entropies := quadratic.entropies:
            per_entropy = entropies.slopes(at_ridge, slope)
            slope[:-1] -= per_entropy @ entropies.varying

        found = np.zeros(len(self._origin))
        for rows, variables, coefficients in self._bounding:
            found[rows] = np.maximum(slope[variables] / coefficients, 0)
        np.add.at(found, self.cells.sides, self.cells.multipliers(slope))
        found[self.shared], found[self._in_simplex] = intercepts, per_simplex
        found[len(quadratic.is_equality) :] *= -1
        per_row = np.bincount(self._origin, found).astype(np.float64)
        return quadratic.answer(self.to_u @ z, w, u_at_ridge, per_row, per_entropy)

    def _inequalities(self) -> tuple[Matrix, Array, Mask]:
        """Return G and h of Gu ≤ h, and the rows that may belong to a cell.

        An equality on one variable is there twice, the second time negated.
        """
        rows, is_equality = self.quadratic.A, self.quadratic.is_equality
        G, h = rows[:, :-1], -dense(rows[:, [-1]])[:, 0]
        twice = np.flatnonzero(is_equality & (np.diff(G.indptr) == 1))
        self._origin = np.append(np.arange(len(h)), twice).astype(np.int32)
        self._is_equality = is_equality[self._origin]
        if twice.size:
            G, h = sparse.vstack([G, -G[twice]], format="csr"), np.append(h, -h[twice])
        counts = np.diff(G.indptr)
        is_pair = (counts == 2) & ~self._is_equality
        if entropies := self.quadratic.entropies:  # a change of variables would couple them
            is_pair &= np.diff(G[:, entropies.variables].indptr) == 0
        return G, h, (counts == 1) | is_pair

    def _find_simplices(self, G: Matrix, h: Array, rows: Indices) -> Indices:
        """Return those of some rows that are to be simplices."""
        decomposes = self.quadratic.vectors.in_kernels or G.shape[1] <= SMALL
        few = _FEW_SIMPLICES if decomposes else MOST_SHARED
        if len(rows) <= few:
            return rows[:0]
        in_cell = np.isin(np.arange(G.shape[1]), self.cells.variables)
        found = rows[disjoint_rows(G[rows], in_cell)]
        found = found[self._simplices(G, h, found).is_bounded]
        return found if len(found) > _FEW_SIMPLICES else rows[:0]

    def _simplices(self, G: Matrix, h: Array, rows: Indices) -> Simplices:
        """Return some rows as simplices, with their slacks straight after the number 1."""
        slacks = sparse.eye_array(len(rows), format="csr")[:, ~self._is_equality[rows]]
        matrix = sparse.hstack([G[rows], sparse.csr_array((len(rows), 1)), slacks], format="csr")
        return Simplices(matrix, h[rows], *self._bounds_with_slacks(slacks.shape[1]))

    def _measure_from_vertex(self, simplices: Simplices) -> Array:
        """Set `simplices`, with the origin of z moved to a vertex of each, and return that.

        It is the vertex at which w has the smallest coefficients. For many classes it puts all of
        a point's α on its own class, so that z is 0 unless the point is a support vector.
        """
        j, vertex, growth = simplices.variables, np.zeros(self.size), np.zeros(self.size)
        if simplices:
            vertex[j] = simplices.total[simplices.owner] / simplices.a
            for W, _, _ in self.quadratic.vectors.parts:
                own = vertex[: W.shape[0]] * W.power(2).sum(axis=1)
                growth[: W.shape[0]] += own + 2 * W @ dense(W[[self.one]])[0]
            vertex[j] = simplices.vertex(-growth)[0]
            self.low, self.high = self.low - vertex, self.high - vertex
        simplices.matrix.resize(len(simplices), self.size)
        self.simplices = Simplices(simplices.matrix, 0 * simplices.total, self.low, self.high)
        self.simplices.tighten(self.low, self.high)
        return vertex

    def _bounds_with_slacks(self, count: int) -> tuple[Array, Array]:
        return np.append(self.low, np.zeros(count)), np.append(self.high, np.full(count, np.inf))

    def _set_bounds(self, G: Matrix, h: Array, single: Indices) -> None:
        """Set `low` and `high`, and note the row of G that gives each bound."""
        size = self.quadratic.size
        variables, coefficients = G.indices[G.indptr[single]], G.data[G.indptr[single]]
        ends = []
        self._bounding: list[tuple[Any, Indices, Array]] = []
        for side in 1, -1:
            k = np.flatnonzero(side * coefficients > 0)
            bounds, tightest = h[single[k]] / np.abs(coefficients[k]), np.full(size, np.inf)
            np.minimum.at(tightest, variables[k], bounds)
            giver = np.full(size, -1)
            k = k[(bounds == tightest[variables[k]]) & (bounds < np.inf)]
            giver[variables[k]] = k
            k = giver[giver >= 0]
            self._bounding.append((single[k].astype(np.int32), variables[k], coefficients[k]))
            ends.append(side * tightest + 0.0)
        self.high, self.low = ends
        self.low[self.cells.variables], self.high[self.cells.variables] = 0, self.cells.high
        zero = np.flatnonzero(self.quadratic.is_zero)
        self.low[zero] = self.high[zero] = 0
        self.low[self.one] = self.high[self.one] = 1

    def bounding_rows(self, variables: Indices) -> Indices:
        """Return the rows of A that give some variables their bounds."""
        rows = [rows[np.isin(own, variables)] for rows, own, _ in self._bounding]
        rows.append(self.cells.sides[np.isin(self.cells.variables, variables).any(axis=1)].ravel())
        return np.asarray(self._origin[np.concatenate(rows)])

    def _to_u(self, vertex: Array) -> Matrix:
        """Return the matrix that takes z to u."""
        j, n = self.cells.variables, self.quadratic.size
        if not (j.size or vertex.any()):
            return sparse.eye_array(n, self.size, format="csr")
        plain = np.setdiff1d(np.arange(n), j.ravel(), assume_unique=True)
        corner = vertex[:n].copy()
        corner[j] = self.cells.corner
        moved = np.flatnonzero(corner)
        rows = plain, np.repeat(j, 2, axis=1).ravel(), moved
        columns = plain, np.tile(j, 2).ravel(), np.full(moved.size, self.one)
        entries = np.ones(len(plain)), self.cells.rays.ravel(), corner[moved]
        places = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.concatenate(entries), places), shape=(n, self.size))
