"""Check the two things that weak duality cannot: our reading of a statement, and the way back."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from svm_cvx.core.certificate import Condition, ratio
from svm_cvx.qp.spaces import ROUNDING
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.problem import ConvexProblem

# A variable that is 0 but for noise gives its constraints no size. So each entry counts as at
# least this share of the largest of all.
_LEAST_SHARE = 1e-3


def read_faithfully(problem: ConvexProblem, evaluator: Evaluator, answer: Assignment) -> Condition:
    """Both bounds rest on the description, so CVXPY must give the statement the same values."""
    description, x = problem.description, answer.values
    parts = [(description.stated, description.objective)]
    for constraint in description.effective_constraints:
        if constraint.stated is not None:  # CVXPY keeps NonNeg(e) as e, where we keep −e ≤ 0
            parts.append(
                (
                    constraint.stated.expr,
                    -constraint.expr
                    if isinstance(constraint.stated, cp.NonNeg)
                    else constraint.expr,
                )
            )
    errors, padded = [0.0], padded_values(x)
    with problem.loaded(answer):
        for theirs, ours in parts:
            error = np.nan_to_num(np.abs(theirs.value - evaluator.value(ours, x))).max()
            if error:
                size = evaluator.size(ours, padded, nested=True).max()
                errors.append(float(ratio(error, size)) - ROUNDING)
    return Condition("statement", "CVXPY evaluates it as we do", max(errors))


def leads_back(
    derivation: Derivation, kind: type[Evaluator], answer: Assignment, value: float
) -> Condition:
    """From a derived dual's answer, the formulas must give a primal point of the same `value`."""
    primal = derivation.lagrangian.description
    evaluator = kind(primal)
    x = derivation.primal_answer(evaluator, answer).values
    padded = padded_values(x)
    size = max(float(evaluator.size(primal.objective, x, nested=True)), _least(x) * ROUNDING)
    errors = [ratio(abs(evaluator.value(primal.objective, x) - value), size)]
    for constraint in primal.effective_constraints:
        g = evaluator.value(constraint.expr, x)
        broken = np.abs(g) if constraint.relation == "==" else np.maximum(g, 0)
        errors.append(
            ratio(broken.max(), evaluator.size(constraint.expr, padded, nested=True).max())
        )
    return Condition("recovery", "the primal's variables are optimal there", float(np.max(errors)))


def _least(x: Values) -> float:
    return _LEAST_SHARE * max((float(np.abs(v).max()) for v in x.values()), default=0.0)


def padded_values(x: Values) -> Values:
    """Return the sizes to measure errors by. A β keeps its zeros, which cost no kernel row."""
    least = _least(x)
    return {
        unknown: np.abs(v) + least * (v != 0 if unknown.space and v.any() else 1)
        for unknown, v in x.items()
    }
