"""The margin of each row under a given hyperplane."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from svm_cvx.core.arrays import Array, ArrayLike, as_matrix, as_number, as_vector
from svm_cvx.core.data.labels import as_labels, two_classes
from svm_cvx.core.errors import InputError


def functional_margins(w: ArrayLike, b: float, X: ArrayLike, y: ArrayLike) -> Array:
    """Return yᵢ(wᵀxᵢ + b) for each row. The larger label is +1.

    `y` may hold a single class only if it is written as −1 or +1.

    Examples
    --------
    >>> functional_margins([3, 4], -5, [[0, 0], [3, 4]], [-1, 1])
    array([ 5., 20.])
    """
    X = as_matrix(X)
    labels = as_labels(y, X.shape[0])
    signed = set(labels.tolist()) <= {-1, 1}
    signs = labels.astype(np.float64) if signed else two_classes(labels, X.shape[0])[1]
    return np.asarray(signs * (X @ as_vector(w, "w", X.shape[1], "feature") + as_number(b, "b")))


def geometric_margins(w: ArrayLike, b: float, X: ArrayLike, y: ArrayLike) -> Array:
    """Return yᵢ(wᵀxᵢ + b)/‖w‖, each row's signed distance from the hyperplane.

    Examples
    --------
    >>> geometric_margins([3, 4], -5, [[0, 0], [3, 4]], [-1, 1])
    array([1., 4.])
    """
    margins = functional_margins(w, b, X, y)
    norm = float(linalg.norm(np.asarray(w, dtype=np.float64).ravel()))
    if norm == 0:
        raise InputError("w is zero, so it defines no hyperplane to measure distances from.")
    return margins / norm
