"""A wrong dual beside the derived one, on a few samples."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
from scipy.optimize import brentq

from svm_cvx.checks.kit.mistakes import Mistake, with_objective
from svm_cvx.checks.kit.trials import Sample, SolvedSide, differ, optimum
from svm_cvx.core.arrays import Array
from svm_cvx.modelling import Formulation, Statement
from svm_cvx.modelling.formulation import route_of
from svm_cvx.symbolic.duality import Derivation
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.expressions.writer import to_cvxpy

# One sample fixes the size of a mistake, and the others test it. Stop at this many that tell.
_ENOUGH_SAMPLES = 3

# Two optimal values match within this. It is loose because a mistake's size is itself estimated.
_MATCH_RTOL = 2e-5

# The size of a mistake is sought between this factor and its inverse, to this relative accuracy.
_LARGEST_SIZE = 1e3
_SIZE_RTOL = 1e-7


class Exhibit(NamedTuple):
    """The three problems of one sample, and the optimal values of the two duals."""

    y: Array  # ±1
    primal: Description
    derivation: Derivation
    written: Description  # the user's dual, negated if `is_negated`
    places: dict[str, str]  # how the user finds each constraint of `written`
    is_negated: bool  # whether it minimises where it should maximise, or the reverse
    reported: Callable[[float], float]  # as in `Statement`, for `written`
    derived_reported: Callable[[float], float]
    value: float
    right_value: float

    @classmethod
    def of(cls, sample: Sample, primal: SolvedSide, dual: SolvedSide) -> Exhibit:
        """Derive the right dual, and read the user's. Raises `InputError` if there is no rule."""
        problem = route_of(primal.formulation(sample)).problem
        written, places = _read(dual)
        # The hull dual is a minimum too, but says how its value gives the SVM's.
        is_negated = written.sign == problem.description.sign and dual.statement.reported is float
        if is_negated:
            written = replace(with_objective(written, -written.objective), sign=-written.sign)
        return cls(
            sample.signs,
            problem.description,
            problem.derivation(),
            written,
            places,
            is_negated,
            dual.statement.reported,
            primal.statement.reported,
            -dual.value if is_negated else dual.value,
            primal.value,
        )

    @property
    def derived(self) -> Description:
        return self.derivation.dual

    @property
    def disagrees(self) -> bool:
        return not match(self.value, self.right_value)

    @property
    def tells(self) -> bool:
        """Whether its value can tell one mistake from another."""
        return self.disagrees and is_telling(self.value)

    def solve_ours(self, problem: Description) -> float:
        """Return the optimal value of a problem made from the primal, or from the derived dual."""
        return _optimum(problem, self.derived_reported)

    def solve_theirs(self, problem: Description) -> float:
        """Return the optimal value of a problem made from the user's dual."""
        return _optimum(problem, self.reported)

    def value_with(self, mistake: Mistake, size: float = 1.0) -> float:
        """Return the optimal value of the derived dual with a mistake in it."""
        return self.solve_ours(mistake.made_in(self.derived, self.y, size))


def gathered(exhibits: Iterable[Exhibit]) -> list[Exhibit]:
    """Take as many as are needed, and put first those that tell most."""
    taken: list[Exhibit] = []
    for exhibit in exhibits:
        taken += [] if math.isnan(exhibit.value) or math.isnan(exhibit.right_value) else [exhibit]
        if sum(each.tells for each in taken) == _ENOUGH_SAMPLES:
            break
    return sorted(taken, key=lambda each: (not each.tells, not each.disagrees))


def explains(mistake: Mistake, exhibits: list[Exhibit]) -> bool:
    """Whether the derived dual, with this mistake, has the user's optimal value on every sample."""
    size = _size(mistake, exhibits) if mistake.has_size else 1.0
    return size is not None and all_match((e.value_with(mistake, size), e.value) for e in exhibits)


def match(first: float, second: float) -> bool:
    """Whether two optimal values were both found, and are equal."""
    found = not (math.isnan(first) or math.isnan(second))
    return found and not differ(first, second, _MATCH_RTOL)


def all_match(pairs: Iterable[tuple[float, float]]) -> bool:
    """Whether the first pair matches, and so does each other on which the solver did not fail."""
    rest = iter(pairs)
    return match(*next(rest)) and not any(differ(*pair, _MATCH_RTOL) for pair in rest)


def is_telling(value: float) -> bool:
    """Many mistakes give an optimal value of 0 or ±∞. Any other value points to one."""
    return math.isfinite(value) and not match(value, 0.0)


def _size(mistake: Mistake, exhibits: list[Exhibit]) -> float | None:
    """Find the size that gives the user's value on the first sample, if another can test it."""
    first = exhibits[0]

    def excess(log_size: float) -> float:
        value = first.value_with(mistake, math.exp(log_size))
        return math.atan((value - first.value) / abs(first.value))  # finite even at ±∞

    if sum(exhibit.tells for exhibit in exhibits) > 1:
        reach = math.log(_LARGEST_SIZE)
        with suppress(ValueError, RuntimeError):  # no change of sign, or the solver failed
            return math.exp(brentq(excess, -reach, reach, xtol=_SIZE_RTOL))
    return None


def _optimum(problem: Description, reported: Callable[[float], float]) -> float:
    statement = Statement(*to_cvxpy(problem), reported=reported)
    parts = statement.objective, *statement.constraints.values()
    return optimum(statement) if all(part.is_dcp() for part in parts) else math.nan


def _read(dual: SolvedSide) -> tuple[Description, dict[str, str]]:
    """Read the user's dual, with nonneg=True and bounds= as constraints that can be dropped."""
    objective, constraints = dual.statement[:2]
    is_list = isinstance(dual.original, cp.Problem)
    variables = cp.Problem(objective, list(constraints.values())).variables()
    plain = {id(x): cp.Variable(x.shape) for x in variables if x.domain and x.ndim < 2}

    def placed() -> Iterator[tuple[cp.Constraint, str]]:
        for k, (name, constraint) in enumerate(constraints.items()):
            yield constraint, f"the one at index {k} of your list" if is_list else repr(name)
        for x in variables:
            if id(x) in plain:
                yield from ((c, "a variable's own sign or bounds") for c in x.domain)

    copies = [(c.tree_copy(plain) if plain else c, place) for c, place in placed()]
    objective = type(objective)(objective.expr.tree_copy(plain)) if plain else objective
    problem = route_of(Formulation(None, objective, [c for c, _ in copies])).problem
    place_of = {id(c): place for c, place in copies}
    families = problem.written.families.items()
    return problem.description, {name: place_of[id(f.members[0])] for name, f in families}
