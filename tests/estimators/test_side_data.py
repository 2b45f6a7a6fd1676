"""A formulation's own keywords and per-row data, through scikit-learn."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_validate

import svm_cvx as svm
from svm_cvx.estimators import SVC, SVR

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
