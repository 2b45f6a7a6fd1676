"""`from_cvxpy`: take a CVXPY problem as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cvxpy as cp

from svm_cvx.core.data import TrainingSet
from svm_cvx.modelling.formulation import Formulation
from svm_cvx.modelling.model.specification import Predict


def from_cvxpy(
    problem: cp.Problem,
    data: TrainingSet | None = None,
    *,
    predict: Predict | None = None,
    names: Mapping[str, Any] | None = None,
    name: str = "problem",
) -> Formulation:
    """Return a CVXPY problem as a `Formulation`, with a dual, LaTeX and a certificate."""
    return Formulation(data, problem.objective, problem.constraints, predict=predict, name=name)
