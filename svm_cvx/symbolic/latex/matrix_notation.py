"""Write an expression *whole*: in matrix form, with no index, as y ⊙ (Xw + b𝟏).

An array with one axis longer than 1 is a column vector, whatever its shape in CVXPY. A transpose is
passed down as a flag, so that (Ax)ᵀ comes out as xᵀAᵀ. What has no such form raises `NeedsIndex`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import reduce
from typing import TypeAlias, cast

import numpy as np

from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    Gather,
    MatMul,
    Points,
    Scale,
    Scatter,
    Shape,
)
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.glossary import Glossary
from svm_cvx.symbolic.latex.monomials import Rank, Sum
from svm_cvx.symbolic.latex.selections import (
    Summand,
    coordinates,
    is_diagonal,
    is_regular,
    is_uniform,
    parts,
    varying_axes,
)

# One item for each axis: a letter or a number, "" for an axis of length 1, or None for all of it.
Index: TypeAlias = tuple[str | None, ...]
Letters: TypeAlias = frozenset[str]  # the index letters that enclosing formulas already use

ONES = r"\mathbf{1}"


class NeedsIndex(Exception):
    """This expression can be written only entry by entry."""


class MatrixWriter(ABC):
    """Writes linear maps as matrices. It leaves single entries, and atoms, to its subclasses."""

    def __init__(self, glossary: Glossary) -> None:
        self.glossary = glossary
        self._coefficients: dict[Variable, Variable] = {}

    @abstractmethod
    def entry(self, expr: Expr, index: Index, used: Letters) -> Sum:
        """Return the entry of `expr` at `index`."""

    @abstractmethod
    def listed(self, expr: Expr, used: Letters) -> Sum:
        """Write an array whole if that can be done, or else as the list (eᵢ)ᵢ."""

    @abstractmethod
    def atom(self, atom: Atom, index: Index, used: Letters) -> Sum:
        """Return the entry of an atom at `index`."""

    @abstractmethod
    def total(self, expr: Expr, used: Letters) -> Sum:
        """Return the sum of all entries."""

    @abstractmethod
    def selected(self, part: Summand, used: Letters) -> Sum:
        """Return a part that picks entries. This never needs an index."""

    def whole(self, expr: Expr, used: Letters, transpose: bool = False) -> Sum:
        """Return `expr`, or its transpose."""
        if not long_axes(expr.shape):
            return m.as_scalar(self.entry(expr, whole_index(expr.shape), used))
        found = self.parts(expr)
        if len(long_axes(expr.shape)) > 2 and any(part.step for part in found):
            raise NeedsIndex
        if transpose and len(found) > 1:
            return m.transposed(self.whole(expr, used))
        return [t for p in found for t in m.scaled(self.whole_part(p, used, transpose), p.coef)]

    def whole_part(self, part: Summand, used: Letters, transpose: bool = False) -> Sum:
        """Return a part without its coefficient."""
        _, step, inner, leaf = part
        match step:
            case Scale():
                return self._scaled_whole(step, inner, used, transpose)
            case MatMul():
                return self._product(step, inner, used, transpose)
            case (Gather() as gather) | Scatter(gather) if is_regular(gather):
                return self._regular(gather, inner, used, transpose, is_sum=step is not gather)
            case None if isinstance(leaf, Atom):
                written = self.atom(leaf, whole_index(leaf.shape), used)
            case None if isinstance(leaf, Variable):
                written = vector(self.glossary.variable(leaf))
            case None:
                written = vector(self.glossary.constant(cast("Datum", leaf)))
            case (Gather() as gather) | Scatter(gather) if self.has_names(gather):
                raise NeedsIndex  # for the score of class yᵢ
            case _:
                written = self.selected(part, used)
        return m.transposed(written) if transpose else written

    def inner_product(self, first: Expr, second: Expr, used: Letters) -> Sum:
        """Return aᵀb, or ⟨A, B⟩ for matrices."""
        return self.paired(first, self.whole(second, used), used)

    def paired(self, first: Expr, second: Sum, used: Letters) -> Sum:
        """Return the inner product of `first` and what is already written."""
        if len(long_axes(first.shape)) == 1:
            return m.dot(self.whole(first, used, transpose=True), second)
        (c, a), (d, b) = map(m.split_number, (self.whole(first, used), second))
        return m.scaled(
            m.single(Rank.BRACKET, rf"\langle {m.source(a)}, {m.source(b)} \rangle"), c * d
        )

    def parts(self, expr: Expr) -> list[Summand]:
        """Return the summands of an expression, with each common outer map factored out."""
        return parts(self.as_shown(expr), self.glossary.classes)

    def as_shown(self, expr: Expr) -> Expr:
        """Rewrite an expression for display.

        A C that all points share becomes a scalar, the multiplier of ‖P^½x‖² is written as P^½u,
        and a square of 0 is dropped.
        """
        kept = (term for term in expr.terms if not _is_square_of_zero(term.leaf))
        return Expr(expr.shape, tuple(map(self._as_shown, kept)))

    def factor(self, step: Scale) -> Expr:
        """Return what `step` multiplies by. Only here is a constant the leaf of a term."""
        coef, datum = self.glossary.identity(step.datum)
        factor = datum.formula or Expr.of(cast("Variable", datum)) * coef
        return factor.through(step.at) if step.at else factor

    def expansions(self, expr: Expr) -> list[tuple[Datum | Points, Expr]]:
        """If `expr` is Σcᵢφ(xᵢ), over one or more sets of points, return each set with its c."""
        found: dict[Datum | Points, Expr] = {}
        for coef, step, inner, _ in self.parts(expr):
            if isinstance(step, Scale) and step.at is None and (rest := self.expansions(inner)):
                new = [(points, c.through(step) * coef) for points, c in rest]
            elif (
                isinstance(step, MatMul)
                and step.transposed
                and self.glossary.is_points(step.matrix)
            ):
                new = [(step.matrix, inner * coef)]
            else:
                return []
            for points, c in new:
                found[points] = found[points] + c if points in found else c
        return list(found.items())

    def has_names(self, gather: Gather) -> bool:
        """Whether each index of the source is a number, an index of the result, or a label yᵢ."""
        y = self.glossary.classes
        return all(
            c.is_plain or not c.axes or (y is not None and np.array_equal(c.table, y))
            for c in coordinates(gather)
        )

    def _as_shown(self, term: Term) -> Term:
        leaf, C = term.leaf, self.glossary.scalar_C
        match term.maps:  # Σ vec(A) ⊙ e is Σ A ⊙ mat(e)
            case (
                Scatter(Gather(source=())),
                Scale(A, Gather(shape=(_,), source=(_, _)) as at, divide),
                Gather() as e,
                *rest,
            ) if at.rearranges:
                inner = Expr(e.shape, (Term(term.coef, (e, *rest), leaf),)).through(at.adjoint())
                (term,) = (
                    inner.through(Scale(A, Gather.broadcast(A.shape, A.shape), divide))
                    .total()
                    .terms
                )
        if isinstance(leaf, Variable) and leaf.space and leaf.space.matrix:
            u = self._coefficients.setdefault(leaf, replace(leaf, space=None, per_feature=False))
            term = Term(term.coef, (*term.maps, MatMul(leaf.space.own_points, True)), u)
        own = self.glossary.constants.C
        if C is None or not any(isinstance(s, Scale) and s.datum is own for s in term.maps):
            return term
        steps = [
            Scale(C, None, s.divide) if isinstance(s, Scale) and s.datum is own else s
            for s in reversed(term.maps)
        ]
        return reduce(Term.through, steps, Term(term.coef, (), term.leaf))

    def _scaled_whole(self, step: Scale, inner: Expr, used: Letters, transpose: bool) -> Sum:
        factor = self.factor(step)
        if step.at is None or is_uniform(factor):
            scalar = self.entry(factor, ("",) * len(factor.shape), used)
            terms = [m.as_one(self.whole(inner, used, transpose), Rank.VECTOR)]
            return m.over(terms, scalar) if step.divide else m.product(m.as_scalar(scalar), terms)
        if step.divide:
            raise NeedsIndex
        if is_uniform(inner):
            scalar = m.as_scalar(self.entry(inner, ("",) * len(inner.shape), used))
            return m.matmul(scalar, self.whole(factor, used, transpose))
        varying = varying_axes(step.at)
        if len(long_axes(inner.shape)) == len(inner.shape) == 2 and len(varying) == 1:
            (axis,) = varying  # one factor for each row, or for each column
            line, (first, *others) = self._line(step, axis), self.parts(inner)
            repeat = first.step if not others and len(long_axes(first.inner.shape)) == 1 else None
            if (
                isinstance(repeat, Gather)
                and is_regular(repeat)
                and varying_axes(repeat) == {1 - axis}
            ):
                u, v = (line, first.inner) if axis == transpose else (first.inner, line)
                outer = m.matmul(self.whole(u, used), self.whole(v, used, transpose=True))
                return m.scaled(outer, first.coef)
            pair = [applied("diag", self.whole(line, used)), self.whole(inner, used, transpose)]
            return m.matmul(*(pair if axis == transpose else pair[::-1]))
        a, b = (m.as_one(self.whole(e, used), Rank.VECTOR) for e in (factor, inner))
        sides = [[side._replace(coef=1.0)] for side in (a, b)]
        joined = r" \odot ".join(
            m.source(side) if len(side[0].factors) == 1 else m.tight(side) for side in sides
        )
        written = m.scaled(m.single(Rank.VECTOR, joined, loose=True), a.coef * b.coef)
        return m.transposed(written) if transpose else written

    def _line(self, step: Scale, axis: int) -> Expr:
        """Return the vector of factors of a step that scales a matrix along one axis."""
        assert step.at
        line = Gather(np.take(step.at.index, 0, 1 - axis), step.at.source)
        return self.factor(replace(step, at=line))

    def _line_sums(self, inner: Expr, kept: int, used: Letters, as_row: bool) -> Sum:
        """Return M𝟏, or Mᵀ𝟏 if the axis that is kept is the second. M·diag(c)·𝟏 is Mc."""
        (coef, step, rest, _), *others = self.parts(inner)
        weights = vector(ONES + r"^\top" * as_row)
        is_lone = not others and len(inner.shape) == 2
        if (
            is_lone
            and isinstance(step, Scale)
            and step.at
            and not step.divide
            and varying_axes(step.at) == {1 - kept}
        ):
            inner, weights = rest * coef, self.whole(self._line(step, 1 - kept), used, as_row)
        pair = [self.whole(inner, used, (kept == long_axes(inner.shape)[1]) != as_row), weights]
        return m.matmul(*(pair[::-1] if as_row else pair))

    def _product(self, step: MatMul, inner: Expr, used: Letters, transpose: bool) -> Sum:
        """Return A·inner. Where that is ΦΦᵀc, it is Kc."""
        matrix, is_row = step.matrix, step.shape[0] == 1
        if inner.shape[0] == 1 or (isinstance(matrix, Points) and is_row):
            raise NeedsIndex
        if isinstance(matrix, Datum):
            name = vector(self.glossary.constant(matrix))
            if is_row:  # aᵀ·inner, which is the vector innerᵀa
                if transpose or not long_axes(step.shape):
                    multiply = m.matmul if long_axes(step.shape) else m.dot
                    return multiply(m.transposed(name), self.whole(inner, used))
                return m.matmul(self.whole(inner, used, transpose=True), name)
        elif not step.transposed and (sets := self.expansions(inner)):
            terms: Sum = []
            for points, c in sets:
                assert isinstance(points, Points)
                K = self.glossary.gram(*((points, matrix) if transpose else (matrix, points)))
                pair = [vector(K), self.whole(c, used, transpose)]
                terms += m.matmul(*(pair[::-1] if transpose else pair))
            return terms
        else:
            name = vector(self.glossary.features(matrix))
        is_symmetric = isinstance(matrix, Points) and matrix.space.matrix
        name = m.transposed(name) if step.transposed != transpose and not is_symmetric else name
        pair = [name, self.whole(inner, used, transpose)]
        return m.matmul(*(pair[::-1] if transpose else pair))

    def _regular(
        self, gather: Gather, inner: Expr, used: Letters, transpose: bool, is_sum: bool
    ) -> Sum:
        """Write a broadcast, a transpose, a row, a column or a diagonal, or the adjoint of one."""
        found = coordinates(gather)
        links = [(k, c.axes[0]) for k, c in enumerate(found) if c.axes]  # source axis, result axis
        shape = gather.source if is_sum else gather.shape
        origins = dict(links) if is_sum else {b: a for a, b in links}
        if max(len(long_axes(gather.source)), len(long_axes(gather.shape))) > 2:
            raise NeedsIndex
        if is_diagonal(gather):
            if len(long_axes(gather.shape)) > 1:
                raise NeedsIndex
            if is_sum and is_uniform(inner):
                scalar = m.as_scalar(self.entry(inner, ("",) * len(inner.shape), used))
                return m.matmul(scalar, vector(self.glossary.constant(self.glossary.eye(shape[0]))))
            diagonal = applied("diag", self.whole(inner, used))
            return m.transposed(diagonal) if transpose and not is_sum else diagonal
        if len(links) == 2:
            return self.whole(inner, used, transpose != (links[0][1] > links[1][1]))

        def operand(as_row: bool) -> Sum:
            """What is left of `inner` when the axes that do not reach the result are gone."""
            if len(long_axes(inner.shape)) == len(links):
                return self.whole(inner, used, as_row)
            if not is_sum:
                index = tuple(None if c.axes else str(c.table + 1) for c in found)
                index = tuple("" if n == 1 else i for i, n in zip(index, inner.shape, strict=True))
                line = self.entry(inner, index, used)
                if not links:
                    return m.as_scalar(line)
                line = (
                    line
                    if not any(term.sums for term in line)
                    else vector(m.bracket(m.source(line)))
                )
                return m.transposed(line) if as_row else line
            if not links:
                return m.as_scalar(self.total(inner, used))
            return self._line_sums(inner, links[0][1], used, as_row)

        axes = long_axes(shape)[:: -1 if transpose else 1]
        factors = [] if links else [operand(False)]
        for place, axis in enumerate(axes):
            as_row = place == 1 or (transpose and len(axes) == 1)
            filler = rf"\mathbf{{e}}_{{{found[axis].table + 1}}}" if is_sum else ONES
            factors.append(
                operand(as_row) if axis in origins else vector(filler + r"^\top" * as_row)
            )
        return reduce(m.matmul, factors)


def _is_square_of_zero(leaf: object) -> bool:
    return isinstance(leaf, Atom) and leaf.name == "square" and not leaf.args[0].terms


def long_axes(shape: Shape) -> list[int]:
    """Return the axes whose length is not 1."""
    return [axis for axis, length in enumerate(shape) if length != 1]


def whole_index(shape: Shape) -> Index:
    """Return the index that stands for a whole array."""
    return tuple("" if length == 1 else None for length in shape)


def vector(source: str) -> Sum:
    """Return the sum that is one vector or matrix."""
    return m.single(Rank.VECTOR, source)


def applied(name: str, operand: Sum) -> Sum:
    """Return name(operand), for a function such as diag."""
    return vector(rf"\mathrm{{{name}}}{m.bracket(m.source(operand))}")
