"""The contenders, and how they are timed and their gaps measured."""

from __future__ import annotations

import multiprocessing
import time
import warnings
from contextlib import suppress
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import svm_cvx as svm

CACHE_MB = 2000
HAS_INTELEX = find_spec("sklearnex") is not None

# A time is the best of this many runs, or of as many as start within this many seconds.
_RUNS, _SECONDS = 5, 5.0

# Dense and sparse input are both tried on this many rows. One that loses by this factor is dropped.
_TRIAL_ROWS, _CLEARLY_SLOWER = 4000, 1.5


class Run(NamedTuple):
    seconds: float
    result: Any
    X: Any = None  # the form of the data that it was given


def timed(work):
    """Return the best time of `work`, and its result."""
    times = []
    while len(times) < _RUNS and sum(times) < _SECONDS:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return Run(min(times), result)


def alone(function, *arguments, timeout=None):
    """Return `function(*arguments)`, run in a new interpreter."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout)


def on_faster_form(fit, X, y):
    """Time `fit(X, y)` on dense or sparse input, whichever it is faster on."""
    forms = _forms(X)
    if len(forms) > 1 and (step := len(y) // _TRIAL_ROWS) > 1:
        trials = [timed(lambda Z=Z: fit(Z[::step], y[::step])).seconds for Z in forms]
        forms = [Z for Z, t in zip(forms, trials, strict=True) if t < _CLEARLY_SLOWER * min(trials)]
    runs = [timed(lambda Z=Z: fit(Z, y))._replace(X=Z) for Z in forms]
    return min(runs, key=lambda run: run.seconds)


def intelex(X, y, C, gamma):
    """Time scikit-learn-intelex's SVC on its faster form.

    It runs in a process that can be stopped, because on sparse w8a it takes many minutes.
    """
    (first, *others), began = _forms(X), time.perf_counter()
    runs = [alone(_intelex, first, y, C, gamma)]
    for Z in others:
        with suppress(multiprocessing.TimeoutError):
            limit = _CLEARLY_SLOWER * (time.perf_counter() - began) + _SECONDS
            runs.append(alone(_intelex, Z, y, C, gamma, timeout=limit))
    return min(runs, key=lambda run: run.seconds)


def _intelex(X, y, C, gamma):
    from sklearnex.svm import SVC

    model = SVC(C=C, gamma=gamma, cache_size=CACHE_MB)
    model.fit(np.eye(2), [0, 1])  # so that starting up is not timed
    seconds = timed(lambda: model.fit(X, y)).seconds
    return Run(seconds, SimpleNamespace(support_=model.support_, dual_coef_=model.dual_coef_))


def _forms(X):
    """Return X dense and, unless it is mostly non-zero, sparse."""
    forms = [X.toarray(), X] if sparse.issparse(X) else [X, sparse.csr_array(X)]
    return forms if forms[1].nnz <= forms[0].size / 2 else forms[:1]


def svc_gap(svc, X, y, C, kernel):
    """Return the certificate's gap for a fitted two-class SVC of either library."""
    alpha, coef = np.zeros(len(y)), svc.dual_coef_
    alpha[svc.support_] = np.abs(coef.toarray() if sparse.issparse(coef) else coef).ravel()
    return svm.certify(X, y, alpha=alpha, C=C, kernel=kernel).gap


def liblinear(X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the gap will show it
        model = LinearSVC(loss="hinge", random_state=0).fit(X, y)
    return model.coef_.ravel(), model.intercept_[0]


def primal_gap(w, b, X, y, lower_bound):
    """Return how far above the optimum a hyperplane is, at C = 1."""
    primal = w @ w / 2 + np.maximum(1 - _signs(y) * (X @ w + b), 0).sum()
    return (primal - lower_bound) / primal


def textbook_primal(X, y):
    """Return w and b at C = 1."""
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    _soft_margin(cp.sum_squares(w), X @ w + b, y)
    return w.value, float(b.value)


def textbook_cross_check(X, y, kernel):
    """Return the optima at C = 1 of the problems that `cross_check` solves, written by hand."""
    K, signs = kernel(X), _signs(y)
    alpha, beta, b = cp.Variable(len(y)), cp.Variable(len(y)), cp.Variable()
    optima = [_soft_margin(cp.quad_form(beta, K, assume_PSD=True), K @ beta + b, y)]
    if kernel == svm.Linear():
        w = cp.Variable(X.shape[1])
        optima.append(_soft_margin(cp.sum_squares(w), X @ w + b, y))
    norm2 = cp.quad_form(alpha, K * np.outer(signs, signs), assume_PSD=True)
    constraints = [alpha >= 0, alpha <= 1, signs @ alpha == 0]
    dual = cp.Problem(cp.Maximize(cp.sum(alpha) - norm2 / 2), constraints)
    return [*optima, _clarabel(dual)]


def _soft_margin(norm2, f, y):
    xi = cp.Variable(len(y))
    constraints = [cp.multiply(_signs(y), f) >= 1 - xi, xi >= 0]
    return _clarabel(cp.Problem(cp.Minimize(norm2 / 2 + cp.sum(xi)), constraints))


def _clarabel(problem):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # the gap will show it
        return problem.solve(cp.CLARABEL)


def _signs(y):
    return np.where(y == y.max(), 1.0, -1.0)
