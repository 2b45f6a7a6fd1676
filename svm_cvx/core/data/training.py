"""The training set, validated once when it is made."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.arrays import (
    Array,
    ArrayLike,
    Indices,
    Matrix,
    as_matrix,
    as_number,
    as_vector,
    dense,
)
from svm_cvx.core.data.labels import many_classes, two_classes
from svm_cvx.core.errors import InputError, NotPSDError
from svm_cvx.core.kernels import Kernel, KernelLike, Linear, Precomputed, as_kernel
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.core.tables import listing

if TYPE_CHECKING:
    from svm_cvx.core.data.function import DecisionFunction

Task = Literal["classification", "regression", "one-class", "multiclass"]

# float64 with a tag, to tell data.C from an equal array inside a CVXPY expression. CVXPY copies
# arrays, so identity cannot tell them apart, but a copy keeps its dtype.
_MARKED_AS_C = np.dtype(np.float64, metadata={"name": "C"})


@dataclass(frozen=True, eq=False, repr=False)
class TrainingSet:
    """Validated data for a formulation. `training_set` makes one.

    Attributes
    ----------
    X
        The rows in float64: a NumPy array, or a SciPy CSR array for sparse input.
    y
        −1 or +1 for each row, its target, or its class number from 0. `task` says which.
    C
        Cᵢ, which is C times the row's weight. A CVXPY expression if C is a `cp.Parameter`.
    weights, kernel, classes, n_rows, n_features, gram
        The rows' weights, the kernel, the labels in sort order, the shape, and the Gram matrix.
    """

    X: Matrix
    y: Array
    weights: Array
    kernel: Kernel
    classes: NDArray[Any] | None
    _C: Any
    _rows: Indices  # where each row stands in the caller's input
    _n_input: int
    _columns: tuple[Any, ...] | None  # a DataFrame's column names
    task: Task = "classification"

    @property
    def n_rows(self) -> int:
        return int(self.X.shape[0])

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def hard(self) -> bool:
        """Whether C is infinite."""
        return isinstance(self._C, float) and math.inf == self._C

    @cached_property
    def C(self) -> Any:
        C = C_per_row(self)
        return C.view(_MARKED_AS_C) if isinstance(C, np.ndarray) else C

    def function(
        self,
        intercept: bool = True,
        *,
        kernel: KernelLike | None = None,
        outputs: int | None = None,
    ) -> DecisionFunction:
        """Return a new unknown f(x) = wᵀφ(x) + b, for this set's kernel.

        `f(X)`, `f.squared_norm`, `f.norm` and `f.b` are CVXPY expressions, and so is `f.w` for the
        linear kernel. No Gram matrix is formed until the formulation is solved.

        Parameters
        ----------
        intercept
            Whether f has a variable b.
        kernel
            Another kernel, on the same rows.
        outputs
            The number of columns of f(X). By default f(X) is a vector, except in a multiclass
            task, where it has one column for each class.

        Examples
        --------
        >>> import cvxpy as cp, svm_cvx as svm
        >>> data = svm.training_set([[0], [1], [2]], [0, 1, 0], C=10, kernel=svm.Gaussian(sigma=1))
        >>> f = data.function()
        >>> hinge = cp.pos(1 - cp.multiply(data.y, f(data.X)))
        >>> model = svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + data.C @ hinge), {})
        >>> model.solve().predict([[0.9], [2.5]])
        array([1, 0])
        """
        from svm_cvx.core.data.function import DecisionFunction  # which loads CVXPY

        points = self._point_set
        if kernel is not None and (other := as_kernel(kernel)) != self.kernel:
            if isinstance(other, Precomputed) or isinstance(self.kernel, Precomputed):
                raise InputError(
                    "function(kernel=...) applies another kernel to the same rows, and a "
                    "precomputed matrix has no rows. Make a second training_set(...) for it."
                )
            points = replace(points, kernel=other)
        if outputs is None:
            return DecisionFunction(self, points, bool(intercept), f_columns(self))
        count = as_number(outputs, "outputs", "a whole number, 1 or more", _is_count)
        return DecisionFunction(self, points, bool(intercept), (int(count),))

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix, tested to be positive semidefinite where the dual needs it to be."""
        try:
            return self._point_set.gram
        except NotPSDError as error:
            raise NotPSDError(str(error), per_input_row(self, error.witness)) from None

    @cached_property
    def _point_set(self) -> PointSet:
        return PointSet(self.X, self.kernel, is_centrable(self))


def training_set(
    X: ArrayLike,
    y: ArrayLike,
    C: Any = 1.0,
    sample_weight: ArrayLike | None = None,
    kernel: KernelLike = Linear(),
    *,
    task: Task = "classification",
) -> TrainingSet:
    """Validate and copy the data, for a formulation of your own.

    | `task` | `y` | `data.y` | The prediction |
    |---|---|---|---|
    | "classification" | two labels | ±1 | the larger label where f ≥ 0 |
    | "regression" | numbers | the targets | f |
    | "one-class" | None | all +1 | +1 where f ≥ 0 |
    | "multiclass" | k labels | 0 to k − 1 | the class whose column of f is largest |

    Examples
    --------
    >>> data = training_set([[0], [1], [2]], ["no", "yes", "yes"], C=2, sample_weight=[1, 1, 3])
    >>> data.y, data.C
    (array([-1.,  1.,  1.]), array([2., 2., 6.]))
    """
    if task not in get_args(Task):
        raise InputError(
            f"task is {task!r}; it must be one of {listing(map(repr, get_args(Task)))}."
        )
    if (y is None) != (task == "one-class"):
        need = "no labels: pass y=None" if task == "one-class" else "y, with one entry per row"
        raise InputError(f"The task {task!r} takes {need}.")
    if task == "classification":
        return labelled_set(X, y, C, sample_weight, kernel, copy=True)
    if task == "regression":
        return regression_set(X, y, C, sample_weight, kernel)
    data = unlabelled_set(X, C, sample_weight, kernel)
    if task == "one-class":
        return data
    classes, index = many_classes(y, data.n_rows)
    return replace(data, y=index, classes=classes, task=task)


def labelled_set(
    X: ArrayLike,
    y: ArrayLike,
    C: Any,
    sample_weight: ArrayLike | None,
    kernel: KernelLike,
    *,
    copy: bool,
) -> TrainingSet:
    """Validate a two-class problem. Without `copy`, the set must not outlive the call."""
    data = unlabelled_set(X, C, sample_weight, kernel, copy=copy)
    classes, signs = two_classes(y, data.n_rows)
    for sign, label in zip((-1, 1), classes.tolist(), strict=True):
        if not data.weights[signs == sign].any():
            raise InputError(
                f"Every row of class {label!r} has weight 0, which leaves one class; "
                "two classes are needed."
            )
    return replace(data, y=signs, classes=classes, task="classification")


def regression_set(
    X: ArrayLike,
    y: ArrayLike,
    C: Any,
    sample_weight: ArrayLike | None,
    kernel: KernelLike,
    *,
    copy: bool = True,
) -> TrainingSet:
    """Validate a problem whose `y` holds real targets."""
    data = unlabelled_set(X, C, sample_weight, kernel, copy=copy)
    return replace(data, y=as_vector(y, "y", data.n_rows), task="regression")


def unlabelled_set(
    X: ArrayLike, C: Any, sample_weight: ArrayLike | None, kernel: KernelLike, *, copy: bool = True
) -> TrainingSet:
    """Validate a problem without labels. Every row counts as +1."""
    columns = column_names(X)
    X, kernel = as_matrix(X, copy=copy), as_kernel(kernel)
    n = X.shape[0]
    if isinstance(kernel, Precomputed):
        if X.shape[1] != n:
            raise InputError(
                f"With Precomputed(), X must be the square Gram matrix of the training rows; "
                f"it has shape {X.shape}."
            )
        X, columns = dense(X), None
    weights = as_weights(sample_weight, n)
    if not hasattr(C, "is_dcp"):
        C = _as_C(C, weights)
    elif C.shape != () or not C.is_constant():
        raise InputError("C must be a number or a scalar cp.Parameter. Use sample_weight for rows.")
    return TrainingSet(
        X, np.ones(n), weights, kernel, None, C, np.arange(n), n, columns, "one-class"
    )


def as_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    """Return one non-negative weight per row."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_vector(sample_weight, "sample_weight", n_rows)
    if weights.min() < 0:
        raise InputError(
            f"sample_weight is negative ({weights.min():g}) in row {weights.argmin()}; "
            "weights must be 0 or more."
        )
    if not weights.any():
        raise InputError("Every sample_weight is zero; at least one weight must be positive.")
    return weights


def column_names(X: ArrayLike) -> tuple[Any, ...] | None:
    """Return a DataFrame's column names."""
    return tuple(X.columns) if hasattr(X, "columns") else None


def stated_C(data: TrainingSet) -> Any:
    """Return C as the caller gave it, before the weights: a float or a `cp.Parameter`."""
    return data._C


def C_per_row(data: TrainingSet) -> Any:
    """Return Cᵢ for each row, as `data.C` does but with a plain dtype."""
    return np.where(data.weights > 0, math.inf, 0.0) if data.hard else data._C * data.weights


def f_columns(data: TrainingSet) -> tuple[int, ...]:
    """Return the shape of f at one point: (k,) for k classes, and otherwise ()."""
    return (len(data.classes),) if data.task == "multiclass" and data.classes is not None else ()


def point_set(data: TrainingSet) -> PointSet:
    """Return the `PointSet` of the rows and the kernel, which caches the Gram matrix."""
    return data._point_set


def input_rows(data: TrainingSet) -> Indices:
    """Return where each row of `data` stands in the caller's input."""
    return data._rows


def n_input_rows(data: TrainingSet) -> int:
    """Return how many rows the caller gave, counting those that `data` leaves out."""
    return data._n_input


def feature_names(data: TrainingSet) -> tuple[Any, ...] | None:
    """Return the column names, if the caller gave a DataFrame."""
    return data._columns


def is_centrable(data: TrainingSet) -> bool:
    """Return whether the problem is invariant to translating φ(x). A one-class SVM is not."""
    return data.task != "one-class"


def per_input_row(data: TrainingSet, values: Array) -> Array:
    """Spread one value per row of `data` over the caller's rows, with 0 for those left out."""
    out = np.zeros((data._n_input, *values.shape[1:]))
    out[data._rows] = values
    return out


def without_zero_weights(data: TrainingSet) -> TrainingSet:
    """Return the set without its rows of weight 0."""
    return data if data.weights.all() else some_rows(data, np.flatnonzero(data.weights))


def some_rows(data: TrainingSet, rows: Indices) -> TrainingSet:
    """Return the set with only these rows."""
    X = data.X[rows][:, rows] if isinstance(data.kernel, Precomputed) else data.X[rows]
    return replace(data, X=X, y=data.y[rows], weights=data.weights[rows], _rows=data._rows[rows])


def with_C(data: TrainingSet, C: Any) -> TrainingSet:
    """Return the set with another number for C."""
    return replace(data, _C=_as_C(C, data.weights))


def with_numeric_C(data: TrainingSet) -> TrainingSet:
    """Return the set with a `cp.Parameter` C replaced by its present value."""
    if isinstance(data._C, float):
        return data
    if data._C.value is None:
        raise InputError("C is a cp.Parameter without a value. Set C.value before solving.")
    return with_C(data, data._C.value)


def _as_C(C: Any, weights: Array) -> float:
    value = as_number(C, "C", "positive, or math.inf for the hard margin", lambda c: c > 0)
    extremes = [value * float(weight) for weight in (weights[weights > 0].min(), weights.max())]
    if value < math.inf and not (extremes[0] > 0 and extremes[1] < math.inf):
        raise InputError(f"C = {value:g} times a sample_weight is outside the range of float64.")
    return value


def allowance(data: TrainingSet) -> tuple[str, ...]:
    """Return a note if the Gram matrix has been formed, and δI was added to make it PSD."""
    return tuple(data._point_set.notes)


def _is_count(value: float) -> bool:
    return value >= 1 and value.is_integer()
