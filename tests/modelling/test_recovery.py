"""w, b and α come back right, however a statement is spelt."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from problems import SOFT, assert_close, blobs
from variants import hinge, signs

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx import recover

X, y = blobs(2)
X += 1.5
BEST = svm.fit(X, y)
GAUSSIAN = svm.Gaussian(gamma=0.3)


def dual(balance, objective=lambda D: cp.Maximize(D), name="alpha", key="balance"):
    data, a = svm.training_set(X, y), cp.Variable(len(y), name=name)
    w = X.T @ cp.multiply(y, a)
    stated = balance(a)
    constraints = stated if isinstance(stated, dict) else {key: stated}
    return svm.Formulation(
        data,
        objective(cp.sum(a) - cp.sum_squares(w) / 2),
        constraints | {"nonnegative": a >= 0, "box": a <= data.C},
        recover=lambda: {"w": w.value},
    )


@pytest.mark.parametrize(
    "balance",
    [
        lambda a: y @ a == 0,
        lambda a: -y @ a == 0,
        lambda a: cp.sum(a[y < 0]) == cp.sum(a[y > 0]),
        lambda a: cp.mean(cp.multiply(y, a)) == 0,
        lambda a: 1e3 * (y[None] @ a) + 7 == 7,
        lambda a: cp.Zero(a @ y),
        lambda a: cp.abs(y @ a) <= 0,
        lambda a: {"up": y @ a <= 0, "down": 2 * y @ a >= 0},
    ],
)
@pytest.mark.parametrize(("name", "key"), [("alpha", "balance"), ("a", "equality")])
def test_b_however_the_balance_is_written(balance, name, key):
    assert dual(balance, name=name, key=key).solve().b == pytest.approx(BEST.b, rel=1e-6)


@pytest.mark.parametrize("objective", [lambda D: cp.Minimize(-D), lambda D: cp.Maximize(D / 40)])
def test_b_however_the_objective_is_turned_or_scaled(objective):
    assert dual(lambda a: y @ a == 0, objective).solve().b == pytest.approx(BEST.b, rel=1e-6)


def test_b_of_a_one_class_dual_without_its_half():
    data = svm.training_set(X, None, kernel=GAUSSIAN, task="one-class")
    a = cp.Variable(40, name="alpha", nonneg=True)
    objective = cp.Minimize(cp.quad_form(a, data.gram, assume_PSD=True))
    constraints = {"total": cp.sum(a) == 13.2, "box": a <= 1}
    model = svm.Formulation(data, objective, constraints, recover=lambda: {"beta": a.value})
    expected = family.one_class_dual(X, nu=0.33, kernel=GAUSSIAN).solve()
    assert model.solve().b == pytest.approx(expected.b, rel=1e-6)


def primal(margin, name="b", key="margin"):
    w, b, xi = cp.Variable(3, name="w"), cp.Variable(name=name), cp.Variable(40, name="xi")
    objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi))
    constraints = {key: margin(w, b, xi), "slack": xi >= 0}
    return svm.Formulation(svm.training_set(X, y), objective, constraints)


@pytest.mark.parametrize(
    "margin",
    [
        lambda w, b, xi: cp.multiply(y, X @ w + b) >= 1 - xi,
        lambda w, b, xi: cp.multiply(y, X @ w - b) >= 1 - xi,
        lambda w, b, xi: 3 * xi + 3 * cp.multiply(w @ X.T + b / 5, y) - 3 >= 0,
        lambda w, b, xi: (y[:, None] * X) @ w + y * b >= 1 - xi,
    ],
)
@pytest.mark.parametrize(("name", "key"), [("b", "margin"), ("bias", "fit"), ("unit", "margin")])
def test_the_primal_however_it_is_written(margin, name, key):
    solution = primal(margin, name, key).solve()
    assert_close(solution.decision_function(X), BEST.decision_function(X))
    assert_close(solution.alpha, BEST.alpha)
    assert solution.points().role.tolist() == BEST.points().role.tolist()


def test_an_intercept_beside_rescaled_rows():
    hidden = primal(lambda w, b, xi: (2 * y[:, None] * X) @ (w / 2) + y * b >= 1 - xi, "offset")
    assert_close(hidden.solve().decision_function(X), BEST.decision_function(X))


@pytest.mark.parametrize("name", ["unit", "objective", "rho", "balance", "margin", "scores"])
def test_no_name_has_a_hidden_meaning(name):
    solution = svm.soft_margin_primal(X, y).subject_to(fixed=cp.Variable(name=name) == 2).solve()
    assert_close([*solution.w, solution.b, solution.objective], [*BEST.w, BEST.b, BEST.objective])


@pytest.mark.parametrize("turned", [False, True])
def test_multipliers_that_may_be_negative_stay_negative(turned):
    data, w, b = svm.training_set(X, y), cp.Variable(3, name="w"), cp.Variable(name="b")
    e = cp.Variable(40, name="e")
    sides = [cp.multiply(y, X @ w + b), 1 - e][:: -1 if turned else 1]
    objective = cp.Minimize(cp.sum_squares(w) / 2 + cp.sum_squares(e))
    least_squares = svm.Formulation(data, objective, {"margin": sides[0] == sides[1]})
    for formulation in least_squares, least_squares.dual():
        solution = formulation.solve()
        assert solution.alpha.min() < -0.1
        assert_close(solution.alpha, 2 * (1 - y * solution.decision_function(X)))
        assert_close(solution.dual_coef @ X, solution.w)
        assert len(solution.support) == 40


@pytest.mark.parametrize(
    "loss",
    [
        lambda f, xi: {"margin": cp.multiply(y[:, None], f) >= 1 - xi},
        lambda f, xi: {"fit": cp.multiply(y, f) >= 1 - cp.reshape(xi, (40, 1), order="C")},
        lambda f, xi: {"fit": cp.sum(cp.pos(1 - cp.multiply(y[:, None], f))) <= cp.sum(xi)},
    ],
)
def test_a_broadcast_to_n_by_n_is_refused(loss):
    data, xi = svm.training_set(X, y), cp.Variable(40, name="xi")
    f = data.function()
    with pytest.raises(svm.InputError, match=r"shape \(40, 40\)"):
        svm.Formulation(data, cp.Minimize(f.squared_norm + cp.sum(xi)), loss(f(X), xi))


def test_a_loss_on_all_pairs_is_no_such_broadcast():
    data = svm.training_set(X[:8], y[:8])
    f = data.function(intercept=False)
    column = cp.reshape(f(data.X), (8, 1), order="C")
    loss = cp.sum(cp.multiply(y[:8, None] > y[:8], cp.pos(1 - column + column.T)))
    assert svm.Formulation(data, cp.Minimize(f.squared_norm + loss), {}).solve().certificate


@pytest.mark.parametrize(
    "square", [lambda a, Q: a.T @ Q @ a, lambda a, Q: cp.quad_form(a, Q - 1e-6 * np.eye(40))]
)
def test_a_refused_quadratic_form_names_the_way_out(square):
    a = cp.Variable(40, name="alpha")
    with pytest.raises(svm.InputError, match="assume_PSD"):
        svm.Formulation(svm.training_set(X, y), cp.Minimize(square(a, X @ X.T - np.eye(40))), {})


@pytest.mark.parametrize("state", [*SOFT, signs, hinge, lambda X, y: signs(X, y).dual()])
def test_raw_values_and_dual_values_are_in_the_callers_units(state):
    formulation = state(30 * X + 1000, y)
    solution = pickle.loads(pickle.dumps(formulation.solve()))
    raw = solution.raw
    assert (raw.solver, raw.status) == ("CLARABEL", "optimal")
    assert raw.objective == pytest.approx(solution.objective, rel=1e-6)
    assert_close([*raw.w, raw.b], [*solution.w, solution.b], 1e-4)
    assert 0 < np.abs(raw.alpha - solution.alpha).max() < 1e-4  # it has the solver's noise
    ours = {name: c.dual_value for name, c in formulation.constraints.items()}
    formulation.problem.solve(cp.CLARABEL, tol_gap_rel=1e-11, tol_gap_abs=1e-11, tol_feas=1e-11)
    for name, constraint in formulation.constraints.items():
        np.testing.assert_allclose(ours[name], constraint.dual_value, rtol=1e-3, atol=1e-3)
        np.testing.assert_array_equal(ours[name], solution.multipliers[name])


def test_the_engine_has_no_raw_answer():
    assert BEST.raw is None


def test_a_student_recovers_each_side_from_the_other():
    w, b, xi = cp.Variable(3), cp.Variable(), cp.Variable(40)
    margin = cp.multiply(y, X @ w + b) >= 1 - xi
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), [margin, xi >= 0]).solve(
        cp.CLARABEL
    )
    alpha = recover.alpha_from_margin(margin.dual_value, y)
    assert_close(alpha, BEST.alpha, 1e-4)
    assert_close(recover.w_from_beta(recover.beta_from_alpha(alpha, y), X), BEST.w, 1e-4)
    assert_close(recover.xi_from_f(X @ w.value + b.value, y), BEST.slack, 1e-4)
    with pytest.raises(svm.InputError, match="label 0"):
        recover.beta_from_alpha(alpha, y > 0)
    with pytest.raises(svm.InputError, match="alpha"):
        recover.beta_from_alpha(cp.Variable(40).value, y)
