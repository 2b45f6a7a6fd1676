"""Slack, drawn as a line from a point to the nearest place on its own margin."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from scipy.spatial import KDTree

from svm_cvx.core.arrays import Array, Mask
from svm_cvx.plot.canvas import GREEN
from svm_cvx.plot.model import DrawnModel

# A difference in f below this, relative to the margins' ±1 or to f's size, is rounding: not drawn.
ROUNDING = 1e-6


def shortfall(model: DrawnModel) -> tuple[Array, Mask]:
    """Return the value that f should reach at each point, and whether it falls short of that."""
    if not model.has_margins:
        return model.y, np.zeros(len(model.y), dtype=bool)
    two_classes = model.task == "classification"
    target, scale = model.y * two_classes, 1 if two_classes else np.abs(model.f).max()
    short = model.y * (target - model.f) > ROUNDING * scale
    return target, short & (model.upper > 0)


def slack_ends(model: DrawnModel, X: Array, contours: Mapping[int, Array] | None) -> Array:
    """Return the nearest place on each point's margin. NaN if it has no slack, or no such place.

    `contours` maps a value of f to the vertices of that curve. It is None if f is constant.
    """
    target, short = shortfall(model)
    ends = np.full(X.shape, np.nan)
    if contours is None or not short.any():
        return ends
    if model.w is not None:
        ends[short] = (X + np.outer(target - model.f, model.w / (model.w @ model.w)))[short]
    else:
        for value, curve in contours.items():
            own = short & (target == value)
            ends[own] = curve[KDTree(curve).query(X[own])[1]]
    return ends


def draw_slack(ax: Axes, starts: Array, ends: Array, label: str = "slack ξ") -> list[Artist]:
    """Draw a line from each start to its end, and return the legend entry if there was one."""
    if not len(starts):
        return []
    segments = list(np.stack([starts, ends], axis=1))
    width = 1.5 if len(starts) < 60 else 0.5
    lines = LineCollection(segments, colors=GREEN, linewidths=width, gid="slack")
    ax.add_collection(lines, autolim=False)
    return [Line2D([], [], color=GREEN, label=label)]
