"""Solve formulations independently, and compare what they find."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import cvxpy as cp

from svm_cvx.checks.comparison.differences import (
    RELATIVE_TO,
    Difference,
    differences,
    raw_distances,
)
from svm_cvx.checks.comparison.values import Answer
from svm_cvx.core.arrays import ArrayLike, as_positive
from svm_cvx.core.certificate import DEFAULT_RTOL, verdict_of
from svm_cvx.core.data.training import n_input_rows
from svm_cvx.core.errors import InputError, SolveError
from svm_cvx.core.kernels import KernelLike, Linear
from svm_cvx.core.kernels.mercer import MAX_GRAM_ROWS
from svm_cvx.core.solution import Solution
from svm_cvx.core.solution.solution import BareSolution, b_text
from svm_cvx.core.tables import Report, Reported
from svm_cvx.formulations import (
    hard_margin_primal,
    kernel_dual,
    representer_primal,
    soft_margin_primal,
)
from svm_cvx.modelling import Formulation
from svm_cvx.modelling.formulation import route_of
from svm_cvx.modelling.solvers import solver_name


@dataclass(frozen=True, repr=False, eq=False)
class CrossCheck(Reported):
    """Several formulations' answers, side by side. Truthy exactly when `ok`.

    Attributes
    ----------
    solutions
        Each formulation's `Solution`, by name. One that failed gives its best answer, if any.
    differences
        For "objective", "decision values", "w", "b" and "alpha": `.distance`, `.ok`, `.reason`.
    failures
        Why a formulation has no trustworthy answer, by name.
    """

    solutions: dict[str, Solution]
    differences: dict[str, Difference]
    failures: dict[str, str]
    _raw: dict[str, float] | None = None  # the distances between the solver's unrefined answers

    @property
    def ok(self) -> bool:
        """Whether every formulation was solved, and they agree."""
        return not self.failures and all(d.ok for d in self.differences.values())

    @property
    def gap(self) -> float:
        """The largest relative difference between two optimal values."""
        return self.differences["objective"].distance if self.differences else math.inf

    def __bool__(self) -> bool:
        return self.ok

    def _report(self) -> Report:
        answers = [("formulation", "objective", "b", "support vectors", "certificate")]
        answers += [
            (
                name,
                f"{s.objective:.12g}",
                *(("", "") if isinstance(s, BareSolution) else (b_text(s), str(len(s.support)))),
                verdict_of(s.certificate),
            )
            for name, s in self.solutions.items()
        ]
        raw = {name: f"{distance:.1e}" for name, distance in (self._raw or {}).items()}
        compared = [("quantity", "raw distance", "refined", "relative to", "verdict")]
        compared += [
            (name, raw.get(name, ""), f"{d.distance:.1e}", RELATIVE_TO[name], d.reason)
            for name, d in self.differences.items()
        ]
        wrong = [name for name, d in self.differences.items() if not d.ok]
        if self.ok:
            title = f"the optima agree (gap {self.gap:.1e})"
        else:
            title = f"DISAGREEMENT in {', '.join(wrong)}" if wrong else "NOT certified"
        tables = [table for table in (answers, compared) if len(table) > 1]
        return Report(f"Cross-check: {title}", tables, list(self.failures.values()))


def cross_check(
    X: ArrayLike,
    y: ArrayLike,
    *,
    C: float | cp.Parameter = 1.0,
    kernel: KernelLike = Linear(),
    sample_weight: ArrayLike | None = None,
    rtol: float = DEFAULT_RTOL,
    solver: str | None = None,
) -> CrossCheck:
    """Solve every formulation that applies, each on its own, and compare the optima.

    Those are the dual, the representer primal (up to 5,000 rows) and, for the linear kernel, the
    hard- or soft-margin primal. A disagreement is reported, not raised.

    Examples
    --------
    >>> check = cross_check([[0], [1], [4], [3], [5], [9]], [0, 0, 0, 1, 1, 1])
    >>> check.ok, list(check.solutions)
    (True, ['soft_margin_primal', 'representer_primal', 'kernel_dual'])
    """
    return compare(*applicable(X, y, C, kernel, sample_weight), rtol=rtol, solver=solver)


def applicable(
    X: ArrayLike,
    y: ArrayLike,
    C: float | cp.Parameter,
    kernel: KernelLike,
    sample_weight: ArrayLike | None,
) -> list[Formulation]:
    """State the problem in every way that `cross_check` solves it."""
    dual = kernel_dual(X, y, C=C, kernel=kernel, sample_weight=sample_weight)
    primals = []
    if isinstance(kernel, Linear):
        if dual.data.hard and dual.data.n_rows == n_input_rows(dual.data):
            primals.append(hard_margin_primal(X, y))
        else:
            primals.append(soft_margin_primal(X, y, C=C, sample_weight=sample_weight))
    if not primals or n_input_rows(dual.data) <= MAX_GRAM_ROWS:
        primals.append(representer_primal(X, y, C=C, kernel=kernel, sample_weight=sample_weight))
    return [*primals, dual]


def compare(
    *formulations: Formulation, rtol: float = DEFAULT_RTOL, solver: str | None = None
) -> CrossCheck:
    """Solve the given formulations, each on its own, and compare the optima.

    Optimal values must agree to `rtol`. Decision values and b must agree to √rtol, because an
    error of ε in a quadratic objective allows one of √ε in its variables. A larger difference
    passes if the optimum is not unique and both answers are shown to be optimal. A dual that is
    written as a minimisation has the negative of its primal's value. That counts as agreement
    too if the two give the same model.

    Examples
    --------
    >>> X, y = [[0], [1], [4], [3], [5], [9]], [0, 0, 0, 1, 1, 1]
    >>> compare(soft_margin_primal(X, y, C=1), kernel_dual(X, y, C=2)).ok
    False
    """
    if len(formulations) < 2 or not all(isinstance(f, Formulation) for f in formulations):
        given = ", ".join(type(f).__name__ for f in formulations) or "nothing"
        raise InputError(f"compare takes two or more formulations, unsolved; it was given {given}.")
    return compare_each(formulations, as_positive(rtol, "rtol"), solver_name(solver))


def compare_each(formulations: Iterable[Formulation], rtol: float, solver: str) -> CrossCheck:
    """Do `compare`'s work on any iterable, such as a progress bar."""
    answers: dict[str, Answer] = {}
    failures: dict[str, str] = {}
    for k, formulation in enumerate(formulations, start=1):
        name = formulation.name
        name = f"{name} #{k}" if name in answers or name in failures else name
        try:
            solution, _ = route_of(formulation).solve(formulation.name, solver, {}, rtol)
            answers[name] = Answer(formulation, solution)
        except SolveError as error:
            failures[name] = str(error)
            if error.solution is not None:
                answers[name] = Answer(formulation, error.solution)
    worst: dict[str, Difference] = {}
    raw: dict[str, float] = {}
    for first, second in combinations(answers.values(), 2):
        for quantity, distance in raw_distances(first, second).items():
            raw[quantity] = max(raw.get(quantity, 0.0), distance)
        for quantity, new in differences(first, second, rtol, solver).items():
            worst[quantity] = max(
                worst.get(quantity, new), new, key=lambda d: (not d.ok, d.distance)
            )
    return CrossCheck({name: a.solution for name, a in answers.items()}, worst, failures, raw)
