"""A formulation's own keywords and per-row data, through scikit-learn."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate

import svm_cvx as svm
from svm_cvx.estimators import SVC, SVCCV, SVR

X, Y = load_iris(return_X_y=True)
S = X[:, 1] > 3


def fair(X, y, C, kernel, sensitive, bound=0.1):
    assert np.array_equal(sensitive, X[:, 1] > 3)  # it was split with the rows
    data = svm.training_set(X, y, C, kernel=kernel)
    f = data.function()
    covariance = (sensitive - sensitive.mean()) @ f(data.X) / data.n_rows
    objective = f.squared_norm / 2 + data.C @ cp.pos(1 - cp.multiply(data.y, f(data.X)))
    return svm.Formulation(data, cp.Minimize(objective), {"fair": cp.abs(covariance) <= bound})


def test_side_data_follows_pairs_of_classes_and_the_engine_is_used():
    model = SVC(formulation=fair).fit(X, Y, sensitive=pd.Series(S, index=np.arange(150)[::-1]))
    first = model.solutions_[0]
    assert first.raw is None
    assert abs(np.cov(S[:100], first.decision_function(X[:100]), bias=True)[0, 1]) == pytest.approx(
        0.1
    )


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_varies_the_functions_keywords_and_splits_its_data(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        grid = {"formulation__bound": [0.0, 10.0]}
        search = GridSearchCV(SVC(formulation=fair), grid, cv=3, error_score="raise")
        search.fit(X, Y, sensitive=S)
        scores = cross_validate(search.best_estimator_, X, Y, cv=3, params={"sensitive": S})
    assert search.best_params_ == {"formulation__bound": 10.0}
    assert scores["test_score"].mean() == search.best_score_
    assert (
        pickle.loads(pickle.dumps(search.best_estimator_)).get_params()["formulation__bound"] == 10
    )


def test_a_statement_outside_the_form_goes_to_cvxpy():
    model = SVC(formulation=svm.formulations.l1_primal).fit(X, Y)
    assert model.solutions_[0].raw.solver == "CLARABEL"


def test_what_cannot_be_passed_on_is_refused():
    with pytest.raises(svm.InputError, match="has none"):
        SVR().fit(X, Y, sensitive=S)
    with pytest.raises(svm.InputError, match=r"named sensitiv\. It has: sensitive, bound"):
        SVC(formulation=fair).fit(X, Y, sensitiv=S)
    with pytest.raises(svm.InputError, match="each of the 150 rows"):
        SVC(formulation=fair).fit(X, Y, sensitive=S[1:])
    with pytest.raises(svm.InputError, match="named bond"):
        SVC(formulation=fair).set_params(formulation__bond=1)


def bounded(X, y, C=1.0, bound=1.0):
    primal = svm.soft_margin_primal(X, y, C=C)
    return primal.subject_to(small=cp.abs(primal.variables["w"]) <= bound)


@pytest.mark.parametrize(
    "model",
    [
        SVC(formulation=bounded, C=5, formulation__bound=0.2),
        SVC(formulation=bounded, C=5).set_params(formulation__bound=0.2),
        SVC(formulation=partial(bounded, bound=0.2), C=5),
        SVC(formulation=partial(bounded, bound=0.2, C=5)),
    ],
)
@pytest.mark.sampled(3)
def test_a_keyword_is_set_without_a_search(model):
    expected = bounded(X, Y == 2, 5, 0.2).solve().objective
    for each in model, clone(model), SVC(**model.get_params()), pickle.loads(pickle.dumps(model)):
        assert each.fit(X, Y == 2).solutions_[0].objective == pytest.approx(expected)


def test_a_keyword_that_would_be_lost_is_refused():
    with pytest.raises(TypeError, match="is set as formulation__bound"):
        SVC(formulation=bounded, bound=0.2)
    with pytest.raises(svm.InputError, match="named bond"):
        SVC(formulation=bounded, formulation__bond=0.2)
    with pytest.raises(svm.InputError, match="C is set twice"):
        SVC(formulation=partial(bounded, C=5), C=2).fit(X, Y)


@pytest.mark.parametrize(
    ("function", "gammas", "side"), [(bounded, [], {}), (fair, [0.1, 5.0], {"sensitive": S[::3]})]
)
def test_svccv_scores_a_formulation_as_a_grid_search_does(function, gammas, side):
    options = {"formulation": function, "formulation__bound": 0.3}
    grid = {"C": [0.02, 3.0]} | ({"gamma": gammas} if gammas else {})
    rows, y = X[::3], Y[::3] == 2
    theirs = GridSearchCV(SVC(**options), grid, cv=2).fit(rows, y, **side)
    ours = SVCCV(grid["C"], gammas or 10, cv=2, **options).fit(rows, y, **side)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in "split0_test_score", "split1_test_score":
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])
        assert np.ptp(ours.cv_results_[key]) > 0
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X))


def test_svccv_passes_over_a_value_whose_fit_fails():
    def fragile(X, y, C, groups):
        assert len(groups) == len(y)
        if C > 1:
            raise svm.SolveError("No answer.")
        return svm.soft_margin_primal(X, y, C=C)

    search = SVCCV([0.5, 2], cv=GroupKFold(2), formulation=fragile)
    with pytest.warns(FitFailedWarning, match="C=2 scores NaN"):
        assert search.fit(X, Y == 0, groups=np.arange(150) % 4).C_ == 0.5


@pytest.mark.parametrize("gammas", [[0.01, 100], np.array([10.0]), 3])
@pytest.mark.parametrize("function", [bounded, partial(svm.kernel_dual, kernel=svm.Linear())])
def test_svccv_refuses_gammas_that_the_function_cannot_use(function, gammas):
    search = SVCCV([1], cv=2, formulation=function)
    assert search.fit(X[::5], Y[::5] == 0).gamma_ is None
    with pytest.raises(svm.InputError, match=r"^gammas would be ignored"):
        search.set_params(gammas=gammas).fit(X, Y)


@pytest.mark.parametrize(
    ("settings", "start"),
    [
        ({"gamma": 100}, "gamma would be ignored"),
        ({"kernel": "poly"}, "kernel would be ignored"),
        ({"class_weight": {0: 2}}, "The sample or class weights"),
        ({"gamma": 1, "formulation": partial(svm.kernel_dual, kernel=svm.Linear())}, "gamma is"),
    ],
)
def test_a_refusal_names_the_setting_and_no_pair_of_classes(settings, start):
    with pytest.raises(svm.InputError, match=f"^{start}"):
        SVC(**{"formulation": bounded} | settings).fit(X, Y)


def test_a_subclass_routes_per_row_data_under_another_name():
    class Aliased(SVC):
        __metadata_request__fit = {"sensitive": "wide"}  # noqa: RUF012

    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(
            Aliased(formulation=fair), X, Y == 0, cv=2, params={"wide": S}, error_score="raise"
        )
    assert np.isfinite(found["test_score"]).all()
