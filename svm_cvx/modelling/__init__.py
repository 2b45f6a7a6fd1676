"""From a CVXPY statement to a `Solution`. `pipeline` has the steps in order."""

from svm_cvx.algebra.constants import Named
from svm_cvx.modelling.formulation import Formulation, of_known_model
from svm_cvx.modelling.stated import Statement

__all__ = ["Formulation", "Named", "Statement", "of_known_model"]
