"""Say why `fit()` cannot take a problem, by the term or constraint that the caller wrote.

The obstacle is usually found in the derived dual, and has to be traced back from there.
"""

from __future__ import annotations

from svm_cvx.modelling.translation.quadratic_program import (
    NOT_A_TERM,
    NOT_QUADRATIC,
    SHARED_ARGUMENT,
    OutsideFormError,
    has_form,
)
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.lagrangian import Step
from svm_cvx.symbolic.duality.rules import RULES
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

# CVXPY's names for the atoms that we call something else.
_CVXPY_NAMES = {
    "square_over": "quad_over_lin",
    "sum_squares_over": "quad_over_lin",
    "norm_nuc": "normNuc",
    "even_power": "power",
}

# These can be terms of the objective, as squares can.
_SMOOTH_LOSSES = "huber", "logistic", "exp", "log_sum_exp"

_MOST_NAMED = 3  # variables of an atom, which tell it from others of its kind


def conic_part(own: Description) -> str | None:
    """Name a cone constraint, or an atom whose dual needs one. No quadratic program has either."""
    for constraint in own.constraints:
        if isinstance(constraint, Cone) or constraint.cone_args:
            kind = type(constraint.original).__name__
            return f"the constraint {constraint.name!r} is not linear: it is CVXPY's {kind}"
    for x in own.variables:
        if x.cvxpy.attributes["PSD"] or x.cvxpy.attributes["NSD"]:
            return f"the variable {x.name!r} is a semidefinite matrix"
    atom = next((atom for atom in own.atoms if atom.name not in RULES), None)
    return f"{_named(own, atom)} {NOT_QUADRATIC}" if atom else None


def refusal_reason(error: OutsideFormError, own: Description, derivation: Derivation | None) -> str:
    """Return the message for `error`, in terms of the caller's problem `own`.

    Pass the `derivation` if the error was found in the dual, and None if it was found in `own`.
    """
    part = error.part
    if derivation is not None:
        steps = derivation.lagrangian.steps
        step = next(filter(_is_curved, steps), None)
        if not step and error.reason == NOT_A_TERM:  # its weight is a multiplier
            step = next(s for s in steps if s.is_square and not s.weight.is_constant)
        if step:
            is_loss = step.is_square or step.atom.name in _SMOOTH_LOSSES
            return f"{_named(own, step.atom)} {NOT_A_TERM if is_loss else NOT_QUADRATIC}"
        if error.reason == SHARED_ARGUMENT:
            part = next(s.atom for s in steps if s.atom.name in ("logistic", "exp", "log_sum_exp"))
        else:
            part = part and _origin(derivation, part)
    return f"{_named(own, part)} {error.reason}"


def constraints_behind(derivation: Derivation, part: Variable | Constraint) -> list[str]:
    """Return the names of the caller's constraints that a part of the dual comes from."""
    origin = _origin(derivation, part)
    constraints = derivation.lagrangian.description.effective_constraints
    if isinstance(origin, Constraint):
        return [origin.name]
    if isinstance(origin, Variable):  # its bound's multiplier has become the constraint's slack
        removed = derivation.stationarity[origin].removed
        return [c.name for c in constraints if removed and c is removed.origin]
    return [c.name for c in constraints if origin and c.expr.contains(origin)]


def _is_curved(step: Step) -> bool:
    """Whether an atom gives the dual a non-linear constraint, or a term outside the form."""
    atoms = (term.leaf for term in step.added.walk() if isinstance(term.leaf, Atom))
    return not all(map(has_form, atoms)) or not all(c.expr.is_affine for c in step.conditions)


def _origin(
    derivation: Derivation, part: Constraint | Atom | Variable
) -> Constraint | Atom | Variable | None:
    """Return the primal's constraint, atom or variable that gave a part of the dual."""
    lagrangian = derivation.lagrangian
    expr = part.expr if isinstance(part, Constraint) else Expr.of(part)
    multipliers = [m for m in lagrangian.multipliers if expr.contains(m.variable)]
    # A multiplier that is a whole function is the obstacle, wherever it turns up.
    functions = [m for m in multipliers if m.variable.space]
    if isinstance(part, Constraint) and not functions:
        for step in lagrangian.steps:
            if any(c.name == part.name for c in step.conditions):
                return step.atom
        for x, stationarity in derivation.stationarity.items():
            if stationarity.constraint == part.name:
                return x
    origin = next((m.origin for m in functions or multipliers), None)
    return origin.atom if isinstance(origin, Step) else origin


def _named(own: Description, part: Constraint | Atom | Variable | None) -> str:
    """Name a part of the caller's problem, and say where in the problem it is."""
    if part is None:
        return "it"
    if isinstance(part, Constraint):
        return f"the constraint {part.name!r}"
    names = [repr(c.name) for c in own.effective_constraints if c.expr.contains(part)]
    if isinstance(part, Variable):
        return f"the variable {part.name!r}" + (f", in {' and '.join(names)}," if names else "")
    terms = [name for name, expr in own.parts if expr.contains(part)]
    places = [f" in the constraint {name}" for name in names]
    places += [f" in the term {name!r}" if name else " in the objective" for name in terms]
    space = part.args[0].space
    # quad_form(v, P) is read as a squared norm, in a space whose Gram matrix is P.
    name = "quad_form" if space and not space.point_set else _CVXPY_NAMES.get(part.name, part.name)
    inside = [x.name for x in own.variables if any(arg.contains(x) for arg in part.args)]
    return f"the atom {name}{''.join(places[:1])}, on {' and '.join(inside[:_MOST_NAMED])},"
