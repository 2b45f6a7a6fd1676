"""Judge an answer to any statement.

An outside answer gives only some variables, such as w and b. On each side, the primal and the dual,
we fix those that it gives, and let a solver choose the others, such as ξ, at their best. What that
point's objective is, with a charge for each broken constraint at its multiplier, is the answer's
bound. It counts as no better than the certified bound of our own solution, so it is always true.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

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
from svm_cvx.core.solution import Solution
from svm_cvx.modelling.bounds.self_checks import padded_values
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.modelling.model.recovery import Recovered, recovered
from svm_cvx.modelling.model.scores import weights_of
from svm_cvx.modelling.model.specification import ModelSpec, Stated
from svm_cvx.modelling.solvers import TIGHTER, has_answer, run
from svm_cvx.modelling.translation.products import Tiled
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import Datum
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable
from svm_cvx.symbolic.problem import ConvexProblem

# A variable stands for α if, in our own solution, it is a multiple of α to this.
_SAME = 1e-6


class Reference(NamedTuple):
    """Our own answer to the statement, and its certificate."""

    solution: Solution
    answer: Assignment


class _Side(NamedTuple):
    value: float
    conditions: list[Condition]
    values: Values


def certify_variant(
    spec: ModelSpec, problem: ConvexProblem, ours: Reference, candidate: Candidate, rtol: float
) -> Certificate:
    """Return the certificate of the `candidate`."""
    stated = Stated(spec, problem)
    judge = _Judge(stated, ours, candidate, rtol)
    return min(map(judge.certificate, judge.functions()), key=worst_error)


class _Judge:
    def __init__(self, stated: Stated, ours: Reference, candidate: Candidate, rtol: float) -> None:
        self.stated, self.ours, self.rtol = stated, ours, rtol
        self.evaluator = Tiled(stated.description)
        self.found = found = recovered(stated, self.evaluator, ours.answer)
        w, b, coef = candidate
        coef = None if coef is None else coef[input_rows(stated.data)]
        # A solution is divided by ρ, and the statement's variables are not.
        self.w, self.b, self.coef = (None if v is None else v * found.rho for v in (w, b, coef))

    def functions(self) -> Iterator[Array | None]:
        """Yield what the answer may mean as w, or as β in a kernel's space."""
        found, data = self.found, self.stated.data
        ours = found.beta if found.w is None else found.w
        if ours is None:
            raise InputError("The formulation has no variable w or beta to compare an answer with.")
        if self.w is not None or self.coef is None:
            yield self.w
            return

        def expanded(coef: Array) -> Array:
            if found.w is not None:
                return np.asarray(data.X.T @ coef)
            return np.concatenate([coef, np.zeros_like(ours[len(coef) :])])

        # Other multipliers may add to w, as a fairness bound's does. They get their optimal values.
        if found.dual_coef is not None:
            yield ours + expanded(self.coef - found.dual_coef)
            if np.allclose(ours, expanded(found.dual_coef), atol=_SAME * np.abs(ours).max()):
                return
        yield expanded(self.coef)

    def certificate(self, function: Array | None) -> Certificate:
        stated, (best_solution, answer), own = self.stated, self.ours, self.stated.description
        proof, is_a_dual = best_solution.certificate, any(x.name == "alpha" for x in own.variables)
        sides = [(own, answer)]
        if not obstacles(own):
            derivation = stated.problem.derivation(absorb=False)
            sides.append((derivation.dual, Assignment(derivation.dual_values(answer.multipliers))))
        primal = min(int(is_a_dual or weights_of(stated) is None), len(sides) - 1)
        lower, upper, conditions, notes = proof.dual, proof.primal, [], []
        for k, (description, best) in enumerate(sides):
            is_primal = k == primal and not (is_a_dual and k == 0)
            fixed = self._function(best.values, function) if is_primal else self._alpha(best.values)
            if not fixed:
                notes += ["α was judged only by the function that it gives."] * (
                    not is_primal and self.coef is not None
                )
                continue
            side = self._completed(description, best, fixed, "" if k == 0 else "dual: ")
            conditions += side.conditions
            value = side.value if math.isinf(side.value) else stated.spec.reported(side.value)
            lower, upper = min(lower, value), max(upper, value)
            if is_primal and self.b is not None and not any(x.name == "b" for x in fixed):
                conditions.append(self._intercept(side.values if k == 0 else answer.values))
        return Certificate(upper, lower, self.rtol, tuple(conditions), tuple(notes))

    def _function(self, best: Values, function: Array | None) -> dict[Variable, Array]:
        """Return the values of the variables that stand for w and b."""
        found, fixed = self.found, {}
        ours = found.beta if found.w is None else found.w
        own = weights_of(self.stated)
        for x in sorted(best, key=lambda x: x is not own):
            is_own = x is own and ours is not None and best[x].shape == ours.shape
            if function is not None and (factor := 1.0 if is_own else _factor(best[x], ours)):
                fixed[x] = factor * function
                break
        else:
            raise InputError("No variable of the formulation or its dual stands for the weights.")
        for x, value in best.items():
            if x.name == "b" and self.b is not None:
                fixed[x] = np.reshape((_factor(value, found.b) or 1.0) * self.b, x.shape)
        return fixed

    def _alpha(self, best: Values) -> dict[Variable, Array]:
        """Return the values of the variables that stand for α, or for one side of it."""
        if self.coef is None or self.found.dual_coef is None:
            return {}
        both = np.array([self.found.dual_coef, self.coef])
        forms = [both, np.maximum(both, 0), np.minimum(both, 0)]
        if self.stated.data.task == "classification":
            forms = [both * self.stated.data.y, both]
        fixed = {}
        for x, value in best.items():
            for ours, theirs in () if x.space else forms:
                if factor := _factor(value, ours):
                    fixed[x] = factor * theirs
                    break
        return fixed

    def _intercept(self, values: Values) -> Condition:
        """Without a variable b, the one given must be what the statement makes of it."""
        answer = Assignment(dict(values), self.ours.answer.multipliers)
        found: Recovered = recovered(self.stated, self.evaluator, answer)
        size = max(float(np.abs(found.b).max()), float(np.abs(self.stated.data.y).mean()))
        error = float(np.abs(found.b - self.b).max())
        return Condition("intercept", "b is the one that goes with w", error / size)

    def _completed(
        self, description: Description, best: Assignment, fixed: Values, prefix: str
    ) -> _Side:
        evaluator, sign = self.evaluator, description.sign
        values = dict(best.values) | dict(fixed)
        rows = [_frozen_row(evaluator, c, fixed) for c in description.effective_constraints]
        objective = _frozen(evaluator, description.objective, fixed)
        rest = Description(
            sign, (("", objective),), tuple(r for r in rows if not r.expr.is_constant)
        )
        if rest.variables:
            part = replace(self.stated.problem, description=rest)
            with part.loaded(Assignment({})):
                size = float(evaluator.size(description.objective, best.values)) or 1.0
                if not has_answer(run(part.cvxpy_problem(1 / size), cp.CLARABEL, TIGHTER)):
                    names = " and ".join(c.name for c in rest.effective_constraints)
                    broken = Condition(prefix + names, "can be met with this answer", math.inf)
                    return _Side(sign * math.inf, [broken], values)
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
        return _Side(value, conditions, values)


def _factor(value: Array, like: Array | None) -> float:
    """Return the k for which value = k·like, or 0 if there is none."""
    if like is None or np.shape(value) != np.shape(like) or not np.any(like):
        return 0.0
    k = float(np.vdot(value, like) / np.vdot(like, like))
    if np.abs(value - k * like).max() > _SAME * np.abs(value).max():
        return 0.0
    return round(k) if math.isclose(k, round(k), rel_tol=_SAME) else k


def _frozen_row(evaluator: Evaluator, constraint: Constraint, fixed: Values) -> Constraint:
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
