"""The training set: validated once, at the door."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx._util.arrays import (
    Array,
    ArrayLike,
    Indices,
    Matrix,
    as_matrix,
    as_number,
    as_vector,
    dense,
)
from svm_cvx.data.labels import two_classes
from svm_cvx.errors import InputError, NotPSDError
from svm_cvx.kernels import Kernel, KernelLike, Linear, Precomputed, as_kernel
from svm_cvx.kernels.base import is_psd
from svm_cvx.kernels.mercer import (
    double_centred,
    eigenvalue_rounding,
    negative_direction,
    require_gram_fits,
    symmetric,
)


@dataclass(frozen=True, eq=False, repr=False)
class TrainingSet:
    """Validated data for a formulation. `training_set` makes one.

    Attributes
    ----------
    X
        The rows in float64: a NumPy array, or a SciPy CSR array for sparse input.
    y
        −1 or +1 for each row.
    C
        Cᵢ, which is C times the row's weight. A CVXPY expression if C is a `cp.Parameter`.
    weights, kernel, classes, n_rows, n_features, gram
        The rows' weights, the kernel, the labels of −1 and +1, the shape, and the Gram matrix.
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
        return np.where(self.weights > 0, math.inf, 0.0) if self.hard else self._C * self.weights

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix, tested to be positive semidefinite.

        The dual needs that only where Σαᵢyᵢ = 0. A kernel that passes only there, such as
        −‖x − z‖, comes back centred, which changes neither the optimum nor α.
        """
        require_gram_fits(self.n_rows, "Use svm_cvx.fit, which never forms it.")
        K = symmetric(self.kernel(self.X, self.X))
        rounding = eigenvalue_rounding(K)
        if is_psd(self.kernel) or (witness := negative_direction(K, rounding)) is None:
            return K
        if is_centrable(self):
            centred = double_centred(K)
            if (witness := negative_direction(centred, rounding)) is None:
                return centred
        raise NotPSDError(
            f"The kernel {self.kernel!r} is not positive semidefinite on this data, so the dual is "
            f"not concave: the unit vector z in .witness has zᵀKz = {witness @ K @ witness:.3g}, "
            f"where entries of K reach {np.abs(K).max():.3g}. Use a valid kernel such as Gaussian, "
            "computed in float64.",
            per_input_row(self, witness),
        )


def training_set(
    X: ArrayLike,
    y: ArrayLike,
    C: Any = 1.0,
    sample_weight: ArrayLike | None = None,
    kernel: KernelLike = Linear(),
) -> TrainingSet:
    """Validate and copy the data of a two-class problem, for a formulation of your own.

    Examples
    --------
    >>> data = training_set([[0], [1], [2]], ["no", "yes", "yes"], C=2, sample_weight=[1, 1, 3])
    >>> data.y, data.C
    (array([-1.,  1.,  1.]), array([2., 2., 6.]))
    """
    return labelled_set(X, y, C, sample_weight, kernel, copy=True)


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
    return replace(data, y=signs, classes=classes)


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
    return replace(data, y=as_vector(y, "y", data.n_rows))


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
    return TrainingSet(X, np.ones(n), weights, kernel, None, C, np.arange(n), n, columns)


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
    """Return whether the origin is immaterial. Only a one-class SVM is measured from it."""
    return data.classes is not None or bool((data.y != 1).any())


def per_input_row(data: TrainingSet, values: Array) -> Array:
    """Spread one value per row of `data` over the caller's rows, with 0 for those left out."""
    out = np.zeros((data._n_input, *values.shape[1:]))
    out[data._rows] = values
    return out


def without_zero_weights(data: TrainingSet) -> TrainingSet:
    """Return the set without its rows of weight 0."""
    if data.weights.all():
        return data
    rows = np.flatnonzero(data.weights)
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
