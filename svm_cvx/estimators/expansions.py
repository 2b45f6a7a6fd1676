"""The decision functions of all pairs of classes, over support vectors that are stored once."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, as_matrix, dense
from svm_cvx.core.kernels import Kernel, Linear, Precomputed, finite
from svm_cvx.core.kernels.base import Block, kernel_against
from svm_cvx.core.kernels.products import kernel_product
from svm_cvx.core.solution.predictors import Columns, Expansion, Hyperplane, Predictor
from svm_cvx.core.threads import for_each
from svm_cvx.estimators.pairs import pairs_of
from svm_cvx.qp.spaces import CANCELLED

# Rows are scored in blocks of about this many kernel values, which fit in the processor's cache.
_ENTRIES_AT_ONCE = 2**18

# A block has at least as many rows as features, up to this number, so that BLAS stays efficient.
_WIDE_ROWS = 256

# A rough cost of one kernel value, from which `for_each` decides whether to use threads.
_NANOSECONDS_PER_ENTRY = 4


@dataclass(frozen=True, eq=False)
class PairExpansions:
    """wᵀφ(x) for every pair of classes, from coefficients in LIBSVM's layout.

    The support vectors of class c are `vectors[ends[c]:ends[c + 1]]`. Each has a column of `coef`,
    with an entry against each other class. `sign`·`coef` is positive for a pair's second class.
    For the linear kernel, pair p has wₚᵀ(x − `centre`), with w from `given` or else from `coef`.
    For a precomputed kernel, each vector is just the number of its column.
    """

    kernel: Kernel
    vectors: Matrix
    coef: Array
    sign: float
    ends: Indices
    centre: Array | None = None
    given: Matrix | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __call__(self, X: Matrix) -> Array:
        """Return wᵀφ(x), with a column for each pair."""
        if isinstance(self.kernel, Linear):
            return dense((X if self.centre is None else dense(X) - self.centre) @ self._w_T)
        if isinstance(self.kernel, Precomputed):
            return self.combined(dense(X[:, self.vectors[:, 0]]))
        n, n_vectors = X.shape[0], self.coef.shape[1]
        if not n_vectors:
            return np.zeros((n, len(self._places[0])))
        step = max(_ENTRIES_AT_ONCE // n_vectors, min(X.shape[1], _WIDE_ROWS))
        if len(self.coef) == 1 and n > step:
            return kernel_product(self.kernel, X, self._rows, self.sign * self.coef[0])[:, None]
        scores, block = np.empty((n, len(self._places[0]))), self._block

        def fill(i: int) -> None:
            scores[i : i + step] = self.combined(block(X if n <= step else X[i : i + step]))

        with np.errstate(over="ignore", invalid="ignore"):
            for_each(fill, range(0, n, step), _NANOSECONDS_PER_ENTRY * n * n_vectors)
        return finite(scores, self.kernel)

    def combined(self, K: Array) -> Array:
        """Return each pair's sum, given a column of values for each support vector."""
        if len(self.coef) == 1:
            return self.sign * (K @ self.coef.T)
        by_class = np.hstack([K[:, span] @ coef for span, coef in self._by_class])
        return np.asarray(by_class[:, self._places[0]] + by_class[:, self._places[1]])

    @cached_property
    def w(self) -> Matrix:
        """The weights, with a row for each pair. They are sparse if the vectors are."""
        if self.given is not None:
            return self.given
        if not sparse.issparse(self.vectors):
            return self.combined(
                (self.vectors if self.centre is None else self.vectors - self.centre).T
            ).T
        rows = [sparse.csr_array(self.of_pair(p)[None]) for p in range(len(self._places[0]))]
        return sparse.vstack(rows, format="csr") @ self._rows

    def with_weights(self, found: dict[int, Any]) -> PairExpansions:
        """Return the same with some pairs' w as a solver found it, which need not be Σβⱼxⱼ."""
        rows = [self.w[[p]] for p in range(self.w.shape[0])]
        differs = (
            np.abs(dense(rows[p])[0] - w).max() > CANCELLED * np.abs(w).max()
            for p, w in found.items()
        )
        if sparse.issparse(self.w) and not any(differs):  # then `coef` gives w, which saves space
            return self
        for p, w in found.items():
            rows[p] = sparse.csr_array(w[None]) if sparse.issparse(self.w) else w[None]
        stack = partial(sparse.vstack, format="csr") if sparse.issparse(self.w) else np.vstack
        return replace(self, given=stack(rows))

    def of_pair(self, p: int) -> Array:
        """Return one pair's coefficient for each support vector."""
        if len(self.coef) == 1:
            return np.asarray(self.sign * self.coef[0] + 0.0)
        (i, j), coef = pairs_of(len(self.ends) - 1)[p], np.zeros(self.coef.shape[1])
        for own, against in (i, j - 1), (j, i):
            span = slice(*self.ends[own : own + 2])
            coef[span] = self.sign * self.coef[against, span] + 0.0
        return coef

    def predictor(self, p: int, constant: float, rows: Indices) -> Predictor:
        """Return the decision function of one pair, which has these training rows."""
        if isinstance(self.kernel, Linear):
            w = dense(self.w[[p]])[0]
            return Hyperplane(w, np.zeros(len(w)) if self.centre is None else self.centre, constant)
        used = np.flatnonzero(coef := self.of_pair(p))
        if isinstance(self.kernel, Precomputed):  # it takes the columns of its own rows alone
            return Columns(rows.searchsorted(self.vectors[used, 0]), coef[used], constant)
        return Expansion(self.kernel, self._rows[used], coef[used], constant)

    @cached_property
    def _rows(self) -> Matrix:
        # Sparse vectors are kept in the caller's own class, and the kernels need ours.
        is_stored_as_given = sparse.issparse(self.vectors) and self.vectors.shape[0]
        return as_matrix(self.vectors) if is_stored_as_given else self.vectors

    @cached_property
    def _w_T(self) -> Matrix:
        return self.w.T.tocsr() if sparse.issparse(self.w) else self.w.T

    @cached_property
    def _block(self) -> Block:
        return kernel_against(self.kernel, self._rows)

    @cached_property
    def _by_class(self) -> list[tuple[slice, Array]]:
        spans = [slice(*ends) for ends in pairwise(self.ends.tolist())]
        return [(span, self.sign * self.coef[:, span].T) for span in spans]

    @cached_property
    def _places(self) -> tuple[Indices, Indices]:
        """The two columns of `by_class` that add up to pair (i, j): i against j, j against i."""
        i, j = pairs_of(len(self.coef) + 1).T
        return i * len(self.coef) + j - 1, j * len(self.coef) + i
