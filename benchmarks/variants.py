"""Time `Formulation.fit()` beside plain `fit`, and print the results as tables.

    python benchmarks/variants.py --data FOLDER           every section
    python benchmarks/variants.py linear --data FOLDER    one section
    python benchmarks/variants.py papers memory --only Huber SVDD    some variants of these two

A variant's time includes stating it, deriving its dual and certifying it, at a gap of 1e-9. In the
sections papers and memory the gap is 1e-6, and the times are CPU times.
"""

from __future__ import annotations

import argparse
import importlib.util
import resource
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from racing import duration, header, race, row
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.neighbors import kneighbors_graph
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


def with_loss(loss, X, y, C, kernel):
    data = svm.training_set(X, y, C, kernel=kernel)
    f = data.function()
    total = data.C @ loss(cp.multiply(data.y, f(data.X)))
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + total), {})


def logistic(X, y, C, kernel):
    return with_loss(lambda margin: cp.logistic(-margin), X, y, C, kernel)


def exponential(X, y, C, kernel):
    return with_loss(lambda margin: cp.exp(-margin), X, y, C, kernel)


def huber(X, y, C, kernel):
    data = svm.training_set(X, y, C, kernel=kernel)
    f, xi = data.function(), cp.Variable(data.n_rows, name="xi")
    constraints = {"margin": cp.multiply(data.y, f(data.X)) >= 1 - xi, "slack": xi >= 0}
    objective = f.squared_norm / 2 + data.C @ cp.huber(xi, 0.5)
    return svm.Formulation(data, cp.Minimize(objective), constraints)


def laplacian(X, y, C, kernel):
    """The graph joins each row to six near neighbours, among the rows in a block of 2,000."""
    data, f, objective = soft_margin(X, y, C, kernel)
    blocks = (X[i : i + 2000] for i in range(0, data.n_rows, 2000))
    W = sparse.block_diag([kneighbors_graph(block, 6) for block in blocks], format="csr")
    L = csgraph.laplacian(W.maximum(W.T))
    smoothness = cp.quad_form(f(data.X), cp.psd_wrap(L))
    return svm.Formulation(data, cp.Minimize(objective + C * smoothness / 100), {})


def svdd(X, y, C, kernel):
    data = svm.training_set(X, None, kernel=kernel, task="one-class")
    centre = data.function(intercept=False)
    r2, xi = cp.Variable(name="r2"), cp.Variable(data.n_rows, name="xi", nonneg=True)

    def depth(Z):
        return r2 - (1 - 2 * centre(Z) + centre.squared_norm)

    objective = cp.Minimize(r2 + cp.mean(xi) / 0.1)
    return svm.Formulation(data, objective, [depth(data.X) >= -xi], predict=depth)


def two_kernels(X, y, C, kernel):
    data = svm.training_set(X, y, C, kernel=kernel)
    f, g = data.function(), data.function(False, kernel=svm.Gaussian(gamma=4 * kernel.gamma))
    loss = data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X) + g(data.X)))
    objective = cp.Minimize(f.squared_norm + g.squared_norm + loss)
    return svm.Formulation(data, objective, {}, predict=lambda Z: f(Z) + g(Z))


def many_classes(loss, intercept, X, y, C, kernel):
    """`loss` takes each class's score less that of the row's own, and the margins to ask for."""
    data = svm.training_set(X, y, C, kernel=kernel, task="multiclass")
    f, own = data.function(intercept), np.eye(len(data.classes))[data.y]
    scores = f(data.X)
    lead = scores - cp.sum(cp.multiply(own, scores), axis=1, keepdims=True)
    return svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + data.C @ loss(lead, 1 - own)), {})


def crammer_singer(lead, margins):
    return cp.max(lead + margins, axis=1)


def weston_watkins(lead, margins):
    return cp.sum(cp.pos(lead + margins), axis=1)


def softmax(lead, _):
    return cp.log_sum_exp(lead, axis=1)


TWO_CLASSES = {
    "logistic": logistic,
    "exponential": exponential,
    "Huber": huber,
    "Laplacian": laplacian,
    "SVDD": svdd,
    "two kernels": two_kernels,
}
MANY_CLASSES = {
    name + ", intercepts" * intercept: partial(many_classes, loss, intercept)
    for name, loss in [
        ("Crammer-Singer", crammer_singer),
        ("Weston-Watkins", weston_watkins),
        ("softmax", softmax),
    ]
    for intercept in (False, True)
}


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


def paper_cases(suite, names, n, only):
    """Yield each set's name, and each variant's with its function and arguments, on n rows."""
    for variants, load, own in zip(
        (TWO_CLASSES, MANY_CLASSES), (suite.load, suite.with_classes), names, strict=True
    ):
        for name in own:
            (X, y), (C, gamma) = load(name), SETTINGS[name]
            j = np.random.default_rng(0).permutation(len(y))[:n]
            arguments = X[j], np.unique(y[j], return_inverse=True)[1], C, svm.Gaussian(gamma=gamma)
            for variant, state in variants.items():
                if not only or variant in only:
                    yield name, variant, state, arguments


def cpu_time(work):
    began = time.process_time()
    result = work()
    return time.process_time() - began, result


def beside_plain(state, X, y, C, kernel):
    """Return a table's cells. The plain fit tells the odd classes from the even ones."""
    k, plain = y.max() + 1, partial(svm.fit, X, y % 2, C=C, kernel=kernel, tol=1e-6)
    state(X[:200], y[:200] % 3, C, kernel).fit(tol=1e-6)  # so that compiling is not timed
    before = min(cpu_time(plain)[0] for _ in range(2))
    seconds, solution = cpu_time(lambda: state(X, y, C, kernel).fit(tol=1e-6))
    ratio = seconds / before / (k if k > 2 else 1)
    return k, with_gap(seconds, solution), duration(before), f"{ratio:.1f}×"


def with_peak(state, *arguments):
    cells = beside_plain(state, *arguments)
    return *cells, f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


PAPER_COLUMNS = (
    "set",
    "variant",
    "classes",
    "fit() (gap)",
    "plain fit",
    "time ratio, for each class",
)


def papers(suite, only=()):
    header("Variants from papers, on 8,000 rows", *PAPER_COLUMNS)
    names = ["magic", "a9a"], ["shuttle", "letter"]
    for name, variant, state, arguments in paper_cases(suite, names, 8000, only):
        row(name, variant, *beside_plain(state, *arguments))


def memory(suite, only=()):
    """Each variant gets a new process, whose peak on Linux includes the interpreter's 300 MB."""
    header("Variants from papers, on 50,000 rows", *PAPER_COLUMNS, "peak memory")
    for name, variant, state, arguments in paper_cases(suite, [["shuttle"]] * 2, 50_000, only):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            row(name, variant, *pool.submit(with_peak, state, *arguments).result())


SECTIONS = {
    section.__name__: section for section in (gaussian, linear, rehline, large, papers, memory)
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=[*TWO_CLASSES, *MANY_CLASSES], metavar="NAME")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    for name in arguments.sections or SECTIONS:
        options = {"only": arguments.only} if name in ("papers", "memory") else {}
        SECTIONS[name](Suite(arguments.data), **options)


if __name__ == "__main__":
    main()
