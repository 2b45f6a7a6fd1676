"""From what a user wrote in CVXPY to a validated problem and its route."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import cvxpy as cp

from svm_cvx.core.data import TrainingSet
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.model.specification import ModelSpec, Predict, notation_of, specification
from svm_cvx.modelling.routes import GeneralRoute
from svm_cvx.modelling.statement import Recover
from svm_cvx.modelling.validation import require_constraints, require_convex, require_sensible
from svm_cvx.symbolic.problem import ConvexProblem

Constraints: TypeAlias = Mapping[str, Any] | Iterable[cp.Constraint]


def user_route(
    data: TrainingSet | None,
    objective: Any,
    constraints: Constraints,
    predict: Predict | None,
    recover: Recover | None,
) -> GeneralRoute:
    """Read the arguments of `Formulation`."""
    if data is not None and not isinstance(data, TrainingSet):
        raise InputError("data must come from svm_cvx.training_set(X, y, ...).")
    if not isinstance(objective, cp.Minimize | cp.Maximize):
        raise InputError("objective must be a cp.Minimize or a cp.Maximize.")
    require_convex(objective, "The objective")
    problem = ConvexProblem.of(objective, _named(constraints), notation_of(data))
    require_sensible(problem)
    return GeneralRoute(problem, specification(data, problem, predict, recover))


def variant_route(
    parent: ConvexProblem,
    spec: ModelSpec | None,
    constraints: Mapping[str, Any],
    terms: Mapping[str, Any],
) -> GeneralRoute:
    """Read the arguments of `subject_to` and of `plus`."""
    if taken := sorted(constraints.keys() & set(parent.constraint_names)):
        raise InputError(f"A constraint named {taken[0]!r} exists already. Pick another name.")
    sense = cp.Minimize if parent.description.sign > 0 else cp.Maximize
    for key, term in terms.items():
        if not (isinstance(term, cp.Expression) and term.is_scalar()):
            raise InputError(f"The term {key!r} must be a scalar CVXPY expression.")
        require_convex(sense(term), f"With the term {key!r}, the objective")
    problem = parent.extended(_named(constraints), terms)
    require_sensible(problem)
    return GeneralRoute(problem, spec and spec.for_variant(parent, problem))


def _named(constraints: Constraints) -> dict[str, cp.Constraint]:
    if not isinstance(constraints, Mapping):
        constraints = {f"constraint {k}": c for k, c in enumerate(constraints, start=1)}
    named: dict[str, cp.Constraint] = {}
    for name, value in constraints.items():
        if isinstance(value, list | tuple):
            named |= {f"{name} {k}": c for k, c in enumerate(value)}
        else:
            named[name] = value
    require_constraints(named)
    return named
