"""Check that the prediction in a loss is wᵀφ(x) + b alone, with no further term such as zᵢᵀc."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svm_cvx.core.arrays import Array, Mask
from svm_cvx.modelling.model.entries import OBJECTIVE, NoModel, needs_a_kernel
from svm_cvx.modelling.model.loss import SAME, Loss, extremes, is_constant
from svm_cvx.modelling.model.probes import random_values
from svm_cvx.modelling.model.roles import Roles
from svm_cvx.symbolic.expressions.linear_maps import Gather
from svm_cvx.symbolic.expressions.terms import Term, Variable


def require_nothing_else(roles: Roles) -> None:
    """Raise `NoModel` unless the loss adds only an intercept, margins and slack to the scores."""
    loss, entries = roles.loss, roles.entries
    linked, linked_columns = _through_slack(roles)
    suspects = roles.unexplained | linked_columns
    leaves: set[Any] = {x for x, place in entries.columns.items() if suspects[place].any()}
    terms = [term for key, term in entries.terms() if key in loss.keys and not loss.is_score(term)]
    with_kernels = {term.leaf for term in terms if needs_a_kernel(term)}

    def is_another_kernel(term: Term) -> bool:
        return term.leaf in with_kernels and needs_a_kernel(term) and not loss.is_score(term)

    # What the suspects add to each entry, at random values.
    probe = random_values(entries)
    added = loss.others @ (probe * suspects)
    if with_kernels:
        added += entries.value(entries.split(probe), is_another_kernel)

    # The weight of a feature that equals y has the numbers of a shared slack, but not its form.
    steps = (step for term in terms if term.leaf in leaves for step in term.maps)
    may_be_y = is_constant(added[loss.used]) and not all(isinstance(s, Gather) for s in steps)
    if added[linked].any() or may_be_y or not _is_slack_function(loss, added):
        names = sorted(x.name for x in leaves | with_kernels if isinstance(x, Variable))
        what = f"the variable {names[0]!r}" if names else "a non-linear term"
        what = "a constraint's multiplier, or a second term with data," if entries.is_dual else what
        raise NoModel(f"{what} enters the loss as wᵀφ(x) + b does")


def _through_slack(roles: Roles) -> tuple[Mask, Mask]:
    """Find variables that enter the loss indirectly, as c does in a loss on m + Zc with m ≤ f.

    There mᵢ looks like the slack of point i. Returns two masks: the entries without f that have
    exactly one such variable, and the other columns whose coefficients vary over those entries.
    """
    loss = roles.loss
    linked = (loss.others != 0) @ (1 * roles.is_slack) == 1
    linked &= (np.diff(loss.slopes.indptr) == 0) & ~roles.entries.among([OBJECTIVE])
    coefficients = sparse.csc_array(loss.others[np.flatnonzero(linked)])
    low, high = extremes(coefficients, coefficients.data)
    return linked, (high - low > SAME * np.abs(high)) & ~roles.is_slack


def _is_slack_function(loss: Loss, added: Array) -> bool:
    """Whether what is `added` acts as slack, as the correcting function of SVM+ does.

    Slack enters every entry with one sign, whichever way f does, and the same values stand in a
    constraint or a penalty of their own.
    """
    without_f = np.diff(loss.slopes.indptr) == 0
    own, elsewhere = added[loss.used], added[without_f]
    if not own.any():
        return True
    if loss.slope is None:
        return _all_among(own, elsewhere)
    own, slope = (own / np.abs(loss.slope))[own != 0], loss.slope[own != 0]
    if slope.min() < 0 < slope.max():
        return _all_among(own, elsewhere) or _all_among(-own, elsewhere)
    # With f of one sign throughout, only a constraint g ≥ 0 tells slack from a part of f.
    bounded = loss.entries.among(loss.entries.inequalities)[without_f]
    return bool(loss.is_inequality.all()) and _all_among(own, elsewhere[bounded])


def _all_among(values: Array, others: Array) -> bool:
    others = np.sort(np.append(others, np.inf))
    tolerance = SAME * np.abs(values).max()
    return bool((others[np.searchsorted(others, values - tolerance)] <= values + tolerance).all())
