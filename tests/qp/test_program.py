"""The standard program, its bounds and its active sets, on a problem worked by hand."""

import math

import numpy as np
import pytest
from problems import LINE, assert_close, blobs

import svm_cvx as svm
from svm_cvx.core.solution.solution import training_of
from svm_cvx.qp.active_set import on_bounds, refine
from svm_cvx.qp.bounds import certify
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.l1 import L1
from svm_cvx.qp.models.nu import NuClassification
from svm_cvx.qp.models.regression import NuRegression, Regression
from svm_cvx.qp.program import Point

ALPHA = np.array([0, 0.375, 1, 1, 0.375, 0])  # of LINE at C = 1, where the objective is 2.625


def line(C=1.0):
    return Model(svm.training_set(*LINE, C)).program


def programs():
    X, y = blobs(n=20)
    for kernel in svm.Linear(), svm.Gaussian(sigma=1):
        yield Model(svm.training_set(X, y, kernel=kernel)).program
        yield NuClassification(svm.training_set(X, y, kernel=kernel), 0.7).program
        yield Regression(
            svm.training_set(X, X[:, 0] ** 2, kernel=kernel, task="regression"), 0.1
        ).program


every_program = pytest.mark.parametrize("program", list(programs()))


def evaluate(program, point):
    return certify(program, point, 1e-9, np.arange(len(point.alpha)))


@every_program
def test_any_alpha_is_made_feasible(program):
    rng = np.random.default_rng(0)
    for size in 0, 0.01, 1, 100:
        alpha = program.feasible(size * rng.normal(size=len(program.sign)))
        assert ((alpha >= 0) & (alpha <= program.upper)).all()
        assert np.abs(program.imbalance(alpha)).max() < 1e-14
        assert_close(program.feasible(alpha), alpha, 1e-14)


def test_the_intercept_range_is_the_flat_bottom_of_the_primal():
    # With w = 0.1 and C = 1 the three hinges of each class cancel, until one reaches its margin.
    (ends,) = line().intercept_ranges(0.1 * LINE[0][:, 0])
    assert_close(ends, [-1, 0.1], 1e-12)
    (ends,) = line().intercept_ranges(0.5 * LINE[0][:, 0])
    assert_close(ends, [-1.5, -1.5], 1e-12)


def test_the_bounds_of_the_optimum_and_of_zero():
    program = line()
    best = evaluate(program, program.point(ALPHA))
    assert best.certificate
    assert best.certificate.dual < best.dual == 2.625 == best.primal < best.certificate.primal
    nothing = evaluate(program, program.point(np.zeros(6)))
    assert (nothing.primal, nothing.dual) == (6, 0)
    assert nothing.certificate.broken == ("slack complementarity",)


@every_program
def test_the_residuals_add_up_to_the_gap_and_the_bounds_hold(program):
    rng = np.random.default_rng(0)
    optimum = refine(program, program.point(program.feasible(np.zeros(len(program.sign)))))
    value = evaluate(program, optimum).primal
    for _ in range(10):
        alpha = program.feasible(program.upper * rng.random(len(program.sign)))
        found = evaluate(
            program, Point(alpha, *(v * rng.normal(size=v.shape) for v in optimum[1:3]))
        )
        assert found.dual < value < found.primal
        parts = ("stationarity", "margin complementarity", "slack complementarity")
        total = sum(found.certificate.residuals[part] for part in parts)
        assert total == pytest.approx(found.certificate.gap)


def test_the_l1_model_reports_its_stretch_and_is_no_expansion():
    model = L1(svm.training_set([[-1], [1]], [-1, 1], math.inf))
    short = Point(np.array([0.5, 0.5]), np.array([0.25]), model.space.centre / 4)
    assert model.certify(short, 1e-6).stretch == 4
    assert not training_of(model.solution(short, 1e-6)).is_expansion


def test_nu_regression_has_an_intercept_on_each_side_of_its_tube():
    data = svm.training_set([[0], [1], [2], [3]], [1, -1, -1, 1], task="regression")
    model = NuRegression(data, 0.5)
    point = Point(
        np.array([1, 0, 0, 1, 0, 1, 1, 0]) / 2,
        np.zeros(1),
        model.intercepts_from(-model.baseline, 1),
    )
    assert (model.tube(point), model.certify(point, 1e-9).certificate.ok) == (1, True)
    assert np.ravel(model.excess_at(np.zeros(1), np.zeros(1), point)).tolist() == [1, 1]


def test_a_short_hard_margin_is_stretched_and_a_negative_one_gives_no_bound():
    program = Model(svm.training_set([[-1], [1]], [-1, 1], math.inf)).program
    best = program.point(np.array([0.5, 0.5]))
    short = evaluate(program, Point(best.alpha, best.w / 4, best.intercepts / 4))
    assert (short.stretch, short.primal, short.certificate.residuals["margin"]) == (4, 0.5, 0.75)
    assert evaluate(program, Point(best.alpha, -best.w, -best.intercepts)).primal == math.inf


@pytest.mark.parametrize("start", [np.zeros(6), np.ones(6), ALPHA + 1e-5, ALPHA[::-1] / 2])
def test_refinement_reaches_the_exact_optimum_from_anywhere(start):
    program = line()
    point = refine(program, program.point(program.feasible(start)))
    assert point.alpha[[0, 2, 3, 5]].tolist() == [0, 1, 1, 0]
    assert_close(point.alpha, ALPHA, 1e-14)
    assert_close(point.w, [0.5], 1e-14)


@every_program
def test_refinement_is_certified_to_rounding(program):
    point = refine(program, program.point(program.feasible(program.upper / 3)))
    assert 0 < evaluate(program, point).certificate.gap < 1e-12


def test_refinement_with_more_points_on_the_margin_than_dimensions():
    X = [[0, 0], [0, 1], [0, 2], [2, 0], [2, 1], [2, 2]]
    program = Model(svm.training_set(X, LINE[1], math.inf)).program
    assert_close(refine(program, program.point(np.arange(6.0))).w, [1, 0], 1e-14)


def test_alpha_goes_to_the_bound_that_its_margin_points_to():
    alpha, excess = np.array([1e-9, 1e-9, 0.5, 1 - 1e-9, 1 - 1e-9]), np.array([1, 0, 1e-9, -1, 0])
    assert on_bounds(alpha, np.ones(5), excess).tolist() == [0, 1e-9, 0.5, 1, 1 - 1e-9]
