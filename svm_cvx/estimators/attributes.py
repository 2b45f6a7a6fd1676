"""Which of scikit-learn's fitted attributes would misdescribe a formulation's model.

Those attributes imply f(x) = Σ dual_coef_·K(x, support_vectors_) + intercept_, and for the
linear kernel f(x) = coef_·x + intercept_. A Laplacian or semiparametric SVM, for example, has
another f.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Matrix
from svm_cvx.core.errors import InputError
from svm_cvx.core.solution.solution import Solution, training_of

# w is Σαᵢyᵢxᵢ if the two differ by at most this, relative to the largest entry of Σαᵢ|xᵢ|. A solver
# finds each to about 1e-5.
_SAME_W = 1e-4


class WithheldError(InputError, AttributeError):
    """A fitted attribute does not exist for this model. `hasattr` is then False."""


def withheld_attributes(solution: Solution, X: Matrix) -> dict[str, str]:
    """Return the attributes that do not hold for a solution on the rows X, each with the reason."""
    reasons: dict[str, str] = {}
    if not _is_expansion(solution, X):
        reasons |= dict.fromkeys(
            ["dual_coef_", "support_vectors_"],
            "its f is not Σαᵢyᵢ·K(xᵢ, x) + b over the training rows",
        )
    if np.isnan(solution.b).any():
        reasons |= dict.fromkeys(["coef_", "intercept_"], "its f is not of the form wᵀφ(x) + b")
    if np.isnan(solution.dual_coef).any():
        reasons |= dict.fromkeys(["support_", "n_support_"], "it has no α for each row")
    return reasons


def _is_expansion(solution: Solution, X: Matrix) -> bool:
    if not training_of(solution).is_expansion:
        return False
    if solution.w is None:
        return True
    # Among the built-in formulations, the 1-norm SVM has a w that its α does not give.
    terms = abs(X).T @ np.abs(solution.dual_coef)
    return bool(np.abs(solution.w - X.T @ solution.dual_coef).max() <= _SAME_W * terms.max())
