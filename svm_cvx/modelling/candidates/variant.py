"""Certify somebody else's answer to any problem.

The candidate gives only some variables, such as w and b. For the primal and for the dual in turn:

1. Fix the variables that it gives, and let a solver optimise over the others, such as ξ.
2. Evaluate the objective there, and penalise each violation by its optimal multiplier times it.
3. Take that value as the candidate's bound, unless it is tighter than the certified bound of our
   own solution, which is then used. So the bound is always valid.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import (
    Certificate,
    Condition,
    by_row,
    ratio,
    worst_error,
)
from svm_cvx.core.data.training import input_rows
from svm_cvx.core.errors import InputError
from svm_cvx.core.solution.solution import Solution, training_of
from svm_cvx.modelling.bounds.self_checks import padded_values
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.modelling.model.reader import ModelReader, is_same
from svm_cvx.modelling.model.specification import ModelSpec
from svm_cvx.modelling.solvers import TIGHTER, has_answer, run
from svm_cvx.modelling.translation.products import Tiled
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import Datum
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable
from svm_cvx.symbolic.problem import ConvexProblem

# A variable stands for α, or w, if in our own solution it is a multiple of it to this tolerance.
_SAME = 1e-6


class Reference(NamedTuple):
    """Our own answer to the statement, and its certificate."""

    solution: Solution
    answer: Assignment


class _Bound(NamedTuple):
    value: float
    conditions: list[Condition]
    values: Values


def certify_variant(
    spec: ModelSpec, problem: ConvexProblem, ours: Reference, candidate: Candidate, rtol: float
) -> Certificate:
    """Return the certificate of the `candidate`."""
    certifier = _Certifier(spec, problem, ours, candidate, rtol)
    return min(map(certifier.certificate, certifier.functions()), key=worst_error)


class _Certifier:
    def __init__(
        self,
        spec: ModelSpec,
        problem: ConvexProblem,
        ours: Reference,
        candidate: Candidate,
        rtol: float,
    ) -> None:
        self.spec, self.problem, self.ours, self.rtol = spec, problem, ours, rtol
        self.evaluator = Tiled(problem.description)
        self.reader = ModelReader(spec, problem, self.evaluator)
        self.reading = self.reader.read(ours.answer)
        if self.reading.function is None:
            raise InputError(
                "certify takes an answer as w, b and α, and this formulation's model is not of the "
                "form wᵀφ(x) + b. Its own solve() has a certificate."
            )
        self.best = self.reading.function
        self.w, self.b, coef = candidate.w, candidate.b, candidate.coef
        self.coef = None if coef is None else coef[input_rows(spec.data)]
        proof = self.reading.proof
        self.is_a_dual = proof.entries.is_dual if proof else problem.description.sign < 0
        self.derivation = (
            None if obstacles(problem.description) else problem.derivation(absorb=False)
        )

    def functions(self) -> Iterator[Array | None]:
        """Yield what the answer may mean as w, or as β in a kernel's space."""
        data, ours, our_coef = self.spec.data, self.best.weights, self.reading.dual_coef
        if self.w is not None or self.coef is None:
            yield self.w
            return

        def expanded(coef: Array) -> Array:
            if self.best.span is None:
                return np.asarray(data.X.T @ coef)
            return np.concatenate([coef, np.zeros_like(ours[len(coef) :])])

        # Other multipliers may add to w, as a fairness bound's does. They get their optimal values.
        if our_coef is not None:
            yield ours + expanded(self.coef - our_coef)
            if training_of(self.ours.solution).is_expansion:
                return
        yield expanded(self.coef)

    def certificate(self, function: Array | None) -> Certificate:
        """Return the certificate of the candidate, taken to have the weights `function`."""
        own, answer, proof = (
            self.problem.description,
            self.ours.answer,
            self.ours.solution.certificate,
        )
        changes = self._changes(function, self.b)
        # For each of the two problems: its description, our answer, and the candidate's w and b.
        sides = [(own, answer, changes.values)]
        if self.derivation:
            ours = Assignment(self.derivation.dual_values(answer.multipliers))
            sides.append((self.derivation.dual, ours, self._in_the_dual(changes)))
        lower, upper, conditions, notes = proof.dual, proof.primal, [], []
        for k, (description, best, fixed) in enumerate(sides):
            is_primal = k == self.is_a_dual
            if not is_primal and not (fixed := self._alpha(best.values)):
                notes += ["α was checked only by the function that it gives."] * (
                    self.coef is not None
                )
                continue
            if not fixed:
                raise InputError("No variable of the formulation or its dual stands for w.")
            side = self._completed(description, best, fixed, "" if k == 0 else "dual: ")
            conditions += side.conditions
            value = side.value if math.isinf(side.value) else self.spec.reported(side.value)
            lower, upper = min(lower, value), max(upper, value)
            if is_primal and k == 0:
                conditions += self._read_back(
                    Assignment(dict(side.values), answer.multipliers), function
                )
            elif is_primal:
                # If b's multiplier is no variable of the derived dual, then b must be ours.
                without_b = self._changes(function, None)
                used = changes if len(fixed) > len(self._in_the_dual(without_b)) else without_b
                conditions += self._read_back(
                    Assignment(answer.values, answer.multipliers | used.multipliers), function
                )
        if self.coef is not None and not training_of(self.ours.solution).is_expansion:
            notes.append("The multipliers do not give f alone: w is not Σαᵢyᵢφ(xᵢ) here.")
        return Certificate(upper, lower, self.rtol, tuple(conditions), tuple(notes))

    def _changes(self, function: Array | None, b: Any) -> Assignment:
        """Return the variables, or in a dual the multipliers, that give these weights and b."""
        proof, model, answer = self.reading.proof, self.reading.model, self.ours.answer
        if proof and model and is_same(self.best.f, model.function.f):
            return proof.variables_for(answer, model, function, b)
        for x, value in answer.values.items():  # for a declared model, look for a multiple of w
            if function is not None and (factor := _factor(value, self.best.weights)):
                return Assignment({x: np.reshape(factor * function, x.shape)})
        return Assignment({})

    def _in_the_dual(self, changes: Assignment) -> dict[Variable, Array]:
        """Return the variables of the derived dual that depend on the changed multipliers."""
        assert self.derivation
        ours = self.ours.answer.multipliers
        marked = self.derivation.dual_values(
            ours | {k: np.nan * v for k, v in changes.multipliers.items()}
        )
        values = self.derivation.dual_values(ours | changes.multipliers)
        return {x: value for x, value in values.items() if np.isnan(marked[x]).any()}

    def _alpha(self, best: Values) -> dict[Variable, Array]:
        """Return the values of the variables that stand for α, or for one side of it."""
        if self.coef is None or self.reading.dual_coef is None:
            return {}
        both = np.array([self.reading.dual_coef, self.coef])
        forms = [both, np.maximum(both, 0), np.minimum(both, 0)]
        if self.spec.data.task == "classification":
            forms = [both * self.spec.data.y, both]
        fixed = {}
        for x, value in best.items():
            for ours, theirs in () if x.space else forms:
                if factor := _factor(value, ours):
                    fixed[x] = np.reshape(factor * theirs, x.shape)
                    break
        return fixed

    def _read_back(self, answer: Assignment, weights: Array | None) -> list[Condition]:
        """Return the conditions that the completed `answer` has the candidate's own w and b."""
        function = self.reader.function_at(answer, self.reading)
        conditions = []
        if self.b is not None:
            size = max(float(np.abs(self.best.b).max()), float(np.abs(self.spec.data.y).mean()))
            error = float(np.abs(function.b - self.b).max()) if function else math.inf
            conditions.append(Condition("intercept", "b is the one that goes with w", error / size))
        if weights is not None:
            error = float(np.abs(function.weights - weights).max()) if function else math.inf
            error = float(ratio(error, max(np.abs(weights).max(), np.abs(self.best.weights).max())))
            conditions.append(Condition("weights", "the variables can give this w", error))
        return conditions

    def _completed(
        self, description: Description, best: Assignment, fixed: Values, prefix: str
    ) -> _Bound:
        """Optimise over all but the `fixed` variables, and return the penalised objective.

        `best` is our own answer, whose multipliers weigh the violations.
        """
        evaluator, sign = self.evaluator, description.sign
        values = dict(best.values) | dict(fixed)
        rows = [_frozen_constraint(evaluator, c, fixed) for c in description.effective_constraints]
        objective = _frozen(evaluator, description.objective, fixed)
        rest = Description(
            sign, (("", objective),), tuple(r for r in rows if not r.expr.is_constant)
        )
        if rest.variables:
            part = replace(self.problem, description=rest)
            with part.loaded(Assignment({})):
                size = float(evaluator.size(description.objective, best.values)) or 1.0
                if not has_answer(run(part.cvxpy_problem(1 / size), cp.CLARABEL, TIGHTER)):
                    names = " and ".join(c.name for c in rest.effective_constraints)
                    broken = Condition(prefix + names, "can be met with this answer", math.inf)
                    return _Bound(sign * math.inf, [broken], values)
                values |= part.solvers_answer().values

        value, conditions = float(evaluator.value(description.objective, values)), []
        padded = padded_values(values)
        for constraint in description.effective_constraints:
            g = evaluator.value(constraint.expr, values).ravel()
            g = np.abs(g) if constraint.relation == "==" else np.maximum(g, 0)
            errors = ratio(g, evaluator.size(constraint.expr, padded, nested=True).max())
            places = np.arange(len(g))
            conditions.append(by_row(prefix + constraint.name, "is met", errors, places, add=False))
            value += sign * float(
                (np.abs(best.multipliers.get(constraint.name, 0.0)).ravel() * g).sum()
            )
        return _Bound(value, conditions, values)


def _factor(value: Array, like: Array | None) -> float:
    """Return the k for which value = k·like, or 0 if there is none."""
    if like is None or np.squeeze(value).shape != np.squeeze(like).shape or not np.any(like):
        return 0.0
    value, like = np.squeeze(value), np.squeeze(like)
    k = float(np.vdot(value, like) / np.vdot(like, like))
    if np.abs(value - k * like).max() > _SAME * np.abs(value).max():
        return 0.0
    return round(k) if math.isclose(k, round(k), rel_tol=_SAME) else k


def _frozen_constraint(evaluator: Evaluator, constraint: Constraint, fixed: Values) -> Constraint:
    left = _frozen(evaluator, constraint.expr, fixed)
    relation = constraint.relation if constraint.relation == "==" else "<="
    return Constraint(constraint.name, left, relation, Expr(left.shape))


def _frozen(evaluator: Evaluator, expr: Expr, fixed: Values) -> Expr:
    """Return the expression with the `fixed` variables' numbers in their places."""

    def is_known(term: Term) -> bool:
        leaves = (each.leaf for each in Expr(expr.shape, (term,)).walk())
        return all(leaf in fixed for leaf in leaves if isinstance(leaf, Variable))

    result, known = Expr(expr.shape), expr.only(is_known)
    for term in expr.only(lambda term: not is_known(term)).terms:
        if isinstance(term.leaf, Atom):
            args = tuple(_frozen(evaluator, arg, fixed) for arg in term.leaf.args)
            term = term._replace(leaf=replace(term.leaf, args=args))
        result += Expr(expr.shape, (term,))
    if not expr.space:
        value = evaluator.value(known, fixed)
        return result + Expr.constant(Datum(expr.shape, value)) if value.any() else result
    for term in known.terms:  # a vector of the feature space keeps its form
        leaf = term.leaf
        if isinstance(leaf, Variable):
            result += term.apply(Expr.constant(Datum(leaf.shape, fixed[leaf])), expr.shape)
        else:
            result += Expr(expr.shape, (term,))
    return result
