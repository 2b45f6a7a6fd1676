"""When `solve()` certifies nothing, its error gives the likely cause."""

import cvxpy as cp
import numpy as np
import pytest
from problems import blobs
from variants import hinge

import svm_cvx as svm
from svm_cvx.modelling.model import conditions

x = cp.Variable(2)


def message(objective, *constraints, **options):
    with pytest.raises(svm.SolveError) as caught:
        svm.from_cvxpy(cp.Problem(cp.Minimize(objective), list(constraints))).solve(**options)
    return str(caught.value)


GAPS = {
    "exponential": (cp.exp(-x[0]), cp.quad_over_lin(x[0], x[1]) <= 0),
    "semidefinite": (x[1], cp.bmat([[x[1] + 1, 0, 0], [0, x[0], x[1]], [0, x[1], 0]]) >> 0),
    "second-order": (cp.pos(1 - x[0]), cp.norm(x) <= x[1]),
}


@pytest.mark.parametrize("name", GAPS)
def test_a_duality_gap_is_named(name):
    text = message(*GAPS[name])
    assert text.count("Slater's condition") == text.count("duality gap") == 1
    assert "unbounded" not in text
    assert "Scale the data" not in text


def test_a_solver_stopped_early_is_no_duality_gap():
    text = message(cp.sum(cp.exp(x)) + x[0], cp.norm(x - 3) <= 1, max_iter=1)
    assert "Slater" not in text
    assert "float64" not in text


def minimax_errors(degree):
    t = np.linspace(0, 1, 40)
    return np.vander(t, degree + 1) @ cp.Variable(degree + 1) - np.exp(t)


def test_an_optimum_far_below_its_terms_is_certified():
    errors = minimax_errors(6)
    solution = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.norm_inf(errors)))).solve()
    assert solution.certificate.scale == 0
    # By Chebyshev's theorem, the best fit's largest error alternates in sign at 8 points.
    peaks = errors.value[np.abs(errors.value) > (1 - 1e-5) * solution.objective]
    assert np.count_nonzero(np.diff(np.sign(peaks))) == 7


def test_an_optimum_that_float64_cannot_resolve():
    model = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.norm_inf(minimax_errors(7)))))
    with pytest.raises(svm.SolveError, match="cannot give a relative gap of 1e-06") as caught:
        model.solve()
    assert 0 < caught.value.solution.certificate.gap < 1e-4


@pytest.mark.parametrize("method", ["solve", "fit"])
def test_a_broken_model_is_spelled_out_with_no_advice_on_scaling(method, monkeypatch):
    monkeypatch.setattr(conditions, "_slack_error", lambda *_: 1.0)
    with pytest.raises(svm.SolveError, match=r"model: slack \(ξ is the least") as caught:
        getattr(hinge(*blobs(n=10), 1.0), method)()
    assert "Standardise" not in str(caught.value)
