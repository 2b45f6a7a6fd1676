"""Time `Formulation.fit()` beside plain `fit`, and print its tables in docs/performance.md.

    python benchmarks/variants.py --data FOLDER           every section
    python benchmarks/variants.py linear --data FOLDER    one section

A variant's time includes stating it, deriving its dual and certifying it, at a gap of 1e-9.
"""

from __future__ import annotations

import argparse
import importlib.util
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from racing import duration, header, race, row
from scipy import sparse
from suite import SETTINGS, Suite

import svm_cvx as svm

BOUND = 0.01


def sensitive(X):
    """Return a centred attribute: a9a's column for sex, or else the sign of the first feature."""
    s = X[:, [71]].toarray()[:, 0] if sparse.issparse(X) else 1.0 * (X[:, 0] > 0)
    return s - s.mean()


def soft_margin(X, y, C, kernel, intercept=True):
    data = svm.training_set(X, y, C, kernel=kernel)
    f = data.function(intercept)
    loss = data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X)))
    return data, f, f.squared_norm / 2 + loss


def fair(X, y, C=1.0, kernel=svm.Linear()):
    data, f, objective = soft_margin(X, y, C, kernel)
    covariance = sensitive(X) @ f(data.X) / data.n_rows
    return svm.Formulation(data, cp.Minimize(objective), {"fair": cp.abs(covariance) <= BOUND})


def no_intercept(X, y, C, kernel):
    data, _, objective = soft_margin(X, y, C, kernel, intercept=False)
    return svm.Formulation(data, cp.Minimize(objective), {})


def universum(X, y, C, kernel):
    """The other points are 1,000 midpoints between the classes."""
    data, f, objective = soft_margin(X, y, C, kernel)
    rng = np.random.default_rng(0)
    Z = sum(data.X[rng.choice(np.flatnonzero(data.y == side), 1000)] for side in (-1, 1)) / 2
    between = C * cp.sum(cp.pos(cp.abs(f(Z)) - 0.1))
    return svm.Formulation(data, cp.Minimize(objective + between), {})


def signs(X, y):
    primal = svm.soft_margin_primal(X, y)
    return primal.subject_to(sign=primal.variables["w"] >= 0)


def elastic_net(X, y):
    primal = svm.soft_margin_primal(X, y)
    return primal.plus(lasso=10 * cp.norm1(primal.variables["w"]))


def fitted(state, *arguments):
    return state(*arguments).fit()


def solved(state, *arguments):
    return state(*arguments).solve()


def with_gap(seconds, solution):
    assert solution.certificate.ok
    return f"{duration(seconds)} ({solution.certificate.gap:.0e})"


def gaussian(suite):
    header("Gaussian variants", "set", "variant", "fit() (gap)", "plain fit", "time ratio")
    for name in "a9a", "magic":
        (X, y), (C, gamma) = suite.load(name), SETTINGS[name]
        kernel = svm.Gaussian(gamma=gamma)
        fitted(fair, X[::10], y[::10], C, kernel)  # so that compiling is not timed
        for state in fair, no_intercept, universum:
            plain = partial(svm.fit, X, y, C=C, kernel=kernel)
            times, found = race(partial(fitted, state, X, y, C, kernel), plain, seconds=12)
            cells = with_gap(times[0], found[0]), duration(times[1]), f"{times[0] / times[1]:.1f}×"
            row(name, state.__name__.replace("_", " "), *cells)


def linear(suite):
    columns = "fit() (gap)", "plain fit", "time ratio", "solve()", "speed-up"
    header("Linear variants", "set", "variant", *columns)
    for name in "a9a", "magic":
        X, y = suite.load(name)
        for state in fair, signs, elastic_net:
            times, found = race(partial(fitted, state, X, y), partial(svm.fit, X, y))
            (slow,), _ = race(partial(solved, state, X, y))
            cells = with_gap(times[0], found[0]), duration(times[1]), f"{times[0] / times[1]:.1f}×"
            ratio = f"{slow / times[0]:.0f}×"
            row(name, state.__name__.replace("_", " "), *cells, duration(slow), ratio)


def rehline(suite):
    """ReHLine has no free intercept, so it gets a column of ones. Its limit on passes is varied."""
    if importlib.util.find_spec("rehline") is None:
        return
    from rehline import plqERM_Ridge

    columns = "fit()", "ReHLine, 1,000 passes (default)", "ReHLine, 100,000 passes"
    header("The fair linear SVM beside ReHLine (covariance / bound)", "set", *columns)
    for name in "a9a", "magic":
        X, y = suite.load(name)
        A = np.column_stack([X.toarray() if sparse.issparse(X) else X, np.ones(len(y))])
        a = sensitive(X) @ A / len(y)
        bound = {"name": "custom", "A": np.array([a, -a]), "b": np.full(2, BOUND)}
        peers = [plqERM_Ridge({"name": "svm"}, [bound], max_iter=k) for k in (1000, 100_000)]
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            works = [partial(peer.fit, A, 2.0 * y - 1) for peer in peers]
            times = [*race(partial(fitted, fair, X, y), works[0])[0], *race(works[1])[0]]
        ws = fitted(fair, X, y).w, *(peer.coef_[:-1] for peer in peers)
        cells = zip(times, (abs(a[:-1] @ w) / BOUND for w in ws), strict=True)
        row(name, *(f"{duration(seconds)} ({share:.6g})" for seconds, share in cells))


def large(suite):
    columns = "fit() (gap)", "plain fit", "time ratio", "peak memory / the data's"
    header("Signs on generated rows", "rows × features", *columns)
    rng, n = np.random.default_rng(0), 1_000_000 if suite.folder else 100_000
    X = rng.normal(size=(n, 50))
    y = X @ rng.normal(size=50) + 3 * rng.normal(size=n) > 0
    began = time.perf_counter()
    svm.fit(X, y)
    plain = time.perf_counter() - began
    (seconds,), (solution,) = race(partial(fitted, signs, X, y))
    tracemalloc.start()
    fitted(signs, X, y)
    peak = 1 + tracemalloc.get_traced_memory()[1] / X.nbytes  # with the data itself
    tracemalloc.stop()
    cells = with_gap(seconds, solution), duration(plain), f"{seconds / plain:.1f}×", f"{peak:.1f}×"
    row(f"{n:,} × 50", *cells)


SECTIONS = {section.__name__: section for section in (gaussian, linear, rehline, large)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](Suite(arguments.data))


if __name__ == "__main__":
    main()
