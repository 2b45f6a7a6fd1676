"""Where a statement keeps its decision function, and which of its parts are the loss."""

from __future__ import annotations

import math

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Matrix
from svm_cvx.modelling.model.specification import Stated
from svm_cvx.symbolic.expressions.description import Block
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import MatMul, Points
from svm_cvx.symbolic.expressions.terms import Expr, Term, Variable

_MARGINS = ("margin", "margin_star")

# The objective as a block. Its multiplier is 1.
OBJECTIVE: Block = (None, 0)


def weights_of(stated: Stated) -> Variable | None:
    """Return w, or failing that β. The weights of the data's own function are called w too."""
    variables = stated.description.variables
    return next((x for name in ("w", "beta") for x in variables if x.name == name), None)


def score_slopes(
    stated: Stated, evaluator: Evaluator, w: Variable | None, *, own_points: bool
) -> dict[Block, Matrix]:
    """Return, for each block of the loss, its derivative in the values of f that it holds.

    The loss is the constraints named margin and margin_star. Without those it is every block
    with more than one entry that holds f. `own_points` counts only f at the training points.
    """
    blocks = stated.description.blocks
    blocks = {name: blocks[name] for name in _MARGINS if name in blocks} or blocks
    slopes: dict[Block, Matrix] = {}
    for block, expr in blocks.items():
        for term in expr.terms if math.prod(expr.shape) > 1 else ():
            if term.leaf is w and w and (outer := _around_scores(stated, term, own_points)):
                slope = evaluator.coefficients(outer)
                slope = slope if own_points else _summed_over_points(slope, w)
                slopes[block] = slopes[block] + slope if block in slopes else slope
    return slopes


def loss_slopes(stated: Stated, evaluator: Evaluator, w: Variable | None) -> dict[Block, Matrix]:
    """Return `score_slopes` for the training points, trusting a margin that does not show f."""
    if slopes := score_slopes(stated, evaluator, w, own_points=True):
        if not slopes.keys() & set(_MARGINS):  # part of such a loss may be linear in f
            objective = stated.description.objective * stated.description.sign
            parts = (
                _around_scores(stated, term, True) for term in objective.terms if term.leaf is w
            )
            linear = [evaluator.coefficients(part) for part in parts if part]
            slopes |= {OBJECTIVE: sum(linear)} if linear else {}
        return slopes
    data, blocks = stated.data, stated.description.blocks
    signs = data.y if data.task == "classification" else np.ones(data.n_rows)
    return {
        name: sparse.diags_array(-side * signs, format="csr")
        for name, side in zip(_MARGINS, (1, -1), strict=True)
        if name in blocks and blocks[name].shape == signs.shape and data.task != "multiclass"
    }


def coefficients_in(evaluator: Evaluator, expr: Expr, x: Variable) -> Matrix:
    """Return the matrix that multiplies x in `expr`, outside any atom."""
    empty = sparse.csr_array((evaluator.length(expr), evaluator.length(Expr.of(x))))
    return sum((evaluator.coefficients(term) for term in expr.terms if term.leaf is x), empty)


def _around_scores(stated: Stated, term: Term, own_points: bool) -> Term | None:
    """Return what a term does to the scores Xw, Φw or Kβ, as a term on a stand-in for them."""
    maps = term.maps
    match maps[-2:]:
        case MatMul(Points(), False, _), MatMul(Points(), True, _):
            maps = maps[:-1]
    if not maps or not isinstance(product := maps[-1], MatMul) or product.transposed:
        return None
    matrix = product.matrix
    if isinstance(matrix, Points):
        is_own = matrix.rows is None and matrix.shape[0] == stated.data.n_rows
    else:
        is_own = matrix.name == "X"
    if own_points and not is_own:
        return None
    return Term(term.coef, maps[:-1], Variable("scores", cp.Variable(product.shape)))


def _summed_over_points(slope: Matrix, w: Variable) -> Matrix:
    """Return the derivative in a constant that is added to f at every point."""
    k = math.prod(w.shape[1:])
    return slope @ sparse.kron(np.ones((slope.shape[1] // k, 1)), sparse.eye_array(k))
