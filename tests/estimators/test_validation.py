"""Our shortcuts round scikit-learn's validation change no result and let no bad input through."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.validation import validate_data

import svm_cvx as svm
from svm_cvx.core.arrays import dense
from svm_cvx.core.kernels.names import kernel_by_name
from svm_cvx.estimators import SVC
from svm_cvx.estimators.validation import validated

X = np.arange(12.0).reshape(4, 3)
Y = np.array([0, 1, 1, 0])
ROWS = [X, X.astype(np.float32), X[:0], X[:, :0], X[:, 0], X[:3], np.full((4, 3), 1e308)]
ROWS += [np.where(X == 4, bad, X) for bad in (np.nan, np.inf)]
ROWS += [form(rows) for form in (sparse.csr_array, sparse.csc_matrix) for rows in (X, ROWS[-1])]
TARGETS = [Y, Y / 2, Y.astype(str), np.where(Y, np.nan, 0), Y + 1j, Y[:3], list(Y), None]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # of scikit-learn's own sum
def test_input_is_returned_or_refused_as_by_scikit_learn():
    for rows, y in product(ROWS, TARGETS):
        try:
            expected = validate_data(SVC(), rows, y, accept_sparse="csr", dtype=np.float64)
        except ValueError:
            with pytest.raises(svm.InputError):
                validated(SVC(), rows, y)
            continue
        for found, wanted in zip(validated(model := SVC(), rows, y), expected, strict=True):
            assert (type(found), found.dtype) == (type(wanted), wanted.dtype)
            assert np.array_equal(dense(found), dense(wanted))
        assert model.n_features_in_ == 3


def test_new_rows_are_held_to_the_features_of_the_fit():
    with pytest.raises(svm.InputError, match="expecting 3 features"):
        SVC().fit(X, Y).predict(X[:, :2])
    with pytest.warns(UserWarning, match="valid feature names"):
        SVC().fit(pd.DataFrame(X, columns=list("abc")), Y).predict(X)


@pytest.mark.parametrize("offset", [0, 1, 1e6])
@pytest.mark.parametrize("weights", [np.ones(50, int), np.arange(50) % 3])
def test_the_default_gamma_is_that_of_the_repeated_rows(offset, weights):
    rows = np.random.default_rng(0).normal(size=(50, 4)).clip(0) + offset
    expected = 1 / (4 * rows.repeat(weights, axis=0).var())
    for form in [np.asarray, sparse.csr_array][: 1 + (offset <= 1)]:
        kernel = kernel_by_name("rbf", "scale", 3, 0, form(rows), 1.0 * weights)
        assert kernel.gamma == pytest.approx(expected, rel=1e-13)
