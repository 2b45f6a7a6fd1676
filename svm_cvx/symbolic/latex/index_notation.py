"""Write an expression in index notation: y ⊙ (Xw + b) becomes yᵢ(wᵀxᵢ + b).

An *index* has one item per axis: a letter, "" for an axis of length 1, or None to write that axis
whole, as the vector w is. Where a whole axis cannot be written, `NeedsIndex` asks for a letter.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, count
from typing import NamedTuple, TypeAlias

import numpy as np

from svm_cvx.core.arrays import Indices
from svm_cvx.symbolic.expressions.linear_maps import (
    FEATURES,
    Datum,
    Gather,
    MatMul,
    Points,
    Scale,
    Scatter,
)
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable, factored
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.glossary import Glossary
from svm_cvx.symbolic.latex.monomials import Factor, Monomial, Rank, Sum
from svm_cvx.symbolic.latex.symbols import subscripted, symbol

Index: TypeAlias = tuple[str | None, ...]
Letters: TypeAlias = frozenset[str]  # those in use further out


class NeedsIndex(Exception):
    """This expression can be written only entry by entry."""


class Coordinate(NamedTuple):
    """How one axis of a `Gather`'s source is indexed: by `table`, over the result's `axes`."""

    axes: tuple[int, ...]
    table: Indices
    is_plain: bool  # whether it just repeats the index of one axis


class Writer:
    """Writes linear maps. `AtomWriter` adds the non-linear atoms."""

    def __init__(self, glossary: Glossary) -> None:
        self.glossary = glossary

    def entry(self, expr: Expr, index: Index, used: Letters) -> Sum:
        """Return the entry of `expr` at `index`."""
        used = used | {letter for letter in index if letter}
        terms: Sum = []
        for coef, step, inner, leaf in factored(expr):
            match step:
                case Gather():
                    part = self.entry(inner, self._gathered(step, index), used)
                case Scatter(gather):
                    part = self._scattered(gather, inner, index, used)
                case Scale():
                    part = self._scaled(step, inner, index, used)
                case MatMul(matrix, True, _):
                    part = self._combination(matrix, inner, index, used)
                case MatMul(matrix, False, _):
                    part = self._scores(matrix, inner, index, used)
                case _ if isinstance(leaf, Variable):
                    part = m.single(Rank.VARIABLE, symbol(leaf.name, _dotted(leaf, index)))
                case _:
                    part = self.atom(leaf, index, used) if leaf else [Monomial()]
            terms += m.scaled(part, coef)
        return terms

    def atom(self, atom: Atom, index: Index, used: Letters) -> Sum:
        raise NotImplementedError

    def letters(
        self, expr: Expr, used: Letters, given: dict[int, str | None] | None = None
    ) -> Index:
        """Return an index for `expr`, with a fresh letter for each axis that is not `given`."""
        index: list[str | None] = []
        for axis, length in enumerate(expr.shape):
            if given and axis in given:
                index.append(given[axis])
            elif length == FEATURES:
                index.append(None)
            elif length == 1:
                index.append("")
            else:
                per_point = length == self.glossary.notation.n_points and not (
                    expr.per_feature and not axis
                )
                choices = (
                    "ijl" if per_point else "kl" if axis else "jl" if expr.per_feature else "lm"
                )
                index.append(_fresh(choices, used | {letter for letter in index if letter}))
        return tuple(index)

    def whole(self, expr: Expr, used: Letters) -> tuple[Sum, Index]:
        """Write a vector over the features as a vector if that can be done, or else by entries."""
        if expr.per_feature:
            index = self.letters(expr, used, {0: None})
            try:
                return self.entry(expr, index, used), index
            except NeedsIndex:
                pass
        index = self.letters(expr, used)
        return self.entry(expr, index, used), index

    def expansions(self, expr: Expr) -> list[tuple[Datum | Points, Expr]] | None:
        """If `expr` is Σcᵢφ(xᵢ), over one or more sets of points, return each set with its c."""
        found = []
        for coef, step, inner, _ in factored(expr):
            if isinstance(step, Scale) and step.at is None and (rest := self.expansions(inner)):
                found += [(points, c.through(step) * coef) for points, c in rest]
            elif isinstance(step, MatMul) and step.transposed and _has_points(step.matrix):
                found.append((step.matrix, inner * coef))
            else:
                return None
        return found

    def plain_expansion(self, expr: Expr) -> tuple[str, str] | None:
        """Return K and β, if `expr` is Σβᵢφ(xᵢ) for a variable that is best left whole."""
        match self.expansions(expr):
            case [(Points(space, None, _), c)] if (
                isinstance(c.bare, Variable) and len(c.shape) == 1
            ):
                if space.matrix or c.bare.name == "beta":
                    return self.glossary.gram(space), symbol(c.bare.name)
        return None

    def kernel(self, a: Datum | Points, i: str | None, b: Datum | Points, j: str | None) -> Factor:
        """Return the inner product of two points."""
        if isinstance(a, Points) and isinstance(b, Points):
            return Factor(Rank.VECTOR, self.glossary.kernel(a, i, b, j))
        return Factor(Rank.VECTOR, rf"{self._row(a, i)}^\top {self._row(b, j)}")

    def _row(self, matrix: Datum | Points, i: str | None, j: str | None = None) -> str:
        if isinstance(matrix, Points):
            return self.glossary.feature(matrix, i)
        return self.glossary.entry(matrix, (i, j))

    def _combination(self, matrix: Datum | Points, c: Expr, index: Index, used: Letters) -> Sum:
        """Σᵢ cᵢxᵢ, or its entry Σᵢ cᵢxᵢⱼ."""
        inner = self.letters(c, used, dict(enumerate(index[1:], start=1)))
        row = Factor(Rank.VECTOR, self._row(matrix, inner[0], index[0]))
        return m.summed(m.times(self.entry(c, inner, used), row), *filter(None, inner[:1]))

    def _scores(self, matrix: Datum | Points, w: Expr, index: Index, used: Letters) -> Sum:
        """wᵀxᵢ. Where w is itself Σcⱼφ(xⱼ), the points meet in the kernel."""
        i, columns = index[0], dict(enumerate(index[1:], start=1))
        if i is None:
            raise NeedsIndex
        if (
            isinstance(matrix, Points)
            and matrix.rows is None
            and (plain := self.plain_expansion(w))
        ):
            return m.single(Rank.BRACKET, subscripted(f"({' '.join(plain)})", [i]))
        if _has_points(matrix) and (sets := self.expansions(w)):
            terms: Sum = []
            for points, c in sets:
                inner = self.letters(c, used, columns)
                term = m.times(self.entry(c, inner, used), self.kernel(matrix, i, points, inner[0]))
                terms += m.summed(term, *filter(None, inner[:1]))
            return terms
        if w.per_feature or _has_points(matrix):
            try:
                vector = self.entry(w, (None, *index[1:]), used)
                return _dot(vector, self._row(matrix, i))
            except NeedsIndex:
                pass
        inner = self.letters(w, used, columns)
        term = m.times(
            self.entry(w, inner, used), Factor(Rank.DATA, self._row(matrix, i, inner[0]))
        )
        return m.summed(term, *filter(None, inner[:1]))

    def _scaled(self, step: Scale, inner: Expr, index: Index, used: Letters) -> Sum:
        datum, at = step.datum, self._gathered(step.at, index) if step.at else ()
        if None in at:  # a whole vector can only be multiplied by numbers
            if step.divide or not _is_uniform(inner):
                raise NeedsIndex
            index = tuple("" if letter is None else letter for letter in index)
        terms = self.entry(inner, index, used)
        if datum.formula:
            factor = self.entry(datum.formula, at, used)
            return m.over(terms, m.tight(factor)) if step.divide else m.product(factor, terms)
        name = self.glossary.entry(datum, at)
        if step.divide:
            return m.over(terms, name)
        rank = Rank.VECTOR if None in at else Rank.LABEL if datum.name == "y" else Rank.DATA
        return m.times(terms, Factor(rank, name))

    def _gathered(self, gather: Gather, index: Index) -> Index:
        """Return the index into a `Gather`'s source."""
        found = list(_coordinates(gather))
        kept = {c.axes[0] for c in found if c.is_plain}
        if any(x is None and k not in kept and gather.shape[k] != 1 for k, x in enumerate(index)):
            raise NeedsIndex
        whole = [c.axes[0] for c in found if c.is_plain and index[c.axes[0]] is None]
        if whole != sorted(whole):  # a transpose
            raise NeedsIndex
        return tuple(
            self._coordinate(c, index) if length > 1 or c.is_plain else ""
            for c, length in zip(found, gather.source, strict=True)
        )

    def _coordinate(self, coordinate: Coordinate, index: Index) -> str | None:
        letters = [index[axis] for axis in coordinate.axes]
        if coordinate.is_plain:
            return letters[0]
        if None in letters:
            raise NeedsIndex
        return self.glossary.lookup(coordinate.table, letters) if letters else str(coordinate.table)

    def _scattered(self, gather: Gather, inner: Expr, index: Index, used: Letters) -> Sum:
        """Sum over the entries of `inner` that the gather would have taken from `index`."""
        if not gather.source and (terms := self._total(inner, used)):
            return terms
        if _picks_once(gather) and _is_uniform(inner) and index[0]:
            condition = self.glossary.membership(gather.index, gather.source[0], index[0])
            return m.times(self.entry(inner, ("",), used), Factor(Rank.BRACKET, f"[{condition}]"))
        given: dict[int, str | None] = {}
        others = []
        for c, length, letter in zip(_coordinates(gather), gather.source, index, strict=True):
            if c.is_plain and c.axes[0] not in given:
                given[c.axes[0]] = letter
            elif length > 1:
                others.append((c, letter))
        if any(letter is None for _, letter in others):
            raise NeedsIndex
        own = self.letters(inner, used, given)
        ranges = [letter for axis, letter in enumerate(own) if letter and axis not in given]
        conditions = ", ".join(f"{self._coordinate(c, own)} = {letter}" for c, letter in others)
        terms = self.entry(inner, own, used)
        if (
            conditions
            and ranges
            and all(c.axes and not set(c.axes) <= set(given) for c, _ in others)
        ):
            ranges[-1] += rf" \colon {conditions}"
        elif conditions:
            terms = m.times(terms, Factor(Rank.BRACKET, f"[{conditions}]"))
        return m.summed(terms, *ranges)

    def _total(self, inner: Expr, used: Letters) -> Sum | None:
        """Write two kinds of sum in their own way: over some of the entries, and cᵀw."""
        (coef, step, rest, _), *others = factored(inner)
        if isinstance(step, Gather) and _picks_once(step) and not others:
            (i,) = self.letters(rest, used)
            over = self.glossary.membership(step.index, step.source[0], str(i))
            return m.scaled(m.summed(self.entry(rest, (i,), used), over), coef)
        if isinstance(step, Scale) and not others and rest.per_feature and len(rest.shape) == 1:
            plain = step.at and step.at.is_identity and not (step.divide or step.datum.formula)
            vector, index = self.whole(rest, used)
            if plain and index == (None,) and rest.is_affine:
                dot = rf"{self.glossary.entry(step.datum, ())}^\top {m.tight(vector)}"
                return m.scaled(m.single(Rank.BRACKET, dot), coef)
        return None


def _dotted(x: Variable, index: Index) -> Index:
    """Tell a row from a column by a dot. The weights of class k are plainly wₖ."""
    if not any(index) or (x.per_feature and index[0] is None):
        return index
    return tuple(r"\cdot" if letter is None else letter for letter in index)


def _dot(vector: Sum, row: str) -> Sum:
    """Return vectorᵀ·row, with a lone number taken out in front."""
    coef = vector[0].coef if len(vector) == 1 else 1.0
    return m.scaled(
        m.single(Rank.BRACKET, rf"{m.tight(m.scaled(vector, 1 / coef))}^\top {row}"), coef
    )


def _coordinates(gather: Gather) -> Iterator[Coordinate]:
    if not gather.source:
        return
    for table, length in zip(
        np.unravel_index(gather.index, gather.source), gather.source, strict=True
    ):
        table = np.asarray(table)
        axes = tuple(k for k in range(table.ndim) if np.ptp(table, axis=k).any())
        table = np.asarray(table[tuple(slice(None) if k in axes else 0 for k in range(table.ndim))])
        yield Coordinate(axes, table, np.array_equal(table, np.arange(length)))


def _picks_once(gather: Gather) -> bool:
    """Whether it takes some entries of a vector, none of them twice."""
    is_vector = len(gather.source) == len(gather.shape) == 1
    return is_vector and len(np.unique(gather.index)) == gather.index.size < gather.source[0]


def _is_uniform(expr: Expr) -> bool:
    """Whether it is one scalar, repeated."""
    for term in expr.terms:
        outer = next((s for s in term.maps if not (isinstance(s, Scale) and s.at is None)), None)
        if not (isinstance(outer, Gather) and not np.ptp(outer.index)) and expr.shape != (1,):
            return False
    return True


def _has_points(matrix: Datum | Points) -> bool:
    return isinstance(matrix, Points) or matrix.name == "X"


def _fresh(choices: str, used: Letters) -> str:
    spare = (f"l_{{{k}}}" for k in count(1))
    return next(letter for letter in chain(choices, "lmjk", spare) if letter not in used)
