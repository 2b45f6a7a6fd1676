"""The figures draw a formulation's own `predict`, and nothing that the solution does not know."""

import cvxpy as cp
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import svm_cvx as svm
from svm_cvx import plot

X, Y = svm.datasets.moons(30)
GAUSSIAN = svm.Gaussian(sigma=0.7)


def hinge(data, scores):
    return cp.sum(cp.pos(1 - cp.multiply(data.y, scores)))


def semiparametric(X=X, stretch=1):
    data = svm.training_set(X, Y, kernel=GAUSSIAN)
    f, c = data.function(), cp.Variable(X.shape[1])
    objective = cp.Minimize(f.squared_norm / 2 + 3 * hinge(data, f(data.X) + data.X @ c))
    return svm.Formulation(data, objective, predict=lambda Z: stretch * (f(Z) + Z @ c))


def svdd(X=X):
    data = svm.training_set(X, None, task="one-class")
    centre, r2 = cp.Variable((1, X.shape[1])), cp.Variable()

    def score(Z):
        return r2 - cp.sum(cp.square(Z - np.ones((Z.shape[0], 1)) @ centre), axis=1)

    return svm.Formulation(data, cp.Minimize(r2 + cp.sum(cp.neg(score(X))) / 6), predict=score)


def twin(X=X):
    data = svm.training_set(X, Y)
    W, b = cp.Variable((X.shape[1], 2)), cp.Variable(2)

    def plane(Z, k):
        return Z @ W[:, k] + b[k]

    loss = sum(
        cp.sum_squares(plane(X[sign == Y], k)) + cp.sum(cp.pos(1 + sign * plane(X[sign != Y], k)))
        for k, sign in enumerate((-1, 1))
    )
    return svm.Formulation(
        data, cp.Minimize(loss), predict=lambda Z: cp.abs(plane(Z, 0)) - cp.abs(plane(Z, 1))
    )


def ordinal(X=X, task="multiclass"):
    """A point's rank is the number of thresholds that its score passes."""
    rank = np.digitize(X.sum(axis=1) + 0.2 * Y, [0.3, 1.2])
    data = svm.training_set(X, rank, task=task)
    w, b = cp.Variable(X.shape[1]), cp.Variable(2)

    def passed(Z):
        return cp.vstack([Z @ w - b[0], Z @ w - b[1]]).T

    def by_class(Z):
        return passed(Z) @ np.triu(np.ones((2, 3)), 1)

    loss = cp.sum(cp.pos(1 - cp.multiply(np.where(rank[:, None] > [0, 1], 1, -1), passed(X))))
    objective = cp.Minimize(cp.sum_squares(w) / 2 + loss)
    predict = by_class if task == "multiclass" else passed
    return svm.Formulation(data, objective, [b[0] <= b[1]], predict=predict)


def two_outputs(X=X):
    data = svm.training_set(X, Y, kernel=GAUSSIAN)
    f, g = data.function(), data.function(kernel=svm.Linear())
    loss = hinge(data, f(data.X)) + hinge(data, g(data.X))
    objective = cp.Minimize(f.squared_norm + g.squared_norm + loss)
    return svm.Formulation(data, objective, predict=lambda Z: cp.vstack([f(Z), g(Z)]).T)


def drawn(ax):
    return {child.get_gid(): child for child in ax.get_children()}


@pytest.mark.parametrize(
    ("state", "contours"),
    [
        (semiparametric, [-1, 0, 1]),
        (lambda: semiparametric(stretch=3), [0]),
        (svdd, [0]),
        (twin, [0]),
    ],
)
def test_the_contours_are_those_of_the_rule_and_margins_only_those_of_the_loss(state, contours):
    solution = state().solve()
    ax = plot.boundary(solution, ax=Figure().add_subplot())
    assert [value for value in (-1, 0, 1) if f"f = {value}" in drawn(ax)] == contours
    for value in contours:
        curve = np.vstack(drawn(ax)[f"f = {value}"].allsegs[0])
        assert solution.decision_function(curve) == pytest.approx(value, abs=0.02)
    assert "nan" not in ax.get_title()


def test_each_rank_has_its_band():
    solution = ordinal().solve()
    ax = plot.boundary(solution, ax=Figure().add_subplot())
    for k in range(3):
        (band,) = drawn(ax)[f"class {k}"].get_paths()
        assert band.contains_points(X).tolist() == (solution.predict(X) == k).tolist()


def test_each_output_has_its_boundary():
    solution = two_outputs().solve()
    ax = plot.boundary(solution, ax=Figure().add_subplot())
    for k in range(2):
        curve = np.vstack(drawn(ax)[f"output {k}"].allsegs[0])
        assert solution.decision_function(curve)[:, k] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("y", [Y, np.where(X[:, 0] > 1.2, 2, Y)], ids=["two", "three"])
def test_an_estimator_whose_rule_has_no_intercept_or_expansion(y):
    def state(X, y):
        data = svm.training_set(X, y, kernel=GAUSSIAN)
        f, c = data.function(), cp.Variable(2)
        objective = cp.Minimize(f.squared_norm / 2 + hinge(data, f(data.X) + data.X @ c))
        return svm.Formulation(data, objective, predict=lambda Z: f(Z) + Z @ c)

    model = svm.estimators.SVC(formulation=state).fit(X, y)
    title = plot.boundary(model, ax=Figure().add_subplot()).get_title()
    assert title.endswith("support vectors of 30 rows")


FIGURES = {
    "boundary": lambda s: plot.boundary(s),
    "tube": lambda s: plot.tube(s),
    "staircase": lambda s: plot.staircase(s),
    "weights": lambda s: plot.weights(s),
    "intercept": lambda s: plot.intercept(s),
    "primal_dual": lambda s: plot.primal_dual(s, s)[0],
    "path": lambda s: plot.path([1, 2], [s, s])[0],
}


@pytest.mark.parametrize(
    ("state", "width"),
    [
        *[(semiparametric, 2), (svdd, 1), (twin, 1), (twin, 2), (ordinal, 1), (two_outputs, 1)],
        (lambda X: ordinal(X, "regression"), 1),
    ],
)
def test_every_figure_draws_no_nan_or_refuses_before_it_opens(state, width):
    solution, before = state(X[:, :width]).solve(), pyplot.get_fignums()
    for draw in FIGURES.values():
        try:
            figure = draw(solution).figure
        except svm.InputError:
            assert pyplot.get_fignums() == before
        else:
            pyplot.close(figure)
            for ax in figure.axes:  # a range of NaN would fail here, as it would when shown
                assert np.isfinite([*ax.get_xticks(), *ax.get_yticks()]).all()
            assert not [ax.get_title() for ax in figure.axes if "nan" in ax.get_title()]


@pytest.mark.parametrize("name", FIGURES)
def test_without_data_or_a_model_the_error_says_what_to_add(name):
    problem = twin().problem
    with pytest.raises(svm.InputError, match="pass data="):
        FIGURES[name](svm.from_cvxpy(problem).solve())
    with pytest.raises(svm.InputError, match="predict="):
        FIGURES[name](svm.from_cvxpy(problem, svm.training_set(X, Y)).solve())
