"""The SVM problem that a file and the options describe."""

from __future__ import annotations

import math
from argparse import Namespace
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from svm_cvx.core.arrays import MAX_ENTRIES, Array, Indices, Matrix, as_number, dense, used_columns
from svm_cvx.core.errors import InputError, TooLargeError
from svm_cvx.core.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial, Sigmoid
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files.contents import Contents, Options, naming, read_contents

_KERNEL_OPTIONS = {
    "linear": [],
    "gaussian": ["gamma", "sigma"],
    "polynomial": ["gamma", "degree", "coef0"],
    "laplacian": ["gamma"],
    "sigmoid": ["gamma", "coef0"],
}


@dataclass(frozen=True)
class TwoClassProblem:
    """Two-class data, C and a kernel."""

    name: str
    data: Contents
    C: float
    kernel: Kernel
    standardize: bool

    @cached_property
    def used(self) -> Indices:
        """The features to solve for. In wide data we skip those that are 0 in every row."""
        X = self.data.X
        return used_columns(X) if X.shape[1] > X.shape[0] else np.arange(X.shape[1])

    @cached_property
    def X(self) -> Matrix:
        """The rows as the solvers take them."""
        X = self.data.X[:, self.used] if sparse.issparse(self.data.X) else self.data.X
        if self.standardize:
            if X.shape[0] * X.shape[1] > MAX_ENTRIES:
                raise TooLargeError(
                    f"--standardize would fill in all {X.shape[0]:,} × {X.shape[1]:,} entries; "
                    f"the limit is {MAX_ENTRIES:,}. Leave it out."
                )
            X = dense(X)
            # Division by a power of two is exact, and keeps the squares from overflowing.
            X = StandardScaler().fit_transform(np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1]))
        names = self.data.features
        if names and self.standardize:
            names = [f"{name}, standardised" for name in names]
        return pd.DataFrame(X, columns=names) if names else X  # the names label a figure's axes

    def per_feature(self, values: Array | None) -> Array | None:
        """Return a value for each of the file's features, with 0 for those that `X` skips."""
        if values is None:
            return None
        spread = np.zeros(self.data.X.shape[1])
        spread[self.used] = values
        return spread

    def heading(self) -> str:
        """Say what was read and what is solved, so that a misreading shows."""
        n, d = self.data.X.shape
        features = f"{d:,} feature{'s' * (d > 1)}" + ", standardised" * self.standardize
        if self.data.features:
            features += f" ({listing(self.data.features)})"
        labels, counts = np.unique(self.data.y, return_counts=True)
        minus, plus = (f"{label} ({count:,})" for label, count in zip(labels, counts, strict=True))
        column = f" from column {self.data.label}" if self.data.label else ""
        margin = "Hard margin" if math.isinf(self.C) else f"Soft margin, C = {self.C:g}"
        lines = [
            f"{self.name}: {n:,} rows, {features}",
            f"Classes{column}: {minus} as −1, {plus} as +1",
            *self.data.notes,
            f"{margin}, kernel {self.kernel!r}",
        ]
        return "\n".join(lines)

    def facts(self) -> dict[str, Any]:
        """Return what `heading` says, as JSON fields."""
        return {
            "data": self.name,
            "n_rows": self.data.X.shape[0],
            "n_features": self.data.X.shape[1],
            "features": self.data.features,
            "classes": np.unique(self.data.y),
            "standardized": self.standardize,
            "C": self.C,
            "kernel": {"name": type(self.kernel).__name__.lower()}
            | {
                name: getattr(self.kernel, name)
                for name in ("gamma", "degree", "coef0")
                if hasattr(self.kernel, name)
            },
        }


def reading_options(args: Namespace) -> Options:
    """Return the options that say how to read the file."""
    given = {field.name: getattr(args, field.name) for field in fields(Options)}
    if args.classes is not None:
        given["classes"] = args.classes[0].split(",") if len(args.classes) == 1 else args.classes
        if len(given["classes"]) != 2 or len(set(given["classes"])) != 2:
            raise InputError(
                f"--classes takes two different labels; it was given {listing(args.classes)}."
            )
    return Options(**given)


def from_file(args: Namespace) -> TwoClassProblem:
    """Read the file that the arguments name."""
    options = reading_options(args)
    data = read_contents(args.file, options)
    with naming(args.file):
        _require_two_classes(data, options)
    return from_data(str(args.file), data, args)


def from_data(name: str, data: Contents, args: Namespace) -> TwoClassProblem:
    """Return the problem that the arguments describe on this data."""
    given = 1.0 if args.C is None else args.C
    C = as_number(given, "--C", "positive, or inf for the hard margin", lambda C: C > 0)
    return TwoClassProblem(name, data, C, _kernel(args, data.X.shape[1]), args.standardize)


def states_a_problem(args: Namespace) -> bool:
    """Whether any option sets C or the kernel, or asks to standardise."""
    options = {"C", "kernel"}.union(*_KERNEL_OPTIONS.values())
    return args.standardize or any(getattr(args, option) is not None for option in options)


def _kernel(args: Namespace, n_features: int) -> Kernel:
    name = args.kernel or "linear"
    for option in ("gamma", "sigma", "degree", "coef0"):
        if getattr(args, option) is not None and option not in _KERNEL_OPTIONS[name]:
            takers = [kernel for kernel, options in _KERNEL_OPTIONS.items() if option in options]
            raise InputError(
                f"The {name} kernel has no --{option}. Leave it out, or pass --kernel {takers[0]}."
            )
    if args.sigma is not None:
        if args.gamma is not None:
            raise InputError("Give --gamma or --sigma, not both: gamma = 1/(2·sigma²).")
        return Gaussian(sigma=args.sigma)
    gamma, coef0 = args.gamma or 1 / n_features, args.coef0 or 0.0  # as LIBSVM, but for poly's γ
    match name:
        case "gaussian":
            return Gaussian(gamma=gamma)
        case "polynomial":
            return Polynomial(3 if args.degree is None else args.degree, args.gamma or 1.0, coef0)
        case "laplacian":
            return Laplacian(gamma)
        case "sigmoid":
            return Sigmoid(gamma, coef0)
    return Linear()


def _require_two_classes(data: Contents, options: Options) -> None:
    labels, firsts, counts = np.unique(data.y, return_index=True, return_counts=True)
    if len(labels) == 2:
        return
    subject = f"column {data.label}" if data.label else "the label"
    advice = []
    if len(labels) == 1:
        found = f"{subject} has one class ({labels[0]}) in the rows that are used"
    else:
        rarest = counts.argmin()
        found = (
            f"{subject} has {len(labels):,} classes ({listing(map(repr, labels.tolist()))}; the "
            f"rarest, {labels[rarest].item()!r}, is first on line {data.lines[firsts[rarest]]})"
        )
        if data.label and len(labels) == 3 and counts[rarest] == 1 and firsts[rarest] == 0:
            advice.append("If that line is a header, pass --header.")
        advice.append("Pick two with --classes A B.")
    if data.label and options.label is None:
        advice.append("If the label is not the last column, name it with --label.")
    raise InputError(" ".join([f"{found}; two are needed.", *advice]))
