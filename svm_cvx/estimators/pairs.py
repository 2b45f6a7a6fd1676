"""One against one: a two-class SVM for each pair of classes, and a vote among them.

Pairs come in LIBSVM's order, (0, 1), (0, 2), …, (1, 2), …, and f ≥ 0 is a vote for the second.
A regression or a one-class SVM counts as a single pair that has all the rows.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.batch import lengths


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
        order, pairs = index.argsort(kind="stable"), pairs_of(n_classes)
        firsts = index[order].searchsorted(np.arange(n_classes + 1))  # of each class, in `order`
        sizes = lengths(firsts)[pairs.ravel()]
        ends = sizes.cumsum()
        places = np.arange(ends[-1]) + (firsts[1:][pairs.ravel()] - ends).repeat(sizes)
        sign = (np.arange(len(sizes)) % 2 * 2.0 - 1).repeat(sizes)
        against = (pairs[:, ::-1] - [1, 0]).ravel().astype(np.intp).repeat(sizes)
        return cls(
            index, n_classes, order[places], np.concatenate([[0], ends[1::2]]), sign, against
        )

    @property
    def n_pairs(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Indices:
        """The number of rows in each pair."""
        return lengths(self.starts)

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
        support = np.flatnonzero(table.any(axis=0))
        support = support[self.class_of[support].argsort(kind="stable")]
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
