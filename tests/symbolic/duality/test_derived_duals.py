"""The derived dual is the blackboard's, meets the primal, and leads back to it."""

import math
import warnings

import cvxpy as cp
import numpy as np
import pytest
from problems import assert_close, blobs, bundled
from statements import random_statement
from variants import ANY_KERNEL, VARIANTS, signs, targets

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx.modelling.formulation import route_of
from svm_cvx.symbolic.duality import rules
from svm_cvx.symbolic.expressions.evaluator import Evaluator

X, y = blobs(n=30)
X[:, 1] *= -1  # so that w ≥ 0 binds
GAUSSIAN = svm.Gaussian(gamma=0.3)


def plain_optimum(formulation):
    with warnings.catch_warnings(action="ignore"):
        formulation.problem.solve(cp.CLARABEL, ignore_dpp=True)
    return formulation.problem.solution.opt_val


def pairs():
    yield svm.hard_margin_primal(*blobs(apart=4)), svm.kernel_dual(*blobs(apart=4), C=math.inf)
    yield svm.soft_margin_primal(X, y, C=2), svm.kernel_dual(X, y, C=2)
    yield family.l1_primal(X, y), family.l1_dual(X, y)
    yield svm.representer_primal(X, y, kernel=GAUSSIAN), svm.kernel_dual(X, y, kernel=GAUSSIAN)
    for kernel in svm.Linear(), GAUSSIAN:
        for name, data, options in [
            ("nu", (X, y), {"nu": 0.7}),
            ("squared_hinge", (X, y), {"C": 2}),
            ("svr", (X, X[:, 0] ** 2), {"epsilon": 0.2}),
            ("one_class", (X + 3,), {"nu": 0.35}),
        ]:
            sides = (getattr(family, f"{name}_{side}") for side in ("primal", "dual"))
            yield tuple(state(*data, kernel=kernel, **options) for state in sides)


@pytest.mark.parametrize(("primal", "by_hand"), list(pairs()), ids=lambda f: f.name)
@pytest.mark.sampled(5)
def test_it_is_the_hand_written_dual(primal, by_hand):
    derived, rng = primal.dual(), np.random.default_rng(0)
    assert derived.variables.keys() == by_hand.variables.keys()
    assert derived.constraints.keys() == by_hand.constraints.keys()
    for name, variable in derived.variables.items():
        variable.value = by_hand.variables[name].value = rng.normal(size=variable.shape)
    assert derived.problem.objective.value == pytest.approx(by_hand.problem.objective.value)
    for name, constraint in derived.constraints.items():
        assert type(constraint) is type(by_hand.constraints[name])
        assert_close(constraint.expr.value, by_hand.constraints[name].expr.value, 1e-12)
    check = svm.compare(primal, by_hand, derived, by_hand.dual())
    assert check, check
    assert max(difference.distance for difference in check.differences.values()) < 1e-6


def every_variant():
    for name in VARIANTS:
        yield pytest.param(name, {}, id=name)
        if name in ANY_KERNEL:
            yield pytest.param(name, {"kernel": GAUSSIAN}, id=f"{name}-gaussian")


@pytest.mark.parametrize(("name", "kernel"), list(every_variant()))
@pytest.mark.sampled(3)
def test_every_variant_its_dual_and_that_ones_dual_agree(name, kernel):
    primal = VARIANTS[name](X, targets(name, X, y), **kernel)
    check = svm.compare(primal, primal.dual(), primal.dual().dual())
    assert check, check
    assert all(solution.certificate for solution in check.solutions.values())
    assert plain_optimum(primal) == pytest.approx(primal.solve().objective, rel=1e-6)


@pytest.mark.parametrize("standardise", [True, False], ids=["standardised", "raw"])
@pytest.mark.parametrize(("name", "kernel"), list(every_variant()))
@pytest.mark.sampled(5)
def test_every_variant_is_certified_on_breast_cancer(name, kernel, standardise):
    Z, labels = bundled("breast_cancer", standardise)
    if kernel:  # benchmarks/duals.py takes every row
        Z, labels = Z[::5], labels[::5]
        kernel = {"kernel": svm.Gaussian(gamma=1 / (Z.shape[1] * Z.var()))}
    primal = VARIANTS[name](Z, targets(name, Z, labels), **kernel)
    solution = primal.solve()
    assert solution.certificate
    assert plain_optimum(primal.dual()) == pytest.approx(solution.objective, rel=1e-6)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.sampled(2)
def test_strong_duality_of_random_statements(seed):
    primal = random_statement(seed)
    solution, dual = primal.solve(), primal.dual()
    assert solution.certificate
    assert plain_optimum(dual) == pytest.approx(solution.objective, rel=1e-6)
    assert np.allclose(dual.solve().decision_function(X), solution.decision_function(X), atol=1e-3)


def scaled(conjugate, factor):
    def wrong(step):
        step.weight = step.weight * factor
        conjugate(step)

    return wrong


@pytest.mark.parametrize("factor", [0.99, 1.01])
@pytest.mark.parametrize(
    ("atom", "name"),
    [
        ("maximum", "hinge"),
        ("sum_squares", "hinge"),
        ("square", "least_squares"),
        ("norm1", "elastic_net"),
        ("norm2", "robust"),
        ("logistic", "logistic"),
        ("exp", "exponential"),
        ("huber", "huber"),
        ("max", "crammer_singer"),
        ("abs", "universum"),
        ("sum_largest", "worst_three"),
    ],
)
@pytest.mark.sampled(2)
def test_a_wrong_rule_is_caught(monkeypatch, atom, name, factor):
    rule = rules.RULES[atom]
    monkeypatch.setitem(rules.RULES, atom, rule._replace(conjugate=scaled(rule.conjugate, factor)))
    primal = VARIANTS[name](X, y)
    assert not svm.compare(primal, primal.dual())


def test_the_formula_for_w_under_a_sign_constraint():
    primal = signs(X, y)
    dual = primal.dual()
    solution = dual.solve()
    assert list(dual.variables) == ["alpha"]
    assert_close(solution.w, np.maximum((solution.alpha * y) @ X, 0), 1e-9)
    assert solution.w[1] == 0 > ((solution.alpha * y) @ X)[1]

    stated = route_of(dual).problem
    derivation = stated.primal[1]
    w, formula = derivation.explicit_formula(derivation.lagrangian.description.variables[0])
    (alpha,) = stated.description.variables
    assert w.bare.name == "w"
    assert_close(Evaluator(stated.description).value(formula, {alpha: solution.alpha}), solution.w)


@pytest.mark.parametrize(
    "attribute",
    [{"nonneg": True}, {"nonpos": True}, {"bounds": [-0.1, np.array([np.inf, 0.2, 1])]}],
)
def test_attributes_are_constraints(attribute):
    data, w = svm.training_set(X, y), cp.Variable(3, name="w", **attribute)
    hinge = cp.sum(cp.pos(1 - cp.multiply(data.y, data.X @ w)))
    primal = svm.Formulation(data, cp.Minimize(cp.sum_squares(w) / 2 + hinge), {})
    assert svm.compare(primal, primal.dual(), primal.dual().dual())
    assert plain_optimum(primal.dual()) == pytest.approx(plain_optimum(primal), rel=1e-6)


@pytest.mark.parametrize("sign", [{}, {"nonneg": True}])
@pytest.mark.parametrize("state", [svm.soft_margin_primal, family.squared_hinge_primal])
def test_a_parameter_stays_a_parameter(state, sign):
    C = cp.Parameter(**sign)
    dual = state(X, y, C=C).dual()
    for C.value in 0.1, 3:
        expected = state(X, y, C=C.value).solve().objective
        assert dual.solve().objective == pytest.approx(expected)
        assert plain_optimum(dual) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", ["hinge", "squared_hinge", "least_squares", "logistic", "huber"])
def test_a_weight_of_zero(name):
    counts = np.arange(len(y)) % 3
    primal = VARIANTS[name](X, y, sample_weight=counts)
    expected = VARIANTS[name](X.repeat(counts, axis=0), y.repeat(counts)).solve()
    for formulation in primal, primal.dual():
        solution = formulation.solve()
        assert_close(solution.w, expected.w, 1e-5)
        assert not solution.alpha[counts == 0].any()


def test_solving_the_dual_leaves_the_primals_variables_alone():
    primal = family.nu_primal(X, y, nu=0.7)
    assert primal.dual().solve().certificate
    assert all(variable.value is None for variable in primal.variables.values())


def test_a_variant_of_a_derived_dual():
    dual = svm.soft_margin_primal(X, y).dual()
    tighter = dual.subject_to(cap=dual.variables["alpha"] <= 0.5)
    assert tighter.solve().objective == pytest.approx(svm.fit(X, y, C=0.5).objective)
    assert_close(tighter.solve().w, svm.fit(X, y, C=0.5).w)
