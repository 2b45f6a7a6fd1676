"""Read CVXPY's affine atoms as chains of linear maps."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from scipy import sparse

from svm_cvx.core.arrays import Matrix, dense
from svm_cvx.symbolic.expressions.constants import Constants
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    Gather,
    Map,
    MatMul,
    Scatter,
    positions,
    spreading,
)
from svm_cvx.symbolic.expressions.nonlinear_atoms import as_in_cvxpy
from svm_cvx.symbolic.expressions.terms import Atom, Expr

# Atoms that only pick entries, and atoms that also place them among zeros or other arguments.
# CVXPY exports few of their classes, so they go by name. Any other affine atom becomes a matrix.
PICKS = ("index", "special_index", "reshape", "transpose", "Promote", "broadcast_to")
_STACKS = ("Hstack", "Vstack", "Concatenate", "diag_vec", "diag_mat", "upper_tri")

# The matrix of a running sum of n terms has n²/2 entries. Past this many, the atom is kept, and
# CVXPY rewrites it as the n equations sᵢ − sᵢ₋₁ = xᵢ.
_MOST_CUMSUM_ENTRIES = 500_000


def read_affine(e: Any, read: Callable[[Any], Expr], constants: Constants) -> Expr:
    """Return the affine atom `e`. `read` reads its arguments."""
    name = type(e).__name__
    is_product = isinstance(e, MulExpression) and not isinstance(e, cp.multiply)
    if is_product and 0 < min(arg.ndim for arg in e.args) <= max(arg.ndim for arg in e.args) <= 2:
        return _matrix_product(e, read, constants).reshape(e.shape)
    args = [read(arg) for arg in e.args]
    first = args[0]
    if isinstance(e, AddExpression):
        return Expr.sum(e.shape, (arg.broadcast(e.shape) for arg in args))
    if isinstance(e, NegExpression):
        return -first
    if isinstance(e, DivExpression):
        return first.broadcast(e.shape) / args[1].broadcast(e.shape)
    if is_product and all(arg.shape for arg in args):
        return _batched_product(*args).reshape(e.shape)
    if isinstance(e, MulExpression):
        return _times(*(arg.broadcast(e.shape) for arg in args))
    if isinstance(e, Sum):
        return first.through(spreading(first.shape, e.axis, e.shape).adjoint())
    if isinstance(e, Wrap | cp.conj | cp.real):
        return first
    if isinstance(e, cp.imag):
        return Expr(e.shape)
    if name in PICKS:
        index = np.reshape(e.numeric([positions(first.shape)]), e.shape)
        return first.through(Gather(index.astype(np.intp), first.shape))
    if name in _STACKS:
        return _stacked(e, args)
    if name == "Trace":
        diagonal = positions(first.shape).diagonal(axis1=-2, axis2=-1)
        total = spreading(diagonal.shape, -1, e.shape).adjoint()
        return through(first, [Gather(diagonal, first.shape), total])
    if name in ("kron", "conv", "convolve") and all(
        a.variables() or a.parameters() for a in e.args
    ):
        return _bilinear(e, *args)
    if isinstance(e, cp.cumsum):
        length = e.size if e.axis is None or not e.ndim else e.shape[e.axis]
        if e.size * length / 2 > _MOST_CUMSUM_ENTRIES:
            return as_in_cvxpy(e, args)
    if not e.is_atom_affine() and not e.variables():
        return as_in_cvxpy(e, args)
    j = next((j for j, arg in enumerate(e.args) if arg.variables() or arg.parameters()), -1)
    matrix = _matrix_of(e, j)
    product = MatMul(Datum(matrix.shape, matrix))
    return args[j].reshape((matrix.shape[1],)).through(product).reshape(e.shape)


def through(e: Expr, steps: list[Map]) -> Expr:
    """Apply several maps, the first one first."""
    for step in steps:
        e = e.through(step)
    return e


def _times(left: Expr, right: Expr) -> Expr:
    factor, e = (left, right) if left.is_constant else (right, left)
    inside = (term.leaf for term in e.walk() if isinstance(term.leaf, Atom))
    if not factor.terms and any(not a.has_value or a.name == "huberperspective" for a in inside):
        # A term times 0 is normally dropped, and only its domain is kept, as a constraint. CVXPY
        # lists no domain for these atoms, so keep the term, with an explicit factor 0.
        factor = Expr.constant(Datum((), np.zeros(()))).broadcast(e.shape)
    return e * factor


def _matrix_product(product: Any, read: Callable[[Any], Expr], constants: Constants) -> Expr:
    """Return left @ right, up to axes of length 1."""
    left, right = product.args
    flipped = bool(left.variables())  # then work out (rightᵀ leftᵀ)ᵀ
    constant, operand = (right, left) if flipped else (left, right)
    if not operand.size:
        return Expr(product.shape)
    e = read(operand).transposed() if flipped else read(operand)
    if constant.ndim == 1:
        column = read(constant).reshape((constant.size, *[1] * (operand.ndim - 1)))
        summed = spreading(e.shape, 0, e.shape[1:]).adjoint()
        return _times(column.broadcast(e.shape), e).through(summed)
    e = through(e, constants.product(constant.T if flipped else constant, e.shape[1:]))
    return e.transposed() if flipped else e


def _batched_product(left: Expr, right: Expr) -> Expr:
    """Return Σₖ left[…, i, k]·right[…, k, j], up to axes of length 1."""
    *right_batch, k, columns = right.shape if len(right.shape) > 1 else (*right.shape, 1)
    left, right = left.reshape((*left.shape, 1)), right.reshape((*right_batch, 1, k, columns))
    shape = np.broadcast_shapes(left.shape, right.shape)
    summed = spreading(shape, -2, (*shape[:-2], columns)).adjoint()
    return _times(left.broadcast(shape), right.broadcast(shape)).through(summed)


def _bilinear(e: Any, left: Expr, right: Expr) -> Expr:
    """Return a Kronecker product or a convolution in which the constant is a parameter."""
    m, n = math.prod(left.shape), math.prod(right.shape)
    if isinstance(e, cp.kron):
        pairs = (
            np.kron(positions(left.shape), np.ones(right.shape, np.intp)),
            np.kron(np.ones(left.shape, np.intp), positions(right.shape)),
        )
    else:
        pairs = np.broadcast_arrays(np.arange(m)[:, None], np.arange(n))  # type: ignore[assignment]
    i, j = pairs
    products = _times(left.through(Gather(i, left.shape)), right.through(Gather(j, right.shape)))
    return products if isinstance(e, cp.kron) else products.through(Scatter(Gather(i + j, e.shape)))


def _stacked(e: Any, args: list[Expr]) -> Expr:
    """Find where each argument goes, by stacking arrays that number all their entries from 1."""
    starts = np.cumsum([1, *(math.prod(arg.shape) for arg in args)])
    numbered = [positions(arg.shape) + float(k) for arg, k in zip(args, starts, strict=False)]
    found = dense(e.numeric(numbered)).reshape(-1).astype(np.intp)
    order = np.argsort(found, kind="stable")
    places = map(np.sort, np.split(order, np.searchsorted(found[order], starts[:-1]))[1:])
    parts = (
        through(arg, [Gather(found[own] - start, arg.shape), Scatter(Gather(own, e.shape))])
        for arg, start, own in zip(args, starts, places, strict=False)
    )
    return Expr.sum(e.shape, parts)


def _matrix_of(e: Any, j: int) -> Matrix:
    """Return the sparse matrix of an atom that is linear in argument j: CVXPY's gradient."""
    x, args = cp.Variable(e.args[j].size, value=np.zeros(e.args[j].size)), list(e.args)
    args[j] = cp.reshape(x, args[j].shape, order="C")
    with warnings.catch_warnings(action="ignore"):  # the user has been told if it is deprecated
        gradient = cp.vec(e.copy(args), order="C").grad[x]
    return sparse.csr_array(gradient.T if np.ndim(gradient) else [[gradient]])
