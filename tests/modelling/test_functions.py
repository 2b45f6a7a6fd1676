"""`data.function()`, and the four tasks."""

import pickle
import tracemalloc
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from problems import assert_close, blobs
from scipy import sparse
from sklearn import datasets
from sklearn import svm as peers
from variants import crammer_singer, hinge, nu_regression, svm_plus, universum

import svm_cvx as svm
from svm_cvx import estimators
from svm_cvx import formulations as family

X, y = blobs()
NEW = blobs(1)[0]
GAUSSIAN = svm.Gaussian(gamma=0.3)
IRIS, SPECIES = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[SPECIES]


def minus_distance(X, Z):
    return -np.linalg.norm(X[:, None] - Z, axis=2)


@pytest.mark.parametrize(
    "kernel",
    [svm.Linear(), GAUSSIAN, svm.Polynomial(2, coef0=1), svm.Laplacian(0.5), minus_distance],
)
def test_one_statement_serves_every_kernel(kernel):
    solution, expected = hinge(X, y, 2, kernel).solve(), svm.fit(X, y, C=2, kernel=kernel)
    assert solution.certificate
    assert_close(solution.decision_function(NEW), expected.decision_function(NEW))
    assert_close(solution.alpha, expected.alpha)
    assert solution.points().role.tolist() == expected.points().role.tolist()
    assert solution.b == pytest.approx(expected.b, abs=1e-6)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN])
def test_sparse_rows(kernel):
    rows = np.maximum(X, 0)
    expected = hinge(rows, y, 1, kernel).solve().decision_function(NEW)
    stated = hinge(sparse.csr_array(rows), y, 1, kernel)
    for formulation in stated, stated.dual():
        assert_close(formulation.solve().decision_function(NEW), expected)


def test_precomputed():
    solution = hinge(GAUSSIAN(X), y, 1, svm.Precomputed()).solve()
    expected = svm.fit(X, y, kernel=GAUSSIAN).decision_function(NEW)
    assert_close(solution.decision_function(GAUSSIAN(NEW, X)), expected)
    with pytest.raises(svm.InputError, match="only at the training points"):
        universum(GAUSSIAN(X), y, 1, svm.Precomputed())


def test_other_points_join_the_expansion():
    # With four training points, the nine products of features are far from spanned.
    rows, labels, kernel = X[:4], y[:4], svm.Polynomial(2)

    def state(X, Z, kernel):
        data = svm.training_set(X, labels, kernel=kernel)
        f = data.function()
        constraints = {"margin": cp.multiply(data.y, f(data.X)) >= 1, "others": f(Z) == 0}
        return svm.Formulation(data, cp.Minimize(f.squared_norm / 2), constraints), f

    implicit, f = state(rows, NEW[:2], kernel)
    explicit, _ = state(kernel.feature_map(rows), kernel.feature_map(NEW[:2]), svm.Linear())
    expected = explicit.solve()
    assert implicit.problem.solve(cp.CLARABEL) == pytest.approx(expected.objective, rel=1e-6)
    values = expected.decision_function(kernel.feature_map(NEW))
    assert_close(implicit.solve().decision_function(NEW), values)
    assert_close(f(NEW).value, values)
    assert f.squared_norm.value == pytest.approx(2 * expected.objective)


def test_stating_and_deriving_form_no_gram_matrix():
    rows, labels = blobs(n=20_000)
    tracemalloc.start()
    model = hinge(rows, labels, 1, GAUSSIAN)
    assert "K(x_i, x_j)" in model.dual().latex()
    assert "beta" in repr(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 10
    with pytest.raises(svm.TooLargeError):
        model.solve()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_nu_regression_is_scikit_learns(kernel):
    targets = np.sin(2 * X[:, 0]) + X[:, 1] + 5
    peer = peers.NuSVR(kernel=kernel, gamma=0.3, C=2, nu=0.43, tol=1e-10).fit(X, targets)
    model = nu_regression(X, targets, 2, GAUSSIAN if kernel == "rbf" else svm.Linear(), 0.43)
    solution = model.solve()
    assert_close(solution.predict(NEW), peer.predict(NEW), 1e-5)
    assert solution.support.tolist() == peer.support_.tolist()
    assert_close(solution.dual_coef[peer.support_], peer.dual_coef_[0], 1e-4)
    outside = np.abs(targets - solution.predict(X)) - model.variables["epsilon"].value
    assert_close(solution.slack, np.maximum(outside, 0))

    ours = estimators.SVR(
        kernel=kernel, gamma=0.3, C=2, formulation=partial(nu_regression, nu=0.43)
    ).fit(X, targets)
    assert_close(ours.predict(NEW), peer.predict(NEW), 1e-5)


@pytest.mark.parametrize("with_rho", [False, True])
def test_one_class_from_scratch(with_rho):
    data = svm.training_set(X, None, kernel=GAUSSIAN, task="one-class")
    f = data.function(intercept=not with_rho)
    rho = cp.Variable(name="threshold") if with_rho else -f.b
    scores = f(data.X) - (rho if with_rho else 0)
    objective = f.squared_norm / 2 + cp.sum(cp.pos(-scores)) - 0.33 * len(X) * rho
    model = svm.Formulation(data, cp.Minimize(objective), {})
    known = family.one_class_dual(X, nu=0.33, kernel=GAUSSIAN)
    assert svm.compare(model, known, model.dual())
    assert (model.solve().predict(NEW) == known.solve().predict(NEW)).all()


def test_crammer_singer_is_liblinears():
    peer = peers.LinearSVC(
        multi_class="crammer_singer", fit_intercept=False, tol=1e-10, max_iter=10**6
    )
    peer.fit(IRIS, NAMES)
    solution = pickle.loads(pickle.dumps(crammer_singer(IRIS, NAMES).solve()))
    assert solution.certificate
    assert_close(solution.w.T, peer.coef_, 1e-4)
    assert_close(IRIS.T @ solution.dual_coef, solution.w)
    assert (solution.predict(IRIS) == peer.predict(IRIS)).all()
    table = solution.points()
    assert table.label.tolist() == NAMES.tolist()
    assert solution.objective == pytest.approx(0.5 / solution.margin**2 + table.slack.sum())
    assert ((table.alpha == 0) >= (table.functional_margin > 1 + 1e-6)).all()
    assert "setosa, versicolor, virginica" in str(solution)


@pytest.mark.parametrize("rows", [slice(None, None, 2), slice(50, None, 2)], ids=["three", "two"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_multiclass_formulation_in_svc(kernel, rows):
    def with_intercepts(X, y, C, kernel):
        return crammer_singer(X, y, C, kernel, intercept=True)

    model = estimators.SVC(kernel=kernel, gamma=0.3, formulation=with_intercepts)
    model.fit(IRIS[rows], NAMES[rows])
    (solution,) = model.solutions_
    assert solution.certificate
    assert (model.predict(IRIS) == solution.predict(IRIS)).all()
    assert model.score(IRIS[rows], NAMES[rows]) > 0.9
    K = solution.kernel(IRIS, model.support_vectors_)
    assert_close(
        np.squeeze(K @ model.dual_coef_.T + model.intercept_), model.decision_function(IRIS)
    )


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN])
def test_svm_plus_predicts_with_its_own_function(kernel):
    rows, labels = blobs(apart=2)
    model = svm_plus(rows, labels, 1, kernel)
    solution = model.solve()
    assert {"b", "b_star"} < model.variables.keys()

    # Its dual as Vapnik and Vashist give it, with γ = 2.
    alpha, mu = cp.Variable(40, nonneg=True), cp.Variable(40, nonneg=True)
    norms = [
        cp.quad_form(c, kernel(Z), assume_PSD=True)
        for c, Z in [(cp.multiply(labels, alpha), rows), (alpha + mu - 1, rows[:, ::-2])]
    ]
    balance = labels @ alpha == 0
    objective = cp.Maximize(cp.sum(alpha) - norms[0] / 2 - norms[1] / 4)
    optimum = cp.Problem(objective, [balance, cp.sum(alpha + mu - 1) == 0]).solve(cp.CLARABEL)
    assert solution.objective == pytest.approx(optimum, rel=1e-6)
    expected = kernel(NEW, rows) @ (labels * alpha.value) + balance.dual_value
    assert_close(solution.decision_function(NEW), expected, 1e-3)


def test_refusals():
    data = svm.training_set(X, y, kernel=GAUSSIAN)
    f = data.function()
    no_b = svm.training_set(X, y, kernel=minus_distance)
    h = no_b.function(intercept=False)
    for act, error, message in [
        (lambda: f.w, svm.InputError, "only for the linear kernel"),
        (lambda: f(X[:, :2]), svm.InputError, "2 features"),
        (
            lambda: cp.Problem(cp.Minimize(f.squared_norm), [f(X) >= 1]).solve(),
            svm.InputError,
            "bare",
        ),
        (lambda: svm.training_set(X, y, task="ranking"), svm.InputError, "'multiclass'"),
        (lambda: svm.training_set(X, y, task="one-class"), svm.InputError, "y=None"),
        (lambda: svm.training_set(X, None, task="regression"), svm.InputError, "takes y"),
        (lambda: hinge(X, y, np.inf), svm.InputError, "infinite coefficient"),
        (
            svm.Formulation(no_b, cp.Minimize(h.squared_norm + cp.sum_squares(h(X) - y)), {}).solve,
            svm.NotPSDError,
            "needs an intercept",
        ),
    ]:
        with pytest.raises(error, match=message):
            act()
