"""The certificate of a variant: true bounds from any point, and checks that can fail."""

import math

import cvxpy as cp
import numpy as np
import pytest
from problems import blobs, extreme
from variants import VARIANTS, hinge, signs

import svm_cvx as svm
from svm_cvx.modelling.bounds.weak_duality import PrimalDual
from svm_cvx.modelling.formulation import route_of
from svm_cvx.symbolic.duality.simplifier import Simplifier
from svm_cvx.symbolic.expressions import atoms
from svm_cvx.symbolic.expressions.evaluator import Evaluator

X, y = blobs(n=20)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.sampled(8)
def test_the_bounds_hold_at_any_point_and_need_feasibility(name):
    formulation, rng = VARIANTS[name](X, y), np.random.default_rng(0)
    route = route_of(formulation)
    best, answer = route.solve(name, cp.CLARABEL, {}, 1e-6)
    pair = PrimalDual(route.problem.derivation(), Evaluator(route.problem.description))
    points = answer.values, pair.derivation.dual_values(answer.multipliers)
    for noise in 1e-8, 1e-3, 0.3:
        x, u = ({k: v + noise * rng.normal(size=v.shape) for k, v in p.items()} for p in points)
        moved = [
            side.feasible(p, {k: np.ones(v.shape) for k, v in p.items()}, 0.0)
            for side, p in [(pair.own, x), (pair.dual, u)]
        ]
        with np.errstate(all="ignore"):
            for certificate in (pair.certified(*p, 1e-6).certificate for p in [(x, u), moved]):
                assert certificate.dual <= best.certificate.primal
                assert certificate.primal >= best.certificate.dual
                assert noise < 0.1 or not certificate


def test_extreme_problems_against_the_known_model(all_cases):
    refused = 0
    for seed in [
        *range(36 if all_cases else 10),
        181,
        273,
        363,
        438,
    ]:  # the last have optima near 1e-10
        Z, labels, C = extreme(seed, 30, 4) if seed < 36 else extreme(seed, 40, 6)
        if math.isfinite(C):
            known = svm.soft_margin_primal(Z, labels, C=C).solve().certificate
            try:
                certificate = hinge(Z, labels, C).solve().certificate
            except svm.SolveError:
                refused += 1
            else:
                assert certificate, seed
                assert not certificate.scale, seed
                assert certificate.dual <= known.primal, seed
                assert known.dual <= certificate.primal, seed
    assert refused <= 1


def test_a_misread_statement_is_caught(monkeypatch):
    monkeypatch.setattr(atoms, "square", lambda e, right=atoms.square: right(e * 1.1))
    with pytest.raises(svm.SolveError, match="breaks statement"):
        VARIANTS["least_squares"](X, y).solve()


def test_a_wrong_formula_for_the_primals_variables_is_caught(monkeypatch):
    right = Simplifier.symbol
    monkeypatch.setattr(Simplifier, "symbol", lambda *args: right(*args) * 1.1)
    dual = signs(X, y).dual()
    monkeypatch.undo()
    with pytest.raises(svm.SolveError, match="breaks recovery"):
        dual.solve()


def test_a_solver_stopped_early_is_loud():
    with pytest.raises(svm.SolveError, match="NOT certified"):
        signs(X, y).solve(max_iter=2)


def test_an_optimum_of_zero():
    data = svm.training_set(*blobs(apart=5))
    f = data.function()
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X))))
    solution = svm.Formulation(data, cp.Minimize(loss), {"ball": f.squared_norm <= 100}).solve()
    assert (solution.objective, solution.certificate.gap) == (0, 0)

    exact = svm.Formulation(data, cp.Minimize(cp.sum_squares(f(data.X) - data.X[:, 0] / 3)), {})
    solution = exact.solve()
    assert solution.certificate
    assert solution.w == pytest.approx([1 / 3, 0, 0], abs=1e-6)


def test_a_quadratic_constraint_under_a_small_objective():
    parent = svm.soft_margin_primal(*svm.datasets.overlapping(), C=1e-4)
    ball = parent.subject_to(ball=cp.sum_squares(parent.variables["w"]) <= 0.25)
    assert ball.solve().objective == pytest.approx(parent.solve().objective, rel=1e-6)


def test_a_flat_intercept_is_pointed_out():
    assert "other values of b" in str(hinge([[-1], [2]], [0, 1], 0.1).solve())
