"""Coordinate descent: the input of its compiled loop, and its use on the L2 penalty's duals."""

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


class Sweeper:
    """Runs `sweeps.descend` on the rows of a CSR or C-ordered matrix."""

    def __init__(self, V: Matrix) -> None:
        m, length = V.shape
        if sparse.issparse(V):
            starts, places, values, each = V.indptr, V.indices, V.data, _SPARSE_ENTRY
        else:
            starts, places, values = np.arange(m + 1) * length, np.zeros(0), V.ravel()
            each = _DENSE_ENTRY
        # Unsigned indices spare Numba its test for negative ones. Read-only values would make it
        # compile the loop again.
        values = np.require(values, requirements=["C", "W"])
        self.vectors = starts.astype(np.uintp), places.astype(np.uint32), values
        self.pass_time = _UPDATE * m + each * len(values)
        norms = squared_norms(V)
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
        violation, work = descend(self.vectors, terms, epsilon, l1, z, image, goal, budget, memory)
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
    z, w = np.zeros((len(C), n, width)), np.zeros((len(C), width, d))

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
        found = problems.bounded(w.reshape(k, d), z.transpose(0, 2, 1).reshape(k, n) / C)
        gaps = found.gaps[:, 0]
        goals = reached * (aim / gaps / 2) ** power
        pending = np.flatnonzero((gaps > aim) & (left > 0) & (reached > _FINEST_GOAL * unit))
        if not watch.proceed(gaps.max) or not pending.size:
            return found
