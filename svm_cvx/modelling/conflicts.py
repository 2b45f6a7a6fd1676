"""Say why a statement has no optimum."""

from __future__ import annotations

from collections.abc import Callable

import cvxpy as cp

from svm_cvx.core.errors import SolveError
from svm_cvx.symbolic.problem import ConvexProblem


def explain(
    name: str,
    problem: ConvexProblem,
    status: str,
    status_of: Callable[[list[str]], str],
    *,
    final: bool,
) -> None:
    """Raise if some constraints conflict or, with no attempt left, for any other such status.

    `status_of` solves for a point that meets the named constraints, with no objective.
    """

    def clash(names: list[str]) -> bool:
        return status_of(names).startswith(cp.INFEASIBLE)

    rows = problem.description.constraints
    conflict = [c.name for c in rows if not getattr(c, "attribute", False)]
    if status.startswith(cp.INFEASIBLE) and clash(conflict):
        for key in list(conflict):  # drop every constraint that the conflict survives without
            rest = [other for other in conflict if other != key]
            conflict = rest if rest and clash(rest) else conflict
        raise infeasible(name, conflict)
    if final and status.startswith(cp.UNBOUNDED):
        raise SolveError(
            f"{name}: the solver finds it unbounded. If it is a dual, its primal is infeasible."
        )
    if final and status.startswith(cp.INFEASIBLE):
        raise SolveError(
            f"{name}: the solver calls it infeasible, but its constraints can be met. "
            "Scale the features."
        )


def infeasible(name: str, conflict: list[str]) -> SolveError:
    """Return the error that names the constraints in conflict."""
    together = " together" if len(conflict) > 1 else ""
    return SolveError(
        f"{name}: it is infeasible: {' and '.join(map(repr, conflict))} cannot hold{together}."
    )
