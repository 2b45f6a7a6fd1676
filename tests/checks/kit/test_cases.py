"""The cases beyond two-class C-SVC have the answers that they state."""

from fractions import Fraction

import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx.testing import assert_optimal, cases

KINDS = "nu", "regression", "one-class", "no-intercept", "planted"
CASES = [case for kind in KINDS for case in cases(kind)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("way", ["solve", "fit"])
def test_we_find_the_stated_answer(case, way):
    if case.error:
        with pytest.raises(case.error):
            getattr(case.formulation(), way)()
        return
    solution = getattr(case.formulation(), way)()
    for name, value in case.expect.items():
        assert getattr(solution, name) == pytest.approx(value, rel=1e-8, abs=1e-6), name


@pytest.mark.parametrize("case", [case for case in CASES if not case.error])
def test_the_stated_answer_is_certified(case):
    answer = {
        key: case.expect[key] for key in ("w", "b", "alpha", "dual_coef") if key in case.expect
    }
    assert_optimal(case.formulation(), **answer, rtol=1e-7)


@pytest.mark.parametrize("case", [c for c in CASES if "alpha" in c.expect and "C" in c.options])
def test_both_objectives_are_equal_in_rational_arithmetic(case):
    exact = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    X, y, (w, b, alpha) = (
        exact(case.X),
        exact(case.y),
        (exact(case.expect[k]) for k in ("w", "b", "alpha")),
    )
    primal = w @ w / 2 + Fraction(case.C) * np.maximum(1 - y * (X @ w + b), 0).sum()
    assert ((alpha * y) @ X == w).all()
    assert primal == alpha.sum() - w @ w / 2 == case.expect["objective"]


def test_without_an_argument_the_cases_are_two_class_ones():
    assert {case.kind for case in cases()} == {"classification"}
    assert len(cases()) == 27
    assert list(cases()[0].options) == ["C", "kernel", "sample_weight"]
    with pytest.raises(svm.InputError, match="'regression'"):
        cases("svr")
