"""One against one: a two-class SVM for each pair of classes, and a vote among them.

Pairs come in LIBSVM's order, (0, 1), (0, 2), …, (1, 2), …, and f ≥ 0 is a vote for the second.
A regression or a one-class SVM counts as a single pair that has all the rows.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices


class Layout(NamedTuple):
    """Every pair's rows in one array: pair p has rows[starts[p]:starts[p + 1]], class by class.

    An *entry* is a position in that array. With k classes, each row of X has k − 1 entries.
    """

    class_of: Indices  # each row's class number, or −1 if it is left out
    n_classes: int
    rows: Indices
    starts: Indices
    sign: Array  # −1 in a pair's first class, and otherwise +1
    against: Indices  # the pair's other class, numbered as a row of scikit-learn's dual_coef_

    @classmethod
    def of(cls, index: Indices, n_classes: int) -> Layout:
        n = len(index)
        if n_classes == 1:
            return cls(index, 1, np.arange(n), np.array([0, n]), np.ones(n), np.zeros(n, np.intp))
        members = [np.flatnonzero(index == c) for c in range(n_classes)]
        pairs = pairs_of(n_classes)
        halves = [members[c] for c in pairs.ravel().tolist()]
        sizes = np.array([len(half) for half in halves])
        starts = np.append(0, sizes.cumsum()[1::2])
        sign = np.tile([-1.0, 1.0], len(pairs)).repeat(sizes)
        against = (pairs[:, ::-1] - [1, 0]).ravel().repeat(sizes).astype(np.intp)
        return cls(index, n_classes, np.concatenate(halves), starts, sign, against)

    @property
    def n_pairs(self) -> int:
        return len(self.starts) - 1

    def entries(self, p: int) -> Indices:
        """Return the places of one pair's rows, in the order of X."""
        start, end = self.starts[p : p + 2]
        return np.asarray(start + np.argsort(self.rows[start:end], kind="stable"))

    def support(self, coef: Array) -> tuple[Indices, Array]:
        """Return the support vectors sorted by class, and their coefficients as LIBSVM has them.

        `coef` has one for each entry. A vector gets one against each other class, in their order.
        """
        table = np.zeros((max(self.n_classes - 1, 1), len(self.class_of)))
        table[self.against, self.rows] = coef
        support = np.flatnonzero((np.abs(table) > 0).any(axis=0))
        support = support[np.argsort(self.class_of[support], kind="stable")]
        return support, table[:, support]


@cache
def pairs_of(n_classes: int) -> Indices:
    """Return a row with the two class numbers for each pair."""
    return np.column_stack(np.triu_indices(n_classes, 1))


def tally(values: Array, n_classes: int) -> tuple[Array, Array]:
    """Return each class's votes, and the sum of the decision values in its favour."""
    sides = _sides(n_classes)
    return (values >= 0) @ sides + np.arange(n_classes)[::-1], values @ sides


@cache
def _sides(n_classes: int) -> Array:
    """Return, for each pair and class, −1 for the pair's first and +1 for its second."""
    first, second = np.eye(n_classes)[pairs_of(n_classes).T]
    return np.asarray(second - first)


def one_per_class(votes: Array, favour: Array) -> Array:
    """Return scikit-learn's scale: the votes, plus less than a third of one to order the ties."""
    return np.asarray(votes + favour / (3 + 3 * np.abs(favour)))
