"""State, solve, see and prove support vector machines.

>>> import svm_cvx as svm
>>> X, y = [[0, 0], [-1, -2], [4, 0], [0, 2], [3, 3]], [-1, -1, 1, 1, 1]
>>> svm.cross_check(X, y, C=10).ok
True

The submodules `testing`, `plot`, `widgets`, `datasets` and `estimators` load when first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

from svm_cvx import formulations as formulations
from svm_cvx import recover
from svm_cvx.checks.candidate import certify
from svm_cvx.checks.comparison import CrossCheck, compare, cross_check
from svm_cvx.checks.estimator import certify_estimator
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.data import training_set
from svm_cvx.core.data.margins import functional_margins, geometric_margins
from svm_cvx.core.errors import (
    InputError,
    NotPSDError,
    NotSeparableError,
    SolveError,
    SVMError,
    TooLargeError,
)
from svm_cvx.core.kernels import Gaussian, Laplacian, Linear, Polynomial, Precomputed, Sigmoid
from svm_cvx.core.kernels.mercer import mercer_check
from svm_cvx.core.migration import register_old_paths
from svm_cvx.core.solution import Solution
from svm_cvx.formulations import (
    hard_margin_primal,
    kernel_dual,
    representer_primal,
    soft_margin_primal,
)
from svm_cvx.modelling import Formulation
from svm_cvx.modelling.cvxpy_problem import from_cvxpy
from svm_cvx.qp.engine import fit, fit_path
from svm_cvx.qp.path import exact_path

if TYPE_CHECKING:
    from svm_cvx import datasets as datasets
    from svm_cvx import estimators as estimators
    from svm_cvx import plot as plot
    from svm_cvx import testing as testing
    from svm_cvx import widgets as widgets
    from svm_cvx.estimators.model_files import read_libsvm_model, write_libsvm_model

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
    "from_cvxpy",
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

__version__ = "0.3.0"

register_old_paths()

if not TYPE_CHECKING:  # a type checker that saw this function would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name in ("read_libsvm_model", "write_libsvm_model"):  # these load scikit-learn
            return getattr(importlib.import_module("svm_cvx.estimators.model_files"), name)
        if name in ("datasets", "estimators", "plot", "testing", "widgets"):
            return importlib.import_module(f"svm_cvx.{name}")
        raise AttributeError(f"module 'svm_cvx' has no attribute {name!r}")
