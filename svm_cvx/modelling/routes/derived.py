"""The route of any statement that has a derived dual."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import Certificate, conditions_of
from svm_cvx.core.data.training import f_columns
from svm_cvx.modelling.bounds.self_checks import leads_back, read_faithfully
from svm_cvx.modelling.bounds.weak_duality import Bounded, Pair
from svm_cvx.modelling.conflicts import explain
from svm_cvx.modelling.model.fields import Context, raw_of, solution_of
from svm_cvx.modelling.model.recovery import Recovered, recovered
from svm_cvx.modelling.pipeline import Attempt, Copy, Judged
from svm_cvx.modelling.routes.uncertified import negligible
from svm_cvx.modelling.scaling.factors import better_units, first_units
from svm_cvx.modelling.scaling.matrix_form import Found, MatrixForm
from svm_cvx.modelling.solvers import NEVER_INFEASIBLE, REMEDIES, TIGHTER, has_answer, run
from svm_cvx.modelling.statement import Stated
from svm_cvx.symbolic.expressions.description import Assignment, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator

# Clarabel's settings, one for each attempt. An exponential cone often cannot reach TIGHTER, and
# with accept_unknown a run that stalls still tells the next one its units.
_STALLING = {"accept_unknown": True}
_RETRIES: list[dict[str, Any]] = [
    TIGHTER,
    TIGHTER | REMEDIES[0],
    {},
    TIGHTER | REMEDIES[1],
    REMEDIES[0],
    TIGHTER,
]
_SETTINGS = [TIGHTER | _STALLING, *(s | NEVER_INFEASIBLE | _STALLING for s in _RETRIES)]

# A certified answer with a wider gap than this is solved once more, since its w may be rough.
_FINE = 1e-9

_ZERO_NOTE = "The optimum is 0 to rounding, and no gap relative to 0 can be small."


class DerivedRoute:
    """Solves the lifted problem in ever better units, and certifies by weak duality."""

    def __init__(self, context: Context, stated: Stated, solver: str, rtol: float) -> None:
        self.context, self.stated, self.solver, self.rtol = context, stated, solver, rtol
        self.evaluator = Evaluator(stated.description)
        self.pair = Pair(stated.derivation(), self.evaluator)
        self.form = self._lifted(self.evaluator)
        self.units = first_units(self.form)
        self.found: Found | None = None
        self.is_retry = False

    def conditioned(self, attempts: list[Attempt]) -> Iterator[Copy]:
        diagnose = partial(explain, self.context.name, self.stated, status_of=self._status)
        for for_clarabel in _SETTINGS if self.solver == cp.CLARABEL else _SETTINGS[:3]:
            self.found, self.is_retry = None, bool(attempts)
            problem, read = self.form.problem(self.units)
            yield Copy(
                problem, for_clarabel, self.stated, self.evaluator, partial(self._read, read)
            )
            if self.is_retry and any(a.judged and a.judged.accepted for a in attempts):
                return
            if not self.is_retry and not has_answer(attempts[0].status):
                diagnose(attempts[0].status, final=False)
            if self.found:
                with np.errstate(all="ignore"):
                    self.units = better_units(self.form, self.units, self.found)
        if not has_answer(attempts[0].status):
            diagnose(attempts[0].status, final=True)

    def certified(self, answer: Assignment, found: Recovered) -> Judged:
        stated, evaluator = self.stated, self.evaluator
        raw = raw_of(
            stated, found, float(evaluator.value(stated.description.objective, answer.values))
        )
        result = self.pair.refined(answer, self.form.sizes(self.units, answer), self.rtol)
        certificate = checked(stated, evaluator, result, result.answer)
        accepted = certificate.ok
        if not accepted and self.is_retry and self._is_zero(result.certificate):
            kept = tuple(c for c in conditions_of(certificate) if c.statement != "λ·g = 0")
            certificate = replace(certificate, _conditions=kept, notes=(_ZERO_NOTE,))
            accepted = not certificate.broken
        refined = recovered(stated, evaluator, result.answer)
        upper = upper_bounds(self.pair, refined, result.answer)
        solution = solution_of(self.context, stated, refined, result.value, certificate, upper)
        multipliers = named_multipliers(stated, result.answer)
        rough = not abs(certificate.gap) <= _FINE
        return Judged(
            solution, raw, accepted, result.answer, multipliers, refined.by_callback, rough
        )

    def _read(self, read: Callable[[], Found]) -> Assignment:
        self.found = read()
        return self.form.answer(self.found)

    def _is_zero(self, certificate: Certificate) -> bool:
        return max(abs(certificate.primal), abs(certificate.dual)) < negligible(self.stated.data)

    def _lifted(self, evaluator: Evaluator) -> MatrixForm:
        return MatrixForm(evaluator, math.prod(f_columns(self.stated.data)))

    def _status(self, names: list[str]) -> str:
        """Return the solver's status for some of the constraints alone."""
        rows = tuple(
            r
            for r in self.stated.description.effective_constraints
            if r.name in names or r.attribute
        )
        form = self._lifted(Evaluator(Description(1, (), rows)))
        return run(form.problem(first_units(form))[0], self.solver, {})


def checked(
    stated: Stated, evaluator: Evaluator, result: Bounded, sample: Assignment
) -> Certificate:
    """Add our checks of ourselves, and put the bounds in the SVM's terms.

    Our reading of the statement is compared with CVXPY's at the point `sample`.
    """
    certificate = result.certificate
    checks = []
    if stated.description.stated is not None and math.isfinite(result.value):
        checks.append(read_faithfully(stated, evaluator, sample))
    if stated.primal and stated.primal[1].dual is stated.description:
        checks.append(leads_back(stated.primal[1], type(evaluator), result.answer, result.value))
    lower, upper = certificate.dual, certificate.primal
    if 0 <= certificate.gap < math.inf:
        lower, upper = sorted(map(stated.reported, (lower, upper)))
    return Certificate(upper, lower, certificate.rtol, (*checks, *conditions_of(certificate)))


def upper_bounds(pair: Pair, found: Recovered, answer: Assignment) -> Array | None:
    """Return the box on α, from the first variable of either side that is a multiple of α."""
    if found.dual_coef is None or found.dual_coef.ndim > 1 or not found.dual_coef.any():
        return None
    alpha = np.abs(found.dual_coef)
    dual_values = pair.derivation.dual_values(answer.multipliers)
    for side, values in (pair.own, answer.values), (pair.dual, dual_values):
        for x, upper in side.upper_bounds().items():
            if upper.shape != alpha.shape or not np.isfinite(upper).all():
                continue
            value = np.abs(values[x])
            factors = alpha[value > 0] / value[value > 0]
            if factors.size and np.allclose(factors, factors[0]):
                factor = 1.0 if math.isclose(factors[0], 1) else factors[0]
                return np.where((value == upper) & (upper > 0), alpha, upper * factor)
    return None


def named_multipliers(stated: Stated, answer: Assignment) -> dict[str, Array]:
    """Return the multipliers of the constraints that the caller named."""
    rows = (c.name for c in stated.description.effective_constraints if not c.attribute)
    return {name: answer.multipliers[name] for name in rows}
