"""What a `Formulation` delegates to. It gets one of these two routes when it is made.

A built-in formulation has a hand-written model in `qp.models`, which refines and certifies its
answers. Any other problem is certified by its derived dual.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.core.data.function import has_placeholder
from svm_cvx.core.data.training import TrainingSet, f_columns, some_rows
from svm_cvx.core.errors import InputError, NoEngineFormError, NoModelError, SolveError
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS, require_gram_fits
from svm_cvx.core.solution import Solution
from svm_cvx.modelling import pipeline
from svm_cvx.modelling.bounds.zero_scale import ZERO, natural_size_of
from svm_cvx.modelling.candidates.builtin import certify_builtin
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.modelling.candidates.variant import Reference, certify_variant
from svm_cvx.modelling.methods.builtin import BuiltinMethod, BuiltinModel, NamedAnswer
from svm_cvx.modelling.methods.derived import DerivedMethod
from svm_cvx.modelling.methods.uncertified import UncertifiedMethod
from svm_cvx.modelling.model.fields import solution_of
from svm_cvx.modelling.model.reader import ModelReader
from svm_cvx.modelling.model.specification import ModelSpec
from svm_cvx.modelling.optimum import ToSolution, bare_solution
from svm_cvx.modelling.translation import Fitter
from svm_cvx.qp.engine.driver import solve_to_point
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.l1 import L1
from svm_cvx.qp.models.nu import NuClassification, OneClass
from svm_cvx.qp.models.regression import Regression
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.linear_maps import FeatureSpace
from svm_cvx.symbolic.problem import ConvexProblem

_USE_FIT = "Use this formulation's fit(), which forms none."

# The widest gap of the solution with which `certify` compares a candidate.
_REFERENCE_GAP = 1e-9


@dataclass(frozen=True, eq=False)
class GeneralRoute:
    """Any problem. Without `spec` it has no data and no model."""

    problem: ConvexProblem
    spec: ModelSpec | None

    @property
    def data(self) -> TrainingSet | None:
        return self.spec.data if self.spec else None

    @property
    def given(self) -> TrainingSet:
        """The training set with its rows of weight 0."""
        if self.spec is None:
            raise NoModelError
        return self.spec.given

    def solve(
        self, name: str, solver: str, options: Mapping[str, Any], rtol: float
    ) -> tuple[Solution, Assignment]:
        """Solve with CVXPY."""
        self._require_gram_fits(name)
        shared = name, self.problem, self._to_solution(), solver, rtol
        method: pipeline.Method
        if obstacles(self.problem.description):
            method = UncertifiedMethod(*shared, ZERO * natural_size_of(self.data))
        else:
            n_intercepts = math.prod(f_columns(self.data)) if self.data else 1
            method = DerivedMethod(*shared, n_intercepts, partial(natural_size_of, self.data))
        return pipeline.solve(name, self.problem, method, options)

    def fit(self, name: str, tol: float, watch: Watch) -> Solution:
        """Solve with the engine."""
        n_points = max(self.problem.notation.n_points, self._gram_rows())
        return self._fitter(name).fit(tol, watch, _or_solve(Model.remedy, n_points))

    def certify(self, name: str, candidate: Candidate, rtol: float) -> Certificate:
        """Certify somebody else's answer, against the best one that we can find."""
        assert self.spec
        if self.problem.primal and self.problem.is_derived_dual:
            return replace(self, problem=self.problem.primal[0]).certify(name, candidate, rtol)
        return certify_variant(
            self.spec, self.problem, self._reference(name, rtol), candidate, rtol
        )

    def require_own_expansion(self) -> None:
        """Refuse to take `dual_coef` for a whole model whose kernel is used at other points too."""
        description = self.problem.family()[0]
        for x in description.variables:
            on_X = x.space and self.data and getattr(x.space.point_set, "X", None) is self.data.X
            if x.space and on_X and len(description.span(x.space)) > 1:
                raise InputError(
                    "This statement uses f at other points than the training rows, so dual_coef "
                    "is only part of the model. To certify the multipliers alone, pass alpha."
                )

    def _fitter(self, name: str) -> Fitter:
        return Fitter(name, self.problem, self._to_solution(), partial(natural_size_of, self.data))

    def _reference(self, name: str, rtol: float) -> Reference:
        with suppress(NoEngineFormError, SolveError), Watch(_REFERENCE_GAP, None, None) as watch:
            fitter = self._fitter(name)
            solution = fitter.fit(min(rtol / 100, _REFERENCE_GAP), watch)
            return Reference(solution, fitter.answer)
        return Reference(*self.solve(name, cp.CLARABEL, {}, DEFAULT_RTOL))

    def _to_solution(self) -> ToSolution:
        if (spec := self.spec) is None:
            return partial(bare_solution, self.problem)
        # One reader serves all the attempts of a solve, which share an evaluator.
        reader = cache(partial(ModelReader, spec, self.problem))
        return lambda optimum: solution_of(reader(optimum.evaluator), optimum)

    def _spaces(self) -> set[FeatureSpace]:
        blocks = self.problem.description.blocks.values()
        return {e.space for e in blocks if e.space and e.space.point_set}

    def _gram_rows(self) -> int:
        """Return the order of the largest Gram matrix that `solve` forms."""
        spans = map(self.problem.description.span, self._spaces())
        return max((sum(points.shape[0] for points in span) for span in spans), default=0)

    def _require_gram_fits(self, name: str) -> None:
        if (n_rows := self._gram_rows()) <= MAX_GRAM_ROWS:
            return
        advice = _USE_FIT
        if not all(is_psd(space.point_set.kernel) for space in self._spaces() if space.point_set):
            advice = "Use fewer rows, or a kernel that needs no test, such as Gaussian."
        else:
            try:
                self._fitter(name)
            except NoEngineFormError as error:
                advice = f"Use fewer rows: the engine cannot take it, because {error.reason}."
        require_gram_fits(n_rows, advice)


class BuiltinRoute:
    """One of our own formulations, unchanged."""

    def __init__(self, builtin: BuiltinModel, data: TrainingSet) -> None:
        self.builtin, self.data, self.given = builtin, data, builtin.given
        self._fitted: NamedAnswer | None = None  # the latest answer of `fit`

    @cached_property
    def general(self) -> GeneralRoute:
        """The same problem as a `GeneralRoute`, from which its variants and its dual are made.

        It is stated only when first needed: that forms the Gram matrix, which `fit` does without.
        """
        problem, spec = self.builtin.problem_on(self.data, self.builtin.parameters)
        if self._fitted:
            problem.load(self._fitted.answer_to(problem, self.data))
        return GeneralRoute(problem, spec)

    @property
    def problem(self) -> ConvexProblem:
        return self.general.problem

    @property
    def spec(self) -> ModelSpec:
        assert self.general.spec
        return self.general.spec

    def solve(
        self, name: str, solver: str, options: Mapping[str, Any], rtol: float
    ) -> tuple[Solution, Assignment]:
        """Solve with CVXPY."""
        if not isinstance(self.data.kernel, Linear):
            require_gram_fits(self.data.n_rows, _USE_FIT)
        method = BuiltinMethod(self.builtin, self.problem, self.spec, solver, rtol)
        return pipeline.solve(name, self.problem, method, options)

    def fit(self, name: str, tol: float, watch: Watch) -> Solution:
        """Solve with the engine."""
        if self.builtin.model is L1:  # which the general route refuses by name
            return self.general.fit(name, tol, watch)
        model = self._model()
        model.remedy = _or_solve(model.remedy, self.data.n_rows)
        solution, point = solve_to_point(model, tol, watch)
        self._fitted = named = NamedAnswer.of(model, self.data, point)
        if "general" in vars(self):
            self.problem.load(named.answer_to(self.problem, self.data))
        # To learn the names of the variables and constraints, state the problem on two rows, which
        # needs no large Gram matrix.
        two_rows = some_rows(self.data, np.flatnonzero(self.data.weights)[:2])
        small = self.builtin.state(two_rows, **self.builtin.parameters)
        variables = cp.Problem(small.objective, [*small.constraints.values()]).variables()
        names = {"beta" if has_placeholder(x) else x.name() for x in variables}
        return replace(
            solution,
            _values={name: value for name, value in named.variables.items() if name in names},
            _multipliers={name: named.multipliers[name] for name in small.constraints},
        )

    def certify(self, name: str, candidate: Candidate, rtol: float) -> Certificate:
        """Certify somebody else's answer, by the model's bounds if its dual has a box."""
        if self.builtin.model in (Model, Regression, NuClassification, OneClass):
            return certify_builtin(self._model(), candidate, rtol)
        return self.general.certify(name, candidate, rtol)

    def require_own_expansion(self) -> None:
        """A built-in model is always an expansion over the training rows."""

    def _model(self) -> Model:
        return self.builtin.model(self.builtin.given, **self.builtin.parameters)


Route = GeneralRoute | BuiltinRoute


def _or_solve(remedy: str, n_points: int) -> str:
    """Return the advice for a stall, with `solve` if the problem is small enough for it."""
    return f"{remedy}, use solve()" if n_points <= MAX_GRAM_ROWS else remedy
