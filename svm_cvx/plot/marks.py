"""Markers for the points, and their legend: class by colour and shape, role by fill, α by area."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, IdentityTransform

from svm_cvx.core.arrays import Array
from svm_cvx.plot.canvas import CLASS_STYLE, GREY, INK, class_names
from svm_cvx.plot.model import DrawnModel

_ROLE_NAMES = {
    "inactive": "α = 0",
    "free": "free support vector",
    "bounded": "α at its bound",
    "ignored": "weight 0",
}

# The markers of CLASS_STYLE, with equal areas.
_SHAPES = {
    -1: Path.unit_rectangle().transformed(Affine2D().translate(-0.5, -0.5).scale(0.886)),
    1: Path.circle(radius=0.5),
}


def _face_and_edge(role: str, colour: str) -> tuple[Any, Any]:
    """Return the face and edge colours of a role. They differ in grey print too."""
    styles: dict[str, tuple[Any, Any]] = {
        "inactive": ((colour, 0.65), "none"),
        "free": (colour, INK),
        "bounded": (("white", 0.7), colour),
        "ignored": ((GREY, 0.25), "none"),
    }
    return to_rgba(styles[role][0]), to_rgba(styles[role][1])


def draw_points(ax: Axes, model: DrawnModel, at: Array, *, sized: bool = True) -> None:
    """Draw point i at `at[i]`. With `sized`, a support vector's area grows with its α."""
    roles, signs = model.roles, model.signs
    alpha = np.abs(np.nan_to_num(model.alpha))
    if not len(alpha):
        return
    # Past 60 points the markers shrink, down to 15% of their area.
    shrink = min(1.0, max(0.15, np.sqrt(60 / len(alpha))))
    extra = 120 * alpha / (alpha.max() or 1) if sized else 20 * (alpha > 0)
    area = shrink * (28 + extra)
    for role in ("ignored", "inactive", "bounded", "free"):
        if (rows := roles == role).any():
            # One collection holds both classes. `scatter` needs one for each, at twice the time.
            styles = {
                sign: _face_and_edge(role, colour) for sign, (colour, _) in CLASS_STYLE.items()
            }
            marks = PathCollection(
                [_SHAPES[sign] for sign in signs[rows]],
                area[rows],
                offsets=at[rows],
                offset_transform=ax.transData,
                transform=IdentityTransform(),
                facecolors=np.array([styles[sign][0] for sign in signs[rows]]),
                edgecolors=np.array([styles[sign][1] for sign in signs[rows]]),
                linewidths=1.5 * np.sqrt(shrink),
                zorder=3,
                gid=role,
            )
            ax.add_collection(marks, autolim=False)
    ax.update_datalim(at)
    ax.autoscale_view()


def _mark(label: str, marker: str, face: Any, edge: Any) -> Line2D:
    """Return a legend entry for a marker."""
    return Line2D([], [], ls="", marker=marker, ms=8, mfc=face, mec=edge, mew=1.5, label=label)


def _class_keys(classes: Any) -> list[Artist]:
    """Return the legend entries for the two classes."""
    return [
        _mark(name, CLASS_STYLE[sign][1], CLASS_STYLE[sign][0], "none")
        for sign, name in class_names(classes).items()
    ]


def _role_key(role: str, colour: str, *, boxed: bool) -> Artist:
    """Return a role's legend entry. A support vector is called "free" only if α has a bound."""
    name = "support vector" if role == "free" and not boxed else _ROLE_NAMES[role]
    return _mark(name, "o", *_face_and_edge(role, colour))


def point_keys(model: DrawnModel) -> list[Artist]:
    """Return the legend entries for the classes and the roles that occur."""
    keys = _class_keys(model.classes) if model.task == "classification" else []
    if not model.has_alpha:
        return keys
    present = set(model.roles) - ({"inactive"} if keys else set())
    colour, boxed = GREY if keys else CLASS_STYLE[1][0], bool(np.isfinite(model.upper).all())
    return keys + [_role_key(role, colour, boxed=boxed) for role in _ROLE_NAMES if role in present]


def draw_classes(ax: Axes, X: Array, y: Array, classes: Any) -> None:
    """Draw labelled points that belong to no model."""
    for sign, name in class_names(classes).items():
        colour, marker = CLASS_STYLE[sign]
        ax.plot(*X[y == sign].T, marker, color=colour, markersize=5, label=name, zorder=3)
