"""The Dask example of the docs, on a cluster of processes on this machine."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PAGE = Path(__file__).parents[2] / "docs" / "estimators.md"

# Makes the example's variant leave a line with the name of the worker that it runs on.
WITNESS = """
def bounded(X, y, C):
    from distributed import get_worker

    try:
        where = f"worker-{get_worker().name}"
    except ValueError:
        where = "client"
    with open("calls", "a") as file:
        print(where, len(y), file=file)
"""


@pytest.mark.cluster
def test_the_example_runs_on_the_workers(tmp_path, capsys):
    (example,) = re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    header = "\ndef bounded(X, y, C):\n"
    assert example.count(header) == 1
    (tmp_path / "example.py").write_text(example.replace(header, WITNESS), "utf-8")
    run = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr

    where, n_rows = np.loadtxt(tmp_path / "calls", str).T
    is_a_folds_pair = n_rows.astype(int) < 100  # a fold trains on 100 rows, of three classes
    assert is_a_folds_pair.sum() == 2 * 3 * 3  # values of C, folds and pairs
    assert set(where[is_a_folds_pair]) <= {"worker-0", "worker-1"}
    # The first call learns that the function takes two classes. The next three are the pairs.
    assert [name.split("-")[0] for name in where[:4]] == ["client", *["worker"] * 3]

    alone = re.sub(
        r"    cluster = .*\n    with .*", "    with joblib.parallel_config('sequential'):", example
    )
    exec(alone, {"__name__": "__main__"})
    assert run.stdout == capsys.readouterr().out
    assert run.stdout.startswith("True")
