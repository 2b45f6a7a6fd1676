"""The constants and variables of a problem that have a conventional letter."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from svm_cvx.core.arrays import Array, Matrix
from svm_cvx.core.kernels.gram import PointSet


@dataclass(frozen=True, eq=False)
class Notation:
    """What the reader should recognise among a problem's constants. All of it is optional.

    Attributes
    ----------
    point_set
        The matrix called X, with rows xᵢ, and the kernel whose Gram matrix is called K.
    y, y_holds
        The vector called y, and whether it holds signs ±1, class numbers from 0, or any numbers.
    C
        The array or CVXPY expression called C.
    negated
        Variables that the dual knows by their negative: {"rho": "b"} says that b = −ρ.
    letters
        What variables and parameters are called, by their CVXPY id. A variant adds its own.
    arrays
        The user's arrays and numbers by name. A constant that equals one of them takes its name.
    """

    point_set: PointSet | None = None
    y: Array | None = None
    y_holds: Literal["signs", "classes", "numbers"] = "numbers"
    C: Any = None
    negated: Mapping[str, str] = field(default_factory=dict)
    letters: dict[int, str] = field(default_factory=dict)
    arrays: dict[str, Matrix] = field(default_factory=dict)

    def name_of(self, leaf: Any) -> str:
        """Return what a CVXPY variable or parameter is called."""
        return self.letters.get(leaf.id) or str(leaf.name())

    @property
    def n_points(self) -> int:
        """The number of rows of X, or 0 if there is no X."""
        return int(self.point_set.X.shape[0]) if self.point_set else 0


def own_name(leaf: Any) -> str:
    """Return the name that a variable or parameter was made with, or "" if CVXPY numbered it."""
    name = str(leaf.name())
    return "" if name in (f"var{leaf.id}", f"param{leaf.id}") else name
