"""What must not matter, on enough rows that the engine does the work."""

import numpy as np
import pytest
from problems import assert_close, blobs
from scipy.stats import special_ortho_group

import svm_cvx as svm

pytestmark = [
    pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(gamma=0.3)], ids=repr),
    pytest.mark.parametrize(("seed", "n"), [(0, 600), (1, 1200), (2, 3500)]),
]


@pytest.fixture
def problem(seed, n):
    return *blobs(seed, n, d=4, apart=1.2), np.random.default_rng(seed)


def assert_same(first, X, second, Z, f_sign=1, objective_factor=1):
    assert second.objective == pytest.approx(objective_factor * first.objective, rel=2e-9)
    assert_close(f_sign * second.decision_function(Z), first.decision_function(X), 1e-4)


def test_row_order(problem, kernel):
    X, y, rng = problem
    reference = svm.fit(X, y, kernel=kernel)
    for order in rng.permutation(len(y)), np.argsort(y):
        assert_same(reference, X, svm.fit(X[order], y[order], kernel=kernel), X)


def test_translation(problem, kernel):
    X, y, rng = problem
    shift = np.round(1e6 * rng.normal(size=4))
    Z = X + shift
    X = Z - shift  # exactly the same points
    assert_same(svm.fit(X, y, kernel=kernel), X, svm.fit(Z, y, kernel=kernel), Z)


def test_rotation(problem, kernel):
    X, y, rng = problem
    Z = X @ special_ortho_group.rvs(4, random_state=rng)
    assert_same(svm.fit(X, y, kernel=kernel), X, svm.fit(Z, y, kernel=kernel), Z)


def test_swapped_labels(problem, kernel):
    X, y, _ = problem
    assert_same(svm.fit(X, y, kernel=kernel), X, svm.fit(X, -y, kernel=kernel), X, f_sign=-1)


@pytest.mark.parametrize("s", [1e-6, 1e6])
def test_scaling(problem, kernel, s):
    X, y, _ = problem
    reference = svm.fit(X, y, kernel=kernel)
    if kernel == svm.Linear():
        assert_same(reference, X, svm.fit(s * X, y, C=s**-2), s * X, objective_factor=s**-2)
    else:  # the width takes up the scale
        scaled = svm.fit(s * X, y, kernel=svm.Gaussian(sigma=s * kernel.sigma))
        assert_same(reference, X, scaled, s * X)


@pytest.mark.parametrize("weight", [0, 2], ids=["dropped", "repeated"])
def test_a_weight_is_a_count_of_rows(problem, kernel, weight):
    X, y, rng = problem
    counts = np.where(rng.random(len(y)) < 0.1, weight, 1)
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = svm.fit(X, y, kernel=kernel, sample_weight=counts)
    assert_same(weighted, X, svm.fit(X[rows], y[rows], kernel=kernel), X)
