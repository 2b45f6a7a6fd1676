"""Say why a problem has no optimum."""

from __future__ import annotations

from collections.abc import Callable

import cvxpy as cp

from svm_cvx.core.errors import SolveError
from svm_cvx.symbolic.problem import ConvexProblem

# The search for the constraints that conflict stops after this many solves, with what it has.
_MOST_SOLVES = 100

_MOST_NAMED = 12  # constraints in one message


def explain(
    name: str,
    problem: ConvexProblem,
    status: str,
    status_of: Callable[[list[str]], str],
    *,
    final: bool,
) -> None:
    """Raise if some constraints conflict or, with no attempt left, if the solver found no optimum.

    `status_of` solves for a point that meets the named constraints, with no objective.
    """

    def clash(names: list[str]) -> bool:
        return status_of(names).startswith(cp.INFEASIBLE)

    # A solver reports "unbounded" when the dual is infeasible, even if the problem is so too.
    is_suspect = final or status.startswith((cp.INFEASIBLE, cp.UNBOUNDED))
    if is_suspect and clash(problem.constraint_names):
        raise infeasible(name, _narrowed(problem.constraint_names, clash))
    if final and status.startswith(cp.UNBOUNDED):
        raise SolveError(
            f"{name}: the solver finds it unbounded. If it is a dual, its primal is infeasible."
        )
    if final and status.startswith(cp.INFEASIBLE):
        raise SolveError(
            f"{name}: the solver calls it infeasible, but its constraints can be met. "
            "Scale the data."
        )


def _narrowed(conflict: list[str], clash: Callable[[list[str]], bool]) -> list[str]:
    """Shrink an infeasible set of constraints, by dropping any without which it stays infeasible.

    It tries to drop halves first, then quarters, and single constraints last.
    """
    length, solves = len(conflict), 0
    while length > 1 or (length and not solves):
        length, start = (length + 1) // 2, 0
        while start < len(conflict):
            if (solves := solves + 1) > _MOST_SOLVES:
                return conflict
            if clash(rest := conflict[:start] + conflict[start + length :]):
                conflict = rest
            else:
                start += length
    return conflict


def infeasible(name: str, conflict: list[str]) -> SolveError:
    """Return the error that names the constraints in conflict."""
    names = list(map(repr, conflict[:_MOST_NAMED]))
    names += [f"{len(conflict) - _MOST_NAMED} more"] * (len(conflict) > _MOST_NAMED)
    culprits = " and ".join(names) or "the variables' attributes and the atoms' domains"
    jointly = "" if len(conflict) == 1 else " together"
    return SolveError(f"{name}: it is infeasible: {culprits} cannot hold{jointly}.")
