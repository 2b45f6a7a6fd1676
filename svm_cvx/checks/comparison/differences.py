"""How two solutions differ, and whether that matters."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from svm_cvx.checks.comparison.equivalence import allows_shift, both_optimal, is_proved
from svm_cvx.checks.comparison.values import (
    Answer,
    decision_values,
    f_distances,
    raw_decision_values,
)
from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import ratio
from svm_cvx.core.solution.solution import BareSolution
from svm_cvx.modelling.bounds.zero_scale import ZERO, natural_size_of
from svm_cvx.modelling.formulation import route_of

RELATIVE_TO = {
    "objective": "the larger optimum",
    "decision values": "f's range, or the margin",
    "w": "w's largest entry",
    "b": "f's range, or the margin",
    "alpha": "the largest α",
}


class Difference(NamedTuple):
    """The relative difference in one quantity for the worst pair of answers, and the verdict."""

    distance: float
    ok: bool
    reason: str


def differences(first: Answer, second: Answer, rtol: float, solver: str) -> dict[str, Difference]:
    """Compare two refined answers. Where they differ, both must be shown to be optimal."""
    s, t = first.solution, second.solution
    gap = _distance(s.objective, t.objective)
    if gap > rtol and not (s.certificate.ok and t.certificate.ok):
        zero = ZERO * natural_size_of(route_of(first.formulation).data)
        if max(abs(s.objective), abs(t.objective)) < zero:
            gap = abs(s.objective - t.objective)
    found = {"objective": Difference(gap, gap <= rtol, "agree" if gap <= rtol else "DIFFER")}
    is_bare = isinstance(s, BareSolution) or isinstance(t, BareSolution)
    values = None if is_bare else decision_values(first, second)
    if gap > rtol and (negated := _distance(s.objective, -t.objective)) <= rtol:
        if values is None:  # with no models to compare, that could be chance
            found["objective"] = Difference(gap, False, "DIFFER in sign: is one negated?")
        else:
            gap = negated
            found["objective"] = Difference(gap, True, "agree, with one negated")
    if is_bare:
        return found
    near = math.sqrt(rtol)

    def verdict(distance: float, both_are_optimal: Callable[[], bool], why: str) -> Difference:
        if distance <= near:
            return Difference(distance, True, "agree")
        passes = gap <= rtol and both_are_optimal()
        return Difference(distance, passes, why if passes else "DIFFER")

    optimal = cache(lambda: both_optimal(first, second, rtol, solver))
    if values is not None:
        shape, offset, shift, size = f_distances(s, *values)
        same_shape, not_unique = shape <= near, "differ, and both are optimal: w is not unique"
        found["decision values"] = verdict(shape, optimal, not_unique)
        if same_shape and offset > near:
            found["decision values"] = Difference(shape, True, "agree, given the same b")
        if s.w is not None and t.w is not None and s.w.shape == t.w.shape:
            # Two w that give the same f, up to b, may differ if that costs a negligible part of
            # the objective, or if both are certified.
            unseen = float(((s.w - t.w) ** 2).sum()) <= rtol * abs(s.objective)
            idle = same_shape and (unseen or (is_proved(first, "w") and is_proved(second, "w")))
            why = "differs where no decision value depends on it" if same_shape else not_unique
            found["w"] = verdict(_distance(s.w, t.w), lambda: idle or optimal(), why)
        flat = same_shape and (
            allows_shift(s, -shift, near * size) or allows_shift(t, shift, near * size)
        )
        why = "differs, and both are optimal: b is not unique"
        found["b"] = verdict(offset, lambda: flat or optimal(), why)
    if _comparable(s.alpha, t.alpha):
        agreed = all(d.ok for d in found.values())
        proved = agreed and is_proved(first, "alpha") and is_proved(second, "alpha")
        why = "differs, and both are optimal: α is not unique"
        found["alpha"] = verdict(_distance(s.alpha, t.alpha), lambda: proved, why)
    return found


def raw_distances(first: Answer, second: Answer) -> dict[str, float]:
    """Return the distances that `differences` measures, for the answers before refinement."""
    s, t = first.solution.raw, second.solution.raw
    if s is None or t is None:
        return {}
    found = {"objective": _distance(s.objective, t.objective)}
    if (values := raw_decision_values(first, second)) is not None:
        found["decision values"], found["b"], _, _ = f_distances(first.solution, *values)
    pairs = {"w": (s.w, t.w), "alpha": (s.alpha, t.alpha)}
    return found | {name: _distance(*pair) for name, pair in pairs.items() if _comparable(*pair)}


def _comparable(u: Array | None, v: Array | None) -> bool:
    return u is not None and v is not None and u.shape == v.shape and bool(np.isfinite(u + v).all())


def _distance(u: Any, v: Any) -> float:
    with np.errstate(invalid="ignore"):
        return float(ratio(np.abs(np.subtract(u, v)).max(), max(np.abs(u).max(), np.abs(v).max())))
