"""Solve one of an estimator's problems, by the engine or by the user's own formulation."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from svm_cvx.core.arrays import Array, Indices, Matrix, as_number, as_positive
from svm_cvx.core.certificate import DEFAULT_RTOL, worst_error
from svm_cvx.core.data.training import labelled_set, regression_set, unlabelled_set
from svm_cvx.core.errors import InputError, NoEngineFormError, NotPSDError, SolveError
from svm_cvx.core.kernels import Kernel, Linear, Polynomial, Sigmoid
from svm_cvx.core.solution import Solution
from svm_cvx.estimators.keywords import takes
from svm_cvx.modelling import Formulation
from svm_cvx.modelling.formulation import route_of
from svm_cvx.qp.engine.definiteness import Untested, as_stationary, untested_if_refuted
from svm_cvx.qp.engine.driver import solve_to_point
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.models.base import Model

# The estimators' defaults. A formulation may lack an argument that was left at its default.
_DEFAULTS = {"C": 1.0, "nu": 0.5, "epsilon": 0.1}


# The engine takes a formulation to this relative gap or less. CVXPY is about as accurate,
# so the model does not depend on which of the two solved it.
_FORMULATION_GAP = 1e-9

# A relative gap of 1 proves nothing, as α = 0 has it. A larger `tol` counts as this one.
_LOOSEST_GAP = 0.5

# scikit-learn takes a `tol` that float64 cannot prove, such as 1e-16. We aim at it, and a fit that
# rounding stalls within this gap is certified at this gap.
_FINEST_GAP = 1e-9

# A formulation's rows are the estimator's if they differ by no more than float32's rounding.
_SAME_X = 1e-6


class Fitted(NamedTuple):
    """A solution, the solver's steps, and whether `max_iter` ended them."""

    solution: Solution
    steps: int
    cut_short: bool = False


def by_any_means(
    formulation: Formulation, tol: float, progress: bool, max_steps: float = math.inf
) -> Fitted:
    """Solve with the engine where it can, and otherwise with CVXPY.

    An engine that stalls short of `_FORMULATION_GAP` still counts if it meets the gap of `solve`.
    """
    fine, enough = min(tol, _FORMULATION_GAP), min(max(tol, _FINEST_GAP), DEFAULT_RTOL)
    with Watch(fine, None, progress, max_steps) as watch:
        try:
            solution = route_of(formulation).fit(formulation.name, fine, watch)
            return Fitted(solution, max(watch.steps, 1))
        except NoEngineFormError:
            pass
        except SolveError as error:
            if (best := error.solution) is None:
                raise
            good = worst_error(best.certificate) <= (rtol := tol if watch.expired else enough)
            if good or watch.expired:
                return Fitted(
                    _with_rtol(best, rtol), int(min(watch.steps, max_steps)), cut_short=not good
                )
    return Fitted(formulation.solve(), 1)


def _require_same_data(problem: Formulation, X: Matrix, y: Any) -> None:
    """The estimator predicts from rows as they come, and takes f > 0 for the label +1."""
    _ = problem.data  # which explains itself if there is none
    data = route_of(problem).given
    if data.X.shape != X.shape or abs(data.X - X).max() > _SAME_X * abs(X).max():
        raise InputError(
            "The formulation function changed X before it made its training set, and predict would "
            "not do the same to new rows. Transform them in a Pipeline, or in predict=."
        )
    if data.task == "classification" and y is not None and np.array_equal(data.y, -y):
        raise InputError("The formulation function swapped the two labels. Pass y on as it is.")


def _with_rtol(solution: Solution, rtol: float) -> Solution:
    return replace(solution, certificate=replace(solution.certificate, rtol=rtol))


def gap_tolerance(tol: Any) -> float:
    """Return the relative gap for scikit-learn's `tol`, which may be any positive number."""
    return min(as_positive(tol, "tol"), _LOOSEST_GAP)


def most_steps(max_iter: Any) -> float:
    """Return the limit on the engine's steps."""
    steps = as_number(max_iter, "max_iter", "−1 for no limit, or more", lambda k: k >= -1)
    return math.inf if steps < 0 else steps


def warn_if_cut_short(fits: list[Fitted], max_iter: int) -> bool:
    """Warn if `max_iter` ended a fit, and say whether it did."""
    if cut_short := any(fit.cut_short for fit in fits):
        warnings.warn(
            f"The solver stopped at max_iter={max_iter}, so the fit is not certified. "
            "See certificates_ for its gap.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return cut_short


@dataclass(frozen=True)
class Recipe:
    """All that a solve needs besides its rows. It is small, so that it travels to workers."""

    model: type[Model]
    parameters: dict[str, float]
    kernel: Kernel
    kernel_chosen: str  # "kernel" or "gamma" if the user changed that from its default, or else ""
    tol: float
    max_steps: float
    progress: bool
    formulation: Callable[..., Formulation] | None
    side: dict[str, Any]  # more of the formulation's arguments, with an entry for each row

    def on_rows(self, rows: Indices) -> Recipe:
        """Return the recipe for some of the rows."""
        return replace(self, side={name: values[rows] for name, values in self.side.items()})

    def solve(
        self, X: Matrix, y: Array | None, weights: Array, guess: Array | None = None
    ) -> Fitted:
        """Solve for labels ±1, for real targets, or without `y`. A `guess` has each αᵢyᵢ."""
        if self.formulation is not None:
            problem = self._formulated(X, y, weights)
            if problem.data.task != self.model.task:
                raise InputError(
                    f"formulation states a {problem.data.task} problem; this estimator needs a "
                    f"{self.model.task} one."
                )
            return by_any_means(problem, self.tol, self.progress)
        centred = self.model.task != "one-class"
        if untested_if_refuted(self.kernel, X, weights, centred=centred) is self.kernel:
            try:
                return self._by_engine(X, y, weights, guess)
            except NotPSDError:
                if not isinstance(self.kernel, Sigmoid | Polynomial):
                    raise
        # As LIBSVM does, go on with an indefinite kernel, to a stationary point.
        fit = replace(self, kernel=Untested(self.kernel))._by_engine(X, y, weights)
        return fit._replace(solution=as_stationary(fit.solution, self.kernel))

    def _by_engine(
        self, X: Matrix, y: Array | None, weights: Array, guess: Array | None = None
    ) -> Fitted:
        guess = guess if guess is not None and guess.any() and self.max_steps == math.inf else None
        model = self._model(X, y, weights)
        with Watch(self.tol, None, self.progress, self.max_steps) as watch:
            try:
                solution = solve_to_point(model, self.tol, watch, guess)[0]
            except SolveError as error:
                if watch.expired:
                    return Fitted(error.solution, int(self.max_steps), cut_short=True)
                if (
                    error.solution is None
                    or not worst_error(error.solution.certificate) <= _FINEST_GAP
                ):
                    raise
                solution = _with_rtol(error.solution, _FINEST_GAP)
        return Fitted(solution, int(min(max(watch.steps, 1), self.max_steps)))

    def multiclass(self, X: Matrix, index: Indices, weights: Array) -> Formulation | None:
        """Return the formulation of all classes at once, if that is what the function states."""
        if self.formulation is None:
            return None
        many = index.max() > 1
        try:
            problem = self._formulated(X, index if many else 2.0 * index - 1, weights)
        except ValueError:  # it takes only two classes; any other error recurs with a pair
            return None
        return problem if problem.data.task == "multiclass" else None

    def _model(self, X: Matrix, y: Array | None, weights: Array) -> Model:
        parameters = dict(self.parameters)
        problem = (parameters.pop("C", 1.0), weights, self.kernel)
        if y is None:
            data = unlabelled_set(X, *problem, copy=False)
        else:
            make = regression_set if self.model.task == "regression" else labelled_set
            data = make(X, y, *problem, copy=False)
        return self.model(data, **parameters)

    def _formulated(self, X: Matrix, y: Any, weights: Array) -> Formulation:
        function = self.formulation
        if not callable(function):
            raise InputError(
                f"formulation is {function!r}; it must be a function of (X, y, ...) that returns a "
                "Formulation, such as svm_cvx.kernel_dual."
            )
        problem = function(
            *([X] if y is None else [X, y]), **self.keywords(function, weights), **self.side
        )
        if not isinstance(problem, Formulation):
            raise InputError(
                f"formulation returned a {type(problem).__name__}; it must return a Formulation, "
                "unsolved."
            )
        _require_same_data(problem, X, y)
        return problem

    def keywords(self, function: Any, weights: Array) -> dict[str, Any]:
        """Return the settings that `function` takes, and refuse to drop one that the user made."""
        is_weighted, is_linear = bool((weights != 1).any()), isinstance(self.kernel, Linear)
        values: dict[str, Any] = self.parameters | {"kernel": self.kernel}
        values["sample_weight"] = weights if is_weighted else None
        is_chosen = {name: value != _DEFAULTS[name] for name, value in self.parameters.items()}
        is_chosen["kernel"] = bool(self.kernel_chosen) and not is_linear
        is_chosen["sample_weight"] = is_weighted
        # A function that forwards **kwargs to a linear formulation cannot take a kernel. So the
        # linear kernel and equal weights go only to a function that names them.
        is_implied = {"kernel": is_linear, "sample_weight": not is_weighted}
        named = inspect.signature(function).parameters
        fixed = function.keywords if isinstance(function, partial) else {}
        keywords = {}
        for name, value in values.items():
            setting = self.kernel_chosen if name == "kernel" else name  # as the user wrote it
            if name in fixed:
                is_set = self.kernel_chosen if name == "kernel" else is_chosen[name]
                if is_set and not np.array_equal(fixed[name], value):
                    raise InputError(
                        f"{setting} is set twice: on the estimator, and in the partial that is its "
                        "formulation. Leave one out."
                    )
            elif name in named or (takes(function, name) and not is_implied.get(name)):
                keywords[name] = value
            elif is_chosen[name]:
                what = "The sample or class weights" if name == "sample_weight" else setting
                raise InputError(
                    f"{what} would be ignored, because the formulation function has no argument "
                    f"named {name}. Add one."
                )
        return keywords
