"""Regression, ν and one-class problems go through the same engine."""

import numpy as np
import pytest
from problems import assert_close, blobs

import svm_cvx as svm
from svm_cvx import formulations
from svm_cvx.core.data.training import labelled_set, regression_set, unlabelled_set
from svm_cvx.qp.engine import solve
from svm_cvx.qp.models.nu import NuClassification, OneClass
from svm_cvx.qp.models.regression import Regression

pytestmark = pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(gamma=0.4)], ids=repr)

SIZES = pytest.mark.parametrize("n", [60, 520])


def weights(n):
    return np.random.default_rng(n).integers(1, 4, n)


def targets(X):
    return 100 + np.sin(X[:, 0]) + X[:, 1] + 0.2 * np.random.default_rng(0).normal(size=len(X))


def assert_same(model, formulation, X):
    found, reference = solve(model, tol=1e-9), formulation.solve()
    assert found.certificate.gap <= 1e-9
    assert found.objective == pytest.approx(reference.objective, rel=2e-9)
    f, expected = found.decision_function(X), reference.decision_function(X)
    assert_close(f - expected.mean(), expected - expected.mean(), 1e-4)


@SIZES
def test_regression(kernel, n):
    X = blobs(0, n)[0]
    model = Regression(regression_set(X, targets(X), 2, weights(n), kernel), 0.2)
    options = {"C": 2, "epsilon": 0.2, "kernel": kernel, "sample_weight": weights(n)}
    assert_same(model, formulations.svr_dual(X, targets(X), **options), X)


@SIZES
def test_nu(kernel, n):
    X, y = blobs(1, n, apart=1.5)
    model = NuClassification(labelled_set(X, y, 1, weights(n), kernel, copy=True), 0.5)
    options = {"nu": 0.5, "kernel": kernel, "sample_weight": weights(n)}
    assert_same(model, formulations.nu_dual(X, y, **options), X)


@SIZES
def test_one_class(kernel, n):
    X = blobs(2, n)[0] + 3
    model = OneClass(unlabelled_set(X, 1, weights(n), kernel), 0.2)
    options = {"nu": 0.2, "kernel": kernel, "sample_weight": weights(n)}
    assert_same(model, formulations.one_class_dual(X, **options), X)


def test_enough_rows_to_shrink(kernel):
    X, y = blobs(3, 4000, apart=1.5)
    tube = solve(Regression(regression_set(X, targets(X), 1, None, kernel), 0.3), tol=1e-9)
    assert np.abs(tube.predict(X) - targets(X))[tube.alpha < 1].max() <= 0.3 + 1e-5
    nu = solve(NuClassification(labelled_set(X, y, 1, None, kernel, copy=True), 0.3), tol=1e-9)
    one = solve(OneClass(unlabelled_set(X + 4, 1, None, kernel), 0.3), tol=1e-9)
    for solution in nu, one:  # ν lies between the shares of bounded rows and of support vectors
        assert (solution.points().role == "bounded").mean() <= 0.3 <= (solution.alpha > 0).mean()


def test_nu_says_when_repeated_rows_leave_no_classifier(kernel):
    rng = np.random.default_rng(5)
    X, y = rng.integers(0, 2, (700, 2)), rng.integers(0, 2, 700)
    model = NuClassification(labelled_set(X, y, 1, rng.random(700), kernel, copy=True), 0.5)
    with pytest.raises(svm.NotSeparableError, match="Raise nu"):
        solve(model, tol=1e-9)
