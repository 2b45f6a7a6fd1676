"""The explorer without a browser: the tests edit the points as the picture would."""

import base64

import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx.plot.explorer import widget as module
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
