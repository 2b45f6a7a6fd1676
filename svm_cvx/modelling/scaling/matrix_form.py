"""A description as one sparse matrix, in which it can be centred and scaled.

Each atom's argument gets a variable t of its own, tied to it by a constraint. Everything is then
linear in the matrix's columns: the variables, the t, the atoms' results g(t), and the number 1.
Its rows are the objective, the constraints and those ties. A tie's multiplier is the dual variable
that the atom's rule makes, so one solve gives both problems' answers.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Mask, Matrix, dense
from svm_cvx.modelling.scaling.centring import centring
from svm_cvx.modelling.scaling.coordinates import Coordinates
from svm_cvx.symbolic.duality.rules import degrees_of
from svm_cvx.symbolic.expressions.description import Assignment, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.matrices import assembled
from svm_cvx.symbolic.expressions.terms import Atom, Expr

# A maximum needs no t. Its result is a variable that is at least each piece, as a slack is.
_EPIGRAPHS = ("maximum", "max")

# A factor on the argument of these only shifts the result.
_LOGARITHMS = ("log", "log_det")


class Scaling(NamedTuple):
    """The size of each column's values and of each row's terms. Row 0 is the objective."""

    columns: Array
    rows: Array


class MatrixAnswer(NamedTuple):
    """A solver's value for each column, and its multiplier for each row."""

    columns: Array
    rows: Array


class MatrixForm:
    """`matrix` is centred. The caller's values are `uncentre` times those of its columns."""

    def __init__(self, description: Description, evaluator: Evaluator, n_intercepts: int) -> None:
        self.description = description
        self.evaluator = evaluator = Coordinates(description, evaluator)
        self.atoms = [atom for atom in description.atoms if atom.name not in _EPIGRAPHS]
        widths: dict[Any, int] = {x: evaluator.length(Expr.of(x)) for x in description.variables}
        for atom in self.atoms:
            widths |= {(atom.key, j): evaluator.length(arg) for j, arg in enumerate(atom.args)}
        widths |= {atom: math.prod(atom.shape) for atom in description.atoms} | {None: 1}
        self.exprs: dict[Any, Expr] = {None: description.objective * description.sign}
        self.exprs |= description.blocks
        self.columns = _slices(widths)
        self.is_variable = _mask(self.columns, [*description.variables])
        self.rows = _slices({block: evaluator.length(expr) for block, expr in self.exprs.items()})

        # A semidefinite constraint needs no row: it is put on its t.
        self.relations: dict[Any, str] = {
            c.name: "==" if c.relation == "==" else "<="
            for c in description.effective_constraints
            if not c.semidefinite
        }
        for atom in description.atoms:
            for j, arg in enumerate(atom.args):
                tie = ">=" if j in atom.concave_args else "==" if arg.is_affine else "<="
                self.relations[atom.key, j] = "<=" if atom.name in _EPIGRAPHS else tie
        self.matrix, self.uncentre, self.uncentre_rows = self._centred(self._matrix(), n_intercepts)

    def problem(self, scaling: Scaling) -> tuple[cp.Problem, Callable[[], MatrixAnswer]]:
        """Return the scaled problem, and the function that reads a solver's answer to it."""
        equal, below, above = (
            _mask(self.rows, [block for block, own in self.relations.items() if own == relation])
            for relation in ("==", "<=", ">=")
        )
        row_factors = np.where(above, -1, 1) / scaling.rows  # so that every inequality is ≤ 0
        scaled = sparse.diags_array(row_factors) @ self.matrix @ sparse.diags_array(scaling.columns)
        columns, on_atoms = self._in_cvxpy(scaled, scaling.columns)
        linear = [key for key in columns if isinstance(columns[key], cp.Variable)]
        curved = [key for key in columns if not isinstance(columns[key], cp.Variable)]

        def times_columns(rows: Matrix, groups: list[list[Any]]) -> Any:
            rows = sparse.csc_array(rows)
            total, counts = [cp.Constant(dense(rows[:, [-1]])[:, 0])], np.diff(rows.indptr)
            for group in groups:
                if keys := [key for key in group if counts[self.columns[key]].any()]:
                    places = np.r_[tuple(self.columns[key] for key in keys)]
                    stacked = (
                        cp.hstack([columns[k] for k in keys]) if keys[1:] else columns[keys[0]]
                    )
                    total.append(rows[:, places] @ stacked)
            return sum(total[1:], total[0])

        # DCP allows one product for all convex atoms, whose coefficients are ≥ 0, and another for
        # the concave ones.
        kinds = [[k for k in curved if columns[k].is_convex() == is_convex] for is_convex in (1, 0)]
        objective = cp.sum(times_columns(scaled[[0]], [linear, *kinds]))
        constraints = [
            (rows, compare(times_columns(scaled[rows], [linear, *kinds])))
            for rows, compare in [(equal, cp.Zero), (below | above, lambda e: e <= 0)]
            if rows.any()
        ]

        def read() -> MatrixAnswer:
            values, multipliers = np.zeros(len(scaling.columns)), np.zeros(len(scaling.rows))
            values[-1] = multipliers[0] = 1
            for key, column in columns.items():
                values[self.columns[key]] = 0 if (value := column.value) is None else value
            values[~np.isfinite(values)] = 0  # an atom's result, just outside its domain
            for rows, constraint in constraints:
                multipliers[rows] = 0 if constraint.dual_value is None else constraint.dual_value
            return MatrixAnswer(
                values * scaling.columns, multipliers * scaling.rows[0] * row_factors
            )

        return cp.Problem(cp.Minimize(objective), [*(c for _, c in constraints), *on_atoms]), read

    def centred_at(self, found: MatrixAnswer) -> MatrixForm:
        """Return the same problem, with the variables measured from their values in `found`."""
        n, places = len(found.columns), np.flatnonzero(self.is_variable)
        origin = found.columns[places], (places, np.full(len(places), n - 1))
        shift = sparse.eye_array(n, format="csr") + sparse.csr_array(origin, shape=(n, n))
        moved = copy.copy(self)
        moved.matrix, moved.uncentre = self.matrix @ shift, self.uncentre @ shift
        return moved

    def answer(self, found: MatrixAnswer) -> Assignment:
        """Return what a solver found, in the description's own terms."""
        columns, rows = self.uncentre @ found.columns, self.uncentre_rows @ found.rows
        weights = self.matrix.T @ found.rows
        for atom in self.atoms:
            t, *others = (columns[self.columns[atom.key, j]] for j in range(len(atom.args)))
            weight, first = weights[self.columns[atom]], self.rows[atom.key, 0]
            if (space := atom.args[0].space) and space not in self.evaluator.roots:
                # The tie's multiplier is Kβ. The dual's variable is that β, the slope of βᵀKβ.
                rows[first] = 2 * weight * t / others[0] if others else 2 * weight * t
            if atom.name in ("power", "even_power"):
                # The solver does not see the constant 1 of tᵖ·1¹⁻ᵖ. That product is homogeneous,
                # so by Euler's identity its multiplier is what the other leaves of weight × tᵖ.
                rows[self.rows[atom.key, 1]] = (
                    weight * columns[self.columns[atom]] - rows[first] * t
                )
        return self._split(columns, rows)

    def sizes(self, scaling: Scaling, answer: Assignment) -> Assignment:
        """Return the scale of each entry of an answer. A β has that of its largest entry."""
        sizes = self._split(scaling.columns, scaling.rows[0] / scaling.rows)
        for x in self.evaluator.spaces:
            sizes.values[x] = np.full_like(answer.values[x], np.abs(answer.values[x]).max())
        for block, expr in self.description.blocks.items():
            if expr.space:
                found = answer.multipliers[block]
                sizes.multipliers[block] = np.full_like(found, np.abs(found).max())
        return sizes

    def tie_atoms(self, scales: Array) -> None:
        """Set in `scales` one scale for all entries of each t, and from it the scale of g(t).

        If g is homogeneous of degree p and t has the scale s, g(t) has the scale sᵖ.
        """
        for atom in self.atoms:
            places = [self.columns[atom.key, j] for j in range(len(atom.args))]
            if atom.name == "log":  # each entry keeps its own scale
                scales[self.columns[atom]] = 1
                continue
            degrees = (0,) if atom.name in _LOGARITHMS else degrees_of(atom)
            own = [scales[place].max() if degrees else 1.0 for place in places]
            for place, scale in zip(places, own, strict=True):
                scales[place] = scale
            is_chosen = all(own)  # a scale of 0 is one that has not been chosen yet
            scales[self.columns[atom]] = is_chosen and math.prod(map(pow, own, degrees))

    def _in_cvxpy(self, scaled: Matrix, scales: Array) -> tuple[dict[Any, Any], list[Any]]:
        """Return each group of columns as a CVXPY vector, and the constraints on the t alone."""
        atoms, constraints = set(self.atoms), []
        columns = {
            key: cp.Variable(place.stop - place.start)
            for key, place in self.columns.items()
            if key is not None and key not in atoms
        }
        counts = np.diff(sparse.csc_array(scaled).indptr)
        for atom in self.atoms:
            args = [_shaped(columns[atom.key, j], arg) for j, arg in enumerate(atom.args)]
            if atom.name == "psd":
                constraints += _semidefinite(atom, args[0])
                continue
            columns[atom] = cp.vec(self.evaluator.atom(atom, args), order="C")
            if atom.name in _LOGARITHMS:  # log(s·t) = log(t) + log(s), and det(s·T) = sⁿ·det(T)
                shifts = np.log(scales[self.columns[atom.key, 0]])
                columns[atom] += shifts if atom.elementwise else shifts[0] * args[0].shape[0]
            if not counts[self.columns[atom]].any():  # its weight is 0
                constraints += columns[atom].domain
        return columns, constraints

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
            (
                self.rows[block].start,
                self.columns[term.leaf].start,
                self.evaluator.coefficients(term),
            )
            for block, expr in self.exprs.items()
            for term in expr.terms
        ]
        for atom in self.description.atoms:
            for j in range(len(atom.args)):
                rows = self.rows[atom.key, j]
                tie = -sparse.eye_array(rows.stop - rows.start, format="csr")
                if atom.name == "max":
                    (term,) = (-Expr.of(atom)).through(atom.spread).terms
                    tie = self.evaluator.coefficients(term)
                columns = self.columns[atom if atom.name in _EPIGRAPHS else (atom.key, j)]
                pieces.append((rows.start, columns.start, tie))
        return assembled(pieces, (max(r.stop for r in self.rows.values()), self.columns[None].stop))

    def _centred(self, matrix: Matrix, n_intercepts: int) -> tuple[Matrix, Matrix, Matrix]:
        """Centre the data, by an exact change of variables and of equations.

        Xw + b = (X − c)w + (b + cᵀw), so an intercept's column can absorb a shift c in the others.
        In a dual, Σαᵢyᵢxᵢ = Σαᵢyᵢ(xᵢ − c) + c·Σαᵢyᵢ, so the balance's row does the same. It must
        be an equality for that, which is why centring cannot hide one that was written wrongly.
        """
        variables = self.description.variables
        few = [x for x in variables if not x.per_feature and math.prod(x.shape) <= n_intercepts]
        equalities = [
            c.name
            for c in self.description.effective_constraints
            if c.relation == "==" and math.prod(c.expr.shape) <= n_intercepts
        ]
        linear = _mask(self.columns, [*variables, None])
        columns = centring(matrix, _mask(self.columns, few), linear, ~_mask(self.rows, [None]))
        matrix = matrix @ columns
        every_row, counted = np.ones(matrix.shape[0], bool), _mask(self.columns, variables)
        rows = centring(matrix.T, _mask(self.rows, equalities), every_row, counted)
        return sparse.csr_array(rows.T @ matrix), columns, rows


def _semidefinite(atom: Atom, t: Any) -> list[Any]:
    """Return t ⪰ 0, and t = tᵀ if the atom asks for that."""
    if not atom.parameters[0] or t.shape[-1] == 1:
        return [cp.PSD(t)]
    i, j = np.triu_indices(t.shape[-1], 1)
    return [cp.PSD(t), t[..., i, j] == t[..., j, i]]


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
