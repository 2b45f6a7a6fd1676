"""The kernels that are given by a formula: linear, polynomial, Gaussian, Laplacian and sigmoid."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from svm_cvx.core.arrays import (
    Array,
    Matrix,
    as_number,
    as_positive,
    centre_of,
    dense,
    squared_norms,
    subtract,
)
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels.base import Block, Kernel, all_products
from svm_cvx.core.kernels.distances import (
    GaussianExponents,
    by_differences,
    city_block_distances,
    inner_products,
)

# If γ‖x − centre‖² (for the Laplacian, γ‖x − centre‖₁) is below this for every point, every kernel
# value is near 1, and only K − 1 distinguishes the points. expm1 computes that to full precision.
_NEARLY_CONSTANT = 0.05

# Up to this degree, repeated multiplication is as accurate as pow, and many times faster.
_MAX_DEGREE_MULTIPLIED = 5


@dataclass(frozen=True)
class Linear(Kernel):
    """K(x, z) = xᵀz.

    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    _psd = True

    def _against(self, Z: Matrix) -> Block:
        return inner_products(Z)

    def _centred(self, X: Matrix) -> Kernel:
        return CentredLinear(centre_of(X))

    def _width(self, n_features: int) -> int:
        return n_features

    def _map(self, X: Array) -> Array:
        return X.copy()


@dataclass(frozen=True)
class Polynomial(Kernel):
    """K(x, z) = (gamma·xᵀz + coef0)^degree. Its feature map lists every product of features.

    >>> Polynomial(2).feature_map([[2, 3]])
    array([[4., 6., 6., 9.]])
    """

    degree: int
    gamma: float = 1.0
    coef0: float = 0.0

    def __post_init__(self) -> None:
        degree = as_number(
            self.degree, "degree", "a whole number from 1", lambda p: p >= 1 and p.is_integer()
        )
        object.__setattr__(self, "degree", int(degree))
        object.__setattr__(self, "gamma", as_positive(self.gamma, "gamma"))
        object.__setattr__(self, "coef0", as_number(self.coef0, "coef0"))

    @property
    def _psd(self) -> bool:
        return self.coef0 >= 0

    def _against(self, Z: Matrix) -> Block:
        inner = inner_products(Z)

        def block(X: Matrix) -> Array:
            base = inner(X)
            base *= self.gamma
            base += self.coef0
            if not 2 < self.degree <= _MAX_DEGREE_MULTIPLIED:
                return base**self.degree
            power = base * base
            for _ in range(self.degree - 2):
                power *= base
            return power

        return block

    def _width(self, n_features: int) -> int | None:
        return int((n_features + (self.coef0 > 0)) ** self.degree) if self._psd else None

    def _map(self, X: Array) -> Array:
        features = base = self._base(X)
        for _ in range(self.degree - 1):
            features = all_products(features, base)
        return features

    def _base(self, X: Array) -> Array:
        """Return the feature map for degree 1: (√gamma·x, √coef0)."""
        constant = [np.full(len(X), math.sqrt(self.coef0))] if self.coef0 else []
        return np.column_stack([math.sqrt(self.gamma) * X, *constant])


def monomials(kernel: Polynomial, X: Array) -> Array:
    """Return a feature map with one column for each monomial, so that x₁x₂ and x₂x₁ are merged."""
    base = kernel._base(X)
    columns = []
    for factors in combinations_with_replacement(range(base.shape[1]), kernel.degree):
        repeats = math.prod(map(math.factorial, Counter(factors).values()))
        orderings = math.factorial(kernel.degree) // repeats
        columns.append(math.sqrt(orderings) * base[:, factors].prod(axis=1))
    return np.column_stack(columns)


@dataclass(frozen=True, init=False)
class Gaussian(Kernel):
    """K(x, z) = exp(−‖x − z‖²/(2·sigma²)) = exp(−gamma·‖x − z‖²). Pass sigma or gamma.

    >>> Gaussian(sigma=0.5)
    Gaussian(gamma=2.0)
    """

    gamma: float
    _psd = _universal = True

    def __init__(self, *, sigma: float | None = None, gamma: float | None = None) -> None:
        if (sigma is None) == (gamma is None):
            raise InputError("Gaussian takes exactly one of sigma and gamma = 1/(2·sigma²).")
        if sigma is not None:
            sigma = as_positive(sigma, "sigma")
            gamma = 0.5 / sigma / sigma
        object.__setattr__(self, "gamma", as_positive(gamma, "gamma"))

    @property
    def sigma(self) -> float:
        """The width, 1/√(2·gamma)."""
        return math.sqrt(0.5 / self.gamma)

    def _exponents(self, Z: Matrix) -> Block:
        return GaussianExponents(Z, self.gamma)

    def _against(self, Z: Matrix) -> Block:
        exponents = self._exponents(Z)
        return lambda X: np.exp(block := exponents(X), out=block)

    def _centred(self, X: Matrix) -> Kernel:
        largest = self.gamma * squared_norms(subtract(X, centre_of(X))).max()
        return LessOne(self) if largest < _NEARLY_CONSTANT else self


@dataclass(frozen=True)
class Laplacian(Kernel):
    """K(x, z) = exp(−gamma·‖x − z‖₁), with the 1-norm as in scikit-learn.

    >>> Laplacian(0.5)([[0, 0]], [[1, 1]]).round(4)
    array([[0.3679]])
    """

    gamma: float
    _psd = _universal = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", as_positive(self.gamma, "gamma"))

    def _exponents(self, Z: Matrix) -> Block:
        return lambda X: -self.gamma * by_differences(X, Z, city_block_distances)

    def _against(self, Z: Matrix) -> Block:
        exponents = self._exponents(Z)
        return lambda X: np.exp(block := exponents(X), out=block)

    def _centred(self, X: Matrix) -> Kernel:
        largest = self.gamma * abs(subtract(X, centre_of(X))).sum(axis=1).max()
        return LessOne(self) if largest < _NEARLY_CONSTANT else self


@dataclass(frozen=True)
class Sigmoid(Kernel):
    """K(x, z) = tanh(gamma·xᵀz + coef0). On most data it is not a valid kernel.

    >>> Sigmoid(1.0, 0.0)([[1]], [[1]]).round(4)
    array([[0.7616]])
    """

    gamma: float
    coef0: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", as_positive(self.gamma, "gamma"))
        object.__setattr__(self, "coef0", as_number(self.coef0, "coef0"))

    def _against(self, Z: Matrix) -> Block:
        inner = inner_products(Z)

        def block(X: Matrix) -> Array:
            base = inner(X)
            base *= self.gamma
            base += self.coef0
            return np.tanh(base, out=base)

        return block


@dataclass(frozen=True, eq=False)
class CentredLinear(Kernel):
    """(x − centre)ᵀ(z − centre): the linear kernel, centred."""

    centre: Array

    def _against(self, Z: Matrix) -> Block:
        right = subtract(Z, self.centre).T
        return lambda X: dense(subtract(X, self.centre) @ right)

    def _centring_term(self, X: Matrix) -> Array:
        return np.asarray(subtract(X, self.centre) @ self.centre)


@dataclass(frozen=True)
class LessOne(Kernel):
    """K − 1, computed by `expm1`: the centred form of a Gaussian or Laplacian that is nearly 1."""

    kernel: Gaussian | Laplacian

    def _against(self, Z: Matrix) -> Block:
        exponents = self.kernel._exponents(Z)
        return lambda X: np.expm1(exponents(X))
