"""Class probabilities from decision values, by the method of LIBSVM.

Each pair of classes gets a sigmoid, fitted to decision values of held-out rows (Platt, 1999).
The pairs' probabilities are then coupled into one for each class (Wu, Lin and Weng, 2004).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from svm_cvx.core.arrays import Array, Indices, Mask
from svm_cvx.estimators.pairs import Layout, pairs_of

# The held-out values come from cross-validation with this many folds, as in LIBSVM.
_FOLDS = 5

# On few rows the sigmoids depend on the luck of the folds: over 20 draws on half of iris, the log
# loss ranged from 0.137 to 0.166. So the cross-validation is repeated with new folds until it has
# held out this many rows in all, but at most this many times.
_ENOUGH_ROWS, _MOST_REPEATS = 1000, 5

# LIBSVM keeps a pair's probability this far from 0 and 1, so that no class is ruled out.
SMALLEST_PROBABILITY = 1e-7

# LIBSVM's rule for ending the coupling: every optimality condition holds to this tolerance
# divided by the number of classes, or this many sweeps are done (or one for each class, if more).
# We end at the same sweep, so that a model gives the same probabilities here and in svm-predict.
_COUPLING_TOLERANCE, _MOST_SWEEPS = 0.005, 100


class PairSigmoids(NamedTuple):
    """The log-odds of each pair's second class against its first are slope·f + intercept.

    In a model file, probA is −slope and probB is the intercept.
    """

    slope: Array
    intercept: Array

    def probabilities(self, f: Array, order: Indices) -> Array:
        """Return a column for each class, given f with a column for each pair.

        `order` lists the classes as the coupling sweeps over them.
        """
        second = expit(self.slope * f + self.intercept)
        second = second.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        if len(order) == 2:
            return np.hstack([1 - second, second])
        wins, (i, j) = np.zeros((len(order), len(order), len(f))), pairs_of(len(order)).T
        wins[i, j], wins[j, i] = 1 - second.T, second.T
        return np.ascontiguousarray(_coupled(wins, order).T)


class Sigmoids(NamedTuple):
    """What a classifier pickled by version 0.2.0 has: a sigmoid for each class against the rest.

    Its log-odds are slope·f + intercept, for f as `decision_function` gives it with "ovr".
    """

    slope: Array
    intercept: Array

    def probabilities(self, f: Array) -> Array:
        odds = self.slope * f.reshape(len(f), -1) + self.intercept
        if odds.shape[1] == 1:
            return np.asarray(expit(np.hstack([-odds, odds])))
        return np.asarray(softmax(log_expit(odds), axis=1))


def fold_numbers(index: Indices, *, may_repeat: bool) -> Indices:
    """Return the fold that holds out each row in each repeat, given the rows' class numbers.

    Each class is dealt evenly over the folds, in a random order that is the same at every fit. The
    only row of a class gets −1: it is never held out, so that every fold trains on every class.
    """
    n, rng = len(index), np.random.default_rng(0)
    repeats = min(math.ceil(_ENOUGH_ROWS / n), _MOST_REPEATS) if may_repeat else 1
    folds = [np.argsort(np.lexsort([rng.permutation(n), index])) % _FOLDS for _ in range(repeats)]
    return np.where(np.bincount(index)[index] > 1, folds, -1)


def fit_sigmoids(held_out: Array, index: Indices, weights: Array) -> PairSigmoids:
    """Fit every pair's sigmoid.

    `held_out[r, i, c]` is f at row i in repeat r of the cross-validation, for the pair of row i's
    class with the c-th of the other classes. `index` has each row's class number.
    """
    layout = Layout.of(index, held_out.shape[2] + 1)
    f = held_out[:, layout.rows, layout.against]
    entries = map(layout.entries, range(layout.n_pairs))
    lines = [_log_odds_line(f[:, j], layout.sign[j] > 0, weights[layout.rows[j]]) for j in entries]
    return PairSigmoids(*np.transpose(lines))


def _log_odds_line(f: Array, is_second: Mask, weights: Array) -> tuple[float, float]:
    """Return the slope and the intercept of Platt's logistic regression on `f[repeat, row]`.

    The slope is kept at 0 or more. Where the held-out values are noise, the best line may fall,
    and would give the lowest probability to the rows that `predict` is surest of.
    """
    # A row of weight 2 counts as two rows. Weights with a mean below 1 are scaled to a mean of 1.
    counts = weights / min(weights.mean(), 1)
    # Platt's targets stop short of 0 and 1, which keeps the slope finite on separable classes.
    n_first, n_second = np.bincount(is_second, counts)
    targets = np.where(is_second, 1 - 1 / (n_second + 2), 1 / (n_first + 2))
    shares = np.tile(counts / counts.sum() / len(f), len(f))
    targets, f = np.tile(targets, len(f)), f.ravel()
    mean = shares @ f
    spread = np.sqrt(shares @ (f - mean) ** 2) if np.ptp(f) else np.inf
    design = np.column_stack([(f - mean) / spread, np.ones(len(f))])

    def cross_entropy(line: Array) -> tuple[float, Array]:
        odds = design @ line
        loss = shares @ (np.logaddexp(0, odds) - targets * odds)
        return loss, (shares * (expit(odds) - targets)) @ design

    slope, intercept = minimize(
        cross_entropy,
        np.zeros(2),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None), (None, None)],
        options={"ftol": 0, "gtol": 1e-9},
    ).x
    return slope / spread, intercept - slope * mean / spread


def _coupled(wins: Array, order: Indices) -> Array:
    """Return p, with a row for each class, from rᵢⱼ = `wins[i, j]` = P(i | i or j).

    The last axis of both runs over the points. p minimises Σ(rⱼᵢpᵢ − rᵢⱼpⱼ)² = 2pᵀQp subject to
    Σpᵢ = 1, so at the optimum every entry of Qp equals pᵀQp. A sweep sets each pᵢ in turn to meet
    its own condition, and rescales p to sum to 1.
    """
    k, _, n = wins.shape
    Q = -wins * wins.transpose(1, 0, 2)
    Q[np.diag_indices(k)] = (wins**2).sum(axis=0)
    found = np.full((k, n), 1 / k)
    p, points = found.copy(), np.arange(n)
    for _ in range(max(_MOST_SWEEPS, k)):
        Qp = np.einsum("ijn,jn->in", Q, p)
        is_open = np.abs(Qp - (p * Qp).sum(axis=0)).max(axis=0) >= _COUPLING_TOLERANCE / k
        if not is_open.any():
            break
        if not is_open.all():
            Q, Qp, p, points = Q[..., is_open], Qp[:, is_open], p[:, is_open], points[is_open]
        for i in order:
            step = ((p * Qp).sum(axis=0) - Qp[i]) / Q[i, i]
            p[i] += step
            p, Qp = p / (1 + step), (Qp + step * Q[i]) / (1 + step)
        found[:, points] = p
    return found
