"""A statement together with its data and its description: what the pipeline works on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from svm_cvx.core.data import TrainingSet
from svm_cvx.symbolic.duality import Derivation, derive
from svm_cvx.symbolic.expressions.description import Assignment, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import MatMul, Points
from svm_cvx.symbolic.expressions.problem_reader import describe, extend
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Expr, Variable
from svm_cvx.symbolic.expressions.writer import state

Recover = Callable[[], Mapping[str, Any]]


class Statement(NamedTuple):
    """An objective, named constraints, and how to read what the variables do not name."""

    objective: cp.Minimize | cp.Maximize
    constraints: Mapping[str, cp.Constraint]
    recover: Recover | None = None
    rho: Callable[[], Any] | None = None  # the margin's height, by which a solution is divided
    reported: Callable[[float], float] = float  # from the optimal value to the SVM's objective


@dataclass(frozen=True, eq=False)
class Stated:
    """`primal` is set for a derived dual, whose answer is read through the problem it came from."""

    data: TrainingSet
    reader: Reader
    description: Description
    recover: Recover | None = None
    rho: Callable[[], Any] | None = None
    reported: Callable[[float], float] = float
    primal: tuple[Stated, Derivation] | None = None

    @classmethod
    def of(cls, data: TrainingSet, statement: Statement) -> Stated:
        reader = Reader(data)
        description = describe(reader, statement.objective, statement.constraints)
        return cls(data, reader, description, statement.recover, statement.rho, statement.reported)

    def extended(self, constraints: Mapping[str, Any], terms: Mapping[str, Any]) -> Stated:
        """Return a variant with more constraints, and more terms in the objective."""
        coefficients = {x.cvxpy.id for x in self.description.variables if x.space}
        additions = [*constraints.values(), *terms.values()]
        if any(v.id in coefficients for part in additions for v in part.variables()):
            # An addition speaks of β itself, so w is no longer any vector of the feature space.
            statement = Statement(*self.in_cvxpy, self.recover, self.rho, self.reported)
            return Stated.of(self.data, statement).extended(constraints, terms)
        objective = self.description.stated
        if objective is not None and terms:
            objective = type(objective)(sum(terms.values(), objective.expr))
        description = extend(self.reader, self.description, constraints, terms, objective)
        added = description.parts[len(self.description.parts) :]
        if self.is_a_dual and any(self._meets_the_points(term) for _, term in added):
            return replace(self, description=description, recover=None, primal=None)
        return replace(self, description=description)

    @property
    def is_a_dual(self) -> bool:
        return any(x.name == "alpha" for x in self.description.variables)

    def _meets_the_points(self, added: Expr) -> bool:
        """Whether a term holds X or K. In a dual, such a term changes the formula for w."""
        steps = (step for term in added.walk() if term.leaf is not None for step in term.maps)
        matrices = (step.matrix for step in steps if isinstance(step, MatMul))
        return any(
            matrix.space.data is self.data
            if isinstance(matrix, Points)
            else matrix is self.reader.constants.X
            for matrix in matrices
        )

    def derivation(self, *, absorb: bool = True) -> Derivation:
        """Derive the dual. It is not kept, since it can depend on which parameters are 0."""
        return derive(self.description, one_class=self.data.task == "one-class", absorb=absorb)

    def dual(self) -> Stated:
        """Return the derived dual."""
        derivation = self.derivation()
        self.reader.adopt(derivation.dual.variables)
        primal = self, derivation
        return Stated(
            self.data, self.reader, derivation.dual, reported=self.reported, primal=primal
        )

    def family(self) -> list[Description]:
        """Return the statement that a person wrote, and the duals from there to this one."""
        return [*(self.primal[0].family() if self.primal else []), self.description]

    @cached_property
    def in_cvxpy(self) -> tuple[Any, dict[str, Any]]:
        """The objective and the constraints. With a kernel, this forms the Gram matrix."""
        objective, constraints = state(self.description)
        for constraint in (
            self.description.effective_constraints
        ):  # `fit` may have left multipliers in the caller's own
            if constraint.stated is not None and constraint.stated.dual_value is not None:
                constraints[constraint.name].dual_variables[0].save_value(
                    constraint.stated.dual_value
                )
        return objective, constraints

    def problem(self, scale: float = 1.0) -> cp.Problem:
        """Return the problem, with its objective multiplied by `scale`."""
        objective, constraints = self.in_cvxpy
        return cp.Problem(
            objective if scale == 1 else scale * objective, list(constraints.values())
        )

    def variables_of(self, unknown: Variable) -> dict[str, Any]:
        """Return an unknown's CVXPY variables by name. A vector in feature space has its β."""
        if unknown.space is None:
            return {unknown.name: unknown.cvxpy}
        name = "beta" + unknown.name[1:] if unknown.function else unknown.cvxpy.name()
        own, *others = map(unknown.coefficients, self.description.span(unknown.space))
        return {name: own} | {f"{name}_at_{k}": beta for k, beta in enumerate(others, start=1)}

    def solvers_answer(self, scale: float = 1.0) -> Assignment:
        """Read what a solver left in `problem(scale)`."""
        values = {
            x: np.concatenate([np.atleast_1d(v.value) for v in self.variables_of(x).values()])
            .reshape(x.shape)
            .astype(float)
            for x in self.description.variables
        }
        multipliers = {
            name: np.array(constraint.dual_value, dtype=float) / scale
            for name, constraint in self.in_cvxpy[1].items()
            if len(constraint.dual_variables) == 1 and constraint.dual_value is not None
        }
        for constraint in (
            self.description.effective_constraints
        ):  # CVXPY gives a quadratic constraint's the shape (1,)
            if constraint.name in multipliers:
                multipliers[constraint.name] = multipliers[constraint.name].reshape(
                    constraint.expr.shape
                )
        return Assignment(values, dict(multipliers))  # type: ignore[arg-type]

    def load(self, answer: Assignment) -> None:
        """Put an answer into the CVXPY variables and the constraints' `dual_value`."""
        for unknown, value in answer.values.items():
            for _, beta in unknown.function.expansion if unknown.space and unknown.function else ():
                beta.value = None  # a variant may have used f at more points
            variables = list(self.variables_of(unknown).values())
            ends = np.cumsum([variable.shape[0] for variable in variables[:-1]], dtype=int)
            parts = np.split(value, ends) if unknown.space else [value]
            for variable, part in zip(variables, parts, strict=True):
                variable.value = variable.project(part)
        constraints = self._constraints_in_use()
        for constraint in self.description.constraints:
            found = answer.multipliers.get(constraint.name)
            if constraint.name in self.description.trivial_constraints and isinstance(
                constraint, Constraint
            ):
                found = np.zeros(constraint.left.shape)
            for target in constraints.get(constraint.name), constraint.stated:
                if target is not None and found is not None:
                    target.dual_variables[0].save_value(np.array(found)[()])

    @contextmanager
    def loaded(self, answer: Assignment) -> Iterator[None]:
        """Hold an answer in the CVXPY objects for a while, and then put back what they held."""
        leaves = [v for x in self.description.variables for v in self.variables_of(x).values()]
        leaves += [leaf for c in self._constraints_in_use().values() for leaf in c.dual_variables]
        own = (c.stated for c in self.description.effective_constraints if c.stated is not None)
        leaves += [leaf for c in own for leaf in c.dual_variables]
        before = [leaf.value for leaf in leaves]
        self.load(answer)
        try:
            yield
        finally:
            for leaf, value in zip(leaves, before, strict=True):
                leaf.save_value(value)

    def _constraints_in_use(self) -> dict[str, Any]:
        """Return the constraints of `in_cvxpy`, unless nobody has asked for those or needs them."""
        is_derived = self.description.stated is None
        return self.in_cvxpy[1] if is_derived or "in_cvxpy" in vars(self) else {}
