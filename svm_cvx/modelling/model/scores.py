"""Find the terms of a problem that are a linear function of the training points, wᵀφ(xᵢ)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.data.training import TrainingSet, f_columns, point_set
from svm_cvx.core.kernels import Linear, Precomputed
from svm_cvx.core.kernels.distances import distinct_rows
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.modelling.model.entries import Entries, needs_a_kernel
from svm_cvx.modelling.model.matching import N_PROBES, Matcher, assigned
from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, MatMul, Points, Scatter
from svm_cvx.symbolic.expressions.terms import Expr, Term, Variable

# Coefficients are taken for the rows of X if they agree with them to this, relatively.
_SAME_ROWS = 1e-12
# A Gram matrix that the user computed is rounded in another way than ours, or has a small ridge.
_SAME_GRAM = 1e-7

# K counts as diagonal if its off-diagonal entries are at most this fraction of Σ|Kᵢⱼ|. They are
# then too close to the tolerance `_SAME_GRAM` to identify K by.
_DIAGONAL = 1e-4

# So many rows of K are computed to see how dense it is.
_SAMPLED_ROWS = 8


class ScoreTerm(NamedTuple):
    """Scores found in a problem: they add `slopes` @ scores to the vector of entries.

    `slopes` has a row for each entry and a column for each score, flattened point by point. In 1 −
    ξᵢ − yᵢ(wᵀxᵢ + b) it is diag(−y).

    Without a `point_set` the scores are X @ `weights`. With one, `weights` are the β of w =
    Σβⱼφ(xⱼ), over its rows and then over any other points at which the problem uses w.
    """

    slopes: Matrix
    weights: Expr
    point_set: PointSet | None
    terms: tuple[Term, ...] = ()  # those that make it up, if it was found by the matrix X or K
    columns: Indices = np.zeros(0, np.intp)  # or else the columns that do
    # What a dual adds to the diagonal of K, such as the I/(2C) of a squared loss.
    ridge: Matrix | None = None


def by_matrix(entries: Entries, data: TrainingSet) -> Iterator[list[ScoreTerm]]:
    """Yield the terms that multiply by X or by the kernel, which the reader has recognised."""
    groups: dict[Any, list[tuple[Any, Term, Term]]] = {}
    columns = f_columns(data)
    scores = Variable("scores", cp.Variable(data.n_rows * math.prod(columns)))
    for key, term in entries.terms():
        k = next((k for k, step in enumerate(term.maps) if _is_own(step, data)), None)
        if k is not None and isinstance(term.leaf, Variable):
            outer = Term(term.coef, term.maps[:k], scores)
            groups.setdefault((term.maps[k:], term.leaf), []).append((key, term, outer))
    found = []
    for ((product, *inner), leaf), members in groups.items():
        if math.prod(product.columns) != math.prod(columns):
            continue
        slopes = entries.stacked([(k, t) for k, _, t in members], scores.shape[0], lambda _: 0)
        weights = Expr(product.adjoint().shape, (Term(1.0, tuple(inner), leaf),))
        own = point_set(data) if isinstance(data.kernel, Precomputed) else None
        points = product.matrix.space.point_set if isinstance(product.matrix, Points) else own
        terms = tuple(term for _, term, _ in members)
        slopes = _shared_among_equals(entries, data, slopes)
        found.append(_with_w(data, ScoreTerm(slopes, weights, points, terms)))
    yield found


def by_coefficients(entries: Entries, data: TrainingSet) -> Iterator[list[ScoreTerm]]:
    """Find the scores by their numbers: adjacent columns whose coefficients are rows of X or K.

    Yields one list for each form in `_bases`. This finds what `by_matrix` misses: a loop over the
    points, a column of ones appended to X, and labels multiplied into the data.
    """
    A = sparse.csc_array(entries.matrix(lambda term: not needs_a_kernel(term)))
    if f_columns(data):
        yield list(_for_each_class(entries, data, A))
        return
    n_needed = np.count_nonzero(data.weights)
    ends = {j for place in entries.columns.values() for j in (place.start, place.stop - 1)}
    is_full = np.append(np.diff(A.indptr) >= n_needed, False)  # as an intercept's column is
    full_ends = {j for j in ends if is_full[j]}
    for points, signs in _bases(data):
        width = data.n_rows if points else data.n_features
        found = []
        prepared = cache(partial(_probed, entries, data, points, signs))
        least = _least_nonzeros(data, points)
        for run in _runs(entries, width):
            if A.indptr[run[-1] + 1] - A.indptr[run[0]] < least:
                continue
            if points and _is_diagonal(points.gram) and not _is_in_a_space(entries, run):
                continue  # any vector has the coefficients of such a K
            nearby = sorted(full_ends | {run[0] - 1, run[-1] + 1})
            intercepts = [dense(A[:, [j]])[:, 0] for j in nearby if is_full[j] and j not in run]
            slopes = ridge = None
            if points and entries.is_dual and _is_in_a_space(entries, run):
                K = points.gram * (1 if signs is None else signs)
                slopes, ridge = _with_a_ridge(entries, data, A, run, K, intercepts)
            if slopes is None:
                probes, matcher = prepared()
                slopes = matcher.slopes(A[:, run] @ probes, intercepts)
            if slopes is not None:
                weights = _picked(entries, run)
                if signs is not None:
                    weights = weights * Expr.constant(Datum(signs.shape, signs))
                found.append(_with_w(data, ScoreTerm(slopes, weights, points, (), run, ridge)))
        yield found


def random_probes(X: Matrix) -> Array:
    """Return random weights under which every column of X counts about equally."""
    sizes = dense(abs(X).max(axis=0)).reshape(-1, 1)
    probes = np.random.default_rng(0).normal(size=(X.shape[1], N_PROBES))
    return np.asarray(probes / np.where(sizes > 0, sizes, 1))


def _with_w(data: TrainingSet, term: ScoreTerm) -> ScoreTerm:
    """For the linear kernel, turn β into w = Xᵀβ."""
    if not (term.point_set and isinstance(term.point_set.kernel, Linear)):
        return term
    times_Xt = MatMul(Datum(data.X.shape, data.X), True, term.weights.shape[1:])
    return term._replace(weights=term.weights.through(times_Xt), point_set=None)


def _is_own(step: Any, data: TrainingSet) -> bool:
    """Whether a map takes a weight vector to its scores at the training points."""
    if not isinstance(step, MatMul) or step.transposed:
        return False
    if isinstance(step.matrix, Datum):
        return step.matrix.source is data.X
    points = step.matrix.space.point_set
    return step.matrix.rows is None and points is not None and points.X is data.X


def _shared_among_equals(entries: Entries, data: TrainingSet, slopes: Matrix) -> Matrix:
    """Share out the entries among duplicate points, so that each duplicate is in the loss.

    When X[some] is read, each of its rows is attributed to the first row of X that equals it.
    """
    if f_columns(data) or np.bincount(slopes.indices, minlength=data.n_rows).all():
        return slopes
    used = np.flatnonzero(np.diff(slopes.indptr) == 1)
    first, group = distinct_rows(data.X)
    if len(first) == data.n_rows or not used.size:
        return slopes
    slopes, at = slopes.copy(), slopes.indptr[used]
    found, ones = group[slopes.indices[at]], np.ones(data.n_rows)
    slopes.indices[at] = assigned(entries, data, used, slopes.data[at], found, group, ones)
    return slopes


def _bases(data: TrainingSet) -> Iterator[tuple[PointSet | None, Array | None]]:
    """Yield the ways to write the scores: Xw, Kβ, and K(y ⊙ α)."""
    if not isinstance(data.kernel, Precomputed):
        yield None, None
    if data.n_rows <= MAX_GRAM_ROWS:
        yield point_set(data), None
        if data.task == "classification":
            yield point_set(data), data.y


def _least_nonzeros(data: TrainingSet, points: PointSet | None) -> int:
    """Return about how many coefficients a run needs at least, so as not to form K for nothing."""
    n = int(np.count_nonzero(data.weights))
    if points is None:
        return max(int((data.X[data.weights > 0] != 0).sum()), 1)
    some = data.X[:: 1 + data.n_rows // _SAMPLED_ROWS]
    K = some if isinstance(data.kernel, Precomputed) else data.kernel(some, data.X)
    return max(n * int(np.count_nonzero(K, axis=1).min()) // 2, 1)


def _with_a_ridge(
    entries: Entries, data: TrainingSet, A: Matrix, run: Indices, K: Array, intercepts: list[Array]
) -> tuple[Matrix | None, Matrix | None]:
    """Match a dual's matrix with K off the diagonal. Return the slopes, and the rest.

    The dual of a squared loss has K + I/(2C), and many people add a little to be safe.
    """
    n, probes, own = data.n_rows, random_probes(K), sparse.coo_array(A[:, run])
    if _is_diagonal(K) or (entries.sizes[entries.block_of[own.row]] != n).any():
        return None, None
    starts = (np.cumsum(entries.sizes) - entries.sizes)[entries.block_of[own.row]]
    own.data = np.where(own.row - starts == own.col, 0, own.data)
    matcher = Matcher(entries, data, K @ probes - K.diagonal()[:, None] * probes, _SAME_GRAM)
    if (slopes := matcher.slopes(own @ probes, intercepts)) is None:
        return None, None
    rows = np.flatnonzero(np.diff(slopes.indptr))
    columns = run[slopes.indices]
    rest = dense(A[rows, columns]).ravel() - slopes.data * K.diagonal()[slopes.indices]
    return slopes, sparse.csr_array((rest, (rows, columns)), A.shape)


def _is_diagonal(K: Array) -> bool:
    return bool(np.abs(K).sum() - np.abs(K.diagonal()).sum() <= _DIAGONAL * np.abs(K).sum())


def _is_in_a_space(entries: Entries, run: Indices) -> bool:
    """Whether the columns are the multiplier of a quadratic form."""
    places = (p for x, p in entries.columns.items() if isinstance(x, Variable) and x.space)
    return slice(run[0], run[-1] + 1) in list(places)


def _probed(
    entries: Entries, data: TrainingSet, points: PointSet | None, signs: Array | None
) -> tuple[Array, Matcher]:
    rows = points.gram if points else data.X
    probes = random_probes(rows)
    scores = rows @ (probes if signs is None else signs[:, None] * probes)
    return probes, Matcher(
        entries, data, scores, _SAME_GRAM if points else _SAME_ROWS, not f_columns(data)
    )


def _runs(entries: Entries, width: int) -> list[Indices]:
    """Return the ranges of `width` adjacent columns that might be w or β.

    Each starts or ends where a variable does, or one entry further in, which leaves room for an
    intercept stored in the same variable.
    """
    places = [place for leaf, place in entries.columns.items() if isinstance(leaf, Variable)]
    starts = {
        start
        for place in places
        for start in (place.start, place.start + 1, place.stop - width - 1, place.stop - width)
        if place.start <= start < place.stop and start + width <= places[-1].stop
    }
    return [np.arange(start, start + width) for start in sorted(starts)]


def _picked(entries: Entries, columns: Indices) -> Expr:
    """Return the expression whose entries are the variables in some `columns`."""
    total = Expr(columns.shape)
    for leaf, place in entries.columns.items():
        own = np.flatnonzero((columns >= place.start) & (columns < place.stop))
        if own.size:
            size = (place.stop - place.start,)
            source = size if isinstance(leaf, Variable) and leaf.space else leaf.shape
            maps = Scatter(Gather(own, columns.shape)), Gather(columns[own] - place.start, source)
            total = Expr(total.shape, (*total.terms, Term(1.0, maps, leaf)))
    return total


def _for_each_class(entries: Entries, data: TrainingSet, A: Matrix) -> Iterator[ScoreTerm]:
    """Yield the matrix variables that hold one weight vector for each class."""
    (k,), d = f_columns(data), data.n_features
    probes, matcher = _probed(entries, data, None, None)
    for leaf, place in entries.columns.items():
        if not isinstance(leaf, Variable) or leaf.shape not in [(d, k), (k, d)]:
            continue
        table = np.arange(place.start, place.stop).reshape(leaf.shape)
        table = table if leaf.shape == (d, k) else table.T
        parts = [matcher.slopes(A[:, run] @ probes, []) for run in table.T]
        if all(part is not None for part in parts):
            slopes = sum(sparse.kron(part, np.eye(k)[[j]], "csr") for j, part in enumerate(parts))
            weights = _picked(entries, table.ravel()).reshape((d, k))
            yield ScoreTerm(slopes, weights, None, columns=table.ravel())
