"""CVXPY's cone constraints, and the domains of atoms, as ordinary constraints with atoms in them.

| Cone | Is read as |
|---|---|
| `SOC(t, x)` | ‖x‖ ≤ t |
| `RSOC(t, u, x)` | ‖(t − u, √2·x)‖ ≤ t + u |
| `ExpCone(x, y, z)` | x + y·log(y/z) ≤ 0 |
| `PowCone3D(x, y, z, a)`, `PowConeND` | abs(z) ≤ xᵃ·y¹⁻ᵃ |
| `E >> 0` | psd(E) ≤ 0 |

The rules for those atoms then put the multipliers in the dual cone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.description import Block, Cone, Constraint
from svm_cvx.symbolic.expressions.linear_maps import Gather, Scatter, positions
from svm_cvx.symbolic.expressions.terms import Atom, Expr

DOMAIN = "domain"  # how the name of a constraint starts, if it only keeps an atom finite

_READ = ("SOC", "RSOC", "ExpCone", "PowCone3D", "PowConeND", "PSD")

# CVXPY replaces these by second-order and semidefinite cones, and gives them no multipliers.
APPROXIMATED = ("RelEntrConeQuad", "OpRelEntrConeQuad")


def kind_of(constraint: Any) -> str:
    """Return the class name of a CVXPY constraint."""
    return type(constraint).__name__.removesuffix("Approx")


def is_cone(constraint: Any) -> bool:
    """Return whether a CVXPY constraint is one of those in the table above."""
    has_parameter = hasattr(constraint, "alpha") and constraint.alpha.parameters()
    return kind_of(constraint) in _READ and not has_parameter


def semidefinite(name: str, matrix: Expr, *, symmetric: bool = False) -> Constraint:
    """Return matrix ⪰ 0. See `atoms.psd` for `symmetric`."""
    left = atoms.psd(matrix, symmetric=symmetric)
    return Constraint(name, left, "<=", Expr(left.shape))


def symmetry(name: str, matrix: Expr) -> Constraint:
    """Return matrix = matrixᵀ."""
    return Constraint(name, matrix, "==", matrix.transposed(), is_symmetry=True)


def read_cone(name: str, cone: Any, args: list[Expr]) -> Constraint:
    """Return a CVXPY cone, given its arguments."""
    kind = kind_of(cone)
    if kind == "PSD":
        result = semidefinite(name, args[0])
    elif kind == "ExpCone":
        x, y, z = args
        result = Constraint(name, x + atoms.rel_entr(y, z), "<=", Expr(x.shape))
    elif kind == "SOC":
        t, x = args
        axis = cone.axis if len(x.shape) > 1 else None
        t = t.reshape(() if axis is None else t.shape)
        if len(x.shape) > 2:  # CVXPY lists the cones in Fortran order
            rest = x.shape[:axis] + x.shape[cone.axis + 1 :]
            t = t.through(Gather(positions(t.shape).reshape(rest, order="F"), t.shape))
        result = Constraint(name, atoms.reduction("norm2", x, t.shape, axis), "<=", t)
    elif kind == "RSOC":
        x = _as_columns(args[2], cone.axis)
        t, u = (arg.reshape(x.shape[1:]) for arg in args[:2])
        places = positions((x.shape[0] + 1, x.shape[1]))
        first, below = (Scatter(Gather(own, places.shape)) for own in (places[0], places[1:]))
        stacked = (t - u).through(first) + (x * math.sqrt(2)).through(below)
        result = Constraint(name, atoms.reduction("norm2", stacked, t.shape, 0), "<=", t + u)
    else:
        *bases, z = args
        alpha = np.array(cone.alpha.value, float)
        if kind == "PowCone3D":
            exponents = [alpha.reshape(z.shape), 1 - alpha.reshape(z.shape)]
        else:
            W = _as_columns(bases[0], cone.axis)
            bases = [W.through(Gather(own, W.shape)) for own in positions(W.shape)]
            exponents = list((alpha.T if cone.axis else alpha).reshape(W.shape))
        mean = atoms.power_mean(bases, [a if np.ptp(a) else float(a.flat[0]) for a in exponents])
        result = Constraint(name, atoms.absolute(z), "<=", mean)
    return replace(result, original=cone, cone_args=tuple(args))


def save_multipliers(
    constraint: Constraint | Cone, target: Any, multipliers: Mapping[Block, Array]
) -> None:
    """Put a constraint's multipliers into the CVXPY constraint `target`, as CVXPY would."""
    found = [multipliers[constraint.name]]
    if isinstance(constraint, Constraint) and constraint.cone_args and not constraint.semidefinite:
        inner = [term.leaf for term in constraint.expr.terms if isinstance(term.leaf, Atom)]
        if not all((atom.key, 0) in multipliers for atom in inner):
            return
        found = _of_cone(constraint.original, found[0], inner, multipliers.__getitem__)
    for variable, value in zip(target.dual_variables, found, strict=False):
        fits = np.size(value) == variable.size
        variable.save_value(np.array(np.reshape(value, variable.shape) if fits else value)[()])


def domain_of(atom: Atom, name: str) -> list[Constraint]:
    """Return the closure of the set on which an atom that has a rule is finite."""
    if atom.name == "log_det":
        return [semidefinite(name, atom.args[0])]
    if atom.name == "lambda_max" or (atom.name == "psd" and atom.parameters[0]):
        return [symmetry(name, atom.args[0])]
    signed = {
        "square_over": [1],
        "sum_squares_over": [1],
        "rel_entr": [0, 1],
        "log": [0],
        "power": [0],
        "power_mean": range(len(atom.args)),
    }.get(atom.name, ())
    return [
        Constraint(f"{name}, argument {j + 1}", atom.args[j], ">=", Expr(atom.args[j].shape))
        for j in signed
        if atom.args[j].is_affine or j in atom.concave_args
    ]


def _of_cone(
    cone: Any, own: Array, inner: list[Atom], multiplier: Callable[[Block], Array]
) -> list[Array]:
    """Return a cone's dual variables in CVXPY's layout, from those of the atoms it was read as.

    `own` is the multiplier of the constraint itself. The atoms' multipliers change sign: CVXPY's
    Lagrangian subtracts ⟨dual variable, argument⟩, and ours adds ⟨multiplier, argument⟩.
    """
    first, *others = [-multiplier((a.key, j)) for a in inner for j in range(len(a.args))]
    match kind_of(cone):
        case "SOC":
            return [own.ravel(order="F"), first]
        case "RSOC":
            x = math.sqrt(2) * first[1:]
            return [own + first[0], own - first[0], x.T if cone.axis else x]
        case "ExpCone":
            return [-own, first, *others]
        case "PowCone3D":
            return [*others, first]
    return [np.array(others).T if cone.axis else np.array(others), first]


def _as_columns(x: Expr, axis: int) -> Expr:
    """Return a matrix with one column for each cone."""
    if len(x.shape) < 2:
        return x.reshape((math.prod(x.shape), 1))
    return x.transposed() if axis else x
