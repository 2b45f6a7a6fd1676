"""`from_cvxpy`: take a CVXPY problem as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cvxpy as cp

from svm_cvx.core.data import TrainingSet
from svm_cvx.core.errors import InputError
from svm_cvx.modelling.formulation import Formulation
from svm_cvx.modelling.model.specification import Predict
from svm_cvx.modelling.naming import Namespace
from svm_cvx.modelling.user_problem import user_route
from svm_cvx.modelling.validation import require_continuous, require_shallow


def from_cvxpy(
    problem: cp.Problem,
    data: TrainingSet | None = None,
    *,
    predict: Predict | None = None,
    names: Mapping[str, Any] | None = None,
    name: str = "problem",
) -> Formulation:
    """Return a CVXPY problem as a `Formulation`, with a dual, LaTeX and a certificate.

    The problem stays as it is. `solve` and `fit` leave their values and multipliers in its own
    variables and constraints. The constraints that a loop made count as one, with one vector of
    multipliers.

    Parameters
    ----------
    problem
        A `cp.Problem` that follows CVXPY's rules (DCP), with real, continuous variables.
    data
        What `training_set` returned, if the problem is an SVM. Then its solution can predict.
    predict
        As for `Formulation`: a function from rows to the CVXPY expression of their scores.
    names
        A dict from names to variables, parameters, arrays and constraints. `locals()` will do.
        Whatever has no name gets a plain letter.
    name
        What reports call it.

    Examples
    --------
    >>> import cvxpy as cp, numpy as np, svm_cvx as svm
    >>> A, b, x = np.array([[1, 0], [0, 1], [1, 1]]), np.array([1, 2, 1]), cp.Variable(2)
    >>> problem = cp.Problem(cp.Minimize(cp.sum(x)), [A[i] @ x >= b[i] for i in range(3)])
    >>> solution = svm.from_cvxpy(problem, names={"A": A, "b": b, "x": x}).solve()
    >>> solution.values["x"].round(6), solution.multipliers["constraint 1"].round(6)
    (array([1., 2.]), array([1., 1., 0.]))
    """
    if not isinstance(problem, cp.Problem):
        raise InputError(
            f"problem is a {type(problem).__name__}; it must be a cp.Problem, as in "
            "from_cvxpy(cp.Problem(objective, constraints))."
        )
    namespace = Namespace(names)
    require_shallow([problem.objective, *problem.constraints], "The problem")
    require_continuous(problem, namespace.name_of)
    route = user_route(data, problem.objective, problem.constraints, predict, None, namespace)
    return Formulation(data, route, name=name)
