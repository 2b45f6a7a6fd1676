"""Model files go out and come back, and the real `svm-train` and `svm-predict` agree."""

import json
import pickle
import subprocess

import numpy as np
import pytest
import variants
from scipy import sparse
from sklearn import svm as peers
from sklearn.datasets import dump_svmlight_file, make_blobs

import svm_cvx as svm
from svm_cvx import estimators
from svm_cvx.cli import main

X, CLUSTER = make_blobs(120, 4, centers=4, cluster_std=4, random_state=0)
X = np.column_stack([X / 7 + 0.5, np.zeros(120)])[np.arange(130) % 120]  # some rows repeat
FOUR = np.array([7, -2, 3, 0])[CLUSTER[np.arange(130) % 120]]
TWO, TARGETS = np.where(FOUR > 0, 5, 2), np.sin(X[:, 0]) + np.arange(130) % 3 / 5
NEW = np.random.default_rng(0).normal(0.5, 1.5, size=(400, 5))
PROBLEMS = [
    ("SVC", TWO, "-s 0 -c 3", ["--C", "3"]),
    ("SVC", FOUR, "-s 0", []),
    ("NuSVC", FOUR, "-s 1 -n 0.6", ["--nu", "0.6"]),
    ("OneClassSVM", TWO, "-s 2 -n 0.2", ["--nu", "0.2"]),
    ("SVR", TARGETS, "-s 3 -p 0.05", ["--epsilon", "0.05"]),
    ("NuSVR", TARGETS, "-s 4 -c 2", ["--C", "2"]),
]
EACH = pytest.mark.parametrize(
    ("name", "y", "flags", "options"), PROBLEMS, ids=[problem[2] for problem in PROBLEMS]
)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def back(model):
    svm.write_libsvm_model(model, "model")
    return pickle.loads(pickle.dumps(svm.read_libsvm_model("model")))


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def dump(X, y, path):
    dump_svmlight_file(X, y, path, zero_based=False)


def train(y, flags):
    dump(X, y, "train")
    subprocess.run(["svm-train", "-q", *flags.split(), "train", "model"], check=True)


def svm_predict(rows=NEW):
    dump(rows, np.zeros(len(rows)), "new")
    subprocess.run(["svm-predict", "-q", "new", "model", "out"], check=True)
    return np.loadtxt("out")


@EACH
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed"])
@pytest.mark.parametrize("library", [estimators, peers], ids=["ours", "peer"])
def test_a_model_comes_back(name, y, flags, options, kernel, library):
    rows, new = (X @ X.T + 1, NEW @ X.T + 1) if kernel == "precomputed" else (X, NEW)
    model = getattr(library, name)(kernel=kernel, gamma=0.3, coef0=1).fit(rows + 0, y)
    again = back(model)
    assert isinstance(again, getattr(estimators, name))
    assert values(again, new) == pytest.approx(values(model, new), abs=1e-9)
    assert again.dual_coef_ == pytest.approx(model.dual_coef_, abs=0)
    lowered = 1 - 1e-12 * (name == "OneClassSVM" and library is estimators)
    assert again.intercept_ == pytest.approx(lowered * model.intercept_, rel=1e-15, abs=0)
    assert not hasattr(again, "solutions_")


@pytest.mark.parametrize(
    "solve",
    [
        lambda: svm.fit(X + 100, TWO),
        lambda: svm.fit(X, TWO, kernel=svm.Polynomial(2, coef0=1)),
        lambda: svm.fit(sparse.csr_array(X), TWO, kernel=svm.Gaussian(gamma=1e-4), C=100),
        lambda: variants.fair(X, TWO, kernel=svm.Gaussian(gamma=1), bound=0).fit(),
        lambda: svm.formulations.svr_dual(X, TARGETS).fit(),
        lambda: estimators.SVC(formulation=variants.signs, decision_function_shape="ovr").fit(
            X, FOUR
        ),
    ],
)
def test_a_solution_or_a_variant_comes_back(solve):
    model = solve()
    assert values(back(model), NEW) == pytest.approx(values(model, NEW), abs=1e-7)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: estimators.SVC().fit(X, TWO.astype(str)), "the labels 2, 5"),
        (lambda: svm.fit(X, TWO / 4), "the labels 0.5"),
        (lambda: estimators.SVC(kernel=svm.Laplacian(1)).fit(X, TWO), "the kernel Laplacian"),
        (lambda: estimators.LinearSVC().fit(X, TWO), "hold a LinearSVC"),
        (lambda: variants.crammer_singer(X, FOUR).solve(), "one function for each class"),
        (lambda: peers.SVC(kernel=np.inner).fit(X, TWO), "the kernel inner"),
        (estimators.SVR, "not fitted"),
    ],
)
def test_what_the_format_cannot_hold_is_named(make, cause, tmp_path):
    with pytest.raises(svm.InputError, match=cause):
        svm.write_libsvm_model(make(), "model")
    assert not (tmp_path / "model").exists()


def test_every_truncation_and_any_foreign_file_is_refused_in_one_line(tmp_path):
    svm.write_libsvm_model(estimators.SVC().fit(X[:9, :2], FOUR[:9]), "model")
    text = (tmp_path / "model").read_bytes()
    foreign = [b"solver_type L2R_LR\nw\n1\n", b"1 1:0.5\n", pickle.dumps(X), b"a,b\n1,2\n"]
    damaged = [
        text.replace(*pair) for pair in [(b"rho", b"rho 1"), (b"rbf", b"wave"), (b" 2:", b" x:")]
    ]
    for content in [text[:k] for k in range(len(text))] + foreign + damaged:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(svm.InputError, match=r"^bad: [^\n]+$"):
            svm.read_libsvm_model("bad")


@pytest.mark.libsvm
@EACH
@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -r 1", "-t 2", "-t 3 -g 0.01"])
def test_we_predict_as_svm_predict_does_with_its_model(name, y, flags, options, kernel):
    train(y, f"{flags} {kernel}")
    model, theirs = svm.read_libsvm_model("model"), svm_predict()
    assert model.predict(NEW) == pytest.approx(theirs, abs=1e-9)
    svm.write_libsvm_model(model, "model")
    assert svm_predict() == pytest.approx(theirs, abs=1e-9)


@pytest.mark.libsvm
@EACH
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_svm_predict_reads_our_model(name, y, flags, options, kernel):
    model = getattr(estimators, name)(kernel=kernel, coef0=1).fit(X, y)
    if name == "SVC" and len(model.classes_) == 2:
        model = model.solutions_[0]
    svm.write_libsvm_model(model, "model")
    assert svm_predict() == pytest.approx(model.predict(NEW), abs=1e-8)


@pytest.mark.libsvm
@EACH
def test_the_command_judges_what_svm_train_wrote(name, y, flags, options, capsys):
    command = ["certify", "train", "--model", "model", "--json", *options]
    train(y, f"{flags} -e 1e-9")
    assert main([*command, "--rtol", "1e-5"]) == 0
    assert json.loads(capsys.readouterr().out)["n_rows"] == len(X)
    train(y, f"{flags} -e 0.5")
    assert main([*command, "--rtol", "1e-5"]) == 1
    dump(X * 1.0001, y, "train")
    assert main(command) == 2
    assert "not rows of the data" in "".join(capsys.readouterr())


@pytest.mark.libsvm
@pytest.mark.parametrize("nu", [0.05, 0.47])
@pytest.mark.parametrize(
    "fit",
    [
        lambda rows, nu: estimators.OneClassSVM(nu=nu, gamma=2).fit(rows),
        lambda rows, nu: estimators.OneClassSVM(nu=nu).fit(sparse.csr_array(rows)),
        lambda rows, nu: estimators.OneClassSVM(nu=nu, kernel="linear").fit(rows),
        lambda rows, nu: estimators.OneClassSVM(nu=nu, kernel="poly", coef0=1).fit(rows),
        lambda rows, nu: estimators.OneClassSVM(nu=nu, gamma=0).fit(rows),
        lambda rows, nu: svm.formulations.one_class_dual(rows, nu=nu).fit(),
        lambda rows, nu: back(estimators.OneClassSVM().fit(NEW)).set_params(nu=nu).fit(rows),
    ],
)
def test_the_boundary_of_one_class_stays_with_the_inliers(fit, nu, tmp_path):
    rows = X + 3
    model = fit(rows, nu)
    assert (model.decision_function(rows) == 0).any()
    again, text = back(model), (tmp_path / "model").read_text()
    assert svm_predict(rows).tolist() == model.predict(rows).tolist()
    assert again.predict(rows).tolist() == model.predict(rows).tolist()
    back(again)
    assert (tmp_path / "model").read_text() == text


@pytest.mark.libsvm
def test_a_one_class_file_has_the_boundary_of_svm_predict(tmp_path):
    header = "svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 2\nSV\n"
    (tmp_path / "model").write_text(header + "1 1:1\n")
    rows = 2 + np.array([[-1e-13], [0], [1e-13]])
    found = svm.read_libsvm_model("model").predict(rows)
    assert found.tolist() == svm_predict(rows).tolist() == [-1, -1, 1]


def test_the_rho_of_scikit_learn_is_written_unchanged():
    model = peers.OneClassSVM().fit(X)
    assert back(model).offset_ == model.offset_
