"""The explorer's picture: the plane beside the staircase, built to be redrawn many times."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from svm_cvx._util.arrays import Array
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import GREEN, GREY, INK
from svm_cvx.plot.decision import draw_plane
from svm_cvx.plot.marks import class_keys, draw_classes, draw_rows, role_key, slack_key
from svm_cvx.solution import Solution
from svm_cvx.solution.solution import training_of

_RESOLUTION = 70  # grid points a side
_MARGINS = (-2.0, 4.0)  # the staircase's view. A row beyond it is drawn at the edge.
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center"}


class Scene:
    """The views are fixed, so that everything but the data can be drawn once."""

    def __init__(self, X: Array, classes: Any, columns: Sequence[Any] | None) -> None:
        self.figure = Figure(figsize=(8.4, 4.6), dpi=100)
        self.plane = self.figure.add_axes((0.075, 0.19, 0.52, 0.74))
        self.stairs = self.figure.add_axes((0.68, 0.19, 0.305, 0.74))
        self._classes = classes
        canvas.frame(self.plane, X, columns)
        self.stairs.set(xlim=canvas.limits(np.array(_MARGINS), 0.04), ylim=(-0.06, 1.06))
        self.stairs.set(xlabel="y·f(x)", xticks=[-1, 0, 1, 2, 3], yticks=[0, 1])
        for ax, title in ((self.plane, "Primal: the boundary"), (self.stairs, "Dual: α")):
            ax.set_title(title)
            ax.set_autoscale_on(False)
            ax.set_navigate(False)  # or each mouse move sends its coordinates to the browser
        keys = [*class_keys(classes), role_key("free"), role_key("bounded"), slack_key()]
        self.figure.legend(handles=keys, loc="lower center", ncols=5, frameon=False)

    def show_solution(self, solution: Solution, X: Array, C: float) -> None:
        """Draw a fitted SVM."""
        self._clear()
        draw_plane(self.plane, solution, X, _RESOLUTION)
        hard = math.isinf(C)
        margins = np.clip(training_of(solution).y * training_of(solution).f, *_MARGINS)
        share = solution.alpha / (solution.alpha.max() if hard else C)
        guide = np.array([(_MARGINS[0], 1), (1, 1), (1, 0), (_MARGINS[1], 0)][hard:])
        self.stairs.plot(*guide.T, color=GREY)
        draw_rows(self.stairs, solution, np.column_stack([margins, share]), sized=False)
        self.stairs.text(-2.7, 0.5, "α / largest α" if hard else "α / C", rotation=90, **_CENTRED)
        self._animate()

    def show_points(self, X: Array, y: Array, note: str, shared: Array | None = None) -> None:
        """Draw the points alone, why there is no SVM, and any point that both hulls share."""
        self._clear()
        draw_classes(self.plane, X, y, self._classes)
        if shared is not None:
            self.plane.plot(*shared, "*", ms=18, mfc=GREEN, mec=INK, zorder=4, gid="shared")
        self.stairs.text(1, 0.5, note, fontsize="large", **_CENTRED)
        self._animate()

    def draw_changing(self) -> None:
        """Draw what the two methods above added, which `Figure.draw` leaves out."""
        frames = [*self.plane.spines.values()]  # the shading covers their inner half
        for artist in sorted(self._changing() + frames, key=Artist.get_zorder):
            self.figure.draw_artist(artist)

    def _changing(self) -> list[Artist]:
        panels = (self.plane, self.stairs)
        return [artist for ax in panels for artist in (*ax.collections, *ax.lines, *ax.texts)]

    def _animate(self) -> None:
        for artist in self._changing():
            artist.set_animated(True)

    def _clear(self) -> None:
        for artist in self._changing():
            artist.remove()
