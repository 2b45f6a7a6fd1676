"""The regions of a model with one function for each class."""

from __future__ import annotations

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from svm_cvx.core.arrays import Array
from svm_cvx.core.solution.solution import Solution, class_margins, predictor_of, training_of
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE, PURPLE

# Seven colours and six markers, so that 42 classes all look different.
_COLOURS = (ORANGE, BLUE, GREEN, PURPLE, "#E69F00", "#56B4E9", GREY)
_MARKERS = "so^DvP"

_GRID = 200


def regions(ax: Axes, solution: Solution, X: Array) -> Axes:
    """Tint where each class wins, and ring the support vectors. One feature gives f's graphs."""
    training, flat = training_of(solution), X.shape[1] == 1
    if flat:
        grid = np.linspace(*canvas.limits(X), _GRID)[:, None]
        ax.set(xlabel=canvas.feature_names(training.columns, 1)[0], ylabel="f(x)")
    else:
        canvas.frame(ax, X, training.columns)
        mesh = np.meshgrid(*(np.linspace(*ends, _GRID) for ends in (ax.get_xlim(), ax.get_ylim())))
        grid = np.column_stack([axis.ravel() for axis in mesh])
    f = predictor_of(solution)(grid)
    styles = zip(np.asarray(solution.classes), cycle(_COLOURS), cycle(_MARKERS), strict=False)
    keys = []
    for k, (label, colour, marker) in enumerate(styles):
        own = training.y == k
        at = np.column_stack([X, training.f[:, k]])[own] if flat else X[own]
        if flat:
            ax.plot(grid, f[:, k], color=colour)
        elif (lead := class_margins(np.full(len(f), k), f).reshape(_GRID, _GRID)).max() > 0:
            ax.contourf(*mesh, lead, [0, np.inf], colors=[colour], alpha=0.13)
            ax.contour(*mesh, lead, [0] * int(lead.min() < 0), colors=INK, linewidths=1.2)
        rings = [INK if ring else "none" for ring in np.abs(solution.alpha[own]) > 0]
        ax.scatter(
            at[:, 0], at[:, 1], c=colour, marker=marker, edgecolors=rings, linewidths=1.3, zorder=3
        )
        name = f"class {canvas.literal(label)}"
        keys.append(Line2D([], [], ls="", marker=marker, color=colour, label=name))
    ring_key = Line2D([], [], ls="", marker="o", mfc="none", mec=INK, label="support vector")
    ax.set_title(f"{len(solution.support)} support vectors of {len(X)} rows")
    canvas.legend(ax, [*keys, ring_key])
    return ax
