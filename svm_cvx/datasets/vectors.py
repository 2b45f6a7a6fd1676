"""Read α, w or b as another program wrote it."""

from __future__ import annotations

import json
import re
from pathlib import Path

import numpy as np

from svm_cvx.arrays import Array
from svm_cvx.datasets.cells import is_missing, is_number, numbers, quoted
from svm_cvx.datasets.delimited import counts_rows, read_table
from svm_cvx.datasets.files import Options, naming
from svm_cvx.datasets.text import read_lines
from svm_cvx.errors import InputError
from svm_cvx.tables import listing

Entries = list[tuple[str, str]]  # each cell, and its place in words


def read_vector(path: Path, name: str, length: int, options: Options) -> Array:
    """Return the numbers in a column, a row, a JSON list, or the column or key called `name`.

    `length` only tells a decimal comma from a separator. The caller checks the count.
    """
    with naming(path):
        lines = read_lines(path, options.encoding)
        entries = _from_json("\n".join(lines), name)
        decimal = "." if entries else None
        entries = entries or _from_text(lines, name, length)
        cells = np.array([cell for cell, _ in entries], dtype=object)
        if options.decimal == "," and decimal is None and any("," in cell for cell in cells):
            decimal = ","
        values = numbers(cells, decimal, ",", lambda k: entries[k][1])
        if not np.isfinite(values).all():
            cell, where = entries[np.isfinite(values).argmin()]
            raise InputError(f"{where} has {quoted(cell)}, not a finite number.")
        return values


def _from_json(text: str, name: str) -> Entries | None:
    try:
        found = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        if re.match(r'\s*\{\s*"', text):
            raise InputError(f"the JSON is broken: {error}.") from None
        return None
    if isinstance(found, dict):
        keys = [key for key in found if key.lower() == name]
        if len(keys) != 1:
            raise InputError(f"needs one key {name!r}; it has {listing(found) or 'none'}.")
        found = found[keys[0]]
    array = np.array(found, dtype=object)
    if not array.size or array.squeeze().ndim > 1:
        raise InputError(f"{name} has shape {array.shape}; it must be one list of numbers.")
    return [(str(value), f"entry {k}") for k, value in enumerate(array.ravel(), start=1)]


def _from_text(lines: list[str], name: str, length: int) -> Entries:
    rows = {k: line.strip() for k, line in enumerate(lines, start=1)}
    rows = {k: row for k, row in rows.items() if row.strip(",;") and not re.match("#(?!N/A)", row)}
    if any("[" in row for row in rows.values()):  # printed by NumPy, Julia or MATLAB
        text = re.fullmatch(r"[^\[]*\[(.*)\][\s;)]*", " ".join(rows.values()))
        if text:
            return _row(re.sub(r"[\[\],]", " ", text[1]), length, "")
    # Only a word is a header. A mistyped first number must not vanish as one.
    body = dict(rows)
    header = ""
    for k, row in rows.items():
        if any(is_number(cell) or is_missing(cell) for cell in _split(row)):
            break
        if not re.match(r"""[\s,;"']*[^\W\d]""", row):
            break
        header = body.pop(k)
    if not body:
        raise InputError("the file holds no numbers.")
    if len(body) == 1 and len(_split(header)) < 2:
        ((k, row),) = body.items()
        return _row(row, length, f"line {k}, ")
    column = [row.rstrip(",;").strip('"') for row in body.values()]
    whole, comma, _ = zip(*(cell.partition(",") for cell in column), strict=True)
    paired = all(comma) and ("," in header or (len(whole) > 2 and counts_rows(list(whole))))
    single = sum(is_number(cell) or len(_split(cell)) == 1 for cell in column) > len(column) / 2
    if single and not paired and not column[0].startswith(",0"):
        return [(cell, f"line {k}") for k, cell in zip(body, column, strict=True)]
    return _from_table(lines, name)


def _split(row: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', row)


def _row(row: str, length: int, line: str) -> Entries:
    cells = re.findall(r'[^\s;"]+', row)
    if len(cells) != length or not all(map(is_number, cells)):  # so commas separate
        cells = _split(row)
    return [(cell, f"{line}entry {k}") for k, cell in enumerate(cells, start=1)]


def _from_table(lines: list[str], name: str) -> Entries:
    # A pandas Series without a name is saved under the header ",0".
    table = read_table(lines, True if lines[0].strip() == ",0" else None)
    width = table.cells.shape[1]
    named = [j for j in range(width) if table.title(j).casefold() == name]
    if not named and width == 2 and counts_rows(table.cells[:, 0]):
        named = [1]
    if len(named) != 1:
        raise InputError(
            f"the file has {width} columns. Give one number on each line, or head one column "
            f"{name!r}."
        )
    return [(cell, table.where(i, named[0])) for i, cell in enumerate(table.cells[:, named[0]])]
