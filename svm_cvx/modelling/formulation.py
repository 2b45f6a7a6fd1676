"""`Formulation`: a CVXPY problem and, if it has data, the model that it defines."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp

from svm_cvx.core.arrays import ArrayLike, as_positive
from svm_cvx.core.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.core.data.training import TrainingSet, with_C, without_zero_weights
from svm_cvx.core.errors import NoModelError
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution import Solution
from svm_cvx.core.tables import Typeset
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.modelling.methods.builtin import BuiltinModel
from svm_cvx.modelling.model.specification import Predict
from svm_cvx.modelling.routes import BuiltinRoute, GeneralRoute, Route
from svm_cvx.modelling.solvers import solver_name
from svm_cvx.modelling.statement import Recover, Statement
from svm_cvx.modelling.user_problem import Constraints, user_route, variant_route
from svm_cvx.qp.engine.driver import as_tol
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.models.base import Model
from svm_cvx.symbolic.latex import (
    Form,
    derivation_latex,
    kkt_latex,
    lagrangian_latex,
    problem_latex,
)


class Formulation:
    """An SVM stated as a CVXPY problem. Call this class to state one of your own.

    Parameters
    ----------
    data
        What `training_set` returned.
    objective
        A `cp.Minimize` or `cp.Maximize`.
    constraints
        A list, or a dict that names them. A dict's value may be a list too, as a loop makes.
    predict
        A function from rows to a CVXPY expression, whose value at the optimum is the decision
        function. Without it, the model is the f(x) = wᵀφ(x) + b that gives the scores in the loss.
        If there is no such f, the solution has a certificate and `values`, but cannot predict.
    recover
        A function that returns, after the solve, a dict with any of `w` (or `beta`, for
        w = Σβⱼφ(xⱼ)), `b`, `alpha` and `xi`. The certificate checks them against the statement.
    name
        What reports call it.

    Examples
    --------
    >>> import cvxpy as cp, svm_cvx as svm
    >>> data = svm.training_set([[-1], [2]], [0, 1])
    >>> f = data.function(intercept=False)
    >>> margin = cp.multiply(data.y, f(data.X)) >= 1
    >>> no_b = svm.Formulation(data, cp.Minimize(f.squared_norm / 2), {"margin": margin})
    >>> solution = no_b.solve()
    >>> solution.w.round(6), solution.certificate.ok
    (array([1.]), True)
    """

    _route: Route

    def __init__(
        self,
        data: TrainingSet | None,
        objective: cp.Minimize | cp.Maximize | Route,
        constraints: Constraints = (),
        *,
        predict: Predict | None = None,
        recover: Recover | None = None,
        name: str = "formulation",
    ) -> None:
        self.name = name
        if isinstance(objective, Route):  # the package has read the problem already
            self._route = objective
        else:
            self._route = user_route(data, objective, constraints, predict, recover)

    @property
    def data(self) -> TrainingSet:
        """The training set. A problem that came without one has none."""
        if self._route.data is None:
            raise NoModelError
        return self._route.data

    @cached_property
    def problem(self) -> cp.Problem:
        """The problem as stated, in the caller's units."""
        return self._route.problem.cvxpy_problem()

    @property
    def variables(self) -> dict[str, cp.Variable]:
        """The variables by name. `solve` leaves their values in them."""
        return self._route.problem.cvxpy_variables

    @property
    def constraints(self) -> dict[str, cp.Constraint]:
        """The constraints by name. `solve` leaves their multipliers in their `dual_value`."""
        return dict(self._route.problem.in_cvxpy[1])

    def solve(self, solver: str | None = None, **options: Any) -> Solution:
        """Solve with Clarabel or any installed CVXPY solver, to which `options` go.

        Raises `SolveError` rather than return an answer that fails its checks.
        """
        return self._route.solve(self.name, solver_name(solver), options, DEFAULT_RTOL)[0]

    def fit(
        self, tol: float = 1e-9, time_limit: float | None = None, progress: bool | None = None
    ) -> Solution:
        """Solve with the engine of `svm_cvx.fit`, which needs no CVXPY solver and no Gram matrix.

        The arguments are those of `svm_cvx.fit`. The answer is certified from this statement.
        Raises `InputError`, naming the term or constraint in the way, unless the constraints
        are piecewise linear, and the objective adds to such terms only squares and the losses
        `huber`, `logistic`, `exp` and `log_sum_exp`.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> primal = svm.soft_margin_primal([[0, 1], [1, 0]], [0, 1], C=10)
        >>> primal.subject_to(sign=primal.variables["w"] >= 0).fit().w.round(6)
        array([2., 0.])
        """
        tol = as_tol(tol)
        with Watch(tol, time_limit, progress) as watch:
            return self._route.fit(self.name, tol, watch)

    def certify(
        self,
        w: ArrayLike = None,
        b: Any = None,
        alpha: ArrayLike = None,
        dual_coef: ArrayLike = None,
        rtol: float = DEFAULT_RTOL,
    ) -> Certificate:
        """Certify anybody's answer to this problem, given in the terms of a `Solution`.

        Give `w`, or `alpha` or `dual_coef`, or both. What is left out, such as `b` or ξ, gets its
        best value. A variant is also solved, for the other bound, as `fit` or `solve` would.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> primal = svm.soft_margin_primal([[0, 1], [1, 0]], [0, 1], C=10)
        >>> signed = primal.subject_to(sign=primal.variables["w"] >= 0)
        >>> signed.certify(w=[2, 0], b=-1).ok, signed.certify(w=[1, -1], b=0).broken
        (True, ('sign',))
        """
        rtol = as_positive(rtol, "rtol")
        candidate = Candidate.of(self._route.given, w, b, alpha, dual_coef)
        if alpha is None and w is None:
            self._route.require_own_expansion()
        return self._route.certify(self.name, candidate, rtol)

    def subject_to(
        self, **constraints: cp.Constraint | Sequence[cp.Constraint] | None
    ) -> Formulation:
        """Return a variant with more constraints. This formulation stays as it is.

        None drops the constraint of that name, after which another may take its place.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> primal = svm.soft_margin_primal([[0, 1], [1, 0]], [0, 1], C=10)
        >>> primal.subject_to(sign=primal.variables["w"] >= 0).solve().w.round(6)
        array([2., 0.])
        >>> list(svm.kernel_dual([[0], [1]], [0, 1]).subject_to(box=None).constraints)
        ['balance', 'nonnegative']
        """
        return self._variant(constraints, {})

    def plus(self, **terms: cp.Expression) -> Formulation:
        """Return a variant with the named terms added to the objective.

        Examples
        --------
        >>> import cvxpy as cp, svm_cvx as svm
        >>> primal = svm.hard_margin_primal([[0], [1]], [0, 1])
        >>> round(primal.plus(lasso=cp.norm1(primal.variables["w"])).solve().objective, 6)
        4.0
        """
        return self._variant({}, terms)

    def dual(self) -> Formulation:
        """Return the Lagrange dual, derived from the statement. Its solution is the same model.

        Raises `InputError`, naming the atom, if the statement has one that we have no rule for.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> dual = svm.soft_margin_primal([[0], [2]], [0, 1]).dual()
        >>> list(dual.variables), list(dual.constraints)
        (['alpha'], ['balance', 'nonnegative', 'box'])
        >>> dual.solve().w.round(6)
        array([1.])
        """
        route = GeneralRoute(self._route.problem.dual(), self._route.spec)
        return Formulation(route.data, route, name=f"dual of {self.name}")

    def derivation(self, *, form: Form | None = None) -> Typeset:
        """Return the steps from this problem to `dual()` and back, as `latex` does."""
        return derivation_latex(self._route.problem, form)

    def latex(self, *, numbers: bool = False, form: Form | None = None) -> Typeset:
        """Return the problem as LaTeX source, which Jupyter typesets.

        `form` is "sums", the default for an SVM, or "matrix", the default where there is no data.
        With `numbers`, a problem of up to 12 points is written out with its data filled in.
        """
        return problem_latex(self._route.problem, form, numbers=numbers)

    def lagrangian(self, *, form: Form | None = None) -> Typeset:
        """Return the Lagrangian, as `latex` does."""
        return lagrangian_latex(self._route.problem, form)

    def kkt(self, *, form: Form | None = None) -> Typeset:
        """Return the KKT conditions, as `latex` does."""
        return kkt_latex(self._route.problem, form)

    def __repr__(self) -> str:
        rows = f"{self._route.data.n_rows} rows; " if self._route.data else ""
        return (
            f"<Formulation {self.name}: {rows}variables {', '.join(self.variables)}; "
            f"constraints {', '.join(self._route.problem.constraint_names)}>"
        )

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    def _variant(self, constraints: Mapping[str, Any], terms: Mapping[str, Any]) -> Formulation:
        """Any addition makes it another model, to which a built-in's own proof does not apply."""
        route = self._route
        if constraints or terms:
            route = variant_route(route.problem, route.spec, constraints, terms)
        changes = [
            f"{'-' if part is None else '+'} {key}"
            for key, part in {**constraints, **terms}.items()
        ]
        return Formulation(route.data, route, name=" ".join([self.name, *changes]))


def builtin(
    name: str,
    state: Callable[..., Statement],
    model: type[Model],
    given: TrainingSet,
    **parameters: float,
) -> Formulation:
    """Return the formulation `state(data, **parameters)`, whose answers `model` can certify."""
    # Refuse bad parameters and kernels now, not at the first solve.
    prototype = model(with_C(given, 1.0), **parameters)
    # Without a box to hold its α at 0, a row of weight 0 must leave the statement.
    data = given if prototype.boxed and not given.hard else without_zero_weights(given)
    if not is_psd(data.kernel) and data.n_rows <= MAX_GRAM_ROWS:
        _ = data.gram
    route = BuiltinRoute(BuiltinModel(state, model, given, prototype.parameters), data)
    return Formulation(data, route, name=name)


def route_of(formulation: Formulation) -> Route:
    """Return the route, for callers that set their own tolerance or clock."""
    return formulation._route
