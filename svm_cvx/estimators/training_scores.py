"""Every pair's wᵀφ(x) at its own rows, for the certificate: in NumPy, from β alone."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.kernels import Kernel, Linear
from svm_cvx.core.kernels.base import kernel_against
from svm_cvx.core.kernels.products import expansion_at_own
from svm_cvx.core.threads import for_each
from svm_cvx.estimators.expansions import PairExpansions
from svm_cvx.estimators.pairs import Layout, pairs_of

# Up to this many kernel values, it is fastest to evaluate every pair's function at every row.
_FEW_VALUES = 2**18
_FEW_PRODUCTS = 2**24  # the same, in multiplications, when the Gram matrix is at hand

_ENTRIES_AT_ONCE = 2**17  # of the kernel, so that they fit in the processor's cache

# A class that needs more than this share of the support vectors takes them all, as it costs less to
# prepare those once than its own again.
_MOST_VECTORS = 0.7


def training_scores(
    kernel: Kernel, X: Matrix, gram: Array | None, layout: Layout, coef: Array
) -> tuple[Array, Matrix | None]:
    """Return a score for each entry of `coef`, and with the linear kernel each pair's w."""
    k, n, is_linear = layout.n_classes, len(layout.class_of), isinstance(kernel, Linear)
    pair = np.arange(layout.n_pairs).repeat(layout.counts)
    if gram is not None and not is_linear and (k <= 2 or n * n * layout.n_pairs <= _FEW_PRODUCTS):
        columns = np.zeros((n, layout.n_pairs))
        columns[layout.rows, pair] = coef
        return (gram @ columns)[layout.rows, pair], None

    support, table = layout.support(coef)
    ends = np.searchsorted(layout.class_of[support], np.arange(k + 1))
    if gram is not None and not is_linear:
        return _by_class(None, gram, layout, support, table, ends), None
    if k <= 2 and not is_linear and n * len(support) > _FEW_VALUES:
        spread = np.bincount(layout.rows, coef, n).astype(np.float64)
        return expansion_at_own(kernel, X, spread)[layout.rows], None
    expansions = PairExpansions(kernel, X[support], table, 1.0, ends)
    w = expansions.w if is_linear else None
    if k <= 2 or n * max(len(support), layout.n_pairs) <= _FEW_VALUES:
        return expansions(X)[layout.rows, pair], w
    if w is None:
        return _by_class(kernel, X, layout, support, table, ends), None
    scores = np.zeros((n, k - 1))
    for c in range(k):
        rows = np.flatnonzero(layout.class_of == c)
        scores[rows] = dense(X[rows] @ w[(pairs_of(k) == c).any(axis=1)].T)
    return scores[layout.rows, layout.against], w


def _by_class(
    kernel: Kernel | None, X: Matrix, layout: Layout, support: Indices, table: Array, ends: Indices
) -> Array:
    """Return the scores, a class at a time. Without a kernel, X is the Gram matrix.

    A row of class c is needed only in the pairs that include c. Those use the support vectors of c,
    and of the other classes' support vectors only the coefficient against c.
    """
    k, owner, every = layout.n_classes, layout.class_of[support], np.arange(len(support))
    scores = np.zeros((len(layout.class_of), k - 1))
    against_all = None if kernel is None else kernel_against(kernel, X[support])

    def fill(c: int) -> None:
        rows = np.flatnonzero(layout.class_of == c)
        coef = table[np.minimum(c - (c > owner), k - 2), every]
        used, block = np.flatnonzero((coef != 0) | (owner == c)), against_all
        if len(used) > _MOST_VECTORS * len(every) or not len(used):
            used = every
        elif kernel is not None:
            block = kernel_against(kernel, X[support[used]])
        starts = used.searchsorted(ends)
        present, step = np.flatnonzero(np.diff(starts)), 1 + _ENTRIES_AT_ONCE // len(used)
        coef, columns, others = coef[used], support[used], np.arange(k) != c
        for first in range(0, len(rows), step):
            some = rows[first : first + step]
            K = X[some].take(columns, axis=1) if block is None else block(X[some])
            own = K[:, starts[c] : starts[c + 1]] @ table[:, ends[c] : ends[c + 1]].T
            sums = np.zeros((len(some), k))
            sums[:, present] = np.add.reduceat(np.multiply(K, coef, out=K), starts[present], axis=1)
            scores[some] = own + sums[:, others]

    for_each(fill, range(k), 2 * len(scores) * len(support))
    return np.asarray(scores[layout.rows, layout.against])
