"""Choose units in which a lifted problem's answer is of size about 1.

Solvers measure their errors absolutely below 1, and equilibrate only the matrix. So an objective
of 1e-12, or a box of 1e12 around multipliers of 1, defeats them. The first units come from the
statement's constants. Later ones come from the last answer, however rough it was.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.modelling.scaling.matrix_form import Found, MatrixForm, Units

# The objective is scaled to about this, where a solver's absolute and relative errors meet.
_OBJECTIVE = 10.0

# An answer says little about a size far below the solver's accuracy, so a unit moves at most this.
_MOST_CHANGE = 1e10


def first_units(form: MatrixForm) -> Units:
    """Give each column the largest unit in which no term outweighs the constants of its row."""
    A = abs(form.matrix)
    constraints, costs = A[1:], dense(A[[0]])[0]
    units = np.zeros(A.shape[1])
    units[-1] = 1
    results = np.zeros(len(units), bool)
    for atom in form.atoms:
        results[form.columns[atom]] = True
    while (missing := (units == 0) & ~results).any():
        sizes = _row_sizes(constraints, units)
        reach = _inverse(_column_max(sparse.diags_array(_inverse(sizes)) @ constraints))
        if not reach[missing].any():  # no constant bears on these, so any unit will do
            first = next(place for place in form.columns.values() if missing[place].any())
            units[first] = np.where(missing[first], 1.0, units[first])
        else:
            units[missing] = reach[missing]
        known = units > 0
        form.tie_atoms(units)
        units[~known & ~results] = 0

    squares = [atom for atom in form.atoms if atom.name in ("square", "sum_squares")]
    linear = costs * units
    linear[-1] = 0
    for atom in squares:
        linear[form.columns[atom]] = 0
    objective = linear.sum() or float(costs[:-1] @ units[:-1]) or 1.0
    for atom in squares:  # a square cannot be much larger than the objective
        if cost := costs[form.columns[atom]].max():
            t = form.columns[atom.key, 0]
            units[t] = np.minimum(units[t], np.sqrt(objective / cost))
            tie = A[form.rows[atom.key, 0]][:, : t.start]
            alone = sparse.diags_array(1.0 * (np.diff(tie.indptr) == 1)) @ tie
            limit = units[t.start] * _inverse(_column_max(alone))
            units[: t.start] = np.where(
                limit > 0, np.minimum(units[: t.start], limit), units[: t.start]
            )
    return _with_rows(form, units, objective)


def better_units(form: MatrixForm, last: Units, found: Found) -> Units:
    """Size each column by its value or, near 0, by the change that would move the objective."""
    A, values = abs(form.matrix), np.abs(found.columns)
    terms = form.matrix[[0]].multiply(found.columns[None]).tocsr()[:, :-1]
    objective = max(abs(terms.sum()), abs(terms).max(), last.rows[0] / _MOST_CHANGE)
    by_cost = objective / _OBJECTIVE * _inverse(A.T @ np.abs(found.rows))
    shares = sparse.coo_array(A[1:])
    shares.data = (A[1:] @ values)[shares.row] / shares.data
    by_rows = _column_max(shares)
    units = np.maximum(values, np.where(by_cost > 0, np.minimum(by_cost, by_rows), by_rows))
    for atom in form.atoms:
        price = np.abs(form.matrix.T @ found.rows)[form.columns[atom]].max()
        t = form.columns[atom.key, 0]
        if atom.name in ("square", "sum_squares") and price:
            units[t] = np.minimum(units[t], max(np.sqrt(objective / price), values[t].max()))
    units = np.where(np.isfinite(units) & (units > 0), units, last.columns)
    units = np.clip(units, last.columns / _MOST_CHANGE**2, last.columns * _MOST_CHANGE**2)
    units[-1] = 1
    return _with_rows(form, units, objective)


def _with_rows(form: MatrixForm, columns: Array, objective: float) -> Units:
    """Size each row by its largest term. Powers of 2 make the scaling exact."""
    columns = _power_of_two(columns)
    form.tie_atoms(columns)
    rows = _row_sizes(abs(form.matrix), columns)
    rows[0] = objective / _OBJECTIVE
    return Units(columns, _power_of_two(rows))


def _power_of_two(sizes: Array) -> Array:
    return np.asarray(np.exp2(np.round(np.log2(np.where(sizes > 0, sizes, 1.0)))))


def _row_sizes(A: Matrix, units: Array) -> Array:
    return _column_max((A @ sparse.diags_array(units)).T)


def _column_max(A: Matrix) -> Array:
    return dense(A.max(axis=0)).ravel() if A.shape[0] else np.zeros(A.shape[1])


def _inverse(values: Array) -> Array:
    """Return 1/x, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
