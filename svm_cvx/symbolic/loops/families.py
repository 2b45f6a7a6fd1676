"""A family is the constraints that one line of a loop made, held as a single constraint."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array, Indices, dense
from svm_cvx.symbolic.expressions.linear_maps import positions
from svm_cvx.symbolic.loops.layout import is_transposed, on_grid, transposed, unpromoted
from svm_cvx.symbolic.loops.order import in_order
from svm_cvx.symbolic.loops.spot_check import SpotCheck
from svm_cvx.symbolic.loops.stacking import NotStackableError, Stacker
from svm_cvx.symbolic.loops.sums import Sums
from svm_cvx.symbolic.loops.variable_lists import Substitution, VariableList

# The constraints that hold entry by entry.
_COMPARISONS = cp.constraints.Inequality, cp.constraints.Equality, cp.NonNeg, cp.NonPos, cp.Zero


class Family(NamedTuple):
    """The caller's `members`, and the `constraint` that stands for them.

    Row i of `places` has the flat positions in `constraint` of the entries of member i.
    """

    constraint: Any
    members: Sequence[Any]
    places: Indices

    @property
    def is_rewritten(self) -> bool:
        return self.constraint is not self.members[0]

    def by_member(self, multiplier: Array) -> Array:
        """Return the multipliers in the order in which the members were listed."""
        if len(self.members) == 1:
            return multiplier
        shape = () if self.members[0].size == 1 else self.members[0].shape
        return np.ravel(multiplier)[self.places].reshape(len(self.members), *shape)

    def share_out(self) -> None:
        """Leave each member's part of the constraint's multiplier in its `dual_value`."""
        if not self.is_rewritten:
            return
        if len(self.members) == 1:  # it may be a cone, which has a multiplier for each argument
            pairs = zip(self.members[0].dual_variables, self.constraint.dual_variables, strict=True)
            for theirs, ours in pairs:
                theirs.save_value(ours.value)
        elif self.constraint.dual_value is not None:
            parts = np.ravel(self.constraint.dual_value)[self.places]
            for member, part in zip(self.members, parts, strict=True):
                member.dual_variables[0].save_value(part.reshape(member.shape)[()])

    def written_value(self) -> Array:
        """Return what `constraint.expr.value` should be, from the members alone."""
        value = np.empty(self.places.size)
        value[self.places] = [dense(member.expr.value).ravel() for member in self.members]
        return value.reshape(self.constraint.shape)


class Written(NamedTuple):
    """What the caller wrote, where the problem that we read may have a vectorised copy."""

    objective: Any = None  # its expression
    families: Mapping[str, Family] = MappingProxyType({})  # by the constraint's name
    always_met: Sequence[Any] = ()  # constraints such as 0 ≤ 1, which the problem leaves out
    lists: Sequence[VariableList] = ()
    unused: Sequence[Any] = ()  # variables such as the z of 0 * z, for which any value will do

    def plus(
        self, terms: Mapping[str, Any], families: Mapping[str, Family], always_met: Sequence[Any]
    ) -> Written:
        """Return it with a variant's additions."""
        objective = None if self.objective is None else sum(terms.values(), self.objective)
        families = {**self.families, **families}
        return Written(objective, families, [*self.always_met, *always_met], self.lists)

    @property
    def leaves(self) -> list[Any]:
        """The CVXPY variables that `share_out` sets."""
        members = [c for family in self.families.values() for c in family.members]
        multipliers = [leaf for c in (*members, *self.always_met) for leaf in c.dual_variables]
        return [*multipliers, *self.unused, *(x for whole in self.lists for x in whole.members)]

    def share_out(self) -> None:
        """Copy values and multipliers from the vectorised objects into the caller's own."""
        for family in self.families.values():
            family.share_out()
        for x in self.unused:
            x.save_value(nearest_to_zero(x))
        for whole in self.lists:
            whole.share_out()
        for leaf in (leaf for c in self.always_met for leaf in c.dual_variables):
            leaf.save_value(np.zeros(leaf.shape)[()])


def nearest_to_zero(x: Any) -> Array:
    """Return the value nearest to 0 that a variable's attributes, such as its bounds, allow."""
    return dense(x.project(np.zeros(x.shape)))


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
        if is_long and type(members[0]) in _COMPARISONS and not self._sums.were_typed(members):
            with suppress(NotStackableError):
                if self._is_sound(family := self._stacked(members)):
                    yield family
                    return
        yield from map(self._alone, members)

    def _stacked(self, members: Sequence[Any]) -> Family:
        sides, order, grid = in_order(members, _sides, self._sums.data)
        places = positions(max(side.shape for side in sides))
        if any(map(is_transposed, sides)):  # a loop over columns, such as the classes in W
            sides, places = [transposed(side) for side in sides], positions(places.T.shape).T
        elif members[0].size == 1:
            sides = [on_grid(side, grid) for side in sides]
        constraint = type(members[0])(*map(self._sums.vectorised, sides))
        return Family(constraint, members, places.reshape(len(members), -1)[np.argsort(order)])

    def _is_sound(self, family: Family) -> bool:
        originals = [member.expr for member in family.members]
        is_convex = family.constraint.is_dcp()
        return is_convex and self._check.agrees(family.constraint.expr, originals, family.places)


def _sides(stacker: Stacker, members: Sequence[Any]) -> list[Any]:
    """Stack each side of the comparisons. A side that is one scalar for all stays a scalar."""
    columns = zip(*(member.args for member in members), strict=True)
    rows = [stacker.rows(column, members[0].shape) for column in columns]
    sides = [unpromoted(side) for side in rows]
    return sides if any(side.ndim for side in sides) else rows
