"""An exercise's points on a grid, in LaTeX's own `picture`, which needs no package."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from contourpy import contour_generator

from svm_cvx.core.arrays import Array
from svm_cvx.datasets.solved_problem import SolvedProblem

_GRID_LINES = 61  # along each axis, for tracing a curved boundary
_LINE_WIDTHS = {0: 1.2, -1: 0.4, 1: 0.4}  # in points, of the curves f = 0 and f = ±1

# Lengths in the picture are hundredths of the width of the text around it.
_SIDE = 84  # of the square that the axes span
_BORDER = 10  # to the left of it and under it, for the numbers
_STEP = 0.12  # between the dots of which LaTeX makes a curve

_MARKS = {1: r"\circle*{3}", -1: r"\makebox(0,0){\framebox(2.4,2.4){}}"}


def picture(task: SolvedProblem, solution: bool) -> str:
    """Draw the points. With `solution`, add the boundary and the margins, and ring the support."""
    reach = int(np.abs(task.X).max()) + 1  # each axis runs from −reach to reach
    unit, corner = _SIDE / (2 * reach), -_SIDE // 2 - _BORDER
    lines = [
        r"\setlength{\unitlength}{0.01\linewidth}\footnotesize",
        rf"\begin{{picture}}({_SIDE + _BORDER},{_SIDE + _BORDER + 6})({corner},{corner})",
        *_paper(reach, unit),
        *(_curves(task, reach, unit) if solution else ()),
    ]
    places = unit * np.array(task.X)
    for i, (place, label, alpha) in enumerate(zip(places, task.y, task.alpha, strict=True)):
        lines.append(rf"\put{_at(place)}{{{_MARKS[label]}}}\put{_at(place + 2.6)}{{$x_{i}$}}")
        if solution and alpha:
            lines.append(rf"\put{_at(place)}{{\circle{{6}}}}")
    key = r"\framebox(2.4,2.4){} class $-1$ \quad {\large$\bullet$} class $+1$"
    if solution:
        key += r" \quad $\bigcirc$ support vector\\ thick: $f = 0$ \quad thin: $f = \pm 1$"
    return "\n".join([*lines, r"\end{picture}\\[1ex]", key])


def _paper(reach: int, unit: float) -> Iterator[str]:
    """Yield a dot at each integer point, the numbers along the edges, and the axes' names."""
    edge = -_SIDE // 2
    for k in range(-reach, reach + 1):
        at = f"{k * unit:.2f}"
        yield rf"\multiput({edge},{at})({unit:.2f},0){{{2 * reach + 1}}}{{\circle*{{0.4}}}}"
        yield rf"\put({at},{edge - 2}){{\makebox(0,0)[t]{{${k}$}}}}"
        yield rf"\put({edge - 2},{at}){{\makebox(0,0)[r]{{${k}$}}}}"
    yield rf"\put(0,{edge - 8}){{\makebox(0,0){{feature 1}}}}"
    yield rf"\put({edge - 7},{3 - edge}){{feature 2}}"


def _curves(task: SolvedProblem, reach: int, unit: float) -> Iterator[str]:
    """Yield the boundary and the margins, as straight pieces."""
    ticks = np.linspace(-reach, reach, 2 if task.w is not None else _GRID_LINES)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    coef = np.array(task.alpha, dtype=float) * task.y
    f = task.kernel(grid.reshape(-1, 2), task.X) @ coef + float(task.b)
    contours = contour_generator(unit * ticks, unit * ticks, f.reshape(grid.shape[:2]))
    for height, width in _LINE_WIDTHS.items():
        yield rf"\linethickness{{{width}pt}}"
        for curve in contours.lines(height):
            for start, end in pairwise(np.asarray(curve)):
                dots = int(np.linalg.norm(end - start) / _STEP) + 1
                yield rf"\qbezier[{dots}]{_at(start)}{_at((start + end) / 2)}{_at(end)}"
    yield r"\thinlines"


def _at(point: Array) -> str:
    return f"({point[0]:z.2f},{point[1]:z.2f})"
