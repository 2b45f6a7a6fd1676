"""Evaluate a problem's expressions on large data, without a Gram matrix or a copy of X.

Matrix-vector products are cached, so that they need not be computed twice.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import EPS, Array, Indices, Matrix, dense
from svm_cvx.core.data.training import unlabelled_set
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.qp.spaces import ROUNDING, KernelSpace
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    FeatureSpace,
    Gather,
    Map,
    MatMul,
    Points,
    Scale,
    Scatter,
)
from svm_cvx.symbolic.expressions.terms import Term

# Two coefficients that agree to this, relatively, are one number that was rounded in two ways.
_SAME = 4 * EPS

# Kβ is computed as t·Kv + K(β − t·v), for a v whose Kv is cached, only if ‖t·v‖₁ is at most this
# many times ‖β‖₁. Otherwise the two terms would cancel, at a loss of digits.
_MOST_CANCELLING = 4.0

_ROWS_AT_ONCE = 4096  # of |X|, so that it is never a whole copy of X
_FEW_ROWS = 32  # of a kernel, which take less time to compute than the cache takes to search
_PRODUCTS_KEPT = 6  # for each data matrix

# `careful_product` sums pairwise if a matrix has at most FEW rows of more than _LONG entries.
FEW = 16
_LONG = 32


class _CachedProduct(NamedTuple):
    vector: Array
    product: Array


class Tiled(Evaluator):
    """`Evaluator` whose products with a kernel are computed in tiles.

    A Gram matrix is formed only for a kernel that must be tested for positive semidefiniteness.
    """

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self._spaces: dict[FeatureSpace, KernelSpace] = {}
        self._cache: dict[object, list[_CachedProduct]] = {}

    def coefficients(self, term: Term) -> Matrix:
        """As in `Evaluator`, but without keeping the matrix of each map."""
        kept = dict(self._matrices)
        matrix, self._matrices = super().coefficients(term), kept
        return matrix

    def kernel_space(self, space: FeatureSpace) -> KernelSpace | None:
        """Return the distinct points that span `space`, or None if its Gram matrix is stored."""
        if not space.point_set or not is_psd(space.point_set.kernel):
            return None
        if space not in self._spaces:
            span = space.point_set.stacked([p.rows for p in self.description.span(space)[1:]])
            # Centring the kernel is valid only if Σβ = 0, which a user's problem may lack.
            self._spaces[space] = KernelSpace(
                unlabelled_set(span.X, 1.0, None, span.kernel, copy=False)
            )
        return self._spaces[space]

    def block(self, space: FeatureSpace, j: Indices) -> Array:
        """Return the Gram matrix of some of the points that span `space`."""
        points = self.kernel_space(space)
        if points is None:
            return dense(self.gram(space)[np.ix_(j, j)])
        return points.block(points.rows[j], points.rows[j])

    def times_gram(self, space: FeatureSpace, beta: Array) -> Array:
        """Return Kβ. If β = t·v on many entries, for an earlier v, reuse the cached Kv."""
        if (points := self.kernel_space(space)) is None:
            return super().times_gram(space, beta)
        if beta.ndim > 1:
            return np.column_stack([self.times_gram(space, column) for column in beta.T])
        cached = self._cache.setdefault(space, [])
        for earlier in cached:
            if np.array_equal(earlier.vector, beta):
                return earlier.product.copy()
        rest, product = beta, np.zeros(len(beta))
        while cached and np.count_nonzero(rest) > _FEW_ROWS:
            splits = [(*_split(rest, earlier.vector), earlier.product) for earlier in cached]
            factor, less, part = min(splits, key=lambda split: np.count_nonzero(split[1]))
            if np.count_nonzero(less) > 0.9 * np.count_nonzero(rest):
                break
            rest, product = less, product + factor * part
        if rest.any():
            product += points.scores(_per_distinct(points, rest))[points.rows]
            cached.append(_CachedProduct(beta.copy(), product.copy()))
        return product

    def plus(self, space: FeatureSpace, beta: Array, step: Array) -> Array:
        """Return β + step, and cache Kβ + K·step as its product."""
        product = self.times_gram(space, beta) + self.times_gram(space, step)
        self._cache.setdefault(space, []).insert(0, _CachedProduct(beta + step, product))
        return beta + step

    def size_times_gram(self, space: FeatureSpace, size: Array, beta: Array) -> Array:
        if (points := self.kernel_space(space)) is None:
            return super().size_times_gram(space, size, beta)
        if beta.ndim > 1:
            columns = zip(size.T, beta.T, strict=True)
            return np.column_stack([self.size_times_gram(space, *pair) for pair in columns])
        noise = points.noise(_per_distinct(points, size))
        return np.asarray(np.abs(self.times_gram(space, beta)) + noise[points.rows] / ROUNDING)

    def mapped(self, step: Map, flat: Array) -> Array:
        match step:
            case Gather(index, _):
                return flat[index.ravel()]
            case Scatter(Gather(index, source)):
                if not source:  # pairwise summation rounds less than `bincount` does
                    return np.atleast_1d(flat.sum())
                return np.bincount(index.ravel(), flat, int(np.prod(source))).astype(np.float64)
            case MatMul(Points() as points, False, columns):
                beta = flat.reshape(-1, *columns)
                return self.times_gram(points.space, beta)[self.place(points)].ravel()
            case MatMul(Datum(), _, ()):
                if (product := self._recalled(step, flat)) is None:
                    product = self._kept(step, flat, careful_product(self._matrix(step), flat))
                return product
        return super().mapped(step, flat)

    def mapped_size(self, step: Map, size: Array, flat: Array) -> Array:
        match step:
            case Gather() | Scatter():
                return self.mapped(step, size)
            case Scale():
                return np.abs(self.mapped(step, size))
            case MatMul(Points() as points, False, columns):
                size, beta = size.reshape(-1, *columns), flat.reshape(-1, *columns)
                return self.size_times_gram(points.space, size, beta)[self.place(points)].ravel()
            case MatMul(Datum() as datum, transposed, ()):
                if (product := self._recalled((step, "size"), size)) is None:
                    product = _absolute_product(self.datum(datum), size, transposed)
                    self._kept((step, "size"), size, product)
                return product
        return super().mapped_size(step, size, flat)

    def _recalled(self, key: object, vector: Array) -> Array | None:
        same = (
            cached for cached in self._cache.get(key, ()) if np.array_equal(cached.vector, vector)
        )
        return next((cached.product for cached in same), None)

    def _kept(self, key: object, vector: Array, product: Array) -> Array:
        earlier = self._cache.get(key, [])[: _PRODUCTS_KEPT - 1]
        self._cache[key] = [_CachedProduct(vector.copy(), product), *earlier]
        return product


def careful_product(A: Matrix, x: Array) -> Array:
    """Return Ax, with pairwise summation if A has a few long rows.

    An equality must hold to a few units in the last place, and a running sum of n terms is off by
    about √n of them.
    """
    product = np.asarray(A @ x)
    if not sparse.issparse(A):
        return np.array([(row * x).sum() for row in A]) if len(A) <= FEW < len(x) else product
    if A.format == "csr" and len(long := np.flatnonzero(np.diff(A.indptr) > _LONG)) <= FEW:
        for i in long:
            entries = slice(A.indptr[i], A.indptr[i + 1])
            product[i] = (A.data[entries] * x[A.indices[entries]]).sum()
    return product


def _per_distinct(points: KernelSpace, beta: Array) -> Array:
    return np.bincount(points.rows, beta, points.n).astype(np.float64)


def _split(beta: Array, other: Array) -> tuple[float, Array]:
    """Return the t and the rest for which β = t·other + rest, with as many zeros as we can find."""
    both = np.flatnonzero((beta != 0) & (other != 0))
    if 2 * len(both) <= np.count_nonzero(other):  # the rest would gain more entries than it loses
        return 0.0, beta
    ratios = beta[both] / other[both]
    ratios = np.sort(ratios[:: 1 + len(ratios) // 200])
    # t is the commonest ratio: count those that equal each one, to rounding.
    ends = np.searchsorted(ratios, ratios + _SAME * np.abs(ratios), "right")
    near = ends - np.arange(len(ratios))
    factor = float(ratios[near.argmax() + near.max() // 2])
    if not abs(factor) * np.abs(other).sum() <= _MOST_CANCELLING * np.abs(beta).sum():
        return 0.0, beta
    rest = beta - factor * other
    return factor, np.where(np.abs(rest) <= _SAME * np.abs(beta), 0, rest)


def _absolute_product(A: Matrix, size: Array, transposed: bool) -> Array:
    """Return |A|·size, or |A|ᵀ·size, a block of rows at a time."""
    if sparse.issparse(A):
        return np.asarray(size @ abs(A) if transposed else abs(A) @ size)
    blocks = [slice(i, i + _ROWS_AT_ONCE) for i in range(0, len(A), _ROWS_AT_ONCE)]
    if transposed:
        return np.asarray(sum(size[rows] @ np.abs(A[rows]) for rows in blocks))
    return np.concatenate([np.abs(A[rows]) @ size for rows in blocks])
