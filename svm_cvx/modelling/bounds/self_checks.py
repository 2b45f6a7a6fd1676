"""Check what weak duality cannot: our parsing of a problem, and recovering x from its dual."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import dense
from svm_cvx.core.certificate import Condition, ratio
from svm_cvx.modelling.bounds.dual_check import in_lagrangian
from svm_cvx.qp.spaces import ROUNDING
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.duality.rules import RULES
from svm_cvx.symbolic.expressions.cones import DOMAIN, domain_of
from svm_cvx.symbolic.expressions.description import Assignment
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.terms import Atom, Expr
from svm_cvx.symbolic.problem import ConvexProblem

# A violation is relative to the size of a constraint's terms, which is only noise if its variables
# are 0. So for that size, this fraction of the largest entry of any variable is added to each
# entry.
_LEAST_SHARE = 1e-3


def read_faithfully(problem: ConvexProblem, evaluator: Evaluator, answer: Assignment) -> Condition:
    """Both bounds rest on the description, so CVXPY must give the problem the same values."""
    description, x = problem.description, answer.values
    comparisons: list[tuple[Callable[[], Any], Expr]] = [
        (problem.written_value, description.objective)
    ]
    for c in description.effective_constraints:
        if c.cone_args and c.original is not None:
            args = enumerate(c.cone_args)
            comparisons += [(partial(problem.written_value, c, j), arg) for j, arg in args]
        elif c.original is not None:  # CVXPY keeps NonNeg(e) as e, where we keep −e ≤ 0
            sign = -1 if isinstance(c.original, cp.NonNeg) else 1
            comparisons.append((partial(problem.written_value, c), c.expr * sign))
    has_zero_terms = any(c.name.startswith(DOMAIN) for c in description.constraints)
    errors, padded = [0.0], padded_values(x)
    with problem.loaded(answer), warnings.catch_warnings(action="ignore"):
        for in_cvxpy, ours in comparisons:
            atoms = [term.leaf for term in ours.walk() if isinstance(term.leaf, Atom)]
            if not all(atom.has_value for atom in atoms):
                continue
            theirs = np.array(dense(in_cvxpy()), float)
            # CVXPY has ∞ in x ≤ ∞. Its own rounding can also take it just outside a domain.
            has_domain = has_zero_terms or any(
                atom.name not in RULES or domain_of(atom, "") for atom in atoms
            )
            skipped = np.isinf(theirs) | (np.isnan(theirs) & has_domain)
            difference = np.where(skipped, 0, np.abs(theirs - evaluator.value(ours, x)))
            if error := np.nan_to_num(difference, nan=np.inf).max(initial=0):
                size = evaluator.size(ours, padded, nested=True).max()
                errors.append(float(ratio(error, size)) - ROUNDING)
    return Condition("statement", "CVXPY evaluates it as we do", max(errors))


def leads_back(
    derivation: Derivation, kind: type[Evaluator], answer: Assignment, value: float, scale: float
) -> Condition:
    """From a derived dual's answer, the formulas must give a primal point of the same `value`.

    `scale` is that of the certificate, for a value of 0.
    """
    primal = derivation.lagrangian.description
    evaluator = kind(primal)
    x = derivation.primal_answer(evaluator, answer).values
    padded = padded_values(x)
    size = max(float(evaluator.size(primal.objective, x, nested=True)), _least(x) * ROUNDING)
    errors = [ratio(abs(evaluator.value(primal.objective, x) - value), max(size, scale))]
    for constraint in primal.effective_constraints:
        g = evaluator.value(constraint.expr, x)
        broken = np.abs(g) if constraint.relation == "==" else np.maximum(g, 0)
        errors.append(
            ratio(broken.max(initial=0), evaluator.size(constraint.expr, padded, nested=True).max())
        )
    statement = "the primal's variables, computed from this answer, are optimal"
    return Condition("recovery", statement, float(np.max(errors)))


def is_in_lagrangian(derivation: Derivation, kind: type[Evaluator], u: Values) -> Condition:
    """A derived dual's answer must bound its primal, by the Lagrangian before simplification."""
    point = in_lagrangian(derivation, kind(derivation.lagrangian.description), u)
    statement = "it meets the primal's unsimplified Lagrangian"
    return Condition("primal's Lagrangian", statement, max(point.error, point.mismatch))


def _least(x: Values) -> float:
    return _LEAST_SHARE * max((float(np.abs(v).max()) for v in x.values()), default=0.0)


def padded_values(x: Values) -> Values:
    """Return |x| plus a small floor, as the point at which to measure the size of terms.

    A non-zero β keeps its zero entries, since each non-zero costs a row of the kernel matrix.
    """
    least = _least(x)
    return {
        variable: np.abs(v) + least * (v != 0 if variable.space and v.any() else 1)
        for variable, v in x.items()
    }
