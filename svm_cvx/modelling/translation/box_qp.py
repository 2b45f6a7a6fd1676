"""The quadratic program in variables z that lie in a box and meet a few equalities:

    maximise    linearᵀz − ½Σ ridgeⱼzⱼ² − ½‖Σzⱼvⱼ‖²
    subject to  low ≤ z ≤ high,   Ez = 0

A constraint on one variable becomes a bound. So do the constraints on a pair of variables that
`cells` can change to a box. Any other constraint is *shared*: it becomes a row of E, with a slack
variable if it is an inequality.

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
from svm_cvx.qp.spaces import CANCELLED
from svm_cvx.symbolic.expressions.description import Assignment

# Each shared constraint is one more dense column for every variable.
MOST_SHARED = 64


class BoxQP:
    """The program above, for a `QuadraticProgram` in the variables u = to_u·z.

    z has one entry for each of u, and then the slacks. Entry `one` is fixed at 1, for the
    constants.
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
        self.shared: Indices = np.flatnonzero(is_shared)
        if len(self.shared) > MOST_SHARED:
            raise OutsideFormError(
                f"couples the dual's variables by {len(self.shared):,} constraints, and the limit "
                f"is {MOST_SHARED}",
                quadratic.constraint_of(int(self.shared[len(self.shared) // 2])),
            )
        slack = np.eye(len(self.shared))[:, ~quadratic.is_equality[self.shared]]
        self.size = quadratic.size + slack.shape[1]
        self._set_bounds(G, h, single)

        self.to_u = self._to_u()
        self.E: Array = dense(quadratic.A[self.shared] @ self.to_u)
        self.E[:, quadratic.size :] = slack
        corner = dense(self.to_u[:, [self.one]])[:, 0]
        self._linear: Array = (quadratic.linear - quadratic.ridge * corner) @ self.to_u
        self._ridge: Array = quadratic.ridge @ self.to_u.power(2)
        self._ridge[self.one] = 0
        self.expand()
        is_same = self.size == quadratic.size and not in_cell.any()
        self.vectors = quadratic.vectors if is_same else quadratic.vectors.combined(self.to_u.T)
        # At the primal point x, variable j has the reduced gradient linearⱼ − ⟨normalⱼ, x⟩.
        self.normals = self.vectors.extended(self.E.T)

    def expand(self) -> None:
        """Set `linear` and `ridge`, with any entropies expanded about their present centres."""
        self.linear, self.ridge = self._linear, self._ridge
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
        z[self.quadratic.size :] += effect[has_slack] @ shed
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
        at_ridge = z
        # With a ridge, the primal point is feasible only for the z that is optimal at this x.
        if self.ridge.any():
            gradient = slope @ self.to_u + (self.linear - quadratic.linear @ self.to_u)
            best = np.divide(gradient, self.ridge, out=z.copy(), where=self.ridge > 0)
            at_ridge = best.clip(self.low, self.high)
        slope -= quadratic.ridge * (u_at_ridge := self.to_u @ at_ridge)
        per_entropy = np.zeros(0)
        if entropies := quadratic.entropies:
            per_entropy = entropies.slopes(u_at_ridge, slope)
            slope[:-1] -= per_entropy @ entropies.varying

        found = np.zeros(len(self._origin))
        for rows, variables, coefficients in self._bounding:
            found[rows] = np.maximum(slope[variables] / coefficients, 0)
        np.add.at(found, self.cells.sides, self.cells.multipliers(slope))
        found[self.shared] = intercepts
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

    def _set_bounds(self, G: Matrix, h: Array, single: Indices) -> None:
        """Set `low` and `high`, and note the row of G that gives each bound."""
        variables, coefficients = G.indices[G.indptr[single]], G.data[G.indptr[single]]
        ends = []
        self._bounding: list[tuple[Any, Indices, Array]] = []
        for side in 1, -1:
            k = np.flatnonzero(side * coefficients > 0)
            bounds, tightest = h[single[k]] / np.abs(coefficients[k]), np.full(self.size, np.inf)
            np.minimum.at(tightest, variables[k], bounds)
            giver = np.full(self.size, -1)
            k = k[(bounds == tightest[variables[k]]) & (bounds < np.inf)]
            giver[variables[k]] = k
            k = giver[giver >= 0]
            self._bounding.append((single[k].astype(np.int32), variables[k], coefficients[k]))
            ends.append(side * tightest + 0.0)
        self.high, self.low = ends
        self.low[self.cells.variables], self.high[self.cells.variables] = 0, self.cells.high
        zero = np.flatnonzero(self.quadratic.is_zero)
        self.low[zero] = self.high[zero] = self.low[self.one :] = 0
        self.low[self.one] = self.high[self.one] = 1

    def bounding_rows(self, variables: Indices) -> Indices:
        """Return the rows of A that give some variables their bounds."""
        rows = [rows[np.isin(own, variables)] for rows, own, _ in self._bounding]
        rows.append(self.cells.sides[np.isin(self.cells.variables, variables).any(axis=1)].ravel())
        return np.asarray(self._origin[np.concatenate(rows)])

    def _to_u(self) -> Matrix:
        """Return the matrix that takes z to u."""
        j, n = self.cells.variables, self.quadratic.size
        if not j.size:
            return sparse.eye_array(n, self.size, format="csr")
        plain = np.setdiff1d(np.arange(n), j.ravel(), assume_unique=True)
        rows = plain, np.repeat(j, 2, axis=1).ravel(), j.ravel()
        columns = plain, np.tile(j, 2).ravel(), np.full(j.size, self.one)
        entries = np.ones(len(plain)), self.cells.rays.ravel(), self.cells.corner.ravel()
        places = np.concatenate(rows), np.concatenate(columns)
        return sparse.csr_array((np.concatenate(entries), places), shape=(n, self.size))
