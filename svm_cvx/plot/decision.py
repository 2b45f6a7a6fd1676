"""The fitted function among its training rows: the boundary, and the tube of a regression."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from scipy.spatial import KDTree

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Precomputed
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import training_of
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import CLASS_STYLE, GREEN, GREY, INK
from svm_cvx.plot.marks import draw_rows, row_keys, sides, slack_key
from svm_cvx.plot.regions import regions

_TINTS = ("#FBEBDF", "#FEF7F2", "#F2F8FB", "#DFEDF6")  # f < −1, −1 to 0, 0 to 1, f > 1
_BOUNDARY_LINE: Final = (INK, 2.0, "-", "boundary, f = 0")
_MARGIN_LINE: Final = (GREY, 1.2, "--", "margins, f = ±1")

# A violation smaller than this share of the margin is rounding, and is not drawn as slack.
_VISIBLE = 1e-6


def boundary(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw the boundary f = 0, the margins f = ±1, the support vectors and their slack.

    A support vector's area grows with α. It is filled if free, and hollow if α is at its bound.
    Slack joins a row to the nearest point of its own margin. With one feature the figure is the
    graph of f. A one-class solution has a boundary and no margins. With many classes, each has
    its region.

    Parameters
    ----------
    solution
        Of any classifier or one-class SVM, with any kernel, on one or two features.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> solution = svm.kernel_dual(*svm.datasets.overlapping()).solve()
    >>> boundary(solution).get_xlabel()
    'x₁'
    """
    X = _rows(solution, "plot.boundary", 2)
    training = training_of(solution)
    if training.task == "regression":
        raise InputError("A regression has no boundary. Use plot.tube or plot.staircase.")
    ax = canvas.axes(ax)
    if training.task == "multiclass":
        return regions(ax, solution, X)
    if X.shape[1] == 2:
        canvas.frame(ax, X, training.columns)
        lines = draw_plane(ax, solution, X)
    else:
        lines = _draw_line(ax, solution, X)
    title = f"{len(solution.support)} support vectors of {len(X)} rows"
    if np.isnan(solution.alpha).any():
        title = f"{len(X)} rows"
    if training.task == "classification" and math.isfinite(solution.margin):
        title += f", margin {solution.margin:.3g}"
    ax.set_title(title)
    canvas.legend(ax, row_keys(solution) + lines)
    return ax


def tube(solution: Solution, *, ax: Axes | None = None) -> Axes:
    """Draw a regression on one feature, with its ε-tube and the slack of the rows outside it.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> line = svm.formulations.svr_dual([[0], [1], [3]], [0, 1, 3], C=10, epsilon=0.5).solve()
    >>> tube(line).get_title()
    '2 support vectors of 3 rows, ε = 0.5'
    """
    training = training_of(canvas.solved(solution))
    if training.task != "regression":
        raise InputError("plot.tube draws a regression. For this solution use plot.boundary.")
    x, epsilon = _rows(solution, "plot.tube", 1)[:, 0], training.epsilon
    ax = canvas.axes(ax)
    grid, f, curve = _graph(ax, solution, x)
    band = ax.fill_between(grid, f - epsilon, f + epsilon, color=_TINTS[3], label="tube, f ± ε")
    ax.plot(grid, f - epsilon, grid, f + epsilon, color=GREY, linestyle="--", linewidth=1)
    edge = np.clip(training.y, training.f - epsilon, training.f + epsilon)
    outside = np.abs(training.y - edge) > _VISIBLE * np.ptp(training.y)
    at = np.column_stack([x, training.y])
    slack = _draw_slack(ax, at[outside], np.column_stack([x, edge])[outside])
    draw_rows(ax, solution, at)
    title = f"{len(solution.support)} support vectors of {len(x)} rows, ε = {epsilon:g}"
    ax.set(ylabel="y", title=title)
    canvas.legend(ax, [*row_keys(solution), curve, band, *slack])
    return ax


def primal_dual(
    primal: Solution, dual: Solution, *, ax: Sequence[Axes] | None = None
) -> tuple[Axes, ...]:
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
    X = _rows(primal, "plot.primal_dual", 1 if _is_regression(primal) else 2)
    if not np.array_equal(training_of(primal).y, training_of(canvas.solved(dual)).y):
        raise InputError("The two solutions were trained on different rows.")
    left, right = canvas.panels(ax, 2, (10.4, 5.0))
    (tube if _is_regression(primal) else boundary)(primal, ax=left)
    rows, alpha = np.arange(len(X)), dual.alpha
    right.vlines(rows, 0, alpha, [CLASS_STYLE[sign][0] for sign in sides(dual)], linewidth=1)
    draw_rows(right, dual, np.column_stack([rows, alpha]), sized=False)
    keys = row_keys(dual)
    upper = np.unique(training_of(dual).upper)
    if len(upper) == 1 and upper[0] <= 2 * alpha.max():
        keys.append(right.axhline(upper[0], color=GREY, linestyle=":", label="bound on α"))
    if len(dual.support) <= 8:  # more numbers than this would cover one another
        at = _positions(primal, X)
        for i in dual.support:
            for panel, point in ((left, at[i]), (right, (i, alpha[i]))):
                tag = panel.annotate(str(i), point, (7, 7), textcoords="offset points")
                tag.set(fontweight="bold", path_effects=[withStroke(linewidth=3, foreground="w")])
    canvas.count_along_x(right)
    right.margins(0.07, 0.1)
    left.set_title(f"Primal: minimum {primal.objective:.8g}")
    right.set(xlabel="row", ylabel="α", title=f"Dual: maximum {dual.objective:.8g}")
    canvas.legend(right, keys)
    return left, right


def draw_plane(ax: Axes, solution: Solution, X: Array, resolution: int = 200) -> list[Artist]:
    """Fill the present view of `ax`, and return the legend entries of the lines drawn."""
    resolution = resolution if solution.w is None else 2  # a plane is exact from its corners
    xs, ys = np.linspace(*ax.get_xlim(), resolution), np.linspace(*ax.get_ylim(), resolution)
    grid = np.stack(np.meshgrid(xs, ys), axis=-1)
    f = solution.decision_function(grid.reshape(-1, 2)).reshape(resolution, resolution)
    two_sided = training_of(solution).task == "classification"
    far = 2 + float(np.abs(f).max())
    if two_sided:
        ax.contourf(xs, ys, f, [-far, -1, 0, 1, far], colors=_TINTS, zorder=0)
    else:
        ax.contourf(xs, ys, f, [0, far], colors=_TINTS[3:], zorder=0)

    curves, keys = {}, {}
    # With w = 0, f is flat and its contours would trace rounding noise.
    varies = np.ptp(f) > _VISIBLE * np.abs(f).max()
    for level in (0, -1, 1) if two_sided else (0,):
        if varies and f.min() < level < f.max():
            colour, width, style, name = _MARGIN_LINE if level else _BOUNDARY_LINE
            drawn = ax.contour(
                xs, ys, f, [level], colors=colour, linewidths=width, linestyles=style
            )
            drawn.set_gid(f"f = {level}")
            curves[level] = np.vstack(drawn.allsegs[0])
            keys[name] = Line2D([], [], color=colour, lw=width, ls=style, label=name)

    target, short = _shortfall(solution)
    ends = np.full_like(X, np.nan)
    for level, curve in curves.items():
        if solution.w is None and (rows := short & (target == level)).any():
            ends[rows] = curve[KDTree(curve).query(X[rows])[1]]
    if solution.w is not None and varies:
        ends = X + np.outer(
            target - training_of(solution).f, solution.w / (solution.w @ solution.w)
        )
    short &= np.isfinite(ends[:, 0])
    draw_rows(ax, solution, X)
    return [*keys.values(), *_draw_slack(ax, X[short], ends[short], "short of its margin")]


def _draw_line(ax: Axes, solution: Solution, X: Array) -> list[Artist]:
    """With one feature, each row stands at the height that f should reach there."""
    short = _shortfall(solution)[1]
    curve = _graph(ax, solution, X[:, 0])[2]
    keys: list[Artist] = [curve, ax.axhline(0, color=GREY, linewidth=1, label="f = 0")]
    if training_of(solution).task == "classification":
        ax.axhline(-1, color=GREY, linestyle="--", linewidth=1)
        keys.append(ax.axhline(1, color=GREY, linestyle="--", linewidth=1, label="f = ±1"))
    at = _positions(solution, X)
    draw_rows(ax, solution, at)
    ax.set_ylabel("f(x)")
    return keys + _draw_slack(ax, at[short], np.column_stack([X, training_of(solution).f])[short])


def _graph(ax: Axes, solution: Solution, x: Array) -> tuple[Array, Array, Artist]:
    grid = np.linspace(*canvas.limits(x, 0.05), 400)
    f = solution.decision_function(grid[:, None])
    ax.set(xlim=grid[[0, -1]], xlabel=canvas.feature_names(training_of(solution).columns, 1)[0])
    return grid, f, ax.plot(grid, f, color=INK, linewidth=2, label="f(x)")[0]


def _shortfall(solution: Solution) -> tuple[Array, np.ndarray]:
    """Return the value that f should reach at each row, and whether it falls short."""
    training = training_of(solution)
    target = training.y * (training.task == "classification")
    unit = 1 if training.task == "classification" else np.abs(training.f).max()
    return target, (training.y * (target - training.f) > _VISIBLE * unit) & (training.upper > 0)


def _positions(solution: Solution, X: Array) -> Array:
    if X.shape[1] == 2:
        return X
    training = training_of(solution)
    return np.column_stack([X, training.y * (training.task != "one-class")])


def _draw_slack(ax: Axes, starts: Array, ends: Array, label: str = "slack ξ") -> list[Artist]:
    if not len(starts):
        return []
    segments = list(np.stack([starts, ends], axis=1))
    width = 1.5 if len(starts) < 60 else 0.5
    lines = LineCollection(segments, colors=GREEN, linewidths=width, gid="slack")
    ax.add_collection(lines, autolim=False)
    return [slack_key(label)]


def _is_regression(solution: Solution) -> bool:
    return training_of(canvas.solved(solution)).task == "regression"


def _rows(solution: Solution, figure: str, most: int) -> Array:
    training = training_of(canvas.solved(solution))
    if training.X is None or training.n_features > most:
        given = f"{training.n_features} features"
        if isinstance(solution.kernel, Precomputed):
            given = "a precomputed kernel, which has no coordinates"
        raise canvas.undrawable(
            figure, "one feature" if most == 1 else "one or two features", given
        )
    return training.X
