"""Newton's method for the L2 penalty, inside the method of multipliers.

A squared loss is smooth, and a = 2r within its range. Any other loss has its corners rounded as in
`linear.smoothed_primal`: a = centre + σr within its range. Each *stage* minimises that primal,
takes its a as the next centre, and raises σ. Here there are no equalities, and several functions
take each step at once.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Mask, squared_norms
from svm_cvx.qp.engine.liblinear.systems import NewtonSystems
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.liblinear import BoundedPoints, LinearProblems

# The first σ is larger the nearer the start is to the optimum, but keeps σC‖x‖², which governs the
# Hessian's condition number, at most this.
_FIRST_STIFFNESS = 1e3

# σ grows by this factor, and by its square after a stage of at most _EASY Newton steps.
_GROWTH, _EASY = 4.0, 2

# A stage ends when the decrease that a step promises is this share of the proximal term, or the
# share _ROUNDING of the objective, or after _MAX_STEPS.
_INEXACT, _ROUNDING, _MAX_STEPS = 0.01, 1e-26, 50

# Stop after this many stages in a row that do not cut a gap to _PROGRESS of what it was. A gap
# above _CONVERGING may stand still while σ is far too small.
_PATIENCE, _PROGRESS, _CONVERGING = 6, 0.9, 1e-2
_MAX_STAGES = 60

# Screening: predict that no residual changes by more than the most that one did in the last stage,
# and hold each a that would then stay where it is. If that proves wrong, go on with all the rows.
# It pays from this many entries of a, and if at most this share of the rows is kept.
_FEWEST_TO_SCREEN, _MOST_KEPT = 2000, 0.6
_ASTRAY = 3.0  # a change of this multiple of the prediction is discarded
_FIRST_REACH = 4.0  # the first stage's prediction, as a multiple of a residual's likely error

# A line search ends when this share of the slope is left. With the share _EXACT left after a whole
# step, the objective was quadratic along it.
_FLAT, _EXACT, _MAX_TRIALS = 0.1, 1e-9, 80

# With few free rows the right length may be 1e-20, so the bracket is halved on a log scale, and
# shortened by at most this factor.
_MOST_CUT = 8.0


def by_newton(
    problems: LinearProblems, best: BoundedPoints | None, aim: float, enough: float, watch: Watch
) -> BoundedPoints:
    """Improve on `best` until every gap is within `aim`, or stalls. `enough` stalls sooner."""
    if best is None:
        (k, n), d = problems.targets.shape, problems.X.shape[1]
        best = problems.bounded(np.zeros((k, d)), np.zeros((k, n)))
    best = problems.stretched(best, aim)
    if ((gaps := best.gaps) <= aim).all():
        return best
    systems, w, a = NewtonSystems(problems), best.w, best.a
    r, sigma, idle, reach = problems.targets - problems.scores(w), 2.0, 0, np.inf
    if not problems.squared:
        unit = 1.0 if problems.joint else np.abs(problems.targets).mean()
        stiffest = _FIRST_STIFFNESS / (problems.C.mean() * squared_norms(problems.X).mean())
        error = unit * min(gaps.max(), 1) ** 0.5  # about that of a residual
        sigma, reach = min(1 / error, stiffest), _FIRST_REACH * error
    for number in range(_MAX_STAGES):
        # With a large C the dual lags far behind the primal, so a squared loss's retry is exact.
        centre, inexact = (0 * a, 0.0 if number else aim) if problems.squared else (a, _INEXACT)
        proceed, first, r_before = partial(watch.proceed, gaps.max), watch.steps, r
        stage = _Stage(sigma, gaps > aim, inexact, _ROUNDING * best.primal, proceed)
        w, r, a = stage.screened(systems, w, r, centre, reach)
        steps, reach = watch.steps - first, np.abs(r - r_before).max(axis=1, keepdims=True)
        best = best.or_better(problems.stretched(problems.bounded(w, a), aim))
        before, gaps = gaps, best.gaps
        is_early = gaps.max() > _CONVERGING and (problems.squared or steps < _MAX_STEPS)
        idle = 0 if is_early or (gaps < _PROGRESS * before).any() else idle + 1
        patience = 1 if (gaps <= enough).all() else _PATIENCE
        if not (gaps > aim).any() or idle > patience or watch.expired:
            break
        if not problems.squared and steps < _MAX_STEPS:
            sigma *= _GROWTH if steps > _EASY else _GROWTH**2
        elif not problems.squared:  # an unfinished stage's a is a poor centre
            a, sigma = centre, sigma / _GROWTH
    return best


class _Stage(NamedTuple):
    """Minimises the smoothed primal of the problems that are `wanted`."""

    sigma: float
    wanted: Mask
    inexact: float
    rounding: Array
    proceed: Callable[[], bool]

    def screened(
        self, systems: NewtonSystems, w: Array, r: Array, centre: Array, reach: Array | float
    ) -> tuple[Array, Array, Array]:
        """Return w, r and a, working first on the rows that are within `reach` of a corner."""
        whole, sigma = systems.problems, self.sigma
        if r.size >= _FEWEST_TO_SCREEN:
            a = whole.proximal(z := centre + sigma * r, sigma)[0]
            is_near = (whole.clearance(z, a, sigma) <= sigma * reach) & self.wanted
            j = np.flatnonzero(is_near.any(axis=0))
            if 0 < len(j) <= _MOST_KEPT * r.shape[1]:
                part, start, r_start = NewtonSystems(whole.on_rows(j)), w, r
                held = whole.combination(a * ~is_near.any(axis=0))
                w, near_r, a[:, j] = self.minimum(part, w, r[:, j], centre[:, j], held)
                r = r - whole.scores(w - start)
                r[:, j] = near_r
                moved = np.abs(whole.proximal(centre + sigma * r, sigma)[0] - a) * self.wanted
                if not np.delete(moved, j, axis=1).any():
                    return w, r, a
                if (np.abs(r - r_start) > _ASTRAY * reach).any():
                    w, r = start, r_start
        return self.minimum(systems, w, r, centre, 0.0)

    def minimum(
        self, systems: NewtonSystems, w: Array, r: Array, centre: Array, held: Array | float
    ) -> tuple[Array, Array, Array]:
        """Return w, r and a. `held` is Σ Cᵢaᵢxᵢ over any rows that were left out."""
        problems, sigma, moving = systems.problems, self.sigma, self.wanted.copy()
        a, free = problems.proximal(z := centre + sigma * r, sigma)
        for _ in range(_MAX_STEPS):
            if not (moving.any() and self.proceed()):
                break
            downhill = problems.combination(a) + held - w
            step = systems.solve(free, sigma, downhill, moving)
            move, slope = problems.scores(step), -problems.dots(downhill, step)
            length, exact, a, free = _line_search(problems, z, a, sigma, step, move, slope)
            # r is updated, not recomputed: σ would magnify each fresh rounding error.
            w, r = w + length * step, r - length * move
            z, change = centre + sigma * r, a - centre
            proximal = problems.dots(problems.C * change, change) / sigma
            moving &= ~exact & (-slope > self.inexact * proximal + self.rounding)
        return w, r, a


def _line_search(
    problems: LinearProblems,
    z: Array,
    a: Array,
    sigma: float,
    step: Array,
    move: Array,
    slope: Array,
) -> tuple[Array, Mask, Array, Mask]:
    """Return a length at which the slope is about 0, by Newton's method within a bracket.

    Also return whether the whole step was exact, and the new a with where it is free.
    """
    weighted, fall, squares = problems.C * move, sigma * move, problems.dots(step, step)
    length = np.where(slope < 0, 1.0, 0.0)  # rounding can spoil a step
    short, long = np.zeros(slope.shape), np.ones(slope.shape)
    for trial in range(_MAX_TRIALS):
        new, free = problems.proximal(z - length * fall, sigma)
        now = slope + length * squares + problems.dots(weighted, a - new)
        if trial == 0:
            exact = np.abs(now) <= -_EXACT * slope
        done = (now <= -_EXACT * slope) & ((now >= _FLAT * slope) | (length == 1)) | ~(slope < 0)
        if done.all() or trial == _MAX_TRIALS - 1:
            break
        short, long = np.where(now < 0, length, short), np.where(now < 0, long, length)
        bend = free * fall
        if problems.joint:
            bend -= free * (bend.sum(axis=0) / free.sum(axis=0))
        guess = length - (now - _FLAT / 4 * slope) / (squares + problems.dots(weighted, bend))
        middle = np.maximum(np.sqrt(short * long), long / _MOST_CUT)
        guess = np.where((short < guess) & (guess < long), guess, middle)
        length = np.where(done, length, guess)
    return length, exact, new, free
