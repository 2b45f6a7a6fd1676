"""On sparse rows, the search for a point in both hulls first sets aside those that cannot help."""

import math

import numpy as np
import pytest
from problems import documents
from scipy import optimize, sparse

import svm_cvx as svm
from svm_cvx.qp import separability


def can_be_met(X, low, high):
    """Whether some hyperplane has low ≤ f ≤ high on every row, by linear programming."""
    rows = optimize.LinearConstraint(np.column_stack([X, np.ones(len(X))]), low, high)
    return optimize.milp(
        np.zeros(X.shape[1] + 1), constraints=rows, bounds=(-np.inf, np.inf)
    ).success


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_verdict_is_linear_programmings(task, monkeypatch):
    monkeypatch.setattr("svm_cvx.qp.spaces._SMALL", 0)  # so that small data stays sparse
    verdicts = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.choice([0, 1, -1, 2], size=(16, 14), p=[0.79, 0.1, 0.06, 0.05]).astype(float)
        if task == "classification":
            y = np.arange(16) % 2
            expected = can_be_met(X, np.where(y, 1, -np.inf), np.where(y, np.inf, -1))
            model = svm.hard_margin_primal(sparse.csr_array(X), y)
        else:
            y = rng.normal(size=16)
            expected = can_be_met(X, y - 0.6, y + 0.6)
            model = svm.formulations.svr_primal(sparse.csr_array(X), y, C=math.inf, epsilon=0.6)
        if expected:
            assert model.fit().certificate.ok
        else:
            with pytest.raises(svm.SVMError, match=r"^No (hard margin|function)"):
                model.fit()
        verdicts.append(expected)
    assert 8 <= sum(verdicts) <= 32


def test_text_is_separable_unless_a_document_has_both_labels():
    X, y = documents(1200)
    solution = svm.fit(X, y, C=math.inf)
    assert solution.points()["functional_margin"].min() == pytest.approx(1)
    with pytest.raises(svm.NotSeparableError) as raised:
        svm.fit(X[np.append(np.arange(1200), 7)], np.append(y, ~y[7]), C=math.inf)
    assert np.flatnonzero(raised.value.weights).tolist() == [7, 1200]


def test_the_search_ends_with_the_time_limit(monkeypatch):
    rng, rounds, whitened = np.random.default_rng(0), [], separability._whitened
    monkeypatch.setattr(separability, "_whitened", lambda *a: rounds.append(a) or whitened(*a))
    X, y = rng.normal(size=(1500, 250)), rng.random(1500) < 0.5
    with pytest.raises(svm.SolveError, match="time limit"):
        svm.fit(X, y, C=math.inf, time_limit=0)
    assert len(rounds) == 1
