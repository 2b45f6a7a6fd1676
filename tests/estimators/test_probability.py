"""`probability=True` is as good as LIBSVM's, and never runs against the decision values."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn
from scipy import sparse
from scipy.special import expit
from sklearn import datasets
from sklearn import svm as peers
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_validate
from sklearn.preprocessing import scale

import svm_cvx as svm
from svm_cvx.estimators import SVC, NuSVC, probability
from svm_cvx.estimators.pairs import pairs_of
from svm_cvx.estimators.probability import PairSigmoids, fit_sigmoids

X, Y = datasets.load_iris(return_X_y=True)
X = scale(X)


@pytest.mark.filterwarnings("ignore::FutureWarning")  # scikit-learn deprecates its own
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_the_held_out_log_loss_is_within_a_twentieth_of_libsvms(name):
    rows, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    rows, losses = scale(rows), []
    for make in SVC, peers.SVC:
        model = make(probability=True, random_state=0).fit(rows[::2], y[::2])
        losses.append(log_loss(y[1::2], model.predict_proba(rows[1::2])))
    assert losses[0] < 1.05 * losses[1]


def test_a_sigmoid_is_logistic_regression_on_platts_targets():
    rng = np.random.default_rng(0)
    y, counts = rng.integers(2, size=50), rng.integers(1, 4, size=50)
    f = 1e4 + (y + rng.normal(size=50)) / 100
    (slope,), (intercept,) = fit_sigmoids(f[None, :, None], y, 1.0 * counts)
    first, second = np.bincount(y, counts)
    targets = np.where(y, (second + 1) / (second + 2), 1 / (first + 2))
    errors = counts * (expit(slope * f + intercept) - targets)
    assert slope > 0
    assert [errors.sum(), errors @ scale(f)] == pytest.approx([0, 0], abs=1e-6)  # its gradient


def test_coupling_recovers_the_probabilities_behind_consistent_pairs():
    p = np.random.default_rng(0).dirichlet(np.ones(6), size=40)
    first, second = pairs_of(6).T
    odds = np.log(p[:, second] / p[:, first])
    coupled = PairSigmoids(np.ones(15), np.zeros(15)).probabilities(odds, np.arange(6))
    assert coupled == pytest.approx(p, abs=0.005)


@pytest.mark.parametrize("k", [2, 4])
def test_a_higher_score_never_has_a_lower_probability(k):
    slopes = []
    for seed in range(6):  # labels that are noise, so that half of the best lines fall
        rng = np.random.default_rng(seed)
        rows, labels = rng.normal(size=(80, 40)), rng.integers(k, size=60)
        model = SVC(probability=True).fit(rows[:60], labels)
        slopes += list(-model.probA_)
        if k == 2:
            rising = rows[np.argsort(model.decision_function(rows))]
            assert np.diff(model.predict_proba(rising)[:, 1]).min() > -1e-12
    assert min(slopes) == 0 < max(slopes)


def test_every_form_of_the_same_problem_has_the_same_probabilities():
    names, kernel = np.array(list("abc"))[Y], svm.Gaussian(gamma=0.3)
    model = pickle.loads(pickle.dumps(SVC(gamma=0.3, probability=True).fit(X, Y)))
    expected = model.predict_proba(X)
    assert np.exp(model.predict_log_proba(X)) == pytest.approx(expected)
    padded, weights = np.vstack([X + 1, X]), np.arange(300) >= 150
    with sklearn.config_context(enable_metadata_routing=True):
        for options, rows, fitting in [
            ({}, sparse.csr_matrix(X), (sparse.csr_matrix(X), names)),
            ({"decision_function_shape": "ovo"}, X, (padded, np.tile(Y, 2), weights)),
            ({"C": 150}, X, (X, Y, np.full(150, 1 / 150))),
            ({"kernel": "precomputed"}, kernel(X), (kernel(X), Y)),
        ]:
            other = SVC(gamma=0.3, probability=True, **options).fit(*fitting)
            assert other.predict_proba(rows) == pytest.approx(expected, abs=1e-4), options
        routed = SVC(probability=True).set_fit_request(sample_weight=True)
        routed.set_score_request(sample_weight=False)
        scores = cross_validate(routed, X, Y, cv=2, params={"sample_weight": 1 + Y})
    assert scores["test_score"].min() > 0.8


def test_a_formulation_is_calibrated_on_its_own_folds(monkeypatch):
    monkeypatch.setattr(probability, "_MOST_REPEATS", 1)
    plain, variant = (
        SVC(probability=True, formulation=f).fit(X[50:], Y[50:]) for f in (None, svm.kernel_dual)
    )
    assert variant.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=1e-6)


def test_a_class_of_one_row_leaves_the_others_well_calibrated():
    rows, y = np.vstack([X, [9, 9, 9, 9]]), np.append(Y, 3)
    plain = SVC(gamma=0.3, probability=True).fit(X, Y)
    model = SVC(gamma=0.3, probability=True).fit(rows, y)
    assert model.probA_[[0, 1, 3]] == pytest.approx(plain.probA_, rel=0.2)
    assert model.predict_proba(rows).sum(axis=1) == pytest.approx(np.ones(151))


def test_a_nu_that_only_all_the_rows_allow_warns():
    with pytest.warns(FitFailedWarning, match="overconfident. On a fold's rows only: nu") as caught:
        model = NuSVC(nu=0.24, probability=True).fit(X[43:100], Y[43:100])
    assert len(caught) == 1
    assert (model.predict_proba(X[43:100]).argmax(axis=1) == Y[43:100]).all()


def test_a_fit_without_probabilities_forgets_the_last_ones():
    model = SVC(probability=True).fit(X, Y).set_params(probability=False).fit(X, Y)
    assert not hasattr(model, "predict_proba")
    assert model.probA_.size == model.probB_.size == 0
    with pytest.raises(NotFittedError):
        model.set_params(probability=True).predict_proba(X)


def test_a_model_pickled_by_0_2_0_keeps_its_probabilities(tmp_path):
    stored = pickle.loads((Path(__file__).parents[1] / "stored" / "0.2.0.pickle").read_bytes())
    ((model, rows),) = [each[:2] for each in stored["models"] if hasattr(each[0], "predict_proba")]
    printed_by_0_2_0 = [
        [0.7022909256005101, 0.17006571822237498, 0.127643356177115],
        [0.11413874895808959, 0.610361488990515, 0.2754997620513955],
        [0.12653259621535834, 0.16982377890081657, 0.703643624883825],
    ]
    assert np.abs(model.predict_proba(rows)[[0, 3, 5]] - printed_by_0_2_0).max() < 1e-14
    with pytest.warns(UserWarning, match="without its probabilities"):
        svm.write_libsvm_model(model, tmp_path / "model")


@pytest.mark.parametrize(
    ("settings", "words"), [({"kernel": "sigmoid"}, "stationary"), ({"max_iter": 1}, "max_iter")]
)
def test_the_folds_do_not_repeat_a_warning(settings, words):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(100, 3)), rng.integers(2, size=100)
    with pytest.warns(UserWarning, match=words) as caught:
        SVC(probability=True, C=100, tol=1e-9, **settings).fit(rows, y)
    assert len(caught) == 1
