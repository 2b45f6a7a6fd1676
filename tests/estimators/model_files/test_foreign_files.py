"""Model files as other programs write them: index 0, one label, probabilities, and LIBLINEAR's."""

import gzip
import pickle
import subprocess
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm as peers
from sklearn.datasets import dump_svmlight_file, make_blobs

import svm_cvx as svm
from svm_cvx import estimators
from svm_cvx.cli import main

X, CLUSTER = make_blobs(100, 4, centers=4, cluster_std=6, random_state=0)
X = X / 7
FOUR, TARGETS = np.array([7, -2, 3, 0])[CLUSTER], np.sin(X[:, 0]) + X[:, 1]
# The first label in a file is its first class, so these two give both orders.
TWO, OWT = np.where(CLUSTER % 2, 5, 2), np.where(CLUSTER % 2, 2, 5)
NEW = np.random.default_rng(0).normal(0, 1.5, size=(300, 6))  # wider than X
NEW[:3] = 0  # where a model without a bias has f = 0, and every class ties

LIBLINEAR = "solver_type L2R_L2LOSS_SVC_DUAL\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias 2\nw\n"
LIBLINEAR += "0.5 \n0.25 \n-0.5 \n"
FROM_ZERO = "svm_type c_svc\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 1.88\nlabel 1 -1\n"
FROM_ZERO += "nr_sv 1 1\nSV\n0.32 0:3 1:2 \n-0.32 0:1 1:0.5 \n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **options):
    Path("model").write_text(text, "utf-8", newline="")
    return pickle.loads(pickle.dumps(svm.read_libsvm_model("model", **options)))


def train(program, rows, y, flags, zero_based=False):
    dump_svmlight_file(rows, y, "train", zero_based=zero_based)
    subprocess.run([f"{program}-train", "-q", *flags.split(), "train", "model"], check=True)


def predict(program, *flags, rows=NEW, zero_based=False):
    dump_svmlight_file(rows, np.zeros(len(rows)), "new", zero_based=zero_based)
    subprocess.run([f"{program}-predict", "-q", *flags, "new", "model", "out"], check=True)
    return np.loadtxt("out", skiprows=len(flags) // 2)


def probabilities():
    """Return those of svm-predict, in the order of the sorted labels."""
    table = predict("svm", "-b", "1", rows=NEW[:, :4])[:, 1:]
    labels = Path("out").read_text().splitlines()[0].split()[1:]
    return table[:, np.argsort(np.array(labels, int))]


def certify(*options):
    return main(["certify", "train", "--model", "model", "--rtol", "1e-4", *options])


def test_features_that_start_at_zero_are_read_and_written_back():
    model = read(FROM_ZERO)
    assert model.decision_function([[3, 2], [1, 0.5]]) == pytest.approx([1, -1])
    svm.write_libsvm_model(model, "again")
    assert "0.32 0:3.0 1:2.0" in Path("again").read_text()
    svm.write_libsvm_model(model, "again", zero_based=False)
    assert "0.32 1:3.0 2:2.0" in Path("again").read_text()
    with pytest.raises(svm.InputError, match="index 0"):
        read(FROM_ZERO, zero_based=False)


@pytest.mark.libsvm
@pytest.mark.parametrize("first_column", [1, 0], ids=["used", "all zero"])
@pytest.mark.parametrize(
    ("y", "flags"), [(TWO, "-t 0"), (FOUR, "-t 2"), (TWO, "-s 2"), (TARGETS, "-s 3 -t 1")]
)
def test_data_that_counts_from_zero(y, flags, first_column):
    rows = X * [first_column, 1, 1, 1]
    train("svm", rows, y, f"{flags} -e 1e-9", zero_based=True)
    model = svm.read_libsvm_model("model", zero_based=None if first_column else True)
    expected = predict("svm", zero_based=True)
    assert model.predict(NEW) == pytest.approx(expected, abs=1e-9)
    assert certify() == 0
    pd.DataFrame(rows).assign(y=y).add_prefix("x").to_csv("train", index=False)
    assert certify() == 0
    assert certify("--nu" if flags == "-s 2" else "--C", "0.3") == 1
    svm.write_libsvm_model(model, "model")
    assert predict("svm", zero_based=True) == pytest.approx(expected, abs=1e-9)
    assert svm.read_libsvm_model("model").predict(NEW) == pytest.approx(expected, abs=1e-9)


@pytest.mark.libsvm
@pytest.mark.parametrize(
    ("program", "flags"), [("svm", "-t 0"), ("svm", "-b 1"), ("liblinear", "-B 1")]
)
def test_a_model_with_one_label(program, flags, capsys):
    train(program, X, np.full(len(X), 4), flags)
    model = svm.read_libsvm_model("model")
    assert model.predict(NEW).tolist() == predict(program).tolist() == [4] * len(NEW)
    assert certify() == 2
    assert "the one label 4" in capsys.readouterr().err
    if flags == "-b 1":
        assert (model.predict_proba(NEW) == 1).all()
    if program == "svm":
        svm.write_libsvm_model(model, "model")
        assert (predict("svm") == 4).all()


@pytest.mark.libsvm
@pytest.mark.parametrize(
    "flags", ["-t 2", "-t 1 -d 0", "-s 2 -t 3 -r 0.5", "-s 3 -t 1", "-s 3 -p 9"]
)
def test_a_model_that_is_constant(flags):
    train("svm", X, TWO, f"{flags} -g 0.5")
    model = read(Path("model").read_text().replace("gamma 0.5", "gamma 0"))  # as the C API allows
    assert model.predict(NEW) == pytest.approx(predict("svm"))


@pytest.mark.libsvm
@pytest.mark.parametrize("y", [TWO, OWT, FOUR], ids=["two", "turned", "four"])
def test_probabilities_go_both_ways(y):
    train("svm", X, y, "-b 1")
    model, expected = svm.read_libsvm_model("model"), probabilities()
    assert model.predict_proba(NEW[:, :4]) == pytest.approx(
        expected, rel=1e-5
    )  # it prints 6 digits
    svm.write_libsvm_model(model, "model")
    assert probabilities() == pytest.approx(expected, rel=1e-5)
    ours = estimators.SVC(probability=True).fit(X, y)
    svm.write_libsvm_model(ours, "model")
    assert ours.predict_proba(NEW[:, :4]) == pytest.approx(probabilities(), rel=1e-5)


@pytest.mark.libsvm
def test_the_error_scale_of_a_regression_is_written_back():
    train("svm", X, TARGETS, "-s 3 -b 1")
    model = svm.read_libsvm_model("model")
    svm.write_libsvm_model(model, "again")
    assert f"probA {model.probA_[0]}\n" in Path("again").read_text()
    assert model.probA_[0] > 0
    assert not hasattr(model.fit(X, TARGETS), "probA_")


@pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")
@pytest.mark.parametrize("y", [TWO, FOUR], ids=["two", "four"])
def test_the_probabilities_of_scikit_learn_are_written(y):
    theirs = peers.SVC(probability=True, random_state=0).fit(X, y)
    svm.write_libsvm_model(theirs, "model")
    found = svm.read_libsvm_model("model").predict_proba(X)
    # Its LIBSVM is older, and comes near the sigmoid of two classes by iteration.
    assert found == pytest.approx(theirs.predict_proba(X), abs=0.01 if y is TWO else 1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize(
    ("name", "y", "kernel"), [("SVC", FOUR, "rbf"), ("NuSVC", TWO, "poly"), ("SVR", TARGETS, "rbf")]
)
def test_the_default_gamma_of_scikit_learn_is_written(name, y, kernel, form):
    rows = form(X).add_prefix("x") if form is pd.DataFrame else form(X)
    theirs = getattr(peers, name)(kernel=kernel).fit(rows, y)
    svm.write_libsvm_model(theirs, "model")
    ours = svm.read_libsvm_model("model")
    assert ours.gamma == pytest.approx(1 / (4 * X.var()))
    assert ours.predict(X) == pytest.approx(theirs.predict(rows))


def test_a_private_gamma_that_the_model_does_not_confirm_is_refused():
    class Changed(peers.SVC):
        def decision_function(self, X):
            return super().decision_function(1.001 * X)

    with pytest.raises(svm.InputError, match="gamma='scale'"):
        svm.write_libsvm_model(Changed().fit(X, TWO), "model")


def test_a_liblinear_model():
    model = read(LIBLINEAR)
    assert isinstance(model, estimators.LinearSVC)
    assert model.decision_function([[4, 4], [0, 0]]).tolist() == [2, -1]
    assert model.decision_function(sparse.csr_array([[4.0]])).tolist() == [1]
    with pytest.raises(svm.InputError, match="needs at least 2"):
        model.predict([[4]])
    assert model.fit(X, FOUR).score(X, FOUR) == estimators.LinearSVC(intercept_scaling=2).fit(
        X, FOUR
    ).score(X, FOUR)


def test_a_one_class_model_of_liblinear():
    rows = X + 3
    w, b = (solution := svm.formulations.one_class_dual(rows, nu=0.2).fit()).w, solution.b
    header = f"solver_type ONECLASS_SVM\nnr_class 2\nnr_feature 4\nbias -1\nrho {-b}\nw\n"
    model = read(header + "".join(f"{weight}\n" for weight in w))
    assert model.decision_function(X) == pytest.approx(X @ w + b)
    dump_svmlight_file(rows, TWO, "train", zero_based=False)
    assert (certify("--nu", "0.2"), certify()) == (0, 1)


@pytest.mark.libsvm
@pytest.mark.parametrize("bias", [-1, 0, 2.5])
@pytest.mark.parametrize(
    ("solver", "y"),
    [(s, y) for s in (1, 4) for y in (TWO, OWT, FOUR)]
    + [(2, FOUR), (3, OWT), (5, TWO), (11, TARGETS), (12, TARGETS), (13, TARGETS)],
)
def test_we_predict_and_certify_what_liblinear_trained(solver, y, bias):
    train("liblinear", X, y, f"-s {solver} -B {bias} -c 0.2 -e 1e-7")
    assert svm.read_libsvm_model("model").predict(NEW) == pytest.approx(predict("liblinear"))
    assert certify("--C", "0.2") == 0
    if bias > 0:
        assert certify() == 1
        dump_svmlight_file(X[:, :3], y, "train", zero_based=False)
        assert certify() == 2


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("L2R_L2LOSS_SVC_DUAL", "L2R_LR", "logistic regression"),
        ("L2R_L2LOSS_SVC_DUAL", "NEW", "must be one of"),
        ("bias 2", "bias -1", "goes on too long"),
        ("nr_feature 2", "nr_feature 2000000000", "cut short"),
        ("0.25", "0,25", "line 8"),
        ("0.25", "nan", "line 8"),
        ("0.25", "0.25 1", "line 8"),
        ("label 1 -1", "label 1 1", "different whole number"),
        ("w\n", "bias 1\nw\n", "bias a second time"),
    ],
)
def test_a_damaged_liblinear_model_is_refused(right, wrong, cause):
    with pytest.raises(svm.InputError, match=cause):
        read(LIBLINEAR.replace(right, wrong))


@pytest.mark.parametrize("text", [LIBLINEAR, FROM_ZERO], ids=["liblinear", "libsvm"])
def test_a_model_as_an_editor_saves_it_is_read_and_any_truncation_is_not(text):
    expected = read(text).decision_function(NEW)
    for saved in "\ufeff" + text.replace("\n", "\r\n"), f"\n{text}\n\n".replace(" ", " \t"):
        assert (read(saved).decision_function(NEW) == expected).all()
    for end in range(len(text)):
        with pytest.raises(svm.InputError):
            read(text[:end])


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("model", pickle.dumps(peers.SVC()), "a Python pickle"),
        ("model.gz", gzip.compress(pickle.dumps(1, protocol=2), mtime=0), "a Python pickle"),
        ("model", b"\x93NUMPY\x01\x00", "a NumPy array"),
        ("model", bytes(range(256)), "binary"),
    ],
    ids=["pickle", "packed", "array", "other"],
)
def test_a_binary_file_is_called_what_it_is(name, content, kind):
    Path(name).write_bytes(content)
    for reader in [svm.read_libsvm_model] + [svm.datasets.read_file] * (kind != "binary"):
        with pytest.raises(svm.InputError, match=f"the file is {kind}") as caught:
            reader(name)
        assert "encod" not in str(caught.value)


@pytest.mark.parametrize("value", [X[:, 0], [0.5, 1.0], {"alpha": [1]}, (X, TWO), peers.SVC()])
def test_no_pickle_gets_advice_about_encodings(value, capsys):
    dump_svmlight_file(X, TWO, "train")
    methods = [("zlib", level) for level in (1, 3, 6, 9)] + ["gzip", "bz2", "xz", "lzma"]
    for how in [*range(6), *methods]:
        if isinstance(how, int):
            Path("saved").write_bytes(pickle.dumps(value, protocol=how))
        else:
            joblib.dump(value, "saved", how)
        kind = "a Python pickle" if isinstance(how, int) else "compressed data"
        for command in "check saved", "certify train --alpha saved", "certify train --model saved":
            assert main(command.split()) == 2
            message = capsys.readouterr().err
            assert f"saved: the file is {kind}" in message, how
            assert "encod" not in message


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("start", ["x^2", "class", "BZh", "(l)"])
def test_text_that_starts_like_a_binary_file_gets_advice_about_encodings(start, encoding):
    Path("table").write_text(f"{start},größe\n1,a\n2,b\n", encoding)
    with pytest.raises(svm.InputError, match="Name its encoding"):
        svm.datasets.read_file("table")


def test_an_unknown_binary_format_gets_no_advice_about_encodings():
    Path("picture").write_bytes(b"\x89PNG" + np.random.default_rng(0).bytes(500))
    with pytest.raises(svm.InputError, match="is binary, not text"):
        svm.datasets.read_file("picture")
