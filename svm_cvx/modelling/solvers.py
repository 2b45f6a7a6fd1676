"""The only caller of `Problem.solve`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.errors import InputError

# Tight enough to certify at 1e-6. Left alone, OSQP stops at 1e-5 and SCS at 1e-4.
_ACCURATE: dict[str, dict[str, Any]] = {
    "CLARABEL": {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-9, "tol_feas": 1e-9},
    "HIGHS": {"qp_iteration_limit": 20_000},  # its QP solver can cycle for ever
    "OSQP": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 20_000},
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 20_000},
}

# The rest are settings for Clarabel. These are for when the solver's own w is used as it is, and is
# not recomputed from α.
TIGHTER = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-11}

# Clarabel can report a badly scaled problem as infeasible or unbounded. These turn that test off.
NEVER_INFEASIBLE = dict.fromkeys(
    ["tol_infeas_abs", "tol_infeas_rel", "reduced_tol_infeas_abs", "reduced_tol_infeas_rel"], 0.0
)

# Its default regularisation and equilibration lose accuracy on a problem whose scales span 1e14 or
# more. Either of these settings fixes most such problems.
REMEDIES: list[dict[str, Any]] = [
    {"static_regularization_constant": 1e-13},
    {"equilibrate_enable": False},
]

_ANSWERED = (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT)


def solver_name(solver: str | None) -> str:
    """Return CVXPY's name for an installed solver. Clarabel is the default."""
    if solver is None:
        return "CLARABEL"
    if str(solver).upper() not in _installed():
        raise InputError(f"solver is {solver!r}; the installed ones are {', '.join(_installed())}.")
    return solver.upper()


def run(
    problem: cp.Problem,
    solver: str,
    for_clarabel: Mapping[str, Any],
    options: Mapping[str, Any] | None = None,
) -> str:
    """Solve `problem` and return its status. The caller's `options` override all others."""
    ours = {**_ACCURATE.get(solver, {}), **(for_clarabel if solver == cp.CLARABEL else {})}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # We check accuracy ourselves, and never solve twice with other parameter values.
        warnings.filterwarnings("ignore", r"\s*(Solution may be inaccurate|The problem is either)")
        warnings.filterwarnings("ignore", r".* is being approximated .*error: 0")  # so it is exact
        warnings.filterwarnings("ignore", r".* Defaulting to the SCIPY backend")
        try:
            problem.solve(solver, **{"ignore_dpp": True, **ours, **(options or {})})
        except cp.SolverError as error:
            return f"error: {error}"
    found = [variable.value for variable in problem.variables()]
    found += [leaf.value for c in problem.constraints for leaf in c.dual_variables]
    if has_answer(problem.status) and not all(v is None or np.isfinite(v).all() for v in found):
        return f"{problem.status}, with non-finite values"
    return str(problem.status)


def has_answer(status: str) -> bool:
    """Return whether a run with this status left values in the variables."""
    return status in _ANSWERED


@cache
def _installed() -> list[str]:
    return list(cp.installed_solvers())
