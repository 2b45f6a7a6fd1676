"""Group a problem's constraints in families, and vectorise its sums."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.symbolic.expressions.linear_maps import positions
from svm_cvx.symbolic.loops.families import Family
from svm_cvx.symbolic.loops.layout import is_transposed, on_grid, reshaped, transposed, unpromoted
from svm_cvx.symbolic.loops.order import in_order
from svm_cvx.symbolic.loops.rowwise import NotStackableError
from svm_cvx.symbolic.loops.spot_check import SpotCheck
from svm_cvx.symbolic.loops.stacking import Stacker
from svm_cvx.symbolic.loops.sums import Sums
from svm_cvx.symbolic.loops.variable_lists import Substitution, VariableList

# The constraints that hold entry by entry.
_COMPARISONS = cp.constraints.Inequality, cp.constraints.Equality, cp.NonNeg, cp.NonPos, cp.Zero


class Vectoriser:
    """Vectorises the parts of one problem, and keeps only what passes the spot check."""

    def __init__(self, sums: Sums, lists: Sequence[VariableList]) -> None:
        self._sums, self._check = sums, SpotCheck()
        self._substituted = Substitution(lists)

    def expression(self, e: Any) -> Any:
        """Return an objective's expression with its sums vectorised."""
        e = self._substituted(e)
        new = self._sums.vectorised(e)
        if new is e or new.is_convex() < e.is_convex() or new.is_concave() < e.is_concave():
            return e
        return new if self._check.agrees(new, [e], positions((1, e.size))) else e

    def families(self, constraints: Sequence[Any], shortest: Callable[[Any], int]) -> list[Family]:
        """Group constraints in families of at least `shortest(member)`. Any other stands alone."""
        copies = [self._substituted(constraint) for constraint in constraints]
        place = {id(copy): k for k, copy in enumerate(copies)}
        groups = ([copies[k] for k in group] for group in self._sums.patterns.groups(copies))
        found = [family for members in groups for family in self._grouped(members, shortest)]
        return [
            family._replace(members=[constraints[place[id(copy)]] for copy in family.members])
            for family in sorted(found, key=lambda family: place[id(family.members[0])])
        ]

    def _alone(self, constraint: Any) -> Family:
        """Return a family of one, with its sums vectorised."""
        places = positions((1, constraint.size))
        if type(constraint) in _COMPARISONS:
            args = [self._sums.vectorised(arg) for arg in constraint.args]
            if any(new is not old for new, old in zip(args, constraint.args, strict=True)):
                family = Family(type(constraint)(*args), [constraint], places)
                if self._is_sound(family):
                    return family
        return Family(constraint, [constraint], places)

    def _grouped(self, members: Sequence[Any], shortest: Callable[[Any], int]) -> Iterator[Family]:
        is_long = len(members) >= shortest(members[0])
        if is_long and not self._sums.were_typed(members):
            with suppress(NotStackableError):
                if self._is_sound(family := self._stacked(members)):
                    yield family
                    return
        yield from map(self._alone, members)

    def _stacked(self, members: Sequence[Any]) -> Family:
        if type(members[0]) not in _COMPARISONS:
            return self._cones(members)
        sides, order, grid = in_order(members, _sides, self._sums.data)
        places = positions(max(side.shape for side in sides))
        if any(map(is_transposed, sides)):  # a loop over columns, such as the classes in W
            sides, places = [transposed(side) for side in sides], positions(places.T.shape).T
        elif members[0].size == 1:
            sides = [on_grid(side, grid) for side in sides]
        constraint = type(members[0])(*map(self._sums.vectorised, sides))
        return Family(constraint, members, places.reshape(len(members), -1)[np.argsort(order)])

    def _cones(self, members: Sequence[Any]) -> Family:
        """Stack constraints that are one second-order or exponential cone each."""
        kind, args = type(members[0]), members[0].args
        if kind not in (cp.SOC, cp.ExpCone) or args[0].size > 1:
            raise NotStackableError
        rows, order, _ = in_order(members, _arguments, self._sums.data)
        t, x, *z = map(self._sums.vectorised, rows)
        cones = (
            cp.SOC(t, reshaped(x, (t.size, args[1].size)), axis=1)
            if kind is cp.SOC
            else kind(t, x, *z)
        )
        return Family(cones, members, np.c_[np.argsort(order)])

    def _is_sound(self, family: Family) -> bool:
        every = family.constraint, *family.members
        parts = ([c.expr] if type(c) in _COMPARISONS else c.args for c in every)
        return family.constraint.is_dcp() and all(
            self._check.agrees(ours, theirs, family.places_in(ours))
            for ours, *theirs in zip(*parts, strict=True)
        )


def _arguments(stacker: Stacker, members: Sequence[Any]) -> list[Any]:
    return [stacker.rows(column) for column in zip(*(c.args for c in members), strict=True)]


def _sides(stacker: Stacker, members: Sequence[Any]) -> list[Any]:
    """Stack each side of the comparisons. A side that is one scalar for all stays a scalar."""
    columns = zip(*(member.args for member in members), strict=True)
    rows = [stacker.rows(column, members[0].shape) for column in columns]
    sides = [unpromoted(side) for side in rows]
    return sides if any(side.ndim for side in sides) else rows
