"""Name the mistake in a dual, without giving the right one.

We make each likely mistake in the derived dual, until one gives the user's optimal values on every
sample. Only optimal values are compared, so it does not matter how the user spelt the dual, or in
which variables.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from svm_cvx.checks.kit.evidence import Exhibit, all_match, explains, is_telling, match
from svm_cvx.checks.kit.mistakes import (
    Mistake,
    constraint_groups,
    mistakes,
    with_objective,
    without,
)
from svm_cvx.checks.kit.origins import origin, primal_constraint, why_extra
from svm_cvx.core.arrays import Array
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.expressions.terms import Expr

_IN_CONSTRAINT = {
    "missing": "A constraint is missing: the one that comes from {}.",
    "labels": "The labels y are forgotten, or out of place, in the constraint that comes from {}.",
    "direction": "A sign is wrong: an inequality points the wrong way. It comes from {}.",
    "relation": "An equality and an inequality are confused, in the constraint that comes from {}.",
    "sign": "A sign is wrong, in the constraint that comes from {}.",
    "bound": "A bound is wrong, in the constraint that comes from {}.",
}

_REDO = "Put the minimisers back into L, and collect its terms again."
_IN_OBJECTIVE = {
    "labels": f"The labels y are forgotten, or out of place, in the objective. {_REDO}",
    "sign": f"A sign is wrong in the objective. {_REDO}",
    "term": f"A term is missing from the objective. {_REDO}",
    "factor": f"A factor is wrong in the objective. {_REDO}",
}

# Two vectors w are equal within this, relatively. The solver gives w fewer digits than the optimum.
_W_RTOL = 1e-3


def hint_on_dual(exhibits: list[Exhibit]) -> str:
    """Return a hint on a dual whose optimal value is not the primal's."""
    if not exhibits:
        return "No dual can be derived from this primal. Work through the counterexample by hand."
    hints = []
    if (first := exhibits[0]).is_negated:
        own, other = ("minimum", "maximum")[:: first.primal.sign]
        hints.append(f"Your dual is negated: the dual of a {own} is a {other}.")
    if first.disagrees or not hints:
        hints.append(next(_explanations(exhibits), None) or _symptom(exhibits))
    return " Apart from that: ".join(hints)


def hint_on_w(true: Array, claimed: Array, relabelled: Array) -> str:
    """Return a hint on a formula for w. `relabelled` is what it gives with yᵢαᵢ for αᵢ."""

    def is_w(vector: Array) -> bool:
        return bool(np.linalg.norm(vector - true) <= _W_RTOL * np.linalg.norm(true))

    if is_w(relabelled):
        what = "the labels y are forgotten, or out of place"
    elif is_w(-claimed):
        what = "a sign is wrong"
    elif claimed @ true > 0 and is_w(claimed * np.linalg.norm(true) / np.linalg.norm(claimed)):
        what = "a factor is wrong, or a term that only changes the length of w is missing"
    else:
        what = "something is missing or wrong"
    return (
        f"The optimal values agree here, but in the formula for w {what}. Minimise L over w again, "
        "with every term and constraint that holds w."
    )


def _explanations(exhibits: list[Exhibit]) -> Iterator[str]:
    """Yield whatever accounts for the user's values. The most exact account comes first."""
    first = exhibits[0]
    candidates = mistakes(first.derived)
    yield from _forgotten_parts(exhibits)
    # A box that is too small may look like an extra constraint, so try the bounds before those.
    for mistake in candidates:
        if mistake.kind != "factor" and _is_made(mistake, exhibits):
            yield _words(mistake, first)
    yield from _extra_parts(exhibits)
    for mistake in candidates:
        if mistake.kind == "factor" and _is_made(mistake, exhibits):
            yield _words(mistake, first)
    for names in constraint_groups(first.derived):
        if _agree_without(names, lambda exhibit: exhibit.derived, exhibits):
            step = origin(first.derivation, names)
            yield f"A constraint is wrong: the one that comes from {step}."
    for c in first.primal.effective_constraints:
        theirs = _agree_without((c.name,), lambda exhibit: exhibit.primal, exhibits)
        if theirs and theirs[0] in first.places:
            yield (
                f"A constraint is extra: {first.places[theirs[0]]}. And a multiplier is missing, "
                f"that of {primal_constraint(c)}. A constraint of the primal does not carry over "
                "to the dual: it adds a term to L."
            )


def _is_made(mistake: Mistake, exhibits: list[Exhibit]) -> bool:
    """Whether the user made this mistake. A value of 0 or ±∞ needs more proof than a match."""
    if not explains(mistake, exhibits):
        return False
    is_unbounded = exhibits[0].primal.sign * exhibits[0].value == math.inf
    if exhibits[0].tells or mistake.kind == "missing" or (mistake.kind == "term" and is_unbounded):
        return True
    # The rest must match once the faulty constraint is dropped. But beside Σαᵢyᵢ = 0, both yᵢαᵢ ≥ 0
    # and αᵢ ≤ 0 leave only α = 0, so to tell those two apart we drop the equality instead.
    names = mistake.constraints
    equalities = [c.name for c in exhibits[0].derived.effective_constraints if c.relation == "=="]
    if mistake.kind == "labels" and names and equalities and names[0] not in equalities:
        names = (equalities[0],)
    return bool(
        names and _agree_without(names, lambda e: mistake.made_in(e.derived, e.y), exhibits)
    )


def _agree_without(
    names: tuple[str, ...], ours: Callable[[Exhibit], Description], exhibits: list[Exhibit]
) -> tuple[str, ...]:
    """Drop these constraints from our problem. Return those to drop from the user's to match."""
    values = [(e, e.solve_ours(without(ours(e), names))) for e in exhibits]
    values.sort(key=lambda pair: not (pair[0].disagrees and is_telling(pair[1])))
    for theirs in constraint_groups(exhibits[0].written) if is_telling(values[0][1]) else ():
        if all_match((e.solve_theirs(without(e.written, theirs)), value) for e, value in values):
            return theirs
    return ()


def _words(mistake: Mistake, first: Exhibit) -> str:
    if not mistake.constraints:
        return _IN_OBJECTIVE[mistake.kind]
    words = _IN_CONSTRAINT[mistake.kind].format(origin(first.derivation, mistake.constraints))
    if mistake.objective:
        return f"{words} The same goes for the objective."
    if mistake.kind == "missing" and len(first.places) >= len(first.derived.effective_constraints):
        return (
            f"{words} If you wrote it, it does nothing on these problems: check its bound, its "
            "direction, and whether it should be an equality."
        )
    return words


def _forgotten_parts(exhibits: list[Exhibit]) -> Iterator[str]:
    """The user may have the right dual of the primal without one of its constraints or terms."""
    first = exhibits[0]

    def is_dual_of(simpler: Callable[[Description], Description]) -> bool:
        return first.tells and all_match(
            (e.solve_ours(simpler(e.primal)), e.value) for e in exhibits
        )

    for c in first.primal.effective_constraints:
        if not c.attribute and is_dual_of(partial(without, names=[c.name])):
            yield f"A multiplier is missing: yours is the dual without {primal_constraint(c)}."
    for name, _ in first.primal.parts[1:]:
        if is_dual_of(partial(_without_part, name=name)):
            yield f"A term is missing from L: yours is the dual without the primal's term {name!r}."


def _extra_parts(exhibits: list[Exhibit]) -> Iterator[str]:
    """The user's dual may be right without one of its constraints or terms."""
    first = exhibits[0]

    def is_right(simpler: Callable[[Description], Description]) -> bool:
        return all_match((e.solve_theirs(simpler(e.written)), e.right_value) for e in exhibits)

    for names in constraint_groups(first.written):
        if names[0] in first.places and is_right(partial(without, names=names)):
            why = why_extra(first.derivation, first.written, names[0], first.y)
            yield f"A constraint is extra: {first.places[names[0]]}. {why}"
    for number in range(len(first.written.objective.terms)):
        if is_right(partial(_without_term, number=number)):
            yield f"A term of the objective is extra. {_REDO}"


def _without_part(problem: Description, name: str) -> Description:
    return with_objective(problem, Expr.sum((), (p for key, p in problem.parts if key != name)))


def _without_term(problem: Description, number: int) -> Description:
    terms = problem.objective.terms
    return with_objective(problem, Expr((), terms[:number] + terms[number + 1 :]))


def _symptom(exhibits: list[Exhibit]) -> str:
    """Say what the optimal values show, when no one mistake accounts for them."""
    sign = exhibits[0].primal.sign
    wrong = [exhibit for exhibit in exhibits if exhibit.disagrees]
    if not wrong:
        return "The optimal values are very close. Is a number rounded, or a small term added?"
    if all(match(exhibit.value, 0.0) for exhibit in exhibits):
        return (
            "Your optimum is always 0. Check that the objective has every term, each with its "
            "sign, and then whether your constraints allow anything but 0."
        )
    if all(sign * exhibit.value == -math.inf for exhibit in wrong):
        return (
            "Nothing meets all your constraints. Check the direction of each inequality, and the "
            "sign and size of each bound."
        )
    start = "No one slip accounts for your dual, so there may be several."
    if any(sign * exhibit.value > sign * exhibit.right_value for exhibit in wrong):
        return (
            f"{start} On some problems that we tried, its optimum passes the primal's, which weak "
            "duality forbids: it lacks a constraint, or its objective is not the minimum of L."
        )
    return (
        f"{start} Its optimum falls short of the primal's: it constrains too much, or lacks a "
        "multiplier, or its objective is not the minimum of L."
    )
