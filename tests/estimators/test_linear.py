"""LinearSVC and LinearSVR against the formulations, which share no code with their solvers."""

import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as sklearn_svm
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import svm_cvx as svm
from svm_cvx.checks.liblinear import classifier_problems, regression_problem
from svm_cvx.estimators import LinearSVC, LinearSVR
from svm_cvx.formulations.liblinear import liblinear_primal
from svm_cvx.qp.engine.liblinear import descent, driver, l1, multipliers, systems

MODELS = {
    "squared": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
    "l1": LinearSVC(penalty="l1"),
    "joint": LinearSVC(multi_class="crammer_singer"),
    "tube": LinearSVR(epsilon=0.2),
    "squared tube": LinearSVR(epsilon=0.2, loss="squared_epsilon_insensitive"),
}
SHAPES = {
    "tall": (60, 4, 1),
    "wide": (15, 40, 1),
    "sparse": (40, 12, 0.3),
    "empty": (20, 300, 0.02),
}


def model_of(kind, **options):
    model = MODELS[kind]
    return type(model)(**model.get_params() | options)


def draw(seed, n, d, density):
    """Return rows with a repeat and a zero among them, three classes, and uneven weights."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 3
    X = (rng.normal(size=(n, d)) + rng.normal(size=(3, d))[y]) * (rng.random((n, d)) < density)
    X[0], X[1] = X[2], 0
    weights = rng.choice([0, 0.5, 1, 1, 3], n)
    weights[:3] = 1
    return (X if density == 1 else sparse.csr_array(X)), y, weights


def problems_of(kind, model, X, y, weights):
    if "tube" in kind:
        return regression_problem(model, X, y, weights).some(slice(None))
    return classifier_problems(model, X, y, weights, np.ones(3)).some(slice(None))


def optima(kind, model, X, y, weights):
    """Return what CVXPY finds for each of the model's problems."""
    options = {"scaling": model.intercept_scaling if model.fit_intercept else None}
    options |= {"squared": kind in ("squared", "l1", "squared tube"), "l1": kind == "l1"}
    if "tube" in kind:
        sets = [svm.training_set(X, y, model.C, weights, task="regression")]
        options["epsilon"] = model.epsilon
    elif kind == "joint":
        sets = [svm.training_set(X, y, model.C, weights, task="multiclass")]
    else:
        sets = [svm.training_set(X, y == c, model.C, weights) for c in range(3)]
    return [liblinear_primal(data, **options).problem.solve("CLARABEL") for data in sets]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(itertools.product(MODELS, SHAPES))))
@pytest.mark.sampled(4)
def test_both_bounds_are_the_formulations_optimum(seed, case, monkeypatch):
    (kind, shape), rng = case, np.random.default_rng(seed)
    X, y, weights = draw(seed, *SHAPES[shape])
    options = {"C": rng.choice([0.3, 5]), "fit_intercept": seed % 3 > 0, "intercept_scaling": 2}
    expected = optima(kind, model_of(kind, **options), X, y, weights)
    # As it comes; by Newton's method after one pass of descent; and by the large-scale methods.
    for change in [
        (driver, "_BATCH", driver._BATCH),
        (l1, "_SMALLEST_SET", 2) if kind == "l1" else (descent, "_NEWTON_STEPS", 0),
        (multipliers, "_FEWEST_TO_SCREEN", 0),
        (systems, "_TINY", 0),
        (systems, "_AFRESH", 0),
        (systems, "MAX_ORDER", 0),
        (driver, "_BATCH", 1),
    ]:
        monkeypatch.setattr(*change)
        model = model_of(kind, **options).fit(X, y, weights)
        assert all(model.certificates_)
        assert [c.primal for c in model.certificates_] == pytest.approx(expected, rel=1e-6)
        assert [c.dual for c in model.certificates_] == pytest.approx(expected, rel=1e-6)
    assert svm.certify_estimator(model, X, y, sample_weight=weights)
    model.coef_ = model.coef_ * 1.05
    wrong = svm.certify_estimator(model, X, y, sample_weight=weights)
    assert not wrong
    assert np.isclose(wrong.dual, expected, rtol=1e-6).any()


@pytest.mark.parametrize("kind", MODELS)
def test_no_dual_point_gives_a_bound_above_the_optimum(kind):
    X, y, weights = draw(0, *SHAPES["tall"])
    model, rng = model_of(kind, C=0.2 if kind == "l1" else 0.01), np.random.default_rng(0)
    problems = problems_of(kind, model, X, y, weights)
    expected = np.array(optima(kind, model, X, y, weights))[:, None]
    stop, methods = driver.Stopping(1e-9, 1e-6, 1000), driver._Methods(problems)
    with np.errstate(all="ignore"):
        best = methods.solve(problems, stop, driver.Watch(1e-9, None, False))
    for factor, noise in itertools.product([1, 1.1, 3, -1], [0, 0.01, 1]):
        a = factor * best.a + noise * (rng.normal(size=best.a.shape) + problems.targets)
        found = problems.bounded(best.w * factor, a)
        assert (found.dual <= expected * (1 + 1e-7)).all()
        assert (found.primal >= expected * (1 - 1e-7)).all()
        assert all(problems.certificates(found, 1e-6)) == (factor == 1 and not noise)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
def test_features_in_their_own_units_are_certified(kind, load, C):
    X, y = load(return_X_y=True)
    assert max(c.gap for c in model_of(kind, C=C).fit(X, y).certificates_) <= 1e-6


@pytest.mark.parametrize("kind", ["squared", "hinge", "l1", "joint"])
@pytest.mark.parametrize("seed", range(4))
def test_wide_rows_with_features_of_every_size_are_certified(kind, seed):
    rng = np.random.default_rng(seed)
    X, y, _ = draw(seed, 45, 80 + 40 * seed, 1)
    if kind == "squared":
        X = np.exp(X[:, :15] @ rng.normal(size=(15, X.shape[1])) / 2)
    X, y = X * 10 ** rng.uniform(-2, 4, X.shape[1]), y % (2 + seed % 2)
    weights = 10 ** rng.uniform(-3, 3, len(y) - 2)
    model = model_of(kind).fit(X[2:], y[2:], weights)
    assert max(c.gap for c in model.certificates_) <= 1e-6
    assert model.n_iter_ < model.max_iter


@pytest.mark.parametrize("kind", [kind for kind in MODELS if kind != "l1"])
def test_descent_alone_solves_text_with_a_large_constant_feature(kind, monkeypatch):
    X = sparse.random_array((60, 400), density=0.05, rng=0, format="csr") / 3
    y, weights, model = np.arange(60) % 3, np.ones(60), model_of(kind, intercept_scaling=3)
    monkeypatch.setattr(driver, "_NARROW", 0)
    monkeypatch.setattr(driver, "is_wide", sparse.issparse)
    monkeypatch.delattr(multipliers, "NewtonSystems")
    found = [c.primal for c in model.fit(X, y).certificates_]
    assert found == pytest.approx(optima(kind, model, X, y, weights), rel=1e-6)


@pytest.mark.parametrize("kind", ["squared", "hinge", "tube"])
def test_screening_that_keeps_too_few_rows_still_ends_at_the_optimum(kind, monkeypatch):
    X, y, _ = draw(2, 2500, 8, 1)
    monkeypatch.setattr(descent, "_NEWTON_STEPS", 0)
    expected = [c.primal for c in model_of(kind, C=100).fit(X, y).certificates_]
    screened = multipliers._Stage.screened
    monkeypatch.setattr(multipliers._Stage, "screened", lambda *a: screened(*a[:-1], 1e-3))
    model = model_of(kind, C=100).fit(X, y)
    assert max(c.gap for c in model.certificates_) <= 1e-6
    assert [c.primal for c in model.certificates_] == pytest.approx(expected, rel=2e-6)


def test_crammer_and_singer_on_two_classes_reach_their_own_optimum():
    X, y, weights = draw(0, *SHAPES["tall"])
    model = model_of("joint").fit(X, y > 0, weights)
    (expected,), (proof,) = optima("joint", model, X, y > 0, weights), model.certificates_
    assert (proof.primal, proof.dual) == pytest.approx((expected, expected), rel=1e-6)


@pytest.mark.parametrize("kind", MODELS)
def test_a_stays_where_it_is_within_its_clearance(kind):
    X, y, weights = draw(0, *SHAPES["tall"])
    problems, rng = problems_of(kind, model_of(kind), X, y, weights), np.random.default_rng(0)
    z = 2 * rng.normal(size=problems.targets.shape)
    a = problems.proximal(z, 3.0)[0]
    clearance, signs = problems.clearance(z, a, 3.0), rng.choice([-1, 1], (200, *z.shape))

    def moves(share):
        """Return whether any of the corners of a box around z moves each a."""
        found = [problems.proximal(z + s * (share * clearance + 1e-6), 3.0)[0] for s in signs]
        moved = np.abs(np.array(found) - a).max(axis=0) > 1e-9
        return moved.any(axis=0, keepdims=True) if problems.joint else moved

    assert moves(1.01).all()
    assert np.array_equal(moves(0.99), clearance < 1e-12)


@pytest.mark.parametrize("kind", ["l1", "joint"])
def test_scikit_learns_fit_is_judged_by_the_formulations_optimum(kind):
    X, y, _ = draw(0, *SHAPES["tall"])
    options = model_of(kind, tol=1e-9, max_iter=10**6, random_state=0).get_params()
    close, rough = (sklearn_svm.LinearSVC(**options | more) for more in ({}, {"tol": 0.9}))
    expected = optima(kind, close, X, y, np.ones(len(y)))
    assert svm.certify_estimator(close.fit(X, y), X, y)
    assert not (proof := svm.certify_estimator(rough.fit(X, y), X, y))
    assert np.isclose(proof.dual, expected, rtol=1e-6).any()


@pytest.mark.parametrize("kind", ["l1", "joint"])
def test_memory_follows_the_non_zeros(kind):
    X = sparse.random_array((2000, 30_000), density=1e-3, rng=0, format="csr")
    y, model = np.arange(2000) % 3, model_of(kind).fit(*draw(0, 30, 4, 1)[:2])
    tracemalloc.start()
    proof = svm.certify_estimator(model.fit(X, y), X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert proof
    assert peak < 60e6  # X would take 480 MB as an array


def test_the_l1_penalty_gives_exact_zeros():
    X, y, _ = draw(0, *SHAPES["wide"])
    assert (np.count_nonzero(LinearSVC(penalty="l1").fit(X, y).coef_, axis=1) <= len(y)).all()


@pytest.mark.parametrize("kind", MODELS)
def test_the_answer_depends_on_neither_threads_nor_storage(kind, monkeypatch):
    monkeypatch.setattr(driver, "_BATCH", 1)
    monkeypatch.setattr(driver, "_NANOSECONDS", 1e9)
    X, y, _ = draw(1, *SHAPES["tall"])
    with threadpool_limits(1):
        expected = model_of(kind).fit(X, y).coef_
    with threadpool_limits(2):
        assert np.array_equal(model_of(kind).fit(X, y).coef_, expected)
    halves = sparse.csr_array(X / 2)
    twice = halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr
    frozen = X.copy()
    frozen.flags.writeable = False
    for options in {}, {"fit_intercept": False}:
        expected = model_of(kind, **options).fit(X, y).coef_
        for rows in np.asfortranarray(X), frozen, sparse.csr_matrix(twice, X.shape):
            assert model_of(kind, **options).fit(rows, y).coef_ == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", MODELS)
def test_a_fit_that_is_not_certified_says_so(kind):
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="max_iter=0"):
        model = model_of(kind, max_iter=0, C=1e4).fit(X, y)
    assert not model.certificates_[0]
    with pytest.raises(svm.SolveError, match="Scale the features"):
        model_of(kind).fit(X[::10] * 1e160, y[::10])


def test_an_intercept_that_was_not_fitted_is_not_certified():
    X, y, _ = draw(0, *SHAPES["tall"])
    model = LinearSVC(fit_intercept=False).fit(X, y)
    model.intercept_ = 0.5
    assert svm.certify_estimator(model, X, y).broken == ("intercept",)
