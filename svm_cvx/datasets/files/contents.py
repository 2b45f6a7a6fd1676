"""Read labelled data from LIBSVM text or a delimited table."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array, Indices, Mask, Matrix
from svm_cvx.core.errors import InputError, TooLargeError
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files import selection
from svm_cvx.datasets.files.cells import is_missing, is_number, numbers, quoted
from svm_cvx.datasets.files.libsvm import is_libsvm, read_libsvm
from svm_cvx.datasets.files.table import Table, read_table
from svm_cvx.datasets.files.text import read_lines


@dataclass(frozen=True)
class Options:
    """How to read a file: the keywords of `read_file`."""

    label: selection.Column | None = None
    columns: Sequence[selection.Column] | None = None
    classes: Sequence[object] | None = None
    drop_incomplete: bool = False
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Contents:
    """A file's X and y, each row's line number, and notes on what was inferred or left out."""

    X: Matrix
    y: NDArray[Any]
    lines: Indices
    features: list[str] | None = None  # the columns' titles; this and `label` are None for LIBSVM
    label: str | None = None
    notes: Sequence[str] = ()


def read_file(
    path: str | os.PathLike[str],
    *,
    label: str | int | None = None,
    columns: Sequence[str | int] | None = None,
    classes: Sequence[object] | None = None,
    drop_incomplete: bool = False,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> tuple[Any, NDArray[Any]]:
    r"""Read LIBSVM text or a CSV or TSV table, plain or as .gz, .bz2, .xz or .zip.

    Return X and y. For a table, X is a DataFrame indexed by line number, and otherwise a CSR array.
    Each keyword is an option of `svm-cvx check`, as docs/command-line.md describes it: the `label`
    column, the feature `columns`, the `classes` to keep, and how to parse the file.
    An `InputError` names the line, the column and a remedy, which it spells as that option.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "birds.csv")
    ...     _ = path.write_text("bill;kind\n39,1;Adelie\n46,5;Gentoo\n")
    ...     X, y = read_file(path)
    >>> X["bill"].tolist(), y.tolist()
    ([39.1, 46.5], ['Adelie', 'Gentoo'])
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal is {decimal!r}; it must be '.' or ','.")
    columns, classes = (
        None if given is None else np.atleast_1d(np.array(given, dtype=object)).tolist()
        for given in (columns, classes)
    )
    options = Options(label, columns, classes, drop_incomplete, header, decimal, encoding)
    found = read_contents(Path(path), options)
    if found.features is None:
        return found.X, found.y
    return pd.DataFrame(found.X, pd.Index(found.lines, name="line"), found.features), found.y


def read_contents(path: Path, options: Options) -> Contents:
    """Do `read_file`'s work, and keep the line numbers and the notes."""
    with naming(path):
        lines = read_lines(path, options.encoding)
        if is_libsvm(lines):
            return _from_libsvm(lines, options)
        return _from_table(read_table(lines, options.header), options)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Start the message of any error with the file's name."""
    try:
        yield
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{path}: {error}") from None


def _from_libsvm(lines: list[str], options: Options) -> Contents:
    if options.label is not None or options.header or options.decimal == ",":
        raise InputError(
            "this is LIBSVM text, which has its label first, no header and decimal points. "
            "Leave out --label, --header and --decimal."
        )
    X, y, line_numbers, first = read_libsvm(lines)
    notes = ["Feature indices start at 0."] * (first == 0)
    indices: Sequence[int] = range(X.shape[1])
    if options.columns is not None:
        indices = selection.find_columns(options.columns, None, X.shape[1], first)
        X = X[:, indices]
    entries = X.tocoo()
    bad = ~np.isfinite(entries.data)
    complete = np.isfinite(y) & ~np.isin(np.arange(len(y)), entries.row[bad])

    def describe_missing(row: int) -> str:
        inside = entries.col[bad & (entries.row == row)]
        what = f"feature {indices[inside[0]] + first}" if len(inside) else "the label"
        return f"line {line_numbers[row]}: {what} is not a finite number"

    rows = _rows_of_classes(y, np.isfinite(y), options, notes)
    rows = _complete_rows(rows, complete, line_numbers, describe_missing, options, notes)
    return Contents(X[rows], selection.whole_if_possible(y[rows]), line_numbers[rows], notes=notes)


def _from_table(table: Table, options: Options) -> Contents:
    notes = list(table.notes)
    target, features = selection.label_and_features(table, options.label, options.columns, notes)
    y = selection.text_labels(table.cells[:, target], options.classes, notes)
    labelled = y != ""
    used = [*features, target] if selection.all_numbers(y) else features
    values = numbers(
        table.cells[:, used], options.decimal, table.separator, lambda i, j: table.where(i, used[j])
    )
    y = values[:, -1] if target in used else y
    rows = _rows_of_classes(y, labelled, options, notes)

    def describe_missing(row: int) -> str:
        column = used[np.isfinite(values[row]).argmin()] if labelled[row] else target
        return f"{table.where(row, column)} has a missing value"

    _refuse_text(table, values, rows, used, target, options)
    complete = labelled & np.isfinite(values).all(axis=1)
    rows = _complete_rows(rows, complete, table.lines, describe_missing, options, notes)
    y = selection.whole_if_possible(y[rows]) if target in used else y[rows].astype(str)
    X, names = values[rows, : len(features)], [table.title(j) for j in features]
    return Contents(X, y, table.lines[rows], names, table.title(target), notes)


def _refuse_text(
    table: Table, values: Array, rows: Indices, used: list[int], target: int, options: Options
) -> None:
    """Refuse the first cell that is neither a finite number nor a missing value."""
    finite = np.isfinite(values[rows])
    for i, j in np.argwhere(~finite):
        cell = table.cells[rows[i], used[j]]
        if is_missing(cell):
            continue
        usable = [table.title(c) for k, c in enumerate(used) if c != target and finite[:, k].any()]
        if options.decimal and is_number(cell):
            advice = f"The decimal mark was given as {options.decimal!r}."
        elif not finite[:, j].any() and not is_number(cell):
            advice = "If it is the label, pass --label. " * (options.label is None)
            advice += "Pick the features with --columns"
            advice += f"; these hold numbers: {shlex.join(usable)}" if usable else "."
        elif not finite[i].any() and len(used) > 1:
            advice = "If the line is a second header or a row of units, delete it."
        else:
            advice = "Correct it, or empty the cell and pass --drop-incomplete."
        raise InputError(
            f"{table.where(rows[i], used[j])} has {quoted(cell)}, not a finite number. {advice}"
        )


def _rows_of_classes(
    y: NDArray[Any], labelled: Mask, options: Options, notes: list[str]
) -> Indices:
    """Return the rows of the chosen classes, and those whose label is missing."""
    if options.classes is None:
        return np.arange(len(y))
    other = labelled & ~selection.in_classes(y, labelled, options.classes)
    if other.any():
        names = listing(selection.whole_if_possible(np.unique(y[other])))
        notes.append(f"Left out {_rows(other.sum())} of other classes: {names}.")
    return np.flatnonzero(~other)


def _complete_rows(
    rows: Indices,
    complete: Mask,
    lines: Indices,
    describe_missing: Callable[[int], str],
    options: Options,
    notes: list[str],
) -> Indices:
    """Return those of `rows` that have no missing value. Any other is an error, unless dropped."""
    if (bad := rows[~complete[rows]]).size:
        if not options.drop_incomplete:
            raise InputError(
                f"{describe_missing(bad[0])}. Fill it in, or leave such rows out with "
                "--drop-incomplete."
            )
        if len(bad) == len(rows):
            raise InputError("every row has a missing value. Pick fuller columns with --columns.")
        notes.append(
            f"Left out {_rows(len(bad))} with a missing value: line {listing(lines[bad])}."
        )
    return rows[complete[rows]]


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (int(count) != 1)}"
