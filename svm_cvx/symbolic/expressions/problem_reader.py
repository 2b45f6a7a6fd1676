"""Describe a CVXPY objective and its named constraints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import dense
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description, Relation
from svm_cvx.symbolic.expressions.linear_maps import Gather, MatMul, Scale, positions
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Expr, Variable

_SIGNS: dict[str, Relation] = {"nonneg": ">=", "pos": ">=", "nonpos": "<=", "neg": "<="}


def describe(reader: Reader, objective: Any, constraints: Mapping[str, Any]) -> Description:
    """Return the description of a statement."""
    empty = Description(1 if isinstance(objective, cp.Minimize) else -1, (), ())
    return extend(reader, empty, constraints, {"": objective.expr}, objective)


def extend(
    reader: Reader,
    parent: Description,
    constraints: Mapping[str, Any],
    terms: Mapping[str, Any],
    objective: Any,
) -> Description:
    """Add constraints, and terms to the objective. `objective` is the whole new one, or None."""
    if any(map(_has_infinity, terms.values())):
        raise InputError(
            "The objective has an infinite coefficient. With C=math.inf there is no slack to pay "
            "for: state the margins as constraints."
        )
    reader.name_functions([*terms.values(), *constraints.values()])
    parts = tuple((name, reader.read(term).reshape(())) for name, term in terms.items())
    rows = [_row(reader, name, constraint) for name, constraint in constraints.items()]
    unbounded = {name for name, constraint in constraints.items() if _never_binds(constraint)}
    obstacles = [f"the constraint {type(r.stated).__name__}" for r in rows if isinstance(r, Cone)]
    obstacles += [
        f"the infinite constant in {name!r}"
        for name, constraint in constraints.items()
        if name not in unbounded and _has_infinity(constraint)
    ]
    whole = Description(parent.sign, parent.parts + parts, (*parent.constraints, *rows), objective)
    for unknown in whole.variables:
        if unknown not in parent.variables:
            rows += _attribute_rows(reader, unknown)
            obstacles += [f"the attribute {key} of {unknown.name}" for key in kinds_of(unknown)]
    return replace(
        whole,
        constraints=(*parent.constraints, *rows),
        obstacles=(*parent.obstacles, *obstacles),
        trivial_constraints=parent.trivial_constraints | unbounded,
    )


def kinds_of(unknown: Variable) -> list[str]:
    """Return the variable's attributes that are neither signs nor bounds, such as "integer"."""
    attributes = unknown.cvxpy.attributes.items()
    given = [key for key, value in attributes if value is not False and value is not None]
    return [key for key in given if key not in _SIGNS and key != "bounds"]


def _row(reader: Reader, name: str, constraint: Any) -> Constraint | Cone:
    args = [reader.read(arg) for arg in constraint.args]
    if isinstance(constraint, cp.NonNeg | cp.NonPos | cp.Zero):
        relation: Relation = "==" if isinstance(constraint, cp.Zero) else "<="
        relation = ">=" if isinstance(constraint, cp.NonNeg) else relation
        return Constraint(name, args[0], relation, Expr(args[0].shape), constraint)
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        return Cone(name, tuple(args), constraint)
    left, right = (arg.broadcast(constraint.shape) for arg in args)
    if isinstance(constraint, cp.constraints.Equality):
        return Constraint(name, left, "==", right, constraint)
    # CVXPY stores a ≥ b as b ≤ a. People write the side with the data, or the variables, first.
    if _prominence(right) > _prominence(left):
        return Constraint(name, right, ">=", left, constraint)
    return Constraint(name, left, "<=", right, constraint)


def _prominence(side: Expr) -> tuple[bool, bool, bool]:
    """Whether the side has a term yᵢf(xᵢ), a matrix, and a variable."""
    with_matrix = [t.maps for t in side.walk() if any(isinstance(s, MatMul) for s in t.maps)]
    labelled = any(
        isinstance(s, Scale) and s.datum.name == "y" for maps in with_matrix for s in maps
    )
    return labelled, bool(with_matrix), not side.is_constant


def _attribute_rows(reader: Reader, unknown: Variable) -> Iterator[Constraint]:
    attributes, x = unknown.cvxpy.attributes, Expr.of(unknown)
    for key, relation in _SIGNS.items():
        if attributes[key]:
            yield Constraint(
                f"sign of {unknown.name}",
                x,
                relation,
                Expr(x.shape),
                None,
                True,
                f"eta_{unknown.name}",
            )
    sides: dict[str, Relation] = {"lower": ">=", "upper": "<="}
    for (side, relation), bound in zip(sides.items(), attributes["bounds"] or (), strict=False):
        if isinstance(bound, cp.Expression):
            left, right = x, reader.read(bound).broadcast(x.shape)
        else:
            values = np.broadcast_to(dense(bound), x.shape)
            if not (finite := np.isfinite(values)).any():
                continue
            left = x if finite.all() else x.through(Gather(positions(x.shape)[finite], x.shape))
            right = reader.read(cp.Constant(np.array(values if finite.all() else values[finite])))
        multiplier = f"{'eta' if side == 'lower' else 'theta'}_{unknown.name}"
        name = f"{side} bound of {unknown.name}"
        yield Constraint(name, left, relation, right, attribute=True, multiplier=multiplier)


def _has_infinity(part: Any) -> bool:
    values = (constant.value for constant in part.constants())
    return any(np.isinf(value).any() for value in values if isinstance(value, np.ndarray | float))


def _never_binds(constraint: Any) -> bool:
    if not isinstance(constraint, cp.constraints.Inequality):
        return False
    return any(
        not side.variables() and not side.parameters() and (dense(side.value) == limit).all()
        for side, limit in zip(constraint.args, (-np.inf, np.inf), strict=True)
    )
