"""Held-out log loss of `SVC(probability=True)`, beside scikit-learn's, which is LIBSVM's.

    python benchmarks/probabilities.py [--data FOLDER]

Both fit the default Gaussian SVC on one half of the standardised rows, and are scored on the
other. Each figure is the mean over several such splits.
"""

from __future__ import annotations

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn import svm as peers
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import StandardScaler

from svm_cvx.datasets import read_file
from svm_cvx.estimators import SVC

MOST_ROWS = 4000  # of a set, drawn anew for each split


def data_sets(folder):
    """Yield (name, X, y): those that come with scikit-learn, and those in the folder."""
    for name in "iris", "wine", "breast_cancer", "digits":
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    if folder is not None:
        for name in "heart_scale", "sonar_scale", "svmguide1", "pendigits.xz":
            X, y = read_file(folder / name)
            yield name.removesuffix(".xz"), X.toarray(), y
        letter = pd.read_csv(folder / "letter.csv.xz")
        yield "letter", letter.iloc[:, 1:].to_numpy(float), letter.iloc[:, 0].to_numpy(str)


def measure(X, y, n_splits):
    """Return the mean log loss and CPU seconds to fit, first ours and then scikit-learn's."""
    half = min(len(y), MOST_ROWS) // 2
    splits = StratifiedShuffleSplit(n_splits, train_size=half, test_size=half, random_state=0)
    figures = []
    for seed, (train, test) in enumerate(splits.split(X, y)):
        rows = StandardScaler().fit(X[train]).transform(X)
        for make in SVC, peers.SVC:
            began = time.process_time()
            model = make(probability=True, random_state=seed).fit(rows[train], y[train])
            seconds = time.process_time() - began
            figures += [log_loss(y[test], model.predict_proba(rows[test])), seconds]
    return np.reshape(figures, (n_splits, 4)).mean(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)  # scikit-learn deprecates probability=True
    SVC().fit(*datasets.load_digits(return_X_y=True))  # load the compiled solver before timing
    print("| Data | Classes | Log loss | scikit-learn's | Ratio | Seconds | scikit-learn's |")
    print("|---" * 7 + "|")
    for name, X, y in data_sets(args.data):
        ours, our_time, theirs, their_time = measure(X, y, args.splits)
        losses = f"{ours:.4f} | {theirs:.4f} | {ours / theirs:.3f}"
        print(
            f"| {name} | {len(set(y))} | {losses} | {our_time:.2f} | {their_time:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
