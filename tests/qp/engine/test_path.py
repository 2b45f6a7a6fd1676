import math

import pytest
from problems import assert_close, blobs

import svm_cvx as svm

KERNELS = pytest.mark.parametrize(
    "kernel", [svm.Linear(), svm.Gaussian(gamma=0.3), svm.Laplacian(0.3)], ids=repr
)


@KERNELS
@pytest.mark.parametrize("n", [80, 900, 3200])
@pytest.mark.sampled(4)
def test_each_point_is_a_certified_fit_in_the_order_given(kernel, n):
    X, y = blobs(0, n, apart=1.5)
    options = {"kernel": kernel, "sample_weight": 1 + (y > 0)}
    Cs = [3, 0.01, 10, 0.3, 3, 1]
    for C, found in zip(Cs, svm.fit_path(X, y, iter(Cs), **options), strict=True):
        cold = svm.fit(X, y, C=C, **options)
        assert found.certificate.ok
        assert found.objective == pytest.approx(cold.objective, rel=2e-9)
        assert_close(found.decision_function(X[:50]), cold.decision_function(X[:50]), 1e-4)


@KERNELS
def test_a_path_may_end_at_the_hard_margin(kernel):
    X, y = blobs(1, 600, apart=4)
    soft, large, hard = svm.fit_path(X, y, [0.01, 1e6, math.inf], kernel=kernel)
    assert soft.objective < hard.objective == pytest.approx(large.objective, rel=2e-9)


@KERNELS
def test_the_time_limit_covers_the_path(kernel):
    with pytest.raises(svm.SolveError, match="time limit"):
        svm.fit_path(*blobs(2, 900), [1, 10], kernel=kernel, time_limit=0)


@pytest.mark.parametrize("Cs", [[], 1.0, "12", [1, -1], [1, math.nan]], ids=repr)
def test_bad_values_of_C(Cs):
    with pytest.raises(svm.InputError, match=r"^Cs? is"):
        svm.fit_path(*blobs(), Cs)
