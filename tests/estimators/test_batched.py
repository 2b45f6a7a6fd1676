"""Pairs that are solved in a batch, and stored once, are those that `fit` gives one at a time."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn import svm as peer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

import svm_cvx as svm
from svm_cvx.core.certificate import conditions_of
from svm_cvx.estimators import SVC, SVR, NuSVC, batched, solvers, training_scores
from svm_cvx.qp.engine.batch import BatchSolver

X, Y = datasets.load_wine(return_X_y=True)
X = scale(X)
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 1, 2.0], len(Y))
KERNELS = [
    svm.Linear(),
    svm.Gaussian(gamma=0.1),
    svm.Laplacian(0.1),
    svm.Polynomial(3, 0.1, 1),
    svm.Polynomial(5, 0.05, 1),
    svm.Linear() + svm.Gaussian(gamma=1),
]


@pytest.fixture
def never_per_pair(monkeypatch):
    monkeypatch.setattr(solvers.Recipe, "solve", lambda *_: pytest.fail("a pair was left over"))


def fit_per_pair(model, *data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batched, "_suits", lambda *_: False)
        return model.fit(*data)


def assert_same(found, exact, rows):
    assert found.certificate.ok
    assert found.certificate.dual <= exact.objective <= found.certificate.primal
    assert [c[:2] for c in conditions_of(found.certificate)] == [
        c[:2] for c in conditions_of(exact.certificate)
    ]
    for name in "objective", "b", "b_interval", "alpha", "dual_coef", "slack", "margin", "w":
        assert getattr(found, name) == pytest.approx(getattr(exact, name), abs=1e-8), name
    assert found.points().role.tolist() == exact.points().role.tolist()
    assert np.array_equal(found.slack > 0, exact.slack > 0)
    assert found.decision_function(rows) == pytest.approx(exact.decision_function(rows), abs=1e-8)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("few", [0, 10**6], ids=["rows on demand", "a Gram matrix"])
@pytest.mark.usefixtures("never_per_pair")
@pytest.mark.sampled(3)
def test_each_pair_is_the_exact_optimum(kernel, form, few, monkeypatch):
    monkeypatch.setattr("svm_cvx.qp.engine.batch._FEW_ENTRIES", few)
    model = pickle.loads(pickle.dumps(SVC(C=0.2, kernel=kernel).fit(form(X), Y, WEIGHTS)))
    values = model.set_params(decision_function_shape="ovo").decision_function(form(X))
    for p, pair in enumerate(combinations(range(3), 2)):
        j = np.isin(Y, pair)
        exact = svm.fit(X[j], Y[j], C=0.2, kernel=kernel, sample_weight=WEIGHTS[j])
        assert_same(model.solutions_[p], exact, X)
        assert -values[:, p] == pytest.approx(exact.decision_function(X), abs=1e-8)


@pytest.mark.parametrize("kernel", KERNELS[:4], ids=repr)
@pytest.mark.usefixtures("never_per_pair")
def test_a_huge_C_does_not_charge_rounding_as_slack(kernel):
    exact = svm.fit(X[Y < 2], Y[Y < 2], C=np.inf, kernel=kernel)
    assert_same(SVC(C=1e9, kernel=kernel).fit(X, Y).solutions_[0], exact, X)


@pytest.mark.parametrize("kernel", KERNELS[:3], ids=repr)
@pytest.mark.usefixtures("never_per_pair")
def test_a_regression_is_the_exact_optimum(kernel):
    y = 50 + X[:, 0]
    exact = svm.formulations.svr_dual(X[:, 1:], y, kernel=kernel, sample_weight=WEIGHTS).fit()
    assert_same(SVR(kernel=kernel).fit(X[:, 1:], y, WEIGHTS).solutions_[0], exact, X[:, 1:])


@pytest.mark.usefixtures("never_per_pair")
def test_without_a_free_support_vector_b_has_its_interval():
    X, y = [[0], [1], [4], [3], [5], [9]], [0, 0, 0, 1, 1, 1]
    exact = svm.fit(X, y, C=0.01)
    assert exact.b_interval[0] < exact.b_interval[1]
    assert_same(SVC(C=0.01, kernel="linear").fit(X, y).solutions_[0], exact, X)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.usefixtures("never_per_pair")
@pytest.mark.sampled(2)
def test_ten_classes_agree_with_libsvm(kernel, wide):
    X, y = datasets.load_digits(return_X_y=True)
    X = np.tile(X, 1 + wide) / 16
    ours = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    theirs = peer.SVC(kernel=kernel, decision_function_shape="ovo", tol=1e-8).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)
    assert ours.solutions_[7].points().functional_margin.to_numpy() == pytest.approx(
        (np.sign(y - 0.5) * ours.solutions_[7].decision_function(X))[np.isin(y, [0, 8])]
    )


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "precomputed"])
@pytest.mark.parametrize(
    "weights", [None, 0.7 * WEIGHTS + 0.9 * (WEIGHTS > 1)], ids=["equal", "weighted"]
)
@pytest.mark.sampled(18)
def test_every_model_is_batched_and_gives_what_it_does_alone(name, kernel, weights, request):
    rows = rbf_kernel(X) if kernel == "precomputed" else X[:, 1:] + (name == "OneClassSVM")
    y, make = 50 + X[:, 0] if name.endswith("R") else Y, getattr(svm.estimators, name)
    alone = fit_per_pair(make(kernel=kernel), rows, y, weights)
    request.getfixturevalue("never_per_pair")
    model = pickle.loads(pickle.dumps(make(kernel=kernel).fit(rows, y, weights)))
    for found, exact in zip(model.solutions_, alone.solutions_, strict=True):
        assert_same(found, exact, rows[:, : len(exact.alpha)])
    assert model.predict(rows) == pytest.approx(alone.predict(rows))


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
@pytest.mark.usefixtures("never_per_pair")
def test_a_larger_nu_model_agrees_with_libsvm(name):
    X, y = datasets.make_classification(900, 6, random_state=0)
    ours = getattr(svm.estimators, name)(nu=0.3).fit(X, y)
    theirs = getattr(peer, name)(nu=0.3, tol=1e-8).fit(X, y)
    method = "predict" if name == "NuSVR" else "decision_function"
    assert getattr(ours, method)(X) == pytest.approx(getattr(theirs, method)(X), abs=0.02)
    assert name != "OneClassSVM" or (ours.predict(X) < 0).mean() <= 0.3


@pytest.mark.usefixtures("never_per_pair")
def test_only_the_pairs_with_an_indefinite_matrix_lose_their_bound():
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    rows = rng.normal(size=(60, 200)) * np.where(y == 2, 30, 1)[:, None]
    with pytest.warns(UserWarning, match="stationary point"):
        model = SVC(kernel="sigmoid", gamma=0.002).fit(rows, y)
    is_valid = [
        svm.mercer_check(model.solutions_[0].kernel, rows[np.isin(y, pair)]).ok
        for pair in combinations(range(3), 2)
    ]
    assert [proof.ok for proof in model.certificates_] == is_valid == [True, False, False]


@pytest.mark.parametrize("fit", [lambda model, *data: model.fit(*data), fit_per_pair])
@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_a_kernel_that_a_sample_refutes_needs_no_gram_matrix(name, fit, monkeypatch):
    X, y = datasets.make_classification(700, 6, random_state=0)
    monkeypatch.setattr("svm_cvx.qp.engine.batch.gram_matrix", None)
    monkeypatch.setattr("svm_cvx.core.kernels.gram.symmetric", None)
    model = getattr(svm.estimators, name)(kernel="sigmoid", coef0=-0.5)
    with pytest.warns(UserWarning, match="stationary point"):
        (solution,) = fit(model, X, y).solutions_
    assert (solution.certificate.dual, solution.certificate.broken) == (-np.inf, ())
    # No pair of variables violates the KKT conditions by more than LIBSVM allows.
    beta, f = solution.dual_coef, np.tanh(X @ X.T / (6 * X.var()) - 0.5) @ solution.dual_coef
    up, down = {"SVC": (2 * y - 1, 2 * y - 1), "SVR": (y - 0.1, y + 0.1)}.get(name, (0, 0))
    low, high = {"SVC": (y - 1, y), "SVR": (-1, 1)}.get(name, (0, 1))
    rises, falls = np.where(beta >= 0, up, down) - f, np.where(beta <= 0, down, up) - f
    assert rises[beta < high].max() - falls[beta > low].min() <= 1e-3


def test_a_batch_is_kept_only_within_max_iter(request):
    steps = SVC(C=100).fit(X, Y).n_iter_
    assert (SVC(C=100, max_iter=steps.max() - 1).fit(X, Y).n_iter_ < steps.max()).all()
    request.getfixturevalue("never_per_pair")
    assert np.array_equal(SVC(C=100, max_iter=steps.max()).fit(X, Y).n_iter_, steps)


def test_rows_without_weight_do_not_refute_a_kernel():
    rows = np.random.default_rng(0).normal(size=(1100, 2)) * np.tile([30, 1e-6], 550)[:, None]
    model = SVC(kernel="sigmoid", gamma=1).fit(rows, rows[:, 0] > 0, np.arange(1100) % 2)
    assert model.certificates_[0].ok


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("spread", [0.5, 20])  # few of the rows are support vectors, or nearly all
def test_scores_that_are_found_class_by_class(kernel, spread, monkeypatch):
    X, y = datasets.make_blobs(240, 3, centers=8, cluster_std=spread, random_state=0)
    X = rbf_kernel(X, gamma=0.01) if kernel == "precomputed" else X / spread
    monkeypatch.setattr(solvers.Recipe, "solve", lambda *_: pytest.fail("a pair was left over"))
    for limit in "_FEW_VALUES", "_FEW_PRODUCTS", "_ENTRIES_AT_ONCE":
        monkeypatch.setattr(training_scores, limit, 1000)
    monkeypatch.setattr("svm_cvx.qp.engine.batch._FEW_ENTRIES", 0)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    values = model.decision_function(X)
    for p, (first, second) in enumerate(combinations(range(8), 2)):
        margins = (values[:, p] * np.where(y == first, 1, -1))[np.isin(y, [first, second])]
        assert model.solutions_[p].points().functional_margin.to_numpy() == pytest.approx(margins)


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
def test_at_the_largest_nu_every_row_is_a_support_vector(name):
    model = getattr(svm.estimators, name)(nu=1).fit(
        X[9:109], Y[9:109] + (name == "NuSVR") * X[9:109, 0] * 99
    )
    assert (len(model.support_), model.certificates_[0].ok) == (100, True)


def test_a_precomputed_matrix_is_not_batched_unless_it_is_valid():
    skewed, indefinite = rbf_kernel(X), rbf_kernel(X)
    skewed[170, 3] += 0.01
    indefinite[170, 3] = indefinite[3, 170] = 2
    with pytest.raises(svm.InputError, match="not symmetric"):
        SVC(kernel="precomputed").fit(skewed, Y)
    with pytest.raises(svm.NotPSDError, match="Classes 0 and 2") as caught:
        SVC(kernel="precomputed").fit(indefinite, Y)
    assert caught.value.witness @ indefinite @ caught.value.witness < -0.5


@pytest.mark.parametrize("slip", [0.9, -1.0, 1.0001])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "NuSVR", "OneClassSVM"])
def test_a_wrong_answer_of_the_compiled_solver_is_not_kept(name, slip, monkeypatch):
    make = getattr(svm.estimators, name)
    right, solve = make().fit(X, Y).dual_coef_, BatchSolver.solve

    def spoilt(self, rows, batch, beta, *others):
        steps = solve(self, rows, batch, beta, *others)
        beta[: batch.starts[1]] *= slip
        return steps

    monkeypatch.setattr(BatchSolver, "solve", spoilt)
    assert make().fit(X, Y).dual_coef_ == pytest.approx(right, abs=1e-8)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_an_inexact_answer_of_the_batch_is_refined_and_not_solved_again(name, monkeypatch):
    make, y = getattr(svm.estimators, name), X[:, 0] if name.endswith("R") else Y
    right = make().fit(X, y, WEIGHTS).dual_coef_
    monkeypatch.setattr(batched, "_are_exact", lambda *_: False)
    monkeypatch.setattr("svm_cvx.qp.engine.driver.method_for", None)
    assert make().fit(X, y, WEIGHTS).dual_coef_ == pytest.approx(right, abs=1e-8)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_pairs_solved_one_by_one_are_stored_once_too(kernel):
    model = pickle.loads(pickle.dumps(fit_per_pair(NuSVC(kernel=kernel, gamma=0.1), X, Y)))
    exact = svm.formulations.nu_dual(X[Y < 2], Y[Y < 2], kernel=model.solutions_[0].kernel).fit()
    assert_same(model.solutions_[0], exact, X)
    theirs = peer.NuSVC(kernel=kernel, gamma=0.1).fit(X, Y)
    assert len(pickle.dumps(model)) < 2 * len(pickle.dumps(theirs))


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
def test_a_pickle_of_hashed_text_is_small(name):
    rng, y = np.random.default_rng(0), np.arange(90) % 3
    words = rng.zipf(1.3, size=(90, 30)) + 1000 * y[:, None] * (np.arange(30) < 8)
    X = HashingVectorizer().transform(" ".join(f"w{word}" for word in line) for line in words)
    ours, theirs = (getattr(m, name)(kernel="linear").fit(X, y) for m in (svm.estimators, peer))
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert ours.solutions_[0].w.shape == (X.shape[1],)
    assert len(pickle.dumps(ours)) < 2.5 * len(pickle.dumps(theirs))


def test_a_large_model_keeps_seven_digits_of_f_only_beyond_the_margins():
    X, y = datasets.make_blobs(4000, 12, centers=10, cluster_std=5, random_state=0)
    stored = pickle.dumps(SVC().fit(X, y))
    assert len(stored) < 2.5 * len(pickle.dumps(peer.SVC().fit(X, y)))
    solution = pickle.loads(stored).solutions_[-1]
    margins = np.where(y[y >= 8] == 9, 1, -1) * solution.decision_function(X[y >= 8])
    kept = solution.points()["functional_margin"].to_numpy()
    assert kept == pytest.approx(margins, rel=1e-7)
    assert kept != pytest.approx(margins, rel=1e-11)
    assert kept[solution.support] == pytest.approx(margins[solution.support], abs=1e-12)
    assert solution.slack == pytest.approx(np.maximum(1 - margins, 0), abs=1e-12)
