"""LaTeX for a description: the problem, its Lagrangian, its KKT conditions and its dual."""

from svm_cvx.typesetting.blackboard import Blackboard
from svm_cvx.typesetting.lecture import lecture
from svm_cvx.typesetting.written_out import written_out

__all__ = ["Blackboard", "lecture", "written_out"]
