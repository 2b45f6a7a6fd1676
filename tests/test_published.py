"""Results published by the authors of LIBSVM. These need the public data sets."""

import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.svm import SVC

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


def svmguide1(folder, scaled):
    (X, y), (test_X, test_y) = read(folder / "svmguide1"), read(folder / "svmguide1.t")
    if scaled:
        low, high = X.min(axis=0), X.max(axis=0)
        X, test_X = (2 * (rows - low) / (high - low) - 1 for rows in (X, test_X))
    return X, y, test_X, test_y


def by_the_dual(X, y, **options):
    return svm.kernel_dual(X, y, **options).solve()


@pytest.mark.parametrize(
    ("solve", "scaled", "C", "gamma", "right"),
    [(svm.fit, False, 1, 0.25, 2677), (svm.fit, True, 2, 2, 3875), (by_the_dual, True, 2, 2, 3875)],
)
def test_svmguide1_as_in_the_practical_guide(
    public_data, all_cases, solve, scaled, C, gamma, right
):
    if solve is by_the_dual and not all_cases:
        pytest.skip("CVXPY is slow on 3,089 rows with a kernel; pass --all-cases")
    X, y, test_X, test_y = svmguide1(public_data, scaled)
    solution = solve(X, y, C=C, kernel=svm.Gaussian(gamma=gamma))
    assert (solution.predict(test_X) == test_y).sum() == right


def test_the_guides_3846_is_the_optimums_3845_and_one_row_inside_libsvms_tolerance(public_data):
    X, y, test_X, test_y = svmguide1(public_data, scaled=True)
    solution = svm.fit(X, y, kernel=svm.Gaussian(gamma=0.25))
    ours = solution.predict(test_X)
    published, converged = (
        SVC(gamma=0.25, tol=tol).fit(X, y).predict(test_X) for tol in (1e-3, 1e-6)
    )
    assert (published == test_y).sum() == 3846
    assert (ours == test_y).sum() == 3845
    assert (ours == converged).all()
    (distance,) = solution.decision_function(test_X[ours != published])
    assert abs(distance) < 1e-3
