"""A proof that a statement's model is f(x) = wᵀφ(x) + b, and the reading of that f."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from svm_cvx.core.arrays import Array, Mask, dense
from svm_cvx.core.certificate import ratio
from svm_cvx.core.data.training import f_columns
from svm_cvx.modelling.model.entries import Entries, zeros
from svm_cvx.modelling.model.functions import FittedFunction, function_of
from svm_cvx.modelling.model.loss import Loss, ratio_of
from svm_cvx.modelling.model.probes import few_random_values, random_values
from svm_cvx.modelling.model.roles import Roles
from svm_cvx.modelling.model.scores import ScoreTerm
from svm_cvx.modelling.model.targets import has_a_scale, to_decision_function
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Values
from svm_cvx.symbolic.expressions.linear_maps import MatMul
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

# The relative tolerance of a factor that is estimated from random probes. One this close to its
# expected value, such as 1, is rounded to it.
_NEARLY_ONE = 1e-6

# Scores from a matrix that the user computed, and perhaps gave a little jitter, may be off by this.
_OWN_MATRIX = 1e-6

# An α is set to 0, as solver noise, if it is below this fraction of both max|α| and ‖w‖²/max|f|.
_NO_ALPHA = 1e-9


class ProvedModel(NamedTuple):
    """A decision function, which is `scale`·(score − `zero`), and its αᵢyᵢ if known."""

    function: FittedFunction
    scale: float
    zero: float
    dual_coef: Array | None
    alpha_scale: float  # the factor from the statement's multipliers to α

    def times(self, factor: float) -> ProvedModel:
        """Return the same classifier with f, and so α, multiplied by a positive `factor`."""
        coef = None if self.dual_coef is None else factor * self.dual_coef
        function = self.function.affine(factor)
        return ProvedModel(
            function, factor * self.scale, self.zero, coef, factor * self.alpha_scale
        )


@dataclass(frozen=True, eq=False)
class ScoreProof:
    """Evidence that the loss predicts by the scores of `weights` plus an intercept, and no more."""

    loss: Loss
    roles: Roles
    parts: tuple[ScoreTerm, ...]
    weights: Expr
    is_explicit: bool  # whether the scores are those of a `data.function()`

    @property
    def entries(self) -> Entries:
        return self.loss.entries

    @property
    def is_by_matrix(self) -> bool:
        """Whether the statement has our own X or K, and not just the same numbers."""
        return all(part.terms for part in self.parts)

    def model(self, answer: Assignment) -> ProvedModel:
        """Return the model at an answer."""
        loss = self.loss
        function = self.function_at(answer)
        coef = loss.multipliers_on_f(self.entries.at(answer)[1])
        scale, zero = to_decision_function(
            self.roles, function.f, coef, keep_scale=self.is_explicit or self._has_unit_slopes
        )
        if self.entries.is_dual:
            scale, alpha_scale = self._dual_scales(scale)
        else:  # α is that of the objective divided so as to hold ½‖w‖²
            alpha_scale = scale / self._curvature if self._curvature else 1 / scale
        function = function.affine(scale, zero)
        if coef is not None:
            coef = coef * alpha_scale
            size = min(np.abs(coef).max(), ratio(function.squared_norm, np.abs(function.f).max()))
            coef[np.abs(coef) < _NO_ALPHA * size] = 0
        return ProvedModel(function, scale, zero, coef, alpha_scale)

    def function_at(self, answer: Assignment) -> FittedFunction:
        """Return the score plus the intercept, as the statement has them."""
        values = self.entries.at(answer)[0]
        return self._function(values, self.intercept(values))

    def intercept(self, values: Values) -> Any:
        """Return what the variables add to every score."""
        flat = self.entries.joined(values)
        b = self.roles.intercepts @ flat + self.roles.class_intercepts @ flat
        if not self.loss.shifts.any():  # a loss on pairs does not see f's own intercept
            functions = {term.leaf.function for term in self.weights.terms}  # type: ignore[union-attr]
            b = b + sum(
                v
                for x, v in values.items()
                if x.function and x.cvxpy is x.function.b and x.function in functions
            )
        return b if f_columns(self.loss.data) else float(np.sum(b))

    def score_error(self, answer: Assignment, model: ProvedModel, f: Array) -> float:
        """Return how far the decision values `f` are from reproducing the scores in the loss.

        The scores and the intercept are evaluated from the problem's own terms.
        """
        loss, entries, (values, _) = self.loss, self.entries, self.entries.at(answer)
        flat = entries.joined(values)
        weights, leaves = (
            entries.split(flat * self.weight_columns),
            {t.leaf for t in self.weights.terms},
        )
        in_loss = entries.value(
            weights, loss.is_score if self.is_by_matrix else lambda t: t.leaf in leaves
        )
        in_loss += loss.others @ (flat * self.roles.intercepts.any(axis=0))
        in_loss -= sum(part.ridge @ flat for part in self.parts if part.ridge is not None)
        in_loss = in_loss[loss.used] + loss.shifts.sum(axis=1) * (
            self.roles.class_intercepts @ flat
        )
        scores = np.ravel(f / model.scale + model.zero)
        slopes = loss.slopes[loss.used]
        steepness = abs(slopes).sum(axis=1)
        errors = np.abs(in_loss - slopes @ scores) - steepness * model.function.rounding / abs(
            model.scale
        )
        sizes = steepness * np.abs(scores).max() + np.abs(entries.constants[loss.used])
        allowed = 0 if self.is_by_matrix else _OWN_MATRIX * sizes
        return float(ratio(np.maximum(errors - allowed, 0), sizes).max())

    def variables_for(
        self, answer: Assignment, model: ProvedModel, weights: Array | None, b: Any
    ) -> Assignment:
        """Return the variables, or a dual's multipliers, that give other `weights` or `b`."""
        entries, flat = self.entries, self.entries.joined(self.entries.at(answer)[0])
        equations = []
        if weights is not None:
            J = sparse.csr_array((entries.evaluator.length(self.weights), len(flat)))
            for term in self.weights.terms:
                place = entries.columns[term.leaf]  # type: ignore[index]
                J += (
                    entries.evaluator.coefficients(term)
                    @ sparse.eye_array(len(flat), format="csr")[place]
                )
            equations.append((J, np.ravel(weights - model.function.weights)))
        if b is not None and self.roles.intercepts.any():
            equations.append(
                (sparse.csr_array(self.roles.intercepts), np.ravel(b - model.function.b))
            )
        J = sparse.vstack([matrix for matrix, _ in equations], format="csr")
        change = np.concatenate([change for _, change in equations]) / model.scale
        values = entries.split(flat + lsqr(J, change, atol=0, btol=0, conlim=0)[0])
        touched = np.bincount(J.indices, minlength=len(flat)) > 0
        values = {x: value for x, value in values.items() if touched[entries.columns[x]].any()}
        if entries.multiplier_variables is None:
            return Assignment(values)
        blocks = entries.multiplier_variables.items()
        return Assignment({}, {block: values[x] for block, x in blocks if x in values})

    def _function(self, values: Values, b: Any) -> FittedFunction:
        evaluator = self.entries.evaluator
        weights = evaluator.value(self.weights, values)
        return function_of(
            self.loss.data, self.parts[0].point_set, weights, b, evaluator, self.weights.space
        )

    @cached_property
    def weight_columns(self) -> Mask:
        """Which columns the weights are made of."""
        mask = np.zeros(self.roles.intercepts.shape[1], bool)
        for part in self.parts:
            mask[part.columns] = True
        for term in (term for part in self.parts if part.terms for term in part.weights.terms):
            place = self.entries.columns[term.leaf]  # type: ignore[index]
            if any(isinstance(step, MatMul) for step in term.maps) or not term.maps:
                mask[place] = True
            else:
                mask[place] |= abs(self.entries.evaluator.coefficients(term)).sum(axis=0) > 0
        return mask

    @cached_property
    def _has_unit_slopes(self) -> bool:
        """Whether a primal's variables are w and b as they stand, and not some multiple of them."""
        if self.entries.is_dual or self.loss.slope is None:
            return not self.entries.is_dual
        factors = self.roles.intercepts[self.roles.intercepts != 0]
        return bool((np.abs(factors if factors.size else self.loss.slope) == 1).all())

    @cached_property
    def _curvature(self) -> float:
        """Return κ if the objective holds ½κ‖w‖², and otherwise 0."""
        entries, evaluator = self.entries, self.entries.evaluator
        objective = evaluator.description.objective * evaluator.description.sign
        own = {term.leaf for term in self.weights.terms}
        squares = [term for term in objective.terms if self._is_a_square_of(term, own)]
        arguments = {term.leaf.args[0].bare for term in squares}  # type: ignore[union-attr]
        if (
            self.weights.bare
            and arguments == {self.weights.bare}
            and not any(t.maps for t in squares)
        ):
            return 2 * sum(term.coef for term in squares)
        # Otherwise compare each square's second difference with ‖w‖², in two random directions.
        norms, differences = np.zeros(2), np.zeros((len(squares), 2))
        for k in range(2 if squares else 0):
            probe = random_values(entries, seed=k) * self.weight_columns
            points = [zeros(evaluator) | entries.split(side * probe) for side in (1, -1, 0)]
            norms[k] = self._function(points[0], 0.0).squared_norm
            for j, term in enumerate(squares):
                values = [evaluator.value(Expr((), (term,)), point) for point in points]
                differences[j, k] = values[0] + values[1] - 2 * values[2]
        whole = ratio_of(differences.sum(axis=0), norms, _NEARLY_ONE)
        return _snapped(whole or sum(ratio_of(each, norms, _NEARLY_ONE) for each in differences), 1)

    def _is_a_square_of(self, term: Term, weights: set[Any]) -> bool:
        """Whether a term squares the weights, and is no squared loss."""
        atom = term.leaf
        if not (isinstance(atom, Atom) and atom.name in ("square", "sum_squares")):
            return False
        leaves = [inner.leaf for inner in Expr((), (term,)).walk()]
        blocks = [(leaf.key, 0) for leaf in leaves if isinstance(leaf, Atom)]
        has_scores = self.entries.among(blocks) @ np.diff(self.loss.slopes.indptr)
        variables = {leaf for leaf in leaves if isinstance(leaf, Variable)}
        return not has_scores and bool(variables & weights)

    def _dual_scales(self, scale: float) -> tuple[float, float]:
        """Return the factors on f and on α that make w = Σαᵢyᵢφ(xᵢ) in a dual.

        If `_w_over_sum` is unknown, f keeps its `scale`.
        """
        sign, slope = math.copysign(1, scale), float(abs(self.loss.slopes).max())
        if not self._w_over_sum > 0:
            return scale, sign / slope
        if not has_a_scale(self.loss):  # then α is the dual's own variable
            return _snapped(sign / (slope * self._w_over_sum), sign), sign / slope
        return scale, _snapped(scale * self._w_over_sum, sign / slope)

    @cached_property
    def _w_over_sum(self) -> float:
        """Return the ratio of a dual's w to Σ coefᵢφ(xᵢ), if w is the multiplier of its squares.

        The multiplier of e in p‖e‖² is 2pe at any point, so a random one shows the ratio.
        """
        entries, evaluator = self.entries, self.entries.evaluator
        assert entries.multiplier_variables is not None
        point = zeros(evaluator)
        rng = np.random.default_rng(0)
        for x in (x for x in entries.blocks if x in self.loss.keys):
            point[x] = few_random_values(point[x].size, rng).reshape(x.shape)
        values = {}
        for term in (evaluator.description.objective * evaluator.description.sign).terms:
            if isinstance(term.leaf, Atom) and term.leaf.name in ("square", "sum_squares"):
                p = dense(evaluator.coefficients(term)).reshape(term.leaf.shape)
                e = evaluator.value(term.leaf.args[0], point)
                values[entries.multiplier_variables.get((term.leaf.key, 0))] = 2 * p * e
        if not all(term.leaf in values for term in self.weights.terms):
            return 0.0
        function = self._function(values, 0.0)  # type: ignore[arg-type]
        coef = self.loss.multipliers_on_f(
            -np.concatenate([point[x].ravel() for x in entries.blocks])
        )
        assert coef is not None
        return float(
            np.nan_to_num(ratio(function.squared_norm, np.sum(coef * function.scores)), posinf=0)
        )


def _snapped(value: float, expected: float) -> float:
    return expected if math.isclose(value, expected, rel_tol=_NEARLY_ONE) else value
