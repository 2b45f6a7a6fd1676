"""Evaluate a description in NumPy: values, the sizes of their terms, and derivatives.

The *size* of a sum is the sum of its terms' absolute values: |a| + |b| for a − b. Rounding errors
and tolerances are relative to it.

Arrays are flattened in C order. A vector Σβⱼφ(xⱼ) in feature space is stored as its β, with one
entry for each point of `Description.span`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from svm_cvx.core.arrays import EPS, Array, Matrix, dense, diagonal
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions import numerics
from svm_cvx.symbolic.expressions.atoms import SQUARES
from svm_cvx.symbolic.expressions.description import Description
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    FeatureSpace,
    Gather,
    Map,
    MatMul,
    Points,
    Scale,
    Scatter,
)
from svm_cvx.symbolic.expressions.matrices import accurate_product, assembled, reciprocal
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Leaf, Term, Variable

Values = Mapping[Variable, Array]

# A sum is 0 to rounding if it is at most this share of the size of its terms.
TO_ROUNDING = 8 * EPS

# The relative step of the finite difference by which `size` estimates an atom's slope, and so how
# much it amplifies the rounding errors in its arguments.
_NUDGE = 1e-8


class Evaluator:
    """Evaluates at the parameters' present values, so it must not outlive one solve."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.grams: dict[FeatureSpace, Array] = {}
        self._matrices: dict[Map, Matrix] = {}

    def value(self, expr: Expr, values: Values) -> Array:
        """Return the expression's value."""
        total = np.zeros(self.length(expr))
        for term in expr.terms:
            total += self.applied(term, self._leaf(term.leaf, values).ravel())
        return total.reshape(expr.shape)

    def size(self, expr: Expr, values: Values, *, nested: bool = False) -> Array:
        """Return the sum of the absolute values of all that is added up in each entry.

        An entry's rounding error is a few units in the last place of that. With `nested`, the
        terms inside atoms count too.
        """
        total = np.zeros(self.length(expr))
        for term in expr.terms:
            leaf = self._leaf(term.leaf, values)
            size = np.array(np.abs(leaf))
            if isinstance(term.leaf, Atom):
                size += self._cancelled_in(term.leaf, values)
                size += self._passed_on(term.leaf, values) if nested else 0
            total += self.applied_to_size(term, size.ravel(), leaf.ravel())
        return total.reshape(expr.shape)

    def coefficients(self, term: Term) -> Matrix:
        """Return the sparse matrix that takes the term's leaf to the term."""
        factors = [self._matrix(step) for step in reversed(term.maps)]
        coef = term.coef * math.prod(float(factor) for factor in factors if not np.ndim(factor))
        matrices = [sparse.csr_array(factor) for factor in factors if np.ndim(factor)]
        if not matrices:
            length = self.length(Expr.of(term.leaf)) if term.leaf else 1
            return coef * sparse.eye_array(length, format="csr")
        return coef * reduce(lambda inner, outer: outer @ inner, matrices)

    def jacobian(self, expr: Expr, values: Values) -> dict[Variable, Matrix]:
        """Return the derivative in each variable. At a kink it is one of the subgradients."""
        pieces: dict[Variable, list[Matrix]] = {}
        for term in expr.terms:
            inner: list[tuple[Variable, Matrix]] = []
            if isinstance(term.leaf, Variable):
                inner = [(term.leaf, self.coefficients(term))]
            elif isinstance(term.leaf, Atom):
                outer = self.coefficients(term)
                for arg, slope in zip(term.leaf.args, self._slopes(term.leaf, values), strict=True):
                    inner += [(x, outer @ slope @ J) for x, J in self.jacobian(arg, values).items()]
            for x, J in inner:
                pieces.setdefault(x, []).append(J)
        return {
            x: assembled([(0, 0, J) for J in own], own[0].shape) if own[1:] else own[0]
            for x, own in pieces.items()
        }

    def length(self, expr: Expr) -> int:
        """Return the number of entries."""
        if (space := expr.space) is None:
            return math.prod(expr.shape)
        return sum(p.shape[0] for p in self.span(space)) * math.prod(expr.shape[1:])

    def span(self, space: FeatureSpace) -> list[Points]:
        """Return the points over which a vector of `space` is expanded."""
        return self.description.span(space)

    def gram(self, space: FeatureSpace) -> Array:
        """Return the Gram matrix of the span."""
        if space not in self.grams:
            others = [points.rows for points in self.span(space)[1:]]
            given: Any = space.matrix
            self.grams[space] = (
                space.point_set.stacked(others).gram if space.point_set else given.source
            )
        return self.grams[space]

    def times_gram(self, space: FeatureSpace, beta: Array) -> Array:
        """Return Kβ."""
        return self.gram(space) @ beta

    def size_times_gram(self, space: FeatureSpace, size: Array, beta: Array) -> Array:
        """Return the size of the terms in Kβ, given the `size` of those in β."""
        return np.asarray(np.abs(self.gram(space)) @ size)

    def applied(self, term: Term, flat: Array) -> Array:
        """Return the term's entries, given those of its leaf."""
        for step in reversed(term.maps):
            flat = self.mapped(step, flat)
        return flat * term.coef

    def mapped(self, step: Map, flat: Array) -> Array:
        """Apply one linear map."""
        if isinstance(step, Gather):
            return flat[step.index.ravel()]
        if isinstance(step, Scatter) and not step.shape:
            return np.asarray(flat.sum(keepdims=True))
        factor = self._matrix(step)
        return accurate_product(factor, flat) if np.ndim(factor) else np.asarray(factor * flat)

    def mapped_size(self, step: Map, size: Array, flat: Array) -> Array:
        """Return the size of the terms in `mapped(step, flat)`, given the `size` of those in it."""
        if isinstance(step, Gather | Scatter):
            return self.mapped(step, size)
        factor = abs(self._matrix(step))
        return np.asarray(factor @ size if np.ndim(factor) else factor * size)

    def place(self, points: Points) -> slice:
        """Return where the β of `points` stand among those of the span."""
        span = self.span(points.space)
        start = sum(earlier.shape[0] for earlier in span[: span.index(points)])
        return slice(start, start + points.shape[0])

    def feature_matrix(self, points: Points, transposed: bool) -> Matrix:
        """Return Φ, which takes a vector's β to its scores, or Φᵀ, which takes c to Σcᵢφ(xᵢ)."""
        if not transposed:
            return self.gram(points.space)[self.place(points)]
        n = sum(each.shape[0] for each in self.span(points.space))
        return sparse.eye_array(n, points.shape[0], k=-self.place(points).start, format="csr")

    def datum(self, datum: Datum) -> Matrix:
        """Return a constant's present value."""
        if datum.source is None and datum.formula:
            return self.value(datum.formula, {})
        if not isinstance(datum.source, cp.Expression):
            return datum.source
        for parameter in datum.source.parameters():
            if parameter.value is None:
                name = datum.name if datum.source is parameter and datum.name else parameter.name()
                raise InputError(f"{name} is a cp.Parameter without a value. Set its .value first.")
        return datum.source.value

    def atom(self, atom: Atom, args: list[Any]) -> Any:
        """Return the CVXPY atom of CVXPY `args`. In feature space, ‖Σβⱼφ(xⱼ)‖² is βᵀKβ."""
        if not atom.args or (space := atom.args[0].space) is None:
            return atom.build(*args)
        K, (beta, *divisor) = self.gram(space), args
        if divisor or atom.name == "norm2":
            eigenvalues, vectors = linalg.eigh(dense(K))
            root = (vectors * np.sqrt(np.maximum(eigenvalues, 0)))[:, eigenvalues >= 0]
            return atom.build(root.T @ beta, *divisor)
        # CVXPY's own test refuses most valid Gram matrices. This one has passed ours.
        columns = [beta] if beta.ndim == 1 else [beta[:, k] for k in range(beta.shape[1])]
        return sum(cp.quad_form(column, K, assume_PSD=True) for column in columns)

    def atom_value(self, atom: Atom, args: list[Array]) -> Array:
        """Return an atom's value, which is infinite outside its domain."""
        space = atom.args[0].space if atom.args else None
        if atom.name not in SQUARES and not space:
            return numerics.value(atom, args)
        squares = args[0] * (self.times_gram(space, args[0]) if space else args[0])
        top = squares if atom.elementwise else np.maximum(squares.sum(), 0)
        if len(args) == 1:
            return np.asarray(np.sqrt(top) if atom.name == "norm2" else top)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(args[1] > 0, top / args[1], np.where(top == 0, 0.0, np.inf))

    def _cancelled_in(self, atom: Atom, values: Values) -> Any:
        """Return what to add to an atom's size for the rounding in computing the atom itself.

        For example, βᵀKβ can be tiny although its terms βᵢKᵢⱼβⱼ are large.
        """
        if atom.name in ("log", "log_det", "log_sum_exp"):  # a relative error becomes absolute
            return float(atom.args[0].shape[0]) if atom.name == "log_det" else 1.0
        if atom.name in ("lambda_max", "psd"):
            return np.linalg.norm(self.size(atom.args[0], values), axis=(-2, -1))
        if atom.name == "norm2" and (space := atom.args[0].space):
            # β has the rounding of its own terms. Then βᵀKβ adds terms of both signs, and the
            # square root divides their error by twice the norm.
            beta, size = self.value(atom.args[0], values), self.size(atom.args[0], values)
            of_terms, own = (
                float((b * self.size_times_gram(space, b, beta)).sum())
                for b in (size, np.abs(beta))
            )
            slope = max(2 * float(self._leaf(atom, values)), math.sqrt(EPS * own))
            return math.sqrt(of_terms) + (own and own / slope)
        if atom.name not in SQUARES:
            return 0.0
        e, *divisor = atom.args
        if e.space:  # βᵀKβ is a sum of terms of both signs
            beta = self.size(e, values)
            squares = beta * self.size_times_gram(e.space, beta, self.value(e, values))
        else:  # e may be 0 by rounding alone
            squares = EPS * self.size(e, values) ** 2
        squares = squares if atom.elementwise else squares.sum()
        d = self.value(divisor[0], values) if divisor else np.ones(())
        return np.divide(squares, d, out=np.zeros(atom.shape), where=d > 0)

    def _passed_on(self, atom: Atom, values: Values) -> Array:
        """Return the size of the terms in an atom's arguments, times its slope in them."""
        args = [self.value(arg, values) for arg in atom.args]
        moves = [_NUDGE * self.size(arg, values, nested=True) for arg in atom.args]
        nudged = [arg + np.copysign(move, arg) for arg, move in zip(args, moves, strict=True)]
        change = np.abs(self.atom_value(atom, nudged) - self.atom_value(atom, args))
        return np.where(np.isfinite(change), change, 0) / _NUDGE  # 0 outside the domain

    def _leaf(self, leaf: Leaf, values: Values) -> Array:
        if not isinstance(leaf, Atom):
            return np.ones(1) if leaf is None else np.asarray(values[leaf])
        args = [self.value(arg, values) for arg in leaf.args]
        if not (outside := np.isinf(result := self.atom_value(leaf, args))).any():
            return result
        # On the edge of the domain, as in u·log(u/0), an argument may miss 0 by rounding alone.
        noise = (TO_ROUNDING * self.size(arg, values) for arg in leaf.args)
        args = [np.where(np.abs(a) <= own, 0, a) for a, own in zip(args, noise, strict=True)]
        return np.where(outside, self.atom_value(leaf, args), result)

    def applied_to_size(self, term: Term, size: Array, flat: Array) -> Array:
        """Return the size of the terms in `applied(term, flat)`, given the `size` of its leaf."""
        steps = list(reversed(term.maps))
        for k, step in enumerate(steps, start=1):
            size = self.mapped_size(step, size, flat)
            if any(isinstance(later, MatMul) for later in steps[k:]):  # only a MatMul needs `flat`
                flat = self.mapped(step, flat)
        return size * abs(term.coef)

    def _matrix(self, step: Map) -> Matrix:
        """Return the matrix of a map, or the number for a scalar factor."""
        if step not in self._matrices:
            self._matrices[step] = self._made(step)
        return self._matrices[step]

    def _made(self, step: Map) -> Matrix:
        match step:
            case Gather(index, source):
                ends = np.arange(index.size + 1, dtype=np.int32)
                entries = np.ones(index.size), index.ravel().astype(np.int32), ends
                return sparse.csr_array(entries, shape=(index.size, math.prod(source)))
            case Scatter(gather):
                return self._matrix(gather).T.tocsr()
            case Scale(datum, at, divide):
                value = self.datum(datum)
                factor = reciprocal(value) if divide else dense(value).astype(float, copy=False)
                return diagonal(factor.ravel()[at.index.ravel()]) if at else factor.item()
            case MatMul(Points() as points, transposed, _):
                matrix = self.feature_matrix(points, transposed)
            case MatMul(Datum() as datum, transposed, _):
                matrix = self.datum(datum).T if transposed else self.datum(datum)
        return (
            sparse.kron(matrix, sparse.eye_array(*step.columns), "csr") if step.columns else matrix
        )

    def _slopes(self, atom: Atom, values: Values) -> list[Matrix]:
        """Return the atom's derivative in each of its arguments."""
        args = [self.value(arg, values) for arg in atom.args]
        if space := atom.args[0].space:  # each formula is linear in its first argument
            args[0] = self.times_gram(space, args[0])
        return numerics.slopes(atom, args, self._leaf(atom, values))
