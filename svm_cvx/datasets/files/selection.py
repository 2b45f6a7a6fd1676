"""Select the label's column, the features' columns, and the rows of the wanted classes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files.cells import Cells, is_missing, is_number, number, quoted, tidy
from svm_cvx.datasets.files.table import Table, counts_rows

Column = str | int

# The headings that pandas, R and spreadsheets give to a column of row numbers: none, "Unnamed: 0",
# "...1", or one of these names.
_UNNAMED = re.compile(r"|unnamed: 0(\.\d+)?|\.\.\.1")
_INDEX_NAMES = {"#", "id", "idx", "index", "level_0", "no", "no.", "nr", "row", "rowid", "rownames"}

# A column that runs 1, 2, 3, … for this many rows is suspected to be an index. Fewer may be chance.
_SURELY_COUNTING = 10

# The word "id" in a heading, as in "User ID", "customer_id" and "PassengerId".
_ID_WORD = re.compile(r"(?i:(?<![a-z])id(?![a-z]))|[a-z]I[dD]\b")

# A column of at least this many whole numbers, all different, is suspected to be an index.
# Measurements would repeat.
_SURELY_DISTINCT = 30


def find_columns(
    wanted: Sequence[Column], names: list[str] | None, width: int, first: int = 1
) -> list[int]:
    """Return the positions of columns given by name, by number, or as a range such as 3-6.

    `first` is the user's number for column 0.
    """
    found: list[int] = []
    for item in (tidy(str(item)) for item in wanted):
        named = [j for j, name in enumerate(names or []) if name == item] or [
            j for j, name in enumerate(names or []) if name.casefold() == item.casefold()
        ]
        span = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", item)
        low, high = (int(end) - first for end in span.groups(span[1])) if span else (-1, -1)
        if len(named) > 1:
            raise InputError(
                f"columns {listing(j + 1 for j in named)} are all named {item!r}; give a number."
            )
        if named:
            found += named
        elif 0 <= low <= high < width:
            found += range(low, high + 1)
        elif "," in item:
            found += find_columns(
                [part for part in item.split(",") if part.strip()], names, width, first
            )
        else:
            choices = f", or one of {listing(filter(None, names), 12)}" if names else ""
            raise InputError(
                f"there is no column {item!r}. Give a number from {first} to "
                f"{width - 1 + first}{choices}."
            )
    if len(set(found)) < len(found):
        raise InputError("--columns gives a column twice.")
    return found


def label_and_features(
    table: Table, label: Column | None, columns: Sequence[Column] | None, notes: list[str]
) -> tuple[int, list[int]]:
    """Return the label's column and the features' columns, and note what is left out."""
    width = table.cells.shape[1]
    target, *more = find_columns([label], table.names, width) if label is not None else [width - 1]
    if more:
        raise InputError(f"--label {label} is {len(more) + 1} columns; the label is one.")
    if columns is not None:
        features = find_columns(columns, table.names, width)
        if target in features:
            raise InputError(
                f"column {table.title(target)} is the label, so it cannot be a feature. "
                "Take it out of --columns, or name another label with --label."
            )
    else:
        features = [j for j in range(width) if j != target and _is_feature(table, j, notes)]
    if not features:
        raise InputError("no column is left for a feature, beside the label.")
    return target, features


def _is_feature(table: Table, j: int, notes: list[str]) -> bool:
    """Whether column j is a feature: it is neither empty nor an index of the rows.

    In a file that is sorted by class, an index taken for a feature would separate the classes.
    """
    cells, title = table.cells[:, j], table.title(j)
    name = table.names[j].casefold() if table.names else None
    if not any(map(str.strip, cells)):
        notes.append(f"Column {title} is empty, and is left out.")
        return False
    counting = table.cells.shape[1] > 2 and counts_rows(cells)
    if name is not None and (
        (name in _INDEX_NAMES and counting) or (_UNNAMED.fullmatch(name) and (name or j == 0))
    ):
        notes.append(f"Column {title} is a row index, and is left out; --columns can keep it.")
        return False
    counting = counting and len(cells) >= _SURELY_COUNTING
    if counting and name is None:
        raise InputError(
            f"column {title} counts the rows, and could be a saved index or a feature. "
            "List the features with --columns, as in --columns 2-5."
        )
    if counting or name in _INDEX_NAMES or _ID_WORD.search(title) or _identifies_rows(cells):
        notes.append(f"Column {title} looks like an index but is used; --columns can leave it out.")
    return True


def _identifies_rows(cells: Cells) -> bool:
    whole = all(cell.strip().isdigit() for cell in cells)
    return whole and len(set(cells)) == len(cells) >= _SURELY_DISTINCT


def text_labels(cells: Cells, classes: Sequence[object] | None, notes: list[str]) -> Cells:
    """Return one spelling for each class, and "" where the label is missing."""
    named = {tidy(str(name)) for name in classes or ()}  # a class may really be called NA
    spelling = {cell: tidy(cell) for cell in set(cells)}
    labels = ["" if is_missing(c) and spelling[c] not in named else spelling[c] for c in cells]
    usual: dict[str, str] = {}
    merged = {
        # "Yes" and "yes" take the commoner spelling. "A" and "a" may be two classes of letters.
        name: usual.setdefault(name.casefold(), name) if len(name) > 1 else name
        for name, _ in Counter(filter(None, labels)).most_common()
    }
    # Do not merge if only one class would be left, or if `classes` asks for both spellings.
    if len(set(merged.values())) > 1 and len({merged.get(n, n) for n in named}) == len(named):
        notes += [f"The label {a!r} is read as {b!r}." for a, b in merged.items() if a != b]
        labels = [merged.get(name, name) for name in labels]
    return np.array(labels, dtype=object)


def whole_if_possible(y: NDArray[Any]) -> NDArray[Any]:
    """Return numeric labels as integers when they all are."""
    whole = y.dtype.kind == "f" and ((y == np.round(y)) & (np.abs(y) < 2**53)).all()
    return y.astype(np.int64) if whole else y


def in_classes(y: NDArray[Any], labelled: NDArray[np.bool_], classes: Sequence[object]) -> Cells:
    """Return which rows belong to one of `classes`. `labelled` marks the rows that have a label."""
    present = whole_if_possible(np.unique(y[labelled])).tolist()
    chosen = []
    for name in (tidy(str(name)) for name in classes):
        if y.dtype.kind == "f":
            matches = [label for label in present if label == number(name, ".")]
        elif name in present:
            matches = [name]
        else:
            matches = [label for label in present if label.casefold() == name.casefold()]
        if len(matches) != 1:
            raise InputError(
                f"no row has the class {quoted(name)}; the labels are {listing(present, 12)}. "
                "Correct --classes, or name the label's column with --label."
            )
        chosen += matches
    return np.isin(y, chosen)


def all_numbers(labels: Cells) -> bool:
    """Whether every label that is not missing is a number."""
    return all(is_number(label) for label in set(labels) if label)
