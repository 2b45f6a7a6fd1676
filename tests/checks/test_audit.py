"""certify and certify_estimator."""

import math

import cvxpy as cp
import numpy as np
import pytest
from problems import LINE, TRIANGLE, blobs, bundled, extreme
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import svm_cvx as svm
from svm_cvx.datasets.rational_solver import exact_optimum
from svm_cvx.testing import assert_optimal, cases

ALPHA = np.array([0, 0.375, 1, 1, 0.375, 0])  # of LINE at C = 1, where w = 0.5 and b = −1.5


@pytest.fixture(autouse=True)
def no_solver(monkeypatch):
    monkeypatch.delattr(cp.Problem, "solve")


@pytest.mark.parametrize("case", [case for case in cases() if not case.error])
def test_every_exact_answer_is_accepted_in_every_form(case):
    expect = case.expect
    for b in expect.get("b_interval") or [expect["b"]]:
        for keys in ["alpha"], ["alpha", "b"], ["w"], ["w", "b"], ["alpha", "w", "b"]:
            answer = {key: b if key == "b" else expect.get(key) for key in keys}
            if None not in answer.values():
                certificate = assert_optimal(case.X, case.y, **case.options, **answer)
                assert certificate.primal == pytest.approx(expect["objective"], rel=1e-6, abs=0)


def test_exact_answers_pass_and_the_bounds_hold_for_any_candidate():
    for seed in range(80):
        X, y, C = extreme(seed, 5, 2)
        if (exact := exact_optimum(X.tolist(), y, C)) is None:
            continue
        alpha, w = np.array(exact.alpha, float), np.array(exact.w, float)
        b = float(exact.b_interval[0])
        assert svm.certify(X, y, C=C, alpha=alpha, w=w, b=b), seed
        assert svm.certify(X, y, C=C, alpha=alpha), seed
        rng = np.random.default_rng(seed)
        for size in 1e-12, 1e-6, 1:
            noisy = [
                value * (1 + size * rng.normal(size=np.shape(value))) for value in (alpha, w, b)
            ]
            certificate = svm.certify(X, y, C=C, alpha=noisy[0], w=noisy[1], b=noisy[2])
            assert certificate.dual <= exact.objective <= certificate.primal, seed


def test_any_split_between_repeated_rows_is_optimal():
    X, y = [[0], [2], [2]], [0, 1, 1]
    for share in 0, 0.3, 1:
        assert svm.certify(X, y, alpha=[0.5, share / 2, (1 - share) / 2])


@pytest.mark.parametrize(
    ("answer", "condition", "rows"),
    [
        ({"alpha": np.add(ALPHA, [0, 0, 0.2, 0.2, 0, 0])}, "box", (2, 3)),
        ({"alpha": np.add(ALPHA, [-0.1, 0, 0, 0, 0, -0.1])}, "box", (0, 5)),
        ({"alpha": np.add(ALPHA, [0, 0.1, 0, 0, 0, 0])}, "balance", ()),
        ({"alpha": ALPHA, "w": [0.51], "b": -1.53}, "stationarity", ()),
        ({"alpha": ALPHA, "b": -1.4}, "slack complementarity", (1,)),
        ({"alpha": ALPHA, "b": -1.4}, "margin complementarity", (4,)),
        ({"w": [0.5], "b": -1.6}, "slack complementarity", (4,)),
        ({"alpha": np.zeros(6)}, "slack complementarity", (0, 1, 2, 3, 4)),
        ({"alpha": ALPHA, "sample_weight": [1, 0, 1, 1, 1, 1]}, "zero weight", (1,)),
    ],
)
def test_a_wrong_answer_names_the_condition_and_the_rows(answer, condition, rows):
    certificate = svm.certify(*LINE, **answer)
    assert not certificate
    assert condition in certificate.broken
    assert certificate.worst_rows[condition] == rows
    with pytest.raises(AssertionError, match=f"{condition} .*BROKEN"):
        assert_optimal(*LINE, **answer)


def test_feasibility_comes_first():
    # This hyperplane has the optimal norm, so its naive gap is 0, but it breaks a margin.
    certificate = svm.certify(*TRIANGLE, C=math.inf, w=[1, 0.5], b=-1)
    assert certificate.worst_rows["margin"] == (3,)
    assert certificate.primal == math.inf
    assert "margin" in svm.certify(*TRIANGLE, C=math.inf, w=[0.25, 0.5], b=-0.5).broken
    assert not svm.certify(*LINE, C=math.inf, w=[0.5], b=-1.5)
    assert not svm.certify(*LINE, alpha=1e300 * ALPHA, w=[1e300], b=1e300)


@pytest.mark.parametrize(
    ("answer", "slips"),
    [
        ({"alpha": ALPHA * LINE[1]}, ["alpha is signed"]),
        ({"alpha": ALPHA, "b": 1.5}, ["b has the wrong sign"]),
        ({"alpha": -ALPHA * LINE[1], "b": 1.5001}, ["alpha is signed", "b has the wrong sign"]),
        ({"w": [-0.5], "b": 1.5}, ["w and b have the wrong sign"]),
        ({"alpha": ALPHA, "b": 0.3}, []),
    ],
)
def test_the_usual_slips_are_recognised(answer, slips):
    certificate = svm.certify(*LINE, **answer)
    assert not certificate
    assert [note.partition(":")[0] for note in certificate.notes] == slips


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({"b": 1}, "Give the answer"),
        ({"alpha": [1, 1]}, "0 for all but the support vectors"),
        ({"alpha": ALPHA * np.nan}, "non-finite"),
        ({"w": [1], "kernel": svm.Gaussian(sigma=1)}, "only for the linear kernel"),
    ],
)
def test_refusals(answer, message):
    with pytest.raises(svm.InputError, match=message):
        svm.certify(*LINE, **answer)


def test_no_bound_is_claimed_for_an_invalid_kernel():
    with pytest.raises(svm.NotPSDError):
        svm.certify(*blobs(), alpha=np.zeros(40), kernel=svm.Sigmoid(1, 0))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"no": 3}])
@pytest.mark.parametrize(
    "options", [{}, {"kernel": "linear"}, {"kernel": "poly", "gamma": "auto", "coef0": 1}]
)
def test_svc_with_class_and_sample_weights(options, class_weight, form):
    X, y = blobs()
    X, y, weights = form(X), np.where(y > 0, "yes", "no"), np.arange(len(y)) % 3
    model = SVC(C=2, tol=1e-9, class_weight=class_weight, **options).fit(
        X, y, sample_weight=weights
    )
    assert svm.certify_estimator(model, X, y, sample_weight=weights, rtol=1e-4)
    assert not svm.certify_estimator(model, X, y, sample_weight=2 * weights, rtol=1e-4)


def test_svc_in_a_pipeline_precomputed_and_callable():
    X, y = blobs()
    for model, rows in [
        (make_pipeline(StandardScaler(), SVC(tol=1e-9)), 100 * X),
        (SVC(kernel="precomputed", tol=1e-9), X @ X.T),
        (SVC(kernel=svm.Laplacian(1), tol=1e-9), X),
    ]:
        assert svm.certify_estimator(model.fit(rows, y), rows, y, rtol=1e-4)


def test_svc_on_unscaled_data_is_not_optimal():
    X, y = bundled("breast_cancer", standardise=False)
    assert svm.certify_estimator(SVC(kernel="linear").fit(X, y), X, y).gap > 0.01


def test_other_estimators_are_explained():
    X, y = blobs()
    for model, rows, message in [
        (StandardScaler().fit(X), X, "must be one of SVC"),
        (SVC(), X, "not fitted"),
        (SVC().fit(X, np.arange(40) % 3), X, "fitted with the labels 0, 1, 2"),
        (SVC().fit(X, y), X + 1, "not rows of this X"),
    ]:
        with pytest.raises(svm.InputError, match=message):
            svm.certify_estimator(model, rows, y)


def test_a_lone_hyperplane_is_certified_on_many_rows():
    X, y = blobs(n=5000, d=10)
    solution = svm.fit(X, y)
    assert svm.certify(X, y, w=solution.w, b=solution.b)
    assert not svm.certify(X, y, w=1.05 * solution.w, b=solution.b)


@pytest.mark.parametrize("factor", [-1, 0, 2])
def test_a_w_that_the_objective_cannot_see_is_pointed_out(factor):
    X, y = 1e-5 * blobs()[0][:34], np.resize([-1, 1], 34)
    best = svm.fit(X, y)
    assert not svm.certify(X, y, w=best.w, b=best.b).notes
    certificate = svm.certify(X, y, w=factor * best.w)
    assert certificate
    assert "w hardly moves the objective" in str(certificate)


def test_a_repair_is_pointed_out():
    X, y = [[0], [1], [1.5], [3.5], [4], [5]], LINE[1]
    assert not svm.certify(X, y, w=[1], b=-2.5, C=1e10).notes
    for C in 1e10, math.inf:
        certificate = svm.certify(X, y, w=[1 - 3e-7], b=-2.5 * (1 - 3e-7), C=C)
        assert certificate
        assert "(w, b) times 1 + 3.0e-07" in certificate.notes[0]
    certificate = svm.certify(*LINE, alpha=np.add(ALPHA, [0, 0, 1e-7, 0, 0, 0]), w=[0.5], b=-1.5)
    assert certificate
    assert "entries moved by up to 1.0e-07" in certificate.notes[0]
