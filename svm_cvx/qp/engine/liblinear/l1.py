"""The L1 penalty with the squared hinge: coordinate descent on w, and Newton steps on its support.

Descent finds which weights are 0. With their signs fixed the objective is smooth, and a Newton step
on the others is not slowed by features that are correlated or badly scaled. Both work on V, which
is Xᵀ with each point multiplied by −y√(2C). The loss is then ½‖max(image, 0)‖², where the image is
√(2C) + wV.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.qp.engine.liblinear.descent import Sweeper
from svm_cvx.qp.engine.liblinear.systems import MAX_ORDER
from svm_cvx.qp.engine.linear.smoothed_primal import exact_line_search
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.liblinear import BoundedPoints, LinearProblems

# The first round of descent gets this many nanoseconds, and the time of this many passes. Each of
# the next _GROWING rounds is longer by the factor _GROWTH.
_FIRST_ROUND, _PASSES = 2e5, 10
_GROWING, _GROWTH = 12, 1.5

# Rough nanoseconds for a Newton step on s weights: _CUBE·s³ + _SQUARE·s², and
# _DROP + s² for each weight that it drops.
_CUBE, _SQUARE, _DROP = 0.02, 20.0, 2e4

# After a round come at most this many Newton steps, for at most this multiple of its time.
_MOST_STEPS, _NEWTON_SHARE = 50, 2.0

# With more features than rows, the penalty starts where w = 0 and falls by this factor, so that few
# weights leave 0 in vain. Each is solved to a violation of half its size.
_FALL = 4.0

# More weights than rows with a loss make the Hessian singular, so its diagonal grows by this share.
_RIDGE = 1e-11

# Stop after this many rounds that neither cut the gap to _PROGRESS of what it was, nor lower the
# objective by more than the share _ROUNDING.
_PATIENCE, _PROGRESS, _ROUNDING = 10, 0.9, 1e-13


def with_l1(problems: LinearProblems, columns: Matrix, aim: float, watch: Watch) -> BoundedPoints:
    """Solve until every gap is within `aim`, or stalls. `columns` is Xᵀ, stored by rows."""
    (k, n), d = problems.targets.shape, columns.shape[0]
    roots, w = np.sqrt(2 * problems.C), np.zeros((k, d))
    images, terms = roots.copy(), np.zeros((k, d, 5))
    V = [_scaled(columns, factors) for factors in -problems.targets * roots]
    sweepers = [Sweeper(each) for each in V]
    terms[..., 0], terms[..., 2:4] = [each.norms for each in sweepers], (-np.inf, np.inf)
    time = _FIRST_ROUND + _PASSES * sweepers[0].pass_time

    def descend(c: int, penalty: float, goal: float) -> bool:
        own = terms[c], penalty, True, w[c, :, None], images[c, None]
        return sweepers[c].run(*own, goal, time)[1] > 0

    for c in range(k if d > n else 0):
        penalty = np.abs(V[c] @ images[c]).max()
        while _FALL < penalty < np.inf:
            penalty /= _FALL
            descend(c, penalty, penalty / 2)
    best, pending, idle, goal = None, np.arange(k), 0, aim
    while True:
        for c in pending.tolist():
            if descend(c, 1.0, goal):
                continue
            s = np.count_nonzero(w[c])
            affordable = _NEWTON_SHARE * time / (_CUBE * s**3 + _SQUARE * s**2 + _DROP)
            for _ in range(min(int(affordable), _MOST_STEPS) if s <= MAX_ORDER else 0):
                if not _newton_step(V[c], w[c], images[c], time):
                    break
        found = problems.bounded(w.copy(), 2 * problems.targets * np.maximum(images, 0) / roots)
        before = best or found
        # The objective is flat to rounding near the optimum, so it cannot tell the better w.
        best = before.or_better(found)._replace(w=found.w, primal=found.primal)
        lower = best.primal < before.primal * (1 - _ROUNDING)
        idle = 0 if (lower | (best.gaps < _PROGRESS * before.gaps)).any() else idle + 1
        pending, goal = np.flatnonzero(best.gaps > aim), goal / 2
        if not watch.proceed(best.gaps.max) or not pending.size or idle > _PATIENCE:
            return best
        time *= _GROWTH if watch.steps <= _GROWING else 1


def _scaled(V: Matrix, factors: Array) -> Matrix:
    """Multiply each column of `V` by its factor."""
    if sparse.issparse(V):
        return sparse.csr_array((V.data * factors[V.indices], V.indices, V.indptr), V.shape)
    return V * factors


def _newton_step(V: Matrix, w: Array, image: Array, time: float) -> bool:
    """Move the non-zero weights, keeping their signs. Return whether another step would help."""
    support, active = np.flatnonzero(w), image > 0
    if not (s := len(support)):
        return False
    V, start, loss = V[support], w[support], np.maximum(image, 0)
    A, signs = V[:, active], np.sign(start)
    H, most_drops = dense(A @ A.T), min(s, 1 + int(time / (_DROP + s**2)))
    end = _signed_minimum(H, V @ loss + signs, start, most_drops)
    step, move = end - start, (end - start) @ V
    if not (slope := float(loss @ move + signs @ step)) < 0:
        return False
    after = image + move > 0
    j, stays = np.flatnonzero(active != after), move[active & after]
    ends = np.zeros(len(j)), np.full(len(j), np.inf)  # of the image where it has curvature
    length = 1.0  # which is exact if no row gains or loses its loss
    if j.size:
        length = exact_line_search(slope, stays @ stays, image[j], -move[j], -move[j], *ends)
    w[support] += length * step
    image += length * move
    return bool(j.size or not end.all())


def _signed_minimum(H: Array, gradient: Array, start: Array, most_drops: int) -> Array:
    """Minimise a quadratic from `start`. A weight that reaches 0 is dropped, and the rest go on.

    With the dropped weights held at 0, the inverse Hessian is H⁻¹ − heldᵀ·held.
    """
    s, w = len(H), start.copy()
    H.flat[:: s + 1] += _RIDGE * np.where(H.diagonal() > 0, H.diagonal(), 1 / np.abs(start))
    factor, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return w
    step, held = -lapack.dpotrs(factor, gradient, lower=True)[0], np.zeros((most_drops, s))
    for drops in range(most_drops):
        shrinkage = np.where(w != 0, -step / w, 0)
        j = shrinkage.argmax()
        length = 1 / max(shrinkage[j], 1)
        w += length * step * (w != 0)
        if length == 1:
            break
        w[j], step = 0, (1 - length) * step
        column = lapack.dpotrs(factor, 1.0 * (np.arange(s) == j), lower=True)[0]
        column -= held[:drops, j] @ held[:drops]
        if not column[j] > 0:
            break
        held[drops], step = column / np.sqrt(column[j]), step - column * (step[j] / column[j])
    return w
