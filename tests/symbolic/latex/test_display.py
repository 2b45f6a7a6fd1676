"""Typeset problems and HTML tables. tests/widgets/test_browser.py has MathJax read them too."""

import math
import re
from html.parser import HTMLParser

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from variants import VARIANTS

import svm_cvx as svm
from svm_cvx import formulations
from svm_cvx.symbolic.latex.symbols import text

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
    return (
        depth.min() >= 0 and depth[-1] == 0 and not re.search(r"[$%#]|<\w|\\[lg]t\b|[^ -~\n]", bare)
    )


def tight(source):
    return re.sub(r"\\[bB]ig|\\,|\s|\\nolimits", "", source).replace("{-}", "-")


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
        for key in formulation.constraints:
            assert key.replace("_star", "*").replace("_", " ") in source
    assert formulation._repr_latex_() == f"$${formulation.latex()}$$"


@pytest.mark.parametrize("name", [n for n in NAMES if not re.match("hard|hull|nu|one", n)])
def test_the_hard_margin_has_no_slack_and_no_C(name):
    assert re.search(r"C\b", build(name).latex())
    assert "C_i" in build(name, sample_weight=range(1, 13)).latex()
    assert not re.search(r"\\xi|C", "".join(sources(build(name, C=math.inf))))


def test_the_kernel_is_written_out_only_when_linear():
    assert r"x_i^\top x_j" in build("kernel_dual").latex()
    assert "K(x_i, x_j)" in build("kernel_dual", kernel=svm.Gaussian(sigma=1)).latex()


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("soft_margin_primal", r"-\sum_i\alpha_i(y_i(w^\topx_i+b)-1+\xi_i)"),
        ("svr_primal", r"-\sum_i\alpha_i(\varepsilon+\xi_i-y_i+w^\topx_i+b)"),
        ("kernel_dual", r"-b(\sum_i\alpha_iy_i)"),
        ("kernel_dual", r"+\sum_i\xi_i(C-\alpha_i)"),
        ("hull_dual", r"+\tau^-(\sum_{y_i=-1}\lambda_i-1)"),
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
        r"\\(begin|end){aligned}|L=\\quad|&&\\text{\(c\)}|{}|\\\\|&",
        "",
        tight(problem.lagrangian()),
    )
    source = source.replace(r"\lambda_{\text{c}}", "m*").replace("b^2", "b*b").replace("2b", "2*b")

    def L(b):
        return eval(source, {"b": b, "m": solution.multipliers["c"].item()})

    best = solution.values["b"].item()
    assert L(best) == pytest.approx(solution.objective)
    assert L(best + 1) == pytest.approx(L(best - 1), abs=1e-6)


def test_a_variant_adds_its_parts_and_drops_its_parents_formula_for_w():
    parent = build("soft_margin_primal")
    w, t = parent.variables["w"], cp.Variable(name="t")
    variant = parent.subject_to(sign=w >= 0, cone=cp.SOC(t, w)).plus(lasso=cp.norm1(w))
    problem, lagrangian, kkt = map(tight, sources(variant))
    assert r"\min_{w,b,\xi,t}" in problem
    assert r"\underbrace{\lVertw\rVert_1}_{\text{lasso}}" in problem
    assert r"-\sum_j\lambda_{\text{sign},j}w_j" in lagrangian
    assert r"-\lambda_{\text{cone}}(t-\lVertw\rVert)" in lagrangian
    assert r"\lambda_{\text{cone}}\ge0" in kkt
    assert r"w=\sum" in tight(parent.kkt())
    assert r"w=\sum_i\alpha_iy_ix_i+\lambda_{\text{sign}}-u-v" in kkt


@pytest.mark.parametrize("rows", [X, sparse.csr_array(X)])
@pytest.mark.parametrize("C", [1.0, cp.Parameter(name="C", nonneg=True)])
def test_a_new_formulation_shows_the_data_by_its_letters(rows, C):
    data, alpha = svm.training_set(rows, y, C), cp.Variable(12, name="alpha")
    objective = cp.Maximize(cp.sum(alpha) - cp.sum_squares(data.X.T @ cp.multiply(data.y, alpha)))
    source = tight(svm.Formulation(data, objective, {"box": alpha <= data.C}).latex())
    assert r"\sum_i\alpha_i-\sum_i\sum_j\alpha_i\alpha_jy_iy_jx_i^\topx_j" in source
    assert r"\alpha_i\leC&" in source


w, t, M = cp.Variable(2, name="w"), cp.Variable(name="t"), cp.Variable((3, 3), name="M")
xi = cp.Variable(12, name="xi")


def shown(expression):
    return tight(svm.Formulation(svm.training_set(X, y), cp.Minimize(expression), {}).latex())


@pytest.mark.parametrize(
    ("stated", "written"),
    [
        (t - (2 * t - 1), "-t+1"),
        (cp.square(2 * t), "(2t)^2"),
        (cp.square(w[1]), "w_2^2"),
        (cp.pos(1 - t), r"\max(0,1-t)"),
        (np.array([1e-7, -2]) @ w, r"c^\topw\\\text{where}\quad&c=(1{\times}10^{-7},-2)"),
        (cp.Constant(np.ones(2), name="d") @ w, r"d^\topw"),
        (cp.sum(xi) / 569, r"\tfrac{1}{569}\sum_i\xi_i"),
        (np.ones(12) @ xi, r"&\sum_i\xi_i"),
        (cp.sum(xi[y > 0]), r"\sum_{y_i=1}\xi_i"),
        (cp.sum(xi[2:9]), r"\sum_{i\in3{:}9}\xi_i"),
        (-cp.entr(t), r"t\logt"),
        (cp.norm(M, "fro"), r"\lVertM\rVert_F"),
        (cp.norm(M, 2), r"\sigma_{\max}(M)"),
        (cp.norm(M, 1), r"\max_l(\lVertM_{\cdot,l}\rVert_1)"),
        (cp.quad_form(w, np.diag([1, 2])), r"w^\topPw"),
        (cp.huber(t, 2), r"\text{huber}}_2(t)"),
        (cp.pnorm(w, 3), r"\lVertw\rVert_{3}"),
        (cp.power(t, 4), "t^{4}"),
    ],
)
def test_expressions_keep_their_meaning(stated, written):
    assert written in shown(stated)


@pytest.mark.parametrize(
    "alike",
    [
        [cp.sum_largest(xi, k) for k in (2, 3)],
        [cp.sum(xi[rows]) for rows in (slice(3), slice(1, 4), [0, 1, 3], y > 0, y < 0)],
        [cp.norm(M, p) for p in (1, 2, "fro", "nuc", "inf")],
        [cp.sum(cp.max(M, axis=k)) for k in (0, 1)],
        [cp.sum(cp.log_sum_exp(M, axis=k)) for k in (0, 1)],
        [cp.norm1(M - M.T), cp.norm1(M + M.T), cp.norm1(M[0]), cp.norm1(M[:, 0]), cp.trace(M)],
        [cp.norm(M - other, "fro") for other in (2 * M, 2 * M.T, M.T)],
        [-cp.geo_mean(w, p) for p in ([1, 1], [1, 2])],
        [
            cp.Variable(name="v", **kind)
            for kind in (
                {},
                {"nonneg": True},
                {"nonpos": True},
                {"integer": True},
                {"bounds": [0, 2]},
                {"bounds": [0, 3]},
            )
        ],
    ],
)
def test_nothing_is_lost(alike):
    assert len(set(map(shown, alike))) == len(alike)


@pytest.mark.parametrize("weights", [None, np.arange(12.0)])
def test_only_the_datas_own_C_is_called_C(weights):
    data = svm.training_set(X, y, 2, weights)
    equal = np.full(12, 2.0) if weights is None else 2 * weights
    for bound, named in (data.C, True), (equal, False), (data.C[::-1] + 1, False):
        stated = svm.Formulation(data, cp.Maximize(xi @ bound), {"box": xi <= bound})
        assert stated.latex().count("C") == 2 * named


def test_a_users_copy_prints_as_ours():
    data, b = svm.training_set(X, y), cp.Variable(name="b")
    margin = cp.multiply(data.y, data.X @ w + b) >= 1 - xi
    objective = cp.Minimize(0.5 * cp.norm(w) ** 2 + cp.sum(cp.multiply(data.C, xi)))
    copy = svm.Formulation(data, objective, {"margin": margin, "slack": xi >= 0})
    assert sources(copy) == sources(build("soft_margin_primal"))
    assert tight(copy.dual().latex()) == tight(build("kernel_dual").latex())


def test_a_variants_kkt_conditions_are_worked_out():
    parent = build("soft_margin_primal")
    signed = parent.subject_to(sign=parent.variables["w"] >= 0)
    assert r"w=\sum_i\alpha_iy_ix_i+\lambda_{\text{sign}}" in tight(signed.kkt())
    assert r"w=\max(0,\sum_i\alpha_iy_ix_i)" in tight(signed.derivation())
    lasso = parent.plus(lasso=3 * cp.norm1(parent.variables["w"]))
    assert r"u_j=\begin{cases}3&\text{if}w_j>0\\\text{anyvaluein}\[-3,3]&" in tight(lasso.kkt())


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.sampled(4)
def test_every_derivation_is_well_formed(name):
    formulation = VARIANTS[name](X, y)
    for source in *sources(formulation), formulation.derivation(), *sources(formulation.dual()):
        assert well_formed(source)
        assert "slope" not in source
    assert formulation.dual().latex() in formulation.derivation()


def test_numbers_are_filled_in():
    triangle = [[0, 0], [4, 0], [1, 2]], [-1, 1, 1]
    primal = tight(svm.soft_margin_primal(*triangle, C=3).latex(numbers=True))
    assert r"\tfrac12w_1^2+\tfrac12w_2^2+3\xi_1+3\xi_2+3\xi_3" in primal
    assert r"-b\ge1-\xi_1" in primal
    assert r"w_1+2w_2+b\ge1-\xi_3" in primal
    for kernel in svm.Linear(), svm.Polynomial(1):
        dual = tight(svm.kernel_dual(*triangle, kernel=kernel).latex(numbers=True))
        assert r"\alpha_1+\alpha_2+\alpha_3-8\alpha_2^2-4\alpha_2\alpha_3-2.5\alpha_3^2" in dual
        assert r"-\alpha_1+\alpha_2+\alpha_3=0" in dual
    with pytest.raises(svm.TooLargeError, match="up to 12"):
        svm.kernel_dual(*svm.datasets.overlapping()).latex(numbers=True)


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


@pytest.mark.parametrize("diagonal", [np.diag, sparse.diags_array])
def test_a_diagonal_matrix_multiplies_row_by_row(diagonal):
    data = svm.training_set(X, y)
    f = data.function()

    def stated(margins):
        objective = cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - margins)))
        return svm.Formulation(data, objective, {})

    for factors in data.y, data.y * np.arange(len(y)):
        by_matrix, by_rows = stated(diagonal(factors) @ f(X)), stated(cp.multiply(factors, f(X)))
        assert by_matrix.derivation() == by_rows.derivation()
        assert by_matrix.solve().objective == pytest.approx(by_rows.solve().objective)


def test_each_bound_of_a_variable_has_a_letter():
    w = cp.Variable(2, name="w", bounds=[-1, 3])
    stated = svm.Formulation(svm.training_set(X, y), cp.Minimize(cp.sum_squares(w)), {})
    assert r"\eta_{w,j}" in stated.lagrangian()
    assert r"\theta_{w,j}" in stated.lagrangian()
