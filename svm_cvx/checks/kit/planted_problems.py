"""Problems that are built around their optimum: choose w, b and α, then points that fit them.

Every number is a small multiple of a power of two, so the KKT conditions hold exactly in float64.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.kernels import Linear

# The number of points with α = C. We divide by it, which is exact for a power of two.
_BOUNDED = 64


def planted() -> Iterator[dict[str, Any]]:
    """Yield the fields of each case."""
    yield _classifier("planted_plain", "A control with rows of every role.", 300, 5)
    yield _classifier("planted_wide", "There are more features than rows.", 200, 300)
    why = "Far more rows lie on the margin than there are features, so alpha is not unique."
    yield _classifier("planted_crowded_margin", why, 600, 3, n_free=200)
    why = "The features sit near 2^20, which squares to more than float64 can add up."
    yield _classifier("planted_offset", why, 400, 4, shift=2.0**20)
    why = "The multipliers are those of C = 1, and must be found from their sum."
    yield _classifier("planted_nu", why, 256, 5, kind="nu")
    why = "The hyperplane passes through the origin."
    yield _classifier("planted_no_intercept", why, 300, 5, kind="no-intercept")
    yield _regression(
        "planted_regression", "Rows lie inside the tube, on it and outside it.", 300, 5
    )


def _classifier(
    name: str,
    why: str,
    n: int,
    d: int,
    *,
    n_free: int = 4,
    shift: float = 0.0,
    kind: str = "classification",
) -> dict[str, Any]:
    rng = np.random.default_rng([n, d])
    # At most nine weights are not zero, which keeps ‖w‖ small however many features there are.
    w = np.append(_eighths(rng, -1, 1, d - 1) * (np.arange(d - 1) < 8), 1)
    b = 0.0 if kind == "no-intercept" else 0.75
    y, n_inactive = np.resize([1.0, -1.0], n), n - _BOUNDED - n_free
    # Rows 2k and 2k + 1 have opposite labels and equal multipliers, so that Σαᵢyᵢ = 0.
    free = _eighths(rng, 0.125, 0.875, n_free // 2).repeat(2)
    alpha = np.concatenate([np.ones(_BOUNDED), free, np.zeros(n_inactive)])
    margins = (
        _eighths(rng, 0, 0.875, _BOUNDED),
        np.ones(n_free),
        _eighths(rng, 1.125, 4, n_inactive),
    )
    X = _eighths(rng, -2, 2, (n, d))
    # The last weight is 1, so shifting the last feature sets each yᵢf(xᵢ) to its chosen value.
    X[:, -1] += y * np.concatenate(margins) - (X @ w + b)
    # Move the bounded points so that Σαᵢyᵢxᵢ = w. That lowers their yᵢf(xᵢ), so α = C still holds.
    X[:_BOUNDED] += np.outer(y[:_BOUNDED], w - (alpha * y) @ X) / _BOUNDED
    expect = {"objective": alpha.sum() - w @ w / 2, "w": w.tolist(), "b": b - shift * w.sum()}
    parameters = {}
    if kind == "nu":
        parameters, expect["objective"] = {"nu": alpha.sum() / n}, -(w @ w) / n**2 / 2
    if n_free <= d:
        expect["alpha"] = alpha
    return _shuffled(rng, name, why, X + shift, y, expect, kind, parameters)


def _regression(name: str, why: str, n: int, d: int) -> dict[str, Any]:
    rng, epsilon, n_free = np.random.default_rng([n, d]), 0.5, 4
    side, n_inactive = np.resize([1.0, -1.0], n), n - _BOUNDED - n_free
    free = _eighths(rng, 0.125, 0.875, n_free // 2).repeat(2)
    coef = side * np.concatenate([np.ones(_BOUNDED), free, np.zeros(n_inactive)])
    errors = (
        _eighths(rng, 0.625, 3, _BOUNDED),
        np.full(n_free, epsilon),
        _eighths(rng, 0, 0.375, n_inactive),
    )
    X = _eighths(rng, -2, 2, (n, d))
    w, b = coef @ X, 3.0
    y = X @ w + b + side * np.concatenate(errors)
    objective = w @ w / 2 + (errors[0] - epsilon).sum()
    expect = {"objective": objective, "w": w.tolist(), "b": b, "dual_coef": coef + 0.0}
    return _shuffled(rng, name, why, X, y, expect, "regression", {"epsilon": epsilon})


def _shuffled(
    rng: np.random.Generator,
    name: str,
    why: str,
    X: Array,
    y: Array,
    expect: dict[str, Any],
    kind: str,
    parameters: dict[str, float],
) -> dict[str, Any]:
    rows = rng.permutation(len(y))
    expect = {k: v[rows].tolist() if isinstance(v, np.ndarray) else v for k, v in expect.items()}
    problem = {"X": X[rows], "y": y[rows], "C": 1.0, "kernel": Linear(), "sample_weight": None}
    return {
        "name": name,
        "why": why,
        "expect": expect,
        "kind": kind,
        "parameters": parameters,
    } | problem


def _eighths(rng: np.random.Generator, low: float, high: float, shape: Any) -> Array:
    """Draw multiples of ⅛ from `low` to `high`, both included."""
    return np.asarray(rng.integers(int(8 * low), int(8 * high), shape, endpoint=True) / 8)
