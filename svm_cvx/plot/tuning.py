"""Figures for choosing C and γ: the exact path, and a search's scores."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from svm_cvx.core.arrays import Array, as_number
from svm_cvx.core.errors import InputError
from svm_cvx.core.solution.solution import roles_of, training_of
from svm_cvx.core.tables import listing
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import CLASS_STYLE, GREY, INK, PURPLE
from svm_cvx.plot.decision import boundary
from svm_cvx.qp.path import ExactPath

_MAX_LABELLED = 40  # with more rows than this, the axis names none of them
_LINE_HEIGHT = 0.2  # inches for each row that the axis names
_NUMBER_OFFSET = 0.05  # from a point to its number, as a share of the axes

_WIDTHS = {"bounded": 1.0, "free": 0.3}  # the relative thickness of each role's bar


def breakpoints(
    path: ExactPath, C: float | None = None, *, ax: Sequence[Axes] | None = None
) -> tuple[Axes, ...]:
    """Draw each point's role (α = 0, free or α = C) along C, and the boundary at one breakpoint.

    Parameters
    ----------
    path
        What `exact_path` returned. With more than two features, only the roles are drawn.
    C
        The boundary is that of the breakpoint nearest to it, by default the middle one. The
        points that change their role there are ringed.
    ax
        Two axes, or one without a boundary. By default, a new figure.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> path = svm.exact_path([[0], [1], [3], [5]], [0, 0, 1, 1])
    >>> breakpoints(path, 0.5)[1].get_title()
    'C = 0.5: rows 1, 2 go from bounded to free'
    """
    if not isinstance(path, ExactPath) or not len(Cs := path.breakpoints):
        raise InputError(
            "plot.breakpoints takes what exact_path returned, with a breakpoint in it."
        )
    near = Cs[len(Cs) // 2] if C is None else as_number(C, "C", "positive", lambda c: c > 0)
    C = float(Cs[np.abs(np.log(Cs / min(near, Cs[-1]))).argmin()])
    solution, changes = path.at(C), path.changes()
    X, y = training_of(solution).X, training_of(solution).y
    is_labelled = len(y) <= _MAX_LABELLED
    height = max(5.2, 1.8 + _LINE_HEIGHT * len(y) * is_labelled)
    axes = canvas.panels(ax, 1 + (X is not None), (5.8 if X is None else 10.0, height))
    _draw_roles(axes[0], path, C, y, solution.classes)
    if X is None:
        return axes

    here = changes[changes.C == C]
    boundary(solution, ax=axes[1])
    places = X if X.shape[1] == 2 else np.column_stack([X, training_of(solution).f])
    across, up = places[here.row].T
    axes[1].scatter(across, up, s=420, facecolors="none", edgecolors=PURPLE, lw=2.5)
    ring = Line2D([], [], marker="o", ls="", ms=11, mfc="none", mec=PURPLE, mew=2)
    ring.set_label("changes its role")
    if legend := axes[1].get_legend():
        canvas.legend(axes[1], [*filter(None, legend.legend_handles), ring], columns=2)
    lines = []
    for (before, after), same in here.groupby(["before", "after"]):
        rows = ", ".join(map(str, same.row[:4])) + ", …" * (len(same) > 4)
        subject = f"rows {rows} go" if len(same) > 1 else f"row {rows} goes"
        lines.append(f"{subject} from {before} to {after}")
    _number_points(axes[1], places, range(len(y)) if is_labelled else here.row[:_MAX_LABELLED])
    axes[1].set_title(f"C = {C:.4g}: " + ",\n".join(lines))
    return axes


def _number_points(ax: Axes, places: Array, rows: Iterable[int]) -> None:
    """Write each row's number beside its point, on the side where there is most room."""
    in_axes = ax.transLimits.transform(places)
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    halo = [withStroke(linewidth=2.5, foreground="white")]
    taken = in_axes
    for row in rows:
        spots = in_axes[row] + _NUMBER_OFFSET * directions
        spot = spots[cdist(spots, np.delete(taken, row, axis=0)).min(axis=1).argmax()]
        taken = np.vstack([taken, spot])
        style: dict[str, Any] = {"ha": "center", "va": "center", "path_effects": halo}
        ax.annotate(str(row), places[row], spot, textcoords="axes fraction", color=INK, **style)


def _draw_roles(ax: Axes, path: ExactPath, C: float, y: Any, classes: Any) -> None:
    """Draw a bar over the values of C at which each point is a support vector.

    The bars are sorted by the largest such C.
    """
    changes, ends = path.changes(), (path.breakpoints[0] / 3, path.breakpoints[-1] * 3)
    first, by_row = roles_of(path.at(ends[0])), dict(list(changes.groupby("row")))
    spans = {}
    for row in np.flatnonzero(first != "ignored"):
        own = by_row.get(row, changes[:0])
        roles = zip([first[row], *own.after], pairwise([ends[0], *own.C, ends[1]]), strict=True)
        if found := [(role, *span) for role, span in roles if role in _WIDTHS]:
            spans[row] = found
    order = sorted(spans, key=lambda row: (spans[row][-1][2], spans[row][0][2]))
    thickest = min(200 / len(order), 8)
    for role, width in _WIDTHS.items():
        bars = [(k, *span) for k, row in enumerate(order) for r, *span in spans[row] if r == role]
        colours = [CLASS_STYLE[int(y[order[k]])][0] for k, _, _ in bars]
        if bars:
            height, start, end = np.transpose(bars)
            ax.hlines(height, start, end, colors=colours, linewidth=width * thickest)
    heights = changes.row.map({row: k for k, row in enumerate(order)})
    ax.plot(changes.C, heights, "|", color=INK, markersize=1.2 * thickest, markeredgewidth=0.8)
    ax.axvline(C, color=PURPLE, linewidth=1.5)
    ax.set(
        xscale="log",
        xlim=ends,
        xlabel="C",
        ylabel="row",
        title=f"{len(path.breakpoints):,} breakpoints",
    )
    named = len(order) <= _MAX_LABELLED
    marks = [f"{row} {'■' if y[row] < 0 else '●'}" for row in order] if named else []
    ax.set_yticks(range(len(marks)), marks)
    names = canvas.class_names(classes)
    keys = [
        Line2D([], [], color=c, marker=m, ls="", label=names[s])
        for s, (c, m) in CLASS_STYLE.items()
    ]
    keys.append(Line2D([], [], color=GREY, lw=6, label="bounded, α = C"))
    keys.append(Line2D([], [], color=GREY, lw=1.8, label="free, 0 < α < C"))
    keys.append(Line2D([], [], color=INK, marker="|", ls="", label="change of role"))
    keys.append(Line2D([], [], color=PURPLE, lw=1.5, label=f"C = {C:.4g}"))
    canvas.legend(ax, keys, columns=2)


def search(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a search's mean score over C and γ, or over C alone, and mark the best.

    `fitted` is an `SVCCV`, or a `GridSearchCV` over just those, or a pipeline that ends in either.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> found = svm.estimators.SVCCV(Cs=3, gammas=3).fit(*svm.datasets.moons())
    >>> search(found).get_ylabel()
    'γ'
    """
    while isinstance(fitted, Pipeline):
        fitted = fitted[-1]
    Cs, gammas, scores, best = _score_grid(fitted)
    ax = canvas.axes(ax)
    scoring = fitted.scoring or ("accuracy" if is_classifier(fitted) else "R²")
    name = "score" if callable(scoring) else canvas.literal(scoring)
    star: dict[str, Any] = {"marker": "*", "ls": "", "ms": 16, "mfc": "white", "mec": INK}
    star["label"] = "best: " + ", ".join(
        f"{key.rpartition('__')[2].replace('gamma', 'γ')} = {_short(value)}"
        for key, value in fitted.best_params_.items()
    )
    if len(gammas) == 1:
        ax.semilogx(Cs, scores[:, 0], ".-", color=INK, label="mean over the folds")
        ax.plot(Cs[best[0]], fitted.best_score_, **star)
        ax.set_ylabel(name)
    else:
        # Start the colour scale at the median score, so that the best scores can be told apart.
        low = np.nanmedian(scores) if np.nanmedian(scores) < fitted.best_score_ else None
        image = ax.imshow(scores.T, origin="lower", aspect="auto", vmin=low)
        ax.figure.colorbar(image, ax=ax, label=f"mean {name}", extend="min" if low else "neither")
        ax.plot(*best, **star)
        for axis, values in (ax.xaxis, Cs), (ax.yaxis, gammas):
            step = 1 + len(values) // 13
            axis.set_ticks(range(0, len(values), step), map(_short, values[::step]))
        ax.tick_params(axis="x", labelsize=7.5)
        ax.set_ylabel("γ")
    ax.set(xlabel="C", title=f"Best mean {name}: {fitted.best_score_:.4g}")
    canvas.legend(ax)
    return ax


def _score_grid(fitted: Any) -> tuple[list[Any], list[Any], Array, tuple[int, int]]:
    """Return the values of C and of γ in order, the mean score at each pair, and the best pair."""
    if "mean_test_score" not in getattr(fitted, "cv_results_", ()):
        raise InputError("plot.search takes a fitted SVCCV or GridSearchCV, with one score.")
    tried = [
        {key.rpartition("__")[2]: value for key, value in params.items()}  # svc__C is C
        for params in fitted.cv_results_["params"]
    ]
    if other := next((p for p in fitted.cv_results_["params"] if not _is_C_and_gamma(p)), None):
        raise InputError(
            f"plot.search draws a search over C, or C and gamma, not {listing(other)}."
        )
    Cs = sorted({point["C"] for point in tried})
    gammas = list(dict.fromkeys(point.get("gamma", "default") for point in tried))
    if not any(isinstance(gamma, str) for gamma in gammas):  # such as "scale"
        gammas.sort()
    cells = [(Cs.index(point["C"]), gammas.index(point.get("gamma", "default"))) for point in tried]
    scores = np.full((len(Cs), len(gammas)), np.nan)
    scores[tuple(np.transpose(cells))] = fitted.cv_results_["mean_test_score"]
    return Cs, gammas, scores, cells[fitted.best_index_]


def _is_C_and_gamma(params: dict[str, Any]) -> bool:
    return sorted(key.rpartition("__")[2] for key in params) in (["C"], ["C", "gamma"])


def _short(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.{3 if value < 100 else 5}g}"
