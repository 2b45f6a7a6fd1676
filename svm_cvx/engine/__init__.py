"""Solve an SVM by its structure, without CVXPY. The certificate judges the answer all the same.

Kernel problems go to `decomposition` and explicit features to `lagrangian`. Only the first loads
Numba, and only when a fit needs it.
"""

from svm_cvx.engine.driver import solve
from svm_cvx.engine.fitting import fit, fit_path

__all__ = ["fit", "fit_path", "solve"]
