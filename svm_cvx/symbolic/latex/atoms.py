"""Write the non-linear atoms. One that we do not know keeps its CVXPY name and its parameters."""

from __future__ import annotations

from itertools import combinations_with_replacement
from numbers import Real
from typing import Any

from svm_cvx.symbolic.expressions.atoms import SQUARES
from svm_cvx.symbolic.expressions.linear_maps import Points
from svm_cvx.symbolic.expressions.terms import Atom, Expr
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.index_notation import Index, Letters, NeedsIndex, Writer
from svm_cvx.symbolic.latex.monomials import Factor, Rank, Sum
from svm_cvx.symbolic.latex.symbols import number, subscripted, text

_NORMS = {"norm1": "_1", "norm2": "", "norm_inf": r"_\infty"}
_OPERATORS = {"maximum": r"\max", "exp": r"\exp", "log": r"\log", "sigma_max": r"\sigma_{\max}"}


class AtomWriter(Writer):
    """Writes any expression."""

    def atom(self, atom: Atom, index: Index, used: Letters) -> Sum:
        if atom.elementwise:
            if None in index and atom.name not in ("maximum", "abs"):
                raise NeedsIndex
            return elementwise(atom, [self.entry(arg, index, used) for arg in atom.args], self)
        if atom.name in SQUARES:
            squares = self._squared_norm(atom.args[0], used)
            divisors = (m.source(self.entry(d, (), used)) for d in atom.args[1:])
            return next((m.over(squares, d) for d in divisors), squares)
        if None in index:
            raise NeedsIndex
        if atom.name in _NORMS or atom.name == "max":
            return self._reduced(atom, index, used)
        args = [self.listed(arg, used) for arg in atom.args]
        written = operator(atom, args, self)
        if atom.axis is not None:
            written = rf"\big[{written} \ {text(f'along axis {atom.axis}')}\big]"
        return m.single(Rank.BRACKET, subscripted(written, index))

    def parameter(self, value: Any) -> str:
        """Write an atom's parameter, such as the k of `sum_largest`."""
        if isinstance(value, Expr):
            return self.listed(value, frozenset())
        return number(float(value)) if isinstance(value, Real) else text(str(value))

    def _squared_norm(self, e: Expr, used: Letters) -> Sum:
        """‖Σcᵢφ(xᵢ)‖² is ΣΣcᵢcⱼK(xᵢ, xⱼ): this is where the kernel appears."""
        if plain := self.plain_expansion(e):
            K, beta = plain
            return m.single(
                Rank.BRACKET,
                rf"{{{beta}}}^\top {K} {beta}" if "^" in beta else rf"{beta}^\top {K} {beta}",
            )
        sets = self.expansions(e)
        if not sets or (len(sets) > 1 and not isinstance(sets[0][0], Points)):
            terms, index = self.whole(e, used)
            if index[:1] == (None,):
                square = m.single(Rank.BRACKET, m.bars(m.source(terms), "Vert") + "^2")
            else:
                square = squared(terms)
            return m.summed(square, *filter(None, index))
        result: Sum = []
        for (a, c), (b, d) in combinations_with_replacement(sets, 2):
            first = self.letters(c, used)
            inside = used | {letter for letter in first if letter}
            second = self.letters(d, inside, dict(enumerate(first[1:], start=1)))
            inside |= {letter for letter in second if letter}
            factors = (_closed(self.entry(x, at, inside)) for x, at in ((c, first), (d, second)))
            term = m.times(m.product(*factors), self.kernel(a, first[0], b, second[0]))
            ranges = filter(None, (*first[1:], first[0], second[0]))
            result += m.scaled(m.summed(term, *ranges), 1 if c is d else 2)
        return result

    def _reduced(self, atom: Atom, index: Index, used: Letters) -> Sum:
        e = atom.args[0]
        is_norm = atom.name == "norm2" or (atom.name in _NORMS and len(e.shape) < 2)
        if is_norm and atom.axis is None and (whole := self._as_whole(e, used)):
            mark = "_F" if len(e.shape) > 1 else _NORMS[atom.name]
            return m.single(Rank.BRACKET, m.bars(whole, "Vert") + mark)
        axes = range(len(e.shape))
        reduced = axes if atom.axis is None else [axes[k] for k in _as_tuple(atom.axis)]
        kept = [k for k in axes if k not in reduced]
        given = [index[k] for k in kept] if len(index) == len(axes) else index[: len(kept)]
        own = self.letters(e, used, dict(zip(kept, given, strict=True)))
        terms, ranges = self.entry(e, own, used), [str(own[k]) for k in reduced if own[k]]
        size = m.single(Rank.BRACKET, m.bars(m.source(terms)))
        if atom.name == "norm1":
            return m.summed(size, *ranges)
        if atom.name == "norm2":
            return m.single(
                Rank.BRACKET, rf"\sqrt{{{m.source(m.summed(squared(terms), *ranges))}}}"
            )
        inside = m.source(size) if atom.name == "norm_inf" else m.tight(terms)
        return m.single(Rank.VECTOR, subscripted(r"\max", ranges) + " " + inside)

    def _as_whole(self, e: Expr, used: Letters) -> str | None:
        try:
            return m.source(self.entry(e, (None,) * len(e.shape), used))
        except NeedsIndex:
            return None

    def listed(self, e: Expr, used: Letters) -> str:
        """Write an array whole, or as the list (eᵢ)ᵢ."""
        if whole := self._as_whole(e, used):
            return whole
        index = self.letters(e, used)
        return subscripted(m.bracket(m.source(self.entry(e, index, used))), index)


def elementwise(atom: Atom, args: list[Sum], writer: AtomWriter) -> Sum:
    """Write one entry of an elementwise atom, given that entry of each argument."""
    first, sources = args[0], [m.source(arg) for arg in args]
    match atom.name:
        case "square":
            return squared(first)
        case "square_over":
            return m.over(squared(first), sources[1])
        case "rel_entr":
            ratio = (
                m.tight(first) if sources[1] == "1" else rf"\frac{{{sources[0]}}}{{{sources[1]}}}"
            )
            return m.times(_closed(first), Factor(Rank.VECTOR, rf"\log {ratio}"))
        case "abs":
            written = m.bars(sources[0])
        case "logistic":
            written = r"\log" + m.bracket(rf"1 + \exp{m.bracket(sources[0])}")
        case "power":
            written = f"{m.tight(first)}^{{{writer.parameter(atom.parameters[0])}}}"
        case "maximum" if sources[1:] == ["0"]:
            written = operator(atom, sources[::-1], writer)
        case _:
            written = operator(atom, sources, writer)
    return m.single(Rank.BRACKET, written)


def operator(atom: Atom, args: list[str], writer: AtomWriter) -> str:
    """Write name(args), with any parameters below the name."""
    name = _OPERATORS.get(atom.name) or rf"\mathop{{{text(atom.name)}}}\nolimits"
    return subscripted(name, map(writer.parameter, atom.parameters)) + m.bracket(", ".join(args))


def squared(terms: Sum) -> Sum:
    """Return the square of a sum."""
    return m.single(Rank.BRACKET, f"{m.tight(terms)}^2")


def _closed(terms: Sum) -> Sum:
    """Bracket a product that has a Σ of its own, so that its range is plain."""
    has_sum = len(terms) == 1 and terms[0].sums
    return m.single(Rank.BRACKET, m.bracket(m.source(terms))) if has_sum else terms


def _as_tuple(axis: int | tuple[int, ...]) -> tuple[int, ...]:
    return axis if isinstance(axis, tuple) else (axis,)
