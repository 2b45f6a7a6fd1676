"""The explorer: its controls, and the loop from a change to a new frame."""

from __future__ import annotations

import threading
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import traitlets
from IPython.display import display

from svm_cvx.core.arrays import Array, ArrayLike, dense
from svm_cvx.core.data import training_set
from svm_cvx.core.data.training import feature_names
from svm_cvx.core.errors import InputError, TooLargeError
from svm_cvx.core.solution import Solution
from svm_cvx.datasets import overlapping
from svm_cvx.plot import canvas
from svm_cvx.plot.explorer.controls import Controls, problem_of
from svm_cvx.plot.explorer.frames import Frame, frame_of
from svm_cvx.plot.explorer.snapshot import snapshot
from svm_cvx.plot.explorer.view import View

MAX_ROWS = 500  # past this the points crowd the picture, and a solve no longer feels live


def explore(X: ArrayLike | None = None, y: ArrayLike | None = None) -> Explorer:
    """Return a live SVM on points that you add, drag and delete. Show it in a Jupyter notebook.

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


class Picture(anywidget.AnyWidget):  # type: ignore[misc]
    """What the browser draws. It edits `points`, and Python answers with a `frame`.

    While Python is busy, ipywidgets keeps only the latest `points`, so a drag queues no work.
    The explorer adds a trait for each of `Controls.inputs`, which the browser keeps equal to its
    control. So the browser can tell, without Python, that a frame is for other values.
    """

    _esm = Path(__file__).with_name("picture.js")
    _css = Path(__file__).with_name("picture.css")

    setting = traitlets.Dict().tag(sync=True)  # what never changes: axes, names and limits
    points = traitlets.List[list[float]]().tag(sync=True)  # [x₁, x₂, ±1] for each
    # What undoes each edit, the latest last. Python only keeps it, for when the page is reloaded.
    history = traitlets.List[Any]().tag(sync=True)
    tool = traitlets.Int().tag(sync=True)  # the index of the `click` control
    frame = traitlets.Dict().tag(sync=True)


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
        rows = dense(data.X)
        self._view = View.around(rows, data.classes, feature_names(data))
        self._updating = threading.Lock()  # JupyterLab runs widgets and cells on separate threads
        self._controls = Controls(self._view, float(np.sqrt(rows.var(axis=0).mean())) or 1.0)
        self.controls = self._controls.by_name
        self._picture = Picture(
            setting={**self._view.setting(), "most": MAX_ROWS},
            points=np.column_stack([rows, data.y]).tolist(),
            tool=self.controls["click"].index,
        )
        ipywidgets.jsdlink((self.controls["click"], "index"), (self._picture, "tool"))
        self._picture.observe(self._update, "points")
        for name, (control, attribute) in self._controls.inputs.items():
            copy = traitlets.Any(getattr(control, attribute)).tag(sync=True, echo_update=False)
            self._picture.add_traits(**{name: copy})
            ipywidgets.jsdlink((control, attribute), (self._picture, name))
        for name, control in self.controls.items():
            if name != "click":
                control.observe(self._update, "value")
        self._box = ipywidgets.VBox([*self._controls.bars, self._picture])
        self._update()

    @property
    def X(self) -> Array:
        """The points now on screen."""
        return self._frame.X.copy()

    @property
    def y(self) -> Any:
        """Their labels."""
        return self._view.labels(self._frame.signs)

    @property
    def solution(self) -> Solution | None:
        """The certified SVM on those points, or None while there is none."""
        return self._frame.solution

    def __repr__(self) -> str:
        return self._frame.report.text()

    def _ipython_display_(self) -> None:
        """Show the widget, and a still picture that the widget hides while it lives.

        They are two outputs because a front end shows only one MIME type of an output, and picks
        the widget even when the Jupyter kernel is gone.
        """
        display({**self._box._repr_mimebundle_(), "text/plain": "SVM explorer"}, raw=True)
        display(snapshot(self._view, self._frame), raw=True)

    def _update(self, change: object = None) -> None:
        with self._updating:
            self._controls.disable_unused()
            values = self._controls.values()
            self._frame: Frame = frame_of(self._view, self._picture.points, *problem_of(values))
            self._picture.frame = {**self._frame.as_json(), "controls": values}
