"""Against rational arithmetic, every bound is true, or the answer is refused."""

import numpy as np
import pytest
import rational
import variants

import svm_cvx as svm
from svm_cvx import formulations as family

WAYS = {
    "soft_margin": [
        lambda X, y, C, k: svm.fit(X, y, C=C, kernel=k, tol=1e-6),
        lambda X, y, C, k: svm.kernel_dual(X, y, C=C, kernel=k).solve(),
        lambda X, y, C, k: variants.hinge(X, y, C, k).solve(),
    ],
    "squared_hinge": [lambda X, y, C, k: family.squared_hinge_dual(X, y, C=C, kernel=k).solve()],
    "nu": [lambda X, y, C, k: family.nu_dual(X, y, kernel=k).solve()],
    "one_class": [lambda X, y, C, k: family.one_class_dual(X, kernel=k).solve()],
    "svr": [lambda X, y, C, k: family.svr_dual(X, y, C=C, epsilon=0.25, kernel=k).solve()],
}


def problem(seed, n):
    """Small whole numbers about an offset of up to 1e6."""
    rng = np.random.default_rng(seed)
    X = rng.choice(20, (n, rng.integers(1, 3)), replace=False) + 10.0 ** rng.integers(0, 7)
    degree = int(rng.integers(1, 5))
    polynomial = svm.Polynomial(degree, coef0=1)
    # A multiple of a polynomial is not expanded into monomials, so it goes through its Gram matrix.
    kernel = polynomial if seed % 3 else 1.0 * polynomial
    return X, np.resize([1, -1, -1, 1], n), 2.0 ** rng.integers(-10, 10), kernel, degree


def outcomes(model, seed):
    """Yield each way's certificate, or None, with the exact optimum."""
    X, y, C, kernel, degree = problem(seed, 2 if model == "svr" else 3 + seed % 2)
    exact = rational.optimum(model, rational.polynomial_gram(X, degree), y, C)
    for way in WAYS[model]:
        try:
            yield way(X, y, C, kernel).certificate, exact
        except svm.SolveError as error:
            yield error.certificate, exact
        except svm.NotSeparableError:
            yield None, exact


@pytest.mark.parametrize("model", WAYS)
@pytest.mark.sampled(2)
def test_polynomial_kernels_on_large_features(model):
    certified = 0
    for seed in range(24):
        for certificate, exact in outcomes(model, seed):
            if certificate is not None:
                assert certificate.dual <= exact <= certificate.primal, seed
                certified += certificate.ok
    assert certified >= 8 * len(WAYS[model])


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.sampled(2)
def test_an_estimators_bounds_under_any_C(degree):
    kernel = svm.Polynomial(degree, coef0=1)
    for seed in range(15):
        rng, y = np.random.default_rng(seed), np.array([1, -1, -1, 1])
        X, C = rng.choice(12, (4, 2), replace=False) - 6.0, 2.0 ** rng.integers(-8, 40)
        (certificate,) = svm.estimators.SVC(C=C, kernel=kernel).fit(X, y).certificates_
        exact = rational.optimum("soft_margin", rational.polynomial_gram(X, degree), y, C)
        assert certificate.dual <= exact <= certificate.primal, seed
