"""The hints of `check_dual`. benchmarks/hints.py tries every planted mistake in every spelling."""

import pickle
import re
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from planted_duals import BALANCE, SPELLINGS, USUAL, VARIANTS, Dual, planted

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx.testing import check_dual

PLANTED = list(planted())
# Each kind of mistake once, in a variant that the seed picks.
SHUFFLED = [PLANTED[k] for k in np.random.default_rng(0).permutation(len(PLANTED))]
CHOSEN = list({words[0]: (name, *rest, words) for name, *rest, words in SHUFFLED}.values())


@pytest.mark.parametrize("number", range(len(CHOSEN)), ids=[case[0] for case in CHOSEN])
@pytest.mark.sampled(3)
def test_a_planted_mistake_is_named(number):
    _, primal, dual, words = CHOSEN[number]
    check = check_dual(primal, dual.spelt(SPELLINGS[number % len(SPELLINGS)]), reveal=False)
    assert all(word in check.hint for word in words), check.hint
    assert check.hint in str(check)
    assert not re.search(r"[=≤≥Σ]", check.hint)


@pytest.mark.parametrize(("number", "variant"), list(enumerate(VARIANTS)))
def test_the_duals_are_right_before_a_mistake_is_planted(number, variant):
    primal, dual, _ = VARIANTS[variant]
    check = check_dual(primal, dual.spelt(SPELLINGS[number % len(SPELLINGS)]), trials=3)
    assert check.verdict != "disagrees"
    assert check.hint == ""


def svr_dual(X, y, top=1.0, epsilon=0.1):
    """In one variable, α − α*, where the derived dual has two."""
    beta = cp.Variable(len(y))
    value = y @ beta - epsilon * cp.norm1(beta) - cp.sum_squares(X.T @ beta) / 2
    return cp.Problem(cp.Maximize(value), [cp.sum(beta) == 0, cp.norm_inf(beta) <= top])


def regression(rng):
    X = rng.normal(size=(8, 2))
    return X, X @ [1, -2] + rng.normal(size=8)


def test_a_regression_in_other_variables():
    check = check_dual(family.svr_primal, partial(svr_dual, top=2), generator=regression)
    assert re.match("A bound is wrong.* xi and .* xi_star", check.hint)


def test_a_regression_is_tried_on_real_targets():
    assert check_dual(family.svr_primal, lambda X, y: svr_dual(X, np.sign(y))).counterexample
    assert check_dual(family.svr_primal, svr_dual, trials=3).verdict != "disagrees"


def test_a_missing_tube_is_not_called_a_wrong_sign():
    hint = check_dual(family.svr_primal, partial(svr_dual, epsilon=0)).hint
    assert hint.startswith("A term is missing")


def test_a_kernel_and_a_bound_that_depends_on_n():
    gaussian = svm.Gaussian(sigma=2)

    def mean_loss(X, y, C=1.0):
        return svm.kernel_dual(X, y, C=C / len(y), kernel=gaussian)

    hint = check_dual(partial(svm.representer_primal, kernel=gaussian), mean_loss).hint
    assert hint == "A bound is wrong, in the constraint that comes from minimising L over xi."


def test_two_mistakes_are_not_taken_for_one():
    negated = Dual({"sign": USUAL["sign"], "box": USUAL["box"]}, negated=True)
    hint = check_dual(svm.soft_margin_primal, negated.spelt("plain")).hint
    assert re.match("Your dual is negated.* missing.* over b", hint)
    both = Dual(USUAL | {"balance": BALANCE._replace(relation="<=")}, square=0.2)
    assert "several" in check_dual(svm.soft_margin_primal, both.spelt("plain")).hint


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (lambda X, y, v: X.T @ v["alpha"], "labels"),
        (lambda X, y, v: -X.T @ (y * v["alpha"]), "sign"),
        (lambda X, y, v: X.T @ (y * v["alpha"]) / 2, "factor"),
    ],
)
@pytest.mark.sampled(2)
def test_a_formula_for_w(formula, words):
    assert words in check_dual(svm.soft_margin_primal, svm.kernel_dual, w=formula).hint


def test_without_reveal_the_result_holds_no_trace_of_the_dual():
    wrong = replace(VARIANTS["soft"][1], lines={"balance": BALANCE, "sign": USUAL["sign"]})
    shown, hidden = (
        check_dual(svm.soft_margin_primal, wrong.spelt("plain"), reveal=r) for r in (True, False)
    )
    assert shown.hint == hidden.hint
    for view in str, lambda check: check._repr_html_(), lambda check: str(pickle.dumps(check)):
        assert all(word in view(shown) for word in ("Derived", "le C", "box"))
        assert not any(word in view(hidden) for word in ("Derived", "le C", "box"))
    del vars(hidden)["hint"]  # as earlier releases stored it
    assert "disagrees" in str(pickle.loads(pickle.dumps(hidden)))
