"""From what a user wrote in CVXPY to a validated problem and its route.

validate → vectorise the loops → choose names → read
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from svm_cvx.core.data import TrainingSet
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.model.specification import ModelSpec, Predict, notation_of, specification
from svm_cvx.modelling.naming import MOST_TYPED, Namespace, first_free, name_families, name_leaves
from svm_cvx.modelling.routes import GeneralRoute
from svm_cvx.modelling.statement import Recover
from svm_cvx.modelling.validation import (
    require_constraint,
    require_convex,
    require_sensible,
    require_shallow,
)
from svm_cvx.symbolic.expressions.notation import Notation, own_name
from svm_cvx.symbolic.loops.families import Family, Written
from svm_cvx.symbolic.loops.layout import unpromoted
from svm_cvx.symbolic.loops.patterns import SHORTEST_LOOP, is_numbers
from svm_cvx.symbolic.loops.sums import Sums
from svm_cvx.symbolic.loops.variable_lists import Substitution, VariableList, variable_lists
from svm_cvx.symbolic.loops.vectoriser import Vectoriser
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
    notation, given = notation_of(data), _validated(constraints)
    lists = _variable_lists(objective.expr, given, notation, namespace or Namespace())
    vectoriser = Vectoriser(_sums(notation, namespace or Namespace()), lists)
    term = vectoriser.expression(objective.expr)

    if isinstance(given, dict):
        families, always_met = _from_dict(given, vectoriser, ())
        parts = [term, *_constraints(families).values(), *always_met]
        name_leaves(notation, parts, namespace, objective=term)
    else:
        shortest = _shortest_over_points if data else lambda _: SHORTEST_LOOP
        listed, always_met = _from_list(given, "the list", vectoriser, shortest)
        parts = [term, *(family.constraint for family in listed), *always_met]
        name_leaves(notation, parts, namespace, objective=term)
        families = name_families(listed, notation, namespace)
    if lists and callable(predict):
        predict = partial(_on_lists, predict, lists)

    vectorised = objective if term is objective.expr else type(objective)(term)
    written = Written(objective.expr, families, always_met, lists)
    problem = ConvexProblem.of(vectorised, _constraints(families), notation, written)
    problem = problem.with_unused()
    require_sensible(problem)
    spec = specification(data, problem, predict, recover, has_names=isinstance(given, dict))
    return GeneralRoute(problem, spec)


def variant_route(
    parent: ConvexProblem,
    spec: ModelSpec | None,
    constraints: Mapping[str, Any],
    terms: Mapping[str, Any],
) -> GeneralRoute:
    """Read the arguments of `subject_to` and of `plus`."""
    if dropped := [key for key, value in constraints.items() if value is None]:
        if missing := [key for key in dropped if key not in parent.constraint_names]:
            raise InputError(
                f"There is no constraint named {missing[0]!r} to drop. The constraints are: "
                f"{', '.join(parent.constraint_names) or 'none'}."
            )
        relaxed = parent.without(dropped)
        rest = {key: value for key, value in constraints.items() if value is not None}
        return variant_route(relaxed, spec and spec.for_variant(parent, relaxed), rest, terms)
    if taken := sorted(constraints.keys() & set(parent.constraint_names)):
        raise InputError(
            f"A constraint named {taken[0]!r} exists already. Pick another name or, to replace it, "
            f"drop it first: .subject_to({taken[0]}=None).subject_to({taken[0]}=...)."
        )
    sense = cp.Minimize if parent.description.sign > 0 else cp.Maximize
    for key, term in terms.items():
        if not (isinstance(term, cp.Expression) and term.is_scalar()):
            raise InputError(f"The term {key!r} must be a scalar CVXPY expression.")
        require_shallow([term], f"The term {key!r}")
        require_convex(sense(term), f"With the term {key!r}, the objective")
    vectoriser = Vectoriser(_sums(parent.notation, Namespace()), parent.written.lists)
    given = {key: _validated_value(key, value) for key, value in constraints.items()}
    families, always_met = _from_dict(given, vectoriser, parent.constraint_names)
    vectorised = {key: vectoriser.expression(term) for key, term in terms.items()}
    added = _constraints(families)
    parent = _ready_for(parent, [*vectorised.values(), *added.values(), *always_met])
    problem = parent.extended(added, vectorised, parent.written.plus(terms, families, always_met))
    problem = problem.with_unused()
    require_sensible(problem)
    return GeneralRoute(problem, spec and spec.for_variant(parent, problem))


def _ready_for(parent: ConvexProblem, additions: Sequence[Any]) -> ConvexProblem:
    """Name the new variables. If the user gave one a letter that we had chosen, ours changes."""
    old, description, notation = parent.cvxpy_variables, parent.description, parent.notation
    given = {own_name(x) for part in additions for x in part.variables()}
    clashing = {x.id for name, x in old.items() if name in given and not own_name(x)}
    if not clashing or description.original is None:
        name_leaves(notation, additions, None, taken=old)
        return parent
    letters = {key: name for key, name in notation.letters.items() if key not in clashing}
    notation = replace(notation, letters=letters)
    name_leaves(notation, [*additions, *(x for x in old.values() if x.id in clashing)], None)
    constraints = {c.name: c.original for c in description.constraints if c.original is not None}
    return ConvexProblem.of(description.original, constraints, notation, parent.written)


def _validated(constraints: Any) -> list[Any] | dict[str, Any]:
    """Return a list of CVXPY constraints, or a dict of constraints and of such lists."""
    if isinstance(constraints, Mapping):
        return {key: _validated_value(key, value) for key, value in constraints.items()}
    if not isinstance(constraints, Iterable) or isinstance(constraints, cp.Expression | str):
        raise InputError(
            f"constraints is a {type(constraints).__name__}; it must be a list of CVXPY "
            "constraints, or a dict that names them."
        )
    return _validated_list(constraints, "the list")


def _validated_value(key: str, value: Any) -> Any:
    if isinstance(value, list | tuple | Iterator):
        return _validated_list(value, repr(key))
    require_constraint(value, f"The constraint {key!r}")
    require_shallow([value], f"The constraint {key!r}")
    return value


def _validated_list(given: Iterable[Any], where: str) -> list[Any]:
    # As in a cp.Problem, True stands for 0 ≤ 1 and False for 1 ≤ 0.
    listed = [cp.Constant(1 - c) <= int(c) if isinstance(c, bool | np.bool_) else c for c in given]
    for k, constraint in enumerate(listed):
        require_constraint(constraint, f"The constraint at index {k} of {where}")
    require_shallow(listed, f"A constraint of {where}")
    return listed


def _variable_lists(
    objective: Any, given: list[Any] | dict[str, Any], notation: Notation, namespace: Namespace
) -> list[VariableList]:
    """Find the variables that a loop made. With a dict of single constraints, each stays itself."""
    if isinstance(given, dict):
        if not any(isinstance(value, list) for value in given.values()):
            return []
        given = [c for v in given.values() for c in (v if isinstance(v, list) else [v])]

    def is_a_list(members: Sequence[Any]) -> bool:
        if sum(bool(namespace.name_of(x)) for x in members) > 1:  # a loop leaves one name behind
            return False
        is_long = len(members) > MOST_TYPED or len(members) == notation.n_points
        return is_long or bool(namespace.name_of_list(members))

    return variable_lists([objective, *given], is_a_list)


def _on_lists(predict: Predict, lists: Sequence[VariableList], rows: Any) -> Any:
    return Substitution(lists)(predict(rows))


def _from_dict(
    constraints: Mapping[str, Any], vectoriser: Vectoriser, taken: Iterable[str]
) -> tuple[dict[str, Family], list[Any]]:
    """Keep each key. A list that has several families numbers them, as "margin 1", "margin 2"."""
    named: dict[str, Family] = {}
    always_met, used = [], {*taken, *constraints}
    for key, value in constraints.items():
        if isinstance(value, list):
            families, met = _from_list(value, repr(key), vectoriser, lambda _: 2)
            always_met += met
        else:
            require_convex(value, f"The constraint {key!r}")
            families = vectoriser.families([value], lambda _: 2)
        for number, family in enumerate(families, start=1):
            named[key if len(families) == 1 else first_free([f"{key} {number}"], used)] = family
    return named, always_met


def _from_list(
    listed: list[Any], where: str, vectoriser: Vectoriser, shortest: Callable[[Any], int]
) -> tuple[list[Family], list[Any]]:
    """Return a list's families, and its constraints that always hold, such as 0 ≤ 1 or x ≤ ∞."""
    index = {id(c): k for k, c in reversed([*enumerate(listed)])}  # a repeated one counts once
    distinct = [c for k, c in enumerate(listed) if index[id(c)] == k]
    always_met = {id(c): c for c in distinct if _is_always_met(c)}
    families = vectoriser.families([c for c in distinct if id(c) not in always_met], shortest)
    for constraint, members, _ in families:
        require_convex(constraint, f"The constraint at index {index[id(members[0])]} of {where}")
    return families, list(always_met.values())


def _shortest_over_points(member: Any) -> int:
    """Return how many constraints like `member` it takes to count as a loop, in an SVM.

    Two scalar ones do, since a class may have only two points. Two vector ones do not: they are
    probably one for each class.
    """
    return 2 if member.size == 1 else SHORTEST_LOOP


def _is_always_met(constraint: Any) -> bool:
    if isinstance(constraint, cp.constraints.Inequality):
        for side, infinity in zip(constraint.args, (-np.inf, np.inf), strict=True):
            if is_numbers(side := unpromoted(side)) and not side.ndim and side.value == infinity:
                return True
    if constraint.variables() or constraint.parameters():
        return bool(constraint.size == 0)
    return not np.any(constraint.violation())


def _constraints(families: Mapping[str, Family]) -> dict[str, Any]:
    return {name: family.constraint for name, family in families.items()}


def _sums(notation: Notation, namespace: Namespace) -> Sums:
    return Sums(cache(partial(_matrices, notation, namespace)), namespace.names_each)


def _matrices(notation: Notation, namespace: Namespace) -> list[Any]:
    """A loop may run over the rows of X, of X times its labels, or of the user's own matrices."""
    matrices = [array for array in namespace.arrays.values() if array.ndim == 2]
    if notation.point_set and notation.y is not None and notation.y_holds == "signs":
        matrices.insert(0, notation.point_set.X * notation.y[:, None])
    if notation.point_set:
        matrices.insert(0, notation.point_set.X)
    return matrices
