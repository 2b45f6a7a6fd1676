"""Every affine expression of a problem, entry by entry: the place to look for the scores f(xᵢ).

An *entry* is one scalar affine expression, such as 1 − ξᵢ − yᵢf(xᵢ). A *block* is the entries of
one constraint, of one argument of an atom, or of the objective. A *leaf* is a variable or a
non-linear atom, and a *column* is one scalar of a leaf.

In a primal the scores occur in the constraints and in the arguments of atoms. In a dual they occur
in the Lagrangian's gradient, which for the soft margin is yᵢ(wᵀφ(xᵢ) + b) − 1 + ξᵢ − ηᵢ with w, b,
ξ and η the dual's multipliers. So both are read in one way, with variables and multipliers
exchanged.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import Gather, MatMul, Points, Scale
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

# The key of the objective's affine part, whose multiplier is 1.
OBJECTIVE = None

# Atoms that are non-decreasing in each argument. Only a large argument is penalised, so it is
# one-sided, like the g of a constraint g ≤ 0.
_INCREASING = ("maximum", "max", "sum_largest", "exp", "logistic", "log_sum_exp")


class NoModel(Exception):
    """No model can be proved from the statement. The message says why."""


@dataclass(frozen=True, eq=False)
class Entries:
    """Named blocks of entries, stacked into one vector g."""

    blocks: dict[Any, Expr]
    inequalities: frozenset[Any]  # the one-sided blocks: g ≤ 0, or an argument in `_INCREASING`
    evaluator: Evaluator
    # For a dual, the variable that stands for each block's multiplier in the original problem.
    multiplier_variables: dict[Any, Variable] | None = None

    @property
    def is_dual(self) -> bool:
        return self.multiplier_variables is not None

    @cached_property
    def starts(self) -> dict[Any, int]:
        """Where each block begins in g."""
        return dict(zip(self.blocks, np.cumsum([0, *self.sizes]).tolist(), strict=False))

    @cached_property
    def sizes(self) -> Indices:
        """The number of entries in each block."""
        return np.array([math.prod(expr.shape) for expr in self.blocks.values()], np.intp)

    @cached_property
    def block_of(self) -> Indices:
        """The number of each entry's block."""
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def among(self, keys: Any) -> Mask:
        """Return which entries belong to the blocks with these keys."""
        return np.array([key in keys for key in self.blocks], bool)[self.block_of]

    @cached_property
    def columns(self) -> dict[Variable | Atom, slice]:
        """Where each leaf stands in `matrix`: the variables in the order of making, then atoms."""
        leaves = dict.fromkeys(term.leaf for _, term in self.terms() if term.leaf)
        variables = sorted((x for x in leaves if isinstance(x, Variable)), key=lambda x: x.cvxpy.id)
        ordered: list[Variable | Atom] = [*variables, *(x for x in leaves if isinstance(x, Atom))]
        places, start = {}, 0
        for leaf in ordered:
            places[leaf] = slice(start, start := start + self.evaluator.length(Expr.of(leaf)))
        return places

    @cached_property
    def constants(self) -> Array:
        """The constant term of each entry."""
        return self.value({}, lambda term: term.leaf is None)

    def terms(self) -> Iterator[tuple[Any, Term]]:
        """Yield every term outside an atom, with the key of its block."""
        return ((key, term) for key, expr in self.blocks.items() for term in expr.terms)

    def value(self, values: Values, wanted: Callable[[Term], bool] = lambda _: True) -> Array:
        """Return the sum of the `wanted` terms in each entry."""
        parts = (self.evaluator.value(expr.only(wanted), values) for expr in self.blocks.values())
        return np.concatenate([[], *map(np.ravel, parts)])

    def matrix(self, wanted: Callable[[Term], bool]) -> Matrix:
        """Return the coefficients of the leaves in the `wanted` terms, as a sparse matrix."""
        width = max((place.stop for place in self.columns.values()), default=0)
        chosen = [(key, term) for key, term in self.terms() if term.leaf and wanted(term)]
        return self.stacked(chosen, width, lambda leaf: self.columns[leaf].start)

    def stacked(
        self, terms: list[tuple[Any, Term]], width: int, first: Callable[[Any], int]
    ) -> Matrix:
        """Add up the terms' coefficients, with each leaf starting at the column `first(leaf)`."""
        data, rows, columns = [np.zeros(0)], [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
        for key, term in terms:
            piece = self.evaluator.coefficients(term).tocoo()
            data.append(piece.data)
            rows.append(piece.row + self.starts[key])
            columns.append(piece.col + first(term.leaf))
        at = np.concatenate(rows), np.concatenate(columns)
        matrix = sparse.csr_array((np.concatenate(data), at), shape=(len(self.block_of), width))
        matrix.eliminate_zeros()
        return matrix

    def joined(self, values: Values) -> Array:
        """Return the variables' values in the order of `columns`, with 0 for the atoms."""
        parts = (
            values[leaf] if isinstance(leaf, Variable) else np.zeros(place.stop - place.start)
            for leaf, place in self.columns.items()
        )
        return np.concatenate([[], *map(np.ravel, parts)])

    def split(self, flat: Array) -> dict[Variable, Array]:
        """Undo `joined`."""
        places = self.columns.items()
        return {x: flat[place].reshape(x.shape) for x, place in places if isinstance(x, Variable)}

    def at(self, answer: Assignment) -> tuple[Values, Array]:
        """Return the values of the leaves, and the multiplier of each entry, at an answer.

        A multiplier that the answer lacks is NaN.
        """
        values: Values = answer.values
        multipliers: dict[Any, Any] = {**answer.multipliers, OBJECTIVE: 1.0}
        if self.multiplier_variables is not None:
            own = (
                (x, block) for block, x in self.multiplier_variables.items() if x in self.columns
            )
            values = {x: multipliers.get(block, np.nan) for x, block in own}
            if any(np.isnan(value).any() for value in values.values()):
                raise NoModel("it is a dual, and the solver gave no multipliers")
            multipliers = {x: -value for x, value in answer.values.items()}
        found = (np.ravel(multipliers.get(key, ())) for key in self.blocks)
        # A matrix inequality is one entry here, and its multiplier is a whole matrix.
        parts = (
            part if len(part) == size else np.full(size, np.nan)
            for part, size in zip(found, self.sizes, strict=True)
        )
        return values, np.concatenate([[], *parts])


def primal_entries(evaluator: Evaluator, n_points: int) -> Entries:
    """Return the objective's affine part, the constraints, and the arguments of the atoms."""
    description = evaluator.description
    objective = description.objective.only(lambda term: isinstance(term.leaf, Variable))
    blocks: dict[Any, Expr] = {OBJECTIVE: objective * description.sign}
    blocks |= {k: e for k, e in description.blocks.items() if not (e.space or e.is_constant)}
    relations = {c.name: c.relation for c in description.effective_constraints}
    for name, relation in relations.items():
        if relation == "==" and name in blocks and math.prod(blocks[name].shape) >= n_points:
            blocks = _substituted(evaluator, blocks, name)
    inequalities: set[Any] = {name for name in relations if relations[name] in ("<=", ">=")}
    for atom in description.atoms:
        inequalities |= {(atom.key, j) for j in range(len(atom.args)) if atom.name in _INCREASING}
    return Entries(blocks, frozenset(inequalities), evaluator)


def dual_entries(evaluator: Evaluator) -> Entries:
    """Return the Lagrangian's gradient in each variable, as a function of the multipliers."""
    description = evaluator.description
    weighted, multipliers = [(description.objective, Expr.number(description.sign))], {}
    for block, expr in description.blocks.items():
        if expr.is_constant:
            continue
        space = expr.space
        shape = (space.own_points.shape[0], *expr.shape[1:]) if space else expr.shape
        multipliers[block] = Variable("multiplier", cp.Variable(shape), space)
        weighted.append((expr, Expr.of(multipliers[block])))
    gradients: dict[Any, list[Term]] = {x: [] for x in description.variables if not x.space}
    for expr, weight in weighted:
        for term in expr.terms:
            if term.leaf in gradients:
                gradients[term.leaf] += term.pull_back(weight).terms
    blocks = {x: Expr(x.shape, tuple(terms)) for x, terms in gradients.items()}
    return Entries(blocks, frozenset(), evaluator, multipliers)


def zeros(evaluator: Evaluator) -> dict[Variable, Array]:
    """Return the value 0 for each of the problem's variables."""
    variables = evaluator.description.variables
    return {x: np.zeros(evaluator.length(Expr.of(x))).reshape(x.shape) for x in variables}


def needs_a_kernel(term: Term) -> bool:
    """Whether the term's coefficients are kernel values, of which there may be too many to form."""
    matrices = (step.matrix for step in term.maps if isinstance(step, MatMul))
    return any(isinstance(m, Points) and m.space.point_set is not None for m in matrices)


def _substituted(evaluator: Evaluator, blocks: dict[Any, Expr], name: str) -> dict[Any, Expr]:
    """If an equality defines a variable, as m == y ⊙ f(X) does, write that out in its place."""
    equality, terms = blocks[name], [term for expr in blocks.values() for term in expr.terms]
    weights = {t.leaf for t in terms if any(isinstance(step, MatMul) for step in t.maps)}
    for term in equality.terms:
        rest = equality.only(lambda other, term=term: other is not term)  # type: ignore[misc]
        invertible = all(
            isinstance(step, Scale) or (isinstance(step, Gather) and step.rearranges)
            for step in term.maps
        )
        if not (invertible and isinstance(term.leaf, Variable)) or term.leaf in weights:
            continue
        nonzeros = evaluator.coefficients(term).count_nonzero()
        if rest.contains(term.leaf) or nonzeros < math.prod(equality.shape):
            continue
        value = rest / -term.coef
        for step in term.maps:
            inverse = replace(step, divide=not step.divide) if isinstance(step, Scale) else None
            value = value.through(inverse or step.adjoint())
        return {k: _replaced(e, term.leaf, value) for k, e in blocks.items() if k != name}
    return blocks


def _replaced(expr: Expr, x: Variable, value: Expr) -> Expr:
    """Substitute outside the atoms only, since their arguments are blocks of their own."""
    result = expr.only(lambda term: term.leaf is not x)
    for term in expr.terms:
        result += term.apply(value, expr.shape) if term.leaf is x else Expr(expr.shape)
    return result
