"""Find the half-width ε of a regression's tube, wherever the statement has it."""

from __future__ import annotations

import numpy as np

from svm_cvx.core.arrays import Array
from svm_cvx.modelling.model.entries import OBJECTIVE
from svm_cvx.modelling.model.roles import Roles
from svm_cvx.symbolic.expressions.evaluator import Values
from svm_cvx.symbolic.expressions.terms import Atom


def half_width(roles: Roles, values: Values, residuals: Array) -> float:
    """Return ε, given the `residuals` f − y, both in the units of the scores."""
    loss, entries = roles.loss, roles.entries
    if loss.point is None or loss.slope is None:
        return 0.0
    steepness, slack = np.abs(loss.slope), entries.joined(values) * roles.is_slack
    absolute = [a for a in entries.evaluator.description.atoms if a.name in ("abs", "norm1")]

    # In f − y − ε ≤ ξ, it is what the entry holds besides the residual and the slack.
    without_slack = entries.value(values)[loss.used] - roles.coefficients @ slack
    epsilon = float(np.median((loss.slope * residuals[loss.point] - without_slack) / steepness))

    if entries.multiplier_variables is not None:  # a dual's ε‖β‖₁ has multipliers of size ε
        own = np.zeros(len(slack))
        for atom in absolute:
            own[entries.columns.get(entries.multiplier_variables[atom.key, 0], slice(0))] = 1
        return abs(epsilon) + float((np.abs(roles.coefficients @ (slack * own)) / steepness).max())

    # In |f − y| − ε, it stands beside the atom.
    beside = []
    for key, term in entries.terms():
        if key is not OBJECTIVE and isinstance(term.leaf, Atom) and term.leaf in absolute:
            inside = entries.among([(term.leaf.key, 0)])[loss.used]
            rest = entries.blocks[key].only(
                lambda t: (
                    t.leaf is None or (t.leaf.shape in [(), (1,)] and not isinstance(t.leaf, Atom))
                )
            )
            if inside.any():
                weight = (
                    entries.evaluator.coefficients(term).sum(axis=1).mean()
                    * steepness[inside].mean()
                )
                beside.append(-entries.evaluator.value(rest, values).mean() / weight)
    return max(epsilon + float(np.median(beside or [0])), 0.0)
