"""The explorer without a browser: the mouse is Matplotlib's own events."""

import base64
import io

import matplotlib
import numpy as np
import pytest
from matplotlib.backend_bases import MouseButton, MouseEvent
from matplotlib.image import imread

import svm_cvx as svm
from svm_cvx.widgets import explore

X, y = [[0, 0], [0, 2], [3, 0], [3, 2]], ["no", "no", "yes", "yes"]


@pytest.fixture
def explorer():
    made = explore(X, y)
    made._canvas.draw()
    return made


def mouse(explorer, kind, point, button=MouseButton.LEFT):
    pixel = explorer._scene.plane.transData.transform(point)
    event = MouseEvent(f"{kind}_event", explorer._canvas, *pixel, button)
    explorer._canvas.callbacks.process(event.name, event)


def click(explorer, point, button=MouseButton.LEFT):
    mouse(explorer, "button_press", point, button)
    mouse(explorer, "button_release", point, button)


def frame(explorer):
    explorer._canvas.handle_event({"type": "draw"})  # as the browser asks for one
    return np.array(explorer._canvas.buffer_rgba())


def test_other_figures_keep_their_backend(explorer):
    assert "ipympl" not in matplotlib.get_backend()


def test_a_click_adds_a_point_of_the_chosen_class(explorer):
    explorer.controls["hard"].value = True
    click(explorer, (2, 1))
    assert explorer.X[-1] == pytest.approx([2, 1])
    assert explorer.solution.margin == pytest.approx(1)
    explorer.controls["click"].label = "add no"
    click(explorer, (1, 1))
    assert list(explorer.y[-2:]) == ["yes", "no"]
    assert explorer.solution.margin == pytest.approx(0.5)


def test_a_click_outside_the_plane_does_nothing(explorer):
    click(explorer, (5.5, 1))
    assert len(explorer.X) == 4


def test_a_drag_solves_once_a_frame_and_ends_where_the_mouse_does(explorer):
    mouse(explorer, "button_press", (3, 0))
    mouse(explorer, "motion_notify", (2.5, 0))
    first = explorer.solution
    mouse(explorer, "motion_notify", (2.2, 0))
    assert explorer.solution is first
    frame(explorer)
    assert explorer.solution is not first
    mouse(explorer, "motion_notify", (2, 0))
    mouse(explorer, "button_release", (2, 0))
    mouse(explorer, "motion_notify", (1, 1))
    moved = np.array([[0, 0], [0, 2], [2, 0], [3, 2]])
    assert pytest.approx(moved, abs=1e-9) == explorer.X
    assert explorer.solution.w == pytest.approx(svm.kernel_dual(moved, y).solve().w, abs=1e-6)


def test_deleting_down_to_nothing_is_explained_and_can_be_undone(explorer):
    click(explorer, X[0], MouseButton.RIGHT)
    explorer.controls["click"].label = "delete"
    for point in X[1:]:
        click(explorer, point)
        assert explorer.solution is None
        assert "add a point of each class" in explorer._status.value
    click(explorer, (1, 1))
    assert explorer.X.shape == (0, 2)
    for label, point in (("add no", (0, 0)), ("add yes", (2, 0))):
        explorer.controls["click"].label = label
        click(explorer, point)
    assert explorer.solution.margin == pytest.approx(1)


def test_an_inseparable_state_is_explained_and_a_kernel_mends_it():
    explorer = explore([[0, 0], [2, 2], [0, 2], [2, 0]], [0, 0, 1, 1])
    explorer.controls["hard"].value = True
    assert explorer.solution is None
    assert "hulls meet at the star" in explorer._status.value
    assert explorer._scene.plane.lines[-1].get_xydata() == pytest.approx(np.array([[1, 1]]))
    explorer.controls["kernel"].value = "Gaussian"
    assert explorer.solution.certificate.ok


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
    expected = svm.kernel_dual(X, y, C=0.1, kernel=kernel).solve()
    assert explorer.solution.kernel == kernel
    assert explorer._status.value.count(f">{expected.objective:.8g}<") == 2


def test_a_frame_shows_the_present_state_and_no_trace_of_the_last(explorer):
    first = frame(explorer)
    explorer.controls["C"].value = 0.01
    assert not np.array_equal(frame(explorer), first)
    explorer.controls["C"].value = 1
    assert np.array_equal(frame(explorer), first)


def test_each_frame_is_sent_whole_since_the_browser_may_skip_one(explorer, monkeypatch):
    sent = []
    monkeypatch.setattr(explorer._canvas, "send_binary", sent.append)
    explorer.controls["C"].value = 0.01
    drawn = frame(explorer)
    assert np.array_equal((imread(io.BytesIO(sent[-1])) * 255).round(), drawn)


def test_a_denser_screen_gets_a_whole_new_frame(explorer):
    height = len(frame(explorer))
    explorer._canvas.figure.set_dpi(200)
    first = frame(explorer)
    assert len(first) == pytest.approx(2 * height, abs=1)
    assert np.array_equal(frame(explorer), first)


def test_it_shows_as_a_widget_and_as_a_still(explorer):
    bundle = explorer._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert base64.b64decode(bundle["image/png"]).startswith(b"\x89PNG")


def test_the_callers_rows_are_not_moved():
    rows = np.array(X, float)
    explorer = explore(rows, y)
    mouse(explorer, "button_press", (3, 0))
    mouse(explorer, "motion_notify", (2, 1))
    assert explorer.X[2] == pytest.approx([2, 1])
    assert rows.tolist() == X


def test_bad_input_names_its_cause():
    with pytest.raises(svm.InputError, match="both X and y"):
        explore(X)
    with pytest.raises(svm.InputError, match="two features"):
        explore([[0], [1]], [0, 1])
    with pytest.raises(svm.TooLargeError, match="at most 500"):
        explore(*svm.datasets.overlapping(501))
