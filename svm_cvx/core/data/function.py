"""The unknown function f(x) = wᵀφ(x) + b, written once for every kernel.

With the linear kernel, w is an ordinary variable. With any other, φ(x) is never formed, so
wᵀφ(x) and w are placeholder variables. A `Formulation` substitutes w = Σβⱼφ(xⱼ) (the representer
theorem) when its problem is first needed. The sum runs over every point at which the objective or
a constraint evaluates f, and those are not all known until then.
"""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array, ArrayLike, Matrix, as_matrix
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.core.kernels.products import kernel_product


class DecisionFunction:
    """What `data.function()` returns.

    Attributes
    ----------
    squared_norm, norm
        ‖w‖², summed over the columns if f has several, and its square root ‖w‖.
    b
        The intercept: a variable, or the constant 0.
    w
        The weights, for the linear kernel only.
    data
        The training set that made it.
    """

    def __init__(
        self, data: Any, point_set: PointSet, intercept: bool, columns: tuple[int, ...]
    ) -> None:
        self.data, self.point_set = data, point_set
        n_rows, n_features = point_set.X.shape
        if isinstance(point_set.kernel, Linear):
            self.weights = FunctionVariable(self, (n_features, *columns), "w")
        else:
            self.weights = Weights(self, (), "w")
            self.beta = cp.Variable((n_rows, *columns), name="beta")
            self.expansion: list[tuple[Matrix, Any]] = [(point_set.X, self.beta)]
        zero = cp.Constant(np.zeros(columns))
        self.b = FunctionVariable(self, columns, "b") if intercept else zero
        self.squared_norm = cp.sum_squares(self.weights)
        self.norm = cp.pnorm(self.weights, 2)

    @property
    def w(self) -> cp.Variable:
        if isinstance(self.weights, Weights):
            raise InputError(
                f"f.w exists only for the linear kernel. With {self.point_set.kernel!r}, use f(X), "
                "f.norm and f.squared_norm."
            )
        return self.weights

    def __call__(self, X: ArrayLike) -> cp.Expression:
        """Return f(x) for each row of `X`, with one column per class if there are many."""
        X = self.point_set.X if X is self.point_set.X else as_matrix(X, copy=True)
        if X.shape[1] != self.point_set.X.shape[1]:
            raise InputError(
                f"f was given rows with {X.shape[1]} features; its training set has "
                f"{self.point_set.X.shape[1]}."
            )
        scores = Scores(self, X) if isinstance(self.weights, Weights) else X @ self.weights
        if self.b.is_constant():
            return scores
        return scores + (cp.reshape(self.b, (1, self.b.size), order="C") if self.b.ndim else self.b)


class FunctionVariable(cp.Variable):  # type: ignore[misc]
    """A variable that knows which function it belongs to."""

    def __init__(self, function: DecisionFunction, shape: tuple[int, ...], name: str) -> None:
        self.function = function
        super().__init__(shape, name=name)


class OtherCoefficients(cp.Variable):  # type: ignore[misc]
    """The β of points that are not training points."""


class _Placeholder(FunctionVariable):
    """Has the value that the function's expansion gives it, and never reaches a solver."""

    @property
    def value(self) -> Array | None:
        known = [(rows, x.value) for rows, x in self.function.expansion if x.value is not None]
        return self._value_from(known) if known else None

    def save_value(self, *_: Any, **__: Any) -> None:
        """CVXPY calls this with a solver's answer, which would be that of another problem."""
        raise InputError(
            "A function with a kernel cannot go into a bare cp.Problem. State it as "
            "svm_cvx.Formulation(data, objective, constraints), and use that one's .problem."
        )

    def _value_from(self, expansion: list[tuple[Matrix, Array]]) -> Array:
        raise NotImplementedError

    def _scores(self, X: Matrix, expansion: list[tuple[Matrix, Array]]) -> Array:
        points = self.function.point_set
        if is_psd(points.kernel):
            used = [
                np.flatnonzero(beta.reshape(len(beta), -1).any(axis=1)) for _, beta in expansion
            ]
            pairs = zip(expansion, used, strict=True)
            return np.asarray(
                sum(kernel_product(points.kernel, X, Z[j], b[j]) for (Z, b), j in pairs)
            )
        if X is points.X and len(expansion) == 1:  # the Gram matrix may have been centred
            return points.gram @ expansion[0][1]
        return np.asarray(sum(points.kernel(X, rows) @ beta for rows, beta in expansion))


class Scores(_Placeholder):
    """Stands for wᵀφ(x) at each of `rows`."""

    def __init__(self, function: DecisionFunction, rows: Matrix) -> None:
        self.rows = rows
        self.override: Array | None = None  # a value to take in place of the function's own
        super().__init__(function, (rows.shape[0], *function.beta.shape[1:]), "scores")

    def _value_from(self, expansion: list[tuple[Matrix, Array]]) -> Array:
        return self._scores(self.rows, expansion) if self.override is None else self.override


class Weights(_Placeholder):
    """Stands for w inside ‖w‖². Its value is ‖w‖."""

    def _value_from(self, expansion: list[tuple[Matrix, Array]]) -> Array:
        squared = sum((beta * self._scores(rows, expansion)).sum() for rows, beta in expansion)
        return np.array(np.sqrt(max(squared, 0.0)))


def has_placeholder(part: Any) -> bool:
    """Return whether a CVXPY objective, constraint or expression uses a function with a kernel."""
    return any(isinstance(variable, _Placeholder) for variable in part.variables())
