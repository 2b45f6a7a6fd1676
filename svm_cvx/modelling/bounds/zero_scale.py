"""The scale on which an optimal value counts as 0, where there can be no relative gap.

It is how much the objective changes near the answer when the variables move. The size of its terms
would not do: (x − 1e8)² has terms of 1e16, beside which any value looks like 0.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from svm_cvx.core.arrays import EPS, Array, squared_norms
from svm_cvx.core.data.training import (
    C_per_row,
    TrainingSet,
    some_rows,
    with_numeric_C,
    without_zero_weights,
)
from svm_cvx.core.kernels import Linear
from svm_cvx.symbolic.expressions.evaluator import Evaluator, Values
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

# Bounds that enclose 0 certify an optimum of 0 if they are within this share of the scale.
ZERO = 1e-10

# The relative error that rounding may leave in a solver's variables, and in a sum over them.
_NOISE = 1024 * EPS

# Slopes are secants over this share of a move, since a square has no slope at its minimum.
_SECANT = 1e-2

# A bad answer can be huge where the objective is flat. So a variable counts as at most this many
# times the size that the problem's constants suggest.
_MOST_GROWTH = 1e3

_SAMPLE = 2000  # the largest K(x, x) is looked for among at most this many points

# These atoms have bounded slopes, so the steeper side of a kink cannot inflate the scale.
_KINKED = ("maximum", "max", "sum_largest", "lambda_max")


def scale_of_zero(
    evaluator: Evaluator,
    objective: Expr,
    x: Values,
    usual: Values | None,
    natural_size: Callable[[], float],
) -> float:
    """Return the scale for the objective at `x`, or 0 if there is none.

    `usual` has the sizes that the constants suggest for the variables. `natural_size()` limits the
    scale where it rests on those alone, because the variables are 0.

    The term that changes least decides. The largest would not do: beside the losses under a huge
    C, any ½‖w‖² looks like 0.
    """
    terms = [Expr((), (term,)) for term in objective.terms]
    sizes = {k: np.abs(v) for k, v in x.items()}
    if usual is not None:
        sizes = {k: np.minimum(v, _MOST_GROWTH * usual[k]) for k, v in sizes.items()}

    def slope(lengths: Values) -> float:
        """Limit each move to 1, or a mere shift of the variables would enlarge the scale."""
        moves = {k: _SECANT * np.minimum(v, 1) for k, v in lengths.items()}
        return _least(_change(evaluator, term, x, moves) for term in terms) / _SECANT

    noise = {k: _NOISE * v for k, v in sizes.items()}
    clipped = {k: np.copysign(v, x[k]) for k, v in sizes.items()}
    rounding = _least(
        _change(evaluator, term, x, noise)
        + _NOISE * np.minimum(evaluator.size(term, x), evaluator.size(term, clipped))
        for term in terms
    )
    usual = usual or {k: np.maximum(v, 1) if k.space else v for k, v in sizes.items()}
    at_usual = min(slope(usual), natural_size())
    return max(slope(sizes), at_usual, rounding / ZERO)


def natural_size_of(data: TrainingSet | None) -> float:
    """Return the size that the data gives an SVM's objective, but at most 1.

    Large features or a small C make the whole objective tiny without making it 0.
    """
    if data is None:
        return 1.0
    data = without_zero_weights(with_numeric_C(data))
    if isinstance(data.kernel, Linear):
        lengths = squared_norms(data.X)
    else:
        step = math.ceil(data.n_rows / _SAMPLE)
        lengths = some_rows(data, np.arange(0, data.n_rows, step)).gram.diagonal()
    reach, height = float(lengths.max()) or 1.0, float(np.ptp(data.y)) or 1.0
    return min(1.0, height**2 / reach, height * float(C_per_row(data).min()))


def _least(changes: Iterable[Array]) -> float:
    return min((float(change) for change in changes if 0 < change < np.inf), default=0.0)


def _change(evaluator: Evaluator, expr: Expr, x: Values, moves: Values) -> Array:
    """Return how much each entry changes, with nothing cancelled, if x changes by `moves`."""
    total = np.zeros(evaluator.length(expr))
    for term in expr.terms:
        if isinstance(term.leaf, Variable):
            change = np.ravel(moves[term.leaf])
        elif isinstance(term.leaf, Atom):
            change = np.ravel(_change_of_atom(evaluator, term.leaf, x, moves))
        else:
            continue
        total += evaluator.applied_to_size(term, change, change)
    return total.reshape(expr.shape)


def _change_of_atom(evaluator: Evaluator, atom: Atom, x: Values, moves: Values) -> Array:
    """Move each argument both ways, and take the smaller change, as exp soars on one side."""
    args = [evaluator.value(arg, x) for arg in atom.args]
    value, total = evaluator.atom_value(atom, args), np.zeros(atom.shape)
    for j, arg in enumerate(atom.args):
        if not (move := _change(evaluator, arg, x, moves)).any():
            continue
        is_kinked = atom.name in _KINKED
        move = move if is_kinked else np.copysign(move, args[j])
        ends = ([*args[:j], args[j] + way, *args[j + 1 :]] for way in (move, -move))
        changes = [np.abs(evaluator.atom_value(atom, end) - value) for end in ends]
        change = np.fmax(*changes) if is_kinked else np.fmin(*changes)
        total += np.where(np.isfinite(change), change, 0).reshape(atom.shape)
    return total
