"""Compare what the user's `recover` returns with the proved model.

Where the two agree up to a solver's noise, the proved value is returned. Where they do not, the
user's value is returned, so that the certificate fails and shows the mistake.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from svm_cvx import recover
from svm_cvx.core.arrays import Array, as_number, as_vector
from svm_cvx.core.data.training import TrainingSet, f_columns, point_set
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear
from svm_cvx.modelling.model.conventions import named_dual_coef
from svm_cvx.modelling.model.functions import FittedFunction, function_of, linear_function
from svm_cvx.modelling.model.proved import ProvedModel, ScoreProof
from svm_cvx.modelling.model.targets import has_a_scale
from svm_cvx.symbolic.expressions.description import Assignment

# The objective is flat at its optimum, so a gap of 1e-6 fixes the variables only to about this.
_NOISE = 1e-3


def applied(
    proof: ScoreProof, model: ProvedModel, answer: Assignment, given: dict[str, Array]
) -> tuple[ProvedModel, FittedFunction, Array | None, Array | None]:
    """Return the proved model at the scale that `given` has, and the f, αᵢyᵢ and ξ to return."""
    data = proof.loss.data
    evaluator = proof.entries.evaluator
    objective = (
        abs(float(evaluator.value(evaluator.description.objective, answer.values)))
        if given
        else 0.0
    )
    wrong = theirs = function_in(data, given, None)
    for factor in _scales(proof, model, theirs) if theirs else ():
        if theirs and _agree(theirs, model.times(factor).function, objective * factor**2):
            model, wrong = model.times(factor), None
            break
    function = wrong.with_b(model.function.b) if wrong else model.function
    if "b" in given:
        b = _intercept(data, given["b"])
        if np.abs(b - function.b).max() > _NOISE * np.abs(function.f).max():
            function = function.with_b(b)
            if not wrong and _is_optimal_too(proof, model, b):
                zero = model.zero - (b - model.function.b) / model.scale
                model = model._replace(function=function, zero=zero)

    slack = proof.roles.least_slack(proof.entries.at(answer)[0])
    slack = None if slack is None else abs(model.scale) * slack
    their_slack, noise = slack_in(data, given), _NOISE * np.abs(function.f).max()
    if their_slack is not None and (slack is None or np.abs(their_slack - slack).max() > noise):
        slack = their_slack
    coef = model.dual_coef
    if (their_coef := named_dual_coef(data, given, Assignment({}))) is not None:
        # α may be that of w = Σαᵢyᵢφ(xᵢ), or the statement's own variable or multiplier.
        factors = 1.0, 1 / abs(model.alpha_scale)
        if coef is None or not any(_near(their_coef, factor * coef) for factor in factors):
            coef = their_coef
    return model, function, coef, slack


def function_in(data: TrainingSet, given: dict[str, Array], b: Any) -> FittedFunction | None:
    """Return the function with the `w` or the `beta` in `given`."""
    if not given.keys() & {"w", "beta"}:
        return None
    b = np.zeros(f_columns(data))[()] if b is None else _intercept(data, b)
    if "w" not in given:
        beta = _per_class(data, given["beta"], "beta", data.n_rows, "row of X")
        if isinstance(data.kernel, Linear):
            w = [recover.w_from_beta(column, data.X) for column in beta.reshape(len(beta), -1).T]
            return linear_function(data.X, np.transpose(w).reshape(-1, *beta.shape[1:]), b)
        return function_of(data, point_set(data), beta, b)
    if not isinstance(data.kernel, Linear):
        raise InputError("recover gave w, which needs the linear kernel. Give beta for others.")
    return linear_function(data.X, _per_class(data, given["w"], "w", data.n_features, "feature"), b)


def slack_in(data: TrainingSet, given: dict[str, Array]) -> Array | None:
    """Return the `xi` in `given`, plus a regression's `xi_star`."""
    if "xi" not in given:
        return None
    parts = (
        as_vector(given[name], name, data.n_rows) for name in ("xi", "xi_star") if name in given
    )
    return np.maximum(sum(parts), 0.0)


def _scales(proof: ScoreProof, model: ProvedModel, theirs: FittedFunction) -> Iterator[float]:
    """Yield the factors by which a right answer may differ from ours."""
    yield 1.0
    if proof.loss.data.task != "classification":
        return
    ours = model.function.scores
    if not has_a_scale(proof.loss) and (overlap := float(ours @ theirs.scores)) > 0:
        yield overlap / float(
            ours @ ours
        )  # as the nearest points of two hulls give only a direction
    yield 1 / abs(model.alpha_scale if proof.entries.is_dual else model.scale)


def _agree(theirs: FittedFunction, ours: FittedFunction, objective: float) -> bool:
    """Whether ‖w − w′‖² is negligible compared with ‖w‖² or with the `objective`."""
    if (theirs.span is None) != (ours.span is None):
        return False
    step = -ours.weights
    step[: len(theirs.weights)] += theirs.weights
    change = theirs.scores - ours.scores
    if ours.span and len(step) > len(change):  # the rest of β is at other points
        return bool(np.abs(change).max() <= _NOISE * np.abs(ours.f).max())
    squared_distance = np.sum(step * (change if ours.span else step))
    return bool(squared_distance <= _NOISE**2 * max(objective, ours.squared_norm))


def _is_optimal_too(proof: ScoreProof, model: ProvedModel, b: float) -> bool:
    """Whether the same α goes with this b: no support vector is free, and none becomes so."""
    loss, coef = proof.loss, model.dual_coef
    if coef is None or loss.threshold is None or not proof.roles.has_intercept:
        return False
    per_weight = np.abs(coef[coef != 0]) / loss.data.weights[coef != 0]
    if not per_weight.size or not _near(per_weight, per_weight[:1]):
        return False
    before = model.function.f[loss.point] - model.scale * (loss.threshold - model.zero)
    after, noise = before + b - model.function.b, _NOISE * np.abs(model.function.f).max()
    same_side = (before * after > 0) & (np.abs(before) > noise)
    return bool((same_side | (np.abs(after) <= noise)).all())


def _near(first: Array, second: Array) -> bool:
    return bool(np.abs(first - second).max() <= _NOISE * np.abs(second).max())


def _intercept(data: TrainingSet, b: Any) -> Any:
    columns = f_columns(data)
    return as_vector(b, "b", columns[0], "class") if columns else as_number(np.squeeze(b), "b")


def _per_class(data: TrainingSet, value: Array, name: str, length: int, per: str) -> Array:
    if not f_columns(data):
        return as_vector(value, name, length, per)
    if value.shape != (length, *f_columns(data)):
        raise InputError(
            f"{name} has shape {value.shape}; it needs one row per {per} and one column per "
            f"class, which makes {(length, *f_columns(data))}."
        )
    return value
