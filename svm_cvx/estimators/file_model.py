"""The decision functions of a model that was read from a file, and so has no training rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear, Precomputed
from svm_cvx.estimators.expansions import PairExpansions


@dataclass(frozen=True, eq=False)
class FileModel:
    """Stands in for `Answers`."""

    expansions: PairExpansions
    intercepts: Array
    is_joint = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        names = {"shared": "expansions", "offsets": "intercepts"}  # 0.2.0's field names, and ours
        vars(self).update({names.get(name, name): value for name, value in state.items()})

    @property
    def n_pairs(self) -> int:
        return len(self.intercepts)

    @property
    def solutions(self) -> NoReturn:
        raise AttributeError("A model that was read from a file has no solutions or certificates.")

    certificates = solutions

    @property
    def w(self) -> Matrix | None:
        is_linear = isinstance(self.expansions.kernel, Linear)
        return self.expansions.w if is_linear and self.n_pairs else None

    def values(self, X: Matrix) -> Array:
        """Return f(x) for each pair. As in LIBSVM, a feature that is not listed is 0."""
        expansions, vectors = self.expansions, self.expansions.vectors
        if not self.n_pairs:  # a classifier that was trained on one label
            return np.empty((X.shape[0], 0))
        if isinstance(expansions.kernel, Precomputed):
            if X.shape[1] < (needed := vectors.max(initial=0) + 1):
                raise InputError(f"X has {X.shape[1]} columns; the model needs at least {needed}.")
            return expansions(X) + self.intercepts
        require_columns(X, vectors.shape[1])
        if X.shape[1] > vectors.shape[1]:
            wider = with_width(sparse.csr_array(vectors), X.shape[1])
            return replace(expansions, vectors=wider, centre=None)(X) + self.intercepts
        return expansions(with_width(X, vectors.shape[1])) + self.intercepts


def require_columns(X: Matrix, needed: int) -> None:
    """Refuse a dense X that is too narrow. A sparse one may just end with its last nonzero."""
    if X.shape[1] < needed and not sparse.issparse(X):
        raise InputError(f"X has {X.shape[1]} columns; the model needs at least {needed}.")


def with_width(rows: Matrix, width: int) -> Matrix:
    """Return the rows cut to `width` columns, or padded with zeros."""
    if rows.shape[1] >= width:
        return rows if rows.shape[1] == width else rows[:, :width]
    rows = sparse.csr_array(rows, dtype=np.float64, copy=True)
    rows.resize(rows.shape[0], width)
    return rows
