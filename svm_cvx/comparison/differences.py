"""How two solutions differ, and whether that matters."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from svm_cvx._util.arrays import Array
from svm_cvx.certificate import ratio
from svm_cvx.data.training import with_numeric_C
from svm_cvx.errors import SolveError
from svm_cvx.kernels import Precomputed
from svm_cvx.modelling import Formulation, Standard
from svm_cvx.modelling.residuals import negligible
from svm_cvx.solution import Solution
from svm_cvx.solution.predictors import Unknown
from svm_cvx.solution.solution import predictor_of, training_of


class Difference(NamedTuple):
    """How far apart the two furthest answers are in one quantity, relatively, and why."""

    distance: float
    ok: bool
    reason: str


class Answer(NamedTuple):
    formulation: Formulation
    solution: Solution


def differences(first: Answer, second: Answer, rtol: float, solver: str) -> dict[str, Difference]:
    s, t = first.solution, second.solution
    gap = _distance(np.array(s.objective), np.array(t.objective))
    if gap > rtol and not (s.certificate.ok and t.certificate.ok):
        zero = negligible(first.formulation.data)
        if max(abs(s.objective), abs(t.objective)) < zero:
            gap = abs(s.objective - t.objective)
    found = {"objective": Difference(gap, gap <= rtol, "agree" if gap <= rtol else "DIFFER")}
    near = math.sqrt(rtol)

    def judge(distance: float, excuse: Callable[[], bool], why: str) -> Difference:
        if distance <= near:
            return Difference(distance, True, "agree")
        excused = gap <= rtol and excuse()
        return Difference(distance, excused, why if excused else "DIFFER")

    @cache
    def both_optimal() -> bool:
        if s.certificate.ok and t.certificate.ok and _same_model(first, second):
            return True
        return _admits(first, t, rtol, solver) or _admits(second, s, rtol, solver)

    values = _decision_values(first, second)
    if values is not None:
        # f is measured against the margin, or against the spread of a regression's targets.
        f, g = values
        unit = {
            "classification": 1.0,
            "regression": np.ptp(training_of(s).y),
            "one-class": abs(s.b),
        }
        size = max(float(unit[training_of(s).task]), float(np.ptp(f)), float(np.ptp(g)))
        shape = float(ratio(np.ptp(f - g), size))
        same_f = judge(
            shape,
            lambda: s.w is not None and both_optimal(),
            "differ, and both are optimal: w is not unique",
        )
        found["decision values"] = same_f._replace(
            reason="agree, given the same b" if shape <= near < _distance(f, g) else same_f.reason
        )
        if s.w is not None and t.w is not None and s.w.shape == t.w.shape:
            why = "differs where no decision value depends on it"
            found["w"] = judge(
                _distance(s.w, t.w), lambda: same_f.ok, why if shape <= near else same_f.reason
            )
        shift = float(np.mean(f - g))
        flat = shape <= near and (_allows(s, -shift, near * size) or _allows(t, shift, near * size))
        found["b"] = judge(
            float(ratio(abs(shift), size)),
            lambda: flat or both_optimal(),
            "differs, and both are optimal: b is not unique",
        )
    if s.alpha.shape == t.alpha.shape and np.isfinite(s.alpha + t.alpha).all():
        agreed = all(d.ok for d in found.values())
        why = "differs, and both are optimal: α is not unique"
        if not (s.certificate.ok and t.certificate.ok):
            why = "differs, which decides nothing: α need not be unique"
        found["alpha"] = judge(_distance(s.alpha, t.alpha), lambda: agreed, why)
    return found


def _distance(u: Array, v: Array) -> float:
    return float(ratio(np.abs(u - v).max(), max(np.abs(u).max(), np.abs(v).max())))


def _decision_values(first: Answer, second: Answer) -> tuple[Array, Array] | None:
    """Return both answers' f on the same points, if they have any in common."""
    s, t = first.solution, second.solution
    if isinstance(predictor_of(s), Unknown) or isinstance(predictor_of(t), Unknown):
        return None
    X, Z = first.formulation.data.X, second.formulation.data.X
    if s.kernel == t.kernel and not isinstance(s.kernel, Precomputed) and X.shape[1] == Z.shape[1]:
        return predictor_of(s)(X), predictor_of(t)(X)
    if len(s.alpha) == len(t.alpha):  # the same rows in other coordinates, such as a feature map
        used = (training_of(s).upper > 0) & (training_of(t).upper > 0)
        return training_of(s).f[used], training_of(t).f[used]
    return None


def _same_model(first: Answer, second: Answer) -> bool:
    """Whether both certificates speak of one and the same problem."""
    a, b = first.formulation, second.formulation
    if not (isinstance(a, Standard) and isinstance(b, Standard)):
        return False
    if a._model.func != b._model.func or a._parameters != b._parameters:
        return False
    d, e = with_numeric_C(a.data), with_numeric_C(b.data)
    return (
        d.kernel == e.kernel
        and np.array_equal([d.y, d.C], [e.y, e.C])
        and d.X.shape == e.X.shape
        and not (d.X != e.X).sum()
    )


def _allows(solution: Solution, shift: float, play: float) -> bool:
    """Whether b + shift is in the solution's interval of optimal intercepts."""
    low, high = solution.b_interval
    return low - play <= solution.b + shift <= high + play


def _admits(answer: Answer, other: Solution, rtol: float, solver: str) -> bool:
    """Whether the other's decision function is optimal for this formulation too."""
    formulation, own = answer
    variables = formulation.variables
    if "b" not in variables:
        return False
    # Hold b, and w if there is one, at the other's values, and see what that costs.
    pins = {"other_b": variables["b"] == other.b}
    if "w" in variables and other.w is not None and other.w.shape == variables["w"].shape:
        pins["other_w"] = variables["w"] == other.w
    elif own.kernel != other.kernel:
        return False
    try:
        pinned = formulation.subject_to(**pins)._solve(solver, {}, math.sqrt(rtol))
    except SolveError:
        return False
    return abs(pinned.objective - own.objective) <= rtol * abs(own.objective)
