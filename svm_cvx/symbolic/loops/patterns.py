"""Find the expressions that differ only in their numbers and indices, as those of a loop do.

Such expressions have the same *pattern*, and are called *like*: X[0] @ w + xi[0] is like X[1] @ w +
xi[1].
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression

from svm_cvx.core.data.function import Scores
from svm_cvx.symbolic.expressions.affine_atoms import PICKS

# Fewer like terms or constraints than this were probably typed one by one, and read best that way.
SHORTEST_LOOP = 3


def arguments(e: Any) -> Any:
    """Return an atom's arguments. The problem inside a `partial_optimize` is left closed."""
    return [] if e.args and isinstance(e.args[0], cp.Problem) else e.args


def is_pick(e: Any) -> bool:
    """Return whether `e` indexes, reshapes, transposes or broadcasts its argument."""
    return type(e).__name__ in PICKS


def is_numbers(e: Any) -> bool:
    """Return whether `e` is a plain constant. A parameter is not, nor a constant that we named."""
    return type(e) is cp.Constant


def is_constant_term(e: Any) -> bool:
    """Return whether `e` is a plain constant, which CVXPY may have broadcast."""
    return is_numbers(e) or (is_pick(e) and is_numbers(e.args[0]))


def summands(e: Any) -> list[Any]:
    """Return the terms of a sum, or else the expression alone."""
    return list(e.args) if isinstance(e, AddExpression) else [e]


class Patterns:
    """Gives each pattern an integer id. Expressions with the same id can be stacked.

    Two variables, or two parameters, match if `leaf_key` gives them equal keys.
    """

    def __init__(self, leaf_key: Callable[[Any], object] = id) -> None:
        self._leaf_key = leaf_key
        self._numbers: dict[object, int] = {}
        self._seen: dict[int, tuple[int, Any]] = {}  # holds each expression, to keep its id in use

    def groups(self, parts: Iterable[Any]) -> list[list[int]]:
        """Return the positions of the expressions, or the constraints, that have each pattern."""
        found: dict[int, list[int]] = {}
        for position, part in enumerate(parts):
            found.setdefault(self.of(part), []).append(position)
        return list(found.values())

    def of(self, e: Any) -> int:
        """Return the number of the pattern of an expression or a constraint."""
        if id(e) not in self._seen:
            self._seen[id(e)] = self._number(e), e
        return self._seen[id(e)][0]

    def _number(self, e: Any) -> int:
        key: object
        if isinstance(e, Scores):
            key = Scores, e.function, e.shape
        elif is_numbers(e):
            key = cp.Constant, e.shape
        elif not arguments(e):
            key = self._leaf_key(e)
        elif isinstance(e, AddExpression):
            # CVXPY drops a term that is 0, so x + c[i] must have the pattern of x alone.
            terms = [arg for arg in e.args if not is_constant_term(arg)]
            if len(terms) == 1 and terms[0].shape == e.shape:
                return self.of(terms[0])
            key = AddExpression, e.shape, *map(self.of, terms)
        elif is_pick(e):
            key = "pick", e.shape, self.of(e.args[0])
        elif isinstance(e, cp.Constraint):
            key = type(e), getattr(e, "axis", None), *map(self.of, e.args)
        else:
            settings = tuple(map(_setting, e.get_data() or ()))
            key = type(e), e.shape, settings, *map(self.of, e.args)
        return self._numbers.setdefault(key, len(self._numbers))


def _setting(value: Any) -> Hashable:
    """Return a key for one of an atom's settings, such as an axis, a power or Huber's M."""
    if is_numbers(value) and value.size == 1:
        return float(value.value.item())
    is_plain = isinstance(value, Hashable) and not isinstance(value, cp.Expression)
    return value if is_plain else ("object", id(value))
