"""The part of the plane that the explorer shows. It stays fixed while the points move."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from svm_cvx.core.arrays import Array
from svm_cvx.plot import canvas

# The most characters that fit a button or a legend's entry, and the length of an axis.
_LABEL_LENGTH, _NAME_LENGTH = 16, 36


@dataclass(frozen=True)
class View:
    """The two axes and the two classes."""

    ends: Array  # one row for each feature: its lowest and highest value in view
    names: list[str]
    classes: Any
    # A CSS class has this in its name, so that the live widget hides its own snapshot and no other.
    key: str = field(default_factory=lambda: secrets.token_hex(4))

    @classmethod
    def around(cls, X: Array, classes: Any, columns: Sequence[Any] | None) -> View:
        """Return the view that `plot.boundary` takes of these points."""
        ax = Figure().add_subplot()
        canvas.show_plane(ax, X)
        named = columns is not None and tuple(columns) != (0, 1)
        names = [str(name) for name in columns or ()] if named else ["x₁", "x₂"]
        return cls(np.array([ax.get_xlim(), ax.get_ylim()]), names, classes)

    @property
    def short_labels(self) -> list[str]:
        """The two classes' labels as text that fits a button."""
        return shortened(canvas.class_labels(self.classes), _LABEL_LENGTH)

    @property
    def short_names(self) -> list[str]:
        """The two features' names as text that fits an axis."""
        return shortened(self.names, _NAME_LENGTH)

    def labels(self, signs: Array) -> Any:
        """Return the caller's label for each ±1."""
        return self.classes[(signs > 0).astype(np.intp)]

    def to_unit(self, X: Array) -> Array:
        """Return the points in coordinates that run from 0 to 1 across the view, and up it."""
        return np.asarray((X - self.ends[:, 0]) / np.ptp(self.ends, axis=1))

    def from_unit(self, unit: Array) -> Array:
        """Undo `to_unit`."""
        return np.asarray(self.ends[:, 0] + unit * np.ptp(self.ends, axis=1))

    def setting(self) -> dict[str, Any]:
        """Return the view as the browser reads it."""
        axes = [
            {"name": name, "ends": ends, "ticks": _ticks(*ends)}
            for name, ends in zip(self.short_names, self.ends.tolist(), strict=True)
        ]
        return {"axes": axes, "classes": self.short_labels, "key": self.key}


def shortened(pair: list[str], most: int) -> list[str]:
    """Cut two texts to `most` characters each, and keep the place where they first differ."""
    texts = [" ".join(text.split()) for text in pair]  # as a browser shows white space
    if texts[0] == texts[1] and pair[0] != pair[1]:
        texts = [repr(text)[1:-1].replace(" ", "␣") for text in pair]
    shared = len(list(takewhile(bool, map(str.__eq__, *texts))))  # how long they begin alike
    if max(map(len, texts)) > most and shared >= most - 1:
        context = most // 4  # characters kept of the beginning, and just before the difference
        texts = [f"{text[:context]}…{text[shared - context :]}" for text in texts]
    return [text if len(text) <= most else text[: most - 1] + "…" for text in texts]


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    values = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    values[np.abs(values) < 1e-9 * (high - low)] = 0  # a sum of steps may miss 0 by rounding
    return [(v, f"{v:.12g}".replace("-", "−")) for v in values.tolist() if low <= v <= high]
