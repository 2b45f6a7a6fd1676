"""From what a user wrote in CVXPY to a validated problem and its route.

validate → vectorise the loops → choose names → read
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from svm_cvx.core.data import TrainingSet
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.model.specification import ModelSpec, Predict, notation_of, specification
from svm_cvx.modelling.naming import Namespace, first_free, name_families, name_leaves
from svm_cvx.modelling.routes import GeneralRoute
from svm_cvx.modelling.statement import Recover
from svm_cvx.modelling.validation import (
    require_constraint,
    require_convex,
    require_sensible,
    require_shallow,
)
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.loops.families import Family, Vectoriser, Written
from svm_cvx.symbolic.loops.sums import SHORTEST_LOOP
from svm_cvx.symbolic.problem import ConvexProblem

Constraints: TypeAlias = Mapping[str, Any] | Iterable[cp.Constraint]


def user_route(
    data: TrainingSet | None,
    objective: Any,
    constraints: Constraints,
    predict: Predict | None,
    recover: Recover | None,
    namespace: Namespace | None = None,
) -> GeneralRoute:
    """Read the arguments of `Formulation`, or those of `from_cvxpy`, which has a `namespace`."""
    if data is not None and not isinstance(data, TrainingSet):
        raise InputError("data must come from svm_cvx.training_set(X, y, ...).")
    if not isinstance(objective, cp.Minimize | cp.Maximize):
        raise InputError("objective must be a cp.Minimize or a cp.Maximize.")
    require_shallow([objective], "The objective")
    require_convex(objective, "The objective")
    notation = notation_of(data)
    vectoriser = Vectoriser(_matrices(notation, namespace))
    term = vectoriser.expression(objective.expr)

    if isinstance(constraints, Mapping):
        families, always_met = _from_dict(constraints, vectoriser, ())
        name_leaves(notation, [term], _constraints(families).values(), namespace)
    else:
        # With few points, or few in one class, even two like constraints come from a loop.
        shortest = 2 if data else SHORTEST_LOOP
        listed, always_met = _from_list(constraints, "of the list", vectoriser, shortest)
        name_leaves(notation, [term], [family.constraint for family in listed], namespace)
        families = name_families(listed, notation, namespace)

    vectorised = objective if term is objective.expr else type(objective)(term)
    written = Written(objective.expr, families, always_met)
    problem = ConvexProblem.of(vectorised, _constraints(families), notation, written)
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
        require_shallow([term], f"The term {key!r}")
        require_convex(sense(term), f"With the term {key!r}, the objective")
    vectoriser = Vectoriser(_matrices(parent.notation, None))
    families, always_met = _from_dict(constraints, vectoriser, parent.constraint_names)
    vectorised = {key: vectoriser.expression(term) for key, term in terms.items()}
    added = _constraints(families)
    name_leaves(
        parent.notation, [*vectorised.values()], added.values(), None, parent.cvxpy_variables
    )
    problem = parent.extended(added, vectorised, parent.written.plus(terms, families, always_met))
    require_sensible(problem)
    return GeneralRoute(problem, spec and spec.for_variant(parent, problem))


def _from_dict(
    constraints: Mapping[str, Any], vectoriser: Vectoriser, taken: Iterable[str]
) -> tuple[dict[str, Family], list[Any]]:
    """Keep each key. A list that has several families numbers them, as "margin 1", "margin 2"."""
    named: dict[str, Family] = {}
    always_met, used = [], {*taken, *constraints}
    for key, value in constraints.items():
        if not isinstance(value, list | tuple):
            what = f"The constraint {key!r}"
            require_constraint(value, what)
            require_shallow([value], what)
            require_convex(value, what)
            named[key] = vectoriser.alone(value)
            continue
        families, met = _from_list(value, f"of {key!r}", vectoriser, shortest=2)
        always_met += met
        for number, family in enumerate(families, start=1):
            named[key if len(families) == 1 else first_free([f"{key} {number}"], used)] = family
    return named, always_met


def _from_list(
    given: Any, where: str, vectoriser: Vectoriser, shortest: int
) -> tuple[list[Family], list[Any]]:
    """Return the families in a list, and its constraints that are just true, such as 0 ≤ 1."""
    if not isinstance(given, Iterable) or isinstance(given, cp.Expression | str):
        raise InputError(
            f"constraints is a {type(given).__name__}; it must be a list of CVXPY constraints, or "
            "a dict that names them."
        )
    # As in a cp.Problem, True stands for 0 ≤ 1 and False for 1 ≤ 0.
    listed = [cp.Constant(1 - c) <= int(c) if isinstance(c, bool | np.bool_) else c for c in given]
    for k, constraint in enumerate(listed):
        require_constraint(constraint, f"The constraint at index {k} {where}")
    require_shallow(listed, f"A constraint {where}")
    index = {id(c): k for k, c in reversed([*enumerate(listed)])}  # a repeated one counts once
    distinct = [c for k, c in enumerate(listed) if index[id(c)] == k]
    always_met = {id(c): c for c in distinct if _is_always_met(c)}
    families = vectoriser.families([c for c in distinct if id(c) not in always_met], shortest)
    for constraint, members, _ in families:
        require_convex(constraint, f"The constraint at index {index[id(members[0])]} {where}")
    return families, list(always_met.values())


def _is_always_met(constraint: Any) -> bool:
    if constraint.variables() or constraint.parameters():
        return bool(constraint.size == 0)
    return not np.any(constraint.violation())


def _constraints(families: Mapping[str, Family]) -> dict[str, Any]:
    return {name: family.constraint for name, family in families.items()}


def _matrices(notation: Notation, namespace: Namespace | None) -> Sequence[Any]:
    """Return the matrices whose rows a loop may run over: X, X times its labels, and the user's."""
    found = [a for a in namespace.arrays.values() if a.ndim == 2] if namespace else []
    if notation.point_set is None:
        return found
    X, has_signs = notation.point_set.X, notation.y_holds == "signs"
    return [X, *([X * notation.y[:, None]] if has_signs and notation.y is not None else []), *found]
