"""The blackboard's names for multipliers, and for the constraints of a dual."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, count

from svm_cvx.symbolic.expressions.description import Description

_MULTIPLIER_OF = {
    "margin": "alpha",
    "slack": "mu",
    "balance": "b",
    "total": "rho",
    "nonnegative": "eta",
    "box": "xi",
    "expansion": "zeta",
    "at_most_1": "w_plus",
    "at_least_minus_1": "w_minus",
    "positive_hull": "tau_plus",
    "negative_hull": "tau_minus",
}

# A variable is the multiplier of the dual's constraint that its stationarity leaves.
_CONSTRAINT_OF = {"b": "balance", "rho": "total", "xi": "box", "alpha": "margin"}

_SPARE_LETTERS = ("u", "v", "s", "t")


class Names:
    """Hands out names, each at most once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)

    def first_free(self, wanted: str, *others: str) -> str:
        """Return the first of the names that is free, or else the last with a number."""
        numbered = (f"{(wanted, *others)[-1]}_{k}" for k in count(2))
        name = next(name for name in chain([wanted], others, numbered) if name not in self.taken)
        self.taken.add(name)
        return name

    def letter(self, *wanted: str) -> str:
        """Return one of `wanted` if it is free, or else a spare letter."""
        return self.first_free(*wanted, *_SPARE_LETTERS, "u")


def multiplier_names(description: Description) -> tuple[dict[str, str], Names]:
    """Name each constraint's multiplier. Also return the register of the names now in use."""
    data = (step for term in description.walk() for step in term.maps)
    constants = (getattr(getattr(step, "datum", None), "name", "") for step in data)
    names = Names([*constants, *(unknown.name for unknown in description.variables)])
    found = {}
    for constraint in description.constraints:
        usual = getattr(constraint, "multiplier", "") or _starred(constraint.name, _MULTIPLIER_OF)
        own = f"lambda_{constraint.name}"
        found[constraint.name] = names.first_free(usual, own) if usual else names.first_free(own)
    return found, names


def stationarity_name(variable: str) -> str:
    """Name the constraint that stationarity in a variable leaves."""
    return _starred(variable, _CONSTRAINT_OF) or f"stationary_{variable}"


def condition_name(multiplier: str, kind: str) -> str:
    """Name a constraint on a multiplier, such as "box" for α ≤ C or "u_box" for u ≤ C."""
    stem = multiplier.removesuffix("_star")
    star = multiplier[len(stem) :]
    if stem == "alpha":
        return kind + star
    if (stem, kind) == ("xi", "nonnegative"):
        return "slack" + star
    return f"{multiplier.removeprefix('lambda_')}_{kind}"


def _starred(name: str, table: dict[str, str]) -> str:
    """Look a name up. If "margin" gives "alpha", then "margin_star" gives "alpha_star"."""
    stem = name.removesuffix("_star")
    return table[stem] + name[len(stem) :] if stem in table else ""
