"""The kernel of gamma = 0 or degree = 0, which LIBSVM and scikit-learn accept."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from svm_cvx.core.arrays import Matrix
from svm_cvx.core.kernels.base import Block, Kernel


@dataclass(frozen=True)
class Constant(Kernel):
    """K(x, z) = 1. The decision function is then constant too. A grid search may try this.

    It stands for any constant kernel K = c: each dual fixes the sum of the coefficients, so c only
    adds a constant to f, which b absorbs.
    """

    _psd = True

    def _against(self, Z: Matrix) -> Block:
        return lambda X: np.ones((X.shape[0], Z.shape[0]))


def constant_value(name: str, gamma: float, degree: float, coef0: float) -> float | None:
    """Return the one value that "rbf", "poly" or "sigmoid" takes, or None if it varies."""
    if (name, degree) == ("poly", 0):
        return 1.0
    if gamma != 0 or name not in ("rbf", "poly", "sigmoid"):
        return None
    return 1.0 if name == "rbf" else math.tanh(coef0) if name == "sigmoid" else coef0**degree
