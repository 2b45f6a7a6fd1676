"""Whatever is certified has the true value, however the problem is shifted, scaled or stopped.

`python tests/modelling/test_zero_scale.py 0 1000` draws more problems than the tests do.
"""

import sys
from collections import Counter

import cvxpy as cp
import numpy as np
import pytest

import svm_cvx as svm

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

# Each is least at e = its bound, over e ≥ that bound: the function of e, and the bound.
INCREASING = {
    "exp": (lambda e: cp.sum(cp.exp(e)), -40),
    "steep exp": (lambda e: cp.sum(cp.exp(100 * e)), -0.25),
    "exp at 0": (lambda e: cp.sum(cp.exp(e)), 0),
    "exp of a square": (lambda e: cp.exp(cp.sum_squares(e)), 1),
    "logistic": (lambda e: cp.sum(cp.logistic(e)), -30),
    "log_sum_exp": (cp.log_sum_exp, 1),
    "linear": (cp.sum, 1),
    "square": (cp.sum_squares, 1),
    "quad_form": (lambda e: cp.quad_form(e, np.array([[2.0, 1], [1, 2]])), 1),
    "quad_over_lin": (lambda e: cp.quad_over_lin(e, 3), 1),
    "huber": (lambda e: cp.sum(cp.huber(e)), 0.5),
    "power 1.5": (lambda e: cp.sum(cp.power(e, 1.5)), 1),
    "power 16": (lambda e: cp.sum(cp.power(e, 16)), 0.125),
    "pos": (lambda e: cp.sum(cp.pos(e)), 1),
    "max": (cp.max, 1),
    "sum_largest": (lambda e: cp.sum_largest(e, 1), 1),
    "norm1": (cp.norm1, 1),
    "norm2": (cp.norm2, 1),
    "norm_inf": (cp.norm_inf, 1),
    "pnorm": (lambda e: cp.pnorm(e, 3), 1),
    "entr": (lambda e: -cp.sum(cp.entr(e)), 2),
    "kl_div": (lambda e: cp.sum(cp.kl_div(e, 1)), 2),
    "inv_pos": (lambda e: cp.sum(cp.inv_pos(100 - e)), 1),
    "log": (lambda e: -cp.sum(cp.log(2 - e)), 1.5),
    "sqrt": (lambda e: -cp.sum(cp.sqrt(2 - e)), 1),
    "geo_mean": (lambda e: -cp.geo_mean(2 - e), 1),
    "lambda_max": (lambda e: cp.lambda_max(cp.diag(e)), 1),
    "sigma_max": (lambda e: cp.sigma_max(cp.diag(e)), 1),
    "normNuc": (lambda e: cp.normNuc(cp.diag(e)), 1),
    "log_det": (lambda e: -cp.log_det(cp.diag(2 - e)), 1.5),
}
OPTIONS = [{}, {"max_iter": 2}, {"max_iter": 5}, {"solver": "SCS", "max_iters": 50}]


def outcome(seed):
    rng = np.random.default_rng(seed)
    function, bound = list(INCREASING.values())[seed % len(INCREASING)]
    weight, shift = rng.choice([1e-25, 1e-12, 1, 1e17]), rng.choice([0, 100, 1e6, 1e10])
    x, z = cp.Variable(2), cp.Variable(2)
    e, constraints = [
        (x - shift, [x >= shift + bound]),
        (x - z, [x >= shift + bound, z <= shift]),
        (x - z, [x - z >= bound, z >= shift]),
    ][rng.integers(3)]
    model = svm.from_cvxpy(cp.Problem(cp.Minimize(weight * function(e)), constraints))
    try:
        value = model.solve(**OPTIONS[rng.integers(len(OPTIONS))]).objective
    except svm.SolveError:
        return "refused"
    optimum = weight * function(cp.Constant(np.full(2, float(bound)))).value
    return "right" if abs(value - optimum) <= 2e-6 * abs(optimum) else f"wrong at seed {seed}"


def test_what_is_certified_has_the_true_value():
    assert set(map(outcome, range(len(INCREASING)))) == {"right", "refused"}


def svm_outcome(seed):
    """A soft margin in the variable w + shift, through `fit()` or `solve()`."""
    rng = np.random.default_rng(seed)
    weight, shift = rng.choice([1e-25, 1e-12, 1, 1e17]), rng.choice([0, 100, 1e6, 1e9])
    X, y, C = rng.integers(-9, 9, (8, 2)), np.tile([1, -1], 4), rng.choice([1e-9, 1, 1e9])
    w, b = cp.Variable(2), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ (w - shift) + b)))
    objective = cp.Minimize(weight * (cp.sum_squares(w - shift) / 2 + C * loss))
    model = svm.Formulation(svm.training_set(X, y), objective, {})
    try:
        value = (model.fit(tol=1e-6) if seed % 4 else model.solve(max_iter=4)).objective
    except svm.SolveError:
        return "refused"
    optimum = weight * svm.soft_margin_primal(X, y, C=C).solve().objective
    return "right" if abs(value - optimum) <= 2e-6 * optimum else f"wrong at seed {seed}"


def test_a_shifted_svm_is_not_taken_for_0():
    assert set(map(svm_outcome, range(8))) == {"right", "refused"}


@pytest.mark.parametrize("method", ["solve", "fit"])
@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=1), svm.Polynomial(2)])
@pytest.mark.parametrize("C", [1e-3, 1, 1e3])
@pytest.mark.sampled(8)
def test_points_that_an_unpenalised_term_separates_cost_nothing(C, kernel, method):
    X, y = svm.datasets.separable(20)
    data = svm.training_set(X, y, C, kernel=kernel)
    f, c = data.function(), cp.Variable(2)
    loss = data.C @ cp.pos(1 - cp.multiply(data.y, f(X) + X @ c))
    objective = cp.Minimize(f.squared_norm / 2 + loss)
    solution = getattr(svm.Formulation(data, objective, predict=lambda Z: f(Z) + Z @ c), method)()
    assert abs(solution.objective) < 1e-10 * C
    assert (solution.predict(X) == y).all()


x, z = cp.Variable(), cp.Variable(2)


@pytest.mark.parametrize(
    ("objective", "constraints", "options", "optimum"),
    [
        (np.exp(40) * cp.exp(x), [x >= -40], {}, 1),
        (1e6 * cp.exp(z[0] - z[1]), [z[0] >= 100, z[1] <= 120], {"solver": "SCS"}, 1e6 / np.e**20),
        (cp.exp(z[0] - z[1]), [z[0] >= 100, z[1] <= 100], {"max_iter": 2}, 1),
    ],
)
def test_a_large_exponent_does_not_make_a_value_pass_for_0(
    objective, constraints, options, optimum
):
    try:
        solution = svm.from_cvxpy(cp.Problem(cp.Minimize(objective), constraints)).solve(**options)
    except svm.SolveError:
        return
    assert solution.objective == pytest.approx(optimum)


@pytest.mark.parametrize("budget", [1e-4, 1, 1e4, 1e6])
def test_a_portfolio_without_risk(budget):
    rng = np.random.default_rng(1)
    mean, covariance, w = rng.uniform(0.5, 1.5, 8), np.cov(rng.normal(size=(8, 5))), cp.Variable(8)
    constraints = [cp.sum(w) == budget, w >= 0, mean @ w >= 1.1 * budget]
    problem = cp.Problem(cp.Minimize(cp.quad_form(w, covariance)), constraints)
    assert abs(svm.from_cvxpy(problem).solve().objective) <= 1e-12 * budget**2


def test_the_dual_of_a_sum_of_squares_bound_of_0():
    Q = cp.Variable((3, 3), PSD=True)  # x⁴ − 2x² + 1 − bound is a sum of squares
    coefficients = [Q[0, 0] + x, 2 * Q[0, 1], 2 * Q[0, 2] + Q[1, 1], 2 * Q[1, 2], Q[2, 2]]
    constraints = [c == k for c, k in zip(coefficients, [1, 0, -2, 0, 1], strict=True)]
    dual = svm.from_cvxpy(cp.Problem(cp.Maximize(x), constraints)).dual()
    assert dual.solve().objective == pytest.approx(0, abs=1e-10)


if __name__ == "__main__":
    for draw in outcome, svm_outcome:
        print(Counter(map(draw, range(*map(int, sys.argv[1:])))))
