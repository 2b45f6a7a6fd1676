"""The hard-margin primal, the soft-margin primal, the representer primal and the dual."""

import math
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from problems import LINE, SOFT, TRIANGLE, assert_close, blobs, bundled, ways_to_state
from scipy import sparse
from sklearn.svm import SVC

import svm_cvx as svm
from svm_cvx.formulations import hull_dual


@pytest.mark.parametrize("state", ways_to_state(*TRIANGLE, C=math.inf))
def test_the_hard_margin_derived_by_hand(state):
    # The three active rows give b = −1, 4w₁ + b = 1 and 2w₂ + b = 1.
    solution = state().solve()
    assert_close(solution.w, [0.5, 1], 1e-12)
    assert solution.b_interval == pytest.approx((-1, -1))
    assert_close(solution.alpha, [5 / 8, 0, 1 / 8, 1 / 2, 0], 1e-12)
    assert solution.support.tolist() == [0, 2, 3]
    assert solution.margin == pytest.approx(2 / math.sqrt(5))
    assert not solution.slack.any()


@pytest.mark.parametrize("state", SOFT)
def test_the_soft_margin_derived_by_hand(state):
    table = state(*LINE).solve().points()
    assert table.role.tolist() == ["inactive", "free", "bounded", "bounded", "free", "inactive"]
    assert_close(table.slack, [0, 0, 1.5, 1, 0, 0], 1e-12)
    assert_close(table.functional_margin, [1.5, 1, -0.5, 0, 1, 3], 1e-12)
    assert_close(table.geometric_margin, [3, 2, -1, 0, 2, 6], 1e-12)


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "iris"])
@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=3)])
def test_strong_duality_on_real_data(name, kernel):
    X, y = bundled(name)
    check = svm.cross_check(X[:300], y[:300], kernel=kernel, rtol=1e-8)
    assert check, check
    assert check.gap < 1e-8


@pytest.mark.parametrize("C", [1, math.inf])
@pytest.mark.parametrize("name", ["breast_cancer", "wine"])
def test_unscaled_real_data(name, C):
    check = svm.cross_check(*bundled(name, standardise=False), C=C)
    assert check, check


@pytest.mark.parametrize("state", SOFT)
@pytest.mark.parametrize("C", [0.5, math.inf])
def test_problem_is_the_textbook_one_in_the_callers_units(state, C):
    X, y = blobs(apart=0.8 if C < 1 else 4)
    formulation = state(3 * X + 10, y, C=C)
    solution = formulation.solve()
    written = {name: variable.value for name, variable in formulation.variables.items()}
    assert formulation.problem.objective.value == pytest.approx(solution.objective)
    assert max(np.max(c.violation()) for c in formulation.problem.constraints) < 1e-9

    assert formulation.problem.solve(cp.CLARABEL) == pytest.approx(solution.objective, rel=1e-6)
    for name in written.keys() - {"beta"}:
        np.testing.assert_allclose(formulation.variables[name].value, written[name], atol=1e-3)
    for name, multiplier in solution.multipliers.items():
        np.testing.assert_allclose(formulation.constraints[name].dual_value, multiplier, atol=1e-3)


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP", "SCS", "HIGHS"])
def test_the_multiplier_of_the_balance_is_plus_b(solver):
    dual = svm.kernel_dual(*LINE)
    dual.problem.solve(solver)
    assert dual.constraints["balance"].dual_value == pytest.approx(-1.5, abs=1e-2)


@pytest.mark.parametrize("solver", ["CLARABEL", "OSQP", "SCS", "highs"])
@pytest.mark.parametrize("standardise", [True, False])
@pytest.mark.sampled(5)
def test_every_solver_agrees_or_is_not_certified(solver, standardise):
    X, y = bundled("wine", standardise)
    optimum = svm.soft_margin_primal(X, y).solve().objective
    check = svm.cross_check(X, y, solver=solver)
    for name, solution in check.solutions.items():
        if solution.certificate:
            assert solution.objective == pytest.approx(optimum, rel=1e-6)
        else:
            assert "NOT certified" in check.failures[name]
            assert not check
    assert check or not standardise


def test_a_solver_stopped_early_is_loud():
    with pytest.raises(svm.SolveError, match="NOT certified") as caught:
        svm.kernel_dual(*blobs()).solve(max_iter=2)
    assert not caught.value.certificate
    assert caught.value.solution.certificate is caught.value.certificate


def test_the_soft_margin_is_the_hard_one_once_C_reaches_the_largest_alpha():
    X, y = blobs(apart=3)
    hard = svm.hard_margin_primal(X, y).solve()
    for factor in 1, 10:
        assert_close(svm.kernel_dual(X, y, C=factor * hard.alpha.max()).solve().w, hard.w, 1e-9)
    assert (
        svm.kernel_dual(X, y, C=0.9 * hard.alpha.max()).solve().objective < hard.objective * 0.999
    )


def test_the_quadratic_dual_is_the_linear_primal_on_the_feature_map():
    X, y = blobs()
    products = np.einsum("ni,nj->nij", X, X).reshape(len(X), -1)
    for kernel in svm.Polynomial(2), lambda X, Z: (X @ Z.T) ** 2:
        check = svm.compare(
            svm.kernel_dual(X, y, kernel=kernel), svm.soft_margin_primal(products, y)
        )
        assert check, check
        assert check.differences["decision values"].distance < 1e-9


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (svm.Linear(), {"kernel": "linear"}),
        (svm.Gaussian(gamma=0.3), {"gamma": 0.3}),
        (svm.Polynomial(3, 0.5, 1), {"kernel": "poly", "gamma": 0.5, "coef0": 1}),
    ],
)
def test_agreement_with_scikit_learn(kernel, options):
    (X, y), (new, _) = blobs(), blobs(1)
    weights = np.linspace(0.5, 2, len(y))
    peer = SVC(C=2, tol=1e-10, **options).fit(X, y, sample_weight=weights)
    for state in ways_to_state(X, y, 2, kernel, weights):
        solution = state().solve()
        assert_close(solution.decision_function(new), peer.decision_function(new), 1e-4)
        assert solution.support.tolist() == sorted(peer.support_)
        assert solution.b == pytest.approx(peer.intercept_[0], abs=1e-4)


@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=2), svm.Laplacian(0.5)])
@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, pd.DataFrame, sparse.csr_matrix, sparse.coo_array]
)
def test_any_container_and_any_labels(form, kernel):
    X, y = blobs(n=20)
    X[X < 0] = 0
    original = X.copy()
    expected = svm.kernel_dual(X, y, kernel=kernel).solve()
    for state in ways_to_state(form(X), pd.Series(np.where(y > 0, "yes", "no")), kernel=kernel):
        solution = state().solve()
        assert_close(solution.decision_function(form(X)), expected.decision_function(X), 1e-9)
        assert ((solution.predict(X) == "yes") == (expected.predict(X) > 0)).all()
    np.testing.assert_array_equal(X, original)


def test_large_sparse_rows_with_a_dense_offset_column():
    rng = np.random.default_rng(0)
    X = (rng.random((150, 900)) < 0.02) * 1.0
    X[:, 0] = 1.7e9 + rng.integers(0, 3, 150)
    y = rng.integers(0, 2, 150)
    expected = svm.kernel_dual(X - X[0], y, C=0.1).solve()
    for state in svm.soft_margin_primal, svm.kernel_dual:
        solution = state(sparse.csr_array(X), y, C=0.1).solve()
        assert_close(
            solution.decision_function(sparse.csr_array(X)),
            expected.decision_function(X - X[0]),
            1e-9,
        )


@pytest.mark.parametrize("state", SOFT)
def test_C_as_a_parameter(state):
    C = cp.Parameter(nonneg=True)
    formulation = state(*LINE, C=C, sample_weight=[2] * 6)
    assert formulation.problem.is_dpp()
    with pytest.raises(svm.InputError, match="without a value"):
        formulation.solve()
    for value in 0.01, 0.5:
        C.value = value
        expected = state(*LINE, C=2 * value).solve().objective
        assert formulation.solve().objective == pytest.approx(expected)
        assert formulation.problem.solve(cp.CLARABEL) == pytest.approx(expected, rel=1e-6)


def test_a_formulation_keeps_its_own_copy_of_the_data():
    X, y = TRIANGLE[0].copy(), TRIANGLE[1]
    primal = svm.hard_margin_primal(X, y)
    X *= 2
    assert primal.solve().objective == pytest.approx(0.625)


def test_the_linear_dual_forms_no_square_matrix():
    X, y = blobs(n=6000)
    tracemalloc.start()
    solution = svm.kernel_dual(X, y).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certificate
    assert peak < 6000**2  # less than a byte per pair


def test_precomputed_with_a_zero_weight():
    (X, y), (new, _), kernel = blobs(), blobs(1), svm.Gaussian(sigma=1)
    weights = np.arange(len(y)) % 3
    expected = svm.kernel_dual(X, y, kernel=kernel, sample_weight=weights).solve()
    for state in ways_to_state(kernel(X, X), y, 1, svm.Precomputed(), weights):
        solution = state().solve()
        assert_close(solution.decision_function(kernel(new, X)), expected.decision_function(new))
        assert_close(solution.slack, expected.slack)


def test_a_kernel_that_is_definite_only_where_the_dual_needs_it():
    X, y = blobs()

    def minus_half_squared_distance(X, Z):
        return -((X[:, None] - Z) ** 2).sum(axis=2) / 2

    linear = svm.soft_margin_primal(X, y).solve()
    for state in ways_to_state(X, y, kernel=minus_half_squared_distance):
        assert_close(state().solve().decision_function(X + 1), linear.decision_function(X + 1))
        assert state().problem.solve(cp.CLARABEL) == pytest.approx(linear.objective, rel=1e-6)


def test_the_hull_weights_give_the_nearest_points():
    formulation = hull_dual(*TRIANGLE)
    solution = formulation.solve()
    assert_close(formulation.variables["lambda"].value, [1, 0, 0.2, 0.8, 0])
    assert formulation.problem.solve(cp.CLARABEL) == pytest.approx((2 * solution.margin) ** 2)
    for name, multiplier in solution.multipliers.items():
        np.testing.assert_allclose(formulation.constraints[name].dual_value, multiplier, atol=1e-5)
