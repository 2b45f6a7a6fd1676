"""The names of binary formats that people hand to a reader of text."""

from __future__ import annotations

from pathlib import Path

# What a file of each format starts with. A pickle's second byte is its protocol.
_SIGNATURES = {
    "a Python pickle": (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    "a NumPy array": (b"\x93NUMPY",),
    "a MATLAB file": (b"MATLAB",),
    "an HDF5 file": (b"\x89HDF",),
    "a Parquet file": (b"PAR1",),
    "a zip archive, such as a workbook": (b"PK\x03\x04",),
}


def binary_kind(path: Path) -> str | None:
    """Return what the file is, as "a Python pickle", if it has a well-known binary format."""
    if not path.is_file():  # a pipe cannot be read a second time
        return None
    with path.open("rb") as file:
        start = file.read(8)
    return next((kind for kind, marks in _SIGNATURES.items() if start.startswith(marks)), None)
