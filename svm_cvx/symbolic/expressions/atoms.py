"""The atoms that a derivation itself writes, and the squares, which every SVM has."""

from __future__ import annotations

from functools import partial
from typing import Any

import cvxpy as cp

from svm_cvx.symbolic.expressions.terms import Atom, Expr

# Each squares its first argument. Those with "over" divide by a second, which is not constant.
SQUARES = ("square", "sum_squares", "square_over", "sum_squares_over")


def square(e: Expr) -> Expr:
    """Return e², entry by entry."""
    return Expr.of(Atom("square", (e,), e.shape, cp.square, elementwise=True))


def sum_squares(e: Expr) -> Expr:
    """Return ‖e‖²."""
    return Expr.of(Atom("sum_squares", (e,), (), cp.sum_squares))


def square_over(e: Expr, d: Expr) -> Expr:
    """Return e²/d, entry by entry."""
    if d.is_constant:
        return square(e) / d
    return Expr.of(Atom("square_over", (e, d), e.shape, _square_over, elementwise=True))


def sum_squares_over(e: Expr, d: Expr) -> Expr:
    """Return ‖e‖²/d for a scalar d."""
    if d.is_constant:
        return sum_squares(e) / d
    return Expr.of(Atom("sum_squares_over", (e, d), (), cp.quad_over_lin))


def maximum(*pieces: Expr) -> Expr:
    """Return the largest of several expressions, entry by entry."""
    return Expr.of(Atom("maximum", pieces, pieces[0].shape, cp.maximum, elementwise=True))


def exp(e: Expr) -> Expr:
    """Return exp(e), entry by entry."""
    return Expr.of(Atom("exp", (e,), e.shape, cp.exp, elementwise=True))


def rel_entr(x: Expr, y: Expr) -> Expr:
    """Return x·log(x/y), entry by entry."""
    return Expr.of(Atom("rel_entr", (x, y), x.shape, cp.rel_entr, elementwise=True))


def reduction(name: str, e: Expr, shape: tuple[int, ...], axis: Any) -> Expr:
    """Return "max", "norm1", "norm2" or "norm_inf" of `e` along `axis`, as an array of `shape`."""
    return Expr.of(Atom(name, (e,), shape, partial(_reduce, name, shape, axis), axis=axis))


def _reduce(name: str, shape: tuple[int, ...], axis: Any, e: Any) -> Any:
    e = cp.vec(e, order="C") if axis is None else e
    atoms = {
        "max": lambda: cp.max(e, axis=axis),
        "norm1": lambda: cp.sum(cp.abs(e), axis=axis),
        "norm2": lambda: cp.pnorm(e, 2, axis=axis),
        "norm_inf": lambda: cp.max(cp.abs(e), axis=axis),  # cp.norm_inf has no gradient
    }
    return cp.reshape(atoms[name](), shape, order="C")


def _square_over(e: Any, d: Any) -> Any:
    pairs = zip(cp.vec(e, order="C"), cp.vec(d, order="C"), strict=True)
    return cp.reshape(cp.hstack([cp.quad_over_lin(*pair) for pair in pairs]), e.shape, order="C")
