"""Trace a part of a derived dual back to the term or constraint that the caller wrote."""

from __future__ import annotations

from svm_cvx.modelling.translation.quadratic import PLAIN_SQUARES, OutsideFormError
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.lagrangian import Step
from svm_cvx.symbolic.expressions.description import Description, Row
from svm_cvx.symbolic.expressions.terms import Call, Expr, Unknown


def in_the_way(error: OutsideFormError, own: Description, derivation: Derivation | None) -> str:
    """Say what keeps a statement from the engine. With a `derivation`, the error is its dual's."""
    culprit = error.culprit
    if derivation is not None:
        if step := next(filter(_is_curved, derivation.lagrangian.steps), None):
            if step.is_square:
                return f"{_named(own, step.call)} is a square that is not a term of the objective"
            return f"{_named(own, step.call)} is neither piecewise linear nor quadratic"
        culprit = culprit and _origin(derivation, culprit)
    return f"{_named(own, culprit)} {error.reason}"


def constraints_behind(derivation: Derivation, part: Unknown | Row) -> list[str]:
    """Return the names of the constraints that a variable or a row of the dual comes from."""
    origin, rows = _origin(derivation, part), derivation.lagrangian.description.rows
    if isinstance(origin, Row):
        return [origin.name]
    if isinstance(origin, Unknown):  # its bound's multiplier has become the row's slack
        removed = derivation.stationarity[origin].removed
        return [row.name for row in rows if removed and row is removed.origin]
    return [row.name for row in rows if origin and row.expr.contains(origin)]


def _is_curved(step: Step) -> bool:
    calls = (term.leaf for term in step.added.walk() if isinstance(term.leaf, Call))
    in_objective = any(call.name not in PLAIN_SQUARES for call in calls)
    return in_objective or not all(row.expr.is_affine for row in step.conditions)


def _origin(derivation: Derivation, part: Row | Call | Unknown) -> Row | Call | Unknown | None:
    """Return the primal's constraint, atom or variable that gave a part of the dual."""
    lagrangian = derivation.lagrangian
    if isinstance(part, Row):
        for step in lagrangian.steps:
            if any(row.name == part.name for row in step.conditions):
                return step.call
        for x, stationarity in derivation.stationarity.items():
            if stationarity.row == part.name:
                return x
    expr = part.expr if isinstance(part, Row) else Expr.of(part)
    origin = next((m.origin for m in lagrangian.multipliers if expr.contains(m.unknown)), None)
    return origin.call if isinstance(origin, Step) else origin


def _named(description: Description, part: Row | Call | Unknown | None) -> str:
    if part is None:
        return "it"
    if isinstance(part, Row):
        return f"the constraint {part.name!r}"
    rows = [row.name for row in description.rows if row.expr.contains(part)]
    if isinstance(part, Unknown):
        return f"the variable {part.name!r}" + (
            f", in {' and '.join(map(repr, rows))}," if rows else ""
        )
    terms = [name for name, expr in description.parts if expr.contains(part)]
    places = [f"the constraint {name!r}" for name in rows]
    places += [f"the term {name!r}" if name else "the objective" for name in terms]
    return f"the atom {part.name} in {places[0]}"
