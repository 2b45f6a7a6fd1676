"""The errors that this package raises."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray


class SVMError(Exception):
    """The base of every error in this package."""


class InputError(SVMError, ValueError):
    """The data or an argument is not valid. The message names the cause."""


class NoEngineFormError(InputError):
    """`Formulation.fit` cannot take this problem, though `solve` can. The message says why."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.args[0]}: fit() cannot take it, because {self.reason}. Use solve()."


class NoModelError(InputError, AttributeError):
    """A problem that came without data was asked for something that needs a model."""

    def __str__(self) -> str:
        return (
            "This problem has no data, and so no model: its solution has objective, values, "
            "multipliers and certificate. For an SVM, pass data=svm_cvx.training_set(X, y)."
        )


class TooLargeError(SVMError):
    """The input is past a documented limit. Raised before the memory is allocated."""


class NotSeparableError(SVMError):
    """No hard margin exists, because the convex hulls of the two classes meet.

    Attributes
    ----------
    weights
        One entry per input row, summing to 1 in each class. The two weighted means coincide
        in feature space.
    point
        That common mean for the linear kernel, otherwise None.
    """

    def __init__(
        self, message: str, weights: NDArray[Any], point: NDArray[Any] | None = None
    ) -> None:
        super().__init__(message)
        self.weights = weights
        self.point = point

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.weights, self.point)


class NotPSDError(SVMError):
    """The kernel is not positive semidefinite on this data, so the dual is not concave.

    Attributes
    ----------
    witness
        A vector z, one entry per input row, with zᵀKz < 0.
    """

    def __init__(self, message: str, witness: NDArray[Any]) -> None:
        super().__init__(message)
        self.witness = witness

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.witness)


class SolveError(SVMError):
    """No answer could be certified.

    Attributes
    ----------
    solution
        The best `Solution` found, or None if the solver returned nothing.
    certificate
        That solution's `Certificate`, or None.
    """

    def __init__(self, message: str, solution: Any = None) -> None:
        super().__init__(message)
        self.solution = solution
        self.certificate = None if solution is None else solution.certificate
