"""The path's own α is the optimum between its breakpoints, as independent fits find it."""

import math
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import blobs

import svm_cvx as svm
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.path import exact

KERNELS = [svm.Linear(), svm.Polynomial(2, coef0=1), svm.Gaussian(gamma=1), svm.Laplacian(0.5)]


def assert_is_the_path(X, y, monkeypatch, most=12, **options):
    path = svm.exact_path(X, y, **options)
    assert path.limit == math.inf
    Cs = path.breakpoints if len(path.breakpoints) else np.ones(1)
    assert (np.diff(Cs) > 0).all()
    ends = np.concatenate([[Cs[0] / 30], Cs, [3 * Cs[-1]]])
    changes = path.changes()
    for k in np.unique(np.linspace(0, len(Cs), most).astype(int)):
        inside = ends[k] + np.array([0.1, 0.9]) * (ends[k + 1] - ends[k])
        with monkeypatch.context() as patch:  # so that nothing mends a wrong α
            patch.setattr(Model, "refine", None)
            patch.setattr(exact, "_TOL", 1e-6)
            patch.setattr(exact, "_fitted", None)
            found = [path.at(C) for C in (*inside, ends[k + 1])]
        fitted = svm.fit(X, y, C=inside[0], tol=1e-6, **options)
        assert found[0].objective == pytest.approx(fitted.objective, rel=1e-6)
        assert found[0].points().role.equals(found[1].points().role)
        ahead = changes[ends[k + 1] == changes.C]
        assert found[1].points().role[ahead.row].tolist() == ahead.before.tolist()
    return path


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.sampled(10)
def test_ties_repeats_and_unequal_classes_on_a_grid(kernel, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1 - seed % 2, 2, size=(8 + 5 * seed, 2))
    y = np.append([0, 1], X[2:].sum(axis=1) + rng.normal(size=len(X) - 2) > seed % 3)
    weights = None if seed < 3 else np.append([1, 1], rng.choice([0, 0.5, 1, 2], len(X) - 2))
    assert_is_the_path(X, y, monkeypatch, kernel=kernel, sample_weight=weights)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_points_in_general_position(kernel, monkeypatch):
    X, y = blobs(1, n=60, d=3)
    assert len(assert_is_the_path(X + 3, y, monkeypatch, kernel=kernel).breakpoints) > 20


def with_near_copies(seed, distance):
    """Some rows get one or more near copies, which for odd seeds may be of the other class."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(4, 20), rng.integers(1, 4)
    X, y = rng.normal(size=(n, d)), np.append([0, 1], rng.integers(0, 2, n - 2))
    j = rng.integers(0, n, rng.integers(1, n + 1))
    copies = X[j] + distance * rng.normal(size=(len(j), d))
    return np.vstack([X, copies]), np.append(y, y[j] ^ (rng.random(len(j)) < 0.2 * (seed % 2)))


@pytest.mark.filterwarnings("ignore:Past C")
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("digits", range(3, 15))
@pytest.mark.sampled(4)
def test_rows_that_nearly_coincide(kernel, digits, monkeypatch):
    monkeypatch.setattr(exact, "_TOL", 1e-6)
    for seed in range(int(os.environ.get("SVM_CVX_SEEDS", 3))):
        X, y = with_near_copies(100 * seed + digits + seed % 2, 10.0**-digits)
        path = svm.exact_path(X, y, kernel=kernel)
        assert path.limit > 1e4
        for C in 1e-3, 0.3, 1, 30:
            with monkeypatch.context() as patch:  # so that nothing mends a wrong α
                patch.setattr(Model, "refine", None)
                objective = path.at(C).objective
            fitted = svm.fit(X, y, C=C, kernel=kernel, tol=1e-7)
            assert objective == pytest.approx(fitted.objective, rel=1e-6)


def test_a_path_by_hand_with_a_stretch_without_free_support_vectors():
    path = pickle.loads(pickle.dumps(svm.exact_path([[0], [1], [3], [4]], [0, 0, 1, 1])))
    assert path.breakpoints == pytest.approx([1 / 12, 1 / 4, 1 / 2])
    assert path.changes().row.tolist() == [0, 3, 0, 3, 1, 2]
    assert path.at(0.4).b_interval == pytest.approx((-1.8, -1.4))
    assert path.at(math.inf).w == pytest.approx([1])


def test_where_rounding_ends_the_path_it_says_so():
    X, y = blobs(2, n=60, d=1)
    with pytest.warns(UserWarning, match="cannot follow"):
        path = svm.exact_path(X, y, kernel=svm.Gaussian(gamma=0.05))
    assert 1e4 < path.limit < math.inf


def test_too_many_rows_are_refused():
    with pytest.raises(svm.TooLargeError, match="1,000 rows"):
        svm.exact_path(*blobs(0, n=1002))


@pytest.mark.skipif("SVM_CVX_DATA" not in os.environ, reason="needs the public data sets")
@pytest.mark.parametrize("gamma", [5, 1, 0.1])
@pytest.mark.sampled(2)
def test_the_mixture_data_of_hastie_and_others(gamma):
    table = pd.read_csv(Path(os.environ["SVM_CVX_DATA"]) / "esl_mixture.csv")
    X, y, kernel = table.iloc[:, :2].to_numpy(), table.iloc[:, -1], svm.Gaussian(gamma=gamma)
    with warnings.catch_warnings(action="ignore"):
        path = svm.exact_path(X, y, kernel=kernel)
    assert path.limit > 1e4
    for C in 0.03, 2, 1e4:
        fitted = svm.fit(X, y, C=C, kernel=kernel, tol=1e-7)
        assert path.at(C).alpha == pytest.approx(fitted.alpha, abs=1e-5 * C)


def test_the_start_of_a_path_with_a_small_class_and_a_nearly_singular_gram_matrix():
    rng = np.random.default_rng(1)
    for kernel in svm.Laplacian(1), svm.Gaussian(gamma=0.5):
        X, y = rng.normal(size=(60, 1)), np.arange(60) < 9
        with warnings.catch_warnings(action="ignore"):
            path = svm.exact_path(X, y, kernel=kernel)
        assert path.breakpoints[0] > 1e-3
