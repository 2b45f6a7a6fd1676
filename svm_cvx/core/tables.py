"""Reports as aligned text for a terminal and as HTML for Jupyter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from svm_cvx.core.console import printable

Table = Sequence[Sequence[str]]  # the first row is the header

# No colour is set, so the notebook's light or dark theme applies.
_CELL = "text-align:left;padding:0.15em 0.7em"
# CSS classes that MathJax skips. It would otherwise typeset a label such as "$5-$10".
_NO_MATH = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Report:
    """A headline, tables and notes, all plain text."""

    title: str
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()

    def text(self) -> str:
        blocks = [self.title, *map(_text_table, self.tables), "\n".join(self.notes)]
        return printable("\n\n".join(filter(None, blocks)))

    def html(self) -> str:
        parts = [f"<p><strong>{_html_text(self.title)}</strong></p>"]
        parts += map(_html_table, self.tables)
        parts += [f"<p>{_html_text(note)}</p>" for note in self.notes]
        return f'<div class="{_NO_MATH}">{"".join(parts)}</div>'


class Reported:
    """A base class for results that print as a `Report`. A subclass defines `_report`."""

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


class Typeset(str):
    """LaTeX source that Jupyter shows as mathematics."""

    def _repr_latex_(self) -> str:
        return f"$${self}$$"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def report_of(thing: Reported) -> Report:
    """Return the headline, tables and notes that `thing` prints."""
    return thing._report()


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join the first few items with commas."""
    words = [str(item) for item in items]
    return ", ".join(words[:most] + ["…"] * (len(words) > most))


def _text_table(table: Table) -> str:
    table = [list(map(printable, row)) for row in table]  # first, so that the columns line up
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join("  " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _html_table(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        inner = "".join(f'<{tag} style="{_CELL}">{_html_text(cell)}</{tag}>' for cell in cells)
        return f"<tr>{inner}</tr>"

    body = "".join(row(cells, "td") for cells in table[1:])
    head = row(table[0], "th")
    return f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>'


def _html_text(text: str) -> str:
    # Some front ends ignore _NO_MATH. They find no formula if each $ and \ is in its own element.
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
