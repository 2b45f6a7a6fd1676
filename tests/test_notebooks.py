"""The notebooks as committed, and as they run today."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest

pytestmark = pytest.mark.notebooks

FOLDER = Path(__file__).parents[1] / "notebooks"
every_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)
LOCAL_PATH = re.compile(
    r"(?<![\w<.])/(home|Users|root|tmp|usr|var|opt|work)/|site-packages|\w:\\\\"
)


def is_check(cell):
    return cell.cell_type == "code" and cell.source.startswith("answer = ")


def answered(path):
    """Return the notebook with each check run a second time, on its folded solution's answer."""
    notebook = nbformat.read(path, as_version=4)
    cells = notebook.cells[:1]
    for before, cell in pairwise(notebook.cells):
        if is_check(before):
            (answer,) = re.findall(r"(?s)^<details>.*```python\n(.*?)```", cell.source)
            check = before.source.partition("\n")[2]
            cells.append(nbformat.v4.new_code_cell(answer + check, metadata={"tags": ["solved"]}))
        cells.append(cell)
    notebook.cells = cells
    return notebook


def verdict(cell):
    (output,) = cell.outputs
    return (output.get("text") or output.data["text/plain"]).lower()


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
    solved = [cell for cell in cells if cell.metadata.get("tags") == ["solved"]]
    unsolved = [cell for cell in cells if is_check(cell) and cell not in solved]
    exercises = sum(len(re.findall(r"(?m)^\*\*\d\.\*\*", cell.source)) for cell in cells)
    assert len(solved) == len(unsolved) == exercises >= 3
    for cell in unsolved:
        assert "not right yet" in verdict(cell), cell.source
    for cell in solved:
        assert "right" in verdict(cell), cell.source
        assert "not right" not in verdict(cell), cell.source
