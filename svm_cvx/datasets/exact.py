"""Now `rational_solver`."""

from svm_cvx.datasets.rational_solver import exact_optimum

__all__ = ["exact_optimum"]
