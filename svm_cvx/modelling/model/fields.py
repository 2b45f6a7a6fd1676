"""From what was recovered to the fields of a `Solution`, for a statement of any model."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import Array
from svm_cvx.core.data.training import (
    TrainingSet,
    f_columns,
    input_rows,
    per_input_row,
    point_set,
)
from svm_cvx.core.errors import NotPSDError, SolveError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.solution.predictors import Absent, Columns, Expansion, Hyperplane, Predictor
from svm_cvx.core.solution.solution import Raw, Solution, training_of
from svm_cvx.modelling.model.recovery import Recovered, recovered
from svm_cvx.modelling.model.specification import ModelSpec, Stated
from svm_cvx.modelling.optimum import Optimum, with_variables
from svm_cvx.qp.assembly import Fields, alpha_of, assemble, slack_of
from svm_cvx.symbolic.problem import ConvexProblem


class _Decision(NamedTuple):
    predictor: Predictor
    b: Any
    f: Array
    squared_norm: float


def raw_of(stated: Stated, found: Recovered, value: float) -> Raw:
    """Return the answer as the solver and recovery gave it."""
    data, rho = stated.data, found.rho if found.rho > 0 else 1.0
    decision = _decision(data, found, rho)
    alpha = per_input_row(data, alpha_of(data, _dual_coef(data, found) / rho))
    w = None if found.w is None else found.w / rho
    f = per_input_row(data, decision.f)
    return Raw("", "", stated.spec.reported(value), w, decision.b, alpha, f)


def solution_of(spec: ModelSpec, problem: ConvexProblem, optimum: Optimum) -> Solution:
    """Return the solution."""
    stated, value, certificate = Stated(spec, problem), optimum.value, optimum.certificate
    if 0 <= certificate.gap < math.inf:
        lower, upper_ = sorted(map(spec.reported, (certificate.dual, certificate.primal)))
        certificate = replace(certificate, primal=upper_, dual=lower)
    found = recovered(stated, optimum.evaluator, optimum.answer)
    upper = _box(optimum, found.dual_coef)
    data, rho = stated.data, found.rho
    if not rho > 0 and (certificate.ok or abs(value) < 1e-10 * certificate.rtol):
        raise SolveError("The optimum has no margin (ρ = 0), so there is no classifier. Raise nu.")
    rho = rho if rho > 0 else 1.0
    predictor, b, f, squared_norm = _decision(data, found, rho)
    coef, xi = _dual_coef(data, found) / rho, None if found.xi is None else found.xi / rho
    epsilon = _tube(data, f, coef, xi) if stated.spec.epsilon is None else stated.spec.epsilon
    if given := sorted(found.by_callback & {"w", "beta", "b", "alpha"}):
        note = f"The statement's own recover gave {', '.join(given)}, which no bound covers."
        certificate = replace(certificate, notes=(*certificate.notes, note))
    if upper is not None and np.any(b) and not ((coef != 0) & (np.abs(coef) < upper / rho)).any():
        note = "No support vector is free, so other values of b may be optimal too."
        certificate = replace(certificate, notes=(*certificate.notes, note))
    fields = Fields(
        objective=stated.spec.reported(value),
        w=None if found.w is None else found.w / rho,
        b=b,
        b_interval=(b, b),
        dual_coef=coef,
        upper=np.where(data.weights > 0, math.inf, 0.0) if upper is None else upper / rho,
        f=f,
        slack=slack_of(data.task, data.y, f, epsilon) if xi is None else np.maximum(xi, 0),
        squared_norm=squared_norm,
        predictor=predictor,
        epsilon=epsilon,
    )
    solution = assemble(spec.given, data, fields, certificate, standard=False)
    if raw := optimum.raw:
        unrefined = raw_of(stated, recovered(stated, optimum.evaluator, raw.answer), raw.value)
        solution = replace(solution, raw=replace(unrefined, solver=raw.solver, status=raw.status))
    training = replace(training_of(solution), unchecked=found.by_callback)
    return with_variables(replace(solution, _training=training), problem, optimum.answer)


def _box(optimum: Optimum, dual_coef: Array | None) -> Array | None:
    """Return the bound on α, from the first variable of either side that is a multiple of α."""
    if dual_coef is None or dual_coef.ndim > 1 or not dual_coef.any():
        return None
    alpha = np.abs(dual_coef)
    for value, upper in optimum.upper_bounds:
        if upper.shape != alpha.shape or not np.isfinite(upper).all():
            continue
        value = np.abs(value)
        factors = alpha[value > 0] / value[value > 0]
        if factors.size and np.allclose(factors, factors[0]):
            factor = 1.0 if math.isclose(factors[0], 1) else factors[0]
            return np.where((value == upper) & (upper > 0), alpha, upper * factor)
    return None


def _dual_coef(data: TrainingSet, found: Recovered) -> Array:
    unknown = np.full((data.n_rows, *f_columns(data)), np.nan)
    return unknown if found.dual_coef is None else found.dual_coef


def _decision(data: TrainingSet, found: Recovered, rho: float) -> _Decision:
    b = found.b / rho + 0.0
    if found.w is not None:
        w = found.w / rho
        predictor = Hyperplane(w, np.zeros(data.n_features), b)
        return _Decision(predictor, b, predictor(data.X), float((w * w).sum()))
    if found.beta is None:
        return _Decision(Absent(), b, np.full((data.n_rows, *f_columns(data)), np.nan), math.nan)
    span = point_set(data).stacked(found.other_points)
    beta = found.beta / rho
    scores = span.gram @ beta if found.scores is None else found.scores / rho
    f, squared_norm = scores[: data.n_rows] + b, max(float((beta * scores).sum()), 0.0)
    beta, shift = span.uncentred(beta)
    if np.any(shift) and not np.any(b):
        raise NotPSDError(
            f"The kernel {data.kernel!r} is positive semidefinite only where Σβᵢ = 0, so it needs "
            "an intercept. The unit vector z in .witness has zᵀKz < 0.",
            linalg.eigh(data.kernel(span.X, span.X), subset_by_index=(0, 0))[1][:, 0],
        )
    if isinstance(data.kernel, Precomputed):
        return _Decision(Columns(input_rows(data), beta, b + shift), b + shift, f, squared_norm)
    used = np.flatnonzero(beta.reshape(len(beta), -1).any(axis=1))
    expansion = Expansion(data.kernel, span.X[used], beta[used], b + shift)
    return _Decision(expansion, b + shift, f, squared_norm)


def _tube(data: TrainingSet, f: Array, coef: Array, xi: Array | None) -> float:
    """Return the ε of a regression that does not name one: where its loss begins."""
    if data.task != "regression" or np.isnan(f).any():
        return 0.0
    errors, weighted = np.abs(data.y - f), data.weights > 0
    if xi is not None:
        return max(float((errors - np.abs(xi))[weighted].max()), 0.0)
    if np.isnan(coef).any() or coef[weighted].all():
        return 0.0
    return float(errors[coef != 0].min() if coef.any() else errors[weighted].max())
