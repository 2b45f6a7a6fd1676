"""The method for wide, sparse rows such as text: dual coordinate descent.

Such rows are nearly orthogonal, so each β can be set on its own, at the cost of its row. The
balance Σβ = total is met by the method of multipliers: a pass charges ½ρ(Σβ − total)², and then
the offset moves by ρ(Σβ − total). Where that crawls, the augmented Lagrangian takes over.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from svm_cvx._util.arrays import Array, Indices, Matrix, squared_norms
from svm_cvx.engine.kernel.compiled import compiled, inner_sum
from svm_cvx.engine.linear.lagrangian import Lagrangian
from svm_cvx.engine.signed import Iterate, Signed, relative
from svm_cvx.engine.watch import Watch

_CHARGE = 0.05  # ρ, as a share of the mean ‖x‖²

# The method has crawled after this much work, in passes over all the rows.
_MOST_PASSES = 150

# Between two looks at all variables, the others are worked until their gap falls to this share.
_CUT = 1e-3


class Coordinates:
    """Solves programs with at most one equality, whose vectors are the rows of a sparse `X`."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.norms = X, squared_norms(X)

    def iterates(
        self, program: Signed, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        one_group = len(program.total) == 1 and not program.box.group.any()
        if not program.side.size and (one_group or not len(program.total)):
            start, converged = self._descend(program, tol, watch, start)
            if converged or watch.expired:
                yield start
            if watch.expired:
                return
        yield from Lagrangian(self.X).iterates(program, tol, watch, start)

    def _descend(
        self, program: Signed, tol: float, watch: Watch, start: Iterate | None
    ) -> tuple[Iterate, bool]:
        X, box, n = self.X, program.box, len(program.rows)
        beta = np.clip(np.zeros(n) if start is None else start.beta, box.low, box.high)
        w = np.bincount(program.rows, beta, X.shape[0]) @ X if beta.any() else np.zeros(X.shape[1])
        ridge = np.zeros(n) if program.ridge is None else program.ridge
        charge = _CHARGE * float(self.norms.mean()) * len(program.total)
        # The offset, and the imbalance.
        state = np.array(
            [0 if start is None else start.offsets.sum(), beta.sum() - program.total.sum()]
        )
        arrays = (
            X.indptr,
            X.indices,
            X.data,
            self.norms,
            program.rows,
            *box[:3],
            ridge,
            beta,
            w,
            state,
        )
        pull, rng = np.zeros(n), np.random.default_rng(0)
        active, work, gap, aim = np.arange(n), 0.0, 1.0, 0.0
        while work < _MOST_PASSES and watch.proceed(partial(float, gap)):
            violation = _sweep(*arrays, charge, rng.permutation(active), pull)
            work += len(active) / n
            if len(active) < n and violation > aim:
                continue
            if len(active) < n:
                active = np.arange(n)
                continue
            # The pulls are those that the pass met, before each step, so this is an overestimate.
            dual = float(box.level @ beta - w @ w / 2 - ridge @ beta**2 / 2)
            error = box.shortfall(beta, pull, program.ridge) + abs(state[0] * state[1])
            gap = relative(error, dual + error)
            if gap <= tol / 2 and violation <= program.loosest_violation(box.level - pull):
                return Iterate(beta, w, state[: len(program.total)]), True
            inward = np.where(beta == box.low, pull, np.where(beta == box.high, -pull, 0))
            aim = violation * max(_CUT, tol / gap / 8)
            if np.count_nonzero(doubtful := inward > -violation) < 0.9 * n:
                active = np.flatnonzero(doubtful)
        return Iterate(beta, w, state[: len(program.total)]), False


@compiled
def _sweep(
    starts: Indices,
    features: Indices,
    values: Array,
    norms: Array,
    rows: Indices,
    level: Array,
    low: Array,
    high: Array,
    ridge: Array,
    beta: Array,
    w: Array,
    state: Array,
    charge: float,
    order: Indices,
    pulls: Array,
) -> float:
    """Set each variable of `order` to its best value. Return the largest pull that moved one."""
    offset, imbalance, violation = state[0], state[1], 0.0
    for j in order:
        first, last = np.uintp(starts[rows[j]]), np.uintp(starts[rows[j] + 1])
        score = _score(features, values, w, first, last)
        pulls[j] = pull = level[j] - score - ridge[j] * beta[j] - offset - charge * imbalance
        new = min(
            max(beta[j] + pull / (norms[rows[j]] + ridge[j] + charge + 1e-300), low[j]), high[j]
        )
        change = new - beta[j]
        if change != 0:
            beta[j], imbalance, violation = new, imbalance + change, max(violation, abs(pull))
            for p in range(first, last):
                w[np.uintp(features[p])] += change * values[p]
    state[0], state[1] = offset + charge * imbalance, imbalance
    return violation


@inner_sum
def _score(features: Indices, values: Array, w: Array, first: Any, last: Any) -> float:
    total = 0.0
    for p in range(first, last):
        total += values[p] * w[np.uintp(features[p])]
    return total
