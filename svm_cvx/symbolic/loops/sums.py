"""Vectorise the sums, and the `hstack`s and `vstack`s, that a loop built term by term."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.vstack import Vstack

from svm_cvx.symbolic.loops.layout import is_transposed, on_grid, reshaped, transposed, unpromoted
from svm_cvx.symbolic.loops.order import Matrices, in_order
from svm_cvx.symbolic.loops.patterns import SHORTEST_LOOP, Patterns, arguments, is_numbers, is_pick
from svm_cvx.symbolic.loops.rowwise import NotStackableError
from svm_cvx.symbolic.loops.stacking import Stacker


class Sums:
    """Rewrites expressions.

    `were_typed` tells whether some like parts were written one by one, and so must stay so.
    """

    def __init__(self, data: Matrices, were_typed: Callable[[Sequence[Any]], bool]) -> None:
        self.data, self.were_typed, self.patterns = data, were_typed, Patterns()
        self._done: dict[int, tuple[Any, Any]] = {}  # holds each expression, to keep its id in use

    def vectorised(self, e: Any) -> Any:
        """Return `e` with its loops vectorised. If it has none, that is `e` itself."""
        if not arguments(e):
            return e
        if id(e) not in self._done:
            self._done[id(e)] = self._rewritten(e), e
        return self._done[id(e)][0]

    def _rewritten(self, e: Any) -> Any:
        if isinstance(e, AddExpression) and len(terms := self._terms(e.args)) < len(e.args):
            return AddExpression([self.vectorised(term) for term in terms])
        with suppress(NotStackableError):
            if isinstance(e, Sum) and e.size == 1 and self._is_looped_stack(e.args[0]):
                return self.vectorised(reshaped(self._sum_of_all(e.args[0].args), e.shape))
            if self._is_looped_stack(e):
                return self.vectorised(reshaped(Stacker(len(e.args)).rows(e.args), e.shape))
        args = [self.vectorised(arg) for arg in e.args]
        return e if all(new is old for new, old in zip(args, e.args, strict=True)) else e.copy(args)

    def _is_looped_stack(self, e: Any) -> bool:
        """Return whether `e` puts like expressions one after another."""
        is_by_rows = isinstance(e, Vstack) or (isinstance(e, Hstack) and e.ndim == 1)
        if not is_by_rows or len(e.args) < SHORTEST_LOOP:
            return False
        return len(self.patterns.groups(e.args)) == 1 and not self.were_typed(e.args)

    def _terms(self, terms: Sequence[Any]) -> list[Any]:
        """Replace each group of like terms by its total."""
        if len(terms) < SHORTEST_LOOP:
            return list(terms)
        result = dict(enumerate(terms))
        for group in self.patterns.groups(terms):
            members = [terms[k] for k in group]
            if len(group) >= SHORTEST_LOOP and not self.were_typed(members):
                with suppress(NotStackableError):
                    result[group[0]] = reshaped(self._total(members), members[0].shape)
                    for k in group[1:]:
                        del result[k]
        return list(result.values())

    def _total(self, members: Sequence[Any]) -> Any:
        if all(map(_is_scaled_vector, members)):  # Σ aᵢxᵢ = Xᵀa
            (X, a), *_ = in_order(members, _vectors_and_scales, self.data)
            return transposed(X) @ a
        if members[0].size == 1:
            return self._sum_of_all(members)
        rows, *_ = in_order(members, Stacker.rows, self.data)
        return cp.sum(transposed(rows), axis=1) if is_transposed(rows) else cp.sum(rows, axis=0)

    def _sum_of_all(self, members: Sequence[Any]) -> Any:
        rows, _, grid = in_order(members, Stacker.rows, self.data)
        return _sum_of_entries(on_grid(rows, grid if rows.ndim == 1 else None))


def _is_scaled_vector(e: Any) -> bool:
    """Return whether `e` is a vector of numbers times a scalar expression."""
    if not isinstance(e, cp.multiply) or e.size == 1:
        return False
    vector, scale = _factors(e)
    return (
        is_numbers(vector)
        and vector.shape == e.shape
        and is_pick(scale)
        and scale.args[0].size == 1
    )


def _factors(product: Any) -> list[Any]:
    return list(product.args if is_numbers(product.args[0]) else reversed(product.args))


def _vectors_and_scales(stacker: Stacker, members: Sequence[Any]) -> tuple[Any, Any]:
    vectors, scales = zip(*map(_factors, members), strict=True)
    return stacker.rows(vectors), stacker.rows([scale.args[0] for scale in scales])


def _sum_of_entries(e: Any) -> Any:
    """Return sum(e), with common factors outside, and one sum where there would be two."""
    if isinstance(e, cp.multiply | DivExpression):
        left, right = map(unpromoted, e.args)
        if left.ndim and not right.ndim:
            total = _sum_of_entries(left)
            return total / right if isinstance(e, DivExpression) else total * right
        if isinstance(e, cp.multiply) and right.ndim and not left.ndim:
            return left * _sum_of_entries(right)
    if isinstance(e, AddExpression) and all(unpromoted(term).ndim for term in e.args):
        return AddExpression([_sum_of_entries(term) for term in e.args])
    if isinstance(e, cp.quad_over_lin):
        return cp.quad_over_lin(*e.args)
    if isinstance(e, cp.norm1):
        return cp.norm1(e.args[0])
    return cp.sum(e.args[0] if isinstance(e, Sum) else e)
