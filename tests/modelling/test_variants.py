import math
from functools import partial

import cvxpy as cp
import pytest
from problems import LINE, TRIANGLE, assert_close, blobs
from variants import VARIANTS

import svm_cvx as svm
from svm_cvx import formulations as family

X, y = blobs()
X[:, 0] *= -1  # so that the free optimum has w₀ < 0


def signed_primal(X, y, C=1.0):
    primal = svm.soft_margin_primal(X, y, C=C)
    return primal.subject_to(sign=primal.variables["w"] >= 0)


def signed_dual(X, y, C=1.0):
    data = svm.training_set(X, y, C=C)
    alpha = cp.Variable(data.n_rows, name="alpha")
    w = cp.pos(data.X.T @ cp.multiply(data.y, alpha))
    constraints = {
        "balance": data.y @ alpha == 0,
        "nonnegative": alpha >= 0,
        "box": alpha <= data.C,
    }
    objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(w) / 2)
    return svm.Formulation(data, objective, constraints, recover=lambda: {"w": w.value})


def test_a_variant_has_its_own_w_and_multipliers():
    solution = signed_primal(X, y).solve()
    without = svm.soft_margin_primal(X[:, 1:], y).solve()
    assert_close(solution.w, [0, *without.w], 1e-7)
    assert solution.support.tolist() == without.support.tolist()
    assert solution.points().role.tolist() == without.points().role.tolist()
    assert_close(solution.slack, without.slack)
    assert (solution.predict(X) == without.predict(X[:, 1:])).all()
    textbook_w = solution.dual_coef @ X
    assert textbook_w[0] < -1
    assert_close(textbook_w + solution.multipliers["sign"], solution.w)


def test_the_parent_stays_as_it_was():
    parent = svm.soft_margin_primal(X, y)
    before = parent.solve().objective
    variant = parent.subject_to(sign=parent.variables["w"] >= 0).plus(b=parent.variables["b"] ** 2)
    assert variant.solve().objective > before + 1
    assert list(parent.constraints) == ["margin", "slack"]
    assert parent.solve().objective == before
    assert parent.problem.solve(cp.CLARABEL) == pytest.approx(before)


def test_a_constraint_with_no_rule_is_solved_checked_and_named():
    parent = svm.soft_margin_primal(X, y)
    loose = cp.PowCone3D(100, 100, parent.variables["w"][0], cp.Parameter(value=0.3))
    variant = parent.subject_to(loose=loose)
    solution, expected = variant.solve(), parent.solve()
    certificate = solution.certificate
    assert not certificate
    assert not certificate.broken
    assert (certificate.primal, certificate.dual) == (pytest.approx(expected.objective), -math.inf)
    assert "Verified from the statement: every constraint is met" in str(solution)
    assert "no rule for the dual of the constraint PowCone3D" in str(solution)
    for derive in variant.dual, variant.derivation:
        with pytest.raises(svm.InputError, match="no rule for the constraint PowCone3D"):
            derive()


@pytest.mark.parametrize("C", [1e-6, 0.01, 1, 1000])
def test_a_variant_and_its_hand_written_dual_compare(C):
    check = svm.compare(signed_primal(X, y, C), signed_dual(X, y, C))
    assert check, check
    assert not svm.compare(signed_primal(X, y, 1), svm.kernel_dual(X, y))


def test_two_optimal_intercepts_of_a_variant_pass():
    primal = svm.soft_margin_primal(*TRIANGLE, C=0.01)  # any b in [0.73, 0.8]
    b = primal.variables["b"]
    check = svm.compare(
        primal.subject_to(low=b <= 0.735), svm.kernel_dual(*TRIANGLE, C=0.01), primal
    )
    assert check, check
    assert "b is not unique" in check.differences["b"].reason
    assert not svm.compare(primal.subject_to(low=b <= 0.7), primal)


def test_added_terms():
    primal = svm.hard_margin_primal([[0], [1]], [0, 1])
    assert primal.plus(intercept=primal.variables["b"] ** 2 / 2).solve().objective == pytest.approx(
        2.5
    )
    dual = svm.kernel_dual(X, y, C=math.inf)
    ridge = dual.plus(ridge=-cp.sum_squares(dual.variables["alpha"]) / 4)
    assert svm.compare(ridge, family.squared_hinge_primal(X, y))


@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=2)])
@pytest.mark.parametrize(
    "name", sorted(set(family.__all__) - {"hard_margin_primal", "soft_margin_primal"})
)
@pytest.mark.sampled(14)
def test_a_variant_that_changes_nothing_predicts_as_its_parent(name, kernel):
    Z, labels = blobs(apart=4) if name == "hull_dual" else (X + 3, y)
    options = {} if name.startswith("l1") else {"kernel": kernel}
    options |= {"nu": 0.63} if name.startswith(("nu", "one")) else {}
    data = {"one": (Z,), "svr": (Z, Z[:, 0] ** 2)}.get(name[:3], (Z, labels))
    parent = getattr(family, name)(*data, **options)
    expected, solution = parent.solve(), parent.subject_to().solve()
    assert solution.objective == pytest.approx(expected.objective)
    assert_close(solution.decision_function(Z + 0.1), expected.decision_function(Z + 0.1), 1e-5)
    assert_close(solution.dual_coef, expected.dual_coef, 1e-4)
    assert solution.points().role.tolist() == expected.points().role.tolist()


def test_a_cone_constraint():
    data, radius = svm.training_set(*TRIANGLE), 0.3
    w, b = cp.Variable(2, name="w"), cp.Variable(name="b")
    robust = cp.multiply(data.y, data.X @ w + b) >= 1 + radius * cp.norm(w)
    solution = svm.Formulation(data, cp.Minimize(cp.sum_squares(w) / 2), {"margin": robust}).solve()
    assert solution.margin == pytest.approx(2 / math.sqrt(5) - radius)
    assert solution.certificate


@pytest.mark.parametrize("offset", [0, 1e3])
@pytest.mark.parametrize("scale", [1e-6, 1e3, 1e6])
@pytest.mark.parametrize("state", [svm.soft_margin_primal, svm.kernel_dual])
@pytest.mark.parametrize("data", [LINE, TRIANGLE, (X, y)])
@pytest.mark.sampled(5)
def test_a_variant_is_conditioned(state, scale, offset, data):
    parent = state((data[0] + offset) * scale, data[1])
    expected, same = parent.solve(), parent.subject_to().solve()
    assert (same.objective, same.b_interval) == (expected.objective, expected.b_interval)
    assert same.alpha.tolist() == expected.alpha.tolist()

    first = next(iter(parent.variables.values()))
    solution = parent.subject_to(idle=first <= 1e9).solve()
    assert solution.certificate
    assert solution.objective == pytest.approx(expected.objective, rel=1e-6, abs=0)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_binding_constraint_in_other_units(scale):
    expected = signed_primal(X, y).solve()
    solution = signed_primal((X + 1e4) * scale, y, C=scale**-2).solve()
    assert_close(solution.w * scale, expected.w)
    assert_close(solution.decision_function((X + 1e4) * scale), expected.decision_function(X))
    assert solution.points().role.tolist() == expected.points().role.tolist()


def test_an_addition_may_speak_of_beta():
    parent = family.squared_hinge_primal(X, y, kernel=svm.Gaussian(sigma=1))
    solution = parent.subject_to(cap=cp.abs(parent.variables["beta"]) <= 0.1).solve()
    assert solution.certificate
    assert abs(parent.variables["beta"].value).max() == pytest.approx(0.1)


def test_errors_name_the_constraint():
    primal = svm.soft_margin_primal(X, y)
    w = primal.variables["w"]
    with pytest.raises(svm.InputError, match="'sphere' does not make a convex"):
        primal.subject_to(sphere=cp.norm(w) >= 1)
    with pytest.raises(svm.InputError, match="term 'reward'"):
        primal.plus(reward=-cp.norm(w))
    with pytest.raises(svm.InputError, match="'margin' exists already"):
        primal.subject_to(margin=w >= 0)
    with pytest.raises(svm.InputError, match="'oops' is a bool"):
        primal.subject_to(oops=True)
    with pytest.raises(svm.InputError, match="Two different variables are named 'w'"):
        primal.subject_to(other=svm.soft_margin_primal(X, y).variables["w"] >= 0)
    with pytest.raises(svm.SolveError, match="infeasible: 'high' and 'low' cannot hold together"):
        primal.subject_to(high=w[0] >= 2, fine=w[1] >= 0, low=w[0] <= 1).solve()


def test_a_dual_needs_no_recover():
    stated = svm.kernel_dual(X, y)
    bare = svm.Formulation(stated.data, stated.problem.objective, stated.constraints)
    assert svm.compare(bare, svm.soft_margin_primal(X, y))
    assert_close(bare.solve().decision_function(X), stated.solve().decision_function(X))


def derived_dual(X, y, kernel):
    return VARIANTS["hinge"](X, y, kernel=kernel).dual()


@pytest.mark.parametrize(
    "state", [svm.kernel_dual, partial(family.nu_dual, nu=0.63), family.svr_dual, derived_dual]
)
@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=1)])
@pytest.mark.sampled(4)
def test_a_term_with_data_changes_the_formula_for_w_in_a_dual(state, kernel):
    dual = state(X, y, kernel=kernel)
    alpha = dual.variables["alpha"]
    star = dual.variables.get("alpha_star")
    coef = cp.multiply(dual.data.y, alpha) if star is None else alpha - star
    again = cp.quad_form(coef, dual.data.gram, assume_PSD=True)
    variant = dual.plus(again=-again)
    assert "again" in variant.derivation()
    changed = variant.solve()
    assert changed.certificate.ok
    tripled = state(X, y, kernel=3.0 * kernel).solve()  # ½βᵀKβ + βᵀKβ = ½βᵀ(3K)β
    assert changed.decision_function(X) == pytest.approx(tripled.decision_function(X), abs=1e-4)
    ridge = dual.plus(ridge=-1e-9 * cp.sum_squares(alpha)).solve()
    assert ridge.decision_function(X) == pytest.approx(dual.solve().decision_function(X), abs=1e-2)


@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=1)])
@pytest.mark.parametrize("state", [svm.kernel_dual, derived_dual])
@pytest.mark.sampled(3)
def test_a_constraint_is_dropped_or_replaced(state, kernel):
    dual = state(X, y, kernel=kernel)
    wider = dual.subject_to(box=None).subject_to(box=dual.variables["alpha"] <= 3)
    assert svm.compare(wider, svm.kernel_dual(X, y, C=3, kernel=kernel))
    assert svm.compare(dual.subject_to(balance=None), VARIANTS["no_intercept"](X, y, kernel=kernel))
    assert_close(wider.fit().decision_function(X), wider.solve().decision_function(X), 1e-5)
    assert list(dual.constraints) == ["balance", "nonnegative", "box"]
    with pytest.raises(svm.InputError, match=r"no constraint named 'bax'.* nonnegative, box"):
        dual.subject_to(bax=None)


def test_a_primal_needs_its_slack_constraint():
    primal = svm.soft_margin_primal(X, y)
    with pytest.raises(svm.SolveError, match="unbounded"):
        primal.subject_to(slack=None).solve()
