"""What each non-linear atom adds to the dual.

A convex atom g that the Lagrangian multiplies by a *weight* λ ≥ 0 is a maximum of linear functions:

    λ·g(e) = max over u of ⟨u, e⟩ − λ·g*(u/λ),

where g* is its convex conjugate. A rule makes the new variable u, adds −λ·g*(u/λ) to the dual's
objective, and requires u to stay where that is finite. The weight can be a constant, with zeros
in it, or an expression of other multipliers. A concave atom has the weight −λ.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from svm_cvx.symbolic.duality.steps import Step
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, positions
from svm_cvx.symbolic.expressions.terms import Atom, Expr


def _maximum(step: Step) -> None:
    """Each piece gets a weight uₖ ≥ 0, and they add up to λ."""
    pieces, weight = step.atom.args, step.weight
    if len(pieces) == 2 and (slope := _multiple(*pieces)):  # max(e, slope·e), as in a pinball loss
        u = step.variable(0, shares=(1, slope))
        step.require("lower", u, ">=", weight * min(1, slope))
        step.require("upper", u, "<=", weight * max(1, slope))
        step.weigh(1, Expr(weight.shape))
        return
    last = next((j for j, piece in enumerate(pieces) if piece.is_constant), len(pieces) - 1)
    total = Expr(weight.shape)
    for j in range(len(pieces)):
        if j != last:
            total += step.variable(j, nonnegative=True)
    step.weigh(last, weight - total)
    step.require("box", total, "<=", weight)


def _max(step: Step) -> None:
    """u ≥ 0 and Σu = λ."""
    step.require("total", step.reduce(step.variable(0, nonnegative=True)), "==", step.weight)


def _sum_largest(step: Step) -> None:
    """0 ≤ u ≤ λ and Σu = kλ."""
    u, (k,) = step.variable(0, nonnegative=True), step.atom.parameters
    step.require("box", u, "<=", step.spread(step.weight))
    step.require("total", step.reduce(u), "==", step.weight * min(k, step.terms_per_result))


def _abs(step: Step) -> None:
    """|u| ≤ λ. This serves the 1-norm too."""
    step.bound_size(step.variable(0, symmetric=True), step.spread(step.weight))


def _dual_norm(name: str) -> Callable[[Step], None]:
    """‖u‖ ≤ λ, in the dual norm `name`."""

    def rule(step: Step) -> None:
        norm = atoms.reduction(
            name, step.variable(0, symmetric=True), step.atom.shape, step.atom.axis
        )
        step.require("norm", norm, "<=", step.weight)

    return rule


def _pnorm(step: Step) -> None:
    """‖u‖_q ≤ λ, where 1/p + 1/q = 1."""
    u, (p,) = step.variable(0, symmetric=True), step.atom.parameters
    step.require("norm", atoms.pnorm(u, p / (p - 1)), "<=", step.weight)


def _dual_matrix_norm(name: str) -> Callable[[Step], None]:
    """‖U‖ ≤ λ. The nuclear norm and the largest singular value are each other's dual norm."""

    def rule(step: Step) -> None:
        step.require("norm", atoms.spectral(name, step.variable(0)), "<=", step.weight)

    return rule


def _psd(step: Step) -> None:
    """For the constraint E ⪰ 0: E gets the weight −Z, where Z ⪰ 0.

    If the constraint itself makes E symmetric, Z's skew part is the multiplier of that.
    """
    Z = step.opposite(0, nonnegative=False)
    step.require_semidefinite(Z, symmetric=not step.atom.parameters[0])


def _lambda_max(step: Step) -> None:
    """U ⪰ 0 with trace λ. CVXPY requires a symmetric argument, so U's skew part is free."""
    U = step.variable(0)
    step.require_semidefinite(U, symmetric=False)
    trace = U.through(Gather(positions(U.shape).diagonal(), U.shape)).total()
    step.require("trace", trace, "==", step.weight)


def _log_det(step: Step) -> None:
    """The matrix gets the weight −U, where U ⪰ 0, and the dual gains λ·(log det(U/λ) + n)."""
    U, weight = step.opposite(0, nonnegative=False), -step.weight
    step.require_semidefinite(U, symmetric=True)
    step.add((atoms.spectral("log_det", U / weight) + Expr.number(U.shape[0])) * weight)


def _square(step: Step) -> None:
    """−u²/(4λ), or −‖u‖²/(4λ)."""
    step.add(-_quadratic(step, step.variable(0, symmetric=True)))


def _square_over(step: Step) -> None:
    """For e²/d: d gets the weight −s, where s ≥ u²/(4λ)."""
    u, s = step.variable(0, symmetric=True), step.opposite(1)
    step.require("cone", _quadratic(step, u), "<=", s)


def _huber(step: Step) -> None:
    """−u²/(4λ), with |u| ≤ 2Mλ."""
    u, (M,) = step.variable(0, symmetric=True), step.atom.parameters
    step.add(-_quadratic(step, u))
    step.bound_size(u, step.weight * M.broadcast(u.shape) * 2)


def _logistic(step: Step) -> None:
    """−u·log(u/λ) − (λ − u)·log((λ − u)/λ), with 0 ≤ u ≤ λ."""
    u, weight = step.variable(0, nonnegative=True), step.weight
    step.require("box", u, "<=", weight)
    step.add(-atoms.rel_entr(u, weight) - atoms.rel_entr(weight - u, weight))


def _exp(step: Step) -> None:
    """u − u·log(u/λ), with u ≥ 0."""
    u = step.variable(0, nonnegative=True)
    step.add(u - atoms.rel_entr(u, step.weight))


def _rel_entr(step: Step) -> None:
    """For x·log(x/y): y gets the weight −s, where s ≥ λ·exp(u/λ − 1)."""
    u, weight, y = step.variable(0), step.weight, step.atom.args[1]
    if y.is_constant and step.is_positive:
        step.add(-atoms.exp(u / weight - Expr.number(1, u.shape)) * weight * y)
    else:
        s = step.opposite(1)
        step.require("cone", u + atoms.rel_entr(weight, s), "<=", weight)


def _log(step: Step) -> None:
    """The argument gets the weight −s, where s ≥ 0, and the dual gains λ + λ·log(s/λ)."""
    s, weight = step.opposite(0), -step.weight
    if step.is_positive:
        step.add(weight + atoms.log(s / weight) * weight)
    else:
        step.add(weight - atoms.rel_entr(weight, s))


def _log_sum_exp(step: Step) -> None:
    """−Σ u·log(u/λ), with u ≥ 0 and Σu = λ."""
    u = step.variable(0, nonnegative=True)
    step.require("total", step.reduce(u), "==", step.weight)
    step.add(-atoms.rel_entr(u, step.spread(step.weight)))


def _power(step: Step) -> None:
    """For ±λ·eᵖ: ±(1 − p)·λ·(u/(|p|λ))^q, where 1/p + 1/q = 1 and u is the size of e's weight.

    Unless λ is a positive constant, the same is said by a power cone, in which the constant 1 has
    the weight −s. Each case is the weighted inequality of arithmetic and geometric means.
    """
    (p,), even = step.atom.parameters, step.atom.name == "even_power"
    weight, size, q = step.weight * (-1 if 0 < p < 1 else 1), float(abs(p)), p / (p - 1)
    u = step.variable(0, symmetric=even) if p > 1 else step.opposite(0)
    if step.is_positive:
        is_signed = even or step.is_nonnegative
        base = (u if is_signed else atoms.maximum(u, Expr(u.shape))) / weight / size
        step.add(atoms.power(base, q, even=even) * step.weight * float(1 - p))
    elif p < 0:
        step.add(_mean([u, weight], [q, 1 - q]))
    elif p < 1:
        step.require("cone", weight, "<=", _mean([u, step.opposite(1)], [p, 1 - p]))
    else:
        bounded = atoms.absolute(u) if even else u
        step.require("cone", bounded, "<=", _mean([weight, step.opposite(1)], [1 / p, 1 / q]))
    if len(step.variables) == 1:
        step.weigh(1, Expr(u.shape))


def _power_mean(step: Step) -> None:
    """For Πeⱼ^aⱼ: each eⱼ gets the weight −sⱼ, where Π(sⱼ/aⱼ)^aⱼ ≥ λ."""
    s = [step.opposite(j) for j in range(len(step.atom.args))]
    step.require("cone", -step.weight, "<=", _mean(s, step.atom.parameters))


def _mean(bases: list[Expr], exponents: Sequence[Any]) -> Expr:
    """Return Π(bⱼ/aⱼ)^aⱼ."""
    divisors = (Expr.constant(Datum(a.shape, a)) if np.ndim(a) else float(a) for a in exponents)
    return atoms.power_mean([b / a for b, a in zip(bases, divisors, strict=True)], exponents)


def _quadratic(step: Step, u: Expr) -> Expr:
    """Return u²/(4λ). Where λ is the constant 0, that is finite only for u = 0."""
    if step.atom.name != "huber":  # whose bound on u sees to that
        step.require_zero_with_weight(u)
    over = atoms.square_over if step.atom.elementwise else atoms.sum_squares_over
    return over(u, step.weight) / 4


def _multiple(first: Expr, second: Expr) -> float:
    """Return the r for which second = r·first, or 0 if there is none."""
    if first.is_constant or not second.terms:
        return 0.0
    ratios = (term.coef / first.terms[0].coef for term in second.terms)
    return next((r for r in ratios if not (second - first * r).terms), 0.0)


class Rule(NamedTuple):
    """`degrees` says how the atom scales: g(s·e, t·d) = s^degrees[0]·t^degrees[1]·g(e, d)."""

    conjugate: Callable[[Step], None]
    degrees: tuple[int, ...] = ()


# By the name of the `Atom`, which for any atom not in `atoms` is its CVXPY class in lower case.
# CVXPY rewrites any other atom in cones: see `conic_form`.
# A minimum is read as −max(−e), entr(x) as −rel_entr(x, 1), and eᵀPe as ‖Re‖² with P = RᵀR.
RULES = {
    "maximum": Rule(_maximum),
    "max": Rule(_max),
    "sum_largest": Rule(_sum_largest, (1,)),
    "abs": Rule(_abs, (1,)),
    "norm1": Rule(_abs, (1,)),
    "norm2": Rule(_dual_norm("norm2"), (1,)),
    "norm_inf": Rule(_dual_norm("norm1"), (1,)),
    "square": Rule(_square, (2,)),
    "sum_squares": Rule(_square, (2,)),
    "square_over": Rule(_square_over, (2, -1)),
    "sum_squares_over": Rule(_square_over, (2, -1)),
    "huber": Rule(_huber),
    "logistic": Rule(_logistic),
    "exp": Rule(_exp),
    "rel_entr": Rule(_rel_entr),
    "log": Rule(_log),
    "log_sum_exp": Rule(_log_sum_exp),
    "pnorm": Rule(_pnorm, (1,)),
    "power": Rule(_power),
    "even_power": Rule(_power),
    "power_mean": Rule(_power_mean),
    "norm_nuc": Rule(_dual_matrix_norm("sigma_max"), (1,)),
    "sigma_max": Rule(_dual_matrix_norm("norm_nuc"), (1,)),
    "lambda_max": Rule(_lambda_max, (1,)),
    "log_det": Rule(_log_det),
    "psd": Rule(_psd, (1,)),
}


def degrees_of(atom: Atom) -> tuple[float, ...]:
    """Return `Rule.degrees`. Those of a power are its exponents."""
    if atom.name in ("power", "even_power"):
        return float(atom.parameters[0]), 0
    if atom.name == "power_mean" and not any(map(np.ndim, atom.parameters)):
        return tuple(map(float, atom.parameters))
    return RULES[atom.name].degrees
