"""Solve an SVM by its structure, without CVXPY. The certificate judges the answer all the same.

Kernel problems go to `kernel`, and explicit features to `linear`. Numba is loaded only when a fit
needs it, which a dense linear one does not.
"""

from svm_cvx.qp.engine.driver import solve
from svm_cvx.qp.engine.interface import fit, fit_path

__all__ = ["fit", "fit_path", "solve"]
