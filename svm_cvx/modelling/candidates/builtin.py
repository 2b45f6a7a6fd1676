"""Certify another solver's answer to a built-in model with w = Σβⱼφ(xⱼ) and bounds on α."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from svm_cvx.core.arrays import EPS, Array
from svm_cvx.core.certificate import Certificate, by_row, conditions_of, ratio, worst_error
from svm_cvx.core.data.training import allowance, input_rows
from svm_cvx.core.errors import NotSeparableError, SolveError
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.qp.bounds import STATIONARITY, Evaluation
from svm_cvx.qp.engine import solve
from svm_cvx.qp.models.base import Model
from svm_cvx.qp.models.nu import NuClassification
from svm_cvx.qp.program import Point
from svm_cvx.qp.spaces import LinearSpace

# An α this near the optimal one, relative to the largest, differs only in how it was rounded.
_SAME_ALPHA = 1e-12

# A candidate without α is paired with ours, solved to a gap this many times smaller than `rtol`.
_TIGHTER = 1000

# The gap gives ‖w − w*‖ ≤ √(2·(primal − dual)). The certificate adds a note if that bound is more
# than this fraction of ‖w‖.
_LOOSE_W = 1e-2

# A sign error is suggested if correcting it makes the worst residual this many times smaller.
_MUCH_BETTER = 30


def certify_builtin(model: Model, candidate: Candidate, rtol: float) -> Certificate:
    """Return an answer's certificate. For ν-SVC, any positive multiple of (w, b, α) will do."""
    w, b, coef = candidate
    if coef is None:
        coef, best_w = _dual_partner(model, min(rtol, 1.0))
        if isinstance(model, NuClassification) and w is not None and best_w is not None:
            coef = coef * np.linalg.norm(w) / np.linalg.norm(best_w)
    if isinstance(model, NuClassification) and coef.any():
        scale = model.nu / np.abs(coef).sum()
        w, b, coef = (None if v is None else scale * v for v in (w, b, coef))
    assert coef is not None
    with np.errstate(over="ignore", invalid="ignore"):  # the candidate may have diverged
        certificate = _certificate(model, coef, w, b, rtol)
        notes = [] if certificate.ok else _convention_errors(model, coef, w, b, certificate)
    notes += allowance(model.data)
    return model.worded(replace(certificate, notes=(*certificate.notes, *notes)))


def _dual_partner(model: Model, rtol: float) -> tuple[Array, Array | None]:
    """Return our own solver's signed α and w. Any feasible α gives a valid lower bound."""
    try:
        ours = solve(model, tol=rtol / _TIGHTER)
    except SolveError as error:
        if (ours := error.solution) is None:
            raise
    except NotSeparableError:  # then the candidate breaks a margin, which is the finding
        return np.zeros(model.given.n_rows), None
    return ours.dual_coef, ours.w


def _certificate(
    model: Model, given: Array, w: Array | None, b: float | None, rtol: float
) -> Certificate:
    """Certify the signed α `given`. A missing w or b is computed from it."""
    program, alpha = model.program, model.alpha_from(given[input_rows(model.data)])
    implied = model.space.expand(program.coef(program.feasible(alpha)))
    point = _point(model, alpha, implied if w is None else w, b)
    evaluation = model.certify(point, rtol)
    certificate = evaluation.certificate
    if certificate.ok:
        certificate = replace(
            certificate, notes=(*certificate.notes, *_caveats(model, point, evaluation))
        )
    if not certificate.ok and w is None and _rounding_matters(model, alpha, rtol):
        exact = model.refine(point)
        if np.abs(exact.alpha - alpha).max() <= _SAME_ALPHA * alpha.max():
            note = "Σαᵢyᵢφ(xᵢ) cancels to rounding here, so w was taken from the margin equations."
            certificate = model.certify(_point(model, alpha, exact.w, b), rtol).certificate
            certificate = replace(certificate, notes=(note,))
    stray = ratio(np.abs(given) * (model.given.weights == 0), np.abs(given).max())
    if not stray.any():
        return certificate
    ignored = by_row("zero weight", "αᵢ = 0 where Cᵢ = 0", stray, np.arange(len(given)), add=False)
    return replace(certificate, _conditions=(*conditions_of(certificate), ignored))


def _caveats(model: Model, point: Point, evaluation: Evaluation) -> Iterator[str]:
    """Say what a certificate that passes does not show."""
    if evaluation.stretch > 1 + _SAME_ALPHA:
        yield (
            f"Some margins fall just short of 1, so the upper bound is that of the candidate "
            f"repaired: (w, b) times 1 + {evaluation.stretch - 1:.1e}. Its own objective is higher."
        )
    moved = np.abs(model.program.feasible(point.alpha) - point.alpha).max()
    if moved > _SAME_ALPHA * point.alpha.max():
        yield (
            "α is just outside its box or off balance, so the lower bound is that of the candidate "
            f"repaired: entries moved by up to {moved:.1e}."
        )
    certificate, norm = evaluation.certificate, math.sqrt(evaluation.values.norm2)
    reach = math.sqrt(2 * max(certificate.primal - certificate.dual, 0))  # ‖w − w*‖ is at most this
    is_exactly_zero = not norm and not certificate.residuals[STATIONARITY]
    if reach > _LOOSE_W * norm and not is_exactly_zero:
        yield (
            f"The gap is small only because w hardly moves the objective. It fixes w to within "
            f"{reach:.1e}, and ‖w‖ is {norm:.1e}. Scale the features up, or raise C, to test w."
        )


def _point(model: Model, alpha: Array, w: Array, b: float | None) -> Point:
    """Return the candidate as a `Point`, with b moved to the centred feature space."""
    best = model.program.point(alpha, w)
    if b is None:
        return best
    # On data far from the origin b is huge, and its last digits are rounding. Within that error,
    # take the b nearest to the best one.
    space = model.space
    intercept, size = b - space.shift(w) - model.baseline, abs(b) + abs(space.shift(w))
    if isinstance(space, LinearSpace):
        size += float(np.abs(w) @ np.abs(space.centre))
    rounding_error = 4 * EPS * size
    # Two intercepts are b ∓ ρ or b ± ε. Only their mean is given, so ρ or ε keeps its best value.
    middle = best.intercepts.mean()
    return best._replace(
        intercepts=best.intercepts
        - middle
        + np.clip(middle, intercept - rounding_error, intercept + rounding_error)
    )


def _rounding_matters(model: Model, alpha: Array, rtol: float) -> bool:
    """Whether a change of α in its last digits could move a margin by `rtol`."""
    rows = model.program.rows[np.argsort(-alpha)[:100]]
    reach = np.abs(model.space.block(rows, rows)).max()
    return bool(_SAME_ALPHA * np.abs(alpha).max() * reach > rtol / len(alpha))


def _convention_errors(
    model: Model, coef: Array, w: Array | None, b: float | None, certificate: Certificate
) -> list[str]:
    """Return a note for each likely sign error: yᵢαᵢ passed as α, or w or b negated."""
    notes, y = [], model.given.y
    is_signed = (coef * y).min() < 0 < (coef * y).max() and (coef.min() >= 0 or coef.max() <= 0)
    if is_signed and model.task == "classification":
        notes.append(
            "alpha is signed: it looks like yᵢαᵢ, as in scikit-learn's dual_coef_ and LIBSVM's "
            "sv_coef. Pass its absolute value."
        )
        coef = np.abs(coef) * y
        certificate = _certificate(model, coef, w, b, certificate.rtol)
    minus_b = None if b is None else -b
    guesses = {}
    if b:
        note = "b has the wrong sign: here f(x) = wᵀx + b, and LIBSVM's rho is −b."
        guesses[note] = (w, minus_b)
    if w is not None and model.task == "classification":
        note = "w has the wrong sign: here the larger label is +1, whichever comes first."
        guesses[note] = (-w, b)
        guesses[note.replace("w has", "w and b have")] = (-w, minus_b)
    errors = {
        note: worst_error(_certificate(model, coef, *guess, certificate.rtol))
        for note, guess in guesses.items()
    }
    if errors and not certificate.ok:
        likeliest = min(errors, key=errors.__getitem__)
        if errors[likeliest] < max(
            certificate.rtol, min(worst_error(certificate), 1) / _MUCH_BETTER
        ):
            notes.append(likeliest)
    return notes
