"""Every display compiles in pdflatex and fits its line, and fits a cell of JupyterLab."""

import json
import os
import re
import subprocess
from functools import cache

import cvxpy as cp
import pytest
from convex_problems import PROBLEMS
from variants import ANY_KERNEL, VARIANTS, targets

import svm_cvx as svm
from svm_cvx.symbolic.latex import layout

X, y = svm.datasets.separable(16)
AWKWARD = ["<b>", "$5-$10", "_x", "\\", "{^~%&#", 'é≥λ|"中', "a long name with many words " * 4]
AWKWARD += ["W" * 70]
CELL = 592  # pixels, in a window of 1024
N_WIDEST = int(os.environ.get("SVM_CVX_DRAWS", "12"))
PAGE = r"""\documentclass[12pt]{article}
\usepackage{amsmath,amssymb}
\textwidth=6.5in \allowdisplaybreaks \showboxdepth=0
\begin{document}
%s
\end{document}"""


def formulations():
    yield from (make() for make in PROBLEMS.values())
    for name, make in VARIANTS.items():
        yield make(X, targets(name, X, y))
        if name in ANY_KERNEL:
            yield make(X, targets(name, X, y), kernel=svm.Gaussian(sigma=1))
    primal = svm.soft_margin_primal(X, y)
    for label in AWKWARD:
        t = cp.Variable(name=label)
        yield primal.subject_to(**{label: t >= primal.variables["b"]}).plus(**{label + "2": t})


@cache
def displays():
    found = {
        svm.kernel_dual(X[:12], y[:12], kernel=svm.Gaussian(sigma=1)).latex(numbers=True): None
    }
    for formulation in formulations():
        for form in "sums", "matrix":  # a derivation holds the problem, its Lagrangian and its dual
            found |= dict.fromkeys([formulation.derivation(form=form), formulation.kkt(form=form)])
    return list(found)


def complaints(folder, sources):
    """Typeset as docs/mathematics.md says to, and return the errors and the overfull boxes."""
    inner = (s.removeprefix(r"\begin{aligned}").removesuffix(r"\end{aligned}") for s in sources)
    body = "\n".join(rf"\begin{{align*}}{rows}\end{{align*}}" for rows in inner)
    (folder / "all.tex").write_text(PAGE % body, "ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "all.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    return re.findall(r"^(?:!|Overfull \\hbox).*", log, re.MULTILINE)


@pytest.mark.latex
def test_everything_fits_a_page(tmp_path):
    assert complaints(tmp_path, displays()) == []


@pytest.mark.latex
def test_without_line_breaks_it_would_not(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "LINE", 1000)
    assert "Overfull" in complaints(tmp_path, [PROBLEMS["long_objective"]().latex()])[0]


def test_a_break_changes_nothing_but_space():
    def bare(source):
        source = re.sub(
            r"\\text{([^{}]*)}", lambda text: "".join(f"<{c}>" for c in text[1]), source
        )
        return re.sub(r"\\q?quad|\\ |{}|< >|\s", "", source)

    shown = [PROBLEMS[name]().derivation() for name in ("image", "group_lasso", "long_objective")]
    rows = [row for source in shown for row in source.split("\n") if "aligned" not in row]
    for row in (row.replace("&", "").removesuffix(r"\\") for row in rows if "cases" not in row):
        assert bare("".join(layout.broken(row, 12))) == bare(row)


@pytest.mark.browser
@pytest.mark.sampled(0)  # MathJax takes minutes over it
def test_the_widest_fit_a_cell_of_jupyterlab(tmp_path):
    from lab import opened, run_cell
    from playwright.sync_api import expect

    def widest_row(source):
        return max(map(layout.width, source.split("\n")))

    shown = sorted(displays(), key=widest_row)[-N_WIDEST:]
    (tmp_path / "shown.json").write_text(json.dumps(shown))
    cell = """
import json
from IPython.display import Latex
display(*(Latex(f"$${source}$$") for source in json.load(open("shown.json"))))
"""
    with opened(tmp_path, [cell]) as page:
        run_cell(page, 0)
        formulas = page.locator(".jp-OutputArea-output mjx-container > mjx-math")
        expect(formulas).to_have_count(len(shown))
        assert page.locator("mjx-merror").count() == 0
        widths = formulas.evaluate_all("all => all.map(e => e.getBoundingClientRect().width)")
    print(sorted(widths))
    assert 400 < max(widths) <= CELL
