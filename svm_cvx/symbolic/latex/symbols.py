"""Words, names and numbers in LaTeX."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from fractions import Fraction

_GREEK = {
    **{
        name: "\\" + name
        for name in """alpha beta gamma delta zeta eta theta kappa lambda mu nu xi pi rho sigma tau
        phi psi omega""".split()  # noqa: SIM905
    },
    "epsilon": r"\varepsilon",
}

_SUPERSCRIPTS = {"_star": "*", "_plus": "+", "_minus": "-"}

# Inside \text, MathJax and LaTeX disagree about escapes, so these are set outside it.
_ESCAPES = {
    **{character: "\\" + character for character in "_$%&#{}"},
    **{
        "\\": r"\backslash{}",
        "^": r"\hat{\phantom{x}}",
        "~": r"{\sim}",
        "<": r"{\lt}",
        ">": r"{\gt}",
    },
}


def text(words: str) -> str:
    """Typeset users' text as text."""
    pieces = re.split(r"([_$%&#{}\\^~<>])", " ".join(words.split()))
    return "".join(_ESCAPES.get(piece, rf"\text{{{piece}}}") for piece in pieces if piece)


def symbol(name: str, index: Iterable[str | None] = ()) -> str:
    """Typeset a name with its subscripts: "alpha_star" and ("i",) make α*ᵢ."""
    subscripts, superscript = [letter for letter in index if letter], ""
    for suffix, mark in _SUPERSCRIPTS.items():
        if name.endswith(suffix) and _letter(name.removesuffix(suffix)):
            name, superscript = name.removesuffix(suffix), "^" + mark
    stem, _, label = name.partition("_")
    if label.isdecimal() and _letter(stem):
        name, superscript = stem, f"^{{({label})}}"
    elif label and _letter(stem):
        owner = (stem != "lambda" and _letter(label)) or text(label)
        name, subscripts = stem, [",".join([owner, *subscripts])]
    return subscripted(_letter(name) or f"{{{text(name)}}}", subscripts) + superscript


def subscripted(base: str, index: Iterable[str | None]) -> str:
    """Put the letters of `index` below `base`."""
    letters = [letter for letter in index if letter]
    if not letters:
        return base
    if len(letters) == 1 and len(letters[0]) == 1:
        return f"{base}_{letters[0]}"
    plain = all(len(letter) == 1 and letter.isalpha() for letter in letters)
    return f"{base}_{{{('' if plain else ',').join(letters)}}}"


def number(value: float) -> str:
    """Typeset a number. A half, a quarter and any ratio with an endless decimal are fractions."""
    if value < 0:
        return "-" + number(-value)
    if math.isinf(value):
        return r"\infty"
    top, bottom = as_ratio(value)
    if bottom != 1:
        return rf"\tfrac{top}{bottom}" if max(top, bottom) < 10 else rf"\tfrac{{{top}}}{{{bottom}}}"
    return re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", f"{value + 0:.7g}")


def as_ratio(value: float) -> tuple[float, int]:
    """Return the numerator and denominator of a number that reads best as a fraction."""
    fraction = Fraction(value).limit_denominator(10_000) if math.isfinite(value) else Fraction(0)
    endless = float(f"{value:.7g}") != float(f"{value:.14g}")
    if math.isclose(fraction, value, rel_tol=1e-14) and (endless or value in (0.5, 0.25)):
        return fraction.numerator, fraction.denominator
    return value, 1


def _letter(name: str) -> str:
    return name if re.fullmatch("[A-Za-z]", name) else _GREEK.get(name, "")
