"""Make the engine's answer primal and dual feasible, to rounding, so that weak duality applies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import EPS, Array, Indices, Mask, dense
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.modelling.bounds.least_norm import shortest
from svm_cvx.modelling.translation.box_qp import BoxQP
from svm_cvx.modelling.translation.vectors import Vectors
from svm_cvx.qp.engine.linear.hessian import solve_definite

# Each variable that moves costs a kernel row, so only this many move for each equality: those
# farthest from their bounds.
_MOST_MOVED = 256

_MOST_ROUNDS = 6  # of projecting and clipping, for the primal and for the dual


def dual_feasible(box_qp: BoxQP, z: Array, zero_tol: float) -> Array:
    """Return a point near z that is in the box and meets the equalities.

    Entries below the fraction `zero_tol` of the largest are set to 0. An equality whose terms are
    all 0 at the optimum can be met to rounding in no other way.
    """
    negligible = zero_tol * np.abs(np.delete(z, box_qp.one)).max(initial=0)
    z, E = box_qp.within_caps(z), box_qp.E
    low, high = box_qp.low, box_qp.high.copy()
    cells = box_qp.cells  # both variables of a cell can rise by half of what its cap leaves
    left = np.maximum(cells.room - (cells.cap * z[cells.variables]).sum(axis=1), 0)
    left = np.where(np.count_nonzero(z[cells.variables], axis=1) == 2, left / 2, left)
    high[cells.variables] = z[cells.variables] + cells._replace(room=left).high

    # In a simplex, one variable follows the others, and E becomes the effect of both changes.
    simplices = box_qp.simplices
    pivots = simplices.pivots(z)
    if simplices:
        leaders = pivots[simplices.owner]
        E = E.copy()
        follows = E[:, simplices.variables[leaders]] * (simplices.a / simplices.a[leaders])
        E[:, simplices.variables] -= follows

    def cleaned(z: Array) -> Array:
        z = np.where(np.abs(z) < negligible, 0, z).clip(low, high)
        return np.asarray(simplices.met(z, pivots).clip(low, high))

    z = cleaned(z)
    for attempt in range(_MOST_ROUNDS):
        excess = (box_qp.E * z).sum(axis=1)
        if (np.abs(excess) <= EPS * (np.abs(box_qp.E) @ np.abs(z))).all():
            break
        # First only free variables move. If they cannot do it, those on a bound move inwards.
        room = np.minimum(z - low, high - z)
        if attempt >= _MOST_ROUNDS // 3:
            room = np.where(excess @ E > 0, z - low, high - z)
        room = np.minimum(room, np.abs(z).max()) * ((z != 0) | (not negligible))
        j = np.unique(np.concatenate([_largest(room * (row != 0)) for row in E]))
        z = z.copy()
        z[j] += room[j] * shortest(sparse.csr_array(E[:, j] * room[j]), -excess)
        z = cleaned(z)
    return z


def primal_feasible(box_qp: BoxQP, z: Array, x: Array, zero_tol: float) -> Array:
    """Return a point near x = (w, intercepts) that meets the primal's hard constraints.

    A coordinate that is fixed by a bound such as w ≥ 0, or by a kink of ‖w‖₁, gets its exact value.
    Entries below the fraction `zero_tol` of the largest are held at 0.
    """
    normals, (rises, falls) = box_qp.normals, box_qp.unbounded_directions()
    alone, coordinate, coefficient = _on_one_axis(normals)
    alone[box_qp.simplices.variables] = False
    active = (z > box_qp.low) & (z < box_qp.high) & (box_qp.ridge == 0) & (rises | falls | alone)
    if not (active | rises | falls).any():
        return x
    normals, zero = _without_negligible(normals, x, zero_tol)
    for attempt in range(_MOST_ROUNDS):
        x, pinned = x.copy(), np.flatnonzero(active & alone)
        x[zero] = 0
        x[coordinate[pinned]] = box_qp.linear[pinned] / coefficient[pinned] + 0.0
        gradient = box_qp.linear - normals.inner(x)
        new = ~active & ((rises & (gradient > 0)) | (falls & (gradient < 0)))
        active |= new
        j = np.flatnonzero(active & ~alone)
        if not new.any() and (attempt or not j.size):
            break
        if j.size and not (new & alone).any():
            x = _projected(normals.take(j), x, gradient[j], np.append(zero, coordinate[pinned]))
    return x


def _without_negligible(normals: Vectors, x: Array, zero_tol: float) -> tuple[Vectors, Indices]:
    """Return the normals, and the indices of the negligible entries of x.

    A function in a kernel's space is measured by its largest value on the points. A part of the
    normals is set to 0 if x is negligible at all its coordinates.
    """
    if not zero_tol:
        return normals, np.zeros(0, dtype=np.intp)
    sizes = np.abs(x)
    for _, space, place in normals.in_kernels:
        sizes[place] = np.abs(normals.evaluator.times_gram(space, x[place])).max()
    is_negligible = sizes < zero_tol * sizes.max()
    parts = (
        p._replace(weights=0 * p.weights) if is_negligible[p.place].all() else p
        for p in normals.parts
    )
    return replace(normals, parts=tuple(parts)), np.flatnonzero(is_negligible)


def _projected(normals: Vectors, x: Array, gradient: Array, fixed: Indices) -> Array:
    """Return the nearest point at which these gradients vanish, with some coordinates `fixed`."""
    movable = np.ones(len(x))
    movable[fixed] = 0
    A = sparse.csr_array(normals.explicit()) @ sparse.diags_array(movable[normals.explicit_place])
    if not normals.in_kernels:
        return x + shortest(A, gradient)
    if len(gradient) > MAX_GRAM_ROWS:
        return x
    gram = normals.kernel_gram() + dense(A @ A.T)
    # The 1 keeps a zero row from making it singular.
    t = solve_definite(gram, 1.0 * (gram.diagonal() == 0), gradient)
    return normals.moved(x, t, t @ A)


def _on_one_axis(normals: Vectors) -> tuple[Mask, Indices, Array]:
    """Return which normals are a multiple of one axis, with that axis and that multiple."""
    alone = sum(p.counts * (1 if p.basis is None else 2) for p in normals.parts) == 1
    coordinate, coefficient = np.zeros(len(normals), dtype=np.intp), np.ones(len(normals))
    for part in normals.parts:
        j = np.flatnonzero(alone & (part.counts == 1))
        entries = part.weights.indptr[j]
        coordinate[j] = part.place.start + part.weights.indices[entries]
        coefficient[j] = part.weights.data[entries]
    return np.asarray(alone), coordinate, coefficient


def _largest(room: Array) -> Indices:
    j = np.flatnonzero(room > 0)
    return j if len(j) <= _MOST_MOVED else j[np.argpartition(-room[j], _MOST_MOVED)[:_MOST_MOVED]]
