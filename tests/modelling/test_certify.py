"""`Formulation.certify` passes the optimum of any statement, and nothing else."""

import numpy as np
import pytest
import variants
from problems import blobs
from sklearn import svm as peers

import svm_cvx as svm
from svm_cvx import estimators, formulations, testing

X, Y = blobs(3, n=40, d=3)
GAUSSIAN = svm.Gaussian(sigma=1.5)


def assert_judged(model, solution, key):
    right = getattr(solution, key)
    proof = testing.assert_optimal(model, **{key: right}, b=solution.b)
    assert proof.dual - 1e-9 <= solution.objective <= proof.primal + 1e-9
    assert model.certify(**{key: right}).ok
    wrong = model.certify(**{key: moved(right)}, b=solution.b)
    assert not wrong.ok
    assert wrong.dual - 1e-9 <= solution.objective <= wrong.primal + 1e-9
    assert not model.certify(**{key: right}, b=moved(solution.b, 3)).ok


def moved(value, by=0.3):
    wave = np.cos(np.arange(np.size(value))).reshape(np.shape(value))
    return value + by * (1 + np.abs(value)) * wave


@pytest.mark.parametrize("name", variants.VARIANTS)
@pytest.mark.sampled(3)
def test_a_variant_is_judged_by_its_weights(name):
    model = variants.VARIANTS[name](X, variants.targets(name, X, Y))
    assert_judged(model, model.solve(), "w")


@pytest.mark.parametrize("name", ["fair", "no_intercept", "pinball", "nu_regression"])
@pytest.mark.sampled(2)
def test_a_kernel_variant_is_judged_by_its_coefficients(name):
    model = variants.VARIANTS[name](X, variants.targets(name, X, Y), kernel=GAUSSIAN)
    assert_judged(model, model.fit(), "dual_coef")
    assert_judged(model.dual(), model.fit(), "dual_coef")


def test_coefficients_that_leave_out_other_points_do_not_pass_for_the_model():
    model = variants.universum(X, Y, kernel=GAUSSIAN)
    solution = model.fit()
    assert_judged(model, solution, "alpha")
    assert "do not give f alone" in str(model.certify(alpha=solution.alpha))
    for either in model, model.dual():
        with pytest.raises(svm.InputError, match="only part of the model"):
            either.certify(dual_coef=solution.dual_coef, b=solution.b)


@pytest.mark.parametrize("name", formulations.__all__)
@pytest.mark.parametrize("key", ["w", "dual_coef"])
@pytest.mark.sampled(5)
def test_our_own_formulations(name, key):
    rows = X + 4 * np.where(Y.max() == Y, 1, -1)[:, None] * ("hard" in name or "hull" in name)
    model = getattr(formulations, name)(*([rows + 5] if "one_class" in name else [rows, Y]))
    assert_judged(model, model.solve(), key)


def test_a_variant_of_a_dual():
    dual = svm.kernel_dual(X, Y, kernel=GAUSSIAN)
    model = dual.subject_to(budget=dual.variables["alpha"].sum() <= 9)
    assert_judged(model, model.solve(), "alpha")
    assert "budget" in model.certify(alpha=dual.solve().alpha).broken


def test_a_wrong_alpha_fails_beside_the_right_w():
    model = variants.hinge(X, Y)
    right = model.fit()
    assert not model.certify(w=right.w, b=right.b, alpha=right.alpha[::-1]).ok


def test_the_parents_answer_breaks_the_variants_constraint():
    plain = svm.fit(X, Y)
    with pytest.raises(AssertionError, match="breaks fair"):
        testing.assert_optimal(variants.fair(X, Y, bound=0.01), w=plain.w, b=plain.b)


THREE = np.arange(40) % 2 * 2 + (X[:, 0] > 0)
WEIGHTS = np.arange(40) % 3 / 2
LINEAR = {"max_iter": 10**6}


@pytest.mark.parametrize("library", [estimators, peers], ids=["ours", "peer"])
@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("SVC", THREE, {"class_weight": {1: 2}}),
        ("SVC", THREE.astype(str), {"kernel": "linear"}),
        ("NuSVC", THREE, {"nu": 0.3}),
        ("OneClassSVM", None, {"nu": 0.3}),
        ("SVR", X[:, 0] ** 2, {"C": 3}),
        ("NuSVR", X[:, 0] ** 2, {"nu": 0.3}),
        ("NuSVR", X[:, 0] ** 2, {"nu": 1.0, "C": 100}),
        ("LinearSVC", THREE, LINEAR | {"class_weight": {1: 2}, "intercept_scaling": 3}),
        ("LinearSVC", Y, LINEAR | {"loss": "hinge", "class_weight": "balanced"}),
        ("LinearSVC", Y, LINEAR | {"penalty": "l1", "fit_intercept": False}),
        ("LinearSVC", THREE, LINEAR | {"multi_class": "crammer_singer"}),
        ("LinearSVC", Y, LINEAR | {"multi_class": "crammer_singer"}),
        ("LinearSVR", X[:, 0] ** 2, LINEAR | {"epsilon": 0.2}),
        ("LinearSVR", X[:, 0] ** 2, LINEAR | {"loss": "squared_epsilon_insensitive"}),
    ],
)
def test_every_estimator_is_judged_against_its_own_problem(library, name, y, options):
    weights = None if "crammer_singer" in options.values() else WEIGHTS
    model = getattr(library, name)(tol=1e-9, **options).fit(X, y, weights)
    assert svm.certify_estimator(model, X, y, sample_weight=weights, rtol=1e-4).ok
    model.set_params(**{"C": 0.05} if "C" in model.get_params() else {"nu": 0.4})
    assert not svm.certify_estimator(model, X, y, sample_weight=weights, rtol=1e-4).ok


def test_the_worst_pair_is_named():
    model = peers.SVC(tol=1e-9).fit(X, THREE)
    model.intercept_[4] += 0.5
    proof = svm.certify_estimator(model, X, THREE)
    assert "worst of 6 pairs of classes, with 1 not certified: 1 against 3" in proof.notes[0]
    assert set(THREE[list(proof.worst_rows[proof.broken[0]])]) <= {1, 3}
