"""Solve and certify all pairs of classes at once, where each is small."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, as_number, centre_of, dense
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.base import is_psd
from svm_cvx.core.kernels.products import expansion_at_own, kernel_product
from svm_cvx.core.threads import for_each
from svm_cvx.estimators.answers import Summary
from svm_cvx.estimators.expansions import PairExpansions
from svm_cvx.estimators.pairs import Layout, pairs_of
from svm_cvx.estimators.solvers import Recipe
from svm_cvx.qp.batch import Batch, certify_batch
from svm_cvx.qp.engine.driver import SMALL
from svm_cvx.qp.engine.standard_form import LIBSVM_VIOLATION
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.regression import Regression

# With more variables in a pair than this, solving each pair on its own is faster.
_MOST_VARIABLES = 6000
_MOST_LINEAR = 2000  # the same, with the linear kernel

# A small pair must be solved exactly, as `fit` does. With a larger gap than this it is solved again
# on its own, with refinement.
_EXACT_GAP = 1e-11

# Up to this many kernel values, it is fastest to evaluate every pair's function at every row.
_FEW_VALUES = 2**18


class BatchedFit(NamedTuple):
    """A `Summary` for each pair, or None if it is unsolved. `coef` and `f` follow the `Layout`."""

    summaries: list[Summary | None]
    steps: Indices
    coef: Array
    f: Array
    centre: Array | None  # what was subtracted from X, with the linear kernel

    @classmethod
    def nothing(cls, layout: Layout, centre: Array | None) -> BatchedFit:
        n, n_pairs = len(layout.rows), layout.n_pairs
        return cls([None] * n_pairs, np.zeros(n_pairs, np.intp), np.zeros(n), np.zeros(n), centre)


def solve_batched(
    recipe: Recipe, X: Matrix, layout: Layout, targets: Array | None, weights: Array
) -> BatchedFit:
    """Solve the pairs that suit a batch. The others are left to `Recipe.solve`."""
    is_linear = isinstance(recipe.kernel, Linear)
    centre = centre_of(X) if is_linear and not sparse.issparse(X) else None
    if not _suits(recipe, layout, weights):
        return BatchedFit.nothing(layout, centre)
    from svm_cvx.qp.engine.batch import PATIENCE, BatchSolver  # loads Numba

    with np.errstate(all="ignore"):  # an overflow fails the certificate, and is reported later
        if not (solver := BatchSolver.of(recipe.kernel, X if centre is None else X - centre)):
            return BatchedFit.nothing(layout, centre)
        rows, epsilon = layout.rows, float(recipe.parameters.get("epsilon", 0))
        baseline = 0.0 if targets is None else float(centre_of(targets[:, None])[0])
        upper = recipe.parameters["C"] * weights[rows]
        if targets is None:
            batch = Batch.of_classifiers(layout.starts, layout.sign, upper)
        else:
            y, zero = targets - baseline, np.zeros(len(rows))
            box = np.append(zero, -upper), np.append(upper, zero)
            batch = Batch(2 * layout.starts, np.append(y - epsilon, y + epsilon), *box)
        copies = len(batch.linear) // len(rows)  # variables per row: 2 for α and α*

        exact = np.add.reduceat(upper > 0, layout.starts[:-1], dtype=np.intp) <= SMALL
        # The columns are those of `StoppingRule`. A gap of 0 asks for the exact optimum.
        stopping_rules = np.empty((layout.n_pairs, 3))
        violation = LIBSVM_VIOLATION * min(np.abs(batch.linear).max(), 1)
        stopping_rules[:] = violation, recipe.tol, PATIENCE
        stopping_rules[exact, 1] = 0
        beta = np.zeros(len(batch.linear))
        steps = solver.solve(rows, batch, beta, np.zeros(len(rows)), stopping_rules)
        coef = beta.reshape(copies, -1).sum(axis=0)
        if not (np.isfinite(coef).all() and np.isfinite(solver.diagonal).all() and coef.any()):
            return BatchedFit.nothing(layout, centre)

        support, table = layout.support(coef)
        ends = np.searchsorted(layout.class_of[support], np.arange(layout.n_classes + 1))
        expansions = PairExpansions(recipe.kernel, X[support], table, 1.0, ends, centre)
        gram = solver.matrix if solver.held and not is_linear else None
        scores = _training_scores(expansions, layout, X, gram, support)
        sizes, words = np.sqrt(solver.diagonal[rows]), recipe.model.wording
        both = (np.tile(scores, 2), np.tile(sizes, 2)) if copies == 2 else (scores, sizes)
        evaluations = certify_batch(batch, beta, *both, recipe.tol, words)

    centred_b = evaluations.intercept + baseline
    b = centred_b if centre is None else centred_b - expansions.w @ centre
    columns = evaluations.objective, evaluations.squared_norm, b, evaluations.half_width, centred_b
    numbers = np.array([*columns, evaluations.noise]).T.tolist()
    summaries: list[Summary | None] = []
    for p, (proof, own) in enumerate(zip(evaluations.certificates, numbers, strict=True)):
        objective, norm, b, half_width, centred, noise = own
        is_inexact = exact[p] and (evaluations.has_near_bound[p] or not proof.gap <= _EXACT_GAP)
        if steps[p] < 0 or is_inexact or not (proof.ok and norm > 0):
            summaries.append(None)
            continue
        interval, C = (b - half_width, b + half_width), float(recipe.parameters["C"])
        noise += 2 * math.ulp(baseline)
        summaries.append(
            Summary(proof, objective, norm**-0.5, b, interval, centred, C, noise, epsilon)
        )
    f = scores + centred_b.repeat(np.diff(layout.starts))
    return BatchedFit(summaries, np.maximum(steps, 1), coef, f, centre)


def _suits(recipe: Recipe, layout: Layout, weights: Array) -> bool:
    """Return whether the fit is C-SVC or ε-SVR, with a valid kernel, a finite C and small pairs."""
    plain = recipe.formulation is None and recipe.max_steps == math.inf and not recipe.progress
    if not (plain and recipe.model in (Model, Regression) and is_psd(recipe.kernel)):
        return False
    # An invalid parameter is left to the model, which has the right error for it.
    C, epsilon = (
        as_number(recipe.parameters.get(name, 0), name, "a number", lambda _: True)
        for name in ("C", "epsilon")
    )
    extremes = C * float(weights[weights > 0].min()), C * float(weights.max())
    if not (0 < extremes[0] <= extremes[1] < math.inf and 0 <= epsilon < math.inf):
        return False
    most = _MOST_LINEAR if isinstance(recipe.kernel, Linear) else _MOST_VARIABLES
    return bool(np.diff(layout.starts).max() * len(recipe.model.suffixes) <= most)


def _training_scores(
    expansions: PairExpansions, layout: Layout, X: Matrix, gram: Array | None, support: Indices
) -> Array:
    """Return wᵀφ(x) for each entry of the layout, in NumPy and from the coefficients alone."""
    kernel, k, n = expansions.kernel, layout.n_classes, len(layout.class_of)
    if gram is None and (k <= 2 or n * max(len(support), layout.n_pairs) <= _FEW_VALUES):
        pair = np.arange(layout.n_pairs).repeat(np.diff(layout.starts))
        if k <= 2 and not isinstance(kernel, Linear) and n * len(support) > _FEW_VALUES:
            coef = np.bincount(support, expansions.coef[0], n).astype(np.float64)
            return expansion_at_own(kernel, X, coef)[layout.rows]
        return np.asarray(expansions(X)[layout.rows, pair])

    # A row of class c is needed only in the pairs that include c. Those use the support vectors of
    # c, and of the other classes' support vectors only the coefficient against c.
    table, owner = np.zeros((n, len(expansions.coef))), layout.class_of[support]

    def fill(c: int) -> None:
        rows, coef = np.flatnonzero(layout.class_of == c), expansions.coef.T * (owner == c)[:, None]
        others = np.flatnonzero(owner != c)
        own = owner[others]
        coef[others, own - (own > c)] = expansions.coef[c - (c > own), others]
        used = np.flatnonzero(coef.any(axis=1))
        if gram is not None:
            for some in np.array_split(rows, 1 + len(rows) // 64):
                table[some] = gram[some].take(support[used], axis=1) @ coef[used]
        elif isinstance(kernel, Linear):
            w = expansions.w[(pairs_of(k) == c).any(axis=1)]
            table[rows] = dense(
                (X[rows] if expansions.centre is None else X[rows] - expansions.centre) @ w.T
            )
        else:
            table[rows] = kernel_product(kernel, X[rows], expansions.vectors[used], coef[used])

    for_each(fill, range(k), 0 if isinstance(kernel, Linear) else 2 * n * len(support))
    return np.asarray(table[layout.rows, layout.against])
