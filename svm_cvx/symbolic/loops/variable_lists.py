"""Make one variable of those that a loop made, such as [cp.Variable() for i in range(n)]."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.symbolic.expressions.notation import own_name
from svm_cvx.symbolic.loops.layout import reshaped
from svm_cvx.symbolic.loops.patterns import SHORTEST_LOOP, Patterns

# The index at the end of a name that a loop made: "xi3", "xi_3", "xi[3]", "x_1_2" or "x(1, 2)".
_INDEX = re.compile(r"[\d\s_,()\[\]]*$")

# The only attributes that the members of a list may have.
_SIGNS = "nonneg", "nonpos"

# These atoms hold variables elsewhere than in their arguments.
_CLOSED_ATOMS = "PartialProblem", "perspective"


class VariableList(cp.Variable):  # type: ignore[misc]
    """A variable whose row i stands for `members[i]`."""

    def __init__(self, members: Sequence[Any]) -> None:
        self.members, first = members, members[0]
        shape = (len(members),) if first.size == 1 else (len(members), first.size)
        signs = {key: first.attributes[key] for key in _SIGNS}
        super().__init__(shape, name=_stem(first) or None, **signs)

    def share_out(self) -> None:
        """Leave each row of the value in its member."""
        if self.value is not None:
            for member, row in zip(self.members, self.value, strict=True):
                member.save_value(np.array(row).reshape(member.shape))


class Substitution:
    """Replaces each member of some lists by its row."""

    def __init__(self, lists: Sequence[VariableList]) -> None:
        # By the id of each expression seen: its replacement, and itself, to keep the id in use.
        self._done = {
            id(member): (reshaped(whole[i], member.shape), member)
            for whole in lists
            for i, member in enumerate(whole.members)
        }

    def __call__(self, e: Any) -> Any:
        """Return a copy of an expression or a constraint, or `e` itself if it has no member."""
        if not self._done or not isinstance(e, cp.Expression | cp.Constraint):
            return e
        if id(e) not in self._done:
            args = [self(arg) for arg in e.args]
            is_same = all(new is old for new, old in zip(args, e.args, strict=True))
            self._done[id(e)] = e if is_same else e.copy(args), e
        return self._done[id(e)][0]


def variable_lists(
    parts: Sequence[Any], is_a_list: Callable[[Sequence[Any]], bool]
) -> list[VariableList]:
    """Find the sets of variables that fill the same position in a loop's constraints or terms.

    An example is the xi[i] in each margin constraint. `is_a_list` accepts or rejects each set,
    since separate variables x, y and z can also do that, as in [x >= 0, y >= 0, z >= 0].
    """
    variables = {x.id: x for part in parts for x in part.variables()}
    kinds = {key: kind for key, x in variables.items() if (kind := _kind(x))}
    if len(kinds) - len(set(kinds.values())) < SHORTEST_LOOP - 1 or not all(
        map(_can_be_copied, parts)
    ):
        return []
    patterns = Patterns(lambda leaf: kinds.get(getattr(leaf, "id", 0), id(leaf)))
    sets: dict[int, set[int]] = {}  # the set that each variable is in, by its id
    for loop in _loops(parts, patterns):
        for column in zip(*(member.variables() for member in loop), strict=False):
            ids = {x.id for x in column if x.id in kinds and kinds[x.id] == kinds.get(column[0].id)}
            if len(ids) >= SHORTEST_LOOP:
                overlapping = {id(sets[key]): sets[key] for key in ids if key in sets}
                ids = ids.union(*overlapping.values())
                sets |= dict.fromkeys(ids, ids)
    distinct = {id(ids): ids for ids in sets.values()}.values()
    found = ([variables[key] for key in sorted(ids)] for ids in distinct)
    return [VariableList(members) for members in found if is_a_list(members)]


def _loops(parts: Sequence[Any], patterns: Patterns) -> Iterator[list[Any]]:
    """Yield each group of like parts, and of like arguments of an atom inside them."""
    for group in patterns.groups(parts):
        if len(group) >= SHORTEST_LOOP:
            yield [parts[k] for k in group]
        for k in group:
            yield from _loops(parts[k].args, patterns)


def _can_be_copied(e: Any) -> bool:
    """Return whether every variable of `e` is reached by its arguments, and so can be replaced."""
    return type(e).__name__ not in _CLOSED_ATOMS and all(map(_can_be_copied, e.args))


def _kind(x: Any) -> tuple[Any, ...] | None:
    """Return what the members of a list have in common, or None if `x` cannot be in one."""
    given = tuple(
        key for key, value in x.attributes.items() if value is not None and value is not False
    )
    is_plain = type(x) is cp.Variable and x.size > 0 and set(given) <= set(_SIGNS)
    return (x.shape, given, _stem(x)) if is_plain else None


def _stem(x: Any) -> str:
    return _INDEX.sub("", own_name(x))
