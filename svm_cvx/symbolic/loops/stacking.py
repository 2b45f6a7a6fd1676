"""Write expressions that have one pattern as a single expression, with a row for each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.sum import Sum
from scipy import sparse

from svm_cvx.core.arrays import Indices, Matrix, dense
from svm_cvx.core.data.function import Scores
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.symbolic.expressions.array_table import equal_arrays
from svm_cvx.symbolic.expressions.linear_maps import Shape, positions
from svm_cvx.symbolic.loops.layout import (
    acts_on_entries,
    gathered,
    picked,
    reshaped,
    transposed,
    unpromoted,
    with_args,
)
from svm_cvx.symbolic.loops.patterns import is_constant_term, is_numbers, is_pick, summands
from svm_cvx.symbolic.loops.rowwise import NotStackableError, by_rows, is_squared_norm

# xᵢᵀw_k is picked from the product XW if W has at most this many columns, such as one for each
# class. With more, most of that product would be unused.
_MAX_CLASSES = 100


class Stack(NamedTuple):
    """m expressions as one.

    If they are all the same, `shared` is true and `expr` is the first. Otherwise row i of `expr`
    is expression i, flattened by rows, and m scalars make a vector.
    """

    expr: Any
    shared: bool = False


class Stacker:
    """Stacks the `m` members of one loop. It notes what varies, which tells the loop's order."""

    def __init__(self, m: int) -> None:
        self.m = m
        self.indices: list[Indices] = []  # such as the i of each xi[i]
        self.matrices: list[Matrix] = []  # such as the rows X[i]
        self.grid: Shape | None = None  # the matrix whose entries a double loop runs over

    def rows(self, members: Sequence[Any], shape: Shape | None = None) -> Any:
        """Return a row for each member, after it is broadcast to `shape`."""
        own = members[0].shape
        shape = own if shape is None else shape
        e = self._broadcast(self.stack(members), own, shape)
        return e if e.ndim else cp.promote(e, self._shape(math.prod(shape)))

    def stack(self, members: Sequence[Any]) -> Stack:
        """Stack expressions of one pattern."""
        first = members[0]
        if all(e is first for e in members):
            return Stack(first, shared=True)
        if any(isinstance(e, AddExpression) for e in members):
            return self._entrywise(members, _aligned_terms(members))
        if isinstance(first, Scores) or is_numbers(first):
            return self._leaves(members)
        if is_pick(first):
            return self._picks(members)
        if is_squared_norm(first):
            vectors = self.stack([e.args[0].args[0] for e in members])
            atom = cp.sum_squares(first.args[0].args[0])
            return Stack(first, True) if vectors.shared else Stack(by_rows(atom, vectors.expr))
        columns = list(zip(*(e.args for e in members), strict=True))
        if acts_on_entries(first):
            return self._entrywise(members, columns)
        if isinstance(first, MulExpression):
            return self._product(first, *columns)
        if isinstance(first, Sum) and _is_inner_product(first, members):
            return self._product(first, *zip(*(e.args[0].args for e in members), strict=True))
        args = [self.stack(column) for column in columns]
        if all(arg.shared for arg in args):
            return Stack(first, shared=True)
        if first.size == 1 and all(map(_is_sum_of_scalars, members)):
            terms = zip(*(e.args[0].args for e in members), strict=True)
            return Stack(AddExpression([self.rows(column) for column in terms]))
        if isinstance(first, Hstack) and first.ndim == 1:
            blocks = (reshaped(self.rows(column), (self.m, column[0].size)) for column in columns)
            return Stack(reshaped(cp.hstack(list(blocks)), self._shape(first.size)))
        if not all(arg.shared for arg in args[1:]):
            raise NotStackableError
        return Stack(by_rows(first, args[0].expr))

    def _shape(self, size: int) -> Shape:
        return (self.m,) if size == 1 else (self.m, size)

    def _leaves(self, members: Sequence[Any]) -> Stack:
        """Stack constants, or a function's values at the rows that it was given."""
        first = members[0]
        values = [e.rows if isinstance(e, Scores) else e.value for e in members]
        if all(value is values[0] or equal_arrays(value, values[0]) for value in values):
            return Stack(first, shared=True)
        if any(map(sparse.issparse, values)):
            flat = [sparse.csr_array(value.reshape((1, -1))) for value in values]
            matrix = sparse.vstack(flat, format="csr")
        else:
            matrix = np.array(values).reshape(self.m, -1)
        self.matrices.append(matrix)
        if isinstance(first, Scores):
            points = matrix.reshape((-1, first.rows.shape[1]))
            whole = Scores(first.function, points.tocsr() if sparse.issparse(points) else points)
        else:
            whole = cp.Constant(matrix)
        return Stack(reshaped(whole, self._shape(first.size)))

    def _picks(self, members: Sequence[Any]) -> Stack:
        source, index = self.stack([e.args[0] for e in members]), picked(members)
        if not source.shared:
            starts = np.arange(self.m)[:, None] * members[0].args[0].size
            index = starts + index
        elif (index == index[0]).all():
            return Stack(members[0], shared=True)
        else:
            self._note(index, source.expr.shape)
        return Stack(gathered(source.expr, index.reshape(self._shape(members[0].size))))

    def _note(self, index: Indices, source: Shape) -> None:
        """Note the positions that the members pick from an array of shape `source`."""
        is_grid = len(source) == 2 and 1 not in source and index.size == self.m == math.prod(source)
        if is_grid and not self.grid and len(np.unique(index)) == self.m:
            self.grid = source
            self.indices.insert(0, index[:, 0])
        else:
            self.indices.append(index[:, 0])

    def _entrywise(self, members: Sequence[Any], columns: Sequence[Sequence[Any]]) -> Stack:
        first, args = members[0], [self.stack(column) for column in columns]
        if all(arg.shared for arg in args):
            return Stack(first, shared=True)
        pairs = zip(args, columns, strict=True)
        rows = [self._broadcast(arg, column[0].shape, first.shape) for arg, column in pairs]
        atom = next((e for e in members if isinstance(e, AddExpression)), first)
        return Stack(with_args(atom, rows))

    def _broadcast(self, stack: Stack, own: Shape, shape: Shape) -> Any:
        """Broadcast each member from its `own` shape. A shared scalar stays a scalar."""
        if stack.shared and not (scalar := unpromoted(stack.expr)).ndim:
            return scalar
        size = math.prod(own)
        if not stack.shared and size == math.prod(shape):
            return stack.expr
        starts = np.arange(self.m)[:, None] * (0 if stack.shared else size)
        index = starts + np.broadcast_to(positions(own), shape).ravel()
        return gathered(stack.expr, index.reshape(self._shape(math.prod(shape))))

    def _product(self, first: Any, lefts: Sequence[Any], rights: Sequence[Any]) -> Stack:
        """Stack products of a p × q and a q × r matrix, either of which may be a vector."""
        left, right = self.stack(lefts), self.stack(rights)
        if left.shared and right.shared:
            return Stack(first, shared=True)
        if not all(0 < e.ndim < 3 for e in (lefts[0], rights[0])):
            raise NotStackableError
        q = lefts[0].size if isinstance(first, Sum) else lefts[0].shape[-1]
        m, p, r = self.m, lefts[0].size // q, rights[0].size // q
        if right.shared:
            shape = (q, r) if r > 1 else (q,)
            whole = reshaped(left.expr, (m * p, q)) @ reshaped(right.expr, shape)
        elif left.shared and r == 1 and p == 1:
            whole = reshaped(right.expr, (m, q)) @ reshaped(left.expr, (q,))
        elif left.shared and r == 1:
            whole = (left.expr @ transposed(reshaped(right.expr, (m, q)))).T
        elif p == r == 1:
            whole = self._inner_products(left.expr, right.expr, lefts, rights)
        elif is_numbers(lefts[0]):  # such as the Aₜxₜ of a system that changes with time
            blocks = [
                sparse.kron(sparse.coo_array(e.value.reshape((p, q))), sparse.eye_array(r))
                for e in lefts
            ]
            whole = sparse.block_diag(blocks, format="csr") @ reshaped(right.expr, (m * q * r,))
        else:
            raise NotStackableError
        return Stack(reshaped(whole, self._shape(p * r)))

    def _inner_products(
        self, left: Any, right: Any, lefts: Sequence[Any], rights: Sequence[Any]
    ) -> Any:
        """Return the inner product of each row of `left` with that row of `right`."""
        if left.ndim == 1:
            return cp.multiply(left, right)
        points, members = (left, rights) if is_numbers(left) else (right, lefts)
        if is_numbers(points) and (found := _columns_of_one_matrix(members)):
            W, k = found
            X = points.value.tocsr() if sparse.issparse(points.value) else points.value
            first, i = distinct_rows(X)
            scores = cp.Constant(X[first]) @ W
            self._note(np.c_[i * W.shape[1] + k], scores.shape)
            return scores[i, k]
        return cp.sum(cp.multiply(left, right), axis=1)


def _columns_of_one_matrix(members: Sequence[Any]) -> tuple[Any, Indices] | None:
    """Return the W and the k for which member i is column k[i] of W, if there are such."""
    W = members[0].args[0] if is_pick(members[0]) else None
    if W is None or W.ndim != 2 or not all(is_pick(e) and e.args[0] is W for e in members):
        return None
    index = picked(members)
    for matrix, places in [(W, positions(W.shape)), (W.T, positions(W.shape).T)]:
        if matrix.shape[0] == index.shape[1] and matrix.shape[1] <= _MAX_CLASSES:
            k = np.searchsorted(places[0], index[:, 0]).clip(max=matrix.shape[1] - 1)
            if np.array_equal(places.T[k], index):
                return matrix, k
    return None


def _aligned_terms(members: Sequence[Any]) -> list[Sequence[Any]]:
    """Return the first term of every sum, then the second, and so on."""
    terms = [summands(e) for e in members]
    if len({tuple(map(_constant_shapes, each)) for each in terms}) > 1:
        # Some have lost a term that was 0, so give each exactly one constant.
        for each in terms:
            values = [dense(term.value) for term in each if is_constant_term(term)]
            constant = cp.Constant(sum(values, np.zeros(members[0].shape)))
            each[:] = [*(term for term in each if not is_constant_term(term)), constant]
    return list(zip(*terms, strict=True))


def _constant_shapes(term: Any) -> tuple[Shape, ...]:
    """Return the shape of a constant term after and before any broadcast. Others have none."""
    return tuple(e.shape for e in (term, *term.args)) if is_constant_term(term) else ()


def _is_sum_of_scalars(e: Any) -> bool:
    """Return whether `e` is cp.sum(cp.hstack(scalars))."""
    return (
        isinstance(e, Sum)
        and isinstance(e.args[0], Hstack)
        and len(e.args[0].args) == e.args[0].size
    )


def _is_inner_product(total: Any, members: Sequence[Any]) -> bool:
    """Return whether each member is sum(multiply(a, b)), which is the product aᵀb."""
    products = [e.args[0] for e in members]
    if total.size > 1 or not all(isinstance(e, cp.multiply) for e in products):
        return False
    return all(arg.ndim == 1 and arg.shape == products[0].shape for arg in products[0].args)
