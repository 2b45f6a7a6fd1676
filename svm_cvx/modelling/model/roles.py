"""Say what each variable in a loss is, other than the weights.

Beside the scores, the loss may hold an intercept, which is added to every score; a margin such as ρ
or ε, which moves the two sides apart; and slack.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Mask
from svm_cvx.modelling.model.entries import needs_a_kernel
from svm_cvx.modelling.model.loss import Loss, extremes, is_constant, ratio_of
from svm_cvx.symbolic.expressions.evaluator import Values
from svm_cvx.symbolic.expressions.terms import Variable


class Roles:
    """Sorts the columns of `Entries.matrix` by their coefficients in the loss."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self.entries = loss, loss.entries
        self.coefficients = sparse.csc_array(loss.others[loss.used])

    @property
    def has_intercept(self) -> bool:
        return bool(self.intercepts.any() or self.class_intercepts.any())

    @cached_property
    def is_slack(self) -> Mask:
        """Which columns are slack: variables that the loss has at one point only, as ξᵢ is."""
        first, last = extremes(
            self.coefficients, self.loss.owner[self.loss.used][self.coefficients.indices]
        )
        return np.asarray((first == last) & self._is_variable & ~self.intercepts.any(axis=0))

    @cached_property
    def intercepts(self) -> Array:
        """The coefficient of each column in b, with a row for each output of f.

        It is non-zero for a variable that shifts that output by the same amount at every point.
        """
        shifts = self.loss.shifts
        found = np.zeros((self.loss.k, self.loss.others.shape[1]))
        counts = np.diff(self.coefficients.indptr)
        for output, shift in enumerate(shifts.T):
            same_size = (counts == np.count_nonzero(shift)) & (counts > 0) & self._is_variable
            for j in np.flatnonzero(same_size & ~found.any(axis=0)).tolist():
                found[output, j] = ratio_of(self._column(j), shift)
        return found

    @cached_property
    def class_intercepts(self) -> Array:
        """What each column adds to b, if it adds one number to f in each class.

        With a threshold for each class, as between two convex hulls, the boundary is halfway.
        """
        found = np.zeros(self.loss.others.shape[1])
        if self.entries.is_dual or not self.intercepts.any():
            for j, (negative, positive) in self._by_class.items():
                found[j] = (negative + positive) / 2
        return found

    def slack(self, values: Values) -> tuple[Array, Array] | None:
        """Return two arrays, in the units of f: each point's ξ, and the least feasible ξ.

        The second is negative for a point beyond its margin. Hard constraints have ξ = 0. A loss
        with no slack variable, such as pos(1 − yf) in the objective, gives None.
        """
        if self.loss.point is None or self.loss.slope is None:
            return None
        relaxing = self.is_slack & (extremes(self.coefficients, self.coefficients.data)[1] < 0)
        is_relaxed = self.coefficients @ relaxing < 0
        constraints = [key for key in self.entries.blocks if isinstance(key, str)]
        is_hard = bool(self.entries.among(constraints)[self.loss.used].all())
        is_hard = is_hard and not (self.is_slack.any() or self.has_other_terms)
        has_slack = self.loss.is_inequality & (is_relaxed | is_hard)
        if not has_slack.any() or (is_hard and not self.loss.is_inequality.all()):
            return None
        own = -(self.coefficients @ (self.entries.joined(values) * relaxing))
        needed = self.entries.value(values)[self.loss.used] + own
        both = np.zeros((2, self.loss.data.n_rows))
        for result, amount in zip(both, (own, needed), strict=True):
            np.maximum.at(
                result, self.loss.point[has_slack], (amount / np.abs(self.loss.slope))[has_slack]
            )
        return both[0], both[1]

    def least_slack(self, values: Values) -> Array | None:
        """Return the slack variables, less any excess that a variable with no cost may have."""
        both = self.slack(values)
        return None if both is None else np.minimum(*both)

    @cached_property
    def unexplained(self) -> Mask:
        """Which columns are in the loss, and are neither an intercept, nor a margin, nor slack."""
        found = np.diff(self.coefficients.indptr) > 0
        found &= ~self.is_slack & ~self.intercepts.any(axis=0)
        for j in np.flatnonzero(found).tolist():
            found[j] = not (j in self._by_class or self._is_margin(j) or self._is_shared_slack(j))
        return np.asarray(found)

    @cached_property
    def has_other_terms(self) -> bool:
        """Whether the loss holds unexplained columns, or a second function with a kernel."""
        terms = (term for key, term in self.entries.terms() if key in self.loss.keys)
        in_kernel = any(needs_a_kernel(term) and not self.loss.is_score(term) for term in terms)
        return in_kernel or bool(self.unexplained.any())

    @cached_property
    def _is_variable(self) -> Mask:
        columns = self.entries.columns.items()
        parts = (np.full(p.stop - p.start, isinstance(leaf, Variable)) for leaf, p in columns)
        return np.concatenate([np.zeros(0, bool), *parts])

    @cached_property
    def _by_class(self) -> dict[int, tuple[float, float]]:
        """The columns, other than intercepts, that add one number to f in each of two classes."""
        if self.loss.data.task != "classification" or self.loss.slope is None:
            return {}
        if len(self.loss.used) == 2:  # with one point in each class, any column would pass
            return {}
        positive, found = self.loss.data.y[self.loss.point] > 0, {}
        whole = np.isin(np.diff(self.coefficients.indptr), [len(positive), *np.bincount(positive)])
        whole &= self._is_variable & ~self.intercepts.any(axis=0)
        for j in np.flatnonzero(whole & (np.diff(self.coefficients.indptr) > 1)).tolist():
            added = self._column(j) / self.loss.slope
            has_a_cost = self.entries.is_dual or self._cost(j)
            if has_a_cost and is_constant(added[positive]) and is_constant(added[~positive]):
                found[j] = added[positive.argmin()], added[positive.argmax()]
        return found

    @cached_property
    def _is_bounded(self) -> Mask:
        """Which columns stand in an inequality outside the loss."""
        outside = self.entries.among(self.entries.inequalities)
        outside[self.loss.used] = False
        return np.asarray(outside @ abs(self.loss.others) > 0)

    def _cost(self, j: int) -> float:
        """Return a column's coefficient in the objective, which is a primal's first entry."""
        return float(self.loss.others[0, j])

    def _column(self, j: int) -> Array:
        place, column = slice(*self.coefficients.indptr[j : j + 2]), np.zeros(len(self.loss.used))
        column[self.coefficients.indices[place]] = self.coefficients.data[place]
        return column

    def _is_margin(self, j: int) -> bool:
        """Whether a column acts as a margin: it moves the two sides apart, and does not shift f.

        So it has one sign both in entries that rise with f and in those that fall, as ρ has in ρ −
        ξᵢ − yᵢf(xᵢ) ≤ 0.

        A variable must have a linear cost or a constraint of its own, or else it might be the
        weight of a feature that tells the classes apart. It must move every entry by one amount, as
        ρ does. Only a term that tightens every entry, as the rᵢ‖w‖ of a robust SVM, may vary.
        """
        place = slice(*self.coefficients.indptr[j : j + 2])
        own, at = self.coefficients.data[place], self.coefficients.indices[place]
        is_held = not self._is_variable[j] or self._is_bounded[j]
        if not (is_held or self.entries.is_dual or self._cost(j)):
            return False
        slope = self.loss.slope
        if slope is None:
            return is_constant(own) or not self._is_variable[j]
        if is_held and own.min() > 0:  # an atom may have a column for each entry
            slope = slope[at] if self._is_variable[j] else slope
        elif is_constant(own / np.abs(slope[at])) and self._is_variable[j]:
            slope = slope[at]
        else:
            return False
        return bool(slope.min() < 0 < slope.max())

    def _is_shared_slack(self, j: int) -> bool:
        """Whether a column is one slack for several points: it relaxes each, at a positive cost."""
        place = slice(*self.coefficients.indptr[j : j + 2])
        own, at = self.coefficients.data[place], self.coefficients.indices[place]
        if (
            self.entries.is_dual
            or not self.loss.is_inequality[at].all()
            or not self._is_variable[j]
        ):
            return False
        return bool(is_constant(own) and own[0] < 0 < self._cost(j) and self.intercepts.any())
