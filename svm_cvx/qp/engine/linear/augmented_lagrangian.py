"""The method for explicit features: an augmented Lagrangian, with Newton steps.

It is the proximal point method on the dual. Each *stage* subtracts ‖β − centre‖²/(2σ) from the
dual, which in the primal rounds the corner of each hinge, as in the Huber loss. It minimises that
primal (see `smoothed_primal`). The β at the minimum is the next centre, and the penalty parameter σ
then grows, which sharpens the corners. The fixed point is the exact optimum, with every β that is
not free exactly on its bound. Late stages work only on the rows near a corner, and then check the
others. A Newton step costs two passes over the rows, and the number of steps hardly grows with
them.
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
from svm_cvx.qp.engine.standard_form import Iterate, StandardForm, relative

# A rounded corner is C/σ wide. The first σ makes that about the size of the linear terms, but keeps
# σ‖x‖², which governs the Hessian's condition number, at most this.
_FIRST_STIFFNESS = 10.0

# σ grows by this factor, and by its square after a stage of at most _EASY Newton steps.
_GROWTH = 4.0
_EASY = 2

_MAX_STAGES = 60
_MAX_UNFINISHED = 3  # stages in which Newton's method did not converge

# Once the gap is below _CONVERGING, stop after this many stages in a row that do not halve it.
_PATIENCE = 6
_CONVERGING = 1e-6

# With fewer variables than this, every stage works on all of them.
_FEWEST_TO_SCREEN = 2000

# The problem on the rows near a corner may be unbounded. It is abandoned once most of their
# gradients have changed by this multiple of what was predicted.
_ASTRAY = 10.0


class AugmentedLagrangian:
    """Solves programs whose vectors are the rows of `X`."""

    def __init__(self, X: Matrix) -> None:
        self.X, self.n_features = X, X.shape[1]
        self.used = np.arange(self.n_features)
        if sparse.issparse(self.X) and self.X.nnz:
            self.used = np.flatnonzero(np.bincount(self.X.indices))
            self.X = self.X[:, self.used] if len(self.used) < self.n_features else self.X
        self.size = float(squared_norms(self.X[:: 1 + X.shape[0] // 1000]).mean()) or 1.0

    def iterates(
        self, program: StandardForm, tol: float, watch: Watch, start: Iterate | None
    ) -> Iterator[Iterate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        box, rows, ridge = program.box, program.rows, program.ridge
        total = np.concatenate([np.zeros(len(self.used)), program.total, program.side_total])
        equalities = Equalities.of(box.group, len(program.total), program.side)
        whole = Smoothed(self.X, rows, np.arange(len(rows)), box, equalities, ridge, total)
        hessian = Hessian(self.X, rows, equalities)
        state = State(np.zeros(len(total)), box.linear, np.zeros(len(box.linear)))
        if start is not None:
            x = np.append(start.w[self.used], start.intercepts)
            state = State(x, box.linear - whole.times(x), start.beta)
        unit = float(np.abs(box.linear).mean()) or self.size * float(np.abs(total).sum()) or 1.0
        sigma = min(program.width / unit, _FIRST_STIFFNESS / self.size)

        best, lowest, gap, reach, idle, unfinished = state, np.inf, 1.0, np.inf, 0, 0
        for _ in range(_MAX_STAGES):
            before, proceed = state, partial(watch.proceed, partial(float, gap))
            if ridge is not None:
                hessian.damp(whole.damped(np.ones(len(rows)), sigma))
            state, steps = _stage(
                whole, before, sigma, reach, program.long_vectors, hessian, proceed
            )
            moved = np.abs(state.gradient - before.gradient)
            moved[program.long_vectors] = 0
            gap, reach = _gap(whole, state), float(moved.max())
            idle = 0 if gap < lowest / 2 or lowest > _CONVERGING else idle + 1
            unfinished += steps is None
            if gap <= lowest or (steps is not None and lowest > _CONVERGING):
                best, lowest = state, gap
            if watch.expired or not gap > 0 or idle > _PATIENCE or unfinished > _MAX_UNFINISHED:
                break
            if gap <= tol / 2:
                violation = 2 * float(np.abs(state.beta - before.beta).max()) / sigma
                if violation <= program.max_violation(box.linear - state.gradient):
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
    long_vectors: Indices,
    hessian: Hessian,
    proceed: Callable[[], bool],
) -> tuple[State, int | None]:
    """Return the smoothed primal's minimum, and the number of Newton steps if they converged.

    Screening: predict that no gradient changes by more than `reach`, those of `long_vectors` aside.
    A variable that would then stay on its bound is held there. If that proves wrong, solve again
    with all the variables.
    """
    z = whole.damped(start.beta + sigma * start.gradient, sigma)
    beta = whole.clip(z)
    is_near = np.abs(z - beta) <= sigma * reach
    is_near[long_vectors] = True
    near = np.flatnonzero(is_near)
    if len(z) >= _FEWEST_TO_SCREEN and 0 < len(near) <= len(z) / 2:
        own = State(start.x, start.gradient[near], start.beta[near])
        own, steps = whole.part(near, beta).minimise(own, sigma, hessian, proceed, _ASTRAY * reach)
        gradient = start.gradient - whole.times(own.x - start.x)
        gradient[near], beta[near] = own.gradient, own.beta
        z = whole.damped(start.beta + sigma * gradient, sigma)
        if steps and np.array_equal(whole.clip(z), beta):
            return State(own.x, gradient, beta), steps
    return whole.minimise(start, sigma, hessian, proceed)


def _gap(whole: Smoothed, state: State) -> float:
    """Estimate the relative duality gap between `state.x` and `state.beta`."""
    (x, gradient, beta), d = state, whole.width
    primal_gradient = whole.primal_gradient(x, beta)
    w = x[:d] - primal_gradient[:d]
    held: Array | float = 0.0 if whole.ridge is None else whole.ridge * beta
    own = gradient if whole.ridge is None else gradient - held
    error = whole.box.gap_estimate(beta, own, whole.ridge)
    error += float(primal_gradient[:d] @ primal_gradient[:d]) / 2
    error += float(np.abs(primal_gradient[d:]) @ np.abs(x[d:]))
    dual = (whole.box.linear - held / 2) @ beta - w @ w / 2
    return relative(float(error), float(dual + error))
