"""The explorer's controls, and the problem that they state."""

from __future__ import annotations

import math
from typing import Any

import ipywidgets

from svm_cvx.core.kernels import Gaussian, Kernel, Laplacian, Linear, Polynomial
from svm_cvx.plot.explorer.view import View

_KERNELS = "linear", "polynomial", "Gaussian", "Laplacian"
_STEPS_PER_DECADE = 10  # of the sliders for C and σ
_DECADES_TYPED = 12  # how far from its first value C or σ may be typed, in powers of ten


class Controls:
    """The ipywidgets. σ starts near `spread`, that of the data, whatever its scale."""

    def __init__(self, view: View, spread: float) -> None:
        sigma, sigma_slider = _number("σ", spread, decades_down=1.2, decades_up=1)
        C, C_slider = _number("C", 1, decades_down=3, decades_up=3)
        kernel = ipywidgets.Dropdown(options=_KERNELS, description="kernel")
        degree = ipywidgets.IntSlider(2, min=1, max=6, description="degree")
        hard = ipywidgets.Checkbox(False, description="hard margin", indent=False)
        minus, plus = view.short_labels
        click = ipywidgets.ToggleButtons(
            options=[(f"add {minus}", -1), (f"add {plus}", 1), ("delete", 0)],
            tooltips=[*map(str, view.classes), ""],
            value=1,
        )
        self.by_name = {
            "kernel": kernel,
            "sigma": sigma,
            "degree": degree,
            "C": C,
            "hard": hard,
            "click": click,
        }
        # Each widget that changes the problem, with the attribute that the browser has of it.
        self.inputs = {
            "kernel": (kernel, "index"),
            "sigma": (sigma, "value"),
            "sigma_slider": (sigma_slider, "value"),
            "degree": (degree, "value"),
            "C": (C, "value"),
            "C_slider": (C_slider, "value"),
            "hard": (hard, "value"),
        }
        self.bars = [
            ipywidgets.HBox(bar).add_class("svm-controls")
            for bar in ([kernel, sigma_slider, sigma, degree], [C_slider, C, hard, click])
        ]

    def values(self) -> dict[str, Any]:
        """Return the value of each input."""
        return {name: getattr(*source) for name, source in self.inputs.items()}

    def disable_unused(self) -> None:
        """Grey out the controls that have no effect on the present problem."""
        kernel = self.by_name["kernel"].value
        for name in "C", "C_slider":
            self.inputs[name][0].disabled = self.by_name["hard"].value
        for name in "sigma", "sigma_slider":
            self.inputs[name][0].disabled = kernel not in ("Gaussian", "Laplacian")
        self.by_name["degree"].disabled = kernel != "polynomial"


def problem_of(values: dict[str, Any]) -> tuple[float, Kernel]:
    """Return C and the kernel, from `Controls.values`."""
    kernels = [  # in the order of _KERNELS
        Linear(),
        Polynomial(values["degree"], coef0=1),
        Gaussian(sigma=values["sigma"]),
        Laplacian(1 / values["sigma"]),
    ]
    return math.inf if values["hard"] else values["C"], kernels[values["kernel"]]


def _number(name: str, near: float, decades_down: float, decades_up: float) -> tuple[Any, Any]:
    """Return a box that holds a positive number, and a logarithmic slider that follows and sets it.

    A `FloatLogSlider` cannot hold the number itself: the browser moves any value to the nearest
    step, so that 3 becomes 3.162, and sends that back. This slider counts steps, which are exact.
    """

    def step_of(value: float) -> int:
        return round(_STEPS_PER_DECADE * math.log10(value))

    def value_at(step: int) -> float:
        return float(f"{10 ** (step / _STEPS_PER_DECADE):.2g}")

    first = step_of(near)
    low = first - round(_STEPS_PER_DECADE * decades_down)
    high = first + round(_STEPS_PER_DECADE * decades_up)
    reach = _STEPS_PER_DECADE * _DECADES_TYPED
    slider = ipywidgets.IntSlider(first, min=low, max=high, description=name, readout=False)
    box = ipywidgets.BoundedFloatText(
        value_at(first), min=value_at(first - reach), max=value_at(first + reach), tooltip=name
    )

    def nearest_step() -> int:
        return min(max(step_of(box.value), low), high)

    def move_slider(change: object) -> None:
        slider.value = nearest_step()

    def fill_box(change: object) -> None:
        if slider.value != nearest_step():  # otherwise the slider has only followed the box
            box.value = value_at(slider.value)

    box.observe(move_slider, "value")
    slider.observe(fill_box, "value")
    return box, slider
