"""A picture of the explorer for readers without a running Jupyter kernel."""

from __future__ import annotations

import base64
import io

from matplotlib.figure import Figure

from svm_cvx import plot
from svm_cvx.plot import canvas
from svm_cvx.plot.explorer.frames import Frame
from svm_cvx.plot.explorer.view import View
from svm_cvx.plot.marks import draw_classes

# Where JupyterLab finds no widget, it writes "model not found" in the output above the picture.
# This CSS hides that output.
_HIDE_THE_MISSING_WIDGET = (
    ".jp-OutputArea-child:has(> .jupyter-widgets):not(:has(.jupyter-widgets *))"
    ":has(+ .jp-OutputArea-child .svm-still) {display: none}"
)


def snapshot(view: View, frame: Frame) -> dict[str, str]:
    """Return the frame as a Jupyter output, in three MIME types: HTML, PNG and plain text."""
    figure = Figure(figsize=(9.6, 4.8), dpi=80, layout="compressed")
    if frame.solution is None:
        plane = figure.subplots()
        canvas.show_plane(plane, frame.X if len(frame.X) else view.ends.T)
        draw_classes(plane, frame.X, frame.signs, view.classes)
        plane.set_title(frame.report.title)
        canvas.legend(plane)
    else:
        plane, stairs = figure.subplots(1, 2, width_ratios=[3, 2])
        plot.boundary(frame.solution, ax=plane)
        plot.staircase(frame.solution, ax=stairs)
    xlabel, ylabel = canvas.feature_names(view.names, 2)
    plane.set(xlabel=xlabel, ylabel=ylabel)
    file = io.BytesIO()
    figure.savefig(file, format="png", bbox_inches="tight")
    png = base64.b64encode(file.getvalue()).decode()
    html = (
        f'<div class="svm-still svm-still-{view.key}"><style>{_HIDE_THE_MISSING_WIDGET}</style>'
        f'<img src="data:image/png;base64,{png}" alt="The boundary beside the staircase of α">'
        "<p>This is a still picture. Run the cell to move the points.</p></div>"
    )
    return {"text/html": html, "image/png": png, "text/plain": frame.report.text()}
