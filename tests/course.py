"""The notebooks' exercises, read without running a notebook."""

import re
from itertools import pairwise
from pathlib import Path

import nbformat

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def is_check(cell):
    return cell.cell_type == "code" and cell.source.startswith("answer = ")


def solution_code(cell):
    (code,) = re.findall(r"(?s)^<details>.*```python\n(.*?)```", cell.source)
    return code


def cells(number):
    (path,) = FOLDER.glob(f"{number}_*.ipynb")
    return nbformat.read(path, as_version=4).cells


def exercises():
    """Return the check's cell and the solution's code of each exercise, by a name such as "3.1"."""
    found = {}
    for number in range(1, len(NOTEBOOKS) + 1):
        pairs = [(cell, after) for cell, after in pairwise(cells(number)) if is_check(cell)]
        for k, (check, solution) in enumerate(pairs, start=1):
            found[f"{number}.{k}"] = check.source, solution_code(solution)
    return found
