"""An estimator predicts by its formulation's rule, and no attribute or export says otherwise."""

import pickle

import cvxpy as cp
import numpy as np
import onnxruntime
import pytest
import variants
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.datasets import make_blobs

import svm_cvx as svm
from svm_cvx import estimators
from svm_cvx.estimators import SVC, SVR, OneClassSVM, base
from svm_cvx.estimators.per_pair import solve_pairs

X, THREE = make_blobs(36, 2, centers=3, cluster_std=2, random_state=0)
X = X / 2
TWO, TARGETS = np.where(THREE == 1, 1, -1), np.sin(X[:, 0]) + X[:, 1]
NEW = np.random.default_rng(0).normal(1, 1, size=(20, 2))
GAUSSIAN = svm.Gaussian(gamma=0.5)


def with_rule(rule, kernel=GAUSSIAN, task="classification", penalty=lambda f: 0, declare=True):
    """Return a formulation function whose score is `rule(f, c, Z)`."""

    def function(X, y):
        data = svm.training_set(X, y, kernel=kernel, task=task)
        f, c = data.function(), cp.Variable(2, name="c")
        score = rule(f, c, data.X)
        loss = cp.abs(y - score) if task == "regression" else cp.pos(1 - cp.multiply(y, score))
        objective = f.squared_norm / 2 + cp.sum_squares(c) / 10 + cp.sum(loss) + penalty(f)
        predict = (lambda Z: rule(f, c, Z)) if declare else None
        return svm.Formulation(data, cp.Minimize(objective), predict=predict)

    return function


def plain(f, c, Z):
    return f(Z)


def semiparametric(f, c, Z):
    return f(Z) + Z @ c


def smooth(f):
    return cp.sum_squares(cp.diff(f(NEW)))


EXPANSION, LINEAR = {"dual_coef_", "support_vectors_", "intercept_"}, {"coef_", "intercept_"}
RULES = {
    "plain": (with_rule(plain), EXPANSION),
    "own linear kernel": (with_rule(plain, svm.Linear()), EXPANSION | LINEAR),
    "Laplacian": (with_rule(plain, penalty=smooth), {"intercept_"}),
    "polynomial Laplacian": (with_rule(plain, svm.Polynomial(2), penalty=smooth), {"intercept_"}),
    "shifted": (with_rule(lambda f, c, Z: (2 * Z - 3) @ c + f.b, svm.Linear()), LINEAR),
    "negated": (with_rule(lambda f, c, Z: 1 - 2 * f(Z)), None),
    "1-norm": (svm.formulations.l1_primal, LINEAR),
    "signs": (lambda X, y: variants.signs(X, y), LINEAR),
    "semiparametric": (with_rule(semiparametric), set()),
    "transformed": (with_rule(lambda f, c, Z: f(Z + 1)), set()),
    "squares": (with_rule(lambda f, c, Z: np.square(Z) @ c + f.b), set()),
}


def by_attributes(model, kernel):
    """Yield f(NEW) as each set of attributes that the model shows would give it."""
    if hasattr(model, "dual_coef_"):
        yield kernel(NEW, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    if hasattr(model, "coef_"):
        yield NEW @ model.coef_[0] + model.intercept_


def by_exports(model, path):
    estimators.register_onnx()
    svm.write_libsvm_model(model, path)
    yield svm.read_libsvm_model(path).decision_function(NEW)
    session = onnxruntime.InferenceSession(to_onnx(model, NEW).SerializeToString())
    yield session.run(None, {"X": NEW})[1][:, 1]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.sampled(5)
def test_what_describes_the_model_is_right_or_refused(name, tmp_path):
    function, shown = RULES[name]
    model, expected = SVC(formulation=function).fit(X, TWO), function(X, TWO).solve()
    f = expected.decision_function(NEW)
    assert model.decision_function(NEW) == pytest.approx(f, abs=1e-4)
    assert shown in (None, {each for each in EXPANSION | LINEAR if hasattr(model, each)})
    for values in by_attributes(model, expected.kernel):
        assert values == pytest.approx(f, abs=1e-4)
    if hasattr(model, "intercept_"):
        for values in by_exports(model, tmp_path / "model"):
            assert values == pytest.approx(f, abs=1e-3)
        return
    with pytest.raises(AttributeError, match="no intercept_, because its f is not"):
        _ = model.intercept_
    estimators.register_onnx()
    for export in lambda: svm.write_libsvm_model(model, tmp_path / "m"), lambda: to_onnx(model, X):
        with pytest.raises(svm.InputError, match="holds one kernel expansion"):
            export()


def sum_of_two(X, y):
    return RULES["semiparametric"][0](X, y)


def squares(X, y):
    return RULES["squares"][0](X, y)


@pytest.mark.parametrize("function", [sum_of_two, squares])
def test_many_classes_vote_by_the_rule_and_pickle_if_it_does(function):
    model = SVC(formulation=function, decision_function_shape="ovo").fit(X, THREE)
    last = function(X[THREE > 0], 2 * THREE[THREE > 0] - 3).solve()
    assert model.decision_function(NEW)[:, 2] == pytest.approx(
        -last.decision_function(NEW), abs=1e-4
    )
    if function is squares:
        with pytest.raises(pickle.PicklingError, match="predict="):
            pickle.dumps(model)
    else:
        again = pickle.loads(pickle.dumps(model))
        assert (again.decision_function(NEW) == model.decision_function(NEW)).all()
        assert not hasattr(again, "dual_coef_")
    assert hasattr(model.set_params(formulation=None).fit(X, THREE), "dual_coef_")


def test_regression_and_one_class_predict_by_the_rule():
    function = with_rule(semiparametric, task="regression")
    expected = function(X, TARGETS).solve().predict(NEW)
    for form in np.asarray, sparse.csr_array:
        model = SVR(formulation=function).fit(form(X), TARGETS)
        assert model.predict(form(NEW)) == pytest.approx(expected, abs=1e-4)

    def ball(X):
        data = svm.training_set(X, None, task="one-class")
        c, r2 = cp.Variable(2, name="c"), cp.Variable(name="r2")

        def inside(Z):
            return r2 - np.square(Z).sum(axis=1) + 2 * Z @ c - cp.sum_squares(c)

        objective = cp.Minimize(r2 + cp.sum(cp.pos(-inside(data.X))) / 3.5)
        return svm.Formulation(data, objective, predict=inside)

    model = OneClassSVM(formulation=ball).fit(X)
    c, r2 = (model.solutions_[0].values[name] for name in ("c", "r2"))
    assert model.decision_function(NEW) == pytest.approx(r2 - np.square(NEW - c).sum(axis=1))
    assert not hasattr(model, "offset_")


def test_a_model_that_is_absent_says_what_to_add(tmp_path):
    model = SVC(formulation=with_rule(semiparametric, declare=False)).fit(X, TWO)
    assert model.certificates_[0]
    with pytest.raises(svm.InputError, match="predict=lambda"):
        model.predict(X)
    with pytest.raises(svm.InputError, match="needs a decision function"):
        svm.write_libsvm_model(model, tmp_path / "model")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda X, y: svm.soft_margin_primal(X - X.mean(axis=0), y), "changed X"),
        (lambda X, y: svm.soft_margin_primal(X[::2], y[::2]), "changed X"),
        (lambda X, y: svm.soft_margin_primal(X, -y), "swapped the two labels"),
    ],
)
def test_a_function_that_changes_the_data_is_refused(function, cause):
    with pytest.raises(svm.InputError, match=cause):
        SVC(formulation=function).fit(X, THREE)


def test_a_rule_that_cannot_leave_a_worker_is_fitted_here(monkeypatch):
    def in_workers(*arguments):
        fits = solve_pairs(*arguments[:-1], 1)
        return fits if arguments[-1] == 1 else pickle.loads(pickle.dumps(fits))

    monkeypatch.setattr(base, "solve_pairs", in_workers)
    assert all(SVC(formulation=squares, n_jobs=2).fit(X, THREE).certificates_)


def test_the_pairs_of_a_precomputed_formulation_are_written_by_their_rows_in_x(tmp_path):
    model = SVC(kernel="precomputed", formulation=svm.kernel_dual).fit(GAUSSIAN(X), THREE)
    svm.write_libsvm_model(model, tmp_path / "model")
    found = svm.read_libsvm_model(tmp_path / "model").decision_function(GAUSSIAN(NEW, X))
    assert found == pytest.approx(model.decision_function(GAUSSIAN(NEW, X)))
