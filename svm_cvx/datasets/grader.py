"""Grade an answer worked by hand. A hint says which step to redo, and never gives its result."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import Report, Reported
from svm_cvx.datasets.solved_problem import SolvedProblem

# An answer is right if its error is below this. Three decimals, rounded or truncated, are off by
# less than 0.001. The 1e-12 keeps an error of exactly 0.001 from passing by rounding.
_THREE_DECIMALS = 1e-3 - 1e-12

# An answer this near was probably found correctly and then rounded too far.
_TWO_DECIMALS = 1e-2


@dataclass(frozen=True, repr=False)
class Feedback(Reported):
    """The verdict on what was submitted. It is true if all of that is right, and is enough.

    Enough is α, or w and b together, since each fixes the classifier. b alone or w alone is not.

    Attributes
    ----------
    right
        Whether each of "w", "b" and "alpha" that was submitted is right.
    hints
        What to go over.
    missing
        The parts that were not submitted.
    """

    right: dict[str, bool]
    hints: tuple[str, ...]
    missing: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return all(self.right.values()) and self._is_enough

    @property
    def _is_enough(self) -> bool:
        return "alpha" not in self.missing or {"w", "b"} <= self.right.keys()

    def __bool__(self) -> bool:
        return self.ok

    def _report(self) -> Report:
        verdicts = [
            f"{name.replace('alpha', 'α')} is {'right' if right else 'not right yet'}"
            for name, right in self.right.items()
        ]
        title = "; ".join(verdicts) + "."
        if self.missing:
            title += (
                " Not submitted: " if self._is_enough else " The answer is incomplete. Missing: "
            )
            title += ", ".join(self.missing) + "."
        return Report(title, (), self.hints)


def grade(task: SolvedProblem, w: Any, b: Any, alpha: Any) -> Feedback:
    """Compare whatever is not None with the task's only answer."""
    if w is not None and task.w is None:
        raise InputError("With this kernel, w lies in feature space. Submit alpha and b.")
    submitted = {"w": (w, task.w), "b": (b, [task.b]), "alpha": (alpha, task.alpha)}
    given, exact = {}, {}
    for name, (value, answer) in submitted.items():
        if value is not None:
            exact[name] = np.array(answer, dtype=np.float64)
            given[name] = as_numbers(value, name, len(exact[name]))
    if not given:
        raise InputError("There is nothing to check. Pass w, b or alpha, as in check(b=-1/2).")

    errors = {name: np.abs(given[name] - exact[name]).max() for name in given}
    right = {name: bool(error < _THREE_DECIMALS) for name, error in errors.items()}
    wrong = {name for name in given if not right[name]}
    hints = []
    if rounded := {n for n in wrong if errors[n] < _TWO_DECIMALS and given[n].any()}:
        hints.append("Check your rounding: give fractions, or three decimals.")
        wrong -= rounded
    if "w" in wrong:  # b follows from w, so a hint on b would come too early
        hints.append(_hint_on_w(task, given["w"], exact["w"], given.get("b")))
    elif "b" in wrong:
        which = "a support vector" if math.isinf(task.C) else "a support vector without slack"
        hints.append(f"Take {which}, and solve y·f(x) = 1 for b. In f, b is added.")
    if "alpha" in wrong:
        hints.append(_hint_on_alpha(task, given["alpha"], exact["alpha"]))
    missing = (name for name, (_, answer) in submitted.items() if answer and name not in given)
    return Feedback(right, tuple(hints), tuple(missing))


def _hint_on_w(task: SolvedProblem, w: Array, exact: Array, b: Array | None) -> str:
    if not w.any():
        return "With w = 0, f is the same everywhere. Draw the points: w is normal to the boundary."
    if _is_multiple(-w, exact):
        return "Which class does your w point to? f must grow towards the class +1."
    if _is_multiple(w, exact):
        return (
            "The direction of w is right, but not its length. A point on its margin has y·f(x) = 1."
        )
    if math.isfinite(task.C):
        return (
            "Another w makes ½‖w‖² + CΣξᵢ smaller. Decide afresh which points lie on their margins "
            "and which have slack. Letting a point have slack can pay."
        )
    y, scores = np.array(task.y), np.array(task.X) @ w
    if scores[y > 0].min() <= scores[y < 0].max():
        return "No line normal to your w separates the classes. Draw the points and your line."
    if b is not None and (y * (scores + b)).min() < 1 - _TWO_DECIMALS:
        return "Work out y·f(x) for every point, with your numbers. Each must be at least 1."
    return (
        "A line normal to your w separates the classes, but a tilted one leaves a wider margin. "
        "Look for the shortest segment between the classes' convex hulls."
    )


def _hint_on_alpha(task: SolvedProblem, alpha: Array, exact: Array) -> str:
    if alpha.min() <= -_THREE_DECIMALS:
        return (
            "No α may be negative. Submit αᵢ, and not αᵢyᵢ. If your equations gave a negative one, "
            "your guess at the support vectors was wrong."
        )
    if alpha.max() >= task.C + _THREE_DECIMALS:
        return "No α may exceed C. A point that would need more has α = C, and takes slack."
    if abs(alpha @ task.y) >= len(alpha) * _THREE_DECIMALS:
        return "Your α breaks Σαᵢyᵢ = 0: both classes must have the same total."
    if _is_multiple(alpha, exact):
        return (
            "The proportions of α are right, but not its size. A point on its margin has "
            "y·f(x) = 1."
        )
    if ((alpha < _THREE_DECIMALS) != (exact == 0)).any():
        return (
            "Your α is feasible, but these are not the support vectors. Work out y·f(x) for every "
            "point: it must be at least 1 where α = 0, and at most 1 where α > 0."
        )
    where = "α > 0" if math.isinf(task.C) else "0 < α < C"
    return f"You have the support vectors. Check that y·f(x) is exactly 1 wherever {where}."


def _is_multiple(given: Array, exact: Array) -> bool:
    """Whether `given` is a positive multiple of `exact`, as far as three decimals can tell."""
    factor = given @ exact / (exact @ exact)
    return bool(factor > 0 and np.abs(given - factor * exact).max() < 2 * _THREE_DECIMALS)


def as_numbers(value: Any, name: str, count: int) -> Array:
    """Read numbers, fractions, or text such as "−2/3" and "(1/2, 0)"."""
    entries = value.strip("()[] ").split(",") if isinstance(value, str) else value
    entries = np.ravel(np.array(entries, dtype=object))
    if len(entries) != count:
        need = {"w": ", one for each feature", "alpha": ", one for each point"}
        zeros = " Write 0 for a point that is not a support vector." * (name == "alpha")
        raise InputError(
            f"{name} has {len(entries)} {'entry' if len(entries) == 1 else 'entries'}; it needs "
            f"{count}{need.get(name, '')}.{zeros}"
        )
    numbers = []
    for entry in entries:
        text = str(entry).replace("−", "-").replace(" / ", "/").replace("- ", "-")
        try:
            numbers.append(float(Fraction(text)))
        except (ValueError, ArithmeticError):
            raise InputError(
                f"{name} holds {'...' if entry is ... else repr(entry)} where a number should "
                'be. Write one such as 0.667, 2/3 or "2/3".'
            ) from None
    return np.array(numbers)
