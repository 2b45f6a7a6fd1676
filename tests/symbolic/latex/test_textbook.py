"""Well-known duals come out as a textbook prints them, and a derivation has every step."""

import re

import cvxpy as cp
import numpy as np
import pytest
from convex_problems import PROBLEMS, A, b, c
from variants import VARIANTS

import svm_cvx as svm

X, y = svm.datasets.separable(16)


def bare(source):
    """Leave out spaces, the height of brackets, and the markup of text."""
    source = re.sub(r"\\[bB]ig|\\[, ]|\\q?quad|\s|{}", "", source).replace("{-}", "-")
    return (
        re.sub(r"\\text{(.*?)}", r"\1", source).replace(r"^\top", "'").replace(r"\mathbf{1}", "1")
    )


def assert_in_order(source, parts):
    assert re.search(".*".join(re.escape(bare(part)) for part in parts), bare(source)), source


TEXTBOOK = {
    "linear_program": [r"\max_{\lambda} & b'\lambda \\", r"& A'\lambda = c", r"& \lambda \ge 0"],
    "lasso": [r"& -b'u - \tfrac12 \lVert u \rVert^2 \\", r"& \lVert A'u \rVert_\infty \le \tau"],
    "fused": [r"& b'D'v - \tfrac12 \lVert D'v \rVert^2", "D z = z_{2{:}8} - z_{1{:}7}"],
    "group_lasso": [r"\max_{u}", r"& \lVert (A'u)_{g} \rVert \le \tau for each g \in G"],
    "equal_groups": [r"\max_{u}", r"& \lVert (A'u)_{G_i} \rVert \le \tau", "G = (1{:}2, 3{:}4,"],
    "worst_losses": [r"\max_{u}", r"& 0 \le u \le 1", r"& 1'u \le 3"],
    "smallest_ball": [
        r"\max_{\lambda} & \sum_i \lambda_i \lVert a_i \rVert^2 - \lVert A'\lambda \rVert^2 \\",
        r"& 1'\lambda = 1",
        r"& \lambda \ge 0",
    ],
}


@pytest.mark.parametrize("name", TEXTBOOK)
def test_a_well_known_dual(name):
    dual = PROBLEMS[name]().dual()
    assert_in_order(dual.latex(), TEXTBOOK[name])
    assert len(dual.variables) == 1


def test_an_svm_is_in_sums_unless_matrices_are_asked_for():
    dual = VARIANTS["hinge"](X, y, kernel=svm.Gaussian(sigma=1)).dual()
    assert dual.latex() == dual.latex(form="sums")
    assert_in_order(dual.latex(), [r"K(x_i, x_j)", r"& 0 \le \alpha_i \le C ("])
    quadratic = r"& 1'\alpha - \tfrac12 (y \odot \alpha)' K (y \odot \alpha)"
    assert_in_order(dual.latex(form="matrix"), [quadratic, r"y'\alpha = 0", r"0 \le \alpha \le C"])


def test_with_data_the_dual_keeps_its_variables_and_says_so():
    dual = VARIANTS["worst_three"](X, y).dual()
    assert list(dual.variables) == ["u", "alpha"]
    parts = [
        r"\max_{\alpha}",
        r"0 \le \alpha_i \le 1",
        r"\sum_i \alpha_i \le 3",
        "note",
        "alpha, u",
    ]
    assert_in_order(dual.latex(), parts)


def test_what_has_no_name_gets_the_usual_letters():
    x, weight = cp.Variable(5), cp.Parameter(nonneg=True)
    program = svm.from_cvxpy(cp.Problem(cp.Minimize(c @ x), [A @ x >= b]))
    assert_in_order(program.latex(), ["& c'x", r"& A x \ge b", r"A \in \mathbb{R}^{7 \times 5}"])
    assert_in_order(program.dual().latex(), TEXTBOOK["linear_program"])
    assert_in_order(program.latex(form="sums"), [r"\sum_j c_j x_j", r"\sum_j A_{ij} x_j \ge b_i"])
    lasso = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.norm(A @ x - b) + weight * cp.norm1(x))))
    assert not re.search(r"param|var\d", lasso.derivation())


@pytest.mark.parametrize("name", ["lambda", "lam", "λ"])
def test_a_multiplier_does_not_take_a_letter_that_the_user_has(name):
    x, weight = cp.Variable(5, name="x"), cp.Parameter(name=name, pos=True)
    problem = cp.Problem(cp.Minimize(weight * cp.norm1(x)), [A @ x >= b])
    dual = svm.from_cvxpy(problem).dual().latex()
    assert_in_order(dual, [r"\max_{\mu}", r"\lVert A'\mu \rVert_\infty \le \lambda"])


def test_two_things_never_print_alike():
    first, second = cp.Variable(name="α"), cp.Variable(name="alpha")
    problem = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(first - 2 * second))))
    assert_in_order(problem.latex(), [r"\lvert \alpha - 2 \alpha^{\prime} \rvert"])


@pytest.mark.parametrize("method", ["latex", "lagrangian", "kkt", "derivation"])
@pytest.mark.parametrize("form", ["Matrix", "", 1, np.array(["sums", "matrix"])])
def test_an_unknown_form_is_refused(method, form):
    with pytest.raises(svm.InputError, match='"sums" or "matrix"'):
        getattr(PROBLEMS["lasso"](), method)(form=form)


def test_the_steps_of_a_derivation():
    kernel = r"\sum_i \sum_j \alpha_i \alpha_j y_i y_j x_i'x_j"
    steps = [
        r"C \sum_i \max(0, 1 - y_i (w'x_i + b))",
        r"= \max_{\alpha}",
        r"0 \le \alpha_i \le C",
        "Collect",
        r"\tfrac12 \lVert w \rVert^2 - w' \sum_i \alpha_i y_i x_i",
        r"- b \sum_i \alpha_i y_i",
        r"g(\alpha) = \inf_{w, b} L",
        r"w = \sum_i \alpha_i y_i x_i",
        rf"= \tfrac12 {kernel} - {kernel}",
        rf"= -\tfrac12 {kernel}",
        r"If the coefficient of b is not 0, the infimum is -\infty",
        r"b is the multiplier of \sum_i \alpha_i y_i = 0",
    ]
    derivation = VARIANTS["hinge"](X, y).derivation()
    assert_in_order(derivation, steps)
    assert r"\alpha" not in derivation[: derivation.index(r"= \max_{\alpha}")]


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.sampled(6)
def test_our_labels_are_words(name):
    problem = PROBLEMS[name]()
    assert r"\_" not in problem.derivation() + problem.kkt() + problem.dual().kkt()
