"""Find the table in delimited text: its separator, its header and its rows."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Indices
from svm_cvx.core.errors import InputError
from svm_cvx.datasets.files.cells import Cells, is_missing, is_number, quoted, tidy

# The layout is inferred from this many rows at the top.
_SAMPLE = 100

# The first row may be a header if its last cell is a word that never recurs in the last column,
# while every other value in that column occurs at least this many times.
_COMMON = 5

# How a comment starts. A line that has as many cells as the table is a header or a row instead.
_COMMENT = ("#", "%")

# A line such as Octave's "# rows: 40" is always a comment, even in a table of three columns.
_SETTING = re.compile(r"# [a-z ]+: ")


class Record(NamedTuple):
    """A row's cells, and its first and last line, which differ if a cell holds a line break."""

    cells: list[str]
    line: int
    last: int

    def fits(self, width: int) -> bool:
        """Whether it has `width` cells, not counting empty ones at the end."""
        return len(self.cells) >= width and not "".join(self.cells[width:]).strip()

    def is_comment(self, width: int) -> bool:
        start = " ".join(self.cells[:3]).lstrip()
        return start.startswith(_COMMENT) and (not self.fits(width) or bool(_SETTING.match(start)))

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


@dataclass(frozen=True)
class Table:
    """Text cells, the header's names if there is one, and the line on which each row starts."""

    cells: Cells
    names: list[str] | None
    lines: Indices
    separator: str
    notes: list[str]

    def title(self, column: int) -> str:
        """Return a column's name, or its number if it has none."""
        return (self.names[column] if self.names else "") or str(column + 1)

    def where(self, row: int, column: int) -> str:
        """Return a cell's place in the file, in words."""
        named = f" ({self.names[column]})" if self.names and self.names[column] else ""
        return f"line {self.lines[row]}, column {column + 1}{named}"


def read_table(lines: list[str], header: bool | None) -> Table:
    """Return the table. `header` says whether it has one, where the cells cannot tell."""
    lines = _without_arff_header(lines)
    separator, width = _layout(lines)
    if separator == " ":
        lines = _with_spaces(lines)
    records = (record for record in _records(lines, separator) if not record.is_comment(width))
    sample = list(islice(records, _SAMPLE))
    top, named = _table_start(sample, width, header, separator)
    names = _names(sample[top], width) if named else None

    if not (rows := [*sample[top + named :], *records]):
        raise InputError("the file has a header but no rows.")
    if rows[-1].last > len(lines):
        raise InputError(f"line {rows[-1].line} opens a quotation that is never closed.")
    if ragged := next((record for record in rows if not record.fits(width)), None):
        raise _width_error(ragged, width)
    cells, starts = np.array([r.cells[:width] for r in rows], object), [r.line for r in rows]
    notes = [f"The table starts on line {sample[top].line}; the text above is skipped."] * (top > 0)
    if not named:
        notes.append(f"No header: line {starts[0]} is the first row.")
    return Table(cells, names, np.array(starts), separator, notes)


def counts_rows(column: Cells | list[str]) -> bool:
    """Whether the cells run 0, 1, 2, … or 1, 2, 3, …"""
    return any(
        all(cell.strip() == str(k) for k, cell in enumerate(column, start)) for start in (0, 1)
    )


def _records(lines: list[str], separator: str) -> Iterator[Record]:
    """Yield the rows that are not blank. pandas would lose their line numbers and lengths."""
    # The extra, empty line lets `read_table` see a quote that is still open at the end of the file.
    ended = (f"{line}\n" for line in [*lines, ""])
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Record(cells, line, reader.line_num)
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line} starts a cell that does not end; close its quote.") from None


def _without_arff_header(lines: list[str]) -> list[str]:
    """Blank the lines up to Weka's "@data", so that the others keep their numbers."""
    end = next((k for k, line in enumerate(lines, 1) if line.strip().lower() == "@data"), 0)
    return [""] * end + lines[end:]


def _with_spaces(lines: list[str]) -> list[str]:
    return [line.replace("\t", " ").strip() for line in lines]


def _layout(lines: list[str]) -> tuple[str, int]:
    """Return the separator that yields the most numeric cells, and the number of cells in a row."""
    plain = (line for line in lines if line.strip() and not line.lstrip().startswith(_COMMENT))
    head = list(islice(plain, _SAMPLE))
    if len(head) < 2:  # the rows themselves may start with #
        head = list(islice(filter(str.strip, lines), _SAMPLE))
    widths = {}

    def score(separator: str) -> tuple[int, bool]:
        """Return the count of numeric cells, and whether there are two or more columns."""
        try:
            sample = list(_records(_with_spaces(head) if separator == " " else head, separator))
        except InputError:  # with the wrong separator, a wide row is one huge cell
            return 0, False
        if not sample or (width := _width(sample)) < 2:
            return 0, False
        widths[separator] = width
        rows = [record for record in sample if record.fits(width)]
        return sum(is_number(cell) for row in rows for cell in row.cells[:_SAMPLE]), True

    scores = {separator: score(separator) for separator in "\t;,|"}
    # Spaces are a last resort, because they also stand inside names such as "type 1".
    if not any(found for found, _ in scores.values()):
        scores[" "] = score(" ")
    best = max(scores, key=scores.__getitem__)
    if not scores[best][1]:
        raise InputError(
            "found neither LIBSVM text nor a table of two or more columns, separated by commas, "
            "semicolons, tabs, bars or spaces."
        )
    return best, widths[best]


def _width(sample: list[Record]) -> int:
    """Return the commonest number of cells in a row, not counting empty columns at the end."""
    width = Counter(len(record.cells) for record in reversed(sample)).most_common(1)[0][0]
    while width > 1 and not any("".join(r.cells[width - 1 : width]).strip() for r in sample):
        width -= 1
    return width


def _table_start(
    sample: list[Record], width: int, header: bool | None, separator: str
) -> tuple[int, bool]:
    """Return the record at which the table starts, and whether that is a header."""
    rows = [record for record in sample if record.fits(width)]
    lower = rows[len(rows) // 2 :]
    numeric = [j for j in range(width) if any(is_number(row.cells[j]) for row in lower)]
    if not numeric:
        raise InputError("the file has no rows of numbers.")

    def is_data(record: Record) -> bool:
        return (
            record.fits(width)
            and (counts := _count_numbers_and_words(record, numeric))[0] > counts[1]
        )

    first = next((k for k, record in enumerate(sample) if is_data(record)), len(sample) - 1)
    # Above the first row of data there may be titles, a header, and a line of units or of column
    # groups. Skip titles, which fill few cells. The header is the one with most distinct names.
    full = [
        k
        for k, record in enumerate(sample[:first])
        if record.fits(width)
        and _count_numbers_and_words(record, numeric)[1]
        and len(record.filled) > max(1, width / 4)
    ]
    if full:
        top = max(full, key=lambda k: len(set(sample[k].filled)))
    elif header is not False and first and _lacks_index_name(sample[first - 1 :], separator):
        return first - 1, True
    else:
        top = _below_titles(sample[:first], width, header)
    if header is not None:
        return top, header

    if not sample[top].fits(width):
        raise _width_error(sample[top], width)
    below = [row.cells[:width] for row in sample[top + 1 :] if row.fits(width)]
    return top, _is_header(sample[top], below, numeric)


def _count_numbers_and_words(record: Record, numeric: list[int]) -> tuple[int, int]:
    """Count the numbers and the words that stand where the lower rows have numbers."""
    cells = [record.cells[j] for j in numeric if not is_missing(record.cells[j])]
    found = sum(map(is_number, cells))
    return found, len(cells) - found


def _is_header(record: Record, below: list[list[str]], numeric: list[int]) -> bool:
    """Whether the table's first row is a header. Raises if it could be either."""
    if not below:
        return False
    found, words = _count_numbers_and_words(record, numeric)
    width, last = len(below[0]), record.cells[len(below[0]) - 1].strip()
    labels = Counter(row[-1].strip().casefold() for row in below)
    digits = [cell for cell in record.filled if is_number(cell)]
    # pandas names the columns of an array 0, 1, 2, …
    counting = len(digits) > 1 and digits[0] == "0" and counts_rows(digits)
    new_word = not (is_number(last) or is_missing(last) or labels[last.casefold()])
    fractions = any("." in cell and is_number(cell) for row in below for cell in row)
    if counting and (words or not record.cells[0].strip() or (new_word and fractions)):
        return True

    if counting and len(digits) == width and (width > 2 or fractions):
        why = "numbers the columns"
    elif words and (found or (words == 1 and labels[last.casefold()])):
        column = next(j for j in numeric if not is_number(record.cells[j]))
        why = f"has no number in column {column + 1}"
    elif not words and new_word and min(labels.values()) >= _COMMON:
        why = f"ends in {quoted(last)}, unlike the rows below"  # as under a header of years
    else:
        return bool(words)
    raise InputError(
        f"line {record.line} {why}, and could be a header or a row of data. "
        "Say which, with --header or --no-header."
    )


def _below_titles(above: list[Record], width: int, header: bool | None) -> int:
    """Return the index of the first record that is no title, and so may be a row or a header."""
    for k, record in enumerate(above):
        if any(is_number(cell) or is_missing(cell) for cell in record.filled):
            return k
        if len(record.filled) > 1 and header is not False and k == len(above) - 1:
            raise _width_error(record, width, " If it is only a title, pass --no-header.")
    return len(above)


def _lacks_index_name(records: list[Record], separator: str) -> bool:
    """Whether the first record is a header as R writes it, with no cell above the row names."""
    record, *rows = records
    names = [row.cells[0].strip() for row in rows]
    if separator == "," and is_number(names[0]) and not counts_rows(names):
        return False  # 7,5 could as well be one number with a decimal comma
    return (
        len(record.filled) == len(rows[0].cells) - 1 > 1
        and not any(map(is_number, record.cells))
        and len(set(names)) == len(names)
        and all(name.isdigit() or not is_number(name) for name in names)
    )


def _names(record: Record, width: int) -> list[str]:
    names = [tidy(cell) for cell in record.cells[:width]]
    if names[0].startswith("# "):  # as numpy.savetxt writes a header
        names[0] = names[0][2:]
    return [""] * (width - len(names)) + names


def _width_error(record: Record, width: int, advice: str = "") -> InputError:
    found = len(record.cells)
    cause = "an unclosed quote" if record.last > record.line else "a stray or missing separator"
    return InputError(
        f"line {record.line} has {found} cell{'s' * (found != 1)} where most rows have {width}. "
        f"Look for {cause}, or delete the line.{advice}"
    )
