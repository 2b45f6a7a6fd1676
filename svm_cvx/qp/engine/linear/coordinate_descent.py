"""The method for wide, sparse rows such as text: dual coordinate descent, as in LIBLINEAR.

Such rows are nearly orthogonal, so each β can be optimised on its own, at the cost of its row. Each
equality eᵀβ = total is enforced by the method of multipliers: a pass subtracts the penalty
½ρ(eᵀβ − total)², and then adds ρ(eᵀβ − total) to the multiplier. The constraints of a user's own
formulation couple the rows, so late passes get momentum. If even that is slow,
`AugmentedLagrangian` takes over. A constraint or a penalty on each weight is applied in closed form
(see `axes`), so a pass costs no more for having one variable for each feature.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, squared_norms
from svm_cvx.qp.engine.kernel.compilation import compiled, inner, inner_sum
from svm_cvx.qp.engine.linear.augmented_lagrangian import AugmentedLagrangian
from svm_cvx.qp.engine.linear.axes import Axes
from svm_cvx.qp.engine.linear.equalities import Equalities
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Iterate, StandardForm, relative

# ρ, as a fraction of the points' mean curvature, for an equality whose coefficients are ±1.
_PENALTY = 0.03

# A weight that rests on its kink adds no curvature, but a step assumes at least this share of ‖x‖².
# If the curvature along the step proves larger by the factor _OVERSHOOT, the step is shortened.
_LEAST_CURVATURE = 0.02
_OVERSHOOT = 1.5

# Work is counted in passes over all the variables. Momentum starts after this many.
_PLAIN_PASSES = 15
_MOST_MOMENTUM = 0.9  # the largest fraction of the last move that is repeated

# Give up if this many passes do not cut the violation to the fraction _PROGRESS.
_PATIENCE = 150
_PROGRESS = 0.01

# Shrinking: after a full pass, iterate on the active variables alone until their violation has
# fallen to this fraction, or by as much as `tol` still needs.
_CUT = 1e-3


class CoordinateDescent:
    """Solves programs whose vectors are the rows of a sparse `X`."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.norms = X, squared_norms(X)

    def iterates(
        self, program: StandardForm, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        descent = _Descent(self.X, self.norms, Axes(self.X, program), start)
        converged = descent.run(tol, watch)
        beta, w = descent.axes.completed(descent.beta), descent.axes.weights()
        start = Iterate(beta, w, descent.intercepts)
        if converged or watch.expired:
            yield start
        if not watch.expired:
            yield from AugmentedLagrangian(self.X).iterates(program, tol, watch, start)


class _Descent:
    """β, with the v and the imbalance of each equality that follow from it, changed in place."""

    def __init__(self, X: Matrix, norms: Array, axes: Axes, start: Iterate | None) -> None:
        self.X, self.axes, self.program = X, axes, (program := axes.rest)
        self.norms, box, n = norms[program.rows], program.box, len(program.rows)
        self.E = Equalities.of(box.group, len(program.total), program.side).dense()
        beta = np.zeros(n) if start is None else axes.among_rest(start.beta)
        self.beta = np.clip(beta, box.low, box.high)
        self.intercepts = np.zeros(self.E.shape[1]) if start is None else start.intercepts.copy()
        if self.beta.any():
            axes.v[:] = np.bincount(program.rows, self.beta, X.shape[0]) @ X
        self.imbalance = self.beta @ self.E - np.append(program.total, program.side_total)
        self.gradient = np.zeros(n)

        self.is_point = np.ones(n, dtype=bool)
        self.is_point[program.long_vectors] = False
        largest = np.abs(self.E[self.is_point]).max(axis=0)
        self.shares = self.is_point / self.is_point.sum()  # of each variable in a mean over points
        self.penalties = _PENALTY / np.where(largest, largest, 1) ** 2
        self.ridge = np.zeros(n) if program.ridge is None else program.ridge
        self.curvature = self.norms.copy()  # of ½‖w‖² along each variable, at its last step

        self.rng = np.random.default_rng(0)
        self.streak = 0  # the passes since momentum last started from rest
        self.before: list[Array] = []

    def run(self, tol: float, watch: Watch) -> bool:
        """Return whether the answer seems to meet `tol`."""
        program, box, beta, gradient = self.program, self.program.box, self.beta, self.gradient
        n = len(beta)
        active, work, gap, aim = np.arange(n), 0.0, 1.0, 0.0
        deadline, mark = float(_PATIENCE), np.inf
        while work < deadline and watch.proceed(partial(float, gap)):
            violation = self._pass(active) if work < _PLAIN_PASSES else self._momentum_pass(active)
            work += len(active) / n
            if len(active) < n:
                if violation <= aim:
                    active, self.streak = np.arange(n), 0
                continue
            gap = self._gap()
            if gap <= tol / 2 and violation <= program.max_violation(box.linear - gradient):
                return True
            if violation < _PROGRESS * mark:
                deadline, mark = work + _PATIENCE, violation
            inward = np.where(beta == box.low, gradient, np.where(beta == box.high, -gradient, 0))
            aim = violation * max(_CUT, tol / max(gap, tol) / 8)
            if np.count_nonzero(is_active := inward > -violation) < 0.9 * n:
                active, self.streak = np.flatnonzero(is_active), 0
        return False

    def _pass(self, active: Indices) -> float:
        """Optimise each active variable once: the points in random order, then the long vectors."""
        X, program, is_point = self.X, self.program, self.is_point[active]
        order = np.append(self.rng.permutation(active[is_point]), active[~is_point])
        rows = X.indptr, X.indices, X.data, program.rows
        variables = *program.box[:3], self.ridge, self.norms, self.curvature, self.beta
        rho = self.penalties * (self.curvature @ self.shares)
        equalities = self.E, rho, self.intercepts, self.imbalance
        weights = self.axes.v, self.axes.table
        return _sweep(*rows, *variables, *weights, *equalities, order, self.gradient)

    def _momentum_pass(self, active: Indices) -> float:
        """Repeat part of the last move first. The pass brings β back into its box."""
        state = self.beta, self.axes.v, self.imbalance
        now = [values.copy() for values in state]
        if self.streak:
            momentum = min(self.streak / (self.streak + 3), _MOST_MOMENTUM)
            for values, before in zip(state, self.before, strict=True):
                values += momentum * (values - before)
        pushed, violation = self.beta.copy(), self._pass(active)
        overshot = ((self.beta - pushed) * (self.curvature + self.ridge)) @ (self.beta - now[0]) < 0
        self.before, self.streak = now, 0 if overshot else self.streak + 1
        return violation

    def _gap(self) -> float:
        """Overestimate the relative gap, from each gradient as it was before its variable moved."""
        box, beta = self.program.box, self.beta
        dual = float(box.linear @ beta + self.axes.objective() - self.ridge @ beta**2 / 2)
        error = box.gap_estimate(beta, self.gradient, self.program.ridge)
        error += float(np.abs(self.intercepts) @ np.abs(self.imbalance))
        return relative(error, dual + error)


@compiled
def _sweep(
    starts: Indices,
    features: Indices,
    values: Array,
    rows: Indices,
    linear: Array,
    low: Array,
    high: Array,
    ridge: Array,
    norms: Array,
    curvatures: Array,
    beta: Array,
    v: Array,
    table: Array | None,
    E: Array,
    rho: Array,
    intercepts: Array,
    imbalance: Array,
    order: Indices,
    gradients: Array,
) -> float:
    """Set each variable of `order` to its best value. Return the largest projected gradient."""
    violation = 0.0
    for j in order:
        first, last = np.uintp(starts[rows[j]]), np.uintp(starts[rows[j] + 1])
        if table is None:
            score, curvature = _score(features, values, v, first, last), norms[j]
        else:
            score, curvature = _proximal_score(features, values, v, table, first, last)
            curvature += _LEAST_CURVATURE * norms[j]
        old, gradient, other = beta[j], linear[j] - score - ridge[j] * beta[j], ridge[j] + 1e-300
        for k in range(len(intercepts)):
            gradient -= E[j, k] * (intercepts[k] + rho[k] * imbalance[k])
            other += rho[k] * E[j, k] ** 2
        gradients[j] = gradient
        for _ in range(2):
            new = min(max(old + gradient / (curvature + other), low[j]), high[j])
            if new == beta[j]:
                break
            for p in range(first, last):
                v[np.uintp(features[p])] += (new - beta[j]) * values[p]
            beta[j], violation = new, max(violation, abs(gradient))
            if table is None:
                break
            rise = _proximal_score(features, values, v, table, first, last)[0] - score
            secant = rise / (new - old)
            if not secant > _OVERSHOOT * curvature:
                break
            curvature = min(secant, norms[j])
        curvatures[j] = curvature
        for k in range(len(intercepts)):
            imbalance[k] += (beta[j] - old) * E[j, k]
    for k in range(len(intercepts)):
        intercepts[k] += rho[k] * imbalance[k]
    return violation


@inner_sum
def _score(features: Indices, values: Array, w: Array, first: Any, last: Any) -> float:
    total = 0.0
    for p in range(first, last):
        total += values[p] * w[np.uintp(features[p])]
    return total


@inner
def _proximal_score(
    features: Indices, values: Array, v: Array, table: Array, first: Any, last: Any
) -> tuple[float, float]:
    """Return wᵀx, and the part of ‖x‖² whose weights are off their kinks."""
    total, curvature = 0.0, 0.0
    for p in range(first, last):
        k = np.uintp(features[p])
        row = min(k, np.uintp(len(table) - 1))
        w = min(max(table[row, 0], v[k] + table[row, 1]), v[k] + table[row, 2])
        total += values[p] * w
        curvature += values[p] * values[p] * (w != table[row, 0])
    return total, curvature
