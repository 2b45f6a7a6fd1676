"""Test that a callable, precomputed or sigmoid kernel is positive semidefinite on large data.

`KernelSpace` does so up to MAX_GRAM_ROWS rows, and this module goes further. Weak duality needs a
positive semidefinite Gram matrix, and only the whole matrix can show that. If it is too large to
factorise, a sample can still refute the kernel, but the certificate loses its lower bound.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svm_cvx.core.arrays import MAX_ENTRIES, Array, Indices, Matrix
from svm_cvx.core.data.training import input_rows, is_centrable, per_input_row
from svm_cvx.core.errors import NotPSDError
from svm_cvx.core.kernels import Polynomial, Sigmoid
from svm_cvx.core.kernels.base import Block, Kernel, is_psd, kernel_against
from svm_cvx.core.kernels.mercer import (
    ENTRY_ROUNDING,
    MAX_GRAM_ROWS,
    are_indefinite,
    asymmetry,
    eigenvalue_rounding,
    negative_direction,
    symmetric,
)
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import predictor_of
from svm_cvx.qp.models.base import Model

MAX_TESTED_ROWS = math.isqrt(MAX_ENTRIES)
_SAMPLE = 2000  # about how many rows are tested when there are more than MAX_TESTED_ROWS
_BLOCK = 1000  # rows of the Gram matrix computed at a time
_FIRST_SAMPLE = 128  # rows on which a kernel is tried before its whole Gram matrix is formed
_FEW_ROWS = 16  # of each of many subsets are tried first, which refutes most indefinite ones


def is_proved(model: Model) -> bool:
    """Return whether the Gram matrix is known to be valid. Raise `NotPSDError` if it is not."""
    n = model.space.n  # building the space runs the test, up to MAX_GRAM_ROWS rows
    if is_psd(model.data.kernel) or model.data.n_rows <= MAX_GRAM_ROWS:
        return True
    _test(model, np.arange(0, n, 1 if n <= MAX_TESTED_ROWS else n // _SAMPLE))
    return n <= MAX_TESTED_ROWS


def withdraw_bound(model: Model, solution: Solution) -> Solution:
    """Return `solution` without its lower bound, and warn that it has none."""
    support = np.unique(model.space.rows[solution.alpha[input_rows(model.data)] > 0])
    _test(model, support[:: 1 + len(support) // _SAMPLE])
    note = (
        f"The kernel {model.data.kernel!r} is not known to be positive semidefinite, and only "
        f"samples of more than {MAX_TESTED_ROWS:,} distinct rows can be tested, so the answer is "
        f"not certified. If the kernel is valid, the gap is {solution.certificate.gap:.1e}. Sums "
        "and products of Linear, Polynomial, Gaussian and Laplacian need no test."
    )
    warnings.warn(note, stacklevel=2)
    notes = (*solution.certificate.notes, note)
    return replace(solution, certificate=replace(solution.certificate, dual=-math.inf, notes=notes))


@dataclass(frozen=True)
class Untested(Kernel):
    """Lets the engine work on an indefinite kernel. Its residuals then show only stationarity."""

    kernel: Kernel
    _psd = True

    def _against(self, Z: Matrix) -> Block:
        return kernel_against(self.kernel, Z)


def untested_if_refuted(kernel: Kernel, X: Matrix, weights: Array, *, centred: bool) -> Kernel:
    """Return `Untested(kernel)` if a sample of the rows shows a named kernel to be indefinite.

    That spares its Gram matrix. Otherwise, or if that matrix is small, return `kernel`.
    """
    if is_psd(kernel) or not isinstance(kernel, Sigmoid | Polynomial):
        return kernel
    if len(rows := np.flatnonzero(weights)) < 4 * _FIRST_SAMPLE:
        return kernel
    K = kernel(X[rows[:: len(rows) // _FIRST_SAMPLE]])
    rounding = eigenvalue_rounding(K) * len(rows) / len(K)  # the whole matrix is allowed as much
    return kernel if negative_direction(K, rounding, centred=centred) is None else Untested(kernel)


def as_stationary(solution: Solution, kernel: Kernel) -> Solution:
    """Return the answer for `Untested(kernel)` as one for `kernel`, which has no lower bound."""
    certificate = replace(solution.certificate, dual=-math.inf, notes=(stationary_note(kernel),))
    predictor: Any = predictor_of(solution)
    predictor = replace(predictor, kernel=kernel)
    return replace(solution, kernel=kernel, certificate=certificate, _predictor=predictor)


def stationary_note(kernel: Kernel) -> str:
    """Return why the certificate of an answer under an indefinite `kernel` has no lower bound."""
    return (
        f"The kernel {kernel!r} is not positive semidefinite on this data. The answer is a "
        "stationary point, and nothing shows that it is the optimum."
    )


def definite_subsets(
    K: Array, rounding: float, rows: Indices, starts: Indices, *, centred: bool
) -> list[bool]:
    """Return whether the symmetric K is positive semidefinite on each subset of its rows.

    Subset p is rows[starts[p]:starts[p + 1]]. If K passes as a whole, that serves for all.
    `rounding` is the `eigenvalue_rounding` of K.
    """
    first, counts = starts[:-1], np.diff(starts)

    def passes(own: Indices) -> bool:
        if len(own) == len(K):
            return negative_direction(K, rounding, centred=centred) is None
        part = K[own[:, None], own]
        return negative_direction(part, eigenvalue_rounding(part), centred=centred) is None

    if len(counts) == 1:
        return [passes(rows)]
    # A subset must pass within its own rounding, and other rows may have far larger entries.
    least = ENTRY_ROUNDING * (counts * np.maximum.reduceat(np.abs(K.diagonal())[rows], first)).min()
    if least and negative_direction(K, least, centred=centred) is None:
        return [True] * len(counts)
    few = rows[first[:, None] + np.arange(_FEW_ROWS) * counts[:, None] // _FEW_ROWS]
    refuted = are_indefinite(K[few[:, :, None], few[:, None]], rounding, centred=centred)
    return [not no and passes(rows[starts[p] : starts[p + 1]]) for p, no in enumerate(refuted)]


def _test(model: Model, rows: Indices) -> None:
    """Raise `NotPSDError` if a Cholesky factorisation shows K on these rows to be indefinite."""
    n = len(rows)
    K = np.empty((n, n))
    for first in range(0, n, _BLOCK):
        K[first : first + _BLOCK] = model.space.block(rows[first : first + _BLOCK], rows)
    rounding = eigenvalue_rounding(K)
    if asymmetry(K) > rounding:
        symmetric(K)  # raises, naming the entry
    z = negative_direction(K, rounding, centred=is_centrable(model.data), overwrite=True)
    if z is None:
        return
    witness = np.zeros(model.data.n_rows)
    witness[np.unique(model.space.rows, return_index=True)[1][rows]] = z
    raise NotPSDError(
        f"The kernel {model.data.kernel!r} is not positive semidefinite on this data, so the dual "
        "is not concave: the unit vector z in .witness has zᵀKz < 0. Use a valid kernel such as "
        "Gaussian, computed in float64.",
        per_input_row(model.data, witness),
    )
