"""Kernels K(x, z) = φ(x)ᵀφ(z)."""

from svm_cvx.core.kernels.base import Kernel, KernelLike, Precomputed, as_kernel, finite
from svm_cvx.core.kernels.formulas import Gaussian, Laplacian, Linear, Polynomial, Sigmoid

__all__ = [
    "Gaussian",
    "Kernel",
    "KernelLike",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Sigmoid",
    "as_kernel",
    "finite",
]
