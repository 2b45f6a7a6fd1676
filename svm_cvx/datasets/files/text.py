"""The lines of a file, which may be compressed."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from svm_cvx.core.errors import InputError, TooLargeError

# The longest file that we read. Parsing a table takes about 12 bytes of memory for each character.
MAX_CHARACTERS = 200_000_000

# Protocols 0 and 1 of pickle have no mark of their own, and 0 may be valid text. They start with a
# class's module and name, a list or a dict, and then the opcode that numbers that first object.
_OLD_PICKLE = r"\(*(c[\w.]+\n[\w.]+\n|\([ld]|[\]}])(p[01]\n|q[\x00\x01])"

# A pattern for the start of each format, with a character for each byte. The first match counts.
_SIGNATURES = {
    "a Python pickle": rf"\x80[\x02-\x05]|{_OLD_PICKLE}",  # the second byte is the protocol
    "a NumPy array": r"\x93NUMPY",
    "a MATLAB file": r"MATLAB",
    "an HDF5 file": r"\x89HDF",
    "a Parquet file": r"PAR1",
    "a zip archive, such as a workbook": r"PK\x03\x04",
    # gzip, bzip2, xz, lzma, LZ4 and zlib. Text can start with zlib's "x^" too, so we also ask for
    # a control character.
    "compressed data, as from joblib or gzip": (
        r'\x1f\x8b|BZh\d1AY|\xfd7zXZ|\]\x00\x00|\x04"M\x18|x[\x01^\x9c\xda].*[\x00-\x08]'
    ),
    # Any other file with a control character, unless it starts as UTF-16 or UTF-32 does.
    "binary": r"(?!\xff\xfe|\xfe\xff|.?\x00).*[\x01-\x08]",
}

_SIGNATURE_BYTES = 1024  # how much of a file's start is matched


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
    if re.match(_OLD_PICKLE, text):
        raise _binary("a Python pickle")
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    if not text.strip():
        raise InputError("the file is empty.")
    return text.split("\n")


def binary_kind(path: Path) -> str | None:
    """Return what the file is, as "a Python pickle", or None if it may be text."""
    if not path.is_file():  # a pipe cannot be read a second time
        return None
    with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="latin-1") as file:
        start = file.read(_SIGNATURE_BYTES)
    kinds = (kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, start, re.DOTALL))
    return next(kinds, None)


def _binary(kind: str) -> NotTextError:
    return NotTextError(f"the file is {kind}, not text. Load it, and save it as CSV.")


def _not_text(path: Path, encoding: str, detail: str = "") -> NotTextError:
    if kind := binary_kind(path):
        return _binary(kind)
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
