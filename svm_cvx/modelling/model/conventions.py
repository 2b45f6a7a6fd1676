"""Read an answer by the conventional names, with the formulas of `svm_cvx.recover`.

The built-in statements all use these names, and their own bounds check what is read. For anybody
else's statement a name proves nothing, and `proved` reads the model from the numbers.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from svm_cvx import recover
from svm_cvx.core.arrays import Array
from svm_cvx.core.data import TrainingSet
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear
from svm_cvx.modelling.model.specification import ModelSpec
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.problem import ConvexProblem


class Recovered(NamedTuple):
    """A built-in statement's answer in the SVM's terms. What it does not give is None."""

    w: Array | None
    beta: Array | None  # of w = Σβⱼφ(xⱼ)
    b: float
    dual_coef: Array | None
    rho: float


def recovered(spec: ModelSpec, problem: ConvexProblem, answer: Assignment) -> Recovered:
    """Read the answer to a built-in statement."""
    data = spec.data
    given, rho = from_callbacks(spec, problem, answer)
    values = {"beta" if x.space else x.name: value for x, value in answer.values.items()} | given
    w, beta = values.get("w"), values.get("beta")
    if w is None and beta is not None and isinstance(data.kernel, Linear):
        w = recover.w_from_beta(beta, data.X)
    if "b" in values:
        b = float(values["b"])
    elif "balance" in answer.multipliers:  # a dual
        b = recover.b_from_balance(answer.multipliers["balance"].item(), signs_of(data))
    else:  # the one-class primal has f(x) = wᵀφ(x) − ρ
        b = -float(values.get("rho", 0))
    return Recovered(w, beta, b, named_dual_coef(data, values, answer), rho)


def named_dual_coef(
    data: TrainingSet, values: Mapping[str, Array], answer: Assignment
) -> Array | None:
    """Return αᵢyᵢ from the variable `alpha`, or else from the multipliers of `margin`.

    A regression has `alpha_star` or `margin_star` too, and its coefficients are α − α*.
    """
    signs, sides = signs_of(data), []
    for star, side in ("", 1), ("_star", -1):
        if np.size(values.get(f"alpha{star}", ())) == data.n_rows:
            sides.append(side * np.ravel(values[f"alpha{star}"]))
        elif np.size(multiplier := answer.multipliers.get(f"margin{star}", ())) == data.n_rows:
            sides.append(recover.alpha_from_margin(np.ravel(multiplier), signs, -side * signs))
        else:
            break
    if not sides or data.task == "multiclass":
        return None
    return recover.beta_from_alpha(sum(sides), signs)


def from_callbacks(
    spec: ModelSpec, problem: ConvexProblem, answer: Assignment
) -> tuple[dict[str, Array], float]:
    """Return what the problem's `recover` gives at `answer`, and a ν-SVM's ρ, or else 1."""
    if not (spec.recover or spec.rho):
        return {}, 1.0
    with problem.loaded(answer):
        given: Any = spec.recover() if spec.recover else {}
        rho = float(spec.rho()) if spec.rho else 1.0
    if not isinstance(given, Mapping):
        raise InputError(f"recover returned a {type(given).__name__}; it must return a dict.")
    values = {name: np.array(value, dtype=np.float64) for name, value in given.items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        raise FloatingPointError("recover returned non-finite values")
    return values, rho


def signs_of(data: TrainingSet) -> Array:
    """Return the yᵢ of βᵢ = αᵢyᵢ: a classifier's labels, and otherwise ones."""
    return data.y if data.task == "classification" else np.ones(data.n_rows)
