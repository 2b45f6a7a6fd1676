"""Assertions whose failure message is the whole report."""

from __future__ import annotations

from typing import Any

from svm_cvx.checks.candidate import certify
from svm_cvx.checks.comparison import CrossCheck, compare
from svm_cvx.core.arrays import ArrayLike
from svm_cvx.core.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.core.errors import InputError
from svm_cvx.modelling import Formulation


def assert_optimal(X: ArrayLike | Formulation, y: ArrayLike = None, **answer: Any) -> Certificate:
    """Raise `AssertionError` unless `certify(X, y, **answer)` passes. Return its certificate.

    With a formulation in the place of `X` and `y`, it is that formulation's `certify`.

    Examples
    --------
    >>> assert_optimal([[0], [2]], [0, 1], w=[1], b=-1).ok
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    if isinstance(X, Formulation) == (y is not None):
        raise InputError("assert_optimal takes X and y, or a formulation, and then keywords.")
    certificate = X.certify(**answer) if isinstance(X, Formulation) else certify(X, y, **answer)
    if not certificate:
        raise AssertionError(str(certificate))
    return certificate


def assert_agree(
    *formulations: Formulation, rtol: float = DEFAULT_RTOL, solver: str | None = None
) -> CrossCheck:
    """Raise `AssertionError` unless `compare(*formulations)` passes. Return its report.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> X, y = [[0], [2]], [0, 1]
    >>> assert_agree(svm.soft_margin_primal(X, y), svm.kernel_dual(X, y)).ok
    True
    """
    __tracebackhide__ = True
    check = compare(*formulations, rtol=rtol, solver=solver)
    if not check:
        raise AssertionError(str(check))
    return check
