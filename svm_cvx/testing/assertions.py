"""Assertions whose failure message is the whole report."""

from __future__ import annotations

from typing import Any

from svm_cvx._util.arrays import ArrayLike
from svm_cvx.audit import certify
from svm_cvx.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.comparison import CrossCheck, compare
from svm_cvx.modelling import Formulation


def assert_optimal(X: ArrayLike, y: ArrayLike, **answer: Any) -> Certificate:
    """Raise `AssertionError` unless `certify(X, y, **answer)` passes. Return its certificate.

    Examples
    --------
    >>> assert_optimal([[0], [2]], [0, 1], w=[1], b=-1).ok
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    certificate = certify(X, y, **answer)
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
