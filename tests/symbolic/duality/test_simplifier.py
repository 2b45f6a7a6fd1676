"""Removing multipliers keeps the dual's value, and the way back to the primal's variables."""

import os
import warnings

import cvxpy as cp
import numpy as np
import pytest

import svm_cvx as svm
from svm_cvx.modelling.formulation import route_of
from svm_cvx.modelling.routes import GeneralRoute
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.problem import ConvexProblem

N_DRAWS = int(os.environ.get("SVM_CVX_DRAWS", "25"))  # set it higher for a long sweep


def optimum(problem):
    with warnings.catch_warnings(action="ignore"):
        return problem.solve(cp.CLARABEL)


def with_defined_variables(seed):
    """Return a bounded, strictly feasible problem in which equalities define most variables."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    n = 4
    pool = [cp.Variable(n, name=f"z{k}") for k in range(rng.integers(3, 6))]
    pool = [pool[k] for k in rng.permutation(len(pool))]  # so they are eliminated in any order
    pool[0].value, constraints = rng.normal(size=n), []
    for k, z in enumerate(pool[1:], start=1):
        a, b, c = pick(*pool[:k]), pick(*pool[:k]), rng.normal(size=n)
        e = pick(rng.normal(size=(n, n)) @ a + c, c - 2 * a, a - b / 2, cp.Constant(c), a[::-1])
        scale = pick(1, -2, rng.uniform(1, 2, n))
        z.value = e.value / scale
        constraints.append(pick(cp.multiply(scale, z) == e, e == cp.multiply(scale, z)))

    def convex():
        a, b, c = (pick(*pool) for _ in range(3))
        return pick(
            cp.sum(cp.maximum(cp.maximum(a, b), -a)),
            cp.sum(cp.maximum(a, b, -b)),
            cp.sum(cp.maximum(a, b)) + cp.norm1(b),
            cp.sum(cp.maximum(a + 1, 2 * b, c - a, -1)),
            cp.sum(cp.square(cp.maximum(a, b, 0))),
            cp.sum_largest(cp.pos(a), 2),
            cp.max(cp.pos(a - b)),
            cp.norm(a[:2]) + cp.norm(a[2:]),
            cp.norm(cp.abs(a) + cp.pos(b)),
            cp.sum(cp.huber(a)),
            cp.sum_squares(a),
            cp.sum(cp.logistic(a)),
        )

    for _ in range(rng.integers(3)):
        z, g = pick(*pool), convex()
        sign = cp.multiply(np.sign(z.value), z) >= 0 if z.value.all() else z <= 9
        constraints.append(pick(g <= g.value + 0.2, z >= z.value - 0.1, z <= z.value + 0.1, sign))
    penalty = pick(cp.sum_squares(pool[0]), cp.norm1(pool[0] - 1))
    return cp.Problem(cp.Minimize(penalty + convex() + convex() + 1), constraints)


def assert_is_a_dual(problem, reduced):
    expected = optimum(problem)
    primal = route_of(svm.from_cvxpy(problem)).problem
    derivation = primal.derivation().reduced if reduced else primal.derivation()
    dual = ConvexProblem(primal.reader, derivation.dual, (primal, derivation))
    solution = svm.Formulation(None, GeneralRoute(dual, None)).solve()
    assert solution.objective == pytest.approx(expected, rel=1e-5, abs=1e-6)
    # The certificate of a derived dual checks the primal variables that its formulas give.
    assert "recovery" in repr(solution.certificate)
    assert not solution.certificate.broken
    return derivation


@pytest.mark.parametrize("seed", range(N_DRAWS))
@pytest.mark.sampled(5)
def test_variables_that_equalities_define(seed):
    derivation = assert_is_a_dual(with_defined_variables(seed), reduced=False)
    if derivation.reduced.reductions:
        assert_is_a_dual(with_defined_variables(seed), reduced=True)


@pytest.mark.parametrize("seed", range(N_DRAWS))
def test_no_removed_multiplier_is_left_and_none_changes_the_lagrangian(seed):
    derivation = route_of(svm.from_cvxpy(with_defined_variables(seed))).problem.derivation()
    assert not derivation.removed.keys() & set(derivation.dual.variables)
    rng, evaluator = np.random.default_rng(seed), Evaluator(derivation.lagrangian.description)
    point = {u: rng.normal(size=u.shape) for u in derivation.dual.variables}
    everything = derivation.all_multipliers(evaluator, point)
    for x, slope in derivation.lagrangian.slopes.items():
        if derivation.stationarity[x].removed:
            assert np.allclose(evaluator.value(slope, everything), 0)


def test_the_dual_of_a_maximum_of_variables_that_constraints_fix():
    X, y = svm.datasets.overlapping()
    data, n = svm.training_set(X, y), len(y)
    f, short, over = data.function(), cp.Variable(n, name="short"), cp.Variable(n, name="over")
    margins = cp.multiply(data.y, f(data.X))
    pinball = cp.Minimize(f.squared_norm / 2 + cp.sum(cp.maximum(short, over)))
    sides = {"below": short == 1 - margins, "above": over == 0.3 * (margins - 1)}
    model = svm.Formulation(data, pinball, sides)
    assert optimum(model.dual().problem) == pytest.approx(optimum(model.problem))
    assert model.dual().solve().certificate.ok


rng = np.random.default_rng(0)
A, b = rng.normal(size=(7, 4)), rng.normal(size=7)
x, s, r = cp.Variable(4, name="x"), cp.Variable(7, name="s"), cp.Variable(name="r")
fit, centre = cp.sum_squares(x) / 2, cp.reshape(x, (1, 4), order="C")
SHORTER = {  # the objective, the constraints, and how many entries the dual's variables have
    "ball": (r, [cp.sum(cp.square(A - centre), axis=1) <= r], 7),
    "ball, by norms": (2 * r, [r >= cp.square(cp.norm(centre - 3 * A, axis=1))], 7),
    "ball, by columns": (r, [cp.sum(cp.square(A.T - centre.T), axis=0) <= r], 7),
    "soft ball": (r + cp.sum(s) / 3, [cp.sum(cp.square(A - centre), axis=1) <= r + s, s >= 0], 7),
    "worst losses": (fit + cp.sum_largest(cp.pos(b - A @ x), 3), [], 7),
    "worst loss": (fit + 4 * cp.max(cp.pos(b - A @ x)), [], 7),
    "worst slacks": (fit + 2 * cp.sum_largest(s, 6), [A @ x >= b - s, s >= 0], 7),
    "groups": (cp.sum_squares(A @ x - b) + cp.norm(x[[0, 3]]) + 2 * cp.norm(x[1:3]), [], 7),
    "equal groups": (
        cp.sum_squares(A @ x - b) + cp.sum(cp.norm(x.reshape((2, 2), "F"), axis=0)),
        [],
        7,
    ),
    "a free entry": (cp.sum_squares(x[1:]) + cp.sum(cp.pos(b - A @ x)), [], 7),
    "groups that overlap": (cp.sum_squares(A @ x - b) + cp.norm(x[:3]) + cp.norm(x[2:]), [], 12),
    "worst of two kinds": (fit + cp.sum_largest(cp.maximum(b - A @ x, 0.3), 3), [], 14),
}


@pytest.mark.parametrize("name", SHORTER)
def test_a_reduced_dual_is_shorter_and_equivalent(name):
    objective, constraints, size = SHORTER[name]
    derivation = assert_is_a_dual(cp.Problem(cp.Minimize(objective), constraints), reduced=True)
    assert sum(u.cvxpy.size for u in derivation.dual.variables) == size
