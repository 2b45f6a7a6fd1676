"""Say what an index map does in a reader's terms: a slice, a difference, a stack, a transpose."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from svm_cvx.core.arrays import Indices
from svm_cvx.symbolic.expressions.linear_maps import Datum, Gather, Map, Scale, Scatter, positions
from svm_cvx.symbolic.expressions.terms import Expr, Leaf, Term


class Coordinate(NamedTuple):
    """How one axis of a `Gather`'s source is indexed: by `table`, over the result's `axes`.

    If entry i of the result is S[i, yᵢ], axis 0 of S is plain, and axis 1 has the table y.
    """

    axes: tuple[int, ...]
    table: Indices
    is_plain: bool  # whether it just repeats the index of one axis


class Selection(NamedTuple):
    """z ↦ Σ coef·z[table] along an axis of the given length, or the transpose of that map."""

    picks: tuple[tuple[float, Indices], ...]
    length: int
    axis: int
    transposed: bool


class Stacking(NamedTuple):
    """Vectors, end to end. With an `axis`, they are the rows (0) or columns (1) of a matrix."""

    pieces: tuple[Expr, ...]
    axis: int | None


Operation: TypeAlias = Map | Selection | Stacking | None


class Summand(NamedTuple):
    """coef·step(inner), or coef·leaf where there is no step."""

    coef: float
    step: Operation
    inner: Expr
    leaf: Leaf | Datum = None


def parts(expr: Expr, classes: Indices | None) -> list[Summand]:
    """Put terms with the same outermost map in one bracket: y ⊙ Xw + y ⊙ b is y ⊙ (Xw + b).

    A map that indexes by the points' `classes` is left as it is, to be written with yᵢ.
    """
    groups: dict[object, list[Term]] = {}
    for k, given in enumerate(expr.terms):
        term = _one_axis_at_a_time(_without_repeats(given), classes)
        groups.setdefault(_bracket_of(term) or k, []).append(term)
    result = []
    for group in groups.values():
        coef, maps, leaf = group[0]
        if not maps:
            result.append(Summand(coef, None, Expr(expr.shape), leaf))
            continue
        if any(abs(term.coef) != abs(coef) for term in group):
            coef = min((term.coef for term in group), key=abs) if _is_one_leaf(group) else 1.0
            coef = float(np.copysign(coef, group[0].coef))
        shape = expr.shape if isinstance(maps[0], Scale) else maps[0].adjoint().shape
        terms = tuple(Term(term.coef / coef, term.maps[1:], term.leaf) for term in group)
        result.append(Summand(coef, maps[0], Expr(shape, terms)))
    return _with_selections(_with_stack(result, expr), classes)


def coordinates(gather: Gather) -> list[Coordinate]:
    """Return how each axis of the source is indexed."""
    found = []
    tables = np.unravel_index(gather.index, gather.source) if gather.source else ()
    for whole, length in zip(map(np.asarray, tables), gather.source, strict=True):
        axes = tuple(k for k in range(whole.ndim) if np.ptp(whole, axis=k).any())
        table = np.asarray(whole[tuple(slice(None) if k in axes else 0 for k in range(whole.ndim))])
        is_plain = table.shape == (length,) and np.array_equal(table, np.arange(length))
        found.append(Coordinate(axes, table, is_plain))
    return found


def varying_axes(gather: Gather) -> set[int]:
    """Return the axes of the result along which it does not just repeat one entry."""
    return {axis for c in coordinates(gather) for axis in c.axes}


def is_regular(gather: Gather) -> bool:
    """Return whether each index of the source is a fixed number, or an index of the result."""
    return all(c.is_plain or not c.axes for c in coordinates(gather))


def is_diagonal(gather: Gather) -> bool:
    """Return whether it takes the diagonal of a matrix."""
    axes = [c.axes for c in coordinates(gather) if c.is_plain]
    return len(axes) == 2 and axes[0] == axes[1]


def submatrix(gather: Gather) -> list[Coordinate]:
    """Return the rows and the columns, if it takes some of each from a matrix. Else []."""
    found = coordinates(gather) if len(gather.source) == len(gather.shape) == 2 else []
    is_grid = {c.axes for c in found if not c.is_plain} == {(0,), (1,)}
    return found if is_grid else []


def is_uniform(expr: Expr) -> bool:
    """Return whether it is one scalar, repeated."""
    outermost = (
        next((s for s in term.maps if not (isinstance(s, Scale) and s.at is None)), None)
        for term in expr.terms
    )
    return all(isinstance(step, Gather) and not np.ptp(step.index) for step in outermost)


def _is_one_leaf(group: list[Term]) -> bool:
    return all(term.leaf is group[0].leaf for term in group)


def _bracket_of(term: Term) -> object:
    """Return what the terms of one bracket have in common, or None for a term that stands alone."""
    match term.maps:
        case () | (Gather(source=()), *_):
            return None
        case (Scatter(Gather(source=())), *rest):  # two sums join only if they sum like things
            return term.maps[:2] if rest else (term.maps, abs(term.coef), type(term.leaf))
    return term.maps[:1]


def _without_repeats(term: Term) -> Term:
    """A sum along an axis over which its operand is merely repeated is a multiple of that."""
    match term.maps:
        case (Scatter(summed), Gather() as repeated, *rest):
            a, b, coef = summed.index, repeated.index, term.coef
            for axis, length in enumerate(a.shape):
                if not (np.ptp(a, axis).any() or np.ptp(b, axis).any()):
                    a, b, coef = np.take(a, [0], axis), np.take(b, [0], axis), coef * length
            maps = Scatter(Gather(a, summed.source)), Gather(b, repeated.source), *rest
            return Term(coef, maps, term.leaf)
    return term


def _one_axis_at_a_time(term: Term, classes: Indices | None) -> Term:
    """Split an outermost map that selects along an axis into that selection and the rest."""
    outer = term.maps[0] if term.maps else None
    gather = outer.gather if isinstance(outer, Scatter) else outer
    if not isinstance(gather, Gather) or (axis := _selected_axis(gather, classes)) is None:
        return term
    if outer is gather and submatrix(gather):
        return term
    c = coordinates(gather)[axis]
    take = Gather(np.take(positions(gather.source), c.table, axis), gather.source)
    at = list(np.unravel_index(gather.index, gather.source))
    at[axis] = np.indices(gather.shape)[c.axes[0]]
    rest = Gather(np.asarray(np.ravel_multi_index(tuple(at), take.shape)), take.shape)
    if rest.is_identity:
        return term
    maps = (Scatter(take), rest.adjoint()) if isinstance(outer, Scatter) else (rest, take)
    return term._replace(maps=(*maps, *term.maps[1:]))


def _selected_axis(gather: Gather, classes: Indices | None) -> int | None:
    """Return an axis of the source that one axis of the result selects from, with no other."""
    found = coordinates(gather) if len(gather.source) <= 2 else []
    used = [axis for c in found for axis in c.axes]
    selected = (
        k
        for k, c in enumerate(found)
        if len(c.axes) == 1
        and not c.is_plain
        and used.count(c.axes[0]) == 1
        and (classes is None or not np.array_equal(c.table, classes))
    )
    return next(selected, None)


def _is_take(gather: Gather, axis: int) -> bool:
    table = coordinates(gather)[axis].table
    return np.array_equal(gather.index, np.take(positions(gather.source), table, axis))


def _with_stack(found: list[Summand], expr: Expr) -> list[Summand]:
    """Join the parts that fill a vector from end to end, or a matrix line by line."""
    placed = {
        k: part.step.gather.index.ravel()
        for k, part in enumerate(found)
        if isinstance(part.step, Scatter) and sum(n != 1 for n in part.inner.shape) <= 1
    }
    if len(order := sorted(placed, key=lambda k: placed[k][0])) < 2:
        return found
    places, wanted = [placed[k] for k in order], positions(expr.shape)
    if sum(n != 1 for n in expr.shape) == 1:
        axis, fits = None, np.array_equal(np.concatenate(places), wanted.ravel())
    else:
        axis = int(places[1][0] == 1)
        is_even = len(set(map(len, places))) == 1
        fits = is_even and np.array_equal(np.stack(places, axis), wanted)
    if not fits:
        return found
    sign = float(np.sign(found[order[0]].coef))
    stack = Stacking(tuple(found[k].inner * (found[k].coef * sign) for k in order), axis)
    others = [part for k, part in enumerate(found) if k not in placed]
    return [*others[: min(order)], Summand(sign, stack, expr), *others[min(order) :]]


def _with_selections(found: list[Summand], classes: Indices | None) -> list[Summand]:
    """Name the selections, and join those of one operand: z[1:] − z[:-1] is Dz."""
    groups: dict[object, list[Summand]] = {}
    for k, part in enumerate(found):
        step, key = part.step, object()
        gather = step.gather if isinstance(step, Scatter) else step
        axis = _selected_axis(gather, classes) if isinstance(gather, Gather) else None
        if isinstance(gather, Gather) and axis is not None and _is_take(gather, axis):
            picks = ((1.0, coordinates(gather)[axis].table),)
            selection = Selection(picks, gather.source[axis], axis, step is not gather)
            part, key = part._replace(step=selection), (selection[1:], part.inner.terms)
        groups.setdefault(key if part.step is not step else k, []).append(part)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(group: list[Summand]) -> Summand:
    """The pick that starts latest comes first, with the factor 1, so that D is always the same."""
    steps = [(part.coef, part.step) for part in group if isinstance(part.step, Selection)]
    picks = sorted(((c, step.picks[0][1]) for c, step in steps), key=lambda p: p[1].tolist())[::-1]
    lead = picks[0][0]
    joined = steps[0][1]._replace(picks=tuple((coef / lead, table) for coef, table in picks))
    return Summand(lead, joined, group[0].inner)
