"""Problems small enough to solve by hand, with exact answers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from svm_cvx._util.arrays import as_number
from svm_cvx._util.tables import Report, Reported
from svm_cvx.datasets.exact import exact_optimum
from svm_cvx.datasets.toy import generator
from svm_cvx.errors import InputError

_LARGEST_DENOMINATOR = 6  # of w and b, for arithmetic on paper
_DRAWS = 300


@dataclass(frozen=True, repr=False)
class Exercise(Reported):
    """A problem and its only answer. Printing it shows the problem and keeps the answer back.

    Attributes
    ----------
    X, y, C
        Integer points in the plane, labels ±1, and the price of slack.
    w, b, alpha, objective
        The answer, in fractions.
    """

    X: tuple[tuple[int, ...], ...]
    y: tuple[int, ...]
    C: float
    w: tuple[Fraction, ...]
    b: Fraction
    alpha: tuple[Fraction, ...]
    objective: Fraction

    def _report(self) -> Report:
        rows = [
            (str(i), *map(str, x), f"{label:+d}")
            for i, (x, label) in enumerate(zip(self.X, self.y, strict=True))
        ]
        margin = "the hard margin" if math.isinf(self.C) else f"the soft margin with C = {self.C:g}"
        return Report(
            f"Exercise: find w, b and α for {margin}", [[("row", "x₁", "x₂", "y"), *rows]]
        )


def exercise(seed: int = 0, *, C: float = math.inf) -> Exercise:
    """Return a problem of 4 to 6 integer points whose w, b and α are unique, simple fractions.

    With a finite `C`, such as 1 or 0.5, at least one row has slack. `certify` grades an answer.

    Examples
    --------
    >>> import svm_cvx as svm
    >>> task = exercise(3)
    >>> svm.certify(task.X, task.y, C=task.C, alpha=task.alpha, w=task.w, b=task.b).ok
    True
    """
    C = as_number(C, "C", "positive, or math.inf for the hard margin", lambda c: c > 0)
    bound = C if math.isinf(C) else Fraction(str(C))  # 0.1 means a tenth
    rng = generator(seed)
    for _ in range(_DRAWS):
        n = int(rng.integers(4, 7))
        cells = rng.choice(49, n, replace=False).tolist()
        X = tuple((cell // 7 - 3, cell % 7 - 3) for cell in cells)
        # Labels that follow a line are usually separable, and so are worth an exact solve.
        scores = X @ rng.normal(size=2) + rng.normal(size=n) * (0 if math.isinf(C) else 2)
        y = tuple(1 if score > 0 else -1 for score in scores)
        if min(y.count(1), y.count(-1)) >= 2 and (found := _if_suitable(X, y, bound)):
            return found
    raise InputError(
        f"No exercise with simple fractions was found for C = {C:g}. Try C=1 or C=0.5."
    )


def _if_suitable(X: tuple[tuple[int, ...], ...], y: tuple[int, ...], C: Any) -> Exercise | None:
    exact = exact_optimum(X, y, C)
    if exact is None or not any(exact.w):
        return None
    w, b = exact.w, exact.b_interval[0]
    margins = [s * (w[0] * x[0] + w[1] * x[1] + b) for x, s in zip(X, y, strict=True)]
    # The solver's free rows are affinely independent. If no other row is on a margin, they fix
    # α and b.
    on_margin = [a for a, m in zip(exact.alpha, margins, strict=True) if m == 1]
    unique = on_margin and all(0 < a < C for a in on_margin)
    simple = math.lcm(*(value.denominator for value in (*w, b))) <= _LARGEST_DENOMINATOR
    if unique and simple and (math.isinf(C) or min(margins) < 1):
        return Exercise(X, y, float(C), w, b, exact.alpha, exact.objective)
    return None
