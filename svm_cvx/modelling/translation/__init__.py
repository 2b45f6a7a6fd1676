"""`fit()` for a user's own formulation: put its dual in standard form, solve that, and certify.

The standard form is that of `qp.engine`, our dedicated SVM solver. `fitter` runs these steps:

    quadratic_program → box_qp → engine_input → the engine → repair → weak duality

`cells` and `simplices` take the constraints on a few variables. With a kernel, a smooth loss or a
graph penalty goes to `proximal_newton` first.

Only the last step is trusted. It evaluates the caller's problem and its derived dual.
"""

from svm_cvx.modelling.translation.fitter import Fitter

__all__ = ["Fitter"]
