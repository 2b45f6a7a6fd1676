"""Right, or loud."""

import math

import numpy as np
import pytest
from problems import (
    LINE,
    SOFT,
    TRIANGLE,
    assert_as_expected,
    assert_close,
    blobs,
    extreme,
    ways_to_state,
)
from scipy.stats import special_ortho_group

import svm_cvx as svm
from svm_cvx.datasets.rational_solver import exact_optimum
from svm_cvx.testing import cases


@pytest.mark.parametrize("case", cases())
@pytest.mark.sampled(11)
def test_every_case_through_every_formulation(case):
    for state in ways_to_state(case.X, case.y, **case.options):
        if case.error:
            with pytest.raises(case.error):
                state().solve()
            continue
        solution = state().solve()
        assert_as_expected(solution, case)


def test_extreme_tiny_problems_against_rational_arithmetic(all_cases):
    uncertified, count = 0, 150 if all_cases else 15
    for seed in range(count):
        X, y, C = extreme(seed, 6, 3)
        exact = exact_optimum(X.tolist(), y, C)
        for state in SOFT:
            try:
                solution = state(X, y, C=C).solve()
            except svm.NotSeparableError:
                assert exact is None, seed
            except svm.SolveError:
                uncertified += 1
            else:
                assert solution.certificate.dual <= exact.objective <= solution.certificate.primal
                assert solution.objective == pytest.approx(float(exact.objective), rel=1e-6, abs=0)
                # w matters through the decision values, so measure it on the rows' differences.
                error = (X - X[0]) @ (solution.w - np.array(exact.w, float))
                assert np.abs(error).max() < 1e-6, seed
    assert uncertified <= 0.01 * count * len(SOFT)


def test_extreme_small_problems_cross_check(all_cases):
    failed = 0
    for seed in range(100 if all_cases else 15):
        X, y, C = extreme(seed, 40, 6)
        try:
            failed += not svm.cross_check(X, y, C=C)
        except svm.NotSeparableError as error:
            means = [error.weights[y == label] @ (X - X[0])[y == label] for label in (-1, 1)]
            assert (np.abs(means[0] - means[1]) <= 1e-12 * np.ptp(X, axis=0)).all()
    assert failed <= (1 if all_cases else 0)


@pytest.mark.parametrize("state", SOFT)
@pytest.mark.parametrize("C", [1e-20, 1e-12, 1e12, 1e20])
@pytest.mark.sampled(2)
def test_w_is_right_where_the_objective_cannot_see_it(state, C):
    X, y = blobs(3, n=7, d=2, apart=0.3)
    assert_close(state(X, y, C=C).solve().w, np.array(exact_optimum(X.tolist(), y, C).w, float))


@pytest.mark.parametrize("thickness", [1e-4, 1e-7])
def test_a_thin_margin_off_the_axes(thickness):
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    X = np.array([[0, -thickness], [-2, -1], [-1, thickness], [2, thickness], [1, 3]]) @ turn
    for state in ways_to_state(X, TRIANGLE[1], math.inf):
        assert state().solve().margin == pytest.approx(thickness, rel=1e-6)


@pytest.mark.parametrize(
    "kernel", [svm.Linear() + svm.Gaussian(sigma=1), 2.0 * svm.Linear(), svm.Laplacian(1e-9)]
)
def test_combined_kernels_under_a_large_offset(kernel):
    X, y = LINE
    expected = svm.kernel_dual(X, y, kernel=kernel).solve()
    for state in ways_to_state(X + 1.7e9, y, kernel=kernel):
        assert_close(state().solve().decision_function(X + 1.7e9), expected.decision_function(X))


def test_b_of_a_centred_kernel_belongs_to_the_callers_kernel():
    X, y = LINE[0] + 50, LINE[1]
    for kernel in svm.Linear() + svm.Gaussian(gamma=1e-4), svm.Polynomial(2, 0.01, 1):
        solution = svm.kernel_dual(X, y, kernel=kernel).solve()
        assert_close(kernel(X, X) @ solution.dual_coef + solution.b, solution.decision_function(X))


def test_a_contradictory_pair_under_a_huge_C():
    for state in ways_to_state([[-1], [1], [1], [4]], [0, 0, 1, 1], 1e10, svm.Gaussian(gamma=0.5)):
        assert_close(state().solve().decision_function([[-1], [4]]), [-1, 1])


def test_a_row_on_the_margin_with_alpha_zero_is_no_support_vector():
    X, y = np.array([[0, 0], [2, 0], [2, 1], [2, 5]]) / 3, [-1, 1, 1, 1]
    for state in ways_to_state(X, y, math.inf):
        assert state().solve().support.tolist() == [0, 1]


KERNELS = [svm.Linear(), svm.Gaussian(sigma=1.5)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("state", "options"),
    [(state, {}) for state in SOFT] + [(state, {"kernel": KERNELS[1]}) for state in SOFT[1:]],
)
@pytest.mark.sampled(3)
def test_what_must_not_matter(state, options, seed):
    rng = np.random.default_rng(seed)
    (X, y), (new, _) = blobs(seed, n=20), blobs(seed + 100, n=10)
    C = 10 ** rng.uniform(-2, 2)

    def f(X, y, new=new, C=C, **more):
        return state(X, y, C=C, **options, **more).solve().decision_function(new)

    expected, order = f(X, y), rng.permutation(len(y))
    turn, shift = special_ortho_group.rvs(3, random_state=seed), 1e4 * rng.normal(size=3)
    assert_close(f(X[order], y[order]), expected)
    assert_close(f(X + shift, y, new + shift), expected)
    assert_close(f(X @ turn, y, new @ turn), expected)
    assert_close(f(X, -y), -expected)
    if not options:
        s = 10 ** rng.uniform(-6, 6)
        assert_close(f(s * X, y, s * new, C / s**2), expected)
    counts = np.append([1, 2], rng.integers(0, 3, len(y) - 2))
    assert_close(f(X, y, sample_weight=counts), f(X.repeat(counts, axis=0), y.repeat(counts)))


def test_a_problem_beyond_float64_says_so():
    X, y = np.arange(12.0)[:, None], np.arange(12) % 2
    with pytest.raises(svm.SolveError, match="Rounding alone parts the bounds"):
        svm.kernel_dual(X, y, C=math.inf, kernel=svm.Gaussian(sigma=3.5)).solve()
