"""Figures. Each takes `ax`, returns it and never calls `show`.

Where a figure takes a `Solution`, it also takes a fitted SVM, or a pipeline or a search that ends
in one. A figure of several panels takes and returns that many axes. Legends go under the axes,
so make your own figures with `layout="compressed"`.
"""

from svm_cvx.plot.concepts import lift, losses, spectrum
from svm_cvx.plot.decision import boundary, primal_dual, tube
from svm_cvx.plot.geometry import hulls
from svm_cvx.plot.optimality import intercept, staircase, weights
from svm_cvx.plot.sequences import bounds, path
from svm_cvx.plot.tuning import breakpoints, search

__all__ = [
    "boundary",
    "bounds",
    "breakpoints",
    "hulls",
    "intercept",
    "lift",
    "losses",
    "path",
    "primal_dual",
    "search",
    "spectrum",
    "staircase",
    "tube",
    "weights",
]
