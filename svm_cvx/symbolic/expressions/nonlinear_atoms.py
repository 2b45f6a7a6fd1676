"""Read CVXPY's non-linear atoms, each in the form for which `duality.rules` has a rule."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from scipy import linalg, sparse

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.core.data.function import Weights
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.constants import Constants
from svm_cvx.symbolic.expressions.linear_maps import Datum, Map, MatMul, spreading
from svm_cvx.symbolic.expressions.terms import Atom, Expr

# These hold a whole problem or function, so their arguments are taken to be its variables.
OF_VARIABLES = ("indicator", "partialproblem", "perspective")

# CVXPY evaluates these by solving a problem, or solves with an approximation of them.
_WITHOUT_VALUE = (*OF_VARIABLES, "suppfunc", "quantum_rel_entr")


def read_nonlinear(e: Any, read: Callable[[Any], Expr], constants: Constants) -> Expr:
    """Return the non-linear atom `e`. `read` reads its arguments."""
    name = atom_name(e)
    if name in OF_VARIABLES:
        variables = tuple(map(read, e.variables()))
        return Expr.of(Atom(name, variables, e.shape, lambda *_: e, original=e, has_value=False))
    first, axis, p = e.args[0], getattr(e, "axis", None), _exponent(e)
    if isinstance(e, QuadForm):
        return _quadratic_form(e, read(first), constants)
    if (inside := _inside_norm(first)) is not None and (p == 2 or name == "quad_over_lin"):
        divisor = read(e.args[1]).reshape(()) if p is None else Expr.number(1)
        squares = atoms.sum_squares_over(read(inside), divisor)
        return _with_curvature(squares, [inside, *e.args[1:]]).reshape(e.shape)
    if isinstance(first, cp.reshape) and isinstance(e, Pnorm | cp.norm1) and axis is None:
        first = first.args[0]  # CVXPY flattens a matrix to take its Frobenius norm
    args = [read(arg) for arg in (first, *e.args[1:])]
    if isinstance(e, Elementwise):
        args = [arg.broadcast(e.shape) for arg in args]
    x, one = args[0], partial(Expr.number, 1, e.shape)

    def curved(result: Expr) -> Expr:
        return _with_curvature(result, e.args)

    def negated(result: Expr) -> Expr:
        """For an atom of the negated arguments, which are convex where those are concave."""
        return -_with_curvature(result, [-arg for arg in e.args])

    match name:
        case "minimum":
            return negated(atoms.maximum(*(-arg for arg in args)))
        case "min":
            return negated(atoms.reduction("max", -x, e.shape, axis))
        case "entr":
            return -curved(atoms.rel_entr(x, one()))
        case "kl_div":
            return atoms.rel_entr(*args) - x + args[1]
        case "log1p":
            return curved(atoms.log(one() + x))
        case "power" if p in (0, 1):
            return x if p else one()
        case "power" if p == 2:
            return curved(atoms.square(x))
        case "power" if p is not None:
            return curved(atoms.power(x, p, even=_is_even(e, p)))
        case "quad_over_lin" if axis is None:
            return curved(atoms.sum_squares_over(x, args[1].reshape(()))).reshape(e.shape)
        case "quad_over_lin":
            squares = curved(atoms.square_over(x, args[1].reshape(()).broadcast(x.shape)))
            return squares.through(spreading(x.shape, axis, e.shape).adjoint())
        case "pnorm" | "norm1" if x.space or getattr(e, "p", None) == 2:
            return curved(atoms.reduction("norm2", x, e.shape, axis))
        case "max" | "norm1" | "norm_inf":
            return curved(atoms.reduction(name, x, e.shape, axis))
        case "pnorm" if e.p > 1 and e.size == 1:
            return curved(atoms.pnorm(x, e.p)).reshape(e.shape)
        case "pnorm":  # of several rows, or with p < 1, which is no norm
            name = "lp_mean"
        case "lambda_max" if len(x.shape) > 2:
            name = "lambda_max_of_each"
    given = (getattr(e, key) for key in ("M", "k", "p") if hasattr(e, key))
    parameters = tuple(read(p) if isinstance(p, cp.Expression) else p for p in given)
    return as_in_cvxpy(e, args, name, parameters)


def note_gram_matrices(parts: list[Any], constants: Constants) -> None:
    """Learn the K of each βᵀKβ, so that Kβ is recognised even where it is written first."""
    nodes = list(reversed(parts))
    while nodes:
        node = nodes.pop()
        if isinstance(node, QuadForm) and node.variables() and not node.args[1].parameters():
            constants.root(_definite_matrix(node))
        if atom_name(node) not in OF_VARIABLES:
            nodes += reversed(node.args)


def atom_name(e: Any) -> str:
    """Return an atom's class name in lower case, less the endings that CVXPY's versions add."""
    name = type(e).__name__.removesuffix("Approx").removesuffix("Atom").lower()
    return {"normnuc": "norm_nuc", "geomean": "geo_mean", "matrixfrac": "matrix_frac"}.get(
        name, name
    )


def as_in_cvxpy(e: Any, args: list[Expr], name: str = "", parameters: tuple[Any, ...] = ()) -> Expr:
    """Keep an atom as CVXPY has it, with the `parameters` that distinguish it from its kind."""
    name = name or atom_name(e)
    atom = Atom(
        name,
        tuple(args),
        e.shape,
        partial(_copy, e),
        isinstance(e, Elementwise),
        getattr(e, "axis", None),
        parameters,
        original=e,
        has_value=name not in _WITHOUT_VALUE and not getattr(e, "quad_approx", ()),
    )
    return _with_curvature(Expr.of(atom), e.args)


def _copy(atom: Any, *args: Any) -> Any:
    shaped = (
        arg if arg.size != old.size or arg.shape == old.shape else cp.reshape(arg, old.shape, "F")
        for arg, old in zip(args, atom.args, strict=True)
    )
    return atom.copy(list(shaped))


def _with_curvature(result: Expr, args: list[Any]) -> Expr:
    """Note which arguments of the one atom in `result` are concave, from the CVXPY `args`."""
    if not (concave := frozenset(j for j, arg in enumerate(args) if not arg.is_convex())):
        return result
    (term,) = result.terms
    assert isinstance(term.leaf, Atom)
    return Expr(result.shape, (term._replace(leaf=replace(term.leaf, concave_args=concave)),))


def _exponent(e: Any) -> Any:
    """Return the exponent that CVXPY solves with, if `e` is a power with a fixed one."""
    return e.p_used if atom_name(e) == "power" and not e.p.parameters() else None


def _is_even(e: Any, p: Any) -> bool:
    """Whether CVXPY lets the base of a power be negative, which needs an even p.

    When it writes the power with second-order cones, p must also be a power of 2.
    """
    if p <= 1 or p % 2:
        return False
    return not type(e).__name__.endswith("Approx") or int(p).bit_count() == 1


def _inside_norm(e: Any) -> Any:
    """Return x if `e` is the 2-norm of all of x, whose square is then read as Σx²."""
    if not isinstance(e, Pnorm | cp.norm1) or e.axis is not None:
        return None
    x = e.args[0].args[0] if isinstance(e.args[0], cp.reshape) else e.args[0]
    return x if isinstance(x, Weights) or getattr(e, "p", None) == 2 else None


def _quadratic_form(e: Any, x: Expr, constants: Constants) -> Expr:
    """Read xᵀPx as ±‖Rx‖², where RᵀR = ±P."""
    P = e.args[1]
    sign = 1 if e.is_atom_convex() else -1
    root: list[Map]
    if P.parameters():
        R = cp.CallbackParam(partial(_root, P, sign), P.shape)
        meaning = r"R^\top R \ \text{is the matrix of the quadratic form}"
        root = [MatMul(Datum(P.shape, R, "R", meaning))]
    else:
        root = constants.root(_definite_matrix(e))
    x = x.reshape((e.args[0].size,))
    for step in root:
        x = x.through(step)
    return _with_curvature(atoms.sum_squares(x), e.args[:1]).reshape(e.shape) * sign


def _definite_matrix(form: Any) -> Matrix:
    """Return the one of ±P that is positive semidefinite."""
    P = form.args[1].value
    return (1 if form.is_atom_convex() else -1) * (P if sparse.issparse(P) else dense(P))


def _root(P: Any, sign: int) -> Array:
    """Return the symmetric square root of the present value of ±P."""
    if missing := [p.name() for p in P.parameters() if p.value is None]:
        raise InputError(f"{missing[0]} is a cp.Parameter without a value. Set its .value first.")
    matrix = sign * dense(P.value)
    eigenvalues, vectors = linalg.eigh((matrix + matrix.T) / 2)
    return np.asarray((vectors * np.sqrt(np.maximum(eigenvalues, 0))) @ vectors.T)
