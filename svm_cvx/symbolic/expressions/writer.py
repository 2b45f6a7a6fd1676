"""Write a description in CVXPY. Here a vector in feature space becomes its coefficients β."""

from __future__ import annotations

import math
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import dense
from svm_cvx.core.data.function import has_placeholder
from svm_cvx.symbolic.expressions.brackets import Factored, factored
from svm_cvx.symbolic.expressions.cones import DOMAIN, is_cone
from svm_cvx.symbolic.expressions.description import Cone, Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import (
    Datum,
    Gather,
    MatMul,
    Points,
    Scale,
    Scatter,
    spreading,
)
from svm_cvx.symbolic.expressions.matrices import reciprocal
from svm_cvx.symbolic.expressions.terms import Atom, Expr, Leaf


def to_cvxpy(description: Description) -> tuple[Any, dict[str, Any]]:
    """Return the objective and the constraints. The caller's own are kept wherever CVXPY can."""
    writer = _CvxpyWriter(description)
    objective = description.original
    if objective is None or has_placeholder(objective):
        sense = cp.Minimize if description.sign > 0 else cp.Maximize
        objective = sense(writer.expression(description.objective))
    # The variables keep their attributes. A term of weight 0 is not written, so its domain must be.
    parts = description.original, *(c.original for c in description.constraints)
    is_rewritten = any(part is not None and has_placeholder(part) for part in parts)
    written = (
        c
        for c in description.constraints
        if isinstance(c, Cone) or not c.attribute or (is_rewritten and c.name.startswith(DOMAIN))
    )
    return objective, {c.name: writer.constraint(c) for c in written}


class _CvxpyWriter:
    def __init__(self, description: Description) -> None:
        self.description, self.evaluator = description, Evaluator(description)

    def constraint(self, constraint: Constraint | Cone) -> Any:
        if constraint.original is not None and not has_placeholder(constraint.original):
            return constraint.original
        if isinstance(constraint, Cone):
            return constraint.original.copy([self.expression(arg) for arg in constraint.args])
        if constraint.original is not None and is_cone(constraint.original):
            return constraint.original.copy(list(map(self.expression, constraint.cone_args)))
        if (matrix := constraint.semidefinite) is not None:
            return cp.PSD(self.expression(matrix))
        left, right = self.expression(constraint.left), self.expression(constraint.right)
        if constraint.relation == "==":
            return cp.constraints.Equality(left, right)  # `==` may swap the sides, and so the sign
        return left <= right if constraint.relation == "<=" else left >= right

    def expression(self, expr: Expr) -> Any:
        if (number := expr.as_number) is not None:
            return cp.Constant(np.full(expr.shape, float(number)))
        total = None
        for part in factored(expr):
            value = self._leaf(part.leaf) if part.step is None else self._mapped(part)
            value = value if abs(part.coef) == 1 else abs(part.coef) * value
            value = value if part.coef > 0 else -value
            total = value if total is None else total + value
        return total

    def _leaf(self, leaf: Leaf) -> Any:
        if leaf is None:
            return cp.Constant(1.0)
        if isinstance(leaf, Atom):
            return self.evaluator.atom(leaf, [self.expression(arg) for arg in leaf.args])
        if leaf.space is None:
            return leaf.cvxpy
        return _stack([leaf.coefficients(points) for points in self.description.span(leaf.space)])

    def _mapped(self, part: Factored) -> Any:
        inner = self.expression(part.inner)
        match part.step:
            case Gather(index, source):
                if not source and index.ndim:
                    return cp.promote(inner, index.shape)
                return cp.reshape(cp.vec(inner, order="C")[index.ravel()], index.shape, order="C")
            case Scatter(gather):
                return _scattered(inner, gather)
            case Scale(datum, at, divide):
                factor = self._factor(datum, divide)
                if at and not at.is_identity:
                    factor = cp.reshape(cp.vec(factor, "C")[at.index.ravel()], at.shape, order="C")
                if not (inner.is_affine() or factor.is_nonneg() or factor.is_nonpos()):
                    factor = cp.pos(factor)  # C, as a Parameter that was given no sign
                return factor if part.inner.as_number == 1 and at else cp.multiply(factor, inner)
            case MatMul(Points() as points, False, _):
                return self.evaluator.gram(points.space)[self.evaluator.place(points)] @ inner
            case MatMul(Points() as points, True, columns):
                span = self.description.span(points.space)
                return _stack(
                    [inner if p is points else np.zeros((p.shape[0], *columns)) for p in span]
                )
            case MatMul(Datum() as datum, transposed, _):
                return (datum.source.T if transposed else datum.source) @ inner

    def _factor(self, datum: Datum, divide: bool) -> Any:
        source = datum.source
        if source is None and datum.formula:
            source = self.expression(datum.formula)
        source = source if isinstance(source, cp.Expression) else cp.Constant(dense(source))
        if not divide:
            return source
        if source.parameters():
            is_nonneg = datum.name == "C" or source.is_nonneg()
            sign = {"nonneg": True} if is_nonneg else {"nonpos": source.is_nonpos()}
            return cp.CallbackParam(
                lambda: reciprocal(Evaluator(self.description).datum(datum)), source.shape, **sign
            )
        return cp.Constant(reciprocal(source.value))


def _stack(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return cp.hstack(parts) if parts[0].ndim == 1 else cp.vstack(parts)


def _scattered(inner: Any, gather: Gather) -> Any:
    if not gather.source:
        return cp.sum(inner)
    for axis in range(inner.ndim):
        reduced = gather.shape[:axis] + gather.shape[axis + 1 :]
        if reduced == gather.source and gather == spreading(gather.shape, axis, reduced):
            return cp.sum(inner, axis=axis)
    entries = np.ones(inner.size), (gather.index.ravel(), np.arange(inner.size))
    matrix = sparse.csr_array(entries, shape=(math.prod(gather.source), inner.size))
    return cp.reshape(matrix @ cp.vec(inner, order="C"), gather.source, order="C")
