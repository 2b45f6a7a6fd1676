"""Prove from a statement's numbers that its model is f(x) = wᵀφ(x) + b, and read that f."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from svm_cvx.core.arrays import Array, Mask
from svm_cvx.core.certificate import ratio
from svm_cvx.core.data.training import TrainingSet, f_columns
from svm_cvx.modelling.model import scores as find
from svm_cvx.modelling.model.entries import Entries, NoModel, dual_entries, primal_entries, zeros
from svm_cvx.modelling.model.functions import FittedFunction, function_of
from svm_cvx.modelling.model.loss import Loss, ratio_of
from svm_cvx.modelling.model.roles import Roles, random_values
from svm_cvx.modelling.model.scores import ScoreTerm
from svm_cvx.modelling.model.targets import has_a_scale, to_decision_function
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import MatMul
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

# A factor that is read from a solver's answer is 1 if it is this near.
_NEARLY_ONE = 1e-4

# An α is a solver's noise if it is below this share of the largest, and of ‖w‖² over f's size.
_NO_ALPHA = 1e-9


class Model(NamedTuple):
    """A decision function, which is `scale`·(score − `zero`), and its αᵢyᵢ if known."""

    function: FittedFunction
    scale: float
    zero: float
    dual_coef: Array | None
    alpha_scale: float  # the factor from the statement's multipliers to α

    def times(self, factor: float) -> Model:
        """Return the same classifier with f, and so α, multiplied by a positive `factor`."""
        coef = None if self.dual_coef is None else factor * self.dual_coef
        function = self.function.affine(factor)
        return Model(function, factor * self.scale, self.zero, coef, factor * self.alpha_scale)


@dataclass(frozen=True, eq=False)
class ScoreProof:
    """The statement's loss holds the scores of `weights`, plus an intercept, and nothing else."""

    loss: Loss
    roles: Roles
    parts: tuple[ScoreTerm, ...]
    weights: Expr
    is_explicit: bool  # whether the scores are those of a `data.function()`

    @property
    def entries(self) -> Entries:
        return self.loss.entries

    def model(self, answer: Assignment) -> Model:
        """Return the model at an answer."""
        loss = self.loss
        function = self.function_at(answer)
        coef = loss.multipliers_on_f(self.entries.at(answer)[1])
        scale, zero = to_decision_function(
            self.roles, function.f, coef, keep_scale=self.is_explicit or self._has_unit_slopes
        )
        if self.entries.is_dual:
            scale, alpha_scale = self._dual_scales(function, coef, scale)
        else:  # α is that of the objective divided so as to hold ½‖w‖²
            alpha_scale = scale / self._curvature if self._curvature else 1 / scale
        function = function.affine(scale, zero)
        if coef is not None:
            coef = coef * alpha_scale
            size = min(np.abs(coef).max(), ratio(function.squared_norm, np.abs(function.f).max()))
            coef[np.abs(coef) < _NO_ALPHA * size] = 0
        return Model(function, scale, zero, coef, alpha_scale)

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

    def score_error(self, answer: Assignment, model: Model, f: Array) -> float:
        """Return how far the decision values `f` are from reproducing the scores in the loss.

        The loss is evaluated from the description itself, with all but the model's variables at 0.
        """
        loss, entries, (values, _) = self.loss, self.entries, self.entries.at(answer)
        flat = entries.joined(values)
        own = entries.split(flat * self._model_columns)
        leaves = {x for x in own if self._model_columns[entries.columns[x]].any()}
        stated = entries.value(own, lambda term: term.leaf in leaves)[loss.used]
        stated += loss.shifts.sum(axis=1) * (self.roles.class_intercepts @ flat)
        scores = np.ravel(f / model.scale + model.zero)
        slopes = loss.slopes[loss.used]
        steepness = abs(slopes).sum(axis=1)
        errors = np.abs(stated - slopes @ scores) - steepness * model.function.rounding / abs(
            model.scale
        )
        sizes = steepness * np.abs(scores).max() + np.abs(entries.constants[loss.used])
        return float(ratio(np.maximum(errors, 0), sizes).max())

    def variables_for(
        self, answer: Assignment, model: Model, weights: Array | None, b: Any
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
    def _model_columns(self) -> Mask:
        return np.asarray(self.weight_columns | self.roles.intercepts.any(axis=0))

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

    def _dual_scales(
        self, function: FittedFunction, coef: Array | None, scale: float
    ) -> tuple[float, float]:
        """Return the factors on f and on α that make w = Σαᵢyᵢφ(xᵢ), where a square says so."""
        assert self.entries.multiplier_variables is not None
        description = self.entries.evaluator.description
        squares = {
            (t.leaf.key, 0)
            for t in description.objective.terms
            if isinstance(t.leaf, Atom) and t.leaf.name in ("square", "sum_squares")
        }
        blocks = {x: block for block, x in self.entries.multiplier_variables.items()}
        unit = float(abs(self.loss.slopes).max())
        factor = 0.0  # of the weights, against Σ coefᵢφ(xᵢ)
        if coef is not None and all(blocks[t.leaf] in squares for t in self.weights.terms):  # type: ignore[index]
            scores = function.f - (
                function.f.mean(axis=0)
                if self.roles.has_intercept and abs(coef.sum()) <= _NEARLY_ONE * np.abs(coef).sum()
                else function.b
            )
            factor = float(
                np.nan_to_num(ratio(function.squared_norm, np.sum(coef * scores)), posinf=0)
            )
        sign = math.copysign(1, scale)
        if factor <= 0:
            return scale, sign / unit
        if not has_a_scale(self.loss):
            return _snapped(sign / (unit * factor), sign), sign / unit
        return scale, _snapped(scale * factor, sign / unit)


def prove(evaluator: Evaluator, data: TrainingSet) -> list[ScoreProof]:
    """Return the ways in which the problem holds a model. Raise `NoModel` if there is none."""
    primal = primal_entries(evaluator, data.n_rows)
    views: list[Callable[[], Entries]] = [lambda: primal, cache(partial(dual_entries, evaluator))]
    reasons: list[NoModel] = []
    proofs: list[ScoreProof] = []
    for search, view in product([find.by_matrix, find.by_coefficients], views):
        for terms in filter(None, search(view(), data)):
            try:
                proofs.append(proof := _proof(view(), data, terms))
            except NoModel as reason:
                reasons.append(reason)
                continue
            if search is find.by_matrix and proof.loss.has_every_point:
                return [proof]
            break
    if not proofs:
        raise reasons[0] if reasons else NoModel("no loss holds wᵀφ(xᵢ) + b at the training rows")
    return [proof for proof in proofs if proof.loss.has_every_point] or proofs


def _proof(entries: Entries, data: TrainingSet, terms: list[ScoreTerm]) -> ScoreProof:
    """Try each term as the score, those of a `data.function()` first."""
    reasons = []
    for first in sorted(terms, key=lambda term: not _is_explicit(term)):
        try:
            return _proof_from(entries, data, first, terms)
        except NoModel as reason:
            reasons.append(reason)
    raise reasons[0]


def _proof_from(
    entries: Entries, data: TrainingSet, first: ScoreTerm, terms: list[ScoreTerm]
) -> ScoreProof:
    parts, weights, others = [], Expr(first.weights.shape), []
    for term in terms:
        alike = term.point_set is first.point_set and term.weights.shape == weights.shape
        if alike and (factor := ratio_of(term.slopes, first.slopes)):
            parts.append(term)
            weights = Expr(weights.shape, weights.terms + (term.weights * factor).terms)
        else:
            others.append(term)
    own = {id(term) for part in parts for term in part.terms}
    loss = Loss(
        entries,
        data,
        first.slopes,
        lambda term: id(term) in own,
        np.concatenate([part.columns for part in parts]),
    )
    roles = Roles(loss)
    roles.require_nothing_else()
    leaves = {term.leaf for term in weights.terms}
    for other in others:
        is_own = other.terms and {term.leaf for term in other.weights.terms} <= leaves
        if not (is_own or other.slopes[loss.used].nnz):
            raise NoModel("the problem has two functions on the training rows")
    if not loss.is_single[loss.used].all():
        for _, piece in entries.terms():
            n_rows = [step.shape[0] for step in piece.maps[-1:] if isinstance(step, MatMul)]
            if piece.leaf in leaves and id(piece) not in own and n_rows == [data.n_rows]:
                raise NoModel("the loss is on other rows than the training rows")
    return ScoreProof(loss, roles, tuple(parts), weights, _is_explicit(first))


def _is_explicit(term: ScoreTerm) -> bool:
    leaf = term.weights.terms[0].leaf
    return isinstance(leaf, Variable) and leaf.function is not None


def _snapped(value: float, expected: float) -> float:
    return expected if math.isclose(value, expected, rel_tol=_NEARLY_ONE) else value
