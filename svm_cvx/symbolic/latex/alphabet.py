"""The letters in use, so that no two things in a problem look alike."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count

from svm_cvx.symbolic.expressions.terms import Variable
from svm_cvx.symbolic.latex.layout import width
from svm_cvx.symbolic.latex.symbols import sentence, symbol, text

# A name that is wider than this many ems gives way to a letter.
_WIDEST_NAME = 8.0


class Alphabet:
    """Gives each thing a fixed letter. `definitions` explains those used since `begin`."""

    def __init__(self) -> None:
        self.names: dict[Hashable, str] = {}  # a variable's key is its own name
        self.taken: set[str] = set()  # as typeset
        self.definitions: dict[str, None] = {}

    def begin(self) -> None:
        """Start a new display."""
        self.definitions = {}

    def variable(self, x: Variable | str, index: Iterable[str | None] = ()) -> str:
        """Return a variable, or an entry of it."""
        if isinstance(x, str):
            return symbol(self._given(x, x), index)
        return symbol(self._given(x.name, capital_for_matrix(x.name, x.shape)), index)

    def new_variable(self, thing: Hashable, choices: Sequence[str]) -> str:
        """Return the name of a variable that only the display has."""
        name = self._chosen(thing, choices)
        self.names[f" {name}"] = name  # no user's variable has a name that starts with a space
        return f" {name}"

    def letter(self, thing: Hashable, choices: Sequence[str]) -> str:
        """Return the letter of a thing: when it is first met, the first free one of `choices`."""
        return symbol(self._chosen(thing, choices, joint=""))

    def _chosen(self, thing: Hashable, choices: Sequence[str], joint: str = "_") -> str:
        if thing not in self.names:
            numbered = (f"{choices[0]}{joint}{k}" for k in count(2))
            name = next(x for x in chain(choices, numbered) if symbol(x) not in self.taken)
            self.names[thing] = name
            self.taken.add(symbol(name))
        return self.names[thing]

    def _given(self, thing: Hashable, name: str) -> str:
        """Return a name as it was given, unless it is too long, or looks like another's."""
        if name.startswith("slope_in_"):  # the multiplier of a square
            return self._chosen(thing, "pqr")
        if width(symbol(name)) <= _WIDEST_NAME:
            return self._chosen(thing, [name, name + "'", name + "''"])
        is_multiplier = name.startswith("lambda_")
        short = self._chosen(thing, ["lambda"] if is_multiplier else "zpqh")
        words = "$ is the multiplier of $" if is_multiplier else "$ stands for $"
        meaning = name.removeprefix("lambda_").replace("_", " ") if is_multiplier else name
        self._define(sentence(words, symbol(short), text(meaning)))
        return short

    def _define(self, line: str) -> None:
        if line:
            self.definitions[line] = None


def capital_for_matrix(name: str, shape: tuple[int, ...]) -> str:
    """A multiplier that we would call u or λ is U or Λ if it is a matrix."""
    is_matrix = sum(length != 1 for length in shape) > 1
    return name.capitalize() if is_matrix and re.fullmatch(r"([uv]|lambda)(_\d+)?", name) else name
