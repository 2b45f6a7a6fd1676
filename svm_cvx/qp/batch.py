"""Judge many small problems at once: the bounds of `bounds`, with one NumPy call for them all.

Each problem has finite bounds, Σβ = 0 and w = Σβⱼφ(xⱼ). The words are those of `engine.signed`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Mask
from svm_cvx.core.certificate import Certificate, Condition, ratio
from svm_cvx.qp.bounds import STATEMENTS
from svm_cvx.qp.spaces import ROUNDING

# A β this near a bound, relative to the largest, may be a support vector only by rounding.
_DUST = 1e-9

# A classifier's margins that are met to this are made to hold, by stretching (w, b). That adds
# about twice as much to the gap, where a large C would charge their rounding as slack.
_NEARLY_MET = 2e-12


class Batch(NamedTuple):
    """The variables of problem p are those from starts[p] up to starts[p + 1]."""

    starts: Indices
    level: Array
    low: Array
    high: Array


class Verdicts(NamedTuple):
    """One entry for each problem."""

    certificates: list[Certificate]
    objective: Array
    squared_norm: Array
    offset: Array
    play: Array  # how far the offset can move either way, and stay optimal
    noise: Array  # what rounding, in solving and in judging, can take from a margin
    has_dust: Mask


def best_intercepts(batch: Batch, beta: Array, pull: Array) -> tuple[Array, Array]:
    """Return each offset and its play: the free variables' pull, or the middle of what is left."""
    first, rises, falls = batch.starts[:-1], beta < batch.high, beta > batch.low
    n_free = np.add.reduceat(free := (rises & falls) * 1.0, first)
    top = np.maximum.reduceat(np.where(rises, pull, -np.inf), first)
    bottom = np.minimum.reduceat(np.where(falls, pull, np.inf), first)
    mean = np.add.reduceat(pull * free, first) / np.maximum(n_free, 1)
    play = np.where(n_free > 0, 0, np.maximum(bottom - top, 0) / 2)
    return np.where(n_free > 0, mean, (top + bottom) / 2), play


def certify_batch(
    batch: Batch, beta: Array, scores: Array, sizes: Array, rtol: float, words: Mapping[str, str]
) -> Verdicts:
    """Choose each offset, and certify. Per variable, `scores` is wᵀφ(x) and `sizes` is ‖φ(x)‖."""
    starts, level, low, high = batch
    first, counts = starts[:-1], np.diff(starts)

    def total(values: Array) -> Array:
        return np.add.reduceat(values, first)

    def most(values: Array) -> Array:
        return np.maximum.reduceat(values, first)

    pull, alpha, room = level - scores, np.abs(beta), np.minimum(high - beta, beta - low)
    offset, play = best_intercepts(batch, beta, pull)

    # As in `KernelSpace.noise`, the rounding errors of the entries of K add in quadrature.
    intercepts = offset.repeat(counts)
    score_noise = ROUNDING * sizes * np.sqrt(total((sizes * beta) ** 2)).repeat(counts)
    noise = score_noise + ROUNDING * (np.abs(intercepts) + np.abs(level))
    pull -= intercepts
    squared_norm, norm_noise = np.maximum(total(beta * scores), 0), total(alpha * score_noise)

    extra = np.zeros(len(first))  # the upper bound is that of (1 + extra)·(w, b)
    if (level * (low + high) >= 0).all() and level.all():
        short = pull / level + 2 * noise / np.abs(level)
        extra = np.maximum(most(np.where(short < _NEARLY_MET, short, 0)), 0)
    pull -= extra.repeat(counts) * (level - pull)
    losses = np.maximum(high * (pull + noise), low * (pull - noise))
    upper = (1 + ROUNDING) * ((1 + extra) ** 2 * (squared_norm + norm_noise) / 2 + total(losses))

    pull[np.abs(pull) <= noise] = 0
    price = np.where(pull > 0, high, low)  # the bound towards which each variable is pulled
    primal = (1 + extra) ** 2 * squared_norm / 2 + total(price * pull)
    dual = total(level * beta) - squared_norm / 2

    imbalance, mass = np.abs(total(beta)), total(alpha)
    lower = dual - norm_noise / 2 - ROUNDING * total(np.abs(level) * alpha)
    lower -= np.abs(offset) * (imbalance + ROUNDING * mass)

    shares = (price - beta) * pull  # of the gap
    beyond = total(shares * (price == 0))
    residuals = np.zeros((len(first), len(STATEMENTS)))
    residuals[:, 1] = np.where(most(-room) > 0, np.inf, 0)
    residuals[:, 2] = ratio(imbalance, mass)
    residuals[:, 4:] = ratio(np.array([beyond, total(shares) - beyond]), primal).T
    worded = [(name, words.get(name, statement)) for name, statement in STATEMENTS.items()]
    certificates = [
        Certificate(a, b, rtol, tuple(Condition(*c, r) for c, r in zip(worded, own, strict=True)))
        for a, b, own in zip(upper.tolist(), lower.tolist(), residuals.tolist(), strict=True)
    ]
    has_dust = -most(np.where(room > 0, -room, -np.inf)) < _DUST * most(alpha)
    return Verdicts(certificates, primal, squared_norm, offset, play, 8 * most(noise), has_dust)
