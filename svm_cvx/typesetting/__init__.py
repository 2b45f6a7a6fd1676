"""LaTeX for a problem, its Lagrangian and its KKT conditions."""

from svm_cvx.typesetting.blackboard import Blackboard, Row, Typeset

__all__ = ["Blackboard", "Row", "Typeset"]
