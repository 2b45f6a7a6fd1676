"""What the solutions in the notebooks say, computed. test_3_2 is for notebook 3, exercise 2."""

import math
from functools import cache
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pytest
from course import cells, exercises
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import svm_cvx as svm
from svm_cvx import formulations as family
from svm_cvx.datasets import check_answer, exercise
from svm_cvx.datasets.course import answers

X = np.array([[0, 0], [4, 0], [0, 2], [3, 3], [-1, -2]])
y = np.array([-1, 1, 1, 1, -1])
EXERCISES = exercises()


def near(value, tolerance=1e-6):
    return pytest.approx(value, rel=tolerance, abs=tolerance)


def solution(name, **scope):
    exec(EXERCISES[name][1], scope := {"np": np, "svm": svm, **scope})
    return scope["answer"]


@cache
def start_of(number, count=2):
    """Run a notebook's first code cells, and return their variables."""
    scope = {}
    for cell in [cell for cell in cells(number) if cell.cell_type == "code"][:count]:
        exec(cell.source, scope)
    return SimpleNamespace(**scope)


def hard(X, y, **options):
    return svm.kernel_dual(X, y, C=math.inf, **options).solve()


def minimum(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints)).solve(cp.CLARABEL)


def test_every_solution_has_its_test():
    assert not [name for name in EXERCISES if f"test_{name.replace('.', '_')}" not in globals()]


def test_1_1():
    w, b, old = cp.Variable(2), cp.Variable(), hard(X, y)
    assert minimum(cp.sum_squares(w) / 2, cp.multiply(y, X @ w + b) >= 5) == near(solution("1.1"))
    assert [*w.value, b.value] == near([*5 * old.w, 5 * old.b])


def test_1_2():
    old, new = hard(X, y), hard(X * [10, 1], y)
    assert (new.w, new.margin) == tuple(map(near, solution("1.2").values()))
    assert new.support.tolist() == [0, 1, 2]
    assert new.decision_function(X * [10, 1]) == near(old.decision_function(X))
    assert hard(X @ [[0.6, -0.8], [0.8, 0.6]] + [7, -3], y).margin == near(old.margin)
    assert new.margin != near(old.margin)


def test_1_3():
    task = exercise(seed=1, level=1)
    found = hard(task.X, task.y)
    minus, plus = (np.array(task.X[i]) for i in sorted(found.support, key=task.y.__getitem__))
    w = 2 * (plus - minus) / np.sum((plus - minus) ** 2)
    assert w == near(found.w) == solution("1.3")["w"]
    assert 1 - w @ plus == near(found.b) == solution("1.3")["b"]


def test_2_1():
    w, alpha = np.ones(2), np.array([0.5, 0.25, 0.25, 0, 0])
    v, spare = (alpha * y) @ X, y * (X @ w - 1) - 1
    assert v.tolist() == [1, 0.5]
    assert spare[:3].tolist() == [0, 2, 0]
    assert solution("2.1") == [np.sum((w - v) ** 2) / 2, alpha @ spare]
    assert sum(solution("2.1")) == w @ w / 2 - (alpha.sum() - v @ v / 2) == 5 / 8


def test_2_2():
    for points, labels in (X, y), svm.datasets.separable():
        found = hard(points, labels)
        assert solution("2.2")(found.alpha.sum()) == near(found.margin)
        assert [found.alpha[labels == s].sum() for s in (-1, 1)] == near([found.objective] * 2)

    assert hard(X, y).alpha[y < 0] == near([5 / 8, 0])


def test_2_3():
    task = exercise(seed=2, level=2)
    points, labels, alpha = np.array(task.X), np.array(task.y), np.array(solution("2.3"))
    assert alpha == near(hard(points, labels).alpha)
    corner, side = sorted((np.flatnonzero(alpha * (labels == s)) for s in (-1, 1)), key=len)
    assert (len(corner), len(side)) == (1, 2)
    share = alpha / alpha[corner]
    segment = share[side] @ points[side] - points[corner[0]]
    assert segment @ np.subtract(*points[side]) == near(0)
    assert alpha == near(2 * share / (segment @ segment))


def test_3_1():
    assert hard(X, y).alpha == near([5 / 8, 1 / 8, 1 / 2, 0, 0])
    assert svm.exact_path(X, y).breakpoints[-1] == near(solution("3.1"))


def test_3_2():
    points, labels = svm.datasets.overlapping(24)
    old = svm.kernel_dual(points, labels).solve()
    worst = old.slack.argmax()
    assert old.slack.sum() >= np.sum(old.predict(points) != labels) > 0

    def moved(times):
        new = points.copy()
        new[worst] += (times - 1) * old.decision_function(points)[worst] * old.w * old.margin**2
        return svm.kernel_dual(new, labels).solve()

    assert moved(10).slack[worst] > 0
    assert moved(10).alpha[worst] == near(solution("3.2")["near"])
    assert moved(20).points().role[worst] == "free"
    far = {times: moved(times) for times in (20, 100, 10_000)}
    assert [times * found.alpha[worst] for times, found in far.items()] == near([14.4] * 3, 0.03)
    assert far[10_000].alpha[worst] == near(solution("3.2")["far"], 0.002)
    assert far[10_000].w @ old.w * far[10_000].margin * old.margin < 0.1  # by about a right angle


def test_3_3():
    task = exercise(seed=0, C=1, level=1)
    found = svm.kernel_dual(task.X, task.y, C=1).solve()
    assert (found.w, found.b, found.alpha) == tuple(map(near, solution("3.3").values()))


def test_4_1():
    points = svm.datasets.moons()[0]
    phi = np.column_stack([points**2, 2**0.5 * points.prod(axis=1), 2**0.5 * points, np.ones(60)])
    K = svm.Polynomial(2, coef0=1)(points, points)
    assert phi @ phi.T == near(K)
    assert np.linalg.matrix_rank(K) == solution("4.1")


def test_4_2():
    first, second = np.random.default_rng(0).normal(size=(2, 8, 3))
    K1, K2 = first @ first.T, second @ second.T
    beside, products = np.hstack([first, second]), np.einsum("ij,ik->ijk", first, second)
    assert solution("4.2") == {
        "sum": np.allclose(beside @ beside.T, K1 + K2),
        "product": np.allclose(np.einsum("ijk,ljk->il", products, products), K1 * K2),
        "difference": not (np.diag(K1 - 2 * K1) < 0).all(),
    }


def test_4_3():
    found = hard([[0], [1], [2], [3]], [1, 1, 1, -1], kernel=svm.Gaussian(sigma=0.01))
    assert (found.alpha, found.b) == tuple(map(near, solution("4.3").values()))
    assert found.decision_function([[50]]) == near([np.mean([1, 1, 1, -1])])


def test_4_4():
    task = exercise(seed=0, kernel=svm.Polynomial(2, coef0=1), level=1)
    K, found = task.kernel(task.X, task.X), hard(task.X, task.y, kernel=task.kernel)
    squares = K.diagonal()[:, None] + K.diagonal() - 2 * K
    i, j = found.support
    assert squares[i, j] == squares[np.outer(task.y, task.y) < 0].min()
    assert found.alpha[[i, j]] == near([2 / squares[i, j]] * 2)
    assert (found.alpha, found.b) == tuple(map(near, solution("4.4").values()))


def test_5_1():
    raw = start_of(5).raw
    mean_square = cdist(raw, raw, "sqeuclidean").mean()
    assert mean_square == near(answers.MEAN_SQUARED_DISTANCE, 0.01)
    assert mean_square * solution("5.1", raw=raw) == near(1, 0.01)
    largest = raw.var().nlargest(2)
    assert all("area" in name for name in largest.index)
    assert largest.sum() > 0.99 * raw.var().sum()


def test_5_2():
    raw, labels = start_of(5).raw, start_of(5).y
    proof = svm.certify_estimator(SVC(kernel="linear").fit(raw, labels), raw, labels)
    bound = solution("5.2")(proof.primal, proof.dual)
    assert bound == near(proof.gap)
    assert 0.01 < 1 - svm.fit(raw, labels).objective / proof.primal < 0.9 * bound


def test_5_3():
    points, labels = start_of(5).X, start_of(5).y
    is_ill = labels == "malignant"
    plain = svm.fit(points, labels, C=0.1)
    weighted = svm.fit(points, labels, C=0.1, sample_weight=np.where(is_ill, 5, 1))
    for name, top in solution("5.3").items():
        assert weighted.slack[labels == name].any()
        assert weighted.alpha[labels == name].max() == near(top)
    before, after = (found.predict(points) != labels for found in (plain, weighted))
    assert after[is_ill].sum() < before[is_ill].sum()
    assert after[~is_ill].sum() > before[~is_ill].sum()


def certified(course, alpha):
    return svm.certify(course.X, course.y, alpha=alpha, C=course.C, kernel=course.kernel)


def test_6_1():
    course = start_of(6)

    def half_step(beta, i, j, t, *box):
        course.careful_step(beta, i, j, t / 2, *box)

    history = np.array(course.smo(course.K, course.y, course.C, half_step))
    beta = history * course.y
    assert np.diff(history.sum(axis=1) - np.sum(beta @ course.K * beta, axis=1) / 2).min() > -1e-12
    assert np.abs(beta.sum(axis=1)).max() < 1e-12
    assert -1e-12 < history.min() < history.max() < course.C + 1e-12
    assert certified(course, history[-1])
    assert len(history) > len(course.history)
    assert solution("6.1") == "slow"


def test_6_2():
    course = start_of(6)
    steps = solution("6.2", proofs=[certified(course, alpha) for alpha in course.history])
    assert check_answer("6.2", steps)
    assert steps < len(course.history) / 2
    new = course.kernel(svm.datasets.moons(2000, seed=1)[0], course.X)
    early, late = (new @ (course.y * course.history[k]) for k in (steps - 1, -1))
    b = svm.fit(course.X, course.y, kernel=course.kernel).b
    assert np.mean((early + b > 0) != (late + b > 0)) < 0.005


def test_6_3():
    case = next(case for case in svm.testing.cases() if case.name == "timestamps_linear")
    for points, passes in (case.X, False), (solution("6.3", case=case), True):
        alpha = start_of(6).smo(points @ points.T, case.y, case.C)[-1]
        assert svm.certify(case.X, case.y, alpha=alpha, C=case.C).ok == passes
        assert check_answer("6.3", points).ok == passes


def test_7_1():
    explorer = solution("7.1")
    assert len(hard(explorer.X, explorer.y).support) == 3
    assert check_answer("7.1", explorer)
    rng = np.random.default_rng(0)
    for _ in range(5):
        labels = np.repeat([-1, 1], 6)
        assert len(hard(rng.uniform(-1, 1, (12, 2)) + 1.1 * labels[:, None], labels).support) <= 3


def test_7_2():
    explorer = solution("7.2")
    with pytest.raises(svm.NotSeparableError):
        hard(explorer.X, explorer.y, kernel=svm.Polynomial(1, coef0=1))
    assert np.sign(np.prod(explorer.X, axis=1)).tolist() == list(explorer.y)
    assert check_answer("7.2", explorer)
    explorer.controls["degree"].value = 3
    assert not check_answer("7.2", explorer)


def test_7_3():
    ring = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    path = svm.exact_path(ring, [1, -1, -1, -1, -1], kernel=svm.Gaussian(sigma=0.5))
    states = [
        (found.decision_function(ring[:1])[0], found.points().role[0])
        for found in map(path.at, np.geomspace(100, 0.01, 30))
    ]
    assert states[0] == (near(1), "free")
    assert states[-1][0] < 0
    assert {role for f, role in states if f < 1 - 1e-9} == {solution("7.3")}


def test_8_1():
    data = svm.training_set(X, y)
    f = data.function(intercept=False)
    hinge = data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X)))
    dual = svm.Formulation(data, cp.Minimize(f.squared_norm / 2 + hinge)).dual()
    assert set(dual.constraints) == solution("8.1")


def test_8_2():
    v, w = np.array([-9, -5, -1, 0, 4, 5.5]), cp.Variable(6)
    minimum(cp.sum_squares(w) / 2 - v @ w + 5 * cp.norm1(w))
    assert solution("8.2")(v) == near(w.value, 1e-3)
    points, labels = svm.datasets.overlapping(40, seed=2)
    primal = svm.soft_margin_primal(points * [1, 0.1], labels)
    found = primal.plus(lasso=5 * cp.norm1(primal.variables["w"])).solve()
    assert solution("8.2")(found.dual_coef @ primal.data.X) == near(found.w)
    assert np.count_nonzero(found.w.round(6)) == 1


def test_8_3():
    points, labels = svm.datasets.overlapping(20, seed=2)
    for scale in [1, 1], [1, 0.01], [-1, 30]:
        primal = svm.soft_margin_primal(points * scale, labels)
        found = primal.subject_to(bounds=cp.abs(primal.variables["w"]) <= 0.25).solve()
        v = found.dual_coef @ primal.data.X
        assert solution("8.3")(found.alpha.sum(), v) == near(found.objective)
        assert np.clip(v, -0.25, 0.25) == near(found.w, 1e-5)


def test_9_1():
    points, labels = svm.datasets.overlapping(40, seed=2)
    found = family.nu_primal(points, labels, nu=0.5).solve()
    C = solution("9.1")(40, found.values["rho"].item())
    assert svm.kernel_dual(points, labels, C=C).solve().w == near(found.w)


def test_9_2():
    points, labels = svm.datasets.overlapping(12)
    for C in 0.3, 4:
        same = hard(solution("9.2")(points @ points.T, C), labels, kernel=svm.Precomputed())
        assert same.alpha == near(family.squared_hinge_dual(points, labels, C=C).solve().alpha)


def test_9_3():
    x, target = svm.datasets.wave()
    least = solution("9.3", target=target)
    tight, below, above = (family.svr_dual(x, target, epsilon=k * least) for k in (0.1, 0.99, 1.01))
    assert len(below.solve().support) > 0 == len(above.solve().support)
    assert above.solve().w == near([0])
    values = tight.solve().values
    assert values["alpha"] * values["alpha_star"] == near(np.zeros(len(x)))


def test_10_1():
    x, g = cp.Variable(2), solution("10.1")
    for lam in 0.3, 1, 4:
        assert minimum(cp.sum_squares(x) / 2 + lam * (5 - x[0] - 2 * x[1])) == near(g(lam))
        assert x.value == near([lam, 2 * lam])
    assert minimum(cp.sum_squares(x) / 2, x[0] + 2 * x[1] >= 5) == near(g(1)) == 5 / 2


def test_10_2():
    for alpha in 0.05, 0.5, 0.8:
        least = minimize_scalar(lambda z, alpha=alpha: np.logaddexp(0, -z) + alpha * z)
        assert least.fun == near(solution("10.2")(alpha))
        assert least.x == near(math.log((1 - alpha) / alpha), 1e-4)
    w = cp.Variable(2)
    scores = cp.Variable(len(y))
    minimum(
        cp.sum_squares(w) / 2 + cp.sum(cp.logistic(-scores)), tie := scores == cp.multiply(y, X @ w)
    )
    assert tie.dual_value == near(1 / (1 + np.exp(scores.value)), 1e-3)
    assert tie.dual_value.min() > 1e-3


def test_10_3():
    rng, x = np.random.default_rng(0), cp.Variable(4)
    A, b = rng.normal(size=(9, 4)), rng.normal(size=9)
    least, fit = solution("10.3")(A, b), cp.sum_squares(A @ x - b) / 2
    assert minimum(fit + least * cp.norm1(x)) == near(b @ b / 2)
    assert minimum(fit + 0.98 * least * cp.norm1(x)) < b @ b / 2 - 1e-5


def test_10_4():
    xs, lams = np.arange(3), np.linspace(0, 1, 301)
    g = (-xs + np.outer(lams, 3 * xs - 5)).min(axis=1)
    assert solution("10.4") == near({"primal": (-xs[3 * xs <= 5]).min(), "dual": g.max()})
    assert lams[g.argmax()] == near(1 / 3)
    x = cp.Variable(bounds=[0, 2])
    assert minimum(-x, 3 * x <= 5) == near(g.max())
