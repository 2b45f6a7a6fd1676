"""A problem as a lecturer would write it, and the Lagrangian and KKT conditions that follow."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from svm_cvx.typesetting.expressions import constraint_sides, expression, text


class Typeset(str):
    """LaTeX source that Jupyter shows as mathematics."""

    def _repr_latex_(self) -> str:
        return f"$${self}$$"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Row(NamedTuple):
    """One constraint. A multiplier with the subscript i or j stands for one per index."""

    left: str
    relation: str  # \le, \ge or =
    right: str
    multiplier: str

    @property
    def excess(self) -> str:
        """The g that the constraint keeps at or above 0, with brackets if it needs them."""
        more, less = self.left, self.right
        if self.relation == r"\le":
            more, less = less, more
        if less != "0":
            simple = self.multiplier.endswith(("_i", "_j", "_i^*")) or not re.search("[+-]", less)
            flipped = less.translate(str.maketrans("+-", "-+")) if simple else f"({less})"
            more = f"{more} - {flipped}" if more != "0" else f"-{flipped}"
        return rf"\big({more}\big)" if re.search("[+-]|sum", more) else more

    @property
    def term(self) -> str:
        """The product of the multiplier and `excess`, summed over its index."""
        index = re.search("_([ij])", self.multiplier)
        if index:
            return rf"\sum_{index[1]} {self.multiplier} {self.excess}"
        return rf"{self.multiplier} \cdot {self.excess}"


@dataclass(frozen=True)
class Blackboard:
    r"""The mathematics of a formulation.

    Text in [[double brackets]] belongs to the slack, and is left out for a hard margin.
    `stationarity` maps each variable to the equation that ∂L = 0 gives.
    """

    sense: str  # "min" or "max"
    over: str
    objective: str
    constraints: Mapping[str, Row]
    stationarity: Mapping[str, str] = field(default_factory=dict)
    where: str = ""

    def specialised(
        self, constraints: Mapping[str, Any], *, hard: bool, linear: bool
    ) -> Blackboard:
        """Keep the named constraints, and write out the linear kernel and the hard margin."""

        def edit(source: str) -> str:
            source = re.sub(r"\[\[(.*?)\]\]", "" if hard else r"\1", source)
            if linear:
                source = re.sub(r"\\phi\((x_[ij])\)", r" \1", source)
                source = source.replace("K(x_i, x_j)", r"x_i^\top x_j")
            return source

        rows = {k: Row(*map(edit, row)) for k, row in self.constraints.items() if k in constraints}
        equations = {edit(k): edit(v) for k, v in self.stationarity.items() if edit(k)}
        where = "" if linear else self.where
        return Blackboard(self.sense, edit(self.over), edit(self.objective), rows, equations, where)

    def extended(
        self,
        constraints: Mapping[str, Any],
        terms: Mapping[str, Any],
        variables: Sequence[str] = (),
    ) -> Blackboard:
        """Add CVXPY constraints and objective terms. The parent's stationarity no longer holds."""
        added = {
            name: Row(*constraint_sides(constraint), rf"\lambda_{{{text(name)}}}")
            for name, constraint in constraints.items()
        }
        parts = [self.objective]
        parts += [rf"\underbrace{{{expression(t)}}}_{{{text(name)}}}" for name, t in terms.items()]
        rows = {**self.constraints, **added}
        over = ", ".join([self.over, *variables])
        return Blackboard(self.sense, over, " + ".join(parts), rows, {}, self.where)

    def problem(self) -> Typeset:
        lines = [rf"\{self.sense}_{{{self.over}}} \quad & {self.objective}"]
        for k, (name, row) in enumerate(self.constraints.items()):
            lead = "" if k else r"\text{subject to} \quad"
            lines.append(rf"{lead} & {row.left} {row.relation} {row.right} && {text(f'({name})')}")
        return _aligned(lines + [rf"\text{{where}} \quad & {self.where}"] * bool(self.where))

    def lagrangian(self) -> Typeset:
        lines = [rf"L = {{}} & {self.objective}"]
        for name, row in self.constraints.items():
            # CVXPY's signs, so that the multipliers here are the ones it reports.
            plus = (self.sense == "min") == (row.relation == "=")
            lines.append(rf"& {{}} {'+' if plus else '-'} {row.term} && {text(f'({name})')}")
        return _aligned(lines)

    def kkt(self) -> Typeset:
        rows = self.constraints.values()
        inequalities = [row for row in rows if row.relation != "="]
        groups = {
            "stationarity": [
                rf"{equation} && (\partial L / \partial {variable})"
                for variable, equation in self.stationarity.items()
            ]
            or [rf"0 \in \partial_{{{self.over}}} L"],
            "feasibility": [f"{row.left} {row.relation} {row.right}" for row in rows],
            "multiplier signs": [r",\quad ".join(rf"{r.multiplier} \ge 0" for r in inequalities)],
            "complementary slackness": [rf"{r.multiplier} \, {r.excess} = 0" for r in inequalities],
        }
        return _aligned(
            [
                rf"{'' if k else text(title)} \quad & {line}"
                for title, lines in groups.items()
                for k, line in enumerate(filter(None, lines))
            ]
        )


def _aligned(lines: list[str]) -> Typeset:
    return Typeset("\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}")
