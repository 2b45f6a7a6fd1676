"""A problem as a lecturer would write it, and the Lagrangian and KKT conditions that follow."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.duality import obstacles
from svm_cvx.symbolic.duality.lagrangian import Lagrangian, Step
from svm_cvx.symbolic.duality.names import multiplier_names
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import (
    Gather,
    MatMul,
    Scale,
    Scatter,
    is_scalar_factor,
)
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.expressions.problem_reader import kinds_of
from svm_cvx.symbolic.expressions.terms import Expr, Term, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.atoms import AtomWriter
from svm_cvx.symbolic.latex.glossary import Glossary
from svm_cvx.symbolic.latex.index_notation import NeedsIndex
from svm_cvx.symbolic.latex.monomials import Factor, Rank, Sum
from svm_cvx.symbolic.latex.symbols import symbol, text

RELATIONS = {"<=": r"\le", ">=": r"\ge", "==": "="}

# A longer formula, in about as many visible characters, goes on over more lines.
_LINE = 64

_NOTHING: frozenset[str] = frozenset()


class Blackboard:
    """Writes a statement and its duals, with one letter for each thing throughout."""

    def __init__(self, notation: Notation, family: Sequence[Description]) -> None:
        """`family` has the statement that the user wrote, and then any duals derived from it."""
        taken = [name for one in family for name in multiplier_names(one)[1].taken]
        self.glossary = Glossary(notation, [*taken, "u", "v", "s", "t"])
        self.writer = AtomWriter(self.glossary)
        self.problem(family[0])

    def problem(self, description: Description) -> Typeset:
        """Return the objective, and each constraint with its name."""
        self.glossary.begin()
        sense = r"\min" if description.sign > 0 else r"\max"
        objective = self._objective(description)
        rows = [self.labelled(c) for c in description.constraints]
        variables = description.in_written_order
        where = [self._expansion(description, x) for x in variables if x.space]
        where += [
            rf"{symbol(x.name)} \ {text(f'is {kind}')}" for x in variables for kind in kinds_of(x)
        ]
        return aligned(
            {
                f"{sense}_{{{self.names(variables)}}}": objective,
                text("subject to"): rows,
                text("where"): [*where, *self.glossary.definitions],
            }
        )

    def lagrangian(self, description: Description) -> Typeset:
        """Return L with CVXPY's signs, so that its multipliers are the ones CVXPY reports."""
        lines, names = self._objective(description), multiplier_names(description)[0]
        for constraint in description.constraints:
            plus = (description.sign > 0) == (
                isinstance(constraint, Constraint) and constraint.relation == "=="
            )
            term = self.priced(constraint, names[constraint.name], summed=True)
            lines.append(rf"{{}} {'+' if plus else '-'} {term} && {text(f'({constraint.name})')}")
        return aligned({"L =": lines}, gap="{}")

    def kkt(self, description: Description) -> Typeset:
        """Return the four groups of conditions."""
        names = multiplier_names(description)[0]
        inequalities = [r for r in description.constraints if getattr(r, "relation", "") != "=="]
        signs = [self._sign(c, names[c.name]) for c in inequalities]
        slackness = [
            f"{self.priced(constraint, names[constraint.name])} = 0" for constraint in inequalities
        ]
        if obstacles(description):
            stationarity = [rf"0 \in \partial_{{{self.names(description.in_written_order)}}} L"]
        else:
            lagrangian = Lagrangian(description)
            stationarity = self.stationarity(lagrangian.explicit_slopes(), lagrangian.steps)
            steps = [s for s in lagrangian.steps if not (s.is_explicit or _subgradient_of(s))]
            signs += [self.relation(c) for step in steps for c in step.conditions]
            slackness += [" = ".join(self.conjugate(step)) for step in steps]
        return aligned(
            {
                text("stationarity"): stationarity,
                text("feasibility"): [self.labelled(c) for c in description.constraints],
                text("multiplier signs"): [
                    r",\quad ".join(signs[k : k + 4]) for k in range(0, len(signs), 4)
                ],
                text("complementary slackness"): slackness,
            }
        )

    def stationarity(
        self, slopes: Mapping[Variable, Expr], kinks: Sequence[Step] = ()
    ) -> list[str]:
        """Return ∂L/∂x = 0 for each variable. Each of `kinks` is written as a set, like ∂‖w‖₁."""
        lines = []
        for x in slopes:
            steps = [step for step in kinks if _subgradient_of(step) is x]
            own = [step.variables[0] for step in steps]
            rest = slopes[x].only(lambda term, own=own: term.leaf not in own)  # type: ignore[misc]
            left, right = _sides(rest, x)
            if steps and not left.contains(x):
                left, right = -rest, Expr(rest.shape)
            index, (a, b) = self.side_by_side(left, right, whole=True)
            parts = [self._subdifferential(step, index) for step in steps]
            equation = f"{a} = {b}"
            if parts and left.contains(x):
                equation = rf"{b} \in {' + '.join([a, *parts])}"
            elif parts:
                equation = rf"{a} \in {' + '.join(parts)}"
            lines.append(rf"{equation} && (\partial L / \partial {symbol(x.name, index)})")
        return lines

    def conjugate(self, step: Step) -> tuple[str, str]:
        """Return both sides of λ·g(e) = ⟨u, e⟩ − λ·g*(u/λ)."""
        linear = [t for _, e, weight in step.weighted for t in self.inner(weight, e)]
        conjugate = self.writer.entry(step.added, (), _NOTHING)
        return m.source(self.inner(step.price, Expr.of(step.atom))), m.source(linear + conjugate)

    def inner(self, weight: Expr, expr: Expr) -> Sum:
        """Return ⟨weight, expr⟩."""
        if not (weight.terms and expr.terms):
            return []
        index, _ = self.side_by_side(weight, expr, whole=expr.is_affine)
        a, b = (self.writer.entry(e, index, _NOTHING) for e in (weight, expr))
        if index[:1] == (None,):
            sign = -1 if len(a) == 1 and a[0].coef < 0 else 1
            dot = rf"{m.tight(m.scaled(a, sign))}^\top {m.tight(b)}"
            return m.summed(m.scaled(m.single(Rank.BRACKET, dot), sign), *filter(None, index))
        if not index and not ((price := m.as_one(a)).sums or price.below):
            return m.scaled(m.times(b, *price.factors), price.coef)
        return m.summed(m.product(a, b), *filter(None, index))

    def side_by_side(self, *exprs: Expr, whole: bool) -> tuple[tuple[str | None, ...], list[str]]:
        """Write expressions of one shape at one index, as vectors if `whole` and they can be."""
        lead = next((e for e in exprs if e.per_feature), exprs[0])
        indices = [self.writer.letters(lead, _NOTHING, {0: None})] * (whole and lead.per_feature)
        for index in [*indices, self.writer.letters(lead, _NOTHING)]:
            try:
                return index, [m.source(self.writer.entry(e, index, _NOTHING)) for e in exprs]
            except NeedsIndex:
                continue
        raise AssertionError("With a letter for every axis, anything can be written.")

    def relation(self, constraint: Constraint | Cone) -> str:
        """Return a constraint."""
        if isinstance(constraint, Cone):
            return rf"{self._member(constraint)} \in {_cone(constraint)}"
        _, (left, right) = self.side_by_side(
            constraint.left, constraint.right, whole=constraint.relation == "=="
        )
        return f"{left} {RELATIONS[constraint.relation]} {right}"

    def labelled(self, constraint: Constraint | Cone) -> str:
        """Return a constraint with its name."""
        return f"{self.relation(constraint)} && {text(f'({constraint.name})')}"

    def priced(
        self, constraint: Constraint | Cone, multiplier: str, *, summed: bool = False
    ) -> str:
        """Return the multiplier times the g that the constraint keeps at or above 0, or at 0."""
        if isinstance(constraint, Cone):
            return rf"\langle {symbol(multiplier)}, {self._member(constraint)} \rangle"
        g = (
            constraint.right - constraint.left
            if constraint.relation == "<="
            else constraint.left - constraint.right
        )
        index, (written, _) = self.side_by_side(
            g, constraint.left, whole=constraint.relation == "=="
        )
        terms = self.writer.entry(g, index, _NOTHING)
        simple = len(terms) == 1 and terms[0].coef == 1 and not terms[0].sums
        joint = r"^\top " if None in index else r" \, "
        if g.as_number is not None and g.as_number > 0:
            simple, joint = True, r" \cdot "
        product = symbol(multiplier, index) + joint + (written if simple else m.bracket(written))
        ranges = filter(None, index if summed else ())
        return m.source(m.summed(m.single(Rank.BRACKET, product), *ranges))

    def names(self, variables: Sequence[Variable]) -> str:
        """List variables."""
        return ", ".join(symbol(x.name) for x in variables)

    def _objective(self, description: Description) -> list[str]:
        terms: Sum = []
        for name, part in description.parts:
            written = self.writer.entry(part, (), _NOTHING)
            braced = rf"\underbrace{{{m.source(written)}}}_{{{text(name)}}}"
            terms += m.single(Rank.BRACKET, braced) if name else written
        return wrapped(terms)

    def _expansion(self, description: Description, x: Variable) -> str:
        assert x.space
        terms: Sum = []
        name = "beta" + x.name[1:] if x.name.startswith("w") else f"beta_{x.name}"
        column = "k" if len(x.shape) > 1 else None
        for k, points in enumerate(description.span(x.space)):
            beta = symbol(name, ("j", column))
            beta = f"{{{beta}}}" + "'" * k if k else beta
            feature = Factor(Rank.VECTOR, self.glossary.feature(points, "j"))
            terms += m.summed(m.times(m.single(Rank.VARIABLE, beta), feature), "j")
        return f"{symbol(x.name, [column])} = {m.source(terms)}"

    def _sign(self, constraint: Constraint | Cone, multiplier: str) -> str:
        if isinstance(constraint, Cone):
            return rf"{symbol(multiplier)} \in {_cone(constraint)}^*"
        index, _ = self.side_by_side(constraint.left, constraint.right, whole=False)
        return rf"{symbol(multiplier, index)} \ge 0"

    def _member(self, constraint: Cone) -> str:
        args = [self.writer.listed(arg, _NOTHING) for arg in constraint.args]
        return args[0] if len(args) == 1 else f"({', '.join(args)})"

    def _subdifferential(self, step: Step, index: tuple[str | None, ...]) -> str:
        term = m.as_one(self.inner(step.price, Expr.of(step.atom)))
        plain = len(term.factors) == 1 and not (term.sums or term.below or term.before)
        inside = term.factors[0].source if plain else m.bracket(m.source([term]))
        partial = rf"\partial_{{{symbol(step.atom.args[0].terms[0].leaf.name, index)}}}"  # type: ignore[union-attr]
        written = (partial if any(index) else r"\partial") + " " + inside
        return m.source(m.scaled(m.single(Rank.BRACKET, written), term.coef if plain else 1))


def aligned(groups: Mapping[str, Sequence[str]], gap: str = r"\quad") -> Typeset:
    """Set each group's lines in one column, with its title beside the first."""
    lines = [
        f"{'' if k else f'{title} {gap} '}& {line}"
        for title, group in groups.items()
        for k, line in enumerate(filter(None, group))
    ]
    return Typeset("\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}")


def wrapped(terms: Sum) -> list[str]:
    """Break a long sum into lines."""
    lines: list[Sum] = [[]]
    for term in terms:
        visible = re.sub(r"\\(big|Big|underbrace|text)|[{}_^ ]", "", m.source([*lines[-1], term]))
        if lines[-1] and len(re.sub(r"\\[A-Za-z]+", "x", visible.replace(r"\sum", "xxx"))) > _LINE:
            lines.append([])
        lines[-1].append(term)
    rest = ("{} " + "+ " * (line[0].coef > 0) + m.source(line) for line in lines[1:])
    return [m.source(lines[0]), *rest]


def _cone(constraint: Cone) -> str:
    return rf"\mathcal{{K}}_{{{text(type(constraint.stated).__name__)}}}"


def _subgradient_of(step: Step) -> Variable | None:
    """Return the variable, if the step is a kinked atom of that variable alone, like ‖w‖₁."""
    x = step.atom.args[0].bare
    alone = len(step.atom.args) == 1 and isinstance(x, Variable) and not step.is_explicit
    return x if alone and isinstance(x, Variable) else None


def _sides(slope: Expr, x: Variable) -> tuple[Expr, Expr]:
    """Split slope = 0 into two sides: x alone if it is there, else the data, else the variables."""

    def outermost(term: Term) -> Any:
        return next((step for step in term.maps if not is_scalar_factor(step)), None)

    def is_x(term: Term) -> bool:
        return term.leaf is x and all(isinstance(step, Scale) for step in term.maps)

    with_data = slope.only(lambda term: any(isinstance(step, MatMul) for step in term.maps))
    brackets = [outermost(term) for term in with_data.terms]

    def beside_data(term: Term) -> bool:
        shifts = isinstance(outermost(term), Gather) and isinstance(brackets[0], MatMul)
        shifts |= isinstance(outermost(term), Scatter) and not getattr(term.leaf, "shape", True)
        return term.leaf is not None and (outermost(term) in brackets or shifts)

    if brackets and not slope.per_feature:
        left = slope.only(beside_data)
    elif slope.only(is_x).terms:
        left = slope.only(is_x)
    else:
        left = slope.only(lambda term: term.leaf is not None)
    left = Expr(left.shape, tuple(sorted(left.terms, key=lambda t: t not in with_data.terms)))
    sign = -1 if left.terms and left.terms[0].coef < 0 else 1
    right = sorted(((left - slope) * sign).terms, key=lambda term: term.coef < 0)
    return left * sign, Expr(slope.shape, tuple(right))
