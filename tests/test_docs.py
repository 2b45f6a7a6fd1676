"""The README and the docs say what is true: their examples run and their links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

import svm_cvx as svm

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": page.stem}
    for number, example in enumerate(examples(page), start=1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), namespace)
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    parts = (
        svm,
        svm.recover,
        svm.formulations,
        svm.testing,
        svm.estimators,
        svm.plot,
        svm.datasets,
        svm.widgets,
    )
    assert not [name for part in parts for name in part.__all__ if f"`{name}" not in text]


def test_the_readme_shows_the_duals_that_its_examples_print(capsys):
    namespace = {}
    for example in examples(PAGES[0])[:2]:
        exec(example, namespace)
        assert f"```math\n{capsys.readouterr().out}```" in PAGES[0].read_text("utf-8")


def test_the_census_example_runs_on_a_small_stand_in(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "add-a-formulation.md").read_text("utf-8")
    (example,) = re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((600, 123)) < 0.1)
    X[:, 71] = rng.random(600) < 0.5
    y = np.sign(X[:, 71] + X[:, :10].sum(axis=1) - 1.5)
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, y, "a9a", zero_based=False)
    exec(example, {"svm": svm, "cp": cp, "np": np})
    accuracies = list(map(float, re.findall(r"([\d.]+)% True", capsys.readouterr().out)))
    assert len(accuracies) == 4
    assert accuracies[0] > accuracies[-1] + 5


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


SMO = examples(ROOT / "docs" / "testing-your-solver.md")[0]


def test_the_smo_file_passes(tmp_path):
    (tmp_path / "test_smo.py").write_text(SMO, "utf-8")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 6  # the random problems, and some cases


@pytest.mark.parametrize(
    ("right", "wrong", "report"),
    [
        (", c[j] - low[j])", ")", "box .*BROKEN"),
        ("c[j] -= step", "c[j] -= 0.9 * step", "balance .*BROKEN"),
        ("np.maximum(0, C * y)", "np.maximum(0, 2 * C * y)", "box .*BROKEN"),
        ("tol=1e-10", "tol=0.01", "complementarity .*BROKEN"),
        ("(g[i] + g[j]) / 2", "-(g[i] + g[j]) / 2", "b has the wrong sign"),
        ("return y * c", "return c", "alpha is signed"),
    ],
)
def test_a_bug_planted_in_the_smo_is_caught_and_named(right, wrong, report):
    assert SMO.count(right) == 1
    namespace = {}
    exec(SMO.replace(right, wrong), namespace)
    with pytest.raises(AssertionError, match=report):
        namespace["test_random_problems"](svm.Gaussian(sigma=1), seed=0)
