"""Solve a statement whose model we do not know: as it stands, with nothing refined.

Without its dual there is no bound on the other side, so such an answer is never certified. What
the statement alone allows is checked, and an answer that fails those checks is not returned.
"""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx._util.arrays import Array, as_vector, dense
from svm_cvx.certificate import Certificate, verdict_of
from svm_cvx.data import TrainingSet
from svm_cvx.data.training import (
    feature_names,
    input_rows,
    n_input_rows,
    per_input_row,
    with_numeric_C,
)
from svm_cvx.errors import InputError, SolveError
from svm_cvx.kernels import Linear, Precomputed
from svm_cvx.kernels.base import is_psd
from svm_cvx.modelling.residuals import kkt_residuals, negligible
from svm_cvx.modelling.running import Raw, Statement, run
from svm_cvx.qp.active_set import NEAR
from svm_cvx.solution.predictors import Columns, Expansion, Hyperplane, Predictor, Unknown
from svm_cvx.solution.solution import Solution, Task, Training

# Nothing refines w afterwards, and its error is about the square root of the gap.
TIGHTER = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-11}

# Solvers measure the gap absolutely below 1, so a smaller optimum is solved again, magnified.
_SMALL_OBJECTIVE = 1e-2


def solve_as_stated(
    name: str,
    statement: Statement,
    data: TrainingSet,
    task: Task,
    epsilon: float,
    solver: str,
    options: dict[str, Any],
    rtol: float,
) -> Solution:
    """Return the checked answer, or raise an error that says what stands in the way."""
    data = with_numeric_C(data)
    options = TIGHTER | options if solver == cp.CLARABEL else options
    raw = run(statement, solver, options)
    if not raw.values:
        raise SolveError(f"{name}: {_failure(statement, raw.status, solver)}")
    zero = negligible(data)
    conditions, notes = kkt_residuals(statement, raw, zero)
    value = abs(float(statement.objective.value))
    if value > 0 and (value < _SMALL_OBJECTIVE or any(c.residual > rtol for c in conditions)):
        again = run(statement, solver, options, 1 / value)
        if again.values:
            checked = kkt_residuals(statement, again, zero)
            if max(c.residual for c in checked[0]) <= max(rtol, *(c.residual for c in conditions)):
                raw, (conditions, notes) = again, checked
        for key, variable in statement.variables.items():
            variable.value = variable.project(raw.values[key])

    value = float(statement.objective.value)
    minimising = isinstance(statement.objective, cp.Minimize)
    bounds = (value, -math.inf) if minimising else (math.inf, value)
    certificate = Certificate(*bounds, rtol, conditions, notes)
    solution = _solution(raw, statement, data, task, epsilon, certificate)
    if certificate.broken or raw.status == cp.USER_LIMIT:
        raise SolveError(
            f"{name} with {solver} (status: {raw.status}): {verdict_of(certificate)}. A variant is "
            "solved in the units it is stated in, so standardise the features.",
            solution,
        )
    return solution


def _failure(statement: Statement, status: str, solver: str) -> str:
    if status.startswith(cp.UNBOUNDED):
        return f"{solver} finds it unbounded. If it is a dual, its primal is infeasible."
    if not status.startswith(cp.INFEASIBLE):
        return f"{solver} returned no answer (status: {status})."

    def infeasible(constraints: dict[str, cp.Constraint]) -> bool:
        found = run(Statement(cp.Minimize(0), constraints), solver, {})
        return found.status.startswith(cp.INFEASIBLE)

    # Drop every constraint that the conflict survives without.
    conflict = dict(statement.constraints)
    if not infeasible(conflict):
        return f"{solver} calls it infeasible, but its constraints can be met. Scale the features."
    for key in statement.constraints:
        rest = {k: c for k, c in conflict.items() if k != key}
        conflict = rest if infeasible(rest) else conflict
    together = " together" if len(conflict) > 1 else ""
    return f"it is infeasible: {' and '.join(map(repr, conflict))} cannot hold{together}."


def _solution(
    raw: Raw,
    statement: Statement,
    data: TrainingSet,
    task: Task,
    epsilon: float,
    certificate: Certificate,
) -> Solution:
    values, n = raw.values, data.n_rows
    divisor = float(values.get("unit", 1.0))
    if not divisor > 0:
        raise SolveError("The optimum has no margin (ρ = 0), so there is no classifier. Raise nu.")
    b = float(values.get("b", np.zeros(1)).item()) / divisor
    w, predictor, norm2 = _decision(values, data, b, divisor)
    f = np.full(n, np.nan) if isinstance(predictor, Unknown) else predictor(_all_columns(data))
    excess = {"classification": data.y * f - 1, "one-class": f}.get(
        task, epsilon - np.abs(data.y - f)
    )
    slack = np.maximum(-excess, 0)
    if (stated := _per_row(values, "xi", n)) is not None:
        slack = np.maximum(stated + values.get("xi_star", 0), 0) / divisor
    upper = data.weights / data.weights.sum() if "unit" in values else data.C
    coef = _coefficients(values, raw, statement, data, upper) / divisor
    if (np.abs(coef) * divisor > upper * (1 + NEAR))[upper > 0].any():  # this model has no box
        upper = np.where(upper > 0, math.inf, 0.0)
    spread = partial(per_input_row, data)
    X = None
    if data.n_features <= 2 and not isinstance(data.kernel, Precomputed):
        X = np.column_stack([spread(column) for column in dense(data.X).T])
    training = Training(
        task, spread(data.y), spread(f), spread(upper / divisor), X,
        n_input_rows(data) if isinstance(data.kernel, Precomputed) else data.n_features,
        feature_names(data), epsilon,
    )  # fmt: skip
    return Solution(
        objective=float(values["objective"]),
        w=w,
        b=b,
        b_interval=(b, b),
        alpha=spread(np.abs(coef)),
        dual_coef=spread(coef),
        slack=spread(slack),
        margin=norm2**-0.5 if norm2 else math.inf,
        classes=np.array([-1, 1]) if task == "one-class" else data.classes,
        kernel=data.kernel,
        certificate=certificate,
        _predictor=predictor,
        _training=training,
        _multipliers=raw.multipliers,
    )


def _decision(
    values: dict[str, Array], data: TrainingSet, b: float, divisor: float
) -> tuple[Array | None, Predictor, float]:
    """Return w for the linear kernel, the decision function, and ‖w‖²."""
    linear = isinstance(data.kernel, Linear)
    if "w" in values:
        if not linear:
            raise InputError("A variable named w needs the linear kernel. Use beta for others.")
        w = as_vector(values["w"], "w", data.n_features, "feature") / divisor
    elif "beta" in values:
        beta = as_vector(values["beta"], "beta", data.n_rows) / divisor
        if not linear:
            return None, *_expansion(beta, b, data)
        w = beta @ data.X
    else:
        return None, Unknown(), math.nan
    return w, Hyperplane(w, np.zeros_like(w), b), float(w @ w)


def _expansion(beta: Array, b: float, data: TrainingSet) -> tuple[Predictor, float]:
    norm2 = max(float(beta @ data.gram @ beta), 0.0)
    if not is_psd(data.kernel) and not np.allclose(data.gram, K := data.kernel(data.X, data.X)):
        # The statement saw the centred Gram matrix.
        beta = beta - beta.mean()
        b -= float((K @ beta).mean())
    if isinstance(data.kernel, Precomputed):
        return Columns(input_rows(data), beta, b), norm2
    return Expansion(data.kernel, data.X, beta, b), norm2


def _all_columns(data: TrainingSet) -> Any:
    """Return the training rows as `predict` takes them."""
    if isinstance(data.kernel, Precomputed):
        return np.array([per_input_row(data, row) for row in data.X])
    return data.X


def _coefficients(
    values: dict[str, Array], raw: Raw, statement: Statement, data: TrainingSet, upper: Array
) -> Array:
    """Return the signed α, each on a bound if it is nearer that than its partner is to 0.

    Complementary slackness pairs α with its margin's excess and C − α with the slack. In a dual,
    those are the multipliers of the bounds.
    """
    sides = []
    for suffix in ("", "_star"):
        alpha = _per_row(values, "alpha" + suffix, data.n_rows)
        if alpha is None:
            continue
        excess = raw.multipliers.get("nonnegative" + suffix, 0)
        if (margin := statement.constraints.get("margin" + suffix)) is not None:
            excess = np.abs(margin.expr.value)
        slack = values.get("xi" + suffix, raw.multipliers.get("box" + suffix, 0))
        size = np.minimum(upper, alpha.max())
        alpha = np.where(alpha < size * np.minimum(excess, NEAR), 0, np.maximum(alpha, 0))
        at_upper = np.abs(upper - alpha) < size * np.minimum(slack, NEAR)
        sides.append(np.where(at_upper, upper, alpha))
    if len(sides) == 2:
        return np.asarray(sides[0] - sides[1])
    return data.y * sides[0] if sides else np.full(data.n_rows, np.nan)


def _per_row(values: dict[str, Array], name: str, n: int) -> Array | None:
    return values[name] if name in values and values[name].shape == (n,) else None
