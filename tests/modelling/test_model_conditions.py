"""The certificate covers each field of the model: planted errors break it."""

import cvxpy as cp
import pytest
from problems import assert_close, blobs
from variants import hinge, signs

import svm_cvx as svm
from svm_cvx import recover
from svm_cvx.modelling.model import fields, loss, proved, roles

X, y = blobs(2, n=24)
X += 0.7
NEW = 2 * blobs(5, n=9)[0]
GAUSSIAN = svm.Gaussian(gamma=0.3)


def soft_margin(score, penalty, data=None, **more):
    data = data or svm.training_set(X, y)
    objective = penalty / 2 + cp.sum(cp.pos(1 - cp.multiply(data.y, score(data.X))))
    return svm.Formulation(data, cp.Minimize(objective), **more)


@pytest.mark.parametrize("method", ["solve", "fit"])
@pytest.mark.parametrize(
    ("wrong", "broken"),
    [
        (lambda s: {"b": -s.b}, "w and b|predictions"),
        (lambda s: {"b": s.b + 0.05}, "w and b|predictions"),
        (lambda s: {"w": 2 * s.w, "b": 2 * s.b}, "w and b|predictions"),
        (lambda s: {"beta": s.dual_coef}, "w and b|predictions"),  # which ignores the signs
        (lambda s: {"xi": s.slack[::-1]}, "slack"),
        (lambda s: {"xi": 1.1 * s.slack}, "slack"),
        (lambda s: {"alpha": 2 * s.alpha}, "alpha"),
    ],
)
def test_a_wrong_recover_breaks_the_certificate(wrong, broken, method):
    model = signs(X * [1, -1, 1], y)
    right, parts = model.solve(), (model.data, model.problem.objective, model.constraints)
    fine = {"w": right.w, "b": right.b, "alpha": right.alpha, "xi": right.slack}
    assert getattr(svm.Formulation(*parts, recover=lambda: fine), method)().certificate
    with pytest.raises(svm.SolveError) as caught:
        getattr(svm.Formulation(*parts, recover=lambda: wrong(right)), method)()
    assert any(name.removeprefix("model: ") in broken for name in caught.value.certificate.broken)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN])
@pytest.mark.parametrize(
    ("owner", "name", "spoil", "broken"),
    [
        (proved.ScoreProof, "intercept", lambda b: -b, "predictions"),
        (loss.Loss, "multipliers_on_f", lambda coef: 2 * coef, "alpha"),
        (recover, "xi_from_f", lambda xi: xi + 0.01, "slack"),
        (fields, "_fields", lambda f: f._replace(b=f.b + 0.01), "w and b"),
        (fields, "_fields", lambda f: f._replace(dual_coef=f.dual_coef[::-1]), "alpha"),
        (fields, "_fields", lambda f: f._replace(f=1.01 * f.f), "predictions"),
    ],
)
def test_a_slip_of_our_own_breaks_the_certificate(monkeypatch, owner, name, spoil, broken, kernel):
    right = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: spoil(right(*args)))
    with pytest.raises(svm.SolveError, match=f"model: {broken}"):
        hinge(X, y, kernel=kernel).solve()


def test_a_slip_in_a_slack_variable_breaks_the_certificate(monkeypatch):
    right = roles.Roles.least_slack
    monkeypatch.setattr(roles.Roles, "least_slack", lambda *args: right(*args) / 2)
    with pytest.raises(svm.SolveError, match="model: slack"):
        signs(X, y).solve()


def test_a_recover_may_choose_another_optimal_intercept():
    data, w, b = svm.training_set([[-1], [2]], [0, 1]), cp.Variable(1), cp.Variable()
    penalty = 10 * cp.sum_squares(w)  # w = 0.3, and any b in [−0.7, 0.4]
    chosen = soft_margin(lambda Z: Z @ w + b, penalty, data, recover=lambda: {"b": 0.25})
    assert chosen.solve().b == 0.25
    with pytest.raises(svm.SolveError, match="model: "):
        soft_margin(lambda Z: Z @ w + b, penalty, data, recover=lambda: {"b": 0.5}).solve()


def test_what_only_recover_gives_is_said_to_be_unchecked():
    w, b = cp.Variable(3), cp.Variable(name="b")
    score = lambda Z: Z / X.std(0) @ w + b  # noqa: E731
    model = soft_margin(score, cp.sum_squares(w), recover=lambda: {"w": w.value / X.std(0)})
    solution = model.solve()
    assert_close(solution.decision_function(NEW), score(NEW).value)
    assert "covered by no condition: b, w" in str(solution)
