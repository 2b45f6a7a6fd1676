"""Write what semidefinite programs are made of: block matrices, and lists of tr(AᵢX)."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

import numpy as np

from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, Scale, Scatter, positions
from svm_cvx.symbolic.expressions.terms import Expr, Term
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.index_notation import IndexWriter, entry_of
from svm_cvx.symbolic.latex.layout import UNBREAKABLE, width
from svm_cvx.symbolic.latex.matrix_notation import Index, Letters, NeedsIndex, applied, vector
from svm_cvx.symbolic.latex.monomials import Rank, Sum
from svm_cvx.symbolic.latex.selections import Summand

# A matrix with more blocks than this along a side is written as a sum.
_MOST_BLOCKS = 5


class BlockWriter(IndexWriter):
    """Writes those two, and leaves all else to the layers below."""

    def whole(self, expr: Expr, used: Letters, transpose: bool = False) -> Sum:
        rows = [" & ".join(self._block(e, used) for e in row) for row in _blocks(expr)]
        if not rows or max(map(width, rows)) > UNBREAKABLE:
            return super().whole(expr, used, transpose)
        body = r" \\ ".join(rows)
        return vector(rf"\begin{{bmatrix}} {body} \end{{bmatrix}}" + r"^\top" * transpose)

    def whole_part(self, part: Summand, used: Letters, transpose: bool = False) -> Sum:
        if not (found := _family(part)):
            return super().whole_part(part, used, transpose)
        A, operand, shape, is_transposed = found
        if len(operand.shape) == 2:
            raise NeedsIndex
        (i,) = self.letters(operand, used)  # the adjoint, ΣνᵢAᵢ
        name = vector(self.glossary.family(A, shape, str(i)))
        name = m.transposed(name) if is_transposed != transpose else name
        return m.summed(m.matmul(m.as_scalar(self.entry(operand, (i,), used)), name), str(i))

    def _block(self, e: Expr, used: Letters) -> str:
        if e.shape == (1, 1) or not e.terms:
            return m.source(self.entry(e, ("", ""), used))
        return m.source(self.whole(e, used, transpose=e.shape[0] == 1))

    def _part(self, part: Summand, index: Index, used: Letters) -> Sum:
        if not (found := _family(part)):
            return super()._part(part, index, used)
        A, X, shape, is_transposed = found
        if len(X.shape) == 1:
            return entry_of(self.whole_part(part, used), index)
        if not index[0]:
            raise NeedsIndex
        name, written = self.glossary.family(A, shape, index[0]), self.listed(X, used)
        if is_transposed:
            return m.as_scalar(applied("tr", m.matmul(vector(name), written)))
        return m.single(Rank.BRACKET, rf"\langle {name}, {m.source(written)} \rangle")


def _family(part: Summand) -> tuple[Datum, Expr, tuple[int, ...], bool] | None:
    """Recognise X ↦ (⟨Aᵢ, X⟩)ᵢ or its adjoint, where row i of a matrix A lists the entries of Aᵢ.

    Return A, the operand, the shape of Aᵢ, and whether it is Xᵀ that stands in the product.
    """
    match part.step, part.inner.terms:
        case Scatter(outer), [
            Term(coef, (Scale(A, Gather(is_identity=True), False), Gather() as inner, *rest), leaf)
        ] if len(A.shape) == 2 and not A.name and not A.formula:
            lines, entries = sorted((outer, inner), key=lambda gather: len(gather.source))
        case _:
            return None
    if len(entries.source) != 2 or not np.array_equal(lines.index, np.indices(A.shape)[0]):
        return None
    for is_transposed in False, True:
        order = positions(entries.source).T if is_transposed else positions(entries.source)
        if order.size == A.shape[1] and (entries.index == order.ravel()).all():
            operand = Expr(inner.source, (Term(coef, tuple(rest), leaf),))
            return (A, operand, order.shape, is_transposed) if len(lines.source) == 1 else None
    return None


def _blocks(expr: Expr) -> list[list[Expr]]:
    """Return the rows of blocks of a square matrix, if each term fills one block. Else []."""
    if len(expr.shape) != 2 or expr.shape[0] != expr.shape[1]:
        return []
    found: dict[tuple[int, int, int, int], Expr] = {}
    for term in expr.terms:  # applied afresh, a stack of stacks becomes one map
        coef, maps, leaf = reduce(Term.through, reversed(term.maps), term._replace(maps=()))
        k = sum(isinstance(step, Scale) and step.at is None for step in maps)
        if k == len(maps) or not isinstance(placing := maps[k], Scatter):
            return []
        index = placing.gather.index
        (top, bottom), (left, right) = (
            (i.min(), i.max() + 1) for i in np.divmod(index, expr.shape[1])
        )
        places = positions(expr.shape)[top:bottom, left:right]
        if not np.array_equal(np.sort(index, axis=None), places.ravel()):
            return []
        block = Expr(index.shape, (Term(coef, maps[:k] + maps[k + 1 :], leaf),))
        block = block.through(
            Gather(np.argsort(index, axis=None).reshape(places.shape), index.shape)
        )
        key = top, bottom, left, right
        found[key] = found.get(key, Expr(places.shape)) + block
    rows, columns = (
        list(pairwise(sorted({0, expr.shape[0], *(n for key in found for n in key[k : k + 2])})))
        for k in (0, 2)
    )
    is_grid = all(key[:2] in rows and key[2:] in columns for key in found)
    if (
        not is_grid
        or len(found) < 2
        or not all(1 < len(e) <= _MOST_BLOCKS for e in (rows, columns))
    ):
        return []
    return [[found.get((a, b, c, d), Expr((b - a, d - c))) for c, d in columns] for a, b in rows]
