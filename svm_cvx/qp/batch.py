"""Certify many small problems at once: the bounds of `bounds`, vectorised across the problems.

Each problem is in the engine's standard form, with finite bounds and one or two groups g:

    maximise Σ linearⱼβⱼ − ½‖w‖²   subject to  low ≤ β ≤ high,   Σ_{j∈g} βⱼ = total_g

Here w = Σβⱼφ(xⱼ). The gradient is that of this objective, linearⱼ − wᵀφ(xⱼ).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.certificate import Certificate, Condition, ratio
from svm_cvx.qp.bounds import CONDITIONS
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.spaces import ROUNDING

# A β this near a bound, relative to the largest, is put on it before it is certified.
_ROUNDED = 1e-13

# If a classifier's margins fall short of 1 by less than this, (w, b) is scaled up until they hold.
# That adds about twice this to the relative gap, whereas a large C would charge the shortfall as
# slack.
_NEARLY_MET = 2e-12


class Batch(NamedTuple):
    """Each problem's groups in turn. The k-th of all has the variables starts[k]:starts[k + 1]."""

    starts: Indices
    linear: Array
    low: Array
    high: Array
    total: Array  # a row for each problem, and a column for each of its groups

    @classmethod
    def of(
        cls, starts: Indices, sign: Array, linear: Array, upper: Array, total: Array | None = None
    ) -> Batch:
        """Return problems in β = sign·α, with α up to `upper`. By default each has Σβ = 0."""
        total = np.zeros((len(starts) - 1, 1)) if total is None else total
        return cls(starts, linear, np.minimum(sign * upper, 0), np.maximum(sign * upper, 0), total)

    @property
    def problem_starts(self) -> Indices:
        return self.starts[:: self.total.shape[1]]

    def snapped(self, beta: Array) -> Array:
        """Return β with each entry that only rounding keeps off a bound on that bound."""
        starts = self.problem_starts
        near = _ROUNDED * np.maximum.reduceat(np.abs(beta), starts[:-1]).repeat(lengths(starts))
        bound = np.where(2 * beta < self.low + self.high, self.low, self.high)
        return np.where(np.abs(bound - beta) < near, bound, beta)


def lengths(starts: Indices) -> Indices:
    """Return `np.diff(starts)`, whose overhead would show in a small fit."""
    return starts[1:] - starts[:-1]


class BatchEvaluation(NamedTuple):
    """One entry for each problem."""

    certificates: list[Certificate]
    gap: Array  # each certificate's
    residual: Array  # the largest of each certificate's
    objective: Array
    squared_norm: Array
    intercepts: Array  # a column for each group
    half_width: Array  # of the interval over which they can move together, and stay optimal
    noise: Array  # a slack up to this may be rounding, in the solver or here
    violation: Array  # the largest reduced gradient that asks a β to move, beyond rounding


def best_intercepts(
    batch: Batch, beta: Array, gradient: Array, *, highest: bool = False
) -> tuple[Array, Array]:
    """Return each group's b by LIBSVM's rule, and the half-width of its optimal interval.

    b is the mean gradient of the free variables. With none, it is the middle of the interval that
    the KKT conditions allow. With `highest`, it is then raised until no variable asks to rise, as
    in `OneClass.finished`.
    """
    first, rises, falls = batch.starts[:-1], beta < batch.high, beta > batch.low
    n_free = np.add.reduceat(free := (rises & falls) * 1.0, first)
    top = np.maximum.reduceat(np.where(rises, gradient, -np.inf), first)
    bottom = np.minimum.reduceat(np.where(falls, gradient, np.inf), first)
    mean = np.add.reduceat(gradient * free, first) / np.maximum(n_free, 1)
    half_width = np.where(n_free > 0, 0, np.maximum(bottom - top, 0) / 2)
    b = np.where(n_free > 0, mean, (top + bottom) / 2)
    return np.maximum(b, top) if highest else b, half_width


def certify_batch(
    batch: Batch,
    beta: Array,
    scores: Array,
    sizes: Array,
    rtol: float,
    model: type[Model],
    no_bound: Sequence[tuple[str, ...]],
) -> BatchEvaluation:
    """Choose each b, and certify. Per variable, `scores` is wᵀφ(x) and `sizes` is ‖φ(x)‖.

    `no_bound` has a note for each problem that is not convex, and so gets no lower bound.
    """
    starts, linear, low, high, totals = batch
    first, counts = batch.problem_starts[:-1], lengths(batch.problem_starts)

    def total(values: Array) -> Array:
        return np.add.reduceat(values, first)

    def most(values: Array) -> Array:
        return np.maximum.reduceat(values, first)

    gradient, alpha, room = linear - scores, np.abs(beta), np.minimum(high - beta, beta - low)
    found = best_intercepts(batch, beta, gradient, highest=model.task == "one-class")
    b, half_widths = (values.reshape(totals.shape) for values in found)

    # As in `KernelSpace.noise`, the rounding errors of the entries of K add in quadrature.
    intercepts = b.ravel().repeat(lengths(starts))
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
    terms = (1 + extra)[:, None] * totals * b  # −νρ in ν-SVC, for example
    upper += (terms + 2 * ROUNDING * np.abs(terms)).sum(axis=1)

    gradient[np.abs(gradient) <= noise] = 0
    bound = np.where(gradient > 0, high, low)  # the bound that the gradient points to
    primal = (1 + extra) ** 2 * squared_norm / 2 + total(bound * gradient) + terms.sum(axis=1)
    dual = total(linear * beta) - squared_norm / 2

    sums, masses = (np.add.reduceat(x, starts[:-1]).reshape(totals.shape) for x in (beta, alpha))
    imbalance = np.abs(sums - totals)
    lower = dual - norm_noise / 2 - ROUNDING * total(np.abs(linear) * alpha)
    lower -= (np.abs(b) * (imbalance + ROUNDING * masses)).sum(axis=1)

    shares = (bound - beta) * gradient  # each variable's part of the gap
    beyond = total(shares * (bound == 0))
    errors = np.array([imbalance.max(axis=1), beyond, total(shares) - beyond, upper - lower])
    relative = ratio(errors, np.abs([masses.sum(axis=1), primal, primal, upper]))
    residuals = np.zeros((len(CONDITIONS), len(first)))
    residuals[1] = np.where(most(-room) > 0, np.inf, 0)
    residuals[2], residuals[4:] = relative[0], relative[1:3]
    met = [Condition(name, model.wording.get(name, text), 0.0) for name, text in CONDITIONS.items()]
    certificates = []
    for up, down, own, notes in zip(
        upper.tolist(), lower.tolist(), residuals.T.tolist(), no_bound, strict=True
    ):
        conditions = [Condition(c[0], c[1], r) if r else c for c, r in zip(met, own, strict=True)]
        certificates.append(
            Certificate(up, -np.inf if notes else down, rtol, tuple(conditions), notes)
        )
    violation = most(np.abs(gradient) * (bound != beta))
    return BatchEvaluation(
        certificates,
        relative[3],
        residuals.max(axis=0),
        primal,
        squared_norm,
        b,
        half_widths.min(axis=1),
        8 * most(noise),
        violation,
    )
