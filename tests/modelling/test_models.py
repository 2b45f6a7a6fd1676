"""A model is declared, or proved, or absent, and the certificate covers it."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
import spellings
from problems import assert_close, blobs
from scipy import sparse
from variants import VARIANTS, targets

import svm_cvx as svm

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
@pytest.mark.sampled(10)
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
@pytest.mark.sampled(6)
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
@pytest.mark.sampled(4)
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


def test_values_of_a_built_in():
    for solution in svm.soft_margin_primal(X, y).solve(), svm.soft_margin_primal(X, y).fit():
        assert solution.values.keys() == {"w", "b", "xi"}
        assert_close(solution.values["xi"], BEST.slack)
    assert_close(
        svm.kernel_dual(X, y, kernel=GAUSSIAN).fit().values["alpha"],
        svm.fit(X, y, kernel=GAUSSIAN).alpha,
    )


@pytest.mark.parametrize("method", ["solve", "fit"])
@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN])
@pytest.mark.parametrize("ridge", [1e-10, 1e-6, 0.5])
@pytest.mark.sampled(5)
def test_a_dual_with_a_ridge_on_its_diagonal(ridge, kernel, method):
    a, Q = cp.Variable(len(y), nonneg=True), np.outer(y, y) * kernel(X) + ridge * np.eye(len(y))
    objective = cp.Maximize((cp.sum(a) - cp.quad_form(a, cp.psd_wrap(Q)) / 2) / 7)
    constraints = [y @ a == 0] + [a <= 1] * (ridge < 0.5)
    model = svm.Formulation(svm.training_set(X, y, kernel=kernel), objective, constraints)
    same = svm.kernel_dual if ridge < 0.5 else svm.formulations.squared_hinge_dual
    solution, expected = getattr(model, method)(), same(X, y, kernel=kernel).solve()
    assert_close(solution.decision_function(NEW), expected.decision_function(NEW), 1e-4)
    assert_close(solution.alpha, expected.alpha, 1e-4)


THREE = np.digitize(X[:, 0], [0.3, 1.2])


@pytest.mark.parametrize(
    ("code", "is_proved"),
    [
        (2 * np.eye(3) - 1, True),
        (2 * np.eye(3)[[2, 0, 1]] - 1, False),  # the classes in another order
        (1 - 2 * np.eye(3), False),
        (np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1]]), False),  # a column for each pair
    ],
)
def test_columns_must_be_the_classes(code, is_proved):
    W, b = cp.Variable((3, 3)), cp.Variable((1, 3))
    loss = cp.sum(cp.pos(1 - cp.multiply(code[THREE], X @ W + b)))
    data = svm.training_set(X, THREE, task="multiclass")
    solution = svm.Formulation(data, cp.Minimize(cp.sum_squares(W) / 2 + loss)).solve()
    assert (solution.w is not None) == is_proved
    assert is_proved or "order of data.classes" in str(solution)


def test_thresholds_and_known_offsets_are_not_dropped():
    w, b, t = cp.Variable(3), cp.Variable(), cp.Variable(2)
    sides = [np.where(k < THREE, 1, -1) for k in (0, 1)]
    loss = sum(cp.sum(cp.pos(1 - cp.multiply(s, X @ w - t[k]))) for k, s in enumerate(sides))
    data = svm.training_set(X, THREE, task="regression")
    ordinal = svm.Formulation(data, cp.Minimize(cp.sum_squares(w) + loss))
    offset = soft_margin(lambda Z: Z @ w + b + np.sin(Z[:, 0]) / 2, cp.sum_squares(w))
    for model in ordinal, offset:
        assert "There is no model" in str(model.solve())
    margins = cp.multiply(y, X @ w + b) >= 1 + np.sin(X[:, 0]) / 2 - cp.Variable(24, bounds=[0, 9])
    own = svm.Formulation(svm.training_set(X, y), cp.Minimize(cp.sum_squares(w)), [margins])
    assert "read as its margin" in str(own.solve())


@pytest.mark.parametrize("radii", [np.full((24, 3), 0.1), np.abs(np.sin(X)) / 5])
def test_a_robust_margin_that_is_linear_in_w(radii):
    w, b = cp.Variable(3, nonneg=True), cp.Variable()
    losses = cp.pos(1 - cp.multiply(y, X @ w + b) + radii @ w)
    objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(losses))
    solution = svm.Formulation(svm.training_set(X, y), objective).solve()
    assert_close(solution.decision_function(NEW), (NEW @ w + b).value, 1e-12)


def test_hard_constraints_have_no_slack():
    rows, labels = blobs(apart=3)
    w, b, height = cp.Variable(3), cp.Variable(), cp.Variable()
    constraints = [cp.multiply(labels, 0.01 * rows @ w + b) >= height, cp.norm(w) <= 1]
    data = svm.training_set(0.01 * rows, labels)
    assert not svm.Formulation(data, cp.Maximize(height), constraints).solve().slack.any()


def test_a_rule_that_changes_later_is_refused():
    w, b, scale = cp.Variable(3), cp.Variable(), 1
    score = lambda Z: np.tanh(scale * Z) @ w + b  # noqa: E731
    solution = soft_margin(score, cp.sum_squares(w), predict=score).solve()
    scale = 2
    with pytest.raises(svm.InputError, match="has changed since"):
        solution.predict(X)


def test_a_rule_that_singles_out_a_value_is_not_taken_for_affine():
    w, b = cp.Variable(3), cp.Variable()
    score = lambda Z: np.where(Z + 999 == 0, 0, Z) @ w + b  # noqa: E731
    solution = soft_margin(score, cp.sum_squares(w), predict=score).solve()
    assert solution.decision_function([[-999, -999, -999]]) == pytest.approx(float(b.value))
