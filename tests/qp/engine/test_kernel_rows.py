"""The engine's kernel rows and the certificate's products, against the definition."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import svm_cvx as svm
from svm_cvx.core.data.training import unlabelled_set
from svm_cvx.core.kernels import distances
from svm_cvx.core.kernels.products import gram_matrix, kernel_product
from svm_cvx.qp.engine.kernel.cache import RowCache
from svm_cvx.qp.engine.kernel.initial_smo import initial_smo
from svm_cvx.qp.engine.kernel.sources import CompiledSource, source_of
from svm_cvx.qp.engine.standard_form import Box
from svm_cvx.qp.spaces import KernelSpace

KERNEL = svm.Gaussian(gamma=0.3)


def rows_of(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(701, 7))
    wide = rng.normal(size=(701, 301)) / 8
    return {
        "dense": X,
        "one feature": X[:, :1],
        "offset": X + 1e9,
        "far clusters": X + 1e7 * rng.integers(-1, 2, (701, 1)),
        "outliers": X * np.where(rng.random((701, 1)) < 0.05, 1e100, 1),
        "wide": wide,
        "wide far clusters": wide + 1e5 * rng.integers(-1, 2, (701, 1)),
        "mostly zero": wide * (wide > 0.1),
        "sparse": sparse.csr_array(8 * wide * (wide > 0.25)),
        "sparse with an offset": sparse.csr_array(np.hstack([X + 1e9, 8 * wide * (wide > 0.3)])),
    }[kind]


def definition(X):
    X = X.toarray() if sparse.issparse(X) else X
    return np.exp(-KERNEL.gamma * cdist(X, X, "sqeuclidean"))


pytestmark = pytest.mark.parametrize(
    "kind",
    [
        *("dense", "one feature", "offset", "far clusters", "outliers", "wide"),
        *("wide far clusters", "mostly zero", "sparse", "sparse with an offset"),
    ],
)


@pytest.mark.parametrize("capacity", [0, 30, 701])
@pytest.mark.sampled(7)
def test_rows_through_the_cache(kind, capacity):
    space = KernelSpace(unlabelled_set(rows_of(kind), 1, None, KERNEL))
    K, n, rng = definition(space.X), space.n, np.random.default_rng(1)
    cache = RowCache(source_of(space), np.arange(n), capacity * n)
    for _ in range(25):
        which, coef, scores = rng.choice(80, 45), rng.normal(size=45), np.zeros(n)
        cache.add(which, coef, rng.random(45) < 0.8, scores)
        np.testing.assert_allclose(scores, coef @ K[which], rtol=0, atol=2e-13)
    assert (cache.slot >= 0).any() == (capacity > 0)
    some, which = np.arange(0, n, 2), np.arange(10, 111)
    np.testing.assert_allclose(cache.block(which), K[np.ix_(which, which)], rtol=0, atol=3e-14)
    block = cache.subset(some).block(which)
    np.testing.assert_allclose(block, K[np.ix_(some[which], some[which])], rtol=0, atol=3e-14)


@pytest.mark.parametrize("n", [5, 200, 701])
@pytest.mark.sampled(17)
def test_the_gram_matrix(kind, n):
    X = rows_of(kind)[:n]
    np.testing.assert_allclose(gram_matrix(KERNEL, X), definition(X), rtol=0, atol=3e-14)


@pytest.mark.parametrize("columns", [(), (3,)])
@pytest.mark.sampled(9)
def test_products(kind, columns):
    X, coef = rows_of(kind), np.random.default_rng(2).normal(size=(600, *columns))
    found = kernel_product(KERNEL, X, X[:600], coef)
    np.testing.assert_allclose(found, definition(X)[:, :600] @ coef, rtol=0, atol=1e-12)


@pytest.mark.parametrize("colliding", [False, True])
def test_equal_rows_are_found_even_if_their_codes_collide(monkeypatch, kind, colliding):
    if colliding:
        codes = distances._row_codes
        monkeypatch.setattr(distances, "_row_codes", lambda X: codes(X) % 5)
    source = np.random.default_rng(3).integers(0, 40, 150)
    X = rows_of(kind)[source]
    first, rows = distances.distinct_rows(X)
    equal = cdist(*[X.toarray() if sparse.issparse(X) else X] * 2, "chebyshev") == 0
    assert np.array_equal(first[rows], equal.argmax(axis=1))
    assert np.array_equal(first, np.unique(first[rows]))


def test_rows_computed_on_demand(kind):
    space = KernelSpace(unlabelled_set(rows_of(kind), 1, None, KERNEL))
    K, n = definition(space.X), space.n
    y = np.where(np.arange(n) % 2, 1.0, -1.0)
    box = Box(y, np.minimum(y, 0), np.maximum(y, 0), np.zeros(n, np.intp))
    cache, beta, scores = RowCache(source_of(space), np.arange(n), n * n), np.zeros(n), np.zeros(n)
    initial_smo(cache, box, 1, beta, scores, 1e-3)
    held = np.flatnonzero(cache.slot >= 0)
    assert beta.any() == isinstance(cache.source, CompiledSource)
    np.testing.assert_allclose(cache.store[cache.slot[held]], K[held], rtol=0, atol=3e-14)
    np.testing.assert_allclose(scores, K @ beta, rtol=0, atol=1e-12)
