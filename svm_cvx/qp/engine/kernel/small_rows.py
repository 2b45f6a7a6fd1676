"""The cache of kernel rows for one problem of `small_problems`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.qp.engine.kernel.compilation import inner
from svm_cvx.qp.engine.kernel.formulas import HELD, Formula, fill_row


class KernelRows(NamedTuple):
    """One problem's kernel rows, each computed when it is first needed."""

    formula: Formula
    X: Array  # the features of all points, or their Gram matrix
    points: Indices
    columns: Array  # the problem's points, from `by_feature`
    diagonal: Array
    store: Array
    slot: Indices  # where each point's row is, or −1; the last entry counts the rows


@inner
def kernel_row(rows: KernelRows, i: int) -> Array:
    """Return the kernel between point i and all the problem's points."""
    formula, X, points, columns, _, store, slot = rows
    if slot[i] < 0:
        slot[i], slot[-1] = slot[-1], slot[-1] + 1
        out, source = store[slot[i]], X[points[i]]
        if formula.kind == HELD:
            for k in range(len(points)):
                out[k] = source[np.uintp(points[k])]
        else:
            fill_row(formula, source, columns, out)
    return store[slot[i]]  # type: ignore[no-any-return]


@inner
def cache_row(rows: KernelRows, at: Indices, i: int, store: Array, slot: Indices) -> None:
    """Put the kernel between point at[i] and the points `at` in `store`."""
    source = kernel_row(rows, at[i])
    if slot[i] < 0:  # unless `store` is that of `rows`
        slot[i], slot[-1] = slot[-1], slot[-1] + 1
        out = store[slot[i]]
        for k in range(len(at)):
            out[k] = source[np.uintp(at[k])]
