"""Constants, and the four linear maps from which every affine expression is built."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from svm_cvx.core.arrays import Indices, Matrix
from svm_cvx.core.kernels.gram import PointSet

Shape: TypeAlias = tuple[int, ...]

# The length of a vector in a kernel's feature space, which need not be finite.
FEATURES = -1

# A `Gather` is hashed by about this many of its indices, which tells x[0] from x[1] cheaply.
_HASHED_INDICES = 16


@dataclass(frozen=True, eq=False)
class Datum:
    """A constant. `source` is an array or a CVXPY expression, unless a `formula` gives it."""

    shape: Shape
    source: Any = None
    name: str = ""
    meaning: str = ""  # LaTeX that defines the name for a reader
    formula: Any = None  # a constant `terms.Expr`, which is itself made of these


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """The feature space of a point set's kernel, or one in which `matrix` is a Gram matrix."""

    point_set: PointSet | None = None
    matrix: Datum | None = None

    @cached_property
    def own_points(self) -> Points:
        """The rows of the point set, or those whose inner products are in `matrix`."""
        return Points(self)


@dataclass(frozen=True, eq=False)
class Points:
    """The matrix Φ whose rows are φ(x) for some points. Without `rows`, the space's own."""

    space: FeatureSpace
    rows: Matrix | None = None
    number: int = 0  # in the order in which they were met

    @property
    def shape(self) -> Shape:
        own = self.space.point_set.X if self.space.point_set else self.space.matrix
        return (own if self.rows is None else self.rows).shape[0], FEATURES  # type: ignore[union-attr]


@dataclass(frozen=True, eq=False)
class Gather:
    """x ↦ x.flat[index]. This is indexing, and also broadcasting, reshaping and transposing."""

    index: Indices
    source: Shape

    @classmethod
    def broadcast(cls, source: Shape, shape: Shape) -> Gather:
        """Return the map that broadcasts as NumPy does."""
        return cls(np.broadcast_to(positions(source), shape), source)

    @property
    def shape(self) -> Shape:
        return self.index.shape

    @cached_property
    def rearranges(self) -> bool:
        """Whether it takes every entry exactly once."""
        size = math.prod(self.source)
        return self.index.size == size and len(np.unique(self.index)) == size

    @property
    def is_identity(self) -> bool:
        return self.shape == self.source and np.array_equal(self.index, positions(self.source))

    def after(self, inner: Gather) -> Gather:
        """Return the one map that does `inner` and then this."""
        return Gather(np.asarray(inner.index.ravel()[self.index]), inner.source)

    def adjoint(self) -> Gather | Scatter:
        if self.rearranges:
            return Gather(np.argsort(self.index, axis=None).reshape(self.source), self.shape)
        return Scatter(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Gather) or self._digest != other._digest:
            return False
        return self.index is other.index or np.array_equal(self.index, other.index)

    def __hash__(self) -> int:
        return hash(self._digest)

    @cached_property
    def _digest(self) -> tuple[Any, ...]:
        sample = self.index.flat[:: 1 + self.index.size // _HASHED_INDICES]
        return self.source, self.shape, *sample.tolist()


@dataclass(frozen=True)
class Scatter:
    """The adjoint of a `Gather`: add each entry to the place that it came from. Sums are this."""

    gather: Gather

    @property
    def shape(self) -> Shape:
        return self.gather.source

    def adjoint(self) -> Gather:
        return self.gather


@dataclass(frozen=True)
class Scale:
    """Multiply, or divide, entry by entry by `at(datum)`. A scalar datum needs no `at`."""

    datum: Datum
    at: Gather | None = None
    divide: bool = False

    def adjoint(self) -> Scale:
        return self


@dataclass(frozen=True)
class MatMul:
    """Multiply by a matrix from the left. `columns` is () for a vector and (k,) for a matrix."""

    matrix: Datum | Points
    transposed: bool = False
    columns: Shape = ()

    @property
    def shape(self) -> Shape:
        return self.matrix.shape[self.transposed], *self.columns

    def adjoint(self) -> MatMul:
        return MatMul(self.matrix, not self.transposed, self.columns)


Map: TypeAlias = Gather | Scatter | Scale | MatMul


def is_scalar_factor(step: Map) -> bool:
    """Return whether `step` multiplies everything by one constant."""
    return isinstance(step, Scale) and step.at is None


@lru_cache(maxsize=4)  # a loop over x[i] asks for the same few shapes again and again
def positions(shape: Shape) -> Indices:
    """Return the read-only array whose entries are their own flat positions."""
    result = np.arange(math.prod(shape)).reshape(shape)
    result.flags.writeable = False
    return result


def transposing(shape: Shape) -> Gather:
    """Return the map that swaps the last two axes. It leaves a vector as it is."""
    index = positions(shape)
    return Gather(index.swapaxes(-1, -2) if len(shape) > 1 else index, shape)


def spreading(shape: Shape, axis: int | tuple[int, ...] | None, reduced: Shape) -> Gather:
    """Return the map that broadcasts the result of a reduction along `axis` back to `shape`.

    `reduced` is that result's shape. The map's adjoint is the sum along `axis`.
    """
    kept = np.broadcast_to(0, shape).sum(axis=axis, keepdims=True).shape
    return Gather(np.broadcast_to(positions(kept), shape), reduced)
