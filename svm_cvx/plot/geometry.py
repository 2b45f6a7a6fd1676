"""The dual as geometry: the nearest points of two convex hulls, whole or reduced."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from svm_cvx.core.arrays import Array, ArrayLike, dense
from svm_cvx.core.data import TrainingSet, training_set
from svm_cvx.core.data.training import feature_names
from svm_cvx.core.errors import NotSeparableError
from svm_cvx.formulations import hull_dual, nu_dual
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import CLASS_STYLE, GREEN, GREY, INK
from svm_cvx.plot.marks import draw_classes

# A point that lies beyond an edge by less than this share of the hull's size is not a new corner.
_FLAT = 1e-9


def hulls(X: ArrayLike, y: ArrayLike, *, nu: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw both classes' convex hulls with their nearest points, or with a point they share.

    Parameters
    ----------
    X, y
        Points with two features, and any two labels.
    nu
        If given, draw the reduced hulls of ν-SVC, in which no point weighs more than 2/(νn).
        The boundary is normal to the segment between their nearest points, but need not bisect it.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> hulls([[0, 0], [0, 2], [3, 1]], [-1, -1, 1]).get_title()
    'The hulls are 3 apart'
    >>> hulls([[0, 0], [2, 2], [0, 2], [2, 0]], [-1, -1, 1, 1]).get_title()
    'The hulls meet, so no hard margin exists'
    """
    data = planar_set(X, y, "plot.hulls")
    rows = dense(data.X)
    problem = hull_dual(X, y) if nu is None else nu_dual(X, y, nu=nu)
    try:
        solution, shared = problem.solve(), None
    except NotSeparableError as error:
        solution, shared = None, error.point

    ax = canvas.axes(ax)
    canvas.show_plane(ax, rows, feature_names(data))
    draw_classes(ax, rows, data.y, data.classes)
    for sign, (colour, _) in CLASS_STYLE.items():
        members = rows[data.y == sign]
        if nu is not None:
            ax.fill(*corners(members, 1.0).T, fill=False, edgecolor=colour, linestyle=":")
        outline = corners(members, 1.0 if nu is None else 2 / (nu * len(rows)))
        ax.fill(*outline.T, facecolor=to_rgba(colour, 0.2), edgecolor=colour, gid="hull")
    shaded = "convex hull" if nu is None else "reduced hull"
    outlines = [Patch(facecolor=(GREY, 0.2), edgecolor=GREY, label=shaded)]
    if nu is not None:
        outlines.append(Patch(fill=False, edgecolor=GREY, linestyle=":", label="whole hull"))

    what = "The hulls" if nu is None else f"At ν = {nu:g} the reduced hulls"
    if solution is None:
        assert shared is not None
        ax.plot(*shared, "*", ms=18, mfc=GREEN, mec=INK, label="in both hulls", zorder=4)
        ax.set_title(f"{what} meet" + (", so no hard margin exists" if nu is None else ""))
    else:
        ends = np.array([np.average(rows, 0, solution.alpha * (data.y == s)) for s in (-1, 1)])
        ax.plot(*ends.T, "D-", color=GREEN, mec=INK, lw=2.5, label="nearest points", zorder=4)
        middle, normal = ends.mean(axis=0), ends[1] - ends[0]
        assert solution.w is not None
        foot = middle - normal * solution.decision_function([middle]) / (solution.w @ normal)
        along = np.array([-normal[1], normal[0]])
        ax.axline(tuple(foot), tuple(foot + along), color=INK, linewidth=2, label="boundary")
        ax.set_title(f"{what} are {np.linalg.norm(normal):.3g} apart")
    canvas.legend(ax, [*ax.get_legend_handles_labels()[0], *outlines])
    return ax


def corners(points: Array, cap: float) -> Array:
    """Return the corners of {Σλᵢxᵢ : Σλᵢ = 1, 0 ≤ λᵢ ≤ cap}, in order.

    To maximise dᵀx over this set, sort the xᵢ by decreasing dᵀxᵢ and give each λᵢ = `cap`, until
    the weights sum to 1. As in Quickhull, each edge is split at the furthest point beyond it,
    until there is none. That also copes with a hull that is a segment or a single point.
    """
    centre, size = points.mean(axis=0), np.ptp(points, axis=0)
    size = np.where(size > 0, size, 1)
    points = (points - centre) / size
    weights = np.clip(1 - cap * np.arange(len(points)), 0, cap)
    ordered = points[np.lexsort(points.T)]
    done = [weights @ ordered]
    waiting = [done[0], weights @ ordered[::-1]]
    while waiting:
        edge = waiting[-1] - done[-1]
        outward = np.array([edge[1], -edge[0]])
        furthest = weights @ points[np.argsort(-points @ outward)]
        if (furthest - done[-1]) @ outward > _FLAT * np.linalg.norm(outward):
            waiting.append(furthest)
        else:
            done.append(waiting.pop())
    return np.asarray(np.array(done[:-1]) * size + centre)


def planar_set(X: ArrayLike, y: ArrayLike, figure: str) -> TrainingSet:
    """Validate two classes in the plane."""
    data = training_set(X, y)
    if data.n_features != 2:
        raise canvas.undrawable(figure, "two features", f"{data.n_features}")
    return data
