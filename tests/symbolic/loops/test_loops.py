"""A loop is read as its vectorised form, and a mistake in that reading cannot be certified."""

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms.partial_optimize import partial_optimize
from loop_spellings import KINDS, check_answer, check_printing, random_loop
from problems import assert_close

import svm_cvx as svm
from svm_cvx.symbolic.loops import stacking, sums
from svm_cvx.symbolic.loops.spot_check import SpotCheck
from svm_cvx.symbolic.loops.vectoriser import Vectoriser

rng = np.random.default_rng(0)
N, D = 12, 3
X = rng.normal(size=(N, D))
y = np.sign(X[:, 0] + rng.normal(size=N))
DATA = svm.training_set(X, y)
SHUFFLED = rng.permutation(N)


def looped_svm():
    w, b, xi = cp.Variable(D), cp.Variable(), cp.Variable(N, nonneg=True)
    margins = [y[i] * (X[i] @ w + b) >= 1 - xi[i] for i in SHUFFLED]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(xi)), margins)


def summed_svm():
    w, b = cp.Variable(D), cp.Variable()
    loss = sum(cp.pos(1 - y[i] * (X[i] @ w + b)) for i in SHUFFLED)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss))


@pytest.mark.parametrize("seed", range(6 * len(KINDS)))
@pytest.mark.sampled(13)
def test_a_loop_prints_as_its_vectorised_form(seed):
    check_printing(seed)


@pytest.mark.parametrize("seed", range(len(KINDS)))
@pytest.mark.sampled(6)
def test_plain_cvxpy_confirms_the_answer(seed):
    check_answer(seed)


def test_random_loops_are_stacked_rightly_without_the_spot_check(monkeypatch):
    monkeypatch.setattr(SpotCheck, "agrees", lambda *_: True)
    stacked = 0
    for seed in range(150):
        body, m = random_loop(seed)
        terms = [body(i) for i in range(m)]
        total = cp.sum(sum(terms))
        for x in total.variables():
            x.value = 10 + np.random.default_rng(seed).normal(size=x.shape)
        vectoriser = Vectoriser(sums.Sums(list, lambda _: False), [])
        with np.errstate(all="ignore"):
            found = vectoriser.families([e <= i for i, e in enumerate(terms)], lambda _: 3)
            pairs = [(f.constraint.expr.value, f.written_value()) for f in found]
            for ours, theirs in [*pairs, (vectoriser.expression(total).value, total.value)]:
                np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9, err_msg=f"seed {seed}")
        stacked += len(found) == 1
    assert stacked > 130  # the rest have an atom, such as pnorm(e, 3), that is left as it is


@pytest.mark.parametrize("method", ["solve", "fit"])
def test_each_constraint_gets_its_own_multiplier(method):
    problem = looped_svm()
    solution = getattr(svm.from_cvxpy(problem, DATA), method)()
    alpha = svm.soft_margin_primal(X, y).solve().alpha
    assert_close([c.dual_value for c in problem.constraints], alpha[SHUFFLED])
    assert_close(solution.multipliers["margin"], alpha[SHUFFLED])
    assert_close(solution.alpha, alpha)
    assert problem.status is None


@pytest.mark.parametrize(
    "score",
    [lambda f, i: f(X[i : i + 1]), lambda f, i: f([X[i]])[0], lambda f, i: f(X)[i]],
)
def test_a_loop_with_a_kernel(score):
    kernel = svm.Gaussian(gamma=1)
    data = svm.training_set(X, y, kernel=kernel)
    f, xi = data.function(), cp.Variable(N)
    objective = cp.Minimize(f.squared_norm / 2 + cp.sum(xi))
    margins = [y[i] * score(f, i) >= 1 - xi[i] for i in SHUFFLED]
    looped = svm.Formulation(data, objective, {"margin": margins, "slack": [x >= 0 for x in xi]})
    whole = svm.Formulation(data, objective, [cp.multiply(y, f(X)) >= 1 - xi, xi >= 0])
    assert looped.dual().latex() == whole.dual().latex()
    expected = svm.fit(X, y, kernel=kernel)
    assert_close(looped.fit().decision_function(X), expected.decision_function(X))
    assert_close(np.ravel([c.dual_value for c in margins]), expected.alpha[SHUFFLED])


@pytest.mark.parametrize(
    "cone", [lambda t, e: cp.SOC(t, e), lambda t, e: cp.ExpCone(cp.sum(e), 1 + e[0] / 9, t)]
)
def test_a_loop_of_cones(cone):
    x, t = cp.Variable(D), cp.Variable(N)
    cones = [cone(t[i], X[i] - x) for i in SHUFFLED]
    problem = cp.Problem(cp.Minimize(cp.sum(t) + cp.sum_squares(x)), cones)
    solution = svm.from_cvxpy(problem).solve()
    assert solution.certificate.ok
    assert list(solution.multipliers) == ["constraint 1"]
    ours = [np.hstack(c.dual_value) for c in cones]
    problem.solve(cp.CLARABEL)
    assert_close(ours, [np.hstack(c.dual_value) for c in cones], 1e-3)


def test_a_loop_over_time():
    x, u, Q = cp.Variable((2, 21)), cp.Variable((1, 20)), np.array([[2, 1], [1, 1]])
    cost, constraints = 0, [x[:, 0] == [1, 0]]
    for t in range(20):
        A, B = np.array([[1, 0.1], [0, 1 - t / 100]]), np.array([[0], [0.1]])
        cost += cp.quad_form(x[:, t + 1], Q) + cp.sum_squares(u[:, t])
        constraints += [x[:, t + 1] == A @ x[:, t] + B @ u[:, t], cp.norm(u[:, t], "inf") <= 0.3]
    problem = cp.Problem(cp.Minimize(cost), constraints)
    solution = svm.from_cvxpy(problem).solve()
    assert solution.certificate.ok
    assert [m.shape for m in solution.multipliers.values()] == [(2,), (20, 2), (20,)]
    assert solution.objective == pytest.approx(problem.solve(cp.CLARABEL))
    assert_close(
        solution.multipliers["constraint 2"], [c.dual_value for c in constraints[1::2]], 1e-4
    )


def test_a_looped_sum_beside_atoms_that_take_no_random_argument():
    x, z, S = cp.Variable(3), cp.Variable(3), cp.Variable((2, 2), PSD=True)
    inner = partial_optimize(cp.Problem(cp.Minimize(cp.norm1(z)), [z >= x]), opt_vars=[z])
    loop = sum(cp.square(x[i] - i) for i in range(3))
    problem = cp.Problem(cp.Minimize(loop + inner + cp.trace(S) - cp.log_det(S)))
    assert svm.from_cvxpy(problem).solve().objective == pytest.approx(0.75 + 1.75 + 2)


def test_a_dict_of_single_constraints_keeps_its_keys():
    problem = looped_svm()
    named = {f"point{i}": c for i, c in zip(SHUFFLED, problem.constraints, strict=True)}
    solution = svm.Formulation(DATA, problem.objective, named).solve()
    assert list(solution.multipliers) == list(named)
    by_point = [solution.multipliers[f"point{i}"] for i in range(N)]
    assert_close(by_point, svm.fit(X, y).alpha)


def test_a_list_under_one_key_may_have_several_families():
    x = cp.Variable(3)
    box = [c for i in range(3) for c in (x[i] >= i, x[i] <= 1 + i)]
    model = svm.Formulation(None, cp.Minimize(cp.sum_squares(x - 1.5)), {"box": box})
    multipliers = model.solve().multipliers
    assert_close([multipliers["box 1"], multipliers["box 2"]], [[0, 0, 1], [1, 0, 0]])
    assert_close(
        model.subject_to(more=(x[i] <= 1.25 for i in (0, 1))).solve().values["x"], [1, 1.25, 2]
    )


def test_a_loop_follows_its_parameters():
    x, p = cp.Variable(3), cp.Parameter(3)
    model = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(x)), [x[i] >= p[i] for i in range(3)]))
    assert len(model.constraints) == 1
    for p.value in [1, 2, 3], [0, -1, 5]:
        assert_close(model.solve().values["x"], p.value)


def test_an_infinite_bound_in_a_loop_costs_no_certificate():
    x, upper = cp.Variable(4), [0, np.inf, 0.5, 2]
    bounds = [x[i] <= upper[i] for i in range(4)]
    assert (
        svm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(x - 1)), bounds))
        .solve()
        .certificate.ok
    )
    assert_close([c.dual_value for c in bounds], [2, 0, 1, 0])


def test_members_that_are_convex_only_one_by_one_are_kept():
    x, signs = cp.Variable(3), [1, -1, 2]
    bounds = [cp.square(s * cp.pos(x[i])) <= 1 for i, s in enumerate(signs)]
    solution = svm.from_cvxpy(cp.Problem(cp.Maximize(cp.sum(x)), bounds)).solve()
    assert solution.objective == pytest.approx(2.5)


def test_a_list_of_variables_is_one_variable():
    w, xi = cp.Variable(D), [cp.Variable(nonneg=True, name=f"xi_{i}") for i in range(N)]
    margins = [y[i] * (X[i] @ w) >= 1 - xi[i] for i in range(N)]
    model = svm.from_cvxpy(cp.Problem(cp.Minimize(cp.sum_squares(w) + sum(xi)), margins), DATA)
    assert list(model.variables) == ["w", "xi"]
    assert model.variables["xi_3"] is xi[3]
    solution = model.subject_to(forced=xi[0] >= 5).solve()
    assert_close([x.value for x in xi], [5, *np.maximum(0, 1 - y * (X @ w.value))[1:]])
    assert solution.values["xi_0"] == solution.values["xi"][0] == pytest.approx(5)


@pytest.mark.filterwarnings("ignore:.*too many subexpressions")
def test_a_sum_of_ten_thousand_terms():
    x, targets = cp.Variable(), np.linspace(0, 2, 10_000)
    loss = sum(sum(cp.square(x - t) for t in part) for part in np.split(targets, 100))
    assert len(loss.args) == 10_000
    solution = svm.from_cvxpy(cp.Problem(cp.Minimize(loss))).solve()
    assert solution.certificate.ok
    assert x.value == pytest.approx(1)


def reversed_rows(leaves):
    def planted(stacker, members):
        is_matrix = members[0].size > 1
        return leaves(stacker, members[::-1] if is_matrix else members)

    return planted


def doubled_product(product):
    def planted(*arguments):
        return (stack := product(*arguments))._replace(expr=2 * stack.expr)

    return planted


def lost_term(aligned):
    return lambda members: aligned(members)[:-1]


PLANTED = [
    (stacking.Stacker, "_leaves", reversed_rows),
    (stacking.Stacker, "_product", doubled_product),
    (stacking, "_aligned_terms", lost_term),
]


@pytest.mark.parametrize("build", [looped_svm, summed_svm])
@pytest.mark.parametrize(("owner", "name", "plant"), PLANTED)
@pytest.mark.sampled(3)
def test_a_planted_error_is_caught_twice(build, owner, name, plant, monkeypatch):
    optimum = svm.fit(X, y).objective
    monkeypatch.setattr(owner, name, plant(getattr(owner, name)))
    assert svm.from_cvxpy(build()).solve().objective == pytest.approx(optimum)
    monkeypatch.setattr(SpotCheck, "agrees", lambda *_: True)
    with pytest.raises(svm.SolveError):
        svm.from_cvxpy(build()).solve()


def test_a_planted_error_in_a_loop_of_cones_is_not_certified(monkeypatch):
    monkeypatch.setattr(stacking.Stacker, "_leaves", reversed_rows(stacking.Stacker._leaves))
    monkeypatch.setattr(SpotCheck, "agrees", lambda *_: True)
    x, t = cp.Variable(D), cp.Variable(N)
    problem = cp.Problem(cp.Minimize(cp.sum(t)), [cp.SOC(t[i], X[i] - x) for i in range(N)])
    with pytest.raises(svm.SolveError):
        svm.from_cvxpy(problem).solve()


def test_the_spot_check_sees_inside_an_atom_that_it_cannot_evaluate():
    x, places = cp.Variable(3), np.c_[0:3]
    originals = [cp.log(x[i] - 9) for i in range(3)]
    assert SpotCheck().agrees(cp.log(x - 9), originals, places)
    assert not SpotCheck().agrees(cp.log(x[::-1] - 9), originals, places)
