"""An expression as a sum of terms, each a number times a chain of linear maps on one leaf.

A leaf is a `Variable`, a non-linear `Atom`, or None, which stands for the number 1.
In this form an adjoint is a reversed chain, and collecting a variable's terms is a filter.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from svm_cvx.core.arrays import EPS
from svm_cvx.core.data.function import DecisionFunction, OtherCoefficients
from svm_cvx.symbolic.expressions.linear_maps import (
    FEATURES,
    Datum,
    FeatureSpace,
    Gather,
    Map,
    MatMul,
    Points,
    Scale,
    Scatter,
    Shape,
    is_scalar_factor,
    positions,
    spreading,
    transposing,
)


@dataclass(frozen=True, eq=False)
class Variable:
    """A variable. In a feature space it is Σβⱼφ(xⱼ), and `cvxpy` is β for `space.own_points`."""

    name: str
    cvxpy: Any
    space: FeatureSpace | None = None
    per_feature: bool = False  # whether its first axis runs over features, as w's does
    function: DecisionFunction | None = None
    other_points: dict[Points, Any] = field(default_factory=dict)  # the variables for their β

    @property
    def shape(self) -> Shape:
        shape: Shape = self.cvxpy.shape
        return (FEATURES, *shape[1:]) if self.space else shape

    def coefficients(self, points: Points) -> Any:
        """Return the CVXPY variable that holds β for `points`."""
        if points.rows is None:
            return self.cvxpy
        if points not in self.other_points:
            name = f"{self.cvxpy.name()}_at_{points.number}"
            self.other_points[points] = OtherCoefficients((points.shape[0], *self.shape[1:]), name)
            if self.function:
                self.function.expansion.append((points.rows, self.other_points[points]))
        return self.other_points[points]


@dataclass(frozen=True, eq=False)
class Atom:
    """A non-linear atom with its arguments. `build` makes the atom from CVXPY arguments."""

    name: str
    args: tuple[Expr, ...]
    shape: Shape
    build: Callable[..., Any]
    elementwise: bool = False
    axis: int | tuple[int, ...] | None = None  # along which it reduces; None for all
    parameters: tuple[Any, ...] = ()
    concave_args: frozenset[int] = frozenset()  # any other argument with an atom in it is convex
    key: object = field(default_factory=object)  # its identity, kept by a substitution
    original: Any = None  # the caller's CVXPY atom, which CVXPY can rewrite in cones
    has_value: bool = True  # False if CVXPY knows it only by a problem, or only approximately

    @property
    def spread(self) -> Gather:
        """For a reduction, the map from each result to the entries that it came from."""
        return spreading(self.args[0].shape, self.axis, self.shape)


Leaf: TypeAlias = Variable | Atom | None


class Term(NamedTuple):
    """coef·maps[0](maps[1](…(leaf))). Scalar factors stand first."""

    coef: float
    maps: tuple[Map, ...]
    leaf: Leaf

    def through(self, step: Map) -> Term:
        """Apply one more map, and merge it with its neighbour where the two make one."""
        count = sum(map(is_scalar_factor, self.maps))
        factors, chain, coef = self.maps[:count], self.maps[count:], self.coef
        if is_scalar_factor(step):
            return Term(coef, (step, *self.maps), self.leaf)
        match step, chain[0] if chain else None:
            case Gather() as outer, Gather() as inner:
                step, chain = outer.after(inner), chain[1:]
            case Gather() as outer, Scale(datum, Gather() as at, divide) if self.leaf is None:
                rest = Term(coef, factors + chain[1:], None).through(outer)
                return rest.through(Scale(datum, outer.after(at), divide))
            case Scatter(outer), Scatter(inner):
                step, chain = Scatter(inner.after(outer)), chain[1:]
            case Scatter(outer), Gather() as inner if outer.source == inner.source == ():
                return Term(coef * inner.index.size, factors + chain[1:], self.leaf)
            case Scatter(outer), Gather() as inner if inner.rearranges:
                step, chain = Scatter(inner.adjoint().after(outer)), chain[1:]  # type: ignore[union-attr]
        if isinstance(step, Gather) and step.is_identity:
            return Term(coef, factors + chain, self.leaf)
        return Term(coef, (*factors, step, *chain), self.leaf)

    def apply(self, operand: Expr, shape: Shape) -> Expr:
        """Return this term with `operand` in the place of its leaf. The result has `shape`."""
        for step in reversed(self.maps):
            operand = operand.through(step)
        return Expr(shape, (operand * self.coef).terms)

    def pull_back(self, weight: Expr) -> Expr:
        """Return the v for which ⟨weight, term⟩ = ⟨v, leaf⟩, by applying the adjoint maps."""
        factors = [step for step in self.maps if is_scalar_factor(step)]
        for step in (*self.maps[len(factors) :], *reversed(factors)):
            weight = weight.through(step.adjoint())
        return weight * self.coef


@dataclass(frozen=True, eq=False)
class Expr:
    """An array-valued sum of terms. Its operators are those of arrays of one shape."""

    shape: Shape
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(cls, leaf: Variable | Atom) -> Expr:
        return cls(leaf.shape, (Term(1.0, (), leaf),))

    @classmethod
    def number(cls, value: float, shape: Shape = ()) -> Expr:
        return (cls((), (Term(1.0, (), None),)) * value).broadcast(shape)

    @classmethod
    def constant(cls, datum: Datum) -> Expr:
        at = Gather(positions(datum.shape), datum.shape) if datum.shape else None
        return cls.number(1, datum.shape).through(Scale(datum, at))

    @classmethod
    def sum(cls, shape: Shape, parts: Iterable[Expr]) -> Expr:
        """Add expressions of one shape, and collect like terms, in time linear in their number."""
        terms: dict[tuple[Leaf, tuple[Map, ...]], Term] = {}
        for new in (term for part in parts for term in part.terms):
            key = new.leaf, new.maps
            if (old := terms.get(key)) is None:
                terms[key] = new
            elif math.isclose(old.coef, -new.coef, rel_tol=2 * EPS):
                del terms[key]
            else:
                terms[key] = new._replace(coef=old.coef + new.coef)
        return cls(shape, tuple(terms.values()))

    def __add__(self, other: Expr) -> Expr:
        return Expr.sum(self.shape, (self, other))

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr) -> Expr:
        return self + -other

    def __mul__(self, factor: float | Expr) -> Expr:
        """Multiply by a number, or entry by entry by a constant."""
        if isinstance(factor, Expr):
            return self._scaled(factor, divide=False)
        terms = (term._replace(coef=term.coef * factor) for term in self.terms)
        return Expr(self.shape, tuple(terms) if factor else ())

    def __truediv__(self, divisor: float | Expr) -> Expr:
        return self._scaled(divisor, True) if isinstance(divisor, Expr) else self * (1 / divisor)

    def through(self, step: Map) -> Expr:
        """Apply a linear map."""
        shape = self.shape if isinstance(step, Scale) else step.shape
        return Expr.sum(shape, [Expr(shape, tuple(term.through(step) for term in self.terms))])

    def broadcast(self, shape: Shape) -> Expr:
        return self if shape == self.shape else self.through(Gather.broadcast(self.shape, shape))

    def reshape(self, shape: Shape) -> Expr:
        return self.through(Gather(positions(shape), self.shape))

    def transposed(self) -> Expr:
        """Swap the last two axes."""
        return self.through(transposing(self.shape))

    def total(self) -> Expr:
        """Return the sum of all entries."""
        return self.through(Gather.broadcast((), self.shape).adjoint())

    def only(self, wanted: Callable[[Term], bool]) -> Expr:
        """Return some of the terms."""
        return Expr(self.shape, tuple(filter(wanted, self.terms)))

    def substitute(self, leaf: Variable, replacement: Expr) -> Expr:
        """Replace a variable, inside atoms too, by what is affine or is ± one convex atom."""
        if not self.contains(leaf):
            return self
        parts = []
        for term in self.terms:
            if isinstance(term.leaf, Atom):
                args = tuple(arg.substitute(leaf, replacement) for arg in term.leaf.args)
                if term.leaf.name.startswith("sum_squares") and not args[0].terms:
                    continue
                concave = term.leaf.concave_args
                if any(isinstance(t.leaf, Atom) and t.coef < 0 for t in replacement.terms):
                    concave |= {j for j, arg in enumerate(term.leaf.args) if arg.bare is leaf}
                term = term._replace(leaf=replace(term.leaf, args=args, concave_args=concave))
            kept = Expr(self.shape, (term,))
            parts.append(term.apply(replacement, self.shape) if term.leaf is leaf else kept)
        return Expr.sum(self.shape, parts)

    def walk(self) -> Iterator[Term]:
        """Yield every term, each followed by those inside its atom."""
        for term in self.terms:
            yield term
            if isinstance(term.leaf, Atom):
                for arg in term.leaf.args:
                    yield from arg.walk()

    def contains(self, leaf: Leaf) -> bool:
        return any(term.leaf is leaf for term in self.walk())

    @property
    def is_constant(self) -> bool:
        return all(term.leaf is None for term in self.terms)

    @property
    def parameters(self) -> list[Any]:
        """The CVXPY parameters that it depends on."""
        steps = (step for term in self.walk() for step in term.maps)
        data = (getattr(step, "datum", None) or getattr(step, "matrix", None) for step in steps)
        return [p for datum in data if isinstance(datum, Datum) for p in _parameters(datum)]

    @property
    def is_affine(self) -> bool:
        return not any(isinstance(term.leaf, Atom) for term in self.terms)

    @property
    def bare(self) -> Leaf:
        """The leaf, if the expression is one variable or atom with no factor or map. Else None."""
        alone = len(self.terms) == 1 and self.terms[0][:2] == (1, ())
        return self.terms[0].leaf if alone else None

    @property
    def as_number(self) -> float | None:
        """The value of every entry, if that is one plain number."""
        steps = [step for term in self.terms for step in term.maps]
        plain = self.is_constant and all(isinstance(step, Gather) for step in steps)
        return sum(term.coef for term in self.terms) if plain else None

    @property
    def space(self) -> FeatureSpace | None:
        """The feature space that the expression lies in, if any."""
        if self.shape[:1] != (FEATURES,) or not self.terms:
            return None
        term = self.terms[0]
        products = [step.matrix for step in term.maps if isinstance(step, MatMul)]
        return (products[0] if products else term.leaf).space  # type: ignore[union-attr]

    @property
    def per_feature(self) -> bool:
        """Whether the first axis runs over features."""
        return any(map(_per_feature, self.terms))

    def _scaled(self, factor: Expr, divide: bool) -> Expr:
        """Split a product of constants into its factors, so that each keeps its name."""
        if not factor.terms:
            return Expr(self.shape)
        coef, steps, leaf = factor.terms[0]
        scales = [step for step in steps if isinstance(step, Scale)]
        plain = all(
            isinstance(s, Scale | Gather) if factor.shape else is_scalar_factor(s) for s in steps
        )
        if len(factor.terms) > 1 or leaf or not plain:
            return self._scaled(Expr.constant(Datum(factor.shape, formula=factor)), divide)
        result = self / coef if divide else self * coef
        for scale in reversed(scales):
            result = result.through(replace(scale, divide=scale.divide != divide))
        return result


def _parameters(datum: Datum) -> list[Any]:
    if datum.source is None and datum.formula:
        return list(datum.formula.parameters)
    return list(datum.source.parameters()) if hasattr(datum.source, "parameters") else []


def _per_feature(term: Term) -> bool:
    outer = next((step for step in term.maps if not isinstance(step, Scale)), None)
    if isinstance(outer, MatMul):
        return outer.transposed and (isinstance(outer.matrix, Points) or outer.matrix.name == "X")
    if outer is None and isinstance(term.leaf, Atom):
        return term.leaf.elementwise and any(arg.per_feature for arg in term.leaf.args)
    return outer is None and isinstance(term.leaf, Variable) and term.leaf.per_feature
