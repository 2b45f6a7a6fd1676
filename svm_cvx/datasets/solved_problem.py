"""The numbers of an exercise, which the grader and the worked answer read."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from svm_cvx.core.kernels import Kernel, Linear


@dataclass(frozen=True, repr=False)
class SolvedProblem:
    """Integer points with labels ±1, and the only optimum of their SVM, in fractions."""

    X: tuple[tuple[int, ...], ...]
    y: tuple[int, ...]
    C: float
    w: tuple[Fraction, ...] | None  # None unless the kernel is linear
    b: Fraction
    alpha: tuple[Fraction, ...]
    objective: Fraction
    kernel: Kernel = Linear()
