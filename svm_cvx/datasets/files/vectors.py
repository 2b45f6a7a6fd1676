"""Read α, w or b as another program wrote it."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files.cells import is_missing, is_number, numbers, quoted
from svm_cvx.datasets.files.contents import Options, naming
from svm_cvx.datasets.files.table import Table, counts_rows, read_table
from svm_cvx.datasets.files.text import read_lines

Entries = list[tuple[str, str]]  # each cell, and its place in words

# A comment starts with #. A spreadsheet's errors, such as #DIV/0! and #N/A, are cells all the same.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")
_PRINTED = re.compile(r"[^\[{]*\[(.*)\][\s;)]*")  # an array as NumPy or Julia prints it


def read_vector(path: Path, name: str, length: int, options: Options) -> Array:
    """Return the numbers in a column, a row, a JSON list, or the column or key called `name`.

    `length` serves only to read 1,5 as one number or as two. The caller checks the count.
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
        if re.search(r'\{\s*"', text):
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
    rows = {k: row for k, row in rows.items() if row.strip(',;"') and not _COMMENT.match(row)}
    if printed := _PRINTED.fullmatch(" ".join(rows.values())):
        return _row(re.sub(r"[\[\],;]", " ", printed[1]).strip(), length, "")
    header = ""
    for k, row in list(rows.items()):
        if row == ",0":  # how pandas heads a Series without a name
            return _from_table(read_table(lines, header=True), name)
        # A header starts with a letter and has no number, or a mistyped number would pass for one.
        if any(map(_is_value, _split(row))) or not re.match(r"""[\s,;"']*[^\W\d]""", row):
            break
        header = rows.pop(k)
    if not rows:
        raise InputError("the file holds no numbers.")
    has_columns = re.search(r"[,;\t].", header)
    if len(rows) == 1 and not has_columns:
        ((k, row),) = rows.items()
        return _row(row, length, f"line {k}, ")
    column = [row.rstrip(",;").strip('"') for row in rows.values()]
    one_per_line = (
        sum(is_number(cell) or len(_split(cell)) == 1 for cell in column) > len(column) / 2
    )
    # 0,5 then 1,25 then 2,0 are row numbers with values, not decimal commas.
    before, commas, _ = zip(*(cell.partition(",") for cell in column), strict=True)
    numbered = len(column) > 2 and all(commas) and counts_rows(list(before))
    if has_columns or numbered or not one_per_line:
        return _from_table(read_table(lines, header=None), name)
    return [(cell, f"line {k}") for k, cell in zip(rows, column, strict=True)]


def _split(row: str) -> list[str]:
    return re.findall(r'[^\s,;"]+', row)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_missing(cell) or cell.lower() in ("inf", "infinity")


def _row(row: str, length: int, line: str) -> Entries:
    """Split numbers that are all on one line. `line` starts the description of each one's place."""

    def cut(separator: str) -> list[str]:
        text = row.rstrip(",;").replace("\t", " ")
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])

    try:
        cells = cut(";" if ";" in row else " " if "," not in row else ",")
        spaced = cut(" ") if len(cells) == 2 or " " in row or "\t" in row else []
        if (len(spaced) > 1 or len(spaced) == length) and all(map(is_number, spaced)):
            cells = spaced  # any commas are decimal marks
    except csv.Error:
        raise InputError("the numbers have no one separator; put one on each line.") from None
    return [(cell, f"{line}entry {k}") for k, cell in enumerate(cells, start=1)]


def _from_table(table: Table, name: str) -> Entries:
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
