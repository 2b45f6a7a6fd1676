"""Seeded data, and the ways to state one problem, for the tests to share."""

import math

import numpy as np
from scipy import sparse
from sklearn import datasets

import svm_cvx as svm
from svm_cvx.formulations import hull_dual

TRIANGLE = np.array([[0, 0], [-1, -2], [4, 0], [0, 2], [3, 3.0]]), np.array([-1, -1, 1, 1, 1])
LINE = np.array([[0], [1], [4], [3], [5], [9.0]]), np.array([-1, -1, -1, 1, 1, 1])
SOFT = [svm.soft_margin_primal, svm.representer_primal, svm.kernel_dual]


def blobs(seed=0, n=40, d=3, apart=0.8):
    rng = np.random.default_rng(seed)
    y = np.where(rng.random(n) < 0.45, 1, -1)
    y[:2] = 1, -1
    return rng.normal(size=(n, d)) + apart * y[:, None] / math.sqrt(d), y


def bundled(name, standardise=True):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = (X[y > 0], y[y > 0]) if y.max() == 2 else (X, y)
    return ((X - X.mean(axis=0)) / X.std(axis=0) if standardise else X), y


def extreme(seed, most_rows, most_features):
    """Scales from 1e-6 to 1e6, offsets up to 1e6 spreads, and C from 1e-8 to 1e10 or infinite."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(3, most_rows + 1), rng.integers(1, most_features + 1)
    X, y = blobs(seed, n, d, apart=rng.choice([0, 1, 4]))
    X = np.round(2 * X) if rng.random() < 0.3 else X  # ties and repeated rows
    scale = 10 ** rng.uniform(-6, 6, d if rng.random() < 0.3 else 1)
    X = (X + rng.normal(size=d) * rng.choice([0, 1, 1e3, 1e6])) * scale
    return X, y, math.inf if rng.random() < 0.2 else 10 ** rng.uniform(-8, 10)


def ways_to_state(X, y, C=1.0, kernel=svm.Linear(), sample_weight=None):
    """Return, unevaluated, every formulation that applies."""
    options = {"C": C, "sample_weight": sample_weight}
    ways = [
        lambda: svm.kernel_dual(X, y, kernel=kernel, **options),
        lambda: svm.representer_primal(X, y, kernel=kernel, **options),
    ]
    if kernel == svm.Linear():
        ways.append(lambda: svm.soft_margin_primal(X, y, **options))
    if math.inf == C and sample_weight is None:
        ways.append(lambda: hull_dual(X, y, kernel=kernel))
        if kernel == svm.Linear():
            ways.append(lambda: svm.hard_margin_primal(X, y))
    return ways


def assert_close(actual, expected, rtol=1e-6):
    """Relative to the largest entry expected."""
    size = np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=rtol * size)


def assert_as_expected(solution, case):
    """Every entry of every field to 1e-6 of itself, or for a 0, of the field's largest."""
    for field, expected in case.expect.items():
        size = np.where(np.equal(expected, 0), np.abs(expected).max() or 1, np.abs(expected))
        assert (np.abs(np.subtract(getattr(solution, field), expected)) <= 1e-6 * size).all()


def documents(n, n_words=20_000, seed=0):
    """Return sparse rows of unit length, with words drawn from Zipf's law, and two topics."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.5
    words = (rng.zipf(1.2, size=(n, 40)) + 50 * y[:, None] * (rng.random((n, 40)) < 0.05)) % n_words
    counts = sparse.csr_array((np.ones(words.size), (np.arange(n).repeat(40), words.ravel())))
    return sparse.csr_array(counts / sparse.linalg.norm(counts, axis=1)[:, None]), y
