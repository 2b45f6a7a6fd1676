"""The training set: validated once, at the door."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.arrays import (
    Array,
    ArrayLike,
    Indices,
    Matrix,
    as_matrix,
    as_number,
    as_vector,
    dense,
)
from svm_cvx.errors import InputError, NotPSDError
from svm_cvx.kernels import Kernel, KernelLike, Linear, Precomputed, as_kernel
from svm_cvx.mercer import (
    double_centred,
    eigenvalue_rounding,
    negative_direction,
    require_gram_fits,
    symmetric,
)
from svm_cvx.tables import listing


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
        if self.kernel._psd or (witness := negative_direction(K, rounding)) is None:
            return K
        if self._centrable:
            centred = double_centred(K)
            if (witness := negative_direction(centred, rounding)) is None:
                return centred
        raise NotPSDError(
            f"The kernel {self.kernel!r} is not positive semidefinite on this data, so the dual is "
            f"not concave: the unit vector z in .witness has zᵀKz = {witness @ K @ witness:.3g}, "
            f"where entries of K reach {np.abs(K).max():.3g}. Use a valid kernel such as Gaussian, "
            "computed in float64.",
            self._per_input_row(witness),
        )

    @property
    def _centrable(self) -> bool:
        """Whether the origin is immaterial. Only a one-class set, all +1, is measured from it."""
        return self.classes is not None or bool((self.y != 1).any())

    def _per_input_row(self, values: Array) -> Array:
        """Spread one value per row over the caller's rows, with 0 for those left out."""
        out = np.zeros(self._n_input)
        out[self._rows] = values
        return out

    def _take(self, rows: Indices) -> TrainingSet:
        X = self.X[rows][:, rows] if isinstance(self.kernel, Precomputed) else self.X[rows]
        return replace(
            self, X=X, y=self.y[rows], weights=self.weights[rows], _rows=self._rows[rows]
        )

    def _weighted(self) -> TrainingSet:
        """Return the set without its rows of weight 0."""
        return self if self.weights.all() else self._take(np.flatnonzero(self.weights))

    def _with_C(self, C: Any) -> TrainingSet:
        return replace(self, _C=_as_C(C, self.weights))

    def _numeric(self) -> TrainingSet:
        """Return the set with a `cp.Parameter` C replaced by its present value."""
        if isinstance(self._C, float):
            return self
        if self._C.value is None:
            raise InputError("C is a cp.Parameter without a value. Set C.value before solving.")
        return self._with_C(self._C.value)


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


def two_classes(y: ArrayLike, n_rows: int) -> tuple[NDArray[Any], Array]:
    """Return the two labels in sort order, and −1 or +1 for each row."""
    labels = as_labels(y, n_rows)
    classes, index = np.unique(labels, return_inverse=True)
    if len(classes) == 1:
        raise InputError(f"y has one class ({classes[0]}); two classes are needed.")
    if len(classes) > 2:
        raise InputError(
            f"y has {len(classes)} classes ({listing(classes)}); a formulation needs two. "
            "Pick two, or use estimators.SVC."
        )
    return classes, 2.0 * index - 1


def as_labels(y: ArrayLike, n_rows: int) -> NDArray[Any]:
    """Return one label per row, none missing, and all of a kind that sorts."""
    # As objects first: NumPy would quietly turn ["a", nan] and [1, "1"] into text.
    labels = np.asarray(y, dtype=None if hasattr(y, "shape") else object)
    if labels.shape not in [(n_rows,), (n_rows, 1)]:
        raise InputError(
            f"y has shape {labels.shape} but X has {n_rows} rows; give one label per row."
        )
    labels = labels.reshape(n_rows)
    if labels.dtype == object:
        odd = [not isinstance(label, str | bytes) and _missing(label) for label in labels]
    else:
        odd = list(~np.isfinite(labels)) if labels.dtype.kind in "fmM" else []
    if any(odd):
        row = odd.index(True)
        raise InputError(f"y has a missing or non-finite label ({labels[row]}) in row {row}.")
    if labels.dtype != object:
        return labels
    try:
        sorted(set(labels))
    except TypeError:
        kinds = listing(sorted({type(label).__name__ for label in labels}))
        raise InputError(f"The labels in y ({kinds}) cannot be sorted; use one type.") from None
    return labels if hasattr(y, "shape") else np.array(labels.tolist())


def column_names(X: ArrayLike) -> tuple[Any, ...] | None:
    """Return a DataFrame's column names."""
    return tuple(X.columns) if hasattr(X, "columns") else None


def _missing(label: Any) -> bool:
    try:
        return bool(label is None or label != label or label in (math.inf, -math.inf))
    except TypeError:  # pandas.NA has no truth value
        return True


def _as_C(C: Any, weights: Array) -> float:
    value = as_number(C, "C", "positive, or math.inf for the hard margin", lambda c: c > 0)
    extremes = [value * float(weight) for weight in (weights[weights > 0].min(), weights.max())]
    if value < math.inf and not (extremes[0] > 0 and extremes[1] < math.inf):
        raise InputError(f"C = {value:g} times a sample_weight is outside the range of float64.")
    return value
