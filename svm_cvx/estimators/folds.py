"""Decision values on held-out rows for every C, from one Gram matrix for each γ.

A fold is the whole problem with the held-out rows' bounds at 0, so all folds share each pair's
Gram matrix. Each C starts from the answer for the one before.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.kernels import Kernel, finite
from svm_cvx.core.kernels.products import gram_matrix
from svm_cvx.core.threads import for_each, own_threads
from svm_cvx.estimators.pairs import Layout
from svm_cvx.qp.batch import Batch, best_intercepts
from svm_cvx.qp.engine.batch import PATIENCE, BatchSolver
from svm_cvx.qp.engine.standard_form import LIBSVM_VIOLATION

# With `persist`, a problem that runs past the solver's PATIENCE is resumed up to this many times
# before it counts as not converged.
_MOST_RESUMED = 100

# Warm start: if more than this fraction of the support vectors are at their bounds, every α is
# scaled up with C. Otherwise α stays as it is.
_MOSTLY_BOUNDED = 0.5


class Fold(NamedTuple):
    """Each row's weight in training, which is 0 outside it, and the held-out rows."""

    weights: Array
    test: Indices


class HeldOut(NamedTuple):
    """`values` has an entry for each C, held-out row and pair. `converged` has one for each C."""

    values: Array
    converged: Array


def held_out_values(
    kernel: Kernel,
    X: Matrix,
    layout: Layout,
    folds: Sequence[Fold],
    Cs: Array,
    tol: float,
    *,
    persist: bool,
) -> list[HeldOut]:
    """Return the result for each fold. `Cs` is in rising order, and `tol` is as LIBSVM's.

    Without `persist`, a fold has no values from the first C at which the solver runs out of time.
    """
    K = finite(gram_matrix(kernel, X), kernel)
    solver, found = BatchSolver.from_gram(K), {}
    rows = np.arange(len(K)) if layout.n_pairs == 1 else layout.rows
    sign = np.where(layout.class_of > 0, 1.0, -1.0) if layout.n_pairs == 1 else layout.sign
    starts = np.array([0, len(K)]) if layout.n_pairs == 1 else layout.starts
    pair = np.arange(layout.n_pairs).repeat(np.diff(starts))

    def run(number: int) -> None:
        weights, test = folds[number]
        values, converged = np.empty((len(Cs), len(test), layout.n_pairs)), np.zeros(len(Cs))
        unit = Batch.of(starts, sign, sign, weights[rows])  # the problems at C = 1
        K_test = K[test] if layout.n_pairs > 1 else None
        path = _path(solver, rows, unit, Cs, tol, _MOST_RESUMED if persist else 1)
        for k, (beta, scores, b, converged[k]) in enumerate(path):
            if not (persist or converged[k]):
                break
            if K_test is None:
                values[k] = scores[test, None] + b
            else:
                coef = np.zeros((len(K), layout.n_pairs))
                coef[rows, pair] = beta
                values[k] = K_test @ coef + b
        found[number] = HeldOut(values, converged)

    with own_threads():
        for_each(run, range(len(folds)), 1e3 * len(rows) * len(Cs) * len(folds))
    return [found[number] for number in range(len(folds))]


def _path(
    solver: BatchSolver, rows: Indices, unit: Batch, Cs: Array, tol: float, resumed: int
) -> Iterator[tuple[Array, Array, Array, bool]]:
    """Yield β, the scores, each pair's b and whether all converged, for each C in turn."""
    first, counts = unit.starts[:-1], np.diff(unit.starts)
    beta, scores, batch = np.zeros(len(rows)), np.zeros(len(rows)), unit
    stopping_rules = np.tile([min(LIBSVM_VIOLATION, tol), np.inf, PATIENCE], (len(first), 1))
    for k, C in enumerate(Cs):
        bounded = (beta != 0) & ((beta == batch.low) | (beta == batch.high))
        n_bounded, n_support = (np.add.reduceat(1.0 * x, first) for x in (bounded, beta != 0))
        grows = (n_bounded > _MOSTLY_BOUNDED * n_support).repeat(counts)
        factor = np.where(grows, C / Cs[k - 1], 1)
        batch = unit._replace(low=C * unit.low, high=C * unit.high)
        beta = np.where(grows & bounded, batch.low + batch.high, factor * beta)
        beta, scores = beta.clip(batch.low, batch.high), factor * scores
        converged = any(
            solver.solve(rows, batch, beta, scores, stopping_rules).min() >= 0
            for _ in range(resumed)
        )
        yield beta, scores, best_intercepts(batch, beta, batch.linear - scores)[0], converged
