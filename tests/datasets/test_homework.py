"""Exercises at each level, their grader and their worked answers."""

import math
import pickle
import re
import subprocess
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx.datasets import exercise, problem_sheet

FIRST = [
    ((0, 0), (1, -3), (0, 1), (-2, 1), (1, 2), (-1, -3)),
    ((-3, 3), (-3, 2), (-1, 3), (-1, -3), (3, 2), (2, -2)),
    ((0, -3), (-2, -3), (0, 2), (1, -1), (3, -1)),
]
KERNELS = [svm.Linear(), svm.Polynomial(2, coef0=1), svm.Gaussian(gamma=math.log(2))]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("C", [math.inf, 1])
@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.sampled(9)
def test_a_level_has_one_shape_and_the_answers_are_optimal(kernel, C, level):
    shapes = set()
    for seed in range(3):
        task = exercise(seed, C=C, kernel=kernel, level=level)
        solution = svm.fit(task.X, task.y, C=C, kernel=kernel)
        assert task.check(alpha=solution.alpha.round(3), b=round(solution.b, 3))
        assert float(task.objective) == pytest.approx(solution.objective)
        shapes.add(tuple(sorted(solution.points().role)))
        assert "." not in re.sub(r"\\text\w*\{[^}]*\}|\[[\d.]+ex\]", "", task.solution())
    assert len(shapes) == 1


def test_the_first_release_gave_these_problems():
    assert [exercise(seed, C=C).X for seed, C in [(0, math.inf), (1, math.inf), (7, 0.5)]] == FIRST


@pytest.mark.parametrize(
    "w", [[-0.667, 0], [-0.666, 0], [-2 / 3, 0], ["-2/3", 0], "(−2/3, 0)", [Fraction(-2, 3), 0]]
)
def test_fractions_and_three_decimals_pass(w):
    feedback = exercise(1).check(w=w, b=0.333)
    assert feedback
    assert "α" not in str(feedback)


@pytest.mark.parametrize("w", [[0, 0], [-4 / 3, 0], [2 / 3, 0], [-0.67, 0], [-1, 1], [-0.668, 0]])
def test_a_wrong_answer_gets_a_hint_without_the_answer(w):
    feedback = exercise(1).check(w=w)
    assert not feedback
    assert feedback.hints
    assert not re.search(r"α|[2-9]|\d\.\d", str(feedback))


def test_a_wrong_alpha_and_a_blank_are_explained():
    task = exercise(1)
    assert "negative" in str(task.check(alpha=np.multiply(task.alpha, task.y)))
    with pytest.raises(svm.InputError, match="where a number should"):
        task.check(b=...)
    with pytest.raises(svm.InputError, match="simple fractions"):
        exercise(kernel=svm.Gaussian(gamma=1))


@pytest.mark.parametrize("kernel", KERNELS[:2], ids=repr)
def test_an_answer_must_fix_the_classifier_and_is_told_what_it_lacks(kernel):
    task = exercise(0, kernel=kernel, level=1)
    names = [name for name in ("w", "b", "alpha") if getattr(task, name) is not None]
    for count in range(1, len(names) + 1):
        for given in combinations(names, count):
            feedback = task.check(**{name: getattr(task, name) for name in given})
            assert all(feedback.right.values())
            assert bool(feedback) == feedback.ok == (given not in [("w",), ("b",)])
            assert feedback.missing == tuple(name for name in names if name not in given)
            assert ", ".join(feedback.missing) in str(feedback)


def test_feedback_that_was_stored_without_missing_keeps_its_verdict():
    feedback = exercise(1).check(b="1/3")
    del vars(feedback)["missing"]
    assert pickle.loads(pickle.dumps(feedback))


def drawn(latex, mark):
    """Return the places of a mark in the picture."""
    return np.array(re.findall(rf"\\put\(([-\d.]+),([-\d.]+)\){{\\{mark}", latex), dtype=float)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_figure_has_the_points_and_only_the_key_has_the_answer(kernel):
    task = exercise(1, C=1, kernel=kernel, level=2)
    X, y, question, key = (
        np.array(task.X),
        np.array(task.y),
        task.latex(),
        task.latex(solution=True),
    )
    discs, squares = drawn(question, r"circle\*\{3"), drawn(question, r"makebox\(0,0\)\{\\frame")
    unit = np.abs(discs).sum() / np.abs(X[y > 0]).sum()
    assert discs / unit == pytest.approx(X[y > 0], abs=0.01)
    assert squares / unit == pytest.approx(X[y < 0], abs=0.01)
    assert drawn(key, r"circle\{") / unit == pytest.approx(X[np.array(task.alpha) > 0], abs=0.01)
    boundary = key.split(r"\linethickness")[1]
    ends = np.array(re.findall(r"qbezier\[\d+\]\(([-\d.]+),([-\d.]+)\)", boundary), dtype=float)
    f = svm.fit(X, y, C=1, kernel=kernel).decision_function(ends / unit)
    assert np.abs(f).max() < 0.02
    assert not re.search(r"qbezier|circle\{|Solve|\\frac", question)
    assert question in problem_sheet([task])
    assert key in problem_sheet([task], solutions=True)


@pytest.mark.parametrize(
    ("kernel", "formula"),
    [
        (svm.Polynomial(2, gamma=0.5, coef0=1), r"\left(\frac{1}{2} \, x^\top z + 1\right)^{2}"),
        (svm.Laplacian(math.log(2)), r"2^{-\lVert x - z \rVert_1}"),
        (svm.Linear() + svm.Polynomial(2), r"x^\top z + \left(x^\top z\right)^{2}"),
        (lambda X, Z: (X @ Z.T + 1) ** 2, "has these values"),
    ],
)
def test_the_sheet_gives_the_kernel(kernel, formula):
    assert formula in exercise(kernel=kernel, level=1).latex()


@pytest.mark.parametrize("tasks", [[], [1, 2], None])
def test_a_sheet_needs_exercises(tasks):
    with pytest.raises(svm.InputError, match="one or more exercises"):
        problem_sheet(tasks)


@pytest.mark.latex
@pytest.mark.parametrize("solutions", [False, True])
def test_a_sheet_compiles_and_fits_its_pages(solutions, tmp_path):
    kernels = [*KERNELS, lambda X, Z: (X @ Z.T + 1) ** 2]
    settings = product(kernels, [math.inf, 1], [1, 3])
    tasks = [exercise(k, kernel=K, C=C, level=level) for k, (K, C, level) in enumerate(settings)]
    (tmp_path / "sheet.tex").write_text(problem_sheet(tasks, solutions=solutions), "ascii")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "sheet.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@pytest.mark.parametrize("C", [Fraction(1, 3), 2 / 3, 0.1])
def test_a_fraction_for_C_keeps_the_answer_simple(C):
    task = svm.datasets.exercise(0, C=C, level=2)
    assert max(task.alpha) == Fraction(C).limit_denominator(10)
