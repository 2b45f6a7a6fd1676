"""From a CVXPY statement to a `Solution`. `pipeline` has the steps in order."""

from svm_cvx.modelling.formulation import Formulation, builtin
from svm_cvx.modelling.statement import Statement
from svm_cvx.symbolic.expressions.constants import Named

__all__ = ["Formulation", "Named", "Statement", "builtin"]
