"""A whole problem in the form of `expressions`, and an assignment of numbers to it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from svm_cvx.core.arrays import Array
from svm_cvx.symbolic.expressions.linear_maps import FeatureSpace, MatMul, Points
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Term, Variable

Relation: TypeAlias = Literal["<=", ">=", "=="]

# What a multiplier belongs to: a constraint by its name, or (call.key, j) for an atom's argument j.
Block: TypeAlias = str | tuple[object, int]


@dataclass(frozen=True, eq=False)
class Constraint:
    """The constraint `left relation right`."""

    name: str
    left: Expr
    relation: Relation
    right: Expr
    stated: Any = None  # the caller's own CVXPY constraint, if there is one
    attribute: bool = False  # whether it comes from a variable's attribute, such as nonneg=True
    multiplier: str = ""  # the name of its multiplier, where the constraint's name does not give it

    @cached_property
    def expr(self) -> Expr:
        """The g of g ≤ 0 or g = 0. The Lagrangian of a minimum adds the multiplier times g."""
        return self.right - self.left if self.relation == ">=" else self.left - self.right


class Cone(NamedTuple):
    """A constraint of any other kind. It can be shown and solved, but not derived from."""

    name: str
    args: tuple[Expr, ...]
    stated: Any


@dataclass(frozen=True, eq=False)
class Description:
    """Minimise (`sign` = 1) or maximise (`sign` = −1) the sum of the named `parts`.

    The first part has no name. `obstacles` names what keeps any rule from applying.
    """

    sign: int
    parts: tuple[tuple[str, Expr], ...]
    constraints: tuple[Constraint | Cone, ...]
    stated: Any = None  # the caller's own CVXPY objective, if there is one
    obstacles: tuple[str, ...] = ()
    trivial_constraints: frozenset[str] = (
        frozenset()
    )  # such as α ≤ ∞, which are shown and never bind

    @cached_property
    def objective(self) -> Expr:
        return sum((part for _, part in self.parts), Expr(()))

    @cached_property
    def effective_constraints(self) -> list[Constraint]:
        """The comparisons that can bind."""
        rows = (c for c in self.constraints if isinstance(c, Constraint))
        return [c for c in rows if c.name not in self.trivial_constraints]

    def walk(self) -> Iterator[Term]:
        """Yield every term of the objective and the constraints, those inside atoms too."""
        yield from self.objective.walk()
        for constraint in self.constraints:
            for side in (
                constraint.args
                if isinstance(constraint, Cone)
                else (constraint.left, constraint.right)
            ):
                yield from side.walk()

    @cached_property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(t.leaf for t in self.walk() if isinstance(t.leaf, Variable)))

    @property
    def in_written_order(self) -> list[Variable]:
        """The unknowns as a person lists them: w, b, ξ, and then any others."""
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
        rows: dict[Block, Expr] = {c.name: c.expr for c in self.effective_constraints}
        return rows | {(atom.key, j): arg for atom in self.atoms for j, arg in enumerate(atom.args)}

    def span(self, space: FeatureSpace) -> list[Points]:
        """Return the points over which a vector of `space` is expanded.

        By the representer theorem, those at which the statement evaluates it are enough.
        """
        products = (s.matrix for t in self.walk() for s in t.maps if isinstance(s, MatMul))
        met = {p for p in products if isinstance(p, Points) and p.space is space}
        return sorted(met | {space.own_points}, key=lambda points: points.number)


@dataclass(frozen=True)
class Assignment:
    """A value for each unknown, and a multiplier for each block."""

    values: dict[Variable, Array]
    multipliers: dict[Block, Array] = field(default_factory=dict)
