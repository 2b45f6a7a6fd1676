"""Mercer's condition on a sample: is the Gram matrix positive semidefinite?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from svm_cvx.core.arrays import EPS, Array, ArrayLike, as_matrix
from svm_cvx.core.errors import InputError, TooLargeError
from svm_cvx.core.kernels.base import KernelLike, as_kernel
from svm_cvx.core.tables import Report, Reported

# The most rows whose Gram matrix we form whole. CVXPY takes about 120 bytes an entry to compile it.
MAX_GRAM_ROWS = 5000

# How far an entry of K may be off by rounding, relative to the largest. It leaves room for a
# callable that expands ‖x − z‖².
ENTRY_ROUNDING = 256 * EPS

# The same for an entry that was computed in float32.
_FLOAT32_ROUNDING = 2 * float(np.finfo(np.float32).eps)

# If no entry of K has more than d decimals, for a d in this range, K was rounded to be saved. With
# fewer it is more likely exact: counts, or an example made by hand.
_FEWEST_DECIMALS = 4
_MOST_DECIMALS = 12

_TILE = 128  # K is compared with Kᵀ in squares of this side, which fit the processor's cache

# An indefinite K is nearly always so on its first rows already, so this many are factorised first.
_FIRST_ROWS = 64

_KRYLOV_STEPS = 8  # the products with K that go into improving a witness


@dataclass(frozen=True, repr=False, eq=False)
class MercerCheck(Reported):
    """The outcome of `mercer_check`. Truthy exactly when `ok`.

    Attributes
    ----------
    ok
        No eigenvalue is negative beyond rounding.
    eigenvalues
        Those of the Gram matrix, ascending.
    witness
        A unit vector z with zᵀKz < 0, or None when `ok`.
    """

    ok: bool
    eigenvalues: Array
    witness: Array | None

    def __bool__(self) -> bool:
        return self.ok

    def _report(self) -> Report:
        span = f"The eigenvalues run from {self.eigenvalues[0]:.3g} to {self.eigenvalues[-1]:.3g}."
        if self.ok:
            caveat = "A sample can refute a kernel, but never prove one."
            return Report("Mercer's condition holds on this sample", notes=[f"{span} {caveat}"])
        return Report("Not a kernel", notes=[f"{span} The witness z has zᵀKz < 0."])


def mercer_check(kernel: KernelLike, X: ArrayLike) -> MercerCheck:
    """Test whether `kernel` has a positive semidefinite Gram matrix on the rows of `X`.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> svm.mercer_check(svm.Gaussian(sigma=1), [[0], [1], [2]]).ok
    True
    >>> svm.mercer_check(svm.Sigmoid(1, -1), [[0], [1], [2]]).ok
    False
    """
    X = as_matrix(X)
    require_gram_fits(X.shape[0], "Check a sample of the rows.")
    K = symmetric(as_kernel(kernel)(X, X))
    eigenvalues, vectors = linalg.eigh(K)
    ok = bool(eigenvalues[0] >= -eigenvalue_rounding(K))
    return MercerCheck(ok, eigenvalues, None if ok else vectors[:, 0].copy())


def require_gram_fits(n_rows: int, advice: str) -> None:
    """Refuse to form a Gram matrix past the limit."""
    if n_rows > MAX_GRAM_ROWS:
        raise TooLargeError(
            f"{n_rows:,} rows need a {n_rows:,} × {n_rows:,} Gram matrix; the limit is "
            f"{MAX_GRAM_ROWS:,} rows. {advice}"
        )


def symmetric(K: Array) -> Array:
    """Return (K + Kᵀ)/2. Raise `InputError` if the asymmetry is more than rounding."""
    if K.shape[0] != K.shape[1]:
        raise InputError(f"A precomputed Gram matrix must be square; this one has shape {K.shape}.")
    if not (difference := asymmetry(K)):
        return K
    if difference > eigenvalue_rounding(K) and difference > 2 * stored_rounding(K)[0]:
        i, j = np.unravel_index(np.abs(K - K.T).argmax(), K.shape)
        raise InputError(
            f"The kernel is not symmetric: K[{i}, {j}] is {K[i, j]:.17g} but K[{j}, {i}] is "
            f"{K[j, i]:.17g}. If that is rounding, compute K in float64, or use (K + K.T) / 2."
        )
    mean = np.empty(K.shape)
    for rows, columns in _upper_tiles(len(K)):
        mean[rows, columns] = tile = K[rows, columns] / 2 + K[columns, rows].T / 2
        mean[columns, rows] = tile.T
    return mean


def asymmetry(K: Array) -> float:
    """Return the largest |Kᵢⱼ − Kⱼᵢ|."""
    return float(max(np.abs(K[i, j] - K[j, i].T).max() for i, j in _upper_tiles(len(K))))


def _upper_tiles(n: int) -> Iterator[tuple[slice, slice]]:
    return combinations_with_replacement([slice(i, i + _TILE) for i in range(0, n, _TILE)], 2)


def eigenvalue_rounding(K: Array) -> float:
    """Return how far rounding in the entries of `K` can move an eigenvalue."""
    return float(ENTRY_ROUNDING * len(K) * max(K.max(), -K.min()))


def stored_rounding(K: Array) -> tuple[float, str]:
    """Detect whether K was rounded to float32 or to a fixed number of decimals.

    Return a bound on each entry's error and its cause, such as "float32". Otherwise (0, "").
    """
    size = max(K.max(), -K.min())
    for decimals in range(_MOST_DECIMALS + 1):
        if all(np.array_equal(part.round(decimals), part) for part in (K[0], K)):
            # Entries with fewer than four significant digits are taken as exact too.
            is_rounded = decimals >= _FEWEST_DECIMALS and size >= 10.0 ** (3 - decimals)
            error = 10.0**-decimals / 2 + _FLOAT32_ROUNDING * size
            return (error, f"{decimals} decimals") if is_rounded else (0.0, "")
    with np.errstate(over="ignore"):
        is_float32 = all(np.array_equal(part.astype(np.float32), part) for part in (K[0], K))
    return (_FLOAT32_ROUNDING * size, "float32") if is_float32 else (0.0, "")


def negative_direction(
    K: Array, rounding: float, *, centred: bool = False, overwrite: bool = False
) -> Array | None:
    """Return a unit z with zᵀKz ≤ −rounding, or None if a Cholesky factorisation shows none.

    With `centred`, only the z that sum to 0 count, which is all that an SVM's dual needs.
    """
    n = len(K)
    for m in (_FIRST_ROWS, n) if n > 2 * _FIRST_ROWS else (n,):
        A = K if overwrite and m == n else K[:m, :m].copy()
        if centred:
            means = A.mean(axis=0)
            A -= means
            A -= (means - means.mean())[:, None]
        A.flat[:: m + 1] += rounding
        L, failed_at = lapack.dpotrf(A.T, lower=True, clean=False, overwrite_a=True)
        if failed_at and rounding:
            # The leading k × k block B is positive definite, and with the next column c it is not.
            # Then z = (−B⁻¹c, 1) has zᵀAz ≤ 0. LAPACK has left the triangle with c as it was.
            k, z = failed_at - 1, np.zeros(n)
            z[:k], z[k] = -lapack.dpotrs(L[:k, :k], L[:k, k], lower=True)[0] if k else 0, 1
            z[:m] -= z[:m].mean() if centred else 0
            return np.asarray(z / np.linalg.norm(z))
    return None


def more_negative(K: Array, z: Array, *, centred: bool) -> Array:
    """Return the unit vector with the least zᵀKz in a Krylov space of z.

    The first pivot that fails may show an indefinite K only by a hair, which convinces no reader.
    """
    vectors, size = [z], max(K.max(), -K.min())
    for _ in range(_KRYLOV_STEPS):
        product = K @ (vectors[-1] / size)
        product -= product.mean() if centred else 0
        vectors.append(product / (np.linalg.norm(product) or 1))
    basis = linalg.orth(np.column_stack(vectors))
    best = basis @ linalg.eigh(basis.T @ K @ basis)[1][:, 0]
    best -= best.mean() if centred else 0
    return min(z, best / np.linalg.norm(best), key=lambda v: float(v @ K @ v))


def are_indefinite(stack: Array, rounding: float, *, centred: bool) -> list[bool]:
    """Return whether each of many small matrices has a `negative_direction`."""
    shifted = (double_centred(stack) if centred else stack) + rounding * np.eye(stack.shape[-1])
    return [rounding > 0 and lapack.dpotrf(A.T, overwrite_a=True)[1] > 0 for A in shifted]


def double_centred(K: Array) -> Array:
    """Return the Gram matrix of φ(xᵢ) − mean φ. βᵀKβ is unchanged whenever Σβᵢ = 0."""
    means = K.mean(axis=-2, keepdims=True)
    return np.asarray(K - (means + means.swapaxes(-1, -2)) + means.mean(axis=-1, keepdims=True))
