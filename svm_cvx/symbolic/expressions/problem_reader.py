"""Describe a CVXPY objective and its named constraints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Mask, dense
from svm_cvx.core.data.function import has_placeholder
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions import cones
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description, Relation
from svm_cvx.symbolic.expressions.linear_maps import Gather, MatMul, Scale, positions
from svm_cvx.symbolic.expressions.nonlinear_atoms import note_gram_matrices
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Expr, Variable

_SIGNS: dict[str, Relation] = {"nonneg": ">=", "pos": ">=", "nonpos": "<=", "neg": "<="}

# The attributes of a variable that `attribute_constraints` turns into constraints.
_CONVEX_ATTRIBUTES = (*_SIGNS, "bounds", "symmetric", "PSD", "NSD", "diag", "sparsity")


def describe(reader: Reader, objective: Any, constraints: Mapping[str, Any]) -> Description:
    """Return the description of a problem."""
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
    written = [*terms.values(), *constraints.values()]
    reader.name_functions(written)
    reader.zero_products.clear()
    note_gram_matrices(written, reader.constants)
    parts = tuple((name, reader.read(term).reshape(())) for name, term in terms.items())
    added = [read_constraint(reader, name, constraint) for name, constraint in constraints.items()]
    added += _domains(reader, {c.name for c in (*parent.constraints, *added)})
    trivial = {name for name, constraint in constraints.items() if _never_binds(constraint).all()}
    obstacles = [
        f"the constraint {cones.kind_of(c.original)}"
        for c in added
        if isinstance(c, Cone) and cones.kind_of(c.original) not in cones.APPROXIMATED
    ]
    obstacles += [
        f"the infinite constant in {name!r}"
        for name, constraint in constraints.items()
        if not _never_binds(constraint).any() and _has_infinity(constraint)
    ]
    whole = Description(parent.sign, parent.parts + parts, (*parent.constraints, *added))
    plain = (v for part in written for v in part.variables() if not has_placeholder(v))
    every = dict.fromkeys([*whole.variables, *parent.unused, *map(reader.variable, plain)])
    old, used = set(parent.variables), set(whole.variables)
    matrices = {matrix.bare: k for k, c in enumerate(added) if (matrix := _semidefinite(c))}
    for x in every:
        if x in old:
            continue
        own = list(attribute_constraints(reader, x))
        if x in matrices and any(c.is_symmetry for c in own):
            # With X ⪰ 0 that is one cone, whose multiplier need not be symmetric.
            own, k = [c for c in own if not c.is_symmetry], matrices[x]
            cone = cones.semidefinite("", Expr.of(x), symmetric=True)
            added[k] = replace(added[k], left=cone.left)  # type: ignore[type-var]
        added += own
        obstacles += [f"the attribute {key} of {x.name}" for key in kinds_of(x)]
    return Description(
        parent.sign,
        whole.parts,
        (*parent.constraints, *added),
        objective,
        (*parent.obstacles, *obstacles),
        parent.trivial_constraints | trivial,
        tuple(x for x in every if x not in used),
    )


def kinds_of(variable: Variable) -> list[str]:
    """Return the variable's attributes that are not convex constraints, such as "integer"."""
    attributes = variable.cvxpy.attributes.items()
    given = [key for key, value in attributes if value is not False and value is not None]
    return [key for key in given if key not in _CONVEX_ATTRIBUTES]


def read_constraint(reader: Reader, name: str, constraint: Any) -> Constraint | Cone:
    """Return a CVXPY constraint."""
    if (idle := _never_binds(constraint)).any() and not idle.all():
        # Each entry such as x ≤ ∞ becomes 0 ≤ 1, which keeps the multiplier's shape.
        sides = (
            cp.multiply(~idle, side) + k * idle
            if side.variables() or side.parameters()
            else cp.Constant(np.where(idle, k, dense(side.value)))
            for k, side in enumerate(constraint.args)
        )
        left, right = (reader.read(side).broadcast(constraint.shape) for side in sides)
        return Constraint(name, left, "<=", right, constraint)
    args = [reader.read(arg) for arg in constraint.args]
    if isinstance(constraint, cp.NonNeg | cp.NonPos | cp.Zero):
        relation: Relation = "==" if isinstance(constraint, cp.Zero) else "<="
        relation = ">=" if isinstance(constraint, cp.NonNeg) else relation
        return Constraint(name, args[0], relation, Expr(args[0].shape), constraint)
    if cones.is_cone(constraint):
        return cones.read_cone(name, constraint, args)
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        return Cone(name, tuple(args), constraint)
    left, right = (arg.broadcast(constraint.shape) for arg in args)
    if isinstance(constraint, cp.constraints.Equality):
        return Constraint(name, left, "==", right, constraint)
    # CVXPY stores a ≥ b as b ≤ a. People write the side with the data, or the variables, first.
    if _prominence(right) > _prominence(left):
        return Constraint(name, right, ">=", left, constraint)
    return Constraint(name, left, "<=", right, constraint)


def attribute_constraints(reader: Reader, variable: Variable) -> Iterator[Constraint]:
    """Yield the constraints that stand for a variable's attributes, such as nonneg=True."""
    attributes, x = variable.cvxpy.attributes, Expr.of(variable)

    def named(constraint: Constraint, letter: str) -> Constraint:
        name, multiplier = (f"{constraint.name} of {variable.name}", f"{letter}_{variable.name}")
        return replace(constraint, name=name, attribute=True, multiplier=multiplier)

    def picked(entries: Mask) -> Expr:
        return x if entries.all() else x.through(Gather(positions(x.shape)[entries], x.shape))

    for key, relation in _SIGNS.items():
        if attributes[key]:
            yield named(Constraint("sign", x, relation, Expr(x.shape)), "eta")
    sides: dict[str, Relation] = {"lower": ">=", "upper": "<="}
    for (side, relation), bound in zip(sides.items(), attributes["bounds"] or (), strict=False):
        if isinstance(bound, cp.Expression):
            left, right = x, reader.read(bound).broadcast(x.shape)
        else:
            values = np.broadcast_to(dense(bound), x.shape)
            if not (finite := np.isfinite(values)).any():
                continue
            left = picked(finite)
            right = reader.read(cp.Constant(np.array(values if finite.all() else values[finite])))
        letter = "eta" if side == "lower" else "theta"
        yield named(Constraint(f"{side} bound", left, relation, right), letter)
    if attributes["PSD"] or attributes["NSD"]:
        matrix = x if attributes["PSD"] else -x
        yield named(cones.semidefinite("definiteness", matrix, symmetric=True), "Z")
    if attributes["symmetric"]:
        yield named(cones.symmetry("symmetry", x), "N")
    if attributes["diag"] or variable.cvxpy.sparse_idx is not None:
        zero = np.ones(x.shape, bool)
        zero[np.diag_indices(len(zero)) if attributes["diag"] else variable.cvxpy.sparse_idx] = (
            False
        )
        if zero.any():
            yield named(Constraint("zeros", picked(zero), "==", Expr(picked(zero).shape)), "nu")


def _semidefinite(constraint: Constraint | Cone) -> Expr | None:
    return constraint.semidefinite if isinstance(constraint, Constraint) else None


def _domains(reader: Reader, taken: set[str]) -> list[Constraint]:
    """Return the domains of the terms with weight 0. As in CVXPY, 0·log(x) still needs x ≥ 0."""
    listed = (c for e in reader.zero_products for c in e.domain if c.variables() and c.is_dcp())
    needed = [c for c in listed if not (cones.kind_of(c) == "Inequality" and c.expr.is_nonpos())]
    # CVXPY lists the attributes of the variables too, which have their own constraints.
    own = [v.domain for e in reader.zero_products for v in e.variables()]
    repeated = {str(c) for domain in own for c in domain}
    names = (name for k in count(1) if (name := f"{cones.DOMAIN} {k}") not in taken)
    found = (read_constraint(reader, next(names), c) for c in needed if str(c) not in repeated)
    return [replace(c, original=None, attribute=True) for c in found if isinstance(c, Constraint)]


def _prominence(side: Expr) -> tuple[bool, bool, bool]:
    """Return a sort key for the side to write on the left of an inequality.

    It is whether the side has a term yᵢf(xᵢ), then a matrix, then a variable.
    """
    with_matrix = [t.maps for t in side.walk() if any(isinstance(s, MatMul) for s in t.maps)]
    labelled = any(
        isinstance(s, Scale) and s.datum.name == "y" for maps in with_matrix for s in maps
    )
    return labelled, bool(with_matrix), not side.is_constant


def _has_infinity(part: Any) -> bool:
    values = (constant.value for constant in part.constants())
    return any(np.isinf(value.data if sparse.issparse(value) else value).any() for value in values)


def _never_binds(constraint: Any) -> Mask:
    """Return which entries of a constraint are x ≤ ∞ or −∞ ≤ x."""
    idle = np.zeros(constraint.shape, bool)
    if isinstance(constraint, cp.constraints.Inequality):
        for side, limit in zip(constraint.args, (-np.inf, np.inf), strict=True):
            if not side.variables() and not side.parameters():
                idle |= dense(side.value) == limit
    return idle
