"""Find out, before the engine starts, that a `BoxQP` has no optimum.

The hard constraints of the primal are ⟨aⱼ, x⟩ ≥ hⱼ. They conflict exactly when some d ≥ 0 has
Σdⱼaⱼ = 0 and Σdⱼhⱼ = 1 (Farkas). Non-negative least squares finds that d, or else the shortest x
that meets them. We solve it on a few constraints, add those that x violates most, and solve again.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import nnls

from svm_cvx.core.arrays import Array, Indices, dense, diagonal
from svm_cvx.core.kernels.distances import inner_products
from svm_cvx.core.kernels.mercer import eigenvalue_rounding
from svm_cvx.modelling.translation.box_qp import BoxQP
from svm_cvx.modelling.translation.vectors import Vectors
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.spaces import CANCELLED

_ADDED = 100  # violated constraints that the search adds in each round

# The search gives up, and the engine runs, after this many rounds or past this many constraints.
_MOST_ROUNDS = 40
_MOST_NEEDED = 600

# Constraints on more coordinates than this, as with text, are searched by their Gram matrix.
_MOST_COLUMNS = 1000

_ZERO = 1e-11  # Σdⱼaⱼ counts as 0 below this fraction of Σdⱼ‖aⱼ‖
_MET = 1e-7  # a constraint counts as met if it is violated by less than this fraction of max|h|


def conflict(
    box_qp: BoxQP, watch: Watch, owners: Callable[[Indices], list[list[str]]]
) -> list[str] | None:
    """Return the names of a minimal set of constraints that conflict, or None if none is found.

    `owners` gives, for each of some variables, the names of the constraints that it comes from.
    """
    rises, falls = map(np.flatnonzero, box_qp.unbounded_directions())
    j, turn = np.append(rises, falls), np.append(np.ones(len(rises)), -np.ones(len(falls)))
    h = turn * box_qp.linear[j]
    if not (h > 0).any():  # x = 0 meets them all
        return None
    normals = box_qp.normals.take(j).combined(diagonal(turn))
    if (found := _conflicting(normals, h, watch)) is None:
        return None
    behind = owners(j)
    names = list(dict.fromkeys(name for k in found for name in behind[k]))
    for name in list(names) if len(names) > 1 else ():
        rest = set(names) - {name}
        k = np.flatnonzero([rest.issuperset(own) for own in behind])
        if k.size and _conflicting(normals.take(k), h[k], watch) is not None:
            names.remove(name)
    return names


def contradictory_rows(box_qp: BoxQP) -> Indices:
    """Return rows of A that no z can meet: crossed bounds, or an equality beyond the box."""
    if (crossed := np.flatnonzero(box_qp.low > box_qp.high)).size:
        return box_qp.bounding_rows(crossed[:1])
    for row, coefficients in zip(box_qp.shared, box_qp.E, strict=True):
        j = np.flatnonzero(coefficients)
        ends = coefficients[j] * box_qp.low[j], coefficients[j] * box_qp.high[j]
        for side, end in (1, np.minimum(*ends)), (-1, np.maximum(*ends)):
            if side * end.sum() > CANCELLED * np.abs(end).sum():
                return np.append(row, box_qp.bounding_rows(j))
    return np.zeros(0, dtype=np.intp)


def _conflicting(normals: Vectors, h: Array, watch: Watch) -> Indices | None:
    """Return some of the constraints ⟨normal, x⟩ ≥ h that conflict, if the search finds any."""
    working, short = np.zeros(0, dtype=np.intp), h
    order = np.random.default_rng(0).permutation(len(h))  # rows often come sorted by class
    for _ in range(_MOST_ROUNDS):
        worst = order[np.argsort(-short[order], kind="stable")[:_ADDED]]
        worst = np.setdiff1d(worst[short[worst] > _MET * np.abs(h).max()], working)
        if not worst.size or len(working) > _MOST_NEEDED or watch.expired:
            return None
        working = np.append(working, worst)
        d, x = _least_distance(normals.take(working), h[working])
        working = working[d > 0]
        if x is None:
            return working
        short = h - normals.inner(x)
    return None


def _least_distance(normals: Vectors, h: Array) -> tuple[Array, Array | None]:
    """Return d, and an x of small norm that meets the constraints. x is None if they conflict."""
    explicit = sparse.csc_array(normals.explicit())
    used = np.flatnonzero(np.diff(explicit.indptr))
    column_scales = np.maximum.reduceat(np.abs(explicit.data), explicit.indptr[used])
    scaled = sparse.csr_array(explicit[:, used] @ diagonal(1 / column_scales))
    A = dense(scaled) if len(used) <= _MOST_COLUMNS else _root(inner_products(scaled)(scaled))
    implicit, kernel_scale = np.zeros((len(h), 0)), 1.0
    if normals.in_kernels:
        implicit = _root(normals.kernel_gram())
        kernel_scale = float((implicit**2).sum(axis=0).max(initial=0)) or 1.0
        implicit /= np.sqrt(kernel_scale)
    system = np.column_stack([A, implicit, h / np.abs(h).max()])
    lengths, target = np.linalg.norm(system, axis=1), np.append(np.zeros(system.shape[1] - 1), 1)
    d = nnls(system.T / lengths, target, maxiter=30 * len(h))[0] / lengths
    direction, sizes = np.append(d @ scaled, d @ implicit), np.linalg.norm(system[:, :-1], axis=1)
    if np.linalg.norm(direction) <= _ZERO * (d @ sizes) and d @ h > 0:
        return np.where(d * lengths > _ZERO * (d * lengths).max(), d, 0), None
    t = d * (d @ h) / (direction @ direction or np.inf)
    x = normals.total(t / kernel_scale)
    x[normals.explicit_place] = 0
    x[normals.explicit_place.start + used] = t @ scaled / column_scales
    return d, x


def _root(gram: Array) -> Array:
    """Return coordinates whose inner products are `gram`, leaving out what is only rounding."""
    values, axes = linalg.eigh(gram)
    seen = values > eigenvalue_rounding(gram)
    return np.asarray(axes[:, seen] * np.sqrt(values[seen]))
