"""Numbers as people write them, with a decimal point or a decimal comma."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError

Cells: TypeAlias = NDArray[Any]  # of str

# How a missing value is spelt. "-" and "none" are not among them, since they
# are common names for a class.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "?"}


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the pattern of a number with these marks. A space or ' may group thousands too."""
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d+)"
    fraction = r"\.\d*" if decimal == "." else r",\d+"
    return re.compile(rf"[+-]?(?:{whole}(?:{fraction})?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}


def is_missing(cell: str) -> bool:
    """Whether the cell says that there is no value."""
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return not (math.isnan(number(cell, ".")) and math.isnan(number(cell, ",")))


def number(cell: str, decimal: str) -> float:
    """Return the cell's value, or NaN if it is not a number with that decimal mark.

    >>> number("1.234,5", ","), number("1,234", "."), number("1,5", ".")
    (1234.5, 1234.0, nan)
    """
    cell = cell.strip()
    if not cell.isascii():  # no-break spaces and the typographic minus sign
        cell = re.sub(r"\s", " ", cell).replace("−", "-")
    if not _SPELLINGS[decimal].fullmatch(cell):
        return math.nan
    return float(re.sub(rf"[^\d{decimal}eE+-]", "", cell).replace(",", "."))


def numbers(cells: Cells, decimal: str | None, separator: str, where: Callable[..., str]) -> Array:
    """Return the value of each cell, and NaN where it has none.

    Unless `decimal` is given, it is inferred from all the cells. `where` turns a cell's index into
    its place in the file, for error messages.
    """
    # A file with semicolons usually has decimal commas, so there 1.234 could also mean 1234.
    point_expected = separator != ";"
    if decimal == "." or (decimal is None and point_expected):
        with suppress(ValueError):
            return cells.astype(np.float64)
    flat, distinct = pd.factorize(cells.ravel())
    codes = flat.reshape(cells.shape)
    values = {mark: np.array([number(cell, mark) for cell in distinct]) for mark in ".,"}

    def example(found: NDArray[np.bool_]) -> str:
        index = tuple(np.argwhere(codes == found.argmax())[0])
        return f"{where(*index)} has {quoted(cells[index])}"

    if decimal is None:
        point, comma = ~np.isnan(values["."]), ~np.isnan(values[","])
        only_point, only_comma = point & ~comma, comma & ~point
        if only_point.any() and only_comma.any():
            raise InputError(
                f"{example(only_comma)} but {example(only_point)}. Use one decimal mark throughout."
            )
        ambiguous = point & comma & (values["."] != values[","])
        if point_expected:
            ambiguous &= np.array(["," in cell for cell in distinct], dtype=bool)
        if ambiguous.any() and not (only_point.any() or only_comma.any()):
            raise InputError(
                f"{example(ambiguous)}, where the mark may set off decimals or thousands. "
                "Name the decimal mark: --decimal . or --decimal ,"
            )
        decimal = "," if only_comma.any() else "."
    return np.asarray(values[decimal][codes])


def tidy(name: str) -> str:
    """Return a name with its Unicode form and its white space normalised."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def quoted(cell: str) -> str:
    """Return a cell as a one-line message shows it."""
    cell = cell.strip()
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")
