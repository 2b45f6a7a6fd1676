"""The answer to each exercise of the notebooks, and its hint. Students: this is the key."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from svm_cvx.checks.kit.exact_cases import cases
from svm_cvx.core.arrays import Array
from svm_cvx.core.errors import InputError, NotSeparableError
from svm_cvx.core.kernels import Linear, Polynomial
from svm_cvx.datasets.course.questions import (
    Question,
    formula,
    graded,
    holds,
    numbers,
    on_paper,
    parts,
    word,
)
from svm_cvx.datasets.grader import Feedback
from svm_cvx.datasets.toy import wave
from svm_cvx.formulations import hard_margin_primal

Rng = np.random.Generator

# Figures that take a data set or a solver's run to find. The tests compute both afresh.
MEAN_SQUARED_DISTANCE = 8.8e5  # between two unscaled training points of notebook 5
STEPS_TO_SMALL_GAP = 33  # of the SMO in notebook 6, until its gap is below 0.001


def check_answer(exercise: str, answer: Any) -> Feedback:
    """Grade an answer to an exercise of the notebooks. The result is true if the answer is right.

    Parameters
    ----------
    exercise
        The notebook's number and the exercise's, such as "3.1".
    answer
        In the form that the notebook shows. A number may be a fraction, or be rounded to two
        decimals if that leaves two significant digits. A formula is tried at 200 points.

    Examples
    --------
    >>> check_answer("3.1", 1)
    The answer is not right yet.
    <BLANKLINE>
    The two duals differ only by the box. When does the hard margin's α fit in it?
    """
    if not isinstance(exercise, str) or exercise not in QUESTIONS:
        raise InputError(
            f'{exercise!r} names no exercise. A name is a string, such as "3.1" for the first '
            "exercise of notebook 3."
        )
    return graded(QUESTIONS[exercise], answer)


def _size(rng: Rng) -> float:
    """Draw a positive number, from 0.03 to 30."""
    return float(10 ** rng.uniform(-1.5, 1.5))


def _vector(rng: Rng) -> Array:
    return rng.normal(size=rng.integers(2, 6)) * _size(rng)


def _two_bounds(rng: Rng) -> tuple[float, float]:
    primal = _size(rng)
    return primal, primal * rng.uniform(0.05, 0.99)


def _gram_and_C(rng: Rng) -> tuple[Array, float]:
    X = rng.normal(size=(rng.integers(2, 7), 2))
    return X @ X.T, _size(rng)


def _least_squares_data(rng: Rng) -> tuple[Array, Array]:
    b = _vector(rng)
    return rng.normal(size=(len(b), rng.integers(2, 6))), b


def _bounded_dual(total: float, v: Array) -> float:
    w = np.clip(v, -1 / 4, 1 / 4)
    return float(total + w @ w / 2 - w @ v)


def _keeps_the_distances(points: Any) -> bool:
    """Whether the points' Gram matrix, in float64, still gives the distances of the timestamps."""
    X = next(case.X for case in cases() if case.name == "timestamps_linear")
    Z = np.asarray(points, dtype=float).reshape(len(X), -1)
    K, exact = Z @ Z.T, ((X[:, None] - X) ** 2).sum(axis=2)
    return bool(np.allclose(K.diagonal()[:, None] + K.diagonal() - 2 * K, exact))


def _are_the_bounds(names: Any) -> bool:
    """Whether these name the two bounds on α. A dict may say of each name whether it counts."""
    chosen = {name for name in names if not isinstance(names, dict) or names[name]}
    if unknown := chosen - {"balance", "nonnegative", "box"}:
        raise InputError(f"{unknown.pop()!r} is not one of balance, nonnegative and box.")
    return chosen == {"nonnegative", "box"}


def _has_hard_margin(explorer: Any, kernel: type) -> bool:
    found = explorer.solution
    return bool(explorer.controls["hard"].value and found and isinstance(found.kernel, kernel))


def _has_three_support_vectors(explorer: Any) -> bool:
    return _has_hard_margin(explorer, Linear) and len(explorer.solution.support) == 3


def _solves_xor(explorer: Any) -> bool:
    if not (_has_hard_margin(explorer, Polynomial) and len(explorer.X) == 4):
        return False
    try:
        hard_margin_primal(explorer.X, explorer.y).solve()
    except NotSeparableError:
        return bool(explorer.solution.kernel.degree == 2)
    return False


QUESTIONS: dict[str, Question] = {
    "1.1": numbers(
        125 / 8, "Which multiple of the old (w, b) meets the new constraints? P has a square in it."
    ),
    "1.2": parts(
        {"w": [1 / 20, 1], "margin": 1 / math.hypot(1 / 20, 1)},
        "Write the three equations of the table again, for the new points. The margin is 1/‖w‖.",
    ),
    "1.3": on_paper("w b", seed=1, level=1),
    "2.1": numbers(
        [1 / 8, 1 / 2], "Start with v = Σαᵢyᵢxᵢ. Only a point off its margin adds to the sum."
    ),
    "2.2": formula(
        lambda total: total**-0.5,
        lambda rng: (_size(rng),),
        "Put w = v into P = D, and solve for ‖w‖. The margin is 1/‖w‖.",
    ),
    "2.3": on_paper("alpha", seed=2, level=2),
    "3.1": numbers(
        5 / 8, "The two duals differ only by the box. When does the hard margin's α fit in it?"
    ),
    "3.2": parts(
        {"near": 1, "far": 0},
        "Which role has a point with slack? And w holds the term αᵢyᵢxᵢ: can that grow for ever?",
    ),
    "3.3": on_paper("w b alpha", seed=0, C=1, level=1),
    "4.1": numbers(6, "Multiply out the square, and count the features. Is a constant among them?"),
    "4.2": parts(
        {"sum": True, "product": True, "difference": False},
        "Try to build a feature map from φ₁ and φ₂. Can K(x, x) of a kernel be negative?",
    ),
    "4.3": parts(
        {"alpha": [1 / 2, 1 / 2, 1 / 2, 3 / 2], "b": 1 / 2},
        "Put every point on its margin, with K = I. Then use the balance. The −1 point comes last.",
    ),
    "4.4": on_paper("alpha b", seed=0, kernel=Polynomial(2, coef0=1), level=1),
    "5.1": holds(
        lambda gamma: 1 / 3 < gamma * MEAN_SQUARED_DISTANCE < 3,
        "How far apart are two unscaled points? Work that out from the features' variances.",
    ),
    "5.2": formula(
        lambda P, D: (P - D) / P,
        _two_bounds,
        "How low can the optimum be? The share is of the objective that SVC reached.",
    ),
    "5.3": parts(
        {"benign": 0.1, "malignant": 0.5}, "What does a weight do to the top of a point's box?"
    ),
    "6.1": word("slow", "Does half a step keep α feasible? Has the test for stopping changed?"),
    "6.2": holds(
        lambda steps: math.isclose(steps, STEPS_TO_SMALL_GAP, rel_tol=0.1),
        "proofs has a certificate for each step, and each has its gap.",
    ),
    "6.3": holds(
        _keeps_the_distances,
        "How many digits have the inner products? Find a change that keeps every distance.",
    ),
    "7.1": holds(
        _has_three_support_vectors,
        "Choose the linear kernel, tick the hard margin, and count the points on the margins.",
    ),
    "7.2": holds(
        _solves_xor,
        "You need four points that no line separates, a hard margin, and the least degree for it.",
    ),
    "7.3": word("bounded", "What is f at the point as its island vanishes? So what is its slack?"),
    "8.1": holds(
        _are_the_bounds,
        "Which primal variable did each of the three come from?",
    ),
    "8.2": formula(
        lambda v: np.sign(v) * np.maximum(np.abs(v) - 5, 0),
        lambda rng: (_vector(rng),),
        "Minimise L over one wₖ, in three cases: wₖ > 0, wₖ < 0 and wₖ = 0. Your function gets "
        "the whole array v.",
    ),
    "8.3": formula(
        _bounded_dual,
        lambda rng: (_size(rng), _vector(rng)),
        "Minimise ½wₖ² − vₖwₖ over the interval, for vₖ below it, in it and above it.",
    ),
    "9.1": formula(
        lambda n, rho: 1 / (n * rho),
        lambda rng: (int(rng.integers(2, 500)), _size(rng)),
        "Rescale so that the margins are at f = ±1. Where is the top of the box then?",
    ),
    "9.2": formula(
        lambda K, C: K + np.eye(len(K)) / (2 * C),
        _gram_and_C,
        "Write −Σαᵢ²/(4C) in the form −½ΣΣαᵢαⱼyᵢyⱼMᵢⱼ.",
    ),
    "9.3": lambda answer: numbers(
        np.ptp(wave()[1]) / 2, "With no support vector, what is f? Its tube must hold every target."
    )(answer),
    "10.1": formula(
        lambda lam: 5 * lam - 5 * lam**2 / 2,
        lambda rng: (_size(rng),),
        "Write the constraint as 5 − x₁ − 2x₂ ≤ 0. Set L's gradient to 0, and put that x into L.",
    ),
    "10.2": formula(
        lambda alpha: -alpha * math.log(alpha) - (1 - alpha) * math.log(1 - alpha),
        lambda rng: (rng.uniform(0.01, 0.99),),
        "Set the derivative in z to 0, and solve for z. Use natural logarithms.",
    ),
    "10.3": formula(
        lambda A, b: np.abs(A.T @ b).max(),
        _least_squares_data,
        "What is u = Ax − b at x = 0? It must meet the dual's constraint.",
    ),
    "10.4": parts(
        {"primal": -1, "dual": -5 / 3},
        "g is the least of three lines in λ, one for each x. Draw them.",
    ),
}
