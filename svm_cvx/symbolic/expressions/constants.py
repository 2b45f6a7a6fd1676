"""Recognise the data in a problem's constants: X, y, C, K and the points of a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.symbolic.expressions.array_table import ArrayTable, equal_arrays
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    FeatureSpace,
    Gather,
    Map,
    MatMul,
    Points,
    Scale,
    positions,
)
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.expressions.terms import Expr


class Named(cp.Constant):  # type: ignore[misc]
    """A constant that is typeset by its name, with `meaning` (LaTeX) to define that."""

    def __init__(self, value: Any, name: str, meaning: str = "") -> None:
        super().__init__(value, name=name)
        self.meaning = meaning


class Constants:
    """Gives equal constants one `Datum`, so that their terms can be collected."""

    def __init__(self, notation: Notation) -> None:
        self.notation = notation
        self.point_set = point_set = notation.point_set
        # If the notation lacks X, y or C, its `Datum` has the source None, and matches no constant.
        X, y = point_set and point_set.X, notation.y
        self.X = Datum(np.shape(X), X, "X")  # type: ignore[arg-type]
        self.y = Datum(np.shape(y), y, "y")  # type: ignore[arg-type]
        self.C = Datum(self.y.shape, notation.C, "C")
        self.spaces: dict[PointSet | Datum, FeatureSpace] = {}
        self.points: list[Points] = []
        self._by_identity: dict[int, Datum] = {}
        self._table = ArrayTable[Datum]()
        for name, array in notation.arrays.items():
            if array.ndim == 2 and 1 in array.shape:  # a row or a column is used as a vector
                array = dense(array).ravel()
            self._table.add(array, Datum(array.shape, array, name))

    def array(self, leaf: Any) -> Expr:
        """Return a CVXPY constant or parameter that is used entry by entry."""
        if isinstance(leaf, cp.Parameter) or _name(leaf):
            return Expr.constant(self._datum(leaf))
        value = dense(leaf.value)
        flat = value.ravel()
        is_uniform = (flat == flat[0]).all()
        if self._is_C(value):
            e = Expr.constant(self.C)
        elif equal_arrays(flat, self.y.source) and not is_uniform:
            e = Expr.constant(self.y)
        elif not (value.shape and is_uniform) and (found := self._recognised(value.squeeze())):
            e = found
        elif is_uniform:
            return Expr.number(float(flat[0]), value.shape)
        else:
            e = Expr.constant(self._by_value(value.squeeze()))
        return e.reshape(value.shape)

    def product(self, matrix: Any, columns: tuple[int, ...]) -> list[Map]:
        """Return the maps, innermost first, that multiply by a constant CVXPY matrix."""
        if matrix.parameters() or _name(matrix):
            return [MatMul(self._datum(matrix), False, columns)]
        value = matrix.value
        if value.shape[1] == 1 and (dense(value) == 1).all():  # how CVXPY broadcasts a row
            return [Gather.broadcast((1, *columns), (value.shape[0], *columns))]
        if steps := self._from_X(value, columns):
            return steps
        if steps := self._from_X(value.T, columns):
            return [step.adjoint() for step in reversed(steps)]
        if (space := self._gram_space(value)) is not None:
            return [MatMul(space.own_points, side, columns) for side in (True, False)]
        own, flipped = self._table.get(value), self._table.get(value.T)
        datum = own or flipped
        if datum and datum.name:
            return [MatMul(datum, own is None, columns)]
        if (
            value.shape[1:] == self.X.shape[1:]
            and (rows := _among(self.X.source, value)) is not None
        ):
            return [MatMul(self.X, False, columns), _pick(rows, self.X.shape[0], columns)]
        for space, K in self._grams():  # as in K[i] @ beta, in any order
            if value.shape[1] == K.shape[1] and (rows := _among(K, value)) is not None:
                whole = [MatMul(space.own_points, side, columns) for side in (True, False)]
                return [*whole, _pick(rows, K.shape[0], columns)]
        if (entries := _diagonal(value)) is not None:  # as in np.diag(y) @ X
            is_y = equal_arrays(entries, self.y.source)
            return [_times(self.y if is_y else self._by_value(entries), columns)]
        return [MatMul(datum or self._by_value(value), own is None and bool(flipped), columns)]

    def root(self, P: Any) -> list[Map]:
        """Return the maps, innermost first, of the R for which eᵀPe = ‖Re‖²."""
        if (space := self._gram_space(P)) is not None:
            return [MatMul(space.own_points, True)]
        gram, y = self.point_set.formed_gram if self.point_set else None, self.y.source
        if gram is not None and P.shape == gram.shape and equal_arrays(P, gram * np.outer(y, y)):
            return [_times(self.y, ()), *self.root(gram)]
        datum = self._by_value(P)
        return [MatMul(self.spaces.setdefault(datum, FeatureSpace(matrix=datum)).own_points, True)]

    def space(self, point_set: PointSet) -> FeatureSpace:
        """Return the feature space of a point set's kernel."""
        return self.spaces.setdefault(point_set, FeatureSpace(point_set))

    def at_points(self, point_set: PointSet, rows: Matrix, columns: tuple[int, ...]) -> list[Map]:
        """Return the maps, innermost first, from w to wᵀφ(x) for each of `rows`."""
        space = self.space(point_set)
        own = MatMul(space.own_points, False, columns)
        if equal_arrays(rows, point_set.X):
            return [own]
        if (picked := _among(point_set.X, rows)) is not None:
            return [own, _pick(picked, point_set.X.shape[0], columns)]
        if isinstance(point_set.kernel, Precomputed):
            raise InputError(
                "With Precomputed(), a problem can use f only at the training points: the kernel "
                "between two new points is not known. Pass the kernel itself."
            )
        for points in self.points:
            if points.space is space and equal_arrays(points.rows, rows):
                return [MatMul(points, False, columns)]
        self.points.append(Points(space, rows, len(self.points) + 1))
        return [MatMul(self.points[-1], False, columns)]

    def _from_X(self, value: Matrix, columns: tuple[int, ...]) -> list[Map]:
        """Return the maps for `value` if it is X, or X with each row times its label."""
        X, times_X = self.X.source, MatMul(self.X, False, columns)
        if not self.point_set or isinstance(self.point_set.kernel, Precomputed):
            return []
        if value.shape != X.shape:
            return []
        if equal_arrays(value, X):
            return [times_X]
        return (
            [times_X, _times(self.y, columns)]
            if equal_arrays(value, X * self.y.source[:, None])
            else []
        )

    def _is_C(self, array: Array) -> bool:
        """Whether `array` is C or a copy of it, and not another array with the same values.

        The two are told apart by the metadata of C's dtype, which a copy keeps.
        """
        C = self.C.source
        marked = isinstance(C, np.ndarray) and array.dtype.metadata == C.dtype.metadata
        return marked and np.array_equal(array.ravel(), C)

    def _gram_space(self, value: Matrix) -> FeatureSpace | None:
        return next((space for space, K in self._grams() if equal_arrays(K, value)), None)

    def _grams(self) -> Iterator[tuple[FeatureSpace, Matrix]]:
        """Yield the kernel's Gram matrix if it is formed, and those of the quadratic forms."""
        if self.point_set and self.point_set.formed_gram is not None:
            yield self.space(self.point_set), self.point_set.formed_gram
        for key, space in list(self.spaces.items()):
            if isinstance(key, Datum) and not isinstance(key.source, cp.Expression):
                yield space, key.source

    def _datum(self, source: Any) -> Datum:
        """Return the `Datum` of a parameter, a named constant or an expression of parameters."""
        if id(source) not in self._by_identity:
            is_parameter = isinstance(source, cp.Parameter)
            name = self.notation.name_of(source) if is_parameter else _name(source)
            meaning = getattr(source, "meaning", "")
            self._by_identity[id(source)] = Datum(source.shape, source, name, meaning)
        return self._by_identity[id(source)]

    def _by_value(self, value: Matrix) -> Datum:
        if (datum := self._table.get(value)) is None:
            self._table.add(value, datum := Datum(value.shape, value))
        return datum

    def _recognised(self, value: Array) -> Expr | None:
        """Return `value` in terms of an array met before, or of its transpose or negative."""
        for sign in (1, -1):
            for own in (value, value.T)[: 1 + (value.ndim == 2)]:
                signed = np.asarray(own if sign > 0 else -own)
                is_X = isinstance(self.X.source, np.ndarray) and equal_arrays(signed, self.X.source)
                datum = self.X if is_X else self._table.get(signed)
                if datum and (datum.name or sign > 0):
                    e = Expr.constant(datum) * sign
                    return e if own is value else e.through(Gather(positions(e.shape).T, e.shape))
        return None


def _name(constant: Any) -> str:
    """Return the name that a constant was given. Without one, CVXPY's `name` prints its value."""
    if not isinstance(constant, cp.Constant):
        return ""
    name: str = constant.name()
    return name if name.isidentifier() and name not in ("inf", "nan") else ""


def _among(X: Matrix, rows: Matrix) -> Indices | None:
    """Return which row of X each of `rows` is, or None if one is not a row of X."""
    if sparse.issparse(X):
        both = sparse.vstack([X, sparse.csr_array(rows)], format="csr")
    else:
        both = np.vstack([X, dense(rows)])
    first, which = distinct_rows(both)
    found = first[which[X.shape[0] :]]
    return found if found.max() < X.shape[0] else None


def _diagonal(matrix: Matrix) -> Array | None:
    """Return the diagonal of a square matrix that has nothing else."""
    entries = np.array(matrix.diagonal())
    is_diagonal = (matrix != 0).sum() == np.count_nonzero(entries)
    return entries if is_diagonal and matrix.shape[0] == matrix.shape[1] > 1 else None


def _times(vector: Datum, columns: tuple[int, ...]) -> Scale:
    """Multiply each row by its entry of `vector`."""
    (n,) = vector.shape
    rows = np.arange(n).reshape(n, *[1] * len(columns))
    return Scale(vector, Gather(np.broadcast_to(rows, (n, *columns)), (n,)))


def _pick(rows: Indices, n_rows: int, columns: tuple[int, ...]) -> Gather:
    return Gather(positions((n_rows, *columns))[rows], (n_rows, *columns))
