"""Models with several functions: one for each class, or several outputs."""

from __future__ import annotations

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from svm_cvx.core.arrays import Array
from svm_cvx.core.solution.solution import class_margins
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE, PURPLE
from svm_cvx.plot.marks import draw_points
from svm_cvx.plot.model import DrawnModel

# Seven colours and six markers, so that 42 classes all look different.
_COLOURS = (ORANGE, BLUE, GREEN, PURPLE, "#E69F00", "#56B4E9", GREY)
_MARKERS = "so^DvP"
_LINE_STYLES: tuple[Any, ...] = ("-", "--", "-.", ":")

_GRID = 300  # values of f along each axis


def outputs(ax: Axes, model: DrawnModel, X: Array) -> list[Artist]:
    """Draw each output's boundary f = 0, or on one feature its graph. Return legend entries."""
    if one_feature := X.shape[1] == 1:
        xs = np.linspace(*canvas.limits(X), _GRID)
        grid, at = xs[:, None], np.column_stack([X, model.y])
        ax.set(xlabel=canvas.feature_names(model.columns, 1)[0], ylabel="y and f(x)")
    else:
        canvas.show_plane(ax, X, model.columns)
        (xs, ys, grid), at = canvas.grid_in_view(ax, _GRID), X
    keys: list[Artist] = []
    styles = zip(model.decision(grid).T, cycle(_COLOURS[2:]), cycle(_LINE_STYLES), strict=False)
    for k, (f, colour, style) in enumerate(styles):
        if one_feature:
            ax.plot(xs, f, color=colour, linestyle=style, gid=f"output {k}")
        elif np.nanmin(f) < 0 < np.nanmax(f):
            f = f.reshape(_GRID, _GRID)
            ax.contour(xs, ys, f, [0], colors=colour, linestyles=style).set_gid(f"output {k}")
        label = f"output {k}" + ("" if one_feature else ", f = 0")
        keys.append(Line2D([], [], color=colour, linestyle=style, label=label))
    draw_points(ax, model, at)
    return keys


def regions(ax: Axes, model: DrawnModel, X: Array) -> list[Artist]:
    """Tint where each class wins, and outline the support vectors. Return the legend entries.

    With one feature, draw the graph of each class's function instead.
    """
    if one_feature := X.shape[1] == 1:
        xs = np.linspace(*canvas.limits(X), _GRID)
        f = model.decision(xs[:, None])
        ylabel = "1 where the class is predicted" if model.by_vote else "f(x)"
        ax.set(xlabel=canvas.feature_names(model.columns, 1)[0], ylabel=ylabel)
    else:
        canvas.show_plane(ax, X, model.columns)
        xs, ys, grid = canvas.grid_in_view(ax, _GRID)
        f = model.decision(grid)
        if model.by_vote:  # blur the 0s and 1s by one cell, or the borders would be jagged
            f = gaussian_filter(f.reshape(_GRID, _GRID, -1), (1, 1, 0)).reshape(f.shape)
    styles = zip(np.asarray(model.classes), cycle(_COLOURS), cycle(_MARKERS), strict=False)
    keys: list[Artist] = []
    for k, (label, colour, marker) in enumerate(styles):
        own = model.y == k
        at = np.column_stack([X, model.f[:, k]])[own] if one_feature else X[own]
        if one_feature:
            ax.plot(xs, f[:, k], color=colour)
        elif np.nanmax(lead := class_margins(np.full(len(f), k), f).reshape(_GRID, _GRID)) > 0:
            # The only class of a model leads by ∞.
            lead = np.minimum(lead, np.nanmax(f) - np.nanmin(f) + 1)
            ax.contourf(xs, ys, lead, [0, np.inf], colors=[colour], alpha=0.13).set_gid(
                f"class {k}"
            )
            if np.nanmin(lead) < 0:
                ax.contour(xs, ys, lead, [0], colors=INK, linewidths=1.2)
        edges = [INK if support else "none" for support in np.abs(model.alpha[own]) > 0]
        ax.scatter(
            at[:, 0], at[:, 1], c=colour, marker=marker, edgecolors=edges, linewidths=1.3, zorder=3
        )
        name = f"class {canvas.literal(label)}"
        keys.append(Line2D([], [], ls="", marker=marker, color=colour, label=name))
    if model.has_alpha:
        keys.append(Line2D([], [], ls="", marker="o", mfc="none", mec=INK, label="support vector"))
    return keys
