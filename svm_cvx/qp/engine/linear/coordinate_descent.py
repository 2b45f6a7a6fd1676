"""The method for wide, sparse rows such as text: dual coordinate descent.

Such rows are nearly orthogonal, so each β can be set on its own, at the cost of its row. Each
equality eᵀβ = total is met by the method of multipliers: a pass charges ½ρ(eᵀβ − total)², and then
its offset moves by ρ(eᵀβ − total). A variant's constraints couple the rows, so late passes get
momentum. Where even that crawls, the augmented Lagrangian takes over.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, squared_norms
from svm_cvx.qp.engine.kernel.compilation import compiled, inner_sum
from svm_cvx.qp.engine.linear.equalities import Equalities
from svm_cvx.qp.engine.linear.augmented_lagrangian import Lagrangian
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Iterate, Signed, relative

_CHARGE = 0.05  # ρ, as a share of the mean ‖x‖², for an equality whose coefficients are ±1

# Work is counted in passes over all the variables. Momentum starts after this many, and repeats
# at most this share of the last move.
_PLAIN_PASSES, _MOST_MOMENTUM = 30, 0.9

# The method has crawled if this many passes do not cut the violation to this share.
_PATIENCE, _PROGRESS = 150, 0.01

# Between two looks at all variables, the others are worked until their gap falls to this share.
_CUT = 1e-3


class Coordinates:
    """Solves programs whose vectors are the rows of a sparse `X`."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.norms = X, squared_norms(X)

    def iterates(
        self, program: Signed, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        descent = _Descent(self.X, self.norms[program.rows], program, start)
        converged = descent.run(tol, watch)
        start = Iterate(descent.beta, descent.w, descent.intercepts)
        if converged or watch.expired:
            yield start
        if not watch.expired:
            yield from Lagrangian(self.X).iterates(program, tol, watch, start)


class _Descent:
    """β, with the w and the imbalance of each equality that follow from it, changed in place."""

    def __init__(self, X: Matrix, norms: Array, program: Signed, start: Iterate | None) -> None:
        self.X, self.program, box, n = X, program, program.box, len(norms)
        self.E = Equalities.of(box.group, len(program.total), program.side).dense()
        self.beta = np.clip(np.zeros(n) if start is None else start.beta, box.low, box.high)
        self.intercepts = np.zeros(self.E.shape[1]) if start is None else start.intercepts.copy()
        coef = np.bincount(program.rows, self.beta, X.shape[0])
        self.w = coef @ X if coef.any() else np.zeros(X.shape[1])
        self.imbalance = self.beta @ self.E - np.append(program.total, program.side_total)
        self.pull = np.zeros(n)

        self.is_point = np.ones(n, dtype=bool)
        self.is_point[program.long] = False
        largest = np.abs(self.E[self.is_point]).max(axis=0)
        self.charges = _CHARGE * norms[self.is_point].mean() / np.where(largest, largest, 1) ** 2
        self.ridge = np.zeros(n) if program.ridge is None else program.ridge
        self.curvature = norms + self.ridge + self.E**2 @ self.charges + 1e-300

        self.rng = np.random.default_rng(0)
        self.streak = 0  # the passes since momentum last started from rest
        self.before: list[Array] = []

    def run(self, tol: float, watch: Watch) -> bool:
        """Return whether the answer seems to meet `tol`."""
        program, box, beta, pull = self.program, self.program.box, self.beta, self.pull
        n = len(beta)
        active, work, gap, aim = np.arange(n), 0.0, 1.0, 0.0
        deadline, mark = float(_PATIENCE), np.inf
        while work < deadline and watch.proceed(partial(float, gap)):
            violation = self._pass(active) if work < _PLAIN_PASSES else self._pushed_pass(active)
            work += len(active) / n
            if len(active) < n:
                if violation <= aim:
                    active, self.streak = np.arange(n), 0
                continue
            gap = self._gap()
            if gap <= tol / 2 and violation <= program.loosest_violation(box.level - pull):
                return True
            if violation < _PROGRESS * mark:
                deadline, mark = work + _PATIENCE, violation
            inward = np.where(beta == box.low, pull, np.where(beta == box.high, -pull, 0))
            aim = violation * max(_CUT, tol / max(gap, tol) / 8)
            if np.count_nonzero(doubtful := inward > -violation) < 0.9 * n:
                active, self.streak = np.flatnonzero(doubtful), 0
        return False

    def _pass(self, active: Indices) -> float:
        """Set each active variable once: the points at random, and then the others in order."""
        X, program, is_point = self.X, self.program, self.is_point[active]
        order = np.append(self.rng.permutation(active[is_point]), active[~is_point])
        rows = X.indptr, X.indices, X.data, program.rows
        variables = *program.box[:3], self.ridge, self.curvature, self.beta, self.w
        equalities = self.E, self.charges, self.intercepts, self.imbalance
        return _sweep(*rows, *variables, *equalities, order, self.pull)

    def _pushed_pass(self, active: Indices) -> float:
        """Repeat part of the last move first. The pass brings β back into its box."""
        state = self.beta, self.w, self.imbalance
        now = [values.copy() for values in state]
        if self.streak:
            momentum = min(self.streak / (self.streak + 3), _MOST_MOMENTUM)
            for values, before in zip(state, self.before, strict=True):
                values += momentum * (values - before)
        pushed, violation = self.beta.copy(), self._pass(active)
        overshot = ((self.beta - pushed) * self.curvature) @ (self.beta - now[0]) < 0
        self.before, self.streak = now, 0 if overshot else self.streak + 1
        return violation

    def _gap(self) -> float:
        """The pulls are those that the pass met, before each step, so this is an overestimate."""
        box, beta = self.program.box, self.beta
        dual = float(box.level @ beta - self.w @ self.w / 2 - self.ridge @ beta**2 / 2)
        error = box.shortfall(beta, self.pull, self.program.ridge)
        error += float(np.abs(self.intercepts) @ np.abs(self.imbalance))
        return relative(error, dual + error)


@compiled
def _sweep(
    starts: Indices,
    features: Indices,
    values: Array,
    rows: Indices,
    level: Array,
    low: Array,
    high: Array,
    ridge: Array,
    curvature: Array,
    beta: Array,
    w: Array,
    E: Array,
    charges: Array,
    intercepts: Array,
    imbalance: Array,
    order: Indices,
    pulls: Array,
) -> float:
    """Set each variable of `order` to its best value. Return the largest pull that moved one."""
    violation = 0.0
    for j in order:
        first, last = np.uintp(starts[rows[j]]), np.uintp(starts[rows[j] + 1])
        pull = level[j] - _score(features, values, w, first, last) - ridge[j] * beta[j]
        for k in range(len(intercepts)):
            pull -= E[j, k] * (intercepts[k] + charges[k] * imbalance[k])
        pulls[j], new = pull, min(max(beta[j] + pull / curvature[j], low[j]), high[j])
        change = new - beta[j]
        if change != 0:
            beta[j], violation = new, max(violation, abs(pull))
            for k in range(len(intercepts)):
                imbalance[k] += change * E[j, k]
            for p in range(first, last):
                w[np.uintp(features[p])] += change * values[p]
    for k in range(len(intercepts)):
        intercepts[k] += charges[k] * imbalance[k]
    return violation


@inner_sum
def _score(features: Indices, values: Array, w: Array, first: Any, last: Any) -> float:
    total = 0.0
    for p in range(first, last):
        total += values[p] * w[np.uintp(features[p])]
    return total
