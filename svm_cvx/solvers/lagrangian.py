"""The method for explicit features: an augmented Lagrangian, minimised by Newton's method.

Taking ‖β − β₀‖²/(2σ) from the dual rounds the corner of each hinge. The primal is then smooth and
piecewise quadratic in (w, offsets), with

    β = clip(β₀ + σ·(level − wᵀx − offset), low, high),    gradient = (w − Σβⱼxⱼ, total − Σβⱼ).

Only the free variables, inside a corner, add curvature. Each stage minimises that primal, makes
its β the next β₀, and raises σ. The fixed point is the exact optimum, with every other β exactly
on its bound. A step costs a pass or two over the rows, and the number of steps hardly grows.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from svm_cvx.arrays import EPS, Array, Indices, Matrix, squared_norms
from svm_cvx.program import Point, Program
from svm_cvx.solvers.hessian import Hessian
from svm_cvx.solvers.signed import Box, Candidate, box_of, loosest_violation, relative
from svm_cvx.solvers.watch import Watch
from svm_cvx.spaces import LinearSpace

_GROWTH = 4.0
_FIRST = 1.0
_INEXACT = 0.1
_MAX_STAGES, _MAX_STEPS = 100, 50
_PATIENCE = 8
_REACH = 1.0
_LINE_STEPS, _LINE_SLOPE = 30, 1e-2
DEBUG = False


class Lagrangian:
    """Solves programs on one linear space."""

    def __init__(self, space: LinearSpace) -> None:
        self.X, self.used = space.X, np.arange(space.X.shape[1])
        if sparse.issparse(self.X):
            self.used = np.flatnonzero(np.bincount(self.X.indices, minlength=1) > 0)
            if 0 < len(self.used) < self.X.shape[1]:
                self.X = self.X[:, self.used]
            self.used = self.used if len(self.used) else np.arange(self.X.shape[1])
        self.n_features = space.X.shape[1]
        self.size = float(squared_norms(self.X[:: 1 + space.n // 1000]).mean()) or 1.0

    def candidates(
        self, program: Program, tol: float, watch: Watch, start: Candidate | None
    ) -> Iterator[Candidate]:
        """Yield ever better answers, from the first that seems to meet `tol` to the last."""
        box, d = box_of(program), self.X.shape[1]
        whole = Stage(self.X, program.rows, box, np.append(np.zeros(d), program.total))
        hessian = Hessian(self.X, program.rows, box.group, len(program.total))
        x, beta = np.zeros(d + len(program.total)), np.zeros(len(box.level))
        if start is not None:
            x = np.append(start.point.w[self.used], start.point.offsets)
            beta = program.sign * start.point.alpha
        pull = box.level - whole.times(x)
        unit = float(np.abs(box.level).mean()) or self.size * float(np.abs(program.total).sum())
        sigma = _FIRST * min(float(program.upper.mean()) / (unit or 1.0), 10 / self.size)
        gap, best, idle, reach = np.inf, np.inf, 0, np.inf

        for stage in range(_MAX_STAGES):
            centre, before = beta, pull.copy()
            z = centre + sigma * pull
            near = np.flatnonzero((z > box.low - sigma * reach) & (z < box.high + sigma * reach))
            steps = 0
            while True:
                if len(near) > len(z) / 2:
                    near = np.arange(len(z))
                    beta, exact, n = whole.minimise(
                        x, pull, centre, sigma, hessian, near, watch, gap
                    )
                    steps += n
                    break
                beta = np.clip(centre + sigma * pull, box.low, box.high)
                beta_near, beta[near] = beta[near], 0
                part = Stage(
                    self.X[program.rows[near]],
                    None,
                    box.take(near),
                    whole.total - whole.transposed(beta),
                )
                old, own = x.copy(), pull[near]
                beta[near], exact, n = part.minimise(
                    x, own, centre[near], sigma, hessian, near, watch, gap
                )
                steps += n
                pull -= whole.times(x - old)
                pull[near] = own
                wrong = np.clip(centre + sigma * pull, box.low, box.high) != beta
                wrong[near] = False
                if DEBUG:
                    print("    near", len(near), "steps", n, "wrong", wrong.sum())
                if not wrong.any() or watch.expired:
                    break
                reach *= 2
                z = centre + sigma * pull
                wrong |= (z > box.low - sigma * reach) & (z < box.high + sigma * reach)
                wrong[near] = True
                near = np.flatnonzero(wrong)
            reach = _REACH * float(np.abs(pull - before)[near].max(initial=0))

            gradient = whole.gradient(x, beta)
            dual = box.level @ beta - (x - gradient)[:d] @ (x - gradient)[:d] / 2
            error = box.shortfall(beta, pull) + gradient[:d] @ gradient[:d] / 2
            gap = relative(error + np.abs(gradient[d:]) @ np.abs(x[d:]), dual + error)
            if DEBUG:
                print(
                    stage,
                    f"sigma {sigma:.1e} steps {steps} exact {exact} gap {gap:.1e} free {((beta > box.low) & (beta < box.high)).sum()} reach {reach:.1e}",
                )
            violation = 2 * float(np.abs(beta - centre).max()) / sigma
            best, idle = (gap, 0) if gap < best / 2 else (best, idle + (best < 1e-6))
            last = watch.expired or idle > _PATIENCE or stage == _MAX_STAGES - 1 or not gap > 0
            if last or (
                gap <= tol / 2 and violation <= loosest_violation(program, box.level - pull)
            ):
                w = np.zeros(self.n_features)
                w[self.used] = x[:d]
                offsets = x[d:].copy()
                yield Candidate(Point(program.feasible(np.abs(beta)), w, offsets))
                if last:
                    return
            sigma *= _GROWTH if steps > 2 else _GROWTH**2


class Stage:
    """The smoothed primal over some variables, in x = (w, offsets). `total` is its linear term."""

    def __init__(self, X: Matrix, rows: Indices | None, box: Box, total: Array) -> None:
        self.X, self.box, self.total, self.width = X, box, total, X.shape[1]
        self.XT = X.T
        identity = rows is None or (len(rows) == X.shape[0] and (np.diff(rows) == 1).all())
        self.rows = None if identity else rows

    def times(self, x: Array) -> Array:
        """Return wᵀx + offset for each variable."""
        scores, offsets = self.X @ x[: self.width], x[self.width :]
        scores = scores if self.rows is None else scores[self.rows]
        scores += offsets if len(offsets) == 1 else offsets[self.box.group]
        return np.asarray(scores)

    def transposed(self, beta: Array) -> Array:
        """Return Σβⱼxⱼ, followed by each group's Σβⱼ."""
        n_groups = len(self.total) - self.width
        coef = beta if self.rows is None else np.bincount(self.rows, beta, self.X.shape[0])
        sums = beta.sum() if n_groups == 1 else np.bincount(self.box.group, beta, n_groups)
        return np.append(self.XT @ coef, sums)

    def gradient(self, x: Array, beta: Array) -> Array:
        gradient = self.total - self.transposed(beta)
        gradient[: self.width] += x[: self.width]
        return gradient

    def minimise(self, x, pull, centre, sigma, hessian, names, watch, gap):
        """Update `x` and `pull` in place. Return β, whether it is exact, and the steps taken."""
        low, high, d = self.box.low, self.box.high, self.width
        z = centre + sigma * pull
        beta = np.minimum(np.maximum(z, low), high)
        exact = False
        for steps in range(1, _MAX_STEPS + 1):
            if not watch.proceed(lambda: gap):
                break
            free, gradient = beta == z, self.gradient(x, beta)
            step = hessian.solve(names[free], sigma, -gradient)
            slope = float(gradient @ step)
            if not slope < 0:
                break
            move = self.times(step)
            after = z - sigma * move
            # Along the step, a variable that is on the same piece at both ends stays on it.
            beta_after = np.minimum(np.maximum(after, low), high)
            inside = free & (beta_after == after)
            crossing = np.flatnonzero(~inside & (beta_after != beta))
            curvature = float(step[:d] @ step[:d] + sigma * (move[inside] @ move[inside]))
            length = _line_search(
                slope, curvature, z[crossing], move[crossing], sigma, low[crossing], high[crossing]
            )
            x += length * step
            pull -= length * move
            z = centre + sigma * pull
            beta = np.minimum(np.maximum(z, low), high)
            exact = not crossing.size
            change = beta - centre
            if (exact and length == 1 and free.any()) or (
                length > 0.5 and -slope <= _INEXACT**2 * (change @ change) / sigma
            ):
                break
        return beta, exact, steps


def _line_search(slope, curvature, z, move, sigma, low, high):
    """Return the length, at most 1, at which the slope along a step vanishes."""
    if not len(z):
        return 1.0
    begin, fall = np.clip(z, low, high), sigma * move
    short, long, length = 0.0, 1.0, 1.0
    for _ in range(_LINE_STEPS):
        moved = z - length * fall
        beta = np.minimum(np.maximum(moved, low), high)
        value = slope + length * curvature + move @ (begin - beta)
        if abs(value) <= -_LINE_SLOPE * slope or (value < 0 and length == 1):
            return length
        short, long = (length, long) if value < 0 else (short, length)
        inside = beta == moved
        bend = curvature + move[inside] @ fall[inside]
        guess = length - value / bend if bend > 0 else short
        length = guess if short < guess < long else (short + long) / 2
    return short or length
