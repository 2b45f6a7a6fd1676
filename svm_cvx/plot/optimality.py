"""Figures of one solution's optimality, for any number of features."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import class_margins, training_of
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE
from svm_cvx.plot.estimator_reader import (
    final_model,
    output_names,
    solution_in,
    unwrapped,
)
from svm_cvx.plot.marks import draw_points, point_keys
from svm_cvx.plot.model import DrawnModel

_MAX_BARS = 40

# A weight below this share of the largest counts as zero. The solution of a user's own
# formulation is not refined, so its zeros carry the solver's noise.
_ZERO_WEIGHT = 1e-8


def staircase(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw α against y·f(x). The KKT conditions put every point on a staircase.

    α is at its bound inside the margin, 0 beyond it, and in between only on it. If the points'
    bounds differ, α is drawn as a share of its bound. Regression has two steps, the one-class
    SVM has its step at f = 0, and the squared hinge has a ramp. The staircase itself is not drawn
    for a user's own formulation, whose KKT conditions differ, nor for an estimator without
    `solutions_`, of which only the support vectors are drawn.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> solution = svm.kernel_dual(*svm.datasets.overlapping()).solve()
    >>> staircase(solution).get_xlabel()
    'functional margin y·f(x)'
    """
    svm = unwrapped(solution)[1]
    model = final_model(svm)
    # Without a Solution, the support vectors will do if they have labels and belong to one SVM.
    vectors_suffice = model.only_support and model.task in ("classification", "one-class")
    solution = None if vectors_suffice else solution_in(svm, "plot.staircase")
    if not (model.has_alpha and model.has_margins):
        raise InputError(
            "The staircase needs α, and an f that gives the scores in the loss. This solution's "
            "certificate.notes say which it lacks. plot.boundary and plot.tube need neither."
        )
    y, f, regression = model.y, model.f, model.task == "regression"
    if regression:
        x, xlabel, kinks = y - f, "y − f(x)", [-model.epsilon, model.epsilon]
    elif model.task == "one-class":
        x, xlabel, kinks = f, "f(x)", [0.0]
    elif model.task == "multiclass":
        x, xlabel, kinks = class_margins(y, f), "lead of the point's own class in f(x)", [1.0]
    else:
        x, xlabel, kinks = y * f, "functional margin y·f(x)", [1.0]
    height, ylabel = (solution.dual_coef, "α − α*") if regression else (model.alpha, "α")
    upper = model.upper[model.upper > 0]
    top = float(upper.max())
    if upper.min() < top < math.inf:
        height = height / np.where(model.upper > 0, model.upper, 1)
        top, ylabel = 1.0, f"{ylabel} as a share of its bound"

    ax = canvas.axes(ax)
    ax.update_datalim([(x[0], 0)])  # α = 0 is in view, even if no point has it
    draw_points(ax, model, np.column_stack([x, height]), sized=False)
    left, right = canvas.limits(np.append(x, kinks))
    ax.set(xlim=(left, right), xlabel=xlabel, ylabel=ylabel, title="Complementary slackness")
    keys = point_keys(model)
    if solution is None or (guide := _guide(solution, x, kinks, top, left, right)) is None:
        lines = [ax.axvline(kink, color=GREY, linestyle=":", label="margin") for kink in kinks]
        keys.append(lines[0])
    else:
        keys += ax.plot(*guide.T, color=GREY, linewidth=1.5, label="KKT conditions", gid="guide")
        tallest = float(np.abs(height).max())
        if 0 < 4 * tallest < top < math.inf:  # a bound far above every α would flatten them all
            ax.set_ylim(-1.2 * tallest if regression else -0.06 * tallest, 1.2 * tallest)
    canvas.legend(ax, keys)
    return ax


def _guide(
    solution: Solution, x: Array, kinks: list[float], top: float, left: float, right: float
) -> Array | None:
    """Return the corners of the curve that the KKT conditions allow, or None if it is not known."""
    if _is_variant(solution):
        return None
    if "slack stationarity" in solution.certificate.residuals:  # the squared hinge: α = 2Cξ
        slopes = solution.alpha[solution.support] / np.maximum(1 - x[solution.support], 1e-300)
        if not len(slopes) or np.ptp(slopes) > 1e-3 * slopes.min():  # unequal Cᵢ, so no one slope
            return None
        return np.array([(left, slopes[0] * (1 - left)), (1, 0), (right, 0)])
    hard = math.isinf(top)
    top = 1.15 * float(solution.alpha.max()) if hard else top
    if len(kinks) == 1:
        return np.array([(left, top), (kinks[0], top), (kinks[0], 0), (right, 0)][hard:])
    low, high = kinks
    corners = [(left, -top), (low, -top), (low, 0), (high, 0), (high, top), (right, top)]
    return np.array(corners[1:-1] if hard else corners)


def intercept(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the soft-margin objective against b, with w held at its optimum.

    The curve has a kink wherever a point meets its margin. If no support vector is free, its
    bottom can be flat, and every b in `solution.b_interval` is optimal.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> intercept(svm.kernel_dual([[-1], [1]], [-1, 1], C=0.25).solve()).get_title()
    'Every b in [-0.5, 0.5] is optimal'
    """
    solution = solution_in(solution, "plot.intercept")
    model = DrawnModel.of(solution)
    regulariser = 0.5 / solution.margin**2
    if not (
        model.task == "classification"
        and np.isfinite(model.upper).all()
        and not _is_variant(solution)
        and math.isclose(
            regulariser + model.upper @ solution.slack, solution.objective, rel_tol=1e-3
        )
    ):
        raise InputError(
            "plot.intercept draws ½‖w‖² + ΣCᵢξᵢ, which is not this solution's objective. "
            "It needs the soft margin with a finite C."
        )
    low, high = solution.b_interval
    pad = max(high - low, 0.5)
    kinks = solution.b + model.y - model.f
    kinks = np.unique(kinks[(low - pad < kinks) & (kinks < high + pad) & (model.upper > 0)])
    kinks = kinks[:: 1 + len(kinks) // 500]  # more would not show
    bs = np.unique([low - pad, low, *kinks, high, high + pad])
    margins = (model.y * (model.f + b - solution.b) for b in bs)
    values = regulariser + np.array([model.upper @ np.maximum(1 - m, 0) for m in margins])

    ax = canvas.axes(ax)
    ax.plot(bs, values, color=BLUE, linewidth=2, label="primal objective")
    if len(kinks) <= 50:
        at_kinks = np.interp(kinks, bs, values)
        ax.plot(kinks, at_kinks, "o", color=BLUE, markersize=5, label="a row meets its margin")
    ax.axhline(solution.certificate.dual, color=ORANGE, linestyle="--", label="dual objective")
    if low < high:
        ax.axvspan(low, high, color=GREEN, alpha=0.15, linewidth=0, label="optimal b")
        title = f"Every b in [{low:.4g}, {high:.4g}] is optimal"
    else:
        ax.axvline(low, color=GREEN, linestyle=":", label="optimal b")
        title = f"Only b = {low:.4g} is optimal"
    ax.set(xlabel="b", ylabel="objective at the optimal w", title=title)
    canvas.legend(ax, columns=2)
    return ax


def weights(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw w for the linear kernel, one bar per feature. Of more than 40, the largest are drawn.

    For a pipeline, the features are those after its transformers.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> weights(svm.formulations.l1_primal([[-2, -1], [2, 1]], [0, 1]).solve()).get_title()
    '1 of 2 weights are not zero'
    """
    steps, svm = unwrapped(solution)
    model = final_model(svm)
    if model.task == "multiclass" or (model.w is not None and model.w.ndim > 1):
        raise InputError(
            "plot.weights draws one w, and this model has one for each class, pair or output."
        )
    if (w := model.w) is None:
        raise InputError(
            "plot.weights needs w, which a model has only if f(x) = wᵀx + b. Use plot.staircase."
        )
    size = np.abs(w)
    zero = size <= _ZERO_WEIGHT * size.max()
    shown = np.sort(np.argsort(-size, kind="stable")[:_MAX_BARS])
    names = canvas.feature_names(output_names(steps) if steps else model.columns, len(w))
    ax = canvas.axes(ax)
    places = np.arange(len(shown))
    ax.barh(places, w[shown], color=BLUE, label="weight")
    if (unused := places[zero[shown]]).size:
        ax.plot(0 * unused, unused, "x", color=ORANGE, markersize=5, label="zero")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(places, [names[j] for j in shown], fontsize="small" if len(w) > 15 else None)
    ax.set(
        xlim=canvas.limits(np.append(w, 0), 0.06),
        ylim=(len(shown) - 0.4, -0.6),
        xlabel="w, on the transformed features" if steps else "w",
        ylabel="feature" if len(w) == len(shown) else f"the {len(shown)} largest",
        title=f"{len(w) - zero.sum()} of {len(w)} weights are not zero",
    )
    canvas.legend(ax)
    return ax


def _is_variant(solution: Solution) -> bool:
    """Whether it solves a user's problem. 0.1.0 stored no flag, but gave it no finite gap."""
    unbounded = math.isinf(solution.certificate.primal - solution.certificate.dual)
    return unbounded or not training_of(solution).standard
