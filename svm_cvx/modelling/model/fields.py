"""From an optimum and the model that is read from it to a `Solution`, for any statement."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import conditions_of
from svm_cvx.core.data.training import (
    C_per_row,
    TrainingSet,
    f_columns,
    per_input_row,
    with_numeric_C,
)
from svm_cvx.core.kernels import Kernel, Linear, Precomputed
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution.predictors import Absent
from svm_cvx.core.solution.solution import Raw, Solution, Training, training_of
from svm_cvx.modelling.model.conditions import model_conditions
from svm_cvx.modelling.model.reader import ModelReader, NoMargin, Reading, is_same
from svm_cvx.modelling.model.targets import has_own_margins
from svm_cvx.modelling.model.tube import half_width
from svm_cvx.modelling.optimum import Optimum, SolverOutput, with_variables
from svm_cvx.qp.assembly import Fields, alpha_of, assemble, slack_of

# An α is on its bound, and w is Σαᵢyᵢφ(xᵢ), if the two agree to this, relatively.
_SAME = 1e-6

# The same for the squared distance between two w, which a solver finds to about 1e-5.
_SAME_W = 1e-9

# A ν-SVM with ρ ≤ 0 and a failed certificate may only be badly solved. But if its objective is
# below this, the optimum is taken to be 0, and so to have no margin.
_NO_OBJECTIVE = 1e-16


def solution_of(reader: ModelReader, optimum: Optimum) -> Solution:
    """Return the solution, with a certificate that covers its model too."""
    spec, data, certificate = reader.spec, reader.data, optimum.certificate
    try:
        reading = reader.read(optimum.answer)
    except NoMargin:
        if certificate.ok or abs(optimum.value) < _NO_OBJECTIVE:
            raise
        raise FloatingPointError("its margin ρ is not positive") from None
    if 0 <= certificate.gap < math.inf:
        lower, upper = sorted(map(spec.reported, (certificate.dual, certificate.primal)))
        certificate = replace(certificate, primal=upper, dual=lower)

    fields = _fields(reader, reading, optimum)
    solution = assemble(spec.given, data, fields, certificate, standard=False)
    training = replace(
        training_of(solution),
        unchecked=reading.unchecked,
        is_expansion=_is_expansion(data, reading),
        f_in_loss=_is_in_the_loss(reading, fields.f),
    )
    solution = replace(
        solution,
        kernel=_kernel(data, reading),
        raw=optimum.raw and _raw(reader, optimum.raw),
        _predictor=reading.predictor,
        _training=training,
    )
    conditions = (*conditions_of(certificate), *model_conditions(data, reading, solution))
    notes = (*solution.certificate.notes, *_notes(reading, fields, training))
    certificate = replace(certificate, _conditions=conditions, notes=notes)
    if spec.recover and optimum.certificate.ok and not certificate.ok:
        certificate = replace(certificate, notes=("What recover gave is not this optimum.", *notes))
    return with_variables(
        replace(solution, certificate=certificate), reader.problem, optimum.answer
    )


def _fields(reader: ModelReader, reading: Reading, optimum: Optimum) -> Fields:
    spec, data, function = reader.spec, reader.data, reading.function
    f, w, b = _decision(data, reading)
    coef = _or_nan(data, reading.dual_coef)
    epsilon = _tube(data, reading, f) if spec.epsilon is None else spec.epsilon
    slack = _slack(data, reading, f, epsilon)
    return Fields(
        objective=spec.reported(optimum.value),
        w=w,
        b=b,
        b_interval=(b, b),
        dual_coef=coef,
        upper=_box(data, optimum, np.abs(coef), slack),
        f=f,
        slack=slack,
        squared_norm=function.squared_norm if function else math.nan,
        predictor=reading.predictor if np.isfinite(f).all() else Absent(),
        epsilon=epsilon,
    )


def _slack(data: TrainingSet, reading: Reading, f: Array, epsilon: float) -> Array:
    """Return the statement's own slack, or else the least that the scores in its loss need."""
    if reading.slack is not None:
        return reading.slack
    if reading.roles is None and (reading.rule or data.task == "regression"):
        return np.full(data.n_rows, np.nan)  # neither the margin nor the tube is known
    return slack_of(data.task, data.y, reading.model.function.f if reading.model else f, epsilon)


def _kernel(data: TrainingSet, reading: Reading) -> Kernel:
    """Return the kernel of the model, which need not be that of the training set."""
    if reading.function is None or isinstance(data.kernel, Precomputed):
        return data.kernel
    return reading.function.span.kernel if reading.function.span else Linear()


def _decision(data: TrainingSet, reading: Reading) -> tuple[Array, Array | None, Any]:
    """Return f at the training rows, w and b. An f with the wrong number of columns is left out."""
    function = reading.function
    if function is None:
        f = None if isinstance(reading.predictor, Absent) else reading.predictor(data.X)
        w, b = None, np.full(f_columns(data), np.nan)[()]
    else:
        f, b = function.f, getattr(reading.predictor, "offset", function.b)
        w = None if isinstance(data.kernel, Precomputed) else function.w
    return _or_nan(data, f if f is None or f.shape[1:] == f_columns(data) else None), w, b


def _raw(reader: ModelReader, output: SolverOutput) -> Raw | None:
    """Return the model as the solver gave it."""
    data = reader.data
    try:
        reading = reader.read(output.answer)
    except NoMargin:
        return None
    f, w, b = _decision(data, reading)
    alpha = per_input_row(data, alpha_of(data, _or_nan(data, reading.dual_coef)))
    value = reader.spec.reported(output.value)
    return Raw(output.solver, output.status, value, w, b, alpha, per_input_row(data, f))


def _notes(reading: Reading, fields: Fields, training: Training) -> Iterator[str]:
    """Say which fields are missing, and which have no proof."""
    predictor, function = reading.predictor, reading.function
    if isinstance(predictor, Absent):
        yield (
            f"There is no model, because {predictor.reason}: w is None, and b and margin "
            "are NaN. Pass predict= to declare one."
        )
    elif function is None:
        yield "predict is not of the form wᵀφ(x) + b: w is None, and b and margin are NaN."
    elif reading.dual_coef is not None and not training.is_expansion:
        yield "w is not Σαᵢyᵢφ(xᵢ) here, so dual_coef and the support vectors do not give f alone."
    if reading.model and not training.f_in_loss:
        yield "predict does not give the scores in the loss, to which α and ξ belong."
    if reading.proof and not reading.rule and has_own_margins(reading.proof.loss):
        yield "The loss has a number for each point, which is read as its margin, not as part of f."
    missing = [name for name in ("dual_coef", "slack") if np.isnan(getattr(fields, name)).any()]
    if missing:
        names = " and ".join(missing).replace("dual_coef", "alpha, dual_coef")
        yield f"The statement does not show the loss of each point, so {names} are NaN."
    if reading.unchecked:
        names = ", ".join(sorted(reading.unchecked))
        yield f"Taken from recover, or by name, and covered by no condition: {names}."
    alpha = np.abs(fields.dual_coef)
    is_boxed = alpha.ndim == 1 and np.isfinite(fields.upper).all()
    none_free = is_boxed and np.all((alpha == 0) | (alpha >= fields.upper))
    if function and np.any(fields.b) and none_free:
        yield "No support vector is free, so other values of b may be optimal too."


def _is_in_the_loss(reading: Reading, f: Array) -> bool:
    """Return whether the decision values are the loss's own f, and not a rescaling of it."""
    if reading.rule is None:
        return True
    if reading.model:
        return is_same(f, reading.model.function.f)
    loss = reading.roles and reading.roles.loss
    if not loss or loss.slope is None or loss.threshold is None:
        return False
    if loss.data.task == "classification" and loss.threshold.any():
        return bool(np.allclose(np.abs(loss.threshold), 1))
    return bool(np.allclose(np.abs(loss.slope), 1))


def _is_expansion(data: TrainingSet, reading: Reading) -> bool:
    """Return whether w = Σ dual_coefᵢφ(xᵢ), over the training rows alone."""
    function, coef = reading.function, reading.dual_coef
    if function is None or coef is None or function.weights.shape[1:] != coef.shape[1:]:
        return False
    if function.span is None:
        if isinstance(data.kernel, Precomputed):
            return False
        squared_distance = float(np.sum((function.weights - data.X.T @ coef) ** 2))
    else:
        change = function.weights.copy()
        change[: data.n_rows] -= coef
        if np.abs(change).max() <= _SAME**2 * np.abs(coef).max():
            return True
        if len(change) > MAX_GRAM_ROWS or function.span.formed_gram is None:
            return bool(np.abs(change).max() <= _SAME * np.abs(coef).max())
        squared_distance = float(np.sum(change * (function.span.gram @ change)))
    # For the hinge, ‖w‖² is at most Σα, which stays a fair measure where w is near 0.
    return bool(squared_distance <= _SAME_W * max(function.squared_norm, np.abs(coef).sum()))


def _box(data: TrainingSet, optimum: Optimum, alpha: Array, slack: Array) -> Array:
    """Return the bound on each α, or ∞ if none can be seen."""
    unbounded = np.where(data.weights > 0, math.inf, 0.0)
    if alpha.ndim > 1 or not alpha.max() > 0:
        return unbounded
    for value, upper in optimum.upper_bounds:  # look for a variable that is a multiple of α
        if upper.size != alpha.size or not np.isfinite(upper).all():
            continue
        value, upper = np.abs(value).ravel(), upper.ravel()
        factors = alpha[value > 0] / value[value > 0]
        if factors.size and np.allclose(factors, factors[0], atol=0):
            return np.where((value == upper) & (upper > 0), alpha, upper * factors[0])
    # Where α is spread over several variables, the points with slack show its bound.
    C, has_slack = C_per_row(with_numeric_C(data)), slack > _SAME * max(slack.max(), 1)
    has_slack &= data.weights > 0
    if data.hard or has_slack.sum() < 2 or not (factor := (alpha / np.where(C > 0, C, 1)).max()):
        return unbounded
    at_bound = np.isclose(alpha, factor * C, rtol=_SAME, atol=0)
    return np.where(at_bound, alpha, factor * C) if at_bound[has_slack].all() else unbounded


def _tube(data: TrainingSet, reading: Reading, f: Array) -> float:
    """Return the ε of a regression that does not name one: where its loss begins."""
    if data.task != "regression" or reading.roles is None or np.isnan(f).any():
        return 0.0
    scale = reading.model.scale if reading.model else 1.0
    f = reading.model.function.f if reading.model else f
    epsilon = abs(scale) * half_width(
        reading.roles, reading.roles.entries.at(reading.answer)[0], (f - data.y) / scale
    )
    return epsilon if epsilon > _SAME**2 * np.abs(data.y).max() else 0.0


def _or_nan(data: TrainingSet, values: Array | None) -> Array:
    return np.full((data.n_rows, *f_columns(data)), np.nan) if values is None else values
