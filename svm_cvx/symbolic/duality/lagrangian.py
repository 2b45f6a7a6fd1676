"""Build the Lagrangian of a description, and collect its terms by variable.

This is reverse-mode differentiation. A weight starts as 1 on the objective, and as the multiplier
on each constraint. It passes down through linear maps by their adjoints. At a non-linear atom, a
rule makes a new multiplier, which passes on down. Whatever reaches a variable is L's slope in it.

A maximum is handled as the minimum of its negative.
"""

from __future__ import annotations

from collections import defaultdict

from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.duality.conic_form import conic_form
from svm_cvx.symbolic.duality.names import condition_name, multiplier_names
from svm_cvx.symbolic.duality.rules import RULES
from svm_cvx.symbolic.duality.steps import DualVariables, Multiplier, Step
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

__all__ = ["Lagrangian", "Multiplier", "Step", "obstacles"]


class Lagrangian(DualVariables):
    """L = constant + Σₓ ⟨slopes[x], x⟩, for multipliers that meet the `conditions`.

    If some atoms have no rule, `description` is the problem with those in cones, and `rewritten`
    names them.
    """

    def __init__(self, description: Description) -> None:
        if found := obstacles(description):
            raise InputError(
                f"No dual can be derived, because there is no rule for {' or '.join(found)}. "
                "solve() still works, without a certificate of optimality."
            )
        description, self.rewritten, ties = conic_form(description, _without_rule(description))
        names, register = multiplier_names(description)
        super().__init__(description, register)
        self.steps: list[Step] = []
        self._collected: dict[Variable | None, list[Expr]] = defaultdict(list)

        constraints = description.with_multipliers
        for constraint in constraints:  # first, so that α is the dual's first variable
            if not constraint.semidefinite:
                self._add_multiplier(constraint, names[constraint.name])
        self._pass_down(description.objective, Expr.number(description.sign))
        for constraint in constraints:
            if constraint.semidefinite:
                self._add_semidefinite(constraint, names[constraint.name])
            else:
                self._pass_down(constraint.expr, self.weights[constraint.name])
        for block, tie in ties:
            self.weights[block] = self.weights[tie.name] * (-1 if tie.relation == ">=" else 1)

        self.constant = Expr.sum((), self._collected[None])
        self.slopes = {
            x: Expr.sum(x.shape, self._collected[x]) for x in description.in_written_order
        }

    def explicit_slopes(self, squares: list[Step] | None = None) -> dict[Variable, Expr]:
        """Return the slopes with each square's multiplier written as the derivative 2λe."""
        slopes = self.slopes
        for step in [s for s in self.steps if s.is_explicit] if squares is None else squares:
            slopes = {
                x: s.substitute(step.variables[0], step.derivative) for x, s in slopes.items()
            }
        return slopes

    def _add_multiplier(self, constraint: Constraint, name: str) -> None:
        sources = ((constraint.name, 1.0),)
        u = Expr.of(self.new_multiplier(name, constraint.expr, sources, constraint))
        self.weights[constraint.name] = u
        if constraint.relation != "==":
            self.require(Constraint(condition_name(name, "nonnegative"), u, ">=", Expr(u.shape)))

    def _add_semidefinite(self, constraint: Constraint, name: str) -> None:
        """E ⪰ 0 has no scalar multiplier. It has the matrix Z that the rule of its atom makes."""
        atom = constraint.left.bare
        assert isinstance(atom, Atom)
        self._apply_rule(step := Step(self, atom, Expr.number(1, atom.shape), name))
        Z = Expr.of(step.variables[0])
        self.weights[constraint.name] = (Z + Z.transposed()) / 2 if atom.parameters[0] else Z

    def _pass_down(self, expr: Expr, weight: Expr) -> None:
        """Add ⟨weight, expr⟩ to L."""
        on_atoms: dict[Atom, list[Expr]] = defaultdict(list)
        for term in expr.terms:
            leaf, reached = term.leaf, term.pull_back(weight)
            (on_atoms[leaf] if isinstance(leaf, Atom) else self._collected[leaf]).append(reached)
        for atom, weights in on_atoms.items():
            self._apply_rule(Step(self, atom, Expr.sum(atom.shape, weights)))

    def _apply_rule(self, step: Step) -> None:
        self.steps.append(step)
        RULES[step.atom.name].conjugate(step)
        self._collected[None].append(step.added)
        for block, argument, weight in step.weighted:
            self.weights[block] = weight
            self._pass_down(argument, weight)


def obstacles(description: Description) -> list[str]:
    """Name whatever keeps the description from having a dual, such as an integer variable."""
    unreadable = (a.name for a in description.atoms if a.name not in RULES and a.original is None)
    return [*(f"the atom {name}" for name in dict.fromkeys(unreadable)), *description.obstacles]


def _without_rule(description: Description) -> set[Atom]:
    """Return the atoms that CVXPY must rewrite in cones.

    The rule for log det applies only where that is a term of the objective, times a plain number.
    """
    plain = {term.leaf for term in description.objective.terms if not term.maps}
    plain -= {term.leaf for term in description.objective.terms if term.maps}
    return {
        atom
        for atom in description.atoms
        if atom.name not in RULES or (atom.name == "log_det" and atom not in plain)
    }
