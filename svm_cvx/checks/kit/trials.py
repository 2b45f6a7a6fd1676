"""One trial of `check_dual`: a small problem, values for the keywords, and each side's optimum."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import DEFAULT_RTOL
from svm_cvx.core.data import training_set
from svm_cvx.core.errors import InputError, SVMError
from svm_cvx.modelling import Formulation, Statement
from svm_cvx.modelling.formulation import route_of
from svm_cvx.modelling.solvers import TIGHTER, run

Builder = Callable[..., Formulation | cp.Problem]

# `varied` multiplies or divides a keyword's default by up to this factor.
_MAX_FACTOR = 5.0

# These keywords take any real number, even if their default is written as an int, as in C=1.
_REAL = ("C", "epsilon", "gamma", "sigma")

# Absolute tolerance, the solver's own accuracy: optimal values this close always agree.
ATOL = 1e-8


class Sample(NamedTuple):
    """The points and labels of one trial."""

    X: Array
    y: Array

    @property
    def signs(self) -> Array:
        """The labels as ±1, if there are two. Otherwise all are +1, which changes no formula."""
        classes = np.unique(self.y)
        return np.where((self.y == classes[0]) & (len(classes) == 2), -1.0, 1.0)


class SolvedSide(NamedTuple):
    """The primal or the dual of one trial, solved by CVXPY as the user wrote it."""

    original: Formulation | cp.Problem
    statement: Statement
    value: float  # ±∞ if it is infeasible or unbounded, and NaN if the solver failed
    values: dict[str, Array]  # the multipliers and the variables, by name

    @classmethod
    def of(cls, original: Any) -> SolvedSide:
        """Solve what a user's function returned."""
        statement = _statement(original)
        value = optimum(statement)
        if isinstance(original, Formulation) and not math.isfinite(value):
            with suppress(SVMError):  # `solve` rescales the problem, and may find an optimum
                value = original.solve().objective
        return cls(original, statement, value, _values(statement) if math.isfinite(value) else {})

    def formulation(self, sample: Sample) -> Formulation:
        """Return it as a `Formulation`. With two classes, X and y then print as their letters."""
        if isinstance(self.original, Formulation):
            return self.original
        data = training_set(*sample) if len(np.unique(sample.y)) == 2 else None
        return Formulation(data, self.original.objective, self.original.constraints)


def differ(first: float, second: float, rtol: float) -> bool:
    """Return whether two optimal values were both found, and are not the same."""
    if math.isnan(first) or math.isnan(second):
        return False
    if math.isinf(first + second) and min(abs(first), abs(second)) > 1 / ATOL:
        # The hard margin's optimal value is 2/δ², with δ the distance between the convex hulls. If
        # the solver cannot tell δ from 0, one side may report ∞ and the other a huge number.
        return False
    return not math.isclose(first, second, rel_tol=rtol, abs_tol=ATOL * rtol / DEFAULT_RTOL)


def optimum(statement: Statement) -> float:
    """Return the optimal value as plain CVXPY finds it."""
    problem = cp.Problem(statement.objective, list(statement.constraints.values()))
    worst = math.inf if isinstance(statement.objective, cp.Minimize) else -math.inf
    for settings in TIGHTER, {}:
        if (status := run(problem, cp.CLARABEL, settings)) == cp.OPTIMAL:
            return statement.reported(problem.solution.opt_val)
        if status in (cp.INFEASIBLE, cp.UNBOUNDED):
            return worst if status == cp.INFEASIBLE else -worst
    return math.nan


def shared_keywords(primal: Builder, dual: Builder) -> dict[str, float]:
    """Return the numeric keywords with the same default in both, except those set by `partial`."""
    first, second = _numeric_defaults(primal), _numeric_defaults(dual)
    return {name: value for name, value in first.items() if second.get(name) == value}


def varied(defaults: dict[str, float], rng: np.random.Generator) -> dict[str, float]:
    """Draw a value near each default. One in (0, 1) stays in it, and integers stay integers."""
    values = {}
    for name, default in defaults.items():
        factor = _MAX_FACTOR ** rng.uniform(-1, 1)
        if isinstance(default, Integral) and name not in _REAL:
            values[name] = default + int(rng.integers(-(default > 1), 3))
        elif 0 < default < 1:
            values[name] = float(f"{default * factor / (1 - default + default * factor):.4g}")
        else:
            values[name] = float(f"{(default or 0.1) * factor:.3g}")
    return values


def random_problem(rng: np.random.Generator, n: int | None = None) -> tuple[Array, Array]:
    """Return n, or 6 to 24, labelled points of varied balance, overlap, scale, sign and centre."""
    n, d = n or int(rng.integers(6, 25)), int(rng.integers(2, 5))
    y = np.where(rng.random(n) < rng.uniform(0.2, 0.8), 1.0, -1.0)
    y[:4] = 1, -1, 1, -1
    separation = rng.normal(size=d) * rng.choice([0.3, 1, 3])
    X = rng.normal(size=(n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / 2) + np.outer(
        y, separation
    )
    X += rng.normal(size=d) * rng.choice([0, 3])
    return X * 10 ** rng.uniform(-0.7, 0.7) * 2 ** rng.uniform(-1, 1, d), y


def random_regression(rng: np.random.Generator, n: int | None = None) -> tuple[Array, Array]:
    """Return the points of `random_problem`, with real targets of either sign."""
    X, labels = random_problem(rng, n)
    return X, labels * rng.uniform(0.5, 2) + rng.normal(size=len(X)) + rng.normal()


def default_generator(primal: Builder, dual: Builder) -> Callable[..., tuple[Array, Array]]:
    """Return `random_regression` if either side says that it is one, and else `random_problem`."""
    X, y = random_problem(np.random.default_rng(0))
    for build in primal, dual:
        with suppress(SVMError, ValueError):  # the trials report it
            side = build(X.copy(), y.copy())
            data = route_of(side).data if isinstance(side, Formulation) else None
            if data and data.task == "regression":
                return random_regression
    return random_problem


def _numeric_defaults(build: Builder) -> dict[str, Any]:
    fixed = build.keywords if isinstance(build, partial) else {}
    return {
        name: p.default
        for name, p in list(inspect.signature(build).parameters.items())[2:]
        if name not in fixed and p.kind is not p.POSITIONAL_ONLY
        if isinstance(p.default, Real) and not isinstance(p.default, bool)
    }


def _statement(original: Any) -> Statement:
    if isinstance(original, Formulation):
        problem, spec = route_of(original).problem, route_of(original).spec
        if spec is None:
            return Statement(*problem.in_cvxpy)
        # A derived dual inherits its primal's `recover`, which reads the primal's variables.
        recover = None if problem.primal else spec.recover
        return Statement(*problem.in_cvxpy, recover, reported=spec.reported)
    if not isinstance(original, cp.Problem):
        raise InputError(
            "primal and dual must return a Formulation or cp.Problem, "
            f"not {type(original).__name__}."
        )
    if not original.is_dcp():
        raise InputError(
            "A cp.Problem given to check_dual is not convex by CVXPY's rules (DCP). The dual of a "
            "minimum maximises a concave function, so check the sign of each square or norm."
        )
    constraints = {f"constraint {k}": c for k, c in enumerate(original.constraints)}
    return Statement(original.objective, constraints)


def _values(statement: Statement) -> dict[str, Array]:
    """Return variables and multipliers by name. That of "margin" is also "alpha", and so on."""
    constraints = statement.constraints
    found = {k: c.dual_value for k, c in constraints.items() if len(c.dual_variables) == 1}
    usual = {"margin": "alpha", "margin_star": "alpha_star", "balance": "b"}
    found |= {name: found[constraint] for constraint, name in usual.items() if constraint in found}
    parts = [statement.objective, *constraints.values()]
    found |= {variable.name(): variable.value for part in parts for variable in part.variables()}
    found |= statement.recover() if statement.recover else {}
    return {name: np.array(value, dtype=np.float64) for name, value in found.items()}
