"""`exact_path`, and what it returns."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from svm_cvx.core.arrays import Array, ArrayLike, Indices
from svm_cvx.core.certificate import DEFAULT_RTOL
from svm_cvx.core.data.training import TrainingSet, input_rows, labelled_set, stated_C, with_C
from svm_cvx.core.errors import SolveError, TooLargeError
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.core.solution import Solution
from svm_cvx.core.tables import Report, Reported
from svm_cvx.core.threads import own_threads
from svm_cvx.qp.engine.driver import solve, solve_to_point
from svm_cvx.qp.engine.progress import Watch
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.path.homotopy import TIE, PathFollower, Piece

if TYPE_CHECKING:
    import pandas as pd

# A path has a few breakpoints for each row, and each costs a factorisation of the free rows' Gram
# matrix.
MAX_PATH_ROWS = 1000

_TOL = 1e-9  # the gap to which each solution is certified

ROLES = np.array(["inactive", "free", "bounded"])


@dataclass(frozen=True, eq=False, repr=False)
class ExactPath(Reported):
    """The soft-margin SVM for every C.

    Attributes
    ----------
    breakpoints
        The values of C, rising, at which some point changes its role: inactive (α = 0), free, or
        bounded (α at its upper bound). Between two of them, and before the first and after the
        last, α and w are linear in C.
    limit
        The C up to which float64 can follow the path. It is `math.inf` if the path is whole.
    """

    breakpoints: Array
    limit: float
    _data: TrainingSet
    _lines: Array  # for each piece, α's constant and slope
    _roles: Indices  # for each piece and row, an index into ROLES

    def at(self, C: float) -> Solution:
        """Return the certified solution for C. Past `limit`, it is fitted afresh."""
        model = Model(with_C(self._data, C))
        program, C = model.program, stated_C(model.data)
        if self.limit >= C and math.isfinite(C):
            k = np.searchsorted(self.breakpoints, C)
            alpha = (np.array([1, C]) @ self._lines[k]).clip(0, program.upper)
            near = np.minimum(alpha, program.upper - alpha) <= TIE * np.minimum(
                alpha.max(), program.upper
            )
            alpha[near] = (program.upper * (2 * alpha > program.upper))[near]
            point = program.point(alpha)
            if (solution := model.solution(point, _TOL)).certificate.ok:
                return solution
            if (solution := model.solution(model.refine(point), _TOL)).certificate.ok:
                return solution
        return _fitted(model)

    def changes(self) -> pd.DataFrame:
        """Return a table with the C, the row, and the role before and after, for each change."""
        import pandas as pd  # slow to import, and needed only here

        k, j = np.nonzero(np.diff(self._roles, axis=0))
        rows = input_rows(Model(self._data).data)[j]
        before, after = ROLES[self._roles[k, j]], ROLES[self._roles[k + 1, j]]
        return pd.DataFrame(
            {"C": self.breakpoints[k], "row": rows, "before": before, "after": after}
        )

    def _report(self) -> Report:
        title, Cs = f"Exact path: {len(self.breakpoints):,} breakpoints", self.breakpoints
        span = f", from C = {Cs[0]:.6g} to {Cs[-1]:.6g}" if len(Cs) else ""
        notes = [f"It is followed up to C = {self.limit:.3g}."] * math.isfinite(self.limit)
        return Report(title + span, notes=notes)


def exact_path(
    X: ArrayLike,
    y: ArrayLike,
    *,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
) -> ExactPath:
    """Return the solutions of `kernel_dual` for all C, on at most 1,000 rows.

    Where the Gram matrix is nearly singular, rounding ends the path at a large C. It then warns.

    Examples
    --------
    >>> path = exact_path([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> path.breakpoints.round(6)
    array([0.083333, 0.25    , 0.5     ])
    >>> path.at(0.3).w.round(6)
    array([0.6])
    """
    data = labelled_set(X, y, 1.0, sample_weight, kernel, copy=True)
    if (n := np.count_nonzero(data.weights)) > MAX_PATH_ROWS:
        raise TooLargeError(
            f"exact_path takes at most {MAX_PATH_ROWS:,} rows; X has {n:,}. Use svm_cvx.fit_path."
        )
    with own_threads():
        pieces, share, sets = _pieces(data)
    used = Model(data).data
    lines, ends = [], []
    roles: list[Indices] = []
    for piece in pieces:
        line = np.array([piece.constant, piece.slope])[:, sets] * share * used.y
        C = (piece.start + piece.end) / 2 if piece.end < math.inf else 2 * piece.start
        alpha, upper = np.array([1, C]) @ line, C * used.weights
        zero_tol = TIE * np.minimum(upper, alpha.max())
        role = (alpha > zero_tol).astype(np.int8) + (upper - alpha <= zero_tol)
        if not roles or (role != roles[-1]).any():
            lines.append(line)
            roles.append(role)
            ends.append(piece.start)
    if (limit := pieces[-1].end) < math.inf:
        warnings.warn(f"Past C = {limit:.3g}, float64 cannot follow the path.", stacklevel=2)
    breakpoints = np.array(ends[1:])
    breakpoints.flags.writeable = False
    return ExactPath(breakpoints, limit, data, np.array(lines), np.array(roles))


def _pieces(data: TrainingSet) -> tuple[list[Piece], Array, Indices]:
    """Return the pieces from C = 0 on, and the arrays `share` and `sets`.

    Equal points of one class are merged into one variable. Row i has the fraction share[i] of
    variable sets[i], in proportion to its weight.
    """
    model = Model(data)
    space, y, weights = model.space, model.data.y, model.data.weights
    K = space.block(space.rows, space.rows)
    _, first, sets = np.unique(
        np.column_stack([K, y]), return_index=True, return_inverse=True, axis=0
    )
    totals = np.bincount(sets, weights).astype(np.float64)
    K = K[np.ix_(first, first)]
    spread = float(K.diagonal().mean() - K.mean()) or 1.0

    # Start from one exact solution, at a C of the data's own scale, and go both ways.
    model = Model(with_C(data, C := 1 / (math.e * spread * totals.mean())))
    with Watch(_TOL, None, False) as watch:
        alpha = model.refine(solve_to_point(model, _TOL, watch)[1]).alpha
    is_full = np.bincount(sets, alpha < model.program.upper) == 0
    beta = y[first] * np.where(is_full, C * totals, np.bincount(sets, alpha))
    follower = PathFollower(K / 2 + K.T / 2, y[first], totals, beta, C)
    below = [Piece(p.end, p.start, p.constant, p.slope) for p in follower.pieces(-1)][::-1]
    if not below or below[0].start > 0:
        raise SolveError("Rounding hides the start of this path. Scale the features.")
    pieces = [p for p in (*below, *follower.pieces(1)) if p.end - p.start > TIE * p.start]
    return pieces, weights / totals[sets], sets


def _fitted(model: Model) -> Solution:
    try:
        return solve(model, tol=_TOL, progress=False)
    except SolveError:
        return solve(model, tol=DEFAULT_RTOL, progress=False)
