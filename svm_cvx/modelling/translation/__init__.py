"""What `fit()` does: find the engine's program in a statement's dual, solve it, and certify.

    quadratic → boxed (with cells) → translation → the engine → repair → weak duality

Only the last step is trusted. It evaluates the caller's statement and its derived dual.
"""

from svm_cvx.modelling.translation.fitter import Fitter

__all__ = ["Fitter"]
