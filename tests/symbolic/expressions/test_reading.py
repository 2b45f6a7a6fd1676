"""A description has the values that CVXPY gives, in NumPy and when it is stated again."""

import cvxpy as cp
import numpy as np
import pytest
from problems import assert_close, blobs
from scipy import sparse

import svm_cvx as svm
from svm_cvx.modelling.model.specification import notation_of
from svm_cvx.symbolic.expressions.description import Constraint, Description
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.reader import Reader
from svm_cvx.symbolic.expressions.terms import Expr, Variable
from svm_cvx.symbolic.expressions.writer import to_cvxpy

rng = np.random.default_rng(0)
DATA = svm.training_set(*blobs(n=5), C=2)
X, y = DATA.X, DATA.y
t, w, a, M = (cp.Variable(s, value=rng.normal(size=s)) for s in [(), 3, 5, (3, 4)])
p = cp.Parameter(3, value=rng.normal(size=3))
A = rng.normal(size=(4, 3))

AFFINE = [
    cp.multiply(y, X @ w + t) - 1,
    X.T @ cp.multiply(y, a) / 3,
    (y[:, None] * X) @ w - a[::-1],
    a @ X + p,
    X[[4, 0, 0]] @ w,
    DATA.gram @ a + DATA.C,
    cp.multiply(p, w) / np.array([1, 2, 4]) + p @ w,
    cp.multiply(p + 1, w) + cp.exp(p),
    M @ A + w[None] + w[:, None],
    (A @ M).T[1:, [0, 3]],
    sparse.csr_array(A) @ M,
    w.value @ M + M[1] - cp.sum(M, axis=0),
    M @ A[:, 0] + cp.mean(M, axis=1),
    cp.sum(M, axis=1, keepdims=True) - M,
    cp.reshape(M, (6, 2), order="F") + cp.reshape(M, (6, 2), order="C"),
    cp.vstack([w, 2 * w, np.ones(3)]) + cp.diag(w),
    cp.hstack([t, a[y > 0], cp.diff(w)]),
    cp.cumsum(M, axis=1),
    cp.trace(M @ A) + cp.sum(cp.outer(A[0], a)),
    cp.kron(np.eye(2), M),
    M[np.arange(3), [0, 0, 2]],
]
CONVEX = [
    cp.norm(M, "fro") ** 2 - cp.min(M),
    cp.norm(M, 2, axis=0) + cp.norm(M, 1, axis=0) + cp.max(M, axis=0),
    cp.quad_form(w - 1, A.T @ A) + cp.quad_over_lin(a, cp.minimum(t + 9, 5)),
    cp.neg(w) - cp.entr(w + 9) + cp.huber(w, 0.3) + cp.power(w, 4),
    cp.sum_largest(cp.abs(M), 3) + cp.norm(M, 2) + cp.norm_inf(w),
]


def read(expression):
    expr = Reader(notation_of(DATA)).read(expression)
    description = Description(1, (), (Constraint("row", expr, "<=", Expr(expr.shape)),))
    return expr, description, {x: x.cvxpy.value for x in description.variables}


@pytest.mark.parametrize("expression", AFFINE + CONVEX)
def test_values(expression):
    expr, description, values = read(expression)
    assert expr.shape == expression.shape
    assert_close(Evaluator(description).value(expr, values), expression.value, 1e-13)
    assert_close(to_cvxpy(description)[1]["row"].expr.value, expression.value, 1e-13)


@pytest.mark.parametrize("expression", AFFINE)
def test_pulling_back_is_the_adjoint(expression):
    expr, description, values = read(expression)
    weight = Variable("weight", cp.Variable(expr.shape))
    values[weight] = rng.normal(size=expr.shape)
    pulled = (
        (
            Evaluator(description).value(term.pull_back(Expr.of(weight)), values)
            * values.get(term.leaf, 1)
        ).sum()
        for term in expr.terms
    )
    assert sum(pulled) == pytest.approx((values[weight] * expression.value).sum())
