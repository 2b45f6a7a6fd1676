"""Now `formulas`."""

from svm_cvx.core.kernels.formulas import (
    CentredLinear,
    Gaussian,
    Laplacian,
    LessOne,
    Linear,
    Polynomial,
    Sigmoid,
    monomials,
)

__all__ = [
    "CentredLinear",
    "Gaussian",
    "Laplacian",
    "LessOne",
    "Linear",
    "Polynomial",
    "Sigmoid",
    "monomials",
]
