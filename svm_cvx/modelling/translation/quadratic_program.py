"""Read a problem's `Description` as a quadratic program over one flat vector u:

    maximise    linearᵀu − ½Σ ridgeⱼuⱼ² − ½‖Σuⱼvⱼ‖²
    subject to  (Au)ᵢ ≤ 0, or = 0 where `is_equality`

The last entry of u is the number 1, so constants need no terms of their own.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense, diagonal
from svm_cvx.modelling.translation.products import FEW, Tiled
from svm_cvx.modelling.translation.vectors import Part, Vectors
from svm_cvx.symbolic.expressions.description import Assignment, Block, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import Datum, MatMul, Points, is_scalar_factor
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

PLAIN_SQUARES = "square", "sum_squares"

NOT_QUADRATIC = "is not linear, a square, or a loss such as pos, abs or huber"
_NOT_A_NORM = "uses a kernel or a matrix in more than a plain squared norm such as ‖w‖²"


class OutsideFormError(Exception):
    """A problem does not fit the form. `reason` completes a sentence whose subject is `part`."""

    def __init__(self, reason: str, part: Constraint | Atom | Variable | None = None) -> None:
        super().__init__(reason)
        self.reason, self.part = reason, part


class _Square(NamedTuple):
    """The term ½Σ(rootᵢeᵢ)² of the objective, where e is the atom's argument.

    Either it is part of ‖Σuⱼvⱼ‖², at the coordinates `place`, or each eᵢ has one variable, and it
    is part of the ridge, with e = matrix·u.
    """

    atom: Atom
    root: Array
    place: slice | None = None
    matrix: Matrix = None


def require_quadratic(description: Description) -> None:
    """Raise unless the constraints are linear, and the objective is linear terms and squares."""
    for constraint in description.effective_constraints:
        if not constraint.expr.is_affine:
            raise OutsideFormError("is not linear", constraint)
        if constraint.expr.space or _has_scores(constraint.expr):
            raise OutsideFormError(_NOT_A_NORM, constraint)
    for atom in description.atoms:
        if atom.name not in PLAIN_SQUARES or not atom.args[0].is_affine:
            raise OutsideFormError(NOT_QUADRATIC, atom)
        if atom.args[0].space and atom.args[0].shape[1:]:
            raise OutsideFormError("is the norm of several functions at once", atom)
        if _has_scores(atom.args[0]):
            raise OutsideFormError(_NOT_A_NORM, atom)
    for x in description.variables:
        if x.space:
            raise OutsideFormError(_NOT_A_NORM, x)


class QuadraticProgram:
    """The program above, for a description that has passed `require_quadratic`."""

    def __init__(self, description: Description, evaluator: Tiled) -> None:
        self.description, self.evaluator = description, evaluator
        ends = np.cumsum([0, *(evaluator.length(Expr.of(x)) for x in description.variables)])
        self.starts = dict(zip(description.variables, ends.tolist(), strict=False))
        self.size = int(ends[-1]) + 1

        objective = description.objective * -description.sign
        self.linear = dense(self._matrix(objective.only(lambda t: not isinstance(t.leaf, Atom))))[0]
        self.ridge = np.zeros(self.size)
        self._squares: list[_Square] = []
        parts: list[Part] = []
        for atom in sorted(description.atoms, key=lambda atom: atom.args[0].space is None):
            terms = objective.only(lambda term: term.leaf is atom).terms  # noqa: B023
            weight = -sum(dense(evaluator.coefficients(term))[0] for term in terms)
            parts += self._add_square(
                atom, np.sqrt(2 * weight), parts[-1].place.stop if parts else 0
            )
        if not parts:
            raise OutsideFormError("has no squared norm such as ‖w‖² in its objective")
        self.vectors = Vectors(evaluator, tuple(parts))

        rows = [self._matrix(c.expr) for c in description.effective_constraints]
        self.A = sparse.vstack([sparse.csr_array((0, self.size)), *rows], format="csr")
        self._row_ends = np.cumsum([0, *(matrix.shape[0] for matrix in rows)])
        equalities = np.array(
            [c.relation == "==" for c in description.effective_constraints],
            dtype=bool,
        )
        self.is_equality = np.repeat(equalities, np.diff(self._row_ends))

    def constraint_of(self, entry: int) -> Constraint:
        """Return the constraint that a row of A belongs to."""
        return self.description.effective_constraints[
            np.searchsorted(self._row_ends, entry, "right") - 1
        ]

    def answer(self, u: Array, w: Array, at_ridge: Array, per_row: Array) -> Assignment:
        """Return the values u, with the multipliers of the constraints and of the squares.

        `per_row` has one multiplier for each row of A. The multiplier of a square is its gradient
        in its argument. That is taken at `w` if the square is part of ‖Σuⱼvⱼ‖², and at
        u = `at_ridge` if it is part of the ridge.
        """
        values = {
            x: u[start : start + self.evaluator.length(Expr.of(x))].reshape(x.shape)
            for x, start in self.starts.items()
        }
        multipliers: dict[Block, Array] = {
            constraint.name: part.reshape(constraint.expr.shape)
            for constraint, part in zip(
                self.description.effective_constraints,
                np.split(per_row, self._row_ends[1:]),
                strict=False,
            )
        }
        for atom, root, place, matrix in self._squares:
            slope = root * w[place] if place else root**2 * (matrix @ at_ridge)
            multipliers[atom.key, 0] = slope.reshape(atom.args[0].shape)
        return Assignment(values, multipliers)

    def _add_square(self, atom: Atom, root: Array, start: int) -> list[Part]:
        """Return a square's parts of the vectors, which are none if it goes into the ridge."""
        (e,) = atom.args
        place = slice(start, start + self.evaluator.length(e))
        root = np.broadcast_to(root, place.stop - start)
        parts, plain = [], []
        for term in e.terms:
            if not e.space and not np.ptp(root) and (factored := self._factored(term)):
                weights = root[0] * self._terms([factored[1]], factored[0].shape[0])
                parts.append(Part(sparse.csr_array(weights.T), factored[0], place))
            else:
                plain.append(term)
        matrix = self._terms(plain, len(root))
        weighted = diagonal(root) @ matrix
        varying = weighted[:, :-1]
        if not (parts or e.space) and np.diff(varying.indptr).max() <= 1:
            self.ridge[:-1] += varying.power(2).sum(axis=0)
            self.linear[:-1] -= dense(weighted[:, [-1]])[:, 0] @ varying
            self._squares.append(_Square(atom, root, matrix=matrix))
            return []
        self._squares.append(_Square(atom, root, place))
        parts += [Part(sparse.csr_array(weighted.T), e.space, place)] if plain else []
        return _merged(parts)

    def _factored(self, term: Term) -> tuple[Matrix, Term] | None:
        """If a term is Xᵀc for a matrix X, return X and the term c."""
        count = sum(map(is_scalar_factor, term.maps))
        match term.maps[count : count + 1]:
            case (MatMul(Datum() as datum, transposed, ()),):
                matrix = self.evaluator.datum(datum)
                inner = term._replace(maps=term.maps[:count] + term.maps[count + 1 :])
                return matrix if transposed else matrix.T, inner
        return None

    def _matrix(self, expr: Expr) -> Matrix:
        return self._terms(list(expr.terms), self.evaluator.length(expr))

    def _coefficients(self, term: Term, length: int) -> Matrix:
        """Return a term's matrix. A small one is found by applying the term to unit vectors.

        A sum such as Σ(sᵢ − s̄) is then rounded exactly as it will be in the certificate.
        """
        x, evaluator = term.leaf, self.evaluator
        width = evaluator.length(Expr.of(x)) if x else 1
        if width > 1 and max(width, length) > FEW:
            return evaluator.coefficients(term)
        return np.column_stack([evaluator.applied(term, unit) for unit in np.eye(width)])

    def _terms(self, terms: list[Term], length: int) -> Matrix:
        """Return the matrix that takes u to the sum of some affine terms."""
        total = sparse.csr_array((length, self.size))
        for term in terms:
            own = sparse.csr_array(self._coefficients(term, length))
            start = self.starts[term.leaf] if isinstance(term.leaf, Variable) else self.size - 1
            total += sparse.csr_array((own.data, own.indices + start, own.indptr), total.shape)
        total.sum_duplicates()
        total.eliminate_zeros()
        return total


def _merged(parts: list[Part]) -> list[Part]:
    """Add up the parts that have one basis."""
    by_basis: dict[int, Part] = {}
    for part in parts:
        same = by_basis.get(id(part.basis))
        by_basis[id(part.basis)] = (
            part._replace(weights=same.weights + part.weights) if same else part
        )
    return list(by_basis.values())


def _has_scores(expr: Expr) -> bool:
    steps = (step for term in expr.terms for step in term.maps if isinstance(step, MatMul))
    return any(isinstance(step.matrix, Points) and not step.transposed for step in steps)
