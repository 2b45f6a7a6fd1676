"""Figures of ideas rather than of one solution: spectra, feature space and losses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from svm_cvx.core.arrays import EPS, Array, ArrayLike, dense
from svm_cvx.core.errors import InputError, NotSeparableError
from svm_cvx.core.kernels import KernelLike
from svm_cvx.core.kernels.mercer import mercer_check
from svm_cvx.formulations import hard_margin_primal
from svm_cvx.plot import canvas
from svm_cvx.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE, PURPLE
from svm_cvx.plot.geometry import planar_set
from svm_cvx.plot.marks import draw_classes


def spectrum(kernel: KernelLike, X: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the eigenvalues of the Gram matrix. A negative one refutes the kernel.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> spectrum(svm.Polynomial(2), svm.datasets.circles()[0]).get_title()
    'Positive semidefinite, rank 3 of 60'
    """
    check = mercer_check(kernel, X)
    values = check.eigenvalues[::-1]
    size, k = np.abs(values), np.arange(1, len(values) + 1)
    noise = len(values) * EPS * (size.max() or 1)
    if check.ok:  # then any negative eigenvalue is only rounding
        noise = max(noise, -values.min())
    ax = canvas.axes(ax)
    for rows, marker, colour, label in (
        (values > noise, "o", BLUE, "positive"),
        (size <= noise, ".", GREY, "zero, to rounding"),
        (values < -noise, "v", ORANGE, "negative"),
    ):
        if rows.any():
            ax.plot(k[rows], values[rows] * (size[rows] > noise), marker, color=colour, label=label)
    # Logarithmic on both sides of 0, down to the smallest eigenvalue that is not rounding.
    smallest = size[size > noise].min() if size.any() else 1
    decades = np.log10(size.max() / smallest) if size.any() else 0
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(smallest)), linscale=1 + decades / 5)
    ax.locator_params("y", numticks=9)
    ax.axhline(0, color=INK, linewidth=0.8)
    ax.autoscale()
    title = f"Positive semidefinite, rank {(values > noise).sum()} of {len(values)}"
    ax.set(
        xlabel="place, from highest to lowest",
        ylabel="eigenvalue",
        title=title if check.ok else f"Not a kernel: an eigenvalue is {values[-1]:.3g}",
    )
    canvas.integer_x_ticks(ax)
    canvas.legend(ax)
    return ax


def lift(X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw a set with two features in the feature space of (xᵀz)²: (x₁², x₂², √2·x₁x₂).

    If a plane separates the classes there, the one with the widest margin is drawn. `ax` must
    have `projection="3d"`.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> lift(*svm.datasets.circles()).get_title()
    'In feature space a plane separates the classes'
    """
    data = planar_set(X, y, "plot.lift")
    space: Any = canvas.axes(ax, projection="3d")
    if space.name != "3d":
        raise InputError('plot.lift needs axes made with projection="3d".')
    x1, x2 = dense(data.X).T
    phi = np.column_stack([x1**2, x2**2, math.sqrt(2) * x1 * x2])
    draw_classes(space, phi, data.y, data.classes)
    box = np.array([canvas.limits(column, 0.05) for column in phi.T])
    try:
        solution = hard_margin_primal(phi, data.y).solve()
    except NotSeparableError:
        space.set_title("No plane separates the classes here either")
    else:
        assert solution.w is not None
        section = _plane_in_box(box, solution.w, solution.b)
        plane = Poly3DCollection([section], facecolor=GREEN, edgecolor=GREEN, alpha=0.25)
        plane.set_label("boundary")
        space.add_collection3d(plane)
        space.set_title("In feature space a plane separates the classes")
        # Look almost along the plane, so that the two sides show.
        normal = solution.w * np.ptp(box, axis=1)
        space.view_init(elev=12, azim=math.degrees(math.atan2(normal[1], normal[0])) % 180 - 98)
    space.set(xlim=box[0], ylim=box[1], zlim=box[2], xlabel="x₁²", ylabel="x₂²", zlabel="√2·x₁x₂")
    space.set_box_aspect((1, 1, 1), zoom=0.9)
    space.locator_params(nbins=4)
    canvas.legend(space)
    result: Axes = space
    return result


def _plane_in_box(box: Array, w: Array, b: float) -> Array:
    """Return the polygon in which the plane wᵀx + b = 0 cuts `box`."""
    vertices = np.stack(np.meshgrid(*box), axis=-1).reshape(-1, 3)
    f = vertices @ w + b
    # Its corners are where f changes sign along an edge of the box.
    points = np.array(
        [
            p + (q - p) * f_p / (f_p - f_q)
            for p, f_p in zip(vertices, f, strict=True)
            for q, f_q in zip(vertices, f, strict=True)
            if f_p < 0 <= f_q and (p != q).sum() == 1
        ]
    )
    # Sort them by their angle within the plane.
    centred = points - points.mean(axis=0)
    u, v = np.linalg.svd(centred)[2][:2]
    return np.asarray(points[np.argsort(np.arctan2(centred @ v, centred @ u))])


def losses(*, ax: Axes | None = None) -> Axes:
    """Draw the 0–1, hinge, squared hinge and logistic losses against the functional margin.

    The logistic loss is in bits, so that all four pass through (0, 1).

    Examples
    --------
    >>> losses().get_ylabel()
    'loss'
    """
    ax = canvas.axes(ax)
    m = np.linspace(-2, 3, 501)
    hinge = np.maximum(1 - m, 0)
    ax.plot([-2, 0, 0, 3], [1, 1, 0, 0], color=INK, linewidth=1.2, label="0–1")
    ax.plot(m, hinge, color=BLUE, linewidth=2.5, label="hinge")
    ax.plot(m, hinge**2, "--", color=ORANGE, linewidth=2, label="squared hinge")
    ax.plot(
        m, np.log2(1 + np.exp(-m)), "-.", color=PURPLE, linewidth=2, label="logistic, log₂(1 + e⁻ᵐ)"
    )
    ax.set(xlim=(-2, 3), ylim=(-0.1, 4), xlabel="functional margin y·f(x)", ylabel="loss")
    ax.set_title("What a row costs")
    canvas.legend(ax, columns=4)
    return ax
