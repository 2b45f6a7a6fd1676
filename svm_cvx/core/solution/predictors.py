"""Decision functions, in centred coordinates so that data far from the origin lose no digits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pickle import PicklingError
from typing import Any, NoReturn

import numpy as np

from svm_cvx.core.arrays import Array, Indices, Matrix, dense, subtract
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Kernel, Polynomial, finite
from svm_cvx.core.kernels.formulas import monomials
from svm_cvx.core.kernels.products import kernel_product

_ENTRIES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = wᵀ(φ(x) − centre) + offset, where φ is the identity or a polynomial's monomials."""

    w: Array
    centre: Array
    offset: float
    polynomial: Polynomial | None = None

    def __call__(self, X: Matrix) -> Array:
        if self.polynomial is None and not self.centre.any():
            return np.asarray(X @ self.w + self.offset)
        width = len(self.w) if isinstance(X, np.ndarray) else np.count_nonzero(self.centre)
        step = 1 + _ENTRIES_AT_ONCE // (1 + width)
        blocks = (self._features(X[i : i + step]) for i in range(0, X.shape[0], step))
        scores: Array = np.concatenate([subtract(x, self.centre) @ self.w for x in blocks])
        return scores + self.offset

    def _features(self, X: Matrix) -> Matrix:
        if self.polynomial is None:
            return X
        with np.errstate(over="ignore", invalid="ignore"):
            return finite(monomials(self.polynomial, dense(X)), self.polynomial)


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = Σⱼ coefⱼ·K(x, vectorⱼ) + offset."""

    kernel: Kernel
    vectors: Matrix
    coef: Array
    offset: float

    def __call__(self, X: Matrix) -> Array:
        return kernel_product(self.kernel, X, self.vectors, self.coef) + self.offset


@dataclass(frozen=True, eq=False)
class Columns:
    """The expansion for a precomputed kernel, where X already holds K(x, xⱼ)."""

    columns: Indices
    coef: Array
    offset: float

    def __call__(self, X: Matrix) -> Array:
        return np.asarray(X[:, self.columns] @ self.coef + self.offset)


@dataclass(frozen=True, eq=False)
class OnOtherFeatures:
    """A predictor that is applied to X @ matrix + shift, such as some of the columns of X."""

    predictor: Predictor
    matrix: Array
    shift: Array

    def __call__(self, X: Matrix) -> Array:
        return self.predictor(np.asarray(X @ self.matrix + self.shift))


@dataclass(frozen=True, eq=False)
class SumOfPredictors:
    """f(x) + g(x) + …, as in a semiparametric SVM or one with several kernels."""

    parts: tuple[Predictor, ...]

    def __call__(self, X: Matrix) -> Array:
        return np.asarray(sum(part(X) for part in self.parts))


class NotPicklableError(InputError, PicklingError):
    """A solution predicts by the user's own function, which holds CVXPY variables."""


@dataclass(frozen=True, eq=False)
class UserRule:
    """The user's own `predict`, where it is none of the above. `reason` says why not."""

    evaluate: Callable[[Matrix], Array]
    reason: str

    def __call__(self, X: Matrix) -> Array:
        return self.evaluate(X)

    def __deepcopy__(self, memo: Any) -> UserRule:
        return self

    def __reduce__(self) -> NoReturn:
        raise NotPicklableError(
            f"This solution cannot be pickled, because its predict= {self.reason}. Only a sum of "
            "functions from data.function() and of terms that are affine in the rows can be "
            "stored. Store solution.values, or transform the rows before training_set()."
        )


@dataclass(frozen=True)
class Absent:
    """Raises when called: the formulation has no `predict=`, and its f could not be inferred."""

    reason: str = "it does not say what its decision function is"

    def __call__(self, X: Matrix) -> NoReturn:
        raise InputError(
            f"This formulation cannot predict, because {self.reason}. Declare its decision "
            "function, with the expression that the loss has for the training rows, as in\n"
            "    Formulation(data, objective, constraints, predict=lambda Z: Z @ w + b)\n"
            "For f = data.function(), that is predict=f. from_cvxpy takes predict= too.\n"
            "The variables are in solution.values."
        )


Predictor = Hyperplane | Expansion | Columns | OnOtherFeatures | SumOfPredictors | UserRule | Absent
