"""Write the non-linear atoms. One with no notation of its own keeps its name in CVXPY."""

from __future__ import annotations

import math
from contextlib import suppress
from fractions import Fraction
from itertools import combinations_with_replacement
from numbers import Real
from typing import Any

import numpy as np

from svm_cvx.symbolic.expressions.atoms import SQUARES
from svm_cvx.symbolic.expressions.linear_maps import Gather, Points
from svm_cvx.symbolic.expressions.terms import Atom, Expr
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.block_notation import BlockWriter
from svm_cvx.symbolic.latex.domains import clips_base
from svm_cvx.symbolic.latex.index_notation import entry_of, is_beta
from svm_cvx.symbolic.latex.layout import UNBREAKABLE, width
from svm_cvx.symbolic.latex.matrix_notation import (
    Index,
    Letters,
    NeedsIndex,
    long_axes,
    vector,
    whole_index,
)
from svm_cvx.symbolic.latex.monomials import Factor, Rank, Sum
from svm_cvx.symbolic.latex.selections import Summand, coordinates
from svm_cvx.symbolic.latex.symbols import number, subscripted, text

_NORMS = {"norm1": "_1", "norm2": "", "norm_inf": r"_\infty"}
_OPERATORS = {
    "maximum": r"\max",
    "exp": r"\exp",
    "sigma_max": r"\sigma_{\max}",
    "lambda_max": r"\lambda_{\max}",
    "log_det": r"\log\det",
}

# An exponent is shown as a fraction, such as 3/2, if its denominator is at most this.
_LARGEST_DENOMINATOR = 12


class FormulaWriter(BlockWriter):
    """Writes any expression."""

    def atom(self, atom: Atom, index: Index, used: Letters) -> Sum:
        if atom.elementwise:
            if None in index and atom.name not in ("maximum", "abs"):
                raise NeedsIndex
            is_whole = None in index and not any(index) and not Expr.of(atom).per_feature
            args = [
                self.whole(e, used) if is_whole else self.entry(e, index, used) for e in atom.args
            ]
            terms = self.elementwise(atom, args)
            return vector(m.source(terms)) if None in index else terms
        if atom.name in SQUARES:
            squares = self._squared_norm(atom.args[0], used)
            return m.over(squares, self.entry(atom.args[1], (), used)) if atom.args[1:] else squares
        if atom.name in (*_NORMS, "pnorm", "max", "log_sum_exp"):
            if None in index:
                raise NeedsIndex
            return self._reduced(atom, index, used)
        if atom.name == "sum_largest" and atom.axis is None and atom.parameters[0] % 1 == 0:
            (i,) = self.letters(Expr((2,)), used)  # e₍ᵢ₎ is the ith largest entry
            ordered = m.tight(self.listed(atom.args[0], used | {str(i)}), "_^") + f"_{{[{i}]}}"
            sign = rf"\sum_{{{i}=1}}^{{{self.parameter(atom.parameters[0])}}}"
            return [m.Monomial(1.0, (Factor(Rank.VARIABLE, ordered),), sums=(sign,))]
        write = self.symmetric_part if atom.name == "log_det" else self.listed
        written = self.operator(atom, [write(arg, used) for arg in atom.args])
        if not long_axes(atom.shape):
            return m.single(Rank.BRACKET, written)
        return entry_of(vector(written), index)

    def symmetric_part(self, matrix: Expr, used: Letters) -> Sum:
        """Write sym(M), or just M if that is symmetric. CVXPY's ⪰ and log det see only sym(M)."""
        written = self.listed(matrix, used)
        is_symmetric = self.glossary.symmetries.holds(matrix)
        return written if is_symmetric else self.glossary.applied("sym", written)

    def total(self, expr: Expr, used: Letters) -> Sum:
        """In matrix form, Σeᵢ² is ‖e‖² and Σ|eᵢ| is ‖e‖₁."""
        (coef, _, _, atom), *others = self.parts(expr)
        if self.prefers_matrices and isinstance(atom, Atom) and not others:
            if atom.name == "square":
                return m.scaled(self._squared_norm(atom.args[0], used), coef)
            if atom.name == "abs" and len(long_axes(atom.shape)) == 1:
                with suppress(NeedsIndex):
                    return m.scaled(_norm(self.whole(atom.args[0], used), "_1"), coef)
        return super().total(expr, used)

    def scattered(self, gather: Gather, inner: Expr, index: Index, used: Letters) -> Sum:
        """The sum of the squares in a row, or in a column, is a squared norm."""
        atom, found = inner.bare, coordinates(gather)
        if isinstance(atom, Atom) and atom.name == "square" and None not in index:
            given = {c.axes[0]: i for c, i in zip(found, index, strict=True) if c.is_plain}
            if len(given) == len(long_axes(gather.source)) == 1 and len(inner.shape) == 2:
                with suppress(NeedsIndex):
                    line = self.entry(atom.args[0], (given.get(0), given.get(1)), used)
                    return squared(_norm(line, ""))
        return super().scattered(gather, inner, index, used)

    def elementwise(self, atom: Atom, args: list[Sum]) -> Sum:
        """Write one entry of an elementwise atom, given that entry of each argument."""
        first = args[0]
        match atom.name:
            case "square":
                return squared(first)
            case "square_over":
                return m.over(squared(first), args[1])
            case "log":
                return logarithm(first)
            case "rel_entr":
                is_one = m.source(args[1]) == "1"
                ratio = m.single(Rank.VARIABLE, m.fraction(m.source(first), m.source(args[1])))
                return m.product(first, logarithm(first if is_one else ratio))
            case "power" | "even_power":
                is_even = atom.name == "even_power" and atom.parameters[0] % 2
                base = m.single(Rank.BRACKET, m.bars(first)) if is_even else first
                if clips_base(atom):
                    base = m.single(Rank.BRACKET, r"\max" + m.bracket(f"0, {m.source(first)}"))
                return self.power(base, atom.parameters[0])
            case "power_mean":
                powers = (self.power(*pair) for pair in zip(args, atom.parameters, strict=True))
                return m.single(Rank.BRACKET, " ".join(map(m.source, powers)))
            case "abs":
                written = m.bars(first)
            case "logistic":
                written = r"\log" + m.bracket(rf"1 + \exp{m.bracket(m.source(first))}")
            case "maximum" if args[1:] == [[]]:
                written = self.operator(atom, args[::-1])
            case _:
                written = self.operator(atom, args)
        return m.single(Rank.BRACKET, written)

    def operator(self, atom: Atom, args: list[Sum]) -> str:
        """Write name(args). A short parameter stands below the name, and others after the args."""
        if atom.name == "norm_nuc" and len(args) == 1:
            return m.source(_norm(args[0], "_*"))
        if atom.name == "sigma_max" and all(term.coef < 0 for arg in args for term in arg):
            args = [m.scaled(arg, -1) for arg in args]
        words = text(atom.name.replace("_", " "))
        name = _OPERATORS.get(atom.name) or rf"\mathop{{{words}}}\nolimits"
        given = [self.parameter(value) for value in atom.parameters]
        given += [text(f"axis {atom.axis}")] * (atom.axis is not None)
        inside = ", ".join(map(m.source, args))
        if width(",".join(given)) < UNBREAKABLE / 6:
            return subscripted(name, given) + m.bracket(inside)
        return name + m.bracket(f"{inside}; {', '.join(given)}")

    def parameter(self, value: Any) -> str:
        """Write an atom's parameter, such as the k of `sum_largest`."""
        if isinstance(value, Expr) and value.as_number is not None:
            decimal = number(value := value.as_number)
            return self.parameter(value) if "frac" in decimal else decimal
        if isinstance(value, Expr):
            return m.source(self.listed(value, frozenset()))
        if isinstance(value, Real):
            ratio = Fraction(float(value)).limit_denominator(_LARGEST_DENOMINATOR)
            return str(ratio) if math.isclose(ratio, float(value)) else number(float(value))
        if isinstance(value, np.ndarray | list | tuple):
            return m.bracket(", ".join(map(self.parameter, value)))
        return text(str(value))

    def power(self, base: Sum, exponent: Any) -> Sum:
        """Raise a sum to a power."""
        if isinstance(exponent, np.ndarray):
            return m.single(
                Rank.BRACKET, f"{m.tight(base)}^{{{self.glossary.exponents(exponent)}}}"
            )
        if exponent == -1:
            return m.over([m.Monomial()], base)
        if exponent == 0.5:
            return root(base)
        return m.single(Rank.BRACKET, f"{m.tight(base)}^{{{self.parameter(exponent)}}}")

    def _squared_norm(self, e: Expr, used: Letters) -> Sum:
        """‖Σcᵢφ(xᵢ)‖² is ΣΣcᵢcⱼK(xᵢ, xⱼ), or cᵀKc: this is where the kernel appears."""
        if len(sizes := {abs(term.coef) for term in e.terms}) == 1 and (size := sizes.pop()) != 1:
            unit = Expr(e.shape, tuple(t._replace(coef=t.coef / size) for t in e.terms))
            return m.scaled(self._squared_norm(unit, used), size**2)
        match self.parts(e):
            case [
                Summand(coef, Gather(rearranges=True), inner)
            ]:  # the order of entries is no matter
                return m.scaled(self._squared_norm(inner, used), coef**2)
        sets = self.expansions(e)
        is_kernel = bool(sets) and isinstance(sets[0][0], Points)
        if not is_kernel and (self.prefers_matrices or len(sets) != 1):
            return self._sum_of_squares(e, used)
        result: Sum = []
        for (a, c), (b, d) in combinations_with_replacement(sets, 2):
            term = None
            is_whole = self.prefers_matrices or (len(sets) == 1 and is_beta(a, c))
            if is_whole and isinstance(a, Points) and isinstance(b, Points):
                with suppress(NeedsIndex):
                    K = vector(self.glossary.gram(a, b))
                    term = self.paired(c, m.matmul(K, self.whole(d, used)), used)
            if term is None:
                first = self.letters(c, used)
                inside = used | {letter for letter in first if letter}
                second = self.letters(d, inside, dict(enumerate(first[1:], start=1)))
                inside |= {letter for letter in second if letter}
                left, right = self.entry(c, first, inside), self.entry(d, second, inside)
                term = m.times(
                    m.product(left, m.closed(right)), self.kernel(a, first[0], b, second[0])
                )
                term = m.summed(term, *filter(None, (*first[1:], first[0], second[0])))
            result += m.scaled(term, 1 if c is d else 2)
        return result

    def _sum_of_squares(self, e: Expr, used: Letters) -> Sum:
        """Write ‖e‖², or Σₖ‖eₖ‖² over the classes, or else Σeᵢ²."""
        is_weights = (
            e.bare is not None
            and len(long_axes(e.shape)) == 1
            and max(e.shape) in self.glossary.widths
        )
        indices = [whole_index(e.shape)] * (self.prefers_matrices or is_weights)
        indices += [self.letters(e, used, {0: None})] if e.per_feature and e.shape[0] != 1 else []
        for index in filter(lambda index: None in index, indices):
            with suppress(NeedsIndex):
                norm = m.source(_norm(self.entry(e, index, used), "_F" * (index.count(None) > 1)))
                return m.summed(m.single(Rank.BRACKET, norm + "^2"), *filter(None, index))
        index = self.letters(e, used)
        return m.summed(squared(self.entry(e, index, used)), *filter(None, index))

    def _reduced(self, atom: Atom, index: Index, used: Letters) -> Sum:
        """Write a norm, a maximum or a log-sum-exp, over all entries or along an axis."""
        e, axes = atom.args[0], range(len(atom.args[0].shape))
        reduced = axes if atom.axis is None else [axes[k] for k in np.atleast_1d(atom.axis)]
        kept = [k for k in axes if k not in reduced]
        letters = [index[k] for k in kept] if len(index) == len(axes) else index[: len(kept)]
        given = dict(zip(kept, letters, strict=True))
        p = self.parameter(atom.parameters[0]) if atom.name == "pnorm" else ""
        line = tuple(given.get(k, whole) for k, whole in enumerate(whole_index(e.shape)))
        if (atom.name in _NORMS or p) and line.count(None) in (1, 1 + (atom.name == "norm2")):
            with suppress(NeedsIndex):
                mark = "_F" if line.count(None) > 1 else _NORMS.get(atom.name, f"_{{{p}}}")
                return _norm(self.entry(e, line, used), mark)
        own = self.letters(e, used, given)
        terms, ranges = self.entry(e, own, used), [str(own[k]) for k in reduced if own[k]]
        size = m.single(Rank.BRACKET, m.bars(terms))
        match atom.name:
            case "log_sum_exp":
                powers = m.single(Rank.BRACKET, r"\exp" + m.bracket(m.source(terms)))
                return logarithm(m.summed(powers, *ranges))
            case "max" if ranges:
                inside = m.tight(terms)
            case "max":
                return terms
            case _ if not ranges:
                return size
            case "norm1":
                return m.summed(size, *ranges)
            case "norm2":
                return root(m.summed(squared(terms), *ranges))
            case "pnorm":
                powers = m.summed(self.power(size, atom.parameters[0]), *ranges)
                return self.power(powers, 1 / atom.parameters[0])
            case _:
                inside = m.source(size)
        return m.single(Rank.VECTOR, subscripted(r"\max", ranges) + " " + inside, loose=True)


def squared(terms: Sum) -> Sum:
    """Return the square of a sum."""
    is_negative = all(term.coef < 0 for term in terms)
    return m.single(Rank.BRACKET, f"{m.tight(m.scaled(terms, -1) if is_negative else terms)}^2")


def root(terms: Sum) -> Sum:
    """Return the square root of a sum."""
    written = rf"\sqrt{{{m.source(terms)}}}"
    is_wide = width(written) > UNBREAKABLE
    return m.single(Rank.BRACKET, f"{m.tight(terms)}^{{1/2}}" if is_wide else written)


def logarithm(terms: Sum) -> Sum:
    """Return the logarithm of a sum."""
    written = m.source(terms)
    is_fraction = len(terms) == 1 and len(terms[0].factors) == 1 and written.startswith(r"\frac")
    is_bare = is_fraction and written.endswith("}")
    return m.single(Rank.VECTOR, rf"\log {written if is_bare else m.tight(terms)}", loose=True)


def _norm(terms: Sum, mark: str) -> Sum:
    return m.single(Rank.BRACKET, m.bars(terms, "Vert") + mark)
