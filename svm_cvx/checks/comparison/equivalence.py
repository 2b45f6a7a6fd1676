"""Show that two answers which differ are both optimal. Only then does a difference pass."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svm_cvx.checks.comparison.values import Answer, decision_values, f_distances
from svm_cvx.core.data.training import C_per_row, with_numeric_C
from svm_cvx.core.errors import SVMError
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import training_of
from svm_cvx.modelling.formulation import route_of
from svm_cvx.modelling.routes import BuiltinRoute


def is_proved(answer: Answer, field: str) -> bool:
    """Return whether the answer's certificate passes, and covers "w" or "alpha"."""
    sources = {"w", "beta"} if field == "w" else {field}
    return answer.solution.certificate.ok and not sources & training_of(answer.solution).unchecked


def allows_shift(solution: Solution, shift: Any, tolerance: float) -> bool:
    """Return whether b + shift is in the solution's interval of optimal intercepts."""
    low, high = solution.b_interval
    return bool(
        np.all((low - tolerance <= solution.b + shift) & (solution.b + shift <= high + tolerance))
    )


def both_optimal(first: Answer, second: Answer, rtol: float, solver: str) -> bool:
    """Return whether both decision functions are shown to be optimal for the same problem."""
    if (
        first.solution.certificate.ok
        and second.solution.certificate.ok
        and _same_model(first, second)
    ):
        return True
    return _admits(first, second, rtol, solver) or _admits(second, first, rtol, solver)


def _same_model(first: Answer, second: Answer) -> bool:
    """Whether both are the same built-in SVM, with the same data, kernel and parameters."""
    one, other = route_of(first.formulation), route_of(second.formulation)
    if not (isinstance(one, BuiltinRoute) and isinstance(other, BuiltinRoute)):
        return False
    a, b = one.builtin, other.builtin
    if not (a.model == b.model and a.parameters == b.parameters):
        return False
    d, e = with_numeric_C(a.given), with_numeric_C(b.given)
    return (
        d.kernel == e.kernel
        and np.array_equal([d.y, C_per_row(d)], [e.y, C_per_row(e)])
        and d.X.shape == e.X.shape
        and not (d.X != e.X).sum()
    )


def _admits(own: Answer, other: Answer, rtol: float, solver: str) -> bool:
    """Return whether `other`'s decision function is optimal for `own`'s formulation too.

    Solve that again with its variables b and w, where it has them, fixed at `other`'s values. The
    optimal value must not change, and the result must be `other`'s decision function.
    """
    formulation, theirs = own.formulation, other.solution
    try:
        held: dict[str, Any] = {"b": theirs.b, "w": theirs.w}
        if not held.keys() & formulation.variables.keys():  # in a dual, b is a multiplier
            formulation, held = formulation.dual(), {"b": theirs.b}
        pins = {
            f"other {name}": variable == np.reshape(held[name], variable.shape)
            for name, variable in formulation.variables.items()
            if held.get(name) is not None and np.size(held[name]) == variable.size
            if np.isfinite(held[name]).all()
        }
        pinned = formulation.subject_to(**pins)
        result = Answer(pinned, route_of(pinned).solve(pinned.name, solver, {}, rtol)[0])
    except SVMError:
        return False
    w, values = result.solution.w, decision_values(result, other)
    if values is None or not math.isclose(
        result.solution.objective, own.solution.objective, rel_tol=rtol
    ):
        return False
    shape, offset, _, _ = f_distances(theirs, *values)
    errors = [shape, offset]
    if w is not None and theirs.w is not None and w.shape == theirs.w.shape:
        errors.append(float(np.linalg.norm(w - theirs.w)) / math.sqrt(abs(theirs.objective) or 1))
    return max(errors) <= math.sqrt(rtol)
