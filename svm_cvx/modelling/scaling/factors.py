"""Choose a scaling under which the answer to a `MatrixForm` is of size about 1.

Solvers measure their errors absolutely below 1, and equilibrate only the matrix. So an objective
of 1e-12, or a box of 1e12 around multipliers of 1, defeats them. The first scaling comes from the
problem's constants. Later ones come from the last answer, however rough it was.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.modelling.scaling.matrix_form import MatrixAnswer, MatrixForm, Scaling

# The objective is scaled to about this, where a solver's absolute and relative errors meet.
_OBJECTIVE = 10.0

# With more columns than this, the scaled objective grows in proportion, or each cost would be tiny.
# Also, a variable with more entries than this gets its first scales from the median over its
# entries, since some entry's own constraint is likely to have a constant near 0 by chance.
_MANY = 1000

# An answer says little about a size far below the solver's accuracy. So in one attempt the
# objective's size shrinks by at most this factor, and a column's scale changes by at most its
# square.
_MOST_CHANGE = 1e10

# Each pass takes the scales one constraint further from the constants. Along a chain such as
# xᵢ₊₁ = xᵢ + uᵢ that would take n passes, so after this many the other columns get the median.
_MOST_PASSES = 20


def first_scaling(form: MatrixForm) -> Scaling:
    """Give each column the largest scale at which no term outweighs the constants of its row.

    In 1000·x ≤ 5, x gets the scale 5/1000, rounded to a power of 2. A row with no constant takes
    its size from the columns that are scaled already.
    """
    A = abs(form.matrix)
    A.sort_indices()
    constraints, costs = A[1:], dense(A[[0]])[0]
    scales = np.zeros(A.shape[1])
    scales[-1] = 1
    results = np.zeros(len(scales), bool)
    for atom in form.atoms:
        results[form.columns[atom]] = True
    large = [place for place in form.columns.values() if place.stop - place.start > _MANY]
    column_sizes = _column_max(constraints)
    for _ in range(_MOST_PASSES):
        if not (missing := (scales == 0) & ~results).any():
            break
        sizes = _row_sizes(constraints, scales)
        reach = _inverse(_column_max(sparse.diags_array(_inverse(sizes)) @ constraints))
        if not reach[missing].any():  # no constant bears on these, so any scale will do
            first = next(place for place in form.columns.values() if missing[place].any())
            scales[first] = np.where(missing[first], 1.0, scales[first])
        else:
            for place in large:
                if (own := (reach[place] > 0) & missing[place]).any():
                    largest = column_sizes[place][own]
                    reach[place][own] = np.median(reach[place][own] * largest) / largest
            scales[missing] = reach[missing]
        chosen = scales > 0
        form.tie_atoms(scales)
        scales[~chosen & ~results] = 0
    if (missing := (scales == 0) & ~results).any():
        scales[missing] = np.median(scales[scales > 0])
        form.tie_atoms(scales)

    squares = [atom for atom in form.atoms if atom.name in ("square", "sum_squares")]
    linear = costs * scales
    linear[-1] = 0
    for atom in squares:
        linear[form.columns[atom]] = 0
    objective = linear.sum() or float(costs[:-1] @ scales[:-1]) or 1.0
    alone = np.flatnonzero(np.diff(A[:, :-1].indptr) == 2)  # among them, the ties t = c·x + d
    for atom in squares:  # a square cannot be much larger than the objective
        if cost := costs[form.columns[atom]].max():
            t, rows = form.columns[atom.key, 0], form.rows[atom.key, 0]
            scales[t] = np.minimum(scales[t], np.sqrt(objective / cost))
            # Nor can a variable that is squared. Its entry stands first in such a row.
            firsts = A.indptr[alone[slice(*np.searchsorted(alone, [rows.start, rows.stop]))]]
            firsts = firsts[A.indices[firsts] < t.start]
            np.minimum.at(scales, A.indices[firsts], scales[t.start] / A.data[firsts])
    return _with_rows(form, scales, objective)


def better_scaling(form: MatrixForm, last: Scaling, found: MatrixAnswer) -> Scaling:
    """Size each column by its value or, near 0, by the change that would move the objective."""
    A, values = abs(form.matrix), np.abs(found.columns)
    terms = form.matrix[[0]].multiply(found.columns[None]).tocsr()[:, :-1]
    objective = max(abs(terms.sum()), abs(terms).max(), last.rows[0] / _MOST_CHANGE)
    by_cost = objective / _scaled_objective(form) * _inverse(A.T @ np.abs(found.rows))
    shares = sparse.coo_array(A[1:])
    shares.data = (A[1:] @ values)[shares.row] / shares.data
    by_rows = _column_max(shares)
    scales = np.maximum(values, np.where(by_cost > 0, np.minimum(by_cost, by_rows), by_rows))
    weights = np.abs(form.matrix.T @ found.rows)
    for atom in form.atoms:
        weight = weights[form.columns[atom]].max()
        t = form.columns[atom.key, 0]
        if atom.name in ("square", "sum_squares") and weight:
            scales[t] = np.minimum(scales[t], max(np.sqrt(objective / weight), values[t].max()))
    scales = np.where(np.isfinite(scales) & (scales > 0), scales, last.columns)
    scales = np.clip(scales, last.columns / _MOST_CHANGE**2, last.columns * _MOST_CHANGE**2)
    scales[-1] = 1
    return _with_rows(form, scales, objective)


def magnified(form: MatrixForm, last: Scaling, found: MatrixAnswer) -> tuple[MatrixForm, Scaling]:
    """Return the problem for a small correction to `found`, as in iterative refinement.

    Where terms of size 1 cancel to an optimum of 1e-8, a solver's ten digits leave it only two.
    With `found` as the origin, those terms have cancelled before the solver sees them.
    """
    columns = better_scaling(form, last, found).columns
    value = abs(float((form.matrix @ found.columns)[0]))
    terms = float(np.abs(found.rows) @ (abs(form.matrix) @ np.abs(found.columns)))
    share = max(value / terms, 1 / _MOST_CHANGE) if terms else 1.0
    columns[form.is_variable] *= share
    for place in form.columns.values():  # an atom's argument and result are not moved
        if not form.is_variable[place].any() and (size := np.abs(found.columns[place]).max()):
            columns[place] = size
    moved = form.centred_at(found)
    return moved, _with_rows(moved, columns, share * terms)


def _scaled_objective(form: MatrixForm) -> float:
    return _OBJECTIVE * max(1.0, float(form.matrix.shape[1]) / _MANY)


def _with_rows(form: MatrixForm, columns: Array, objective: float) -> Scaling:
    """Size each row by its largest term. Powers of 2 make the scaling exact."""
    columns = _power_of_two(columns)
    form.tie_atoms(columns)
    rows = _row_sizes(abs(form.matrix), columns)
    rows[0] = objective / _scaled_objective(form)
    return Scaling(columns, _power_of_two(rows))


def _power_of_two(sizes: Array) -> Array:
    return np.asarray(np.exp2(np.round(np.log2(np.where(sizes > 0, sizes, 1.0)))))


def _row_sizes(A: Matrix, scales: Array) -> Array:
    return _column_max((A @ sparse.diags_array(scales)).T)


def _column_max(A: Matrix) -> Array:
    return dense(A.max(axis=0)).ravel() if A.shape[0] else np.zeros(A.shape[1])


def _inverse(values: Array) -> Array:
    """Return 1/x, and 0 for 0."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
