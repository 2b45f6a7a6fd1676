"""A model is declared, or proved, or absent, and the certificate covers it."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import spellings
from problems import assert_close, blobs
from scipy import sparse
from variants import VARIANTS, hinge, signs, targets

import svm_cvx as svm
from svm_cvx import recover
from svm_cvx.modelling.model import fields, loss, proved, roles

X, y = blobs(2, n=24)
X += 0.7
NEW = 2 * blobs(5, n=9)[0]
BEST = svm.fit(X, y)
GAUSSIAN = svm.Gaussian(gamma=0.3)


def soft_margin(score, penalty, data=None, **more):
    data = data or svm.training_set(X, y)
    objective = penalty / 2 + cp.sum(cp.pos(1 - cp.multiply(data.y, score(data.X))))
    return svm.Formulation(data, cp.Minimize(objective), **more)


@pytest.mark.parametrize("seed", range(60))
def test_random_spellings(seed):
    assert spellings.verdict(seed) in ("right", "absent")


def stacked_for_a_qp_solver():
    n, d = X.shape
    z = cp.Variable(d + 1 + n)
    G = np.block([[-y[:, None] * X, -y[:, None], -np.eye(n)], [np.zeros((n, d + 1)), -np.eye(n)]])
    P, q = np.diag(np.arange(d + 1 + n) < d), np.arange(d + 1 + n) > d
    return cp.quad_form(z, 1.0 * P) / 2 + (1.0 * q) @ z, [G @ z <= -np.r_[np.ones(n), np.zeros(n)]]


def one_constraint_for_each_class():
    a, b, u, v = cp.Variable(3), cp.Variable(), cp.Variable(sum(y > 0)), cp.Variable(sum(y < 0))
    sides = [X[y > 0] @ a - b >= 1 - u, X[y < 0] @ a - b <= -1 + v, u >= 0, v >= 0]
    return cp.sum_squares(a) / 2 + cp.sum(u) + cp.sum(v), sides


def a_mean_and_a_small_penalty():
    beta, v = cp.Variable((3, 1)), cp.Variable()
    losses = cp.pos(1 - cp.multiply(y[:, None], X @ beta - v))
    return cp.mean(losses) + cp.sum_squares(beta) / (2 * len(y)), []


def labels_the_other_way_round():
    w, b = cp.Variable(3), cp.Variable()
    return cp.sum_squares(w) / 2 + cp.sum(cp.pos(1 - cp.multiply(-y, X @ w + b))), []


def labels_in_the_data():
    theta = cp.Variable(4)
    A = y[:, None] * np.c_[np.ones(len(y)), X]
    return cp.sum_squares(theta[1:]) / 2 + cp.sum(cp.pos(1 - A @ theta)), []


def a_loop_with_a_slack_variable_for_each_point():
    w, b, xi = cp.Variable(3), cp.Variable(), [cp.Variable(nonneg=True) for _ in y]
    margins = [label * (w @ x + b) >= 1 - e for x, label, e in zip(X, y, xi, strict=True)]
    return cp.sum_squares(w) / 2 + sum(xi), margins


def the_dual_negated():
    a, Q = cp.Variable(len(y)), np.outer(y, y) * (X @ X.T)
    return cp.quad_form(a, cp.psd_wrap(Q)) / 2 - cp.sum(a), [a >= 0, a <= 1, a @ y == 0]


@pytest.mark.parametrize("method", ["solve", "fit"])
@pytest.mark.parametrize(
    "write",
    [
        stacked_for_a_qp_solver,
        one_constraint_for_each_class,
        a_mean_and_a_small_penalty,
        labels_the_other_way_round,
        labels_in_the_data,
        a_loop_with_a_slack_variable_for_each_point,
        the_dual_negated,
    ],
)
def test_the_soft_margin_as_people_write_it(write, method):
    objective, constraints = write()
    model = svm.Formulation(svm.training_set(X, y), cp.Minimize(objective), constraints)
    if (write, method) == (stacked_for_a_qp_solver, "fit"):
        model = model.dual()
        method = "solve"
    solution = getattr(model, method)()
    for field in "w", "b", "alpha", "dual_coef", "slack":
        assert_close(getattr(solution, field), getattr(BEST, field), 1e-5)
    assert solution.points().role.tolist() == BEST.points().role.tolist()
    assert model.certify(w=BEST.w, b=BEST.b, rtol=1e-5)
    assert not model.certify(w=BEST.w, b=-BEST.b)


def test_a_fixed_intercept_and_centred_targets_are_part_of_f():
    w = cp.Variable(3)
    fixed = soft_margin(lambda Z: Z @ w - 1.5, cp.sum_squares(w)).solve()
    assert_close(fixed.decision_function(NEW), NEW @ w.value - 1.5)

    t = X @ [1, -2, 3] + 40
    data, b = svm.training_set(X, t, task="regression"), cp.Variable()
    residuals = (t - t.mean()) / t.std() - X @ w - b
    scaled = svm.Formulation(data, cp.Minimize(cp.sum_squares(residuals))).solve()
    assert_close(scaled.predict(NEW), NEW @ [1, -2, 3] + 40)


def test_one_weight_vector_for_each_class_in_a_loop():
    labels = targets("crammer_singer", X, y)
    expected = VARIANTS["crammer_singer"](X, labels).solve()
    data = svm.training_set(X, labels, task="multiclass")
    k = len(data.classes)
    W, xi = cp.Variable((k, 3)), cp.Variable(len(y))
    margins = [
        (W[own] - W[j]) @ x >= (j != own) - xi[i]
        for i, (x, own) in enumerate(zip(X, data.y.astype(int), strict=True))
        for j in range(k)
    ]
    model = svm.Formulation(data, cp.Minimize(cp.sum_squares(W) / 2 + cp.sum(xi)), margins)
    assert_close(model.solve().w, expected.w, 1e-5)


def absent_models():
    w, b, c = cp.Variable(3), cp.Variable(), cp.Variable(3)
    data = svm.training_set(X, y, kernel=GAUSSIAN)
    f, g = data.function(), data.function(kernel=svm.Laplacian(1.0))
    linear = data.function(kernel=svm.Linear())
    return {
        "standardised": (lambda Z: (Z - X.mean(0)) / X.std(0) @ w + b, cp.sum_squares(w), None),
        "squashed": (lambda Z: np.tanh(Z) @ w + b, cp.sum_squares(w), None),
        "two features": (lambda Z: Z[:, :2] @ w[:2] + b, cp.sum_squares(w), None),
        "shifted": (lambda Z: f(Z - 1), f.squared_norm, data),
        "semiparametric": (lambda Z: f(Z) + Z @ c, f.squared_norm + cp.sum_squares(c), data),
        "waves": (lambda Z: f(Z) + np.sin(Z) @ c, f.squared_norm + cp.sum_squares(c), data),
        "two kernels": (lambda Z: f(Z) - 2 * g(Z), f.squared_norm + g.squared_norm, data),
        "and a linear one": (
            lambda Z: f(Z) + linear(Z),
            f.squared_norm + linear.squared_norm,
            data,
        ),
        "by group": (lambda Z: f(Z) + (Z[:, 0] > 1) * b, f.squared_norm + b**2, data),
    }


@pytest.mark.parametrize("name", absent_models())
def test_a_model_that_is_not_proved_is_absent_until_it_is_declared(name):
    score, penalty, data = absent_models()[name]
    solution = soft_margin(score, penalty, data).solve()
    assert solution.certificate
    assert solution.values
    assert solution.w is None
    assert np.isnan(solution.b)
    assert "There is no model" in str(solution)
    with pytest.raises(svm.InputError, match="predict=lambda Z"):
        pickle.loads(pickle.dumps(solution)).predict(NEW)

    model = soft_margin(score, penalty, data, predict=score)
    declared = model.solve()
    expected = score(NEW).value
    f = declared.decision_function(X)
    assert_close(declared.slack, np.maximum(1 - y * f, 0))
    assert (declared.alpha[y * f > 1 + 1e-6] == 0).all()
    assert declared.alpha[y * f < 1 - 1e-6] == pytest.approx(1)
    assert (declared.w is not None) == (name in ("standardised", "two features"))
    if declared.w is not None:
        assert_close(NEW @ declared.w + declared.b, expected, 1e-12)

    for other in model.dual().solve(), model.subject_to().fit():
        assert_close(other.decision_function(NEW), expected, 1e-4)
    changed = model.plus(more=10 * penalty).solve()
    assert_close(changed.decision_function(NEW), score(NEW).value, 1e-9)
    assert np.abs(changed.decision_function(NEW) - expected).max() > 0.01
    assert_close(copy.deepcopy(declared).decision_function(NEW), expected, 1e-9)

    if name in ("squashed", "waves", "by group"):
        with pytest.raises(pickle.PicklingError, match="is not linear in the rows"):
            pickle.dumps(declared)
    else:
        stored = pickle.dumps(declared)
        assert b"cvxpy" not in stored
        assert_close(pickle.loads(stored).decision_function(sparse.csr_array(NEW)), expected, 1e-9)


def test_a_feature_that_tells_the_classes_apart_is_no_margin():
    rows = np.array([[-3], [-2], [-1], [1], [2], [4.0]])
    data, c = svm.training_set(rows, rows[:, 0] > 0, kernel=GAUSSIAN), cp.Variable(1)
    f = data.function()
    for feature in np.sign, np.tanh:
        model = soft_margin(lambda Z, g=feature: f(Z) + g(Z) @ c, f.squared_norm + c[0] ** 2, data)
        with pytest.raises(svm.InputError, match="enters the loss"):
            model.solve().predict(rows)


@pytest.mark.parametrize("relation", ["==", "<="])
def test_a_term_that_reaches_the_loss_through_another_variable(relation):
    data, m, c = svm.training_set(X, y), cp.Variable(len(y)), cp.Variable(3)
    f = data.function()
    margins = cp.multiply(y, f(X))
    losses = cp.pos(1 - m - cp.multiply(y, np.sin(X) @ c))
    objective = cp.Minimize(f.squared_norm + cp.sum_squares(c) + cp.sum(losses))
    model = svm.Formulation(data, objective, [m == margins if relation == "==" else m <= margins])
    with pytest.raises(svm.InputError, match="enters the loss"):
        model.solve().predict(X)


def test_a_rule_keeps_its_parameters_and_leaves_the_variables_alone():
    w, b, t = cp.Variable(3), cp.Variable(), cp.Parameter(value=2.0)
    score = lambda Z: np.tanh(Z) @ w + b  # noqa: E731
    solution = soft_margin(score, cp.sum_squares(w), predict=lambda Z: t * score(Z)).solve()
    expected = 2 * score(NEW).value
    t.value, w.value = 5.0, np.ones(3)
    assert_close(solution.decision_function(NEW), expected, 1e-12)
    assert (t.value, w.value.tolist()) == (5, [1, 1, 1])
    solution.values[next(iter(solution.values))][...] = 7
    assert not any((value == 7).any() for value in solution.values.values())


def test_a_rule_that_is_clipped_far_from_the_data_is_not_taken_for_affine():
    w, b = cp.Variable(3), cp.Variable()
    score = lambda Z: np.clip(Z, -100, 100) @ w + b  # noqa: E731
    solution = soft_margin(score, cp.sum_squares(w), predict=score).solve()
    assert solution.w is None
    assert_close(solution.decision_function(1e3 * NEW), score(1e3 * NEW).value, 1e-12)


def test_a_rule_that_is_wrong_is_refused_at_once():
    w, b = cp.Variable(3), cp.Variable()
    for predict, message in [
        (X @ w + b, "must be a function"),
        (lambda Z: Z @ np.ones(3), "returned a ndarray"),
        (lambda Z: X @ w + b, "one value, or one row of values, for each"),
        (lambda Z: cp.multiply(y, Z @ w), "any number of rows"),
        (lambda Z: Z @ w + cp.Variable(name="stray"), "the variable stray"),
    ]:
        with pytest.raises(svm.InputError, match=message):
            soft_margin(lambda Z: Z @ w + b, cp.sum_squares(w), predict=predict)


@pytest.mark.parametrize("method", ["solve", "fit"])
@pytest.mark.parametrize(
    ("wrong", "broken"),
    [
        (lambda s: {"b": -s.b}, "w and b|predictions"),
        (lambda s: {"b": s.b + 0.05}, "w and b|predictions"),
        (lambda s: {"w": 2 * s.w, "b": 2 * s.b}, "w and b|predictions"),
        (lambda s: {"beta": s.dual_coef}, "w and b|predictions"),  # which ignores the signs
        (lambda s: {"xi": s.slack[::-1]}, "slack"),
        (lambda s: {"xi": 1.1 * s.slack}, "slack"),
        (lambda s: {"alpha": 2 * s.alpha}, "alpha"),
    ],
)
def test_a_wrong_recover_breaks_the_certificate(wrong, broken, method):
    model = signs(X * [1, -1, 1], y)
    right, parts = model.solve(), (model.data, model.problem.objective, model.constraints)
    fine = {"w": right.w, "b": right.b, "alpha": right.alpha, "xi": right.slack}
    assert getattr(svm.Formulation(*parts, recover=lambda: fine), method)().certificate
    with pytest.raises(svm.SolveError) as caught:
        getattr(svm.Formulation(*parts, recover=lambda: wrong(right)), method)()
    assert any(name.removeprefix("model: ") in broken for name in caught.value.certificate.broken)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN])
@pytest.mark.parametrize(
    ("owner", "name", "spoil", "broken"),
    [
        (proved.ScoreProof, "intercept", lambda b: -b, "predictions"),
        (loss.Loss, "multipliers_on_f", lambda coef: 2 * coef, "alpha"),
        (recover, "xi_from_f", lambda xi: xi + 0.01, "slack"),
        (fields, "_fields", lambda f: f._replace(b=f.b + 0.01), "w and b"),
        (fields, "_fields", lambda f: f._replace(dual_coef=f.dual_coef[::-1]), "alpha"),
        (fields, "_fields", lambda f: f._replace(f=1.01 * f.f), "predictions"),
    ],
)
def test_a_slip_of_our_own_breaks_the_certificate(monkeypatch, owner, name, spoil, broken, kernel):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: spoil(right(*args)))
    with pytest.raises(svm.SolveError, match=f"model: {broken}"):
        hinge(X, y, kernel=kernel).solve()


def test_a_slip_in_a_slack_variable_breaks_the_certificate(monkeypatch):
    right = roles.Roles.least_slack
    monkeypatch.setattr(roles.Roles, "least_slack", lambda *args: right(*args) / 2)
    with pytest.raises(svm.SolveError, match="model: slack"):
        signs(X, y).solve()


def test_a_recover_may_choose_another_optimal_intercept():
    data, w, b = svm.training_set([[-1], [2]], [0, 1]), cp.Variable(1), cp.Variable()
    penalty = 10 * cp.sum_squares(w)  # w = 0.3, and any b in [−0.7, 0.4]
    chosen = soft_margin(lambda Z: Z @ w + b, penalty, data, recover=lambda: {"b": 0.25})
    assert chosen.solve().b == 0.25
    with pytest.raises(svm.SolveError, match="model: "):
        soft_margin(lambda Z: Z @ w + b, penalty, data, recover=lambda: {"b": 0.5}).solve()


def test_what_only_recover_gives_is_said_to_be_unchecked():
    w, b = cp.Variable(3), cp.Variable(name="b")
    score = lambda Z: Z / X.std(0) @ w + b  # noqa: E731
    model = soft_margin(score, cp.sum_squares(w), recover=lambda: {"w": w.value / X.std(0)})
    solution = model.solve()
    assert_close(solution.decision_function(NEW), score(NEW).value)
    assert "covered by no condition: b, w" in str(solution)


def test_values_of_a_built_in():
    for solution in svm.soft_margin_primal(X, y).solve(), svm.soft_margin_primal(X, y).fit():
        assert solution.values.keys() == {"w", "b", "xi"}
        assert_close(solution.values["xi"], BEST.slack)
    assert_close(
        svm.kernel_dual(X, y, kernel=GAUSSIAN).fit().values["alpha"],
        svm.fit(X, y, kernel=GAUSSIAN).alpha,
    )
