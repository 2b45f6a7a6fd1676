"""Pick out the entries that make up the loss, and read α from their multipliers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.core.data.training import TrainingSet, f_columns
from svm_cvx.modelling.model.entries import OBJECTIVE, Entries, NoModel, needs_a_kernel
from svm_cvx.qp.spaces import CANCELLED
from svm_cvx.symbolic.expressions.terms import Term

# Coefficients that a statement computes agree to this, relatively, if they are meant to be equal.
SAME = 1e-9

NO_LOSS = "no loss holds wᵀφ(xᵢ) + b at the training rows"


class Loss:
    """The entries that make up the loss. They contain `slopes` @ f, with f flattened by points.

    `is_score` tests whether a term is a part of f, and `score_columns` lists the columns that are.
    If f `is_declared` by the user's `predict`, every entry with f at a single point is in the loss.

    Attributes
    ----------
    used
        The entries of the loss. Each is about one point, unless the loss is on pairs of points.
    point, slope, threshold
        For a loss on single points with one output: the point of each entry, the entry's
        derivative in f there, and the value of f at which it is 0. Otherwise None.
        For 1 − ξᵢ − yᵢf(xᵢ) they are i, −yᵢ and yᵢ: other variables count as 0.
    k
        The number of outputs of f.
    owner
        The point of every entry. One that is not about a single point has a unique number ≥ n.
    """

    def __init__(
        self,
        entries: Entries,
        data: TrainingSet,
        slopes: Matrix,
        is_score: Callable[[Term], bool],
        score_columns: Indices,
        *,
        is_declared: bool = False,
    ) -> None:
        self.entries, self.data, self.is_score = entries, data, is_score
        self.k = math.prod(f_columns(data))
        self.slopes = slopes
        A = entries.matrix(lambda term: not (is_score(term) or needs_a_kernel(term)))
        A.data[np.isin(A.indices, score_columns)] = 0
        A.eliminate_zeros()
        self.others = A  # the coefficients of all that is not the score

        first, last = extremes(self.slopes, self.slopes.indices // self.k)
        self.is_single = first == last
        self.owner = np.where(self.is_single, first, data.n_rows + np.arange(len(first)))
        self.used = np.flatnonzero(self.is_single) if is_declared else self._chosen()
        self.point: Indices | None = None
        self.slope: Array | None = None
        self.threshold: Array | None = None
        if self.k == 1 and self.is_single[self.used].all():
            self.point = self.owner[self.used]
            self.slope = self.slopes.data[self.slopes.indptr[self.used]]
            self.threshold = -entries.constants[self.used] / self.slope

    @cached_property
    def is_inequality(self) -> Mask:
        """Which entries of the loss are one-sided, as in g ≤ 0 or max(g, 0)."""
        return self.entries.among(self.entries.inequalities)[self.used]

    @cached_property
    def keys(self) -> set[Any]:
        """The keys of the blocks that the loss has entries in."""
        counts = np.bincount(self.entries.block_of[self.used], minlength=len(self.entries.blocks))
        return {key for key, count in zip(self.entries.blocks, counts, strict=True) if count}

    @cached_property
    def shifts(self) -> Array:
        """The change in each entry of the loss, as an output of f rises by 1 at every point."""
        return np.asarray(self.slopes[self.used] @ np.tile(np.eye(self.k), (self.data.n_rows, 1)))

    @cached_property
    def has_every_point(self) -> bool:
        """Whether every point of positive weight is in the loss."""
        counts = np.bincount(self.slopes[self.used].indices // self.k, minlength=self.data.n_rows)
        return bool(counts[self.data.weights > 0].all())

    @cached_property
    def counted(self) -> Indices:
        """The entries whose multipliers make up α.

        These are the loss, and any other entry with f in the objective or in a block of several
        entries. So a loss on pairs counts, and a scalar bound on a mean of f does not. Where the
        loss is just the constraints called margin and margin_star, nothing else counts.
        """
        if self.entries.among(["margin", "margin_star"])[self.used].all():
            return self.used
        counted = (self.entries.sizes[self.entries.block_of] > 1) | self.entries.among([OBJECTIVE])
        counted[self.used] = True
        return np.flatnonzero(counted & (np.diff(self.slopes.indptr) > 0))

    def multipliers_on_f(self, multipliers: Array) -> Array | None:
        """Return minus the loss's derivative in each score, which for the hinge is αᵢyᵢ."""
        slopes, multipliers = self.slopes[self.counted], multipliers[self.counted]
        if np.isnan(multipliers).any():
            return None
        total, size = -(slopes.T @ multipliers), abs(slopes).T @ np.abs(multipliers)
        total = np.where(np.abs(total) <= CANCELLED * size, 0, total)
        return total.reshape(-1, *f_columns(self.data))

    def _chosen(self) -> Indices:
        """Return the entries about single points that depend on y.

        Failing those, take the ones with a slack variable (for one class, with any other term), and
        failing those, the ones on several points, as in a loss on pairs.
        """
        entries, present = self.entries, np.diff(self.slopes.indptr) > 0
        single = np.flatnonzero(present & self.is_single & ~entries.among([OBJECTIVE]))
        in_loss = self._depends_on_y(single)
        if not in_loss.any():  # then another variable, or a constant, must stand against f
            in_loss = np.diff(self.others.indptr)[single] > 0
            if self.data.task == "one-class":
                in_loss |= entries.constants[single] != 0
            else:
                part = sparse.csc_array(self.others[single])
                in_loss &= part @ (np.diff(part.indptr) == 1) != 0
        used = single[in_loss] if in_loss.any() else np.flatnonzero(present & ~self.is_single)
        if not used.size:
            raise NoModel(NO_LOSS)
        return used

    def _depends_on_y(self, single: Indices) -> Mask:
        """Return which of the entries `single` depend on y, and so belong to the loss.

        A side constraint, such as f(X) ≤ 5, is the same for points with different labels.
        """
        entries, task = self.entries, self.data.task
        if task == "multiclass" or not single.size:
            return np.ones(len(single), bool)
        block, slope = entries.block_of[single], self.slopes.data[self.slopes.indptr[single]]
        is_inequality = entries.among(entries.inequalities)[single]
        if task == "one-class":  # with no labels, go by what is not a hard constraint
            part = sparse.csc_array(self.others[single])
            has_slack = abs(part) @ (np.diff(part.indptr) == 1) > 0
            in_atoms = entries.among([key for key in entries.blocks if isinstance(key, tuple)])
            return np.asarray(has_slack | in_atoms[single])
        y, threshold = self.data.y[self.owner[single]], -entries.constants[single] / slope
        block = np.where(entries.sizes[block] > 1, block, len(entries.sizes))  # a loop is one block

        def varies(group: Indices, values: Array) -> Mask:
            low, high = extremes_by(group, values)
            return np.asarray(high - low > SAME * np.maximum(np.abs(low), np.abs(high)))[group]

        side = 2 * block + (slope > 0)
        one_way = is_inequality & ~varies(block, np.sign(slope)) & (task == "classification")
        depends = ~(varies(side, y) & (~varies(side, threshold) | one_way))
        # A vector of entries is in the loss or out of it as a whole.
        return np.asarray(depends | np.isin(block, block[depends & (block < len(entries.sizes))]))


def ratio_of(first: Matrix, second: Matrix, tolerance: float = SAME) -> float:
    """Return the r for which first = r·second, or 0 if there is none."""
    if not (size := float(abs(second).max())):
        return 0.0
    r = float((first * (second / size)).sum() / (second * (second / size)).sum())
    r = round(r) if math.isclose(r, round(r), rel_tol=SAME) else r
    return r if abs(first - r * second).max() <= tolerance * abs(first).max() else 0.0


def is_constant(values: Array) -> bool:
    """Return whether the values are meant to be equal."""
    return not values.size or bool(np.ptp(values) <= SAME * np.abs(values).max())


def extremes(matrix: Matrix, values: Array) -> tuple[Array, Array]:
    """Return the least and the greatest of the `values` in each row of CSR, or column of CSC.

    Where there are none they are 0 and −1.
    """
    used = np.diff(matrix.indptr) > 0
    low, high = np.zeros(len(used), values.dtype), np.full(len(used), -1, values.dtype)
    low[used] = np.minimum.reduceat(values, matrix.indptr[:-1][used])
    high[used] = np.maximum.reduceat(values, matrix.indptr[:-1][used])
    return low, high


def extremes_by(group: Indices, values: Array) -> tuple[Array, Array]:
    """Return the least and the greatest of the `values` in each group."""
    low, high = np.full(group.max() + 1, np.inf), np.full(group.max() + 1, -np.inf)
    np.minimum.at(low, group, values)
    np.maximum.at(high, group, values)
    return low, high
