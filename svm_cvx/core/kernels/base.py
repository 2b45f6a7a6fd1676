"""What a kernel is, and how to make one: from a callable, a matrix, a sum or a product."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from svm_cvx.core.arrays import (
    MAX_ENTRIES,
    Array,
    ArrayLike,
    Matrix,
    as_matrix,
    as_positive,
    dense,
)
from svm_cvx.core.errors import InputError, TooLargeError

KernelLike: TypeAlias = Callable[[Any, Any], Any]
Block: TypeAlias = Callable[[Matrix], Array]  # X ↦ K(X, Z), for a fixed Z


class Kernel:
    """What all kernels share: `kernel(X, Z)`, `feature_map(X)`, `+` and `*`.

    A subclass overrides the underscored methods. The rest of the package reaches them through the
    functions at the end of this module, which say what each must do.
    """

    __array_ufunc__ = None  # so that np.float64(2) * kernel reaches __rmul__

    def __call__(self, X: ArrayLike, Z: ArrayLike | None = None) -> Array:
        """Return the matrix K(xᵢ, zⱼ). Without `Z`, return the Gram matrix of `X`."""
        X = as_matrix(X)
        Z = X if Z is None else as_matrix(Z, "Z")
        if X.shape[1] != Z.shape[1]:
            raise InputError(
                f"X has {X.shape[1]} features and Z has {Z.shape[1]}; they must agree."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(self._against(Z)(X), self)

    def feature_map(self, X: ArrayLike) -> Array:
        """Return φ(xᵢ) for each row, so that `kernel(X, Z) == φ(X) @ φ(Z).T`."""
        X = as_matrix(X)
        width = self._width(X.shape[1])
        if width is None:
            raise InputError(f"{self!r} has no finite feature map. Use it through kernel(X, Z).")
        if X.shape[0] * width > MAX_ENTRIES:
            raise TooLargeError(
                f"The feature map of {self!r} on this data has about "
                f"1e{math.log10(X.shape[0] * width):.0f} entries; the limit is {MAX_ENTRIES:,}. "
                "Pass the kernel to kernel_dual or fit, which never form it."
            )
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(self._map(dense(X)), self)

    def __add__(self, other: KernelLike) -> Kernel:
        return Sum(self, as_kernel(other))

    def __mul__(self, other: KernelLike | float) -> Kernel:
        if callable(other):
            return Product(self, as_kernel(other))
        return Scaled(as_positive(other, "A kernel's factor"), self)

    __radd__ = __add__
    __rmul__ = __mul__

    def _against(self, Z: Matrix) -> Block:
        raise NotImplementedError

    def _centred(self, X: Matrix) -> Kernel:
        return self

    def _centring_term(self, X: Matrix) -> Array:
        return np.zeros(X.shape[0])

    def _width(self, n_features: int) -> int | None:
        """Return the length of φ(x), or None if it has no finite one."""
        return None

    def _map(self, X: Array) -> Array:
        raise NotImplementedError

    @property
    def _psd(self) -> bool:
        return False

    @property
    def _universal(self) -> bool:
        return False


@dataclass(frozen=True)
class Precomputed(Kernel):
    """`X` is itself the kernel matrix: n × n to train, and m × n to predict m new rows.

    >>> Precomputed()([[2, 1], [1, 2]])
    array([[2., 1.],
           [1., 2.]])
    """

    def _against(self, Z: Matrix) -> Block:
        return lambda X: dense(X).copy()


@dataclass(frozen=True, repr=False)
class Function(Kernel):
    """A user's callable (X, Z) -> matrix."""

    function: KernelLike

    def __repr__(self) -> str:
        return str(getattr(self.function, "__name__", self.function))

    def _against(self, Z: Matrix) -> Block:
        def block(X: Matrix) -> Array:
            K = dense(self.function(X, Z))
            if K.shape != (X.shape[0], Z.shape[0]) or K.dtype.kind not in "biuf":
                raise InputError(
                    f"The kernel {self!r} returned shape {K.shape} ({K.dtype}) for {X.shape[0]} "
                    f"and {Z.shape[0]} rows. It gets two matrices of rows, and must return one "
                    "real number per pair of rows."
                )
            return K.astype(np.float64)

        return block


@dataclass(frozen=True, repr=False)
class _Combination(Kernel):
    """Two kernels, to be added or multiplied."""

    left: Kernel
    right: Kernel

    def __post_init__(self) -> None:
        _refuse_precomputed(self.left, self.right)

    @property
    def _psd(self) -> bool:
        return self.left._psd and self.right._psd


class Sum(_Combination):
    """K₁ + K₂, whose feature map is the two side by side."""

    def __repr__(self) -> str:
        return f"({self.left!r} + {self.right!r})"

    @property
    def _universal(self) -> bool:
        return self._psd and (self.left._universal or self.right._universal)

    def _against(self, Z: Matrix) -> Block:
        left, right = self.left._against(Z), self.right._against(Z)
        return lambda X: left(X) + right(X)

    def _centred(self, X: Matrix) -> Kernel:
        return Sum(self.left._centred(X), self.right._centred(X))

    def _centring_term(self, X: Matrix) -> Array:
        return self.left._centring_term(X) + self.right._centring_term(X)

    def _width(self, n_features: int) -> int | None:
        left, right = self.left._width(n_features), self.right._width(n_features)
        return left + right if left and right else None

    def _map(self, X: Array) -> Array:
        return np.hstack([self.left._map(X), self.right._map(X)])


class Product(_Combination):
    """K₁·K₂, whose feature map lists every product of one feature from each."""

    def __repr__(self) -> str:
        return f"{self.left!r} * {self.right!r}"

    @property
    def _universal(self) -> bool:
        return self.left._universal and self.right._universal

    def _against(self, Z: Matrix) -> Block:
        left, right = self.left._against(Z), self.right._against(Z)
        return lambda X: left(X) * right(X)

    def _width(self, n_features: int) -> int | None:
        left, right = self.left._width(n_features), self.right._width(n_features)
        return left * right if left and right else None

    def _map(self, X: Array) -> Array:
        return all_products(self.left._map(X), self.right._map(X))


@dataclass(frozen=True, repr=False)
class Scaled(Kernel):
    """factor·K for a positive factor."""

    factor: float
    kernel: Kernel

    def __post_init__(self) -> None:
        _refuse_precomputed(self.kernel)

    def __repr__(self) -> str:
        return f"{self.factor!r} * {self.kernel!r}"

    @property
    def _psd(self) -> bool:
        return self.kernel._psd

    @property
    def _universal(self) -> bool:
        return self.kernel._universal

    def _against(self, Z: Matrix) -> Block:
        block = self.kernel._against(Z)
        return lambda X: self.factor * block(X)

    def _centred(self, X: Matrix) -> Kernel:
        return Scaled(self.factor, self.kernel._centred(X))

    def _centring_term(self, X: Matrix) -> Array:
        return self.factor * self.kernel._centring_term(X)

    def _width(self, n_features: int) -> int | None:
        return self.kernel._width(n_features)

    def _map(self, X: Array) -> Array:
        return math.sqrt(self.factor) * self.kernel._map(X)


def as_kernel(kernel: KernelLike) -> Kernel:
    """Return one of our kernels as it is, and wrap any other callable."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel is {kernel!r}; it must be a kernel object such as Linear() or "
            "Gaussian(sigma=1.0), or a callable (X, Z) -> matrix."
        )
    return Function(kernel)


def kernel_against(kernel: Kernel, Z: Matrix) -> Block:
    """Return the function X ↦ K(X, Z) for validated rows, with the work on `Z` done once."""
    return kernel._against(Z)


def centred_kernel(kernel: Kernel, X: Matrix) -> Kernel:
    """Return K(x, z) − h(x) − h(z), for an h that makes the values on `X` small.

    Large, nearly equal kernel values would cancel and lose digits. Since Σαᵢyᵢ = 0, both kernels
    give the same dual objective and the same α. Only b changes.
    """
    return kernel._centred(X)


def centring_term(kernel: Kernel, X: Matrix) -> Array:
    """Return h(x), up to a constant, for a kernel that `centred_kernel` made."""
    return kernel._centring_term(X)


def is_psd(kernel: Kernel) -> bool:
    """Return whether the kernel is positive semidefinite by construction, and so needs no test."""
    return kernel._psd


def is_universal(kernel: Kernel) -> bool:
    """Return whether the kernel separates distinct points under any labels, as a Gaussian does."""
    return kernel._universal


def finite(values: Array, kernel: Kernel) -> Array:
    """Return `values`, which came from `kernel`. Raise `InputError` if any is not finite."""
    if not np.isfinite(values).all():
        raise InputError(
            f"The kernel {kernel!r} overflows or gives non-finite values on this data. "
            "Scale the features, or lower the degree or gamma."
        )
    return values


def all_products(left: Array, right: Array) -> Array:
    """Multiply every column of `left` by every column of `right`."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _refuse_precomputed(*kernels: Kernel) -> None:
    if any(isinstance(kernel, Precomputed) for kernel in kernels):
        raise InputError("Precomputed() cannot be combined. Combine the matrices instead.")
