"""The generated mathematics against `golden.tex`, which was typed as a textbook has it."""

import math
import re
from pathlib import Path

import pytest

import svm_cvx as svm

X, y = svm.datasets.separable(12)
OPTIONS = {"": {}, "gaussian": {"kernel": svm.Gaussian(sigma=1)}, "hard": {"C": math.inf}}
GOLDEN = re.findall(
    r"^% (\w+) ?(\w*): (\w+)\n(.*?\\end{aligned})",
    Path(__file__).with_name("golden.tex").read_text("utf-8"),
    re.MULTILINE | re.DOTALL,
)

SUM = r"\sum_j(\alpha_j-\alpha_j^*)K"

# Where the generator writes the same mathematics in another way: (typed, generated).
SAME = {
    "hull_dual": [
        (
            r"\lVert\sum_{y_i=1}\lambda_ix_i-\sum_{y_i=-1}\lambda_ix_i\rVert^2",
            r"\sum_i\sum_j\lambda_i\lambda_jy_iy_jK",
        ),
        (r"\tau_{1}", r"\tau^+"),
        (r"\tau_{-1}", r"\tau^-"),
        (r"\tau_{y_i}", r"\tau^+[y_i=1]+\tau^-[y_i=-1]"),
    ],
    "l1_dual": [(r"x_{ij}+1\ge0", r"x_{ij}\ge-1")],
    "representer_primal": [
        (r"K(\beta-y\odot\alpha)", r"\sum_j(\beta_j-\alpha_jy_j)K"),
        (r"\partial\beta", r"\partial\beta_i"),
    ],
    "squared_hinge_dual": [(r"\alpha_i/(2C_i)", r"\frac{\alpha_i}{2C_i}")],
    "squared_hinge_primal": [(r"\alpha_i=2C_i\xi_i", r"2C_i\xi_i=\alpha_i")],
    "svr_dual": [
        (r"\sum_i(\alpha_i-\alpha_i^*)\sum_j", r"\sum_i\sum_j(\alpha_i-\alpha_i^*)"),
        (rf"y_i-{SUM}-b=\varepsilon-\eta_i", rf"{SUM}+b=y_i+\eta_i-\varepsilon"),
        (r"-\varepsilon+\xi_i(", r"-\varepsilon-\xi_i("),
        (r"+b-y_i=\varepsilon", r"+b=y_i+\varepsilon"),
        (r"-\eta_i^*+\xi_i^*", r"+\xi_i^*-\eta_i^*"),
    ],
}


def bare(source, name):
    """Leave out spaces, line breaks and the height of brackets."""
    source = re.sub(r"\\[bB]ig|\\[,\\]|\\q?quad|{}|&|\s", "", source).replace("{-}", "-")
    if name in ("hull_dual", "svr_dual", "representer_primal"):  # so that SAME serves both kernels
        source = re.sub(r"K\(x_i,x_j\)|x_i\^\\topx_j", "K", source).replace(r"\phi(x_i)", "x_i")
    return source


def test_every_formulation_has_its_blocks():
    assert {name for name, *_ in GOLDEN} == set(svm.formulations.__all__)


@pytest.mark.parametrize(
    ("name", "options", "part", "typed"), GOLDEN, ids=[" ".join(g[:3]) for g in GOLDEN]
)
@pytest.mark.sampled(40)
def test_it_is_what_was_typed(name, options, part, typed):
    state = getattr(svm.formulations, name)
    weights = {"sample_weight": range(1, 13)} if "C_i" in typed else {}
    formulation = state(*([X] if "one_class" in name else [X, y]), **OPTIONS[options], **weights)
    expected = bare(typed, name)
    for old, new in SAME.get(name, ()):
        expected = expected.replace(old, new)
    found = bare(getattr(formulation, part)(), name)
    if part != "latex":  # the problem's definitions are repeated under it
        found = re.sub(r"\\text{where}.*(?=\\end{aligned})", "", found)
    assert found == expected
