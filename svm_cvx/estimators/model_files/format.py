"""The text that `svm-train` writes: a header of keywords, the line SV, and the support vectors."""

from __future__ import annotations

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.checks.libsvm import KINDS
from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Gaussian, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files.cells import quoted
from svm_cvx.datasets.files.contents import naming
from svm_cvx.datasets.files.libsvm import parse_rows
from svm_cvx.datasets.files.text import read_lines

# LIBSVM's name for each kernel, its class, and the keywords that go with it.
_KERNELS: dict[str, tuple[Callable[..., Kernel], tuple[str, ...]]] = {
    "linear": (Linear, ()),
    "polynomial": (Polynomial, ("degree", "gamma", "coef0")),
    "rbf": (Gaussian, ("gamma",)),
    "sigmoid": (Sigmoid, ("gamma", "coef0")),
    "precomputed": (Precomputed, ()),
}

_PROBABILITIES = {"probA", "probB", "prob_density_marks"}
_KEYWORDS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"}
_KEYWORDS |= {"label", "nr_sv", *_PROBABILITIES}


class Stored(NamedTuple):
    """A model as LIBSVM has it. A pair's f = Σcoef·K − rho is positive for its first label.

    With a precomputed kernel, `vectors` has one column: each one's training row, counted from 0.
    """

    svm_type: str
    kernel: Kernel
    labels: Indices | None  # in the file's order, or None without classes
    counts: Indices  # of the vectors of each label
    vectors: Matrix
    coef: Array
    rho: Array
    has_probabilities: bool = False

    def reordered(self, order: Indices) -> Stored:
        """Return the same model with its labels in the places `order`."""
        assert self.labels is not None
        k, owner = len(order), np.arange(len(order)).repeat(self.counts)
        place = np.argsort(order)
        # One row against each class, and rho for each pair, as if the pair's first were the owner.
        others = np.arange(k - 1)[:, None] + (np.arange(k - 1)[:, None] >= owner)
        turned = np.where((others > owner) == (place[others] > place[owner]), 1, -1)
        coef = np.zeros_like(self.coef)
        rows = place[others] - (place[others] > place[owner])
        coef[rows, np.arange(len(owner))] = turned * self.coef
        rho = np.zeros((k, k))
        rho[np.triu_indices(k, 1)] = self.rho
        j = np.argsort(place[owner], kind="stable")
        return self._replace(
            labels=self.labels[order],
            counts=self.counts[order],
            vectors=self.vectors[j],
            coef=coef[:, j] + 0.0,
            rho=(rho - rho.T)[np.ix_(order, order)][np.triu_indices(k, 1)],
        )


def load(path: Path) -> Stored:
    """Read a model file, or raise an error of one line that names what is wrong with it."""
    with naming(path):
        lines = read_lines(path, "utf-8")
        header, end = _header(lines)
        svm_type = _word(header, "svm_type", list(KINDS))
        make, names = _KERNELS[_word(header, "kernel_type", list(_KERNELS))]
        kernel = make(**{name: _numbers(header, name, 1)[0] for name in names})
        (k,), (total,) = (_counts(header, name, 1) for name in ("nr_class", "total_sv"))
        labels: Any = None
        counts = np.array([total])
        if k < 2 or (k > 2 and not svm_type.endswith("svc")):
            raise InputError(f"nr_class is {k}, which leaves no {svm_type} model to read.")
        rho = _numbers(header, "rho", int(k) * (int(k) - 1) // 2)
        if svm_type.endswith("svc"):
            labels, counts = _numbers(header, "label", k), _counts(header, "nr_sv", k)
            if len(set(labels)) < k or (labels % 1).any() or counts.sum() != total:
                raise InputError(
                    "label needs distinct whole numbers, and nr_sv must add up to total_sv."
                )
            labels = labels.astype(np.intp)
        coef, vectors = _vectors(lines, end, int(total), int(k) - 1)
        if isinstance(kernel, Precomputed):
            vectors = vectors[:, :1].toarray().astype(np.intp) - 1
            if vectors.min(initial=0) < 0:
                raise InputError("a precomputed kernel's support vectors must read 0:row.")
        elif (vectors.indices == 0).any():
            raise InputError("a feature has the index 0; LIBSVM counts features from 1.")
        else:
            vectors = vectors[:, 1:]
        return Stored(
            svm_type, kernel, labels, counts, vectors, coef, rho, bool(_PROBABILITIES & {*header})
        )


def text_of(model: Stored) -> str:
    """Return the file's text, with every digit of every number."""
    named = (name for name, (make, _) in _KERNELS.items() if type(model.kernel) is make)
    if (kernel_type := next(named, None)) is None:
        raise InputError(
            f"A LIBSVM model cannot hold the kernel {model.kernel!r}. It has {listing(_KERNELS)}."
        )
    header: dict[str, Any] = {"svm_type": [model.svm_type], "kernel_type": [kernel_type]}
    header |= {name: [getattr(model.kernel, name)] for name in _KERNELS[kernel_type][1]}
    header |= {"nr_class": [len(model.coef) + 1], "total_sv": [model.coef.shape[1]]}
    header |= {"rho": model.rho.tolist()}
    if model.labels is not None:
        header |= {"label": model.labels.tolist(), "nr_sv": model.counts.tolist()}
    text = io.StringIO()
    for name, values in header.items():
        print(name, *values, file=text)
    print("SV", file=text)
    if kernel_type == "precomputed":
        entries = [[f"0:{row + 1}"] for row in model.vectors[:, 0]]
    else:
        rows = sparse.lil_array(model.vectors)
        pairs = zip(rows.rows, rows.data, strict=True)
        entries = [[f"{j + 1}:{v}" for j, v in zip(*pair, strict=True)] for pair in pairs]
        if entries and rows.shape[1] - 1 not in rows.rows[0]:  # so that the width comes back
            entries[0].append(f"{rows.shape[1]}:0")
    for coef, row in zip(model.coef.T.tolist(), entries, strict=True):
        print(*coef, *row, file=text)
    return text.getvalue()


def _header(lines: list[str]) -> tuple[dict[str, list[str]], int]:
    """Return each keyword's values, and the number of the line SV."""
    header: dict[str, list[str]] = {}
    for number, line in enumerate(lines, start=1):
        keyword, *values = line.split() or [""]
        if keyword == "SV" and header:
            return header, number
        if keyword == "solver_type":
            raise InputError("this is a LIBLINEAR model, not one that svm-train wrote.")
        if keyword and keyword not in _KEYWORDS and (number < len(lines) or not header):
            where = f"line {number} starts with {quoted(keyword)}"
            raise InputError(f"{where}, which is no keyword of a LIBSVM model.")
        header |= {keyword: values} if keyword else {}
    raise InputError("the file is cut short: it ends before the line SV.")


def _word(header: dict[str, list[str]], name: str, options: list[str]) -> str:
    if (word := " ".join(header.get(name, ["missing"]))) not in options:
        raise InputError(f"{name} is {quoted(word)}; it must be one of {listing(options)}.")
    return word


def _numbers(header: dict[str, list[str]], name: str, count: int) -> Array:
    try:
        values = np.array(header.get(name, []), dtype=np.float64)
    except ValueError:
        values = np.full(1, np.nan)
    if len(values) != count or not np.isfinite(values).all():
        raise InputError(
            f"the header needs a line {name} with {count} finite number{'s' * (int(count) > 1)}."
        )
    return values


def _counts(header: dict[str, list[str]], name: str, count: int) -> Indices:
    values = _numbers(header, name, count)
    if (values % 1).any() or not ((values >= 0) & (values < 2**31)).all():
        raise InputError(f"{name} must be whole and not negative.")
    return values.astype(np.intp)


def _vectors(lines: list[str], start: int, total: int, n_coef: int) -> tuple[Array, Matrix]:
    """Return the coefficients, and the vectors with a column for the index 0."""
    rows = {
        k: line.split(None, n_coef) for k, line in enumerate(lines) if k >= start and line.strip()
    }
    if len(rows) != total:
        cause = "the file is cut short" if len(rows) < total else "the file goes on too long"
        raise InputError(f"{cause}: total_sv is {total:,}, and {len(rows):,} lines follow SV.")
    if lines[-1].strip():
        raise InputError("the file is cut short: its last line does not end.")
    coef, rest = np.empty((n_coef, total)), [""] * len(lines)
    for column, (k, words) in enumerate(rows.items()):
        try:
            coef[:, column] = np.array(words[:n_coef], dtype=np.float64).reshape(n_coef)
        except ValueError:
            raise InputError(f"line {k + 1} does not start with {n_coef} coefficient(s).") from None
        rest[k] = " ".join(["0", *words[n_coef:]])
    vectors = parse_rows(rest)[0] if total else sparse.csr_array((0, 2))
    if not (np.isfinite(coef).all() and np.isfinite(vectors.data).all()):
        raise InputError("a support vector has a number that is not finite.")
    return coef, vectors
