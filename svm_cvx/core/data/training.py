"""The training set: validated once, at the door."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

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
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.mercer import (
    double_centred,
    eigenvalue_rounding,
    negative_direction,
    require_gram_fits,
    stored_rounding,
    symmetric,
)
from svm_cvx.core.tables import listing

if TYPE_CHECKING:
    from svm_cvx.core.data.function import Function

Task = Literal["classification", "regression", "one-class", "multiclass"]

# CVXPY copies the arrays in a statement, but a copy keeps its dtype. This one lets us tell data.C
# from another array with the same numbers.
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
        C = prices(self)
        return C.view(_MARKED_AS_C) if isinstance(C, np.ndarray) else C

    def function(self, intercept: bool = True) -> Function:
        """Return a new unknown f(x) = wᵀφ(x) + b, for this set's kernel.

        `f(X)`, `f.squared_norm` and `f.b` are CVXPY expressions, and so is `f.w` for the linear
        kernel. No Gram matrix is formed until the formulation is solved.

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
        from svm_cvx.core.data.function import Function  # which builds on this module

        return Function(self, bool(intercept))

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix, tested to be positive semidefinite.

        The dual needs that only where Σαᵢyᵢ = 0. A kernel that passes only there, such as
        −‖x − z‖, comes back centred, which changes neither the optimum nor α. One that fails only
        by the rounding of its own digits comes back with its diagonal raised.
        """
        require_gram_fits(self.n_rows, "Use svm_cvx.fit, if the plain soft margin will do.")
        if not (is_psd(self.kernel) or isinstance(self.kernel, Precomputed)):
            # A function written for one pair of rows shows its fault only on unequal numbers.
            self.kernel(self.X[:1], self.X)
        K = symmetric(given := self.kernel(self.X, self.X))
        rounding = eigenvalue_rounding(K)
        if is_psd(self.kernel) or (witness := negative_direction(K, rounding)) is None:
            return K
        if is_centrable(self):
            centred = double_centred(K)
            if (witness := negative_direction(centred, rounding)) is None:
                return centred
        error, stored_as = stored_rounding(given)
        if (
            error
            and (lift := -float(linalg.eigvalsh(K, subset_by_index=(0, 0))[0])) <= len(K) * error
        ):
            self.__dict__["_allowance"] = (
                f"The Gram matrix is valid only up to its rounding to {stored_as}. The bounds are "
                f"for it with {lift:.1e} added to its diagonal."
            )
            return K + lift * np.eye(len(K))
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


def prices(data: TrainingSet) -> Any:
    """Return Cᵢ for each row, as `data.C` does but with a plain dtype."""
    return np.where(data.weights > 0, math.inf, 0.0) if data.hard else data._C * data.weights


def is_C(data: TrainingSet, array: Array) -> bool:
    """Return whether `array` is `data.C` or a copy of it, and not just equal to it."""
    marked = array.dtype.metadata == _MARKED_AS_C.metadata
    return marked and isinstance(data.C, np.ndarray) and np.array_equal(array.ravel(), data.C)


def f_columns(data: TrainingSet) -> tuple[int, ...]:
    """Return the shape of f at one point: (k,) for k classes, and otherwise ()."""
    return (len(data.classes),) if data.task == "multiclass" and data.classes is not None else ()


def formed_gram(data: TrainingSet) -> Array | None:
    """Return the Gram matrix, if something has formed it."""
    return vars(data).get("gram")


def stacked(data: TrainingSet, others: Sequence[Matrix]) -> TrainingSet:
    """Return the set with `others` below its rows, for the sake of their joint Gram matrix."""
    if not others:
        return data
    rows = [data.X, *others]
    X = (
        sparse.vstack(rows, format="csr")
        if all(map(sparse.issparse, rows))
        else np.vstack([*map(dense, rows)])
    )
    return replace(unlabelled_set(X, 1.0, None, data.kernel, copy=False), task=data.task)


def uncentred(data: TrainingSet, beta: Array) -> tuple[Array, Any]:
    """Return the β' and c for which Kβ' + c = `data.gram` @ β, where K is the kernel's own matrix.

    They differ from β and 0 only for a kernel that `gram` had to centre.
    """
    if (
        is_psd(data.kernel)
        or allowance(data)
        or np.allclose(data.gram, K := data.kernel(data.X, data.X))
    ):
        return beta, 0.0
    beta = beta - beta.mean(axis=0)
    return beta, -(K @ beta).mean(axis=0)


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
    """Return a note, if the Gram matrix has been formed and had to be mended."""
    note = vars(data).get("_allowance")
    return (note,) if note else ()
