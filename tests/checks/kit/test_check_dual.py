from functools import partial

import cvxpy as cp
import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx.checks.kit import trials
from svm_cvx.modelling.solvers import run
from svm_cvx.testing import check_dual


def covariance(X):
    """Between each feature and a sensitive attribute, here the sign of the centred first one."""
    z = np.sign(X[:, 0] - X[:, 0].mean())
    return (z - z.mean()) @ X / len(X)


def fair_primal(X, y, bound=0.5):
    primal = svm.soft_margin_primal(X, y)
    return primal.subject_to(fair=cp.abs(covariance(X) @ primal.variables["w"]) <= bound)


def bare_dual(X, y, penalty):
    alpha = cp.Variable(len(y), name="alpha")
    objective = cp.sum(alpha) - penalty(X.T @ cp.multiply(y, alpha))
    return cp.Problem(cp.Maximize(objective), [y @ alpha == 0, alpha >= 0, alpha <= 1])


def fair_dual(X, y, bound=0.5):
    mu = cp.Variable(name="mu")
    return bare_dual(
        X, y, lambda v: cp.sum_squares(v - mu * covariance(X)) / 2 + bound * cp.abs(mu)
    )


def signed_primal(X, y):
    primal = svm.soft_margin_primal(X, y)
    return primal.subject_to(sign=primal.variables["w"] >= 0)


def signed_dual(X, y):
    return bare_dual(X, y, lambda v: cp.sum_squares(cp.pos(v)) / 2)


def robust_primal(X, y):
    w, b = cp.Variable(X.shape[1], name="w"), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b) + 0.1 * cp.norm(w)))
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss))


def robust_dual(X, y):
    alpha = cp.Variable(len(y), name="alpha")
    length = cp.pos(cp.norm(X.T @ cp.multiply(y, alpha)) - 0.1 * cp.sum(alpha))
    objective = cp.Maximize(cp.sum(alpha) - cp.square(length) / 2)
    return cp.Problem(objective, [y @ alpha == 0, alpha >= 0, alpha <= 1])


def textbook_w(X, y, values):
    return X.T @ (y * values["alpha"])


@pytest.mark.parametrize(
    ("primal", "dual", "w"),
    [
        (svm.soft_margin_primal, svm.kernel_dual, textbook_w),
        (svm.hard_margin_primal, partial(svm.kernel_dual, C=np.inf), textbook_w),
        (svm.hard_margin_primal, family.hull_dual, None),
        (family.nu_primal, family.nu_dual, textbook_w),
        (family.l1_primal, family.l1_dual, None),
        (fair_primal, fair_dual, lambda X, y, v: textbook_w(X, y, v) - v["mu"] * covariance(X)),
        (signed_primal, signed_dual, lambda X, y, v: np.maximum(textbook_w(X, y, v), 0)),
        (robust_primal, robust_dual, None),
    ],
)
@pytest.mark.sampled(2)
def test_right_duals_agree(primal, dual, w):
    check = check_dual(primal, dual, w=w, trials=25)
    assert check.verdict == "agrees", check
    assert check
    assert check.counterexample is None


@pytest.mark.parametrize(
    ("primal", "dual"),
    [
        (fair_primal, svm.kernel_dual),
        (fair_primal, partial(fair_dual, bound=0.51)),
        (signed_primal, partial(bare_dual, penalty=lambda v: cp.sum_squares(cp.neg(v)) / 2)),
        (svm.soft_margin_primal, partial(bare_dual, penalty=cp.sum_squares)),
    ],
)
@pytest.mark.sampled(2)
def test_wrong_duals_get_a_small_counterexample(primal, dual):
    check = check_dual(primal, dual)
    assert check.verdict == "disagrees"
    assert not check
    X, y = check.counterexample
    assert len(y) <= 4
    values = [getattr(p, "problem", p).solve(cp.CLARABEL) for p in (primal(X, y), dual(X, y))]
    assert values[0] != pytest.approx(values[1], rel=1e-6)


@pytest.mark.parametrize(
    ("primal", "dual"),
    [
        (signed_primal, signed_dual),
        (robust_primal, robust_dual),
        (family.l1_primal, family.l1_dual),
    ],
)
@pytest.mark.sampled(2)
def test_the_textbook_w_is_wrong_for_variants(primal, dual):
    check = check_dual(primal, dual, w=textbook_w)
    assert check.verdict == "disagrees"
    assert "the formula gives" in str(check)


def test_a_constraint_that_never_binds_is_inconclusive():
    check = check_dual(partial(fair_primal, bound=1e3), svm.kernel_dual, trials=10)
    assert (check.verdict, check.never_bound, bool(check)) == ("inconclusive", ("fair",), False)


def test_the_callers_generator_and_seed():
    def increasing(rng):
        y = np.repeat([-1, 1], 10)
        return rng.normal(size=(20, 1)) + y[:, None], y

    assert check_dual(
        signed_primal, svm.kernel_dual, trials=5, generator=increasing
    ).never_bound == ("sign",)
    first, again, other = (str(check_dual(fair_primal, svm.kernel_dual, seed=s)) for s in (1, 1, 2))
    assert first == again != other
    with pytest.raises(svm.InputError, match="not Solution"):
        check_dual(lambda X, y: svm.kernel_dual(X, y).solve(), svm.kernel_dual)


def boxed_dual(box):
    def dual(X, y, C=1.0):
        alpha = cp.Variable(len(y), name="alpha")
        objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(X.T @ cp.multiply(y, alpha)) / 2)
        return cp.Problem(objective, [y @ alpha == 0, alpha >= 0, alpha <= box(C)])

    return dual


@pytest.mark.parametrize("box", [lambda C: 1 / C, lambda C: C**2, lambda C: 1])
@pytest.mark.sampled(2)
def test_C_is_varied_and_the_derived_dual_is_shown(box):
    check = check_dual(svm.soft_margin_primal, boxed_dual(box))
    assert check.verdict == "disagrees"
    assert f"C={check.keywords['C']:g}" in check.reason
    for shown in str(check), check._repr_html_():
        yours, derived = shown.split("Your dual")[1].split("Derived from your primal")
        assert r"\le C" in derived
        assert r"\le C" not in yours
    assert check_dual(partial(svm.soft_margin_primal, C=1.0), boxed_dual(box), trials=10)


def test_any_shared_keyword_is_varied():
    def deaf(X, y, bound=0.5):
        return fair_dual(X, y)

    assert list(check_dual(fair_primal, deaf).keywords) == ["bound"]


def test_a_derived_dual_agrees():
    assert check_dual(signed_primal, lambda X, y: signed_primal(X, y).dual(), trials=15)


def test_trials_without_a_verdict_are_counted(monkeypatch):
    hard = check_dual(svm.hard_margin_primal, partial(svm.kernel_dual, C=np.inf), trials=20)
    assert "had no finite optimum" in hard.reason

    def mostly_failing(problem, *arguments):
        return run(problem, *arguments) if problem.size_metrics.max_data_dimension < 9 else "error"

    monkeypatch.setattr(trials, "run", mostly_failing)
    check = check_dual(
        partial(bare_dual, penalty=cp.sum_squares), partial(bare_dual, penalty=cp.sum_squares)
    )
    assert check.verdict == "inconclusive"
    assert f"{check.unsolved} could not be solved" in check.reason
    assert check.unsolved > 25


def test_formulations_without_data():
    def bare(build, **options):
        return lambda X, y: svm.from_cvxpy(build(X, y, **options))

    primal = bare(robust_primal)
    assert check_dual(primal, bare(robust_dual), trials=5)
    assert check_dual(primal, lambda X, y: primal(X, y).dual(), trials=5)
    wrong = check_dual(primal, bare(bare_dual, penalty=cp.sum_squares), trials=5)
    assert wrong.verdict == "disagrees"
    assert "Derived from your primal" in str(wrong)
    with pytest.raises(svm.InputError, match="pass data="):
        svm.testing.assert_optimal(primal(*svm.datasets.overlapping(6)), w=[1, 1])
