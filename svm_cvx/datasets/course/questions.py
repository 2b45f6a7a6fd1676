"""The kinds of question that the notebooks ask, and how each is graded.

A question takes the student's answer and nothing else, so no variable of a notebook can upset it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.datasets.exercises import exercise
from svm_cvx.datasets.grader import Feedback, as_numbers

Question = Callable[[Any], Feedback]

# A number may be rounded to two decimals, so long as two significant digits remain. It may also be
# rounded to three significant digits. These are the largest errors of each, and a little more.
_TWO_DECIMALS = 0.00501
_TWO_DIGITS = 0.05
_THREE_DIGITS = 0.005

# A formula is tried at this many random arguments. Its constants may have three or four digits.
_ARGUMENTS = 200
_FORMULA_RTOL = 2e-3

_WHOLE = "The answer"  # what feedback calls an answer that has no named parts


def holds(test: Callable[[Any], Any], hint: str) -> Question:
    """Ask for anything that passes a test."""
    return lambda answer: _feedback({_WHOLE: bool(test(answer))}, hint)


def numbers(exact: Any, hint: str) -> Question:
    """Ask for a number, or a list of them."""
    return holds(lambda answer: _is_rounded(answer, exact, _WHOLE), hint)


def parts(exact: Mapping[str, Any], hint: str) -> Question:
    """Ask for a dict of numbers, of lists of them, or of True and False."""

    def question(answer: Any) -> Feedback:
        _require_keys(answer, exact)
        right = {
            name: bool(answer[name] == value)
            if isinstance(value, bool)
            else _is_rounded(answer[name], value, name)
            for name, value in exact.items()
        }
        return _feedback(right, hint)

    return question


def word(exact: str, hint: str) -> Question:
    """Ask for one word."""
    return holds(lambda answer: str(answer).strip().lower() == exact, hint)


def formula(
    exact: Callable[..., Any], draw: Callable[[np.random.Generator], tuple[Any, ...]], hint: str
) -> Question:
    """Ask for a function, and compare it with `exact` at the arguments that `draw` gives."""

    def agrees(answer: Any) -> bool:
        if not callable(answer):
            raise InputError("It must be a function, with the arguments of the one in the cell.")
        rng = np.random.default_rng(0)
        for _ in range(_ARGUMENTS):
            arguments = draw(rng)
            wanted = np.asarray(exact(*arguments))  # first, as the student's may change an array
            with np.errstate(all="ignore"):
                given = np.asarray(answer(*arguments), dtype=float)
            if given.size != wanted.size:
                return False
            error = np.abs(given.ravel() - wanted.ravel()).max()
            if not error <= _FORMULA_RTOL * np.abs(wanted).max() + np.finfo(float).eps:
                return False
        return True

    return holds(agrees, hint)


def on_paper(asked: str, **settings: Any) -> Question:
    """Ask for the `asked` parts of the answer to `exercise(**settings)`, which gives the hints."""

    def question(answer: Any) -> Feedback:
        task, names = exercise(**settings), asked.split()
        answer = answer if isinstance(answer, Mapping) or names[1:] else {names[0]: answer}
        _require_keys(answer, names)
        exact = {name: getattr(task, name) for name in names}
        given = {n: exact[n] if _is_rounded(answer[n], exact[n], n) else answer[n] for n in names}
        return replace(task.check(**given), missing=())

    return question


def graded(question: Question, answer: Any) -> Feedback:
    """Grade an answer. One that cannot even be tried is wrong, and the hint says why."""
    try:
        return question(answer)
    except InputError as error:
        return _feedback({_WHOLE: False}, str(error))
    except Exception as error:  # a student's function may raise anything
        return _feedback({_WHOLE: False}, f"Trying it raised {type(error).__name__}: {error}")


def _feedback(right: dict[str, bool], hint: str) -> Feedback:
    return Feedback(right, () if all(right.values()) else (hint,))


def _require_keys(answer: Any, names: Any) -> None:
    if not isinstance(answer, Mapping) or not set(names) <= set(answer):
        raise InputError(f"It must be a dict with the keys {', '.join(map(repr, names))}.")


def _is_rounded(given: Any, exact: Any, name: str) -> bool:
    wanted: Array = np.ravel(np.array(exact, dtype=float))
    size = np.abs(wanted)
    allowed = np.maximum(np.minimum(_TWO_DECIMALS, _TWO_DIGITS * size), _THREE_DIGITS * size)
    allowed[size == 0] = _TWO_DECIMALS / 10  # a solver's zero, but not a small number rounded
    return bool((np.abs(as_numbers(given, name, len(wanted)) - wanted) <= allowed).all())
