"""Set up the decomposition method for vectors that lie, in part, in the spaces of kernels."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import EPS, Array, Indices, Matrix, dense
from svm_cvx.modelling.translation.vectors import WIDE, Part, Vectors
from svm_cvx.qp.engine.kernel.composite_sources import Bordered, Combined, Held, HeldSparse
from svm_cvx.qp.engine.kernel.decomposition import Decomposition
from svm_cvx.qp.engine.kernel.sources import Source, source_of
from svm_cvx.qp.engine.standard_form import Box, StandardForm

# A vector that combines many points has its inner products with all the others computed once, as a
# border of the Gram matrix. Each costs a pass over the kernel and a row of memory, hence this
# limit.
_MOST_IN_BORDER = 64

# Sparse explicit coordinates are made dense only if there are at most this many.
_MOST_FEATURES = 64


def with_kernels(vectors: Vectors, program: StandardForm) -> tuple[Decomposition, StandardForm]:
    """Return the method, and the program with all variables grouped and `rows` set to match."""
    parts = [part for part in vectors.in_kernels if part.weights.nnz]
    features = vectors.explicit()
    if not parts or (sparse.issparse(features) and features.shape[1] > _MOST_FEATURES):
        parts.append(Part(sparse.csr_array(features), None, vectors.explicit_place))
        features = np.zeros((len(vectors), 0))
    with_zero = bool(_ungrouped(program).any())
    source, rows, n_vectors = _source(Vectors(vectors.evaluator, tuple(parts)), with_zero=with_zero)
    program, features = program._replace(rows=rows), dense(features)
    if with_zero:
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
    parts = vectors.parts
    counts = np.max([part.counts for part in parts], axis=0)
    sources, of_points = zip(*(distinct_points(vectors, part) for part in parts), strict=True)
    are_points = len(parts) == 1 and int(np.count_nonzero(counts > 1)) <= _MOST_IN_BORDER
    # The constraint of a simplex may keep a point's variable from being scaled to φ(x) itself.
    singles = parts[0].weights[np.flatnonzero(counts == 1)].data
    are_points = are_points and bool((np.abs(singles - 1) <= 2 * EPS).all())
    in_border = counts > (1 if are_points else WIDE)
    if np.count_nonzero(in_border) > _MOST_IN_BORDER:
        in_border[:] = False
    inside, border = np.flatnonzero(~in_border & (counts > 0)), np.flatnonzero(in_border)
    with_zero |= bool((counts == 0).any())

    rows = np.empty(len(counts), dtype=np.intp)
    source: Source
    if are_points:
        source, n_inside = sources[0], of_points[0].shape[1]
        rows[inside] = of_points[0].indices[parts[0].weights[inside].indices]
    else:
        weights = [part.weights[inside] @ P for part, P in zip(parts, of_points, strict=True)]
        n_inside = len(inside) + int(with_zero and not border.size)  # 0 needs no border here
        for matrix in weights:
            matrix.resize(n_inside, matrix.shape[1])
        source = Combined(list(zip(sources, weights, strict=True)))
        rows[inside] = np.arange(len(inside))
    rows[border] = n_inside + np.arange(len(border))
    n_vectors = (n_inside if are_points else len(inside)) + len(border) + int(with_zero)
    rows[counts == 0] = n_vectors - 1
    if n_vectors == n_inside:
        return source, rows, n_vectors

    products = np.zeros((n_vectors - n_inside, n_vectors))
    for k, j in enumerate(border):
        products[k, rows] = vectors.inner(vectors.take(np.array([j])).total(np.ones(1)))
    return Bordered(source, products), rows, n_vectors


def distinct_points(vectors: Vectors, part: Part) -> tuple[Source, Matrix]:
    """Return the source of a part's distinct points, and P: Pᵢₖ = 1 if point i is its k-th."""
    identity = sparse.eye_array(n := part.weights.shape[1], format="csr")
    if part.basis is None:
        return HeldSparse(identity), identity
    if (space := vectors.evaluator.kernel_space(part.basis)) is None:
        gram = vectors.evaluator.gram(part.basis)
        return HeldSparse(gram) if sparse.issparse(gram) else Held(gram), identity
    return source_of(space), sparse.csr_array((np.ones(n), space.rows, np.arange(n + 1)))
