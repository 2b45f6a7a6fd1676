"""The lines of a file, which may be compressed."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zipfile
import zlib
from itertools import chain
from pathlib import Path
from typing import IO, Any

from svm_cvx.core.errors import InputError, TooLargeError

# The longest file that we read. Parsing a table takes about 12 bytes of memory for each character.
MAX_CHARACTERS = 200_000_000

# What a file of each format starts with. A pickle's second byte is its protocol.
_SIGNATURES = {
    "a Python pickle": ("\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"),
    "a NumPy array": ("\x93NUMPY",),
    "a MATLAB file": ("MATLAB",),
    "an HDF5 file": ("\x89HDF",),
    "a Parquet file": ("PAR1",),
    "a zip archive, such as a workbook": ("PK\x03\x04",),
}


class NotTextError(InputError):
    """The file is binary, or text in another encoding."""


def read_lines(path: Path, encoding: str) -> list[str]:
    """Return the file's lines, so that line k of an editor is entry k − 1."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as file:
            text: str = file.read(MAX_CHARACTERS + 1)
    except UnicodeError:
        raise _not_text(path, encoding) from None
    except LookupError:
        raise InputError(f"--encoding {encoding} is not known; try cp1252 or utf-16.") from None
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.error, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', '') or error}.") from None
    if len(text) > MAX_CHARACTERS:
        raise TooLargeError(
            f"the file holds more than {MAX_CHARACTERS:,} characters, the reader's limit. "
            "Load it with pandas or scikit-learn, and call svm_cvx.fit."
        )
    if "\0" in text:  # as in UTF-16, or a binary file
        line = text.count("\n", 0, text.index("\0")) + 1
        raise _not_text(path, encoding, f" (line {line} holds a NUL character)")
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    if not text.strip():
        raise InputError("the file is empty.")
    return text.split("\n")


def binary_kind(path: Path) -> str | None:
    """Return what the file is, as "a Python pickle", if it has a well-known binary format."""
    if not path.is_file():  # a pipe cannot be read a second time
        return None
    with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="latin-1") as file:
        start = file.read(max(map(len, chain(*_SIGNATURES.values()))))  # a character for each byte
    return next((kind for kind, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def _not_text(path: Path, encoding: str, detail: str = "") -> NotTextError:
    if kind := binary_kind(path):
        return NotTextError(f"the file is {kind}, not text. Load it, and save it as CSV.")
    return NotTextError(
        f"the file is not {encoding} text{detail}. Name its encoding, as in --encoding cp1252 or "
        "--encoding utf-16, or save it as CSV in UTF-8."
    )


def _open_zip(path: Path, mode: str, encoding: str) -> IO[str]:
    members = [member for member in zipfile.Path(path).iterdir() if member.is_file()]
    if len(members) != 1:
        raise InputError(f"the archive holds {len(members)} files at its top; unpack one.")
    return members[0].open("r", encoding=encoding)


_OPENERS: Any = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open, ".zip": _open_zip}
