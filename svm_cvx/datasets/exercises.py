"""Problems small enough to solve by hand, with exact answers."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from svm_cvx.core.arrays import as_number
from svm_cvx.core.errors import InputError
from svm_cvx.core.kernels import KernelLike, Linear, as_kernel
from svm_cvx.core.tables import Report, Reported, Typeset
from svm_cvx.datasets.grader import Feedback, grade
from svm_cvx.datasets.rational_solver import as_fraction
from svm_cvx.datasets.sampler import LEVELS, draw_any, draw_at_level, exact_gram
from svm_cvx.datasets.sheet import document, exercise_latex
from svm_cvx.datasets.solved_problem import SolvedProblem
from svm_cvx.datasets.toy import generator
from svm_cvx.datasets.worked_answer import worked_answer


@dataclass(frozen=True, repr=False)
class Exercise(SolvedProblem, Reported):
    """A problem and its only answer. Printing it shows the problem and hides the answer.

    Attributes
    ----------
    X, y, C, kernel
        Integer points in the plane, labels ±1, the penalty on slack, and the kernel.
    w, b, alpha, objective
        The answer, in fractions. `w` is None unless the kernel is linear.
    """

    def check(self, w: Any = None, b: Any = None, alpha: Any = None) -> Feedback:
        """Grade any of w, b and α, with a hint for each that is wrong.

        A number may be a fraction, such as `2/3` or `"2/3"`, or have three decimals. The result is
        true if all that was submitted is right, and that includes α, or both w and b. Its `missing`
        names the other parts. Hints give away no part of the answer.

        Examples
        --------
        >>> task = exercise(1)
        >>> task.check(w=[-0.667, 0], b="1/3").ok
        True
        >>> task.check(w=[-2, 0], b=1).right
        {'w': False, 'b': False}
        >>> task.check(b="1/3")
        b is right. The answer is incomplete. Missing: w, alpha.
        """
        return grade(self, w, b, alpha)

    def solution(self) -> Typeset:
        """Return the worked answer in exact fractions, as LaTeX source that Jupyter typesets."""
        return worked_answer(self)

    def latex(self, *, solution: bool = False) -> str:
        """Return the question, its points and their figure, to go into a LaTeX document.

        With `solution`, the figure has the boundary, and the worked answer follows it. The document
        needs only amsmath. `problem_sheet` makes a whole one.
        """
        return exercise_latex(self, solution)

    def _report(self) -> Report:
        rows = [
            (str(i), *map(str, x), f"{label:+d}")
            for i, (x, label) in enumerate(zip(self.X, self.y, strict=True))
        ]
        margin = "the hard margin" if math.isinf(self.C) else f"the soft margin with C = {self.C:g}"
        title = f"Exercise: find w, b and α for {margin}"
        if self.w is None:
            title = f"Exercise: find α and b for {margin}, with the kernel {self.kernel!r}"
        return Report(title, [[("point", "x₁", "x₂", "y"), *rows]])


def exercise(
    seed: int = 0, *, C: float = math.inf, kernel: KernelLike = Linear(), level: int | None = None
) -> Exercise:
    """Return a problem on a few integer points, whose w, b and α are unique, simple fractions.

    Parameters
    ----------
    seed
        Picks the problem.
    C
        With a finite one, such as 1 or 0.5, at least one point has slack.
    kernel
        Any whose values at integer points are simple fractions: a `Polynomial`, or a `Gaussian` or
        `Laplacian` with `gamma=math.log(2)`.
    level
        1, 2 or 3. It fixes the numbers of points, of support vectors on their margins and of points
        with slack, and the size of the denominators. Without it, a linear problem has 4 to 6 points
        and may be easy or hard, and any other is of level 2.

    Examples
    --------
    >>> task = exercise(3, level=1)
    >>> len(task.X), task.check(w=task.w, b=task.b, alpha=task.alpha).ok
    (4, True)
    """
    C = as_number(C, "C", "positive, or math.inf for the hard margin", lambda c: c > 0)
    bound = C if math.isinf(C) else as_fraction(C)
    kernel, rng = as_kernel(kernel), generator(seed)
    linear = isinstance(kernel, Linear)
    if level is None and linear:
        drawn = draw_any(rng, bound)
    else:
        number = 2 if level is None else as_number(level, "level", "1, 2 or 3", LEVELS.__contains__)
        drawn = draw_at_level(rng, bound, kernel, LEVELS[int(number)])
    if drawn is None:
        other = "" if level is None and linear else ", or another level"
        raise InputError(
            f"No exercise with simple fractions was found for C = {C:g}. Try C=1 or C=0.5{other}."
        )

    X, y, alpha, b = drawn
    coef = np.array(alpha) * y
    objective = sum(alpha) - coef @ np.array(exact_gram(kernel, X)) @ coef / 2
    w = tuple(coef @ np.array(X, dtype=object)) if linear else None
    return Exercise(X, y, C, w, b, alpha, objective, kernel)


def problem_sheet(tasks: Iterable[Exercise], *, solutions: bool = False) -> str:
    r"""Return a whole .tex file of exercises, which any pdflatex compiles.

    Parameters
    ----------
    tasks
        What `exercise` returned, in a list.
    solutions
        Whether to make the key, which has each boundary and worked answer too.

    Examples
    --------
    >>> sheet = problem_sheet([exercise(seed, level=1) for seed in range(3)])
    >>> sheet.count(r"\begin{picture}")
    3
    """
    listed = list(tasks) if isinstance(tasks, Iterable) else [tasks]
    if not listed or not all(isinstance(task, Exercise) for task in listed):
        raise InputError(
            "tasks must hold one or more exercises, as in problem_sheet([exercise(seed=1)])."
        )
    return document(listed, solutions)
