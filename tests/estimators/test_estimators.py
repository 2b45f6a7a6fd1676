import math
import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from problems import assert_close, blobs
from scipy import sparse
from sklearn import svm as peers
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import svm_cvx as svm
from svm_cvx import estimators, formulations
from svm_cvx.core.arrays import dense
from svm_cvx.estimators import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

X, FOUR = make_blobs(90, 3, centers=4, cluster_std=4, random_state=0)
X = X / 5 + 1
TWO = FOUR % 2
TARGETS = np.sin(X[:, 0]) + X[:, 1]
NEW = np.random.default_rng(0).normal(1, 1.5, size=(300, 3))
WEIGHTS = np.linspace(0.5, 2, len(X))
PROBLEMS = [
    ("SVC", TWO),
    ("SVC", FOUR),
    ("NuSVC", TWO),
    ("NuSVC", FOUR),
    ("SVR", TARGETS),
    ("NuSVR", TARGETS),
    ("OneClassSVM", None),
]


def impossible(estimator):
    if not isinstance(estimator, NuSVC):
        return {}
    return {
        "check_class_weight_classifiers": "Each class's α sums to ν/2 and is capped by its share "
        "of the weight, so class weights of 1e7 to 1 leave no ν above 2e-7 feasible."
    }


# The data of the weight-equivalence checks allows no ν above 6/17, so NuSVC's 0.5 has no optimum.
@parametrize_with_checks(
    [
        SVC(),
        NuSVC(nu=0.35),
        SVR(),
        OneClassSVM(),
        NuSVR(),
        LinearSVC(),
        LinearSVR(),
        SVCCV([0.1, 1], [0.1], cv=2),
    ],
    expected_failed_checks=impossible,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", sorted(set(estimators.__all__) - {"SVCCV", "register_onnx"}))
def test_names_and_defaults_are_scikit_learns(name):
    theirs, ours = (getattr(module, name)().get_params() for module in (peers, estimators))
    getattr(estimators, name)(**theirs).fit(X, TWO)
    theirs.pop("probability", None)  # its default depends on the version
    assert theirs.items() <= ours.items()


def values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("name", "y"), PROBLEMS)
def test_attributes_have_scikit_learns_shapes_and_signs(name, y, kernel, form):
    options = {"kernel": kernel, "coef0": 1, "degree": 2, "tol": 1e-9}
    options |= {"nu": 0.91} if name in ("NuSVC", "OneClassSVM") else {}
    theirs, ours = (getattr(m, name)(**options).fit(form(X), y) for m in (peers, estimators))
    assert all(ours.certificates_)
    attributes = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]
    attributes += ["shape_fit_", "fit_status_", "classes_", "class_weight_", "offset_", "coef_"]
    for attribute in attributes:
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        if hasattr(theirs, attribute):
            actual, expected = getattr(ours, attribute), getattr(theirs, attribute)
            assert sparse.issparse(actual) == sparse.issparse(expected), attribute
            assert np.shape(actual) == np.shape(expected), attribute
            assert_close(dense(actual), dense(expected), 2e-3)  # LIBSVM's kernel is float32
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_close(values(ours, form(NEW)), values(theirs, form(NEW)), 1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"break_ties": True},
        {"decision_function_shape": "ovo"},
        {"class_weight": "balanced", "gamma": "auto"},
        {"class_weight": {"a": 3}},
    ],
)
def test_many_classes_predict_as_scikit_learn_does(options):
    y, far = np.array(list("dcba"))[FOUR], 4 * NEW
    options = options | {"kernel": "poly", "coef0": 1, "degree": 2, "tol": 1e-9}
    theirs, ours = peers.SVC(**options).fit(X, y), SVC(**options).fit(X, y)
    assert (ours.predict(far) == theirs.predict(far)).all()
    assert_close(ours.decision_function(NEW), theirs.decision_function(NEW), 1e-4)
    assert [s.classes.tolist() for s in ours.solutions_[:2]] == [["a", "b"], ["a", "c"]]


def test_ties_occur_and_break_ties_changes_them():
    plain, broken = (SVC(kernel="linear", break_ties=b).fit(X, FOUR) for b in (False, True))
    assert (plain.predict(4 * NEW) != broken.predict(4 * NEW)).any()
    assert (broken.predict(4 * NEW) == broken.decision_function(4 * NEW).argmax(axis=1)).all()


@pytest.mark.parametrize(("name", "y"), PROBLEMS)
def test_past_the_size_that_is_refined_the_engine_still_matches(name, y):
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(len(X)), 14)
    many, y = X[rows] + rng.normal(size=(len(rows), 3)) / 9, None if y is None else y[rows]
    options = {"tol": 1e-9} | ({"nu": 0.71} if name in ("NuSVC", "OneClassSVM") else {})
    theirs, ours = (getattr(m, name)(**options).fit(many, y) for m in (peers, estimators))
    assert all(certificate.ok and certificate.gap <= 1e-9 for certificate in ours.certificates_)
    assert_close(values(ours, NEW), values(theirs, NEW), 1e-3)


@pytest.mark.parametrize(("name", "y"), PROBLEMS)
def test_kernel_objects_callables_and_matrices_agree(name, y):
    kernel, make = svm.Laplacian(0.4), getattr(estimators, name)
    weights = WEIGHTS * (np.arange(len(X)) % 7 > 0)
    expected = values(clone(make(kernel=kernel)).fit(X, y, weights), NEW)
    assert_close(values(make(kernel=lambda A, B: kernel(A, B)).fit(X, y, weights), NEW), expected)
    for given in "precomputed", svm.Precomputed():
        model = make(kernel=given).fit(kernel(X), y, weights)
        assert_close(values(model, kernel(NEW, X)), expected)


def test_a_precomputed_kernel_is_cut_both_ways_in_cross_validation():
    expected = cross_val_score(SVC(kernel="linear"), X, FOUR)
    assert (cross_val_score(SVC(kernel="precomputed"), X @ X.T, FOUR) == expected).all()


@pytest.mark.parametrize("make", [SVC, NuSVC])
def test_weights_are_repeated_rows_with_balanced_classes_and_a_vanished_one(make):
    counts = np.arange(len(X)) % 3 * (FOUR != 1)
    weighted = make(class_weight="balanced").fit(X, FOUR, counts)
    repeated = make(class_weight="balanced").fit(X.repeat(counts, axis=0), FOUR.repeat(counts))
    assert weighted.classes_.tolist() == [0, 2, 3]
    assert_close(weighted.decision_function(NEW), repeated.decision_function(NEW), 1e-8)
    assert counts[weighted.support_].all()


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_hard_margin_that_does_not_exist_names_the_pair(n_jobs):
    points, y = np.array([[9.0], [0], [2], [1], [3]]), np.array(list("abbcc"))
    with pytest.raises(svm.NotSeparableError, match="Classes 'b' and 'c': No hard") as caught:
        SVC(C=math.inf, kernel="linear", n_jobs=n_jobs).fit(points, y)
    for label in "bc":
        assert (caught.value.weights * (y == label)) @ points == pytest.approx(caught.value.point)
    assert SVC(C=math.inf).fit(points, y).score(points, y) == 1


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_jobs_change_nothing(backend):
    with joblib.parallel_config(backend):
        shared = SVC(n_jobs=2).fit(X, FOUR)
    np.testing.assert_array_equal(shared.dual_coef_, SVC().fit(X, FOUR).dual_coef_)


def test_frames_pipelines_pickles_and_probabilities():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model = pickle.loads(pickle.dumps(SVC().fit(frame, FOUR)))
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    with pytest.raises(svm.InputError, match="feature names"):
        model.predict(frame[["b", "a", "c"]])
    ours, theirs = (
        CalibratedClassifierCV(make_pipeline(StandardScaler(), make(tol=1e-9)), ensemble=False)
        .fit(X, FOUR)
        .predict_proba(NEW)
        for make in (SVC, peers.SVC)
    )
    assert_close(ours, theirs, 1e-4)


def test_certify_estimator_takes_ours():
    model = SVC(class_weight="balanced").fit(X, TWO, WEIGHTS)
    assert svm.certify_estimator(model, X, TWO, sample_weight=WEIGHTS)
    assert not svm.certify_estimator(model, X, TWO)


def test_the_boundary_of_one_class_belongs_to_the_inliers():
    model = OneClassSVM(nu=0.1).fit(X)
    free = model.solutions_[0].points().role == "free"
    assert free.sum() > 3
    assert (model.predict(X[free]) == 1).all()
    assert (model.predict(X) == -1).mean() <= 0.1


def test_max_iter_warns_and_leaves_the_fit_uncertified():
    many, y = blobs(n=2000)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = SVC(max_iter=1, tol=1e-9).fit(many, y)
    assert (model.fit_status_, model.n_iter_.tolist(), model.certificates_[0].ok) == (1, [1], False)


def signed(X, y, C=1.0):
    primal = svm.soft_margin_primal(X, y, C=C)
    return primal.subject_to(sign=primal.variables["w"] >= 0)


def forwarding(X, y, **options):
    return svm.soft_margin_primal(X, y, **options)


def test_a_constrained_svm_goes_through_a_grid_search():
    points, y = blobs()
    points[:, 0] *= -1
    search = GridSearchCV(SVC(formulation=signed), {"C": [1e-3, 2]}, cv=3).fit(points, y)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    expected = signed(points, y, 2).solve()
    assert_close(best.coef_[0], expected.w)
    assert best.coef_.min() > -1e-8 > SVC(kernel="linear").fit(points, y).coef_.min()
    assert_close(best.decision_function(points), expected.decision_function(points))


@pytest.mark.parametrize(
    ("make", "state", "y"),
    [
        (SVC, svm.kernel_dual, FOUR),
        (partial(SVC, kernel="linear", C=3), forwarding, FOUR),
        (NuSVC, formulations.nu_primal, FOUR),
        (SVR, formulations.svr_dual, TARGETS),
        (OneClassSVM, formulations.one_class_dual, None),
    ],
)
def test_the_engine_is_held_to_the_formulations(make, state, y):
    stated, engine = (make(formulation=f).fit(X, y, WEIGHTS) for f in (state, None))
    assert_close(values(stated, NEW), values(engine, NEW))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(formulation=signed, class_weight={0: 2}), "weights would be ignored"),
        (SVC(formulation=signed, gamma=2), "gamma would be ignored"),
        (SVC(formulation=svm.hard_margin_primal, C=2), "C would be ignored"),
        (SVC(formulation=signed(X, TWO)), "must be a function"),
        (SVC(formulation=svm.fit), "returned a Solution"),
        (SVC(formulation=formulations.svr_dual), "states a regression problem"),
        (SVC(kernel="gaussian"), "must be 'linear'"),
        (SVC(kernel="precomputed"), "square"),
        (SVC(C=0), "C is 0"),
        (SVC(tol=0), "tol is 0"),
        (SVC(class_weight={0: -1}), "class_weight"),
        (SVC(class_weight={0: 0}), "one class"),
        (SVC(decision_function_shape="ovo", break_ties=True), "break_ties"),
        (NuSVC(nu=1, class_weight={0: 3}), "largest feasible"),
        (SVR(epsilon=-1), "epsilon"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(svm.InputError, match=message):
        model.fit(X, TWO).predict(X)


def test_a_failed_fit_leaves_no_half_of_the_last_one():
    model = SVC().fit(X, FOUR)
    with pytest.raises(svm.NotPSDError):
        model.set_params(kernel=lambda a, b: -a @ b.T).fit(X, TWO)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("nu", "tol"), [(1e-6, 1e-3), (0.01, 0.1), (0.2, 1e-3)])
def test_only_rows_at_their_bound_are_outliers(kernel, nu, tol):
    rows = np.random.default_rng(1).random((700, 5))
    model = OneClassSVM(kernel=kernel, nu=nu, tol=tol).fit(rows)
    flagged = model.predict(rows) < 0
    assert model.certificates_[0]
    assert (model.solutions_[0].alpha[flagged] == 1).all()
    assert nu * 700 - 40 <= flagged.sum() <= nu * 700


def test_a_kernel_for_one_pair_of_rows_is_refused_before_it_trains():
    with pytest.raises(svm.InputError, match="two matrices of rows"):
        SVC(kernel=lambda a, b: 1 / (1 + (a - b) @ (a - b).T)).fit(X, TWO)
