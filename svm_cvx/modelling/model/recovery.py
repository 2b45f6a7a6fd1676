"""Find w, b, α and ξ in the answer to any statement, with the formulas of `svm_cvx.recover`.

A statement says which variable is which by its function, by the documented names, or by its own
`recover`. How a constraint was turned or scaled is read from the description.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svm_cvx import recover
from svm_cvx.core.arrays import Array, as_number, as_vector, dense
from svm_cvx.core.data.training import f_columns
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear
from svm_cvx.modelling.model.conventions import from_callbacks
from svm_cvx.modelling.model.intercepts import dual_intercept, primal_intercept
from svm_cvx.modelling.model.scores import OBJECTIVE, loss_slopes, weights_of
from svm_cvx.modelling.model.specification import Stated
from svm_cvx.qp.spaces import CANCELLED
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.terms import Variable


class Recovered(NamedTuple):
    """An answer in the SVM's terms. What the statement does not give is None."""

    w: Array | None
    beta: Array | None  # for the training points, and then for `other_points`
    other_points: list[Any]
    scores: Array | None  # Kβ, where the statement has a function with a kernel
    b: Any  # one number, or one for each class
    dual_coef: Array | None
    xi: Array | None
    rho: float
    by_callback: frozenset[str]  # the names that the statement's own `recover` gave


def recovered(stated: Stated, evaluator: Evaluator, answer: Assignment) -> Recovered:
    """Read an answer to `stated`."""
    if not all(
        np.isfinite(a).all() for a in [*answer.values.values(), *answer.multipliers.values()]
    ):
        raise FloatingPointError("the answer has non-finite values")
    if stated.problem.primal:
        primal, derivation = stated.problem.primal
        evaluator = type(evaluator)(primal.description)
        answer = derivation.primal_answer(evaluator, answer)
        return recovered(stated._replace(problem=primal), evaluator, answer)

    given, rho = from_callbacks(*stated, answer)
    named = {x.name: value for x, value in answer.values.items() if not x.function} | given
    data, unknown = stated.data, weights_of(stated)

    w, beta, scores, other_points = None, None, None, []
    if "w" in given or "beta" in given:
        w, beta = given.get("w"), given.get("beta")
    elif unknown and unknown.space:
        beta = answer.values[unknown]
        scores = evaluator.times_gram(unknown.space, beta)
        other_points = [points.rows for points in stated.description.span(unknown.space)[1:]]
    elif unknown and unknown.name == "w":
        w = answer.values[unknown]
    elif unknown:
        beta = answer.values[unknown]
    w, beta = _shaped(stated, w, beta, other_points)

    b: Any
    if "b" in given:
        b = given["b"]
    elif (b := primal_intercept(stated, evaluator, answer)) is None:
        b = dual_intercept(stated, evaluator, answer, w, beta)
    b = (
        as_vector(b, "b", f_columns(stated.data)[0], "class")
        if f_columns(stated.data)
        else as_number(b, "b")
    )

    xi = _per_point(named, "xi", data.n_rows)
    if xi is not None and (xi_star := _per_point(named, "xi_star", data.n_rows)) is not None:
        xi = xi + xi_star
    coef = _dual_coef(stated, evaluator, answer, named, unknown)
    return Recovered(w, beta, other_points, scores, b, coef, xi, rho, frozenset(given))


def _shaped(stated: Stated, w: Any, beta: Any, other_points: list[Any]) -> tuple[Any, Any]:
    """Check the shapes, and turn β into w for the linear kernel."""
    data, linear = stated.data, isinstance(stated.data.kernel, Linear)
    if w is not None:
        if not linear:
            raise InputError("A variable named w needs the linear kernel. Use beta for others.")
        return _per_class(stated, w, "w", data.n_features, "feature"), None
    if beta is None or other_points:
        return None, beta
    beta = _per_class(stated, beta, "beta", data.n_rows, "row of X")
    if not linear:
        return None, beta
    columns = [recover.w_from_beta(column, data.X) for column in beta.reshape(len(beta), -1).T]
    return np.column_stack(columns).reshape(data.n_features, *f_columns(stated.data)), beta


def _dual_coef(
    stated: Stated,
    evaluator: Evaluator,
    answer: Assignment,
    named: dict[str, Any],
    w: Variable | None,
) -> Array | None:
    """Return αᵢyᵢ, or α − α* for regression: how hard the loss pulls on each f(xᵢ)."""
    data = stated.data
    signs = data.y if data.task == "classification" else np.ones(data.n_rows)
    if (
        not f_columns(stated.data)
        and (alpha := _per_point(named, "alpha", data.n_rows)) is not None
    ):
        star = _per_point(named, "alpha_star", data.n_rows)
        return recover.beta_from_alpha(alpha if star is None else alpha - star, signs)
    slopes = loss_slopes(stated, evaluator, w)
    multipliers = answer.multipliers | {OBJECTIVE: np.ones(1)}
    if not slopes or not slopes.keys() <= multipliers.keys():
        return None
    total = np.zeros((data.n_rows, *f_columns(stated.data)))
    size = np.zeros(total.size)
    for block, slope in slopes.items():
        multiplier = multipliers[block].ravel()
        size += abs(slope).T @ np.abs(multiplier)
        if slope.shape == (data.n_rows,) * 2 and slope.nnz == np.count_nonzero(slope.diagonal()):
            alpha = recover.alpha_from_margin(multiplier, signs, slope.diagonal())
            total += recover.beta_from_alpha(alpha, signs)
        else:  # each margin holds several values of f, as for pairs of points or of classes
            total -= dense(slope.T @ multiplier).reshape(total.shape)
    return np.where(np.abs(total) <= CANCELLED * size.reshape(total.shape), 0, total)


def _per_point(named: dict[str, Any], name: str, n: int) -> Array | None:
    fits = name in named and np.shape(named[name]) in [(n,), (n, 1)]
    return np.ravel(named[name]) if fits else None


def _per_class(stated: Stated, value: Array, name: str, length: int, per: str) -> Array:
    if not f_columns(stated.data):
        return as_vector(value, name, length, per)
    if value.shape != (length, f_columns(stated.data)[0]):
        raise InputError(
            f"{name} has shape {value.shape}; it needs one row per {per} and one column per "
            f"class, which makes {(length, f_columns(stated.data)[0])}."
        )
    return value
