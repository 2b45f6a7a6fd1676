"""`Formulation`: a CVXPY statement of an SVM, with its data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import ArrayLike, as_positive
from svm_cvx.core.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.core.data.training import TrainingSet, some_rows, with_C, without_zero_weights
from svm_cvx.core.errors import InputError, NoEngineFormError
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS, require_gram_fits
from svm_cvx.core.solution import Solution
from svm_cvx.core.tables import Typeset
from svm_cvx.modelling import pipeline
from svm_cvx.modelling.candidates.builtin import certify_builtin
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.modelling.candidates.variant import certify_variant, reference
from svm_cvx.modelling.model.fields import Context
from svm_cvx.modelling.routes.builtin import BuiltinModel, BuiltinRoute, Named
from svm_cvx.modelling.routes.derived import DerivedRoute
from svm_cvx.modelling.routes.uncertified import UncertifiedRoute
from svm_cvx.modelling.solvers import solver_name
from svm_cvx.modelling.statement import Recover, Stated, Statement
from svm_cvx.modelling.translation import Fitter
from svm_cvx.modelling.validation import require_constraints, require_convex, require_sensible
from svm_cvx.qp.engine.driver import as_tol, solve_to_point
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.l1 import L1
from svm_cvx.qp.models.nu import NuClassification, OneClass
from svm_cvx.qp.models.regression import Regression
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.latex import Blackboard, lecture, written_out


class Formulation:
    """An SVM stated as a CVXPY problem. Call this class to state one of your own.

    Parameters
    ----------
    data
        What `training_set` returned.
    objective, constraints
        A `cp.Minimize` or `cp.Maximize`, and a dict of constraints by name.
    recover
        The model is the function made by `data.function()`. Without one, the answer is read by
        name: the variables `w` (or `beta`, for w = Σβⱼφ(xⱼ)), `b`, `xi` and `alpha`. For anything
        else, pass a function that returns a dict of such values after the solve.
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

    _known: BuiltinModel | None = None
    _fitted: Named | None = None  # what `fit` found for a known model
    _context: Context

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
        require_convex(objective, "The objective")
        require_constraints(constraints)
        self.data, self.name, self._context = data, name, Context(data)
        self._stated = Stated.of(data, Statement(objective, dict(constraints), recover))
        require_sensible(self._stated)

    @cached_property
    def problem(self) -> cp.Problem:
        """The problem as stated, in the caller's units."""
        return self._stated.problem()

    @property
    def variables(self) -> dict[str, cp.Variable]:
        """The variables by name. `solve` leaves their values in them."""
        variables = self._stated.description.variables
        return {k: v for x in variables for k, v in self._stated.variables_of(x).items()}

    @property
    def constraints(self) -> dict[str, cp.Constraint]:
        """The constraints by name. `solve` leaves their multipliers in their `dual_value`."""
        return dict(self._stated.in_cvxpy[1])

    def solve(self, solver: str | None = None, **options: Any) -> Solution:
        """Solve with Clarabel or any installed CVXPY solver, to which `options` go.

        Raises `SolveError` rather than return an answer that fails its checks.
        """
        if (n_points := self._gram_size()) > MAX_GRAM_ROWS:
            require_gram_fits(n_points, self._advice_when_large())
        return judged(self, solver_name(solver), options, DEFAULT_RTOL).solution

    def fit(
        self, tol: float = 1e-9, time_limit: float | None = None, progress: bool | None = None
    ) -> Solution:
        """Solve with the engine of `svm_cvx.fit`, which needs no CVXPY solver and no Gram matrix.

        The arguments are those of `svm_cvx.fit`. The answer is certified from this statement.
        Raises `InputError`, naming the term or constraint in the way, unless the losses
        and constraints are piecewise linear and the rest of the objective is squares.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> primal = svm.soft_margin_primal([[0, 1], [1, 0]], [0, 1], C=10)
        >>> primal.subject_to(sign=primal.variables["w"] >= 0).fit().w.round(6)
        array([2., 0.])
        """
        tol = as_tol(tol)
        with Watch(tol, time_limit, progress) as watch:
            return fitted(self, tol, watch)

    def certify(
        self,
        w: ArrayLike = None,
        b: Any = None,
        alpha: ArrayLike = None,
        dual_coef: ArrayLike = None,
        rtol: float = DEFAULT_RTOL,
    ) -> Certificate:
        """Judge anybody's answer to this problem, given in the terms of a `Solution`.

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
        rtol, known = as_positive(rtol, "rtol"), self._known
        candidate = Candidate.of(self._context.given, w, b, alpha, dual_coef)
        if known and known.model in (Model, Regression, NuClassification, OneClass):
            return certify_builtin(known.model(known.given, **known.parameters), candidate, rtol)
        stated = self._stated
        while stated.primal and stated.primal[1].dual is stated.description:
            stated = stated.primal[0]
        ours = reference(self._context._replace(name=self.name), stated, rtol)
        return certify_variant(stated, ours, candidate, rtol)

    def subject_to(self, **constraints: cp.Constraint) -> Formulation:
        """Return a variant with more constraints. This formulation stays as it is.

        Examples
        --------
        >>> import svm_cvx as svm
        >>> primal = svm.soft_margin_primal([[0, 1], [1, 0]], [0, 1], C=10)
        >>> primal.subject_to(sign=primal.variables["w"] >= 0).solve().w.round(6)
        array([2., 0.])
        """
        if taken := sorted(constraints.keys() & set(self._constraint_names())):
            raise InputError(f"A constraint named {taken[0]!r} exists already. Pick another name.")
        require_constraints(constraints)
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
        sense = cp.Minimize if self._stated.description.sign > 0 else cp.Maximize
        for key, term in terms.items():
            if not (isinstance(term, cp.Expression) and term.is_scalar()):
                raise InputError(f"The term {key!r} must be a scalar CVXPY expression.")
            require_convex(sense(term), f"With the term {key!r}, the objective")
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
        return _made(f"dual of {self.name}", self.data, self._context, _stated=self._stated.dual())

    def derivation(self) -> Typeset:
        """Return the steps from this problem to `dual()` and back, as `latex` does."""
        derivation = self._stated.derivation()
        return lecture(Blackboard(self.data, [*self._stated.family(), derivation.dual]), derivation)

    def latex(self, *, numbers: bool = False) -> Typeset:
        """Return the problem as LaTeX source, which Jupyter typesets.

        With `numbers`, a problem of up to 12 points is written out with its data filled in.
        """
        board, description = self._blackboard(), self._stated.description
        return written_out(board, description) if numbers else board.problem(description)

    def lagrangian(self) -> Typeset:
        """Return the Lagrangian, as `latex` does."""
        return self._blackboard().lagrangian(self._stated.description)

    def kkt(self) -> Typeset:
        """Return the KKT conditions, as `latex` does."""
        return self._blackboard().kkt(self._stated.description)

    def __repr__(self) -> str:
        return (
            f"<Formulation {self.name}: {self.data.n_rows} rows; variables "
            f"{', '.join(self.variables)}; constraints {', '.join(self._constraint_names())}>"
        )

    def _repr_latex_(self) -> str:
        return f"$${self.latex()}$$"

    @cached_property
    def _stated(self) -> Stated:
        """One of ours is stated when first needed, since CVXPY copies a Gram matrix."""
        assert self._known
        stated = Stated.of(self.data, self._known.state(self.data, **self._known.parameters))
        if self._fitted:
            stated.load(self._fitted.answer_to(stated))
        return stated

    def _gram_size(self) -> int:
        """Return the number of points in the largest Gram matrix that `solve` would form."""
        if self._known:
            return 0 if isinstance(self.data.kernel, Linear) else self.data.n_rows
        description = self._stated.description
        spaces = {e.space for e in description.blocks.values() if e.space and e.space.data}
        return max((sum(p.shape[0] for p in description.span(s)) for s in spaces), default=0)

    def _advice_when_large(self) -> str:
        if not self._known:
            if not is_psd(self.data.kernel):
                return "Use fewer rows, or a kernel that needs no test, such as Gaussian."
            try:
                Fitter(self._context._replace(name=self.name), self._stated)
            except NoEngineFormError as error:
                return f"Use fewer rows: the engine cannot take it, because {error.reason}."
        return "Use this formulation's fit(), which forms none."

    def _blackboard(self) -> Blackboard:
        return Blackboard(self.data, self._stated.family())

    def _constraint_names(self) -> list[str]:
        rows = self._stated.description.constraints
        return [c.name for c in rows if not getattr(c, "attribute", False)]

    def _variant(self, constraints: Mapping[str, Any], terms: Mapping[str, Any]) -> Formulation:
        """Any addition makes it another model, to which the parent's proof does not apply."""
        stated = self._stated.extended(constraints, terms)
        require_sensible(stated)
        known = None if constraints or terms else self._known
        name = " + ".join([self.name, *constraints, *terms])
        return _made(name, self.data, self._context, _stated=stated, _known=known)


def builtin(
    name: str,
    state: Callable[..., Statement],
    model: type[Model],
    given: TrainingSet,
    **parameters: float,
) -> Formulation:
    """Return the formulation `state(data, **parameters)`, whose answers `model` can judge."""
    # Refuse bad parameters and kernels now, not at the first solve.
    prototype = model(with_C(given, 1.0), **parameters)
    # Without a box to hold its α at 0, a row of weight 0 must leave the statement.
    data = given if prototype.boxed and not given.hard else without_zero_weights(given)
    if not is_psd(data.kernel) and data.n_rows <= MAX_GRAM_ROWS:
        _ = data.gram
    known = BuiltinModel(state, model, given, prototype.parameters)
    return _made(name, data, Context(given, known.parameters.get("epsilon")), _known=known)


def judged(
    formulation: Formulation, solver: str, options: Mapping[str, Any], rtol: float
) -> pipeline.Judged:
    """Solve to `rtol`, by the best route that is open."""
    name, stated, context = formulation.name, formulation._stated, formulation._context
    route: pipeline.Route
    if formulation._known:
        route = BuiltinRoute(formulation._known, stated, solver, rtol)
    else:
        kind = UncertifiedRoute if obstacles(stated.description) else DerivedRoute
        route = kind(context._replace(name=name), stated, solver, rtol)
    return pipeline.solve(name, stated, route, solver, options)


def fitted(formulation: Formulation, tol: float, watch: Watch) -> Solution:
    """Solve with the engine, under the caller's `watch`."""
    known, data = formulation._known, formulation.data
    if not known or known.model is L1:  # which the fitter refuses by name
        context = formulation._context._replace(name=formulation.name)
        return Fitter(context, formulation._stated).fit(tol, watch)
    model = known.model(known.given, **known.parameters)
    solution, point = solve_to_point(model, tol, watch)
    formulation._fitted = named = Named.of(model, data, point)
    if "_stated" in vars(formulation):
        formulation._stated.load(named.answer_to(formulation._stated))
    # Two rows show the constraints' names, and need no large Gram matrix.
    small = known.state(some_rows(data, np.flatnonzero(data.weights)[:2]), **known.parameters)
    return replace(solution, _multipliers={k: named.multipliers[k] for k in small.constraints})


def stated_of(formulation: Formulation) -> Stated:
    """Return the statement with its description."""
    return formulation._stated


def builtin_model_of(formulation: Formulation) -> BuiltinModel | None:
    """Return the model of one of our own formulations, unchanged, or else None."""
    return formulation._known


def _made(name: str, data: TrainingSet, context: Context, **parts: Any) -> Formulation:
    formulation = Formulation.__new__(Formulation)
    vars(formulation).update(name=name, data=data, _context=context, **parts)
    return formulation
