"""Certify anybody's answer to a two-class SVM problem."""

from __future__ import annotations

from svm_cvx.core.arrays import ArrayLike, as_positive
from svm_cvx.core.certificate import DEFAULT_RTOL, Certificate
from svm_cvx.core.data.training import labelled_set
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.modelling.candidates.builtin import certify_builtin
from svm_cvx.modelling.candidates.candidate import Candidate
from svm_cvx.qp.models.base import Model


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
        one that α implies is checked. Without `b`, the best intercept is used. Without `alpha`,
        one is searched for to give the lower bound, and is checked like any other.
    rtol
        The tolerance on the relative duality gap and on each KKT residual.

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
    return certify_builtin(model, Candidate.of(model.given, w, b, alpha, None), rtol)
