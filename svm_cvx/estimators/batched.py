"""Solve and certify all pairs of classes at once, where each is small."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.core.certificate import DEFAULT_RTOL
from svm_cvx.core.kernels import Kernel, Linear, Polynomial, Precomputed, Sigmoid
from svm_cvx.core.kernels.base import centred_kernel, is_psd
from svm_cvx.core.kernels.distances import rough_centre
from svm_cvx.core.kernels.mercer import asymmetry, eigenvalue_rounding
from svm_cvx.estimators.answers import Summary
from svm_cvx.estimators.pair_problems import PairProblems, pair_problems
from svm_cvx.estimators.pairs import Layout
from svm_cvx.estimators.solvers import Recipe
from svm_cvx.estimators.training_scores import training_scores
from svm_cvx.qp.batch import Batch, BatchEvaluation, certify_batch
from svm_cvx.qp.engine.definiteness import (
    Untested,
    definite_subsets,
    stationary_note,
    untested_if_refuted,
)
from svm_cvx.qp.engine.driver import SMALL
from svm_cvx.qp.models.nu import NuClassification

# The kernels that may be indefinite, and hold no user's callable.
_TESTED_KERNELS = Sigmoid, Polynomial, Precomputed

# With more variables in a pair than this, solving each pair on its own is faster.
_MOST_VARIABLES = 6000
_MOST_LINEAR = 2000  # the same, with the linear kernel

# A small pair must be solved exactly, as `fit` does. If its gap is larger than this, it is solved
# again on its own, with refinement, unless `_are_exact` finds that rounding is the cause.
_EXACT = 1e-11

# So it is if an α is this near a bound, relative to the largest: it may be off it only by rounding.
_ZERO_TOL = 1e-9


class BatchedFit(NamedTuple):
    """A `Summary` for each pair, or None if it is unsolved. `coef` and `f` follow the `Layout`.

    An unsolved pair's `coef` is the solver's last β, or 0.
    """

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
    centre = None
    if is_linear and not sparse.issparse(X):  # a one-class SVM depends on where the origin is
        centre = np.zeros(X.shape[1]) if recipe.model.task == "one-class" else rough_centre(X)
    nothing, rows = BatchedFit.nothing(layout, centre), layout.rows
    problems = pair_problems(recipe, layout, targets, weights) if _suits(recipe, layout) else None
    if problems is None:
        return nothing
    from svm_cvx.qp.engine.batch import PATIENCE, BatchSolver  # loads Numba

    kernel, is_centrable = recipe.kernel, recipe.model.task != "one-class"
    if layout.n_pairs == 1 and not is_psd(kernel):
        used = weights * (layout.class_of >= 0)
        kernel = untested_if_refuted(kernel, X, used, centred=is_centrable)
    with np.errstate(all="ignore"):  # an overflow fails the certificate, and is reported later
        X = X if centre is None else X - centre
        if not (solver := BatchSolver.of(kernel, X, layout.n_pairs)):
            return nothing
        X = X if solver.held else solver.matrix  # which is dense
        is_convex = _are_convex(kernel, solver.matrix, layout, weights, centred=is_centrable)
        if is_convex is None:
            return nothing
        batch, counts = problems.batch, layout.counts
        copies = len(batch.linear) // len(rows)  # variables per row: 2 for α and α*

        is_small = np.add.reduceat(weights[rows] > 0, layout.starts[:-1], dtype=np.intp) <= SMALL
        # The columns are those of `StoppingRule`. A gap of 0 asks for the exact optimum.
        stopping_rules, beta = np.full((layout.n_pairs, 3), PATIENCE), np.zeros(len(batch.linear))
        stopping_rules[:, 0], stopping_rules[:, 1] = problems.violation, recipe.tol * ~is_small
        steps = solver.solve(rows, batch, beta, np.zeros(len(rows)), stopping_rules)
        beta = batch.snapped(beta)
        coef = beta.reshape(copies, -1).sum(axis=0)
        if not (np.isfinite(coef).all() and np.isfinite(solver.diagonal).all() and coef.any()):
            return nothing

        scores, w = training_scores(kernel, X, solver.matrix if solver.held else None, layout, coef)
        sizes = solver.sizes(kernel)[rows]
        both = np.concatenate([scores] * copies), np.concatenate([sizes] * copies)
        notes = () if all(is_convex) else (stationary_note(recipe.kernel),)
        no_bound = [() if convex else notes for convex in is_convex]
        found = certify_batch(batch, beta, *both, recipe.tol, recipe.model, no_bound)
        shift = 0.0 if centre is None or w is None else -(w @ centre)
        summaries, divisor, constant = _summaries(recipe, problems, found, shift)
        alpha, divisors = np.abs(coef), divisor.repeat(counts)
        # An α on its bound must stay equal to the `Summary`'s bound, to the last bit.
        bounds = (problems.unit_bound / divisor).repeat(counts) * weights[rows]
        is_bounded = alpha == (batch.high - batch.low)[: len(rows)]
        divided = np.where(is_bounded, np.sign(coef) * bounds, coef / divisors)
        f = scores / divisors + constant.repeat(counts)

        is_exact = _are_exact(recipe.kernel, X, batch, found, alpha, layout)

    is_optimal = np.where(is_small, is_exact, steps >= 0) & (np.abs(found.gap) <= recipe.tol)
    is_optimal &= found.squared_norm > 0
    # With an indefinite kernel, settle for a stationary point, as LIBSVM does.
    is_solved = np.where(is_convex, is_optimal, True) & (found.residual <= recipe.tol)
    if recipe.max_steps < math.inf:
        is_solved &= (steps >= 0) & (np.maximum(steps, 1) <= recipe.max_steps)
    kept = [own if yes else None for own, yes in zip(summaries, is_solved.tolist(), strict=True)]
    coef = np.where(is_solved.repeat(counts), divided, coef)
    return BatchedFit(kept, np.maximum(steps, 1), coef, f, centre)


def _suits(recipe: Recipe, layout: Layout) -> bool:
    """Return whether the fit is a built-in model's, with small pairs and no user's callable."""
    plain = recipe.formulation is None and not recipe.progress
    is_named = is_psd(recipe.kernel) or isinstance(recipe.kernel, _TESTED_KERNELS)
    most = _MOST_LINEAR if isinstance(recipe.kernel, Linear) else _MOST_VARIABLES
    n_variables = int(layout.counts.max()) * len(recipe.model.suffixes)
    return plain and is_named and n_variables <= most


def _are_convex(
    kernel: Kernel, K: Array, layout: Layout, weights: Array, *, centred: bool
) -> list[bool] | None:
    """Return whether the kernel is valid on each pair, or None if `PointSet.gram` must decide.

    It does for a matrix that is not finite, or a user's that is asymmetric or indefinite.
    """
    if is_psd(kernel):
        return [not isinstance(kernel, Untested)] * layout.n_pairs
    is_users, rounding = isinstance(kernel, Precomputed), eigenvalue_rounding(K)
    if not math.isfinite(rounding) or (is_users and asymmetry(K) > rounding):
        return None
    used = np.flatnonzero(weights[layout.rows])
    subsets = layout.rows[used], used.searchsorted(layout.starts)
    passed = definite_subsets(K, rounding, *subsets, centred=centred)
    return None if is_users and not all(passed) else passed


def _are_exact(
    kernel: Kernel, X: Matrix, batch: Batch, found: BatchEvaluation, alpha: Array, layout: Layout
) -> Mask:
    """Return whether each pair is at its optimum, with no support vector in doubt."""
    first = layout.starts[:-1]
    room = np.minimum(alpha, (batch.high - batch.low)[: len(alpha)] - alpha)
    nearest = np.minimum.reduceat(np.where(room > 0, room, np.inf), first)
    is_optimal = found.gap <= _EXACT
    if len(batch.linear) > len(alpha):  # in a regression, C times rounding can be most of the gap
        is_optimal |= found.violation <= _EXACT * np.abs(batch.linear).max()
    # Only explicit features, or a centred kernel, would keep more digits than the batch has.
    if (
        not (is_optimal.all() or isinstance(kernel, Linear | Polynomial))
        and centred_kernel(kernel, X) is kernel
    ):
        is_optimal |= (found.violation <= found.noise) & (found.gap <= DEFAULT_RTOL)
    return np.asarray(is_optimal & (nearest >= _ZERO_TOL * np.maximum.reduceat(alpha, first)))


def _summaries(
    recipe: Recipe, problems: PairProblems, found: BatchEvaluation, shift: Array | float
) -> tuple[list[Summary], Array, Array]:
    """Return each pair's summary, the `Model.divisor` of its f, and f less its scores.

    `shift` is the caller's b minus the intercept for the centred features.
    """
    # Two groups have the intercepts b ± ρ in ν-SVC, and b ± ε in ν-regression.
    half = (found.intercepts[:, 0] - found.intercepts[:, -1]) / 2
    is_divided = recipe.model is NuClassification
    divisor = np.where(is_divided & (half > 0), half, 1.0)
    epsilon = half * (not is_divided) + float(recipe.parameters.get("epsilon", 0))
    constant = (found.intercepts[:, 0] - half) / divisor + problems.baseline
    b, half_width = constant + shift / divisor, found.half_width / divisor
    noise = found.noise / divisor + 2 * math.ulp(problems.baseline)
    margin, unit_bound = divisor / np.sqrt(found.squared_norm), problems.unit_bound / divisor
    columns = found.objective, margin, b, b - half_width, b + half_width, constant, unit_bound
    numbers = np.array([*columns, noise, epsilon]).T.tolist()
    summaries = [
        Summary(proof, own[0], own[1], own[2], (own[3], own[4]), *own[5:])
        for proof, own in zip(found.certificates, numbers, strict=True)
    ]
    return summaries, divisor, constant
