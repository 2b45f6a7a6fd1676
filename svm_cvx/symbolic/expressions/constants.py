"""Recognise the data in a statement's constants: X, y, C, K and the points of a kernel."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.core.kernels.gram import PointSet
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
        # One that the notation lacks has no source, and so is equal to no constant.
        X, y = point_set and point_set.X, notation.y
        self.X = Datum(np.shape(X), X, "X")  # type: ignore[arg-type]
        self.y = Datum(np.shape(y), y, "y")  # type: ignore[arg-type]
        self.C = Datum(self.y.shape, notation.C, "C")
        self.others: list[Datum] = []
        self.spaces: dict[PointSet | Datum, FeatureSpace] = {}
        self.points: list[Points] = []

    def array(self, leaf: Any) -> Expr:
        """Return a CVXPY constant or parameter that is used entry by entry."""
        if isinstance(leaf, cp.Parameter) or _name(leaf):
            return Expr.constant(self._datum(leaf))
        value = dense(leaf.value)
        flat = value.ravel()
        if self._is_C(value):
            datum = self.C
        elif not value.shape and (named := self._named_array(value)) is not None:
            return named
        elif (flat == flat[0]).all():
            return Expr.number(float(flat[0]), value.shape)
        elif equal_arrays(flat, self.y.source):
            datum = self.y
        elif (named := self._named_array(value.squeeze())) is not None:
            return named.reshape(value.shape)
        else:
            datum = self._by_value(value.squeeze())
        return Expr.constant(datum).reshape(value.shape)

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
        for transposed, candidate in enumerate((value, value.T)):
            if self._name_by_value(candidate):
                return [MatMul(self._by_value(candidate), bool(transposed), columns)]
        if (
            value.shape[1:] == self.X.shape[1:]
            and (rows := _among(self.X.source, value)) is not None
        ):
            return [MatMul(self.X, False, columns), _pick(rows, self.X.shape[0], columns)]
        if (entries := _diagonal(value)) is not None:  # as in np.diag(y) @ X
            datum = self.y if equal_arrays(entries, self.y.source) else self._by_value(entries)
            return [_times(datum, columns)]
        for datum in self.others:
            if (
                not datum.name
                and equal_arrays(datum.source, value.T)
                and not equal_arrays(value, value.T)
            ):
                return [MatMul(datum, True, columns)]
        return [MatMul(self._by_value(value), False, columns)]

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
                "With Precomputed(), a statement can use f only at the training points: the kernel "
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
        """Whether `array` is C or a copy of it, which keeps its dtype, and not just equal to it."""
        C = self.C.source
        marked = isinstance(C, np.ndarray) and array.dtype.metadata == C.dtype.metadata
        return marked and np.array_equal(array.ravel(), C)

    def _gram_space(self, value: Matrix) -> FeatureSpace | None:
        if self.point_set and equal_arrays(value, self.point_set.formed_gram):
            return self.space(self.point_set)
        matrices = (key for key in self.spaces if isinstance(key, Datum))
        return next((self.spaces[key] for key in matrices if equal_arrays(key.source, value)), None)

    def _datum(self, source: Any) -> Datum:
        for datum in self.others:
            if datum.source is source:
                return datum
        name = self.notation.name_of(source) if isinstance(source, cp.Parameter) else _name(source)
        self.others.append(Datum(source.shape, source, name, getattr(source, "meaning", "")))
        return self.others[-1]

    def _by_value(self, value: Matrix) -> Datum:
        for datum in self.others:
            if equal_arrays(datum.source, value):
                return datum
        name = self._name_by_value(value)
        if any(datum.name == name for datum in self.others):  # it has the name in another shape
            name = ""
        self.others.append(Datum(value.shape, value, name))
        return self.others[-1]

    def _named_array(self, value: Array) -> Expr | None:
        """Return `value` in terms of a user's array, if it is that, its negative or transpose."""
        for sign in (1, -1) if self.notation.arrays else ():
            if self._name_by_value(own := np.asarray(sign * value)):
                return Expr.constant(self._by_value(own)) * sign
            if value.ndim == 2 and self._name_by_value(own.T):
                transpose = Gather(positions(own.T.shape).T, own.T.shape)
                return Expr.constant(self._by_value(own.T)).through(transpose) * sign
        return None

    def _name_by_value(self, value: Matrix) -> str:
        """Return the user's name for an array. CVXPY copies arrays, so only values can tell."""
        for name, array in self.notation.arrays.items():
            is_vector = value.ndim == 1 and sorted(array.shape) == [1, value.size]
            if equal_arrays(dense(array).ravel() if is_vector else array, value):
                return name
        return ""


def _name(constant: Any) -> str:
    """Return the name that a constant was given. Without one, CVXPY's `name` prints its value."""
    if not isinstance(constant, cp.Constant):
        return ""
    name: str = constant.name()
    return name if name.isidentifier() and name not in ("inf", "nan") else ""


def equal_arrays(first: Any, second: Any) -> bool:
    """Return whether two arrays, dense or sparse, have the same shape and entries."""
    arrays = all(isinstance(a, np.ndarray) or sparse.issparse(a) for a in (first, second))
    return arrays and first.shape == second.shape and not (first != second).sum()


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
