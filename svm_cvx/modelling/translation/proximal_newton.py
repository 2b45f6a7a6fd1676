"""Minimise a primal with smooth terms and a kernel, in one pass over the kernel for each step.

A smooth loss, or a graph's penalty, makes every dual variable free, and decomposition is then slow.
So we work on the primal point x. Each step replaces the smooth terms by a quadratic, with their
gradient and a low-rank Hessian H (see `primal_space`), and minimises that plus the other terms.
With no others it is a preconditioned gradient step. With a hinge it is an SVM for the engine, whose
kernel is ΦH⁻¹Φᵀ. Then x moves to the best combination of the last steps, as in conjugate gradients.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np

from svm_cvx.core.arrays import Array, Mask, diagonal
from svm_cvx.modelling.translation.box_qp import BoxQP
from svm_cvx.modelling.translation.engine_input import EngineInput
from svm_cvx.modelling.translation.primal_space import PrimalSpace
from svm_cvx.modelling.translation.smooth_terms import SmoothTerms
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.engine.standard_form import relative

_MOST_STEPS = 300
_PATIENCE = 12  # steps in a row that do not halve the gap, or the gradient
_NEARLY_EXACT = 1e-12  # below this gap, two such steps mean that rounding is in the way
_COMBINED = 8  # how many of the last steps

# H is computed again once the diagonal of the smooth terms' Hessian has changed by this fraction.
_STALE = 0.1
_ROUGH = 0.5  # the share of its rank that H gets while that goes on

# The engine solves each step's problem to this fraction of the gap that the last one left.
_INNER_ACCURACY = 0.01

# The search among the last steps takes at most so many Newton steps, each halved at most so often.
# It ends once a step's decrease is this fraction of the first one's.
_MOST_SEARCHES, _MOST_HALVINGS, _SEARCHED = 10, 60, 1e-3

# An intercept is not in the smooth terms if its curvature cancels to this fraction, as under a
# Laplacian. Its equality is then left to the engine.
_FLAT = 1e-9


class ProximalNewton:
    """Solves a `BoxQP` with a kernel and `smooth` terms. The other variables are `_others`."""

    def __init__(self, box_qp: BoxQP, smooth: SmoothTerms) -> None:
        self.box_qp, self.smooth = box_qp, smooth
        E, D = smooth.E, smooth.hessian(np.zeros(box_qp.size))
        self._is_curved = (E @ D * E).sum(axis=1) > _FLAT * (abs(E) @ abs(D) * abs(E)).sum(axis=1)
        self.space = PrimalSpace(smooth.vectors, E[self._is_curved])
        self._others = _others(box_qp, smooth.is_smooth, self._is_curved)
        self._curvature, self._is_fine = np.full(box_qp.size, np.inf), False

    def answers(self, tol: float, watch: Watch) -> Iterator[tuple[Array, Array]]:
        """Yield ever better answers as `EngineInput` does, the last when there is no progress."""
        box_qp, smooth, space, others = self.box_qp, self.smooth, self.space, self._others
        N, x = space.normals, np.zeros((2, space.size))
        steps: list[Array] = []
        one = 1.0 * (np.arange(box_qp.size) == box_qp.one)
        z, intercepts, w_others = one, np.zeros(len(box_qp.E)), np.zeros_like(x)
        gap, lowest, idle, best = 1.0, np.full(2, np.inf), 0, None
        for _ in range(_MOST_STEPS):
            g = smooth.linear - N @ x[1]
            self._refresh(g)
            weights = smooth.weights(g)
            weighted_sum = (weights + one) @ N
            w = space.point(weighted_sum)
            if others:
                smooth_step = space.step(weighted_sum - x[0], w - x * space.in_w)
                linear = smooth.linear - N @ (x + smooth_step)[1]
                goal = max(tol / 4, _INNER_ACCURACY * min(gap, 1))
                before, (z, intercepts) = z, others.solved(linear, goal, watch)
                w_others += space.point((z - before) @ N)
            w += w_others
            w[1, ~space.in_w] = intercepts[self._is_curved] = x[1, ~space.in_w]

            gap = self._gap(z, g, w, intercepts)
            negative_gradient = (weights + z) @ N - x[0]
            step = space.step(negative_gradient, (w - x) * space.in_w)
            if best is None or gap < lowest[0]:
                best = z + smooth.z(g), intercepts.copy()
            errors = np.array([gap, abs(step[1] @ negative_gradient)])
            idle, lowest = 0 if (errors < lowest / 2).any() else idle + 1, np.fmin(lowest, errors)
            is_over = idle > (_PATIENCE if lowest[0] > _NEARLY_EXACT else 1)
            if is_over or not watch.proceed(partial(float, gap)):
                break
            if gap <= tol / 2:
                yield self._answer(*best)
                tol = gap / 10
            move = self._search(x, np.array([step, *steps]), z @ N)
            x, steps = x + move, [move, *steps][:_COMBINED]
        assert best is not None
        yield self._answer(*best)

    def _answer(self, z: Array, intercepts: Array) -> tuple[Array, Array]:
        return z, np.append(self.box_qp.vectors.total(z), intercepts)

    def _refresh(self, g: Array) -> None:
        """Compute H again if it is stale."""
        D = self.smooth.hessian(g)
        is_stale = np.abs(D.diagonal() - self._curvature).sum() > _STALE * D.diagonal().sum()
        if is_stale or not self._is_fine:
            self._curvature, self._is_fine = D.diagonal(), self.smooth.are_quadratic or not is_stale
            self.space.approximate(D, 1 if self._is_fine else _ROUGH)
            if self._others:
                self._others.add_features(*self.space.features(self._others.kept))

    def _gap(self, z: Array, g: Array, w: Array, intercepts: Array) -> float:
        """Estimate the relative gap between the dual point that `g` gives, and its own w."""
        box_qp, smooth, is_flat = self.box_qp, self.smooth, ~self._is_curved
        weights, at_w = smooth.weights(g), smooth.linear - self.space.normals @ w[1]
        gap = (smooth.weights(at_w) - weights) @ (at_w - g) / 2
        gap += np.abs(smooth.E[~is_flat] @ (weights + z)) @ np.abs(intercepts[~is_flat])
        if self._others:
            gap += self._others.gap_estimate(z, at_w - intercepts[is_flat] @ box_qp.E[is_flat])
        dual = smooth.linear @ (weights + z) - (w[0] @ w[1] + box_qp.plain_ridge @ z**2) / 2
        return relative(float(gap), float(dual - smooth.cost(g))) if np.isfinite(gap) else np.inf

    def _search(self, x: Array, steps: Array, held: Array) -> Array:
        """Return the combination of `steps` that minimises the Lagrangian, by Newton's method.

        `held` is Σz·normal over the other variables, which stay fixed.
        """
        smooth, N = self.smooth, self.space.normals
        coefficients, values = steps[:, 0], steps[:, 1]
        moves, gram = N @ values.T, coefficients @ values.T
        g, start, t = smooth.linear - N @ x[1], values @ (x[0] - held), np.zeros(len(steps))

        def gradient(t: Array) -> Array:
            return np.asarray(start + gram @ t - smooth.weights(g - moves @ t) @ moves)

        slopes, first = gradient(t), 0.0
        for _ in range(_MOST_SEARCHES):
            H = gram + moves.T @ (smooth.hessian(g - moves @ t) @ moves)
            scale = np.where(H.diagonal() > 0, H.diagonal(), np.inf) ** -0.5
            if not np.isfinite(H).all():
                break
            step = -scale * np.linalg.lstsq(scale * H * scale[:, None], scale * slopes, _FLAT)[0]
            first = first or float(-slopes @ step)
            if not (decrease := -slopes @ step) > _SEARCHED * first:
                break
            for _ in range(_MOST_HALVINGS):
                if (slopes := gradient(t + step)) @ step <= decrease / 2:
                    break
                step, decrease = step / 2, decrease / 2
            t += step
        return np.asarray(np.tensordot(t, steps, 1))


def _others(box_qp: BoxQP, is_smooth: Mask, is_curved: Mask) -> EngineInput | None:
    """Return the program in the variables that are not smooth, if there are any."""
    is_other = ~is_smooth & ((box_qp.low != 0) | (box_qp.high != 0))
    is_other[box_qp.one] = False
    if not is_other.any():
        return None
    rest = copy.copy(box_qp)
    rest.low, rest.high = np.where(is_other, [box_qp.low, box_qp.high], 0)
    rest.vectors, rest.E = box_qp.vectors.combined(diagonal(1.0 * is_other)), box_qp.E.copy()
    rest.E[is_curved] = 0
    return EngineInput(rest)
