"""The certificate's conditions on the model: each field of the finished `Solution` is checked.

They start from the `Solution` and go back to the statement, so they also catch a slip in the code
between the two.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Condition, ratio
from svm_cvx.core.data.training import TrainingSet, input_rows
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.solution.solution import Solution, class_margins, predictor_of, training_of
from svm_cvx.modelling.model.reader import Reading

# These conditions are identities, so a relative error up to this is put down to rounding.
_ROUNDING = 1e-8

# The predictor is run on at most this many training rows, since each costs a kernel row.
_MOST_ROWS = 200


def model_conditions(data: TrainingSet, reading: Reading, solution: Solution) -> list[Condition]:
    """Return the conditions on whatever the reading has evidence for."""
    errors: list[tuple[str, str, float]] = []
    f = training_of(solution).f[input_rows(data)]
    if reading.rule or reading.proof:
        errors += _of_predictions(data, reading, solution, f)
    if reading.roles and reading.dual_coef is not None:
        error = _alpha_error(data, reading, solution)
        errors.append(("alpha", "α and dual_coef are the multipliers of the loss", error))
    if "slack" not in reading.unchecked and np.isfinite(solution.slack).all():
        errors.append(
            ("slack", "ξ is the least that f needs", _slack_error(data, reading, solution, f))
        )
    return [
        Condition(f"model: {name}", statement, float(np.maximum(error - _ROUNDING, 0)))
        for name, statement, error in errors
    ]


def _of_predictions(
    data: TrainingSet, reading: Reading, solution: Solution, f: Array
) -> list[tuple[str, str, float]]:
    rows = np.linspace(0, data.n_rows - 1, min(data.n_rows, _MOST_ROWS)).astype(np.intp)
    # A kernel that had to be centred is known to `predict` only at all the training rows.
    X = data.X[rows] if is_psd(data.kernel) else data.X
    f_there = f[rows] if is_psd(data.kernel) else f
    predictor, size = predictor_of(solution), _size(reading, f)
    predicted = predictor(X)
    if reading.rule:
        expected = reading.rule(X)
        statement, error = "decision_function is predict", _distance(predicted, expected, size)
    else:
        assert reading.proof
        assert reading.model
        expected, statement = f_there, "decision_function gives the scores in the loss"
        error = reading.proof.score_error(reading.answer, reading.model, f)
        error = max(error, _distance(predicted, expected, size))
    errors = [("predictions", statement, error)]
    if reading.function:
        if solution.w is None:  # then the rest of f is the predictor's expansion
            by_hand = predicted - getattr(predictor, "offset", np.nan) + solution.b
        else:
            by_hand = X @ solution.w + solution.b
        error = _distance(by_hand, expected, size)
        if solution.w is not None and reading.model and not reading.rule:
            proved = reading.model.function.weights  # which the training rows alone may not fix
            error = max(error, _distance(solution.w, proved, 0.0))
        errors.append(("w and b", "they give those predictions", error))
    return errors


def _alpha_error(data: TrainingSet, reading: Reading, solution: Solution) -> float:
    assert reading.roles
    loss, rows = reading.roles.loss, input_rows(data)
    multipliers = loss.entries.at(reading.answer)[1][loss.counted]
    scale = reading.model.alpha_scale if reading.model else 1.0
    coef, alpha = solution.dual_coef[rows], solution.alpha[rows]
    if np.isnan(multipliers).any():  # there is nothing to hold a recovered α against
        return 0.0
    expected = -scale * (multipliers @ loss.slopes[loss.counted]).reshape(coef.shape)
    if data.task == "multiclass":
        own = expected[np.arange(data.n_rows), data.y.astype(np.intp)]
    else:
        own = np.abs(expected) if data.task == "regression" else expected * data.y
    size = abs(scale) * float((np.abs(multipliers) @ abs(loss.slopes[loss.counted])).max())
    return max(_distance(coef, expected, size), _distance(alpha, own, size))


def _slack_error(data: TrainingSet, reading: Reading, solution: Solution, f: Array) -> float:
    slack = reading.roles and reading.roles.slack(reading.roles.entries.at(reading.answer)[0])
    f = reading.model.function.f if reading.rule and reading.model else f
    if slack:
        needed = slack[1] * (abs(reading.model.scale) if reading.model else 1.0)
    elif data.task == "multiclass":
        needed = 1 - class_margins(data.y, f)
    elif data.task == "regression":
        needed = np.abs(data.y - f) - training_of(solution).epsilon
    else:
        needed = (data.task == "classification") - data.y * f
    counted = data.weights > 0
    returned, needed = solution.slack[input_rows(data)][counted], np.maximum(needed, 0)[counted]
    error = _distance(returned, needed, max(_size(reading, f), float(needed.max())))
    # If the problem has no slack variable, a ξ from `recover` has the solver's noise. Squaring the
    # error allows for that: 1e-3 then counts as 1e-6.
    return error**2 if not slack and reading.slack is not None else error


def _size(reading: Reading, f: Array) -> float:
    """Return the size of the decision values, and of the terms that cancel in them."""
    size = float(np.abs(f[np.isfinite(f)]).max(initial=0))
    return size + (reading.function.rounding / _ROUNDING if reading.function else 0)


def _distance(first: Array, second: Array, size: float) -> float:
    both = np.isfinite(second)  # a user's rule may be undefined at some rows
    size = max(size, float(np.abs(second[both]).max(initial=0)))
    return float(ratio(np.abs(first - second)[both].max(initial=0), size))
