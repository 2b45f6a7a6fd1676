"""Read CVXPY expressions as `terms.Expr`."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, count
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression

from svm_cvx.core.data.function import (
    DecisionFunction,
    FunctionVariable,
    OtherCoefficients,
    Scores,
    Weights,
)
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions.affine_atoms import read_affine, through
from svm_cvx.symbolic.expressions.constants import Constants
from svm_cvx.symbolic.expressions.linear_maps import Datum
from svm_cvx.symbolic.expressions.nonlinear_atoms import read_nonlinear
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable


class Reader:
    """Reads the parts of one statement and of its variants, so that they share their leaves."""

    def __init__(self, notation: Notation) -> None:
        self.notation, self.constants = notation, Constants(notation)
        self.variables: dict[int, Variable] = {}
        self.suffixes: dict[DecisionFunction, str] = {}
        self.substitutions: dict[int, Expr] = {}  # for some CVXPY variables, by their id
        self.zero_products: list[Any] = []  # such as 0·log(x), which leave only their domain

    def read(self, e: Any) -> Expr:
        """Return the CVXPY expression `e`."""
        if isinstance(e, cp.Variable) and e.id in self.substitutions:
            return self.substitutions[e.id]
        if not e.size:
            return Expr(e.shape)
        if isinstance(e, Scores):
            w = self.variable(e.function.weights)
            steps = self.constants.at_points(e.function.point_set, e.rows, w.shape[1:])
            return through(Expr.of(w), steps)
        if isinstance(e, cp.Variable):
            return Expr.of(self.variable(e))
        if e is self.notation.C or (isinstance(e, cp.maximum) and self._is_pos_of_C(e)):
            return Expr.constant(self.constants.C)
        if e.is_complex():
            return Expr.of(
                Atom("complex numbers", tuple(map(self.read, e.variables())), e.shape, e)
            )
        if isinstance(e, cp.Constant | cp.Parameter):
            return self.constants.array(e)
        read_atom = read_affine if isinstance(e, AffAtom) else read_nonlinear
        result = read_atom(e, self.read, self.constants)
        if isinstance(e, MulExpression) and not result.terms and e.variables():
            self.zero_products.append(e)
        if result.is_constant or _has_variables(result):
            return result
        return Expr.constant(Datum(e.shape, e, formula=result))

    def variable(self, variable: Any) -> Variable:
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
                result = Variable(name, variable.function.beta, space, True, function)
            else:
                result = Variable(name, variable, None, per_feature, function)
            self.variables[variable.id] = result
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


def _has_variables(expr: Expr) -> bool:
    return any(isinstance(term.leaf, Variable) for term in expr.walk())
