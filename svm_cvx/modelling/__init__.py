"""From a CVXPY statement to a `Solution`: conditioning, solving, refining and checking."""

from svm_cvx.modelling.formulation import Formulation
from svm_cvx.modelling.running import Statement
from svm_cvx.modelling.standard import Standard

__all__ = ["Formulation", "Standard", "Statement"]
