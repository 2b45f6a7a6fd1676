"""The *engine*: our own solvers for the SVM, without CVXPY. Its answers are certified too.

`standard_form` defines the problem, and `driver` runs a method on it: `kernel` for kernels, and
`linear` for explicit features. Numba is loaded only when a fit needs it, which a dense linear one
does not.
"""

from svm_cvx.qp.engine.driver import solve
from svm_cvx.qp.engine.interface import fit, fit_path

__all__ = ["fit", "fit_path", "solve"]
