"""The quadratic program in variables z that lie in a box and meet a few equalities:

    maximise    levelᵀz − ½Σ ridgeⱼzⱼ² − ½‖Σzⱼvⱼ‖²
    subject to  low ≤ z ≤ high,   Ez = 0

A constraint on one variable becomes a bound, and those of a cell become the bounds of its rays.
Any other is *shared*: it becomes a row of E, with a slack variable if it is an inequality.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix, dense
from svm_cvx.modelling.translation.cells import find_cells
from svm_cvx.modelling.translation.quadratic_program import OutsideFormError, Quadratic
from svm_cvx.qp.spaces import CANCELLED
from svm_cvx.symbolic.expressions.description import Assignment

# Each shared constraint is one more dense column for every variable.
MOST_SHARED = 64


class Boxed:
    """The program above. z has the entries of u, whose last is fixed at 1, and then the slacks."""

    def __init__(self, quadratic: Quadratic) -> None:
        self.quadratic, self.one = quadratic, quadratic.size - 1
        G, h, local = self._inequalities()
        self.cells, in_cell = find_cells(quadratic, G, h, local)
        single = np.flatnonzero((np.diff(G.indptr) == 1) & ~in_cell)
        is_shared = (np.diff(G.indptr) > 1) & ~in_cell
        # A row without variables is shared only if it is false, so that it is found to be.
        is_shared |= (np.diff(G.indptr) == 0) & np.where(self._is_equality, h != 0, h < 0)
        self.shared: Indices = np.flatnonzero(is_shared)
        if len(self.shared) > MOST_SHARED:
            raise OutsideFormError(
                f"ties the multipliers together by {len(self.shared):,} constraints, where the "
                f"engine takes {MOST_SHARED}",
                quadratic.row_of(int(self.shared[len(self.shared) // 2])),
            )
        slack = np.eye(len(self.shared))[:, ~quadratic.is_equality[self.shared]]
        self.size = quadratic.size + slack.shape[1]
        self._set_bounds(G, h, single)

        self.to_u = self._to_u()
        self.E: Array = dense(quadratic.rows[self.shared] @ self.to_u)
        self.E[:, quadratic.size :] = slack
        corner = dense(self.to_u[:, [self.one]])[:, 0]
        self.level: Array = (quadratic.level - quadratic.ridge * corner) @ self.to_u
        self.ridge: Array = quadratic.ridge @ self.to_u.power(2)
        self.ridge[self.one] = 0
        is_same = self.size == quadratic.size and not in_cell.any()
        self.vectors = quadratic.vectors if is_same else quadratic.vectors.combined(self.to_u.T)
        # At x = (w, offsets), a variable's pull is its level less ⟨normal, x⟩.
        self.normals = self.vectors.extended(self.E.T)

    def endless(self) -> tuple[Mask, Mask]:
        """Return which variables can rise without end, and which can fall.

        Each stands for a hard constraint of the primal: its pull may not point that way.
        """
        flat = self.ridge == 0
        return flat & (self.high == np.inf), flat & (self.low == -np.inf)

    def within_caps(self, z: Array) -> Array:
        """Lower both variables of each cell, as far as the equalities allow."""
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

        # An equality such as Σ(α + α*) = νCn needs its total back, spread over the room there is.
        if (lost := effect @ shed).any():
            rate, left = (cap * cancel).sum(axis=1), self.cells.room - (cap * z[j]).sum(axis=1)
            room = np.maximum(np.divide(left, rate, out=shed, where=rate > 0), 0)
            share = np.linalg.lstsq((effect @ room)[:, None], lost)[0].clip(0, 1)
            z[j] += share * room[:, None] * cancel
        return z

    def answer(self, z: Array, x: Array) -> Assignment:
        """Return the description's variables at z, with the multipliers that x implies."""
        quadratic = self.quadratic
        w, intercepts = np.split(x, [len(x) - len(self.E)])
        slope = (
            quadratic.level - quadratic.vectors.inner(w) - intercepts @ quadratic.rows[self.shared]
        )
        at_ridge = z
        if self.ridge.any():  # there the primal is feasible only at the best z for this x
            pull = slope @ self.to_u + (self.level - quadratic.level @ self.to_u)
            best = np.divide(pull, self.ridge, out=z.copy(), where=self.ridge > 0)
            at_ridge = best.clip(self.low, self.high)
        slope -= quadratic.ridge * (u_at_ridge := self.to_u @ at_ridge)

        found = np.zeros(len(self._origin))
        for rows, variables, coefficients in self._bounding:
            found[rows] = np.maximum(slope[variables] / coefficients, 0)
        np.add.at(found, self.cells.sides, self.cells.multipliers(slope))
        found[self.shared] = intercepts
        found[len(quadratic.is_equality) :] *= -1
        per_row = np.bincount(self._origin, found).astype(np.float64)
        return quadratic.answer(self.to_u @ z, w, u_at_ridge, per_row)

    def _inequalities(self) -> tuple[Matrix, Array, Mask]:
        """Return G and h of Gu ≤ h, and the rows that may belong to a cell.

        An equality on one variable is there twice, the second time turned round.
        """
        rows, is_equality = self.quadratic.rows, self.quadratic.is_equality
        G, h = rows[:, :-1], -dense(rows[:, [-1]])[:, 0]
        twice = np.flatnonzero(is_equality & (np.diff(G.indptr) == 1))
        self._origin = np.append(np.arange(len(h)), twice).astype(np.int32)
        self._is_equality = is_equality[self._origin]
        if twice.size:
            G, h = sparse.vstack([G, -G[twice]], format="csr"), np.append(h, -h[twice])
        counts = np.diff(G.indptr)
        return G, h, (counts == 1) | ((counts == 2) & ~self._is_equality)

    def _set_bounds(self, G: Matrix, h: Array, single: Indices) -> None:
        """Set `low` and `high`, and note the row that gives each bound."""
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
        self.low[self.one :] = 0
        self.low[self.one] = self.high[self.one] = 1

    def bounding_rows(self, variables: Indices) -> Indices:
        """Return the rows that give some variables their bounds."""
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
