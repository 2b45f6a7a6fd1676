"""An answer as somebody hands it in."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, ArrayLike, as_number, as_vector
from svm_cvx.core.data.training import TrainingSet, f_columns
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import Linear

_PER_ROW = "row of X (0 for all but the support vectors)"


class Candidate(NamedTuple):
    """What is not given is None. `coef` is α with its sign, for every input row."""

    w: Array | None
    b: Any
    coef: Array | None

    @classmethod
    def of(
        cls, data: TrainingSet, w: ArrayLike, b: Any, alpha: ArrayLike, dual_coef: ArrayLike
    ) -> Candidate:
        """Validate an answer to a problem on `data`."""
        columns = f_columns(data)
        if alpha is None and w is None and dual_coef is None:
            raise InputError(
                "Give the answer to certify as alpha or dual_coef, as w and b, or as both."
            )
        if w is not None and not isinstance(data.kernel, Linear):
            raise InputError(
                f"w exists only for the linear kernel; for {data.kernel!r} give alpha."
            )
        if w is not None:
            w = _shaped(w, "w", (data.n_features, *columns), "feature")
        if b is not None:
            b = as_vector(b, "b", columns[0], "class") if columns else as_number(b, "b")
        if dual_coef is not None:
            dual_coef = _shaped(dual_coef, "dual_coef", (data.n_rows, *columns), _PER_ROW)
        if alpha is None:
            return cls(w, b, dual_coef)
        if data.task in ("regression", "multiclass"):
            raise InputError(f"alpha alone does not give a {data.task} model; give dual_coef.")
        coef = as_vector(alpha, "alpha", data.n_rows, _PER_ROW) * data.y
        if dual_coef is not None and not np.allclose(coef, dual_coef, rtol=1e-12, atol=0):
            raise InputError("dual_coef is not yᵢαᵢ for this alpha. Give one of the two.")
        return cls(w, b, coef)


def _shaped(values: ArrayLike, name: str, shape: tuple[int, ...], per: str) -> Array:
    if len(shape) == 1:
        return as_vector(values, name, shape[0], per)
    if np.shape(values) != shape:
        raise InputError(
            f"{name} has shape {np.shape(values)}; it needs one row per {per} and one column per "
            f"class, which makes {shape}."
        )
    return as_vector(np.ravel(values), name, shape[0] * shape[1]).reshape(shape)
