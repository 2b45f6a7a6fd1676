"""The method for explicit features: an augmented Lagrangian.

Each stage minimises the smoothed primal, makes the β there the next centre, and raises σ, which
sharpens the corners. The fixed point is the exact optimum, with every β that is not free exactly
on its bound. Late stages look only at the rows near a corner, and then check the others. A Newton
step costs two passes over the rows, and the number of steps hardly grows with them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, squared_norms
from svm_cvx.qp.engine.linear.equalities import Equalities
from svm_cvx.qp.engine.linear.hessian import Hessian
from svm_cvx.qp.engine.linear.smoothed_primal import Smoothed, State
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import Iterate, Signed, relative

# The first corners are as wide as the targets, unless C is so large that σ‖x‖² would pass this.
_FIRST_STIFFNESS = 10.0

# σ grows by this factor, and by its square after a stage that took no more than _EASY steps.
_GROWTH, _EASY = 4.0, 2

# The method ends after this many stages, or this many that Newton's method could not finish, or
# this many in a row that did not halve a gap already below _CONVERGING.
_MAX_STAGES, _MAX_UNFINISHED, _PATIENCE, _CONVERGING = 60, 3, 6, 1e-6

_FEWEST_TO_SCREEN = 2000

# The rows near a corner may have no minimum by themselves. Their stage is abandoned once most pulls
# have changed this many times more than was guessed.
_ASTRAY = 10.0


class Lagrangian:
    """Solves programs whose vectors are the rows of `X`."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.n_features = X, X.shape[1]
        self.used = np.arange(self.n_features)
        if sparse.issparse(self.X) and self.X.nnz:
            self.used = np.flatnonzero(np.bincount(self.X.indices))
            self.X = self.X[:, self.used] if len(self.used) < self.n_features else self.X
        self.size = float(squared_norms(self.X[:: 1 + X.shape[0] // 1000]).mean()) or 1.0

    def iterates(
        self, program: Signed, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        box, rows, ridge = program.box, program.rows, program.ridge
        total = np.concatenate([np.zeros(len(self.used)), program.total, program.side_total])
        equalities = Equalities.of(box.group, len(program.total), program.side)
        whole = Smoothed(self.X, rows, np.arange(len(rows)), box, equalities, ridge, total)
        hessian = Hessian(self.X, rows, equalities)
        state = State(np.zeros(len(total)), box.level, np.zeros(len(box.level)))
        if start is not None:
            x = np.append(start.w[self.used], start.intercepts)
            state = State(x, box.level - whole.times(x), start.beta)
        unit = float(np.abs(box.level).mean()) or self.size * float(np.abs(total).sum()) or 1.0
        sigma = min(program.width / unit, _FIRST_STIFFNESS / self.size)

        best, lowest, gap, reach, idle, unfinished = state, np.inf, 1.0, np.inf, 0, 0
        for _ in range(_MAX_STAGES):
            before, proceed = state, partial(watch.proceed, partial(float, gap))
            if ridge is not None:
                hessian.damp(whole.damped(np.ones(len(rows)), sigma))
            state, steps = _stage(whole, before, sigma, reach, program.long, hessian, proceed)
            moved = np.abs(state.pull - before.pull)
            moved[program.long] = 0
            gap, reach = _gap(whole, state), float(moved.max())
            idle = 0 if gap < lowest / 2 or lowest > _CONVERGING else idle + 1
            unfinished += steps is None
            if gap <= lowest or (steps is not None and lowest > _CONVERGING):
                best, lowest = state, gap
            if watch.expired or not gap > 0 or idle > _PATIENCE or unfinished > _MAX_UNFINISHED:
                break
            if gap <= tol / 2:
                violation = 2 * float(np.abs(state.beta - before.beta).max()) / sigma
                if violation <= program.loosest_violation(box.level - state.pull):
                    yield self._iterate(state)
            if steps is not None:
                sigma *= _GROWTH if steps > _EASY else _GROWTH**2
        yield self._iterate(best)

    def _iterate(self, state: State) -> Iterate:
        w, intercepts = np.zeros(self.n_features), state.x[len(self.used) :].copy()
        w[self.used] = state.x[: len(self.used)]
        return Iterate(state.beta, w, intercepts)


def _stage(
    whole: Smoothed,
    start: State,
    sigma: float,
    reach: float,
    long: Indices,
    hessian: Hessian,
    proceed: Callable[[], bool],
) -> tuple[State, int | None]:
    """Minimise, first on the guess that only `long` vectors' pulls change by more than `reach`."""
    z = whole.damped(start.beta + sigma * start.pull, sigma)
    beta = whole.clip(z)
    is_near = np.abs(z - beta) <= sigma * reach
    is_near[long] = True
    near = np.flatnonzero(is_near)
    if len(z) >= _FEWEST_TO_SCREEN and 0 < len(near) <= len(z) / 2:
        own = State(start.x, start.pull[near], start.beta[near])
        own, steps = whole.part(near, beta).minimise(own, sigma, hessian, proceed, _ASTRAY * reach)
        pull = start.pull - whole.times(own.x - start.x)
        pull[near], beta[near] = own.pull, own.beta
        z = whole.damped(start.beta + sigma * pull, sigma)
        if steps and np.array_equal(whole.clip(z), beta):
            return State(own.x, pull, beta), steps
    return whole.minimise(start, sigma, hessian, proceed)


def _gap(whole: Smoothed, state: State) -> float:
    """Return about the relative gap between `state.x` and `state.beta`."""
    (x, pull, beta), d = state, whole.width
    gradient = whole.gradient(x, beta)
    w = x[:d] - gradient[:d]
    held: Array | float = 0.0 if whole.ridge is None else whole.ridge * beta
    own = pull if whole.ridge is None else pull - held
    error = whole.box.shortfall(beta, own, whole.ridge) + gradient[:d] @ gradient[:d] / 2
    error += np.abs(gradient[d:]) @ np.abs(x[d:])
    dual = (whole.box.level - held / 2) @ beta - w @ w / 2
    return relative(float(error), float(dual + error))
