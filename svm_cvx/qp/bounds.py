"""Certify a candidate for a `Program`, in plain NumPy.

Weak duality does the work: any feasible (w, b) bounds the optimum from above, and any feasible α
from below. So we repair the candidate, evaluate both objectives, and widen the bounds by what
rounding could have cost. The distance between them splits exactly into three KKT residuals:

    primal − dual = ½‖w − Σαᵢyᵢφ(xᵢ)‖² + Σαᵢ·max(0, yᵢf(xᵢ) − 1) + Σ(Cᵢ − αᵢ)ξᵢ
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.certificate import Certificate, Condition, by_row, ratio
from svm_cvx.qp.program import Point, Program
from svm_cvx.qp.spaces import ROUNDING, FunctionValues

STATIONARITY = "stationarity"

CONDITIONS = {
    "margin": "yᵢf(xᵢ) ≥ 1 − ξᵢ",
    "box": "0 ≤ αᵢ ≤ Cᵢ",
    "balance": "Σ αᵢyᵢ = 0",
    STATIONARITY: "w = Σ αᵢyᵢφ(xᵢ)",
    "margin complementarity": "αᵢ = 0 beyond the margin",
    "slack complementarity": "αᵢ = Cᵢ where ξᵢ > 0",
}

# A margin is certainly positive if it is this many times its rounding error.
_CLEARLY_POSITIVE = 16

# A margin is unreliable if its rounding error is more than this fraction of the largest target.
_UNRELIABLE = 1e-3


class Evaluation(NamedTuple):
    """A candidate's certificate, with the objectives and margins that were computed for it."""

    certificate: Certificate
    primal: float  # the two objectives, before they are widened by their rounding errors
    dual: float
    values: FunctionValues
    excess: Array
    stretch: float = 1.0  # what (w, b) was multiplied by for the upper bound


class Margins(NamedTuple):
    """The margins of (w, b) multiplied by `stretch`. `cost` is their loss, ΣCᵢξᵢ."""

    stretch: float
    excess: Array
    cost: float
    noise: float  # the rounding error in the objective that the margins cause


def certify(program: Program, point: Point, rtol: float, labels: Indices) -> Evaluation:
    """Certify `point`. `labels` gives the caller's row number for each variable."""
    alpha = program.feasible(point.alpha)
    values = program.space.evaluate(point.w)
    excess, noise = excess_of(program, point, values)
    linear = float(program.total @ point.intercepts)

    def objective(m: Margins) -> float:
        return m.stretch**2 * values.norm2 / 2 + m.cost + m.stretch * linear

    margins = min(repairs(program, alpha, excess, noise, rtol), key=objective)
    primal = objective(margins)
    norm2, norm2_noise, distance2 = program.space.measure(program.coef(alpha), point.w, values)
    dual = float(program.target @ alpha) - norm2 / 2

    upper = primal + margins.noise + values.norm2_noise / 2 + ROUNDING * (abs(primal) + abs(linear))
    lower = dual - norm2_noise / 2 - dual_noise(program, point, alpha)
    size = abs(primal) if math.isfinite(primal) else abs(dual)
    conditions = (
        *feasibility(program, point.alpha, excess, labels),
        Condition(*_worded(STATIONARITY), float(ratio(distance2 / 2, size))),
        *complementarity(program, alpha, margins.excess, size, labels),
    )
    notes: tuple[str, ...] = ()
    if (rounding := (upper - primal) + (dual - lower)) > rtol * size > 0:
        notes = (
            f"Rounding alone parts the bounds by {rounding / size:.1e} of the objective, with α up "
            f"to {alpha.max():.1e}: float64 cannot show more at this point.",
        )
    certificate = Certificate(upper, lower, rtol, conditions, notes)
    return Evaluation(certificate, primal, dual, values, excess, margins.stretch)


def excess_of(program: Program, point: Point, values: FunctionValues) -> tuple[Array, Array]:
    """Return each margin minus its target, set to 0 if within its noise, and that noise."""
    excess = program.excess(values.scores, point.intercepts)
    constants = np.abs(point.intercepts)[program.group] + np.abs(program.target)
    noise = values.noise[program.rows] + ROUNDING * constants
    return np.where(np.abs(excess) <= noise, 0.0, excess), noise


def repairs(
    program: Program, alpha: Array, excess: Array, noise: Array, rtol: float
) -> list[Margins]:
    """Return the margins of (w, b), and of (w, b) scaled up until each nearly met margin holds.

    A hard margin needs that scaling to be feasible at all. Under a huge C, it keeps a solver's
    small errors from being charged as slack.
    """
    stretches = [1.0]
    if (program.target > 0).all():
        reached = 1 + excess / program.target
        # A margin that is positive only by rounding cannot be stretched to anything.
        least = np.where(
            np.isinf(program.upper), _CLEARLY_POSITIVE * noise / program.target, 1 - rtol
        )
        nearly = (reached < 1) & (reached > least)
        if nearly.any():
            stretches.append(1 / reached[nearly].min())
    # An error of δ in a margin that is just met moves the optimum by about αδ, which we double for
    # safety. An unreliable margin may be far from met, so it is charged Cδ.
    is_unreliable = noise > _UNRELIABLE * (np.abs(program.target).max() or np.inf)
    multiplier = np.where(is_unreliable, program.upper, 2 * alpha)
    options = []
    for stretch in stretches:
        new = stretch * excess + (stretch - 1) * program.target
        new[np.abs(new) <= stretch * noise] = 0
        short, on = new < 0, new == 0
        cost = float(program.upper[short] @ -new[short])
        error = float(program.upper[short] @ noise[short] + multiplier[on] @ noise[on])
        options.append(Margins(float(stretch), new, cost, error))
    return options


def dual_noise(program: Program, point: Point, alpha: Array) -> float:
    """Return what rounding in the balance and in Σ tⱼαⱼ can add to the dual objective."""
    unbalanced = np.abs(point.intercepts) @ np.abs(program.imbalance(alpha))
    return float(unbalanced + ROUNDING * (np.abs(program.target) @ alpha))


def feasibility(program: Program, alpha: Array, excess: Array, labels: Indices) -> list[Condition]:
    """Return the conditions that a candidate must meet before its objective means anything."""
    shortfall = np.where(np.isinf(program.upper), np.maximum(-excess, 0), 0)
    outside = np.maximum(
        ratio(np.maximum(-alpha, 0), np.abs(alpha).max()), alpha / program.upper - 1
    )
    imbalance = ratio(np.abs(program.imbalance(alpha)).max(), np.abs(alpha).sum())
    return [
        by_row(
            *_worded("margin"), ratio(shortfall, np.abs(program.target).max()), labels, add=False
        ),
        by_row(*_worded("box"), outside, labels, add=False),
        Condition(*_worded("balance"), float(imbalance)),
    ]


def complementarity(
    program: Program, alpha: Array, excess: Array, size: float, labels: Indices
) -> list[Condition]:
    """Return both complementary slackness conditions, each as its share of the gap."""
    room = np.where(np.isinf(program.upper), 0, program.upper - alpha)
    beyond = ratio(alpha * np.maximum(excess, 0), size)
    within = ratio(room * np.maximum(-excess, 0), size)
    return [
        by_row(*_worded("margin complementarity"), beyond, labels, add=True),
        by_row(*_worded("slack complementarity"), within, labels, add=True),
    ]


def _worded(name: str) -> tuple[str, str]:
    return name, CONDITIONS[name]
