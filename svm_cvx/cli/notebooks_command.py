"""`svm-cvx notebooks`: hand out the course."""

from __future__ import annotations

import json
from pathlib import Path

from svm_cvx.core.errors import InputError

# A wheel has the notebooks beside this file, and a checkout has them at its top.
_PLACES = Path(__file__).parent / "notebooks", Path(__file__).parents[2] / "notebooks"

_SOLUTION = "<details><summary>Solution"  # how the cell of a folded solution starts


def notebooks_command(folder: Path, student: bool) -> None:
    """Copy each notebook into `folder`, unless a file of its name is there."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the notebooks.")
    course = next(place for place in _PLACES if place.is_dir())
    folder.mkdir(parents=True, exist_ok=True)
    for source in sorted(course.glob("*.ipynb"), key=lambda path: int(path.name.split("_")[0])):
        content, target = source.read_bytes(), folder / source.name
        try:
            with target.open("xb") as file:
                file.write(_for_students(content) if student else content)
        except FileExistsError:
            print(f"kept  {target}: it exists already, and is unchanged")
        else:
            print(f"wrote {target}")


def _for_students(content: bytes) -> bytes:
    """Return a notebook without its solutions, and as if it had never been run."""
    notebook = json.loads(content)
    notebook["cells"] = [
        cell | {"outputs": [], "execution_count": None} if cell["cell_type"] == "code" else cell
        for cell in notebook["cells"]
        if not "".join(cell["source"]).startswith(_SOLUTION)
    ]
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode() + b"\n"
