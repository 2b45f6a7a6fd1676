"""The cross-check passes what is optimal, and can fail."""

import inspect
import math

import numpy as np
import pytest
from problems import LINE, TRIANGLE, blobs

import svm_cvx as svm
from svm_cvx.formulations import dual, hard_margin, l1_dual, l1_primal, representer, soft_margin
from svm_cvx.testing import assert_agree, cases

MISTAKES = {
    "no balance": (dual, "data.y @ alpha == 0", "0 * data.y @ alpha == 0"),
    "a box of 2C": (dual, "alpha <= data.C", "alpha <= 2 * data.C"),
    "a box 0.1% too large": (dual, "alpha <= data.C", "alpha <= 1.001 * data.C"),
    "no half in the dual": (dual, "coef) / 2", "coef)"),
    "no labels in the dual": (dual, "cp.multiply(data.y, alpha)", "alpha"),
    "no half in the primal": (soft_margin, "cp.sum_squares(w) / 2", "cp.sum_squares(w)"),
    "w flipped": (soft_margin, "data.X @ w + b", "b - data.X @ w"),
    "b flipped": (soft_margin, "data.X @ w + b", "data.X @ w - b"),
    "slack flipped": (soft_margin, "1 - xi", "1 + xi"),
    "labels flipped": (representer, "cp.multiply(data.y,", "cp.multiply(-data.y,"),
    "a margin of 2": (representer, ">= 1 - xi", ">= 2 - xi"),
}


def plant(monkeypatch, module, right, wrong):
    """Edit the module's statement itself, so that conditioning and refinement still run."""
    source = inspect.getsource(module.state)
    assert right in source
    namespace = dict(vars(module))
    exec(source.replace(right, wrong), namespace)
    monkeypatch.setattr(module, "state", namespace["state"])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_statement_is_caught_despite_refinement(monkeypatch, mistake):
    module, right, wrong = MISTAKES[mistake]
    plant(monkeypatch, module, right, wrong)
    X, y = blobs(2)
    for kernel in [svm.Linear()] + [svm.Gaussian(sigma=2)] * (module is not soft_margin):
        check = svm.cross_check(X, y, kernel=kernel)
        assert not check
        assert len(check.failures) == 1
        assert module.__name__.rpartition(".")[2] in next(iter(check.failures))


def test_a_wrong_objective_with_the_right_hyperplane_is_caught(monkeypatch):
    plant(monkeypatch, hard_margin, "cp.sum_squares(w) / 2", "cp.sum_squares(w)")
    check = svm.cross_check(*TRIANGLE, C=math.inf)
    assert not check
    assert check.solutions["hard_margin_primal"].objective == pytest.approx(1.25)
    assert "DISAGREEMENT in objective" in str(check)


def test_right_statements_of_different_problems_disagree():
    X, y = blobs()
    primal = svm.soft_margin_primal(X, y)
    with pytest.raises(AssertionError, match="DISAGREEMENT in objective"):
        assert_agree(primal, svm.kernel_dual(X, y, C=1.001))
    mirrored = svm.compare(primal, svm.kernel_dual(X, -y))
    assert mirrored.gap < 1e-12
    assert not mirrored.differences["decision values"].ok
    shifted = svm.compare(primal, svm.kernel_dual(X + 1, y))
    assert [name for name, d in shifted.differences.items() if not d.ok] == ["b"]


@pytest.mark.parametrize("case", [case for case in cases() if not case.error])
def test_every_solvable_case_cross_checks(case):
    check = svm.cross_check(case.X, case.y, **case.options)
    assert check, check


def test_alpha_that_differs_but_is_optimal_passes_and_says_so():
    X, y = [[0, 0], [0, 1], [0, 3], [1, 0], [1, 2], [1, 3]], [0, 0, 0, 1, 1, 1]
    other_X = np.array(X)[[2, 0, 1, 4, 5, 3]]
    check = svm.compare(svm.hard_margin_primal(X, y), svm.kernel_dual(other_X, y, C=math.inf))
    assert check
    assert check.differences["alpha"].distance > 0.01
    assert "α is not unique" in str(check)


def test_an_l1_w_that_differs_but_is_optimal_passes():
    X, y = np.hstack([LINE[0], LINE[0]]), LINE[1]
    primal = l1_primal(X, y)
    check = svm.compare(primal.subject_to(first=primal.variables["w"][1] == 0), l1_dual(X, y))
    assert check, check
    assert check.differences["w"].distance > 0.1


def test_names_stay_apart_and_arguments_are_checked():
    check = svm.compare(svm.kernel_dual(*LINE), svm.kernel_dual(*LINE))
    assert list(check.solutions) == ["kernel_dual", "kernel_dual #2"]
    with pytest.raises(svm.InputError, match="two or more"):
        svm.compare(svm.kernel_dual(*LINE))
    with pytest.raises(svm.InputError, match="installed ones are"):
        svm.cross_check(*LINE, solver="nonesuch")
