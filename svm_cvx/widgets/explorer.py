"""The explorer's controls, and what the mouse does."""

from __future__ import annotations

import base64
import math
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.backend_bases import MouseButton

from svm_cvx._util.arrays import Array, ArrayLike, dense
from svm_cvx._util.tables import Report
from svm_cvx.data import training_set
from svm_cvx.data.training import feature_names
from svm_cvx.datasets import overlapping
from svm_cvx.errors import InputError, NotSeparableError, SVMError, TooLargeError
from svm_cvx.formulations import kernel_dual
from svm_cvx.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial
from svm_cvx.plot import canvas
from svm_cvx.solution import Solution
from svm_cvx.widgets.scene import Scene
from svm_cvx.widgets.screen import Screen

MAX_ROWS = 500  # past this a kernel solve takes most of a second, and nothing feels live

_REACH = 10  # how near a click must be to pick a point, in screen pixels


def explore(X: ArrayLike | None = None, y: ArrayLike | None = None) -> Explorer:
    """Return a live SVM on points that you add, drag and delete. Show it in JupyterLab.

    Parameters
    ----------
    X, y
        Up to 500 rows with two features, and any two labels. By default, a toy set.

    Returns
    -------
    Explorer
        Its `X`, `y` and `solution` follow the screen. `solution` is None while there is none.
        `controls` holds the ipywidgets by name, so that code can set their `value`.

    Examples
    --------
    >>> explorer = explore([[0, 0], [2, 0]], ["no", "yes"])
    >>> explorer.controls["C"].value = 0.1
    >>> explorer.solution.alpha.round(6)
    array([0.1, 0.1])
    """
    if (X is None) != (y is None):
        raise InputError("explore takes both X and y, or neither.")
    return Explorer(*(overlapping(30) if X is None else (X, y)))


class Explorer:
    """What `explore` returns."""

    def __init__(self, X: ArrayLike, y: ArrayLike) -> None:
        data = training_set(X, y)
        if data.n_features != 2:
            raise canvas.undrawable("widgets.explore", "two features", f"{data.n_features}")
        if data.n_rows > MAX_ROWS:
            raise TooLargeError(
                f"The explorer takes at most {MAX_ROWS} rows; X has {data.n_rows:,}. Pass a sample."
            )
        assert data.classes is not None
        self.solution: Solution | None = None
        self._X, self._signs, self._classes = dense(data.X), data.y, data.classes
        self._dragged: int | None = None
        self._frame_due = self._behind = False

        self._scene = Scene(self._X, self._classes, feature_names(data))
        self._canvas = Screen(self._scene, self._asked)
        self._canvas.mpl_connect("button_press_event", self._press)
        self._canvas.mpl_connect("motion_notify_event", self._move)
        self._canvas.mpl_connect("button_release_event", self._release)

        spread = float(np.sqrt(self._X.var(axis=0).mean())) or 1.0
        self.controls = _controls(spread, self._classes)
        for name, control in self.controls.items():
            if name != "click":
                control.observe(self._update, "value")
        self._status = ipywidgets.HTML()
        rows = [("kernel", "sigma", "degree"), ("C", "hard"), ("click",)]
        bars = [ipywidgets.HBox([self.controls[name] for name in row]) for row in rows]
        self._box = ipywidgets.VBox([*bars, self._canvas, self._status])
        self._update()

    @property
    def X(self) -> Array:
        """The points now on screen."""
        return self._X.copy()

    @property
    def y(self) -> Any:
        """Their labels."""
        return self._classes[(self._signs > 0).astype(np.intp)]

    def __repr__(self) -> str:
        return self._report.text()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """The widget, and a still picture for readers without a kernel."""
        self._canvas.draw()
        picture = base64.b64encode(self._canvas.get_diff_image()).decode()
        live = self._box._repr_mimebundle_(**options)
        return {**live, "image/png": picture, "text/plain": repr(self)}

    def _kernel(self) -> Kernel:
        sigma = self.controls["sigma"].value
        return {
            "linear": Linear(),
            "polynomial": Polynomial(self.controls["degree"].value, coef0=1),
            "Gaussian": Gaussian(sigma=sigma),
            "Laplacian": Laplacian(1 / sigma),
        }[self.controls["kernel"].value]

    def _update(self, change: object = None) -> None:
        name, hard = self.controls["kernel"].value, self.controls["hard"].value
        self.controls["C"].disabled = hard
        self.controls["sigma"].disabled = name not in ("Gaussian", "Laplacian")
        self.controls["degree"].disabled = name != "polynomial"
        self.solution = None
        self._report = self._solve(math.inf if hard else self.controls["C"].value)
        self._status.value = self._report.html()
        self._behind = False
        self._canvas.draw()
        if self._dragged is not None:  # the browser's reply sets the pace of a drag
            self._frame_due = True
            self._canvas.draw_idle()

    def _solve(self, C: float) -> Report:
        X, signs, scene = self._X, self._signs, self._scene
        count = f"{len(X)} point{'s' * (len(X) != 1)}"
        if len(set(signs)) < 2:
            scene.show_points(X, signs, "Two classes\nare needed")
            return Report(f"{count}: add a point of each class to get a boundary.")
        try:
            solution = kernel_dual(X, self.y, C=C, kernel=self._kernel()).solve()
            scene.show_solution(solution, X, C)
        except NotSeparableError as error:
            scene.show_points(X, signs, "No hard margin:\nthe dual is unbounded", error.point)
            where = "in feature space" if error.point is None else "at the star"
            advice = "Move the points, change the kernel, or untick the hard margin."
            return Report(f"{count}: the two convex hulls meet {where}.", notes=[advice])
        except SVMError as error:
            scene.show_points(X, signs, "No certified answer")
            return Report(f"{count}: no certified answer.", notes=[str(error)])
        self.solution, proof = solution, solution.certificate
        table = [
            ("primal", "dual", "gap", "margin", "support vectors"),
            (
                f"{proof.primal:.8g}",
                f"{proof.dual:.8g}",
                f"{proof.gap:.1e}",
                f"{solution.margin:.4g}",
                str(len(solution.support)),
            ),
        ]
        return Report(f"{count}: certified optimal.", [table])

    def _press(self, event: Any) -> None:
        if event.inaxes is not self._scene.plane:
            return
        row, mode = self._under(event), self.controls["click"].value
        if event.button == MouseButton.RIGHT or mode == 0:
            if row is not None:
                self._X, self._signs = np.delete(self._X, row, 0), np.delete(self._signs, row)
                self._dragged = None
                self._update()
        elif row is not None:
            self._dragged = row
        elif len(self._X) < MAX_ROWS:
            self._X = np.vstack([self._X, [event.xdata, event.ydata]])
            self._signs = np.append(self._signs, mode)
            self._dragged = len(self._X) - 1
            self._update()
        else:
            self._status.value = Report(f"{MAX_ROWS} points is the limit. Delete one.").html()

    def _move(self, event: Any) -> None:
        if self._dragged is not None and event.inaxes is self._scene.plane:
            self._X[self._dragged] = event.xdata, event.ydata
            # The mouse reports faster than frames go out. Solving for every report would
            # queue work, and the picture would trail ever further behind.
            self._behind = True
            if not self._frame_due:
                self._update()

    def _release(self, event: Any) -> None:
        self._dragged = None
        if self._behind:
            self._update()

    def _asked(self) -> None:
        self._frame_due = False
        if self._behind:
            self._update()
        else:
            self._canvas.draw()

    def _under(self, event: Any) -> int | None:
        """Return the row under the pointer."""
        if not len(self._X):
            return None
        distances = np.hypot(
            *(self._scene.plane.transData.transform(self._X) - (event.x, event.y)).T
        )
        near = distances.min() <= _REACH * self._canvas.device_pixel_ratio
        return int(distances.argmin()) if near else None


def _controls(spread: float, classes: Any) -> dict[str, Any]:
    """Make the controls. σ starts near the spread of the data, whatever its units."""
    middle = round(math.log10(spread), 1)
    labels = canvas.class_labels(classes)
    adding = [(f"add {label}", sign) for sign, label in zip((-1, 1), labels, strict=True)]
    narrow = {"width": "280px"}
    return {
        "kernel": ipywidgets.Dropdown(
            options=["linear", "polynomial", "Gaussian", "Laplacian"],
            description="kernel",
            layout=narrow,
        ),
        "sigma": ipywidgets.FloatLogSlider(
            10**middle, min=middle - 1.2, max=middle + 1, description="σ", layout=narrow
        ),
        "degree": ipywidgets.IntSlider(2, min=1, max=6, description="degree", layout=narrow),
        "C": ipywidgets.FloatLogSlider(1, min=-3, max=3, description="C", layout=narrow),
        "hard": ipywidgets.Checkbox(False, description="hard margin (C = ∞)"),
        "click": ipywidgets.ToggleButtons(options=[*adding, ("delete", 0)], value=1),
    }
