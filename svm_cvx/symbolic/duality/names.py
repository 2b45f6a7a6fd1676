"""The blackboard's names for multipliers, and for the constraints of a dual."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, count

from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import MatMul, Points, Scale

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

# The name of the dual constraint that comes from ∂L/∂x = 0, for each x: b gives Σαᵢyᵢ = 0, which is
# called "balance". The multiplier of that constraint is x again.
_CONSTRAINT_OF = {"b": "balance", "rho": "total", "xi": "box", "alpha": "margin"}

_SPARE_LETTERS = ("u", "v", "s", "t")

# The constraints of a list are numbered, and a number says nothing about a multiplier. Theirs take
# these letters in turn: λ for an inequality and ν for an equality, as in Boyd and Vandenberghe.
_NUMBERED = re.compile(r"constraints? \d.*")
_FOR_INEQUALITIES = ("lambda", "mu", "eta", "theta", "kappa", "sigma", "omega")
_FOR_EQUALITIES = ("nu", "pi", "zeta", "psi")

# How programs spell two Greek letters, since `lambda` is a keyword of Python.
_SPELLINGS = dict.fromkeys(["lam", "lamb", "lambd", "lamda", "lmbd", "lmbda"], "lambda")
_SPELLINGS["eps"] = "epsilon"
_GREEK_LETTER = r"GREEK (SMALL|CAPITAL) LETTER (\w+)"  # as Unicode names one


class Names:
    """Hands out names, each at most once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._numbers: dict[str, Iterator[int]] = {}  # the next to try after each name

    def first_free(self, wanted: str, *others: str) -> str:
        """Return the first of the names that is free, or else the last with a number."""
        last = (wanted, *others)[-1]
        numbered = (f"{last}_{k}" for k in self._numbers.setdefault(last, count(2)))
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
    names = Names([*constants, *(x.name for x in description.variables)])
    printed = {spelled_out(name) for name in names.taken}
    is_svm = any(map(_is_margin, description.effective_constraints))
    is_lone = len(description.constraints) == 1
    found = {}
    for constraint in description.constraints:
        usual = getattr(constraint, "multiplier", "") or _starred(constraint.name, _MULTIPLIER_OF)
        own = f"lambda_{constraint.name}"
        if not usual and is_numbered(constraint.name):
            letters = (x for x in _letters_for(constraint, is_svm, is_lone) if x not in printed)
            found[constraint.name] = names.first_free(
                *letters, "lambda_" + constraint.name.split()[1]
            )
        else:
            found[constraint.name] = names.first_free(usual or own, own)
    return found, names


def spelled_out(name: str) -> str:
    """Return a name with its Greek letter spelt in full: "lam_1" and "λ_1" are "lambda_1"."""
    stem, bar, label = (name.strip("_") or name).partition("_")
    if len(stem) == 1 and (greek := re.fullmatch(_GREEK_LETTER, unicodedata.name(stem, ""))):
        stem = _SPELLINGS.get(greek[2].lower(), greek[2].lower())
        stem = stem if greek[1] == "SMALL" else stem.capitalize()
    return _SPELLINGS.get(stem, stem) + bar + label


def is_numbered(constraint: str) -> bool:
    """Return whether a constraint's name only gives its place in a list."""
    return bool(_NUMBERED.fullmatch(constraint))


def is_ours(constraint: str) -> bool:
    """Return whether a built-in formulation has a constraint of this name."""
    return bool(_starred(constraint, _MULTIPLIER_OF))


def _letters_for(constraint: object, is_svm: bool, is_lone: bool) -> tuple[str, ...]:
    """Return the letters for a numbered constraint's multiplier, the most fitting first."""
    if not isinstance(constraint, Constraint):  # a cone
        return _FOR_INEQUALITIES
    if constraint.relation == "==":
        return ("lambda",) * is_lone + _FOR_EQUALITIES
    if _is_margin(constraint):
        return "alpha", "alpha_star", *_FOR_INEQUALITIES
    return ("mu",) * (is_svm and constraint.left.bare is not None) + _FOR_INEQUALITIES


def _is_margin(constraint: Constraint) -> bool:
    """Whether it bounds wᵀφ(xᵢ), or a distance to xᵢ, for the points in X."""
    steps = [step for term in constraint.expr.walk() for step in term.maps]
    matrices = [step.matrix for step in steps if isinstance(step, MatMul) and not step.transposed]
    matrices += [step.datum for step in steps if isinstance(step, Scale)]
    has_points = any(isinstance(matrix, Points) or matrix.name == "X" for matrix in matrices)
    return has_points and math.prod(constraint.expr.shape) > 1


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
    """Look a name up. "margin_star" gives "alpha_star", and "margin 2" gives "alpha_2"."""
    stem, mark = re.fullmatch(r"(.*?)(_star| \d+|)", name, re.DOTALL).groups()  # type: ignore[union-attr]
    return table[stem] + mark.replace(" ", "_") if stem in table else ""
