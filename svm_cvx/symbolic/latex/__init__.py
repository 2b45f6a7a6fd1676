"""LaTeX for a problem, its Lagrangian, its KKT conditions and its dual.

From the bottom up: `symbols`, `layout` and `monomials` make strings. `glossary` chooses letters.
`domains` finds what CVXPY leaves unsaid.
`matrix_notation`, `selection_notation`, `index_notation`, `block_notation` and `atoms` are the
layers of one writer.
`blackboard` writes problems with it, and `kkt`, `lecture` and `numeric` build on that.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Literal, TypeAlias, get_args

from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.latex.blackboard import Blackboard
from svm_cvx.symbolic.latex.kkt import kkt
from svm_cvx.symbolic.latex.lecture import Lecture
from svm_cvx.symbolic.latex.numeric import written_out
from svm_cvx.symbolic.latex.symbols import text
from svm_cvx.symbolic.problem import ConvexProblem

Form: TypeAlias = Literal["sums", "matrix"]


def problem_latex(problem: ConvexProblem, form: Form | None, *, numbers: bool) -> Typeset:
    """Return the objective and the constraints."""
    if numbers:
        return written_out(_board(problem, form), problem.description)
    if not (problem.primal and problem.is_derived_dual):
        return _board(problem, form).problem(problem.description)
    primal, derivation = problem.primal
    shown = derivation.reduced.dual
    return _board(primal, form, shown).problem(shown, _note(primal, derivation))


def lagrangian_latex(problem: ConvexProblem, form: Form | None) -> Typeset:
    """Return the Lagrangian."""
    return _board(problem, form).lagrangian(problem.description)


def kkt_latex(problem: ConvexProblem, form: Form | None) -> Typeset:
    """Return the KKT conditions."""
    dual = []
    with suppress(InputError):  # if there is a dual, a letter means here what it means there
        dual.append(problem.derivation().reduced.dual)
    return kkt(_board(problem, form, *dual), problem.description)


def derivation_latex(problem: ConvexProblem, form: Form | None) -> Typeset:
    """Return the steps from the problem to its dual, and back."""
    derivation = problem.derivation()
    lecture = Lecture(_board(problem, form, derivation.reduced.dual), derivation.reduced)
    return lecture.typeset(problem.description, _note(problem, derivation))


def _board(problem: ConvexProblem, form: Form | None, *dual: Description) -> Blackboard:
    if form is None:
        form = "sums" if problem.notation.point_set else "matrix"
    if not isinstance(form, str) or form not in get_args(Form):
        raise InputError(f'form must be "sums" or "matrix", not {form!r}.')
    return Blackboard(problem.reader, [*problem.family(), *dual], matrices=form == "matrix")


def _note(primal: ConvexProblem, derivation: Derivation) -> str:
    """Return a note if the dual that is shown is simpler than the one that `dual()` solves.

    That happens only with a training set, where `dual()` keeps the variables that users look up.
    """
    if derivation.reduced is derivation or not primal.notation.point_set:
        return ""
    names = ", ".join(u.name for u in derivation.dual.in_written_order)
    return text(f"dual() solves this before its last simplification, in the variables {names}.")
