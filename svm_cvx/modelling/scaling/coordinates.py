"""Give a variable in feature space explicit coordinates, in which a solver can find it.

Over β, the problem has K both in its objective and in its constraints, and K's eigenvalues can
span sixteen orders of magnitude. With K = LLᵀ, the rows of L serve as the points φ(xᵢ), and
w = Lᵀβ is an ordinary vector with the penalty ‖w‖².
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import EPS, Array, Matrix, dense
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import FeatureSpace, MatMul, Points
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Leaf, Term, Variable


class Coordinates(Evaluator):
    """An `Evaluator` that stores a vector of feature space as w = Lᵀβ, and not as β.

    It does so in each space that has a variable, or a vector inside an atom that needs a cone.
    Other spaces keep K, as in the usual dual, whose only use of it is a quadratic objective.
    """

    def __init__(self, description: Description, evaluator: Evaluator) -> None:
        super().__init__(description)
        self.grams, self._parent = evaluator.grams, evaluator
        uses: dict[Leaf, list[Term]] = defaultdict(list)
        for term in description.walk():
            uses[term.leaf].append(term)
        self.spaces = {x: space for x in description.variables if (space := _space_of(x, uses[x]))}
        self.roots: dict[FeatureSpace, Array] = {}
        in_cones = {arg.space for atom in self._cones() for arg in atom.args if arg.space}
        for space in {*self.spaces.values(), *in_cones}:
            eigenvalues, vectors = linalg.eigh(dense(self.gram(space)))
            kept = eigenvalues >= min(4 * EPS * eigenvalues[-1], eigenvalues[-1])
            self.roots[space] = vectors[:, kept] * np.sqrt(np.maximum(eigenvalues[kept], 0))

    def span(self, space: FeatureSpace) -> list[Points]:
        return self._parent.span(space)

    def beta(self, space: FeatureSpace | None, flat: Array) -> Array:
        """Return the shortest β for a vector that is given by its coordinates."""
        if space not in self.roots:
            return flat
        root = self.roots[space]
        eigenvalues = (root**2).sum(axis=0)
        inverse = np.divide(root, eigenvalues, out=np.zeros_like(root), where=eigenvalues > 0)
        return np.ravel(inverse @ flat.reshape(root.shape[1], -1))

    def length(self, expr: Expr) -> int:
        space = self.spaces.get(expr.bare, expr.space)  # type: ignore[arg-type]
        if space not in self.roots:
            return super().length(expr)
        return len(self.roots[space].T) * math.prod(expr.shape[1:])

    def coefficients(self, term: Term) -> Matrix:
        if isinstance(term.leaf, Variable) and term.leaf in self.spaces and not term.leaf.space:
            term = term._replace(maps=term.maps[:-1])  # Φᵀβ is the variable now
        return super().coefficients(term)

    def atom(self, atom: Atom, args: list[Any]) -> Any:
        return atom.build(*args) if atom.args[0].space in self.roots else super().atom(atom, args)

    def feature_matrix(self, points: Points, transposed: bool) -> Matrix:
        if points.space not in self.roots:
            return super().feature_matrix(points, transposed)
        rows = self.roots[points.space][self.place(points)]
        return rows.T if transposed else rows

    def _cones(self) -> list[Atom]:
        """Return the atoms that a solver cannot take as a quadratic objective."""
        objective = self.description.objective.terms
        quadratic = {t.leaf for t in objective if t.leaf and t.leaf.name == "sum_squares"}
        return [atom for atom in self.description.atoms if atom not in quadratic]


def _space_of(x: Variable, terms: list[Term]) -> FeatureSpace | None:
    """Return the feature space of x, if any. A β used only in Kβ and βᵀKβ counts as in one."""
    if x.space:
        return x.space
    gives_scores = any(sum(isinstance(step, MatMul) for step in term.maps) > 1 for term in terms)
    match list({term.maps[-1:] for term in terms}):
        case [(MatMul(Points(space, None, _), True, _),)] if gives_scores:
            return space
    return None
