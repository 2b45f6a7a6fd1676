"""With nothing compiled, small fits run in the interpreter and give the same answers."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from svm_cvx.qp.engine import interpreter

FITS = """
import svm_cvx as svm
from sklearn.datasets import load_iris

X, y = load_iris(return_X_y=True)
models = [svm.estimators.SVC().fit(X, y), svm.estimators.NuSVC().fit(X, y)]
models += [svm.estimators.OneClassSVM().fit(X), svm.estimators.LinearSVC().fit(X, y)]
regression = svm.estimators.SVR().fit(X[::2], y[::2])
for kernel in svm.Gaussian(gamma=0.5), svm.Laplacian(0.5):
    models.append(svm.fit(X[50::2], y[50::2], C=100, kernel=kernel))
values = [model.decision_function(X).ravel().tolist() for model in models]
values.append(regression.predict(X).tolist())
"""


def test_the_first_fits_compile_nothing_and_give_the_same_answers(tmp_path, monkeypatch):
    script = "from svm_cvx.qp.engine import interpreter\ninterpreter.seconds_left = 100\n"
    run = subprocess.run(
        [sys.executable, "-W", "error", "-c", script + FITS + "print(values)"],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PATH": ""},
        capture_output=True,
        text=True,
    )
    assert (run.stderr, list(tmp_path.rglob("*.nb?"))) == ("", [])
    monkeypatch.setattr(interpreter, "seconds_left", 0)
    exec(FITS, compiled := {})
    first = np.concatenate(json.loads(run.stdout))
    assert first == pytest.approx(np.concatenate(compiled["values"]), abs=1e-9)
