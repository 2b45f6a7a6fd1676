"""Figures of many answers: along C, and along a solver's iterates."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from svm_cvx.core.arrays import EPS, ArrayLike, as_vector
from svm_cvx.core.certificate import Certificate
from svm_cvx.core.errors import InputError
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import BLUE, CLASS_STYLE, GREY, INK, ORANGE
from svm_cvx.plot.estimator_reader import solution_in
from svm_cvx.plot.model import DrawnModel

_MAX_CURVES = 200  # of α, one for each point


def path(
    Cs: ArrayLike, solutions: Iterable[Any], *, ax: Sequence[Axes] | None = None
) -> tuple[Axes, ...]:
    """Draw α, the margin and both objectives along C.

    Parameters
    ----------
    Cs, solutions
        Finite values of C, and the solution or fitted estimator for each, as from `fit_path`.
        Of more than 200 points that are ever support vectors, an even sample is drawn.
    ax
        Three axes. By default, a new figure.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> X, y = svm.datasets.overlapping()
    >>> Cs = [0.1, 1, 10]
    >>> [ax.get_ylabel() for ax in path(Cs, [svm.kernel_dual(X, y, C=C).solve() for C in Cs])]
    ['α', 'margin 1/‖w‖', 'objective']
    """
    found = [solution_in(solution, "plot.path") for solution in solutions]
    C = as_vector(Cs, "Cs", len(found), "solution")
    if len(found) < 2 or C.min() <= 0:
        raise InputError("plot.path needs two or more solutions, each for a positive, finite C.")
    found, C = [found[k] for k in np.argsort(C)], np.sort(C)
    first, *others = map(DrawnModel.of, found)
    if not all(np.array_equal(model.y, first.y) for model in others):
        raise InputError("The solutions were trained on different rows.")
    left, middle, right = canvas.panels(ax, 3, (11.0, 4.0))

    alpha = np.nan_to_num([solution.alpha for solution in found])
    rows = np.flatnonzero((alpha > 0).any(axis=0))
    rows = rows[:: 1 + len(rows) // (_MAX_CURVES + 1)]
    names = {1: "one row"}
    if first.task == "classification":
        names = canvas.class_names(first.classes)
    keys = left.plot(C, C, color=GREY, linewidth=5, alpha=0.4, label="α = C")
    for sign, name in names.items():
        colour = CLASS_STYLE[sign][0]
        style: Literal["-", "--"] = "-" if sign > 0 else "--"
        left.plot(C, alpha[:, rows[first.signs[rows] == sign]], style, color=colour, lw=1)
        keys.append(Line2D([], [], color=colour, ls=style, label=name))
    # Logarithmic, but with a place for α = 0.
    floor = 10 ** np.floor(np.log10(alpha[0].max() or C[0]))
    left.set_yscale("symlog", linthresh=floor)
    left.set(ylim=(-floor / 10, 3 * max(alpha.max(), floor)), ylabel="α")
    left.set_title("α of each row" if first.has_alpha else "This model has no α")
    canvas.legend(left, keys)

    middle.plot(C, [solution.margin for solution in found], ".-", color=INK, label="margin")
    middle.set(ylabel="margin 1/‖w‖", ylim=(0, None), title="Margin")
    if math.isnan(first.margin):
        middle.set(title="This model has no margin", yticks=[])
        middle.set_xlim(C[0] / 1.1, C[-1] * 1.1)  # an empty panel has no range of its own
    canvas.legend(middle)

    primal, dual = np.array([(s.certificate.primal, s.certificate.dual) for s in found]).T
    right.plot(C, primal, color=BLUE, linewidth=2, label="primal")
    right.plot(C, dual, "x", color=ORANGE, label="dual")
    right.set(yscale="log" if primal.min() > 0 else "linear", ylabel="objective")
    right.set_title("Both objectives")
    canvas.legend(right)
    for panel in (left, middle, right):
        panel.set(xscale="log", xlabel="C")
    return left, middle, right


def bounds(
    certificates: Iterable[Certificate], *, ax: Sequence[Axes] | None = None
) -> tuple[Axes, ...]:
    """Draw the upper and lower bounds over a solver's iterates, and the gap between them.

    Parameters
    ----------
    certificates
        One for each iterate, in order, as from `certify`.
    ax
        Two axes. By default, a new figure.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> steps = [svm.certify([[-1], [1]], [-1, 1], alpha=[a, a]) for a in (0.1, 0.4, 0.5)]
    >>> bounds(steps)[1].get_title()
    'Certified at iterate 2'
    """
    steps = list(certificates)
    if not steps or not all(isinstance(step, Certificate) for step in steps):
        raise InputError("plot.bounds takes one Certificate per iterate, as certify returns them.")
    left, right = canvas.panels(ax, 2, (10.4, 4.2))
    primal, dual, gap = np.array([(step.primal, step.dual, step.gap) for step in steps]).T
    k, dot = np.arange(len(steps)), "." if len(steps) <= 60 else ""
    left.fill_between(k, dual, primal, color=GREY, alpha=0.15, lw=0, label="the optimum is here")
    left.plot(k, primal, dot + "-", color=BLUE, label="primal (upper bound)")
    left.plot(k, dual, dot + "--", color=ORANGE, label="dual (lower bound)")
    left.set(ylabel="objective", title="Weak duality brackets the optimum")

    right.semilogy(k, np.maximum(gap, EPS), dot + "-", color=INK, label="gap")
    right.axhline(steps[-1].rtol, color=GREY, linestyle=":", label="rtol")
    first = next((i for i, step in enumerate(steps) if step.ok), None)
    title = "Never certified" if first is None else f"Certified at iterate {first}"
    right.set(ylabel="(primal − dual) / |primal|", title=title)
    for panel in (left, right):
        panel.set_xlabel("iterate")
        canvas.integer_x_ticks(panel)
        canvas.legend(panel, columns=2)
    return left, right
