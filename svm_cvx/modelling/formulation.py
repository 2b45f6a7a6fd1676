"""`Formulation`: a CVXPY statement of an SVM, with its data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cvxpy as cp

from svm_cvx.certificate import DEFAULT_RTOL
from svm_cvx.data import TrainingSet
from svm_cvx.errors import InputError
from svm_cvx.modelling.running import Recover, Statement, solver_name
from svm_cvx.modelling.variants import solve_as_stated
from svm_cvx.solution.solution import Solution, Task
from svm_cvx.typesetting import Blackboard, Typeset
from svm_cvx.typesetting.expressions import expression, symbol


class Formulation:
    """An SVM stated as a CVXPY problem. Call this class to state one of your own.

    Parameters
    ----------
    data
        What `training_set` returned.
    objective, constraints
        A `cp.Minimize` or `cp.Maximize`, and a dict of constraints by name.
    recover
        The answer is read by name: the variables `w` (or `beta`, for w = Σβⱼφ(xⱼ)), `b`, `xi`
        and `alpha`. Failing those, α is the multiplier of `margin` and b that of `balance`. For
        anything else, pass a function that returns a dict of such values after the solve.
    name
        What reports call it.

    Examples
    --------
    >>> import cvxpy as cp, svm_cvx as svm
    >>> data = svm.training_set([[-1], [2]], [0, 1])
    >>> w = cp.Variable(1, name="w")
    >>> margin = cp.multiply(data.y, data.X @ w) >= 1
    >>> no_b = svm.Formulation(data, cp.Minimize(cp.sum_squares(w) / 2), {"margin": margin})
    >>> no_b.solve().w.round(6)
    array([1.])
    """

    _task: Task = "classification"

    def __init__(
        self,
        data: TrainingSet,
        objective: cp.Minimize | cp.Maximize,
        constraints: Mapping[str, cp.Constraint],
        *,
        recover: Recover | None = None,
        name: str = "formulation",
    ) -> None:
        if not isinstance(data, TrainingSet):
            raise InputError("data must come from svm_cvx.training_set(X, y, ...).")
        if not isinstance(objective, cp.Minimize | cp.Maximize):
            raise InputError("objective must be a cp.Minimize or a cp.Maximize.")
        if not isinstance(constraints, Mapping):
            raise InputError("constraints must be a dict that gives each constraint a name.")
        _require_convex(objective, "The objective")
        for key, constraint in constraints.items():
            if not isinstance(constraint, cp.Constraint):
                raise InputError(
                    f"The constraint {key!r} is a {type(constraint).__name__}; it must be one "
                    "CVXPY constraint, such as formulation.variables['w'] >= 0."
                )
            _require_convex(constraint, f"The constraint {key!r}")
        self.data, self.name = data, name
        self._parameters: dict[str, float] = {}
        self._given = Statement(objective, dict(constraints), recover)
        names = Counter(variable.name() for variable in self.problem.variables())
        if repeated := [key for key, count in names.items() if count > 1]:
            raise InputError(
                f"Two different variables are named {repeated[0]!r}. Take the variable from "
                "this formulation's own .variables, or give a new one another name."
            )

    @cached_property
    def problem(self) -> cp.Problem:
        """The problem as stated, in the caller's units."""
        return self._statement.problem()

    @property
    def variables(self) -> dict[str, cp.Variable]:
        """The variables by name. `solve` leaves their values in them."""
        return self._statement.variables

    @property
    def constraints(self) -> dict[str, cp.Constraint]:
        """The constraints by name."""
        return dict(self._statement.constraints)

    def solve(self, solver: str | None = None, **options: Any) -> Solution:
        """Solve with Clarabel or any installed CVXPY solver, to which `options` go.

        Raises `SolveError` rather than return an answer that fails its checks.
        """
        return self._solve(solver_name(solver), options, DEFAULT_RTOL)

    def subject_to(self, **constraints: cp.Constraint) -> Formulation:
        """Return a variant with more constraints. This formulation stays as it is.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> primal = svm.soft_margin_primal([[0, 1], [1, 0]], [0, 1], C=10)
        >>> primal.subject_to(sign=primal.variables["w"] >= 0).solve().w.round(6)
        array([2., 0.])
        """
        if taken := sorted(constraints.keys() & self.constraints.keys()):
            raise InputError(f"A constraint named {taken[0]!r} exists already. Pick another name.")
        return self._variant(self._statement.objective, constraints, {})

    def plus(self, **terms: cp.Expression) -> Formulation:
        """Return a variant with the named terms added to the objective.

        Examples
        --------
        >>> import cvxpy as cp, svm_cvx as svm
        >>> primal = svm.hard_margin_primal([[0], [1]], [0, 1])
        >>> round(primal.plus(lasso=cp.norm1(primal.variables["w"])).solve().objective, 6)
        4.0
        """
        objective = self._statement.objective
        for key, term in terms.items():
            if not (isinstance(term, cp.Expression) and term.is_scalar()):
                raise InputError(f"The term {key!r} must be a scalar CVXPY expression.")
            objective = type(objective)(objective.expr + term)
            _require_convex(objective, f"With the term {key!r}, the objective")
        return self._variant(objective, {}, terms)

    def latex(self) -> Typeset:
        """Return the problem as LaTeX source. Jupyter typesets it."""
        return self._blackboard.problem()

    def lagrangian(self) -> Typeset:
        """Return the Lagrangian, as `latex` does."""
        return self._blackboard.lagrangian()

    def kkt(self) -> Typeset:
        """Return the KKT conditions, as `latex` does."""
        return self._blackboard.kkt()

    def __repr__(self) -> str:
        return (
            f"<Formulation {self.name}: {self.data.n_rows} rows; variables "
            f"{', '.join(self.variables)}; constraints {', '.join(self.constraints)}>"
        )

    def _repr_latex_(self) -> str:
        return self.latex()._repr_latex_()

    @cached_property
    def _statement(self) -> Statement:
        return self._given

    @cached_property
    def _blackboard(self) -> Blackboard:
        objective = self._statement.objective
        sense = "min" if isinstance(objective, cp.Minimize) else "max"
        known = self._known_arrays()
        over = ", ".join(map(symbol, self.variables))
        board = Blackboard(sense, over, expression(objective.expr, known), {})
        return board.extended(self.constraints, {}, known)

    def _known_arrays(self) -> dict[str, Any]:
        """The data under its usual letters. K is there only if something has formed it."""
        data = self.data
        return {"X": data.X, "y": data.y, "C": data.C, "K": vars(data).get("gram")}

    def _solve(self, solver: str, options: dict[str, Any], rtol: float) -> Solution:
        epsilon = self._parameters.get("epsilon", 0.0)
        return solve_as_stated(
            self.name, self._statement, self.data, self._task, epsilon, solver, options, rtol
        )

    def _variant(
        self, objective: Any, constraints: Mapping[str, Any], terms: Mapping[str, Any]
    ) -> Formulation:
        variant = Formulation(
            self.data,
            objective,
            {**self.constraints, **constraints},
            recover=self._statement.recover,
            name=" + ".join([self.name, *constraints, *terms]),
        )
        new = [symbol(name) for name in variant.variables if name not in self.variables]
        variant._task, variant._parameters = self._task, self._parameters
        variant._blackboard = self._blackboard.extended(
            constraints, terms, self._known_arrays(), new
        )
        return variant


def _require_convex(part: Any, what: str) -> None:
    if not part.is_dcp():
        raise InputError(
            f"{what} does not make a convex problem by CVXPY's rules (DCP). Minimise or bound "
            "above what is convex, maximise or bound below what is concave, and equate only "
            "what is affine."
        )
