"""Problems with no data: parameters, optima of 0, and those that have no optimum."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from atom_cases import plain_optimum
from problems import blobs

import svm_cvx as svm

rng = np.random.default_rng(0)
A, b = rng.normal(size=(4, 3)), rng.normal(size=4)


def solved(objective, *constraints):
    return svm.from_cvxpy(cp.Problem(objective, list(constraints))).solve()


WEIGHTED = {
    "sum_squares": lambda p, x: p * cp.sum_squares(x),
    "square": lambda p, x: cp.hstack([p, 1, 2 * p]) @ cp.square(x - 1),
    "norm": lambda p, x: p * cp.norm(x),
    "huber": lambda p, x: p * cp.sum(cp.huber(x)),
    "entr": lambda p, x: -p * cp.sum(cp.entr(x)),
    "exp": lambda p, x: p * cp.sum(cp.exp(x)),
    "sqrt": lambda p, x: -p * cp.sum(cp.sqrt(x)),
    "power": lambda p, x: p * cp.sum(cp.power(x, 4)),
    "quad_over_lin": lambda p, x: p * cp.quad_over_lin(x[:2], 2 - x[2]),
    "linear": lambda p, x: p * cp.sum(x),
}


@pytest.mark.parametrize("first", [2.0, 0.0, None])
@pytest.mark.parametrize("term", WEIGHTED)
@pytest.mark.sampled(13)
def test_a_kept_dual_follows_its_parameter_through_zero(term, first):
    p, x = cp.Parameter(nonneg=True, value=first), cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + WEIGHTED[term](p, x)))
    dual = svm.from_cvxpy(problem).dual()
    for p.value in (2.0, 0.0) if first == 0 else (0.0, 0.5):
        expected = plain_optimum(problem)
        assert plain_optimum(dual.problem) == pytest.approx(expected, rel=1e-5)
        if first is not None:
            assert dual.solve().objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore:You are solving a parameterized problem")
def test_the_problem_of_a_kept_dual_is_not_cached_at_the_old_value():
    p, x = cp.Parameter(nonneg=True, value=2), cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.norm1(A @ x - b) + p * cp.sum_squares(x)))
    dual = svm.from_cvxpy(problem).dual()
    twice = dual.dual()
    for p.value in 2, 0, 0.5:
        expected = plain_optimum(problem)
        assert dual.problem.solve(cp.CLARABEL) == pytest.approx(expected, rel=1e-6)
        assert plain_optimum(twice.problem) == pytest.approx(expected, rel=1e-6)
        assert twice.solve().objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(sigma=1)], ids=repr)
def test_a_parameter_on_the_norm_of_a_function(kernel):
    data, p = svm.training_set(*blobs(n=12), kernel=kernel), cp.Parameter(nonneg=True, value=2)
    f = data.function()
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X))))
    model = svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + p * f.squared_norm + loss))
    dual = model.dual()
    for p.value in 2, 0:
        factor = 1 + 2 * p.value
        expected = factor * svm.fit(data.X, data.y, C=1 / factor, kernel=kernel).objective
        assert model.solve().objective == pytest.approx(expected)
        assert dual.solve().objective == pytest.approx(expected)


def test_a_matrix_that_is_a_parameter():
    P, x = cp.Parameter((3, 3), PSD=True), cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.quad_form(x, P) + cp.norm1(A @ x - b)))
    model = svm.from_cvxpy(problem)
    dual = model.dual()
    for P.value in A.T @ A, np.outer(A[0], A[0]), np.zeros((3, 3)):
        expected = plain_optimum(problem)
        assert model.solve().objective == pytest.approx(expected)
        assert plain_optimum(dual.problem) == pytest.approx(expected)


x, S = cp.Variable(3, name="x"), cp.Variable((3, 3), symmetric=True, name="S")

ZERO = {
    "least squares": (cp.sum_squares(A @ x - A @ b[:3]),),
    "large data": (cp.norm(1e6 * A @ x - 1e6 * A @ b[:3]),),
    "1-norm": (cp.norm1(A @ x - A @ b[:3]),),
    "feasibility": (0, A @ x <= A @ b[:3] + 0.1),
    "semidefinite feasibility": (0, S >> A.T @ A, cp.trace(S) <= 100),
    "the origin": (cp.sum_squares(x) + cp.norm(x), A @ x <= 1),
    "terms that cancel": (cp.sum_squares(x) - 2 * b[:3] @ x + b[:3] @ b[:3],),
    "linear": (x[0] - x[1] / 3, 3 * x[0] >= x[1], x[1] == 0.7),
}


@pytest.mark.parametrize("name", ZERO)
def test_an_optimum_of_zero(name):
    objective, *constraints = ZERO[name]
    certificate = solved(cp.Minimize(objective), *constraints).certificate
    assert certificate.ok
    assert certificate.dual <= 0 <= certificate.primal <= 1e-10 * certificate.scale


@pytest.mark.parametrize("size", [1e-8, 1e-14, 1e-25])
def test_a_small_optimum_is_not_taken_for_zero(size):
    solution = solved(cp.Minimize(size * cp.sum_squares(A @ x - b)))
    assert solution.certificate.scale == 0
    assert solution.objective == pytest.approx(size * np.linalg.lstsq(A, b)[1][0], rel=1e-6, abs=0)


INFEASIBLE = {
    "linear": (cp.sum(x), x >= 1, cp.sum(x) <= 2),
    "and unbounded too": (x[0], x[1] >= 1, x[1] <= 0),
    "cone": (cp.sum(x), cp.SOC(x[0], x[1:] - 3), cp.norm(x) <= 1),
    "semidefinite": (cp.trace(S), S >> 0, S[0, 0] <= -1),
    "domain": (-cp.sum(cp.log(x)), x[0] <= -1),
    "domain of a term with weight 0": (cp.sum_squares(x) + 0 * cp.sum(cp.sqrt(x)), x[0] <= -1),
    "rewritten": (cp.sum(x), cp.geo_mean(x) >= 2, x <= 1),
    "constants": (cp.sum_squares(x), 0 * x[0] >= 1),
}


@pytest.mark.parametrize("name", INFEASIBLE)
def test_an_infeasible_problem(name):
    objective, *constraints = INFEASIBLE[name]
    with pytest.raises(svm.SolveError, match="it is infeasible"):
        solved(cp.Minimize(objective), *constraints)


def test_a_conflict_among_many_constraints_is_narrowed_down():
    constraints = {f"loose {k}": cp.norm(x[: 1 + k % 3]) <= 100 + k for k in range(30)}
    constraints |= {"low": x[0] <= 0, "idle": x[2] <= 7, "high": x[0] + cp.sqrt(x[1]) >= 50}
    with pytest.raises(svm.SolveError, match=r"infeasible: ('[^']*' and ){1,2}'high' cannot hold"):
        svm.Formulation(None, cp.Minimize(cp.sum(x)), constraints).solve()


UNBOUNDED = {
    "linear": (cp.sum(x), x <= 1),
    "no constraints": (x[0] + cp.sum_squares(x[1:]),),
    "cone": (x[1] - 2 * x[0], cp.SOC(x[0], x[1:])),
    "semidefinite": (-cp.trace(S), S >> 0),
    "rewritten": (-cp.geo_mean(x),),
    "along no ray": (-cp.sum(cp.log(x)),),
}


@pytest.mark.parametrize("name", UNBOUNDED)
def test_an_unbounded_problem(name):
    objective, *constraints = UNBOUNDED[name]
    with pytest.raises(svm.SolveError, match="unbounded"):
        solved(cp.Minimize(objective), *constraints)


GAPS = {  # the primal's optimum is 1, and the dual's 0
    "semidefinite": (x[0] + 1, cp.bmat([[0, x[0], 0], [x[0], x[1], 0], [0, 0, x[0] + 1]]) >> 0),
    "as equations": (S[2, 2], S >> 0, S[0, 0] == 0, 2 * S[0, 1] + S[2, 2] == 1),
    "second-order": (cp.pos(1 - x[0]), cp.norm(x[:2]) <= x[1]),
    "exponential": (cp.exp(-x[0]), cp.quad_over_lin(x[0], x[1]) <= 0),
}


@pytest.mark.parametrize("name", GAPS)
@pytest.mark.sampled(2)
def test_nothing_is_certified_where_strong_duality_fails(name):
    objective, *constraints = GAPS[name]
    with pytest.raises(svm.SolveError):
        solved(cp.Minimize(objective), *constraints)


@pytest.mark.parametrize("size", [1e-7, 1e9])
def test_logarithms_of_any_size(size):
    solution = solved(cp.Maximize(cp.sum(cp.log(x))), cp.sum(x) <= 3 * size)
    assert solution.values["x"] == pytest.approx([size] * 3, rel=1e-5, abs=0)


def test_parts_that_are_empty_constant_or_unused():
    z, none = cp.Variable(2, bounds=[1, 2], name="z"), np.zeros(4, bool)
    objective = cp.sum_squares(x - 1) + 0 * cp.sum(z) + cp.sum(cp.power(x, 0))
    solution = solved(cp.Minimize(objective), A[none] @ x >= 1, cp.Constant(1) >= 0, x <= 0)
    assert solution.objective == pytest.approx(6)
    assert ((z.value >= 1) & (z.value <= 2)).all()


@pytest.mark.parametrize(
    "running",
    [cp.cumsum, lambda v: cp.convolve([1, 2], v), lambda v: cp.kron(np.ones((2, 1)), v[:, None])],
)
@pytest.mark.sampled(2)
def test_a_running_sum_and_its_kind_take_linear_memory(running):
    v = cp.Variable(4000)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(v - 1)), [running(v) <= 2])
    tracemalloc.start()
    solution = svm.from_cvxpy(problem).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the dense matrix has 128e6
    assert solution.objective == pytest.approx(plain_optimum(problem))
