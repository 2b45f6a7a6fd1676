"""A set of points with a kernel, and its Gram matrix, tested to be positive semidefinite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from svm_cvx.core.arrays import Array, Matrix, dense
from svm_cvx.core.errors import NotPSDError
from svm_cvx.core.kernels.base import Kernel, Precomputed, is_psd
from svm_cvx.core.kernels.mercer import (
    double_centred,
    eigenvalue_rounding,
    more_negative,
    negative_direction,
    require_gram_fits,
    stored_rounding,
    symmetric,
)


@dataclass(frozen=True, eq=False)
class PointSet:
    """The rows of `X` as points φ(xᵢ) in the feature space of `kernel`."""

    X: Matrix
    kernel: Kernel
    # Whether moving the origin of feature space leaves the problem as it is.
    centrable: bool = False
    notes: list[str] = field(default_factory=list, init=False)  # what `gram` had to change

    @cached_property
    def gram(self) -> Array:
        """The Gram matrix, tested to be positive semidefinite.

        An SVM's dual needs that only where Σαᵢyᵢ = 0. A kernel that passes only there, such as
        −‖x − z‖, comes back centred, which changes neither the optimum nor α. One that fails only
        because it was rounded, to float32 or in a file, comes back as K + δI, with δ = −λmin(K).
        """
        require_gram_fits(self.X.shape[0], "Use svm_cvx.fit, if the plain soft margin will do.")
        if not (is_psd(self.kernel) or isinstance(self.kernel, Precomputed)):
            # A callable that pairs row i with row i, not every row with every row, may pass
            # on (X, X). Two blocks of unequal size make it fail with a clear error.
            self.kernel(self.X[:1], self.X)
        K = symmetric(given := self.kernel(self.X, self.X))
        rounding = eigenvalue_rounding(K)
        if is_psd(self.kernel) or (witness := negative_direction(K, rounding)) is None:
            return K
        if self.centrable and (witness := negative_direction(K, rounding, centred=True)) is None:
            return double_centred(K)
        error, stored_as = stored_rounding(given)
        if error and negative_direction(K, len(K) * error) is None:
            jitter = -float(linalg.eigvalsh(K, subset_by_index=(0, 0))[0])
            self.notes.append(
                f"The Gram matrix is valid only up to its rounding to {stored_as}. The bounds "
                f"are for it with {jitter:.1e} added to its diagonal."
            )
            return K + jitter * np.eye(len(K))
        witness = more_negative(K, witness, centred=self.centrable)
        raise NotPSDError(
            f"The kernel {self.kernel!r} is not positive semidefinite on this data, so the dual is "
            f"not concave: the unit vector z in .witness has zᵀKz = {witness @ K @ witness:.3g}, "
            f"where entries of K reach {np.abs(K).max():.3g}. Use a valid kernel such as Gaussian, "
            "computed in float64.",
            witness,
        )

    @property
    def formed_gram(self) -> Array | None:
        """The Gram matrix, if something has formed it already."""
        return vars(self).get("gram")

    def stacked(self, others: Sequence[Matrix]) -> PointSet:
        """Return the set with `others` below its rows, for the sake of their joint Gram matrix."""
        if not others:
            return self
        rows = [self.X, *others]
        if all(map(sparse.issparse, rows)):
            return PointSet(sparse.vstack(rows, format="csr"), self.kernel, self.centrable)
        return PointSet(np.vstack([*map(dense, rows)]), self.kernel, self.centrable)

    def uncentred(self, beta: Array) -> tuple[Array, Any]:
        """Return the β' and c for which Kβ' + c = `gram` @ β, where K is the kernel's own matrix.

        They differ from β and 0 only for a kernel that `gram` had to centre.
        """
        if is_psd(self.kernel):
            return beta, 0.0
        K = self.kernel(self.X, self.X)
        if np.allclose(self.gram, K) or self.notes:
            return beta, 0.0
        beta = beta - beta.mean(axis=0)
        return beta, -(K @ beta).mean(axis=0)
