"""Small seeded sets that can be drawn. Classes are −1 and +1, as near equal in size as n allows."""

from __future__ import annotations

from numbers import Integral

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.errors import InputError

_DIRECTION = np.array([0.8, 0.6])  # the unit vector from the cloud of −1 to that of +1


def separable(n: int = 40, *, seed: int = 0) -> tuple[Array, Indices]:
    """Return (X, y): two clouds with a clear strip between them, whatever the seed.

    Examples
    --------
    >>> X, y = separable(6)
    >>> X.shape, y
    ((6, 2), array([-1,  1, -1,  1, -1,  1]))
    """
    rng, y = _generator_and_labels(n, seed)
    across = y * (0.4 + rng.rayleigh(0.9, n))
    along = rng.normal(0, 1.1, n)
    return np.outer(across, _DIRECTION) + np.outer(along, [-_DIRECTION[1], _DIRECTION[0]]), y


def overlapping(n: int = 60, *, seed: int = 0) -> tuple[Array, Indices]:
    """Return (X, y): two Gaussian clouds. From 4 points on, no line separates them.

    Examples
    --------
    >>> overlapping()[0].shape
    (60, 2)
    """
    rng, y = _generator_and_labels(n, seed)
    X = rng.normal(size=(n, 2)) + np.outer(1.2 * y, _DIRECTION)
    if n >= 4:
        # Make the convex hulls meet: move a point of class −1 to the mean of two or three of +1.
        X[0] = (X[1] + X[3]) / 2 if n < 6 else X[1:6:2].mean(axis=0)
    return X, y


def xor(n: int = 60, *, seed: int = 0) -> tuple[Array, Indices]:
    """Return (X, y): four clouds round (±1, ±1), labelled by the sign of x₁x₂.

    Examples
    --------
    >>> X, y = xor()
    >>> bool((X[:, 0] * X[:, 1] * y > 0).all())
    True
    """
    rng, y = _generator_and_labels(n, seed)
    first = np.where(np.arange(n) % 4 < 2, 1, -1)
    return np.column_stack([first, first * y]) * (0.2 + rng.rayleigh(0.55, (n, 2))), y


def circles(n: int = 60, *, seed: int = 0) -> tuple[Array, Indices]:
    """Return (X, y): a ring of +1 inside a ring of −1.

    Examples
    --------
    >>> X, y = circles()
    >>> bool(((X**2).sum(axis=1) < 0.5)[y > 0].all())
    True
    """
    from sklearn.datasets import make_circles  # slow to import

    _generator_and_labels(n, seed)
    X, labels = make_circles(n, noise=0.07, factor=0.45, random_state=seed)
    return X, 2 * labels - 1


def moons(n: int = 60, *, seed: int = 0) -> tuple[Array, Indices]:
    """Return (X, y): two noisy, interlocking half circles.

    Examples
    --------
    >>> int(moons()[1].sum())
    0
    """
    from sklearn.datasets import make_moons  # slow to import

    _generator_and_labels(n, seed)
    X, labels = make_moons(n, noise=0.2, random_state=seed)
    return X, 2 * labels - 1


def wave(n: int = 40, *, seed: int = 0) -> tuple[Array, Array]:
    """Return (X, y) for regression: y = sin x plus noise, on one feature.

    Examples
    --------
    >>> wave()[0].shape
    (40, 1)
    """
    rng, _ = _generator_and_labels(n, seed)
    x = np.sort(rng.uniform(0, 2 * np.pi, n))
    return x[:, None], np.sin(x) + rng.normal(0, 0.2, n)


def generator(seed: int) -> np.random.Generator:
    """Return a generator for `seed`, which must be in the range that scikit-learn accepts too."""
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise InputError(f"seed is {seed!r}; it must be a whole number from 0 to 2³² − 1.")
    return np.random.default_rng(seed)


def _generator_and_labels(n: int, seed: int) -> tuple[np.random.Generator, Indices]:
    """Validate `n` and `seed`. Return a generator, and the labels −1, +1, −1, …"""
    if not (isinstance(n, Integral) and n >= 2):
        raise InputError(f"n is {n!r}; it must be a whole number from 2.")
    return generator(seed), 2 * (np.arange(n) % 2) - 1
