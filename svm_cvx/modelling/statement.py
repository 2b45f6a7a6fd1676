"""What a built-in formulation writes down."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cvxpy as cp

Recover = Callable[[], Mapping[str, Any]]


class Statement(NamedTuple):
    """An objective, named constraints, and how to read what the variables do not name."""

    objective: cp.Minimize | cp.Maximize
    constraints: Mapping[str, cp.Constraint]
    recover: Recover | None = None
    rho: Callable[[], Any] | None = None  # a ν-SVM's margin ρ, by which w, b, α and ξ are divided
    reported: Callable[[float], float] = float  # from the optimal value to the SVM's objective
