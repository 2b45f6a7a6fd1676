"""Published models that need cones, each against a computation that uses neither CVXPY nor us."""

import cvxpy as cp
import numpy as np
import pytest
from problems import assert_close, blobs
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import svm_cvx as svm

X, y = blobs(n=24, d=3, apart=1)
CLASSES = (y > 0) + 1 * (X[:, 1] > np.median(X[:, 1]))
GAUSSIAN = svm.Gaussian(sigma=1.5)


def certified(data, objective, constraints=(), **more):
    solution = svm.Formulation(data, cp.Minimize(objective), constraints, **more).solve()
    assert solution.certificate.ok
    assert "CVXPY's rewriting" not in str(solution.certificate)
    return solution


def features(kernel):
    """Return rows whose inner products are the Gram matrix."""
    eigenvalues, vectors = np.linalg.eigh(kernel(X, X))
    return vectors * np.sqrt(eigenvalues.clip(0))


def slsqp(objective, start, at_least_zero):
    constraints = {"type": "ineq", "fun": at_least_zero}
    options = {"ftol": 1e-12, "maxiter": 500}
    return optimize.minimize(objective, start, constraints=constraints, options=options)


def test_multi_task_with_a_nuclear_norm():
    Y = X @ np.outer([1, -1, 2], [1, 0.5, -1, 2]) + np.random.default_rng(0).normal(size=(24, 4))
    data, weight = svm.training_set(X, Y[:, 0], task="regression"), 15
    f = data.function(intercept=False, outputs=4)
    solution = certified(data, cp.sum_squares(f(X) - Y) / 2 + weight * cp.normNuc(f.w), predict=f)
    W, step = np.zeros((3, 4)), 1 / np.linalg.norm(X, 2) ** 2
    for _ in range(2000):  # proximal gradient, which shrinks the singular values
        U, singular, V = np.linalg.svd(W - step * X.T @ (X @ W - Y), full_matrices=False)
        W = U * (singular - step * weight).clip(0) @ V
    assert np.linalg.matrix_rank(W) < 3
    assert_close(solution.decision_function(X), X @ W, 1e-5)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
def test_distance_weighted_discrimination(kernel):
    data, C = svm.training_set(X, y, kernel=kernel), 4.0
    f, xi = data.function(), cp.Variable(24, name="xi", nonneg=True)
    distances = cp.multiply(y, f(X)) + xi
    solution = certified(data, cp.sum(cp.inv_pos(distances)) + C * cp.sum(xi), [f.norm <= 1])
    Z = X if kernel == svm.Linear() else features(kernel)

    def loss(v):  # with the best ξ, 1/m continues below 1/√C along its tangent
        m = y * (Z @ v[1:] + v[0])
        return np.where(m > C**-0.5, 1 / m.clip(1e-9), 2 * C**0.5 - C * m).sum()

    best = slsqp(loss, np.zeros(1 + Z.shape[1]), lambda v: 1 - v[1:] @ v[1:])
    assert solution.objective == pytest.approx(best.fun, rel=1e-6)
    assert_close(solution.decision_function(X), Z @ best.x[1:] + best.x[0], 1e-3)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
def test_softmax_regression(kernel):
    data = svm.training_set(X, CLASSES, kernel=kernel, task="multiclass")
    f = data.function()
    scores = f(X)
    loss = cp.sum(cp.log_sum_exp(scores, axis=1) - scores[np.arange(24), CLASSES])
    solution = certified(data, f.squared_norm / 2 + 2 * loss)
    peer = LogisticRegression(C=2, tol=1e-12, solver="newton-cg").fit(
        Z := features(kernel), CLASSES
    )
    assert_close(
        special.softmax(solution.decision_function(X), axis=1), peer.predict_proba(Z), 1e-5
    )


def wasserstein(Z, labels, radius, flip, kernel=svm.Linear()):
    data = svm.training_set(Z, labels, kernel=kernel)
    f, bound = data.function(), cp.Variable(name="lam")
    m = cp.multiply(data.y, f(data.X))
    worst = cp.maximum(cp.pos(1 - m), cp.pos(1 + m) - flip * bound)
    return certified(data, radius * bound + cp.mean(worst), [f.norm <= bound])


@pytest.mark.parametrize("radius", [0.01, 0.1, 2])
def test_wasserstein(radius):
    def slack(v):
        (bound, b), w, s = v[:2], v[2:5], v[5:]
        m = y * (X @ w + b)
        return np.r_[s, s - 1 + m, s - 1 - m + bound, bound, bound**2 - w @ w]

    start = np.r_[1, 0, 0.1, 0, 0, np.full(24, 5.0)]
    best = slsqp(lambda v: radius * v[0] + v[5:].mean(), start, slack)
    assert wasserstein(X, y, radius, 1).objective == pytest.approx(best.fun, rel=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_wasserstein_is_certified_also_where_w_is_zero(seed):
    rng = np.random.default_rng(seed)
    radius, flip = 10 ** rng.uniform(-3, 0.5), 10 ** rng.uniform(-1, 1)
    kernel = GAUSSIAN if seed % 3 == 0 else svm.Linear()
    assert 0 < wasserstein(*blobs(seed, n=30), radius, flip, kernel).objective <= 1 + 1e-9


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
def test_a_bound_on_the_norm_that_does_not_bind(kernel):
    """Its multiplier is 0, so Σαᵢyᵢφ(xᵢ) must be 0 to rounding, and not to the root of that."""
    data = svm.training_set(np.r_[X, X], np.r_[y, -y], kernel=kernel)
    f = data.function()
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X))))
    assert certified(data, loss, [f.norm <= 100]).objective == pytest.approx(48)


def test_kernel_logistic_regression():
    data = svm.training_set(X, y, kernel=GAUSSIAN)
    f = data.function()
    solution = certified(data, f.squared_norm / 2 + 3 * cp.sum(cp.logistic(-cp.multiply(y, f(X)))))
    peer = LogisticRegression(C=3, tol=1e-12, solver="newton-cg").fit(Z := features(GAUSSIAN), y)
    assert_close(solution.decision_function(X), peer.decision_function(Z), 1e-5)


def test_crammer_singer_with_a_kernel():
    data = svm.training_set(X, CLASSES, kernel=GAUSSIAN, task="multiclass")
    f = data.function(intercept=False)
    loss = cp.max(f(X) + 1 - np.eye(3)[CLASSES], axis=1) - f(X)[np.arange(24), CLASSES]
    solution = certified(data, f.squared_norm / 2 + cp.sum(loss))
    peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, tol=1e-9, random_state=0)
    peer.fit(Z := features(GAUSSIAN), CLASSES)
    assert_close(solution.decision_function(X), peer.decision_function(Z), 1e-5)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
def test_hubers_loss_of_a_slack(kernel):
    data, Z = svm.training_set(X, y, kernel=kernel), features(kernel)
    f, xi = data.function(), cp.Variable(24, name="xi", nonneg=True)
    margin = {"margin": cp.multiply(y, f(X)) >= 1 - xi}
    solution = certified(data, f.squared_norm / 2 + cp.sum(cp.huber(xi, 0.5)), margin)

    def smooth(v):
        return (
            v[1:] @ v[1:] / 2 + 2 * special.huber(0.5, (1 - y * (Z @ v[1:] + v[0])).clip(0)).sum()
        )

    best = optimize.minimize(smooth, np.zeros(25))
    assert solution.objective == pytest.approx(best.fun, rel=1e-7)
    assert_close(solution.decision_function(X), Z @ best.x[1:] + best.x[0], 1e-4)


@pytest.mark.parametrize("extra", ["semidefinite", "cone", "rewritten", "weight 0"])
def test_a_loose_cone_leaves_a_kernel_svm_as_it_was(extra):
    data = svm.training_set(X, y, kernel=GAUSSIAN)
    f = data.function()
    loss, scores = cp.sum(cp.pos(1 - cp.multiply(y, f(X)))), f(X)[:4]
    constraint = {
        "semidefinite": cp.reshape(scores, (2, 2), order="C") << 50 * np.eye(2),
        "cone": cp.SOC(cp.Constant(50), scores),
        "rewritten": cp.geo_mean(scores + 50) >= 1,
        "weight 0": 0 * cp.log(scores + 50) >= -1,
    }[extra]
    model = svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + loss), [constraint], predict=f)
    expected = svm.fit(X, y, kernel=GAUSSIAN)
    for formulation in model, model.dual():
        assert_close(formulation.solve().decision_function(X), expected.decision_function(X), 1e-5)
    assert model.problem.solve(cp.CLARABEL) == pytest.approx(expected.objective)
