"""Four more steps that a person takes by hand, each of which leaves an equivalent, shorter dual.

- Multiply out the squared distances ‖xᵢ − c‖², so that they need no multiplier of their own.
- Solve a vector equation for several multipliers at once, if no two occur in the same entry.
- Divide by 1, not by Σαᵢ, where Σαᵢ = 1 is a constraint.
- Eliminate a multiplier with no cost: α ≤ u ≤ 1 and Σuᵢ = k become α ≤ 1 and Σαᵢ ≤ k.
"""

from __future__ import annotations

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from svm_cvx.symbolic.duality.lagrangian import Step
from svm_cvx.symbolic.duality.simplifier import (
    Reduction,
    Simplifier,
    has_parameter,
    nonnegative_variables,
    plain_coef,
    terms_in,
    tidy,
    without,
)
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    Gather,
    MatMul,
    Scale,
    Scatter,
    spreading,
)
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable


def expand_distances(description: Description) -> tuple[Description, list[Reduction]]:
    """Write each ‖xᵢ − c‖² in the constraints as ‖xᵢ‖² − 2xᵢᵀc + ‖c‖²."""
    done: list[Reduction] = []

    def expanded(side: Expr) -> Expr:
        for term in side.terms:
            if found := _squared_distances(term):
                count, new = found
                outer = term._replace(maps=term.maps[: len(term.maps) - count])
                old = Expr(new.shape, (Term(1.0, term.maps[len(outer.maps) :], term.leaf),))
                side = outer.apply(new, side.shape) + (side - Expr(side.shape, (term,)))
                done.append(Reduction("distance", old, new))
        return side

    constraints = tuple(
        replace(c, left=expanded(c.left), right=expanded(c.right))
        if isinstance(c, Constraint)
        else c
        for c in description.constraints
    )
    return replace(description, constraints=constraints) if done else description, done


def _squared_distances(term: Term) -> tuple[int, Expr] | None:
    """If the term ends in ‖xᵢ − c‖², return how many of its maps that takes, and the expansion."""
    if not (isinstance(term.leaf, Atom) and term.leaf.name == "square"):
        return None
    e, count = term.leaf.args[0], 1
    if isinstance(norm := e.bare, Atom) and norm.name == "norm2":
        e, count, summed = norm.args[0], 0, norm.spread.adjoint()
    elif term.maps and isinstance(term.maps[-1], Scatter):
        summed = term.maps[-1]
    else:
        return None
    points, centre = e.only(lambda t: t.leaf is None), e.only(lambda t: t.leaf is not None)
    match points.terms, centre.terms:
        case [
            [Term(a, (Scale(Datum(shape=(_, _)) as X, Gather() as at, False), Gather(source=())))],
            [Term(b, (Gather() as repeat,), Variable() as c)],
        ] if X.source is not None and at.is_identity:
            pass
        case _:
            return None
    for axis in 1, 0:  # the points are the rows of X, or its columns
        n, d = X.shape[1 - axis], X.shape[axis]
        if (
            math.prod(c.shape) == d
            and np.array_equal(repeat.index, np.indices(X.shape)[axis])
            and summed == spreading(X.shape, axis, summed.shape).adjoint()
        ):
            lengths = atoms.square(atoms.reduction("norm2", Expr.constant(X), (n,), axis))
            new = Expr.constant(Datum((n,), formula=lengths)) * a**2
            new += Expr.of(c).reshape((d,)).through(MatMul(X, axis == 0)) * (2 * a * b)
            new += atoms.sum_squares(Expr.of(c).reshape((d,))).broadcast((n,)) * b**2
            return count, new.reshape(summed.shape)
    return None


class Reducer(Simplifier):
    """A simplifier that also takes the last three steps in the module's list."""

    def may_solve_in_parts(self, step: Step) -> bool:
        return True

    def finish(self) -> None:
        """Take the steps that follow the last stationarity equation."""
        for term in self.objective.terms:
            if isinstance(term.leaf, Atom) and term.leaf.name == "sum_squares_over":
                self._fix_divisor(term, term.leaf)
        for multiplier in self.lagrangian.multipliers:
            if not self.objective.contains(multiplier.variable):
                self._drop_gap(multiplier.variable)

    def _fix_divisor(self, term: Term, atom: Atom) -> None:
        """In ‖u‖²/d, replace d by the positive number that an equality gives it."""
        u, d = atom.args
        for c in self.constraints:
            like = [t for t in c.expr.terms if d.terms and t[1:] == d.terms[0][1:]]
            if c.relation != "==" or not like or term.maps or (atom.key, 1) in self.symbols:
                continue
            ratio = like[0].coef / d.terms[0].coef
            if (value := (d - c.expr / ratio).as_number) and value > 0:
                plain = replace(atom, name="sum_squares", args=(u,), build=cp.sum_squares)
                new = Expr.of(plain) * (term.coef / value)
                self.objective = self.objective.only(lambda t: t is not term) + new
                # The equality's multiplier no longer has to cancel the slope in d.
                self._rewrite_symbol(c, self.symbol(c.name, c.expr) - new / (value * ratio))
                self.reductions.append(Reduction("divisor", d, Expr.number(value)))
                return

    def _drop_gap(self, s: Variable) -> None:
        """Remove s if its constraints are least ≤ s ≤ most and one equality for Σsᵢ.

        Such an s exists exactly if least ≤ most, and the sum is between its values at those two.
        """
        uses = [c for c in self.constraints if c.expr.contains(s)]
        totals = [c for c in uses if c.relation == "=="]
        bounds = {c: plain_coef(c.expr, s) for c in uses if c.relation != "=="}
        if len(totals) != 1 or not all(bounds.values()) or not all(c.expr.is_affine for c in uses):
            return
        (total,), everything = totals, Gather.broadcast((), s.shape).adjoint()
        if [term.maps for term in terms_in(total.expr, s).terms] != [(everything,)]:
            return
        sign = math.copysign(1, terms_in(total.expr, s).terms[0].coef)
        limits = {c: without(c.expr, s) / -coef for c, coef in bounds.items()}
        lower, upper = ([c for c in bounds if bounds[c] * side > 0] for side in (-1, 1))
        signed = nonnegative_variables(self.constraints) - {s}
        largest = (
            c
            for c in lower
            if all(self._is_nonnegative(limits[c] - limits[d], signed) for d in lower)
        )
        at_most = (total.expr.substitute(s, limits[c]) * sign for c in upper)
        least = next(largest, None)
        if not least or len(upper) > 1 or not all(self._is_nonnegative(g, signed) for g in at_most):
            return

        inequality = tidy(replace(total, left=total.expr * sign, relation="<=", right=Expr(())))
        self._rewrite_symbol(total, self.symbol(total.name, total.expr) * sign)
        self.constraints = [
            inequality if c is total else c for c in self.constraints if c not in lower
        ]
        for c in lower:  # the largest lower bound binds, and cancels the other slopes in s
            binding = self.slope_of_dual(s) / -bounds[c] if c is least else Expr(s.shape)
            self._rewrite_symbol(c, binding)
        self.reductions.append(Reduction("gap", Expr.of(s), limits[least]))
        other = limits[least].bare
        if isinstance(other, Variable) and any(
            other in step.variables for step in self.lagrangian.steps
        ):
            self.substitute(other, Expr.of(s))  # s, the outer atom's, had the first choice of names
        else:
            self.substitute(s, limits[least])

    def _rewrite_symbol(self, constraint: Constraint, value: Expr) -> None:
        """Replace the multiplier that a constraint had, in the primal variables' formulas."""
        if symbol := self.symbols.get(constraint.name):
            self.formulas = {x: f.substitute(symbol, value) for x, f in self.formulas.items()}

    def _is_nonnegative(self, expr: Expr, signed: set[Variable]) -> bool:
        """Whether every factor of every term is, given that the variables in `signed` are."""
        evaluator = Evaluator(self.lagrangian.description)
        steps = [step for term in expr.terms for step in term.maps]
        data = [step.datum for step in steps if isinstance(step, Scale)]
        return (
            all(t.coef > 0 and (t.leaf is None or t.leaf in signed) for t in expr.terms)
            and not any(isinstance(step, MatMul) for step in steps)
            and all(
                isinstance(d.source, cp.Expression) and d.source.is_nonneg()
                if has_parameter(d)
                else evaluator.datum(d).min() >= 0
                for d in data
            )
        )
