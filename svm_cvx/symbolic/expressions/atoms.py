"""The atoms that have a form of our own: those that a dual is written with, and the squares."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from inspect import signature
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.symbolic.expressions.terms import Atom, Expr

# Each squares its first argument. Those with "over" divide by a second, which is not constant.
SQUARES = ("square", "sum_squares", "square_over", "sum_squares_over")

# CVXPY writes a fractional power with second-order cones, which solvers meet more accurately than
# power cones. That takes more cones as the denominator grows, so past this we use a power cone.
_LARGEST_DENOMINATOR = 32

_GEO_MEAN_HAS_AXIS = "axis" in signature(cp.geo_mean).parameters  # it depends on CVXPY's version

Exponent = float | Fraction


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


def absolute(e: Expr) -> Expr:
    """Return |e|, entry by entry."""
    return Expr.of(Atom("abs", (e,), e.shape, cp.abs, elementwise=True))


def exp(e: Expr) -> Expr:
    """Return exp(e), entry by entry."""
    return Expr.of(Atom("exp", (e,), e.shape, cp.exp, elementwise=True))


def rel_entr(x: Expr, y: Expr) -> Expr:
    """Return x·log(x/y), entry by entry."""
    return Expr.of(Atom("rel_entr", (x, y), x.shape, cp.rel_entr, elementwise=True))


def log(e: Expr) -> Expr:
    """Return log(e), entry by entry."""
    return Expr.of(Atom("log", (e,), e.shape, cp.log, elementwise=True))


def power(e: Expr, p: Exponent, *, even: bool = False) -> Expr:
    """Return eᵖ for e ≥ 0 or, if `even`, |e|ᵖ for any e.

    The atom is held as eᵖ·1¹⁻ᵖ, which is homogeneous, so its second argument is the constant 1.
    That argument's multiplier is a variable of the dual, unless the Lagrangian multiplies the atom
    by a positive constant.
    """
    args, build = (e, Expr.number(1, e.shape)), partial(_power, p, even)
    return Expr.of(Atom("even_power" if even else "power", args, e.shape, build, True, None, (p,)))


def power_mean(args: Sequence[Expr], exponents: Sequence[Any]) -> Expr:
    """Return Πⱼ args[j]^exponents[j], entry by entry. The exponents add up to 1."""
    build, shape = partial(_power_mean, exponents), args[0].shape
    return Expr.of(Atom("power_mean", tuple(args), shape, build, True, None, tuple(exponents)))


def pnorm(e: Expr, p: Exponent) -> Expr:
    """Return the p-norm of all entries, for 1 < p < ∞."""
    return Expr.of(Atom("pnorm", (e,), (), partial(_pnorm, p), parameters=(p,)))


def spectral(name: str, e: Expr) -> Expr:
    """Return "norm_nuc", "sigma_max", "lambda_max" or "log_det" of a matrix."""
    return Expr.of(Atom(name, (e,), (), cp.normNuc if name == "norm_nuc" else getattr(cp, name)))


def psd(e: Expr, *, symmetric: bool = False) -> Expr:
    """Return the signed distance of a matrix from the semidefinite cone, which is ≤ 0 inside.

    As in CVXPY's `>>`, only the symmetric part counts, unless the matrix must also be `symmetric`.
    This atom stands only as the left side of `psd(e) ≤ 0`, and `build` makes that constraint.
    """
    return Expr.of(Atom("psd", (e,), e.shape[:-2], cp.PSD, parameters=(symmetric,)))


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


def _simple_fraction(p: Exponent) -> Fraction | None:
    """Return p as a fraction of small numbers, if it is one to rounding."""
    fraction = Fraction(p).limit_denominator(_LARGEST_DENOMINATOR)
    small = abs(fraction.numerator) <= _LARGEST_DENOMINATOR
    return fraction if small and np.isclose(float(fraction), float(p), 1e-15, 0) else None


def _power(p: Exponent, even: bool, e: Any, _one: Any) -> Any:
    if even and not e.is_nonneg():
        e = cp.abs(e)
    return cp.power(e, float(p), approx=_simple_fraction(p) is not None)


def _pnorm(p: Exponent, e: Any) -> Any:
    return cp.pnorm(cp.vec(e, order="C"), float(p), approx=_simple_fraction(p) is not None)


def _power_mean(exponents: Sequence[Any], *args: Any) -> Any:
    shape = args[0].shape
    columns = cp.vstack([cp.vec(arg, order="C") for arg in args])
    weights = np.array([np.broadcast_to(np.array(a, float), shape).ravel() for a in exponents])

    def mean(x: Any, own: Any, **axis: int) -> Any:
        fractions = [_simple_fraction(a) for a in own]
        return cp.geo_mean(x, fractions if all(fractions) else own, approx=all(fractions), **axis)

    if _GEO_MEAN_HAS_AXIS and columns.shape[1] > 1 and (weights == weights[:, :1]).all():
        return cp.reshape(mean(columns, weights[:, 0], axis=0), shape, order="C")
    means = [mean(columns[:, k], own) for k, own in enumerate(weights.T)]
    return cp.reshape(cp.hstack(means), shape, order="C")
