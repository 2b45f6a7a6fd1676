"""Freeze the user's own `predict` at one answer, and if possible evaluate it without CVXPY.

A *rule* is such a `predict`. If it is affine in the rows and in the kernel functions' values, we
extract its coefficients, and predict from those.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.core.data.function import FunctionVariable, Scores, has_placeholder
from svm_cvx.core.data.training import TrainingSet, f_columns
from svm_cvx.core.errors import InputError, SVMError
from svm_cvx.core.solution.predictors import OnOtherFeatures, Predictor, SumOfPredictors, UserRule
from svm_cvx.modelling.model.entries import NoModel, primal_entries, zeros
from svm_cvx.modelling.model.functions import FittedFunction, linear_function
from svm_cvx.modelling.model.loss import Loss
from svm_cvx.modelling.model.matching import N_PROBES, Matcher
from svm_cvx.modelling.model.probes import random_values
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.problem import ConvexProblem

# To read the coefficients of an affine rule, it is evaluated this far out along each axis, where
# its constant term no longer costs any digits.
_FAR = 2.0**70

# The rule must then match those coefficients to this relative tolerance, on this many training rows
# and on as many random rows of widely varying magnitude.
_AFFINE, _N_TRIALS = 1e-9, 48

# The rows along the axes go to a dense rule in batches of about this many numbers, to save memory.
_ENTRIES_AT_ONCE = 2**22

# A rule keeps its values at about this many training rows, to notice if it changes later.
_N_KEPT = 4

_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}

# A rule is evaluated with its answer in the CVXPY variables, which all threads share.
_LOCK = threading.RLock()


class DeclaredRule:
    """`predict` at one answer to `problem`, whatever its variables hold later."""

    def __init__(
        self, predict: Any, data: TrainingSet, problem: ConvexProblem, answer: Assignment
    ) -> None:
        self.predict, self.is_sparse = predict, sparse.issparse(data.X)
        leaves = leaves_of(expression_of(predict, data.X))
        with _LOCK, problem.loaded(Assignment(answer.values)):
            own = {variable.id for variable in problem.cvxpy_variables.values()}
            # A variable that has cancelled out of the problem may have any value, and gets 0.
            self.held = [
                (x, x.value if x.id in own or isinstance(x, cp.Parameter) else np.zeros(x.shape))
                for x in leaves
            ]
        for leaf, value in self.held:
            if value is None:
                raise InputError(f"predict uses the parameter {leaf.name()}, which has no value.")

        self.sample = data.X[:: 1 + data.n_rows // _N_KEPT]
        self.at_sample = self._value(self.sample)

    def __call__(self, Z: Matrix) -> Array:
        if not np.allclose(self._value(self.sample), self.at_sample, 1e-9, 0, equal_nan=True):
            raise InputError(
                "predict no longer gives what it gave when this problem was solved. It must use a "
                "Python variable that has changed since, such as that of a loop. Bind the value, "
                "as in lambda Z, gamma=gamma: ..., and solve again."
            )
        return self._value(Z)

    def _value(self, Z: Matrix) -> Array:
        with self.holding():
            return _per_row(self.expression(Z).value, Z.shape[0])

    def expression(self, Z: Matrix) -> Any:
        """Return the CVXPY expression for some rows, which it gets as dense or sparse as X is."""
        return self.predict(sparse.csr_array(Z) if self.is_sparse else dense(Z))

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Put the answer into the CVXPY variables and parameters, and restore them on exit."""
        with _LOCK:
            functions = {x.function for x, _ in self.held if isinstance(x, FunctionVariable)}
            later = [(x, None) for f in functions for _, x in getattr(f, "expansion", ())]
            before = [(leaf, leaf.value) for leaf, _ in later + self.held]
            try:
                for leaf, value in later + self.held:
                    leaf.save_value(value)
                yield
            finally:
                for leaf, value in before:
                    leaf.save_value(value)


def expression_of(predict: Any, X: Matrix) -> Any:
    """Return `predict` at the training rows, which must be a CVXPY expression."""
    try:
        expression = predict(X)
    except (IndexError, KeyError, AttributeError, TypeError) as error:
        raise InputError(
            f"predict failed on the training rows, which it gets as a {type(X).__name__} even if "
            f"they came as a DataFrame: {error}"
        ) from error
    if not isinstance(expression, cp.Expression):
        raise InputError(
            f"predict returned a {type(expression).__name__}; it must return a CVXPY expression "
            "in the problem's variables, such as Z @ w + b. Use cp's functions, and no .value."
        )
    return expression


def require_a_rule(predict: Any, data: TrainingSet, problem: ConvexProblem) -> None:
    """Refuse a `predict` that cannot give a decision function for this problem."""
    if not callable(predict) or isinstance(predict, cp.Expression):
        raise InputError(
            "predict must be a function from rows to a CVXPY expression, such as "
            f"lambda Z: Z @ w + b; it is a {type(predict).__name__}."
        )
    expression = expression_of(predict, data.X)
    for rows in data.X, data.X[np.zeros(data.n_rows + 1 if data.n_rows < 100 else 1, np.intp)]:
        try:
            shape = (expression if rows is data.X else predict(rows)).shape
        except ValueError as error:
            raise InputError(f"predict must take any number of rows, but: {error}") from error
        columns = _per_row(np.broadcast_to(0.0, shape), rows.shape[0]).shape[1:]
        if f_columns(data) and columns != f_columns(data):
            raise InputError(
                f"predict gives the shape {shape}; with {f_columns(data)[0]} classes it needs one "
                "column for each, of which the largest wins."
            )
    parts = [problem.description.original, *(c.original for c in problem.description.constraints)]
    own = {x.id for part in parts if part is not None for x in leaves_of(part)}
    for x in leaves_of(expression):
        if isinstance(x, cp.Variable) and x.id not in own:
            raise InputError(f"predict uses the variable {x.name()}, which the problem has not.")


def leaves_of(part: Any) -> list[Any]:
    """Return the variables and parameters of a CVXPY part, with the β of a function's kernel."""
    found: dict[int, Any] = {}
    for x in [*part.variables(), *part.parameters()]:
        leaves = [beta for _, beta in x.function.expansion] if has_placeholder(x) else [x]
        found |= {leaf.id: leaf for leaf in leaves}
    return list(found.values())


def loss_of(
    rule: DeclaredRule, data: TrainingSet, problem: ConvexProblem, evaluator: Evaluator
) -> Loss:
    """Return the entries that are multiples of the rule at a training row, plus other variables."""
    entries, ids = primal_entries(evaluator, data.n_rows), {leaf.id for leaf, _ in rule.held}
    own = [x for x in problem.description.variables if x.cvxpy.id in ids]
    zero = zeros(evaluator)
    points = [zero]
    for seed in range(N_PROBES):
        probe = entries.split(random_values(entries, seed))
        points.append(
            zero
            | {x: probe[x] if x.space else x.cvxpy.project(probe[x]) for x in own if x in probe}
        )
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a probe may be outside an atom's domain
        scores = np.array(
            [DeclaredRule(rule.predict, data, problem, Assignment(x))(data.X) for x in points]
        )
        probed = np.array([entries.value(x) for x in points])
        scores, probed = (
            (scores[1:] - scores[0]).T,
            np.nan_to_num((probed[1:] - probed[0]).T, posinf=0, neginf=0),
        )
    if scores.ndim == 2 and np.isfinite(scores).all():
        slopes = Matcher(entries, data, scores, _AFFINE).slopes(probed, [])
        if slopes is not None:
            return Loss(
                entries,
                data,
                slopes,
                lambda term: term.leaf in own,
                np.zeros(0, np.intp),
                is_declared=True,
            )
    raise NoModel("the loss does not hold predict at the training rows")


def predictor_for(rule: DeclaredRule, data: TrainingSet) -> tuple[Predictor, FittedFunction | None]:
    """Return a predictor for the rule, and the rule as wᵀφ(x) + b if it is just that."""
    try:
        with rule.holding(), np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            found = None if _compares_its_rows(rule) else _as_a_sum(rule, data)
    except (ArithmeticError, ValueError, IndexError, SVMError):  # a rule may refuse odd rows
        found = None
    if found is None:
        return UserRule(rule, "is not linear in the rows and in the functions' values"), None
    affine, kernels = found
    if len(kernels) == 1 and not affine.weights.any() and kernels[0][1] is None and kernels[0][2]:
        function = kernels[0][0].with_b(affine.b)
        assert function.span
        predictor = function.predictor(data)[0]
        scores = predictor(function.span.X) - function.b
        squared_norm = max(float(np.sum(function.weights * scores)), 0.0)
        return predictor, replace(function, scores=scores[: data.n_rows], squared_norm=squared_norm)
    parts = [affine.predictor(data)[0]]
    for function, features, _ in kernels:
        predictor = function.predictor(data)[0]
        parts.append(predictor if features is None else OnOtherFeatures(predictor, *features))
    return (SumOfPredictors(tuple(parts)), None) if kernels else (parts[0], affine)


def _compares_its_rows(rule: DeclaredRule) -> bool:
    """Whether the rule has a comparison on its input, as np.where(Z == -999, 0, Z) does.

    Such a rule can look affine on every random row, so we record the NumPy ufuncs that it calls. A
    rule on sparse rows is not tested.
    """
    used: set[np.ufunc] = set()

    class Watched(np.ndarray[Any, Any]):
        def __array_ufunc__(
            self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
        ) -> Any:
            used.add(ufunc)
            plain = (np.asarray(x) if isinstance(x, Watched) else x for x in inputs)
            if "out" in options:
                options["out"] = tuple(map(np.asarray, options["out"]))
            result = getattr(ufunc, method)(*plain, **options)
            return (
                result.view(Watched) if isinstance(result, np.ndarray) and result.ndim else result
            )

    if not rule.is_sparse:
        rule.predict(rule.sample.copy().view(Watched))
    return bool(used & _COMPARISONS)


def _as_a_sum(rule: DeclaredRule, data: TrainingSet) -> tuple[FittedFunction, list[Any]] | None:
    """Write the rule as ZW + c + Σⱼ fⱼ(ZAⱼ + aⱼ)·Mⱼ, with fⱼ the functions that have a kernel.

    Returns None if the rule is not of that form. Otherwise returns ZW + c, and a triple for each j:
    the function fⱼ·Mⱼ; (Aⱼ, aⱼ), or None if fⱼ takes Z itself; and whether fⱼ is expanded over the
    training rows.
    """
    rng, d = np.random.default_rng(0), data.n_features
    trials = _trial_rows(data, rng)
    origin = sparse.csr_array((trials.shape[0] + 1, d))
    # An f at fixed points is a constant of the rule. The others have one row for each of Z.
    pairs = zip(
        _scores_in(rule.expression(trials)), _scores_in(rule.expression(origin)), strict=True
    )
    moving = [j for j, (one, other) in enumerate(pairs) if one.shape != other.shape]

    def value(Z: Matrix, scores: dict[int, Array]) -> tuple[Array, list[Scores]]:
        expression = rule.expression(Z)
        placeholders = [_scores_in(expression)[j] for j in moving]
        for j, placeholder in enumerate(placeholders):
            placeholder.override = scores.get(j, np.zeros(placeholder.shape))
        return _per_row(expression.value, Z.shape[0]), placeholders

    constants, at_origin = value(origin, {})
    random = {j: _random(rng, (trials.shape[0], *x.shape[1:])) for j, x in enumerate(at_origin)}
    actual, at_trials = value(trials, random)
    transformed = [j for j, x in enumerate(at_trials) if not _equal(x.rows, trials)]
    step = d if rule.is_sparse else 1 + _ENTRIES_AT_ONCE // d
    axes = [
        value(_FAR * sparse.eye_array(min(step, d - k), d, k=k, format="csr"), {})
        for k in range(0, d, step)
    ]
    c = constants[0] + 0.0
    W = (np.concatenate([far for far, _ in axes]) - c) / _FAR
    expected, size = trials @ W + c, abs(trials) @ np.abs(W) + np.abs(c)

    kernels = []
    for j, placeholder in enumerate(at_origin):
        k = placeholder.size // placeholder.shape[0]
        units = (_FAR * np.eye(placeholder.shape[0], k)).reshape(placeholder.shape)
        M = (value(origin, {j: units})[0][:k] - c) / _FAR
        expected = expected + random[j].reshape(-1, k) @ M
        size = size + np.abs(random[j]).reshape(-1, k) @ np.abs(M)
        features = None
        if j in transformed:
            shift = dense(placeholder.rows[:1])[0]
            features = (np.vstack([dense(x[j].rows) for _, x in axes]) - shift) / _FAR, shift
            error = np.abs(trials @ features[0] + shift - dense(at_trials[j].rows))
            if not (error <= _AFFINE * (abs(trials) @ np.abs(features[0]) + np.abs(shift))).all():
                return None
        kernels.append(
            (
                _kernel_part(placeholder.function, M),
                features,
                placeholder.function.point_set.X is data.X,
            )
        )
    if not (np.isfinite(size).all() and (np.abs(actual - expected) <= _AFFINE * size).all()):
        return None
    return linear_function(data.X, W, c if c.ndim else float(c)), kernels


def _kernel_part(function: Any, M: Array) -> FittedFunction:
    """Return Σβⱼφ(xⱼ) times M. Its scores and norm are left for whoever needs them."""
    held = [(rows, beta.value) for rows, beta in function.expansion if beta.value is not None]
    beta = np.concatenate([value.reshape(len(value), -1) for _, value in held]) @ M
    span = function.point_set.stacked([rows for rows, _ in held[1:]])
    return FittedFunction(beta, np.zeros(M.shape[1:])[()], np.zeros(0), np.nan, span)


def _trial_rows(data: TrainingSet, rng: np.random.Generator) -> Matrix:
    own = data.X[rng.choice(data.n_rows, _N_TRIALS)]
    if not sparse.issparse(own):
        return np.vstack([own, _random(rng, own.shape) * np.abs(own).max()])
    scaled = own.copy()
    scaled.data *= _random(rng, scaled.data.shape)
    return sparse.vstack([own, scaled], format="csr")


def _random(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return rows of either sign, with sizes from 1e-6 to 1e6."""
    return np.asarray((rng.normal(size=shape).T * 10 ** rng.uniform(-6, 6, shape[0])).T)


def _scores_in(expression: Any) -> list[Scores]:
    return sorted((x for x in expression.variables() if isinstance(x, Scores)), key=lambda x: x.id)


def _equal(first: Matrix, second: Matrix) -> bool:
    return first.shape == second.shape and not (first != second).sum()


def _per_row(raw: Any, n_rows: int) -> Array:
    """Return a rule's value with one row for each point. A single column or row is a vector."""
    value = dense(raw).astype(float)
    if value.size == n_rows:
        return value.reshape(n_rows)
    if value.ndim != 2 or len(value) != n_rows:
        raise InputError(
            f"predict gave the shape {value.shape} for {n_rows} rows; it must give one value, or "
            "one row of values, for each."
        )
    return value
