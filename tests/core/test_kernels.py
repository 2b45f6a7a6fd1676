import numpy as np
import pytest
from problems import TRIANGLE, blobs
from scipy import sparse
from sklearn.metrics import pairwise

import svm_cvx as svm
from svm_cvx.core.kernels import mercer

X, Z = blobs(0, n=9)[0], blobs(1, n=5)[0]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (svm.Linear(), X @ Z.T),
        (svm.Polynomial(3, 0.5, 2), pairwise.polynomial_kernel(X, Z, 3, 0.5, 2)),
        (svm.Gaussian(sigma=2), pairwise.rbf_kernel(X, Z, 1 / 8)),
        (svm.Gaussian(gamma=30), pairwise.rbf_kernel(X, Z, 30)),
        (svm.Laplacian(0.7), pairwise.laplacian_kernel(X, Z, 0.7)),
        (svm.Sigmoid(0.2, -1), pairwise.sigmoid_kernel(X, Z, 0.2, -1)),
        (np.float64(2) * svm.Linear() + svm.Linear() * svm.Linear(), 2 * X @ Z.T + (X @ Z.T) ** 2),
        (pairwise.cosine_similarity + svm.Linear(), pairwise.cosine_similarity(X, Z) + X @ Z.T),
    ],
)
def test_values(kernel, expected, form):
    np.testing.assert_allclose(kernel(form(X), form(Z)), expected, rtol=1e-11)
    np.testing.assert_allclose(kernel(form(X), Z), expected, rtol=1e-11)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_gaussian_distances_survive_clusters_far_apart(form):
    rows = form(np.array([[0], [1], [2], [1.7e9], [1.7e9 + 1]]))
    K = svm.Gaussian(gamma=1)(rows, rows)
    assert (K[0, 1], K[3, 4], K[4, 4], K[0, 4]) == pytest.approx((1 / np.e, 1 / np.e, 1, 0), 1e-14)


@pytest.mark.parametrize(
    "kernel",
    [
        svm.Linear(),
        svm.Polynomial(2),
        svm.Polynomial(3, 0.5, 2),
        3 * svm.Linear() + svm.Polynomial(2, coef0=1) * svm.Linear(),
    ],
)
def test_the_feature_map_reproduces_the_kernel(kernel):
    np.testing.assert_allclose(kernel.feature_map(X) @ kernel.feature_map(Z).T, kernel(X, Z))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: svm.Gaussian(), "exactly one"),
        (lambda: svm.Gaussian(sigma=1, gamma=1), "exactly one"),
        (lambda: svm.Gaussian(sigma=-1), "sigma is -1"),
        (lambda: svm.Polynomial(2.5), "whole number"),
        (lambda: -1 * svm.Linear(), "factor is -1"),
        (lambda: svm.Precomputed() + svm.Linear(), "Combine the matrices"),
        (lambda: svm.Linear()(X, [[1]]), "3 features and Z has 1"),
        (lambda: svm.Gaussian(sigma=1).feature_map(X), "no finite feature map"),
        (lambda: svm.Polynomial(2, coef0=-1).feature_map(X), "no finite feature map"),
        (lambda: svm.Polynomial(400)(100 * X, X), "overflows"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(svm.InputError, match=message):
        call()


def test_mercer():
    assert svm.mercer_check(svm.Gaussian(sigma=50), X).witness is None
    assert svm.mercer_check(svm.Linear(), 1e6 * X)  # singular, but only to rounding
    for kernel in svm.Sigmoid(1, -1), 1e-20 * svm.Sigmoid(1, -1):
        check = svm.mercer_check(kernel, X)
        assert not check
        assert check.witness @ kernel(X, X) @ check.witness == pytest.approx(
            check.eigenvalues[0], rel=1e-9, abs=0
        )
        assert check.eigenvalues[0] < 0


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("n", [1, 5, 300])
@pytest.mark.parametrize("seed", range(6))
def test_cholesky_finds_a_negative_direction_exactly_when_eigenvalues_do(seed, n, centred):
    rng = np.random.default_rng(seed)
    F, v = rng.normal(size=(n, rng.choice([3, 400]))), np.eye(n)[rng.integers(n)]
    K = F @ F.T - [0, 1e3 * np.outer(v, v), 1e3][seed % 3]  # valid, invalid, valid if centred
    rounding, given = mercer.eigenvalue_rounding(K), K.copy()
    least = np.linalg.eigvalsh(mercer.double_centred(K) if centred else K)[0]
    z = mercer.negative_direction(K, rounding, centred=centred)
    assert np.array_equal(K, given)
    assert (z is not None) == (least < -rounding)
    if z is not None:
        assert z @ K @ z < -rounding / 2
        z = mercer.more_negative(K, z, centred=centred)
        assert least * 1.001 <= z @ K @ z <= least / 10
        assert not centred or abs(z.sum()) < 1e-12


def test_asymmetry_is_found_in_any_tile():
    for i, j in (0, 1), (299, 0), (130, 290), (299, 298):
        K = np.eye(300)
        K[i, j] = 1e-15
        assert mercer.asymmetry(K) == 1e-15
        assert np.array_equal(mercer.symmetric(K), (K + K.T) / 2)


def test_margins():
    X, y = TRIANGLE
    labels = np.where(y > 0, "b", "a")
    assert svm.functional_margins([1, 2], -2, X, labels).tolist() == [2, 7, 2, 2, 7]
    for scale in 1e-200, 1, 7:
        margins = svm.geometric_margins([3 * scale, 4 * scale], -5 * scale, X, y)
        assert margins == pytest.approx([1, 3.2, 1.4, 0.6, 3.2])
    assert svm.functional_margins([1, 2], -2, X[:1], [-1]).tolist() == [2]
    with pytest.raises(svm.InputError, match="w is zero"):
        svm.geometric_margins([0, 0], 1, X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_continuous", [0, 2, 9])
def test_the_laplacian_of_columns_with_few_values(n_continuous, form):
    rng = np.random.default_rng(0)
    codes = rng.integers([1, 2, 2, 3, 4, 5], size=(300, 6)) * [1, 1, -2.5, 0.1, 1, 1]
    Z = np.hstack([codes + np.array([3, 0, 0, 0, 1e9, 0]), rng.normal(size=(300, n_continuous))])
    X = np.vstack([Z[:40], Z[40:80] + rng.normal(size=Z[40:80].shape)])  # other values too
    K = svm.Laplacian(0.3)(form(X), form(Z))
    np.testing.assert_allclose(K, np.exp(-0.3 * np.abs(X[:, None] - Z).sum(axis=2)), rtol=1e-14)
    assert (K.diagonal()[:40] == 1).all()


def test_the_laplacian_of_nearly_empty_rows():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(90, 500)) * (rng.random((90, 500)) < 0.01)
    X = np.vstack([Z[:40], -Z[40:60], rng.normal(size=(10, 500)) / 100])
    K = svm.Laplacian(0.3)(sparse.csr_array(X), sparse.csr_array(Z))
    np.testing.assert_allclose(K, np.exp(-0.3 * np.abs(X[:, None] - Z).sum(axis=2)), rtol=1e-14)
    assert (K.diagonal()[:40] == 1).all()
