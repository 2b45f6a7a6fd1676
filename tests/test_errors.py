"""Failures that explain themselves."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from problems import LINE, SOFT, TRIANGLE, blobs, ways_to_state
from scipy import sparse

import svm_cvx as svm

X, y = TRIANGLE


def with_entry(value):
    return [[0, 0], [1, value], [2, 2], [3, 3], [4, 4]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": with_entry(np.nan)}, r"non-finite value \(nan\) in row 1, column 1"),
        ({"X": sparse.csr_array(with_entry(np.inf))}, r"non-finite value \(inf\) in row 1"),
        ({"X": with_entry("tall")}, "text.*tall"),
        ({"X": pd.DataFrame(with_entry(pd.NA))}, "missing value"),
        ({"X": with_entry(1j)}, "real numbers"),
        ({"X": np.ma.masked_equal(X, 4)}, "masked"),
        ({"X": [[0], [1, 2], [3], [4], [5]]}, "differ in length"),
        ({"X": [0, 1, 2, 3, 4]}, r"shape \(5,\)"),
        ({"X": np.zeros((5, 0))}, "empty"),
        ({"X": X * 1e200}, "overflows"),
        ({"y": y[:4]}, "5 rows"),
        ({"y": [1] * 5}, "one class"),
        ({"y": list("abcab")}, r"3 classes \(a, b, c\)"),
        ({"y": [0, 0, 1, 1, np.nan]}, "missing.*row 4"),
        ({"y": ["a", "a", np.nan, np.nan, np.nan]}, "missing.*row 2"),
        ({"y": pd.array(["a", "b", None, "a", "b"])}, "missing.*row 2"),
        ({"y": [1, 1, "1", "1", "1"]}, "cannot be sorted"),
        ({"C": 0}, "C is 0"),
        ({"C": math.nan}, "C is nan"),
        ({"C": "1"}, "C is '1'"),
        ({"C": [1, 2]}, "C is"),
        ({"C": 1e300, "sample_weight": [1e300] * 5}, "range of float64"),
        ({"sample_weight": [1, 1, -2, 1, 1]}, r"negative \(-2\) in row 2"),
        ({"sample_weight": [1, 1]}, "one entry per row"),
        ({"sample_weight": [0, 0, 1, 1, 1]}, "class -1 has weight 0"),
        ({"kernel": "rbf"}, "kernel object"),
        ({"kernel": svm.Linear}, "kernel object"),
        ({"kernel": svm.Precomputed()}, r"square.*\(5, 2\)"),
        ({"kernel": lambda X, Z: X}, "one real number per pair"),
        ({"kernel": lambda X, Z: np.triu(X @ Z.T + 1)}, "not symmetric"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(svm.InputError, match=message):
        svm.kernel_dual(**{"X": X, "y": y} | arguments).solve()


def test_bad_input_at_prediction():
    frame = pd.DataFrame(X, columns=["a", "b"])
    solution = svm.kernel_dual(frame, y).solve()
    with pytest.raises(svm.InputError, match="3 features; the model was trained on 2"):
        solution.predict([[1, 2, 3]])
    with pytest.raises(svm.InputError, match="trained on a, b"):
        solution.predict(frame[["b", "a"]])
    with pytest.raises(svm.InputError, match="each of the 5 training rows"):
        svm.kernel_dual(X @ X.T, y, kernel=svm.Precomputed()).solve().predict(X)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        LINE,
        ([[0, 0], [2, 0], [1, 0], [1, 1]], [-1, -1, 1, 1]),  # the hulls only touch
        ([[0, 1e-10], [-2, -1], [-1, 0], [2, 0], [1, 3]], y),
        (LINE[0] * 1e-6, LINE[1]),
        (LINE[0] + 1.7e9, LINE[1]),
        (blobs(n=1000, d=4, apart=2.6)[0] * [1e-5, 1, 1e5, 1], blobs(n=1000, d=4)[1]),
    ],
)
def test_no_hard_margin_comes_with_a_point_in_both_hulls(X, y):
    X, y = np.array(X), np.array(y)
    for state in ways_to_state(X, y, math.inf):
        with pytest.raises(svm.NotSeparableError, match="finite C") as caught:
            state().solve()
        error = pickle.loads(pickle.dumps(caught.value))
        assert error.weights.min() >= 0
        for side in y < 0, y > 0:
            assert error.weights[side].sum() == pytest.approx(1)
            miss = np.abs(error.weights[side] @ X[side] - error.point)
            assert (miss <= 1e-12 * np.abs(X).max(axis=0)).all()


@pytest.mark.parametrize("kernel", [svm.Polynomial(2), lambda X, Z: (X @ Z.T + 1) ** 2])
def test_no_hard_margin_in_feature_space(kernel):
    X, y = blobs(d=2)
    with pytest.raises(svm.NotSeparableError, match="in feature space") as caught:
        svm.kernel_dual(X, y, C=math.inf, kernel=kernel).solve()
    signed = y * caught.value.weights
    assert abs(signed @ kernel(X, X) @ signed) < 1e-12
    assert caught.value.point is None


def test_distinct_points_are_never_called_inseparable_under_a_gaussian():
    X, y = blobs(d=1)
    with pytest.raises(svm.SolveError):  # a margin exists, but far below float64
        svm.kernel_dual(X, y, C=math.inf, kernel=svm.Gaussian(sigma=100)).solve()


@pytest.mark.parametrize("state", SOFT[1:])
@pytest.mark.parametrize("kernel", [svm.Sigmoid(1, 0), 1e-12 * svm.Sigmoid(1, 0)])
def test_an_invalid_kernel_comes_with_its_witness(state, kernel):
    X, y = blobs()
    with pytest.raises(svm.NotPSDError) as caught:
        state(X, y, kernel=kernel)
    z = pickle.loads(pickle.dumps(caught.value)).witness
    assert z @ kernel(X, X) @ z < 0
    assert abs(z.sum()) < 1e-9  # a direction in which the dual may move


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_limits_refuse_before_the_memory_is_taken():
    script = """
import resource, numpy as np, pytest, svm_cvx as svm
X, y = np.random.default_rng(0).normal(size=(60_000, 30)), np.arange(60_000) % 2
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 150 * 2**20,) * 2)
gaussian = svm.Gaussian(sigma=1)
for call, advice in [
    (lambda: svm.kernel_dual(X[:5001], y[:5001], kernel=gaussian).solve(), "5,000 rows. Use"),
    (lambda: svm.cross_check(X, y, kernel=gaussian), "svm_cvx.fit"),
    (lambda: svm.representer_primal(X, y), "soft_margin_primal"),
    (lambda: svm.formulations.svr_primal(X, y, kernel=gaussian).solve(), "s fit"),
    (lambda: svm.mercer_check(gaussian, X), "sample"),
    (lambda: svm.Polynomial(3).feature_map(X), "kernel_dual"),
    (lambda: svm.Polynomial(500).feature_map(X[:1]), "kernel_dual"),
]:
    with pytest.raises(svm.TooLargeError, match=advice):
        call()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_gaussian_margin_narrower_than_float64_is_refused_at_once():
    X, y = blobs(n=1500, d=2, apart=0)
    with pytest.raises(svm.SolveError, match="nearer in feature space than float64"):
        svm.fit(X, y, C=math.inf, kernel=svm.Gaussian(sigma=1))
