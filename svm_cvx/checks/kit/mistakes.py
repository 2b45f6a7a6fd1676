"""The mistakes that people make in a dual, each as a change to the derived one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Literal, NamedTuple

from svm_cvx.core.arrays import Array
from svm_cvx.symbolic.expressions.description import Constraint, Description, Relation
from svm_cvx.symbolic.expressions.linear_maps import Datum
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

Kind = Literal["missing", "labels", "direction", "relation", "sign", "term", "bound", "factor"]

# Changes a part of a problem, given the labels and the size of the mistake.
Change = Callable[[Expr, Array, float], Expr]


class Mistake(NamedTuple):
    """One mistake, which can be made in the derived dual of any sample."""

    kind: Kind
    constraints: tuple[str, ...] = ()  # those that it changes
    left: Change | None = None  # what it does to each side of them
    right: Change | None = None
    relation: Relation | None = None
    objective: Change | None = None

    @property
    def has_size(self) -> bool:
        """Whether it has a number in it, such as the 2 of α ≤ 2C, that is still to be found."""
        return self.kind in ("bound", "factor")

    def made_in(self, dual: Description, y: Array, size: float = 1.0) -> Description:
        """Return the dual with this mistake in it."""
        if self.kind == "missing":
            return without(dual, self.constraints)

        def changed(part: Expr, change: Change | None) -> Expr:
            return change(part, y, size) if change else part

        def wrong(c: Constraint) -> Constraint:
            left, right = changed(c.left, self.left), changed(c.right, self.right)
            return Constraint(c.name, left, self.relation or c.relation, right)

        constraints = (
            wrong(_variables_first(c)) if c.name in self.constraints else c
            for c in dual.effective_constraints
        )
        objective = changed(dual.objective, self.objective)
        return replace(with_objective(dual, objective), constraints=tuple(constraints))


def without(problem: Description, names: Collection[str]) -> Description:
    """Return the problem without these constraints."""
    kept = tuple(c for c in problem.constraints if c.name not in names)
    return replace(problem, constraints=kept)


def with_objective(problem: Description, objective: Expr) -> Description:
    """Return the problem with another objective."""
    return replace(problem, parts=(("", objective),), original=None)


def constraint_groups(dual: Description) -> list[tuple[str, ...]]:
    """Return each constraint alone, and then those that a person writes on one line.

    These are a constraint and its starred twin, as in a regression, and the two sides of |v| ≤ 1.
    """
    groups: dict[object, list[str]] = defaultdict(list)
    for c in dual.effective_constraints:
        groups[c.name.removesuffix("_star")].append(c.name)
        if c.right.terms:
            groups[c.left.terms].append(c.name)
    singles = [(c.name,) for c in dual.effective_constraints]
    return [*singles, *(tuple(names) for names in groups.values() if len(names) > 1)]


def mistakes(dual: Description) -> list[Mistake]:
    """Return the mistakes that could be made in this dual. Those with a size come last."""
    groups = constraint_groups(dual)
    found = [Mistake("missing", names) for names in groups]
    found += _in_labels(dual, groups)
    by_name = {c.name: _variables_first(c) for c in dual.effective_constraints}
    for names in groups:
        found += _in_constraints([by_name[name] for name in names])
    found += _in_objective(dual.objective)
    return sorted(found, key=lambda mistake: mistake.has_size)


def _variables_first(c: Constraint) -> Constraint:
    """A derived equality may read 0 = Σαᵢyᵢ, which fixes the sign of its multiplier."""
    is_turned = c.relation == "==" and c.left.is_constant
    return Constraint(c.name, c.right, "==", c.left) if is_turned else c


def _in_labels(dual: Description, groups: list[tuple[str, ...]]) -> Iterator[Mistake]:
    """Put yᵢαᵢ for αᵢ. Since yᵢ² = 1, that takes the labels out of a part that has them."""
    equalities = tuple(c.name for c in dual.effective_constraints if c.relation == "==")
    yield from (Mistake("labels", names, left=_relabelled) for names in groups)
    for numbers in _outer_terms(dual.objective):
        change = partial(_in_terms, numbers, _relabelled)
        yield Mistake("labels", objective=change)
        for name in equalities:  # who forgets the labels in one place often does in both
            yield Mistake("labels", (name,), left=_relabelled, objective=change)


def _in_constraints(group: list[Constraint]) -> Iterator[Mistake]:
    first, names = group[0], tuple(c.name for c in group)
    if first.relation == "==":
        yield Mistake("relation", names, relation="<=")
        yield Mistake("relation", names, relation=">=")
    else:
        yield Mistake("direction", names, relation="<=" if first.relation == ">=" else ">=")
        yield Mistake("relation", names, relation="==")
    if len(first.left.terms) > 1:
        for numbers in _outer_terms(first.left):
            yield Mistake("sign", names, left=partial(_in_terms, numbers, _negated))
    if not first.right.is_constant:  # a factor in |u| ≤ λ is one in the objective, where λ is
        return
    if first.right.terms:
        yield Mistake("sign", names, right=_negated)
        yield Mistake("bound", names, right=_scaled)
    else:  # no factor changes a bound of 0
        yield Mistake("bound", names, right=lambda zero, y, size: Expr.number(size, zero.shape))
        yield Mistake("bound", names, right=lambda zero, y, size: Expr.number(-size, zero.shape))


def _in_objective(objective: Expr) -> Iterator[Mistake]:
    yield Mistake("factor", objective=_scaled)
    # A wrong sign can equal a missing term, as εΣα − εΣα* is 0. The missing term is likelier.
    for numbers in _outer_terms(objective):
        yield Mistake("term", objective=partial(_in_terms, numbers, _dropped))
        yield Mistake("factor", objective=partial(_in_terms, numbers, _scaled))
    for numbers in _like_terms(objective):
        yield Mistake("sign", objective=partial(_in_terms, numbers, _negated))


def _like_terms(expr: Expr) -> list[frozenset[int]]:
    """Return each term alone, inside atoms too, and then the pairs such as εΣα and εΣα*.

    A term is given by its number in `expr.walk()`.
    """
    groups: dict[object, set[int]] = defaultdict(set)
    terms = list(expr.walk())
    for number, term in enumerate(terms):
        if isinstance(term.leaf, Variable):
            groups[abs(term.coef), term.maps].add(number)
    pairs = [frozenset(numbers) for numbers in groups.values() if len(numbers) > 1]
    return [*(frozenset([number]) for number in range(len(terms))), *pairs]


def _outer_terms(expr: Expr) -> list[frozenset[int]]:
    """Return those of `_like_terms` that are inside no atom."""
    outer = {k for k, term in enumerate(expr.walk()) if any(term is own for own in expr.terms)}
    return [numbers for numbers in _like_terms(expr) if numbers <= outer]


def _in_terms(numbers: frozenset[int], change: Change, whole: Expr, y: Array, size: float) -> Expr:
    """Make a change to the terms that have these numbers."""
    counter = count()

    def rebuilt(expr: Expr) -> Expr:
        parts = []
        for term in expr.terms:
            is_chosen = next(counter) in numbers
            if isinstance(atom := term.leaf, Atom):
                term = term._replace(leaf=replace(atom, args=tuple(map(rebuilt, atom.args))))
            part = Expr(expr.shape, (term,))
            parts.append(change(part, y, size) if is_chosen else part)
        return Expr.sum(expr.shape, parts)

    return rebuilt(whole)


def _relabelled(part: Expr, y: Array, size: float) -> Expr:
    labels = Expr.constant(Datum(y.shape, y))
    for leaf in {term.leaf for term in part.walk()}:
        if isinstance(leaf, Variable) and leaf.shape == y.shape:
            part = part.substitute(leaf, Expr.of(leaf) * labels)
    return part


def _scaled(part: Expr, y: Array, size: float) -> Expr:
    return part * size


def _negated(part: Expr, y: Array, size: float) -> Expr:
    return -part


def _dropped(part: Expr, y: Array, size: float) -> Expr:
    return Expr(part.shape)
