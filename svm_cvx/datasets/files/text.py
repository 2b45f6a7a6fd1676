"""The lines of a file, which may be compressed."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from svm_cvx.core.errors import InputError, TooLargeError

# A table is held as text cells on its way to numbers, at about 12 bytes for each character.
MAX_CHARACTERS = 200_000_000


def read_lines(path: Path, encoding: str) -> list[str]:
    """Return the file's lines, so that line k of an editor is entry k − 1."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as file:
            text: str = file.read(MAX_CHARACTERS + 1)
    except UnicodeError:
        raise _not_text(encoding) from None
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
        raise _not_text(encoding, f" (line {line} holds a NUL character)")
    text = text.removeprefix("\N{BYTE ORDER MARK}")
    if not text.strip():
        raise InputError("the file is empty.")
    return text.split("\n")


def _not_text(encoding: str, detail: str = "") -> InputError:
    return InputError(
        f"the file is not {encoding} text{detail}. Name its encoding, as in --encoding cp1252 or "
        "--encoding utf-16, or save it as CSV in UTF-8."
    )


def _open_zip(path: Path, mode: str, encoding: str) -> IO[str]:
    members = [member for member in zipfile.Path(path).iterdir() if member.is_file()]
    if len(members) != 1:
        raise InputError(f"the archive holds {len(members)} files at its top; unpack one.")
    return members[0].open("r", encoding=encoding)


_OPENERS: Any = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open, ".zip": _open_zip}
