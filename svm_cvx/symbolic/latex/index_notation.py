"""Write an expression entry by entry: y ⊙ (Xw + b𝟏) becomes yᵢ(wᵀxᵢ + b).

One axis may be left whole, as that of w is in w = Σαᵢyᵢxᵢ. In matrix form, this writes only what
`matrix_notation` cannot.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import chain, count

import numpy as np

from svm_cvx.symbolic.expressions.linear_maps import (
    FEATURES,
    Datum,
    Gather,
    MatMul,
    Points,
    Scale,
    Scatter,
)
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.glossary import Glossary, dotted
from svm_cvx.symbolic.latex.matrix_notation import (
    Index,
    Letters,
    NeedsIndex,
    applied,
    long_axes,
    vector,
    whole_index,
)
from svm_cvx.symbolic.latex.monomials import Factor, Monomial, Rank, Sum
from svm_cvx.symbolic.latex.selection_notation import SelectionWriter
from svm_cvx.symbolic.latex.selections import (
    Coordinate,
    Selection,
    Stacking,
    Summand,
    coordinates,
    is_diagonal,
    is_uniform,
    varying_axes,
)
from svm_cvx.symbolic.latex.symbols import subscripted


class IndexWriter(SelectionWriter):
    """Writes the entries of linear maps."""

    def __init__(self, glossary: Glossary, *, prefers_matrices: bool) -> None:
        super().__init__(glossary)
        self.prefers_matrices = prefers_matrices

    def entry(self, expr: Expr, index: Index, used: Letters) -> Sum:
        if index.count(None) > 1 or (self.prefers_matrices and None in index and not any(index)):
            if any(index):
                raise NeedsIndex
            return self.whole(expr, used)
        used = used | {letter for letter in index if letter}
        terms = [t for p in self.parts(expr) for t in m.scaled(self._part(p, index, used), p.coef)]
        return terms if expr.shape or len(terms) < 2 else self._with_groups(terms)

    def listed(self, expr: Expr, used: Letters) -> Sum:
        with suppress(NeedsIndex):
            if long_axes(expr.shape):
                return self.whole(expr, used)
            return self.entry(expr, whole_index(expr.shape), used)
        index = self.letters(expr, used)
        return vector(subscripted(m.bracket(m.source(self.entry(expr, index, used))), index))

    def letters(
        self, expr: Expr, used: Letters, given: dict[int, str | None] | None = None
    ) -> Index:
        """Return an index for `expr`, with a fresh letter for each axis that is not `given`."""
        index: list[str | None] = []
        used = used | {letter for letter in (given or {}).values() if letter}
        for axis, length in enumerate(expr.shape):
            if given and axis in given:
                index.append(given[axis])
            elif length in (FEATURES, 1):
                index.append("" if length == 1 else None)
            else:
                spare = (f"l_{{{k}}}" for k in count(1))
                choices = chain(self._usual_letters(expr, axis), "lmjk", spare)
                free = (x for x in choices if x not in used and x not in self.glossary.taken)
                index.append(next(x for x in free if x not in index))
        return tuple(index)

    def kernel(self, a: Datum | Points, i: str | None, b: Datum | Points, j: str | None) -> Factor:
        """Return the inner product of two points."""
        if isinstance(a, Points) and isinstance(b, Points):
            return Factor(Rank.VECTOR, self.glossary.kernel(a, i, b, j))
        return m.dot(m.transposed(vector(self._row(a, i))), vector(self._row(b, j)))[0].factors[0]

    def total(self, expr: Expr, used: Letters) -> Sum:
        found = self.parts(expr)
        (coef, step, rest, _), *others = found
        if isinstance(step, Selection) and not others and len(rest.shape) == 1:
            if step.transposed or (members := _distinct(step)) is None:
                return self._total_by_letters(expr, used)
            (i,) = self.letters(rest, used)
            over = self.glossary.membership(members, step.length, str(i))
            return m.scaled(m.summed(self.entry(rest, (i,), used), over), coef)
        is_cost = isinstance(step, Scale) and rest.per_feature and rest.bare and not others
        if expr.is_affine and (self.prefers_matrices or (is_cost and len(rest.shape) == 1)):
            with suppress(NeedsIndex):
                return [
                    t for p in found for t in m.scaled(self._total_whole(p, expr, used), p.coef)
                ]
        return self._total_by_letters(expr, used)

    def _with_groups(self, terms: Sum) -> Sum:
        """Write ‖x₁:₂‖ + ‖x₃:₅‖ as a Σ over groups."""
        result: Sum = []
        sources = [m.source([term._replace(coef=1.0)]) for term in terms]
        for k, formula, groups in self.glossary.grouped(sources, [term.coef for term in terms]):
            summed = m.summed(m.single(Rank.BRACKET, formula), groups)
            result += m.scaled(summed, terms[k].coef) if groups else [terms[k]]
        return result

    def _total_by_letters(self, expr: Expr, used: Letters) -> Sum:
        index = self.letters(expr, used)
        return m.summed(self.entry(expr, index, used), *filter(None, index))

    def _total_whole(self, part: Summand, expr: Expr, used: Letters) -> Sum:
        """Return cᵀx, tr(M), 𝟏ᵀx or 𝟏ᵀM𝟏."""
        _, step, rest, _ = part
        if isinstance(step, Scale) and step.at and not step.divide and not is_uniform(rest):
            return self.inner_product(self.factor(step), rest, used)
        if isinstance(step, Gather) and len(step.shape) == 1 and is_diagonal(step):
            return m.as_scalar(applied("tr", self.whole(rest, used)))
        if len(long_axes(expr.shape)) > 2:
            raise NeedsIndex
        written, ones = self.whole_part(part, used), vector(r"\mathbf{1}")
        written = m.matmul(written, ones) if len(long_axes(expr.shape)) == 2 else written
        return m.dot(vector(r"\mathbf{1}^\top"), written)

    def _usual_letters(self, expr: Expr, axis: int) -> str:
        """i runs over points or constraints, j over features or variables, and k over classes."""
        length, n_points = expr.shape[axis], self.glossary.notation.n_points
        if not n_points:
            return "jk" if length in self.glossary.widths or axis else "ijk"
        if length == n_points and (axis or not expr.per_feature):
            return "ijl"
        return "kl" if axis else "jl" if expr.per_feature else "lm"

    def _part(self, part: Summand, index: Index, used: Letters) -> Sum:
        _, step, inner, leaf = part
        match step:
            case None:
                return self._leaf(leaf, index, used)
            case Scale():
                return self._scaled(step, inner, index, used)
            case MatMul(matrix, transposed, _):
                if self.prefers_matrices and (written := self._row_of_product(part, index, used)):
                    return written
                write = self._combination if transposed else self._scores
                return write(matrix, inner, index, used)
            case Scatter(gather) if not long_axes(gather.source) and long_axes(gather.shape):
                return self.total(inner, used)
            case Gather() if self.has_names(step):
                return self.entry(inner, self._gathered(step, index), used)
            case Scatter(gather) if self.has_names(gather):
                return self.scattered(gather, inner, index, used)
            case Gather() if (
                len(long_axes(step.source)) == 1
                and varying_axes(step) == {0, 1}
                and len(index) == 2
                and None in index
            ):
                return self.group(step, inner, index, used)
            case Stacking(pieces, None) if (place := "".join(map(str, index))).isdecimal():
                if not any(long_axes(piece.shape) for piece in pieces):
                    return self.listed(pieces[int(place) - 1], used)
            case Stacking(pieces, int(axis)) if index[axis] is None:
                at = (
                    tuple(index[1 - axis] if i is None else i for i in whole_index(e.shape))
                    for e in pieces
                )
                entries = (self.entry(e, own, used) for e, own in zip(pieces, at, strict=True))
                return vector(m.bracket(", ".join(map(m.source, entries))))
            case Selection(transposed=True) if len(index) == 1 and index[0] and is_uniform(inner):
                if (members := _distinct(step)) is not None:
                    condition = self.glossary.membership(members, step.length, index[0])
                    indicator = Factor(Rank.BRACKET, f"[{condition}]")
                    return m.times(self.entry(inner, ("",), used), indicator)
        return entry_of(self.selected(part, used), index)

    def _leaf(self, leaf: Variable | Atom | Datum | None, index: Index, used: Letters) -> Sum:
        if leaf is None:
            return [Monomial()]
        if isinstance(leaf, Atom):
            return self.atom(leaf, index, used)
        if isinstance(leaf, Variable):
            is_class = leaf.per_feature and index[:1] == (None,)  # its weights are plainly wₖ
            name = self.glossary.variable(leaf, index if is_class else dotted(index))
            rank = Rank.VARIABLE
        else:
            name = self.glossary.constant(leaf, index)
            rank = Rank.LABEL if leaf is self.glossary.constants.y else Rank.DATA
        return m.single(Rank.VECTOR if None in index else rank if any(index) else Rank.SCALAR, name)

    def _row(self, matrix: Datum | Points, i: str | None, j: str | None = None) -> str:
        if isinstance(matrix, Points):
            return self.glossary.feature(matrix, i)
        return self.glossary.constant(matrix, (i, j))

    def _row_of_product(self, part: Summand, index: Index, used: Letters) -> Sum | None:
        """Return (Aᵀu)ⱼ or (Kβ)ᵢ. An entry of Ax is left to be written as aᵢᵀx."""
        assert isinstance(part.step, MatMul)
        is_gram = isinstance(part.step.matrix, Points) and self.expansions(part.inner)
        if part.step.transposed or is_gram or not long_axes(part.step.shape):
            with suppress(NeedsIndex):
                written = self.whole_part(part, used)
                return entry_of(written, index) if long_axes(part.step.shape) else written
        return None

    def _combination(self, matrix: Datum | Points, c: Expr, index: Index, used: Letters) -> Sum:
        """Σᵢ cᵢxᵢ, or its entry Σᵢ cᵢxᵢⱼ."""
        inner = self.letters(c, used, dict(enumerate(index[1:], start=1)))
        rank = Rank.LABEL if None in index[1:] else Rank.VECTOR
        row = Factor(rank, self._row(matrix, inner[0], index[0]))
        return m.summed(m.times(self.entry(c, inner, used), row), *filter(None, inner[:1]))

    def _scores(self, matrix: Datum | Points, w: Expr, index: Index, used: Letters) -> Sum:
        """Write wᵀxᵢ. If w is itself Σcⱼφ(xⱼ), write ΣcⱼK(xᵢ, xⱼ)."""
        i, columns = index[0], dict(enumerate(index[1:], start=1))
        if i is None:
            raise NeedsIndex
        is_points = self.glossary.is_points(matrix)
        if is_points and (sets := self.expansions(w)):
            (points, c), *others = sets
            if (
                not others
                and isinstance(points, Points)
                and points is matrix
                and is_beta(points, c)
            ):
                K = vector(self.glossary.gram(points, points))
                return entry_of(m.matmul(K, self.whole(c, used)), index)
            terms: Sum = []
            for points, c in sets:
                inner = self.letters(c, used, columns)
                term = m.times(self.entry(c, inner, used), self.kernel(matrix, i, points, inner[0]))
                terms += m.summed(term, *filter(None, inner[:1]))
            return terms
        if w.shape[0] != 1 and (is_points or w.per_feature or self.prefers_matrices):
            with suppress(NeedsIndex):
                row = vector(self._row(matrix, i))
                if None in index:
                    return m.matmul(self.whole(w, used, transpose=True), row)
                weights = self.entry(w, (None, *index[1:]), used)
                weights = vector(m.bracket(m.source(weights))) if weights[0].sums else weights
                first, second = (weights, row) if is_points else (row, weights)
                return m.dot(m.transposed(first), second)
        inner = self.letters(w, used, columns)
        entry = m.single(Rank.DATA, self._row(matrix, i, inner[0]))
        return m.summed(m.product(entry, self.entry(w, inner, used)), *filter(None, inner[:1]))

    def _scaled(self, step: Scale, inner: Expr, index: Index, used: Letters) -> Sum:
        varying = varying_axes(step.at) if step.at else set()
        at = tuple("" if i is None and k not in varying else i for k, i in enumerate(index))
        if None in at:  # a whole vector can only be multiplied by numbers
            if step.divide or not is_uniform(inner):
                raise NeedsIndex
            scalar = self.entry(inner, tuple(i or "" for i in index), used)
            return m.matmul(m.as_scalar(scalar), self.entry(self.factor(step), at, used))
        factor = self.entry(self.factor(step), at if step.at else (), used)
        terms = self.entry(inner, index, used)
        if step.divide:
            return m.over(terms, factor)
        return m.product(m.as_scalar(factor), terms, Rank.VECTOR if None in index else Rank.BRACKET)

    def _gathered(self, gather: Gather, index: Index) -> Index:
        """Return the index into a `Gather`'s source."""
        found = coordinates(gather)
        kept = [c.axes[0] for c in found if c.is_plain]
        if any(i is None and kept.count(axis) != 1 for axis, i in enumerate(index)):
            raise NeedsIndex
        return tuple(
            _coordinate(c, index) if length > 1 else ""
            for c, length in zip(found, gather.source, strict=True)
        )

    def scattered(self, gather: Gather, inner: Expr, index: Index, used: Letters) -> Sum:
        """Sum over the entries of `inner` that the gather would have taken from `index`."""
        given: dict[int, str | None] = {}
        others = []
        for c, length, letter in zip(coordinates(gather), gather.source, index, strict=True):
            if c.is_plain and c.axes[0] not in given:
                given[c.axes[0]] = letter
            elif length > 1:
                others.append((c, letter))
        if any(letter is None for _, letter in others):
            raise NeedsIndex
        own = self.letters(inner, used, given)
        terms = self.entry(inner, own, used)
        for c, letter in others:
            if (place := _coordinate(c, own)) is None:
                raise NeedsIndex
            if not (place + str(letter)).isdecimal():
                terms = m.times(terms, Factor(Rank.BRACKET, f"[{place} = {letter}]"))
            elif place != letter:
                return []
        return m.summed(terms, *(i for axis, i in enumerate(own) if i and axis not in given))


def entry_of(whole: Sum, index: Index) -> Sum:
    """Return an entry, a row or a column of what is written whole."""
    if not any(index):
        return whole
    coef, rest = m.split_number(whole)
    written = subscripted(m.tight(rest, "_^"), dotted(index))
    return m.scaled(m.single(Rank.VECTOR if None in index else Rank.VARIABLE, written), coef)


def is_beta(points: Datum | Points, c: Expr) -> bool:
    """Return whether Φᵀc keeps its matrix form, as in βᵀKβ, even in the form "sums"."""
    is_vector = isinstance(c.bare, Variable) and whole_index(c.shape) == (None,)
    return (
        is_vector
        and isinstance(points, Points)
        and bool(points.space.matrix or getattr(c.bare, "name", "") == "beta")
    )


def _coordinate(coordinate: Coordinate, index: Index) -> str | None:
    letters = [index[axis] for axis in coordinate.axes]
    if coordinate.is_plain:
        return letters[0]
    if None in letters:
        raise NeedsIndex
    return subscripted("y", letters) if letters else str(coordinate.table + 1)


def _distinct(selection: Selection) -> np.ndarray | None:
    """Return the entries that it takes, if it takes each once and does nothing else."""
    table = selection.picks[0][1]
    return table if len(selection.picks) == 1 and len(np.unique(table)) == len(table) else None
