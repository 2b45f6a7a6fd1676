"""LaTeX for a description: the problem, its Lagrangian, its KKT conditions and its dual."""

from svm_cvx.symbolic.latex.blackboard import Blackboard
from svm_cvx.symbolic.latex.derivation import lecture
from svm_cvx.symbolic.latex.numeric import written_out

__all__ = ["Blackboard", "lecture", "written_out"]
