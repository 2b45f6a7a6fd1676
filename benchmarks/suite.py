"""The data sets of the benchmark: read from a folder, or generated in their likeness."""

from __future__ import annotations

import lzma
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_svmlight_file, make_classification

# C and γ of the Gaussian runs. The linear runs use C = 1 and leave out mnist.
SETTINGS = {
    "magic": (10, 0.1),
    "letter": (10, 1 / 16),
    "shuttle": (10, 1 / 9),
    "phishing": (1, 0.5),
    "a9a": (1, 0.05),
    "w8a": (5, 0.05),
    "mnist": (10, 0.02),
}
GAUSSIAN = list(SETTINGS)
LINEAR = GAUSSIAN[:-1]

# Rows, features and whether the features are sparse, for the generated stand-ins.
_SHAPES = {
    "magic": (19_020, 10, False),
    "letter": (20_000, 16, False),
    "shuttle": (58_000, 9, False),
    "phishing": (11_055, 68, True),
    "a9a": (32_561, 123, True),
    "w8a": (49_749, 300, True),
    "mnist": (10_000, 784, False),
    "skin": (245_057, 3, False),
}


@dataclass(frozen=True)
class Suite:
    """The sets in `folder`, or without one, generated sets with `fraction` of their rows."""

    folder: Path | None
    fraction: float = 0.25

    def load(self, name):
        """Return X and y. X is CSR where the file is."""
        return self._generate(name) if self.folder is None else self._read(name)

    def with_classes(self, name):
        """Return X of letter or shuttle, and y with all of its classes."""
        if self.folder is not None:
            return self._table(f"{name}.csv", 0 if name == "letter" else -1, lambda y: y)
        X, y = self._generate(name)
        return X, 2 * y + (X[:, 0] > 0)

    def _read(self, name):
        match name:
            case "magic":
                return self._table("magic04.csv", -1, lambda y: y == "g", header=None)
            case "letter":
                return self._table("letter.csv", 0, lambda y: y <= "M")
            case "shuttle":
                return self._table("shuttle.csv", -1, lambda y: y == "Rad.Flow")
            case "skin":
                return self._table("skin.csv", -1, lambda y: y == 1)
            case "mnist":
                table = pd.read_csv(self._path("mnist_t10k.csv"), header=None).to_numpy()
                return np.ascontiguousarray(table[:, :-1] / 255), table[:, -1] % 2 == 0
        path = self._path(name)
        with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
            X, y = load_svmlight_file(file, n_features=_SHAPES[name][1])
        parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)  # as SVC needs
        return sparse.csr_array(parts, shape=X.shape), y == 1

    def _table(self, file, label, target, header="infer"):
        table = pd.read_csv(self._path(file), header=header)
        y = target(table.pop(table.columns[label]))
        return _standardised(table.to_numpy(float)), y.to_numpy()

    def _path(self, file):
        plain = self.folder / file
        return plain if plain.exists() else self.folder / f"{file}.xz"

    def _generate(self, name):
        rows, features, is_sparse = _SHAPES[name]
        X, y = make_classification(
            int(rows * self.fraction),
            features,
            n_informative=min(features, 12),
            n_redundant=0,
            random_state=list(_SHAPES).index(name),
        )
        X = _standardised(X)
        if is_sparse:
            X = sparse.csr_array((np.quantile(X, 1 - 12 / features) < X).astype(float))
        elif features > 100:
            X *= np.sqrt(50 / features)  # the spread of mnist's digits
        return X, y


def _standardised(X):
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
