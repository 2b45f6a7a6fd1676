"""What `svm-cvx check` solves without a file: real data that comes with scikit-learn."""

from __future__ import annotations

import math
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_iris

from svm_cvx.cli.problem import TwoClassProblem, from_data, reading_options, states_a_problem
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Gaussian, Linear
from svm_cvx.datasets.files.contents import Contents, Options

_PETALS = [2, 3]  # the columns of iris with the petals' length and width


def examples(args: Namespace) -> list[TwoClassProblem]:
    """Return three problems. If options describe a problem, return just that one, on iris."""
    if reading_options(args) != Options():
        raise InputError(
            "Options for reading a file were given, but no FILE. Put it first: svm-cvx check FILE …"
        )
    iris, cancer = load_iris(), load_breast_cancer()
    overlapping = _contents(iris, [1, 2], _PETALS)
    if states_a_problem(args):
        return [from_data("Iris", overlapping, args)]
    return [
        TwoClassProblem("Iris", _contents(iris, [0, 1], _PETALS), math.inf, Linear(), False),
        TwoClassProblem(
            "Breast cancer", _contents(cancer, [0, 1], slice(None)), 1.0, Linear(), True
        ),
        TwoClassProblem("Iris", overlapping, 10.0, Gaussian(sigma=1.0), False),
    ]


def _contents(bunch: Any, classes: list[int], columns: list[int] | slice) -> Contents:
    rows = np.flatnonzero(np.isin(bunch.target, classes))
    names = np.array(bunch.feature_names)[columns].tolist()
    return Contents(
        bunch.data[rows][:, columns], bunch.target_names[bunch.target[rows]], rows, names
    )
