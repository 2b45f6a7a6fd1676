"""What a fitted estimator keeps: enough to predict, and to make each `Solution` when it is read."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.data.training import Task
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Linear, Precomputed
from svm_cvx.core.solution.predictors import Hyperplane
from svm_cvx.core.solution.solution import Solution, Training, predictor_of
from svm_cvx.estimators.expansions import PairExpansions
from svm_cvx.estimators.pairs import Layout, pairs_of
from svm_cvx.qp.assembly import slack_of

# With many classes, f at every row of every pair is most of a pickle. Past this many values at
# inactive rows, those are stored in float32.
_MANY_VALUES = 20_000


class Summary(NamedTuple):
    """The numbers of one pair's `Solution` that are not per row."""

    certificate: Certificate
    objective: float
    margin: float
    b: float
    b_interval: tuple[float, float]
    constant: float  # f less the pair's column of `PairExpansions`, which may be centred
    unit_bound: float  # the bound on the α of a row of weight 1
    zero_tolerance: float  # a slack up to this is rounding, and is reported as 0
    epsilon: float = 0.0


class Rows(NamedTuple):
    """What the solutions remember of the training rows."""

    task: Task
    n_features: int
    class_of: NDArray[Any]  # as in `Layout`
    classes: NDArray[Any] | None
    targets: Array | None
    weights: Array | None  # None if all are 1
    X: Array | None  # only if it can be drawn, with one or two features


class Values(NamedTuple):
    """f for each entry of the `Layout`, in two precisions.

    `rough` is NaN at the entries that `exact` holds, in order. It is empty if `exact` holds all.
    """

    rough: NDArray[np.float32]
    exact: Array

    @classmethod
    def of(cls, f: Array, is_inactive: Mask) -> Values:
        """Use float32 for the rows with neither α nor slack, if they are many and the majority."""
        with np.errstate(over="ignore"):
            rough = f.astype(np.float32)
        rough[~(is_inactive & np.isfinite(rough))] = np.nan
        if np.isfinite(rough).sum() <= max(_MANY_VALUES, len(f) / 2):
            return cls(rough[:0], f)
        return cls(rough, f[np.isnan(rough)])

    def whole(self) -> Array:
        if not len(self.rough):
            return self.exact
        f = self.rough.astype(np.float64)
        f[np.isnan(f)] = self.exact
        return f


@dataclass(frozen=True, eq=False)
class Answers:
    """The fitted model of every pair of classes, or the one model of any other estimator.

    A pair is stored as a `Summary`, whose coefficients are in `shared` and whose values at the
    training rows are in `f`. If that cannot describe it, it is stored as a whole `Solution`.
    """

    kernel: Kernel
    rows: Rows
    pairs: list[Summary | Solution]
    shared: PairExpansions | None = None
    support: NDArray[Any] = field(default_factory=lambda: np.zeros(0, np.int32))
    f: Values | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def solutions(self) -> tuple[Solution, ...]:
        pairs = enumerate(self.pairs)
        return tuple(self._solution(p, s) if isinstance(s, Summary) else s for p, s in pairs)

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        return tuple(pair.certificate for pair in self.pairs)

    @property
    def n_pairs(self) -> int:
        return len(self.pairs)

    @property
    def is_joint(self) -> bool:
        """Whether one solution holds a function for each class."""
        return self.rows.task == "multiclass"

    @property
    def w(self) -> Matrix | None:
        """A row for each pair, or None without the linear kernel."""
        if self.shared and not self._whole:
            return self.shared.w if isinstance(self.kernel, Linear) else None
        ws = [solution.w for solution in self.solutions]
        return None if any(w is None for w in ws) else np.array(ws)

    def rows_of(self, p: int) -> Indices:
        """Return the training rows of one pair, in the order in which its `Solution` has them."""
        return self._layout.rows[self._layout.entries(p)]

    def values(self, X: Matrix) -> Array:
        """Return f(x) for valid rows, with a column for each pair."""
        if self.shared:
            f = self.shared(X) + self._constants
        else:
            f = np.empty((X.shape[0], len(self.pairs)))
        # A pair's own solution knows only the columns of a precomputed kernel that are its rows.
        by_columns = isinstance(self.kernel, Precomputed) and self.rows.classes is not None
        for p, solution in self._whole.items():
            own = X[:, self.rows_of(p)] if by_columns else X
            values = predictor_of(solution)(own)
            if values.size != len(f):
                raise InputError(
                    f"The formulation's predict= gives shape {values.shape} for {len(f)} rows; "
                    "this estimator needs one value for each."
                )
            f[:, p] = values.ravel()
        return f

    @cached_property
    def _whole(self) -> dict[int, Solution]:
        return {p: pair for p, pair in enumerate(self.pairs) if isinstance(pair, Solution)}

    @cached_property
    def _constants(self) -> Array:
        return np.array([pair.constant if isinstance(pair, Summary) else 0 for pair in self.pairs])

    @cached_property
    def _f(self) -> Array:
        assert self.f
        return self.f.whole()

    @cached_property
    def _layout(self) -> Layout:
        classes = self.rows.classes
        return Layout.of(self.rows.class_of.astype(np.intp), 1 if classes is None else len(classes))

    def _solution(self, p: int, summary: Summary) -> Solution:
        assert self.shared
        task, n_features, index, classes, targets, weights, X = self.rows
        entries = self._layout.entries(p)
        rows = self.rows_of(p)
        y, f = self._layout.sign[entries] if targets is None else targets.copy(), self._f[entries]
        coef = np.zeros(len(index))
        coef[self.support] = self.shared.of_pair(p)
        slack = slack_of(task, y, f, summary.epsilon)
        upper = bounds_of(
            summary.unit_bound, np.ones(len(rows)) if weights is None else weights[rows]
        )
        if classes is not None:
            classes = classes[pairs_of(len(classes))[p]]
        predictor = self.shared.predictor(p, summary.constant, rows)
        n_features = len(rows) if isinstance(self.kernel, Precomputed) else n_features
        drawn = None if X is None else X[rows]
        return Solution(
            objective=summary.objective,
            w=predictor.w + 0.0 if isinstance(predictor, Hyperplane) else None,
            b=summary.b,
            b_interval=summary.b_interval,
            alpha=np.abs(coef[rows]),
            dual_coef=coef[rows],
            slack=np.where(slack > summary.zero_tolerance, slack, 0.0),
            margin=summary.margin,
            classes=np.array([-1, 1]) if task == "one-class" else classes,
            kernel=self.kernel,
            certificate=summary.certificate,
            _predictor=predictor,
            _training=Training(task, y, f, upper, drawn, n_features, None, summary.epsilon),
        )


def bounds_of(unit_bound: float, weights: Array) -> Array:
    """Return the bound on each α, which is 0 for a weight of 0 even with a hard margin."""
    return np.where(weights > 0, math.inf, 0.0) if unit_bound == math.inf else unit_bound * weights
