"""Sums of products in LaTeX, with the factors in the order in which people write them."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from svm_cvx.symbolic.latex.layout import UNBREAKABLE, width
from svm_cvx.symbolic.latex.symbols import as_ratio, number


class Rank(IntEnum):
    """The order of the factors in C·Σ cᵢ·αᵢ·yᵢ·(…)·xᵢ. Matrices keep their own order."""

    SCALAR = 0
    DATA = 1
    VARIABLE = 2
    LABEL = 3
    BRACKET = 4
    VECTOR = 5


class Factor(NamedTuple):
    """A `loose` factor, such as y ⊙ α or log x, needs brackets in the middle of a product."""

    rank: Rank
    source: str
    loose: bool = False


class Monomial(NamedTuple):
    """One product: coef · before · Σ…Σ factors / below.

    `before` has the factors in front of the Σs, `sums` the Σs, and `below` the denominator's
    factors.
    """

    coef: float = 1.0
    factors: tuple[Factor, ...] = ()
    below: tuple[str, ...] = ()
    sums: tuple[str, ...] = ()
    before: tuple[Factor, ...] = ()


Sum: TypeAlias = list[Monomial]


def single(rank: Rank, source: str, *, loose: bool = False) -> Sum:
    """Return the sum that is one factor."""
    return [Monomial(1.0, (Factor(rank, source, loose),))]


def scaled(terms: Sum, coef: float) -> Sum:
    """Multiply by a number."""
    return [term._replace(coef=term.coef * coef) for term in terms]


def times(terms: Sum, factor: Factor) -> Sum:
    """Multiply by one more factor, which goes under any Σ."""
    term = as_one(terms)
    return [term._replace(factors=(*term.factors, factor))]


def product(first: Sum, second: Sum, rank: Rank = Rank.BRACKET) -> Sum:
    """Multiply two sums. One with several terms becomes a bracket of the given rank."""
    if not (first and second):
        return []
    a, b = as_one(closed(first), rank), as_one(second, rank)
    b = b._replace(coef=a.coef * b.coef, below=a.below + b.below)
    if b.sums:
        return [b._replace(before=a.factors + b.before)]
    return [b._replace(factors=a.factors + b.factors)]


def matmul(first: Sum, second: Sum) -> Sum:
    """Multiply vectors or matrices, in this order."""
    return product(first, second, Rank.VECTOR)


def dot(row: Sum, column: Sum) -> Sum:
    """Multiply a row by a column, which gives one scalar factor."""
    if not (row and column):
        return []
    (term,) = matmul(row, column)
    scalars = tuple(factor for factor in term.factors if factor.rank < Rank.VECTOR)
    chain = _joined([factor for factor in term.factors if factor.rank == Rank.VECTOR])
    return [term._replace(factors=(*scalars, Factor(Rank.BRACKET, chain, loose=True)))]


def as_scalar(terms: Sum) -> Sum:
    """Return a scalar in the form in which it can multiply a matrix."""
    term = as_one(closed(terms))
    factors = (factor._replace(rank=min(factor.rank, Rank.BRACKET)) for factor in term.factors)
    return [term._replace(factors=tuple(factors))]


def over(terms: Sum, divisor: Sum) -> Sum:
    """Divide by a scalar."""
    term, below = as_one(closed(terms)), as_one(divisor)
    is_plain = len(divisor) == 1 and not (below.sums or below.below)
    if not is_plain:
        return [term._replace(below=(*term.below, source(divisor)))]
    names = tuple(factor.source for factor in below.factors)
    return [term._replace(coef=term.coef / below.coef, below=term.below + names)]


def summed(terms: Sum, *ranges: str) -> Sum:
    """Put a Σ over each of `ranges` in front. A factor with no index stays outside."""
    if not ranges:
        return terms
    term = as_one(terms)
    signs = tuple(rf"\sum_{r}" if len(r) == 1 else rf"\sum_{{{r}}}" for r in ranges)
    factors = term.before + term.factors
    outside = tuple(factor for factor in factors if factor.rank == Rank.SCALAR)
    inside = tuple(factor for factor in factors if factor.rank > Rank.SCALAR)
    return [Monomial(term.coef, inside, term.below, signs + term.sums, outside)]


def as_one(terms: Sum, rank: Rank = Rank.BRACKET) -> Monomial:
    """Return a sum as one product, in brackets if it has several terms."""
    if len(terms) == 1:
        return terms[0]
    sign = -1.0 if terms and all(term.coef < 0 for term in terms) else 1.0
    return Monomial(sign, (Factor(rank, bracket(source(scaled(terms, sign)))),))


def closed(terms: Sum) -> Sum:
    """Bracket a product that has a Σ of its own, so that it is plain where that ends."""
    if len(terms) != 1 or not terms[0].sums:
        return terms
    inside = source([terms[0]._replace(coef=1.0)])
    return scaled(single(Rank.BRACKET, bracket(inside)), terms[0].coef)


def bracket(inside: str) -> str:
    """Put brackets round LaTeX, as tall as it needs."""
    size = r"\Big" if re.search(r"\\(sum|frac|begin)", inside) else r"\big" * ("(" in inside)
    inside = "{-}" + inside[1:] if size and inside.startswith("-") else inside  # not a subtraction
    return f"{size}({inside}{size})"


def bars(terms: Sum, kind: str = "vert") -> str:
    """Put |…| round a sum, or ‖…‖ for the kind "Vert". Neither needs a minus before every term."""
    inside = source(scaled(terms, -1) if all(term.coef < 0 for term in terms) else terms)
    if kind == "vert" and inside.isdecimal():
        return inside
    size = r"\Big" * (r"\sum" in inside or r"\frac" in inside)
    inside = "{-}" + inside[1:] if size and inside.startswith("-") else inside
    return rf"{size}\l{kind} {inside} {size}\r{kind}"


def fraction(above: str, *below: str) -> str:
    """Return a fraction. One that is too wide is written with a slash, so that it can break."""
    if len(below) > 1:
        below = tuple(bracket(part) if re.search(r" [-+] |\\sum", part) else part for part in below)
    written = rf"\frac{{{above}}}{{{' '.join(below)}}}"
    is_wide = width(written) > UNBREAKABLE
    return f"{bracket(above)} / {bracket(' '.join(below))}" if is_wide else written


def tight(terms: Sum, marks: str = "^") -> str:
    """Return LaTeX that can take an exponent, in brackets if need be: x, but (x + y).

    With `marks="^_"`, it can take a subscript.
    """
    written, term = source(terms), as_one(terms)
    if len(terms) != 1 or len(term.factors) != 1 or written != term.factors[0].source:
        return written if written.isdecimal() else bracket(written)
    is_symbol = term.factors[0].rank != Rank.BRACKET and not re.search(f"[ {marks}]", written)
    is_norm = marks == "^" and written.endswith(("Vert", "vert")) and not term.factors[0].loose
    return written if is_symbol or is_norm else bracket(written)


def transposed(terms: Sum) -> Sum:
    """Return the transpose of a vector or a matrix."""
    coef, rest = split_number(terms)
    return scaled(single(Rank.VECTOR, tight(rest) + r"^\top"), coef)


def split_number(terms: Sum) -> tuple[float, Sum]:
    """Take the number out of a lone term, or a minus out of a sum that has one in every term."""
    coef = as_one(terms).coef
    return coef, [term._replace(coef=term.coef / coef) for term in terms]


def source(terms: Sum) -> str:
    """Return the LaTeX of a sum."""
    signed = (f"{'-' if term.coef < 0 else '+'} {_unsigned(term)}" for term in terms)
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(signed)) or "0"


def _unsigned(term: Monomial) -> str:
    coef, factors = abs(term.coef), _joined(list(term.factors))
    front = [_joined(list(term.before), is_followed=True)] * bool(term.before) + list(term.sums)
    if term.below:
        top, bottom = as_ratio(coef)
        if bottom == 1 and 0 < coef < 1 and (1 / coef).is_integer():
            top, bottom = 1, int(1 / coef)
        below = [str(bottom)] * (bottom != 1) + list(term.below)
        if width(factors) > UNBREAKABLE / 3 and not term.sums:
            return f"{fraction(number(top), *below)} {factors}"
        return " ".join([*front, fraction(_with_number(top, factors), *below)])
    return _with_number(coef, " ".join([*front, factors or "1" * bool(term.sums)]))


def _with_number(coef: float, rest: str) -> str:
    if not rest or number(coef) == "1":
        return rest or number(coef)
    is_digit = rest[0].isdigit() or rest.startswith(r"\mathbf{1}")
    return " ".join([number(coef), *[r"\cdot"] * is_digit, rest])


def _joined(factors: list[Factor], *, is_followed: bool = False) -> str:
    factors, written = sorted(factors, key=lambda factor: factor.rank), []
    for k, factor in enumerate(factors):
        follows_matrix = k > 0 and factors[k - 1].rank == Rank.VECTOR
        is_inside = follows_matrix or is_followed or k + 1 < len(factors)
        if k and any(f.source.startswith(r"{\text") for f in factors[k - 1 : k + 1]):
            written.append(r"\,")  # or two words would run into one
        written.append(bracket(factor.source) if factor.loose and is_inside else factor.source)
    return " ".join(written)
