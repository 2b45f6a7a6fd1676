"""Trace a part of a derived dual back to the term or constraint that the caller wrote."""

from __future__ import annotations

from svm_cvx.modelling.translation.quadratic_program import PLAIN_SQUARES, OutsideFormError
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.lagrangian import Step
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable


def refusal_reason(error: OutsideFormError, own: Description, derivation: Derivation | None) -> str:
    """Say what keeps a statement from the engine. With a `derivation`, the error is its dual's."""
    part = error.part
    if derivation is not None:
        if step := next(filter(_is_curved, derivation.lagrangian.steps), None):
            if step.is_square:
                return f"{_named(own, step.atom)} is a square that is not a term of the objective"
            return f"{_named(own, step.atom)} is neither piecewise linear nor quadratic"
        part = part and _origin(derivation, part)
    return f"{_named(own, part)} {error.reason}"


def constraints_behind(derivation: Derivation, part: Variable | Constraint) -> list[str]:
    """Return the names of the constraints that a variable or a row of the dual comes from."""
    origin, rows = (
        _origin(derivation, part),
        derivation.lagrangian.description.effective_constraints,
    )
    if isinstance(origin, Constraint):
        return [origin.name]
    if isinstance(origin, Variable):  # its bound's multiplier has become the row's slack
        removed = derivation.stationarity[origin].removed
        return [c.name for c in rows if removed and c is removed.origin]
    return [c.name for c in rows if origin and c.expr.contains(origin)]


def _is_curved(step: Step) -> bool:
    calls = (term.leaf for term in step.added.walk() if isinstance(term.leaf, Atom))
    in_objective = any(atom.name not in PLAIN_SQUARES for atom in calls)
    return in_objective or not all(c.expr.is_affine for c in step.conditions)


def _origin(
    derivation: Derivation, part: Constraint | Atom | Variable
) -> Constraint | Atom | Variable | None:
    """Return the primal's constraint, atom or variable that gave a part of the dual."""
    lagrangian = derivation.lagrangian
    if isinstance(part, Constraint):
        for step in lagrangian.steps:
            if any(c.name == part.name for c in step.conditions):
                return step.atom
        for x, stationarity in derivation.stationarity.items():
            if stationarity.constraint == part.name:
                return x
    expr = part.expr if isinstance(part, Constraint) else Expr.of(part)
    origin = next((m.origin for m in lagrangian.multipliers if expr.contains(m.unknown)), None)
    return origin.atom if isinstance(origin, Step) else origin


def _named(description: Description, part: Constraint | Atom | Variable | None) -> str:
    if part is None:
        return "it"
    if isinstance(part, Constraint):
        return f"the constraint {part.name!r}"
    rows = [c.name for c in description.effective_constraints if c.expr.contains(part)]
    if isinstance(part, Variable):
        return f"the variable {part.name!r}" + (
            f", in {' and '.join(map(repr, rows))}," if rows else ""
        )
    terms = [name for name, expr in description.parts if expr.contains(part)]
    places = [f"the constraint {name!r}" for name in rows]
    places += [f"the term {name!r}" if name else "the objective" for name in terms]
    return f"the atom {part.name} in {places[0]}"
