"""Rearrange CVXPY expressions as a person would, with no atom that need not be there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise

from svm_cvx.core.arrays import Indices, dense
from svm_cvx.symbolic.expressions.linear_maps import Shape, positions
from svm_cvx.symbolic.loops.patterns import is_numbers, is_pick


def acts_on_entries(e: Any) -> bool:
    """Return whether each entry of `e` depends on that entry of its arguments alone."""
    return isinstance(e, Elementwise | AddExpression | NegExpression | cp.multiply | DivExpression)


def with_args(e: Any, args: list[Any]) -> Any:
    """Return an atom that acts on entries, on other arguments. CVXPY broadcasts the scalars."""
    if isinstance(e, AddExpression):
        return sum(args[1:], args[0])
    return args[0] / args[1] if isinstance(e, DivExpression) else e.copy(args)


def unpromoted(e: Any) -> Any:
    """Return the scalar that `e` repeats, or else `e`."""
    while is_pick(e) and e.args[0].size == 1:
        e = e.args[0]
    return reshaped(e, ()) if e.size == 1 else e


def reshaped(e: Any, shape: Shape) -> Any:
    """Reshape by rows. Numbers stay a constant, so that the reader can recognise X in them."""
    if e.shape == shape:
        return e
    if is_numbers(e):
        return cp.Constant((e.value if len(shape) == 2 else dense(e.value)).reshape(shape))
    return cp.reshape(e, shape, order="C")


def gathered(e: Any, index: Indices) -> Any:
    """Return the entries of `e` at the flat positions `index`."""
    if index.size == e.size:
        if np.array_equal(index.ravel(), np.arange(e.size)):
            return reshaped(e, index.shape)
        if np.array_equal(index, positions(e.shape).T):
            return e.T
    return (e if e.ndim == 1 else cp.vec(e, order="C"))[index]


def picked(picks: Sequence[Any]) -> Indices:
    """Return a row for each of `picks` (see `is_pick`): the flat positions that it selects."""
    places = positions(picks[0].args[0].shape)
    return np.array([np.ravel(e.numeric([places])) for e in picks], dtype=np.intp)


def on_grid(e: Any, shape: Shape | None) -> Any:
    """Reshape a vector to `shape`, if one is given. For an elementwise atom, do its operands."""
    if shape is None or not e.ndim:
        return e
    if acts_on_entries(e) and any(unpromoted(arg).ndim for arg in e.args):
        return with_args(e, [on_grid(unpromoted(arg), shape) for arg in e.args])
    return gathered(e.args[0], picked([e]).reshape(shape)) if is_pick(e) else reshaped(e, shape)


def is_transposed(e: Any) -> bool:
    """Return whether a matrix is a transpose, or an elementwise function of one."""
    if e.ndim != 2:
        return False
    return any(map(is_transposed, e.args)) if acts_on_entries(e) else isinstance(e, cp.transpose)


def transposed(e: Any) -> Any:
    """Return eᵀ, with the transposition moved inside whatever acts on entries."""
    if e.ndim < 2:
        return e
    if isinstance(e, cp.transpose):
        return e.args[0]
    if is_numbers(e):
        return cp.Constant(e.value.T)
    if acts_on_entries(e) and any(unpromoted(arg).ndim for arg in e.args):
        return with_args(e, [transposed(unpromoted(arg)) for arg in e.args])
    return e.T
