"""`fit()` takes the variants that papers state, however they are spelt."""

import tracemalloc

import numpy as np
import papers
import pytest

import svm_cvx as svm
from svm_cvx.estimators import SVC
from svm_cvx.modelling import routes
from svm_cvx.modelling.translation import fitter, primal_space
from svm_cvx.qp.engine.kernel import shrinking

NAMES = list(papers.SPELLINGS)


@pytest.mark.parametrize("seed", range(len(NAMES)), ids=NAMES)
@pytest.mark.sampled(12)
def test_fit_agrees_with_solve(seed):
    model, _ = papers.drawn(seed, n=24, largest_C=4, kernels=papers.KERNELS[:3])
    fitted, solved = model.fit(tol=1e-8), model.solve()
    assert fitted.certificate.gap <= 1e-8
    assert fitted.objective == pytest.approx(solved.objective, rel=1e-6)
    f, g = (s.decision_function(model.data.X + 0.3) for s in (fitted, solved))
    assert f - f[0] == pytest.approx(g - g[0], abs=2e-3)  # an intercept need not be unique


def stated(name, n, intercept=True):
    rng, (state, task) = np.random.default_rng(0), papers.SPELLINGS[name]
    y = np.arange(n) % (3 if task == "multiclass" else 2)
    X = rng.normal(size=(n, 3)) + 2 * np.eye(3)[y]
    return state(name, svm.training_set(X, y, 2.0, kernel=papers.KERNELS[0], task=task), intercept)


@pytest.mark.parametrize("name", ["max less own", "signed slack"])
def test_simplices_through_working_sets_and_shrinking(name, monkeypatch):
    monkeypatch.setattr(shrinking, "FEW_ACTIVE", 50)
    monkeypatch.setattr(shrinking, "_FEWEST_TO_SHRINK", 100)
    solution = stated(name, 300).fit(tol=1e-8)
    assert solution.certificate.ok
    assert np.count_nonzero(solution.values["beta"].any(axis=1)) < 150


@pytest.mark.parametrize(
    "name", ["logistic", "exponential", "softmax", "Laplacian normalised", "Laplacian logistic"]
)
def test_smooth_terms_need_neither_a_full_rank_nor_the_dual_method(name, monkeypatch):
    monkeypatch.setattr(primal_space, "_MOST_RANK", 20)
    monkeypatch.delattr(fitter, "EngineInput")
    assert stated(name, 90).fit(tol=1e-7).certificate.ok


def test_a_smooth_loss_forms_no_gram_matrix(monkeypatch):
    monkeypatch.setattr(primal_space, "_MOST_RANK", 100)
    stated("logistic", 30).fit(tol=1e-6)  # the compiler's memory does not count
    model = stated("logistic", n := 2500, intercept=False)
    tracemalloc.start()
    solution = model.fit(tol=1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certificate.ok
    assert peak < 8 * n * n


def test_a_maximum_over_classes_with_a_tiny_c_and_no_kernel():
    model, words = papers.drawn(31 * len(NAMES))
    assert words.startswith("max, Linear(), C = 0.0001")
    assert model.fit().objective == pytest.approx(model.solve().objective, rel=1e-8)


def crammer_singer(X, y, C=1.0, name="max", intercept=False):
    return papers.many_classes(name, svm.training_set(X, y, C, task="multiclass"), intercept)


def three_classes(seed, n):
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    return rng.normal(size=(n, 3)) + rng.normal(size=(3, 3))[y], y


@pytest.mark.parametrize("seed", range(4))
def test_equalities_are_met_after_every_multiplier_has_fallen_to_zero(seed):
    model = crammer_singer(*three_classes(seed, 4), C=0.01)  # too few points for simplices
    assert model.fit().objective == pytest.approx(model.solve().objective, rel=1e-7)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_first_feature_near_zero_does_not_set_the_scale(intercept):
    X, y = three_classes(0, 12)
    X[::4, 0] *= 1e-6
    model = crammer_singer(X, y, 10.0, "slack", intercept)
    assert model.fit().objective == pytest.approx(model.solve().objective, rel=1e-7)


@pytest.mark.parametrize(("C", "unused"), [(1e-4, [0, 3, 6]), (1e4, [1, 4])])
def test_the_penalty_on_the_intercepts_equalities_suits_any_c(C, unused):
    X, y = (np.delete(each, unused, axis=0) for each in three_classes(1, 12))
    model = crammer_singer(X, y, C, "softmax less own", intercept=True)
    assert model.fit().objective == pytest.approx(model.solve().objective, rel=1e-7)


def test_a_stall_advises_solve_and_an_estimator_takes_that_advice(monkeypatch):
    X, y = three_classes(0, 12)
    monkeypatch.setattr(shrinking, "solve_block", lambda *_: None)
    model = crammer_singer(X, y)
    with pytest.raises(svm.SolveError, match=r"stalled.*use solve\(\)"):
        model.fit()
    (certificate,) = SVC(kernel="linear", formulation=crammer_singer).fit(X, y).certificates_
    assert certificate.ok
    assert certificate.primal == pytest.approx(model.solve().objective, rel=1e-7)
    monkeypatch.setattr(routes, "MAX_GRAM_ROWS", len(y) - 1)
    with pytest.raises(svm.SolveError, match="lower C or raise tol"):
        model.fit()


def test_a_gap_that_rounding_sets_comes_with_the_tol_to_pass():
    model, _ = papers.drawn(NAMES.index("signed slack"))
    with pytest.raises(svm.SolveError, match=r"within rounding.* Pass tol=1e-07") as caught:
        model.fit()
    assert model.fit(tol=1e-7).objective == pytest.approx(caught.value.solution.objective)
