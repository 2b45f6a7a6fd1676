"""The notebooks as committed, and as they run today."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import nbformat
import pytest
from course import FOLDER, NOTEBOOKS, is_check, solution_code

pytestmark = pytest.mark.notebooks

every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
LOCAL_PATH = re.compile(
    r"(?<![\w<.])/(home|Users|root|tmp|usr|var|opt|work)/|site-packages|\w:\\\\"
)


def answered(path):
    """Return the notebook with two more cells after each check, which assert its verdicts.

    The first has the notebook's wrong answer, and the second that of the folded solution.
    """
    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells[:1]
    for before, cell in pairwise(notebook.cells):
        if is_check(before):
            check = before.source.rpartition("\n")[2]
            for source in f"assert not {check}", f"{solution_code(cell)}assert {check}":
                cells.append(nbformat.v4.new_code_cell(source, metadata={"tags": ["graded"]}))
        cells.append(cell)
    notebook.cells = cells
    return notebook


@pytest.fixture(scope="module")
def runs(request, tmp_path_factory):
    """Start answered copies of the selected notebooks, two at a time."""
    folder = tmp_path_factory.mktemp("notebooks")

    def executed(path):
        nbformat.write(answered(path), copy := folder / path.name)
        subprocess.run([sys.executable, FOLDER / "execute.py", copy], check=True)
        return nbformat.read(copy, as_version=4)

    wanted = [item for item in request.session.items if "runs" in getattr(item, "fixturenames", ())]
    with ThreadPoolExecutor(2) as pool:
        paths = [item.callspec.params["path"] for item in wanted]
        yield {path: pool.submit(executed, path) for path in paths}


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def assert_clean(notebook):
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr", output.text
        words = [value for kind, value in output.get("data", {}).items() if kind != "image/png"]
        shown = f"{output.get('text', '')} {words}"
        assert "Warning" not in shown
        assert not LOCAL_PATH.search(shown)
        assert not re.search(r"(var|param)_?{?\d{2}", shown), "a name of CVXPY's own"


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@every_notebook
def test_it_reads_on_a_repository_page(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 1_000_000
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not any(re.search(r"\._[a-z]", cell.source) for cell in code), "a private name"
    assert any(
        cell.source.startswith("## Exercises") or "\n## Exercises" in cell.source
        for cell in notebook.cells
    )
    assert figures(notebook)
    assert_clean(notebook)


@every_notebook
def test_it_runs(path, runs):
    fresh = runs[path].result()
    assert_clean(fresh)
    assert figures(fresh) == figures(nbformat.read(path, as_version=4))


@every_notebook
def test_each_exercise_fails_a_wrong_answer_and_passes_its_solution(path, runs):
    cells = runs[path].result().cells
    graded = [cell for cell in cells if cell.metadata.get("tags") == ["graded"]]
    exercises = sum(len(re.findall(r"(?m)^\*\*\d\.\*\*", cell.source)) for cell in cells)
    assert len(graded) == 2 * exercises >= 6
    assert all(cell.execution_count and not cell.outputs for cell in graded)
