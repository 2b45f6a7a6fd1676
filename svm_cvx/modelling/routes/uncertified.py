"""The route of a statement with a part that has no rule: solved as it stands, and checked.

Without its dual there is no bound on the other side, so such an answer is never certified.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array, dense, squared_norms
from svm_cvx.core.certificate import Certificate, Condition, by_row, ratio
from svm_cvx.core.data.training import TrainingSet, prices, with_numeric_C, without_zero_weights
from svm_cvx.core.kernels import Linear
from svm_cvx.modelling.conflicts import explain
from svm_cvx.modelling.model.fields import Context, raw_of, solution_of
from svm_cvx.modelling.model.recovery import Recovered
from svm_cvx.modelling.pipeline import Attempt, Copy, Judged
from svm_cvx.modelling.solvers import TIGHTER, has_answer, run
from svm_cvx.modelling.statement import Stated
from svm_cvx.qp.active_set import on_bounds
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator

# A solver's optimal value below this, in the data's own unit, may be 0.
_ZERO = 1e-10

# Solvers measure the gap absolutely below 1, so a smaller optimum is solved again, magnified.
_SMALL_OBJECTIVE = 1e-2


class UncertifiedRoute:
    """Checks that every constraint is met, and complementary slackness."""

    def __init__(self, context: Context, stated: Stated, solver: str, rtol: float) -> None:
        self.context, self.stated, self.solver, self.rtol = context, stated, solver, rtol
        self.evaluator, self.zero = Evaluator(stated.description), negligible(stated.data)
        self.value, self.first = 0.0, True

    def conditioned(self, attempts: list[Attempt]) -> Iterator[Copy]:
        yield self._copy(1.0)
        if not has_answer(attempts[0].status):
            explain(self.context.name, self.stated, attempts[0].status, self._status, final=True)
        self.first = False
        if self.value:
            yield self._copy(1 / abs(self.value))

    def certified(self, answer: Assignment, found: Recovered) -> Judged:
        stated = self.stated
        objective, constraints = stated.in_cvxpy
        self.value = float(objective.value)
        conditions = []
        for name, constraint in constraints.items():
            # A constraint such as w ≥ 0 has no size of its own where it binds, so 1 stands in.
            sides = (np.abs(dense(side.value)) for side in constraint.args)
            size = max(float(side[np.isfinite(side)].max(initial=1)) for side in sides)
            errors = np.ravel(dense(constraint.violation())) / size
            conditions.append(by_row(name, "is met", errors, np.arange(len(errors)), add=False))
        rows = (c for c in stated.description.effective_constraints if c.name in answer.multipliers)
        gaps = {c.name: np.abs(constraints[c.name].expr.value) for c in rows}
        products = sum(np.nansum(np.abs(answer.multipliers[k]) * gap) for k, gap in gaps.items())
        size = abs(self.value) if abs(self.value) > self.zero else self.zero / _ZERO
        conditions.append(Condition("complementarity", "λ·g = 0", float(ratio(products, size))))

        minimising = stated.description.sign > 0
        value = stated.reported(self.value)
        notes = (
            "Verified from the statement: every constraint is met; complementary slackness.",
            f"Not verified: optimality, since there is no rule for the dual of "
            f"{' or '.join(obstacles(stated.description))}. State the dual and compare() the two.",
        )
        bounds = (value, -math.inf) if minimising else (math.inf, value)
        certificate = Certificate(*bounds, self.rtol, tuple(conditions), notes)
        raw = raw_of(stated, found, self.value)
        found, upper = self._snapped(found, answer, gaps)
        solution = solution_of(self.context, stated, found, self.value, certificate, upper)
        too_small = self.first and 0 < abs(self.value) < _SMALL_OBJECTIVE
        multipliers = {str(name): value for name, value in answer.multipliers.items()}
        accepted = not certificate.broken
        return Judged(solution, raw, accepted, answer, multipliers, found.by_callback, too_small)

    def _snapped(
        self, found: Recovered, answer: Assignment, gaps: dict[str, Array]
    ) -> tuple[Recovered, Array | None]:
        """Put α on 0 or on Cᵢ where complementary slackness says so, if Cᵢ is its bound."""
        coef, upper = found.dual_coef, prices(with_numeric_C(self.stated.data))
        if coef is None or coef.ndim > 1:
            return found, None
        excesses = [gaps.get(f"margin{star}") for star in ("", "_star")]
        excesses += [answer.multipliers.get(f"nonnegative{star}") for star in ("", "_star")]
        known = [excess for excess in excesses if excess is not None and excess.shape == coef.shape]
        slack = answer.multipliers.get("box", 0.0) if found.xi is None else found.xi
        excess = np.min(known or [np.zeros(len(coef))], axis=0) - slack
        boxed = bool((np.abs(coef) <= upper * (1 + self.rtol) + self.rtol * upper.max()).all())
        box = upper if boxed else np.full(len(coef), np.inf)
        coef = np.sign(coef) * on_bounds(np.abs(coef), box, excess)
        return found._replace(dual_coef=coef), upper if boxed else None

    def _copy(self, scale: float) -> Copy:
        read = partial(self.stated.solvers_answer, scale)
        return Copy(self.stated.problem(scale), TIGHTER, self.stated, self.evaluator, read)

    def _status(self, names: list[str]) -> str:
        constraints = [self.stated.in_cvxpy[1][name] for name in names]
        return run(cp.Problem(cp.Minimize(0), constraints), self.solver, {})


def negligible(data: TrainingSet) -> float:
    """Return the size below which an optimal value counts as 0, and errors as absolute.

    Large features or a small C make the whole objective tiny without making it 0.
    """
    data = without_zero_weights(with_numeric_C(data))
    linear = isinstance(data.kernel, Linear)
    reach = float((squared_norms(data.X) if linear else data.gram.diagonal()).max()) or 1.0
    height = float(np.ptp(data.y)) or 1.0
    return _ZERO * min(1.0, height**2 / reach, height * float(prices(data).min()))
