"""`fit` is held to the formulations. Past 500 rows nothing refines its answer first."""

import math
import pickle

import numpy as np
import pytest
from problems import assert_as_expected, assert_close, blobs, bundled, extreme
from scipy import sparse
from scipy.spatial.distance import cdist

import svm_cvx as svm
from svm_cvx.datasets.rational_solver import exact_optimum
from svm_cvx.qp.engine import definiteness, driver, interface
from svm_cvx.qp.engine.kernel import cache
from svm_cvx.qp.engine.linear import hessian
from svm_cvx.testing import assert_optimal, cases

GAUSSIAN = svm.Gaussian(gamma=0.5)


def cauchy(X, Z):
    return 1 / (1 + cdist(X, Z, "sqeuclidean"))


def minus_distance(X, Z):
    """Positive semidefinite only where the balance holds."""
    return -cdist(X, Z)


KERNELS = [
    svm.Linear(),
    svm.Polynomial(2, gamma=0.5, coef0=1),  # expanded into monomials
    svm.Polynomial(12, gamma=0.02, coef0=1),  # too many of them
    GAUSSIAN,
    svm.Gaussian(gamma=1e-4),  # nearly constant
    svm.Gaussian(gamma=30),  # nearly diagonal
    svm.Laplacian(0.5),
    2.0 * GAUSSIAN + svm.Linear() * svm.Laplacian(0.1),
    cauchy,
    minus_distance,
]


@pytest.fixture
def engine_alone(monkeypatch):
    """Fail if refinement, which could rescue a broken method, is called."""
    attempts = driver.attempts

    def unrefined(method, model, *others):
        model.refine = lambda _: pytest.fail("the method needed refinement")
        return attempts(method, model, *others)

    monkeypatch.setattr(driver, "attempts", unrefined)
    monkeypatch.setattr(interface, "attempts", unrefined)


def assert_same(found, reference, X):
    assert found.certificate.ok
    assert abs(found.certificate.gap) <= 1e-9
    assert found.objective == pytest.approx(reference.objective, rel=2e-9)
    assert_close(found.decision_function(X), reference.decision_function(X), 1e-4)


def sparse_rows(seed, n, d, per_row):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, d), density=per_row / d, format="csr", rng=rng)
    f = X @ rng.normal(size=d) + 0.3 * rng.normal(size=n)
    return X, np.where(f > np.median(f), 1, -1)


@pytest.mark.parametrize("case", cases())
def test_every_case(case):
    if case.error:
        with pytest.raises(case.error):
            svm.fit(case.X, case.y, **case.options)
        return
    solution = svm.fit(case.X, case.y, **case.options)
    assert solution.certificate.ok
    assert_as_expected(solution, case)


def test_extreme_tiny_problems_against_rational_arithmetic():
    uncertified, count = 0, 50
    for seed in range(count):
        X, y, C = extreme(seed, 6, 3)
        exact = exact_optimum(X.tolist(), y, C)
        try:
            solution = svm.fit(X, y, C=C, tol=1e-6)
        except svm.NotSeparableError:
            assert exact is None, seed
        except svm.SolveError:
            uncertified += 1
        else:
            assert solution.certificate.dual <= exact.objective <= solution.certificate.primal
    assert uncertified <= 0.01 * count


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda k: getattr(k, "__name__", repr(k)))
@pytest.mark.sampled(2)
def test_every_kernel_with_weights(kernel):
    X, y = blobs(1, n=560)
    weights = np.random.default_rng(1).integers(1, 4, len(y)) * (np.arange(len(y)) % 20 > 0)
    options = {"C": 2, "kernel": kernel, "sample_weight": weights}
    found = svm.fit(X, y, **options)
    assert_same(found, svm.kernel_dual(X, y, **options).solve(), X)
    assert not found.alpha[weights == 0].any()


@pytest.mark.usefixtures("engine_alone")
def test_precomputed():
    X, y = blobs(2, n=600)
    new = blobs(3, n=50)[0]
    found = svm.fit(GAUSSIAN(X), y, kernel=svm.Precomputed())
    reference = svm.kernel_dual(X, y, kernel=GAUSSIAN).solve()
    assert found.objective == pytest.approx(reference.objective, rel=2e-9)
    assert_close(found.decision_function(GAUSSIAN(new, X)), reference.decision_function(new), 1e-4)


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
def test_hard_margin(kernel):
    X, y = blobs(4, n=520, d=5, apart=4)
    found = svm.fit(X, y, C=math.inf, kernel=kernel)
    assert_same(found, svm.kernel_dual(X, y, C=math.inf, kernel=kernel).solve(), X)
    assert (y * found.decision_function(X)).min() == pytest.approx(1, abs=1e-8)


def test_no_hard_margin_comes_with_its_proof():
    X, y = blobs(5, n=3000)
    with pytest.raises(svm.NotSeparableError) as caught:
        svm.fit(X, y, C=math.inf)
    for label in -1, 1:
        assert_close(caught.value.weights[y == label] @ X[y == label], caught.value.point, 1e-9)
    with pytest.raises(svm.NotSeparableError) as caught:
        svm.fit(np.vstack([X, X[:1]]), np.append(y, -y[0]), C=math.inf, kernel=GAUSSIAN)
    assert np.flatnonzero(caught.value.weights).tolist() == [0, 3000]


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize(("n", "d"), [(2500, 60), (520, 1500)])
def test_sparse_linear(n, d):
    X, y = sparse_rows(6, n, d, per_row=8)
    assert_same(svm.fit(X, y), svm.kernel_dual(X, y).solve(), X)


@pytest.mark.usefixtures("engine_alone")
def test_sparse_linear_with_too_many_free_rows_to_factorise():
    X, y = sparse_rows(7, 3000, 20_000, per_row=20)
    found = svm.fit(X, y)
    assert np.count_nonzero((found.alpha > 0) & (found.alpha < 1)) > 2000
    assert_optimal(X, y, alpha=found.alpha, w=found.w, b=found.b, rtol=1e-9)


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("d", [40, 3000])
def test_sparse_gaussian(d):
    X, y = sparse_rows(8, 600, d, per_row=6)
    found = svm.fit(X, y, kernel=GAUSSIAN)
    assert_same(found, svm.kernel_dual(X, y, kernel=GAUSSIAN).solve(), X)
    assert_close(found.decision_function(X.toarray()), found.decision_function(X), 1e-12)


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("kernel", [svm.Linear(), svm.Gaussian(gamma=1e-3)], ids=repr)
def test_more_features_than_rows(kernel):
    X, y = blobs(9, n=510, d=700)
    reference = svm.kernel_dual(kernel(X), y, kernel=svm.Precomputed()).solve()
    found = svm.fit(X, y, kernel=kernel)
    assert found.objective == pytest.approx(reference.objective, rel=2e-9)
    assert_close(found.decision_function(X), reference.decision_function(kernel(X)), 1e-4)


@pytest.mark.parametrize("C", [1, math.inf])
def test_unscaled_breast_cancer(C):
    X, y = bundled("breast_cancer", standardise=False)
    found = svm.fit(X, y, C=C, tol=1e-6)
    assert found.objective == pytest.approx(svm.kernel_dual(X, y, C=C).solve().objective, rel=2e-6)


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN, svm.Laplacian(0.3)], ids=repr)
def test_enough_rows_to_shrink(kernel):
    X, y = blobs(10, n=5000, d=4, apart=1.5)
    found = svm.fit(X, y, C=3, kernel=kernel)
    assert_optimal(X, y, alpha=found.alpha, w=found.w, b=found.b, C=3, kernel=kernel, rtol=1e-9)


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("rows_kept", [0, 40])
def test_a_small_cache_changes_nothing(monkeypatch, rows_kept):
    X, y = blobs(11, n=3200, d=12, apart=2.5)
    kernel = svm.Gaussian(gamma=0.05)
    reference = svm.fit(X, y, C=5, kernel=kernel)
    monkeypatch.setattr(cache, "CACHE_ENTRIES", rows_kept * len(y))
    assert_same(svm.fit(X, y, C=5, kernel=kernel), reference, X)


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-12])
def test_the_bounds_hold_at_any_tolerance(kernel, tol):
    X, y = blobs(12, n=1500)
    certificate = svm.fit(X, y, kernel=kernel, tol=tol).certificate
    optimum = svm.fit(X, y, kernel=kernel, tol=1e-12).certificate
    assert certificate.gap <= tol
    assert certificate.dual <= optimum.primal
    assert optimum.dual <= certificate.primal


def test_an_invalid_kernel_is_refuted_past_the_size_of_a_formulation():
    X, y = blobs(13, n=5100)
    kernel = svm.Sigmoid(1.0, -1.0)
    with pytest.raises(svm.NotPSDError) as caught:
        svm.fit(X, y, kernel=kernel)
    z = caught.value.witness
    assert z @ kernel(X) @ z < 0


def test_an_untested_kernel_gets_no_lower_bound(monkeypatch):
    monkeypatch.setattr(definiteness, "MAX_GRAM_ROWS", 100)
    monkeypatch.setattr(definiteness, "MAX_TESTED_ROWS", 200)
    monkeypatch.setattr(definiteness, "_SAMPLE", 50)
    X, y = blobs(14, n=300)
    with pytest.warns(UserWarning, match="not known to be positive semidefinite"):
        found = svm.fit(X, y, kernel=cauchy)
    assert not found.certificate.ok
    assert found.certificate.dual == -math.inf


@pytest.mark.parametrize("kernel", [svm.Linear(), GAUSSIAN], ids=repr)
def test_the_input_is_neither_changed_nor_kept(kernel):
    X, y = blobs(15, n=700)
    original = X.copy()
    X.flags.writeable = False
    found = svm.fit(X, np.where(y > 0, "yes", "no"), kernel=kernel)
    f = found.decision_function(original)
    X.flags.writeable = True
    X[:] = 0
    assert np.array_equal(pickle.loads(pickle.dumps(found)).decision_function(original), f)
    assert np.array_equal(found.predict(original), np.where(f >= 0, "yes", "no"))


@pytest.mark.parametrize("bad", [{"tol": 0}, {"tol": 1}, {"tol": "x"}, {"time_limit": -1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(svm.InputError, match=next(iter(bad))):
        svm.fit(*blobs(), **bad)


@pytest.mark.usefixtures("engine_alone")
@pytest.mark.parametrize("seed", range(3))
def test_a_gram_matrix_of_low_rank(seed):
    X, y = blobs(seed, n=2000, d=1, apart=0.3)
    options = {"C": 10, "kernel": svm.Gaussian(gamma=2)}
    assert_optimal(X, y, alpha=svm.fit(X, y, **options).alpha, rtol=1e-9, **options)


@pytest.mark.parametrize("C", [0.1, 1, 1000])
def test_wide_sparse_rows_agree_with_the_general_method(C, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((700, 1500), density=0.01, rng=rng, format="csr")
    X, y = X[np.arange(800) % 700], rng.random(800) < 0.4  # some rows repeat, with either label
    weights = rng.choice([0, 1, 2.5], 800, p=[0.1, 0.8, 0.1])
    found = svm.fit(X, y, C=C, sample_weight=weights)
    monkeypatch.setattr("svm_cvx.qp.spaces._WIDE", 10**6)
    general = svm.fit(X, y, C=C, sample_weight=weights)
    assert found.objective == pytest.approx(general.objective, rel=2e-9)
    assert found.w == pytest.approx(general.w, abs=1e-2)


def test_conjugate_gradients_reach_the_optimum_of_a_factorisation(monkeypatch):
    X, y = blobs(5, n=600, d=80)
    X += np.random.default_rng(0).normal(scale=3, size=X.shape)
    expected = svm.fit(X, y)
    monkeypatch.setattr(hessian, "_MAX_FACTORISED", 10)
    found = svm.fit(X, y)
    assert found.certificate.ok
    assert found.objective == pytest.approx(expected.objective, rel=1e-8)


def test_wide_sparse_rows_whose_alphas_all_reach_their_bounds():
    X = sparse.random_array((600, 1300), density=0.01, format="csr", rng=np.random.default_rng(0))
    assert (svm.fit(X, np.arange(600) % 2, C=1e-3).alpha == 1e-3).all()
