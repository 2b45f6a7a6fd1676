"""A problem as a lecturer would write it, its Lagrangian, and the formulas in both."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

import cvxpy as cp

from svm_cvx.core.tables import Typeset
from svm_cvx.symbolic.duality.names import multiplier_names
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import Gather
from svm_cvx.symbolic.expressions.problem_reader import kinds_of
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Expr, Variable
from svm_cvx.symbolic.latex import monomials as m
from svm_cvx.symbolic.latex.atoms import FormulaWriter
from svm_cvx.symbolic.latex.constraints import Chain, chain, chains, label
from svm_cvx.symbolic.latex.domains import unstated
from svm_cvx.symbolic.latex.glossary import Glossary
from svm_cvx.symbolic.latex.layout import UNBREAKABLE, WIDEST_TITLE, Line, aligned, width
from svm_cvx.symbolic.latex.matrix_notation import Index, NeedsIndex, long_axes, whole_index
from svm_cvx.symbolic.latex.monomials import Factor, Rank, Sum
from svm_cvx.symbolic.latex.selections import is_uniform
from svm_cvx.symbolic.latex.symbols import sentence, text

NONE_USED: frozenset[str] = frozenset()

# Between the items of a list of formulas. A line may break there.
AND = r",\quad "


class Blackboard:
    """Writes a problem and its duals, with one letter for each thing throughout."""

    def __init__(self, reader: Reader, family: Sequence[Description], *, matrices: bool) -> None:
        """`family` has the problem that the user wrote, and then any duals derived from it."""
        self.glossary = Glossary(reader, family[0])
        # Hand out the letters in one order, whichever display and form are asked for.
        self.writer = FormulaWriter(self.glossary, prefers_matrices=True)
        for description in family:
            self.problem(description)
        self.writer = FormulaWriter(self.glossary, prefers_matrices=matrices)
        self.glossary.begin()

    def problem(self, description: Description, note: str = "") -> Typeset:
        """Return the objective, and each constraint with its name."""
        self.glossary.begin()
        objective, constraints = self._objective(description), self.lines(description.constraints)
        groups = {text("subject to"): constraints, **self.domain(description)}
        variables = description.in_written_order
        where = [
            self._expansion(description, x) for x in variables if x.space and x.space.point_set
        ]
        where += [
            sentence(f"$ is {kind}", self.names([x])) for x in variables for kind in kinds_of(x)
        ]
        head = self.head(description.sign, self.names(variables), objective)
        return self.display(head | groups, where, note)

    def domain(self, description: Description) -> dict[str, list[Line]]:
        """Return the conditions that the atoms imply. They have no multipliers."""
        found = map(self.relation, unstated(description, self.glossary.symmetries))
        formulas = AND.join(dict.fromkeys(found))
        return {text("domain"): [Line(formulas)] * bool(formulas)}

    def head(self, sign: int, variables: str, objective: Sequence[Line]) -> dict[str, list[Line]]:
        """Return the objective beside min or max. Too many variables get a line of their own."""
        sense = r"\min" if sign > 0 else r"\max"
        if width(title := f"{sense}_{{{variables}}}") <= WIDEST_TITLE:
            return {title: list(objective)}
        return {sense: list(objective), text("over"): [Line(variables)]}

    def display(
        self, groups: dict[str, list[Line]], where: Sequence[str] = (), note: str = ""
    ) -> Typeset:
        """Return groups of lines, followed by the meaning of the letters that we chose for them."""
        definitions = [Line(AND.join(found))] if (found := self.glossary.definitions) else []
        notes = {
            text("where"): [*map(Line, where), *definitions],
            text("note"): [Line(note)] * bool(note),
        }
        return aligned(groups | notes)

    def lagrangian(self, description: Description) -> Typeset:
        """Return L with CVXPY's signs, so that its multipliers are the ones CVXPY reports."""
        lines = self.lagrangian_lines(description)
        return self.display({f"{self.L} =": lines, **self.domain(description)})

    def lagrangian_lines(self, description: Description) -> list[Line]:
        """Return the objective, and a line for each constraint times its multiplier."""
        lines, names = self._objective(description), multiplier_names(description)[0]
        for c in description.constraints:
            if isinstance(c, Cone) or c.applies:
                is_added = (description.sign > 0) == (getattr(c, "relation", "") == "==")
                terms = m.scaled(self.weighted(c, names[c.name]), 1 if is_added else -1)
                lines += [Line(continued(terms), label([c]))] * bool(terms)
        return lines

    def weighted(self, c: Constraint | Cone, multiplier: str, *, summed: bool = True) -> Sum:
        """Return the multiplier times the g that the constraint keeps at or above 0, or at 0."""
        if isinstance(c, Cone):
            product = rf"\langle {self.glossary.variable(multiplier)}, {self._member(c)} \rangle"
            return m.single(Rank.BRACKET, product)
        g = c.semidefinite or (c.right - c.left if c.relation == "<=" else c.left - c.right)
        whole = c.relation == "==" or c.semidefinite is not None
        return self.inner(like(g, multiplier), g, whole=whole, summed=summed)

    def inner(self, weight: Expr, expr: Expr, *, whole: bool = True, summed: bool = True) -> Sum:
        """Return ⟨weight, expr⟩. If not `summed`, it may be left as one product of entries."""
        if not (weight.terms and expr.terms):
            return []
        if (number := weight.as_number) is not None and not long_axes(expr.shape):
            return m.scaled(self.scalar(expr), number)
        index, (a, b) = self.side_by_side(weight, expr, whole=whole)
        if None not in index:
            a, b = (b, a) if m.as_one(a).sums else (a, m.closed(b))
            return m.summed(m.product(a, b), *filter(None, index if summed else ()))
        if not any(index) and (self.writer.prefers_matrices or index.count(None) > 1):
            return self.writer.inner_product(weight, expr, NONE_USED)
        a, b = (b, a) if m.as_one(a).sums else (a, b)
        if m.as_one(b).sums:
            coef, rest = m.split_number(b)
            b = m.scaled(m.single(Rank.VECTOR, m.source(rest)), coef)
        return m.summed(m.dot(m.transposed(a), b), *filter(None, index))

    def side_by_side(self, *exprs: Expr, whole: bool) -> tuple[Index, list[Sum]]:
        """Write expressions of one shape with a common index. Return the index and each of them.

        In the form "sums" that is normally entry by entry. But expressions that select entries, as
        z[1:] does, are written in matrix form. With `whole`, the axis of the features gets no
        index, as in w = Σαᵢyᵢxᵢ.
        """
        lead, indices = next((e for e in exprs if e.per_feature), exprs[0]), []
        steps = (s for e in exprs for term in e.terms if term.leaf for s in term.maps)
        if self.writer.prefers_matrices or any(map(self._selects, steps)):
            with suppress(NeedsIndex):
                written = [self.writer.whole(e, NONE_USED) for e in exprs if long_axes(e.shape)]
                if written:
                    return whole_index(lead.shape), written
        if whole and lead.per_feature and lead.shape[0] != 1:
            indices.append(self.writer.letters(lead, NONE_USED, {0: None}))
        for index in [*indices, self.writer.letters(lead, NONE_USED)]:
            with suppress(NeedsIndex):
                return index, [self.writer.entry(e, index, NONE_USED) for e in exprs]
        raise AssertionError("With a letter for every axis, anything can be written.")

    def scalar(self, expr: Expr) -> Sum:
        """Write an expression that has one entry, or the same in each."""
        return self.writer.entry(expr, ("",) * len(expr.shape), NONE_USED)

    def equation(self, left: Expr, right: Expr) -> str:
        """Return left = right."""
        return self.chain(Chain((left, right), "=", ()))

    def relation(self, c: Constraint) -> str:
        """Return one constraint."""
        return self.chain(chain(c))

    def chain(self, line: Chain | Cone) -> str:
        """Return a line of constraints. A bound that is the same for all entries is a scalar."""
        if isinstance(line, Cone):
            return rf"{self._member(line)} \in {cone(line)}"
        sides = [self.writer.as_shown(side) for side in line.sides]
        if line.relation == r"\succeq":
            return rf"{m.source(self.writer.symmetric_part(sides[0], NONE_USED))} \succeq 0"
        index, written = self.side_by_side(*sides, whole=line.relation == "=")
        if None in index and line.relation != "=" and not all(map(is_uniform, sides)):
            written = [
                self.scalar(e) if is_uniform(e) else w for e, w in zip(sides, written, strict=True)
            ]
        formula = f" {line.relation} ".join(map(m.source, written))
        for p in (c.where_zero for c in line.sources if c.where_zero):
            at = self.writer.entry(p, index if p.shape else (), NONE_USED)
            formula = sentence("$ where $", formula, f"{m.source(at)} = 0")
        return formula

    def lines(self, constraints: Sequence[Constraint | Cone]) -> list[Line]:
        """Return constraints with their labels."""
        self.glossary.symmetries.note(constraints)
        found = chains(constraints)
        labels = [label([c] if isinstance(c, Cone) else c.sources) for c in found]
        return [
            Line(formula + rf" \quad {sentence('for each $', groups)}" * bool(groups), labels[k])
            for k, formula, groups in self.glossary.grouped(list(map(self.chain, found)), labels)
        ]

    def conditions(self, constraints: Sequence[Constraint]) -> str:
        """Return constraints as one list."""
        return AND.join(line.formula for line in self.lines(constraints))

    def names(self, variables: Iterable[Variable]) -> str:
        """List variables."""
        return ", ".join(self.glossary.variable(x) for x in variables)

    @property
    def L(self) -> str:
        """The Lagrangian's letter."""
        return r"\mathcal{L}" if "L" in self.glossary.taken else "L"

    def _objective(self, description: Description) -> list[Line]:
        """A term that `plus` added is named under a brace or, if it is long, on its own line."""
        self.glossary.symmetries.note(description.constraints)
        terms: Sum = []
        lines = []
        for name, part in description.parts:
            written = self.scalar(part)
            braced = rf"\underbrace{{{m.source(written)}}}_{{{text(name)}}}"
            if name and width(braced) > UNBREAKABLE:
                lines.append(Line(continued(written), text(f"({name})")))
            else:
                terms += m.single(Rank.BRACKET, braced) if name else written
        return [Line(m.source(terms)), *lines]

    def _selects(self, step: object) -> bool:
        return isinstance(step, Gather) and not self.writer.has_names(step)

    def _expansion(self, description: Description, x: Variable) -> str:
        """Return w = Σβⱼφ(xⱼ): CVXPY's variable is β."""
        assert x.space
        terms: Sum = []
        name = "beta" + x.name[1:] if x.name.startswith("w") else f"beta_{x.name}"
        matrices = self.writer.prefers_matrices
        column = "k" if len(x.shape) > 1 and not matrices else None
        for k, points in enumerate(description.span(x.space)):
            beta = self.glossary.variable(name + "'" * k, () if matrices else ("j", column))
            if matrices:
                features = m.single(Rank.VECTOR, self.glossary.features(points))
                terms += m.matmul(m.transposed(features), m.single(Rank.VECTOR, beta))
            else:
                feature = Factor(Rank.VECTOR, self.glossary.feature(points, "j"))
                terms += m.summed(m.times(m.single(Rank.VARIABLE, beta), feature), "j")
        return f"{self.glossary.variable(x, [column])} = {m.source(terms)}"

    def _member(self, constraint: Cone) -> str:
        args = [m.source(self.writer.listed(arg, NONE_USED)) for arg in constraint.args]
        return args[0] if len(args) == 1 else f"({', '.join(args)})"


def like(expr: Expr, name: str) -> Expr:
    """Return a variable with this name and the shape of `expr`."""
    shape = (1, *expr.shape[1:]) if expr.space else expr.shape
    return Expr.of(Variable(name, cp.Variable(shape), expr.space, expr.per_feature))


def continued(terms: Sum) -> str:
    """Return terms that carry on a sum from the line above."""
    written = m.source(terms)
    return f"{{}} - {written[1:]}" if written.startswith("-") else f"{{}} + {written}"


def cone(constraint: Cone) -> str:
    """Return the name of a set that we do not write out."""
    return rf"\mathcal{{K}}_{{{text(type(constraint.original).__name__)}}}"
