"""A family is the constraints that one line of a loop made, held as a single constraint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices, dense
from svm_cvx.symbolic.expressions.linear_maps import positions
from svm_cvx.symbolic.loops.variable_lists import VariableList


class Family(NamedTuple):
    """The caller's `members`, and the `constraint` that stands for them.

    Row i of `places` has the flat positions in `constraint` of the entries of member i. For
    cones, it has the number of the cone that member i is.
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
        shape = () if self.places.shape[1] == 1 else self.members[0].shape
        return np.ravel(multiplier)[self.places].reshape(len(self.members), *shape)

    def share_out(self) -> None:
        """Leave each member's part of the constraint's multiplier in its `dual_value`."""
        if not self.is_rewritten:
            return
        for j, ours in enumerate(
            self.constraint.dual_variables
        ):  # a cone has one for each argument
            if ours.value is not None:
                parts = np.ravel(ours.value)[self.places_in(ours)]
                for member, part in zip(self.members, parts, strict=True):
                    theirs = member.dual_variables[j]
                    theirs.save_value(part.reshape(theirs.shape)[()])

    def places_in(self, e: Any) -> Indices:
        """Return each member's flat positions in the constraint's `expr` or in an argument."""
        if e.size == self.places.size:
            return self.places
        return positions((len(self.members), e.size // len(self.members)))[self.places[:, 0]]

    def written_value(self, j: int | None = None) -> Array:
        """Return what the constraint's `expr`, or argument j, should be, from the members alone."""
        ours, *theirs = (
            c.expr if j is None else c.args[j] for c in (self.constraint, *self.members)
        )
        value = np.empty(ours.size)
        value[self.places_in(ours)] = [dense(e.value).ravel() for e in theirs]
        return value.reshape(ours.shape)


@dataclass(frozen=True, eq=False)
class Written:
    """What the caller wrote, where the problem that we read may have a vectorised copy."""

    objective: Any = None  # its expression; a derived dual has none
    families: Mapping[str, Family] = field(default_factory=dict)  # by the constraint's name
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
    def constraints(self) -> list[Any]:
        """All the caller's own constraints."""
        return [*(c for family in self.families.values() for c in family.members), *self.always_met]

    @property
    def leaves(self) -> list[Any]:
        """The CVXPY variables that `share_out` sets."""
        multipliers = [leaf for c in self.constraints for leaf in c.dual_variables]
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
