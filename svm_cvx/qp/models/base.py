"""What all models share. A model supplies its `program`, and overrides what else differs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.certificate import Certificate, conditions_of
from svm_cvx.core.data import TrainingSet
from svm_cvx.core.data.training import (
    C_per_row,
    Task,
    input_rows,
    per_input_row,
    with_numeric_C,
    without_zero_weights,
)
from svm_cvx.core.errors import NotSeparableError, SolveError
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.base import is_universal
from svm_cvx.core.solution.solution import Raw, Solution
from svm_cvx.qp.active_set import refine
from svm_cvx.qp.assembly import Fields, alpha_of, assemble
from svm_cvx.qp.bounds import Evaluation, certify, excess_of
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.separability import contradiction, overlap
from svm_cvx.qp.spaces import Space, space_of

_TOO_NARROW = (
    "No hard margin can be computed. In theory this kernel separates any distinct points, but here "
    "the convex hulls of the two classes are nearer in feature space than float64 can resolve. "
    "Use a finite C, such as C=1, or a larger gamma."
)


class Model:
    """One SVM problem on the caller's unscaled data. This class itself is C-SVC.

    `given` is the caller's training set, and `data` is that set without its rows of weight 0.
    """

    task: ClassVar[Task] = "classification"

    # A program with several variables per row names them alpha, alpha_star, and so on.
    suffixes: ClassVar[tuple[str, ...]] = ("",)

    # The formulas that the certificate shows, for the conditions that differ from C-SVC's.
    wording: ClassVar[dict[str, str]] = {}

    # Dividing the features by s multiplies α and C by s**alpha_power.
    alpha_power: ClassVar[int] = 2

    # Whether a finite C bounds α.
    boxed: ClassVar[bool] = True

    # Whether w = Σαᵢyᵢφ(xᵢ).
    is_expansion: ClassVar[bool] = True

    # The advice that an error gives when the solver stalls.
    remedy: str = "lower C"

    # A constant that is taken out of a regression's targets, and added back to f.
    baseline = 0.0

    def __init__(self, given: TrainingSet) -> None:
        self.given = with_numeric_C(given)
        self.data = without_zero_weights(self.given)
        self.parameters: dict[str, float] = {}  # the formulation's arguments besides the data

    @cached_property
    def space(self) -> Space:
        return space_of(self.data)

    @cached_property
    def program(self) -> Program:
        """By default, the soft-margin classifier."""
        return self.program_of(self.data.y, np.ones(self.data.n_rows), C_per_row(self.data))

    def scales(self, length: float) -> tuple[float, float]:
        """Return what f and α are divided by when the features are divided by `length`."""
        return 1.0, length**-self.alpha_power

    def scaled_arguments(
        self, data: TrainingSet, f_scale: float
    ) -> tuple[TrainingSet, dict[str, float]]:
        """Return the formulation's arguments for the rescaled `data`, where f becomes f/f_scale."""
        return data, self.parameters

    def alpha_from(self, dual_coef: Array) -> Array:
        """Return the program's α from a recovered αᵢyᵢ."""
        return dual_coef * self.program.sign

    def intercepts_from(self, b: float, rho: float) -> Array:
        """Return the program's intercepts from the recovered b, and ρ if there is one."""
        return np.array([b])

    def intercept_of(self, intercepts: Array, ranges: Array) -> tuple[float, Array]:
        """Return the intercept of f and its optimal interval, given those of the groups.

        Two groups have the intercepts b ∓ ρ or b ± ε, so b is their mean and moves both at once.
        """
        b = float(intercepts.mean())
        ranges = ranges - (intercepts - b)[:, None]
        return b, np.array([ranges[:, 0].max(), ranges[:, 1].min()])

    def divisor(self, point: Point) -> float:
        """Return what f is divided by in a `Solution`, to put the margins at ±1."""
        return 1.0

    def named(self, point: Point, shift: float) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the variables and the multipliers by their usual names. `shift` moves b."""
        program, spread = self.program, partial(per_input_row, self.data)
        excess = excess_of(program, point, self.space.evaluate(point.w))[0]
        excesses = [spread(part) for part in np.split(excess, len(self.suffixes))]
        intercept = point.intercepts.mean() + self.baseline
        if (ignored := np.flatnonzero(self.given.weights == 0)).size:
            f = self.space.predictor(point.w, intercept)(self.given.X[ignored])
            for whole, part in zip(
                excesses, self.excess_at(self.given.y[ignored], f, point), strict=True
            ):
                whole[ignored] = part
        b = np.array(intercept + self.space.shift(point.w) + shift)
        variables = {"b": b, "beta": self.per_input_row(program.sign * point.alpha)}
        if isinstance(self.data.kernel, Linear):
            variables["w"] = point.w
        multipliers = {"balance": b, "expansion": np.zeros_like(point.w)}
        alphas, uppers = (np.split(a, len(self.suffixes)) for a in (point.alpha, program.upper))
        for suffix, alpha, over, upper in zip(self.suffixes, alphas, excesses, uppers, strict=True):
            variables["alpha" + suffix] = multipliers["margin" + suffix] = spread(alpha)
            variables["xi" + suffix] = multipliers["box" + suffix] = np.maximum(-over, 0)
            multipliers["nonnegative" + suffix] = np.maximum(over, 0)
            multipliers["slack" + suffix] = spread(upper - alpha)
        return variables, multipliers

    def tube(self, point: Point) -> float:
        """Return a regression's ε."""
        return 0.0

    def excess_at(self, y: Array, f: Array, point: Point) -> list[Array]:
        """Return margin minus target at the decision values `f`, as one array for each suffix."""
        return [y * f - 1]

    def refine(self, point: Point) -> Point:
        """Return the exact optimum near a solver's approximate `point`."""
        return refine(self.program, point)

    def finished(self, point: Point) -> Point:
        """Adjust the engine's approximate `point`, before it is certified."""
        return point

    def certify(self, point: Point, rtol: float) -> Evaluation:
        """Certify `point`."""
        return certify(self.program, point, rtol, self.labels)

    def diagnose(self, expired: Callable[[], bool] = lambda: False) -> None:
        """Raise if C is infinite and there is no solution, or none that float64 can reach."""
        if not self.data.hard:
            return
        alpha = contradiction(self.program)
        if alpha is not None:
            raise self.not_separable(alpha)
        universal = is_universal(self.data.kernel)
        if (alpha := overlap(self.program, expired, sample_only=universal)) is not None:
            raise SolveError(_TOO_NARROW) if universal else self.not_separable(alpha)

    def not_separable(self, alpha: Array, message: str | None = None) -> NotSeparableError:
        """Make the error for an α with Σsⱼαⱼφ(xⱼ) = 0, which proves that there is no margin."""
        positive = self.program.sign > 0
        weights = alpha / np.where(positive, alpha[positive].sum(), alpha[~positive].sum())
        linear = isinstance(self.data.kernel, Linear)
        point = None
        if linear:
            point = self._per_row(weights * positive) @ self.data.X
        where = "" if linear else " in feature space, as far as float64 can tell"
        message = message or (
            f"No hard margin exists: the convex hulls of the two classes meet{where}. "
            f"The proof is in .weights{' and .point' * linear}. Use a finite C, such as C=1."
        )
        return NotSeparableError(message, self.per_input_row(weights), point)

    def solution(self, point: Point, rtol: float, *, dual_side: bool = False) -> Solution:
        """Return `point` as a certified `Solution`. `dual_side` reports the dual objective."""
        program, space, data = self.program, self.space, self.data
        evaluation = self.certify(point, rtol)
        values = evaluation.values
        ranges, divisor = self.intercept_ranges(point, evaluation), self.divisor(point)
        intercept, ends = self.intercept_of(point.intercepts, ranges)
        w, intercept = point.w / divisor, intercept / divisor + self.baseline
        shift = space.shift(w)
        low, high = ends / divisor + self.baseline + shift
        fields = Fields(
            objective=evaluation.dual if dual_side else evaluation.primal,
            w=w if isinstance(data.kernel, Linear) else None,
            b=intercept + shift,
            b_interval=(float(low), float(high)),
            dual_coef=self._per_row(program.sign * point.alpha) / divisor,
            upper=program.upper[: data.n_rows] / divisor,
            f=values.scores[space.rows] / divisor + intercept,
            slack=self._per_row(np.maximum(-evaluation.excess, 0)) / divisor,
            squared_norm=values.norm2 / divisor / divisor,
            predictor=space.predictor(w, intercept),
            epsilon=self.tube(point),
            is_expansion=self.is_expansion,
        )
        return assemble(
            self.given, data, fields, self.worded(evaluation.certificate), standard=True
        )

    def raw(self, point: Point, value: float) -> Raw:
        """Return the solver's unrefined `point` as `Solution.raw`, with one entry per input row."""
        space, data = self.space, self.data
        intercept, divisor = float(point.intercepts.mean()), self.divisor(point)
        w, intercept = point.w / divisor, intercept / divisor + self.baseline
        coef = self.per_input_row(self.program.sign * point.alpha) / divisor
        f = per_input_row(data, space.evaluate(w).scores[space.rows] + intercept)
        shown = w if isinstance(data.kernel, Linear) else None
        return Raw("", "", value, shown, intercept + space.shift(w), alpha_of(self.given, coef), f)

    def intercept_ranges(self, point: Point, evaluation: Evaluation) -> Array:
        """Return each intercept's optimal interval. A free support vector makes it one value."""
        pinned = self.program.group[(point.alpha > 0) & (point.alpha < self.program.upper)]
        if np.bincount(pinned, minlength=len(point.intercepts)).all():
            return np.column_stack([point.intercepts, point.intercepts])
        ranges = self.program.intercept_ranges(evaluation.values.scores)
        ranges[pinned] = point.intercepts[pinned, None]
        return ranges

    def worded(self, certificate: Certificate) -> Certificate:
        """Write the certificate's conditions in this model's terms."""
        conditions = tuple(
            c._replace(statement=self.wording.get(c.name, c.statement))
            for c in conditions_of(certificate)
        )
        return replace(certificate, _conditions=conditions)

    def program_of(self, sign: Array, target: Array, upper: Array, total: float = 0.0) -> Program:
        """Return a program with one group, and one variable for each row and suffix."""
        rows = np.tile(self.space.rows, len(self.suffixes))
        group = np.zeros(len(rows), dtype=np.intp)
        return Program(self.space, rows, sign, target, upper, group, np.array([total]))

    @property
    def labels(self) -> Indices:
        """The caller's row number for each variable."""
        return np.tile(input_rows(self.data), len(self.suffixes))

    def per_input_row(self, values: Array) -> Array:
        """Add up one value per variable into one per input row."""
        return per_input_row(self.data, self._per_row(values))

    def _per_row(self, values: Array) -> Array:
        return np.asarray(values.reshape(len(self.suffixes), -1).sum(axis=0))
