"""Our kernel for scikit-learn's `kernel`, `gamma`, `degree` and `coef0`."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, squared_norms
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels.base import Kernel, KernelLike, Precomputed, as_kernel
from svm_cvx.core.kernels.constant import Constant, constant_value
from svm_cvx.core.kernels.formulas import Gaussian, Linear, Polynomial, Sigmoid

# Var X = E[X²] − E[X]² loses a digit once the second term is this share of the first.
_CANCELLING = 0.9


def kernel_by_name(
    kernel: str | KernelLike,
    gamma: str | float,
    degree: int,
    coef0: float,
    X: Matrix,
    weights: Array | None = None,
) -> Kernel:
    """Return the kernel. `gamma="scale"` is 1/(n_features·Var X), under `weights` if given."""
    if not isinstance(kernel, str):
        return as_kernel(kernel)
    if kernel in ("linear", "precomputed"):
        return Linear() if kernel == "linear" else Precomputed()
    if gamma == "auto":
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        with np.errstate(over="ignore", invalid="ignore"):
            variance = _variance(X, weights)
        gamma = 1.0 if variance <= 0 else 1 / (X.shape[1] * variance)
        if not 0 < gamma < math.inf:
            raise InputError(
                f"The features of X reach {abs(X).max():.3g}, which puts their variance outside "
                "the range of float64. Scale them, as StandardScaler does."
            )
    if isinstance(gamma, str):
        raise InputError(f"gamma is {gamma!r}; it must be 'scale', 'auto' or a positive number.")
    if constant_value(kernel, gamma, degree, coef0) is not None:
        return Constant()
    if kernel == "rbf":
        return Gaussian(gamma=gamma)
    if kernel == "poly":
        return Polynomial(degree, gamma, coef0)
    if kernel == "sigmoid":
        return Sigmoid(gamma, coef0)
    raise InputError(
        f"kernel is {kernel!r}; it must be 'linear', 'poly', 'rbf', 'sigmoid', 'precomputed', "
        "a kernel object or a callable."
    )


def _variance(X: Matrix, weights: Array | None) -> float:
    """Return the variance of all entries, from their first two moments unless those cancel."""
    shares = np.ones(X.shape[0]) if weights is None else weights / weights.max()
    shares /= shares.sum() * X.shape[1]
    if sparse.issparse(X):
        terms = X.data * shares.repeat(np.diff(X.indptr))
        return float((terms * X.data).sum() - terms.sum() ** 2)
    mean, square = (shares * X.sum(axis=1)).sum(), (shares * squared_norms(X)).sum()
    if mean**2 < _CANCELLING * square < math.inf:
        return float(square - mean**2)
    if weights is None or not np.ptp(weights):
        return float(X.var())
    return float((shares * squared_norms(X - mean)).sum())
