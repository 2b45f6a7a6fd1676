"""What makes a convex problem an SVM: its data, and what its author says of the model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from svm_cvx.core.data.training import TrainingSet, point_set
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.model.declared import require_a_rule
from svm_cvx.modelling.statement import Recover
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.problem import ConvexProblem

# From rows to a CVXPY expression, whose value at the optimum is the decision function.
Predict = Callable[[Any], Any]


class ModelSpec(NamedTuple):
    """The training set, and how to read the model. A dual or a variant inherits it.

    `recover`, `rho` and `reported` are those of a `Statement`.
    """

    data: TrainingSet
    given: TrainingSet  # `data` with its rows of weight 0, which a built-in statement may leave out
    predict: Predict | None = None
    recover: Recover | None = None
    rho: Callable[[], Any] | None = None
    reported: Callable[[float], float] = float
    epsilon: float | None = None  # the half-width of a built-in regression's tube
    has_names: bool = True  # whether its author named the constraints, or we did

    def for_variant(self, parent: ConvexProblem, variant: ConvexProblem) -> ModelSpec:
        """Return the specification of a variant of `parent`."""
        if parent.primal and not variant.primal:  # nothing leads back to the primal's variables
            if self.predict:
                raise InputError(
                    "This change gives the dual's variables another meaning, so predict, which "
                    "speaks of the primal's, no longer applies. Change the primal instead."
                )
            return self._replace(recover=None, rho=None)
        # In a dual, a new term with X or K changes the formula for w, so `recover` is out of date.
        is_a_dual = any(x.name == "alpha" for x in parent.description.variables)
        return self._replace(recover=None) if is_a_dual and variant.adds_data_to(parent) else self


def specification(
    data: TrainingSet | None,
    problem: ConvexProblem,
    predict: Predict | None,
    recover: Recover | None,
    *,
    has_names: bool = True,
) -> ModelSpec | None:
    """Validate what a user says of the model of `problem`. With no data there is no model."""
    if data is None and (predict or recover):
        raise InputError("A model needs its training rows: pass data=svm_cvx.training_set(X, y).")
    if data and predict is not None:
        require_a_rule(predict, data, problem)
    return ModelSpec(data, data, predict, recover, has_names=has_names) if data else None


def notation_of(data: TrainingSet | None) -> Notation:
    """Return the SVM's letters X, y, C and K for a training set."""
    if data is None:
        return Notation()
    holds = {"classification": "signs", "multiclass": "classes"}.get(data.task, "numbers")
    negated = {"rho": "b"} if data.task == "one-class" else {}
    return Notation(point_set(data), data.y, holds, data.C, negated)  # type: ignore[arg-type]
