"""The value and the derivative of an atom, in NumPy. CVXPY gives those not listed here."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from svm_cvx.core.arrays import Array, Matrix
from svm_cvx.symbolic.expressions.terms import Atom


def value(atom: Atom, args: list[Array]) -> Array:
    """Return the atom's value. Outside its domain that is +∞ if it is convex, and −∞ if concave."""
    with np.errstate(all="ignore"):
        return np.array(_value(atom, args), float).reshape(atom.shape)


def slopes(atom: Atom, args: list[Array], result: Array) -> list[Matrix]:
    """Return the derivative in each argument, given the atom's value. An infinite one becomes 0."""
    with np.errstate(all="ignore"):
        entries = _partial_derivatives(atom, args, result)
    if entries is None:
        return _from_cvxpy(atom, args)
    matrices = []
    for j, own in enumerate(entries):
        own = np.nan_to_num(np.ravel(own).astype(float), posinf=0, neginf=0)
        results = np.arange(own.size)
        if not atom.elementwise:  # each result is made from a run of entries, or along an axis
            along_axis = atom.axis is not None and not j
            results = atom.spread.index.ravel() if along_axis else results * result.size // own.size
        at = results, np.arange(own.size)
        matrices.append(sparse.csr_array((own, at), shape=(result.size, own.size)))
    return matrices


def symmetric_part(matrix: Array) -> Array:
    """Return (M + Mᵀ)/2 of one matrix or of a stack."""
    return (matrix + matrix.swapaxes(-1, -2)) / 2


def _value(atom: Atom, args: list[Array]) -> Any:
    if not atom.has_value:
        return np.full(atom.shape, math.nan)
    x = args[0]
    if atom.name in ("psd", "lambda_max", "log_det", "sigma_max", "norm_nuc"):
        return _spectral(atom.name, x) if np.isfinite(x).all() else np.full(atom.shape, math.nan)
    match atom.name:
        case "maximum":
            return reduce(np.maximum, args)
        case "max":
            return x.max(axis=atom.axis)
        case "abs":
            return np.abs(x)
        case "norm1":
            return np.abs(x).sum(axis=atom.axis)
        case "norm2":
            return np.sqrt((x * x).sum(axis=atom.axis))
        case "rel_entr":
            return special.rel_entr(*args)
        case "exp":
            return np.exp(x)
        case "logistic":
            return np.logaddexp(0, x)
        case "log":
            return np.log(np.maximum(x, 0))
        case "even_power":
            return np.abs(x) ** float(atom.parameters[0])
        case "power":
            p = float(atom.parameters[0])
            return np.where(x >= 0, np.abs(x) ** p, -math.inf if 0 < p < 1 else math.inf)
        case "power_mean":
            factors = (e ** np.array(a, float) for e, a in zip(args, atom.parameters, strict=True))
            return np.where(reduce(np.minimum, args) >= 0, math.prod(factors), -math.inf)
    if not all(np.isfinite(arg).all() for arg in args):  # which a CVXPY constant may not hold
        return np.full(atom.shape, math.nan)
    return atom.build(*map(cp.Constant, args)).value


def _spectral(name: str, x: Array) -> Any:
    if name in ("sigma_max", "norm_nuc"):
        singular = np.linalg.svd(np.atleast_2d(x), compute_uv=False)
        return singular[0] if name == "sigma_max" else singular.sum()
    eigenvalues = np.linalg.eigvalsh(symmetric_part(x))
    if name == "lambda_max":
        return eigenvalues[-1]
    if name == "log_det":
        return np.log(np.maximum(eigenvalues, 0)).sum()
    outside = np.linalg.norm(np.minimum(eigenvalues, 0), axis=-1)
    return np.where(outside > 0, outside, -eigenvalues[..., 0])


def _partial_derivatives(atom: Atom, args: list[Array], result: Array) -> list[Any] | None:
    """Return, for each entry of each argument, the slope of the one result that it enters."""
    x = args[0]
    match atom.name:
        case "maximum":
            largest = np.argmax(args, axis=0)
            return [largest == j for j in range(len(args))]
        case "abs" | "norm1":
            return [np.sign(x)]
        case "norm2":
            return [x / (result if result.size == 1 else result.ravel()[atom.spread.index])]
        case "square" | "sum_squares":
            return [2 * x]
        case "square_over" | "sum_squares_over":
            return [2 * x / args[1], -result / args[1]]
        case "rel_entr":
            return [np.log(x / args[1]) + 1, -x / args[1]]
        case "exp":
            return [result]
        case "logistic":
            return [special.expit(x)]
        case "log":
            return [1 / x]
        case "log_sum_exp":
            return [special.softmax(x, axis=atom.axis)]
        case "power" | "even_power":
            return [float(atom.parameters[0]) * result / x, np.zeros(x.shape)]
        case "power_mean":
            pairs = zip(args, atom.parameters, strict=True)
            return [np.array(a, float) * result / e for e, a in pairs]
        case "lambda_max":
            top = np.linalg.eigh(symmetric_part(x))[1][:, -1]
            return [np.outer(top, top)]
        case "log_det":
            return [np.linalg.pinv(symmetric_part(x), hermitian=True)]
        case "psd":
            eigenvalues, vectors = np.linalg.eigh(symmetric_part(x))
            weights = np.minimum(eigenvalues, 0) / np.abs(result)[..., None]
            weights[..., 0] = np.where(result > 0, weights[..., 0], -1)
            return [(vectors * weights[..., None, :]) @ vectors.swapaxes(-1, -2)]
    return None


def _from_cvxpy(atom: Atom, args: list[Array]) -> list[Matrix]:
    size = math.prod(atom.shape)
    zeros = [sparse.csr_array((size, arg.size)) for arg in args]
    if not atom.has_value or not all(np.isfinite(arg).all() for arg in args):
        return zeros
    flat = [cp.Variable(arg.size, value=arg.ravel()) for arg in args]
    shaped = [cp.reshape(x, arg.shape, order="C") for x, arg in zip(flat, args, strict=True)]
    gradient = cp.vec(atom.build(*shaped), order="C").grad
    found = (gradient.get(x) for x in flat)
    return [
        zero if own is None else sparse.csr_array(own.T if np.ndim(own) else [[own]])
        for own, zero in zip(found, zeros, strict=True)
    ]
