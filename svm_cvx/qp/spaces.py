"""Feature space: where w lives, and how far rounding can move what we compute there.

A `LinearSpace` holds φ(x) itself, and w is a vector of weights. A `KernelSpace` knows only inner
products, and w is one coefficient per row. Both subtract a centre from φ to save digits, so the
caller's b is the intercept in the space plus `space.shift(w)`.

Throughout `qp`, *noise* is an estimate of the rounding error in a computed value.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import (
    EPS,
    Array,
    Indices,
    Matrix,
    centre_of,
    dense,
    squared_norms,
    subtract,
)
from svm_cvx.core.data import TrainingSet
from svm_cvx.core.data.training import allowance, input_rows, is_centrable
from svm_cvx.core.kernels import Gaussian, Laplacian, Linear, Polynomial, Precomputed, finite
from svm_cvx.core.kernels.base import (
    centred_kernel,
    centring_term,
    is_psd,
    is_universal,
    kernel_against,
)
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.core.kernels.formulas import monomials
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.kernels.products import expansion_at_own, kernel_product
from svm_cvx.core.solution.predictors import Columns, Expansion, Hyperplane, Predictor

# The error we allow a computed sum, relative to the size of its terms.
ROUNDING = 2 * EPS

# Terms that cancel to this fraction of their size are taken to cancel exactly.
CANCELLED = 256 * EPS

# A polynomial kernel is expanded into explicit monomials if there are few enough. That keeps more
# digits than its Gram matrix, whose condition number is the square of theirs.
_MAX_MONOMIALS = 300
_MAX_MONOMIAL_ENTRIES = 2 * 10**7  # rows × monomials

# Sparse input with at most this many entries is treated exactly like dense input.
_SMALL = 10**5

# Sparse rows with more features than this, as in text, are *wide*. A Newton step on them costs many
# passes over the rows, so they go to coordinate descent.
_WIDE = 1000

_ROWS_AT_ONCE = 4096  # of |X|, when estimating rounding errors


class FunctionValues(NamedTuple):
    """wᵀφ(x) for every row of a space, and ‖w‖², each with its rounding error."""

    scores: Array
    noise: Array
    norm2: float
    norm2_noise: float


class LinearSpace:
    """Explicit features. `X` is centred, and `rows` maps the training rows to its rows."""

    def __init__(self, data: TrainingSet) -> None:
        self.polynomial = data.kernel if isinstance(data.kernel, Polynomial) else None
        X = dense(data.X) if data.n_rows * data.n_features <= _SMALL else data.X
        with np.errstate(over="ignore", invalid="ignore"):
            if self.polynomial:
                X = monomials(self.polynomial, dense(X))
            finite(squared_norms(X), data.kernel)
        self.centre = centre_of(X) if is_centrable(data) else np.zeros(X.shape[1])
        if is_wide(X) and np.abs(self.centre).max() <= _spread(X):
            # Centring would copy X, and with a centre this near 0 it saves no digits.
            self.centre[:] = 0
        self.X: Matrix = subtract(X, self.centre)
        # A monomial has a rounding error of its own: _inexact·ROUNDING·|its uncentred value|.
        self._inexact = self.polynomial.degree / 2 if self.polynomial else 0.0
        self.n = data.n_rows
        self.rows: Indices = np.arange(self.n)

    def block(self, rows: Indices, columns: Indices) -> Array:
        """Return the inner products between two lists of rows."""
        return dense(self.X[rows] @ self.X[columns].T)

    def expand(self, coef: Array) -> Array:
        """Return w = Σᵢ coefᵢ·φ(xᵢ)."""
        return np.asarray(coef @ self.X)

    def scores(self, w: Array, rows: Indices) -> Array:
        """Return wᵀφ(x) for some rows."""
        return np.asarray(self.X[rows] @ w)

    def evaluate(self, w: Array) -> FunctionValues:
        """Return wᵀφ(x) for all rows, and ‖w‖²."""
        sizes = np.concatenate([abs(X) @ np.abs(w) for _, X in self._blocks()])
        sizes += self._inexact * (sizes + np.abs(self.centre) @ np.abs(w))
        norm2 = float(w @ w)
        return FunctionValues(self.X @ w, ROUNDING * sizes, norm2, ROUNDING * norm2)

    def measure(self, coef: Array, w: Array, values: FunctionValues) -> tuple[float, float, float]:
        """For v = Σᵢ coefᵢ·φ(xᵢ), return ‖v‖², its rounding error, and ‖v − w‖²."""
        v, noise = self.expand(coef), ROUNDING * self.term_sizes(coef)
        return float(v @ v), float(noise @ (2 * np.abs(v) + noise)), float((v - w) @ (v - w))

    def cancels(self, coef: Array) -> bool:
        """Whether Σᵢ coefᵢ·φ(xᵢ) is zero, to rounding."""
        extent = dense(abs(self.X[np.flatnonzero(coef)]).max(axis=0))
        return bool((np.abs(self.expand(coef)) <= CANCELLED * np.abs(coef).sum() * extent).all())

    def term_sizes(self, coef: Array) -> Array:
        """Return Σᵢ |coefᵢ|·|φ(xᵢ)|, the size of the terms whose rounding a sum carries."""
        sizes = sum(np.abs(coef[rows]) @ abs(X) for rows, X in self._blocks())
        return np.asarray(
            sizes + self._inexact * (sizes + np.abs(coef).sum() * np.abs(self.centre))
        )

    def shift(self, w: Array) -> float:
        """Return the caller's b minus the intercept for the centred features."""
        moved = np.flatnonzero(self.centre)
        return -math.fsum(w[moved] * self.centre[moved])

    def predictor(self, w: Array, intercept: float) -> Predictor:
        """Return the decision function."""
        return Hyperplane(w.copy(), self.centre, intercept, self.polynomial)

    def _blocks(self) -> list[tuple[slice, Matrix]]:
        # A block at a time, so that |X| is not a second copy of large dense data.
        if sparse.issparse(self.X):
            return [(slice(None), self.X)]
        slices = [slice(i, i + _ROWS_AT_ONCE) for i in range(0, self.n, _ROWS_AT_ONCE)]
        return [(rows, self.X[rows]) for rows in slices]


class KernelSpace:
    """Implicit features, with the methods of `LinearSpace`.

    `X` holds each distinct row once. So if one point has both labels, its two αᵢyᵢ cancel before
    they are multiplied by kernel values. `kernel` is the centred form of the caller's.
    """

    def __init__(self, data: TrainingSet) -> None:
        self.gram: Array | None = None
        self._ahead: list[tuple[Array, Array]] = []
        self._input_rows, self._universal = input_rows(data), is_universal(data.kernel)
        self.X: Matrix = data.X
        self.rows: Indices = np.arange(data.n_rows)
        self.kernel = centred_kernel(data.kernel, data.X) if is_centrable(data) else data.kernel
        if not is_psd(data.kernel) and data.n_rows <= MAX_GRAM_ROWS:
            _ = data.gram  # raises NotPSDError: no bound holds without this test
        if allowance(data):
            self.gram, self.kernel = data.gram, data.kernel
        elif isinstance(self.kernel, Precomputed):
            self.gram = data.X
        else:
            first, self.rows = distinct_rows(data.X)
            self.X = data.X[first]
        self.n = int(self.X.shape[0])

    def hold_gram(self) -> Array:
        """Return the whole Gram matrix, and read all kernel values from it from now on."""
        if self.gram is None:
            K = self.block(np.arange(self.n), np.arange(self.n))
            self.gram = K / 2 + K.T / 2
        return self.gram

    def block(self, rows: Indices, columns: Indices) -> Array:
        if self.gram is not None:
            return self.gram[np.ix_(rows, columns)]
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(kernel_against(self.kernel, self.X[columns])(self.X[rows]), self.kernel)

    def expand(self, coef: Array) -> Array:
        return coef

    def scores(self, w: Array, rows: Indices | slice = slice(None)) -> Array:
        if self.gram is not None:
            return np.asarray((self.gram @ w)[rows])
        if isinstance(rows, slice) and w.ndim == 1:
            return expansion_at_own(self.kernel, self.X, w)[rows]
        used = np.flatnonzero(w.reshape(self.n, -1).any(axis=1))
        return kernel_product(self.kernel, self.X[rows], self.X[used], w[used])

    def evaluate_ahead(self, ws: list[Array]) -> None:
        """Compute the scores of several w in one pass over the kernel, for `evaluate` to use."""
        self._ahead = list(zip(np.array(ws), self.scores(np.column_stack(ws)).T, strict=True))

    def evaluate(self, w: Array) -> FunctionValues:
        ready = [scores for prepared, scores in self._ahead if np.array_equal(prepared, w)]
        scores, noise = ready[0].copy() if ready else self.scores(w), self.noise(w)
        return FunctionValues(scores, noise, max(float(w @ scores), 0.0), float(np.abs(w) @ noise))

    def measure(self, coef: Array, w: Array, values: FunctionValues) -> tuple[float, float, float]:
        extra = coef - w
        # By the triangle inequality this is at least ‖v − w‖², and it needs no kernel values.
        distance2 = float(np.abs(extra) @ self._sizes) ** 2
        if distance2 > values.norm2_noise:
            moved = np.flatnonzero(extra)
            distance2 = max(float(extra[moved] @ self.scores(extra, moved)), 0.0)
        norm2 = values.norm2 + 2 * float(extra @ values.scores) + distance2
        return norm2, values.norm2_noise + float(np.abs(extra) @ self.noise(extra)), distance2

    def cancels(self, coef: Array) -> bool:
        used = np.flatnonzero(coef)
        noise = CANCELLED * float(np.abs(coef) @ self.noise(coef)) / ROUNDING / len(coef) ** 0.5
        # Under a universal kernel, distinct points never cancel exactly. Accept a norm that is too
        # small to compute.
        if self._universal:
            noise = CANCELLED * float(np.abs(coef) @ self._sizes) ** 2
        return not used.size or abs(float(coef[used] @ self.scores(coef, used))) <= noise

    def shift(self, w: Array) -> float:
        return -math.fsum(w * centring_term(self.kernel, self.X))

    def predictor(self, w: Array, intercept: float) -> Predictor:
        used = np.flatnonzero(w)
        if isinstance(self.kernel, Precomputed):
            return Columns(self._input_rows[used], w[used], intercept)
        return Expansion(self.kernel, self.X[used], w[used], intercept)

    def noise(self, w: Array) -> Array:
        """Return the rounding error of each score."""
        # The entries of K are rounded independently, so their errors add in quadrature.
        return np.asarray(ROUNDING * self._sizes * np.linalg.norm(self._sizes * w))

    @cached_property
    def _sizes(self) -> Array:
        """Return r such that |Kᵢⱼ| is at most about rᵢrⱼ."""
        if isinstance(self.kernel, Gaussian | Laplacian):
            return np.ones(self.n)
        rows = np.arange(self.n)
        parts = np.array_split(rows, 1 + self.n // 128)
        diagonal = np.concatenate([self.block(part, part).diagonal().copy() for part in parts])
        # A centred kernel such as K − 1 can have a diagonal of zeros, so sample some columns too.
        columns = self.block(rows, rows[:: 1 + self.n // 8])
        return np.asarray(np.sqrt(np.maximum(np.abs(diagonal), np.abs(columns).max(axis=1))))


Space = LinearSpace | KernelSpace


def is_wide(X: Matrix) -> bool:
    """Return whether the rows are sparse, with many features."""
    return bool(sparse.issparse(X) and X.shape[1] > _WIDE)


def _spread(X: Matrix) -> float:
    """Return a typical distance between two rows."""
    j = np.arange(1, X.shape[0], 1 + X.shape[0] // 50)
    return math.sqrt(np.median(squared_norms(X[j] - X[j - 1]))) if j.size else 0.0


def space_of(data: TrainingSet) -> Space:
    """Return the feature space of `data` in the form that keeps the most digits."""
    kernel = data.kernel
    if isinstance(kernel, Polynomial) and is_psd(kernel):
        width = math.comb(data.n_features + (kernel.coef0 > 0) + kernel.degree - 1, kernel.degree)
        if width <= _MAX_MONOMIALS and width * data.n_rows <= _MAX_MONOMIAL_ENTRIES:
            return LinearSpace(data)
    return LinearSpace(data) if isinstance(kernel, Linear) else KernelSpace(data)
