"""Typeset problems and HTML tables. tests/test_browser.py has MathJax read them too."""

import math
import re
from html.parser import HTMLParser

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svm_cvx as svm
from svm_cvx import formulations
from svm_cvx.typesetting.expressions import expression, text

X, y = svm.datasets.separable(12)
AWKWARD = ["<b>", "$5-$10", "_x", "\\", r"\(a\)", "{^~%&#"]
NAMES = [name for name in formulations.__all__ if name.endswith(("_primal", "_dual"))]


def build(name, **options):
    return getattr(formulations, name)(*((X,) if "one_class" in name else (X, y)), **options)


def sources(formulation):
    return formulation.latex(), formulation.lagrangian(), formulation.kkt()


def well_formed(source):
    bare = re.sub(r"\\[\\{}$%&#_]", "", source)
    depth = np.cumsum([(c == "{") - (c == "}") for c in bare])
    return depth.min() >= 0 and depth[-1] == 0 and not re.search(r"[$%#<>]|\[\[", bare)


def tight(source):
    return re.sub(r"\\[bB]ig|\\,|\s", "", source)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.runs = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.runs.append(data)


@pytest.mark.parametrize("name", NAMES)
def test_every_constraint_is_shown_by_name(name):
    formulation = build(name)
    for source in sources(formulation):
        assert well_formed(source)
        assert all(text(f"({key})") in source for key in formulation.constraints)
    assert formulation._repr_latex_() == f"$${formulation.latex()}$$"


@pytest.mark.parametrize("name", [n for n in NAMES if not re.match("hard|hull|nu|one", n)])
def test_the_hard_margin_has_no_slack_and_no_C(name):
    assert "C_i" in build(name).latex()
    assert not re.search(r"\\xi|C_i", "".join(sources(build(name, C=math.inf))))


def test_the_kernel_is_written_out_only_when_linear():
    assert r"x_i^\top x_j" in build("kernel_dual").latex()
    assert "K(x_i, x_j)" in build("kernel_dual", kernel=svm.Gaussian(sigma=1)).latex()


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("soft_margin_primal", r"-\sum_i\alpha_i(y_i(w^\topx_i+b)-1+\xi_i)"),
        ("svr_primal", r"-\sum_i\alpha_i(\varepsilon+\xi_i-y_i+w^\topx_i+b)"),
        ("kernel_dual", r"-b(\sum_i\alpha_iy_i)"),
        ("kernel_dual", r"+\sum_i\xi_i(C_i-\alpha_i)"),
        ("hull_dual", r"+\tau_{-1}(\sum_{y_i=-1}\lambda_i-1)"),
    ],
)
def test_signs_in_the_built_in_lagrangians(name, term):
    assert term in tight(build(name).lagrangian())


@pytest.mark.parametrize("sense", [cp.Minimize, cp.Maximize])
@pytest.mark.parametrize(
    "constraint", [lambda b: b >= 2, lambda b: b <= -2, lambda b: b == 2, lambda b: 1 - b <= b - 3]
)
def test_the_printed_lagrangian_is_stationary_at_the_reported_multiplier(sense, constraint):
    b, sign = cp.Variable(name="b"), 1 if sense is cp.Minimize else -1
    problem = svm.Formulation(svm.training_set(X, y), sense(sign * b**2), {"c": constraint(b)})
    solution = problem.solve()
    # Read the LaTeX as Python.
    source = re.sub(
        r"\\(begin|end){aligned}|L=|&&\\text{\(c\)}|{}|\\\\|&", "", tight(problem.lagrangian())
    )
    source = source.replace(r"\lambda_{\text{c}}", "m*").replace("b^{2}", "*b*b")
    source = source.replace("1*b*b", "b*b")

    def L(b):
        return eval(source, {"b": b, "m": solution.multipliers["c"].item()})

    assert L(solution.b) == pytest.approx(solution.objective)
    assert L(solution.b + 1) == pytest.approx(L(solution.b - 1), abs=1e-6)


def test_a_variant_adds_its_parts_and_drops_its_parents_formula_for_w():
    parent = build("soft_margin_primal")
    w, t = parent.variables["w"], cp.Variable(name="t")
    variant = parent.subject_to(sign=w >= 0, cone=cp.SOC(t, w)).plus(lasso=cp.norm1(w))
    problem, lagrangian, kkt = map(tight, sources(variant))
    assert r"\min_{w,b,\xi,t}" in problem
    assert r"\underbrace{\lVertw\rVert_1}_{\text{lasso}}" in problem
    assert r"-\lambda_{\text{sign}}^\topw" in lagrangian
    assert r"-\langle\lambda_{\text{cone}},(t,w)\rangle" in lagrangian
    assert r"\lambda_{\text{cone}}\in\mathcal{K}_{\text{SOC}}^*" in kkt
    assert r"w=\sum" in tight(parent.kkt())
    assert r"w=\sum" not in kkt


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X)])
@pytest.mark.parametrize("C", [1.0, cp.Parameter(name="C", nonneg=True)])
def test_a_new_formulation_shows_the_data_by_its_letters(rows, C):
    data, alpha = svm.training_set(rows, y, C), cp.Variable(12, name="alpha")
    objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(data.X.T @ cp.multiply(data.y, alpha)))
    source = tight(svm.Formulation(data, objective, {"box": alpha <= data.C}).latex())
    assert r"\mathbf{1}^\top\alpha-\lVertX^\top(y\odot\alpha)\rVert^2" in source
    assert r"\alpha\leC" in source


w, t = cp.Variable(2, name="w"), cp.Variable(name="t")


@pytest.mark.parametrize(
    ("stated", "written"),
    [
        (t - (t - 1), "t-(t-1)"),
        (-2 * (t + 1), "-2(t+1)"),
        (cp.square(2 * t), "(2t)^{2}"),
        (cp.square(w[1]), r"(w_{\text{1}})^{2}"),
        (cp.pos(1 - t), r"\max(1-t,0)"),
        (np.array([1e-7, -2]) @ w, r"[1{\times}10^{-7},-2]^\topw"),
        (cp.Constant(np.ones(2), name="c") @ w, r"c^\topw"),
        (np.ones((5, 2)) @ w, r"{[\cdots]_{5\times2}}w"),
        (cp.entr(t), r"\text{entr}(t)"),
    ],
)
def test_expressions_keep_their_meaning(stated, written):
    assert tight(expression(stated, {})) == written


@pytest.mark.parametrize("label", AWKWARD)
def test_names_stay_text_in_latex(label):
    parent = build("hard_margin_primal")
    variant = parent.subject_to(**{label: cp.Variable(name=label) >= 0})
    assert all(map(well_formed, sources(variant)))
    assert not re.search(r"[_^\\]", "".join(re.findall(r"\\text{(.*?)}", text(label))))


@pytest.mark.parametrize("label", AWKWARD)
def test_labels_stay_text_in_html(label):
    primal = svm.soft_margin_primal(X, np.where(y > 0, label, "other"))
    variant = primal.subject_to(**{label: primal.variables["b"] <= 9})
    for report in (primal.solve(), variant.solve().certificate, svm.compare(primal, variant)):
        page = Page(report._repr_html_())
        assert label in "".join(page.runs)
        assert label in repr(report)
        assert "b" not in page.tags
        # MathJax looks for a pair of delimiters within one run of text.
        assert all(len(run) == 1 for run in page.runs if "$" in run or "\\" in run)


def test_tables_leave_colours_to_the_theme():
    assert not re.search("color|background", svm.cross_check(X, y)._repr_html_())
