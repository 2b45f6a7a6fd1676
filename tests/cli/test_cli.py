"""The command, run in this process."""

import io
import json
import math
import sys
import time

import numpy as np
import pytest

from svm_cvx import Gaussian, Laplacian, Polynomial, kernel_dual, testing
from svm_cvx.cli import main, solvers

# By hand: w = (½, 1), b = −1, α = (⅝, 0, ⅛, ½, 0), and the objective is ⅝.
TRIANGLE = "Five points\n\nu,v,side\n0,0,left\n-1,-2,left\n4,0,right\n0,2,right\n3,3,right\n"
X, Y = [[0, 0], [-1, -2], [4, 0], [0, 2], [3, 3]], [0, 0, 1, 1, 1]
FILES = {
    "triangle.csv": TRIANGLE,
    "three.csv": TRIANGLE + "9,9,Top\n",
    "xor.csv": "0,0,a\n2,2,a\n0,2,b\n2,0,b\n",
    "wide": "-1\n-1 2:-1 900:-2\n1 2:4\n1 900:2\n1 2:3 900:3\n",
    "alpha": "0.625\n0\n0.125\n0.5\n0\n",
    "w": "0.5 1",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(command, *paths):
        status = main([*command.split(), *map(str, paths)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def run_json(run):
    def run_json(command, *paths):
        status, out, err = run(f"{command} --json", *paths)
        assert err == ""
        found = json.loads(out, parse_constant=pytest.fail)
        assert status == (0 if found["ok"] else 1)
        return found

    return run_json


def test_without_a_file_three_real_problems_are_checked(run, run_json):
    status, out, _ = run("check")
    assert (status, out.count("the optima agree")) == (0, 3)
    found = run_json("check")
    kinds = [(check["C"], check["kernel"]["name"], check["ok"]) for check in found["checks"]]
    assert kinds == [(None, "linear", True), (1, "linear", True), (10, "gaussian", True)]
    assert found["primal"] == pytest.approx(20 / 17)


def test_without_a_file_the_options_still_count(run_json):
    (check,) = run_json("check --kernel rbf --sigma 2 --C 3")["checks"]
    assert (check["C"], check["kernel"]["gamma"]) == (3, 1 / 8)


@pytest.mark.parametrize("method", ["formulations", "fit"])
def test_json_holds_the_answer(run_json, method):
    found = run_json(f"check triangle.csv --C inf --method {method}")
    assert (found["ok"], found["method"], found["classes"]) == (True, method, ["left", "right"])
    assert found["dual"] <= 0.625 <= found["primal"]
    assert 0 <= found["gap"] < 1e-9
    assert [*found["w"], found["b"], found["n_support"]] == pytest.approx([0.5, 1, -1, 3])


@pytest.mark.parametrize(
    ("options", "kernel"),
    [
        ("--kernel gaussian", Gaussian(gamma=0.5)),
        ("--kernel Laplacian --gamma 0.1", Laplacian(0.1)),
        ("--kernel poly --degree 2 --coef0 1", Polynomial(2, coef0=1)),
    ],
)
def test_kernel_options(run_json, options, kernel):
    expected = kernel_dual(X, Y, kernel=kernel).solve().objective
    assert run_json(f"check triangle.csv {options}")["primal"] == pytest.approx(expected)


def test_standardising_removes_the_units(run_json, folder):
    rows = [f"{u * 1e200},{v + 1000},7,{label}\n" for (u, v), label in zip(X, Y, strict=True)]
    (folder / "units.csv").write_text("".join(rows))
    w = kernel_dual((X - np.mean(X, axis=0)) / np.std(X, axis=0), Y).solve().w
    assert run_json("check units.csv --standardize")["w"] == pytest.approx([*w, 0])


def test_features_that_no_row_has_keep_their_place_in_w(run_json, folder):
    w = np.array(run_json("check wide")["w"])
    assert (len(w), *np.flatnonzero(w)) == (900, 1, 899)
    assert w[[1, 899]] == pytest.approx([0.5, 1])
    np.savetxt(folder / "w", [*w, 0])
    assert run_json("certify wide --w w")["ok"]
    w[500] = 0.3
    np.savetxt(folder / "w", w)
    assert run_json("certify wide --w w")["primal"] == pytest.approx(0.625 + 0.3**2 / 2)


@pytest.mark.parametrize("method", ["formulations", "fit"])
def test_no_hard_margin_is_an_answer_with_a_proof(run, run_json, folder, method):
    found = run_json(f"check xor.csv --C inf --method {method}")
    assert (found["ok"], found["primal"], found["b"]) == (False, None, None)
    assert found["overlap"]["point"] == pytest.approx([1, 1])
    status, out, err = run(f"check xor.csv --C inf --method {method} --plot a.png")
    assert (status, "meet at (1, 1)" in out, "not written" in err) == (1, True, True)
    assert not (folder / "a.png").exists()


@pytest.mark.parametrize("method", ["formulations", "fit"])
def test_an_unproved_answer_exits_1(run_json, method):
    found = run_json(f"check triangle.csv --rtol 1e-30 --method {method}")
    assert (found["ok"], found["primal"]) == (False, pytest.approx(0.625))


def test_a_large_file_goes_to_fit_and_says_so(run, run_json, monkeypatch):
    assert run_json("check triangle.csv")["method"] == "formulations"
    monkeypatch.setattr(solvers, "_QUICK_ENTRIES", 4)
    status, out, _ = run("check triangle.csv")
    assert (status, "using fit" in out, "Cross-check" in out) == (0, True, False)
    for option in ("--method formulations", "--solver scs"):
        assert run_json(f"check triangle.csv {option}")["method"] == "formulations"


@pytest.mark.parametrize(("file", "label"), [("triangle.csv", "v"), ("wide", "α")])
def test_the_figure_suits_the_number_of_features(run, folder, file, label):
    assert run(f"check {file} --plot a.svg")[0] == 0
    assert f"<!-- {label} -->" in (folder / "a.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "required"),
        ("check absent.csv", "absent.csv: cannot be read"),
        ("check .", "cannot be read"),
        ("check three.csv", "'Top', is first on line 9); two are needed. Pick two with --classes"),
        ("check three.csv --classes left", "two different labels"),
        ("check three.csv --classes left LEFT", "one class"),
        ("check wide --label 2", "LIBSVM text"),
        ("check --label kind", "no FILE"),
        ("check triangle.csv --C 0", "--C is 0"),
        ("check triangle.csv --C nan", "--C is nan"),
        ("check triangle.csv --gamma 1", "linear kernel has no --gamma"),
        ("check triangle.csv --kernel rbf --gamma 1 --sigma 1", "not both"),
        ("check triangle.csv --kernel rbf --gamma 0", "positive"),
        ("check triangle.csv --kernel poly --coef0 -1e1", "not positive semidefinite"),
        ("check triangle.csv --solver none", "installed"),
        ("check triangle.csv --solver scs --method fit", "uses none"),
        ("check triangle.csv --plot absent/a.png", "no folder absent"),
        ("check triangle.csv --plot triangle.csv", ".png"),
        ("certify triangle.csv", "--alpha FILE"),
        ("certify triangle.csv --alpha w", "w: found 2 numbers for 5 rows"),
        ("certify triangle.csv --w alpha", "alpha: found 5 numbers for 2 features"),
        ("certify triangle.csv --w w --b one", "neither a number"),
        ("certify triangle.csv --w w --b w", "b is one"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(run, command, message):
    status, _, err = run(command)
    assert (status, err.count("\n")) == (2, 1)
    assert message in err


@pytest.mark.parametrize("classes", ["-1 1", "-1,+1"])
def test_a_negative_label_is_not_an_option(run_json, classes):
    assert run_json(f"check wide --classes {classes}")["classes"] == [-1, 1]


@pytest.mark.parametrize("answer", ["--alpha alpha", "--w w --b -1e0", "--alpha alpha --w w"])
def test_certify_accepts_the_optimum(run_json, answer):
    found = run_json(f"certify triangle.csv {answer}")
    assert (found["ok"], found["dual"]) == (True, pytest.approx(0.625))


def test_certify_reads_what_check_prints(run, folder):
    (folder / "out").write_text(run("check triangle.csv --json")[1])
    assert run("certify triangle.csv --alpha out --w out --b out")[0] == 0


def test_certify_names_the_condition_and_the_line(run, run_json):
    found = run_json("certify triangle.csv --alpha alpha --C 0.6")
    assert (found["ok"], found["worst_rows"]["box"], found["worst_lines"]["box"]) == (
        False,
        [0],
        [4],
    )
    status, out, _ = run("certify triangle.csv --alpha alpha --C 0.6")
    assert (status, "box: line 4 of triangle.csv" in out) == (1, True)
    assert "b has the wrong sign" in run("certify triangle.csv --w w --b 1")[1]


def test_cases_are_those_of_the_testing_kit(run):
    printed = json.loads(run("cases")[1], parse_constant=pytest.fail)
    expected = [(case.name, case.C, case.expect) for case in testing.cases()]
    assert [(c["name"], c["C"] or math.inf, c["expect"]) for c in printed] == expected


@pytest.mark.parametrize(("error", "status"), [(BrokenPipeError, 141), (KeyboardInterrupt, 130)])
def test_a_closed_pipe_or_ctrl_c_ends_it_quietly(capsys, monkeypatch, error, status):
    class Failing(io.StringIO):
        def write(self, text):
            raise error

    monkeypatch.setattr(sys, "stdout", Failing())
    assert (main(["check", "triangle.csv"]), capsys.readouterr().err) == (status, "")


def test_a_long_solve_shows_progress_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    for _ in solvers._with_progress([kernel_dual(X, Y)]):
        deadline = time.monotonic() + 10
        while not terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.05)
    assert "kernel_dual" in terminal.getvalue()


def test_heart_scale_gives_the_published_objective(run_json, public_data):
    found = run_json("check --kernel gaussian", public_data / "heart_scale")
    assert (found["ok"], found["n_support"]) == (True, 132)
    assert found["primal"] == pytest.approx(100.877286, rel=1e-6)


def test_sonar_has_a_hard_margin(run_json, public_data):
    assert run_json("check --C inf", public_data / "sonar_scale")["ok"]


@pytest.mark.sampled(0)
def test_a9a_is_cross_checked(run_json, public_data):
    found = run_json("check", public_data / "a9a.xz")
    assert (found["ok"], found["method"], found["n_rows"]) == (True, "formulations", 32561)


def test_penguins_as_published(run_json, public_data):
    options = "--label species --classes Adelie Gentoo --columns 3-6 --drop-incomplete"
    found = run_json(f"check {options} --standardize", public_data / "penguins.csv")
    assert (found["ok"], found["n_rows"], found["n_features"]) == (True, 274, 4)
