"""Write what picks entries as a slice, a stack or a named matrix, never as a map of indices."""

from __future__ import annotations

import numpy as np

from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, MatMul, Scatter, positions
from svm_cvx.symbolic.expressions.terms import Expr
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.glossary import dotted
from svm_cvx.symbolic.latex.matrix_notation import (
    Index,
    Letters,
    MatrixWriter,
    long_axes,
    vector,
)
from svm_cvx.symbolic.latex.monomials import Sum
from svm_cvx.symbolic.latex.selections import Selection, Stacking, Summand, submatrix
from svm_cvx.symbolic.latex.symbols import symbol


class SelectionWriter(MatrixWriter):
    """Writes the maps that pick entries."""

    def selected(self, part: Summand, used: Letters) -> Sum:
        match part.step:
            case Stacking(pieces, axis):
                listed = ", ".join(m.source(self.listed(piece, used)) for piece in pieces)
                return vector(
                    m.bracket(listed) if axis is None else f"[{listed}]" + r"^\top" * (axis == 0)
                )
            case Selection() as selection:
                return self._selection(selection, part.inner, used)
            case Gather() as gather if found := submatrix(gather):
                subsets = map(self.glossary.subset, (c.table for c in found), gather.source)
                whole = m.tight(self.listed(part.inner, used), "_^")
                written = vector(f"{whole}_{{{','.join(subsets)}}}")
                return m.transposed(written) if found[0].axes == (1,) else written
            case Gather() as gather if gather.rearranges and (
                written := self._reshaped(gather, part.inner, used)
            ):
                return written
        other = part.step.gather if isinstance(part.step, Scatter) else part.step
        assert isinstance(other, Gather)
        name = vector(self.glossary.rearrangement(other))
        name = name if other is part.step else m.transposed(name)
        return vector(m.source(name) + m.bracket(m.source(self.listed(part.inner, used))))

    def group(self, gather: Gather, inner: Expr, index: Index, used: Letters) -> Sum:
        """Return a row, or a column, of a matrix that holds groups of a vector's entries."""
        members = gather.index if index[0] else gather.index.T
        name = self.glossary.groups(members, max(gather.source))
        operand = m.tight(self.listed(inner, used), "_^")
        return vector(f"{operand}_{{{symbol(name, index)}}}")

    def _reshaped(self, gather: Gather, inner: Expr, used: Letters) -> Sum:
        """Return vec(M), which lists M column by column, or its inverse mat(v), if it is one."""
        flattens = len(long_axes(gather.shape)) == 1
        order = gather if flattens else gather.adjoint()  # from the matrix to the vector
        assert isinstance(order, Gather)
        if len(order.source) != 2 or len(long_axes(order.shape)) != 1:
            return []
        written, places = self.listed(inner, used), positions(order.source)
        applied = self.glossary.applied
        if np.array_equal(order.index.ravel(), places.T.ravel()):
            return applied("vec" if flattens else "mat", written)
        if np.array_equal(order.index.ravel(), places.ravel()):
            return (
                applied("vec", m.transposed(written))
                if flattens
                else m.transposed(applied("mat", written))
            )
        return []

    def _selection(self, step: Selection, inner: Expr, used: Letters) -> Sum:
        """Return Dz or Sᵀz, or else z_I. Some entries of Xw are X_I w."""
        written, is_matrix = self.listed(inner, used), len(long_axes(inner.shape)) == 2
        if step.transposed or len(step.picks) > 1:
            name, on_right = vector(self.glossary.selection(step)), is_matrix and step.axis == 1
            name = m.transposed(name) if step.transposed != on_right else name
            return m.matmul(written, name) if on_right else m.matmul(name, written)
        subset = self.glossary.subset(step.picks[0][1], step.length)
        match self.parts(inner):
            case [Summand(coef, MatMul(Datum() as X, False, _), w)] if (
                1 not in X.shape and not is_matrix
            ):
                rows = m.tight(vector(self.glossary.constant(X)), "_^") + f"_{{{subset}}}"
                return m.matmul(vector(rows), m.scaled(self.listed(w, used), coef))
        index: list[str | None] = [None] * is_matrix
        index.insert(step.axis, subset)
        return vector(f"{m.tight(written, '_^')}_{{{','.join(map(str, dotted(index)))}}}")
