"""What both formats share: lines of a keyword and its values, then a marker, then the numbers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files.cells import quoted

LARGEST_INT = 2**31 - 1  # LIBSVM and LIBLINEAR hold labels and counts in C's int


@dataclass(frozen=True)
class Header:
    """A model file, split at `marker`, the line that ends the header: "SV" or "w".

    `values` has the words after each keyword. `body` has the later lines, keyed by line number.
    """

    values: dict[str, list[str]]
    marker: str
    body: dict[int, str]
    has_last_line_end: bool

    @classmethod
    def of(cls, lines: list[str], keywords: Collection[str], marker: str) -> Header:
        values: dict[str, list[str]] = {}
        filled = ((k, line) for k, line in enumerate(lines, start=1) if line.strip())
        for number, line in filled:
            keyword, *words = line.split()
            if keyword == marker and values:
                return cls(values, marker, dict(filled), not lines[-1].strip())
            if keyword in values:
                raise InputError(f"line {number} gives {keyword} a second time.")
            # An unknown word on a last line with no line break is probably a keyword that was cut
            # off, so it gets the error below, that the file is cut short.
            if keyword not in keywords and (number < len(lines) or not values):
                raise InputError(
                    f"line {number} starts with {quoted(keyword)}, which is no keyword of a "
                    "LIBSVM or LIBLINEAR model."
                )
            values[keyword] = words
        raise InputError(f"the file is cut short: it ends before the line {marker}.")

    def word(self, name: str, options: Collection[str]) -> str:
        if (word := " ".join(self.values.get(name, ["missing"]))) not in options:
            raise InputError(f"{name} is {quoted(word)}; it must be one of {listing(options, 9)}.")
        return word

    def numbers(self, name: str, count: int) -> Array:
        if (found := finite_numbers(self.values.get(name, []), count)) is None:
            raise InputError(
                f"the header needs a line {name} with {count} finite number{'s' * (count != 1)}."
            )
        return found

    def counts(self, name: str, count: int) -> Indices:
        found = self.numbers(name, count)
        if (found % 1).any() or not ((found >= 0) & (found <= LARGEST_INT)).all():
            raise InputError(f"{name} must be whole and not negative.")
        return found.astype(np.intp)

    def count(self, name: str) -> int:
        return int(self.counts(name, 1)[0])

    def labels(self) -> Indices:
        """Return the labels, in the file's order."""
        labels = self.numbers("label", self.count("nr_class"))
        is_whole = not (labels % 1).any() and (np.abs(labels) <= LARGEST_INT + 1).all()
        if not (is_whole and 0 < len(set(labels)) == len(labels)):
            raise InputError("label needs a different whole number for each class.")
        return labels.astype(np.intp)

    def require_lines(self, count: int, source: str) -> None:
        """Refuse a body of another length. `source` says where the header gives `count`."""
        if len(self.body) != count:
            cause = "is cut short" if len(self.body) < count else "goes on too long"
            raise InputError(
                f"the file {cause}: by {source}, {count:,} lines should follow {self.marker}, and "
                f"{len(self.body):,} do."
            )
        if not self.has_last_line_end:  # a number that lost its last digits would still be read
            raise InputError(
                "the file may be cut short: its last line does not end. If the line is whole, add "
                "a line break after it."
            )


def finite_numbers(words: list[str], count: int) -> Array | None:
    """Return the words as numbers, or None unless they are `count` finite ones."""
    try:
        values = np.array(words, dtype=np.float64)
    except ValueError:
        return None
    return values if len(values) == count and np.isfinite(values).all() else None
