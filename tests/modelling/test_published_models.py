"""Models from the literature that are not one wᵀφ(x) + b, each against a computation of its own."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from problems import assert_close, blobs
from scipy import linalg, optimize
from sklearn import svm as peers

import svm_cvx as svm

X, y = blobs(4, n=30, d=2, apart=1)
NEW = 1.5 * blobs(5, n=20, d=2)[0]
GAUSSIAN, LAPLACIAN = svm.Gaussian(gamma=0.7), svm.Laplacian(0.4)


def hinge(scores):
    return cp.sum(cp.pos(1 - cp.multiply(y, scores)))


def libsvm(kernel):
    """Return LIBSVM's decision values at the new points, for a kernel as a function."""
    return peers.SVC(kernel=kernel, tol=1e-12).fit(X, y).decision_function(NEW)


def solved(data, objective, constraints=(), predict=None):
    solution = svm.Formulation(data, cp.Minimize(objective), constraints, predict=predict).solve()
    assert solution.certificate
    return solution


def test_semiparametric():
    data, c = svm.training_set(X, y, kernel=GAUSSIAN), cp.Variable(2, name="c")
    f = data.function()

    def score(Z):
        return f(Z) + Z @ c

    objective = f.squared_norm / 2 + cp.sum_squares(c) / 10 + hinge(score(data.X))
    solution = pickle.loads(pickle.dumps(solved(data, objective, predict=score)))
    assert_close(solution.decision_function(NEW), libsvm(GAUSSIAN + 5.0 * svm.Linear()), 1e-4)
    assert_close(solution.values["c"], 5 * solution.dual_coef @ X, 1e-5)


def test_two_kernels():
    data = svm.training_set(X, y, kernel=GAUSSIAN)
    f, g = data.function(), data.function(intercept=False, kernel=LAPLACIAN)
    objective = (f.squared_norm + g.squared_norm) / 2 + hinge(f(data.X) + g(data.X))
    solution = solved(data, objective, predict=lambda Z: f(Z) + g(Z))
    assert solution.values.keys() == {"beta", "b", "beta_2"}
    assert_close(solution.decision_function(NEW), libsvm(GAUSSIAN + LAPLACIAN), 1e-4)


def test_support_vector_data_description():
    data = svm.training_set(X, None, kernel=GAUSSIAN, task="one-class")
    f, r2, xi = data.function(intercept=False), cp.Variable(), cp.Variable(30, nonneg=True)

    def depth(Z):
        return r2 - (1 - 2 * f(Z) + f.squared_norm)

    solution = solved(data, r2 + cp.sum(xi) / (0.23 * 30), [depth(data.X) >= -xi], depth)
    # Where K(x, x) is constant, this is the one-class SVM, with α divided by νn.
    peer = peers.OneClassSVM(gamma=0.7, nu=0.23, tol=1e-12).fit(X)
    assert_close(solution.decision_function(NEW), 2 * peer.decision_function(NEW) / 6.9, 1e-4)
    assert_close(solution.alpha[peer.support_], peer.dual_coef_[0] / 6.9, 1e-3)
    assert set(solution.predict(NEW)) == {-1, 1}


def test_laplacian():
    data, unlabelled = svm.training_set(X, y, kernel=GAUSSIAN), blobs(6, n=15, d=2)[0]
    f, every = data.function(), np.vstack([X, unlabelled])
    weights = svm.Gaussian(gamma=3)(every)
    L = (np.diag(weights.sum(axis=1)) - weights) / 10
    smooth = cp.quad_form(f(every), cp.psd_wrap(L))
    solution = solved(data, (f.squared_norm + smooth) / 2 + hinge(f(data.X)))

    def deformed(A, B):  # the kernel of the norm ‖w‖² + fᵀLf
        inner = np.linalg.solve(np.eye(45) + L @ GAUSSIAN(every), L)
        return GAUSSIAN(A, B) - GAUSSIAN(A, every) @ inner @ GAUSSIAN(every, B)

    assert_close(solution.decision_function(NEW), libsvm(deformed), 1e-4)
    assert_close(deformed(NEW, X) @ solution.dual_coef + solution.b, libsvm(deformed), 1e-4)
    assert "do not give f alone" in str(solution)


def test_twin():
    data = svm.training_set(X, y)
    planes = {label: data.function() for label in (1, -1)}
    objective = sum(
        cp.sum_squares(f(X[y == label])) / 2 + cp.sum(cp.pos(1 + label * f(X[y != label])))
        for label, f in planes.items()
    )

    def nearer(Z):
        return cp.abs(planes[-1](Z)) / planes[-1].norm - cp.abs(planes[1](Z)) / planes[1].norm

    with pytest.raises(svm.InputError, match="cannot predict"):
        solved(data, objective).predict(NEW)

    def distance(label):  # from the dual of one plane, a quadratic over a box
        H, G = (np.c_[rows, np.ones(len(rows))] for rows in (X[y == label], X[y != label]))
        M = linalg.solve(H.T @ H, G.T)
        alpha = optimize.minimize(
            lambda a: (a @ G @ M @ a / 2 - a.sum(), G @ M @ a - 1),
            np.zeros(len(G)),
            jac=True,
            bounds=[(0, 1)] * len(G),
            tol=1e-15,
        ).x
        *w, b = M @ alpha
        return np.abs(NEW @ w + b) / np.linalg.norm(w)

    solution = solved(data, objective, predict=nearer)
    assert_close(solution.decision_function(NEW), distance(-1) - distance(1), 1e-4)
    assert solution.w is None


def test_ordinal_regression():
    ranks = np.digitize(X @ [1, 0.5] + np.sin(9 * X[:, 0]) / 2, [-0.6, 0.6])
    data = svm.training_set(X, ranks, kernel=GAUSSIAN, task="regression")
    f, thresholds = data.function(intercept=False), cp.Variable(2, name="thresholds")
    sides = np.where(ranks[:, None] > [0, 1], 1, -1)
    loss = sum(cp.sum(cp.pos(1 - cp.multiply(sides[:, k], f(X) - thresholds[k]))) for k in (0, 1))
    ordered = {"ordered": cp.diff(thresholds) >= 0}

    def rank(Z):
        return sum(cp.sign(f(Z) - thresholds[k]) for k in (0, 1)) / 2 + 1

    solution = solved(data, f.squared_norm / 2 + loss, ordered, rank)

    # The dual has one α for each point and threshold, and one balance for each threshold.
    alpha = cp.Variable((30, 2), bounds=[0, 1])
    coef = cp.multiply(sides, alpha)
    balance = cp.sum(coef, axis=0) == 0
    norm = cp.quad_form(cp.sum(coef, axis=1), cp.psd_wrap(GAUSSIAN(X)))
    cp.Problem(cp.Maximize(cp.sum(alpha) - norm / 2), [balance]).solve(cp.CLARABEL)
    assert_close(solution.values["thresholds"], -balance.dual_value, 1e-4)
    expected = np.digitize(GAUSSIAN(NEW, X) @ coef.value.sum(axis=1), -balance.dual_value)
    assert solution.predict(NEW).tolist() == expected.tolist()
    assert len(set(expected)) == 3


@pytest.mark.parametrize("with_weights", [False, True])
def test_multiple_kernel_learning(with_weights):
    data, kernels = svm.training_set(X, y), [GAUSSIAN, svm.Linear()]
    parts = [data.function(intercept=k == 0, kernel=kernel) for k, kernel in enumerate(kernels)]
    d = cp.Variable(2, name="d", nonneg=True)

    def score(Z):
        return sum(f(Z) for f in parts)

    if with_weights:
        penalty = sum(cp.quad_over_lin(f.norm, d[k]) for k, f in enumerate(parts))
    else:
        penalty = cp.square(sum(f.norm for f in parts))
    simplex = [cp.sum(d) == 1] * with_weights
    solution = solved(data, penalty / 2 + hinge(score(data.X)), simplex, score)

    def mixture(t):
        return t * kernels[0] + (1 - t) * kernels[1]

    best = optimize.minimize_scalar(
        lambda t: svm.fit(X, y, kernel=mixture(t)).objective, bounds=(0, 1), options={"xatol": 1e-8}
    )
    assert 0.05 < best.x < 0.95
    assert solution.objective == pytest.approx(best.fun, rel=1e-6)
    assert_close(solution.decision_function(NEW), libsvm(mixture(best.x)), 1e-3)


def test_a_function_with_several_outputs():
    data, T = (
        svm.training_set(X, X[:, 0], kernel=GAUSSIAN, task="regression"),
        np.sin(X @ [[1, 2, 3], [0, 1, 1]]),
    )
    f = data.function(intercept=False, outputs=3)
    solution = solved(data, f.squared_norm + cp.sum_squares(f(data.X) - T), predict=f)
    ridge = GAUSSIAN(NEW, X) @ linalg.solve(GAUSSIAN(X) + np.eye(30), T)
    assert_close(pickle.loads(pickle.dumps(solution)).predict(NEW), ridge, 1e-5)
    assert f.norm.value == pytest.approx(np.sqrt(f.squared_norm.value))
    for outputs in 0, 1.5, "two":
        with pytest.raises(svm.InputError, match="outputs"):
            data.function(outputs=outputs)
