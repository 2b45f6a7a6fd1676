"""Choose the methods for LIBLINEAR's problems, and share the problems among the threads."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svm_cvx.core.arrays import Array, Matrix, used_columns
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.threads import for_each, own_threads
from svm_cvx.qp.engine.interpreter import allowed_if_small
from svm_cvx.qp.engine.liblinear.descent import Sweeper, by_descent
from svm_cvx.qp.engine.liblinear.l1 import with_l1
from svm_cvx.qp.engine.liblinear.multipliers import by_newton
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.liblinear import BoundedPoints, LinearLoss, LinearProblems
from svm_cvx.qp.spaces import is_wide

# Problems are solved in batches whose arrays have about this many entries, and so fit in the cache.
_BATCH = 2**15

# With a squared loss and up to this many features, Newton's method is faster from the start.
_NARROW = 500

_NANOSECONDS = 30.0  # that a problem takes for each entry of X, at the least
_GRAM_ENTRIES = 50  # of a kernel fit that take as long in the interpreter as one entry of X


@dataclass(frozen=True)
class Stopping:
    """The relative gap to aim at, the one that will do if rounding is in the way, and the clock."""

    aim: float
    enough: float
    max_steps: float
    progress: bool = False


class LinearAnswer(NamedTuple):
    """A row of w for each function, each problem's certificate, and the most steps of any."""

    w: Array
    certificates: list[Certificate]
    steps: int


def solve_linear(
    some: Callable[[slice], LinearProblems], count: int, stop: Stopping, given: Array | None = None
) -> LinearAnswer:
    """Solve `count` problems on one X, of which `some` makes a slice at a time.

    With `given`, certify those weights instead, against the lower bounds that were found.
    """
    answers: dict[int, LinearAnswer] = {}

    def task(start: int) -> None:
        problems = some(j := slice(start, start + size))
        with Watch(stop.aim, None, stop.progress, stop.max_steps) as watch:
            found = methods.solve(problems, stop, watch)
        if given is not None:
            w = given if problems.joint else given[j]
            found = found._replace(w=w, primal=problems.primal(w))
        answers[start] = LinearAnswer(found.w, problems.certificates(found, stop.aim), watch.steps)

    with own_threads(), np.errstate(all="ignore"):  # an overflow fails the certificate
        methods = _Methods(first := some(slice(0, 1)))
        size = max(_BATCH // (methods.X.size if first.l1 else max(methods.X.shape)), 1)
        entries = first.X.size * count * len(first.targets)
        with allowed_if_small(_GRAM_ENTRIES * entries):
            for_each(task, range(0, count, size), _NANOSECONDS * entries)
    w, certificates, steps = zip(*map(answers.get, sorted(answers)), strict=True)
    return LinearAnswer(np.vstack(w), [c for each in certificates for c in each], max(steps))


class _Methods:
    """What all the problems on one X share, starting with an equivalent X of fewer columns."""

    def __init__(self, first: LinearProblems) -> None:
        X, (n, d), self.used = first.X, first.X.shape, None
        if sparse.issparse(X) and d > X.nnz:  # most columns are empty, as after hashing
            self.used = used_columns(X)
            X = X[:, self.used]
        elif not sparse.issparse(X) and d > 2 * n and not first.l1:
            # The dual sees only XXᵀ, so the rows of its Cholesky factor will do.
            factor, pivots, rank, _ = lapack.dpstrf(X @ X.T, lower=True)
            X = np.ascontiguousarray(np.tril(factor)[np.argsort(pivots), : max(rank, 1)])
        self.X: Matrix = X
        self.sweeper = None
        if first.l1:
            self.columns = sparse.csr_array(X.T) if sparse.issparse(X) else X.T.copy()
        elif not first.squared or X.shape[1] > _NARROW:
            self.sweeper = Sweeper(X, scale_last=is_wide(X))  # on narrow X it slows descent

    def solve(self, whole: LinearProblems, stop: Stopping, watch: Watch) -> BoundedPoints:
        """Return the best answers found, with bounds that are computed on the caller's own X."""
        method = self._as_hinge if whole.joint and len(whole.targets) == 2 else self._best
        return whole.stretched(method(whole, stop, watch), stop.enough)

    def _as_hinge(self, whole: LinearProblems, stop: Stopping, watch: Watch) -> BoundedPoints:
        """Crammer–Singer's two functions are opposite. Their difference is the hinge's w at 2C."""
        y, signs = np.diff(whole.targets, axis=0), np.array([[-1.0], [1.0]])
        found = self._best(LinearProblems(whole.X, y, 2 * whole.C, LinearLoss.HINGE), stop, watch)
        return whole.bounded(signs * found.w / 2, signs * found.a)

    def _best(self, whole: LinearProblems, stop: Stopping, watch: Watch) -> BoundedPoints:
        own = whole if self.X is whole.X else replace(whole, X=self.X)
        if own.l1:
            best = with_l1(own, self.columns, stop.aim, watch)
        else:
            start = by_descent(own, self.sweeper, stop.aim, watch) if self.sweeper else None
            best = by_newton(own, start, stop.aim, stop.enough, watch)
        if self.used is not None:
            w = np.zeros((len(best.w), whole.X.shape[1]))
            w[:, self.used] = best.w
            best = whole.bounded(w, best.a)
        elif own is not whole:
            best = whole.bounded(whole.combination(best.a), best.a)
            best = by_newton(whole, best, stop.enough, stop.enough, watch)
        return best
