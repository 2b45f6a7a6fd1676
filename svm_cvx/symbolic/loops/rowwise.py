"""Apply an atom to every row of a matrix at once, where a loop applied it to one at a time."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm

from svm_cvx.core.arrays import dense
from svm_cvx.symbolic.loops.layout import is_transposed, reshaped, transposed, unpromoted
from svm_cvx.symbolic.loops.patterns import is_numbers

# The atoms that reduce a vector to a number, and take an axis.
REDUCTIONS = Sum, cp.max, cp.min, cp.norm1, cp.norm_inf, cp.log_sum_exp, Pnorm, cp.quad_over_lin

# A linear atom or a quadratic form becomes a dense matrix, if its argument has at most this size.
_MAX_SIZE = 500


class NotStackableError(Exception):
    """The pattern has an atom that cannot act on many rows at once."""


def by_rows(atom: Any, rows: Any) -> Any:
    """Return `atom` of each of `rows`, which stands for its first argument, flattened."""
    if isinstance(atom, REDUCTIONS) and atom.size == 1:
        return _reduced(atom, rows)
    argument, *others = atom.args
    if argument.size > _MAX_SIZE or any(e.variables() or e.parameters() for e in others):
        raise NotStackableError
    rows = reshaped(rows, (rows.shape[0], argument.size))
    if isinstance(atom, QuadForm):
        return _quadratic_form(atom, rows)
    if not isinstance(atom, AffAtom):
        raise NotStackableError
    units = np.eye(argument.size).reshape(-1, *argument.shape)
    images = [dense(atom.numeric([unit, *(e.value for e in others)])).ravel() for unit in units]
    return rows @ (np.array(images) if atom.size > 1 else np.ravel(images))


def is_squared_norm(e: Any) -> bool:
    """Return whether `e` is cp.norm(x) ** 2. The class of a power differs by CVXPY's version."""
    if not (type(e).__name__.lower().startswith("power") and isinstance(e.args[0], Pnorm)):
        return False
    return bool(e.size == 1 and e.args[0].p == 2 and is_numbers(e.p) and e.p.value == 2)


def _reduced(atom: Any, rows: Any) -> Any:
    e, axis = (transposed(rows), 0) if is_transposed(rows) else (rows, 1)
    if isinstance(atom, cp.quad_over_lin):
        squares = cp.square(e) if e.ndim == 1 else cp.sum_squares(e, axis=axis)
        divisor = unpromoted(atom.args[1])
        if not divisor.is_constant():
            raise NotStackableError
        return squares if is_numbers(divisor) and divisor.value == 1 else squares / divisor
    if isinstance(atom, Pnorm) and atom.p != 2:  # CVXPY takes no other p along an axis
        raise NotStackableError
    if e.ndim == 1:
        return cp.abs(e) if isinstance(atom, cp.norm1 | cp.norm_inf | Pnorm) else e
    return cp.norm(e, 2, axis) if isinstance(atom, Pnorm) else type(atom)(e, axis=axis)


def _quadratic_form(atom: Any, rows: Any) -> Any:
    """Write xᵀPx as ±‖Rx‖², with R from the eigenvalues of P."""
    sign, P = 1 if atom.is_atom_convex() else -1, dense(atom.args[1].value)
    values, vectors = np.linalg.eigh(sign * (P + P.T) / 2)
    R = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    squares = cp.sum_squares(R @ transposed(rows), axis=0)
    return squares if sign > 0 else -squares
