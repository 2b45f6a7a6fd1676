"""LaTeX for a problem: its statement, its Lagrangian, its KKT conditions and its dual."""

from __future__ import annotations

from typing import Literal, TypeAlias

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.latex.blackboard import Blackboard
from svm_cvx.symbolic.latex.derivation import lecture
from svm_cvx.symbolic.latex.numeric import written_out
from svm_cvx.symbolic.problem import ConvexProblem

Form: TypeAlias = Literal["sums", "matrix"]


def problem_latex(problem: ConvexProblem, form: Form | None, *, numbers: bool) -> Typeset:
    """Return the objective and the constraints."""
    board, description = Blackboard(problem.notation, problem.family()), problem.description
    return written_out(board, description) if numbers else board.problem(description)


def lagrangian_latex(problem: ConvexProblem, form: Form | None) -> Typeset:
    """Return the Lagrangian."""
    return Blackboard(problem.notation, problem.family()).lagrangian(problem.description)


def kkt_latex(problem: ConvexProblem, form: Form | None) -> Typeset:
    """Return the KKT conditions."""
    return Blackboard(problem.notation, problem.family()).kkt(problem.description)


def derivation_latex(problem: ConvexProblem, form: Form | None) -> Typeset:
    """Return the steps from the problem to its dual, and back."""
    derivation = problem.derivation()
    return lecture(Blackboard(problem.notation, [*problem.family(), derivation.dual]), derivation)
