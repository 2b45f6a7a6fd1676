"""One letter for each thing in a problem, and the lines that say what our own letters stand for."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.kernels import Linear
from svm_cvx.core.kernels.gram import PointSet
from svm_cvx.symbolic.duality.names import multiplier_names, spelled_out
from svm_cvx.symbolic.expressions.description import Cone, Description
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    FeatureSpace,
    Gather,
    MatMul,
    Points,
    Scale,
)
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.alphabet import Alphabet, capital_for_matrix
from svm_cvx.symbolic.latex.domains import Symmetries
from svm_cvx.symbolic.latex.monomials import Rank
from svm_cvx.symbolic.latex.selections import Selection
from svm_cvx.symbolic.latex.symbols import letter, number, sentence, subscripted, symbol, text

# The letters for what has no name, in the order in which they are handed out. No constant takes
# u, v, s or t, which a dual may need for its variables.
_SCALARS = ("tau", "gamma", "delta", "rho")
_COSTS, _VECTORS, _MATRICES, _QUADRATIC_FORMS = "cdhpq", "bdhpq", "ABEFHM", "PQR"
_POINTS, _DIFFERENCES, _SELECTIONS, _LISTS = "ZVU", "D", "ST", "IJ"

# The most values to list for a vector of round numbers, and the most items for a list of indices.
_MOST_VALUES, _MOST_INDICES = 6, 12

_OPERATORS = {
    "sym": sentence("$ is the mean of a matrix and its transpose", r"\mathrm{sym}"),
    "vec": sentence("$ stacks the columns of a matrix", r"\mathrm{vec}"),
    "mat": sentence("$ fills a matrix column by column", r"\mathrm{mat}"),
}

_SUBSCRIPT = re.compile(r"_{((?:[^{}]|{[^{}]*})*)}")


class Glossary(Alphabet):
    """Names the constants, the points and the subsets. Indices count from 1, as in the figures."""

    def __init__(self, reader: Reader, description: Description) -> None:
        super().__init__()
        self.notation, self.constants = reader.notation, reader.constants
        is_multiclass = self.notation.y_holds == "classes"
        self.classes = np.asarray(self.notation.y, np.intp) if is_multiclass else None
        self.other_sets: list[PointSet] = []
        self.subsets: set[str] = set()
        self.identities: dict[int, Datum] = {}  # by size
        self.symmetries = Symmetries(description)
        self.scalar_C = Datum((), name="C") if _is_uniform(self.notation.C) else None

        steps = [step for term in description.walk() for step in term.maps]
        matrices = [step.matrix for step in steps if isinstance(step, MatMul)]
        data = [*(step.datum for step in steps if isinstance(step, Scale)), *matrices]
        self.widths = {
            each.shape[1] for each in data if len(each.shape) == 2
        }  # numbers of features
        self.costs = {
            step.datum
            for term in description.objective.terms
            for step in term.maps
            if term.leaf and isinstance(step, Scale)
        }
        given: list[tuple[Hashable, str]] = [(x.name, x.name) for x in description.variables]
        given += [(d, d.name) for d in data if isinstance(d, Datum) and _is_named(d)]
        stems = {spelled_out(name) for _, name in given}
        for key, name in given:
            if numbered := re.fullmatch(r"([^\W\d_]+)_?([0-9]+)", name):
                stem, place = numbered.groups()
                is_clear = place == "0" or spelled_out(stem) not in stems
                name = stem + "_" * (not is_clear) + place if letter(stem) else name
            self._given(key, name)
        multipliers = multiplier_names(description)[0]
        for c in description.constraints:
            name, shape = (
                multipliers[c.name],
                () if isinstance(c, Cone) else (c.semidefinite or c.expr).shape,
            )
            self._given(name, capital_for_matrix(name, shape))
        if point_set := self.notation.point_set:
            self.letter(("features", self.constants.space(point_set).own_points), ["Phi"])
            self.taken |= {"X", "y", "C", "K", *map(symbol, self.notation.negated.values())}

    def constant(self, datum: Datum, index: Sequence[str | None] = ()) -> str:
        """Return a constant, or an entry of it. A matrix's row has the index (i, None)."""
        datum = self.constants.C if datum is self.scalar_C else datum
        i, k, *_ = *index, None, None
        if (
            self.notation.y_holds == "classes"
            and isinstance(datum.source, np.ndarray)
            and datum.shape
        ):
            own = np.c_[self.notation.y] == np.arange(datum.shape[-1])
            for relation, table in ("=", own), (r"\ne", ~own):
                if not np.array_equal(datum.source, table):
                    continue
                if i and k:
                    return f"[{subscripted('y', [i])} {relation} {k}]"
                name = self._chosen(datum, "YN")
                self._define(f"{symbol(name, 'ik')} = [y_i {relation} k]")
                return symbol(name, dotted(index))
        name = self._constant_name(datum)
        is_row = len(index) == 2 and index[1] is None
        if i and (is_row or datum is self.constants.X) and (row := self._row_name(datum, name)):
            return symbol(row, index)
        return symbol(name, dotted(index))

    def applied(self, name: str, operand: m.Sum) -> m.Sum:
        """Return name(operand), for an operator that needs a definition."""
        self._define(_OPERATORS[name])
        return m.single(Rank.VECTOR, rf"\mathrm{{{name}}}{m.bracket(m.source(operand))}")

    def is_points(self, matrix: Datum | Points) -> bool:
        """Return whether the rows of the matrix are points, or their images under φ."""
        return isinstance(matrix, Points) or matrix is self.constants.X

    def feature(self, points: Points, i: str | None) -> str:
        """Return φ(xᵢ)."""
        if points.space.matrix:
            return subscripted(f"({self.features(points)})", [i, r"\cdot"])
        point = self._point(points, i)
        return point if _is_linear(points.space) else rf"\phi{self._mark(points.space)}({point})"

    def features(self, points: Points) -> str:
        """Return Φ, the matrix with the rows φ(xᵢ)ᵀ. For a quadratic form it is a square root."""
        if points.space.matrix:
            return m.tight(m.single(Rank.VECTOR, self.gram(points, points))) + "^{1/2}"
        if _is_linear(points.space):
            return self._point_matrix(points)
        name = self.letter(
            ("features", points), ["Phi", "Phi_star"] if points.rows is None else ["Psi"]
        )
        self._define(sentence("$ has the rows $", name, self.feature(points, "i") + r"^\top"))
        return name

    def kernel(self, first: Points, i: str | None, second: Points, j: str | None) -> str:
        """Return K(xᵢ, xⱼ)."""
        if first.space.matrix:
            return self.constant(first.space.matrix, (i, j))
        x, z = self._point(first, i), self._point(second, j)
        if _is_linear(first.space):
            return f"{m.source(m.transposed(m.single(Rank.VECTOR, x)))} {z}"
        return f"K{self._mark(first.space)}({x}, {z})"

    def gram(self, first: Points, second: Points) -> str:
        """Return the matrix of the kernel between two sets of points."""
        if first.space.matrix:
            self._constant_name(first.space.matrix, _QUADRATIC_FORMS)
            return self.constant(first.space.matrix)
        name = "K" + self._mark(first.space)
        if first.rows is None and second.rows is None:
            return name
        return f"{name}({self._point_matrix(first)}, {self._point_matrix(second)})"

    def subset(self, members: Indices, length: int) -> str:
        """Return a slice such as 2:4, or the name of a list of indices."""
        if (np.diff(members) == 1).all() and not self._class_of(members, length):
            name = f"{members[0] + 1}{{:}}{members[-1] + 1}"
        else:
            name = self.letter((length, *members.tolist()), _LISTS)
            label = self._class_of(members, length)
            listed = rf"\{{i : y_i = {label}\}}" if label else f"({_listed(members)})"
            self._define(f"{name} = {listed}")
        self.subsets.add(name)
        return name

    def groups(self, members: Indices, length: int) -> str:
        """Return the name of a list of subsets of one size, which are the rows of `members`."""
        name = self._chosen((members.shape, members.tobytes()), "G", joint="")
        rows = members[: _MOST_INDICES + 1]
        shown = _shortened([self.subset(row, length) for row in rows], len(members))
        self._define(sentence("$ lists the groups", f"{symbol(name)} = ({shown})"))
        return name

    def membership(self, members: Indices, length: int, i: str) -> str:
        """Return the condition that i is one of `members`."""
        if label := self._class_of(np.sort(members), length):
            return f"{subscripted('y', [i])} = {label}"
        return rf"{i} \in {self.subset(np.sort(members), length)}"

    def selection(self, selection: Selection) -> str:
        """Return the name of a matrix that selects entries, or takes differences of them."""
        picks, length = selection.picks, selection.length
        key = length, *((float(f"{coef:.12g}"), *table.tolist()) for coef, table in picks)
        name = self.letter(key, _DIFFERENCES if len(picks) > 1 else _SELECTIONS)
        z = self.letter("any vector", "zaeo")
        slices = [(coef, f"{z}_{{{self.subset(table, length)}}}") for coef, table in picks]
        terms = [t for coef, part in slices for t in m.scaled(m.single(Rank.VECTOR, part), coef)]
        self._define(f"{name} {z} = {m.source(terms)}")
        return name

    def rearrangement(self, gather: Gather) -> str:
        """Return the name of any other map that picks entries of an array."""
        name = self.letter(gather, ["Pi"])
        source, shape = (r" \times ".join(map(str, s)) for s in (gather.source, gather.shape))
        words = "$ takes the entries $, counted row by row, from the shape $ to the shape $"
        self._define(sentence(words, name, f"({_listed(gather.index.ravel())})", source, shape))
        return name

    def grouped(
        self, formulas: Sequence[str], kinds: Sequence[object]
    ) -> list[tuple[int, str, str]]:
        """Join formulas of one kind that differ only in the entries that they select.

        Return the place of each that remains, its formula, and "g ∈ G" if it stands for several.
        """
        families: dict[object, list[tuple[int, str]]] = {}
        for k, formula in enumerate(formulas):
            found = self.subsets.intersection(_SUBSCRIPT.findall(formula))
            subset = found.pop() if len(found) == 1 else ""
            key = (formula.replace(f"_{{{subset}}}", "_{}"), kinds[k]) if subset else k
            families.setdefault(key, []).append((k, subset))
        result = []
        for members in families.values():
            k, subsets = members[0][0], [subset for _, subset in members]
            if len(members) == 1:
                result.append((k, formulas[k], ""))
                continue
            g, G = self.letter("any group", "gho"), self.letter(tuple(subsets), "G")
            self._define(rf"{G} = \{{{_shortened(subsets, len(subsets))}\}}")
            result.append(
                (k, formulas[k].replace(f"_{{{subsets[0]}}}", f"_{{{g}}}"), rf"{g} \in {G}")
            )
        return result

    def exponents(self, values: Array) -> str:
        """Return the name of exponents that differ from entry to entry."""
        name = self.letter(values.tobytes(), "pqr")
        self._define(sentence("$, entry by entry", f"{name} {_values(values.shape, values)}"))
        return name

    def family(self, datum: Datum, shape: tuple[int, ...], i: str) -> str:
        """Return Aᵢ, the matrix of this shape that holds row i of `datum`."""
        name = self._chosen(datum, _MATRICES)
        self._define(f"{symbol(name, 'i')} {_values(shape, None)}")
        return symbol(name, [i])

    def identity(self, datum: Datum) -> tuple[float, Datum]:
        """Return c and I if it is c·I and has no name, or else 1 and itself."""
        M, n = datum.source, max(datum.shape, default=1)
        if datum.name or not isinstance(M, np.ndarray) or M.shape != (n, n) or not M[0, 0]:
            return 1.0, datum
        if np.count_nonzero(M) > n or (M.diagonal() != M[0, 0]).any():
            return 1.0, datum
        return float(M[0, 0]), self.eye(n)

    def eye(self, n: int) -> Datum:
        """Return the identity of this size."""
        return self.identities.setdefault(n, Datum((n, n)))

    def _constant_name(self, datum: Datum, choices: Sequence[str] = "") -> str:
        if datum in self.identities.values():
            name = self._chosen("identity", "IE")
            self._define(sentence("$ is the identity", symbol(name)) * (name != "I"))
            return name
        if _is_named(datum):
            name = self._given(datum, datum.name)
            is_row = len(datum.shape) == 2 and datum.shape[0] == 1 < datum.shape[1]
            self._define(
                datum.meaning or sentence("$ is written as a column", symbol(name)) * is_row
            )
            return name
        axes = sum(length > 1 for length in datum.shape)
        vectors = _COSTS if datum in self.costs else _VECTORS
        matrices = [x for x in _MATRICES if x not in self.notation.arrays] or _MATRICES
        name = self._chosen(datum, choices or [_SCALARS, vectors, matrices][min(axes, 2)])
        self._define(f"{symbol(name)} {_values(datum.shape, datum.source)}")
        return name

    def _row_name(self, matrix: Datum | Points, name: str) -> str:
        """The rows of A are aᵢ, if that letter is free."""
        row = name[0].lower() + name[1:]
        is_free = ("row", matrix) in self.names or symbol(row) not in self.taken
        if not (is_free and re.fullmatch(r"[A-HN-RXZ](_?\d+|_[a-z]+)?", name)):
            return ""
        if isinstance(matrix, Datum) and matrix is not self.constants.X:
            written = m.source(m.transposed(m.single(Rank.VECTOR, symbol(row, "i"))))
            self._define(sentence("$ has the rows $", symbol(name), written))
        return self._chosen(("row", matrix), [row])

    def _point(self, points: Points, i: str | None) -> str:
        if points.rows is None:
            row = self._row_name(self.constants.X, "X")
            written = symbol(row, [i]) if row else symbol("X", [i, r"\cdot"])
            return written + self._mark(points.space)
        self._point_matrix(points)
        row = self._row_name(points, self.names[points])
        return symbol(row, [i]) if row else symbol(self.names[points], [i, r"\cdot"])

    def _point_matrix(self, points: Points) -> str:
        if points.rows is None:
            return "X" + self._mark(points.space)
        name = symbol(self._chosen(points, _POINTS))
        self._define(sentence(f"$ holds {points.shape[0]} more points", name))
        return name

    def _class_of(self, members: Indices, length: int) -> str:
        """Return the label ±1, if `members` are the points that have it, in their order."""
        y = self.notation.y
        if y is None or length != len(y) or self.notation.y_holds != "signs":
            return ""
        label = y[members[0]]
        return f"{label:g}" if np.array_equal(members, np.flatnonzero(y == label)) else ""

    def _mark(self, space: FeatureSpace) -> str:
        """A second point set has x*, φ* and K*."""
        if space.point_set is None or space.point_set is self.notation.point_set:
            return ""
        if space.point_set not in self.other_sets:
            self.other_sets.append(space.point_set)
        place = self.other_sets.index(space.point_set)
        return f"^{{({place + 2})}}" if place else "^*"


def dotted(index: Sequence[str | None]) -> list[str | None]:
    """Put a dot for each axis with no index, to tell the row A_{i,·} from the column A_{·,j}."""
    return [r"\cdot" if i is None and any(index) else i for i in index]


def _is_named(datum: Datum) -> bool:
    return bool(datum.name) and not re.fullmatch(r"param\d+", datum.name)  # CVXPY's own choice


def _is_linear(space: FeatureSpace) -> bool:
    return space.point_set is not None and isinstance(space.point_set.kernel, Linear)


def _is_uniform(C: Any) -> bool:
    """Whether every point has the same C, whatever value a parameter takes."""
    if isinstance(C, cp.Expression):
        is_scalar = all(parameter.size == 1 for parameter in C.parameters())
        return is_scalar and all(_is_uniform(constant.value) for constant in C.constants())
    return C is not None and bool(np.all(np.ravel(C)[0] == C))


def _values(shape: tuple[int, ...], source: Any) -> str:
    size = r" \times ".join(str(n) for n in shape if n != 1)  # a row is written as a vector
    if isinstance(source, np.ndarray) and max(shape, default=1) == source.size <= _MOST_VALUES:
        values = source.astype(float).ravel()
        if all(float(f"{value:.4g}") == value for value in values):
            return f"= ({', '.join(map(number, values))})"
    return r"\in \mathbb{R}" + f"^{{{size}}}" * bool(size)


def _listed(indices: Indices) -> str:
    """List indices, with a run of consecutive ones as 3:9."""
    runs = np.split(indices + 1, np.flatnonzero(np.diff(indices) != 1) + 1)
    items = [
        item
        for run in runs
        for item in ([f"{run[0]}{{:}}{run[-1]}"] if len(run) > 3 else map(str, run))
    ]
    return _shortened(items, len(indices))


def _shortened(items: Sequence[str], total: int) -> str:
    """List the first items. Dots before a last one would suggest a pattern that may not hold."""
    rest = rf", \dots; \ {text(f'{total} in all')}" * (len(items) > _MOST_INDICES)
    return ", ".join(items[:_MOST_INDICES]) + rest
