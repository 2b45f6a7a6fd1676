"""Time fits drawn at random beside scikit-learn's, and print the worst first.

    python benchmarks/random_fits.py                          about three minutes
    python benchmarks/random_fits.py --seed 7 --cases 20 --estimators LinearSVC,LinearSVR --cpu
    python benchmarks/random_fits.py --seed 7 --only 3,12     two cases of that run, by number

A case is an estimator, a setting, a kernel, a number of classes and a shape of generated data. Both
libraries get the same arguments, and run at their default tolerance. A speed-up above 1 means that
we are faster. On a precomputed matrix, scikit-learn's time includes one Cholesky factorisation,
which our proof needs. Where a ν leaves w = 0, our time is that of the refusal. Compiling is not
timed. To profile a case, call `draw` and `data_of`.
"""

from __future__ import annotations

import argparse
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, stats
from sklearn import svm as sklearn_svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from svm_cvx import NotSeparableError, SVMError, estimators

_C = [{}, {}, {"C": 0.1}, {"C": 10}]
_NU = [{}, {"nu": 0.2}]
_BALANCED = [{}, {}, {"class_weight": "balanced"}]
_KERNELS = [
    {"kernel": kernel} for kernel in ("rbf", "rbf", "linear", "poly", "sigmoid", "precomputed")
]
_LINEAR_SVC = [{}, {}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
_LINEAR_SVR = [{}, {"epsilon": 0.1}, {"loss": "squared_epsilon_insensitive"}]
_INTERCEPT = [{}, {}, {}, {"fit_intercept": False}]

# A case takes one entry from each of its estimator's lists.
SETTINGS = {
    "SVC": [_KERNELS, _C, _BALANCED],
    "SVR": [_KERNELS, _C],
    "NuSVC": [_KERNELS, _NU],
    "NuSVR": [_KERNELS, _NU, _C],
    "OneClassSVM": [_KERNELS, _NU],
    "LinearSVC": [_LINEAR_SVC, _C, _BALANCED, _INTERCEPT],
    "LinearSVR": [_LINEAR_SVR, _C, _INTERCEPT],
}
CLASSES = [2, 2, 3, 10, 20]

# The ranges of the rows and of the features, each drawn uniformly on a log scale.
SHAPES = {
    "tiny": ((60, 400), (2, 60)),
    "tall": ((2000, 20_000), (5, 200)),
    "wide": ((60, 500), (1000, 10_000)),
    "text": ((1000, 10_000), (5000, 50_000)),
}
_MOST_KERNEL_ROWS = 3000  # LIBSVM's time grows with their square, or faster
_MOST_JOINT_ROWS = 3000  # scikit-learn's Crammer–Singer ignores max_iter, and can take minutes
_MOST_TALL_ENTRIES = 8_000_000  # times the classes, which LIBLINEAR may pass over 1,000 times
_WORDS = 80  # in a text, on average

# A time is the best of this many runs, or of as many as start within this many seconds.
_RUNS, _SECONDS = 5, 0.3


class Case(NamedTuple):
    seed: tuple[int, int]
    estimator: str
    settings: dict[str, Any]
    classes: int  # 0 for regression and for one class
    shape: str
    rows: int
    features: int

    @property
    def is_plain(self):
        """Whether it is an SVC or SVR with a kernel that the other benchmarks cover."""
        unusual = self.settings.get("kernel") in ("sigmoid", "precomputed")
        return self.estimator in ("SVC", "SVR") and not unusual

    def __str__(self):
        settings = ", ".join(f"{name}={value}" for name, value in self.settings.items())
        classes = f", {self.classes} classes" if self.classes else ""
        return (
            f"{self.estimator}({settings}), {self.shape} {self.rows:,} × {self.features:,}{classes}"
        )


def draw(seed, number, names=tuple(SETTINGS)):
    """Return one case of a run over the estimators `names`."""
    rng = np.random.default_rng([seed, number])

    def one_of(options):
        return options[rng.integers(len(options))]

    # LinearSVC has three solvers behind it, so it is drawn more often.
    name = one_of([*names, *["LinearSVC"] * 2 * ("LinearSVC" in names)])
    settings = {key: value for options in SETTINGS[name] for key, value in one_of(options).items()}
    shape = one_of(list(SHAPES))
    rows, features = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in SHAPES[shape])
    rows = min(rows, _MOST_KERNEL_ROWS) if "kernel" in settings else rows
    rows = min(rows, _MOST_JOINT_ROWS) if "multi_class" in settings else rows
    classes = min(one_of(CLASSES), rows // 10) if name.endswith("SVC") else 0
    if name.startswith("Linear") and shape == "tall":
        rows = min(rows, _MOST_TALL_ENTRIES // (features * max(classes, 5)))
    return Case((seed, number), name, settings, classes, shape, rows, features)


def data_of(case):
    """Return X and y: overlapping classes, or noisy targets."""
    rng, n, d = np.random.default_rng(case.seed), case.rows, case.features
    groups = case.classes or 5
    labels = rng.permutation(n) % groups
    if case.shape == "text":
        X = _texts(rng, labels, d)
    else:  # the features are correlated through a few factors, in which the classes differ
        k = min(d, 12)
        factors = rng.normal(size=(n, k)) + rng.normal(size=(groups, k))[labels] * 2.5 / np.sqrt(k)
        X = scale(factors @ rng.normal(size=(k, d)) / np.sqrt(k) + rng.normal(size=(n, d)))
        if case.estimator == "OneClassSVM":  # it separates the rows from the origin
            X += 1
    y = labels if case.classes else scale(X @ rng.normal(size=d)) + rng.normal(size=n) / 2
    if case.settings.get("kernel") == "precomputed":
        X = rbf_kernel(X, gamma=1.0 if case.shape == "text" else 1 / d)
    return X, y


def _texts(rng, labels, n_words):
    """Return tf-idf rows. Words follow Zipf's law, and a fifth are in an order of the class's."""
    row = np.arange(len(labels)).repeat(1 + rng.poisson(_WORDS, len(labels)))
    word = (n_words ** rng.random(len(row))).astype(int) - 1
    shift = rng.integers(n_words // 50, size=labels.max() + 1)[labels[row]]
    word = np.where(rng.random(len(row)) < 0.2, (word + shift) % n_words, word)
    counts = sparse.csr_matrix((np.ones(len(row)), (row, word)), (len(labels), n_words))
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts)


def best_time(work, clock):
    """Return the best time of `work`, and its result."""
    times = []
    while len(times) < _RUNS and sum(times) < _SECONDS:
        began = clock()
        result = work()
        times.append(clock() - began)
    return min(times), result


def race(case, clock):
    """Return our seconds, scikit-learn's, and a remark."""
    X, y = data_of(case)
    ours, theirs = (getattr(m, case.estimator)(**case.settings) for m in (estimators, sklearn_svm))
    peer = best_time(lambda: theirs.fit(X, y), clock)[0]
    if case.settings.get("kernel") == "precomputed":
        peer += best_time(lambda: linalg.lapack.dpotrf(X), clock)[0]

    def fit():
        try:
            return [] if all(ours.fit(X, y).certificates_) else ["not certified"]
        except NotSeparableError:
            return ["refused, with a proof that w = 0"]

    try:
        own, remarks = best_time(fit, clock)
        if own > max(peer, _SECONDS):  # its only run may have compiled
            own = min(own, best_time(fit, clock)[0])
    except SVMError as error:
        return np.inf, peer, f"FAILED: {error}"
    if 0 < theirs.max_iter <= np.max(theirs.n_iter_):
        remarks.append("scikit-learn stopped at max_iter")
    return own, peer, "; ".join(remarks)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=60, help="how many to draw")
    parser.add_argument("--estimators", default=",".join(SETTINGS), help="names, with commas")
    parser.add_argument("--only", help="the numbers of the cases to run, with commas")
    parser.add_argument("--cpu", action="store_true", help="CPU time in place of wall time")
    options = parser.parse_args()
    if unknown := set(names := options.estimators.split(",")) - set(SETTINGS):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(SETTINGS)}")
    numbers = map(int, options.only.split(",")) if options.only else range(options.cases)
    clock = time.process_time if options.cpu else time.perf_counter
    warnings.simplefilter("ignore")  # the remarks say what the warnings would

    cases = [draw(options.seed, number, names) for number in numbers]
    results = [(case, *race(case, clock)) for case in cases]
    results.sort(key=lambda result: result[2] / result[1])
    print(
        "| speed-up | ours, ms | scikit-learn, ms | number | case | remark |\n" + "|---" * 6 + "|"
    )
    for case, own, peer, remark in results:
        times = f"{peer / own:.2f} | {1e3 * own:.1f} | {1e3 * peer:.1f}"
        print(f"| {times} | {case.seed[1]} | {case} | {remark} |")
    if ratios := [peer / own for case, own, peer, _ in results if not case.is_plain]:
        print(
            f"\nOver the {len(ratios)} cases that are not plain SVC or SVR: "
            f"geometric mean {stats.gmean(ratios):.2f}, least {min(ratios):.2f}."
        )


if __name__ == "__main__":
    main()
