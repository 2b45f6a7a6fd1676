"""The fitted function among its points: the boundary, and the tube of a regression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from svm_cvx.core.arrays import Array, ArrayLike, dense
from svm_cvx.core.errors import InputError
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import BLUE, CLASS_STYLE, GREY, INK
from svm_cvx.plot.estimator_reader import drawn_model, solution_in
from svm_cvx.plot.marks import draw_points, point_keys
from svm_cvx.plot.model import DrawnModel
from svm_cvx.plot.regions import outputs, regions
from svm_cvx.plot.slack import ROUNDING, draw_slack, shortfall, slack_ends

_TINTS = ("#FBEBDF", "#FEF7F2", "#F2F8FB", "#DFEDF6")  # f < −1, −1 to 0, 0 to 1, f > 1

# A contour's colour, width, line style and legend text.
_BOUNDARY_LINE: Final = (INK, 2.0, "-", "boundary, f = 0")
_MARGIN_LINE: Final = (GREY, 1.2, "--", "margins, f = ±1")

_GRID = 200  # values of f along each axis, from which a curved contour is traced

_MAX_NUMBERED = 8  # support vectors that get their row's number; more would cover one another


def boundary(
    solution: Any, X: ArrayLike = None, y: ArrayLike = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the boundary f = 0, the margins f = ±1, the support vectors and their slack.

    A support vector's area grows with α. It is filled if free, and hollow if α is at its bound.
    Slack joins a point to the nearest point of its own margin. With one feature the figure is the
    graph of f. A one-class solution has a boundary and no margins. With many classes, each has
    its region.

    Parameters
    ----------
    solution
        A `Solution` or a fitted estimator: any classifier or one-class SVM, with any kernel, on one
        or two features. A pipeline or a search that ends in one is drawn in its input coordinates.
    X, y
        The points to draw. By default, those that the model has kept.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> solution = svm.kernel_dual(*svm.datasets.overlapping()).solve()
    >>> boundary(solution).get_xlabel()
    'x₁'
    """
    model = drawn_model(solution, X, y)
    if model.task == "regression":
        raise InputError("A regression has no boundary. Use plot.tube or plot.staircase.")
    points = _coordinates(model, "plot.boundary", 2)
    ax = canvas.axes(ax)
    title = model.summary
    if model.task == "multiclass":
        keys = regions(ax, model, points)
    elif model.has_outputs:
        keys = point_keys(model) + outputs(ax, model, points)
    else:
        keys = point_keys(model) + (_plane if points.shape[1] == 2 else _line)(ax, model, points)
    if model.task == "classification" and math.isfinite(model.margin):
        title += f", margin {model.margin:.3g}"
    ax.set_title(title)
    canvas.legend(ax, keys)
    return ax


def tube(
    solution: Any, X: ArrayLike = None, y: ArrayLike = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a regression on one feature, with its ε-tube and the slack of the points outside it.

    The arguments are those of `boundary`. A model that does not know its ε gets no tube.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> line = svm.formulations.svr_dual([[0], [1], [3]], [0, 1, 3], C=10, epsilon=0.5).solve()
    >>> tube(line).get_title()
    '2 support vectors of 3 rows, ε = 0.5'
    """
    model = drawn_model(solution, X, y)
    if model.task != "regression":
        raise InputError("plot.tube draws a regression. For this solution use plot.boundary.")
    x, epsilon = _coordinates(model, "plot.tube", 1)[:, 0], model.epsilon
    ax = canvas.axes(ax)
    if model.has_outputs:
        canvas.legend(ax, outputs(ax, model, x[:, None]))
        ax.set_title(model.summary)
        return ax
    grid, f, curve = _graph(ax, model, x)
    keys, title, at = [curve], model.summary, np.column_stack([x, model.y])
    if math.isfinite(epsilon):
        band = ax.fill_between(grid, f - epsilon, f + epsilon, color=_TINTS[3], label="tube, f ± ε")
        ax.plot(grid, f - epsilon, grid, f + epsilon, color=GREY, linestyle="--", linewidth=1)
        edge = np.clip(model.y, model.f - epsilon, model.f + epsilon)
        outside = np.abs(model.y - edge) > ROUNDING * np.ptp(model.y)
        keys += [band, *draw_slack(ax, at[outside], np.column_stack([x, edge])[outside])]
        title += f", ε = {epsilon:g}"
    if model.only_support:  # the support vectors' y is not stored, so mark them on the x axis
        (ticks,) = ax.plot(x, np.full(len(x), 0.02), "|", transform=ax.get_xaxis_transform())
        ticks.set(color=BLUE, label="x of a support vector")
        keys.append(ticks)
    else:
        draw_points(ax, model, at)
        keys = point_keys(model) + keys
    ax.set(ylabel="y", title=title)
    canvas.legend(ax, keys)
    return ax


def primal_dual(primal: Any, dual: Any, *, ax: Sequence[Axes] | None = None) -> tuple[Axes, ...]:
    """Draw a primal's boundary beside a dual's α, each under its own optimal value.

    `ax` holds two axes. Up to eight support vectors are numbered by row in both panels.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> X, y = [[0, 0], [4, 0], [0, 2]], [-1, 1, 1]
    >>> solutions = svm.hard_margin_primal(X, y).solve(), svm.kernel_dual(X, y).solve()
    >>> [ax.get_title() for ax in primal_dual(*solutions)]
    ['Primal: minimum 0.625', 'Dual: maximum 0.625']
    """
    minimum, maximum = (solution_in(side, "plot.primal_dual").objective for side in (primal, dual))
    first, second = drawn_model(primal), drawn_model(dual)
    regression = first.task == "regression"
    X = _coordinates(first, "plot.primal_dual", 1 if regression else 2)
    if not np.array_equal(first.y, second.y):
        raise InputError("The two solutions were trained on different rows.")
    if not second.has_alpha:
        raise InputError("plot.primal_dual needs α, which the second solution does not have.")
    left, right = canvas.panels(ax, 2, (10.4, 5.0))
    (tube if regression else boundary)(primal, ax=left)
    rows, alpha = np.arange(len(X)), second.alpha
    right.vlines(rows, 0, alpha, [CLASS_STYLE[sign][0] for sign in second.signs], linewidth=1)
    draw_points(right, second, np.column_stack([rows, alpha]), sized=False)
    keys = point_keys(second)
    upper = np.unique(second.upper)
    if len(upper) == 1 and upper[0] <= 2 * alpha.max():
        keys.append(right.axhline(upper[0], color=GREY, linestyle=":", label="bound on α"))
    if len(second.support) <= _MAX_NUMBERED:
        at = _positions(first, X)
        for i in second.support:
            for panel, point in ((left, at[i]), (right, (i, alpha[i]))):
                tag = panel.annotate(str(i), point, (7, 7), textcoords="offset points")
                tag.set(fontweight="bold", path_effects=[withStroke(linewidth=3, foreground="w")])
    canvas.integer_x_ticks(right)
    right.margins(0.07, 0.1)
    left.set_title(f"Primal: minimum {minimum:.8g}")
    right.set(xlabel="row", ylabel="α", title=f"Dual: maximum {maximum:.8g}")
    canvas.legend(right, keys)
    return left, right


def _plane(ax: Axes, model: DrawnModel, X: Array) -> list[Artist]:
    """Draw a model of two features, and return the legend entries of its lines."""
    canvas.show_plane(ax, X, model.columns)
    size = _GRID if model.w is None else 2  # a linear f is exact from the corners alone
    xs, ys, grid = canvas.grid_in_view(ax, size)
    f = np.ma.masked_invalid(model.decision(grid).reshape(size, size))
    far = 2 + float(np.abs(f).max())
    if model.task == "one-class":
        values, tints = [0], ["none", _TINTS[3]]
    elif model.has_margins:
        values, tints = [-1, 0, 1], list(_TINTS)
    else:
        values, tints = [0], [_TINTS[0], _TINTS[3]]
    ax.contourf(xs, ys, f, [-far, *values, far], colors=tints, zorder=0)

    contours, keys = {}, {}
    # With w = 0, f is constant and its contours would trace rounding noise.
    varies = f.max() - f.min() > ROUNDING * np.abs(f).max()
    for value in sorted(values, key=abs):
        if varies and f.min() < value < f.max():
            colour, width, style, name = _MARGIN_LINE if value else _BOUNDARY_LINE
            drawn = ax.contour(
                xs, ys, f, [value], colors=colour, linewidths=width, linestyles=style
            )
            drawn.set_gid(f"f = {value}")
            contours[value] = np.vstack(drawn.allsegs[0])
            keys[name] = Line2D([], [], color=colour, lw=width, ls=style, label=name)

    ends = slack_ends(model, X, contours if varies else None)
    short = np.isfinite(ends[:, 0])
    draw_points(ax, model, X)
    return [*keys.values(), *draw_slack(ax, X[short], ends[short], "short of its margin")]


def _line(ax: Axes, model: DrawnModel, X: Array) -> list[Artist]:
    """Draw the graph of f on one feature, with each point at the height that f should reach."""
    short = shortfall(model)[1]
    curve = _graph(ax, model, X[:, 0])[2]
    keys: list[Artist] = [curve, ax.axhline(0, color=GREY, linewidth=1, label="f = 0")]
    if model.task == "classification" and model.has_margins:
        ax.axhline(-1, color=GREY, linestyle="--", linewidth=1)
        keys.append(ax.axhline(1, color=GREY, linestyle="--", linewidth=1, label="f = ±1"))
    at = _positions(model, X)
    draw_points(ax, model, at)
    ax.set_ylabel("f(x)")
    return keys + draw_slack(ax, at[short], np.column_stack([X, model.f])[short])


def _graph(ax: Axes, model: DrawnModel, x: Array) -> tuple[Array, Array, Artist]:
    """Draw f over the range of `x`. Return the grid, f on it, and the curve."""
    grid = np.linspace(*canvas.limits(x, 0.05), 2 * _GRID)
    f = model.decision(grid[:, None])
    ax.set(xlim=grid[[0, -1]], xlabel=canvas.feature_names(model.columns, 1)[0])
    return grid, f, ax.plot(grid, f, color=INK, linewidth=2, label="f(x)")[0]


def _positions(model: DrawnModel, X: Array) -> Array:
    """Return where to draw the points. With one feature the height is y (one-class SVM: 0)."""
    return X if X.shape[1] == 2 else np.column_stack([X, model.y * (model.task != "one-class")])


def _coordinates(model: DrawnModel, figure: str, max_features: int) -> Array:
    """Return the points, or raise an error that says why they cannot be drawn."""
    needs = "one feature" if max_features == 1 else "one or two features"
    if model.precomputed:
        raise canvas.undrawable(figure, needs, "a precomputed kernel, which has no coordinates")
    if model.n_features > max_features:
        raise canvas.undrawable(figure, needs, f"{model.n_features} features")
    if model.X is None:
        drawer = "tube" if max_features == 1 else "boundary"
        raise InputError(
            f"{figure} needs points to draw, and this model has kept none in its input "
            f"coordinates. Pass them, as in plot.{drawer}(model, X, y)."
        )
    return dense(model.X)
