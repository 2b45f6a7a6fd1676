"""The text that LIBLINEAR's `train` writes: a header, the line w, and a line for each feature."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.errors import InputError
from svm_cvx.estimators.model_files.header import Header, finite_numbers

# Each SVM's `solver_type`, and the parameters of the LinearSVC or LinearSVR with the same problem.
SOLVER_TYPES: dict[str, dict[str, Any]] = {
    "L2R_L2LOSS_SVC_DUAL": {},
    "L2R_L2LOSS_SVC": {},
    "L2R_L1LOSS_SVC_DUAL": {"loss": "hinge"},
    "MCSVM_CS": {"multi_class": "crammer_singer"},
    "L1R_L2LOSS_SVC": {"penalty": "l1"},
    "L2R_L2LOSS_SVR": {"loss": "squared_epsilon_insensitive"},
    "L2R_L2LOSS_SVR_DUAL": {"loss": "squared_epsilon_insensitive"},
    "L2R_L1LOSS_SVR_DUAL": {},
    "ONECLASS_SVM": {},
}

_LOGISTIC = ("L2R_LR", "L1R_LR", "L2R_LR_DUAL")

_KEYWORDS = {"solver_type", "nr_class", "label", "nr_feature", "bias", "rho"}


class LiblinearModel(NamedTuple):
    """The functions f = wᵀx + b, with a row of `w` for each, signed and ordered as in scikit-learn.

    Two classes have one function, which is positive for the larger label.
    """

    solver_type: str
    labels: Indices | None  # in the file's order, or None without classes
    w: Array
    b: Array
    bias: float  # train's -B: b is this times an extra feature's weight. Negative means no b.


def is_liblinear(lines: list[str]) -> bool:
    """Whether the file starts as LIBLINEAR's do."""
    return next(line for line in lines if line.strip()).split()[0] == "solver_type"


def parse_liblinear(lines: list[str]) -> LiblinearModel:
    """Return the model, or refuse one that is not an SVM."""
    header = Header.of(lines, _KEYWORDS, "w")
    if (given := " ".join(header.values["solver_type"])) in _LOGISTIC:
        raise InputError(f"solver_type {given} is LIBLINEAR's logistic regression, not an SVM.")
    solver_type = header.word("solver_type", SOLVER_TYPES)
    is_joint = solver_type == "MCSVM_CS"
    labels = header.labels() if "SVC" in solver_type or is_joint else None
    k = 1 if labels is None else len(labels)
    n_functions = 1 if k == 2 and not is_joint else k
    n_features, bias = header.count("nr_feature"), float(header.numbers("bias", 1)[0])

    header.require_lines(n_features + (bias >= 0), "nr_feature and bias")
    table = np.empty((n_functions, len(header.body)))
    for column, (number, line) in enumerate(header.body.items()):
        if (weights := finite_numbers(line.split(), n_functions)) is None:
            raise InputError(f"line {number} does not hold {n_functions} finite weight(s).")
        table[:, column] = weights

    if labels is not None and k == 2:
        # The file's first function is positive for its first label. Crammer and Singer's second is
        # the opposite of the first, and scikit-learn reports their difference.
        first = table[:1] - table[1:] if is_joint else table
        table = first if labels[0] > labels[1] else -first + 0.0
    elif labels is not None:
        table = table[np.argsort(labels)]
    b = bias * table[:, -1] if bias >= 0 else np.zeros(len(table))
    if solver_type == "ONECLASS_SVM":
        b = b - header.numbers("rho", 1)
    return LiblinearModel(solver_type, labels, table[:, :n_features], b, bias)
