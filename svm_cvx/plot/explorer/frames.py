"""One state of the explorer: the SVM on its points, what to say of it, and the curves to draw."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator

from svm_cvx.core.arrays import Array
from svm_cvx.core.certificate import DEFAULT_RTOL
from svm_cvx.core.errors import NotSeparableError, SVMError
from svm_cvx.core.kernels import Kernel, Linear, Polynomial
from svm_cvx.core.solution import Solution
from svm_cvx.core.tables import Report
from svm_cvx.formulations import kernel_dual
from svm_cvx.plot.explorer.view import View
from svm_cvx.plot.model import DrawnModel
from svm_cvx.plot.slack import ROUNDING, slack_ends

_GRID = 101, 81  # values of f across and up: one for every four pixels or so
_CONTOURS = -1, 0, 1  # the values of f that get a curve


@dataclass(frozen=True)
class Frame:
    """The points, their SVM if they have one, and the text and the shapes that show it.

    `drawing` is what `_drawing` returns. With no SVM its keys are "instead", the text to show in
    place of the plot of α, and perhaps "star", a point in both classes' convex hulls.
    """

    X: Array
    signs: Array
    report: Report
    solution: Solution | None = None
    drawing: dict[str, Any] = field(default_factory=dict)  # in the coordinates of `View.to_unit`

    def as_json(self) -> dict[str, Any]:
        """Return the frame as the browser reads it."""
        return {
            "points": np.column_stack([self.X, self.signs]).tolist(),
            "title": self.report.title,
            "numbers": [pair for table in self.report.tables for pair in zip(*table, strict=True)],
            "notes": list(self.report.notes),
            **self.drawing,
        }


def frame_of(view: View, points: list[list[float]], C: float, kernel: Kernel) -> Frame:
    """Solve the dual on `points`, each [x₁, x₂, ±1]. A state with no answer is explained."""
    table = np.array(points, dtype=float).reshape(-1, 3)
    X, signs = table[:, :2], table[:, 2]
    count = f"{len(X)} point{'s' * (len(X) != 1)}"
    if len(set(signs)) < 2:
        report = Report(f"{count}: add a point of each class to get a boundary.")
        return Frame(X, signs, report, drawing={"instead": ["Two classes", "are needed"]})
    try:
        solution = kernel_dual(X, view.labels(signs), C=C, kernel=kernel).fit(
            DEFAULT_RTOL, progress=False
        )
    except SVMError as error:
        title, advice, drawing = _failure(error, view, X, signs, C, kernel)
        return Frame(X, signs, Report(f"{count}: {title}.", notes=[advice]), drawing=drawing)

    certificate = solution.certificate
    numbers = {
        "primal": f"{certificate.primal:.8g}",
        "dual": f"{certificate.dual:.8g}",
        "gap": f"{certificate.gap:.1e}",
        "margin": f"{solution.margin:.4g}",
        "support vectors": str(len(solution.support)),
    }
    model = DrawnModel.of(solution)
    grid = _grid_in_view(view, model, X)
    tables = [[list(numbers), list(numbers.values())]]
    report = Report(f"{count}: certified optimal.", tables, _notes_on_view(view, model, grid, C))
    return Frame(X, signs, report, solution, _drawing(view, model, X, grid, C))


def _failure(
    error: SVMError, view: View, X: Array, signs: Array, C: float, kernel: Kernel
) -> tuple[str, str, dict[str, Any]]:
    """Return a title, advice and a drawing. The advice refers to the explorer's controls."""
    has_sigma = not isinstance(kernel, Linear | Polynomial)
    shared = set(map(tuple, X[signs > 0])) & set(map(tuple, X[signs < 0]))
    unbounded: dict[str, Any] = {"instead": ["No hard margin:", "the dual is unbounded"]}
    if math.isinf(C) and shared:
        return (
            "both classes have a point at the star, so no kernel separates them",
            "Move one of the two, or untick the hard margin.",
            {**unbounded, "star": view.to_unit(np.array(min(shared))).tolist()},
        )
    # The kernels with a σ separate any distinct points, so they can fail only by rounding.
    if isinstance(error, NotSeparableError) and not has_sigma:
        advice = "Move the points, change the kernel, or untick the hard margin."
        if error.point is None:
            return "the two convex hulls meet in feature space", advice, unbounded
        star = view.to_unit(error.point).tolist()
        return "the two convex hulls meet at the star", advice, {**unbounded, "star": star}
    remedies = ["lower σ"] * has_sigma + ["lower the degree"] * isinstance(kernel, Polynomial)
    remedies.append("untick the hard margin" if math.isinf(C) else "lower C")
    return (
        "no certified answer",
        f"Rounding errors are too large beside this margin: {', or '.join(remedies)}.",
        {"instead": ["No certified answer"]},
    )


class _Grid(NamedTuple):
    """Values of f, with one row for each height, in the coordinates of `View.to_unit`."""

    across: Array
    up: Array
    f: Array


def _grid_in_view(view: View, model: DrawnModel, X: Array) -> _Grid:
    """Return f on a grid that is fine enough to draw each point on its own side of the boundary."""

    def evaluated(across: Array, up: Array) -> _Grid:
        nodes = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
        return _Grid(across, up, model.decision(view.from_unit(nodes)).reshape(len(up), -1))

    if model.w is not None:  # a linear f needs only the corners
        return evaluated(np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    grid = evaluated(*(np.linspace(0, 1, size) for size in _GRID))
    # With a small σ, a point's island may lie between four nodes. Add grid lines through the point.
    unit, n_cells = view.to_unit(X), np.array(_GRID) - 1
    column, row = np.clip((unit * n_cells).astype(int), 0, n_cells - 1).T
    corners = np.array([grid.f[row + i, column + j] for i in (0, 1) for j in (0, 1)])
    missed = (corners * np.sign(model.f) <= ROUNDING).all(axis=0) & (np.abs(model.f) > ROUNDING)
    if not missed.any():
        return grid
    return evaluated(np.union1d(grid.across, unit[missed, 0]), np.union1d(grid.up, unit[missed, 1]))


def _is_flat(f: Array) -> bool:
    return bool(np.ptp(f) <= ROUNDING * max(1, np.abs(f).max()))


def _notes_on_view(view: View, model: DrawnModel, grid: _Grid, C: float) -> list[str]:
    """Explain a picture that lacks its boundary or a margin.

    f may peak at a point, between the nodes of the grid, so its values at the points count too.
    """
    f = np.append(grid.f, model.f)
    if _is_flat(f):
        constant = round(float(f.mean()), 4) + 0
        return [f"No boundary: w is 0 or nearly so, and f is {constant:g} wherever you look."]
    if not f.min() < 0 < f.max():
        winner = view.short_labels[int(f.max() > 0)]
        advice = "" if math.isinf(C) else " A larger C may bring it in."
        return [f"No boundary in view: all of it is predicted to be class {winner}.{advice}"]
    if np.abs(f).max() < 1 - ROUNDING:
        return ["No margin is drawn: every point lies between the two, with α = C."]
    signs_on_margin = set(model.y[model.roles == "free"])
    if any((sign * grid.f).max() < 1 for sign in signs_on_margin):
        return ["A margin is too small to draw. Each point with 0 < α < C lies on its margin."]
    return []


def _drawing(view: View, model: DrawnModel, X: Array, grid: _Grid, C: float) -> dict[str, Any]:
    """Return the curves f = −1, 0, 1, the regions above them, and a mark for each point."""
    f = grid.f
    if _is_flat(f):  # its contours would trace rounding noise
        f = np.full_like(f, round(float(f.mean()), 4))
    contours = contour_generator(grid.across, grid.up, f)
    curves: dict[int, Any] = {value: contours.lines(value) for value in _CONTOURS}
    vertices = {value: view.from_unit(np.vstack(lines)) for value, lines in curves.items() if lines}
    ends = view.to_unit(slack_ends(model, X, None if _is_flat(f) else vertices))
    marks = zip(model.roles, model.alpha, model.y * model.f, ends, strict=True)
    return {
        "curves": [_path(curves[value]) for value in _CONTOURS],
        "regions": [_path(_rings(contours.filled(value, math.inf))) for value in _CONTOURS],
        "C": None if math.isinf(C) else C,
        "marks": [
            {
                "role": str(role),
                "alpha": float(alpha),
                "margin": float(margin),
                "slack": None if math.isnan(end[0]) else end.tolist(),
            }
            for role, alpha, margin, end in marks
        ],
    }


def _rings(filled: Any) -> list[Array]:
    """Return the outlines of contourpy's polygons, and those of their holes."""
    polygons = zip(*filled, strict=True)
    return [ring for corners, starts in polygons for ring in np.split(corners, starts[1:-1])]


def _path(lines: list[Array]) -> str:
    """Return polylines as the `d` of an SVG path."""
    return "".join("M" + " ".join(f"{x:.4f},{y:.4f}" for x, y in line.tolist()) for line in lines)
