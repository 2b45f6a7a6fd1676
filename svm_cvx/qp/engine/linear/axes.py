"""Variables whose vector lies along one feature's axis, as the multipliers of w ≥ 0 and ‖w‖₁ do.

They need not be iterated on. With v the feature's entry of Σβⱼvⱼ over the other variables, their
best values give it the weight clip(kink, v + least, v + most), which is a proximal operator. For
w ≥ 0 it is max(v, 0), and for ‖w‖₁ it is soft thresholding.
"""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array, Matrix
from svm_cvx.qp.engine.standard_form import StandardForm


class Axes:
    """Splits a program on a CSR matrix into its axis variables, and the program of the `rest`.

    A feature has one kink. An axis variable with another kink stays among the rest.
    """

    def __init__(self, X: Matrix, program: StandardForm) -> None:
        box, rows, j, d = program.box, program.rows, program.long_vectors, X.shape[1]
        is_axis = (X.indptr[rows[j] + 1] - X.indptr[rows[j]] == 1) & ~program.side[j].any(axis=1)
        is_axis &= box.group[j] == len(program.total)
        j = j[is_axis if program.ridge is None else is_axis & (program.ridge[j] == 0)]
        features, lengths = X.indices[X.indptr[rows[j]]], X.data[X.indptr[rows[j]]]

        self.v, self.rest, self.size = np.zeros(d), program, len(rows)
        self.table: Array | None = None
        if not j.size:
            return
        kinks = np.zeros(d)
        kinks[features] = box.linear[j] / lengths
        same = kinks[features] == box.linear[j] / lengths
        self.own, self.features, self.lengths = j[same], features[same], lengths[same]
        self.low, self.high = box.low[self.own], box.high[self.own]
        ends = self.low * self.lengths, self.high * self.lengths
        least, most = (
            np.bincount(self.features, end(*ends), d) for end in (np.minimum, np.maximum)
        )
        # A row for each feature, or one for them all, which leaves the cache to v.
        alike = all((column == column[0]).all() for column in (kinks, least, most))
        self.table = np.column_stack([each[: 1 if alike else d] for each in (kinks, least, most)])

        is_other, is_long = np.ones(self.size, dtype=bool), np.zeros(self.size, dtype=bool)
        is_other[self.own], is_long[program.long_vectors] = False, True
        self.others = k = np.flatnonzero(is_other)
        self.rest = program._replace(
            rows=rows[k],
            box=box.take(k),
            side=program.side[k],
            ridge=None if program.ridge is None else program.ridge[k],
            long_vectors=np.flatnonzero(is_long[k]),
        )

    def weights(self) -> Array:
        """Return w."""
        if self.table is None:
            return self.v
        kink, least, most = self.table.T
        return np.asarray(np.minimum(np.maximum(kink, self.v + least), self.v + most))

    def objective(self) -> float:
        """Return −½‖w‖², plus the linear terms of the axis variables."""
        w = self.weights()
        linear = 0 if self.table is None else (self.table[:, 0] * (w - self.v)).sum()
        return float(linear - w @ w / 2)

    def among_rest(self, beta: Array) -> Array:
        """Return the entries of a whole β that belong to `rest`."""
        return beta if self.table is None else beta[self.others]

    def completed(self, beta: Array) -> Array:
        """Return the whole β, given that of `rest`."""
        if self.table is None:
            return beta
        features, lengths, d = self.features, self.lengths, len(self.v)
        own, waiting = np.clip(0, self.low, self.high), np.arange(len(features))
        while waiting.size:  # a feature's variables take turns to bring it nearer to its kink
            short = self.table[:, 0] - self.v - np.bincount(features, own * lengths, d)
            turn = np.full(d, -1)
            turn[features[waiting]] = waiting
            j, waiting = turn[turn >= 0], waiting[turn[features[waiting]] != waiting]
            own[j] = np.clip(own[j] + short[features[j]] / lengths[j], self.low[j], self.high[j])
        whole = np.empty(self.size)
        whole[self.others], whole[self.own] = beta, own
        return whole
