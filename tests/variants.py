"""Variants as a user would state them, each once for every kernel."""

import cvxpy as cp
import numpy as np

import svm_cvx as svm
from svm_cvx.core.arrays import dense

WEIGHTS = None  # of the rows, for a test to set


def _start(X, y, C, kernel, intercept=True, task="classification", sample_weight=None):
    sample_weight = WEIGHTS if sample_weight is None else sample_weight
    data = svm.training_set(X, y, C, sample_weight, kernel, task=task)
    return data, data.function(intercept)


def _with_loss(loss):
    def state(X, y, C=1.0, kernel=svm.Linear(), sample_weight=None):
        data, f = _start(X, y, C, kernel, sample_weight=sample_weight)
        margins = cp.multiply(data.y, f(data.X))
        return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + data.C @ loss(margins)), {})

    return state


def _hinge(data, f):
    return data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X)))


hinge = _with_loss(lambda m: cp.pos(1 - m))
squared_hinge = _with_loss(lambda m: cp.square(cp.pos(1 - m)))
least_squares = _with_loss(lambda m: cp.square(1 - m))
pinball = _with_loss(lambda m: cp.maximum(1 - m, 0.3 * (m - 1)))
logistic = _with_loss(lambda m: cp.logistic(-m))
exponential = _with_loss(lambda m: cp.exp(-m))
huber = _with_loss(lambda m: cp.huber(cp.pos(1 - m), 0.5))


def inline_hinge(X, y, C=1.0):
    data = svm.training_set(X, y, C, WEIGHTS)
    w, b = cp.Variable(data.n_features, name="w"), cp.Variable(name="b")
    loss = data.C @ cp.pos(1 - cp.multiply(data.y, data.X @ w + b))
    return svm.Formulation(data, cp.Minimize(0.5 * cp.norm(w) ** 2 + loss), {})


def no_intercept(X, y, C=1.0, kernel=svm.Linear()):
    data, f = _start(X, y, C, kernel, intercept=False)
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + _hinge(data, f)), {})


def signs(X, y, C=1.0):
    primal = svm.soft_margin_primal(X, y, C=C, sample_weight=WEIGHTS)
    return primal.subject_to(sign=primal.variables["w"] >= 0)


def fair(X, y, C=1.0, kernel=svm.Linear(), bound=0.05):
    data, f = _start(X, y, C, kernel)
    first = dense(data.X[:, [0]])[:, 0]
    s = 1.0 * (first > np.median(first))
    covariance = (s - s.mean()) @ f(data.X) / data.n_rows
    objective = cp.Minimize(f.squared_norm / 2 + _hinge(data, f))
    return svm.Formulation(data, objective, {"fair": cp.abs(covariance) <= bound})


def elastic_net(X, y, C=1.0):
    primal = svm.soft_margin_primal(X, y, C=C, sample_weight=WEIGHTS)
    return primal.plus(lasso=0.5 * cp.norm1(primal.variables["w"]))


def universum(X, y, C=1.0, kernel=svm.Linear()):
    data, f = _start(X, y, C, kernel)
    Z = (data.X[data.y > 0][:7] + data.X[data.y < 0][:7]) / 2
    between = cp.sum(cp.pos(cp.abs(f(Z)) - 0.1))
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + _hinge(data, f) + between), {})


def ranking(X, y, C=1.0, kernel=svm.Linear()):
    data, f = _start(X, y, C, kernel, intercept=False)
    rng = np.random.default_rng(0)
    high, low = (rng.choice(np.flatnonzero(data.y == s), 2 * data.n_rows) for s in (1, -1))
    scores = f(data.X)
    loss = C * cp.sum(cp.pos(1 - scores[high] + scores[low]))
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + loss), {})


def nu_regression(X, y, C=1.0, kernel=svm.Linear(), nu=0.5):
    data, f = _start(X, y, C, kernel, task="regression")
    epsilon = cp.Variable(name="epsilon", nonneg=True)
    loss = data.C @ cp.pos(cp.abs(data.y - f(data.X)) - epsilon)
    objective = f.squared_norm / 2 + C * nu * data.n_rows * epsilon + loss
    return svm.Formulation(data, cp.Minimize(objective), {})


def svm_plus(X, y, C=1.0, kernel=svm.Linear(), gamma=2.0):
    data, f = _start(X, y, C, kernel)
    privileged, g = _start(data.X[:, ::-2], y, C, kernel)
    xi = g(privileged.X)
    objective = cp.Minimize(f.squared_norm / 2 + gamma * g.squared_norm / 2 + data.C @ xi)
    margin = cp.multiply(data.y, f(data.X)) >= 1 - xi
    return svm.Formulation(data, objective, {"margin": margin, "slack": xi >= 0})


def crammer_singer(X, y, C=1.0, kernel=svm.Linear(), intercept=False):
    data, f = _start(X, y, C, kernel, intercept, "multiclass")
    scores, own = f(data.X), np.eye(len(data.classes))[data.y]
    loss = cp.max(scores + 1 - own, axis=1) - scores[np.arange(data.n_rows), data.y]
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + data.C @ loss), {})


def robust(X, y, C=1.0):
    data, f = _start(X, y, C, svm.Linear())
    worst = cp.multiply(data.y, f(data.X)) - 0.1 * cp.norm(f.w)
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + data.C @ cp.pos(1 - worst)), {})


def norm_ball(X, y, C=1.0, kernel=svm.Linear()):
    data, f = _start(X, y, C, kernel)
    return svm.Formulation(data, cp.Minimize(_hinge(data, f)), {"ball": f.squared_norm <= 2})


def worst_three(X, y, C=1.0, kernel=svm.Linear()):
    data, f = _start(X, y, C, kernel)
    losses = cp.pos(1 - cp.multiply(data.y, f(data.X)))
    return svm.Formulation(
        data, cp.Minimize(f.squared_norm / 2 + C * cp.sum_largest(losses, 3)), {}
    )


def targets(name, X, y):
    """Turn two labels into what the variant takes."""
    if name == "nu_regression":
        return np.sin(X[:, 0]) + y
    return y + (X[:, 1] > np.median(X[:, 1])) if name == "crammer_singer" else y


LINEAR_ONLY = {"inline_hinge": inline_hinge, "signs": signs, "elastic_net": elastic_net}
LINEAR_ONLY["robust"] = robust
ANY_KERNEL = {
    name: globals()[name]
    for name in """hinge no_intercept fair squared_hinge least_squares pinball universum ranking
    nu_regression svm_plus crammer_singer logistic norm_ball exponential huber
    worst_three""".split()  # noqa: SIM905
}
VARIANTS = LINEAR_ONLY | ANY_KERNEL
