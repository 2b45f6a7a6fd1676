"""Say which step of a derivation gives a constraint of the dual, without giving its result."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from svm_cvx.core.arrays import Array, dense
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.names import is_numbered
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.terms import Expr, Variable

_NO_SIGN = "Only the multiplier of an inequality has a sign."


def origin(derivation: Derivation, names: Iterable[str]) -> str:
    """Name the steps that give these constraints of the derived dual."""
    return " and ".join(dict.fromkeys(_origin(derivation, name) for name in names))


def primal_constraint(constraint: Constraint) -> str:
    """Name a constraint of the primal, by its variables if its name is only a number."""
    kind = "equality" if constraint.relation == "==" else "inequality"
    if is_numbered(constraint.name) or constraint.attribute:
        return f"the primal's {kind} on {_names(constraint.expr)}"
    return f"the primal's {kind} {constraint.name!r}"


def why_extra(derivation: Derivation, written: Description, name: str, y: Array) -> str:
    """Say which variable a constraint that the dual should not have would come from."""
    extra = next(c for c in written.effective_constraints if c.name == name)
    rows = _rows(written, extra.expr, len(y))

    def is_like(other: Array | None) -> bool:
        if rows is None or other is None or rows.shape != other.shape:
            return False
        return _parallel(rows, other) or _parallel(rows * y, other)  # the variable may be α or yα

    has_constant = np.any(Evaluator(written).value(extra.expr, _zeros(extra.expr)))
    is_bound = is_like(np.eye(len(y))) and extra.relation != "=="
    primal = derivation.lagrangian.description.constraints
    has_equality = any(isinstance(c, Constraint) and c.relation == "==" for c in primal)
    if is_bound and not has_constant and has_equality:
        return _NO_SIGN
    for x, slope in derivation.lagrangian.slopes.items():
        if x.space or not is_like(_rows(derivation.dual, slope, len(y))):
            continue
        if derivation.stationarity[x].constraint:
            return f"Minimising L over {x.name} gives one like it, but not this one."
        return (
            f"It would come from {x.name}. But here, minimising L over {x.name} gives a formula "
            "for that variable, and not this constraint."
        )
    if not has_constant and is_like(y[None]):
        return "It would come from a free intercept b, which this primal does not have."
    if is_bound:
        if has_constant:
            return (
                "A bound on a multiplier would come from a slack xi in which the objective is "
                "linear, and this primal has none."
            )
        return _NO_SIGN
    return "No variable of the primal gives it, when you minimise L over that variable."


def _origin(derivation: Derivation, name: str) -> str:
    for x, stationarity in derivation.stationarity.items():
        if stationarity.constraint == name:
            return f"minimising L over {x.name}"
    lagrangian = derivation.lagrangian
    conditions = [c.expr for c in lagrangian.conditions if c.name == name]
    # A multiplier's condition holds that multiplier, and perhaps earlier ones.
    held = [m for m in lagrangian.multipliers if any(c.contains(m.variable) for c in conditions)]
    if not held:
        return "minimising L"
    if isinstance(source := held[-1].origin, Constraint):
        return f"the sign of the multiplier of {primal_constraint(source)}"
    if owner := held[-1].owner:
        return f"minimising L over {owner.name}"
    return (
        f"the primal's non-linear term in {_names(held[-1].weighs)}, once you write that with a "
        "variable of its own, as the slack xi stands for the hinge"
    )


def _names(expr: Expr) -> str:
    names = (term.leaf.name for term in expr.walk() if isinstance(term.leaf, Variable))
    return ", ".join(dict.fromkeys(names))


def _zeros(expr: Expr) -> dict[Variable, Array]:
    return {t.leaf: np.zeros(t.leaf.shape) for t in expr.walk() if isinstance(t.leaf, Variable)}


def _rows(problem: Description, expr: Expr, n: int) -> Array | None:
    """Return the coefficients of α, which is the first variable with one entry for each point."""
    alpha = next((x for x in problem.variables if x.shape == (n,) and expr.contains(x)), None)
    if alpha is None or not expr.is_affine:
        return None
    own = expr.only(lambda term: term.leaf is alpha)
    return np.asarray(dense(Evaluator(problem).jacobian(own, _zeros(own))[alpha]))


def _parallel(first: Array, second: Array) -> bool:
    """Whether each row of one matrix is a multiple of that row of the other."""
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return bool(np.allclose(np.abs((first * second).sum(axis=1)), lengths, atol=0))
