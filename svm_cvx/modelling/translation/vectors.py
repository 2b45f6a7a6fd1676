"""The vector vⱼ of each variable, as a combination of points and of coordinate axes.

The vectors lie in the product of several spaces, one for each squared norm in the problem. A
vector x of that product is one flat array: first its coefficients over the points of each kernel,
and then its explicit coordinates.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.modelling.translation.products import Tiled, careful_product
from svm_cvx.symbolic.expressions.linear_maps import FeatureSpace

# A vector that combines more points than this is *wide*: its kernel products are computed once, and
# kept.
WIDE = 32

# Explicit vectors are held in a dense array if at least this share of its entries is not 0.
_DENSE_SHARE = 1 / 3


class Part(NamedTuple):
    """One summand of the vectors: vⱼ has weights[j] @ basis at the coordinates `place`.

    The basis is a matrix, the points of a feature space, or None for the identity.
    """

    weights: Matrix
    basis: Any
    place: slice

    @property
    def counts(self) -> Indices:
        """The number of rows of the basis in each vector."""
        return np.asarray(np.diff(self.weights.indptr))


@dataclass(frozen=True)
class Vectors:
    """One vector for each variable."""

    evaluator: Tiled
    parts: tuple[Part, ...]

    @property
    def counts(self) -> Indices:
        """The number of points and axes in each vector."""
        return np.asarray(sum(part.counts for part in self.parts))

    def __len__(self) -> int:
        return int(self.parts[0].weights.shape[0])

    @property
    def in_kernels(self) -> list[Part]:
        return [part for part in self.parts if isinstance(part.basis, FeatureSpace)]

    @property
    def explicit_place(self) -> slice:
        """Where the explicit coordinates stand in x."""
        start = max((part.place.stop for part in self.in_kernels), default=0)
        return slice(start, max(part.place.stop for part in self.parts))

    def combined(self, matrix: Matrix) -> Vectors:
        """Return the vectors Σⱼ matrixᵢⱼvⱼ, one for each row."""
        weights = [sparse.csr_array(matrix @ part.weights) for part in self.parts]
        for each in weights:
            each.eliminate_zeros()
        parts = (part._replace(weights=W) for part, W in zip(self.parts, weights, strict=True))
        return replace(self, parts=tuple(parts))

    def take(self, j: Indices) -> Vectors:
        """Return some of the vectors."""
        return replace(self, parts=tuple(p._replace(weights=p.weights[j]) for p in self.parts))

    def extended(self, coordinates: Array) -> Vectors:
        """Return the vectors with more explicit coordinates: row j of `coordinates` for vⱼ."""
        end = self.explicit_place.stop
        more = Part(sparse.csr_array(coordinates), None, slice(end, end + coordinates.shape[1]))
        return replace(self, parts=(*self.parts, more))

    def total(self, z: Array) -> Array:
        """Return Σzⱼvⱼ."""
        x = np.zeros(self.explicit_place.stop)
        for weights, basis, place in self.parts:
            is_matrix = basis is not None and not isinstance(basis, FeatureSpace)
            x[place] += z @ weights @ basis if is_matrix else z @ weights
        return x

    def inner(self, x: Array) -> Array:
        """Return ⟨vⱼ, x⟩ for each j."""
        products = np.zeros(len(self))
        for weights, basis, place in self.parts:
            if isinstance(basis, FeatureSpace):
                scores = self.evaluator.times_gram(basis, x[place])
            else:
                scores = x[place] if basis is None else basis @ x[place]
            products += careful_product(weights, scores)
        return products

    def explicit(self) -> Matrix:
        """Return the explicit coordinates, one row for each vector."""
        parts = [part for part in self.parts if not isinstance(part.basis, FeatureSpace)]
        start, end = self.explicit_place.start, self.explicit_place.stop
        shape = len(self), end - start
        is_dense = sum(map(_n_entries, parts)) >= _DENSE_SHARE * shape[0] * shape[1]
        result: Any = None
        for weights, basis, place in sorted(parts, key=_n_entries, reverse=True):
            first = place.start - start
            if not is_dense:
                rows = weights if basis is None else _sparse_product(weights, basis)
                rows = sparse.csr_array((rows.data, rows.indices + first, rows.indptr), shape)
                result = rows if result is None else result + rows
            elif result is None and basis is not None and basis.shape[1] == shape[1]:
                result = dense(weights @ basis)  # the one copy of the data
            else:
                result = np.zeros(shape) if result is None else result
                used = np.flatnonzero(np.diff(weights.indptr))
                rows = weights[used] if basis is None else weights[used] @ basis
                result[used, first : place.stop - start] += dense(rows)
        return np.zeros(shape) if result is None else result

    def kernel_gram(self) -> Array:
        """Return the inner products between the vectors, without their explicit coordinates."""
        gram = np.zeros((len(self), len(self)))
        for part in self.in_kernels:
            weights, space = part.weights, part.basis
            short, wide = np.flatnonzero(part.counts <= WIDE), np.flatnonzero(part.counts > WIDE)
            own = np.zeros_like(gram)
            if (used := np.unique(weights[short].indices)).size:
                few = weights[short][:, used]
                own[np.ix_(short, short)] = few @ (few @ self.evaluator.block(space, used)).T
            for j in wide:
                own[j] = own[:, j] = weights @ self.evaluator.times_gram(
                    space, dense(weights[[j]])[0]
                )
            gram += own
        return gram

    def moved(self, x: Array, t: Array, explicit_step: Array) -> Array:
        """Return x, moved by Σtⱼvⱼ in each kernel's space and by `explicit_step` outside them."""
        x = x.copy()
        x[self.explicit_place] += explicit_step
        for weights, space, place in self.in_kernels:
            x[place] = self.evaluator.plus(space, x[place], t @ weights)
        return x


def _sparse_product(weights: Matrix, basis: Matrix) -> Matrix:
    if sparse.issparse(basis):
        return sparse.csr_array(weights @ basis)
    used = np.unique(weights.indices)
    return weights[:, used] @ sparse.csr_array(basis[used])


def _n_entries(part: Part) -> float:
    """Return about how many explicit coordinates of a part are not 0."""
    weights, basis, place = part
    if basis is None or isinstance(basis, FeatureSpace):
        return float(weights.nnz)
    per_point = basis.size / basis.shape[0]  # the size of a sparse basis counts what is stored
    return float(np.minimum(part.counts * per_point, place.stop - place.start).sum())
