"""What a program written for scikit-learn's SVMs expects, beyond fitting and predicting."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as peers
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import scale

import svm_cvx as svm
from svm_cvx import estimators
from svm_cvx.estimators import SVC, NuSVC

X, Y = load_iris(return_X_y=True)
X = scale(X)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize("n", [150, 900])
def test_an_indefinite_sigmoid_gives_a_stationary_point(name, n):
    rows, y = X[np.arange(n) % 150] + np.sin(np.arange(n))[:, None] / 9, Y[np.arange(n) % 150] == 1
    with pytest.warns(UserWarning, match="stationary point"):
        model = getattr(estimators, name)(kernel="sigmoid", gamma=0.5, coef0=-1).fit(rows, y)
    (proof,), (solution,) = model.certificates_, model.solutions_
    assert (proof.dual, proof.ok, proof.broken) == (-np.inf, False, ())
    if name == "SVC":
        margins, alpha = solution.points().functional_margin.to_numpy(), solution.alpha
        assert margins == pytest.approx((2 * y - 1) * model.decision_function(rows))
        assert margins[alpha < 1].min() > 0.99
        assert margins[alpha > 0].max() < 1.01
        with pytest.raises(svm.NotPSDError):
            svm.fit(rows, y, kernel=solution.kernel)


@pytest.mark.parametrize(
    ("stored", "words"),
    [(np.asarray, "float32"), (lambda K: K.astype(float).round(6), "6 decimals")],
)
def test_a_gram_matrix_is_allowed_its_own_rounding(stored, words):
    K, y = stored(cosine_similarity(X.astype(np.float32))), Y == 1
    exact = svm.fit(cosine_similarity(X), y, kernel=svm.Precomputed())
    dual = svm.kernel_dual(K, y, kernel=svm.Precomputed())
    for solution in SVC(kernel="precomputed").fit(K, y).solutions_[0], dual.solve():
        assert solution.certificate.ok
        assert words in solution.certificate.notes[-1]
        assert solution.objective == pytest.approx(exact.objective, rel=1e-4)
    K = K.copy()
    K[0, 1] = K[1, 0] = 1.5
    with pytest.raises(svm.NotPSDError):
        SVC(kernel="precomputed").fit(K, y)


def test_a_callable_kernel_takes_any_objects():
    def shared(first, second):
        return [[len(set(a) & set(b)) for b in second] for a in first]

    for rows in ["ab", "abc", "xy", "xyz"], [{1, 2}, {1}, {3, 4}, {4}], [[1, 2], [1], [3, 4], [4]]:
        model = SVC(kernel=shared, probability=True).fit(rows, list("ppqq"))
        assert model.predict(rows[1:3]).tolist() == ["p", "q"]
        assert model.predict_proba(rows[:1]).shape == (1, 2)


def test_a_gaussian_nu_svc_does_not_call_distinct_points_inseparable():
    rng = np.random.default_rng(0)
    with pytest.raises(svm.SolveError, match=r"[Rr]aise nu") as caught:
        NuSVC(nu=0.01, gamma=0.1).fit(rng.normal(size=(300, 1)), rng.random(300) < 0.5)
    assert "lower C" not in str(caught.value)


@pytest.mark.parametrize("name", ["LinearSVC", "LinearSVR"])
@pytest.mark.parametrize(
    "options", [{}, {"fit_intercept": False}, {"intercept_scaling": 5, "C": 0.1}]
)
def test_the_linear_estimators_solve_liblinears_problems(name, options):
    ours = getattr(estimators, name)(**options).fit(X, Y)
    theirs = getattr(peers, name)(tol=1e-10, max_iter=10**7, **options).fit(X, Y)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-4)
    assert all(ours.certificates_)


@pytest.mark.parametrize("y", [Y, Y == 1], ids=["three", "two"])
@pytest.mark.parametrize("rows", [X, sparse.csr_array(X)], ids=["dense", "sparse"])
def test_sparse_coefficients_decide_as_dense_ones_do(rows, y):
    model = estimators.LinearSVC().fit(X, y)
    coef, expected = model.coef_.copy(), model.decision_function(X)
    assert sparse.issparse(model.sparsify().coef_)
    assert model.decision_function(rows) == pytest.approx(expected)
    assert np.array_equal(model.densify().coef_, coef)


def test_one_class_scores_are_scikit_learns():
    expected = peers.OneClassSVM(nu=0.2, tol=1e-9).fit(X).score_samples(X)
    scores = estimators.OneClassSVM(nu=0.2).fit(X).score_samples(X)
    assert scores == pytest.approx(expected, rel=1e-6)


# A value at each end of every range that scikit-learn accepts, and in each of its spellings.
EDGES = {
    "tol": [1, 1e3, np.float32(0.1), 1e-12, 1e-300],
    "gamma": [0, 0.0, "auto", np.int64(2)],
    "degree": [0, 1, np.int8(2)],
    "coef0": [np.float32(1), 1e3],
    "C": [1e-12, np.int64(3)],
    "epsilon": [0, 1e9],
    "max_iter": [0, np.int64(10**9)],
    "cache_size": [1e-3],
    "shrinking": [np.False_],
    "fit_intercept": [np.False_],
    "intercept_scaling": [1e-3, 100],
    "probability": [np.True_],
    "break_ties": [np.True_],
    "verbose": [2],
    "random_state": [np.random.RandomState(0)],
    "class_weight": [{}, {0: 2, 1: 1, 2: 1, 7: 3}],
}


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)
@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"])
def test_what_scikit_learn_accepts_is_accepted(name):
    rows, y, refused = X[::3] + 3, Y[::3], []
    for key in EDGES.keys() & getattr(peers, name)().get_params():
        for value in EDGES[key]:
            options = {key: value} | ({"kernel": "poly"} if key in ("degree", "coef0") else {})
            getattr(peers, name)(**{"max_iter": 1000} | options).fit(rows, y)
            try:
                getattr(estimators, name)(**options).fit(rows, y).predict(rows)
            except svm.SVMError as error:
                refused.append((key, value, str(error)))
    assert not refused


@pytest.mark.parametrize("options", [{"gamma": 0}, {"kernel": "poly", "degree": 0}])
def test_a_constant_kernel_gives_scikit_learns_constant(options):
    for name, y in ("SVC", Y > 0), ("SVR", X[:, 0]):
        ours, theirs = (getattr(m, name)(**options).fit(X, y) for m in (estimators, peers))
        assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-3)
        assert svm.certify_estimator(ours, X, y)


@pytest.mark.parametrize("size", [1e160, 1e-160])
def test_a_variance_out_of_range_is_put_down_to_the_features(size):
    with pytest.raises(svm.InputError, match="features of X"):
        SVC().fit(X * size, Y)
