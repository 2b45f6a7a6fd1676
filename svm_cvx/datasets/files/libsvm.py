"""LIBSVM text: a label, then index:value pairs, on each line."""

from __future__ import annotations

import io
import re
from itertools import islice

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from svm_cvx.core.arrays import Array, Indices, Matrix, dense
from svm_cvx.core.errors import InputError, TooLargeError
from svm_cvx.datasets.files.cells import quoted

# w is dense, with an entry for every index up to the largest: 80 MB at this limit.
MAX_FEATURE_INDEX = 10_000_000

# The format is recognised from this many lines at the top.
_SAMPLE = 100

# The start of a line: perhaps a label, then index:value. It is loose, so that a damaged file is
# still recognised, and gets an error in this format's terms.
_PAIRS = re.compile(r"\s*([+-]?[\w.,]+([eE][+-]\d+)?\s+)?(qid|-?\d+):[^\s:;,]+(,\d+)?(\s|$)")


def is_libsvm(lines: list[str]) -> bool:
    """Whether at least half of the first lines have index:value after their label."""
    # A row of zeros is only a label, which could be in any format.
    informative = (line for line in map(_uncommented, lines) if line.strip("+-.0123456789"))
    sample = list(islice(informative, _SAMPLE))
    return 2 * sum(bool(_PAIRS.match(line)) for line in sample) >= len(sample) > 0


def read_libsvm(lines: list[str]) -> tuple[Matrix, Array, Indices, int]:
    """Return the rows, their labels, their line numbers, and the index of the first feature."""
    lines = [_uncommented(line) for line in lines]
    X, y = parse_rows(lines)
    if not len(X.indices):
        raise InputError("no line has a feature, written as index:value.")
    first = 0 if (X.indices == 0).any() else 1
    if _is_precomputed_kernel(X):
        raise InputError(
            "feature 0 numbers the rows, so this is a precomputed kernel, not features. "
            "Pass the matrix to svm_cvx.cross_check with kernel=Precomputed()."
        )
    return X[:, first:], y, np.flatnonzero([bool(line) for line in lines]) + 1, first


def parse_rows(lines: list[str]) -> tuple[Matrix, Array]:
    """Return the rows, with a column for the index 0, and their labels."""
    if (parsed := _parse(lines)) is None:
        raise _first_error(lines)
    return parsed


def _is_precomputed_kernel(X: Matrix) -> bool:
    """Whether feature 0 is each row's serial number, as in LIBSVM's precomputed kernels."""
    serials, (n, width) = dense(X[:, [0]]).ravel(), X.shape
    if n < 3 or len(set(serials)) < n or not np.isin(serials, np.arange(1, width)).all():
        return False
    K = X[:, serials.astype(np.intp)]
    # The whole Gram matrix has n columns. A subset of its rows shows itself by being symmetric.
    return width == n + 1 or not (K - K.T).count_nonzero()


def _uncommented(line: str) -> str:
    return line.partition("#")[0].strip()


def _parse(lines: list[str]) -> tuple[Matrix, Array] | None:
    try:
        X, y = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError):
        return None
    return (sparse.csr_array(X), y) if X.shape[1] <= MAX_FEATURE_INDEX + 1 else None


def _first_error(lines: list[str]) -> InputError | TooLargeError:
    """Find by bisection where scikit-learn's reader stopped, which it does not say."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _parse(lines[low:middle]) else (low, middle)
    label, *pairs = lines[low].split()
    where = f"line {low + 1}"
    if not _parse([label]):
        return InputError(f"{where} starts with {quoted(label)}; a LIBSVM label is one number.")
    for k, pair in enumerate(pairs):
        found = f"{where} has {quoted(pair)}"
        if re.match(r"\d{1,99}:", pair) and int(pair.partition(":")[0]) > MAX_FEATURE_INDEX:
            return TooLargeError(
                f"{found}; the limit on a feature index is "
                f"{MAX_FEATURE_INDEX:,}. Number the features that occur from 1."
            )
        if not _parse([f"0 {pair}"]):
            return InputError(f"{found} where LIBSVM text needs index:value, as in 3:0.5.")
        if k and not _parse([f"0 {pairs[k - 1]} {pair}"]):
            return InputError(f"{found} after {quoted(pairs[k - 1])}; indices must increase.")
    return InputError(f"{where} is not LIBSVM text; separate its items by plain spaces.")
