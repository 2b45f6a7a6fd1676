"""Refinement: from a nearly optimal point to the exact one, by an active-set method.

A solver leaves every α a little off its bound, and w good to about the square root of its
tolerance. We guess which variables are at a bound, solve the equations that put the others on their
margins, and correct the guess one variable at a time. Afterwards each α is exactly 0, exactly at
its bound, or free, so the support vectors need no threshold.

With sⱼ and tⱼ as in `program`, and βⱼ = sⱼαⱼ:

- A *face* of the box is one such guess: a set of free variables, with all others on their bounds.
- Each group's equality is eliminated by solving it for one free variable, the group's *anchor*.
- The dual's linear term in βⱼ is sⱼtⱼ, and its gradient is sⱼtⱼ − wᵀφ(xⱼ). The *reduced gradient*
  is that minus the anchor's. It is 0 for a point on its margin.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import EPS, Array, Indices, Mask
from svm_cvx.qp.faces import face_of
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.spaces import ROUNDING, FunctionValues

# Only a variable this near a bound, relative to the largest, is guessed to be on it. A wrong
# guess costs iterations, not accuracy.
NEAR = 1e-3

# At the end, a variable this near a bound, relative to the largest α, is put on it. If the point is
# still optimal it stays there, so that rounding leaves no false support vector.
_ZERO_TOL = 1e-11

# Refinement gives up after about this many floating-point operations, a few seconds' worth, but not
# before _MIN_ITERATIONS.
_MAX_WORK = 3e10
_MIN_ITERATIONS = 10
_WORK_PER_ITERATION = 1e6  # Python's overhead, counted as operations

# If a step is this many times larger than the α that results, most digits have cancelled. The
# same face is then solved again from the new α.
_CANCELLING = 1e3


def refine(program: Program, point: Point) -> Point:
    """Return the optimum near `point`, or the last point reached. It comes with no proof."""
    alpha = program.feasible(snapped(program, point))
    # `free` is not recomputed from α: under a huge C, a variable can leave its bound by less than
    # rounding, and would look bounded again.
    free = _inside(program, alpha)
    linear = program.sign * program.target
    w, rounded = point.w, False
    seen: set[bytes] = set()
    iterations, work = 0, 0.0
    while iterations < _MIN_ITERATIONS or work < _MAX_WORK:
        anchors = _anchors(program, alpha, free)
        face = face_of(program, np.setdiff1d(np.flatnonzero(free), anchors), anchors)
        iterations, work = iterations + 1, work + face.work + _WORK_PER_ITERATION

        w, change = face.solve(
            alpha, linear[face.basis] - linear[anchors[program.group[face.basis]]]
        )
        step = _step(program, face.basis, change, anchors, program.imbalance(alpha) * free[anchors])
        alpha, blocked = _advance(program, alpha, step, 1.0)
        free[blocked] = False
        if blocked.size or np.abs(step).max() > _CANCELLING * alpha.max() > 0:
            continue
        for j in program.members:
            if free[j].sum() == 1:  # the balance alone fixes it, and may put it on a bound
                free[j] = _inside(program, alpha)[j]

        state = np.packbits([free, 2 * alpha < program.upper]).tobytes() + bytes([rounded])
        if state in seen:  # rounding has led back to a face that was already tried
            break
        seen.add(state)

        gradient, noise = _reduced_gradients(program, program.space.evaluate(w), anchors)
        if (np.abs(gradient[face.rest]) > noise[face.rest]).any():
            # The free points are affinely dependent, and cannot all be on their margins. Move along
            # a direction that leaves w unchanged, until a variable reaches a bound.
            z = gradient[face.rest] / np.abs(gradient[face.rest]).max()
            moving, change = np.append(face.rest, face.basis), np.append(z, -face.express(z))
            step = _step(program, moving, change, anchors, np.zeros(len(anchors)))
            alpha, blocked = _advance(program, alpha, step, np.inf)
            if not blocked.size:  # the dual is unbounded
                break
            free[blocked] = False
        elif entering := _most_violating(program, alpha, free, gradient, noise):
            free[entering] = True
        else:
            clean = _rounded(program, alpha, _ZERO_TOL * alpha.max())
            if rounded or np.array_equal(_inside(program, clean), free):
                break
            alpha, free, rounded = clean, _inside(program, clean), True
    return program.point(alpha, w)


def snapped(program: Program, point: Point) -> Array:
    """Return the point's α, with each entry on its bound where `on_bounds` says so."""
    scores = program.space.evaluate(point.w).scores
    unit = np.abs(program.target).max() or np.abs(scores).max() or 1.0
    return on_bounds(point.alpha, program.upper, program.excess(scores, point.intercepts) / unit)


def on_bounds(alpha: Array, upper: Array, excess: Array) -> Array:
    """Put an α on a bound if it is nearer to that bound than its point is to the margin.

    `excess` is the margin minus its target. Complementary slackness makes one of the two distances
    zero at the optimum, so comparing them needs no threshold.
    """
    alpha = np.clip(alpha, 0, upper)
    reach = np.clip(excess, -NEAR, NEAR) * np.minimum(upper, alpha.max())
    alpha[alpha < reach] = 0
    return np.where(upper - alpha < -reach, upper, alpha)


def _inside(program: Program, alpha: Array) -> Mask:
    return (alpha > 0) & (alpha < program.upper)


def _anchors(program: Program, alpha: Array, free: Mask) -> Indices:
    """Return each group's free variable with the most room, or its largest if none is free."""
    room = np.where(free, np.minimum(alpha, program.upper - alpha), -1.0)
    return np.array([j[(room if free[j].any() else alpha)[j].argmax()] for j in program.members])


def _step(program: Program, moving: Indices, change: Array, anchors: Indices, lack: Array) -> Array:
    """Turn a change in β into a step in α. The anchors move so each group's Σβ gains `lack`."""
    signed = np.zeros(len(program.sign))
    signed[moving] = change
    signed[anchors] = lack - np.bincount(program.group[moving], change, len(anchors))
    return program.sign * signed


def _advance(program: Program, alpha: Array, step: Array, limit: float) -> tuple[Array, Indices]:
    """Go along `step` as far as `limit` or the first bound. Also return what blocked it."""
    moving = np.flatnonzero(step)
    bound = np.where(step[moving] > 0, program.upper[moving], 0)
    with np.errstate(over="ignore"):
        reach = (bound - alpha[moving]) / step[moving]
    if np.isfinite(limit):  # a variable that overshoots its bound only by rounding does not block
        rounding_error = 4 * ROUNDING * alpha[alpha == program.upper].max(initial=0)
        reach[np.abs(alpha[moving] + limit * step[moving] - bound) <= rounding_error] = np.inf
    length = min(limit, float(reach.min(initial=np.inf)))
    if np.isinf(length):
        return alpha, moving[:0]
    new = alpha + length * step
    arrived = reach <= length * (1 + 4 * EPS)
    new[moving[arrived]] = bound[arrived]
    return np.clip(new, 0, program.upper), moving[arrived]


def _reduced_gradients(
    program: Program, values: FunctionValues, anchors: Indices
) -> tuple[Array, Array]:
    """Return the reduced gradient in each βⱼ, and its rounding error.

    Linear terms are subtracted from linear terms, and scores from scores. Otherwise a score of
    1e-20 would be lost beside a linear term of 1.
    """
    anchor, linear = anchors[program.group], program.sign * program.target
    scores, noise = values.scores[program.rows], values.noise[program.rows]
    h = linear - linear[anchor]
    return h - (scores - scores[anchor]), noise + noise[anchor] + ROUNDING * np.abs(h)


def _most_violating(
    program: Program, alpha: Array, free: Mask, gradient: Array, noise: Array
) -> list[int]:
    """Return the variables to free next, or none at the optimum."""
    at_zero, at_upper = ~free & (alpha == 0), ~free & (alpha > 0)
    can_rise = np.where(program.sign > 0, at_zero, at_upper)
    can_fall = np.where(program.sign > 0, at_upper, at_zero)
    rise = np.where(can_rise, gradient - noise, -np.inf)
    fall = np.where(can_fall, -gradient - noise, -np.inf)
    options = []
    for j in program.members:
        up, down = j[rise[j].argmax()], j[fall[j].argmax()]
        if not free[j].any():  # the equality needs two variables to move
            options.append((rise[up] + fall[down], [up, down]))
        else:
            options += [(rise[up], [up]), (fall[down], [down])]
    violation, variables = max(options)
    return variables if violation > 0 else []


def _rounded(program: Program, alpha: Array, zero_tol: float) -> Array:
    nearer = np.where(2 * alpha < program.upper, 0, program.upper)
    return np.where(np.abs(nearer - alpha) < zero_tol, nearer, alpha)
