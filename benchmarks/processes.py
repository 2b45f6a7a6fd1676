"""Measurements that need a process of their own: peak memory, compiling and importing."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import timed

import svm_cvx as svm

_SMALL_FITS = """
import time
from sklearn.datasets import load_iris
from svm_cvx.estimators import SVC, NuSVC
X, y = load_iris(return_X_y=True)
began = time.perf_counter()
SVC().fit(X, y), NuSVC().fit(X, y)
print(time.perf_counter() - began)
"""

_LARGE_FITS = """
import time, numpy as np, svm_cvx as svm
X = np.random.default_rng(0).normal(size=(4000, 30))
began = time.perf_counter()
for d in 3, 30:
    svm.fit(X[:, :d], X[:, 0] > X[:, 1] * X[:, 2], C=100, kernel=svm.Gaussian(gamma=0.3 / d))
print(time.perf_counter() - began)
"""


def skin(suite):
    """Return the rows, seconds, gap and peak bytes of a Gaussian fit."""
    X, y = suite.load("skin")
    run = timed(lambda: svm.fit(X, y, kernel=svm.Gaussian(gamma=1 / 3), progress=False))
    return len(y), run.seconds, run.result.certificate.gap, _peak_bytes()


def tall(rows, features):
    """Return the same for a linear fit on overlapping classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    y = X @ rng.normal(size=features) + 0.5 * features**0.5 * rng.normal(size=rows) > 0
    run = timed(lambda: svm.fit(X, y, progress=False))
    return rows, run.seconds, run.result.certificate.gap, _peak_bytes()


def first_fits():
    """Return the seconds of small fits and of large ones, with Numba's disk cache empty.

    The third number is for the large fits again, once it is full.
    """
    with tempfile.TemporaryDirectory() as cache:
        scripts = _SMALL_FITS, _LARGE_FITS, _LARGE_FITS
        return [_python(script, NUMBA_CACHE_DIR=cache) for script in scripts]


def extra_import_seconds():
    """Return what importing svm_cvx takes once CVXPY is loaded."""
    script = "import time, cvxpy; t = time.time(); import svm_cvx; print(time.time() - t)"
    return min(_python(script) for _ in range(3))


def _python(script, **environment):
    return float(
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    )


def _peak_bytes():
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
