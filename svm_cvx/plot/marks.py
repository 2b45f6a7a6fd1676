"""The training rows as marks: class by colour and shape, role by fill, α by area."""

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
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import roles_of, training_of
from svm_cvx.plot.canvas import CLASS_STYLE, GREEN, GREY, INK, class_names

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


def _look(role: str, colour: str) -> tuple[Any, Any]:
    """Return the face and edge colours of a role. They differ in grey print too."""
    looks: dict[str, tuple[Any, Any]] = {
        "inactive": ((colour, 0.65), "none"),
        "free": (colour, INK),
        "bounded": (("white", 0.7), colour),
        "ignored": ((GREY, 0.25), "none"),
    }
    return to_rgba(looks[role][0]), to_rgba(looks[role][1])


def sides(solution: Solution) -> Array:
    """Return the class of each row. Models without classes draw every row alike."""
    training = training_of(solution)
    return training.y if training.task == "classification" else np.ones(len(training.y))


def draw_rows(ax: Axes, solution: Solution, at: Array, *, sized: bool = True) -> None:
    """Draw row i at `at[i]`. With `sized`, a support vector's area grows with its α."""
    roles, signs = roles_of(solution), sides(solution)
    alpha = np.abs(np.nan_to_num(solution.alpha))
    crowd = min(1.0, max(0.15, np.sqrt(60 / len(alpha))))
    extra = 120 * alpha / (alpha.max() or 1) if sized else 20 * (alpha > 0)
    area = crowd * (28 + extra)
    for role in ("ignored", "inactive", "bounded", "free"):
        if (rows := roles == role).any():
            # One collection for both classes: `scatter` would double the explorer's drawing time.
            looks = {sign: _look(role, colour) for sign, (colour, _) in CLASS_STYLE.items()}
            marks = PathCollection(
                [_SHAPES[sign] for sign in signs[rows]],
                area[rows],
                offsets=at[rows],
                offset_transform=ax.transData,
                transform=IdentityTransform(),
                facecolors=np.array([looks[sign][0] for sign in signs[rows]]),
                edgecolors=np.array([looks[sign][1] for sign in signs[rows]]),
                linewidths=1.5 * np.sqrt(crowd),
                zorder=3,
                gid=role,
            )
            ax.add_collection(marks, autolim=False)
    ax.update_datalim(at)
    ax.autoscale_view()


def _mark(label: str, marker: str, face: Any, edge: Any) -> Line2D:
    """Return a legend entry for a marker."""
    return Line2D([], [], ls="", marker=marker, ms=8, mfc=face, mec=edge, mew=1.5, label=label)


def class_keys(classes: Any) -> list[Artist]:
    """Return the legend entries for the two classes."""
    return [
        _mark(name, CLASS_STYLE[sign][1], CLASS_STYLE[sign][0], "none")
        for sign, name in class_names(classes).items()
    ]


def role_key(role: str, colour: str = GREY, *, boxed: bool = True) -> Artist:
    """Return a role's legend entry. Without a box, a support vector has nothing to be free of."""
    name = "support vector" if role == "free" and not boxed else _ROLE_NAMES[role]
    return _mark(name, "o", *_look(role, colour))


def slack_key(label: str = "slack ξ") -> Artist:
    """Return the legend entry for slack."""
    return Line2D([], [], color=GREEN, label=label)


def row_keys(solution: Solution) -> list[Artist]:
    """Return the legend entries for the classes and the roles that occur."""
    training = training_of(solution)
    keys = class_keys(solution.classes) if training.task == "classification" else []
    if np.isnan(solution.alpha).any():
        return keys
    present = set(roles_of(solution)) - ({"inactive"} if keys else set())
    colour, boxed = GREY if keys else CLASS_STYLE[1][0], bool(np.isfinite(training.upper).all())
    return keys + [role_key(role, colour, boxed=boxed) for role in _ROLE_NAMES if role in present]


def draw_classes(ax: Axes, X: Array, y: Array, classes: Any) -> None:
    """Draw labelled rows that belong to no solution."""
    for sign, name in class_names(classes).items():
        colour, marker = CLASS_STYLE[sign]
        ax.plot(*X[y == sign].T, marker, color=colour, markersize=5, label=name, zorder=3)
