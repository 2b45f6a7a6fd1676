"""One contract for every primal and dual pair, and then what is particular to each."""

import math
import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pytest
from problems import TRIANGLE, assert_close, blobs, extreme
from scipy import optimize
from sklearn import svm as peers

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx.modelling.formulation import route_of

X, LABELS = blobs(n=30)
X += 2  # away from the origin, so that the linear one-class SVM has a margin
NEW = blobs(1)[0] + 2
TARGETS = np.sin(X[:, 0]) + X[:, 1] + 5
WEIGHTS = np.linspace(0.5, 2, len(X))
GAUSSIAN = svm.Gaussian(gamma=0.3)

MODELS = {
    "nu": ((X, LABELS), {"nu": 0.6}, peers.NuSVC),
    "squared_hinge": ((X, LABELS), {"C": 2}, None),
    "l1": ((X, LABELS), {"C": 0.4}, None),
    "svr": ((X, TARGETS), {"C": 2, "epsilon": 0.2}, peers.SVR),
    "one_class": ((X,), {"nu": 0.35}, peers.OneClassSVM),
}
PAIRS = [(name, {}) for name in MODELS]
PAIRS += [(name, {"kernel": GAUSSIAN}) for name in MODELS if name != "l1"]
every_pair = pytest.mark.parametrize(("name", "kernel"), PAIRS)


def pair(name, data=None, **more):
    default, options, _ = MODELS[name]
    sides = (getattr(family, f"{name}_{side}") for side in ("primal", "dual"))
    return [state(*(data or default), **options | more) for state in sides]


@every_pair
def test_the_optima_agree_and_are_certified(name, kernel):
    check = svm.compare(*pair(name, sample_weight=WEIGHTS, **kernel), rtol=1e-9)
    assert check, check
    assert all(solution.certificate for solution in check.solutions.values())
    assert max(difference.distance for difference in check.differences.values()) < 1e-8


@every_pair
def test_the_problems_solve_in_plain_cvxpy(name, kernel):
    for formulation in pair(name, **kernel):
        solution = pickle.loads(pickle.dumps(formulation.solve()))
        assert formulation.problem.objective.value == pytest.approx(solution.objective)
        assert formulation.problem.solve(cp.CLARABEL) == pytest.approx(solution.objective, rel=1e-5)
        for key, multiplier in solution.multipliers.items():
            np.testing.assert_allclose(
                formulation.constraints[key].dual_value, multiplier, atol=2e-3
            )
        assert len(solution.points()) == len(X)


@every_pair
def test_the_certificate_fails_on_a_perturbed_answer(name, kernel):
    primal = pair(name, **kernel)[0]
    _, kind, data, parameters = route_of(primal).builtin
    model = kind(data, **parameters)
    solution = primal.solve()
    alpha = np.concatenate([solution.multipliers["margin" + star] for star in model.suffixes])
    w = primal.variables["w"].value if "w" in primal.variables else None
    point = model.refine(model.program.point(alpha, w))
    optimum = model.certify(point, 1e-6)
    assert optimum.certificate
    for wrong in (
        point._replace(w=point.w * 1.05),
        point._replace(intercepts=point.intercepts + 0.3 * np.abs(point.intercepts).max()),
        point._replace(alpha=np.roll(point.alpha, 1)),
        point._replace(alpha=point.alpha * 0.9),
    ):
        certificate = model.certify(wrong, 1e-6).certificate
        assert certificate.broken
        assert certificate.dual <= optimum.primal <= certificate.primal


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["nu", "svr", "one_class"])
def test_decision_values_match_scikit_learn(name, kernel):
    data, options, peer = MODELS[name]
    peer = peer(kernel=kernel, gamma=0.3, tol=1e-10, **options).fit(*data, sample_weight=WEIGHTS)
    expected = getattr(peer, "decision_function", peer.predict)(NEW)
    ours = GAUSSIAN if kernel == "rbf" else svm.Linear()
    for formulation in pair(name, kernel=ours, sample_weight=WEIGHTS):
        solution = formulation.solve()
        assert_close(solution.decision_function(NEW), expected, 1e-4)
        assert_close(solution.dual_coef[peer.support_], peer.dual_coef_[0], 1e-3)
        assert_close(solution.predict(NEW), peer.predict(NEW), 1e-4)


def test_the_squared_hinge_matches_linear_svc_where_b_is_zero():
    # LinearSVC penalises b, so make the data symmetric about the origin.
    Z, y = np.vstack([X - 2, 2 - X]), np.append(LABELS, -LABELS)
    peer = peers.LinearSVC(C=2, tol=1e-12, fit_intercept=False).fit(Z, y)
    for formulation in pair("squared_hinge", (Z, y)):
        assert_close(formulation.solve().decision_function(NEW), peer.decision_function(NEW), 1e-5)


def test_l1_matches_a_linear_program_and_has_exact_zeros():
    Z, y = blobs(n=30, d=8)
    A = y[:, None] * np.hstack([Z, -Z, np.ones((30, 1)), -np.ones((30, 1))])
    cost = np.concatenate([np.ones(16), np.zeros(2), np.full(30, 0.2)])
    program = optimize.linprog(cost, -np.hstack([A, np.eye(30)]), -np.ones(30))
    w = program.x[:8] - program.x[8:16]
    assert 0 < np.count_nonzero(w) < 8
    for formulation in pair("l1", (Z, y), C=0.2):
        assert_close(formulation.solve().w, w)
        assert ((formulation.solve().w == 0) == (w == 0)).all()


@every_pair
def test_a_weight_is_a_repeated_or_dropped_row(name, kernel):
    counts = np.arange(len(X)) % 3
    repeated = tuple(part.repeat(counts, axis=0) for part in MODELS[name][0])
    for weighted, plain in zip(
        pair(name, sample_weight=counts, **kernel), pair(name, repeated, **kernel), strict=True
    ):
        solution = weighted.solve()
        assert_close(solution.decision_function(NEW), plain.solve().decision_function(NEW))
        assert not solution.alpha[counts == 0].any()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("s", [1e-5, 1e5])
def test_units_do_not_matter(name, s):
    data, options, _ = MODELS[name]
    scaled = {"C": options["C"] / (s if name == "l1" else s**2)} if "C" in options else {}
    offset, factor = (0, s**2) if name == "one_class" else (1e4, 1)
    expected = factor * pair(name)[0].solve().decision_function(NEW)
    for formulation in pair(name, (s * (X + offset), *data[1:]), **scaled):
        assert_close(formulation.solve().decision_function(s * (NEW + offset)), expected)


@pytest.mark.parametrize("name", ["squared_hinge", "l1", "svr"])
@pytest.mark.parametrize("C", [1e-8, 1e8])
def test_extreme_C(name, C):
    check = svm.compare(*pair(name, C=C))
    assert check, check


@pytest.mark.parametrize("name", ["squared_hinge", "l1", "svr"])
def test_C_as_a_parameter_and_as_infinity(name):
    data = (TRIANGLE[0], TRIANGLE[0] @ [1, 2]) if name == "svr" else TRIANGLE
    hard = pair(name, data, C=math.inf)
    assert svm.compare(*hard, *pair(name, data, C=cp.Parameter(value=1e9)))
    for formulation in pair(name, C=math.inf):
        with pytest.raises(svm.NotSeparableError, match="finite C"):
            formulation.solve()
    for formulation in pair(name, C=cp.Parameter(value=1.5)):
        assert formulation.problem.solve(cp.CLARABEL, ignore_dpp=True) == pytest.approx(
            formulation.solve().objective
        )


def test_nu_bounds_the_shares_of_margin_errors_and_support_vectors():
    for nu in 0.2, 0.5:
        solution = family.nu_dual(X, LABELS, nu=nu, kernel=GAUSSIAN).solve()
        assert np.mean(solution.slack > 0) <= nu <= len(solution.support) / len(X)


@pytest.mark.parametrize("state", [family.nu_primal, family.nu_dual])
def test_an_infeasible_nu_is_refused_with_the_largest_feasible_one(state):
    with pytest.raises(svm.InputError, match=r"largest feasible value is 0\.8\b"):
        state(*TRIANGLE, nu=0.9)
    assert state(*TRIANGLE, nu=0.8).solve().certificate


@pytest.mark.parametrize(
    "state",
    [partial(side, X, LABELS, nu=0.05) for side in (family.nu_primal, family.nu_dual)]
    + [partial(side, X - 2) for side in (family.one_class_primal, family.one_class_dual)],
)
def test_a_nu_that_leaves_no_margin_is_explained(state):
    with pytest.raises(svm.NotSeparableError, match="reduced convex hull"):
        state().solve()


def test_regression_inside_the_tube_and_far_from_zero():
    for formulation in pair("svr", epsilon=100):
        flat = formulation.solve()
        assert (flat.objective, len(flat.support)) == (0, 0)
        assert flat.b_interval == pytest.approx((TARGETS.max() - 100, TARGETS.min() + 100))
    assert svm.compare(*pair("svr", (1e5 * X, TARGETS), epsilon=5, C=1e7))
    expected = pair("svr")[0].solve().w
    for formulation in pair("svr", (X, TARGETS + 1e7)):
        assert_close(formulation.solve().w, expected)


@pytest.mark.parametrize("seed", [58, 63, 103])
def test_two_certified_l1_optima_pass_in_any_units(seed):
    *data, C = extreme(seed, 25, 4)
    check = svm.compare(*pair("l1", data, C=C))
    assert check, check
