"""Set up the decomposition method for vectors that lie, in part, in the spaces of kernels."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.modelling.translation.vectors import WIDE, Part, Vectors
from svm_cvx.qp.engine.kernel.composite_sources import Bordered, Combined, Held
from svm_cvx.qp.engine.kernel.decomposition import Decomposition
from svm_cvx.qp.engine.kernel.sources import Source, source_of
from svm_cvx.qp.engine.standard_form import Box, StandardForm

# A vector that combines many points has its inner products with all the others computed once, as a
# border of the Gram matrix. Each costs a pass over the kernel and a row of memory, hence this
# limit.
_MOST_IN_BORDER = 64


class HeldSparse:
    """A `Source` whose Gram matrix is sparse, as a graph's Laplacian is."""

    cost = Held.cost

    def __init__(self, gram: Matrix) -> None:
        self.gram = sparse.csr_array(gram)

    def add(
        self,
        rows: Indices,
        coef: Array,
        columns: Indices,
        scores: Array,
        slots: Indices,
        store: Array,
    ) -> None:
        K, kept = self.gram[rows][:, columns], np.flatnonzero(slots >= 0)
        scores += coef @ K
        if kept.size:
            store[slots[kept]] = dense(K[kept])


def with_kernels(vectors: Vectors, program: StandardForm) -> tuple[Decomposition, StandardForm]:
    """Return the method, and the program with all variables grouped and `rows` set to match."""
    source, rows, n_vectors = _source(vectors, with_zero=bool(_ungrouped(program).any()))
    program, features = program._replace(rows=rows), dense(vectors.explicit())
    if _ungrouped(program).any():
        program = _all_grouped(program, zero=n_vectors - 1)
        features = np.vstack([features, np.zeros(features.shape[1])])
    used, rows = np.unique(program.rows, return_inverse=True)
    return Decomposition(source, used, features), program._replace(rows=rows)


def _ungrouped(program: StandardForm) -> Array:
    return np.asarray(program.box.group == len(program.total))


def _all_grouped(program: StandardForm, zero: int) -> StandardForm:
    """Put the ungrouped variables in a new group, since SMO moves variables in pairs.

    The group gets one more variable, unbounded and with the `zero` vector, so that its equality
    constrains nothing.
    """
    idle = 0.0, -np.inf, np.inf, len(program.total)
    return StandardForm(
        np.append(program.rows, zero),
        Box(*map(np.append, program.box, idle)),
        np.append(program.total, 0),
        np.vstack([program.side, np.zeros(program.side.shape[1])]),
        program.side_total,
        None if program.ridge is None else np.append(program.ridge, 0),
    )


def _source(vectors: Vectors, *, with_zero: bool) -> tuple[Source, Indices, int]:
    """Return the source, the index in it of each variable's vector, and its number of vectors.

    If `with_zero`, or if some variable has no part in a kernel, the last vector is 0.
    """
    parts = vectors.in_kernels
    counts = np.max([part.counts for part in parts], axis=0)
    sources, of_points = zip(*(_distinct(vectors, part) for part in parts), strict=True)
    are_points = len(parts) == 1 and np.count_nonzero(counts > 1) <= _MOST_IN_BORDER
    in_border = counts > (1 if are_points else WIDE)
    if np.count_nonzero(in_border) > _MOST_IN_BORDER:
        in_border[:] = False
    inside, border = np.flatnonzero(~in_border & (counts > 0)), np.flatnonzero(in_border)

    rows = np.empty(len(counts), dtype=np.intp)
    source: Source
    if are_points:
        source, n_inside = sources[0], of_points[0].shape[1]
        rows[inside] = of_points[0].indices[parts[0].weights[inside].indices]
    else:
        weights = [part.weights[inside] @ P for part, P in zip(parts, of_points, strict=True)]
        source, n_inside = Combined(list(zip(sources, weights, strict=True))), len(inside)
        rows[inside] = np.arange(n_inside)
    rows[border] = n_inside + np.arange(len(border))
    n_vectors = n_inside + len(border) + int(with_zero or not counts.all())
    rows[counts == 0] = n_vectors - 1
    if n_vectors == n_inside:
        return source, rows, n_vectors

    products = np.zeros((n_vectors - n_inside, n_vectors))
    in_kernels = Vectors(vectors.evaluator, tuple(parts))
    for k, j in enumerate(border):
        products[k, rows] = in_kernels.inner(in_kernels.take(np.array([j])).total(np.ones(1)))
    return Bordered(source, products), rows, n_vectors


def _distinct(vectors: Vectors, part: Part) -> tuple[Source, Matrix]:
    """Return the source of a part's distinct points, and P: Pᵢₖ = 1 if point i is its k-th."""
    space, n = vectors.evaluator.kernel_space(part.basis), part.weights.shape[1]
    if space is None:
        gram = vectors.evaluator.gram(part.basis)
        source = HeldSparse(gram) if sparse.issparse(gram) else Held(gram)
        return source, sparse.eye_array(n, format="csr")
    return source_of(space), sparse.csr_array((np.ones(n), space.rows, np.arange(n + 1)))
