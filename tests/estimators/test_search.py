"""`SVCCV` scores as `GridSearchCV` does."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.preprocessing import scale

import svm_cvx as svm
from svm_cvx.estimators import SVC, SVCCV, folds
from svm_cvx.qp.engine import batch

X, Y = datasets.load_wine(return_X_y=True)
X, Y = scale(X[:, :4]), np.array(["a", "b", "c"])[Y]
CS, GAMMAS = [30.0, 0.3, 3.0], [0.05, 2.0]


def assert_as_a_grid_search(X, y, gammas=GAMMAS, cv=3, scoring=None, fitting=None, **shared):
    grid = {"C": CS} | ({"gamma": gammas} if shared.get("kernel", "rbf") in ("rbf", "poly") else {})
    ours = SVCCV(CS, gammas, cv=cv, scoring=scoring, tol=1e-8, **shared).fit(X, y, **fitting or {})
    theirs = GridSearchCV(SVC(**shared), grid, cv=cv, scoring=scoring).fit(X, y, **fitting or {})
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in "split0_test_score", "mean_test_score", "std_test_score", "rank_test_score":
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    assert (ours.C_, ours.gamma_) == (theirs.best_params_["C"], theirs.best_params_.get("gamma"))
    assert ours.n_splits_ == theirs.n_splits_
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert all(ours.best_estimator_.certificates_)


@pytest.mark.parametrize("y", [Y, Y == "b"], ids=["three", "two"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "scoring": "balanced_accuracy"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "class_weight": "balanced"},
        {"kernel": svm.Laplacian(0.4), "cv": ShuffleSplit(2, random_state=0, train_size=0.4)},
        {"gammas": ["scale", 0.5], "scoring": make_scorer(f1_score, average="macro")},
        {"fitting": {"sample_weight": np.arange(len(Y)) % 3}},
        {"cv": GroupKFold(3), "fitting": {"groups": np.arange(len(Y)) % 7}},
    ],
    ids=lambda options: "-".join(options),
)
@pytest.mark.sampled(6)
def test_the_scores_are_those_of_a_grid_search(y, options):
    assert_as_a_grid_search(X, y, **options)


def test_decision_values_sparse_rows_and_a_gram_matrix():
    assert_as_a_grid_search(sparse.csr_array(X), Y == "b", scoring="roc_auc")
    assert_as_a_grid_search(svm.Gaussian(gamma=0.3)(X), Y, kernel="precomputed")


def test_past_the_budget_no_gram_matrix_is_shared(monkeypatch):
    monkeypatch.setattr(batch, "GRAM_BUDGET", 100)
    monkeypatch.setattr(folds, "gram_matrix", None)
    assert_as_a_grid_search(X, Y)


def test_a_fold_that_lacks_a_class():
    assert_as_a_grid_search(X, Y, cv=[(np.arange(120), np.arange(100, 178))])


def test_the_default_grid_is_the_guides_and_workers_agree(capsys):
    search = SVCCV(verbose=True).fit(X, Y)
    assert np.log2(search.Cs_).tolist() == list(range(-5, 16, 2))
    assert np.log2(search.gammas_).tolist() == list(range(-15, 4, 2))
    assert "/10" in capsys.readouterr().err
    means = SVCCV(n_jobs=2).fit(X, Y).cv_results_["mean_test_score"]
    assert np.array_equal(means, search.cv_results_["mean_test_score"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"Cs": []}, "Cs is"),
        ({"gammas": [1, -1]}, "in gammas"),
        ({"scoring": ["f1"]}, "one name"),
        ({"scoring": "neg_log_loss"}, "needs probabilities"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(svm.InputError, match=cause):
        SVCCV(**options).fit(X, Y)


def test_slow_folds_are_fitted_on_their_own_if_linear_and_else_named(monkeypatch):
    monkeypatch.setattr(folds, "PATIENCE", 1.0)
    monkeypatch.setattr(folds, "_MOST_RESUMED", 1)
    assert_as_a_grid_search(X, Y, kernel="linear")
    with pytest.warns(ConvergenceWarning, match=r"did not converge for C in \[0.3, 3.0, 30.0\]"):
        SVCCV(CS, [0.05]).fit(X, Y)


def test_the_best_gamma_need_not_come_first():
    assert SVCCV(CS, [50.0, 0.05], cv=3).fit(X, Y).gamma_ == 0.05
