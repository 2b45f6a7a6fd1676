"""Time everyday work beside scikit-learn and intelex, and print the results as tables.

    python benchmarks/everyday.py --data FOLDER                every section
    python benchmarks/everyday.py small predict --data FOLDER  some sections
    python benchmarks/everyday.py small --only iris,poly       the rows with each of these words

Everybody runs at the default tolerance and `n_jobs`. Without a folder, only the data sets that come
with scikit-learn are used.
"""

from __future__ import annotations

import argparse
import lzma
import pickle
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from peers import HAS_INTELEX
from racing import compared, header, race, row, speed_ups
from scipy import sparse
from sklearn import datasets
from sklearn import svm as sklearn_svm
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from svm_cvx import Laplacian, estimators, fit

SMALL = ["iris", "wine", "breast_cancer", "heart_scale", "digits", "diabetes"]
MANY = {
    "pendigits": {"C": 10},
    "letter": {"C": 10},
    "mnist5000": {"C": 10},
    "mnist": {"C": 10},
}
SEARCHED = ["heart_scale", "breast_cancer", "svmguide3", "digits", "svmguide1", "pendigits5000"]

# The grid of Hsu, Chang and Lin, "A Practical Guide to Support Vector Classification".
CS, GAMMAS = 2.0 ** np.arange(-5, 16, 2), 2.0 ** np.arange(-15, 4, 2)


@cache
def load(name, folder):
    """Return X and y, or None without the file. All but the images are standardised."""
    if hasattr(datasets, f"load_{name}"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return (X if name == "digits" else scale(X)), y
    if folder is None:
        return None
    if name.endswith("5000"):
        X, y = load(name.removesuffix("5000"), folder)
        rows = np.random.default_rng(0).permutation(len(y))[:5000]
        return X[rows], y[rows]
    if name == "mnist":
        table = pd.read_csv(_path(folder, "mnist_t10k.csv"), header=None).to_numpy()
        return np.ascontiguousarray(table[:, :-1] / 255), table[:, -1]
    if name in ("letter", "magic"):
        file, label, header = ("letter", 0, 0) if name == "letter" else ("magic04", -1, None)
        table = pd.read_csv(_path(folder, f"{file}.csv"), header=header)
        y = table.pop(table.columns[label]).to_numpy(str)
        return np.ascontiguousarray(scale(table.to_numpy(float))), y
    if name == "cpu_act":
        table = pd.read_csv(_path(folder, "cpu_act.csv")).to_numpy(float)
        return np.ascontiguousarray(scale(table[:, :-1])), table[:, -1]
    path = _path(folder, name)
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        X, y = datasets.load_svmlight_file(file)
    return scale(X.toarray()), y


def _path(folder, file):
    return folder / file if (folder / file).exists() else folder / f"{file}.xz"


def libraries():
    """Return our module of estimators, and then the peers'."""
    if not HAS_INTELEX:
        return [estimators, sklearn_svm]
    from sklearnex import svm as intelex_svm

    return [estimators, sklearn_svm, intelex_svm]


def peer_names():
    return ["scikit-learn", "intelex"][: 1 + HAS_INTELEX]


def fits(name, X, y, **options):
    """Race one estimator of each library. Return the times and the fitted models."""
    models = [getattr(library, name)(**options) for library in libraries()]
    for model in models:  # so that compiling and starting up are not timed
        model.fit(X[:: 1 + len(y) // 600], y[:: 1 + len(y) // 600])
    times, _ = race(*(partial(model.fit, X, y) for model in models))
    assert all(models[0].certificates_)
    return times, models


def small(sets):
    header("Small data", "set", "rows × features", "kernel", "ours", *peer_names())
    ratios = []
    for kernel in "rbf", "linear", "poly":
        for name, X, y in sets(SMALL, kernel):
            times, _ = fits("SVR" if name == "diabetes" else "SVC", X, y, kernel=kernel)
            row(name, f"{len(X):,} × {X.shape[1]}", kernel, *compared(times))
            ratios.append(times[1] / times[0])
    speed_ups("scikit-learn", ratios)


def many(sets):
    header("Many classes", "set", "rows", "pairs", "ours", *peer_names(), "same label")
    for name, X, y in sets(MANY):
        times, (ours, theirs, *_) = fits("SVC", X, y, **MANY[name])
        same = np.mean(ours.predict(X[::10]) == theirs.predict(X[::10]))
        row(name, f"{len(X):,}", len(ours.n_iter_), *compared(times), f"{same:.2%}")


def kernels(sets):
    """scikit-learn has no Laplacian, so the peers get a Gram matrix, whose making is timed."""
    header("Other kernels", "set", "rows × features", "kernel", "ours", *peer_names())

    def on_gram(library, X, y, gamma):
        return library.SVC(kernel="precomputed").fit(laplacian_kernel(X, gamma=gamma), y)

    for name, X, y in sets(["magic5000", "magic", "phishing", "a9a5000"], "poly"):
        times, _ = fits("SVC", X, y, kernel="poly")
        row(name, f"{len(X):,} × {X.shape[1]}", "cubic", *compared(times))
    for name, X, y in sets(["magic5000", "magic", "phishing", "a9a5000"], "laplacian"):
        ours = estimators.SVC(kernel=Laplacian(gamma := 1 / X.shape[1])).fit(X[::9], y[::9])
        peers = (partial(on_gram, library, X, y, gamma) for library in libraries()[1:])
        times, _ = race(partial(ours.fit, X, y), *peers)
        row(name, f"{len(X):,} × {X.shape[1]}", "Laplacian", *compared(times))


def documents(n, n_features=300_000, words=250):
    """Return TF-IDF rows of words drawn from Zipf's law, on two topics, with 5% wrong labels."""
    rng = np.random.default_rng(n)
    y, law = rng.random(n) < 0.5, 1 / np.arange(1, n_features + 1) ** 1.1
    leaning = np.exp(0.4 * rng.normal(size=n_features))
    drawn = np.empty((n, words), np.int32)
    for topic, p in (y, law * leaning), (~y, law / leaning):
        drawn[topic] = rng.choice(n_features, (topic.sum(), words), p=p / p.sum())
    ends = np.arange(0, drawn.size + 1, words, dtype=np.int32)
    counts = sparse.csr_array((np.ones(drawn.size), drawn.ravel(), ends), (n, n_features))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y ^ (rng.random(n) < 0.05)


def text(_):
    header("Sparse text, with 300,000 features", "rows", "fit (gap)", "LinearSVC, hinge loss")
    fit(*documents(3000))
    for n in 2000, 10_000, 50_000:
        X, y = documents(n)
        peer = sklearn_svm.LinearSVC(loss="hinge")
        times, (ours, _) = race(partial(fit, X, y), partial(peer.fit, X, y))
        own, theirs = compared(times)
        row(f"{n:,}", f"{own} ({ours.certificate.gap:.0e})", theirs)


def large(sets):
    header("Large Gaussian fits", "set", "estimator", "ours", *peer_names())
    for name, X, y in sets(["mnist"]):
        row(name, "SVC, even against odd", *compared(fits("SVC", X, y % 2, C=10)[0]))
    for name, X, y in sets(["cpu_act"]):
        row(name, "SVR", *compared(fits("SVR", X, y, C=10)[0]))


def search(sets):
    columns = "set", "rows", "SVCCV", *peer_names(), "largest difference in a score"
    header("A search over 11 C × 10 γ, with five folds", *columns)
    ratios = []
    for name, X, y in sets(SEARCHED):
        searches = [estimators.SVCCV(Cs=CS, gammas=GAMMAS)]
        searches += [GridSearchCV(m.SVC(), {"C": CS, "gamma": GAMMAS}) for m in libraries()[1:]]
        estimators.SVCCV(Cs=2, gammas=2).fit(X[:: 1 + len(y) // 200], y[:: 1 + len(y) // 200])
        times, _ = race(*(partial(each.fit, X, y) for each in searches))
        ours, theirs = (each.cv_results_["mean_test_score"] for each in searches[:2])
        row(name, f"{len(X):,}", *compared(times), f"{np.abs(ours - theirs).max():.4f}")
        ratios.append(times[1] / times[0])
    speed_ups("scikit-learn", ratios)


def predict(sets):
    header("Predicting one row, with ten classes", "set", "kernel", "ours", *peer_names())
    for kernel in "rbf", "linear", "poly":
        for name, X, y in sets(["digits", "pendigits", "mnist5000"], kernel):
            models = [library.SVC(kernel=kernel).fit(X, y) for library in libraries()]
            times, _ = race(*(partial(model.predict, X[:1]) for model in models))
            row(name, kernel, *compared(times))


def pickles(sets):
    header("Pickles", "set", "kernel", "ours", "scikit-learn", "ratio")
    words = np.random.default_rng(0).zipf(1.3, size=(556, 60))
    topics = np.arange(len(words)) % 4
    words[:, :10] += 1000 * topics[:, None]
    hashed = HashingVectorizer().transform(" ".join(f"w{word}" for word in line) for line in words)
    for kernel in "rbf", "linear":
        for name, X, y in [
            *sets(["iris", "digits", "pendigits"], kernel),
            ("hashed text", hashed, topics),
        ]:
            models = (library.SVC(kernel=kernel).fit(X, y) for library in libraries()[:2])
            sizes = [len(pickle.dumps(model)) / 1e3 for model in models]
            row(name, kernel, *(f"{size:,.1f} kB" for size in sizes), f"{sizes[0] / sizes[1]:.2f}")


SECTIONS = {
    section.__name__: section
    for section in (small, many, kernels, text, large, search, predict, pickles)
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", default="", help="a set's name, a kernel's, or both")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}")
    wanted = set(filter(None, arguments.only.split(",")))

    def sets(names, kernel="rbf"):
        for name in names:
            if wanted <= {name, kernel} and (data := load(name, arguments.data)):
                yield name, *data

    for name in arguments.sections or SECTIONS:
        SECTIONS[name](sets)


if __name__ == "__main__":
    main()
