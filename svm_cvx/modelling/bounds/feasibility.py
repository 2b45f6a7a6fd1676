"""Move a nearly feasible point onto a problem's constraints. It serves the primal and the dual.

An interior-point solver leaves every variable a little off its bound, and every equality a little
unmet. Bounds are met exactly, by clipping. The other constraints are met to rounding, by the
shortest steps that solve their linearisations.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import lsmr

from svm_cvx.core.arrays import EPS, Array, Mask, Matrix, dense
from svm_cvx.core.certificate import ratio
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

# A constraint holds to rounding if it is off by at most this share of the size of its terms.
TO_ROUNDING = 8 * EPS

# For that size, an entry counts as at least this share of its variable's largest. Otherwise
# u ≤ λ with λ = 0 would have to hold exactly.
_LEAST_ENTRY = 1e-8

# A step that leaves only this share of an entry, or its square of the whole step, meant it to be 0.
_CANCELLED = 1e-6

DOMAIN = "an atom's domain, number"  # how the name of such a constraint starts

_MOST_STEPS = 30
_MOST_DENSE_ENTRIES = 4 * 10**6


class Violation(NamedTuple):
    """By how much each entry of a constraint is broken, as g and relative to its terms."""

    amount: Array
    relative: Array


class Side:
    """One problem of the pair, with its variables laid out in one vector."""

    def __init__(self, description: Description, evaluator: Evaluator) -> None:
        self.description, self.evaluator = description, evaluator
        self.variables = description.variables
        lengths = [evaluator.length(Expr.of(x)) for x in self.variables]
        self.ends = np.cumsum([0, *lengths])
        self.rows = list(description.effective_constraints)
        self.where_zero: dict[str, Expr] = {}  # rows that apply only where this is 0
        for atom in description.atoms:
            if atom.name.endswith("_over") or atom.name == "rel_entr":
                self._add_domain(atom)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The tightest bounds that a constraint puts on each variable alone."""
        low, high = np.full(self.ends[-1], -np.inf), np.full(self.ends[-1], np.inf)
        for constraint in self.rows:
            if constraint.name not in self.where_zero:
                self._note_bounds(constraint, low, high)
        return low, high

    def upper_bounds(self) -> dict[Variable, Array]:
        """Return the upper bounds of each variable."""
        return self._split(self.bounds[1])

    def violations(self, values: Values) -> dict[str, Violation]:
        """Return each constraint's violation."""
        padded = {x: np.abs(v) + _LEAST_ENTRY * np.abs(v).max() for x, v in values.items()}
        padded = {x: v if x.space else np.copysign(padded[x], v) for x, v in values.items()}
        found = {}
        for constraint in self.rows:
            g = np.nan_to_num(
                self.evaluator.value(constraint.expr, values).ravel(), nan=np.inf, posinf=np.inf
            )
            amount = g if constraint.relation == "==" else np.maximum(g, 0)
            amount = np.where(self._applies(constraint, values), amount, 0)
            size = self.evaluator.size(constraint.expr, padded, nested=True).ravel()
            relative = ratio(np.abs(amount), np.where(np.isfinite(size), size, 0))
            found[constraint.name] = Violation(amount, relative)
        return found

    def feasible(self, values: Values, units: Values, near: float) -> dict[Variable, Array]:
        """Return a point near `values` that meets the constraints, if one is found.

        A variable within `near` units of a bound is put on it, and kept there.
        """
        x, unit, (low, high) = self._joined(values), self._joined(units), self.bounds
        x = np.clip(x, low, high)
        reach = near * np.minimum(unit, high - low)
        x = np.where(x - low < reach, low, np.where(high - x < reach, high, x))
        held = (x == low) | (x == high) if near else low == high
        x[(np.abs(x) < near**2 * unit) & (low < 0) & (high > 0)] = 0

        working = {c.name: np.array(c.relation == "==") for c in self.rows}
        for _ in range(_MOST_STEPS):
            point = self._split(x)
            found = self.violations(point)
            broken = {name: v.relative > TO_ROUNDING / 2 for name, v in found.items()}
            if not any(mask.any() for mask in broken.values()):
                break
            for constraint in self.rows:  # one that is infinite must wait for its atom's domain
                usable = np.isfinite(found[constraint.name].amount) & self._applies(
                    constraint, point
                )
                working[constraint.name] = (
                    working[constraint.name] | broken[constraint.name]
                ) & usable
            if not (used := [c for c in self.rows if working[c.name].any()]):
                break
            amounts = np.concatenate([found[c.name].amount[working[c.name]] for c in used])
            J = sparse.vstack([self._jacobian(c, point, working[c.name]) for c in used])
            step = shortest(J @ sparse.diags_array(unit * ~held), -amounts) * unit * ~held
            if not step.any():
                break
            held |= (x + step < low) | (x + step > high)
            dust = _CANCELLED * np.maximum(
                np.abs(x), _CANCELLED * ratio(np.abs(step), unit).max() * unit
            )
            x = np.where(np.abs(x + step) < dust, 0, x + step)
            x = np.clip(x, low, high)
        return self._split(x)

    def _add_domain(self, atom: Atom) -> None:
        """e²/d and e·log(e/d) are finite only for d ≥ 0, and where d = 0 only for e = 0."""
        (e, d), name = atom.args, f"{DOMAIN} {len(self.where_zero) + 1} of {atom.name}"
        self.where_zero[name] = d
        self.rows.append(Constraint(name, e, "==", Expr(e.shape)))
        for k, arg in enumerate(atom.args if atom.name == "rel_entr" else [d], start=1):
            if arg.is_affine:
                self.rows.append(Constraint(f"{name}, sign {k}", arg, ">=", Expr(arg.shape)))

    def _applies(self, constraint: Constraint, values: Values) -> Mask:
        if constraint.name not in self.where_zero:
            return np.ones(self.evaluator.length(constraint.expr), bool)
        is_zero = self.evaluator.value(self.where_zero[constraint.name], values).ravel() <= 0
        return np.broadcast_to(is_zero, self.evaluator.length(constraint.expr))

    def _note_bounds(self, constraint: Constraint, low: Array, high: Array) -> None:
        """Record each entry of an affine constraint that has one variable in it."""
        leaves = {term.leaf for term in constraint.expr.terms if term.leaf}
        if len(leaves) != 1 or not constraint.expr.is_affine or leaves.pop().space:  # type: ignore[union-attr]
            return
        zero = self._split(np.zeros(len(low)))
        constant = self.evaluator.value(constraint.expr, zero).ravel()
        J = self._jacobian(constraint, zero, np.ones(len(constant), bool))
        J.eliminate_zeros()
        single = np.flatnonzero(np.diff(J.indptr) == 1)
        column, slope = J.indices[J.indptr[single]], J.data[J.indptr[single]]
        bound = -constant[single] / slope + 0.0
        above, below = (
            (slope > 0) | (constraint.relation == "=="),
            (slope < 0) | (constraint.relation == "=="),
        )
        np.minimum.at(high, column[above], bound[above])
        np.maximum.at(low, column[below], bound[below])

    def _jacobian(self, constraint: Constraint, point: Values, entries: Mask) -> Matrix:
        parts = self.evaluator.jacobian(constraint.expr, point)
        blocks = [
            parts.get(x, sparse.csr_array((len(entries), length)))
            for x, length in zip(self.variables, np.diff(self.ends), strict=True)
        ]
        return sparse.hstack([sparse.csr_array((len(entries), 0)), *blocks], format="csr")[entries]

    def _joined(self, values: Mapping[Variable, Array]) -> Array:
        return np.concatenate([[], *(np.ravel(values[x]) for x in self.variables)])

    def _split(self, flat: Array) -> dict[Variable, Array]:
        parts = zip(self.variables, self.ends, self.ends[1:], strict=False)
        return {x: flat[start:end].reshape(x.shape) for x, start, end in parts}


def shortest(J: Matrix, target: Array) -> Array:
    """Return the least-norm solution of J·step = target, in the least-squares sense."""
    norms = np.sqrt(J.power(2).sum(axis=1))
    if not np.isfinite(norms).all():
        return np.zeros(J.shape[1])
    weights = np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)
    J, target = sparse.csc_array(sparse.diags_array(weights) @ J), weights * target
    used, step = np.flatnonzero(np.diff(J.indptr)), np.zeros(J.shape[1])
    if not used.size or not target.any():
        return step
    if J.shape[0] * len(used) <= _MOST_DENSE_ENTRIES:
        step[used] = linalg.lstsq(dense(J[:, used]), target, cond=1e-12, lapack_driver="gelsy")[0]
    else:
        size = np.abs(target).max()
        step[used] = lsmr(J[:, used], target / size, atol=1e-8, btol=1e-8, maxiter=500)[0] * size
    return step
