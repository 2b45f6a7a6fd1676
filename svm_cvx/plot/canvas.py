"""What every figure shares: colours, axes, legends and the checks on what can be drawn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError

# From the Okabe-Ito palette, which survives the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
INK, GREY = "#1A1A1A", "#777777"
CLASS_STYLE = {-1: (ORANGE, "s"), 1: (BLUE, "o")}  # colour and marker

# The aspect ratio is equal, unless one feature's range is more than this many times the other's.
_MAX_RANGE_RATIO = 8


def axes(ax: Axes | None, **subplot: Any) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        return panels(None, 1, (5.8, 5.2), **subplot)[0]
    if not isinstance(ax, Axes):
        raise InputError(f"ax is a {type(ax).__name__}; this figure needs one Matplotlib Axes.")
    return ax


def panels(
    ax: Sequence[Axes] | None, count: int, size: tuple[float, float], **subplot: Any
) -> tuple[Axes, ...]:
    """Return the `count` axes in `ax`, or a new row of them."""
    if ax is None:
        from matplotlib import pyplot  # picks a backend, which a caller with axes never needs

        figure = pyplot.figure(figsize=size, layout="compressed")
        return tuple(figure.subplots(1, count, squeeze=False, subplot_kw=subplot)[0])
    given = tuple(np.asarray(ax, dtype=object).ravel())
    if len(given) != count or not all(isinstance(one, Axes) for one in given):
        raise InputError(
            f"This figure has {count} panels, so ax must hold {count} Axes, "
            f"as from plt.subplots(1, {count})."
        )
    return given


def legend(ax: Axes, handles: Sequence[Artist] | None = None, columns: int = 3) -> None:
    """Put the legend under the axes, where it hides no point."""
    below = ax.transAxes + ScaledTranslation(0, -0.5, ax.figure.dpi_scale_trans)
    ax.legend(
        handles=ax.get_legend_handles_labels()[0] if handles is None else handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below,
        ncols=columns,
        frameon=False,
        borderaxespad=0,
        columnspacing=1.0,
        handlelength=1.6,
        handletextpad=0.4,
    )


def integer_x_ticks(ax: Axes) -> None:
    """Put the x ticks on round, whole numbers."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def literal(label: object, most: int = 24) -> str:
    """Return a user's label, shortened, in a form that Matplotlib does not read as mathematics."""
    words = " ".join(str(label).split())
    words = words if len(words) <= most else words[: most - 1] + "…"
    return words.replace("$", r"\$")


def class_labels(classes: Any) -> list[str]:
    """Return the two labels as text, with their signs if they are −1 and +1."""
    return ["−1", "+1"] if list(classes) == [-1, 1] else [str(label) for label in classes]


def class_names(classes: Any) -> dict[int, str]:
    """Return "class <label>" for −1 and +1. Matplotlib hides legend text that starts with _."""
    labels = map(literal, class_labels(classes))
    return {sign: f"class {label}" for sign, label in zip((-1, 1), labels, strict=True)}


def feature_names(columns: Sequence[Any] | None, count: int) -> list[str]:
    """Return a DataFrame's column names, or else x₁, x₂ and so on."""
    if columns is not None and tuple(columns) != tuple(range(count)):
        return [literal(column, 40) for column in columns]
    digits = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
    return ["x"] if count == 1 else [f"x{j + 1}".translate(digits) for j in range(count)]


def grid_in_view(ax: Axes, size: int) -> tuple[Array, Array, Array]:
    """Return `size` values along each axis, and the points of their grid, line by line."""
    xs, ys = np.linspace(*ax.get_xlim(), size), np.linspace(*ax.get_ylim(), size)
    return xs, ys, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)


def limits(values: Array, pad: float = 0.12) -> tuple[float, float]:
    """Return the range of `values`, widened at each end by the share `pad`. It is never empty."""
    low, high = float(values.min()), float(values.max())
    room = pad * (high - low) or max(abs(low) * 1e-3, 1.0)
    return low - room, high + room


def show_plane(ax: Axes, X: Array, columns: Sequence[Any] | None = None) -> None:
    """Set the view around `X`, with an equal aspect ratio if possible, to preserve angles."""
    ends = np.array([limits(column) for column in X.T])
    spans, spread = np.ptp(ends, axis=1), np.ptp(X, axis=0)
    if spread.max() <= _MAX_RANGE_RATIO * spread.min() or spread.min() == 0:
        shape = np.array([1.25, 1])  # the view's width and height
        ends = ends.mean(axis=1)[:, None] + np.outer(shape * (spans / shape).max(), [-0.5, 0.5])
        ax.set_aspect("equal")
    xlabel, ylabel = feature_names(columns, 2)
    ax.set(xlim=ends[0], ylim=ends[1], xlabel=xlabel, ylabel=ylabel)


def undrawable(figure: str, needs: str, given: str) -> InputError:
    """Make the error for data that has no picture, naming the figures that do apply."""
    return InputError(
        f"{figure} needs {needs}; it was given {given}. These figures take any number of "
        "features: plot.staircase, plot.weights, plot.intercept, plot.path, plot.bounds and "
        "plot.spectrum."
    )
