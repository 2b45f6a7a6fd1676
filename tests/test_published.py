"""Results published by the authors of LIBSVM. These need the public data sets."""

import pytest
from sklearn.datasets import load_svmlight_file

import svm_cvx as svm


def read(path):
    X, y = load_svmlight_file(path)
    return X.toarray(), y


def test_heart_scale_as_in_the_libsvm_faq(public_data):
    check = svm.cross_check(*read(public_data / "heart_scale"), kernel=svm.Gaussian(gamma=1 / 13))
    assert check, check
    for solution in check.solutions.values():
        assert solution.objective == pytest.approx(100.877286, rel=1e-6)
        assert (len(solution.support), (solution.alpha == 1).sum()) == (132, 107)


@pytest.mark.parametrize(
    ("scaled", "C", "gamma", "right"),
    [(False, 1, 0.25, 2677), (True, 1, 0.25, 3846), (True, 2, 2, 3875)],
)
def test_svmguide1_as_in_the_practical_guide(public_data, scaled, C, gamma, right):
    (X, y), (test_X, test_y) = read(public_data / "svmguide1"), read(public_data / "svmguide1.t")
    if scaled:
        low, high = X.min(axis=0), X.max(axis=0)
        X, test_X = (2 * (rows - low) / (high - low) - 1 for rows in (X, test_X))
    solution = svm.kernel_dual(X, y, C=C, kernel=svm.Gaussian(gamma=gamma)).solve()
    assert (solution.predict(test_X) == test_y).sum() == right
