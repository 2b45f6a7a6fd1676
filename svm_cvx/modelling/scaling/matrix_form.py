"""A description as one sparse matrix, in which it can be centred and scaled.

Each atom's argument gets a variable t of its own, tied to it by a constraint. Everything is then
linear in the *columns*: the unknowns, the t, the atoms' results g(t), and the number 1. The *rows*
are the objective, the constraints and those ties. A tie's multiplier is the dual variable that
the atom's rule makes, so one solve gives both problems' answers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix, dense
from svm_cvx.modelling.scaling.coordinates import Coordinates
from svm_cvx.symbolic.duality.rules import RULES
from svm_cvx.symbolic.expressions.description import Assignment, Block
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.terms import Expr

# A maximum needs no t. Its result is a variable that is at least each piece, as a slack is.
_EPIGRAPHS = ("maximum", "max")


class Units(NamedTuple):
    """The size of each column's values and of each row's terms. Row 0 is the objective."""

    columns: Array
    rows: Array


class Found(NamedTuple):
    """A solver's value for each column, and its multiplier for each row."""

    columns: Array
    rows: Array


class MatrixForm:
    """`matrix` is centred. The caller's values are `uncentre` times those of its columns."""

    def __init__(self, evaluator: Evaluator, n_intercepts: int) -> None:
        self.description = description = evaluator.description
        self.evaluator = evaluator = Coordinates(evaluator)
        self.atoms = [atom for atom in description.atoms if atom.name not in _EPIGRAPHS]
        widths: dict[Any, int] = {x: evaluator.length(Expr.of(x)) for x in description.variables}
        widths |= {
            (c.key, j): evaluator.length(a) for c in self.atoms for j, a in enumerate(c.args)
        }
        widths |= {atom: math.prod(atom.shape) for atom in description.atoms} | {None: 1}
        self.exprs: dict[Any, Expr] = {None: description.objective * description.sign}
        self.exprs |= description.blocks
        self.columns = _slices(widths)
        self.rows = _slices({block: evaluator.length(expr) for block, expr in self.exprs.items()})

        self.relations = {
            c.name: "==" if c.relation == "==" else "<=" for c in description.effective_constraints
        }
        for atom in description.atoms:
            for j, arg in enumerate(atom.args):
                tie = ">=" if j in atom.concave_args else "==" if arg.is_affine else "<="
                self.relations[atom.key, j] = "<=" if atom.name in _EPIGRAPHS else tie  # type: ignore[index]
        self.matrix, self.uncentre, self.uncentre_rows = self._centred(self._matrix(), n_intercepts)

    def problem(self, units: Units) -> tuple[cp.Problem, Callable[[], Found]]:
        """Return the problem in `units`, and the function that reads a solver's answer to it."""
        scaled = (
            sparse.diags_array(1 / units.rows) @ self.matrix @ sparse.diags_array(units.columns)
        )
        columns = {
            key: cp.Variable(place.stop - place.start)
            for key, place in self.columns.items()
            if key is not None and key not in self.atoms
        }
        for atom in self.atoms:
            args = [_shaped(columns[atom.key, j], arg) for j, arg in enumerate(atom.args)]
            columns[atom] = cp.vec(self.evaluator.atom(atom, args), order="C")

        def value(block: Block | None) -> Any:
            rows = sparse.csc_array(scaled[self.rows[block]])
            parts = ((rows[:, self.columns[key]], column) for key, column in columns.items())
            constant = cp.Constant(dense(rows[:, [-1]])[:, 0])
            return sum((part @ column for part, column in parts if part.nnz), constant)

        compare = {"==": cp.Zero, "<=": lambda e: e <= 0, ">=": lambda e: e >= 0}
        constraints = {block: compare[how](value(block)) for block, how in self.relations.items()}

        def read() -> Found:
            values, multipliers = np.zeros(len(units.columns)), np.zeros(len(units.rows))
            values[-1] = multipliers[0] = 1
            for key, column in columns.items():
                values[self.columns[key]] = 0 if column.value is None else column.value
            values[~np.isfinite(values)] = 0  # an atom's result, just outside its domain
            for block, constraint in constraints.items():
                sign = -1 if self.relations[block] == ">=" else 1
                found = constraint.dual_value
                multipliers[self.rows[block]] = 0 if found is None else sign * np.ravel(found)
            return Found(values * units.columns, multipliers * units.rows[0] / units.rows)

        return cp.Problem(cp.Minimize(cp.sum(value(None))), list(constraints.values())), read

    def answer(self, found: Found) -> Assignment:
        """Return what a solver found, in the description's own terms."""
        columns, rows = self.uncentre @ found.columns, self.uncentre_rows @ found.rows
        prices = self.matrix.T @ found.rows
        for atom in self.atoms:
            if (space := atom.args[0].space) and space not in self.evaluator.roots:
                # The tie's multiplier is Kβ. The dual's variable is that β, the slope of βᵀKβ.
                t, *divisor = (columns[self.columns[atom.key, j]] for j in range(len(atom.args)))
                slope = 2 * prices[self.columns[atom]] * t
                rows[self.rows[atom.key, 0]] = slope / divisor[0] if divisor else slope
        return self._split(columns, rows)

    def sizes(self, units: Units, answer: Assignment) -> Assignment:
        """Return the unit of each entry of an answer. A β has that of its largest entry."""
        sizes = self._split(units.columns, units.rows[0] / units.rows)
        for x in self.evaluator.spaces:
            sizes.values[x] = np.full_like(answer.values[x], np.abs(answer.values[x]).max())
        for block, expr in self.description.blocks.items():
            if expr.space:
                found = answer.multipliers[block]
                sizes.multipliers[block] = np.full_like(found, np.abs(found).max())
        return sizes

    def tie_atoms(self, units: Array) -> None:
        """Give each atom's t one unit, and its result the unit that the atom's degree implies."""
        for atom in self.atoms:
            places = [self.columns[atom.key, j] for j in range(len(atom.args))]
            degrees = RULES[atom.name].degrees
            own = [units[place].max() if degrees else 1.0 for place in places]
            for place, unit in zip(places, own, strict=True):
                units[place] = unit
            known = all(own)  # a unit of 0 is one that has not been chosen yet
            units[self.columns[atom]] = known and math.prod(map(pow, own, degrees))

    def _split(self, per_column: Array, per_row: Array) -> Assignment:
        beta, spaces = self.evaluator.beta, self.evaluator.spaces
        values = {
            x: beta(spaces.get(x), per_column[self.columns[x]]).reshape(x.shape)
            for x in self.description.variables
        }
        multipliers = {
            block: beta(expr.space, per_row[self.rows[block]]).reshape(expr.shape)
            for block, expr in self.description.blocks.items()
        }
        return Assignment(values, multipliers)

    def _matrix(self) -> Matrix:
        pieces = [
            (self.rows[block], self.columns[term.leaf], self.evaluator.coefficients(term))
            for block, expr in self.exprs.items()
            for term in expr.terms
        ]
        for atom in self.description.atoms:
            for j in range(len(atom.args)):
                rows = self.rows[atom.key, j]
                tie = -sparse.eye_array(rows.stop - rows.start, format="csr")
                if atom.name == "max":
                    tie = self.evaluator.coefficients(
                        (-Expr.of(atom)).through(atom.spread).terms[0]
                    )
                pieces.append(
                    (rows, self.columns[(atom.key, j) if atom in self.atoms else atom], tie)
                )
        shape = max(r.stop for r in self.rows.values()), self.columns[None].stop
        total = sparse.csr_array(shape)
        for rows, columns, piece in pieces:
            piece = sparse.coo_array(piece)
            at = piece.row + rows.start, piece.col + columns.start
            total += sparse.csr_array((piece.data, at), shape=shape)
        return total

    def _centred(self, matrix: Matrix, n_intercepts: int) -> tuple[Matrix, Matrix, Matrix]:
        """Take offsets out of the data, by an exact change of variables and of equations.

        Xw + b = (X − c)w + (b + cᵀw), so an intercept's column can absorb an offset in the others.
        In a dual, Σαᵢyᵢxᵢ = Σαᵢyᵢ(xᵢ − c) + c·Σαᵢyᵢ, so the balance's row does the same. It must
        be an equality for that, which is why centring cannot hide one that was stated wrongly.
        """
        variables = self.description.variables
        few = [x for x in variables if not x.per_feature and math.prod(x.shape) <= n_intercepts]
        equalities = [
            c.name
            for c in self.description.effective_constraints
            if c.relation == "==" and math.prod(c.expr.shape) <= n_intercepts
        ]
        linear = _mask(self.columns, [*variables, None])
        columns = _centring(matrix, _mask(self.columns, few), linear, ~_mask(self.rows, [None]))
        matrix = matrix @ columns
        every_row, counted = np.ones(matrix.shape[0], bool), _mask(self.columns, variables)
        rows = _centring(matrix.T, _mask(self.rows, equalities), every_row, counted)
        return sparse.csr_array(rows.T @ matrix), columns, rows


def _centring(matrix: Matrix, pivots: Mask, movable: Mask, counted: Mask) -> Matrix:
    """Return the T for which matrix @ T has a multiple of a pivot column taken from others.

    The multiple is the median ratio over the `counted` rows, and is taken only where it leaves
    less than half of the column.
    """
    matrix, size = sparse.csc_array(matrix), matrix.shape[1]
    change = sparse.eye_array(size, format="csc")
    for pivot in np.flatnonzero(pivots):
        column = dense(matrix[:, [pivot]])[:, 0] * counted
        sizes = np.abs(column[column != 0])
        rows = np.flatnonzero((column != 0) & (np.abs(column) == _lower_median(sizes)))
        if len(rows) < max(2, len(sizes) / 2):  # an intercept's entries are mostly ±1
            continue
        part = sparse.csc_array(matrix[rows])
        full: Indices = np.flatnonzero((2 * np.diff(part.indptr) > len(rows)) & movable & ~pivots)
        ratios = dense(part[:, full]) / column[rows, None]
        offsets = _lower_median(ratios)
        offsets *= 2 * np.abs(ratios - offsets).sum(axis=0) < np.abs(ratios).sum(axis=0)
        taken = sparse.csc_array((offsets, (np.full(len(full), pivot), full)), shape=(size, size))
        step = sparse.eye_array(size, format="csc") - taken
        matrix, change = matrix @ step, change @ step
    return change


def _lower_median(values: Array) -> Any:
    """Unlike a mean, it is one of the values, so subtracting it from its like is exact."""
    return np.quantile(values, 0.5, axis=0, method="lower") if values.size else values.sum(axis=0)


def _slices(lengths: dict[Any, int]) -> dict[Any, slice]:
    ends = np.cumsum(list(lengths.values())).tolist()
    return {key: slice(end - n, end) for (key, n), end in zip(lengths.items(), ends, strict=True)}


def _mask(places: dict[Any, slice], keys: list[Any]) -> Mask:
    mask = np.zeros(max(place.stop for place in places.values()), bool)
    for key in keys:
        mask[places[key]] = True
    return mask


def _shaped(flat: Any, like: Expr) -> Any:
    return flat if len(like.shape) == 1 else cp.reshape(flat, like.shape, order="C")
