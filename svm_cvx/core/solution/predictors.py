"""Decision functions, kept in centred coordinates so that a large offset costs no digits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, dense, subtract
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Polynomial, finite
from svm_cvx.core.kernels.products import kernel_product
from svm_cvx.core.kernels.standard import monomials

_ENTRIES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = wᵀ(φ(x) − centre) + offset, where φ is the identity or a polynomial's monomials."""

    w: Array
    centre: Array
    offset: float
    polynomial: Polynomial | None = None

    def __call__(self, X: Matrix) -> Array:
        if self.polynomial is None and not self.centre.any():
            return np.asarray(X @ self.w + self.offset)
        width = len(self.w) if isinstance(X, np.ndarray) else np.count_nonzero(self.centre)
        step = 1 + _ENTRIES_AT_ONCE // (1 + width)
        blocks = (self._features(X[i : i + step]) for i in range(0, X.shape[0], step))
        scores: Array = np.concatenate([subtract(x, self.centre) @ self.w for x in blocks])
        return scores + self.offset

    def _features(self, X: Matrix) -> Matrix:
        if self.polynomial is None:
            return X
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(monomials(self.polynomial, dense(X)), self.polynomial)


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σⱼ coefⱼ·K(x, vectorⱼ) + offset."""

    kernel: Kernel
    vectors: Matrix
    coef: Array
    offset: float

    def __call__(self, X: Matrix) -> Array:
        return kernel_product(self.kernel, X, self.vectors, self.coef) + self.offset


@dataclass(frozen=True, eq=False)
class Columns:
    """The expansion for a precomputed kernel, where X already holds K(x, xⱼ)."""

    columns: Indices
    coef: Array
    offset: float

    def __call__(self, X: Matrix) -> Array:
        return np.asarray(X[:, self.columns] @ self.coef + self.offset)


@dataclass(frozen=True)
class Absent:
    """For a formulation that does not say how to get w from its variables."""

    def __call__(self, X: Matrix) -> Array:
        raise InputError(
            "This formulation has no variable named w or beta, so it cannot predict. Give "
            "Formulation a `recover` function that returns one of them."
        )


Predictor = Hyperplane | Expansion | Columns | Absent
