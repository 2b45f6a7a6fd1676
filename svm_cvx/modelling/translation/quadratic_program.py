"""Read a problem's `Description` as a quadratic program over one flat vector u:

    maximise    linearᵀu − ½Σ ridgeⱼuⱼ² − ½‖Σuⱼvⱼ‖² − any `entropies`
    subject to  (Au)ᵢ ≤ 0, or = 0 where `is_equality`

The last entry of u is the number 1, so constants need no terms of their own.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense, diagonal
from svm_cvx.modelling.translation.entropies import Entropies
from svm_cvx.modelling.translation.presolve import dominated
from svm_cvx.modelling.translation.products import FEW, Tiled
from svm_cvx.modelling.translation.vectors import Part, Vectors
from svm_cvx.qp.spaces import CANCELLED
from svm_cvx.symbolic.expressions.description import Assignment, Block, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import Datum, MatMul, Points, is_scalar_factor
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

PLAIN_SQUARES = "square", "sum_squares"

NOT_QUADRATIC = "is not piecewise linear, a square, or one of huber, logistic, exp and log_sum_exp"
NOT_A_TERM = "is inside a constraint or another atom. Make it a term of the objective, if you can"
NOT_LINEAR = "is not linear"
SHARED_ARGUMENT = (
    "is a smooth loss of a variable with several constraints. Write it in terms of f, if you can"
)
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


def require_quadratic(description: Description, *, is_derived: bool) -> None:
    """Raise unless the constraints are linear, and the objective is linear terms and squares.

    A derived dual may also have entropies, and squares with a divisor.
    """
    for constraint in description.effective_constraints:
        if not constraint.expr.is_affine:
            raise OutsideFormError(NOT_LINEAR, constraint)
        if constraint.expr.space or _has_scores(constraint.expr):
            raise OutsideFormError(_NOT_A_NORM, constraint)
    for atom in description.atoms:
        if not (has_form(atom) if is_derived else atom.name in PLAIN_SQUARES):
            raise OutsideFormError(NOT_QUADRATIC, atom)
        if not all(arg.is_affine for arg in atom.args):
            raise OutsideFormError(NOT_QUADRATIC, atom)
        if any(map(_has_scores, atom.args)):
            raise OutsideFormError(_NOT_A_NORM, atom)
    for x in description.variables:
        if x.space and x.space.point_set:
            raise OutsideFormError(_NOT_A_NORM, x)


def has_form(atom: Atom) -> bool:
    """Whether an atom may stand in the objective of a derived dual."""
    is_entropy = atom.name == "rel_entr" and atom.args[1].is_constant
    return is_entropy or atom.name in (*PLAIN_SQUARES, "sum_squares_over")


class QuadraticProgram:
    """The program above, for a description that has passed `require_quadratic`.

    `linear` and `ridge` leave out the `entropies`. `is_zero` marks variables to be fixed at 0.
    """

    def __init__(self, description: Description, evaluator: Tiled, *, is_derived: bool) -> None:
        self.description, self.evaluator = description, evaluator
        ends = np.cumsum([0, *(evaluator.length(Expr.of(x)) for x in description.variables)])
        self.starts = dict(zip(description.variables, ends.tolist(), strict=False))
        self.size = int(ends[-1]) + 1

        rows = [self._matrix(c.expr) for c in description.effective_constraints]
        self.A = sparse.vstack([sparse.csr_array((0, self.size)), *rows], format="csr")
        self._row_ends = np.cumsum([0, *(matrix.shape[0] for matrix in rows)])
        equalities = np.array(
            [c.relation == "==" for c in description.effective_constraints],
            dtype=bool,
        )
        self.is_equality = np.repeat(equalities, np.diff(self._row_ends))

        self._objective = objective = description.objective * -description.sign
        self.linear = dense(self._matrix(objective.only(lambda t: not isinstance(t.leaf, Atom))))[0]
        self.ridge, self.is_zero = np.zeros(self.size), np.zeros(self.size, dtype=bool)
        if is_derived:  # otherwise the multiplier of uⱼ ≥ 0 is wanted, and it would be lost
            self._drop_dominated()
        self._logs = [atom for atom in description.atoms if atom.name == "rel_entr"]

        self._squares: list[_Square] = []
        parts: list[Part] = []
        for atom in sorted(description.atoms, key=lambda atom: atom.args[0].space is None):
            if atom not in self._logs:
                parts += self._add_square(atom, parts[-1].place.stop if parts else 0)
        if not parts:
            raise OutsideFormError(
                "has no squared norm such as ‖w‖² in its objective. Add one, if you can"
            )
        self.vectors = Vectors(evaluator, tuple(parts))
        self.entropies = self._entropies() if self._logs else None

    def constraint_of(self, entry: int) -> Constraint:
        """Return the constraint that a row of A belongs to."""
        return self.description.effective_constraints[
            np.searchsorted(self._row_ends, entry, "right") - 1
        ]

    def answer(
        self, u: Array, w: Array, at_ridge: Array, per_row: Array, per_entropy: Array
    ) -> Assignment:
        """Return the values u, with the multipliers of the constraints and of the squares.

        `per_row` has one multiplier for each row of A, and `per_entropy` one for each entropy. The
        multiplier of a square is its gradient in its argument. That is taken at `w` if the square
        is part of ‖Σuⱼvⱼ‖², and at u = `at_ridge` if it is part of the ridge.
        """
        values = {
            x: u[start : start + self.evaluator.length(Expr.of(x))].reshape(x.shape)
            for x, start in self.starts.items()
        }
        multipliers: dict[Block, Array] = {}
        for atom in self._logs:
            own, per_entropy = np.split(per_entropy, [self.evaluator.length(atom.args[0])])
            multipliers[atom.key, 0] = own.reshape(atom.shape)
        for atom, root, place, matrix in self._squares:
            slope = root * w[place] if place else root**2 * (matrix @ at_ridge)
            multipliers[atom.key, 0] = slope = slope.reshape(atom.args[0].shape)
            if atom.args[1:]:
                # The square also has a gradient in its divisor, which the equality's multiplier
                # has stood in for.
                divisor, row, factor = self._divisor(atom)
                square = self.evaluator.atom_value(atom, [slope, np.ones(())])
                multipliers[atom.key, 1] = in_divisor = -square / (2 * root[0] ** 2 * divisor)
                per_row[row] -= factor * in_divisor
        constraints = self.description.effective_constraints
        for c, part in zip(constraints, np.split(per_row, self._row_ends[1:]), strict=False):
            multipliers[c.name] = part.reshape(c.expr.shape)
        return Assignment(values, multipliers)

    def _weight(self, atom: Atom) -> Array:
        """Return what each of an atom's entries is multiplied by, to be subtracted."""
        terms = self._objective.only(lambda term: term.leaf is atom).terms
        return -np.asarray(sum(dense(self.evaluator.coefficients(term))[0] for term in terms))

    def _drop_dominated(self) -> None:
        """Fix at 0 the dominated variables, of those that are in no product with a matrix."""
        atoms = self.description.atoms
        plain = [a for a in atoms if a.name in PLAIN_SQUARES and not _has_product(a.args[0])]
        if not plain:
            return
        squared = [self._matrix(atom.args[0]) for atom in plain]
        self.is_zero = dominated(self.linear, self.A, self.is_equality, squared)
        for x, start in self.starts.items():
            if any(Expr.of(atom).contains(x) for atom in atoms if atom not in plain):
                self.is_zero[start : start + self.evaluator.length(Expr.of(x))] = False
        # A constraint that such a variable loosens always holds. It must not get a multiplier.
        is_idle = (self.A < 0) @ self.is_zero
        self.A = self._without_zeros(sparse.csr_array(diagonal(1.0 * ~is_idle) @ self.A))
        self.A.sort_indices()

    def _without_zeros(self, matrix: Matrix) -> Matrix:
        matrix.data[self.is_zero[matrix.indices]] = 0
        matrix.eliminate_zeros()
        return matrix

    def _entropies(self) -> Entropies:
        matrices = [self._matrix(atom.args[0]) for atom in self._logs]
        for atom, matrix in zip(self._logs, matrices, strict=True):
            if np.diff(matrix[:, :-1].indptr).max() > 1:
                raise OutsideFormError(SHARED_ARGUMENT, atom)
        entropies = Entropies(
            sparse.vstack(matrices, format="csr"),
            np.concatenate([self._weight(atom) for atom in self._logs]),
            np.concatenate([self.evaluator.value(a.args[1], {}).ravel() for a in self._logs]),
        )
        self.is_zero[entropies.varying[entropies.is_void & (entropies.constant == 0)].indices] = (
            True
        )
        return entropies

    def _divisor(self, atom: Atom) -> tuple[float, int, float]:
        """Return the value of a square's divisor, given that an equality fixes it, as Σα = 1 does.

        Also return that equality's row of A, and its factor in the divisor.
        """
        divisor = dense(self._matrix(atom.args[1]))[0]
        lead = int(np.abs(divisor[:-1]).argmax())
        for k in np.flatnonzero(self.is_equality & (dense(self.A[:, [lead]])[:, 0] != 0)):
            row = dense(self.A[[k]])[0]
            rest = divisor - (factor := divisor[lead] / row[lead]) * row
            if rest[-1] > 0 and (np.abs(rest) <= CANCELLED * np.abs(divisor))[:-1].all():
                return float(rest[-1]), int(k), float(factor)
        raise OutsideFormError(NOT_A_TERM, atom)

    def _add_square(self, atom: Atom, start: int) -> list[Part]:
        """Return a square's parts of the vectors, which are none if it goes into the ridge."""
        e, divisor = atom.args[0], self._divisor(atom)[0] if atom.args[1:] else 1.0
        root = np.sqrt(2 * self._weight(atom) / divisor)
        place = slice(start, start + self.evaluator.length(e))
        root = np.broadcast_to(root, place.stop - start)
        parts, plain = [], []
        for term in e.terms:
            if not e.space and not np.ptp(root) and (factored := self._factored(term)):
                weights = root[0] * self._terms([factored[1]], factored[0].shape[0])
                parts.append(Part(sparse.csr_array(weights.T), factored[0], place))
            else:
                plain.append(term)
        matrix = self._without_zeros(self._terms(plain, len(root)))
        weighted = diagonal(root) @ matrix
        varying = weighted[:, :-1]
        if not (parts or e.space) and np.diff(varying.indptr).max() <= 1:
            self.ridge[:-1] += varying.power(2).sum(axis=0)
            self.linear[:-1] -= dense(weighted[:, [-1]])[:, 0] @ varying
            self._squares.append(_Square(atom, root, matrix=matrix))
            return []
        self._squares.append(_Square(atom, root, place))
        if e.space:  # several functions are as many parts, whose coordinates alternate
            k, weights = math.prod(e.shape[1:]), sparse.csr_array(weighted.T)
            return [
                Part(weights[:, c::k], e.space, slice(start + c, place.stop, k)) for c in range(k)
            ]
        parts += [Part(sparse.csr_array(weighted.T), None, place)] if plain else []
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
    """Whether it multiplies by a kernel's matrix. A `quad_form`'s matrix does not count."""
    steps = (step for term in expr.terms for step in term.maps if isinstance(step, MatMul))
    matrices = (step.matrix for step in steps if not step.transposed)
    return any(isinstance(matrix, Points) and matrix.space.point_set for matrix in matrices)


def _has_product(expr: Expr) -> bool:
    steps = (step for term in expr.terms for step in term.maps)
    return bool(expr.space) or any(isinstance(step, MatMul) for step in steps)
