"""The explorer without a browser: the tests edit the points as the picture would."""

import base64
import itertools

import numpy as np
import pytest
from matplotlib.path import Path

import svm_cvx as svm
from svm_cvx.plot.explorer import widget as module
from svm_cvx.plot.explorer.view import shortened
from svm_cvx.widgets import explore

X, y = [[0, 0], [0, 2], [3, 0], [3, 2]], ["no", "no", "yes", "yes"]


@pytest.fixture
def explorer():
    return explore(X, y)


def said(explorer):
    frame = explorer._picture.frame
    return " ".join([frame["title"], *frame["notes"]])


def test_the_attributes_follow_the_points(explorer):
    explorer.controls["hard"].value = True
    explorer._picture.points = [*explorer._picture.points, [2, 1, 1], [1, 1, -1]]
    assert explorer.X[-2:].tolist() == [[2, 1], [1, 1]]
    assert list(explorer.y[-2:]) == ["yes", "no"]
    assert explorer.solution.margin == pytest.approx(0.5)


def test_the_boundary_is_drawn_where_f_is_zero(explorer):
    ends = [end.split(",") for end in explorer._picture.frame["curves"][1][1:].split()]
    places = explorer._view.from_unit(np.array(ends, dtype=float))
    assert places[:, 0] == pytest.approx([1.5, 1.5], abs=1e-3)


def test_too_few_points_are_explained(explorer):
    for points in [[0, 0, 1]], []:
        explorer._picture.points = points
        assert explorer.solution is None
        assert "add a point of each class" in said(explorer)
    assert explorer.X.shape == (0, 2)


def test_an_inseparable_state_is_explained_and_a_kernel_mends_it():
    explorer = explore([[0, 0], [2, 2], [0, 2], [2, 0]], [0, 0, 1, 1])
    explorer.controls["hard"].value = True
    assert explorer.solution is None
    assert "hulls meet at the star" in said(explorer)
    assert explorer._view.from_unit(np.array(explorer._picture.frame["star"])) == pytest.approx(
        [1, 1]
    )
    explorer.controls["kernel"].value = "Gaussian"
    assert explorer.solution.certificate.ok


def test_advice_names_only_controls_that_there_are():
    explorer = explore(*svm.datasets.overlapping(200))
    for name, value in {"sigma": 12, "kernel": "Gaussian", "hard": True}.items():
        explorer.controls[name].value = value
    assert "lower σ, or untick the hard margin" in said(explorer)
    assert "solver" not in said(explorer)


def test_a_boundary_out_of_view_is_explained():
    explorer = explore([*X, [3, 1]], [*y, "yes"])
    explorer.controls["C"].value = 0.001
    assert "No boundary in view: all of it is predicted to be class yes" in said(explorer)


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("linear", svm.Linear()),
        ("polynomial", svm.Polynomial(3, coef0=1)),
        ("Gaussian", svm.Gaussian(sigma=2)),
        ("Laplacian", svm.Laplacian(0.5)),
    ],
)
def test_the_controls_state_the_problem(explorer, name, kernel):
    for control, value in {"sigma": 2, "degree": 3, "C": 0.1, "kernel": name}.items():
        explorer.controls[control].value = value
    expected, numbers = (
        svm.kernel_dual(X, y, C=0.1, kernel=kernel).solve(),
        explorer._picture.frame["numbers"],
    )
    assert explorer.solution.kernel == kernel
    assert explorer.solution.multipliers.keys() == expected.multipliers.keys()
    assert dict(numbers)["primal"] == dict(numbers)["dual"] == f"{expected.objective:.8g}"


@pytest.mark.parametrize("kernel", ["Gaussian", "Laplacian"])
@pytest.mark.parametrize("n_points", [12, 13])
@pytest.mark.sampled(3)
def test_the_notes_and_the_regions_agree_with_the_points(kernel, n_points):
    explorer = explore(*svm.datasets.overlapping(n_points))
    explorer.controls["kernel"].value = kernel
    for sigma, C in itertools.product([1e-4, 0.01, 0.1, 1], [0.01, 0.9, 100]):
        explorer.controls["sigma"].value, explorer.controls["C"].value = sigma, C
        f, notes = explorer.solution.decision_function(explorer.X), said(explorer)
        assert "between" not in notes or np.abs(f).max() < 1 - 1e-6
        assert "No boundary" not in notes or len(set(f > 0)) == 1
        assert "on its margin" not in notes or np.isclose(np.abs(f), 1).any()

        unit, positive = explorer._view.to_unit(explorer.X), np.zeros(n_points, dtype=bool)
        for ring in explorer._picture.frame["regions"][1].split("M")[1:]:
            corners = np.array([corner.split(",") for corner in ring.split()], dtype=float)
            positive ^= Path(corners).contains_points(unit)
        clear = np.abs(f) > 0.1  # of the boundary, which is drawn to within a cell of the grid
        assert (positive == (f > 0))[clear].all()


@pytest.mark.parametrize("value", [3, 0.123456789, 1e-5, 25_000])
def test_a_control_keeps_the_number_that_it_is_given(explorer, value):
    for name, setting in {"kernel": "Gaussian", "C": value, "sigma": value}.items():
        explorer.controls[name].value = setting
    assert explorer.controls["C"].value == value
    assert explorer.solution.kernel == svm.Gaussian(sigma=value)


def test_a_slider_gives_round_numbers_and_stays_where_it_is_put(explorer):
    slider, seen = explorer._controls.inputs["C_slider"][0], []
    for step in range(1, 11):
        slider.value = step
        assert slider.value == step
        seen.append(explorer.controls["C"].value)
    assert seen == [1.3, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 7.9, 10]


def test_shortened_labels_differ_wherever_the_labels_do():
    endings = [("a", "b"), ("", "s"), ("", " "), (" x", "  x"), ("\t", " "), ("1" * 30, "1" * 31)]
    for before, after, pair in itertools.product(range(40), (0, 1, 30), endings):
        labels = ["x" * before + ending + "z" * after for ending in pair]
        first, second = (" ".join(text.split()) for text in shortened(labels, 16))
        assert first != second
        assert max(len(first), len(second)) <= 16
    assert shortened(["setosa", "versicolor"], 16) == ["setosa", "versicolor"]


def test_it_shows_as_a_widget_and_as_a_still(explorer, monkeypatch):
    shown = []
    monkeypatch.setattr(module, "display", lambda bundle, raw: shown.append(bundle))
    explorer._ipython_display_()
    assert "application/vnd.jupyter.widget-view+json" in shown[0]
    assert base64.b64decode(shown[1]["image/png"]).startswith(b"\x89PNG")


def test_bad_input_names_its_cause():
    with pytest.raises(svm.InputError, match="both X and y"):
        explore(X)
    with pytest.raises(svm.InputError, match="two features"):
        explore([[0], [1]], [0, 1])
    with pytest.raises(svm.TooLargeError, match="at most 500"):
        explore(*svm.datasets.overlapping(501))
