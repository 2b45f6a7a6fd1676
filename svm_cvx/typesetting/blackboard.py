"""A problem as a lecturer would write it, and the Lagrangian and KKT conditions that follow."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from svm_cvx.typesetting.expressions import Known, constraint_sides, difference, expression, text


class Typeset(str):
    """LaTeX source that Jupyter shows as mathematics."""

    def _repr_latex_(self) -> str:
        return f"$${self}$$"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class Row(NamedTuple):
    """One constraint. A multiplier with the subscript i or j stands for one per index."""

    left: str
    relation: str  # \le, \ge, = or, for a cone, \in
    right: str
    multiplier: str
    product: str = ""  # of the multiplier and the excess, if the sides are not plain sums

    @property
    def priced(self) -> str:
        """The multiplier times the g that the constraint keeps at or above 0."""
        if self.product:
            return self.product
        more, less = self.left, self.right
        if self.relation == r"\le":
            more, less = less, more
        if less != "0":
            more = f"{more} - {less.translate(str.maketrans('+-', '-+'))}"
        if "sum" in more:
            more = rf"\Big({more}\Big)"
        elif re.search("[+-]", more):
            more = rf"\big({more}\big)"
        return rf"{self.multiplier} \, {more}"

    @property
    def term(self) -> str:
        """Its part of the Lagrangian: `priced`, summed over its index."""
        index = None if self.product else re.search("_([ij])", self.multiplier)
        return rf"\sum_{index[1]} {self.priced}" if index else self.priced


@dataclass(frozen=True)
class Blackboard:
    r"""The mathematics of a formulation.

    Text in [[double brackets]] belongs to the slack, and is left out for a hard margin.
    `stationarity` maps each variable to the equation that ∂L = 0 gives. `where` applies to
    kernels other than the linear one, and `notation` to all.
    """

    sense: str  # "min" or "max"
    over: str
    objective: str
    constraints: Mapping[str, Row]
    stationarity: Mapping[str, str] = field(default_factory=dict)
    where: str = ""
    notation: str = ""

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
        over = edit(self.over)
        if (defining := rows.get("expansion")) is not None:
            # It brings in a variable that stands nowhere else, so its multiplier is 0.
            over = f"{defining.left}, {over}"
            product = rf"{defining.multiplier}^\top ({defining.left} - {defining.right})"
            rows["expansion"] = defining._replace(product=product)
            equations = {defining.left: f"{defining.multiplier} = 0", **equations}
        return replace(
            self,
            over=over,
            objective=edit(self.objective),
            constraints=rows,
            stationarity=equations,
            where="" if linear else self.where,
        )

    def extended(
        self,
        constraints: Mapping[str, Any],
        terms: Mapping[str, Any],
        known: Known,
        variables: Sequence[str] = (),
    ) -> Blackboard:
        """Add CVXPY constraints and objective terms. The parent's stationarity no longer holds."""
        added = {name: _row(name, constraint, known) for name, constraint in constraints.items()}
        named = [
            rf"\underbrace{{{expression(term, known)}}}_{{{text(name)}}}"
            for name, term in terms.items()
        ]
        return replace(
            self,
            over=", ".join([self.over, *variables]),
            objective=" + ".join([self.objective, *named]),
            constraints={**self.constraints, **added},
            stationarity={},
        )

    def problem(self) -> Typeset:
        """Return the objective, and each constraint with its name."""
        rows = [
            rf"{row.left} {row.relation} {row.right} && {text(f'({name})')}"
            for name, row in self.constraints.items()
        ]
        return _aligned(
            {
                rf"\{self.sense}_{{{self.over}}}": [self.objective],
                text("subject to"): rows,
                text("where"): [self.where, self.notation],
            }
        )

    def lagrangian(self) -> Typeset:
        """Return L with CVXPY's signs, so that its multipliers are the ones CVXPY reports."""
        lines = [self.objective]
        for name, row in self.constraints.items():
            plus = (self.sense == "min") == (row.relation == "=")
            lines.append(rf"{{}} {'+' if plus else '-'} {row.term} && {text(f'({name})')}")
        return _aligned({"L =": lines}, gap="{}")

    def kkt(self) -> Typeset:
        """Return the four groups of conditions."""
        rows = self.constraints.values()
        inequalities = [row for row in rows if row.relation != "="]
        signs = [
            rf"{row.multiplier} \in {row.right}^*"
            if row.relation == r"\in"
            else rf"{row.multiplier} \ge 0"
            for row in inequalities
        ]
        stationarity = [
            rf"{equation} && (\partial L / \partial {variable})"
            for variable, equation in self.stationarity.items()
        ]
        return _aligned(
            {
                text("stationarity"): stationarity or [rf"0 \in \partial_{{{self.over}}} L"],
                text("feasibility"): [
                    rf"{row.left} {row.relation} {row.right} && {text(f'({name})')}"
                    for name, row in self.constraints.items()
                ],
                text("multiplier signs"): [
                    r",\quad ".join(signs[k : k + 4]) for k in range(0, len(signs), 4)
                ],
                text("complementary slackness"): [f"{row.priced} = 0" for row in inequalities],
            }
        )


def _row(name: str, constraint: Any, known: Known) -> Row:
    sides, g = constraint_sides(constraint, known), difference(constraint, known)
    multiplier = rf"\lambda_{{{text(name)}}}"
    if sides[1] == r"\in" or len(constraint.shape) > 1:
        return Row(*sides, multiplier, rf"\langle {multiplier}, {g} \rangle")
    joint = r"^\top" if constraint.size > 1 else r" \,"
    g = rf"\big({g}\big)" if constraint.size > 1 and " " in g and not g.startswith(r"\big(") else g
    return Row(*sides, multiplier, f"{multiplier}{joint} {g}")


def _aligned(groups: Mapping[str, Sequence[str]], gap: str = r"\quad") -> Typeset:
    """Set each group's lines in one column, with its title beside the first."""
    lines = [
        f"{'' if k else f'{title} {gap} '}& {line}"
        for title, group in groups.items()
        for k, line in enumerate(filter(None, group))
    ]
    return Typeset("\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}")
