"""Find out, before the engine starts, that a boxed program has no optimum.

The hard constraints of the primal are ⟨aⱼ, x⟩ ≥ hⱼ. They conflict exactly when some d ≥ 0 has
Σdⱼaⱼ = 0 and Σdⱼhⱼ = 1 (Farkas). Non-negative least squares finds that d, or else the shortest x
that meets them. We solve it on a few constraints, add those that x breaks most, and solve again.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.optimize import nnls

from svm_cvx.core.arrays import Array, Indices, dense, diagonal
from svm_cvx.core.kernels.distances import inner_products
from svm_cvx.core.kernels.mercer import eigenvalue_rounding
from svm_cvx.modelling.translation.box_qp import Boxed
from svm_cvx.modelling.translation.vectors import Vectors
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.spaces import CANCELLED

# The search adds this many constraints a round. It leaves the question to the engine after this
# many rounds, or once this many constraints are needed at a time.
_ADDED, _MOST_ROUNDS, _MOST_NEEDED = 100, 40, 600

# Constraints on more coordinates than this, as with text, are searched by their Gram matrix.
_MOST_COLUMNS = 1000

# Σdⱼaⱼ counts as 0 below this share of its terms, and a constraint as met within this of its own.
_ZERO, _MET = 1e-11, 1e-7


def conflict(
    boxed: Boxed, watch: Watch, owners: Callable[[Indices], list[list[str]]]
) -> list[str] | None:
    """Return the names of constraints that cannot hold together, none of them needlessly.

    `owners` gives the names behind each of some variables.
    """
    rises, falls = map(np.flatnonzero, boxed.endless())
    j, turn = np.append(rises, falls), np.append(np.ones(len(rises)), -np.ones(len(falls)))
    h = turn * boxed.level[j]
    if not (h > 0).any():  # x = 0 meets them all
        return None
    normals = boxed.normals.take(j).combined(diagonal(turn))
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


def unreachable(boxed: Boxed) -> Indices:
    """Return rows of the program itself that cannot hold together, or none."""
    if (crossed := np.flatnonzero(boxed.low > boxed.high)).size:
        return boxed.bounding_rows(crossed[:1])
    for row, coefficients in zip(boxed.shared, boxed.E, strict=True):
        j = np.flatnonzero(coefficients)
        ends = coefficients[j] * boxed.low[j], coefficients[j] * boxed.high[j]
        for side, end in (1, np.minimum(*ends)), (-1, np.maximum(*ends)):
            if side * end.sum() > CANCELLED * np.abs(end).sum():
                return np.append(row, boxed.bounding_rows(j))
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
    """Return d, and a short x that meets the constraints, or None if d shows that there is none."""
    explicit = sparse.csc_array(normals.explicit())
    used = np.flatnonzero(np.diff(explicit.indptr))
    units = np.maximum.reduceat(np.abs(explicit.data), explicit.indptr[used])
    scaled = sparse.csr_array(explicit[:, used] @ diagonal(1 / units))
    A = dense(scaled) if len(used) <= _MOST_COLUMNS else _root(inner_products(scaled)(scaled))
    implicit, unit = np.zeros((len(h), 0)), 1.0
    if normals.in_kernels:
        implicit = _root(normals.kernel_gram())
        unit = float((implicit**2).sum(axis=0).max(initial=0)) or 1.0
        implicit /= np.sqrt(unit)
    system = np.column_stack([A, implicit, h / np.abs(h).max()])
    lengths, target = np.linalg.norm(system, axis=1), np.append(np.zeros(system.shape[1] - 1), 1)
    d = nnls(system.T / lengths, target, maxiter=30 * len(h))[0] / lengths
    direction, sizes = np.append(d @ scaled, d @ implicit), np.linalg.norm(system[:, :-1], axis=1)
    if np.linalg.norm(direction) <= _ZERO * (d @ sizes) and d @ h > 0:
        return np.where(d * lengths > _ZERO * (d * lengths).max(), d, 0), None
    t = d * (d @ h) / (direction @ direction or np.inf)
    x = normals.total(t / unit)
    x[normals.explicit_place] = 0
    x[normals.explicit_place.start + used] = t @ scaled / units
    return d, x


def _root(gram: Array) -> Array:
    """Return coordinates whose inner products are `gram`, leaving out what is only rounding."""
    values, axes = linalg.eigh(gram)
    seen = values > eigenvalue_rounding(gram)
    return np.asarray(axes[:, seen] * np.sqrt(values[seen]))
