"""Output stays readable on a console that lacks a character."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import svm_cvx as svm
from svm_cvx.core.console import SPELL_OUT


@pytest.mark.parametrize(
    ("text", "encoding", "plain"),
    [
        ("0 ≤ αᵢ ≤ Cᵢ, −1", "ascii", "0 <= alpha_i <= C_i, -1"),
        ("Σαᵢyᵢ = 0", "cp1252", "sum alpha_i y_i = 0"),
        ("½‖w‖² − wᵀx", "ascii", "1/2||w||^2 - w^T x"),
        ("café, ν, 猫", "latin-1", "café, nu, \\u732b"),
    ],
)
def test_only_what_is_lacking_is_spelt_out(text, encoding, plain):
    assert text.encode(encoding, SPELL_OUT).decode(encoding) == plain


def test_every_symbol_in_our_reports_and_errors_has_a_spelling():
    package, texts = Path(svm.__file__).parent, set()
    for path in package.rglob("*.py"):
        if not {"plot", "latex"} & set(path.relative_to(package).parts):
            nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts |= {
                str(n.value) for n in nodes if type(n) is ast.Constant and n not in docstrings
            }
    symbols = {c for c in "".join(texts) if c.isprintable() and not c.isascii()}
    assert "α" in symbols
    assert not [c for c in symbols if b"\\" in c.encode("ascii", SPELL_OUT)]


def test_the_command_in_cp1252(tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n0,μ\n1,μ\n3,ω\n", "utf-8")
    line, env = [sys.executable, "-m", "svm_cvx", "check"], {"PYTHONIOENCODING": "cp1252"}
    run = subprocess.run([*line, tmp_path / "data.csv"], capture_output=True, env=os.environ | env)
    assert b"mu (2) as -1, omega (1) as +1" in run.stdout
    assert b"?" not in run.stdout
