"""Coordinate descent: the input of its compiled loop, and its use on the L2 penalty's duals.

On text the constant feature is half of each curvature ‖x‖², which halves every step.
So its term ½u², with u = Σzᵢxᵢ over that feature, is handled by the method of multipliers. A pass
gives the feature the weight (1 − θ)λ + θu, and that weight is the next λ. This is descent with the
feature scaled by √θ, and a correction to its entry of the image after each pass.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import EPS, Array, Matrix, squared_norms
from svm_cvx.qp.engine.liblinear.systems import MAX_ORDER
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.liblinear import BoundedPoints, LinearProblems

# Rough costs in nanoseconds, which decide when Newton's method takes over. No clock is read, so a
# fit is repeatable.
_UPDATE, _SPARSE_ENTRY, _DENSE_ENTRY = 40.0, 2.0, 0.4  # of descent, and for each entry of a vector
_PYTHON = 3e5  # the overhead of a Newton step
_CUBE = 0.04  # its linear algebra, for each unit of the matrix's order cubed
_NEWTON_STEPS = 18  # that a fit takes

# Descent returns to Python after this many nanoseconds, or this many passes if that is longer.
_ROUND, _ROUND_PASSES = 3e8, 30

# The gap is about the violation times C‖x‖², or its square times that for a squared loss. That
# overestimates it, so the first goal allows this multiple of the gap asked for.
_FIRST_GOAL = 3.0
_FINEST_GOAL = 100 * EPS  # a smaller violation is rounding

_LAST_SHARE = 0.1  # θ makes the last feature at most this share of the others' mean ‖x‖²


class Sweeper:
    """Runs `sweeps.descend` on the rows of a CSR or C-ordered matrix.

    `scale_last` applies the method of multipliers to a CSR matrix's last feature, if it is large.
    """

    def __init__(self, V: Matrix, scale_last: bool = False) -> None:
        (m, length), norms, self.theta = V.shape, squared_norms(V), 1.0
        if sparse.issparse(V):
            starts, places, values, each = V.indptr, V.indices, V.data, _SPARSE_ENTRY
        else:
            starts, places, values = np.arange(m + 1) * length, np.zeros(0), V.ravel()
            each = _DENSE_ENTRY
        # Unsigned indices spare Numba its test for negative ones. Read-only values would make it
        # compile the loop again.
        values = np.require(values, requirements=["C", "W"])
        if scale_last:
            rows = np.flatnonzero(np.diff(starts))
            rows = rows[places[starts[rows + 1] - 1] == length - 1]
            ends = starts[rows + 1] - 1
            own = values[ends] ** 2
            if 0 < (most := _LAST_SHARE * (norms.sum() - own.sum())) < own.sum() / 2:
                self.theta, values = most / own.sum(), values.copy()
                values[ends] *= np.sqrt(self.theta)
                norms[rows] = np.maximum(norms[rows] - own, 0) + self.theta * own
        self.vectors = starts.astype(np.uintp), places.astype(np.uint32), values
        self.pass_time = _UPDATE * m + each * len(values)
        self.norms = np.where(norms > 0, norms, EPS * norms.max() or 1.0)  # steps divide by them

    def run(
        self,
        terms: Array,
        epsilon: float,
        l1: bool | None,
        z: Array,
        image: Array,
        goal: float,
        time: float,
    ) -> tuple[float, float]:
        """Change `z` and `image` in place. Return the violation, and what is left of `time`."""
        from svm_cvx.qp.engine.liblinear.sweeps import descend  # loads Numba

        live, scratch = np.ones(z.shape, dtype=bool), np.zeros((2, *z.shape))
        memory = np.arange(len(z)), live, z.copy(), np.zeros(image.shape), scratch[0], scratch[1]
        budget = time / self.pass_time * len(z)
        own = self.vectors, terms, epsilon, 1 - self.theta, l1
        violation, work = descend(*own, z, image, goal, budget, memory)
        return violation, time - work / len(z) * self.pass_time


def by_descent(
    problems: LinearProblems, sweeper: Sweeper, aim: float, watch: Watch
) -> BoundedPoints:
    """Descend until every gap is within `aim`, or for as long as Newton's method would take."""
    (k, n), d, C = problems.targets.shape, problems.X.shape[1], problems.C
    terms, width = np.zeros((len(C), n, 5)), k // len(C)
    terms[..., 0] = sweeper.norms
    if problems.joint:
        terms[..., 1], terms[..., 3] = problems.targets.argmax(axis=0), C
    else:
        terms[..., 1], terms[..., 4] = problems.targets, problems.squared / (2 * C)
        terms[..., 2], terms[..., 3] = (C * limit for limit in problems.limits)
    z, w = np.zeros((len(C), n, width)), np.zeros((len(C), width, d + 1))

    power, unit = 0.5 if problems.squared else 1.0, np.abs(problems.targets).max() or 1.0
    stiffness = max(C.mean() * sweeper.norms.mean(), 1)
    goals = np.full(len(C), max((_FIRST_GOAL * aim / stiffness) ** power, _FINEST_GOAL) * unit)
    order, one_pass = min(min(n, d) * width, MAX_ORDER), width * sweeper.pass_time
    left = np.full(len(C), _NEWTON_STEPS * (_PYTHON / len(C) ** 0.5 + one_pass + _CUBE * order**3))
    pending, reached = np.arange(len(C)), np.zeros(len(C))
    while True:
        for c in pending:
            time = min(left[c], max(_ROUND, _ROUND_PASSES * one_pass))
            own = (
                terms[c],
                problems.epsilon,
                None if problems.joint else False,
                z[c],
                w[c],
                goals[c],
            )
            reached[c], unspent = sweeper.run(*own, time)
            left[c] -= time - unspent
        weights = w[..., :d].reshape(k, d).copy()
        weights[:, -1] *= np.sqrt(sweeper.theta)
        found = problems.bounded(weights, z.transpose(0, 2, 1).reshape(k, n) / C)
        gaps = found.gaps[:, 0]
        goals = reached * (aim / gaps / 2) ** power
        pending = np.flatnonzero((gaps > aim) & (left > 0) & (reached > _FINEST_GOAL * unit))
        if not watch.proceed(gaps.max) or not pending.size:
            return found
