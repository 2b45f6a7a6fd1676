"""A whole problem made of `terms.Expr`, and an assignment of numbers to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions.linear_maps import FeatureSpace, MatMul, Points
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

Relation: TypeAlias = Literal["<=", ">=", "=="]

# What a multiplier belongs to: a constraint by its name, or (atom.key, j) for an atom's argument j.
Block: TypeAlias = str | tuple[object, int]


@dataclass(frozen=True, eq=False)
class Constraint:
    """The constraint `left relation right`. A cone is one with an atom in it: see `cones`."""

    name: str
    left: Expr
    relation: Relation
    right: Expr
    original: Any = None  # the caller's own CVXPY constraint, if there is one
    attribute: bool = False  # whether it is implied, by nonneg=True or by an atom's domain
    multiplier: str = ""  # the name of its multiplier, where the constraint's name does not give it
    cone_args: tuple[Expr, ...] = ()  # the arguments of `original`, if that is a cone
    is_symmetry: bool = False  # whether it is E = Eᵀ
    # In a dual, "u = 0 where p = 0" has the constant p here. Its left side is mask ⊙ u, where the
    # mask is a CVXPY parameter that is 1 wherever p is 0 at present.
    where_zero: Expr | None = None
    mask: Any = None

    @cached_property
    def expr(self) -> Expr:
        """The g of g ≤ 0 or g = 0. The Lagrangian of a minimum adds the multiplier times g."""
        return self.right - self.left if self.relation == ">=" else self.left - self.right

    @property
    def semidefinite(self) -> Expr | None:
        """The matrix E, if the constraint is E ⪰ 0."""
        atom = self.left.bare
        return atom.args[0] if isinstance(atom, Atom) and atom.name == "psd" else None

    @property
    def applies(self) -> bool:
        """False while a constraint "u = 0 where p = 0" has no p that is 0."""
        with suppress(InputError):  # p has no value yet
            return self.mask is None or bool(self.mask.value.any())
        return False


class Cone(NamedTuple):
    """A constraint that is not read as a `Constraint`, such as CVXPY's `FiniteSet`."""

    name: str
    args: tuple[Expr, ...]
    original: Any


@dataclass(frozen=True, eq=False)
class Description:
    """Minimise (`sign` = 1) or maximise (`sign` = −1) the sum of the named `parts`.

    The first part has no name, and the others are the terms that `plus` added. `obstacles` lists
    whatever prevents deriving a dual, such as an integer variable.
    """

    sign: int
    parts: tuple[tuple[str, Expr], ...]
    constraints: tuple[Constraint | Cone, ...]
    original: Any = None  # the caller's own CVXPY objective, if there is one
    obstacles: tuple[str, ...] = ()
    trivial_constraints: frozenset[str] = frozenset()  # such as α ≤ ∞: shown, and never binding
    unused: tuple[Variable, ...] = ()  # variables that the caller wrote only with the weight 0

    @cached_property
    def objective(self) -> Expr:
        return Expr.sum((), (part for _, part in self.parts))

    @property
    def effective_constraints(self) -> list[Constraint]:
        """The constraints that can bind, at the parameters' present values."""
        return [c for c in self.with_multipliers if c.mask is None or c.applies]

    @cached_property
    def with_multipliers(self) -> list[Constraint]:
        """The constraints that can bind, at some values of the parameters."""
        comparisons = (c for c in self.constraints if isinstance(c, Constraint))
        return [c for c in comparisons if c.name not in self.trivial_constraints]

    def walk(self) -> Iterator[Term]:
        """Yield every term of the objective and the constraints, those inside atoms too."""
        yield from self.objective.walk()
        for constraint in self.constraints:
            if isinstance(constraint, Cone):
                sides = constraint.args
            else:
                sides = constraint.left, constraint.right
            for side in sides:
                yield from side.walk()

    @cached_property
    def variables(self) -> list[Variable]:
        used = (term.leaf for term in self.walk() if isinstance(term.leaf, Variable))
        return list(dict.fromkeys([*used, *self.unused]))

    @property
    def in_written_order(self) -> list[Variable]:
        """The variables as a person lists them: w, b, ξ, and then any others."""
        places = {
            "w": -5,
            "beta": -4,
            "alpha": -4,
            "alpha_star": -3,
            "b": -2,
            "rho": -1,
            "xi": 0,
            "xi_star": 1,
        }
        return sorted(self.variables, key=lambda x: (places.get(x.name, 2), x.cvxpy.id))

    @cached_property
    def atoms(self) -> list[Atom]:
        """The atoms, each before those inside it."""
        return list(dict.fromkeys(t.leaf for t in self.walk() if isinstance(t.leaf, Atom)))

    @cached_property
    def blocks(self) -> dict[Block, Expr]:
        """Every expression that has a multiplier: the constraints, then the atoms' arguments."""
        own: dict[Block, Expr] = {c.name: c.expr for c in self.with_multipliers}
        return own | {(atom.key, j): arg for atom in self.atoms for j, arg in enumerate(atom.args)}

    def span(self, space: FeatureSpace) -> list[Points]:
        """Return the points over which a vector of `space` is expanded.

        By the representer theorem, those at which the statement evaluates it are enough.
        """
        met = {points for points in self._points if points.space is space}
        return sorted(met | {space.own_points}, key=lambda points: points.number)

    @cached_property
    def _points(self) -> set[Points]:
        products = (s.matrix for t in self.walk() for s in t.maps if isinstance(s, MatMul))
        return {matrix for matrix in products if isinstance(matrix, Points)}


@dataclass(frozen=True)
class Assignment:
    """A value for each variable, and a multiplier for each block."""

    values: dict[Variable, Array]
    multipliers: dict[Block, Array] = field(default_factory=dict)
