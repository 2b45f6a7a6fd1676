"""The checks of the notebooks' exercises, as a grader would use them."""

import re

import numpy as np
import pytest
from course import exercises

import svm_cvx as svm
from svm_cvx.datasets import check_answer
from svm_cvx.datasets.course.answers import QUESTIONS

EXERCISES = exercises()
# These solutions read the notebook's own data, so the notebook's run grades them.
IN_NOTEBOOK = ["5.1", "6.2", "6.3", "7.1", "7.2"]
SELF_CONTAINED = [name for name in EXERCISES if name not in IN_NOTEBOOK]


def solution(name):
    scope = {"np": np, "target": svm.datasets.wave()[1]}
    exec(EXERCISES[name][1], scope)
    return scope["answer"]


def each_number(answer, change):
    if isinstance(answer, dict):
        return {key: each_number(value, change) for key, value in answer.items()}
    if isinstance(answer, list):
        return [each_number(value, change) for value in answer]
    return (
        change(answer) if isinstance(answer, int | float) and type(answer) is not bool else answer
    )


def test_each_exercise_has_a_check_that_reads_only_the_answer():
    assert list(EXERCISES) == list(QUESTIONS)
    for name, (cell, _) in EXERCISES.items():
        assert cell.splitlines()[1:] == [f'svm.datasets.check_answer("{name}", answer)']


@pytest.mark.parametrize("name", SELF_CONTAINED)
def test_a_rounded_answer_passes_and_a_near_miss_gets_a_hint(name):
    answer = solution(name)
    assert check_answer(name, answer)
    assert not check_answer(name, answer).hints
    if callable(answer):
        assert check_answer(name, lambda *args: answer(*args) * 1.0005)
        misses = [
            lambda *args: answer(*args) * 1.01,
            lambda *args: answer(*args) + 0.01,
            # Wrong only for large arguments, and only for small ones.
            lambda *args: answer(*args) + (np.max(args[-1]) > 0.9),
            lambda *args: answer(*args) + (np.max(args[-1]) < 0.1),
        ]
    else:
        for rounded in lambda v: round(v, 2), lambda v: round(v, 3), lambda v: f"{v:.3g}":
            assert check_answer(name, each_number(answer, rounded))
        misses = [each_number(answer, lambda v: 1.06 * v), each_number(answer, lambda v: v - 0.1)]
    for miss in (miss for miss in misses if miss != answer):
        feedback = check_answer(name, miss)
        assert not feedback
        assert feedback.hints


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_is_wrong_and_raises_nothing(name):
    for answer in None, ..., "?", [], {}, float("nan"), lambda: 0, lambda *args: float("nan"):
        feedback = check_answer(name, answer)
        assert not feedback
        assert feedback.hints


@pytest.mark.parametrize(
    "wrong",
    [
        lambda total, v: total - v @ v / 2,
        # Right wherever every bound is reached.
        lambda total, v: total + len(v) / 32 - np.abs(v).sum() / 4,
        lambda total, v: total - np.sum(np.clip(v, -0.25, 0.25) ** 2) / 2,
        lambda total, v: total + (w := np.clip(v, 0, 0.25)) @ w / 2 - w @ v,
    ],
)
def test_formulas_that_are_right_at_some_points_fail(wrong):
    assert not check_answer("8.3", wrong)


def test_a_shift_of_the_timestamps_passes_and_a_scaling_fails():
    X = next(case.X for case in svm.testing.cases() if case.name == "timestamps_linear")
    assert check_answer("6.3", X - X[0])
    assert not any(check_answer("6.3", wrong) for wrong in (X, X / X.max(), (X - X[0]) / 2, 0 * X))


def test_the_feedback_says_what_went_wrong():
    assert "ZeroDivisionError" in str(check_answer("2.2", lambda total: 1 / 0))
    assert "must be a function" in str(check_answer("2.2", 0.5))
    assert "'w', 'margin'" in str(check_answer("1.2", {"w": [0, 0]}))
    assert check_answer("1.2", {"w": [0.05, 1], "margin": 2}).right == {"w": True, "margin": False}
    with pytest.raises(svm.InputError, match=re.escape('is a string, such as "3.1"')):
        check_answer(3.1, 0)


def test_names_are_read_from_a_dict_and_a_misspelt_one_is_pointed_out():
    assert check_answer("8.1", {"balance": False, "box": True, "nonnegative": True})
    assert not check_answer("8.1", {"box": True, "nonnegative": False})
    assert "non-negative" in check_answer("8.1", ["box", "non-negative"]).hints[0]
