"""Exercises at each level, their grader and their worked answers."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx.datasets import exercise

FIRST = [
    ((0, 0), (1, -3), (0, 1), (-2, 1), (1, 2), (-1, -3)),
    ((-3, 3), (-3, 2), (-1, 3), (-1, -3), (3, 2), (2, -2)),
    ((0, -3), (-2, -3), (0, 2), (1, -1), (3, -1)),
]
KERNELS = [svm.Linear(), svm.Polynomial(2, coef0=1), svm.Gaussian(gamma=math.log(2))]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("C", [math.inf, 1])
@pytest.mark.parametrize("level", [1, 2, 3])
def test_a_level_has_one_shape_and_the_answers_are_optimal(kernel, C, level):
    shapes = set()
    for seed in range(3):
        task = exercise(seed, C=C, kernel=kernel, level=level)
        solution = svm.fit(task.X, task.y, C=C, kernel=kernel)
        assert task.check(alpha=solution.alpha.round(3), b=round(solution.b, 3))
        assert float(task.objective) == pytest.approx(solution.objective)
        shapes.add(tuple(sorted(solution.points().role)))
        assert "." not in re.sub(r"\\text\w*\{[^}]*\}|\[[\d.]+ex\]", "", task.solution())
    assert len(shapes) == 1


def test_the_first_release_gave_these_problems():
    assert [exercise(seed, C=C).X for seed, C in [(0, math.inf), (1, math.inf), (7, 0.5)]] == FIRST


@pytest.mark.parametrize(
    "w", [[-0.667, 0], [-0.666, 0], [-2 / 3, 0], ["-2/3", 0], "(−2/3, 0)", [Fraction(-2, 3), 0]]
)
def test_fractions_and_three_decimals_pass(w):
    feedback = exercise(1).check(w=w, b=0.333)
    assert feedback
    assert "α" not in str(feedback)


@pytest.mark.parametrize("w", [[0, 0], [-4 / 3, 0], [2 / 3, 0], [-0.67, 0], [-1, 1], [-0.668, 0]])
def test_a_wrong_answer_gets_a_hint_without_the_answer(w):
    feedback = exercise(1).check(w=w)
    assert not feedback
    assert feedback.hints
    assert not re.search(r"α|[2-9]|\d\.\d", str(feedback))


def test_a_wrong_alpha_and_a_blank_are_explained():
    task = exercise(1)
    assert "negative" in str(task.check(alpha=np.multiply(task.alpha, task.y)))
    with pytest.raises(svm.InputError, match="where a number should"):
        task.check(b=...)
    with pytest.raises(svm.InputError, match="simple fractions"):
        exercise(kernel=svm.Gaussian(gamma=1))
