"""Sums of products in LaTeX, with the factors in the order in which people write them."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from svm_cvx.symbolic.latex.symbols import as_ratio, number


class Rank(IntEnum):
    """The order of the factors in Cᵢ·αᵢ·yᵢ·(…)·xᵢ."""

    DATA = 1
    VARIABLE = 2
    LABEL = 3
    BRACKET = 4
    VECTOR = 5


class Factor(NamedTuple):
    rank: Rank
    source: str


class Monomial(NamedTuple):
    """coef · before · Σ…Σ factors / below."""

    coef: float = 1.0
    factors: tuple[Factor, ...] = ()
    below: tuple[str, ...] = ()
    sums: tuple[str, ...] = ()
    before: tuple[Factor, ...] = ()


Sum: TypeAlias = list[Monomial]


def single(rank: Rank, source: str) -> Sum:
    """Return the sum that is one factor."""
    return [Monomial(1.0, (Factor(rank, source),))]


def scaled(terms: Sum, coef: float) -> Sum:
    """Multiply by a number."""
    return [term._replace(coef=term.coef * coef) for term in terms]


def times(terms: Sum, *factors: Factor) -> Sum:
    """Multiply by more factors. A constant or a label stays in front of a Σ."""
    term = as_one(terms)
    for factor in factors:
        if term.sums and factor.rank <= Rank.LABEL:
            term = term._replace(before=(factor, *term.before))
        else:
            term = term._replace(factors=(factor, *term.factors))
    return [term]


def product(first: Sum, second: Sum) -> Sum:
    """Multiply two sums whose indices differ."""
    a, b = as_one(first), as_one(second)
    factors = (*a.before, *a.factors, *b.before, *b.factors)
    return [Monomial(a.coef * b.coef, factors, a.below + b.below, a.sums + b.sums)]


def over(terms: Sum, divisor: str) -> Sum:
    """Divide by a constant."""
    term = as_one(terms)
    return [term._replace(below=(*term.below, divisor))]


def summed(terms: Sum, *ranges: str) -> Sum:
    """Put a Σ over each of `ranges` in front."""
    if not ranges:
        return terms
    term = as_one(terms)
    signs = tuple(rf"\sum_{r}" if len(r) == 1 else rf"\sum_{{{r}}}" for r in ranges)
    return [Monomial(term.coef, term.before + term.factors, term.below, signs + term.sums)]


def as_one(terms: Sum) -> Monomial:
    """Return a sum as one product, in brackets if it has several terms."""
    if len(terms) == 1:
        return terms[0]
    sign = -1.0 if terms and all(term.coef < 0 for term in terms) else 1.0
    return Monomial(sign, (Factor(Rank.BRACKET, bracket(source(scaled(terms, sign)))),))


def bracket(inside: str) -> str:
    """Put brackets round LaTeX, as tall as it needs."""
    size = r"\Big" if r"\sum" in inside or r"\frac" in inside else r"\big" * ("(" in inside)
    inside = "{-}" + inside[1:] if size and inside.startswith("-") else inside  # not a subtraction
    return f"{size}({inside}{size})"


def bars(inside: str, kind: str = "vert") -> str:
    """Put |…| round LaTeX, or ‖…‖ for the kind "Vert"."""
    size = r"\Big" * (r"\sum" in inside)
    return rf"{size}\l{kind} {inside} {size}\r{kind}"


def tight(terms: Sum) -> str:
    """Return LaTeX that can take an exponent or a transpose."""
    written = source(terms)
    term = as_one(terms)
    is_symbol = [factor.rank != Rank.BRACKET for factor in term.factors] == [True]
    is_symbol &= written == source([Monomial(1.0, term.factors)]) and not re.search(
        r"\^| ", written
    )
    return written if is_symbol or written.isdecimal() else bracket(written)


def source(terms: Sum) -> str:
    """Return the LaTeX of a sum."""
    signed = (f"{'-' if term.coef < 0 else '+'} {_unsigned(term)}" for term in terms)
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(signed)) or "0"


def _unsigned(term: Monomial) -> str:
    coef = abs(term.coef)
    before, factors = (
        [f.source for f in sorted(fs, key=_rank)] for fs in (term.before, term.factors)
    )
    if term.below:
        top, bottom = as_ratio(coef)
        above = [number(top)] * (top != 1 or not factors) + factors
        below = [str(bottom)] * (bottom != 1) + list(term.below)
        return " ".join([*before, *term.sums, rf"\frac{{{' '.join(above)}}}{{{' '.join(below)}}}"])
    rest = [*before, *term.sums, *(factors or ["1"] * bool(term.sums))]
    if coef == 1 and rest:
        return " ".join(rest)
    return " ".join([number(coef), *[r"\cdot"] * bool(rest and rest[0][0].isdigit()), *rest])


def _rank(factor: Factor) -> int:
    return factor.rank
