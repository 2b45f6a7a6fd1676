"""ONNX Runtime predicts as the estimators do."""

import importlib.util
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import variants
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import svm_cvx as svm
from svm_cvx import estimators
from svm_cvx.estimators import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM

X, FOUR = make_blobs(80, 3, centers=4, cluster_std=9, random_state=0)
X = (X / 5).astype(np.float32)
TWO, TARGETS = FOUR % 2, np.sin(X[:, 0]) + X[:, 1]
NEW = np.random.default_rng(0).normal(0, 3, size=(300, 3)).astype(np.float32)
ONE_THREAD = onnxruntime.SessionOptions()
ONE_THREAD.intra_op_num_threads = 1
KERNELS = [
    {},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 3, "coef0": 0.5},
    {"kernel": "sigmoid", "gamma": 0.05, "coef0": -0.3},
    {"kernel": svm.Gaussian(sigma=2)},
]


@pytest.fixture(autouse=True, scope="module")
def _registered():
    estimators.register_onnx()


def run(model, rows=NEW, **options):
    converted = to_onnx(model, rows[:1], options=options or None)
    onnx.checker.check_model(converted)
    session = onnxruntime.InferenceSession(converted.SerializeToString(), ONE_THREAD)
    if isinstance(rows, pd.DataFrame):
        return session.run(None, {name: rows[[name]].to_numpy() for name in rows})
    return session.run(None, {"X": rows})


def assert_same_in_float32(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 2e-5 * np.abs(expected).max()


def assert_same(model, rows=NEW):
    first, *others = run(model, rows)
    if not others:
        assert_same_in_float32(first, model.predict(rows)[:, None])
        return
    assert first.ravel().tolist() == model.predict(rows).tolist()
    if hasattr(model, "predict_proba"):
        table = pd.DataFrame(others[0])[[1 * label for label in model.classes_.tolist()]]
        assert_same_in_float32(table.to_numpy(), model.predict_proba(rows))
        return
    f = model.decision_function(rows)
    if f.ndim == 1:
        f = np.column_stack([-f, f] if is_classifier(model) else [f])
    assert_same_in_float32(others[0], f)


@pytest.mark.filterwarnings("ignore:.*stationary point")
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(
    ("make", "y"),
    [(SVC, TWO), (SVC, FOUR), (SVR, TARGETS), (NuSVR, TARGETS), (OneClassSVM, None)],
)
def test_every_kernel_in_a_pipeline(make, y, kernel):
    rows = X + 3 if make is OneClassSVM else X  # a linear one-class SVM needs them off the origin
    scaler = StandardScaler(with_mean=make is not OneClassSVM)
    assert_same(make_pipeline(scaler, make(**kernel)).fit(rows, y), NEW + rows.mean())


@pytest.mark.parametrize(
    "y", [TWO == 1, np.array(list("ébca"))[FOUR], 3.0 * FOUR - 2], ids=list("bsf")
)
@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear", break_ties=True),
        SVC(kernel="linear", break_ties=True, probability=True),
        SVC(decision_function_shape="ovo"),
        NuSVC(nu=0.7, probability=True),
        LinearSVC(fit_intercept=False),
        LinearSVC(multi_class="crammer_singer"),
        SVCCV([1, 10], [0.3], cv=2),
    ],
    ids=str,
)
def test_every_classifier_with_any_labels(model, y):
    assert_same(model.fit(X, y))


def test_the_rows_have_ties_that_break_ties_changes():
    plain, broken = (SVC(kernel="linear", break_ties=b).fit(X, FOUR) for b in (False, True))
    assert (plain.predict(NEW) != broken.predict(NEW)).any()


@pytest.mark.parametrize(
    "fitted",
    [
        lambda: LinearSVR().fit(X, TARGETS),
        lambda: LinearSVC().fit(X, FOUR).sparsify(),
        lambda: SVR(epsilon=100).fit(X, TARGETS),  # no support vector
        lambda: SVC(gamma=0).fit(X, FOUR > 0),
        lambda: SVC().fit(sparse.csr_array(X), FOUR),
        lambda: SVR(kernel="linear").fit(sparse.csr_array(X), TARGETS),
        lambda: SVC(formulation=variants.signs, probability=True).fit(X, FOUR),
        lambda: SVC(formulation=variants.fair, gamma=0.5).fit(X, TWO),
        lambda: SVC(formulation=variants.crammer_singer, gamma=0.5).fit(X[:40], FOUR[:40]),
        lambda: SVC(formulation=variants.crammer_singer, kernel="linear", probability=True).fit(
            X[:40], FOUR[:40]
        ),
        lambda: GridSearchCV(SVC(probability=True), {"C": [1, 3]}, cv=2).fit(X, FOUR),
    ],
)
@pytest.mark.sampled(5)
def test_other_fits(fitted):
    assert_same(fitted())


def test_other_inputs_and_options():
    model = SVC(probability=True).fit(X, FOUR)
    assert run(model, zipmap=False)[1] == pytest.approx(model.predict_proba(NEW), abs=1e-4)
    assert run(model, raw_scores=True)[1] == pytest.approx(model.decision_function(NEW), abs=1e-4)
    for dtype in np.float64, np.int64:
        assert_same(model, NEW.astype(dtype))
        assert_same(SVR().fit(X, TARGETS), NEW.astype(dtype))
    frame = pd.DataFrame(X, columns=list("abc")).assign(kind=np.arange(len(X)) % 3)
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    assert_same(make_pipeline(columns, SVC()).fit(frame, FOUR), frame)


def test_the_boundary_of_one_class_stays_with_the_inliers():
    assert_same(OneClassSVM(nu=0.1).fit(X), X)


def test_a_model_file_keeps_its_ties_and_takes_wider_rows(tmp_path):
    model = SVC(kernel="linear", probability=True).fit(X[:, :2], FOUR)
    plain = model.predict(NEW[:, :2])
    model.label_order_ = np.array([3, 1, 0, 2])
    svm.write_libsvm_model(model, tmp_path / "model")
    read = svm.read_libsvm_model(tmp_path / "model")
    assert (read.predict(NEW) != plain).any()
    assert_same(read)
    assert_same(read.set_params(probability=False))


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (svm.Laplacian(1), "the kernel Laplacian"),
        (svm.Linear() + svm.Gaussian(gamma=1), r"the kernel \(Linear\(\) \+ Gaussian"),
        (np.inner, "the kernel inner"),
        ("precomputed", "a precomputed kernel"),
    ],
)
@pytest.mark.parametrize("make", [SVC, SVR])
def test_a_kernel_that_onnx_lacks_is_refused_by_name(make, kernel, name):
    rows = svm.Gaussian(gamma=1)(X) if isinstance(kernel, str) else X
    with pytest.raises(svm.InputError, match=f"An ONNX model cannot hold {name}"):
        run(make(kernel=kernel).fit(rows, TWO), rows)


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    assert importlib.util.find_spec("skl2onnx") is None
    with pytest.raises(ImportError, match=r"\.\[onnx\]"):
        estimators.register_onnx()


@pytest.mark.parametrize("y", [TWO, FOUR], ids=["two", "four"])
@pytest.mark.parametrize("model", [SVC(), LinearSVC(), SVC(probability=True)], ids=repr)
def test_one_against_the_rest_with_the_options_that_the_docs_give(model, y):
    wrapped = OneVsRestClassifier(model).fit(X, y)
    assert run(wrapped, raw_scores=True)[0].ravel().tolist() == wrapped.predict(NEW).tolist()


def test_a_one_class_model_from_a_file(tmp_path):
    svm.write_libsvm_model(OneClassSVM(nu=0.1).fit(X), tmp_path / "model")
    assert_same(svm.read_libsvm_model(tmp_path / "model"), X)
