"""The L1 penalty with the squared hinge: coordinate descent on w, and Newton steps on its support.

Descent finds which weights are 0. With their signs fixed the objective is smooth, and a Newton step
on the others is not slowed by features that are correlated or badly scaled. Both work on V, which
is Xᵀ with each point multiplied by −y√(2C). The loss is then ½‖max(image, 0)‖², where the image is
√(2C) + wV. Each round works on a working set of the features, and then checks them all.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.qp.engine.liblinear.descent import Sweeper
from svm_cvx.qp.engine.liblinear.systems import MAX_ORDER
from svm_cvx.qp.engine.linear.hessian import for_products
from svm_cvx.qp.engine.linear.smoothed_primal import exact_line_search
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.liblinear import BoundedPoints, LinearProblems

# A round of descent gets this many nanoseconds, this many for each entry of X, and the time of this
# many passes. If that is too little, the next is longer by _GROWTH, up to _MOST_EFFORT in all.
_FIRST_ROUND, _ENTRY, _PASSES = 2e5, 1.0, 10
_GROWTH, _MOST_EFFORT = 1.5, 130.0

# Rough nanoseconds for a Newton step on s weights: _CUBE·s³ + _SQUARE·s², and
# _DROP + s² for each weight that it drops.
_CUBE, _SQUARE, _DROP = 0.02, 20.0, 2e4

# After a round come at most this many Newton steps, for at most this multiple of its time.
_MOST_STEPS, _NEWTON_SHARE = 50, 2.0

# A working set is this multiple of the support, and has at least this many features.
_SET_FACTOR, _SMALLEST_SET = 2.0, 100

# It is solved to this share of the largest violation outside it, or this share of the largest.
_LEFT_OUT, _CUT = 0.3, 1e-3

# The penalty starts where w = 0 and falls by this factor, so that few weights leave 0 in vain.
# Until it is 1, the violation may be this share of what it has left to fall.
_FALL, _LOOSE = 5.0, 0.05

# With this many rows for each feature, it is faster to start on the whole problem.
_TALL = 10

# More weights than rows with a loss make the Hessian singular, so its diagonal grows by this share.
_RIDGE = 1e-11

# Stop after this many rounds that neither cut the gap to _PROGRESS of what it was, nor lower the
# objective by more than the share _ROUNDING.
_PATIENCE, _PROGRESS, _ROUNDING = 10, 0.9, 1e-13


def with_l1(problems: LinearProblems, columns: Matrix, aim: float, watch: Watch) -> BoundedPoints:
    """Solve until every gap is within `aim`, or stalls. `columns` is Xᵀ, stored by rows."""
    (k, n), d = problems.targets.shape, columns.shape[0]
    roots, w = np.sqrt(2 * problems.C), np.zeros((k, d))
    images, factors, efforts = roots.copy(), -problems.targets * roots, np.ones(k)
    gradients = problems.combination(2 * problems.targets)
    is_tall = n >= _TALL * d or d <= _SMALLEST_SET
    penalties = np.full(k, 1.0 if is_tall else np.inf)
    best, pending, idle, finest = None, np.arange(k), 0, aim
    while True:
        for c in pending.tolist():
            penalty = penalties[c] = max(min(penalties[c], np.abs(gradients[c]).max() / _FALL), 1.0)
            j, goal = (slice(None), 0.0) if is_tall else _working_set(w[c], gradients[c], penalty)
            goal = max(goal, finest, _LOOSE * (penalty - 1))
            own = w[c, j]
            V = _scaled(columns[j], factors[c])
            if not _improve(V, own, images[c], penalty, goal, efforts[c], columns.size):
                efforts[c] = min(efforts[c] * _GROWTH, _MOST_EFFORT)
            w[c, j] = own
        a = 2 * problems.targets * np.maximum(images, 0) / roots
        found = problems.bounded(w.copy(), a)
        # `bounded` has shortened a, and the gradient with it.
        gradients = found.combination * np.fmax(problems.dots(a, a) / problems.dots(a, found.a), 1)
        before = best or found
        # The objective is flat to rounding near the optimum, so it cannot tell the better w.
        best = before.or_better(found)._replace(w=found.w, primal=found.primal)
        lower = best.primal < before.primal * (1 - _ROUNDING)
        idle = 0 if (lower | (best.gaps < _PROGRESS * before.gaps)).any() else idle + 1
        pending, finest = np.flatnonzero(best.gaps > aim), finest / (2 if idle else 1)
        if not watch.proceed(best.gaps.max) or not pending.size or idle > _PATIENCE:
            return best


def _working_set(w: Array, gradient: Array, penalty: float) -> tuple[Indices, float]:
    """Return the support with the features nearest to joining it, and the violation to aim at."""
    n_left_out = len(w) - max(_SMALLEST_SET, int(_SET_FACTOR * np.count_nonzero(w)))
    if n_left_out <= 0:
        return np.arange(len(w)), 0.0
    violations = np.abs(gradient - penalty * np.sign(w)) - penalty * (w == 0)
    order = np.argpartition(np.where(w == 0, violations, np.inf), n_left_out - 1)
    left_out = violations[order[n_left_out - 1]]
    return np.sort(order[n_left_out:]), max(_LEFT_OUT * left_out, _CUT * violations.max())


def _improve(
    V: Matrix, w: Array, image: Array, penalty: float, goal: float, effort: float, entries: int
) -> bool:
    """Run one round in place. Return whether either method finished within its time."""
    sweeper, terms = Sweeper(V), np.zeros((len(w), 5))
    terms[:, 0], terms[:, 2:4] = sweeper.norms, (-np.inf, np.inf)
    time = effort * (_FIRST_ROUND + _ENTRY * entries + _PASSES * sweeper.pass_time)
    if sweeper.run(terms, penalty, True, w[:, None], image[None], goal, time)[1] > 0:
        return True
    s = np.count_nonzero(w)
    affordable = _NEWTON_SHARE * time / (_CUBE * s**3 + _SQUARE * s**2 + _DROP)
    for _ in range(min(int(affordable), _MOST_STEPS) if s <= MAX_ORDER else 0):
        if not _newton_step(V, w, image, penalty, time):
            return True
    return False


def _scaled(V: Matrix, factors: Array) -> Matrix:
    """Multiply each column of `V` by its factor."""
    if sparse.issparse(V):
        return sparse.csr_array((V.data * factors[V.indices], V.indices, V.indptr), V.shape)
    return V * factors


def _newton_step(V: Matrix, w: Array, image: Array, penalty: float, time: float) -> bool:
    """Move the non-zero weights, keeping their signs. Return whether another step would help."""
    support, active = np.flatnonzero(w), image > 0
    if not (s := len(support)):
        return False
    V, start, loss = V[support], w[support], np.maximum(image, 0)
    A, signs = for_products(V[:, active]), penalty * np.sign(start)
    H, most_drops = dense(A @ A.T), min(s, 1 + int(time / (_DROP + s**2)))
    step = _signed_step(H, V @ loss + signs, start, most_drops)
    move = step @ V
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
    return bool(j.size or not w[support].all())


def _signed_step(H: Array, gradient: Array, start: Array, most_drops: int) -> Array:
    """Step to a quadratic's minimum. A weight that reaches 0 is dropped, and the rest go on.

    With the dropped weights held at 0, the inverse Hessian is H⁻¹ − heldᵀ·held. The step is summed
    apart from `start`, since the dual point needs digits of it that w cannot hold.
    """
    s, w, total = len(H), start, np.zeros(len(H))
    H.flat[:: s + 1] += _RIDGE * np.where(H.diagonal() > 0, H.diagonal(), 1 / np.abs(start))
    factor, failed = lapack.dpotrf(H.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        return total
    step, held = -lapack.dpotrs(factor, gradient, lower=True)[0], np.zeros((most_drops, s))
    for drops in range(most_drops):
        shrinkage = np.where(w != 0, -step / w, 0)
        j = shrinkage.argmax()
        length = 1 / max(shrinkage[j], 1)
        total += length * step * (w != 0)
        if length == 1:
            break
        total[j] = -start[j]
        w, step = start + total, (1 - length) * step
        column = lapack.dpotrs(factor, 1.0 * (np.arange(s) == j), lower=True)[0]
        column -= held[:drops, j] @ held[:drops]
        if not column[j] > 0:
            break
        held[drops], step = column / np.sqrt(column[j]), step - column * (step[j] / column[j])
    return total
