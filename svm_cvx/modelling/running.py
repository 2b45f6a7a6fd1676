"""The only caller of `Problem.solve`, and the reading of what the solver returned."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx._util.arrays import Array
from svm_cvx.errors import InputError

Recover = Callable[[], Mapping[str, Any]]

# Tight enough to certify at 1e-6. Left alone, OSQP stops at 1e-5 and SCS at 1e-4.
_ACCURATE: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9},
    "HIGHS": {"qp_iteration_limit": 20_000},  # its QP solver can cycle for ever
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 20_000},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 20_000},
}


class Statement(NamedTuple):
    """An objective, named constraints, and how to read what the variables do not name."""

    objective: cp.Minimize | cp.Maximize
    constraints: Mapping[str, cp.Constraint]
    recover: Recover | None = None

    @property
    def variables(self) -> dict[str, cp.Variable]:
        parts = [self.objective, *self.constraints.values()]
        return {variable.name(): variable for part in parts for variable in part.variables()}

    def problem(self, scale: float = 1.0) -> cp.Problem:
        """Return the problem, with its objective multiplied by `scale`."""
        objective = self.objective if scale == 1 else scale * self.objective
        return cp.Problem(objective, list(self.constraints.values()))


class Raw(NamedTuple):
    """A solver's answer, as it came."""

    status: str
    values: dict[str, Array]  # the variables and what `recover` returned; empty if it failed
    multipliers: dict[str, Array]


def solver_name(solver: str | None) -> str:
    """Return CVXPY's name for an installed solver. Clarabel is the default."""
    if solver is None:
        return "CLARABEL"
    if str(solver).upper() not in _installed():
        raise InputError(f"solver is {solver!r}; the installed ones are {', '.join(_installed())}.")
    return solver.upper()


def run(statement: Statement, solver: str, options: Mapping[str, Any], scale: float = 1.0) -> Raw:
    """Solve `statement` with its objective multiplied by `scale`, and undo that in the answer."""
    problem = statement.problem(scale)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # We judge accuracy ourselves, and never solve twice with other parameter values.
        warnings.filterwarnings("ignore", r"\s*(Solution may be inaccurate|The problem is either)")
        try:
            problem.solve(solver, **{"ignore_dpp": True, **_ACCURATE.get(solver, {}), **options})
        except cp.SolverError as error:
            return Raw(f"error: {error}", {}, {})
        if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT):
            return Raw(problem.status, {}, {})
        if scale != 1:  # `recover` reads the multipliers from the constraints
            for dual in (d for c in problem.constraints for d in c.dual_variables):
                dual.value = None if dual.value is None else dual.value / scale
        multipliers = {
            name: np.array(constraint.dual_value, dtype=np.float64)
            for name, constraint in statement.constraints.items()
            if len(constraint.dual_variables) == 1 and constraint.dual_value is not None
        }
        found = {"objective": problem.solution.opt_val / scale}
        for constraint, name in (
            ("margin", "alpha"),
            ("margin_star", "alpha_star"),
            ("balance", "b"),
        ):
            if constraint in multipliers:
                found[name] = multipliers[constraint]
        found |= {variable.name(): variable.value for variable in problem.variables()}
        found |= statement.recover() if statement.recover else {}
    values = {name: np.array(value, dtype=np.float64) for name, value in found.items()}
    if not all(np.isfinite(value).all() for value in values.values()):
        return Raw(f"{problem.status}, with non-finite values", {}, {})
    return Raw(problem.status, values, multipliers)


@cache
def _installed() -> list[str]:
    return list(cp.installed_solvers())
