"""Find the model of any problem: from the user's `predict`, or by a proof. There may be none."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import SolveError
from svm_cvx.core.solution.predictors import Absent, Predictor
from svm_cvx.modelling.model import overrides
from svm_cvx.modelling.model.conventions import from_callbacks, named_dual_coef
from svm_cvx.modelling.model.declared import DeclaredRule, loss_of, predictor_for
from svm_cvx.modelling.model.entries import NoModel
from svm_cvx.modelling.model.functions import FittedFunction
from svm_cvx.modelling.model.proved import ProvedModel, ScoreProof
from svm_cvx.modelling.model.roles import Roles
from svm_cvx.modelling.model.search import plausibility, prove
from svm_cvx.modelling.model.specification import ModelSpec
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.problem import ConvexProblem

# Two sets of decision values that agree to this, relatively, are those of one function.
_SAME_FUNCTION = 1e-6


@dataclass(frozen=True)
class Reading:
    """What one answer says of the model. Whatever is None is not known."""

    answer: Assignment  # to the problem that was read, which for a derived dual is its primal
    predictor: Predictor
    function: FittedFunction | None = None  # the predictor as wᵀφ(x) + b, if it is just that
    dual_coef: Array | None = None
    slack: Array | None = None
    # The evidence, against which the certificate checks all of the above.
    proof: ScoreProof | None = None
    model: ProvedModel | None = None  # as the proof gave it
    roles: Roles | None = None  # of the variables in the loss
    rule: DeclaredRule | None = None
    unchecked: frozenset[str] = frozenset()  # the fields that have no such evidence


class ModelReader:
    """Reads the answers to one problem. It lasts for one solve, as its evaluator does."""

    def __init__(self, spec: ModelSpec, problem: ConvexProblem, evaluator: Evaluator) -> None:
        self.spec, self.data, self.problem, self.evaluator = spec, spec.data, problem, evaluator
        self.primal: ModelReader | None = None
        if problem.primal:
            primal = problem.primal[0]
            self.primal = ModelReader(spec, primal, type(evaluator)(primal.description))
        self.reason = "its loss does not reproduce the scores of any wᵀφ(x) + b"

    @cached_property
    def proofs(self) -> list[ScoreProof]:
        """The ways in which the problem holds a model."""
        try:
            return prove(self.evaluator, self.data)
        except NoModel as reason:
            self.reason = str(reason)
            return []

    def read(self, answer: Assignment) -> Reading:
        """Return the model at an answer."""
        if self.primal and self.problem.is_derived_dual:
            return self.primal.read(self._to_primal(answer))
        written, written_answer = self._as_written(answer)
        given, rho = from_callbacks(self.spec, written, written_answer)
        if not rho > 0:
            raise NoMargin(
                "The optimum has no margin (ρ = 0), so there is no classifier. Raise nu."
            )
        reading = self._proved(answer, given, rho) or self._by_name(answer, given, rho)
        if self.spec.predict is None:
            return reading
        return self._declared(
            reading, DeclaredRule(self.spec.predict, self.data, written, written_answer)
        )

    def function_at(self, answer: Assignment, best: Reading) -> FittedFunction | None:
        """Return f at a point that need not be optimal, with the sign and scale of the `best`."""
        if best.rule or not (best.proof and best.model):
            return self.read(answer).function
        return best.proof.function_at(answer).affine(best.model.scale, best.model.zero)

    def _proved(self, answer: Assignment, given: dict[str, Array], rho: float) -> Reading | None:
        """Return the most plausible proved model, or None if there is none, or two that differ.

        `given` is what `recover` returned. The model is divided by a ν-SVM's margin `rho`.
        """
        found = []
        for proof in self.proofs:
            try:
                model = proof.model(answer)
            except NoModel as reason:
                self.reason = str(reason)
                continue
            # Coefficients that only looked like the data's may fail here, at the answer itself.
            if proof.is_by_matrix or not proof.score_error(answer, model, model.function.f):
                found.append((proof, model))
        if not found:
            return None
        proof, model = max(found, key=lambda pair: plausibility(pair[0]))
        rivals = (other for rival, other in found if plausibility(rival) == plausibility(proof))
        if not all(is_same(other.function.f, model.function.f) for other in rivals):
            self.reason = "its numbers can be read as two different models"
            return None
        rho *= abs(model.scale) if self.spec.rho else 1  # it is in the units of the scores
        model, function, coef, slack = overrides.applied(proof, model, answer, given)
        if not proof.loss.has_every_point and not proof.is_by_matrix:
            coef = None  # a point x = 0 is in the loss, but cannot be found there
        function, coef, slack = _divided(rho, function, coef, slack)
        predictor = function.predictor(self.data)[0]
        model = model.times(1 / rho)
        return Reading(answer, predictor, function, coef, slack, proof, model, proof.roles)

    def _by_name(self, answer: Assignment, given: dict[str, Array], rho: float) -> Reading:
        """With nothing proved, there is only what `recover` gave, and the usual names for α."""
        values = {x.cvxpy.name(): v for x, v in answer.values.items() if not x.space} | given
        named = answer if self.spec.has_names else Assignment({})
        coef = named_dual_coef(self.data, values, named)
        slack = overrides.slack_in(self.data, given)
        function = overrides.function_in(self.data, given, values.get("b"))
        constraints = self.evaluator.description.effective_constraints
        shapes = [x.shape for x in answer.values] + [
            c.expr.shape for c in constraints if c.relation == "=="
        ]
        scalars = [shape for shape in shapes if math.prod(shape) == 1]
        if function and "b" not in values and scalars:  # one of which may stand for b
            function, self.reason = None, "the statement proves no model, and recover gives no b"
        function, coef, slack = _divided(rho, function, coef, slack)
        predictor = function.predictor(self.data)[0] if function else Absent(self.reason)
        known = {"w": function, "b": function, "alpha": coef, "slack": slack}
        unchecked = frozenset(name for name, value in known.items() if value is not None)
        return Reading(answer, predictor, function, coef, slack, unchecked=unchecked)

    def _declared(self, reading: Reading, rule: DeclaredRule) -> Reading:
        """Take f from the user's `predict`. With no proof, find α and ξ from where it occurs."""
        predictor, function = predictor_for(rule, self.data)
        unchecked = reading.unchecked - {"w", "b"}
        reading = replace(
            reading, predictor=predictor, function=function, rule=rule, unchecked=unchecked
        )
        if reading.proof is None and not self.problem.primal:
            with suppress(NoModel):
                roles = Roles(loss_of(rule, self.data, self.problem, self.evaluator))
                values, multipliers = roles.entries.at(reading.answer)
                coef, slack = roles.loss.multipliers_on_f(multipliers), roles.least_slack(values)
                return replace(
                    reading, dual_coef=coef, slack=slack, roles=roles, unchecked=frozenset()
                )
        return reading

    def _to_primal(self, answer: Assignment) -> Assignment:
        assert self.primal
        assert self.problem.primal
        return self.problem.primal[1].primal_answer(self.primal.evaluator, answer)

    def _as_written(self, answer: Assignment) -> tuple[ConvexProblem, Assignment]:
        """Return the problem whose variables `predict` and `recover` speak of, and its answer."""
        if self.primal is None:
            return self.problem, answer
        return self.primal._as_written(self._to_primal(answer))


class NoMargin(SolveError):
    """A ν-SVM has ρ ≤ 0 in yᵢf(xᵢ) ≥ ρ − ξᵢ, so it cannot be divided by ρ to give a classifier."""


def is_same(f: Array, g: Array) -> bool:
    """Return whether two sets of decision values are those of one function."""
    return f.shape == g.shape and bool(np.abs(f - g).max() <= _SAME_FUNCTION * np.abs(g).max())


def _divided(rho: float, function: FittedFunction | None, *arrays: Array | None) -> tuple[Any, ...]:
    return function and function.affine(1 / rho), *(a if a is None else a / rho for a in arrays)
