"""The text that `svm-train` writes: a header of keywords, the line SV, and the support vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from svm_cvx.checks.libsvm import SVM_TYPES
from svm_cvx.core.arrays import Array, Indices, Matrix
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Gaussian, Kernel, Linear, Polynomial, Precomputed, Sigmoid
from svm_cvx.core.kernels.constant import Constant, constant_value
from svm_cvx.core.tables import listing
from svm_cvx.datasets.files.libsvm import parse_rows
from svm_cvx.estimators.model_files.header import Header, finite_numbers


class KernelType(NamedTuple):
    """One of LIBSVM's kernels: scikit-learn's name for it, our class, and its header lines."""

    name: str
    make: Callable[..., Kernel]
    parameters: tuple[str, ...]


KERNEL_TYPES = {
    "linear": KernelType("linear", Linear, ()),
    "polynomial": KernelType("poly", Polynomial, ("degree", "gamma", "coef0")),
    "rbf": KernelType("rbf", Gaussian, ("gamma",)),
    "sigmoid": KernelType("sigmoid", Sigmoid, ("gamma", "coef0")),
    "precomputed": KernelType("precomputed", Precomputed, ()),
}

# What `svm-train -b 1` adds: a sigmoid for each pair of classes; for regression, probA alone, the
# scale of the errors; and for one class, ten quantiles of the decision values.
PROBABILITY_KEYWORDS = ("probA", "probB", "prob_density_marks")

_KEYWORDS = {"svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"}
_KEYWORDS |= {"label", "nr_sv", *PROBABILITY_KEYWORDS}


class LibsvmModel(NamedTuple):
    """A model as LIBSVM has it. A pair's f = Σcoef·K − rho is positive for its first label.

    `vectors` are grouped by class. `coef` has a column for each, with an entry against each other
    class in order. With a precomputed kernel, a vector is its training row's number, from 0.
    """

    svm_type: str
    kernel: Kernel
    labels: Indices | None  # in the file's order, or None without classes
    counts: Indices  # nr_sv: how many support vectors each label has
    vectors: Matrix
    coef: Array
    rho: Array
    probability: dict[str, Array]  # the values of those of PROBABILITY_KEYWORDS that it has
    first_index: int = 1  # the file's number for the first column of `vectors`

    def reordered(self, order: Indices) -> LibsvmModel:
        """Return the same model with the labels `labels[order]`."""
        assert self.labels is not None
        k, owner = len(order), np.arange(len(order)).repeat(self.counts)
        place = np.argsort(order)
        # A pair whose two classes change places has its f negated, and so its coef, rho and probB.
        others = np.arange(k - 1)[:, None] + (np.arange(k - 1)[:, None] >= owner)
        signs = np.where((others > owner) == (place[others] > place[owner]), 1, -1)
        coef = np.zeros_like(self.coef)
        rows = place[others] - (place[others] > place[owner])
        coef[rows, np.arange(len(owner))] = signs * self.coef

        def by_new_pairs(values: Array, sign_if_swapped: int) -> Array:
            table = np.zeros((k, k))
            table[np.triu_indices(k, 1)] = values
            return (table + sign_if_swapped * table.T)[np.ix_(order, order)][np.triu_indices(k, 1)]

        by_class = np.argsort(place[owner], kind="stable")
        return self._replace(
            labels=self.labels[order],
            counts=self.counts[order],
            vectors=self.vectors[by_class],
            coef=coef[:, by_class] + 0.0,
            rho=by_new_pairs(self.rho, -1),
            probability={
                name: by_new_pairs(values, 1 if name == "probA" else -1)
                for name, values in self.probability.items()
            },
        )


def kernel_type_of(kernel: Kernel, target: str = "A LIBSVM model") -> tuple[str, dict[str, Any]]:
    """Return LIBSVM's name for the kernel and its parameters, or say that `target` lacks it."""
    if isinstance(kernel, Constant):
        return "rbf", {"gamma": 0.0}
    for name, (_, make, parameters) in KERNEL_TYPES.items():
        if type(kernel) is make:
            return name, {parameter: getattr(kernel, parameter) for parameter in parameters}
    raise InputError(
        f"{target} cannot hold the kernel {kernel!r}. Its formulas are "
        f"{listing(list(KERNEL_TYPES)[:-1])}."
    )


def parse_libsvm(lines: list[str], zero_based: bool | None) -> LibsvmModel:
    """Return the model. By default, features count from 0 if any vector has that index."""
    header = Header.of(lines, _KEYWORDS, "SV")
    svm_type = header.word("svm_type", SVM_TYPES)
    name, make, parameters = KERNEL_TYPES[header.word("kernel_type", KERNEL_TYPES)]
    settings = {key: float(header.numbers(key, 1)[0]) for key in parameters}
    k, total = header.count("nr_class"), header.count("total_sv")
    labels, counts = None, np.array([total])
    if svm_type.endswith("svc"):
        labels, counts = header.labels(), header.counts("nr_sv", k)
        if counts.sum() != total:
            raise InputError(f"nr_sv adds up to {counts.sum():,}, and total_sv is {total:,}.")
    elif k != 2:
        raise InputError(f"nr_class is {k}; in a {svm_type} model it must be 2.")
    rho = header.numbers("rho", k * (k - 1) // 2)
    sizes = {key: len(header.values[key]) for key in PROBABILITY_KEYWORDS if key in header.values}
    if labels is not None and sizes:
        sizes = {"probA": len(rho), "probB": len(rho)}
    probability = {key: header.numbers(key, size) for key, size in sizes.items()}

    header.require_lines(total, "total_sv")
    coef, vectors = _vectors(header.body, k - 1)
    first = 1
    if name == "precomputed":
        numbers = vectors[:, :1].toarray()
        if numbers.min(initial=1) < 1 or (numbers % 1).any():
            raise InputError(
                "with a precomputed kernel, each support vector must be 0:k, where k numbers its "
                "training row from 1."
            )
        vectors = numbers.astype(np.intp) - 1
    else:
        has_zero = bool((vectors.indices == 0).any())
        if has_zero and zero_based is not None and not zero_based:
            raise InputError("a feature has the index 0, so zero_based cannot be False.")
        first = 0 if has_zero or zero_based else 1
        vectors.resize(total, max(vectors.shape[1], first + 1))  # empty vectors still have a column
        vectors = vectors[:, first:]

    value = constant_value(name, *(settings.get(key, 1.0) for key in ("gamma", "degree", "coef0")))
    kernel = make(**settings) if value is None else Constant()
    # Where K is one value throughout, as with gamma 0, we use K = 1 and move the difference into
    # rho. A classifier has no difference, as its coefficients sum to 0 in each pair.
    if value is not None and labels is None:
        rho = rho + (1 - value) * coef.sum()
    return LibsvmModel(svm_type, kernel, labels, counts, vectors, coef, rho, probability, first)


def text_of(model: LibsvmModel) -> str:
    """Return the file's text, with every digit of every number."""
    kernel_type, settings = kernel_type_of(model.kernel)
    header: dict[str, Any] = {"svm_type": [model.svm_type], "kernel_type": [kernel_type]}
    header |= {name: [value] for name, value in settings.items()}
    header |= {"nr_class": [len(model.coef) + 1], "total_sv": [model.coef.shape[1]]}
    header |= {"rho": model.rho, "label": model.labels, **model.probability}
    header |= {"nr_sv": None if model.labels is None else model.counts, "SV": []}
    lines = [[name, *values] for name, values in header.items() if values is not None]

    if kernel_type == "precomputed":
        entries = [[f"0:{row + 1}"] for row in model.vectors[:, 0]]
    else:
        rows, first = sparse.lil_array(model.vectors), model.first_index
        features = [dict(zip(*row, strict=True)) for row in zip(rows.rows, rows.data, strict=True)]
        if features:  # spell out zeros that tell a reader the width, and that indices start at 0
            ends = [rows.shape[1] - 1] if first else [0, rows.shape[1] - 1]
            features[0] = dict(sorted((dict.fromkeys(ends, 0) | features[0]).items()))
        entries = [[f"{j + first}:{value}" for j, value in row.items()] for row in features]
    lines += [[*coef, *row] for coef, row in zip(model.coef.T.tolist(), entries, strict=True)]
    return "".join(" ".join(map(str, words)) + "\n" for words in lines)


def _vectors(body: dict[int, str], n_coef: int) -> tuple[Array, Matrix]:
    """Return the coefficients, and the vectors with a column for the index 0."""
    # The data reader parses the vectors, with a dummy label in place of the coefficients. Blank
    # lines stand for the header, so that its errors give the right line numbers.
    coef, rows = np.empty((n_coef, len(body))), [""] * max(body, default=0)
    for column, (number, line) in enumerate(body.items()):
        words = line.split(None, n_coef)
        if (found := finite_numbers(words[:n_coef], n_coef)) is None:
            raise InputError(f"line {number} does not start with {n_coef} finite coefficient(s).")
        coef[:, column], rows[number - 1] = found, " ".join(["0", *words[n_coef:]])
    vectors = parse_rows(rows)[0] if body else sparse.csr_array((0, 1))
    if not np.isfinite(vectors.data).all():
        raise InputError("a support vector has a number that is not finite.")
    return coef, vectors
