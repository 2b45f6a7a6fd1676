"""Letters for what a statement leaves unnamed, and the lines that say what each stands for."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from svm_cvx.core.arrays import Indices, dense
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.symbolic.duality.names import Names
from svm_cvx.symbolic.expressions.linear_maps import Datum, FeatureSpace, Points
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.latex.symbols import number, subscripted, symbol, text

_VECTORS, _ROWS, _LISTS, _SETS = "cadeh", "zaedh", "pqg", "IJM"

# So many entries of an array are shown, and so many of a list of indices.
_MOST_VALUES, _MOST_INDICES = 6, 16


class Glossary:
    """Gives each thing one letter for good. `definitions` has those used since `begin`."""

    def __init__(self, notation: Notation, taken: Iterable[str]) -> None:
        self.notation, self.names = notation, Names(taken)
        self.letters: dict[Hashable, str] = {}
        self.other_sets: list[PointSet] = []
        self.definitions: dict[str, None] = {}

    def begin(self) -> None:
        """Start a new display."""
        self.definitions = {}

    def entry(self, datum: Datum, index: Sequence[str | None]) -> str:
        """Return an entry of a constant, or a row of it where the last index is None."""
        if datum.name:
            self._define(datum.meaning)
            return symbol("x" if datum.name == "X" else datum.name, index)
        i, k, *_ = *index, None, None
        if self.notation.y_holds == "classes" and i and k and isinstance(datum.source, np.ndarray):
            own = np.c_[self.notation.y] == np.arange(datum.shape[-1])
            for relation, table in ("=", own), (r"\ne", ~own):
                if np.array_equal(datum.source, table):
                    return f"[{subscripted('y', [i])} {relation} {k}]"
        name = self._letter(datum, _ROWS if len(datum.shape) == 2 else _VECTORS)
        self._define(f"{symbol(name)} {_values(datum)}")
        return symbol(name, index)

    def point(self, points: Points, i: str | None) -> str:
        """Return xᵢ, or the letter of other points."""
        if points.rows is None:
            return subscripted("x", [i]) + self._mark(points.space)
        name = self._letter(points, _ROWS)
        self._define(f"{symbol(name)} {_values(Datum(points.rows.shape, points.rows))}")
        return symbol(name, [i])

    def feature(self, points: Points, i: str | None) -> str:
        """Return φ(xᵢ)."""
        space = points.space
        if space.matrix:
            root = self._letter(space, "rd")
            self._define(rf"{root}_i^\top {root}_j = {self.entry(space.matrix, 'ij')}")
            return symbol(root, [i])
        linear = space.point_set and isinstance(space.point_set.kernel, Linear)
        return (
            self.point(points, i)
            if linear
            else rf"\phi{self._mark(space)}({self.point(points, i)})"
        )

    def kernel(self, first: Points, i: str | None, second: Points, j: str | None) -> str:
        """Return K(xᵢ, xⱼ)."""
        space = first.space
        if space.matrix:
            return self.entry(space.matrix, (i, j))
        x, z = self.point(first, i), self.point(second, j)
        if space.point_set and isinstance(space.point_set.kernel, Linear):
            return rf"{x}^\top {z}"
        return f"K{self._mark(space)}({x}, {z})"

    def gram(self, space: FeatureSpace) -> str:
        """Return K, as a matrix."""
        return self.entry(space.matrix, ()) if space.matrix else "K" + self._mark(space)

    def lookup(self, table: Indices, index: list[str | None]) -> str:
        """Return the index that `table` gives for `index`: yᵢ for the labels, or p(i)."""
        if self.notation.y is not None and np.array_equal(table, self.notation.y):
            return subscripted("y", index)
        name = symbol(self._letter((table.shape, table.tobytes()), _LISTS))
        self._define(f"{name} = ({_listed(table.ravel())})")
        return f"{name}({', '.join(map(str, index))})"

    def membership(self, members: Indices, size: int, i: str) -> str:
        """Return the condition that i is one of `members`, which are some of `size` indices."""
        y = self.notation.y
        if y is not None and size == len(y) and self.notation.y_holds != "numbers":
            label = y[members[0]]
            if np.array_equal(np.sort(members), np.flatnonzero(y == label)):
                return f"y_{i} = {label:g}"
        name = symbol(self._letter(members.tobytes(), _SETS))
        self._define(rf"{name} = \{{{_listed(np.sort(members))}\}}")
        return rf"{i} \in {name}"

    def _mark(self, space: FeatureSpace) -> str:
        """A second point set has x*, φ* and K*."""
        if space.point_set is None or space.point_set is self.notation.point_set:
            return ""
        if space.point_set not in self.other_sets:
            self.other_sets.append(space.point_set)
        place = self.other_sets.index(space.point_set)
        return f"^{{({place + 2})}}" if place else "^*"

    def _letter(self, thing: Hashable, choices: str) -> str:
        if thing not in self.letters:
            self.letters[thing] = self.names.first_free(*choices, choices[0])
        return self.letters[thing]

    def _define(self, line: str) -> None:
        if line:
            self.definitions[line] = None


def _values(datum: Datum) -> str:
    size = r" \times ".join(map(str, datum.shape))
    if not hasattr(datum.source, "ndim") or hasattr(datum.source, "parameters"):
        return rf"\in \mathbb{{R}}^{{{size}}}"
    first = dense(datum.source[:1] if datum.source.ndim > 1 else datum.source).ravel()
    shown = ", ".join(number(float(f"{value:.4g}")) for value in first[:_MOST_VALUES])
    shown += r", \dots" * (len(first) > _MOST_VALUES)
    if datum.source.ndim > 1:
        return rf"\in \mathbb{{R}}^{{{size}}} \ {text('has the first constraint')} \ ({shown})"
    return rf"= ({shown})" + rf" \in \mathbb{{R}}^{{{size}}}" * (len(first) > _MOST_VALUES)


def _listed(indices: Indices) -> str:
    """List indices, with a run of consecutive ones as 3, …, 9."""
    runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    items = [
        item
        for run in runs
        for item in ([run[0], r"\dots", run[-1]] if len(run) > 3 else run.tolist())
    ]
    rest = rf", \dots \ {text(f'of {len(indices)}')}" * (len(items) > _MOST_INDICES)
    return ", ".join(map(str, items[:_MOST_INDICES])) + rest
