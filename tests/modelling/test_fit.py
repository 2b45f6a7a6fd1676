"""`Formulation.fit` finds what `solve` finds, and refuses by name what it cannot take."""

import contextlib
import math
import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
import variants
from problems import blobs, documents
from scipy import sparse
from statements import random_statement

import svm_cvx as svm
from svm_cvx import formulations
from svm_cvx.core.errors import NoEngineFormError
from svm_cvx.modelling.translation import engine_input

GAUSSIAN = svm.Gaussian(sigma=1.5)
OUTSIDE = {
    "robust": "the atom norm2 in the objective",
    "norm_ball": "the atom sum_squares in the constraint 'ball'",
}


def assert_same(model, *, predicts=True):
    fitted, solved = model.fit(), model.solve()
    assert fitted.certificate.ok
    assert fitted.certificate.gap <= 1e-9
    assert fitted.raw is None
    assert fitted.objective == pytest.approx(solved.objective, rel=1e-6)
    assert fitted.multipliers.keys() == solved.multipliers.keys()
    if predicts:
        f, g = (s.decision_function(model.data.X) - s.b for s in (fitted, solved))
    else:  # β need not be unique
        names = sorted(solved.values.keys() - {"beta"})
        f, g = (np.hstack([np.ravel(s.values[x]) for x in names]) for s in (fitted, solved))
    assert f == pytest.approx(g, abs=2e-3 * (1 + np.abs(g).max()))
    return fitted


def in_form(kernel):
    names = variants.ANY_KERNEL if kernel else variants.VARIANTS
    return [pytest.param(n, kernel, id=f"{n}-{bool(kernel)}") for n in names if n not in OUTSIDE]


@pytest.mark.parametrize(("name", "kernel"), in_form({}) + in_form({"kernel": GAUSSIAN}))
@pytest.mark.parametrize("kind", ["weights", "sparse", "repeated"])
@pytest.mark.sampled(7)
def test_fit_agrees_with_solve(name, kernel, kind, monkeypatch):
    rng = np.random.default_rng(len(name))
    X, y = blobs(len(name), n=70, d=4)
    X[rng.random(X.shape) < 0.3] = 0
    if kind == "repeated":
        rows = rng.integers(30, size=70) * 2
        X, y = X[rows], np.where(rng.random(70) < 0.1, y[::-1], y[rows])
    weights = rng.choice([0, 0.5, 1, 3], 70) if kind == "weights" else None
    targets = variants.targets(name, X, y)
    monkeypatch.setattr(variants, "WEIGHTS", weights)
    X = sparse.csr_array(X) if kind == "sparse" else X
    assert_same(variants.VARIANTS[name](X, targets, C=2.0, **kernel))


def other_statements(data, f):
    """Statements that the fitter was not written around."""
    m, n, norm = cp.multiply(data.y, f(data.X)), data.n_rows, f.squared_norm / 2
    hinge, scores = data.C @ cp.pos(1 - m), f(data.X)
    xi, rho, t = cp.Variable(n, name="xi"), cp.Variable(name="rho"), cp.Variable(name="t")
    a, b = np.arange(n) % 3 == 0, data.X[:, 0] > 0
    probe = np.array([[0.0, 0, 0], [1, 1, 1], [-2, 0, 1]])
    u = cp.Variable(3, name="u")
    return {
        "double hinge": (norm + cp.sum(cp.maximum(0, 1 - m, 1 - 3 * m)), {}),
        "penalised intercept": (norm + cp.square(f.b) + hinge, {}),
        "scaled": (7 * norm + cp.mean(cp.pos(1 - m)), {}),
        "two parities": (
            norm + hinge,
            {k: cp.mean(scores[g]) == cp.mean(scores[~g]) for k, g in {"a": a, "b": b}.items()},
        ),
        "mean score": (norm + hinge, {"mean": cp.mean(scores[a]) >= 0.7}),
        "known values": (norm + hinge, {"at": f(probe) == [0.5, 1, -1]}),
        "bounded scores": (norm + hinge, {"at": cp.abs(f(probe)) <= 0.05}),
        "bounded intercept": (norm + hinge, {"b": f.b >= 1.5}),
        "capped slack": (
            norm + cp.sum(xi),
            {"margin": m >= 1 - xi, "lo": xi >= 0, "hi": xi <= 1.2},
        ),
        "nu": (norm - 0.7 * rho + cp.mean(cp.pos(rho - m)), {}),
        "squared slack": (norm + cp.sum_squares(xi), {"margin": m >= 1 - xi}),
        "equality slack": (norm + cp.sum_squares(xi), {"margin": m == 1 - xi}),
        "absolute": (norm + cp.norm1(data.y - scores), {}),
        "squared tube": (norm + cp.sum_squares(cp.pos(cp.abs(data.y - scores) - 0.2)), {}),
        "free tube": (norm + 0.4 * n * t + cp.sum(cp.pos(cp.abs(data.y - scores) - t)), {}),
        "huber": (norm + cp.sum(cp.huber(data.y - scores, 0.3)), {}),
        "fairness as a cost": (norm + hinge + 30 * cp.abs(cp.mean(scores[b])), {}),
        "squared parity": (norm + hinge + 30 * cp.square(cp.mean(scores[b])), {}),
        "semiparametric": (norm + cp.sum(cp.pos(1 - m - np.sin(3 * data.X) @ u)), {}),
    }


def formulation(name, kernel, seed=0, n=60):
    data = svm.training_set(*blobs(seed, n=n, d=3), C=1.5, kernel=kernel)
    objective, constraints = other_statements(data, f := data.function())[name]
    predict = f if name == "semiparametric" else None  # whose loss has more than f in it
    return svm.Formulation(data, cp.Minimize(objective), constraints, predict=predict)


_DATA = svm.training_set(*blobs(0, n=60, d=3))
OTHERS = list(other_statements(_DATA, _DATA.function()))


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=["linear", "gaussian"])
@pytest.mark.parametrize("name", OTHERS)
@pytest.mark.sampled(6)
def test_other_statements(name, kernel):
    assert_same(formulation(name, kernel, n=90))


def test_a_sum_of_functions_is_the_sum_of_their_kernels():
    (X, y), other = blobs(15, n=80, d=3), svm.Laplacian(1.0)
    data = svm.training_set(X, y, kernel=GAUSSIAN)
    f, g = data.function(), data.function(intercept=False, kernel=other)
    hinge = cp.sum(cp.pos(1 - cp.multiply(data.y, f(X) + g(X))))
    objective = cp.Minimize((f.squared_norm + g.squared_norm) / 2 + hinge)
    fitted = svm.Formulation(data, objective, {}, predict=lambda Z: f(Z) + g(Z)).fit()
    expected = svm.fit(X, y, kernel=GAUSSIAN + other).decision_function(X + 0.3)
    assert fitted.decision_function(X + 0.3) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    "kernel", [svm.Polynomial(2, coef0=1), svm.Laplacian(1.0), lambda X, Z: (1 + X @ Z.T) ** 2]
)
def test_other_kernels(kernel):
    assert_same(variants.fair(*blobs(1, n=50, d=3), kernel=kernel))


def test_random_statements(all_cases):
    fitted, count = 0, 150 if all_cases else 50
    for seed in range(count):
        with contextlib.suppress(NoEngineFormError):
            assert_same(random_statement(seed), predicts=False)
            fitted += 1
    assert fitted >= 8 * count / 150


def test_a_dual_is_fitted_as_it_stands():
    X, y = blobs(2, n=80, d=3)
    assert_same(variants.fair(X, y, kernel=GAUSSIAN).dual())
    assert_same(variants.elastic_net(X, y).dual())
    for kernel in svm.Linear(), GAUSSIAN:
        dual = svm.kernel_dual(X, y, kernel=kernel)
        assert_same(dual.subject_to(budget=cp.sum(dual.variables["alpha"]) <= 9))


def test_coordinates_that_a_constraint_fixes_are_exact():
    X, y = blobs(3, n=80, d=6)
    X[:, ::2] *= -1
    w = variants.signs(X, y).fit().w
    assert w.min() == 0 < w.max()
    primal = svm.soft_margin_primal(X, y)
    w = primal.variables["w"]
    assert 0 < np.count_nonzero(primal.plus(lasso=20 * cp.norm1(w)).fit().w) < 6
    assert np.abs(primal.subject_to(box=cp.abs(w) <= 0.1).fit().w).max() == pytest.approx(0.1)


def test_the_answer_is_left_in_the_callers_objects():
    model = variants.fair(*blobs(4, n=60, d=3), kernel=GAUSSIAN, bound=0.01)
    solution = model.fit()
    multiplier = float(model.constraints["fair"].dual_value)
    assert multiplier == solution.multipliers["fair"] > 0
    assert multiplier == pytest.approx(model.solve().multipliers["fair"], rel=1e-4)
    assert pickle.loads(pickle.dumps(solution)).objective == solution.objective


@pytest.mark.parametrize("name", sorted(set(formulations.__all__) - {"l1_primal", "l1_dual"}))
def test_our_own_formulations(name):
    X, y = blobs(5, n=40, d=3)
    X = X + 4 * np.where(y == y.max(), 1, -1)[:, None] * ("hard" in name or "hull" in name)
    model = getattr(formulations, name)(*([X + 5] if "one_class" in name else [X, y]))
    fitted = model.fit()
    values = {key: np.array(variable.value) for key, variable in model.variables.items()}
    solved = model.solve()
    assert fitted.objective == pytest.approx(solved.objective, rel=1e-9)
    assert fitted.multipliers.keys() == solved.multipliers.keys()
    for key, variable in model.variables.items():
        assert values[key] == pytest.approx(variable.value, abs=1e-6)


@pytest.mark.parametrize("name", OUTSIDE)
def test_what_is_in_the_way_is_named(name):
    X, y = blobs(6, n=90, d=3)
    with pytest.raises(svm.InputError, match=rf"{OUTSIDE[name]}, on .*Use solve\(\)") as caught:
        variants.VARIANTS[name](X, variants.targets(name, X, y)).fit()
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_term_and_a_missing_norm_are_named():
    X, y = blobs(6, n=90, d=3)
    primal = svm.soft_margin_primal(X, y)
    with pytest.raises(svm.InputError, match="norm2 in the term 'group'"):
        primal.plus(group=cp.norm(primal.variables["w"][:2])).fit()
    with pytest.raises(svm.InputError, match=r"'xi', in .*'budget', ties .* 91 constraints"):
        primal.subject_to(budget=cp.sum(primal.variables["xi"]) <= 40).fit()
    with pytest.raises(svm.InputError, match="atom exp in the term 'steep', on xi"):
        primal.plus(steep=cp.sum(cp.exp(primal.variables["xi"]))).fit()
    with pytest.raises(svm.InputError, match="no squared norm"):
        formulations.l1_primal(X, y).fit()


TERMS = {
    "quad_over_lin": lambda v: cp.quad_over_lin(v, 1 + v[0]),
    "pnorm": lambda v: cp.norm(v, 3),
    "norm_inf": cp.norm_inf,
    "power": lambda v: cp.sum(v**4),
    "lambda_max": lambda v: cp.lambda_max(cp.diag(v)),
    "normNuc": lambda v: cp.normNuc(cp.reshape(v, (2, 2), order="C")),
}
CONES = {
    "SOC": lambda v: cp.SOC(cp.Constant(1.0), v),
    "PSD": lambda v: cp.diag(v) >> 0,
    "ExpCone": lambda v: cp.ExpCone(v, np.ones(4), np.full(4, 3.0)),
    "PowCone3D": lambda v: cp.PowCone3D(v + 3, np.ones(4), np.ones(4), 0.3),
}


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=["linear", "gaussian"])
@pytest.mark.parametrize("name", [*TERMS, *CONES])
def test_a_refusal_names_what_the_user_wrote(name, kernel):
    data = svm.training_set(*blobs(6, n=90, d=3), kernel=kernel)
    f = data.function()
    loss = cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X))))
    model, v = svm.Formulation(data, cp.Minimize(f.squared_norm + loss), {}), f(data.X[:4])
    if name in TERMS:
        model, expected = model.plus(mine=TERMS[name](v)), f"{name} in the term 'mine'"
    else:
        model, expected = (
            model.subject_to(mine=CONES[name](v)),
            f"the constraint 'mine' .* {name}\\.",
        )
    with pytest.raises(NoEngineFormError, match=rf"{expected}.* Use solve\(\)"):
        model.fit()


@pytest.mark.parametrize("loss", ["logistic", "exp", "huber", "square"])
@pytest.mark.parametrize("sense", [cp.Minimize, lambda cost: cp.Maximize(-cost)])
def test_a_loss_in_a_constraint_is_sent_to_the_objective(loss, sense):
    data = svm.training_set(*blobs(6, n=20, d=2), kernel=GAUSSIAN)
    f = data.function()
    cost = f.squared_norm + cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X))))
    model = svm.Formulation(data, sense(cost), {"cap": getattr(cp, loss)(f(data.X)) <= 3})
    expected = f"{loss} in the constraint 'cap', on w and b, .* Make it a term of the objective"
    with pytest.raises(NoEngineFormError, match=expected):
        model.fit()


def test_a_semidefinite_variable_is_refused_by_name():
    primal, M = svm.soft_margin_primal(*blobs(6, n=40, d=2)), cp.Variable((2, 2), "M", PSD=True)
    with pytest.raises(NoEngineFormError, match="the variable 'M' is a semidefinite"):
        primal.plus(mine=cp.sum_squares(M - 1)).fit()


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=["linear", "gaussian"])
@pytest.mark.parametrize("n", [20, 70])  # the primal has the engine's form only if n is small
def test_a_minimised_dual_with_an_unnamed_variable(n, kernel):
    data = svm.training_set(*blobs(2, n=n, d=3))
    X, y, a = data.X, data.y, cp.Variable(n)
    norm = cp.quad_form(cp.multiply(y, a), cp.psd_wrap(kernel(X, X)))
    dual = svm.Formulation(data, cp.Minimize(norm / 2 - cp.sum(a)), [a >= 0, a <= 1, y @ a == 0])
    assert -dual.fit().objective == pytest.approx(svm.fit(X, y, kernel=kernel).objective, rel=1e-8)


def test_only_a_statement_that_fit_takes_is_sent_there():
    X, y = blobs(7, n=5200, d=2)
    for model in variants.fair(X, y, kernel=GAUSSIAN), svm.kernel_dual(X, y, kernel=GAUSSIAN):
        with pytest.raises(svm.TooLargeError, match=r"formulation's fit\(\)"):
            model.solve()
        assert model.fit().certificate.ok
    with pytest.raises(svm.TooLargeError, match="'ball'") as caught:
        variants.norm_ball(X, y, kernel=GAUSSIAN).solve()
    assert "fit(" not in str(caught.value)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=["linear", "gaussian"])
def test_constraints_in_conflict_are_named(kernel):
    X, y = blobs(8, n=3000, d=3)
    data = svm.training_set(X, y, kernel=kernel)
    f = data.function()
    m, mean = cp.multiply(data.y, f(data.X)), cp.mean(f(data.X))
    objective = cp.Minimize(f.squared_norm + cp.sum(cp.pos(1 - m)))
    constraints = {"idle": f(X[:2]) <= 9, "high": mean >= 1, "low": cp.abs(mean) <= 0.5}
    with pytest.raises(svm.SolveError, match="infeasible: 'high' and 'low' cannot hold together"):
        svm.Formulation(data, objective, constraints).fit()
    with pytest.raises(svm.SolveError, match="infeasible: 'twice' cannot hold"):
        svm.Formulation(data, objective, {"twice": f(X[[0, 0]]) == [1, 2]}).fit()


@pytest.mark.parametrize("m", range(2, 8))
def test_a_mean_in_conflict_with_its_few_terms_is_named(m):
    X, y = blobs(m, n=40, d=8)
    data = svm.training_set(X, y, kernel=svm.Gaussian(gamma=0.3))
    f = data.function()
    objective = cp.Minimize(f.squared_norm + cp.sum(cp.pos(1 - cp.multiply(data.y, f(data.X)))))
    constraints = {"each": f(X[:m]) >= 2, "mean": cp.mean(f(X[:m])) <= 1}
    with pytest.raises(svm.SolveError, match="'each' and 'mean' cannot hold"):
        svm.Formulation(data, objective, constraints).fit()


def test_signs_that_forbid_a_hard_margin_are_named():
    primal = svm.soft_margin_primal([[0, 1], [1, 1], [2, 0]], [1, 0, 0], C=math.inf)
    with pytest.raises(svm.SolveError, match="'margin' and 'sign' cannot"):
        primal.subject_to(sign=primal.variables["w"] == 0).fit()


def test_an_unbounded_statement_says_so():
    data = svm.training_set(*blobs(9, n=40, d=2))
    f, rho = data.function(), cp.Variable(name="rho")
    loss = cp.mean(cp.pos(rho - cp.multiply(data.y, f(data.X))))
    with pytest.raises(svm.SolveError, match="unbounded"):
        svm.Formulation(data, cp.Minimize(f.squared_norm - 1.5 * rho + loss), {}).fit()


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=["linear", "gaussian"])
def test_the_time_limit_keeps_the_best_answer(kernel):
    with pytest.raises(svm.SolveError, match="time limit") as caught:
        variants.fair(*blobs(10, n=600, d=3), kernel=kernel).fit(time_limit=0)
    assert not caught.value.solution.certificate.ok


@pytest.mark.parametrize("field", ["linear", "high"])
def test_a_wrong_translation_is_not_certified(field, monkeypatch):
    made = engine_input.StandardForm

    def spoilt(*, box, **others):
        return made(box=box._replace(**{field: 0.99 * getattr(box, field)}), **others)

    monkeypatch.setattr(engine_input, "StandardForm", spoilt)
    with pytest.raises(svm.SolveError, match="short of a certificate"):
        variants.fair(*blobs(11, n=60, d=3), kernel=GAUSSIAN).fit()


def test_constraints_on_all_the_rows_leave_sparse_data_sparse():
    rng, (n, d) = np.random.default_rng(0), (12_000, 700)
    X = sparse.random_array((n, d), density=0.02, format="csr", rng=rng)
    primal = svm.soft_margin_primal(X, X @ rng.normal(size=d) > 0, C=0.1)
    groups = rng.normal(size=(6, n))
    covariances = [s @ (X @ primal.variables["w"]) / n for s in groups]
    model = primal.subject_to(**{f"fair_{k}": cp.abs(c) <= 1e-3 for k, c in enumerate(covariances)})
    tracemalloc.start()
    solution = model.fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.certificate.ok
    assert peak < 8 * n * d


@pytest.mark.parametrize(
    "name", ["fair", "signs", "elastic_net", "universum", "nu_regression", "worst_three"]
)
@pytest.mark.sampled(3)
def test_variants_on_text(name, monkeypatch):
    X, y = documents(600)
    monkeypatch.delattr("svm_cvx.qp.engine.linear.coordinate_descent.AugmentedLagrangian")
    targets = y + np.sin(np.arange(600)) if name == "nu_regression" else y
    assert variants.VARIANTS[name](X, targets).fit().certificate.gap <= 1e-9


def test_a_conflict_on_text_is_named():
    X, y = documents(600)
    data = svm.training_set(X, y)
    f = data.function()
    soft = cp.Minimize(f.squared_norm / 2 + cp.sum(cp.pos(1 - cp.multiply(data.y, f(X)))))
    high, middle = f(X[:200]) >= 1, (X[[3]] + X[[150]]) / 2
    assert svm.Formulation(data, soft, {"high": high, "low": f(middle) <= 1.5}).fit().certificate
    with pytest.raises(svm.SolveError, match="infeasible: 'high' and 'low' cannot hold together"):
        svm.Formulation(data, soft, {"high": high, "low": f(middle) <= 0.9}).fit()


def test_nu_regression_that_interpolates_leaves_its_budget_unused():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 60)), rng.normal(size=30)
    assert assert_same(variants.nu_regression(X, y, 100.0)).predict(X) == pytest.approx(y)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
@pytest.mark.sampled(4)
def test_svm_plus_on_separable_data_is_the_hard_margin(seed, kernel):
    X, y = blobs(seed, n=40, d=4, apart=6)
    hard = svm.fit(X, y, C=math.inf, kernel=kernel)
    assert variants.svm_plus(X, y, 100.0, kernel).fit().objective == pytest.approx(hard.objective)
