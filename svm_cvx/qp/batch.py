"""Certify many small problems at once: the bounds of `bounds`, vectorised across the problems.

Each problem is in the engine's standard form, with finite bounds and the one equality Σβ = 0:

    maximise Σ linearⱼβⱼ − ½‖w‖²   subject to  low ≤ β ≤ high,   where w = Σβⱼφ(xⱼ)

The gradient is that of this objective, linearⱼ − wᵀφ(xⱼ).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Mask
from svm_cvx.core.certificate import Certificate, Condition, ratio
from svm_cvx.qp.bounds import CONDITIONS
from svm_cvx.qp.spaces import ROUNDING

# A β this near a bound, relative to the largest, may be a support vector only by rounding.
_ZERO_TOL = 1e-9

# If a classifier's margins fall short of 1 by less than this, (w, b) is scaled up until they hold.
# That adds about twice this to the relative gap, whereas a large C would charge the shortfall as
# slack.
_NEARLY_MET = 2e-12


class Batch(NamedTuple):
    """The variables of problem p are those from starts[p] up to starts[p + 1]."""

    starts: Indices
    linear: Array
    low: Array
    high: Array

    @classmethod
    def of_classifiers(cls, starts: Indices, y: Array, upper: Array) -> Batch:
        """Return C-SVC problems, given each variable's label and the bound on its α."""
        return cls(starts, y, np.minimum(y * upper, 0), np.maximum(y * upper, 0))


class BatchEvaluation(NamedTuple):
    """One entry for each problem."""

    certificates: list[Certificate]
    objective: Array
    squared_norm: Array
    intercept: Array
    half_width: Array  # of the interval of optimal intercepts
    noise: Array  # a slack up to this may be rounding, in the solver or here
    has_near_bound: Mask  # whether a free β is within _ZERO_TOL of a bound


def best_intercepts(batch: Batch, beta: Array, gradient: Array) -> tuple[Array, Array]:
    """Return each problem's b by LIBSVM's rule, and the half-width of its optimal interval.

    b is the mean gradient of the free variables. With none, it is the middle of the interval that
    the KKT conditions allow.
    """
    first, rises, falls = batch.starts[:-1], beta < batch.high, beta > batch.low
    n_free = np.add.reduceat(free := (rises & falls) * 1.0, first)
    top = np.maximum.reduceat(np.where(rises, gradient, -np.inf), first)
    bottom = np.minimum.reduceat(np.where(falls, gradient, np.inf), first)
    mean = np.add.reduceat(gradient * free, first) / np.maximum(n_free, 1)
    half_width = np.where(n_free > 0, 0, np.maximum(bottom - top, 0) / 2)
    return np.where(n_free > 0, mean, (top + bottom) / 2), half_width


def certify_batch(
    batch: Batch, beta: Array, scores: Array, sizes: Array, rtol: float, words: Mapping[str, str]
) -> BatchEvaluation:
    """Choose each b, and certify. Per variable, `scores` is wᵀφ(x) and `sizes` is ‖φ(x)‖."""
    starts, linear, low, high = batch
    first, counts = starts[:-1], np.diff(starts)

    def total(values: Array) -> Array:
        return np.add.reduceat(values, first)

    def most(values: Array) -> Array:
        return np.maximum.reduceat(values, first)

    gradient, alpha, room = linear - scores, np.abs(beta), np.minimum(high - beta, beta - low)
    intercept, half_width = best_intercepts(batch, beta, gradient)

    # As in `KernelSpace.noise`, the rounding errors of the entries of K add in quadrature.
    intercepts = intercept.repeat(counts)
    score_noise = ROUNDING * sizes * np.sqrt(total((sizes * beta) ** 2)).repeat(counts)
    noise = score_noise + ROUNDING * (np.abs(intercepts) + np.abs(linear))
    gradient -= intercepts
    squared_norm, norm_noise = np.maximum(total(beta * scores), 0), total(alpha * score_noise)

    extra = np.zeros(len(first))  # the upper bound is that of (1 + extra)·(w, b)
    if (linear * (low + high) >= 0).all() and linear.all():
        short = gradient / linear + 2 * noise / np.abs(linear)
        extra = np.maximum(most(np.where(short < _NEARLY_MET, short, 0)), 0)
    gradient -= extra.repeat(counts) * (linear - gradient)
    losses = np.maximum(high * (gradient + noise), low * (gradient - noise))
    upper = (1 + ROUNDING) * ((1 + extra) ** 2 * (squared_norm + norm_noise) / 2 + total(losses))

    gradient[np.abs(gradient) <= noise] = 0
    bound = np.where(gradient > 0, high, low)  # the bound that the gradient points to
    primal = (1 + extra) ** 2 * squared_norm / 2 + total(bound * gradient)
    dual = total(linear * beta) - squared_norm / 2

    imbalance, mass = np.abs(total(beta)), total(alpha)
    lower = dual - norm_noise / 2 - ROUNDING * total(np.abs(linear) * alpha)
    lower -= np.abs(intercept) * (imbalance + ROUNDING * mass)

    shares = (bound - beta) * gradient  # each variable's part of the gap
    beyond = total(shares * (bound == 0))
    residuals = np.zeros((len(first), len(CONDITIONS)))
    residuals[:, 1] = np.where(most(-room) > 0, np.inf, 0)
    residuals[:, 2] = ratio(imbalance, mass)
    residuals[:, 4:] = ratio(np.array([beyond, total(shares) - beyond]), primal).T
    worded = [(name, words.get(name, statement)) for name, statement in CONDITIONS.items()]
    certificates = [
        Certificate(a, b, rtol, tuple(Condition(*c, r) for c, r in zip(worded, own, strict=True)))
        for a, b, own in zip(upper.tolist(), lower.tolist(), residuals.tolist(), strict=True)
    ]
    has_near_bound = -most(np.where(room > 0, -room, -np.inf)) < _ZERO_TOL * most(alpha)
    return BatchEvaluation(
        certificates, primal, squared_norm, intercept, half_width, 8 * most(noise), has_near_bound
    )
