"""A variant's `fit()`: find the engine's standard form in its dual, solve that, and certify.

`fitter` runs these steps:

    quadratic_program → box_qp (with cells) → engine_input → the engine → repair → weak duality

Only the last step is trusted. It evaluates the caller's problem and its derived dual.
"""

from svm_cvx.modelling.translation.fitter import Fitter

__all__ = ["Fitter"]
