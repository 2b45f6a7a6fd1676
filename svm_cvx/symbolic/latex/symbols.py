"""Words, names and numbers in LaTeX: plain ASCII, which pdflatex and MathJax read alike."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

from svm_cvx.symbolic.duality.names import spelled_out

_GREEK = {
    name: "\\" + name
    for name in """alpha beta gamma delta zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi
    Omega""".split()  # noqa: SIM905
} | {"epsilon": r"\varepsilon"}

_SUPERSCRIPTS = {"_star": "*", "_plus": "+", "_minus": "-"}

# Inside \text, MathJax and LaTeX disagree about these characters, so they are set outside it.
_ESCAPES = {character: "\\" + character for character in "_$%&#{}"} | {
    "\\": r"\backslash{}",
    "^": r"\hat{\phantom{x}}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
    "|": r"{\vert}",
    '"': "{}''{}",
    "≤": r"{\le}",
    "≥": r"{\ge}",
}

# By the name that Unicode gives the accent.
_ACCENTS = {"ACUTE": "acute", "GRAVE": "grave", "CIRCUMFLEX": "hat", "DIAERESIS": "ddot"}
_ACCENTS |= {"TILDE": "tilde", "CARON": "check", "MACRON": "bar"}


def text(words: str) -> str:
    """Typeset users' text as text. A character that LaTeX lacks is shown as its code point."""
    plain = unicodedata.normalize("NFKC", " ".join(words.split()))
    pieces = re.split(r"([_$%&#{}\\^~<>|\"]|[^ -~])", plain)
    return "".join(
        _special(piece) if k % 2 else rf"\text{{{piece}}}"
        for k, piece in enumerate(pieces)
        if piece
    )


def sentence(words: str, *formulas: str) -> str:
    """Typeset our own words, with a formula in the place of each $."""
    pieces = iter(formulas)
    parts = (next(pieces) if part == "$" else text(part) for part in re.split(r"(\$)", words))
    joined = r" \ ".join(filter(None, parts))
    return re.sub(r" \\ (?=\\text{[,.:;])", "", joined)


def merged_text(source: str) -> str:
    """Join pieces of text that follow each other, with or without a space between them."""
    pair = re.compile(r"(\\text{[^{}]*)} *(?:\\( ) *)?\\text{")
    while pair.search(source):
        source = pair.sub(r"\1\2", source)
    return source


def symbol(name: str, index: Iterable[str | None] = ()) -> str:
    """Typeset a name with its subscripts: "alpha_star" and ("i",) make α*ᵢ.

    "x1" is x₁, and "x_1" is x⁽¹⁾, which cannot be mistaken for an entry of x.
    """
    subscripts, above = [letter for letter in index if letter], [r"\prime"] * name.count("'")
    name = spelled_out(name.replace("'", ""))
    for suffix, mark in _SUPERSCRIPTS.items():
        if name.endswith(suffix) and letter(name.partition("_")[0]):
            name, above = name.removesuffix(suffix), [mark, *above]
    stem, _, label = name.partition("_")
    if label.isdecimal() and letter(stem):
        name, above = stem, [f"({label})", *above]
    elif label and letter(stem):
        owner = (stem != "lambda" and letter(label)) or text(label.replace("_", " "))
        name, subscripts = stem, [",".join([owner, *subscripts])]
    elif (numbered := re.fullmatch(r"(\D+)([0-9]+)", name)) and letter(numbered[1]):
        name, subscripts = numbered[1], [numbered[2], *subscripts]
    mark = "".join(above)
    superscript = f"^{{{mark}}}" if len(mark) > 1 else f"^{mark}" * len(mark)
    return subscripted(letter(name) or f"{{{text(name)}}}", subscripts) + superscript


def letter(name: str) -> str:
    """Return the Latin or Greek letter of this name, or "" if it is none."""
    return name if re.fullmatch("[A-Za-z]", name) else _GREEK.get(spelled_out(name), "")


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
    """Typeset a number. ½, ¼, 1/16 and any ratio with an endless decimal are fractions."""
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
    is_reciprocal = fraction.numerator == 1 and (
        value in (0.5, 0.25) or float(f"{value:.2g}") != value
    )
    if math.isclose(fraction, value, rel_tol=1e-14) and (endless or is_reciprocal):
        return fraction.numerator, fraction.denominator
    return value, 1


def _special(character: str) -> str:
    if escaped := _ESCAPES.get(character) or letter(character):
        return f"{{{escaped}}}" if escaped[-1].isalpha() else escaped
    base, *marks = list(unicodedata.normalize("NFD", character))
    accents = [_ACCENTS.get(unicodedata.name(mark, "? ?").split()[1]) for mark in marks]
    if base.isascii() and len(accents) == 1 and accents[0]:
        return rf"\{accents[0]}{{\text{{{base}}}}}"
    return rf"\text{{[U+{ord(character):04X}]}}"
