"""The cross-check passes what is optimal, and can fail."""

import inspect
import math

import cvxpy as cp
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
@pytest.mark.sampled(3)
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
@pytest.mark.sampled(9)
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


def dual_over_beta(X, y, beta, b=None):
    stated = svm.kernel_dual(X, y)
    alpha, extra = stated.variables["alpha"], {} if b is None else {"b": b}
    return svm.Formulation(
        stated.data,
        stated.problem.objective,
        stated.constraints,
        recover=lambda: {"beta": beta(alpha.value), **extra},
    )


def primal_over_beta(X, y):
    data = svm.training_set(X, y)
    beta, b = cp.Variable(len(y), name="beta"), cp.Variable(name="b")
    hinge = cp.sum(cp.pos(1 - cp.multiply(y, data.gram @ beta + b)))
    return svm.Formulation(data, cp.Minimize(cp.quad_form(beta, data.gram, True) / 2 + hinge), {})


@pytest.mark.parametrize("other", [primal_over_beta, svm.kernel_dual, svm.soft_margin_primal])
@pytest.mark.sampled(2)
def test_a_difference_is_excused_only_if_the_differing_values_are_optimal(other):
    X, y = blobs()
    assert svm.compare(other(X, y), dual_over_beta(X, y, lambda a: y * a))
    for beta, b in [(lambda a: a, None), (lambda a: 1.1 * y * a, None), (lambda a: y * a, 123)]:
        check = svm.compare(other(X, y), dual_over_beta(X, y, beta, b))
        assert check.gap < 1e-9
        assert not check


def test_a_wrong_alpha_is_not_excused():
    primal = svm.soft_margin_primal(*LINE)
    parts = primal.data, primal.problem.objective, primal.constraints
    check = svm.compare(primal, svm.Formulation(*parts, recover=lambda: {"alpha": np.ones(6)}))
    assert [name for name, d in check.differences.items() if not d.ok] == ["alpha"]


def test_a_w_that_no_decision_value_shows_is_not_excused():
    X, y = np.column_stack([LINE[0], np.zeros(6)]), LINE[1]
    primal = svm.soft_margin_primal(X, y)
    parts = primal.data, primal.problem.objective, primal.constraints
    check = svm.compare(primal, svm.Formulation(*parts, recover=lambda: {"w": [0.5, 9]}))
    assert [name for name, d in check.differences.items() if not d.ok] == ["w"]


def test_the_report_has_raw_distances_beside_the_refined_ones():
    lines = str(svm.cross_check(*blobs())).splitlines()
    assert any("raw" in line and "refined" in line and "relative to" in line for line in lines)
    _, raw, refined, *rest = next(line for line in lines if line.startswith("  w ")).split()
    assert float(refined) < 1e-13 < float(raw) < 1e-4
    assert "largest entry" in " ".join(rest)


def test_a_dual_that_is_negated_agrees_only_if_its_model_does():
    X, y = LINE
    dual = svm.kernel_dual(X, y)
    negated = svm.Formulation(
        dual.data, cp.Minimize(-dual.problem.objective.expr), dual.constraints
    )
    check = svm.compare(svm.soft_margin_primal(X, y), negated)
    assert check
    assert "negated" in str(check)

    x = cp.Variable()
    above, below = (svm.from_cvxpy(cp.Problem(cp.Minimize(x), [x >= c])) for c in (1, -1))
    assert svm.compare(above, above.dual())
    assert not svm.compare(above, below)
    assert "DIFFER in sign" in str(svm.compare(above, below))
