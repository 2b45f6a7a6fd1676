"""Judge anybody's answer to a two-class SVM problem."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svm_cvx._util.arrays import EPS, Array, ArrayLike, as_number, as_positive, as_vector
from svm_cvx.certificate import DEFAULT_RTOL, Certificate, by_row, conditions_of, ratio, worst_error
from svm_cvx.data.training import input_rows, labelled_set
from svm_cvx.engine import solve
from svm_cvx.errors import InputError, NotSeparableError, SolveError
from svm_cvx.kernels import KernelLike, Linear
from svm_cvx.qp.bounds import STATIONARITY, Verdict
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.program import Point
from svm_cvx.qp.spaces import LinearSpace

# An α this near the optimal one, relative to the largest, differs only in how it was rounded.
_SAME_ALPHA = 1e-12

# The α that we find for a lone w leaves a gap this many times smaller than the one allowed.
_SPARE = 1000

# A gap that leaves w free to move by more than this share of its length says little about it.
_LOOSE_W = 1e-2

# A slip is named if undoing it brings the answer this many times nearer to optimal.
_MUCH_BETTER = 30


def certify(
    X: ArrayLike,
    y: ArrayLike,
    *,
    alpha: ArrayLike | None = None,
    w: ArrayLike | None = None,
    b: float | None = None,
    C: float = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
    rtol: float = DEFAULT_RTOL,
) -> Certificate:
    """Prove that an answer is optimal, or name the conditions and the rows that it breaks.

    Parameters
    ----------
    X, y, C, kernel, sample_weight
        The problem, as for `kernel_dual`.
    alpha, w, b
        The answer: α ≥ 0 with one entry per row, or w (linear kernel), or both. Without `w`, the
        one that α implies is judged. Without `b`, the best intercept is used. Without `alpha`,
        one is searched for to give the lower bound, and is checked like any other.
    rtol
        The most that the gap and each residual may be.

    Examples
    --------
    >>> X, y = [[0, 0], [4, 0], [0, 2]], [-1, 1, 1]
    >>> certify(X, y, alpha=[0.625, 0.125, 0.5]).ok
    True
    >>> certify(X, y, w=[0.5, 1], b=1).notes
    ("b has the wrong sign: here f(x) = wᵀx + b, and LIBSVM's rho is −b.",)
    """
    rtol = as_positive(rtol, "rtol")
    model = Model(labelled_set(X, y, C, sample_weight, kernel, copy=False))
    data = model.given
    if alpha is None and w is None:
        raise InputError("Give the answer to certify as alpha, as w and b, or as both.")
    if w is not None and not isinstance(data.kernel, Linear):
        raise InputError(f"w exists only for the linear kernel; for {data.kernel!r} give alpha.")
    w = None if w is None else as_vector(w, "w", data.n_features, "feature")
    b = None if b is None else as_number(b, "b")
    if alpha is None:
        alpha = _dual_partner(model, min(rtol, 1.0))
    alpha = as_vector(alpha, "alpha", data.n_rows, "row of X (0 for all but the support vectors)")
    with np.errstate(over="ignore", invalid="ignore"):  # a diverged solver is judged too
        certificate = _judge(model, alpha, w, b, rtol)
        if certificate.ok:
            return certificate
        notes = _slips(model, alpha, w, b, certificate)
    return replace(certificate, notes=(*certificate.notes, *notes))


def _dual_partner(model: Model, rtol: float) -> Array:
    """Return a good α. Any feasible one gives a true bound, so its source need not be trusted."""
    try:
        return solve(model, tol=rtol / _SPARE).alpha
    except SolveError as error:
        return np.asarray(error.solution.alpha)
    except NotSeparableError:  # then the candidate breaks a margin, which is the finding
        return np.zeros(model.given.n_rows)


def _judge(
    model: Model, given: Array, w: Array | None, b: float | None, rtol: float
) -> Certificate:
    program, alpha = model.program, given[input_rows(model.data)]
    implied = model.space.expand(program.coef(program.feasible(alpha)))
    point = _point(model, alpha, implied if w is None else w, b)
    verdict = model.judge(point, rtol)
    certificate = verdict.certificate
    if certificate.ok:
        certificate = replace(
            certificate, notes=(*certificate.notes, *_caveats(model, point, verdict))
        )
    if not certificate.ok and w is None and _rounding_matters(model, alpha, rtol):
        exact = model.refine(point)
        if np.abs(exact.alpha - alpha).max() <= _SAME_ALPHA * alpha.max():
            note = "Σαᵢyᵢφ(xᵢ) cancels to rounding here, so w was taken from the margin equations."
            certificate = model.judge(_point(model, alpha, exact.w, b), rtol).certificate
            certificate = replace(certificate, notes=(note,))
    stray = ratio(np.abs(given) * (model.given.weights == 0), np.abs(given).max())
    if not stray.any():
        return certificate
    ignored = by_row("zero weight", "αᵢ = 0 where Cᵢ = 0", stray, np.arange(len(given)), add=False)
    return replace(certificate, _conditions=(*conditions_of(certificate), ignored))


def _caveats(model: Model, point: Point, verdict: Verdict) -> Iterator[str]:
    """Say what a certificate that passes does not show."""
    if verdict.stretch > 1 + _SAME_ALPHA:
        yield (
            f"Some margins fall just short of 1, so the upper bound is that of the candidate "
            f"repaired: (w, b) times 1 + {verdict.stretch - 1:.1e}. Its own objective is higher."
        )
    moved = np.abs(model.program.feasible(point.alpha) - point.alpha).max()
    if moved > _SAME_ALPHA * point.alpha.max():
        yield (
            "α is just outside its box or off balance, so the lower bound is that of the candidate "
            f"repaired: entries moved by up to {moved:.1e}."
        )
    certificate, norm = verdict.certificate, math.sqrt(verdict.values.norm2)
    reach = math.sqrt(2 * max(certificate.primal - certificate.dual, 0))  # ‖w − w*‖ is at most this
    is_exactly_zero = not norm and not certificate.residuals[STATIONARITY]
    if reach > _LOOSE_W * norm and not is_exactly_zero:
        yield (
            f"The gap is small only because w hardly moves the objective. It fixes w to within "
            f"{reach:.1e}, and ‖w‖ is {norm:.1e}. Scale the features up, or raise C, to judge w."
        )


def _point(model: Model, alpha: Array, w: Array, b: float | None) -> Point:
    best = model.program.point(alpha, w)
    if b is None:
        return best
    # Under a large offset b is huge, and its last digits are as good as float64 allows.
    space = model.space
    offset, size = b - space.shift(w), abs(b) + abs(space.shift(w))
    if isinstance(space, LinearSpace):
        size += float(np.abs(w) @ np.abs(space.centre))
    play = 4 * EPS * size
    return best._replace(offsets=np.clip(best.offsets, offset - play, offset + play))


def _rounding_matters(model: Model, alpha: Array, rtol: float) -> bool:
    """Whether a change of α in its last digits could move a margin by `rtol`."""
    rows = model.space.rows[np.argsort(-alpha)[:100]]
    reach = np.abs(model.space.block(rows, rows)).max()
    return bool(_SAME_ALPHA * np.abs(alpha).max() * reach > rtol / len(alpha))


def _slips(
    model: Model, alpha: Array, w: Array | None, b: float | None, certificate: Certificate
) -> list[str]:
    """Recognise the usual differences of convention."""
    notes, signed = [], alpha * model.given.y
    if alpha.min() < 0 < alpha.max() and (signed.min() >= 0 or signed.max() <= 0):
        notes.append(
            "alpha is signed: it looks like yᵢαᵢ, as in scikit-learn's dual_coef_ and LIBSVM's "
            "sv_coef. Pass its absolute value."
        )
        alpha = np.abs(alpha)
        certificate = _judge(model, alpha, w, b, certificate.rtol)
    minus_b = None if b is None else -b
    guesses = {}
    if b:
        note = "b has the wrong sign: here f(x) = wᵀx + b, and LIBSVM's rho is −b."
        guesses[note] = (w, minus_b)
    if w is not None:
        note = "w has the wrong sign: here the larger label is +1, whichever comes first."
        guesses[note] = (-w, b)
        guesses[note.replace("w has", "w and b have")] = (-w, minus_b)
    errors = {
        note: worst_error(_judge(model, alpha, *guess, certificate.rtol))
        for note, guess in guesses.items()
    }
    if errors and not certificate.ok:
        likeliest = min(errors, key=errors.__getitem__)
        if errors[likeliest] < max(
            certificate.rtol, min(worst_error(certificate), 1) / _MUCH_BETTER
        ):
            notes.append(likeliest)
    return notes
