import math
from fractions import Fraction

import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx import datasets

TWO_CLASS = [
    datasets.separable,
    datasets.overlapping,
    datasets.xor,
    datasets.circles,
    datasets.moons,
]


@pytest.mark.parametrize("make", [*TWO_CLASS, datasets.wave])
def test_the_seed_decides_the_set(make):
    first, again, other = make(seed=1), make(seed=1), make(seed=2)
    assert np.array_equal(first[0], again[0])
    assert np.array_equal(first[1], again[1])
    assert not np.array_equal(first[0], other[0])


@pytest.mark.parametrize("make", TWO_CLASS)
@pytest.mark.parametrize("n", [2, 7, 60])
def test_classes_are_signs_of_nearly_equal_count(make, n):
    X, y = make(n)
    assert X.shape == (n, 2)
    assert set(y) == {-1, 1}
    assert abs(y.sum()) == n % 2


@pytest.mark.parametrize("seed", range(4))
def test_separable_has_a_clear_strip(seed):
    assert svm.hard_margin_primal(*datasets.separable(200, seed=seed)).solve().margin >= 0.4


@pytest.mark.parametrize("n", [4, 5, 6, 60])
def test_overlapping_has_no_hard_margin(n):
    with pytest.raises(svm.NotSeparableError):
        svm.hard_margin_primal(*datasets.overlapping(n, seed=n)).solve()


@pytest.mark.parametrize("make", [datasets.xor, datasets.circles])
def test_a_quadratic_separates_what_a_line_cannot(make):
    X, y = make()
    with pytest.raises(svm.NotSeparableError):
        svm.hard_margin_primal(X, y).solve()
    quadratic = svm.kernel_dual(X, y, C=math.inf, kernel=svm.Polynomial(2)).solve()
    assert (quadratic.predict(X) == y).all()


@pytest.mark.parametrize("make", [*TWO_CLASS, datasets.wave])
@pytest.mark.parametrize("bad", [{"n": 1}, {"n": 2.5}, {"seed": -1}, {"seed": None}])
def test_bad_arguments_are_named(make, bad):
    with pytest.raises(svm.InputError, match=f"^{next(iter(bad))} is"):
        make(**bad)


@pytest.mark.parametrize(
    ("seed", "C"), [*((seed, math.inf) for seed in range(8)), (0, 1), (1, 0.5)]
)
def test_an_exercise_has_the_answer_that_it_claims(seed, C):
    task = datasets.exercise(seed, C=C)
    assert 4 <= len(task.X) == len(set(task.X)) <= 6
    assert all(type(value) is int for row in task.X for value in row)
    assert all(isinstance(v, Fraction) for v in (*task.w, task.b, *task.alpha, task.objective))
    assert svm.certify(task.X, task.y, C=C, alpha=task.alpha, w=task.w, b=task.b)
    assert not svm.certify(task.X, task.y, C=C, w=task.w, b=task.b + Fraction(1, 10))
    # An interior-point solver would land inside a set of optima, not on this corner of it.
    found = svm.kernel_dual(task.X, task.y, C=C).solve()
    assert found.alpha == pytest.approx(np.array(task.alpha, float), abs=1e-8)
    assert found.b_interval == pytest.approx((task.b, task.b), abs=1e-8)
    assert found.objective == pytest.approx(task.objective)
    assert (found.slack.max() > 1e-8) == (math.inf > C)


def test_an_exercise_is_repeatable_and_keeps_its_answer_back():
    task = datasets.exercise(1)
    assert task == datasets.exercise(1) != datasets.exercise(2)
    assert "hard margin" in repr(task)
    assert "/" not in repr(task)


def test_an_exercise_refuses_a_bad_C():
    with pytest.raises(svm.InputError, match="C is 0"):
        datasets.exercise(C=0)
