"""Change two variables that constrain each other into two that lie in a box.

The dual of max(0, |f| − ε) has two variables a and u for each point, with |u| ≤ a ≤ 1. We call such
a pair a *cell*. Its feasible set is a triangle. Measured from one corner along two edges, the
*rays*, (a, u) = z₁·(1, 1) + z₂·(1, −1) with z ≥ 0. The third edge is the *cap* z₁ + z₂ ≤ 1.

If the vectors v of z₁ and z₂ point in opposite directions, lowering both leaves w unchanged. If
that does not lower the objective either, one of them is 0 at an optimum, so the bounds z₁ ≤ 1 and
z₂ ≤ 1 can replace the cap. That is how α and α* come about in regression.
"""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.modelling.translation.quadratic_program import QuadraticProgram
from svm_cvx.qp.spaces import CANCELLED

_MOST_SIDES = 6  # the most constraints on one cell, redundant ones included


class Cells(NamedTuple):
    """One entry for each cell. Its variables are corner + rays·z, with z ≥ 0 and cap·z ≤ room.

    A cell's *sides* are its constraints, the edges of its feasible set.
    """

    variables: Indices
    corner: Array
    rays: Array
    cap: Array  # (0, 0) where there is none
    room: Array
    cancel: Array  # the direction in z that leaves w as it is, or (0, 0)
    sides: Indices  # the rows of Gu ≤ h that become z₁ ≥ 0, z₂ ≥ 0 and the cap

    @property
    def high(self) -> Array:
        """The upper bounds on z that replace the cap."""
        bounds = np.full(self.cap.shape, np.inf)
        np.divide(self.room[:, None], self.cap, out=bounds, where=self.cap > 0)
        return bounds

    def multipliers(self, slope: Array) -> Array:
        """Return the least multipliers of `sides` that cancel the objective's gradient `slope`."""
        in_z = np.einsum("cuz,cu->cz", self.rays, slope[self.variables])
        per_cap = np.divide(in_z, self.cap, out=np.zeros_like(in_z), where=self.cap > 0)
        of_cap = per_cap.max(axis=1, initial=0)[:, None]
        return np.hstack([np.maximum(of_cap * self.cap - in_z, 0), of_cap])


def find_cells(quadratic: QuadraticProgram, G: Matrix, h: Array, local: Mask) -> tuple[Cells, Mask]:
    """Return the cells in Gu ≤ h, and which rows they account for.

    Only the `local` rows are searched: those on one variable, and the inequalities on two.
    """
    variables, cell_of = _pairs(G, local)
    rows = np.flatnonzero(local)
    rows = rows[cell_of[G.indices[G.indptr[rows]]] >= 0]
    first = G.indices[G.indptr[rows]]
    order = np.argsort(cell_of[first], kind="stable")
    rows, cell = rows[order], cell_of[first[order]]
    slot = np.arange(len(rows)) - np.searchsorted(cell, cell)

    # Each cell's constraints side by side, padded with 0 ≤ 0.
    n, width = len(variables), min(int(slot.max(initial=0)) + 1, _MOST_SIDES)
    is_open = np.bincount(cell, minlength=n) <= width
    fits = slot < width
    normals, limits = np.zeros((n, width, 2)), np.zeros((n, width))
    names = np.zeros((n, width), dtype=np.intp)
    entries = G[rows[fits]].tocoo()
    at = cell[fits][entries.row], slot[fits][entries.row]
    normals[(*at, (entries.col == variables[at[0], 1]).astype(np.intp))] = entries.data
    limits[cell[fits], slot[fits]], names[cell[fits], slot[fits]] = h[rows[fits]], rows[fits]

    corner, rays, cap, room, cancel = (np.zeros((n, *s)) for s in [(2,), (2, 2), (2,), (), (2,)])
    cells = Cells(variables, corner, rays, cap, room, cancel, np.zeros((n, 3), dtype=np.intp))
    found = np.zeros(n, dtype=bool)
    signature = _signatures(quadratic) if n else np.zeros((0, 0))
    shared = np.flatnonzero(~local[: len(quadratic.is_equality)])
    for sides in map(list, combinations(range(width), 2)):
        area = _determinant(normals[:, sides])
        j = np.flatnonzero(is_open & ~found & (area != 0) & np.isfinite(limits[:, sides]).all(1))
        if not j.size:
            continue
        trial, valid = _from_corner(variables[j], normals[j], limits[j], names[j], sides)
        trial, exact = _with_cancelling(trial, quadratic, signature, shared)
        found[j[valid & exact]] = True
        for field, new in zip(cells, trial, strict=True):
            field[j[valid & exact]] = new[valid & exact]
    used = np.zeros(len(h), dtype=bool)
    used[rows[found[cell]]] = True
    return Cells(*(field[found] for field in cells)), used  # type: ignore[arg-type]


def _pairs(G: Matrix, local: Mask) -> tuple[Indices, Indices]:
    """Return the pairs of variables that are coupled only to each other, and `cell_of`.

    `cell_of` gives each variable's pair, or −1 if it is in none.
    """
    starts = G.indptr[:-1][local & (np.diff(G.indptr) == 2)]
    first, second = G.indices[starts], G.indices[starts + 1]
    partner, cell_of = np.full(G.shape[1], -1), np.full(G.shape[1], -1)
    partner[first], partner[second] = second, first
    shared = (partner[first] != second) | (partner[second] != first)
    partner[first[shared]] = partner[second[shared]] = -1
    first = np.unique(first[(partner[first] == second) & (partner[second] == first)])
    variables = np.column_stack([first, partner[first]])
    cell_of[variables] = np.arange(len(variables))[:, None]
    return variables, cell_of


def _from_corner(
    variables: Indices, normals: Array, limits: Array, names: Indices, sides: list[int]
) -> tuple[Cells, Mask]:
    """Describe cells from the corner where two `sides` meet.

    Also return which descriptions are valid: the corner is feasible, and at most one more
    constraint can bind.
    """
    rays = -np.linalg.inv(normals[:, sides]).astype(np.float64)
    corner = -np.einsum("cuz,cz->cu", rays, limits[:, sides])
    in_z = _cleaned(normals @ rays, np.abs(normals) @ np.abs(rays))
    reached = np.einsum("cku,cu->ck", normals, corner)
    room = _cleaned(limits - reached, np.einsum("cku,cu->ck", np.abs(normals), np.abs(corner)))
    binds = (in_z > 0).any(axis=2) & (room < np.inf)
    valid = (room >= 0).all(1) & (binds.sum(1) <= 1)
    each, k = np.arange(len(binds)), binds.argmax(axis=1)
    cap = in_z[each, k] * binds[each, k, None]
    rows = np.column_stack([names[:, sides], names[each, k]])
    return Cells(variables, corner, rays, cap, room[each, k], np.zeros_like(cap), rows), valid


def _with_cancelling(
    cells: Cells, quadratic: QuadraticProgram, signature: Array, shared: Indices
) -> tuple[Cells, Mask]:
    """Fill in `cancel`, and return for which cells the box has the same optimum as the triangle."""
    variables, rays, cap = cells.variables, cells.rays, cells.cap
    vectors = np.einsum("cuz,cus->czs", rays, signature[variables])
    lengths = np.linalg.norm(vectors, axis=2)
    cancel = lengths[:, ::-1]
    left = np.linalg.norm(np.einsum("cz,czs->cs", cancel, vectors), axis=1)
    cancels = cancel.any(axis=1) & (left <= CANCELLED * lengths.prod(axis=1))

    # Lowering z along `cancel` must not lower the objective, or violate the cap or a shared
    # constraint.
    size = np.einsum("cuz,cz->cu", np.abs(rays), cancel)
    in_u = _cleaned(np.einsum("cuz,cz->cu", rays, cancel), size)
    gain = _sum_of(in_u * quadratic.linear[variables])
    cancels &= (gain <= 0) & (_sum_of(cap * cancel) >= 0)
    places = variables.ravel(), np.repeat(np.arange(len(cap)), 2)
    moves = sparse.csr_array((in_u.ravel(), places), shape=(quadratic.size, len(cap)))
    rows = quadratic.A[shared]
    effect, size = rows @ moves, abs(rows) @ abs(moves)
    falls, rises = (side * effect > CANCELLED * size for side in (-1, 1))
    is_equality = quadratic.is_equality[shared].astype(np.float64)
    upset = is_equality @ (falls + rises)
    # It may violate one equality, if `BoxQP.within_caps` can restore that at no cost to the
    # objective.
    has_ridge = quadratic.ridge[variables].any(axis=1)
    restorable = (upset == 1) & (gain == 0) & (cap > 0).all(axis=1) & ~has_ridge
    cancels &= ((1 - is_equality) @ falls == 0) & ((upset == 0) | restorable)

    is_box = ~(cap != 0).all(axis=1) & ~has_ridge
    is_point = (cells.high == 0).all(axis=1)
    return cells._replace(cancel=cancel * cancels[:, None]), cancels | is_box | is_point


def _sum_of(terms: Array) -> Array:
    return _cleaned(terms.sum(axis=1), np.abs(terms).sum(axis=1))


def _signatures(quadratic: QuadraticProgram) -> Array:
    """Project each variable's vector on three fixed random directions, to test for parallels."""
    rng, parts = np.random.default_rng(0), quadratic.vectors.parts
    return np.asarray(sum(p.weights @ rng.normal(size=(p.weights.shape[1], 3)) for p in parts))


def _determinant(A: Array) -> Array:
    products = A[:, 0, 0] * A[:, 1, 1], A[:, 0, 1] * A[:, 1, 0]
    return _cleaned(products[0] - products[1], np.abs(products[0]))


def _cleaned(value: Array, size: Array) -> Array:
    """Return 0 where terms of this `size` have cancelled to rounding."""
    return np.where(np.abs(value) <= CANCELLED * size, 0.0, value)
