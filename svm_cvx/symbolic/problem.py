"""A convex problem, held both as a description and as CVXPY objects."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import cvxpy as cp
import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.data.function import has_placeholder
from svm_cvx.symbolic.duality import Derivation, derive
from svm_cvx.symbolic.expressions.cones import save_multipliers
from svm_cvx.symbolic.expressions.description import Assignment, Constraint, Description
from svm_cvx.symbolic.expressions.linear_maps import MatMul, Points
from svm_cvx.symbolic.expressions.notation import Notation, own_name
from svm_cvx.symbolic.expressions.problem_reader import describe, extend
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Expr, Variable
from svm_cvx.symbolic.expressions.writer import to_cvxpy
from svm_cvx.symbolic.loops.families import Written, nearest_to_zero


class VariablesByName(dict[str, Any]):
    """Variables by our names for them. CVXPY's own name, such as "var129", finds one too."""

    def __missing__(self, name: str) -> Any:
        return self._by_own_name()[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._by_own_name()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def _by_own_name(self) -> dict[str, Any]:
        return {x.name(): x for v in self.values() for x in (*getattr(v, "members", ()), v)}


@dataclass(frozen=True, eq=False)
class ConvexProblem:
    """A problem as the user wrote it, a variant of one, or a derived dual.

    For a derived dual, `primal` has the problem that it came from, and the derivation that leads
    from each one's answer to the other's.
    """

    reader: Reader
    description: Description
    primal: tuple[ConvexProblem, Derivation] | None = None
    written: Written = field(default_factory=Written)

    @classmethod
    def of(
        cls,
        objective: Any,
        constraints: Mapping[str, Any],
        notation: Notation,
        written: Written | None = None,
    ) -> ConvexProblem:
        """Read a CVXPY objective and its named constraints."""
        reader, written = Reader(notation), written or Written(objective.expr)
        return cls(reader, describe(reader, objective, constraints), None, written)

    @property
    def notation(self) -> Notation:
        return self.reader.notation

    @property
    def is_derived_dual(self) -> bool:
        """Whether it is the dual of `primal`, with nothing added since."""
        return bool(self.primal and self.primal[1].dual is self.description)

    def extended(
        self, constraints: Mapping[str, Any], terms: Mapping[str, Any], written: Written
    ) -> ConvexProblem:
        """Return a variant with more constraints, and more terms in the objective."""
        coefficients = {x.cvxpy.id for x in self.description.variables if x.space}
        additions = [*constraints.values(), *terms.values()]
        if any(v.id in coefficients for part in additions for v in part.variables()):
            # An addition speaks of β itself, so w is no longer any vector of the feature space.
            in_beta = ConvexProblem.of(*self.in_cvxpy, self.notation)
            return in_beta.extended(constraints, terms, written)
        objective = self.description.original
        if objective is not None and terms:
            objective = type(objective)(sum(terms.values(), objective.expr))
        description = extend(self.reader, self.description, constraints, terms, objective)
        variant = replace(self, description=description, written=written)
        return replace(variant, primal=None) if variant.adds_data_to(self) else variant

    def without(self, names: Collection[str]) -> ConvexProblem:
        """Return a variant that lacks some constraints. A derived dual loses its `primal`."""
        description = replace(
            self.description,
            constraints=tuple(c for c in self.description.constraints if c.name not in names),
            trivial_constraints=self.description.trivial_constraints.difference(names),
        )
        families = {k: family for k, family in self.written.families.items() if k not in names}
        return ConvexProblem(
            self.reader, description, None, replace(self.written, families=families)
        )

    def with_unused(self) -> ConvexProblem:
        """Return it with `written.unused` set to the variables that cancel, as z does in 0 * z."""
        written = self.written
        used = {v.id for x in self.description.variables for v in self.variables_of(x).values()}
        used |= {x.id for whole in written.lists if whole.id in used for x in whole.members}
        parts = [part for part in (written.objective, *written.constraints) if part is not None]
        found = {x.id: x for part in parts for x in part.variables() if x.id not in used}
        unused = [x for x in found.values() if not has_placeholder(x)]
        return replace(self, written=replace(written, unused=unused))

    def adds_data_to(self, parent: ConvexProblem) -> bool:
        """Whether this variant adds a part with X or K. In a dual, that changes what w is."""
        own, old = self.description, parent.description
        added = [term for _, term in own.parts[len(old.parts) :]]
        added += [c.expr for c in own.effective_constraints[len(old.effective_constraints) :]]
        return any(map(self._meets_the_points, added))

    def _meets_the_points(self, added: Expr) -> bool:
        steps = (step for term in added.walk() if term.leaf is not None for step in term.maps)
        matrices = (step.matrix for step in steps if isinstance(step, MatMul))
        return any(
            matrix.space.point_set is self.notation.point_set
            if isinstance(matrix, Points)
            else matrix is self.reader.constants.X
            for matrix in matrices
        )

    def derivation(self, *, absorb: bool = True) -> Derivation:
        """Derive the dual. It is not kept, since it can depend on which parameters are 0."""
        return derive(self.description, self.notation.negated, absorb=absorb)

    def dual(self) -> ConvexProblem:
        """Return the derived dual."""
        derivation = self.derivation()
        if self.notation.point_set is None:  # an SVM's dual keeps the variables that users look up
            derivation = derivation.reduced
        self.reader.adopt(derivation.dual.variables)
        return ConvexProblem(self.reader, derivation.dual, (self, derivation))

    def family(self) -> list[Description]:
        """Return the problem that a person wrote, and the duals from there to this one."""
        return [*(self.primal[0].family() if self.primal else []), self.description]

    @cached_property
    def in_cvxpy(self) -> tuple[Any, dict[str, Any]]:
        """The objective and the constraints. With a kernel, this forms the Gram matrix."""
        objective, constraints = to_cvxpy(self.description)
        for constraint in self.description.effective_constraints:
            if constraint.original is not None:  # `fit` may have left multipliers in that one
                ours = constraints[constraint.name].dual_variables
                for own, theirs in zip(ours, constraint.original.dual_variables, strict=True):
                    own.save_value(theirs.value)
        return objective, constraints

    def cvxpy_problem(self, scale: float = 1.0) -> cp.Problem:
        """Return the problem, with its objective multiplied by `scale`."""
        objective, constraints = self.in_cvxpy
        return cp.Problem(
            objective if scale == 1 else scale * objective, list(constraints.values())
        )

    def variables_of(self, x: Variable) -> dict[str, Any]:
        """Return a variable's CVXPY variables by name. A vector in feature space has its β."""
        if x.space is None:
            return {x.name: x.cvxpy}
        name = "beta" + x.name[1:] if x.function else x.cvxpy.name()
        own, *others = map(x.coefficients, self.description.span(x.space))
        return {name: own} | {f"{name}_at_{k}": beta for k, beta in enumerate(others, start=1)}

    @property
    def cvxpy_variables(self) -> dict[str, Any]:
        """All the CVXPY variables, by name."""
        found = (self.variables_of(x).items() for x in self.description.variables)
        unused = [(self.notation.name_of(x), x) for x in self.written.unused]
        return VariablesByName(chain(*found, unused))

    @property
    def constraint_names(self) -> list[str]:
        """The names of the constraints, other than those from attributes such as nonneg=True."""
        return [c.name for c in self.description.constraints if not getattr(c, "attribute", False)]

    def by_name(self, answer: Assignment) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return an answer's values and its multipliers, by the names that the user knows."""
        values: dict[str, Array] = {}
        for x, value in answer.values.items():
            values |= zip(self.variables_of(x), self._parts(x, value), strict=True)
        values |= {self.notation.name_of(x): nearest_to_zero(x) for x in self.written.unused}
        for whole in self.written.lists:  # those with names of their own, such as "xi_3", keep them
            rows = zip(whole.members, values.get(self.notation.name_of(whole), ()), strict=False)
            values = {own_name(x): row.reshape(x.shape) for x, row in rows if own_name(x)} | values
        named = (name for name in self.constraint_names if name in answer.multipliers)
        multipliers = {name: answer.multipliers[name] for name in named}
        for name in multipliers.keys() & self.written.families.keys():
            multipliers[name] = self.written.families[name].by_member(multipliers[name])
        return values, multipliers

    def written_value(self, constraint: Constraint | None = None, j: int | None = None) -> Any:
        """Have CVXPY evaluate the caller's objective, or a constraint's `expr` or argument j.

        For a loop these are the expressions that it made, and not our vectorised copy.
        """
        if constraint is None:
            return self.written.objective.value
        if family := self.written.families.get(constraint.name):
            return family.written_value(j)
        return (constraint.original.expr if j is None else constraint.original.args[j]).value

    def _parts(self, x: Variable, value: Array) -> list[Array]:
        """Split a value among the CVXPY variables of `variables_of`."""
        if x.space is None:
            return [value]
        return np.split(value, np.cumsum([p.shape[0] for p in self.description.span(x.space)])[:-1])

    def solvers_answer(self, scale: float = 1.0) -> Assignment:
        """Read what a solver left in `cvxpy_problem(scale)`."""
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
        for c in self.description.effective_constraints:
            if c.name in multipliers and not c.semidefinite:  # CVXPY may give a scalar as (1,)
                multipliers[c.name] = multipliers[c.name].reshape(c.expr.shape)
        return Assignment(values, dict(multipliers))  # type: ignore[arg-type]

    def load(self, answer: Assignment) -> None:
        """Put an answer into the CVXPY variables and the constraints' `dual_value`."""
        for x, value in answer.values.items():
            for _, beta in x.function.expansion if x.space and x.function else ():
                beta.value = None  # a variant may have used f at more points
            variables = self.variables_of(x).values()
            for variable, part in zip(variables, self._parts(x, value), strict=True):
                is_sparse = variable.sparse_idx is not None  # whose `project` warns
                variable.save_value(part if is_sparse else variable.project(part))
        constraints = self._constraints_in_use()
        multipliers = dict(answer.multipliers)
        for constraint in self.description.constraints:
            if isinstance(constraint, Constraint) and constraint.name not in multipliers:
                is_idle = constraint.name in self.description.trivial_constraints
                multipliers |= {constraint.name: np.zeros(constraint.left.shape)} if is_idle else {}
            for target in constraints.get(constraint.name), constraint.original:
                if target is not None and constraint.name in multipliers:
                    save_multipliers(constraint, target, multipliers)
        self.written.share_out()

    @contextmanager
    def loaded(self, answer: Assignment) -> Iterator[None]:
        """Hold an answer in the CVXPY objects for a while, and then put back what they held."""
        leaves = [v for x in self.description.variables for v in self.variables_of(x).values()]
        leaves += [leaf for c in self._constraints_in_use().values() for leaf in c.dual_variables]
        own = (c.original for c in self.description.effective_constraints if c.original is not None)
        leaves += [leaf for c in own for leaf in c.dual_variables]
        leaves += self.written.leaves
        with warnings.catch_warnings(action="ignore"):  # CVXPY warns of a sparse variable's value
            before = [leaf.value for leaf in leaves]
        self.load(answer)
        try:
            yield
        finally:
            for leaf, value in zip(leaves, before, strict=True):
                leaf.save_value(value)

    def _constraints_in_use(self) -> dict[str, Any]:
        """Return the constraints of `in_cvxpy` if they are built already, or this is a dual.

        Otherwise return none, as building them may form the Gram matrix. A derived dual has no
        constraints of the caller's to hold its multipliers, so it always needs these.
        """
        is_derived = self.description.original is None
        return self.in_cvxpy[1] if is_derived or "in_cvxpy" in vars(self) else {}
