"""From a CVXPY statement to a `Solution`: conditioning, solving, refining and checking."""

from svm_cvx.formulation.base import Formulation
from svm_cvx.formulation.running import Statement
from svm_cvx.formulation.standard import Standard

__all__ = ["Formulation", "Standard", "Statement"]
