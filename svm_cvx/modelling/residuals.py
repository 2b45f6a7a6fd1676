"""KKT residuals of any CVXPY statement, recomputed from its expressions at the solver's answer."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx._util.arrays import Array, dense, squared_norms
from svm_cvx.certificate import Condition, by_row, ratio
from svm_cvx.data import TrainingSet
from svm_cvx.data.training import with_numeric_C, without_zero_weights
from svm_cvx.kernels import Linear
from svm_cvx.modelling.running import Raw, Statement

_COMPARISONS = cp.constraints.Inequality | cp.constraints.Equality

# A solver's optimal value below this, in the data's own unit, may be 0.
_ZERO = 1e-10


def negligible(data: TrainingSet) -> float:
    """Return the size below which an optimal value counts as 0, and errors as absolute.

    Large features or a small C make the whole objective tiny without making it 0.
    """
    data = without_zero_weights(with_numeric_C(data))
    linear = isinstance(data.kernel, Linear)
    reach = float((squared_norms(data.X) if linear else data.gram.diagonal()).max()) or 1.0
    height = float(np.ptp(data.y)) or 1.0
    return _ZERO * min(1.0, height**2 / reach, height * float(data.C.min()))


def kkt_residuals(
    statement: Statement, raw: Raw, zero: float
) -> tuple[tuple[Condition, ...], tuple[str, ...]]:
    """Return the conditions that can be checked, and notes on what was and was not."""
    # A constraint such as w ≥ 0 has no size of its own where it binds, so 1 stands in.
    conditions = []
    for name, constraint in statement.constraints.items():
        size = max(1.0, *(float(np.abs(dense(side.value)).max()) for side in constraint.args))
        errors = np.ravel(dense(constraint.violation())) / size
        conditions.append(by_row(name, "is met", errors, np.arange(len(errors)), add=False))

    verified, missing = ["every constraint is met"], []
    priced = {
        name: constraint
        for name, constraint in statement.constraints.items()
        if name in raw.multipliers and isinstance(constraint, _COMPARISONS)
    }
    # Σ|λ·g| is the duality gap, if the Lagrangian is stationary.
    products = [np.abs(raw.multipliers[k] * c.expr.value).sum() for k, c in priced.items()]
    size = abs(float(statement.objective.value))
    size = size if size > zero else zero / _ZERO
    conditions.append(Condition("complementarity", "λ·g = 0", float(ratio(sum(products), size))))
    verified.append("complementary slackness")

    smooth = (
        len(priced) == len(statement.constraints)
        and statement.objective.expr.is_quadratic()
        and all(constraint.expr.is_quadratic() for constraint in priced.values())
        and not any(
            variable.domain or variable.attributes["boolean"] or variable.attributes["integer"]
            for variable in statement.variables.values()
        )
    )
    if smooth:
        conditions.append(Condition("stationarity", "∇L = 0", _stationarity(statement, raw, size)))
        verified.append("stationarity")
    else:
        missing.append("stationarity, since the problem is not smooth or hides constraints")
    missing.append("optimality, since no bound from the other side is known")
    return tuple(conditions), (
        f"Verified from the statement: {'; '.join(verified)}.",
        f"Not verified: {'; '.join(missing)}. State the dual and compare() the two.",
        "The answer is the solver's own, unrefined, and b may be one of several.",
    )


def _stationarity(statement: Statement, raw: Raw, size: float) -> float:
    """Return the largest entry of ∇L, relative to the terms that should cancel in it."""
    sign = 1 if isinstance(statement.objective, cp.Minimize) else -1
    parts: list[tuple[Any, Array]] = [(statement.objective.expr, np.array([sign], dtype=float))]
    parts += [(c.expr, raw.multipliers[name]) for name, c in statement.constraints.items()]
    total: dict[Any, Any] = {}
    terms: dict[Any, Any] = {}
    for expression, weights in parts:
        for variable, jacobian in expression.grad.items():
            jacobian = np.reshape(jacobian, (1, 1)) if np.isscalar(jacobian) else jacobian
            flat = weights.ravel(order="F")
            total[variable.id] = total.get(variable.id, 0) + jacobian @ flat
            terms[variable.id] = terms.get(variable.id, 0) + abs(jacobian) @ np.abs(flat)
    worst = 0.0
    for variable in statement.variables.values():
        # Where all terms vanish, judge instead by what the gradient could gain in the objective.
        reach = max(float(np.abs(variable.value).max()), 1.0)
        scale = max(float(np.max(terms[variable.id])), size / reach)
        worst = max(worst, float(np.abs(total[variable.id]).max()) / scale)
    return worst
