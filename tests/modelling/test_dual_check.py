"""A wrong simplification of the dual gives no certificate, from solve(), fit() or dual()."""

from dataclasses import replace

import cvxpy as cp
import pytest
from problems import blobs
from variants import hinge, signs

import svm_cvx as svm
from svm_cvx.core.certificate import Certificate
from svm_cvx.modelling.bounds import dual_check, weak_duality
from svm_cvx.symbolic import problem
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.expressions.terms import Expr

X, y = blobs(n=20, apart=1)
X[:, 1] *= -1  # so that w ≥ 0 binds


def with_dual(derivation, *, objective=None, constraints=None):
    dual = derivation.dual
    parts = dual.parts if objective is None else (("", objective),)
    own = dual.constraints if constraints is None else tuple(constraints)
    return replace(derivation, dual=Description(dual.sign, parts, own))


def without_balance(derivation):
    kept = (c for c in derivation.dual.constraints if c.name != "balance")
    return with_dual(derivation, constraints=kept)


def with_a_wider_box(derivation):
    wider = (
        replace(c, right=c.right * 1.01) if c.name == "box" else c
        for c in derivation.dual.constraints
    )
    return with_dual(derivation, constraints=wider)


def with_a_constant(derivation):
    return with_dual(derivation, objective=derivation.dual.objective + Expr.number(1e-3))


def with_a_wrong_substitution(derivation):
    return replace(derivation, removed={u: e * 1.0001 for u, e in derivation.removed.items()})


def plant(monkeypatch, mistake):
    right = problem.derive
    monkeypatch.setattr(problem, "derive", lambda *a, **k: mistake(right(*a, **k)))


MODELS = {
    "signs": signs,
    "gaussian": lambda X, y: hinge(X, y, kernel=svm.Gaussian(sigma=2)),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("method", "mistake"),
    [
        ("solve", with_a_constant),
        ("solve", with_a_wrong_substitution),
        ("fit", with_a_constant),
        ("fit", with_a_wrong_substitution),
        ("fit", without_balance),
        ("fit", with_a_wider_box),
    ],
)
@pytest.mark.sampled(5)
def test_a_wrong_simplification_is_caught(monkeypatch, model, method, mistake):
    optimum = MODELS[model](X, y).solve().objective
    plant(monkeypatch, mistake)
    with pytest.raises(svm.SolveError) as caught:
        getattr(MODELS[model](X, y), method)()
    certificate = caught.value.certificate
    assert "Lagrangian" in certificate.broken or certificate.dual <= 0  # as at α = 0
    assert certificate.dual <= optimum * (1 + 1e-9)  # what bound there is, is true


@pytest.mark.parametrize("mistake", [without_balance, with_a_wider_box, with_a_constant])
def test_a_wrong_dual_is_not_certified_as_the_dual(monkeypatch, mistake):
    plant(monkeypatch, mistake)
    dual = hinge(X, y).dual()
    monkeypatch.undo()
    with pytest.raises(svm.SolveError, match="primal's Lagrangian"):
        dual.solve()


@pytest.mark.parametrize("method", ["solve", "fit"])
def test_a_gap_alone_withholds_the_certificate(monkeypatch, method):
    def weaker(*arguments):
        point = dual_check.in_lagrangian(*arguments)
        return point._replace(value=0.999 * point.value)

    monkeypatch.setattr(weak_duality, "in_lagrangian", weaker)
    with pytest.raises(svm.SolveError) as caught:
        getattr(signs(X, y), method)()
    certificate = caught.value.certificate
    assert not certificate.broken
    assert certificate.gap == pytest.approx(1e-3, rel=1e-3)
    assert not certificate.ok


def test_a_weak_bound_under_a_huge_C_does_not_pass_for_an_optimum_of_zero(monkeypatch):
    def useless(*arguments):
        return dual_check.in_lagrangian(*arguments)._replace(value=0.0)

    monkeypatch.setattr(weak_duality, "in_lagrangian", useless)
    with pytest.raises(svm.SolveError):
        hinge(*blobs(n=10, apart=6), C=1e12).solve()


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
@pytest.mark.parametrize("method", ["solve", "fit"])
def test_an_optimum_of_zero_is_certified_on_a_scale_that_follows_the_data(method, size):
    data = svm.training_set([[2, 1, -1], [-3, 1, -1], [3, -1, 1], [-2, 0, -3]], [1, -1, 1, -1])
    f = data.function()
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X))))
    model = svm.Formulation(data, cp.Minimize(size * (cp.sum_squares(f.w - 1) / 2 + loss)), {})
    solution = getattr(model, method)()
    certificate = solution.certificate
    assert certificate.ok
    assert solution.w == pytest.approx([1, 1, 1], abs=1e-5)
    assert certificate.dual <= 0 <= certificate.primal
    if certificate.gap:
        assert size / 1000 <= certificate.scale <= 100 * size
        assert f"on the scale {certificate.scale:.3g}" in str(certificate)


def test_a_certificate_of_an_earlier_release_has_no_scale():
    old = object.__new__(Certificate)
    vars(old).update(primal=2.0, dual=1.0, rtol=1e-6, _conditions=(), notes=())
    assert (old.scale, old.gap, old.ok) == (0, 0.5, False)
