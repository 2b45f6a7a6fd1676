"""Put terms that share their outermost map into one bracket, as a person would write them."""

from __future__ import annotations

import math
from typing import NamedTuple

from svm_cvx.symbolic.expressions.linear_maps import Gather, Map, Scale, Scatter
from svm_cvx.symbolic.expressions.terms import Expr, Leaf, Term


class Factored(NamedTuple):
    """coef·step(inner), or coef·leaf where there is no step."""

    coef: float
    step: Map | None
    inner: Expr
    leaf: Leaf


def factored(expr: Expr) -> list[Factored]:
    """Put terms with the same outermost map in one bracket: y ⊙ Xw + y ⊙ b is y ⊙ (Xw + b)."""
    groups: list[list[Term]] = []
    for term in expr.terms:
        if group := next((group for group in groups if _share_bracket(group[0], term)), None):
            group.append(term)
        else:
            groups.append([term])
    result = []
    for group in groups:
        coef, maps, leaf = group[0]
        if not maps:
            result.append(Factored(coef, None, Expr(expr.shape), leaf))
            continue
        if any(abs(term.coef) != abs(coef) for term in group):
            coef = math.copysign(1, coef)
        shape = expr.shape if isinstance(maps[0], Scale) else maps[0].adjoint().shape
        terms = tuple(Term(term.coef / coef, term.maps[1:], term.leaf) for term in group)
        result.append(Factored(coef, maps[0], Expr(shape, terms), None))
    return result


def _share_bracket(first: Term, second: Term) -> bool:
    if not first.maps or first.maps[:1] != second.maps[:1]:
        return False
    match first.maps[0]:
        case Gather(source=()):
            return False
        case Scatter():  # two sums stay separate, unless they are sums of like things
            alike = first.maps[1:2] == second.maps[1:2] and abs(first.coef) == abs(second.coef)
            return alike and (len(first.maps) > 1 or type(first.leaf) is type(second.leaf))
    return True
