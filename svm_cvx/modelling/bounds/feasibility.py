"""Move a nearly feasible point onto a problem's constraints. It serves the primal and the dual.

An interior-point solver leaves every variable a little off its bound, and every equality a little
unmet. Bounds are met exactly, by clipping. The other constraints are met to rounding, by the
shortest steps that solve their linearisations.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Mask, Matrix
from svm_cvx.core.certificate import ratio
from svm_cvx.modelling.bounds.least_norm import shortest
from svm_cvx.modelling.bounds.violations import Violation, padded, violation
from svm_cvx.symbolic.expressions.cones import DOMAIN, domain_of
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import TO_ROUNDING, Evaluator, Values
from svm_cvx.symbolic.expressions.linear_maps import Gather, MatMul, positions, spreading
from svm_cvx.symbolic.expressions.matrices import assembled
from svm_cvx.symbolic.expressions.numerics import symmetric_part
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

# After a step, an entry is set to 0 if it is below this fraction of its previous value, or below
# this fraction squared of the step's largest (scaled) entry. What is left is cancellation error.
_CANCELLED = 1e-6

_MOST_STEPS = 30

# In E ⪰ 0, an eigenvalue is active if it is at most the first number times |λ_min|. If the Jacobian
# for the active ones would have more entries than the second, a single equation is used instead.
_SMALL_EIGENVALUE, _MOST_EIGENVECTOR_ENTRIES = 100, 10**6

_NORMS = ("norm2", "pnorm", "norm_nuc", "sigma_max")
_PIECEWISE_LINEAR = ("maximum", "max", "abs", "norm1", "norm_inf", "sum_largest")

# A curved constraint holds strictly if it has this share of its terms' size to spare.
_STRICTLY = 1e-6

# Newton's method gives up after this many steps that neither halve the error nor change which
# constraints and bounds bind. The linearised constraints then contradict each other.
_MOST_IDLE_STEPS = 3

# It does not give up while the violation is below this. That close, each step rounds differently,
# and the next may land within the tolerance.
_NEARLY = 8 * TO_ROUNDING


class FeasibleSet:
    """A problem's constraints and its atoms' domains, with its variables laid out in one vector."""

    def __init__(self, description: Description, evaluator: Evaluator) -> None:
        self.description, self.evaluator = description, evaluator
        self.variables = description.variables
        lengths = [evaluator.length(Expr.of(x)) for x in self.variables]
        self.ends = np.cumsum([0, *lengths])
        self.starts = dict(zip(self.variables, self.ends.tolist(), strict=False))
        self.constraints = description.effective_constraints
        self.domains: list[Constraint] = []
        for k, atom in enumerate(description.atoms, start=1):
            self.domains += domain_of(atom, f"{DOMAIN} of {atom.name}, atom {k}")
        # At the apex of a cone, such as ‖e‖ ≤ d with d = 0, there is no gradient for Newton's
        # method. So add the linear equation e = 0, which applies only where d is 0.
        self._tips = {
            Constraint(f"{DOMAIN} at the tip of a cone, {k}", e, "==", Expr(e.shape)): height
            for k, (e, height) in enumerate(_tips(description.atoms, self.constraints), start=1)
        }
        self.every = [*self.constraints, *self.domains, *self._tips]
        self._constant_jacobians: dict[Expr, Matrix] = {}

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        """The tightest bounds that a constraint puts on each variable alone."""
        low, high = np.full(self.ends[-1], -np.inf), np.full(self.ends[-1], np.inf)
        zero = self._split(np.zeros(len(low)))
        for constraint in (*self.constraints, *self.domains):
            self._note_bounds(constraint, zero, low, high)
        return low, high

    def upper_bounds(self) -> dict[Variable, Array]:
        """Return the upper bounds of each variable."""
        return self._split(self.bounds[1])

    def violations(self, values: Values) -> dict[Constraint, Violation]:
        """Return each constraint's violation."""
        sized_at, found = padded(values), {}
        for constraint in self.every:
            applies = self._applies(constraint, values)
            if applies.any():
                own = violation(self.evaluator, constraint, values, sized_at)
                found[constraint] = Violation(*(np.where(applies, part, 0) for part in own))
            else:
                found[constraint] = Violation(np.zeros(len(applies)), np.zeros(len(applies)))
        return found

    def contains(self, values: Values) -> bool:
        """Return whether the point is feasible to rounding, and its objective finite."""
        is_finite = np.isfinite(self.evaluator.value(self.description.objective, values))
        return bool(is_finite) and worst(self.violations(values)) <= TO_ROUNDING

    @cached_property
    def curved(self) -> list[Constraint]:
        """The constraints that are not piecewise linear."""
        return [
            c
            for c in (*self.constraints, *self.domains)
            if any(
                isinstance(t.leaf, Atom) and t.leaf.name not in _PIECEWISE_LINEAR
                for t in c.expr.walk()
            )
        ]

    def strictly_contains(self, values: Values) -> bool:
        """Return whether the point meets Slater's condition, under which no duality gap exists."""
        value, size = self.evaluator.value, self.evaluator.size
        return self.contains(values) and all(
            (value(c.expr, values) < -_STRICTLY * size(c.expr, values, nested=True)).all()
            for c in self.curved
        )

    def feasible(self, values: Values, scales: Values, near: float) -> dict[Variable, Array]:
        """Return a point near `values` that meets the constraints, if one is found.

        Distances are measured with each entry divided by its scale. A variable within `near` of
        a bound is put on it, and kept there.
        """
        x, scale, (low, high) = self._joined(values), self._joined(scales), self.bounds
        x = np.clip(x, low, high)
        reach = near * np.minimum(scale, high - low)
        x = np.where(x - low < reach, low, np.where(high - x < reach, high, x))
        held = (x == low) | (x == high) if near else low == high
        x[(np.abs(x) < near**2 * scale) & (low < 0) & (high > 0)] = 0

        # The working set: every equality, and each entry of an inequality that has been broken.
        working = {c: np.array(c.relation == "==") for c in self.every}
        least, binding, idle = np.inf, 0, 0
        for _ in range(_MOST_STEPS):
            point = self._split(x)
            found = self.violations(point)
            if worst(found) <= TO_ROUNDING / 2:
                break
            for c, own in found.items():  # an infinite entry must wait for its atom's domain
                usable = np.isfinite(own.amount) & self._applies(c, point)
                working[c] = (working[c] | (own.relative > TO_ROUNDING / 2)) & usable
            if not (used := [c for c in self.every if working[c].any()]):
                break
            parts = [self._linearised(c, point, found[c].amount, working[c]) for c in used]
            amounts = np.concatenate([own for _, own in parts])
            error, count = np.abs(amounts).max(), len(amounts) + int(held.sum())
            idle = 0 if error < least / 2 or count != binding else idle + 1
            if idle >= _MOST_IDLE_STEPS and worst(found) > _NEARLY:
                break
            least, binding = error, count
            J = sparse.vstack([own for own, _ in parts], format="csr")
            step = shortest(J @ sparse.diags_array(scale * ~held), -amounts) * scale * ~held
            if not step.any():
                break
            held |= (x + step < low) | (x + step > high)
            longest = ratio(np.abs(step), scale).max() * scale
            zero_tol = _CANCELLED * np.maximum(np.abs(x), _CANCELLED * longest)
            x = np.clip(np.where(np.abs(x + step) < zero_tol, 0, x + step), low, high)
        return self._split(x)

    def _applies(self, constraint: Constraint, values: Values) -> Mask:
        length = self.evaluator.length(constraint.expr)
        if constraint not in self._tips:
            return np.ones(length, bool)
        is_zero = self.evaluator.value(self._tips[constraint], values).ravel() <= 0
        return np.broadcast_to(is_zero, length)

    def _note_bounds(self, constraint: Constraint, zero: Values, low: Array, high: Array) -> None:
        """Record each entry of an affine constraint that has one variable in it."""
        leaves = {term.leaf for term in constraint.expr.terms if term.leaf}
        if len(leaves) != 1 or not constraint.expr.is_affine or leaves.pop().space:  # type: ignore[union-attr]
            return
        constant = self.evaluator.value(constraint.expr, zero).ravel()
        J = self._new_jacobian(constraint.expr, zero)
        single = np.flatnonzero(np.diff(J.indptr) == 1)
        column, slope = J.indices[J.indptr[single]], J.data[J.indptr[single]]
        bound = -constant[single] / slope + 0.0
        is_equality = constraint.relation == "=="
        above, below = (slope > 0) | is_equality, (slope < 0) | is_equality
        np.minimum.at(high, column[above], bound[above])
        np.maximum.at(low, column[below], bound[below])

    def _linearised(
        self, constraint: Constraint, point: Values, amounts: Array, entries: Mask
    ) -> tuple[Matrix, Array]:
        """Return J and g, for the equations g + J·step = 0 of some entries of a constraint."""
        if (matrix := constraint.semidefinite) is not None and len(matrix.shape) == 2:
            # For the eigenvectors V of the small eigenvalues, VᵀEV must lose its negative part.
            eigenvalues, V = np.linalg.eigh(symmetric_part(self.evaluator.value(matrix, point)))
            small = eigenvalues <= _SMALL_EIGENVALUE * abs(eigenvalues[0])
            i, j = np.triu_indices(int(small.sum()))
            if len(i) * V.size <= _MOST_EIGENVECTOR_ENTRIES:
                pairs = symmetric_part(np.einsum("ak,bk->kab", V[:, i], V[:, j]))
                J = sparse.csr_array(pairs.reshape(len(i), -1)) @ self._jacobian(matrix, point)
                return J, np.minimum(eigenvalues[i], 0) * (i == j)
        return self._jacobian(constraint.expr, point)[entries], amounts[entries]

    def _jacobian(self, expr: Expr, point: Values) -> Matrix:
        if not expr.is_affine:
            return self._new_jacobian(expr, point)
        if expr not in self._constant_jacobians:
            self._constant_jacobians[expr] = self._new_jacobian(expr, point)
        return self._constant_jacobians[expr]

    def _new_jacobian(self, expr: Expr, point: Values) -> Matrix:
        parts = self.evaluator.jacobian(expr, point)
        shape = self.evaluator.length(expr), int(self.ends[-1])
        return assembled([(0, self.starts[x], part) for x, part in parts.items()], shape)

    def _joined(self, values: Values) -> Array:
        return np.concatenate([[], *(np.ravel(values[x]) for x in self.variables)])

    def _split(self, flat: Array) -> dict[Variable, Array]:
        parts = zip(self.variables, self.ends, self.ends[1:], strict=False)
        return {x: flat[start:end].reshape(x.shape) for x, start, end in parts}


def _tips(atoms: list[Atom], constraints: list[Constraint]) -> Iterator[tuple[Expr, Expr]]:
    """Yield pairs (e, d) for which e must be 0 wherever d is."""
    for atom in atoms:
        if atom.name.endswith("_over") or atom.name == "rel_entr":  # e²/d and e·log(e/d)
            yield atom.args[0], atom.args[1]
    for c in constraints:
        if (E := c.semidefinite) is not None:  # a row of E ⪰ 0, and its diagonal entry
            diagonal = positions(E.shape).diagonal(axis1=-2, axis2=-1)[..., None]
            yield E + E.transposed(), E.through(Gather(np.broadcast_to(diagonal, E.shape), E.shape))
        elif isinstance(g := c.left.bare, Atom) and g.name in _NORMS:  # ‖e‖ ≤ d
            e = g.args[0]
            if e.space:  # Σcⱼφ(xⱼ) = 0 makes Kc = 0
                e = e.through(MatMul(e.space.own_points, False, e.shape[1:]))
            if c.relation == "<=" and e.is_affine:
                yield e, c.right.through(spreading(e.shape, g.axis, g.shape))


def worst(violations: dict[Constraint, Violation]) -> float:
    """Return the largest relative violation."""
    return max((found.worst for found in violations.values()), default=0.0)
