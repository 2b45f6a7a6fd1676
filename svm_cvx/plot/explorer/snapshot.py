"""A picture of the explorer for readers without a running Jupyter kernel."""

from __future__ import annotations

import base64
import io
from dataclasses import replace

import numpy as np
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
# A reader sees this where the kernel is gone, and also where it runs but the page was reloaded in a
# notebook that is not trusted. JupyterLab then shows no widget, though the edits are safe.
_ADVICE = (
    "This is a still picture, from when the cell ran. Running the cell starts a new explorer. "
    "To get back one that you have edited, while its kernel still runs, choose "
    "<i>Trust Notebook</i> in the command palette, or run the explorer's name in a new cell."
)


def snapshot(view: View, frame: Frame) -> dict[str, str]:
    """Return the frame as a Jupyter output, in three MIME types: HTML, PNG and plain text."""
    figure = Figure(figsize=(9.6, 4.8), dpi=80, layout="compressed")
    classes = np.array(view.short_labels)
    if frame.solution is None:
        plane = figure.subplots()
        canvas.show_plane(plane, frame.X if len(frame.X) else view.ends.T)
        draw_classes(plane, frame.X, frame.signs, classes)
        plane.set_title(frame.report.title)
        canvas.legend(plane)
    else:
        plane, stairs = figure.subplots(1, 2, width_ratios=[3, 2])
        solution = replace(frame.solution, classes=classes)
        plot.boundary(solution, ax=plane)
        plot.staircase(solution, ax=stairs)
        stairs.legend([], [], frameon=False)  # the plane's serves both, and two may overlap
    xlabel, ylabel = canvas.feature_names(view.short_names, 2)
    plane.set(xlabel=xlabel, ylabel=ylabel)
    file = io.BytesIO()
    figure.savefig(file, format="png", bbox_inches="tight")
    png = base64.b64encode(file.getvalue()).decode()
    html = (
        f'<div class="svm-still svm-still-{view.key}"><style>{_HIDE_THE_MISSING_WIDGET}</style>'
        f'<img src="data:image/png;base64,{png}" alt="The boundary beside the staircase of α">'
        f"<p>{_ADVICE}</p></div>"
    )
    return {"text/html": html, "image/png": png, "text/plain": frame.report.text()}
