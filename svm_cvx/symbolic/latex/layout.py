r"""Set formulas in lines that fit a page.

Neither LaTeX nor MathJax breaks a displayed formula, so we estimate its width and break it here.
Brackets are sized with \big and \Big, never \left and \right, so a line may end inside them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.latex.symbols import merged_text

# Widths are in ems. In a window of 1024 px, a JupyterLab cell holds 32.7 (592 px, at 18.1 px to the
# em), and a line of 6.5 inches holds 40 at 12 pt. One is kept for the indent in a derivation.
LINE = 31.5

# What cannot be broken, such as a fraction, is written in another way if it is wider than this.
UNBREAKABLE = 18.0

# A title that is wider than this stands above its lines, not beside them.
WIDEST_TITLE = 6.5

_TOKEN = re.compile(r"\\text{[^{}]*}|\\(?:begin|end){\w+}|\\[A-Za-z]+|\\.|.", re.DOTALL)
_RELATIONS = {"=", "<", ">", r"\le", r"\ge", r"\ne", r"\in", r"\approx", r"\succeq", r"\preceq"}
_OPERATORS = {"+", "-", r"\odot", r"\times"}
_OPENING = {"(", "[", r"\{", r"\lVert", r"\lvert", r"\langle"}
_CLOSING = {")", "]", r"\}", r"\rVert", r"\rvert", r"\rangle"}
_WITH_LIMITS = {r"\sum", r"\max", r"\min", r"\inf", r"\sup"}

# In Computer Modern, with the space that TeX puts round each.
_WIDTHS = {
    **dict.fromkeys(_RELATIONS, 1.34),
    **dict.fromkeys(_OPERATORS, 1.23),
    **dict.fromkeys(_OPENING | _CLOSING | {r"\,", r"\ ", r"\cdot", "i", "j", "l", "t"}, 0.42),
    **dict.fromkeys([r"\max", r"\min", r"\exp", r"\log", r"\det", r"\inf", r"\sup"], 2.0),
    **dict.fromkeys(["m", "w", r"\top", r"\sqrt", r"\infty", r"\quad"], 0.95),
    **dict.fromkeys([" ", "\n", "&", r"\mathbf", r"\mathbb", r"\mathcal", r"\mathrm"], 0.0),
    **dict.fromkeys([r"\mathop", r"\nolimits", r"\underbrace"], 0.1),
    **{r"\sum": 1.7, r"\dots": 1.4, r"\qquad": 2.0, r"\big": 0.08, r"\Big": 0.22, ",": 0.45},
}
_SCRIPT = 0.75  # the size of a subscript


class Line(NamedTuple):
    """A formula, and what is said about it on its right."""

    formula: str
    label: str = ""


def width(source: str) -> float:
    """Return an estimate of the width of a formula, which errs on the wide side."""
    return _group_width(iter(_TOKEN.findall(source)))


def aligned(groups: Mapping[str, Sequence[Line | str]], gap: str = r"\quad") -> Typeset:
    """Set each group's lines in one column, with its title beside the first or above it."""
    shown = {
        title: [Line(line) if isinstance(line, str) else line for line in group]
        for title, group in groups.items()
        if group
    }
    indent = max(map(width, shown), default=0) + 1
    if is_above := indent - 1 > WIDEST_TITLE:
        indent = 1
    lines = [line for group in shown.values() for line in group]
    labels = max((width(line.label) + 2 for line in lines if line.label), default=0)
    in_column = all(indent + width(line.formula) + labels <= LINE for line in lines)
    rows = []
    for title, group in shown.items():
        pieces = [
            piece
            for formula, label in group
            for piece in (
                [f"{formula} && {label}" if label else formula]
                if in_column
                else broken(rf"{formula} \qquad {label}" if label else formula, LINE - indent)
            )
        ]
        if is_above:
            rows += [f"& {title}", *(rf"& \quad {piece}" for piece in pieces)]
        else:
            rows += [f"{title} {gap} & {pieces[0]}", *(f"& {piece}" for piece in pieces[1:])]
    return environment(rows)


def environment(rows: Sequence[str]) -> Typeset:
    """Return the rows as one formula."""
    body = " \\\\\n".join(rows).replace(
        "& -", "& {-}"
    )  # there, TeX would take it for a subtraction
    return Typeset("\\begin{aligned}\n" + body + "\n\\end{aligned}")


def broken(source: str, room: float) -> list[str]:
    """Break a formula into lines, each at the best place that leaves it not nearly empty."""
    if width(source) <= room:
        return [source]
    words, start = list(_words(source)), 0
    lines: list[str] = []
    while start < len(words):
        filled, end, least = 2.0 * bool(lines), start + 1, float("inf")
        for k in range(start, len(words)):
            filled += words[k].width
            if filled > room:
                break
            if k + 1 == len(words):
                end = k + 1
            elif (cost := words[k + 1].cost + 100 * (filled < room / 5)) <= least:
                end, least = k + 1, cost
        line = " ".join(word.source for word in words[start:end])
        line = re.sub(r"( ?\\q?quad| \\ )+$", "", line)
        line = re.sub(r"^(\\q?quad |\\ +)+", "", line) if lines else line
        indent = r"\qquad " if source.startswith(r"\quad") else r"\quad "
        indent += "{} " * (line[:2] in ("+ ", "- "))
        lines.append(indent * bool(lines) + merged_text(line))
        start = end
    return lines


class _Word(NamedTuple):
    source: str
    width: float
    cost: float  # of a break before it


def _words(source: str) -> Iterator[_Word]:
    """Split a formula at the spaces outside braces, and its text between words."""
    depth = braces = 0
    word: list[str] = []
    last, cost = "", 0.0
    for token in [*_split_text(source), " "]:
        if token == " " and not braces:
            if word:
                yield _Word("".join(word), width("".join(word)), cost)
            word = []
            continue
        if not word:
            cost = 3 * depth + _cost(last, token)
        word.append(token)
        braces += _nesting(token)
        depth += 0 if braces else (token in _OPENING) - (token in _CLOSING)
        last = token


def _split_text(source: str) -> Iterator[str]:
    braces = 0
    for token in _TOKEN.findall(source):
        braces += _nesting(token)
        if braces or not token.startswith(r"\text{"):
            yield token
            continue
        words = (re.findall(".{1,12}", word) or [""] for word in token[6:-1].split(" "))
        spaced = r" \  ".join(" ".join(rf"\text{{{part}}}" for part in word) for word in words)
        yield from _TOKEN.findall(f" {spaced}")


def _nesting(token: str) -> int:
    return (token == "{" or token[:6] == r"\begin") - (token == "}" or token[:4] == r"\end")


def _cost(before: str, after: str) -> float:
    """Break before a label or in a list, else at a relation, then in a sum, last in a product."""
    if after == r"\qquad" or before == r"\quad":
        return 0
    if after in _RELATIONS or after == r"\ ":
        return 1
    if after in _OPERATORS or before == ",":
        return 2
    return 30 if before in _RELATIONS | _OPERATORS | _OPENING or after in _CLOSING else 15


def _group_width(tokens: Iterator[str]) -> float:
    """Add up the widths as far as the brace that closes the group."""
    widest = total = covered = 0.0  # the last: what a script stands above or below
    for token in tokens:
        if token == "}" or token.startswith(r"\end"):
            break
        if token == "\\\\":
            widest, total = max(widest, total), 0
        elif token in ("_", "^"):
            script = _SCRIPT * _token_width(next(tokens), tokens) + 0.05
            total, covered = total + max(script - covered, 0), max(script, covered)
        else:
            own = _token_width(token, tokens)
            total, covered = total + own, own if token in _WITH_LIMITS else 0
    return max(widest, total)


def _token_width(token: str, rest: Iterator[str]) -> float:
    if token == "{":
        return _group_width(rest)
    if token.startswith(r"\begin"):
        return _group_width(rest) + 2.2  # the brace of `cases`, and the gap between its columns
    if token in (r"\frac", r"\tfrac"):
        parts = _token_width(next(rest), rest), _token_width(next(rest), rest)
        return max(parts) + 0.3
    if token.startswith(r"\text{"):
        return sum(map(_character_width, token[6:-1]))
    return _WIDTHS.get(token, 0.9 if token.lstrip("\\")[:1].isupper() else 0.58)


def _character_width(character: str) -> float:
    if character in "fijlrst .,:;()[]'-":
        return 0.37
    return 1.0 if character in "mwMW@" else 0.54 if character.islower() else 0.78
