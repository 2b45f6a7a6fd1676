"""State, solve, see and prove support vector machines.

>>> import svm_cvx as svm
>>> X, y = [[0, 0], [-1, -2], [4, 0], [0, 2], [3, 3]], [-1, -1, 1, 1, 1]
>>> svm.cross_check(X, y, C=10).ok
True

The submodules `formulations`, `testing`, `plot`, `widgets`, `datasets` and `estimators` load when
they are first used.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from svm_cvx import recover
from svm_cvx.audit import certify
from svm_cvx.audit.estimator import certify_estimator
from svm_cvx.certificate import Certificate
from svm_cvx.comparison import CrossCheck, compare, cross_check
from svm_cvx.data import training_set
from svm_cvx.data.margins import functional_margins, geometric_margins
from svm_cvx.engine import fit, fit_path
from svm_cvx.errors import (
    InputError,
    NotPSDError,
    NotSeparableError,
    SolveError,
    SVMError,
    TooLargeError,
)
from svm_cvx.formulations import (
    hard_margin_primal,
    kernel_dual,
    representer_primal,
    soft_margin_primal,
)
from svm_cvx.kernels import Gaussian, Laplacian, Linear, Polynomial, Precomputed, Sigmoid
from svm_cvx.kernels.mercer import mercer_check
from svm_cvx.modelling import Formulation
from svm_cvx.paths import exact_path
from svm_cvx.solution import Solution

if TYPE_CHECKING:
    from svm_cvx.libsvm import read_libsvm_model, write_libsvm_model

__all__ = [
    "Certificate",
    "CrossCheck",
    "Formulation",
    "Gaussian",
    "InputError",
    "Laplacian",
    "Linear",
    "NotPSDError",
    "NotSeparableError",
    "Polynomial",
    "Precomputed",
    "SVMError",
    "Sigmoid",
    "Solution",
    "SolveError",
    "TooLargeError",
    "certify",
    "certify_estimator",
    "compare",
    "cross_check",
    "exact_path",
    "fit",
    "fit_path",
    "functional_margins",
    "geometric_margins",
    "hard_margin_primal",
    "kernel_dual",
    "mercer_check",
    "read_libsvm_model",
    "recover",
    "representer_primal",
    "soft_margin_primal",
    "training_set",
    "write_libsvm_model",
]


# Pickles of 0.1.0 name classes by the modules in which they then stood.
for _old, _new in {
    "differences": "comparison.differences",
    "mercer": "kernels.mercer",
    "predictors": "solution.predictors",
}.items():
    sys.modules[f"svm_cvx.{_old}"] = sys.modules[f"svm_cvx.{_new}"]


def __getattr__(name: str) -> Any:
    if name in ("read_libsvm_model", "write_libsvm_model"):  # the file readers load pandas
        return getattr(importlib.import_module("svm_cvx.libsvm"), name)
    if name in ("datasets", "estimators", "plot", "testing", "widgets"):
        return importlib.import_module(f"svm_cvx.{name}")
    raise AttributeError(f"module 'svm_cvx' has no attribute {name!r}")
