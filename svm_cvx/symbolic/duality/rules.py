"""What each non-linear atom adds to the dual.

A convex atom g that the Lagrangian multiplies by a *price* λ ≥ 0 is a maximum of linear functions:

    λ·g(e) = max over u of ⟨u, e⟩ − λ·g*(u/λ),

where g* is its convex conjugate. A rule makes the new variable u, adds −λ·g*(u/λ) to the dual's
objective, and requires u to stay where that is finite.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.terms import Expr

if TYPE_CHECKING:
    from svm_cvx.symbolic.duality.lagrangian import Step


def _maximum(step: Step) -> None:
    """Each piece gets a weight uₖ ≥ 0, and they add up to λ."""
    pieces, price = step.atom.args, step.price
    if len(pieces) == 2 and (slope := _multiple(*pieces)):  # max(e, slope·e), as in a pinball loss
        u = step.variable(0, shares=(1, slope))
        step.require("lower", u, ">=", price * min(1, slope))
        step.require("upper", u, "<=", price * max(1, slope))
        step.weigh(1, Expr(price.shape))
        return
    last = next((j for j, piece in enumerate(pieces) if piece.is_constant), len(pieces) - 1)
    total = Expr(price.shape)
    for j in range(len(pieces)):
        if j != last:
            total += step.variable(j, nonnegative=True)
    step.weigh(last, price - total)
    step.require("box", total, "<=", price)


def _max(step: Step) -> None:
    """u ≥ 0 and Σu = λ."""
    step.require("total", step.reduce(step.variable(0, nonnegative=True)), "==", step.price)


def _sum_largest(step: Step) -> None:
    """0 ≤ u ≤ λ and Σu = kλ."""
    u, (k,) = step.variable(0, nonnegative=True), step.atom.parameters
    step.require("box", u, "<=", step.spread(step.price))
    step.require("total", step.reduce(u), "==", step.price * min(k, step.terms_per_result))


def _abs(step: Step) -> None:
    """|u| ≤ λ. This serves the 1-norm too."""
    step.bound_size(step.variable(0, symmetric=True), step.spread(step.price))


def _dual_norm(name: str) -> Callable[[Step], None]:
    """‖u‖ ≤ λ, in the dual norm `name`."""

    def rule(step: Step) -> None:
        norm = atoms.reduction(
            name, step.variable(0, symmetric=True), step.atom.shape, step.atom.axis
        )
        step.require("norm", norm, "<=", step.price)

    return rule


def _square(step: Step) -> None:
    """−u²/(4λ), or −‖u‖²/(4λ)."""
    step.add(-_quadratic(step, step.variable(0, symmetric=True)))


def _square_over(step: Step) -> None:
    """For e²/d: d gets the weight −s, where s ≥ u²/(4λ)."""
    u, s = step.variable(0, symmetric=True), step.variable(1, nonnegative=True, shares=(0, -1))
    step.require("cone", _quadratic(step, u), "<=", s)


def _huber(step: Step) -> None:
    """−u²/(4λ), with |u| ≤ 2Mλ."""
    u, (M,) = step.variable(0, symmetric=True), step.atom.parameters
    step.add(-_quadratic(step, u))
    step.bound_size(u, step.price * M.broadcast(u.shape) * 2)


def _logistic(step: Step) -> None:
    """−u·log(u/λ) − (λ − u)·log((λ − u)/λ), with 0 ≤ u ≤ λ."""
    u, price = step.variable(0, nonnegative=True), step.price
    step.require("box", u, "<=", price)
    step.add(-atoms.rel_entr(u, price) - atoms.rel_entr(price - u, price))


def _exp(step: Step) -> None:
    """u − u·log(u/λ), with u ≥ 0."""
    u = step.variable(0, nonnegative=True)
    step.add(u - atoms.rel_entr(u, step.price))


def _rel_entr(step: Step) -> None:
    """For x·log(x/y): y gets the weight −s, where s ≥ λ·exp(u/λ − 1)."""
    u, price, y = step.variable(0), step.price, step.atom.args[1]
    if y.is_constant and price.is_constant and step.zero_prices() is None:
        step.add(-atoms.exp(u / price - Expr.number(1, u.shape)) * price * y)
    else:
        s = step.variable(1, nonnegative=True, shares=(0, -1))
        step.require("cone", u + atoms.rel_entr(price, s), "<=", price)


def _quadratic(step: Step, u: Expr) -> Expr:
    """Return u²/(4λ). Where λ is the constant 0, that is finite only for u = 0."""
    if (zero := step.zero_prices()) is not None:
        held = u.through(zero) if step.atom.elementwise else u
        step.require("zero", held, "==", Expr(held.shape))
    over = atoms.square_over if step.atom.elementwise else atoms.sum_squares_over
    return over(u, step.price) / 4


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
}
