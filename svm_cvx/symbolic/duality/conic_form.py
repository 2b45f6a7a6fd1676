"""Have CVXPY rewrite in cones the atoms for which we have no rule.

An atom g(e) is replaced by an epigraph variable t. A new variable p stands for e, and CVXPY writes
g(p) ≤ t in cones. The constraint that *ties* p to e is e = p, or e ≤ p for a convex e, or e ≥ p for
a concave one. Only that atom is rewritten, so the atoms around it and inside it keep their rules.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import cvxpy as cp
from cvxpy.atoms.affine.wraps import nonneg_wrap, symmetric_wrap
from cvxpy.reductions import Dcp2Cone
from cvxpy.utilities.solver_context import SolverInfo

from svm_cvx.symbolic.expressions import cones
from svm_cvx.symbolic.expressions.description import Block, Cone, Constraint, Description, Relation
from svm_cvx.symbolic.expressions.nonlinear_atoms import OF_VARIABLES
from svm_cvx.symbolic.expressions.notation import Notation
from svm_cvx.symbolic.expressions.problem_reader import attribute_constraints, read_constraint
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Variable

# The solver for which CVXPY is to rewrite: one that takes each cone as it is.
_ANY_CONE = SolverInfo(
    supported_constraints=frozenset(
        [cp.Zero, cp.NonNeg, cp.SOC, cp.PSD, cp.ExpCone, cp.PowCone3D, cp.PowConeND]
    )
)


class ConicForm(NamedTuple):
    """An equivalent problem in which every atom has a rule."""

    description: Description
    rewritten: tuple[str, ...] = ()  # the names of the atoms and cones that CVXPY rewrote
    ties: tuple[tuple[Block, Constraint], ...] = ()  # for each argument e, the constraint p = e


def conic_form(description: Description, without_rule: Collection[Atom]) -> ConicForm:
    """Rewrite the given atoms, and any cone that CVXPY approximates."""
    if not without_rule and not any(isinstance(c, Cone) for c in description.constraints):
        return ConicForm(description)
    work = _Rewriter(description, without_rule)
    parts = tuple((name, work.expression(part)) for name, part in description.parts)
    kept = []
    for c in description.constraints:
        if isinstance(c, Cone):
            work.cone(c)
        else:
            kept.append(replace(c, left=work.expression(c.left), right=work.expression(c.right)))
    whole = replace(
        description,
        parts=parts,
        constraints=(*kept, *work.constraints),
        unused=tuple(description.variables),
    )
    return ConicForm(whole, tuple(dict.fromkeys(work.names)), tuple(work.ties))


class _Rewriter:
    def __init__(self, description: Description, without_rule: Collection[Atom]) -> None:
        self.without_rule, self.reader = without_rule, Reader(Notation())
        self.constraints: list[Constraint] = []
        self.ties: list[tuple[Block, Constraint]] = []
        self.names: list[str] = []
        self._done: dict[Atom, Expr] = {}
        taken = {part.name for part in (*description.variables, *description.constraints)}
        self._letters = (name for k in count(1) if (name := f"z_{k}") not in taken)
        self._labels = (name for k in count(1) if (name := f"cone {k}") not in taken)

    def expression(self, expr: Expr) -> Expr:
        parts = (
            term.apply(self._atom(term.leaf), expr.shape)
            if isinstance(term.leaf, Atom)
            else Expr(expr.shape, (term,))
            for term in expr.terms
        )
        return Expr.sum(expr.shape, parts)

    def cone(self, cone: Cone) -> None:
        self.names.append(cones.kind_of(cone.original))
        pairs = zip(cone.original.args, cone.args, strict=True)
        self._add(cone.original.copy([self._stand_in(old, e, "==")[0] for old, e in pairs]))

    def _atom(self, atom: Atom) -> Expr:
        if atom not in self._done:
            args = tuple(map(self.expression, atom.args))
            kept = Expr.of(replace(atom, args=args))
            self._done[atom] = self._epigraph(atom, args) if atom in self.without_rule else kept
        return self._done[atom]

    def _epigraph(self, atom: Atom, args: tuple[Expr, ...]) -> Expr:
        self.names.append(atom.name)
        e = atom.original
        if atom.name in OF_VARIABLES:
            self.reader.substitutions |= zip((x.id for x in e.variables()), args, strict=True)
        else:
            stand_ins = []
            for j, (old, arg) in enumerate(zip(e.args, args, strict=True)):
                relation: Relation = "==" if old.is_affine() else "<=" if old.is_convex() else ">="
                stand_in, tie = self._stand_in(old, arg, relation)
                stand_ins.append(stand_in)
                self.ties += [((atom.key, j), tie)] if tie else []
            e = e.copy(stand_ins)
        t = cp.Variable(atom.shape)
        self._add(e == t if e.is_affine() else e <= t if e.is_convex() else e >= t)
        return self.reader.read(t)

    def _stand_in(self, old: Any, arg: Expr, relation: Relation) -> tuple[Any, Constraint | None]:
        """Return a variable p in place of an argument, and the constraint that ties it."""
        if old.is_constant():
            return old, None
        p = cp.Variable(arg.shape)
        self._introduce(p)
        tie = Constraint(next(self._labels), arg, relation, self.reader.read(p), attribute=True)
        self.constraints.append(tie)
        if p.size == old.size and p.shape != old.shape:  # the reader leaves out a flattening
            p = cp.reshape(p, old.shape, order="F")
        if old.is_nonneg() and relation != ">=":  # xexp is convex only where CVXPY knows that
            p = nonneg_wrap(p)
        is_symmetric = old.ndim == 2 and p.shape == old.shape and old.is_symmetric()
        return (symmetric_wrap(p) if is_symmetric else p), tie

    def _add(self, constraint: Any) -> None:
        problem = cp.Problem(cp.Minimize(0), [constraint])
        with warnings.catch_warnings(action="ignore"):  # they advise the user of plain CVXPY
            problem = Dcp2Cone(solver_context=_ANY_CONE).apply(problem)[0]
        if any(cones.kind_of(c) in cones.APPROXIMATED for c in problem.constraints):
            from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone

            problem = ApproxCone2Cone().apply(problem)[0]
        for variable in problem.variables():
            self._introduce(variable)
        for c in problem.constraints:
            found = read_constraint(self.reader, next(self._labels), c)
            assert isinstance(found, Constraint), c
            self.constraints.append(replace(found, original=None, attribute=True))

    def _introduce(self, variable: Any) -> None:
        reader = self.reader
        if variable.id not in reader.variables and variable.id not in reader.substitutions:
            reader.variables[variable.id] = x = Variable(next(self._letters), variable)
            self.constraints += attribute_constraints(reader, x)
