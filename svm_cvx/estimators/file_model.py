"""The decision functions of a model that was fitted elsewhere, and came without its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear, Precomputed
from svm_cvx.estimators.expansions import PairExpansions


@dataclass(frozen=True, eq=False)
class FileModel:
    """Stands in for `Answers`. For a precomputed kernel, the vectors are their columns' numbers."""

    shared: PairExpansions
    offsets: Array
    is_joint = False

    @property
    def n_pairs(self) -> int:
        return len(self.offsets)

    @property
    def solutions(self) -> NoReturn:
        raise AttributeError("A model that was read from a file has no solutions or certificates.")

    certificates = solutions

    @property
    def w(self) -> Matrix | None:
        return self.shared.w if isinstance(self.shared.kernel, Linear) else None

    def values(self, X: Matrix) -> Array:
        """Return f(x) for each pair. As in LIBSVM, a feature that is not listed is 0."""
        shared, given = self.shared, X.shape[1]
        is_gram = isinstance(shared.kernel, Precomputed)
        needed = shared.vectors.max(initial=0) + 1 if is_gram else shared.vectors.shape[1]
        if given < needed and (is_gram or not sparse.issparse(X)):
            raise InputError(f"X has {given} columns; the model needs at least {needed}.")
        if is_gram:
            return shared.combined(dense(X[:, shared.vectors[:, 0]])) + self.offsets
        if given > needed:
            shared = replace(shared, vectors=_widened(shared.vectors, given), centre=None)
        return shared(_widened(X, needed) if given < needed else X) + self.offsets


def _widened(rows: Matrix, width: int) -> Matrix:
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.resize(rows.shape[0], width)
    return rows
