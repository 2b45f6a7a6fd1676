"""Read CVXPY expressions into the form of `expressions`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from scipy import sparse

from svm_cvx.core.arrays import dense
from svm_cvx.core.data.function import (
    DecisionFunction,
    FunctionVariable,
    OtherCoefficients,
    Scores,
    Weights,
)
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.constants import Constants
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    Gather,
    Map,
    MatMul,
    Scatter,
    positions,
    spreading,
)
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

# Atoms that only pick entries, and atoms that also place them among zeros or other arguments.
# CVXPY exports few of their classes, so they go by name. Any other linear atom becomes a matrix.
_PICKS = ("index", "special_index", "reshape", "transpose", "Promote", "broadcast_to", "conj")
_STACKS = ("Hstack", "Vstack", "Concatenate", "diag_vec", "diag_mat", "upper_tri")


class Reader:
    """Reads the parts of one statement and of its variants, so that they share their leaves."""

    def __init__(self, notation: Notation) -> None:
        self.notation, self.constants = notation, Constants(notation)
        self.variables: dict[int, Variable] = {}
        self.suffixes: dict[DecisionFunction, str] = {}

    def read(self, e: Any) -> Expr:
        """Return the CVXPY expression `e`."""
        if isinstance(e, Scores):
            w = self.unknown(e.function.weights)
            steps = self.constants.at_points(e.function.point_set, e.rows, w.shape[1:])
            return _through(Expr.of(w), steps)
        if isinstance(e, cp.Variable):
            return Expr.of(self.unknown(e))
        if e is self.notation.C or (isinstance(e, cp.maximum) and self._is_pos_of_C(e)):
            return Expr.constant(self.constants.C)
        if e.is_complex():
            return Expr.of(
                Atom("complex numbers", tuple(map(self.read, e.variables())), e.shape, e)
            )
        if not e.args:
            return self.constants.array(e)
        result = self._linear(e) if isinstance(e, AffAtom) else self._non_linear(e)
        if e.variables() or result.is_constant:
            return result
        return Expr.constant(Datum(e.shape, e, formula=result))

    def unknown(self, variable: Any) -> Variable:
        """Return a variable's `Variable`. A second function's are w_2 and b_2, or w_star."""
        if variable.id not in self.variables:
            name, function = self.notation.name_of(variable), None
            per_feature = name == "w"
            if isinstance(variable, OtherCoefficients):
                raise InputError(
                    "This statement uses f at other points than the training ones, so its beta is "
                    "only part of w. Write the addition with f itself."
                )
            if isinstance(variable, FunctionVariable):
                function = variable.function
                name += self._suffix(function)
            if isinstance(variable, Weights):
                space = self.constants.space(variable.function.point_set)
                unknown = Variable(name, variable.function.beta, space, True, function)
            else:
                unknown = Variable(name, variable, None, per_feature, function)
            self.variables[variable.id] = unknown
        return self.variables[variable.id]

    def adopt(self, variables: list[Variable]) -> None:
        """Learn the variables of a derived dual, which a variant of it may use."""
        self.variables |= {x.cvxpy.id: x for x in variables if x.space is None}

    def name_functions(self, parts: Iterable[Any]) -> None:
        """Name the variables of the functions in some CVXPY `parts`, in the order of making."""
        found = (v for part in parts for v in part.variables() if isinstance(v, FunctionVariable))
        for variable in sorted(found, key=lambda variable: variable.function.weights.id):
            self._suffix(variable.function)

    def _suffix(self, function: DecisionFunction) -> str:
        """The first function on the rows of X has none, and the first on other rows has a star."""
        if function not in self.suffixes:
            on_X = function.point_set.X is self.constants.X.source
            numbered = (f"_{k}" for k in count(2 if on_X else 3))
            choices = chain(["" if on_X else "_star"], numbered)
            self.suffixes[function] = next(s for s in choices if s not in self.suffixes.values())
        return self.suffixes[function]

    def _is_pos_of_C(self, e: Any) -> bool:
        """`cp.pos(data.C)` only tells CVXPY the sign of C."""
        first, *others = e.args
        if e.variables() or len(others) != 1 or self.read(others[0]).terms:
            return False
        return self.read(first).terms == Expr.constant(self.constants.C).terms

    def _linear(self, e: Any) -> Expr:
        if isinstance(e, MulExpression) and not isinstance(e, cp.multiply):
            return self._matrix_product(*e.args).reshape(e.shape)
        args = [self.read(arg) for arg in e.args]
        if isinstance(e, AddExpression):
            return sum((arg.broadcast(e.shape) for arg in args), Expr(e.shape))
        if isinstance(e, NegExpression):
            return -args[0]
        if isinstance(e, cp.multiply | DivExpression):
            left, right = (arg.broadcast(e.shape) for arg in args)
            if isinstance(e, DivExpression):
                return left / right
            return right * left if left.is_constant else left * right
        if isinstance(e, Sum):
            return args[0].through(spreading(args[0].shape, e.axis, e.shape).adjoint())
        if type(e).__name__ in _PICKS:
            index = e.numeric([positions(args[0].shape).astype(float)])
            return args[0].through(
                Gather(np.reshape(index, e.shape).astype(np.intp), args[0].shape)
            )
        if type(e).__name__ in _STACKS:
            return sum((_stacked(e, j, arg) for j, arg in enumerate(args)), Expr(e.shape))
        varying = [j for j, arg in enumerate(args) if not arg.is_constant] or [len(args) - 1]
        if len(varying) > 1 or any(a.parameters() for j, a in enumerate(e.args) if j != varying[0]):
            return self._call(type(e).__name__, e, args)
        return _by_matrix(e, varying[0], args[varying[0]])

    def _matrix_product(self, left: Any, right: Any) -> Expr:
        """Return left @ right, up to axes of length 1."""
        flipped = bool(left.variables())  # then work out (rightᵀ leftᵀ)ᵀ
        constant, operand = (right, left) if flipped else (left, right)
        e = self.read(operand)
        if constant.ndim == 0 or operand.ndim == 0:
            shape = np.broadcast_shapes(constant.shape, operand.shape)
            return e.broadcast(shape) * self.read(constant).broadcast(shape)
        if max(constant.ndim, operand.ndim) > 2:
            raise InputError("A matrix product of arrays with three or more axes is not supported.")
        e = _transposed(e) if flipped else e
        if constant.ndim == 1:
            column = self.read(constant).reshape((constant.size, *[1] * (operand.ndim - 1)))
            summed = spreading(e.shape, 0, e.shape[1:]).adjoint()
            return (e * column.broadcast(e.shape)).through(summed)
        e = _through(e, self.constants.product(constant.T if flipped else constant, e.shape[1:]))
        return _transposed(e) if flipped else e

    def _non_linear(self, e: Any) -> Expr:
        first, axis = e.args[0], getattr(e, "axis", None)
        if isinstance(e, QuadForm) and not e.args[1].parameters():
            sign = 1 if e.args[1].is_psd() else -1
            vector = self.read(first).reshape((first.size,))
            root = self.constants.root(sign * dense(e.args[1].value))
            return (
                _with_curvature(atoms.sum_squares(_through(vector, root)), e).reshape(e.shape)
                * sign
            )
        if _power(e) == 2 and isinstance(first, Pnorm) and first.p == 2 and first.axis is None:
            return self.read(cp.sum_squares(first.args[0])).reshape(e.shape)
        if isinstance(first, cp.reshape) and isinstance(e, Pnorm | cp.norm1) and axis is None:
            first = first.args[0]  # CVXPY flattens a matrix to take its Frobenius norm
        args = [self.read(arg) for arg in (first, *e.args[1:])]
        if isinstance(e, Elementwise):
            args = [arg.broadcast(e.shape) for arg in args]

        if isinstance(e, cp.minimum):
            return -atoms.maximum(*(-arg for arg in args))
        if isinstance(e, cp.min):
            return -atoms.reduction("max", -args[0], e.shape, axis)
        if isinstance(e, cp.entr):
            return -_with_curvature(atoms.rel_entr(args[0], Expr.number(1, e.shape)), e)
        if _power(e) == 1:
            return args[0]
        if _power(e) == 2:
            return _with_curvature(atoms.square(args[0]), e)
        if isinstance(e, cp.quad_over_lin):
            d = args[1].reshape(())
            if axis is None:
                whole = _with_curvature(atoms.sum_squares_over(args[0], d), e)
                return whole.reshape(e.shape)
            if d.is_constant:
                squares = _with_curvature(atoms.square(args[0]), e) / d.broadcast(args[0].shape)
                return squares.through(spreading(args[0].shape, axis, e.shape).adjoint())
        if isinstance(e, cp.max | cp.norm1 | cp.norm_inf) or (isinstance(e, Pnorm) and e.p == 2):
            name = "norm2" if isinstance(e, Pnorm) else type(e).__name__
            return _with_curvature(atoms.reduction(name, args[0], e.shape, axis), e)
        name = type(e).__name__.removesuffix("Approx").removesuffix("Atom")  # by CVXPY's version
        return self._call(name.lower(), e, args)

    def _call(self, name: str, e: Any, args: list[Expr]) -> Expr:
        """Keep an atom as CVXPY has it, with the parameters that set it apart from its kind."""
        given = (getattr(e, key) for key in ("M", "k", "p") if hasattr(e, key))
        parameters = tuple(self.read(p) if isinstance(p, cp.Expression) else p for p in given)
        elementwise, axis = isinstance(e, Elementwise), getattr(e, "axis", None)
        atom = Atom(name, tuple(args), e.shape, partial(_copy, e), elementwise, axis, parameters)
        return _with_curvature(Expr.of(atom), e)


def _copy(atom: Any, *args: Any) -> Any:
    shaped = (
        arg if arg.size != old.size or arg.shape == old.shape else cp.reshape(arg, old.shape, "F")
        for arg, old in zip(args, atom.args, strict=True)
    )
    return atom.copy(list(shaped))


def _with_curvature(result: Expr, e: Any) -> Expr:
    """Note which arguments of the one atom in `result` are concave."""
    (term,) = result.terms
    concave = frozenset(j for j, arg in enumerate(e.args) if not arg.is_convex())
    assert isinstance(term.leaf, Atom)
    return Expr(result.shape, (term._replace(leaf=replace(term.leaf, concave_args=concave)),))


def _power(e: Any) -> float | None:
    """Return the exponent, if `e` is a power with a fixed one."""
    is_power = type(e).__name__.lower().startswith("power")
    return float(e.p.value) if is_power and not e.p.parameters() else None


def _through(e: Expr, steps: list[Map]) -> Expr:
    for step in steps:
        e = e.through(step)
    return e


def _transposed(e: Expr) -> Expr:
    return e.through(Gather(positions(e.shape).T, e.shape))


def _stacked(e: Any, j: int, arg: Expr) -> Expr:
    """Return what argument j puts into a stack, found by stacking its positions among zeros."""
    values = [np.zeros(other.shape) for other in e.args]
    values[j] = positions(arg.shape) + 1.0
    found = dense(e.numeric(values)).reshape(-1).astype(np.intp)
    places = np.flatnonzero(found)
    return _through(arg, [Gather(found[places] - 1, arg.shape), Scatter(Gather(places, e.shape))])


def _by_matrix(e: Any, j: int, arg: Expr) -> Expr:
    """Read any linear atom, such as `cumsum`, by applying it to each unit vector."""
    size = math.prod(arg.shape)
    values = [other.value for other in e.args]
    columns = []
    for k in range(size):
        values[j] = (positions(arg.shape) == k).astype(float)
        columns.append(sparse.csc_array(dense(e.numeric(values)).reshape(-1, 1)))
    matrix = sparse.hstack(columns, format="csr")
    if matrix.shape == (size, size) and not (matrix != sparse.eye_array(size)).nnz:
        return arg.reshape(e.shape)
    return arg.reshape((size,)).through(MatMul(Datum(matrix.shape, matrix))).reshape(e.shape)
